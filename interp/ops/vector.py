"""The ops of the vector stage. A launch runs all of its tasks on one thread."""

import time
from collections.abc import Sequence
from functools import reduce
from typing import Any

import numpy as np
from xdsl.dialects import vector
from xdsl.interpreter import Interpreter
from xdsl.ir import Operation

from lowerline.dialects import ll
from lowerline.interp import buffers
from lowerline.interp.ops.arith import scalar_function
from lowerline.interp.registry import Run, implements, prepares
from lowerline.interp.scalar import FUNCTIONS
from lowerline.support import dtypes
from lowerline.support.types import dtype_of, shape_of


def _shape(op: Operation) -> list[int]:
    return buffers.sizes(shape_of(op.result_types[0]), ())


def _lanes(array: np.ndarray, indices: Sequence[Any], mask: np.ndarray, verb: str) -> Any:
    """The numpy index of the lanes that are set, where the last of `indices` is one for each."""
    index = (*(np.full(mask.sum(), x) for x in indices[:-1]), indices[-1][mask])
    for positions, size in zip(index, array.shape, strict=True) if mask.any() else ():
        buffers.require_range(positions.min(), positions.max(), size, verb)
    return index


def _load(array: np.ndarray, indices: Sequence[Any], mask: np.ndarray, others: Any) -> Any:
    result = np.full(mask.shape, others, array.dtype)
    result[mask] = array[_lanes(array, indices, mask, "reads")]
    return (result,)


def _consecutive(indices: Sequence[Any], lanes: int) -> Sequence[Any]:
    return (*indices[:-1], indices[-1] + np.arange(lanes))


@implements("vector.load")
def _whole_load(interpreter: Interpreter, op: Operation, args: Sequence[Any]) -> Sequence[Any]:
    (lanes,) = _shape(op)
    return _load(args[0], _consecutive(args[1:], lanes), np.ones(lanes, bool), 0)


@implements("vector.maskedload")
def _masked_load(interpreter: Interpreter, op: Operation, args: Sequence[Any]) -> Sequence[Any]:
    array, *indices, mask, others = args
    return _load(array, _consecutive(indices, len(mask)), mask, others)


@implements("ll.gather")
def _gather(interpreter: Interpreter, op: Operation, args: Sequence[Any]) -> Sequence[Any]:
    return _load(args[0], args[1:2], args[2], 0)


@implements("vector.gather")
def _offset_gather(interpreter: Interpreter, op: Operation, args: Sequence[Any]) -> Sequence[Any]:
    array, *offsets, last, positions, mask, others = args
    return _load(array, (*offsets, last + positions), mask, others)


@implements("vector.store")
def _whole_store(interpreter: Interpreter, op: Operation, args: Sequence[Any]) -> Sequence[Any]:
    return _masked_store(interpreter, op, (*args[1:], np.ones(len(args[0]), bool), args[0]))


@implements("vector.maskedstore")
def _masked_store(interpreter: Interpreter, op: Operation, args: Sequence[Any]) -> Sequence[Any]:
    array, *indices, mask, values = args
    lanes = _lanes(array, _consecutive(indices, len(mask)), mask, "writes")
    buffers.writable(array)[lanes] = values[mask]
    return ()


@implements("vector.broadcast")
def _broadcast(interpreter: Interpreter, op: Operation, args: Sequence[Any]) -> Sequence[Any]:
    return (np.full(_shape(op), args[0]),)


@implements("vector.create_mask")
def _create_mask(interpreter: Interpreter, op: Operation, args: Sequence[Any]) -> Sequence[Any]:
    return (np.all([axis < end for axis, end in zip(np.indices(_shape(op)), args)], 0),)


@implements("vector.shuffle")
def _shuffle(interpreter: Interpreter, op: vector.ShuffleOp, args: Sequence[Any]) -> Sequence[Any]:
    return (np.concatenate(args)[[*op.mask.get_values()]],)


@implements("vector.bitcast")
def _bitcast(interpreter: Interpreter, op: Operation, args: Sequence[Any]) -> Sequence[Any]:
    return (np.array(args[0]).view(dtype_of(op.result_types[0].element_type)),)  # pyright: ignore


@implements("vector.fma")
def _fma(interpreter: Interpreter, op: Operation, args: Sequence[Any]) -> Sequence[Any]:
    return (FUNCTIONS["math.fma"](*args),)


@prepares("vector.reduction")
def _reduction(op: vector.ReductionOp) -> Run:
    kind, dtype = op.kind.data.value, dtype_of(op.result_types[0])
    suffix = "" if kind.startswith(("min", "max")) else "f" if dtypes.is_float(dtype) else "i"
    combine = scalar_function(f"arith.{kind}{suffix}", dtype, [dtype])
    return lambda _, args: (reduce(lambda a, b: combine(a, b)[0][()], (*args[1:], *args[0])),)


@implements("ll.dot")
def _dot(interpreter: Interpreter, op: ll.DotOp, args: Sequence[Any]) -> Sequence[Any]:
    types = ({"u": np.uint8, "h": np.int16}.get(sign, np.int8) for sign in op.signs.data)
    total = np.array(args[2]).view(np.int16 if op.paired else np.int32)
    a, b = (np.array(x).view(type).astype(total.dtype) for x, type in zip(args, types))
    return ((total + (a * b).reshape(len(total), -1).sum(1, total.dtype)).view(np.int32),)


@implements("ll.active_lanes")
def _active_lanes(interpreter: Interpreter, op: Operation, args: Sequence[Any]) -> Sequence[Any]:
    lanes = np.flatnonzero(args[0])
    return lanes.min(initial=len(args[0])), lanes.max(initial=-1) + 1


@implements("ll.mul_sat")
def _mul_sat(interpreter: Interpreter, op: Operation, args: Sequence[Any]) -> Sequence[Any]:
    low, high = dtypes.integer_range(dtypes.I64)
    return (np.int64(min(max(int(args[0]) * int(args[1]), low), high)),)


@implements("ll.zeros")
def _zeros(interpreter: Interpreter, op: ll.ZerosOp, args: Sequence[Any]) -> Sequence[Any]:
    return (buffers.read_only_memref(np.zeros(ll.ZEROS, dtype_of(op.result.type)), op.result),)


@implements("ll.prefetch", "ll.poll")
def _hint(interpreter: Interpreter, op: Operation, args: Sequence[Any]) -> Sequence[Any]:
    return ()


@implements("ll.clock")
def _clock(interpreter: Interpreter, op: Operation, args: Sequence[Any]) -> Sequence[Any]:
    return (np.int64(time.monotonic_ns()),)


@implements("ll.threads")
def _threads(interpreter: Interpreter, op: Operation, args: Sequence[Any]) -> Sequence[Any]:
    return (np.int64(1),)


@implements("ll.launch")
def _launch(interpreter: Interpreter, op: ll.LaunchOp, args: Sequence[Any]) -> Sequence[Any]:
    tasks, _, *given = args
    flat = (x.reshape(-1) if isinstance(x, np.ndarray) else x for x in given)
    if tasks > 0:
        kernel, zero = interpreter.get_op_for_symbol(op.kernel), np.int64(0)
        interpreter.run_ssacfg_region(kernel.regions[0], (zero, tasks, zero, *flat), op.kernel_name)
    return ()
