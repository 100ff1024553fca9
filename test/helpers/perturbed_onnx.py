"""Perturbed ONNX models of one node, with static sizes, symbolic sizes or constant inputs."""

import zlib
from dataclasses import dataclass

import numpy as np
import onnx
from guard_pages import guard_pages
from onnx import AttributeProto, defs, helper, numpy_helper
from perturbing import assert_no_faults, perturbed, pick

import lowerline
from lowerline.lowering.rules import registry

_NATIVE_SHARE = 17  # one in so many
_EXAMPLES = {AttributeProto.INT: 1, AttributeProto.FLOAT: 1.0, AttributeProto.INTS: [1, 1]}


def _value(attribute):
    value = helper.get_attribute_value(attribute)
    return numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else value


def _absent_attributes(model):
    (node,), opsets = model.graph.node, {x.domain: x.version for x in model.opset_import}
    if not defs.has(node.op_type, opsets.get(node.domain, 0), node.domain):
        return {}
    attributes = defs.get_schema(node.op_type, opsets[node.domain], node.domain).attributes
    examples = {name: _EXAMPLES.get(int(x.type)) for name, x in attributes.items()}
    return {name: x * 2 if name == "pads" else x for name, x in examples.items() if x is not None}


@dataclass
class Case:
    """It is made again from its name and seed, wherever it is needed."""

    name: str
    seed: int
    model: onnx.ModelProto
    feeds: dict

    def __repr__(self):
        model, feeds = self.build()
        values = {name: np.ravel(x)[:8] for name, x in feeds.items() if isinstance(x, np.ndarray)}
        return f"{self.name}, seed {self.seed}: {onnx.printer.to_text(model.graph)[:900]} {values}"

    def build(self):
        rng, model = np.random.default_rng([self.seed, zlib.crc32(self.name.encode())]), self.model
        graph, (node,) = model.graph, model.graph.node
        given = {x.name: numpy_helper.to_array(x) for x in graph.initializer} | self.feeds
        operands, others = [given.get(name) for name in node.input], _absent_attributes(model)
        attributes = {x.name: _value(x) for x in node.attribute}
        for _ in range(pick(rng, [1, 1, 2])):
            operands, attributes = perturbed(rng, operands, attributes, others)
        names = ["" if x is None else f"x{i}" for i, x in enumerate(operands)]
        made = helper.make_node(node.op_type, names, node.output, domain=node.domain)
        for name, x in attributes.items():
            x = numpy_helper.from_array(x) if isinstance(x, np.ndarray) else x
            kind = AttributeProto.INTS if isinstance(x, list) and not x else None
            kind = kind and next((a.type for a in node.attribute if a.name == name), kind)
            made.attribute.append(helper.make_attribute(name, x, attr_type=kind))
        outputs = [onnx.ValueInfoProto(name=x.name) for x in graph.output]
        result, feeds = helper.make_graph([made], "perturbed", [], outputs), {}
        symbolic, constant = rng.random() < 0.6, pick(rng, [0, 0, 0.5])
        for name, old, x in zip(names, node.input, operands):
            if isinstance(x, np.ndarray) and rng.random() < constant:
                result.initializer.append(numpy_helper.from_array(x, name))
            elif isinstance(x, np.ndarray):
                code = helper.np_dtype_to_tensor_dtype(x.dtype)
                shape, feeds[name] = [None] * x.ndim if symbolic else x.shape, x
                result.input.append(helper.make_tensor_value_info(name, code, shape))
            elif name:
                (type,), feeds[name] = (v.type for v in graph.input if v.name == old), x
                result.input.append(helper.make_value_info(name, type))
        return helper.make_model(result, opset_imports=model.opset_import, ir_version=10), feeds


def cases_of(models, count):
    """`count` cases for each op, from a dict of models and their feeds by name."""
    by_op = {}
    for name, (model, feeds) in models.items():
        by_op.setdefault(model.graph.node[0].op_type, []).append((name, model, feeds))
    return [
        Case(name, seed, model, feeds)
        for op, sources in sorted(by_op.items())
        for seed in range(count)
        for name, model, feeds in [pick(np.random.default_rng([seed, *op.encode()]), sources)]
    ]


def run(case, backend):
    model, feeds = case.build()
    with guard_pages(("start", "end")[case.seed % 2]):
        lowerline.InferenceSession(model, backend=backend).run(None, feeds)


def assert_perturbations_are_safe(models, config, count=2):
    """Each op several times on the interpreter, and a share of those against guard pages."""
    cases = cases_of(models, 100 if config.getoption("full") else count)
    registry.load_rules()
    runs = [(case, "interp") for case in cases] + [(x, "native") for x in cases[::_NATIVE_SHARE]]
    assert_no_faults(run, runs)
