"""Verifies what the kernels stage takes on trust. See docs/schedules.md."""

from collections.abc import Iterator, Mapping
from itertools import permutations

from xdsl.dialects import func, linalg, memref
from xdsl.dialects.builtin import IndexType, IntegerType, MemRefType, ModuleOp, StringAttr
from xdsl.ir import Attribute, Operation, SSAValue

from lowerline.dialects import ll, signature
from lowerline.dialects.aliases import Aliases, base
from lowerline.dialects.fused import FusedOp
from lowerline.dialects.requirements import require
from lowerline.dialects.schedule import CONSTANT, KERNEL, RANGE
from lowerline.support.attributes import from_attribute
from lowerline.support.locations import at_line


def notes_on(function: func.FuncOp, position: int) -> Mapping[str, Attribute]:
    """The attributes of one of its arguments."""
    return function.arg_attrs.data[position].data if function.arg_attrs else {}


def verify(module: ModuleOp) -> None:
    """For a module whose ops are valid one by one."""
    if (stage := module.attributes.get(signature.STAGE)) is not None:
        require(stage == StringAttr("kernels"), f'{signature.STAGE} must be "kernels"')
        require(signature.TARGET in module.attributes, f"kernels need an {signature.TARGET}")
    functions = {op.sym_name.data: op for op in module.ops if isinstance(op, func.FuncOp)}
    kernels = {name: op for name, op in functions.items() if KERNEL in op.attributes}
    require(
        stage is not None or not kernels,
        f'kernels need {signature.STAGE} = "kernels" on their module',
    )
    for kernel in kernels.values():
        with at_line(kernel):
            _verify_kernel(kernel)
    written, aliases = {name: _written_arguments(op) for name, op in kernels.items()}, Aliases()
    for name, caller in functions.items() if kernels else ():
        for call in (op for op in caller.walk() if isinstance(op, func.CallOp)):
            require(name not in kernels, f"the kernel @{name} cannot call a function")
            if (callee := call.callee.root_reference.data) in kernels:
                require(signature.is_public(caller), f"@{name} must be public to call a kernel")
                with at_line(call):
                    _verify_call(call, kernels[callee], written[callee], aliases)


def _verify_kernel(kernel: func.FuncOp) -> None:
    name, inputs = f"@{kernel.sym_name.data}", kernel.function_type.inputs.data
    is_private = kernel.sym_visibility == StringAttr("private") and bool(kernel.body.blocks)
    require(is_private, f"the kernel {name} must be private, and have a body")
    require(not kernel.function_type.outputs, f"the kernel {name} cannot have results")
    is_listed = not kernel.arg_attrs or len(kernel.arg_attrs) == len(inputs)
    require(is_listed, f"{name} needs attributes for each of its arguments, or for none")
    for k, type in enumerate(inputs):
        notes, argument = notes_on(kernel, k), f"argument {k} of {name}"
        if CONSTANT in notes:
            require(isinstance(type, MemRefType), f"{CONSTANT} on {argument} needs a memref")
        if RANGE in notes:
            is_range = isinstance(type, IndexType | IntegerType) and _is_range(notes[RANGE])
            require(is_range, f"{RANGE} on {argument} must be [least, greatest], of an integer")


def _is_range(attribute: Attribute) -> bool:
    match from_attribute(attribute):
        case [int(low), int(high)]:
            return low <= high
        case _:
            return False


def _verify_call(
    call: func.CallOp, callee: func.FuncOp, written: set[int], aliases: Aliases
) -> None:
    name = f"@{callee.sym_name.data}"
    buffers = {k: x for k, x in enumerate(call.operands) if isinstance(x.type, MemRefType)}
    for k, x in buffers.items():
        is_constant = isinstance(x.owner, ll.ConstantOp)
        if CONSTANT in notes_on(callee, k):
            require(is_constant, f"argument {k} of {name} is marked {CONSTANT}, but gets none")
        require(not is_constant or k not in written, f"{name} writes to argument {k}, a constant")
    for k, other in permutations(buffers, 2):
        overlaps = k in written and aliases.may_alias(buffers[k], buffers[other])
        require(not overlaps, f"{name} writes to argument {k}, which may overlap argument {other}")


def _written_arguments(kernel: func.FuncOp) -> set[int]:
    targets = {base(x) for op in kernel.walk() for x in _written(op)}
    return {x.index for x in kernel.args if x in targets}


def _written(op: Operation) -> Iterator[SSAValue]:
    match op:
        case FusedOp() | ll.StructuredOp() | memref.CopyOp():
            yield op.operands[-1]
        case linalg.ops.GenericOp() | linalg.ops.FillOp():
            yield from op.outputs
        case memref.StoreOp():
            yield op.memref
        case _:
            pass
