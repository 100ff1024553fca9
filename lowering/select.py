"""Narrows a module to what one caller wants: a function, some outputs, other input shapes."""

from collections.abc import Sequence

from xdsl.dialects import func
from xdsl.dialects.builtin import FunctionType, ModuleOp
from xdsl.ir import Block, SSAValue
from xdsl.rewriter import Rewriter

from lowerline.dialects import ll, signature
from lowerline.dialects.source import NAMES, SourceOp
from lowerline.support.attributes import from_attribute
from lowerline.support.errors import InputError
from lowerline.support.ports import Port, spelled


def select_function(module: ModuleOp, name: str | None) -> func.FuncOp:
    """Keep one public function."""
    chosen = signature.entry_point(module, name)
    for function in signature.public_functions(module):
        if function is not chosen:
            Rewriter.erase_op(function)
    return chosen


def prune(function: func.FuncOp) -> None:
    """Remove the source ops that no output depends on: they may be unsupported, or fail."""

    def sweep(block: Block) -> None:
        for op in list(reversed(block.ops)):
            if isinstance(op, SourceOp | ll.ConstantOp | ll.NoneOp):
                if (
                    not any(x.first_use for x in op.results)
                    and signature.DEFAULT_OF not in op.attributes
                ):
                    block.detach_op(op)
                    op.drop_all_references()
                else:
                    for region in op.regions:
                        sweep(region.block)

    sweep(function.body.block)


def _retype(function: func.FuncOp) -> None:
    types = [value.type for value in signature.returned(function)]
    function.function_type = FunctionType.from_lists(function.body.block.arg_types, types)


def select_outputs(function: func.FuncOp, names: Sequence[str]) -> None:
    """Return these tensors, which may be intermediate ones."""
    block = function.body.block
    ports = {port.name: port for port in signature.outputs_of(function)}
    values: dict[str, SSAValue] = {}
    values.update(zip((port.name for port in signature.inputs_of(function)), block.args))
    for op in block.ops:
        if isinstance(op, SourceOp | ll.ConstantOp):
            exact = from_attribute(op.attributes[NAMES]) if NAMES in op.attributes else None
            values.update(zip(exact or (x.name_hint or "" for x in op.results), op.results))
    values.update(
        zip((port.name for port in signature.outputs_of(function)), signature.returned(function))
    )
    values.update({name: values[x] for name in names if (x := spelled(name, values)) in values})
    if unknown := [name for name in names if not name or name not in values]:
        raise InputError(f'there is no tensor "{unknown[0]}"; the outputs are: {", ".join(ports)}')
    list(block.ops)[-1].operands = [values[name] for name in names]
    outputs = [ports.get(name) or signature.port_of(name, values[name].type) for name in names]
    signature.set_ports(function, signature.OUTPUTS, outputs)
    if signature.OPEN in function.attributes:
        _drop_unused_inputs(function)
    _retype(function)


def _drop_unused_inputs(function: func.FuncOp) -> None:
    prune(function)
    block = function.body.block
    inputs = list(zip(signature.inputs_of(function), block.args))
    signature.set_ports(function, signature.INPUTS, [port for port, x in inputs if x.first_use])
    for unused in [x for _, x in inputs if not x.first_use]:
        block.erase_arg(unused)


def defaults_of(function: func.FuncOp) -> dict[str, ll.ConstantOp]:
    """The constants that a feed may replace, by name."""
    constants = (op for op in function.body.block.ops if isinstance(op, ll.ConstantOp))
    key = signature.DEFAULT_OF
    return {from_attribute(op.attributes[key]): op for op in constants if key in op.attributes}


def set_inputs(function: func.FuncOp, ports: Sequence[Port]) -> None:
    """Give the inputs these types. Further ports take the place of default constants."""
    block, defaults = function.body.block, defaults_of(function)
    for position, port in enumerate(ports):
        if position < len(block.args):
            Rewriter.replace_value_with_new_type(block.args[position], signature.port_type(port))
        else:
            argument = block.insert_arg(signature.port_type(port), position)
            defaults[port.name].result.replace_all_uses_with(argument)
            Rewriter.erase_op(defaults[port.name])
    signature.set_ports(function, signature.INPUTS, ports)
    _retype(function)
