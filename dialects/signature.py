"""A model's inputs, outputs and opsets, as attributes that last through every stage."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from xdsl.dialects import memref, scf
from xdsl.dialects.builtin import (
    AnyFloat,
    ComplexType,
    IndexType,
    IntegerType,
    MemRefType,
    ModuleOp,
    TensorType,
    UnrankedTensorType,
)
from xdsl.dialects.func import FuncOp
from xdsl.ir import Attribute, BlockArgument, Operation, SSAValue

from lowerline.dialects import ll
from lowerline.dialects.aliases import passes_on
from lowerline.dialects.source import ALIASES, NAMES
from lowerline.support import dtypes
from lowerline.support.attributes import from_attribute, to_attribute
from lowerline.support.errors import InputError, ModelError
from lowerline.support.locations import at_line
from lowerline.support.ports import Port
from lowerline.support.types import dtype_of, element_type, shape_of, tensor_type

INPUTS, OUTPUTS = "ll.inputs", "ll.outputs"
OPSETS = "ll.opsets"
"""On the module: the version of each domain. A domain that is not listed has the newest."""
METADATA = "ll.metadata"
"""On the module: the fields of `InferenceSession.get_modelmeta`."""
TARGET = "ll.target"
"""On a module from the kernels stage on: the CPU that its kernels are scheduled for."""
EXPORTED_FOR = "lowerline.target"
"""In place of that, on an export of the vector stage."""
STAGE = "ll.stage"
"""On a module at the kernels stage."""
DEFAULT_OF = "ll.default_of"
"""On an `ll.constant`: the name of the input that may replace it."""
LOWERED = "ll.lowered"
"""On a function whose arguments and results have their storage types."""
UPDATES = "ll.updates"
"""On a function: the names of the inputs that it writes to. Each is also an output."""
VARIABLES = "ll.variables"
"""On a function: the first contents of its last inputs, which its last outputs replace in turn."""
IN_PLACE = "ll.in_place"
"""On a stream's variant: the positions of results that may be written over the argument that they
are an update of. The function does not read what an update has replaced."""
STREAM = "ll.stream"
"""On a function that is yet to be converted: see `lowering/passes/streams.py`."""
OPEN = "ll.open"
"""On a function whose file declares no outputs: the inputs are those that the chosen ones need."""


def _is_container_of(value: Any, container: type, item: type | Callable[[Any], bool]) -> bool:
    items = value.values() if isinstance(value, dict) else value
    is_item = (lambda x: isinstance(x, item)) if isinstance(item, type) else item
    return isinstance(value, container) and all(map(is_item, items))


def _is_string_list(x: Any) -> bool:
    return _is_container_of(x, list, str)


def _is_port(x: Any) -> bool:
    has_both = isinstance(x, dict) and isinstance(x.get("type"), Attribute)
    has_name = has_both and isinstance(x.get("name"), str)
    return has_name and all(_is_string_list(x.get(key, [])) for key in ("dims", "aliases"))


def _is_field(x: Any) -> bool:
    return isinstance(x, str | int) or _is_container_of(x, dict, str)


_SCHEMAS: dict[str, tuple[Callable[[Any], bool], str]] = {
    **dict.fromkeys(
        (INPUTS, OUTPUTS),
        (lambda x: _is_container_of(x, list, _is_port), "a list of names with types"),
    ),
    OPSETS: (lambda x: _is_container_of(x, dict, int), "a dictionary of integers"),
    METADATA: (
        lambda x: _is_container_of(x, dict, _is_field),
        "a dictionary of texts and integers",
    ),
    **dict.fromkeys((NAMES, UPDATES), (_is_string_list, "a list of strings")),
    VARIABLES: (lambda x: _is_container_of(x, list, np.ndarray), "a list of arrays"),
    **dict.fromkeys((IN_PLACE, STREAM), (lambda _: False, "left to a stream's own variants")),
    ALIASES: (lambda x: _is_container_of(x, list, _is_string_list), "a list of lists of strings"),
    **dict.fromkeys(
        (TARGET, EXPORTED_FOR, STAGE, DEFAULT_OF), (lambda x: isinstance(x, str), "a string")
    ),
}


def port_type(port: Port) -> Attribute:
    """The type of a port in the source dialects."""
    if port.dtype is None:
        return ll.UNKNOWN
    element: Any = element_type(port.dtype)
    type = UnrankedTensorType(element) if port.shape is None else tensor_type(element, port.shape)
    for container in reversed(port.containers):
        if container.startswith("map:"):
            type = ll.MapType(element_type(dtypes.named(container[4:])), type)
        else:
            type = ll.SequenceType(type) if container == "seq" else ll.OptionalType(type)
    return type


def is_scalar(type: Attribute) -> bool:
    return isinstance(type, IndexType | IntegerType | AnyFloat | ComplexType)


def port_of(name: str, type: Attribute) -> Port:
    match type:
        case ll.MapType():
            container = f"map:{dtypes.NAMES[dtype_of(type.key)]}"
        case ll.SequenceType() | ll.OptionalType():
            container = "seq" if isinstance(type, ll.SequenceType) else "optional"
        case ll.UnknownType():
            return Port(name, None, None)
        case UnrankedTensorType():
            return Port(name, dtype_of(type), None)
        case TensorType() | MemRefType():
            return Port(name, dtype_of(type), list(shape_of(type)))
        case _ if is_scalar(type):
            return Port(name, dtype_of(type), [])
        case _:
            raise ModelError(f'"{name}" has the type {type}; inputs and outputs must be tensors')
    inner = port_of(name, type.element)
    return replace(inner, containers=(container, *inner.containers))


def set_ports(function: FuncOp, key: str, ports: Sequence[Port]) -> None:
    """Record the inputs or outputs. Names of dynamic sizes are kept in `dims`."""
    entries = []
    for port in ports:
        entries.append({"name": port.name, "type": port_type(port)})
        if any(isinstance(size, str) for size in port.shape or ()):
            entries[-1]["dims"] = [s if isinstance(s, str) else "" for s in port.shape or ()]
        if port.aliases:
            entries[-1]["aliases"] = port.aliases
    function.attributes[key] = to_attribute(entries)


def _ports(function: FuncOp, key: str, values: Sequence[SSAValue], stem: str) -> list[Port]:
    if key not in function.attributes:  # hand-written IR
        return [port_of(v.name_hint or f"{stem}{i}", v.type) for i, v in enumerate(values)]
    ports = []
    for entry in from_attribute(function.attributes[key]):
        port = port_of(entry["name"], entry["type"])
        if "dims" in entry:
            sizes = [name or size for name, size in zip(entry["dims"], port.shape or ())]
            port = replace(port, shape=sizes)
        ports.append(replace(port, aliases=tuple(entry.get("aliases", ()))))
    return ports


def inputs_of(function: FuncOp) -> list[Port]:
    return _ports(function, INPUTS, function.args, "input")


def outputs_of(function: FuncOp) -> list[Port]:
    return _ports(function, OUTPUTS, returned(function), "output")


def aliases_of(op: Operation) -> dict[SSAValue, list[str]]:
    """The further names of those results that have any."""
    listed = from_attribute(op.attributes[ALIASES]) if ALIASES in op.attributes else ()
    return {result: names for result, names in zip(op.results, listed) if names}


def set_aliases(op: Operation, aliases: Sequence[Sequence[str]]) -> None:
    if any(aliases):
        op.attributes[ALIASES] = to_attribute(aliases)


def returned(function: FuncOp) -> Sequence[SSAValue]:
    ends = (block.last_op for block in function.body.blocks)
    return next(list(op.operands) for op in ends if op is not None and not op.successors)


def updates_of(function: FuncOp) -> list[str]:
    return from_attribute(function.attributes[UPDATES]) if UPDATES in function.attributes else []


def variables_of(function: FuncOp) -> list[np.ndarray]:
    return (
        from_attribute(function.attributes[VARIABLES]) if VARIABLES in function.attributes else []
    )


def fed_inputs(function: FuncOp) -> list[Port]:
    """Without the variables."""
    return inputs_of(function)[: -len(variables_of(function)) or None]


def variable_ports(function: FuncOp) -> list[Port]:
    return inputs_of(function)[len(fed_inputs(function)) :]


def fetched_outputs(function: FuncOp) -> list[Port]:
    """Without the variables."""
    return outputs_of(function)[: -len(variables_of(function)) or None]


def in_place_results(function: FuncOp) -> list[int]:
    return from_attribute(function.attributes[IN_PLACE]) if IN_PLACE in function.attributes else []


def updated_arguments(function: FuncOp) -> list[tuple[int, int]]:
    """On memrefs: each of those results that is an argument, and the position of that."""
    results = returned(function)
    origins = ((k, _origin(results[k])) for k in in_place_results(function))
    return [(k, x.index) for k, x in origins if isinstance(x, BlockArgument)]


def result_allocations(function: FuncOp) -> dict[Operation, int]:
    """The allocations outside loops that are sure to be returned, with their results' positions."""
    found = {}
    pending = [(x, function.body.block, k) for k, x in enumerate(returned(function))]
    for value, block, position in pending:
        if (
            not isinstance(op := (origin := _origin(value)).owner, Operation)
            or op.parent is not block
        ):
            continue
        if isinstance(op, memref.AllocOp):
            found[op] = position
        elif isinstance(op, scf.IfOp) and IN_PLACE in function.attributes:
            arms, k = (region.block for region in op.regions), op.results.index(origin)
            pending += [(list(arm.ops)[-1].operands[k], arm, position) for arm in arms]
    return found


def _origin(buffer: SSAValue) -> SSAValue:
    """The memref before any views, and before any loops that fill it in place."""
    while True:
        if isinstance(op := buffer.owner, ll.ViewOp | memref.CastOp):
            buffer = op.operands[0]
        elif isinstance(op, scf.WhileOp) and passes_on(op, k := op.results.index(buffer)):
            buffer = op.arguments[k]
        else:
            return buffer


def opsets_of(module: ModuleOp) -> dict[str, int]:
    return from_attribute(module.attributes[OPSETS]) if OPSETS in module.attributes else {}


def verify(module: ModuleOp) -> None:
    """Check the structure of the `ll.` attributes, which may come from a damaged file."""
    for op in module.walk():
        for key in op.attributes.keys() & _SCHEMAS:
            is_valid, wanted = _SCHEMAS[key]
            if not is_valid(from_attribute(op.attributes[key])):
                with at_line(op):
                    raise ModelError(f"{key} must be {wanted}")


def public_functions(module: ModuleOp) -> list[FuncOp]:
    functions = [op for op in module.ops if isinstance(op, FuncOp) and op.body.blocks]
    return [*filter(is_public, functions)]


def is_public(function: FuncOp) -> bool:
    return not function.sym_visibility or function.sym_visibility.data == "public"


def entry_point(module: ModuleOp, name: str | None = None) -> FuncOp:
    """The function called `name`; by default the only one, `serving_default` or `main`."""
    functions = {function.sym_name.data: function for function in public_functions(module)}
    if name is None and len(functions) == 1:
        return next(iter(functions.values()))
    if name is None and "serving_default" in functions:
        return functions["serving_default"]
    if (name or "main") not in functions:
        problem = f'there is no signature "{name}"' if name else "choose a signature"
        raise InputError(f"{problem}; the model has: {', '.join(functions) or 'none'}")
    return functions[name or "main"]
