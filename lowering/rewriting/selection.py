"""Narrows a module to what one caller wants: a function, some outputs, other input shapes."""

from collections.abc import Sequence
from dataclasses import replace

from xdsl.dialects import func
from xdsl.dialects.builtin import FunctionType, ModuleOp, NoneType, StringAttr
from xdsl.ir import Block, Operation, SSAValue
from xdsl.rewriter import Rewriter

from lowerline.dialects import ll, signature
from lowerline.dialects.source import NAMES, SourceOp
from lowerline.support.attributes import from_attribute
from lowerline.support.errors import InputError
from lowerline.support.ports import Port, format_shape, matching_name, positions
from lowerline.support.stack import recursive
from lowerline.support.types import dtype_of


def select_function(module: ModuleOp, name: str | None) -> func.FuncOp:
    """Keep one public function."""
    chosen = signature.entry_point(module, name)
    functions = signature.public_functions(module)
    calls = [op for op in module.walk() if type(op) is func.CallOp] if functions[1:] else []
    for function in functions:
        if function is not chosen:
            if any(x.callee.root_reference == function.sym_name for x in calls):
                function.properties["sym_visibility"] = StringAttr("private")
            else:
                Rewriter.erase_op(function)
    return chosen


def prune(function: func.FuncOp) -> None:
    """Remove the source ops that no output depends on: they may be unsupported, or fail."""

    @recursive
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

    sweep(function.body.blocks[0])


def may_retype(value: SSAValue) -> bool:
    """Whether its users take any type, as those of later stages and a function's callers do not."""

    def takes_any(op: Operation) -> bool:
        if isinstance(op, func.ReturnOp):
            return isinstance(parent := op.parent_op(), func.FuncOp) and signature.is_public(parent)
        return isinstance(op, SourceOp | ll.YieldOp)

    return all(takes_any(use.operation) for use in value.uses)


def forget_types(function: func.FuncOp) -> None:
    """The types of source ops no longer hold once an input or a weight has another shape."""
    for result in [x for op in function.walk() if isinstance(op, SourceOp) for x in op.results]:
        if not isinstance(result.type, NoneType | ll.UnknownType) and may_retype(result):
            Rewriter.replace_value_with_new_type(result, ll.UNKNOWN)
    retype(function)


def retype(function: func.FuncOp) -> None:
    """Make its type follow its arguments and what it returns."""
    types = [value.type for value in signature.returned(function)]
    function.function_type = FunctionType.from_lists(function.body.blocks[0].arg_types, types)


def _tensors(function: func.FuncOp) -> dict[str, SSAValue]:
    """By each of their names. Where names clash, the later here wins."""
    block = function.body.block
    inputs, outputs = signature.fed_inputs(function), signature.fetched_outputs(function)
    ops = [op for op in block.ops if isinstance(op, SourceOp | ll.ConstantOp)]
    values = {a: x for op in ops for x, names in signature.aliases_of(op).items() for a in names}
    values.update({name: block.args[k] for name, k in positions(inputs).items()})
    for op in ops:
        exact = from_attribute(op.attributes[NAMES]) if NAMES in op.attributes else None
        values.update(zip(exact or (x.name_hint or "" for x in op.results), op.results))
    returned = signature.returned(function)
    return values | {name: returned[k] for name, k in positions(outputs).items()}


def select_outputs(function: func.FuncOp, names: Sequence[str]) -> None:
    """Return these tensors, which may be intermediate ones. Each keeps its other names.

    The variables stay.
    """
    declared, values = signature.fetched_outputs(function), _tensors(function)
    if unknown := [name for name in names if not name or matching_name(name, values) not in values]:
        listed = ", ".join(port.name for port in declared)
        raise InputError(f'there is no tensor "{unknown[0]}"; the outputs are: {listed}')
    ports = {name: declared[k] for name, k in positions(declared).items()}
    names_of: dict[SSAValue, list[str]] = {}
    for name, value in values.items():
        names_of.setdefault(value, []).append(name)

    def port(name: str, value: SSAValue) -> Port:
        aliases = tuple(x for x in names_of[value] if x and x != matching_name(name, values))
        known = ports.get(name) or signature.port_of(name, value.type)
        return replace(known, name=name, aliases=aliases)

    chosen = [values[matching_name(name, values)] for name in names]
    variables = signature.outputs_of(function)[len(declared) :]
    list(function.body.block.ops)[-1].operands = chosen + [
        *signature.returned(function)[len(declared) :]
    ]
    signature.set_ports(function, signature.OUTPUTS, [*map(port, names, chosen), *variables])
    if signature.OPEN in function.attributes:
        _drop_unused_inputs(function)
    retype(function)


def _drop_unused_inputs(function: func.FuncOp) -> None:
    prune(function)
    block = function.body.block
    ports, count = signature.inputs_of(function), len(signature.fed_inputs(function))
    unused = [x for x in block.args[:count] if not x.first_use]
    kept = [port for port, x in zip(ports, block.args) if x not in unused]
    signature.set_ports(function, signature.INPUTS, kept)
    for x in unused:
        block.erase_arg(x)


def defaults_of(function: func.FuncOp) -> dict[str, ll.ConstantOp]:
    """The constants that a feed may replace, by name."""
    constants = (op for op in function.body.blocks[0].ops if isinstance(op, ll.ConstantOp))
    key = signature.DEFAULT_OF
    return {from_attribute(op.attributes[key]): op for op in constants if key in op.attributes}


def freeze_defaults(function: func.FuncOp) -> None:
    """Make plain constants of those that a feed could have replaced."""
    for op in defaults_of(function).values():
        del op.attributes[signature.DEFAULT_OF]


def _is_fixed(argument: SSAValue, port: Port) -> bool:
    """Whether ops of upstream MLIR rely on its shape, as they do once it is split into parts."""
    is_split = port.is_complex and not port.containers and dtype_of(argument.type) != port.dtype
    return port.shape is not None and (is_split or not may_retype(argument))


def _require_instance(port: Port, declared: Port) -> None:
    sizes, given = declared.shape or [], port.shape
    if (
        given is None
        or len(given) != len(sizes)
        or any(isinstance(a, int) and a != b for a, b in zip(sizes, given))
    ):
        raise InputError(
            f'the IR fixes the shape of the input "{port.name}" as {format_shape(sizes)}; '
            "only its dynamic sizes can be set"
        )


def set_inputs(function: func.FuncOp, ports: Sequence[Port]) -> None:
    """Give the inputs these types. Further ports, before the variables, replace defaults."""
    block, defaults = function.body.blocks[0], defaults_of(function)
    before, declared = block.arg_types, signature.inputs_of(function)
    first = len(signature.fed_inputs(function))
    added, known = range(first, first + len(ports) - len(declared)), iter(declared)
    for position, port in enumerate(ports):
        if position in added:
            argument = block.insert_arg(signature.port_type(port), position)
            defaults[port.name].result.replace_all_uses_with(argument)
            Rewriter.erase_op(defaults[port.name])
        elif _is_fixed(block.args[position], old := next(known)):
            _require_instance(port, old)
        else:
            Rewriter.replace_value_with_new_type(block.args[position], signature.port_type(port))
    signature.set_ports(function, signature.INPUTS, ports)
    if block.arg_types != before:
        forget_types(function)
