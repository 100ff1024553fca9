"""The memref dialect, globals, and the ways between tensors and memrefs."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from xdsl.dialects import memref
from xdsl.dialects.builtin import UnitAttr
from xdsl.interpreter import Interpreter
from xdsl.ir import Operation

from lowerline.interp import buffers
from lowerline.interp.buffers import allocation, require_fit, sizes
from lowerline.interp.ops.func import forward
from lowerline.interp.ops.scf import run_region
from lowerline.interp.registry import Run, implements, prepares, state_of
from lowerline.support.arrays import to_array
from lowerline.support.types import dtype_of, shape_of

prepares("memref.alloca_scope.return", "memref.memory_space_cast", "memref.distinct_objects")(
    forward
)
implements("memref.alloca_scope")(run_region)


@prepares("memref.alloc", "memref.alloca")
def _alloc(op: Operation) -> Run:
    shape, dtype = shape_of(op.result_types[0]), dtype_of(op.result_types[0])
    return lambda _, args: (np.zeros(sizes(shape, args), dtype),)


@implements("memref.dealloc", "bufferization.dealloc_tensor")
@implements("memref.assume_alignment", "memref.prefetch")
def _without_effect(interpreter: Interpreter, op: Operation, args: Sequence[Any]) -> Sequence[Any]:
    """An array lasts as long as a value refers to it."""
    return args[: len(op.results)]


def _address(array: np.ndarray) -> np.int64:
    return np.int64(allocation(array)[0].ctypes.data)


@implements("memref.extract_aligned_pointer_as_index")
def _pointer(interpreter: Interpreter, op: Operation, args: Sequence[Any]) -> Sequence[Any]:
    return (_address(args[0]),)


@implements("bufferization.dealloc")
def _ownership(interpreter: Interpreter, op: Any, args: Sequence[Any]) -> Sequence[Any]:
    count = len(op.memrefs)
    owned = {_address(x) for x, owns in zip(args[:count], args[count:]) if owns}
    return tuple(np.bool_(_address(x) in owned) for x in args[2 * count :])


@implements("memref.realloc")
def _realloc(interpreter: Interpreter, op: Operation, args: Sequence[Any]) -> Sequence[Any]:
    (new,) = _alloc(op)(interpreter, args[1:])
    new[: len(args[0])] = args[0][: len(new)]
    return (new,)


@implements("memref.transpose")
def _transpose(interpreter: Interpreter, op: Any, args: Sequence[Any]) -> Sequence[Any]:
    return (args[0].transpose([axis.position for axis in op.permutation.data.results]),)


@implements("memref.store")
def _store(interpreter: Interpreter, op: Operation, args: Sequence[Any]) -> Sequence[Any]:
    buffers.write(args[1], args[2:], args[0])
    return ()


@implements("memref.copy", "bufferization.materialize_in_destination")
def _copy(interpreter: Interpreter, op: Operation, args: Sequence[Any]) -> Sequence[Any]:
    return buffers.filled(op, args[1], require_fit(args[0], args[1].shape))


@implements(*(f"bufferization.{x}" for x in ("clone", "to_tensor", "to_buffer", "to_memref")))
def _clone(interpreter: Interpreter, op: Operation, args: Sequence[Any]) -> Sequence[Any]:
    return (args[0].copy(),)


@implements("bufferization.alloc_tensor")
def _alloc_tensor(interpreter: Interpreter, op: Any, args: Sequence[Any]) -> Sequence[Any]:
    return args[:1] if op.copy else _alloc(op)(interpreter, args)


@implements("memref.get_global")
def _global(interpreter: Interpreter, op: memref.GetGlobalOp, args: Sequence[Any]) -> Sequence[Any]:
    declared: Any = interpreter.get_op_for_symbol(op.name_)
    if declared not in (known := state_of(interpreter).globals):
        (known[declared],) = _alloc(op)(interpreter, ())
        if not isinstance(declared.initial_value, UnitAttr | None):
            known[declared][...] = to_array(declared.initial_value)
        known[declared].flags.writeable = declared.constant is None
    return (known[declared],)


@implements("ml_program.global_load", "ml_program.global_load_const")
def _global_load(interpreter: Interpreter, op: Any, args: Sequence[Any]) -> Sequence[Any]:
    declared: Any = interpreter.get_op_for_symbol(op.global_attr)
    stored = state_of(interpreter).globals.get(declared)
    return (to_array(declared.value) if stored is None else stored,)


@implements("ml_program.global_store")
def _global_store(interpreter: Interpreter, op: Any, args: Sequence[Any]) -> Sequence[Any]:
    state_of(interpreter).globals[interpreter.get_op_for_symbol(op.global_attr)] = args[0].copy()
    return ()


@prepares("memref.reinterpret_cast")
def _reinterpret_cast(op: Operation) -> Run:
    box = buffers.box_of(op)

    def run(interpreter: Interpreter, args: Sequence[Any]) -> Sequence[Any]:
        (flat, _), (offset, *numbers) = allocation(args[0]), box(args[1:])
        shape, strides = sizes(numbers[: len(numbers) // 2], ()), numbers[len(numbers) // 2 :]
        if not all(shape):
            return (np.empty(shape, flat.dtype),)
        reaches = [stride * (size - 1) for size, stride in zip(shape, strides, strict=True)]
        low = offset + sum(reach for reach in reaches if reach < 0)
        buffers.require_range(low, low + sum(map(abs, reaches)), flat.size, "takes a view")
        steps = [stride * flat.itemsize for stride in strides]
        return (np.ndarray(shape, flat.dtype, flat, offset * flat.itemsize, steps),)

    return run


@implements("memref.extract_strided_metadata")
def _metadata(interpreter: Interpreter, op: Operation, args: Sequence[Any]) -> Sequence[Any]:
    (flat, offset), array = allocation(args[0]), args[0]
    numbers = (offset, *array.shape, *(stride // array.itemsize for stride in array.strides))
    return (flat[0, ...] if flat.size else np.zeros((), flat.dtype), *map(np.int64, numbers))


@implements("memref.view")
def _view(interpreter: Interpreter, op: Operation, args: Sequence[Any]) -> Sequence[Any]:
    shape, dtype = sizes(shape_of(op.result_types[0]), args[2:]), dtype_of(op.result_types[0])
    count = int(np.prod(shape)) * dtype.itemsize
    return (args[0][buffers.span(int(args[1]), count, 1, args[0].size)].view(dtype).reshape(shape),)
