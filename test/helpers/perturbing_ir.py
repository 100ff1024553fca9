"""Applies `perturbing` to one op of a module, whichever format that came from."""

from typing import NamedTuple

import numpy as np
from guard_pages import run_fenced
from perturbing import perturbed, pick
from xdsl.ir import BlockArgument

import lowerline
from lowerline.dialects import ll, signature, source
from lowerline.lowering.rewriting import selection
from lowerline.support.arrays import ArrayData
from lowerline.support.attributes import from_attribute, to_attribute
from lowerline.support.ports import Port

_EXAMPLES = {source.INT: 1, source.FLOAT: 1.0, source.STRING: "SAME", source.INTS: [1, 1]}
_ENCODINGS = ("input_quantization", "output_quantization")


class Case(NamedTuple):
    module: object
    feeds: dict
    position: int
    """Of the op in the function."""
    operands: list
    """An array, None for an absent input, or ... for a variable or what another op computes."""
    attributes: dict
    forms: list
    """For each operand: a constant, or an input of static or of dynamic sizes."""

    def __str__(self):
        op = _ops(self.module)[self.position]
        return f"{op.name} of {list(zip(self.forms, self.operands))} with {self.attributes}"


def _ops(module):
    return list(signature.entry_point(module).body.block.ops)


def _flat(attributes):
    """Each field of TFLite's quantization becomes an attribute of its own."""
    for name in _ENCODINGS:
        for k, entry in enumerate(attributes.pop(name, ())):
            attributes |= {f"{name} {k} {key}": value for key, value in entry.items()}
    return attributes


def _nested(flat):
    attributes = {name: value for name, value in flat.items() if " " not in name}
    for name, k, key in (name.split() for name in flat if " " in name):
        entries = attributes.setdefault(name, [])
        entries += [{} for _ in range(len(entries), int(k) + 1)]
        entries[int(k)][key] = flat[f"{name} {k} {key}"]
    return attributes


def changed(rng, module, feeds):
    """A case in which one or two things differ from what works."""
    ports = signature.fed_inputs(signature.entry_point(module))

    def contents(value):
        if isinstance(value, BlockArgument):
            return np.asarray(feeds[ports[value.index].name]) if value.index < len(ports) else ...
        if isinstance(value.owner, ll.ConstantOp):
            return from_attribute(value.owner.properties["value"])
        return None if isinstance(value.owner, ll.NoneOp) else ...

    ops = [(k, op) for k, op in enumerate(_ops(module)) if isinstance(op, source.SourceOp)]
    position, op = pick(rng, ops)
    others = {name: _EXAMPLES[x] for name, x in op.attribute_kinds().items() if x in _EXAMPLES}
    operands, attributes = [*map(contents, op.operands)], _flat(op.keywords())
    for _ in range(pick(rng, [1, 1, 2])):
        operands, attributes = perturbed(rng, operands, attributes, others)
    forms = ["constant", "static", "dynamic"]
    forms = pick(rng, [forms, forms[:2], forms[1:2], forms[2:]])
    return Case(module, feeds, position, operands, attributes, [pick(rng, forms) for _ in operands])


def _built(case):
    """The module of a case, and its feeds."""
    module, feeds = case.module.clone(), dict(case.feeds)
    function, op = signature.entry_point(module), _ops(module)[case.position]
    block, ports = function.body.block, signature.inputs_of(function)
    for k, (x, form) in enumerate(zip(case.operands, case.forms)):
        if x is ...:
            continue
        if x is None:
            made = ll.NoneOp.create(result_types=[ll.NONE])
        else:
            shape = [None] * x.ndim if form == "dynamic" else list(x.shape)
            type = signature.port_type(port := Port(f"changed{k}", x.dtype, shape))
            if form != "constant":
                op.operands[k], feeds[port.name] = block.insert_arg(type, 0), x
                ports.insert(0, port)  # the variables stay last
                continue
            made = ll.ConstantOp.create(result_types=[type], properties={"value": ArrayData(x)})
        block.insert_op_before(made, op)
        op.operands[k] = made.results[0]
    op.properties = {name: to_attribute(x) for name, x in _nested(case.attributes).items()}
    signature.set_ports(function, signature.INPUTS, ports)
    selection.retype(function)
    return module, feeds


def run(case, backend):
    module, feeds = _built(case)
    session = lowerline.InferenceSession(module, backend=backend, threads=1)
    return run_fenced(session, feeds) if backend == "native" else session.run(None, feeds)
