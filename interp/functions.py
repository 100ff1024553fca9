"""The implementation of each op on numpy arrays. Control flow is in `control.py`."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
from xdsl.dialects import arith, func, linalg, memref, scf, tensor
from xdsl.dialects.builtin import DYNAMIC_INDEX, FloatAttr, IntegerAttr, MemRefType
from xdsl.interpreter import InterpreterFunctions, register_impls
from xdsl.ir import Operation, SSAValue

import lowerline.interp.control  # noqa: F401  (it registers the control-flow ops)
from lowerline.dialects import ll
from lowerline.dialects.scalar import definition, mnemonic
from lowerline.interp import grid
from lowerline.interp.analysis import is_constant
from lowerline.interp.generic import GenericKernel
from lowerline.interp.host import call_host
from lowerline.interp.machine import Machine
from lowerline.interp.plans import Run
from lowerline.interp.registry import IMPLEMENTATIONS, implements, prepares
from lowerline.interp.scalar import CASTS, COMBINERS, FUNCTIONS
from lowerline.interp.tape import LARGE, call
from lowerline.support.arrays import to_array
from lowerline.support.errors import RunError, failed_check, require_allocatable
from lowerline.support.locations import located
from lowerline.support.ports import format_shape
from lowerline.support.types import dtype_of, shape_of


def _subtract(a: Any, b: Any) -> Any:
    return grid.add(a, grid.multiply(b, -1))


_LINEAR_OPS = {"arith.addi": grid.add, "arith.subi": _subtract, "arith.muli": grid.multiply}


@prepares(*{definition(name)[0] for name in FUNCTIONS})
def _scalar(op: Operation) -> Run:
    function, on_linear = FUNCTIONS.get(mnemonic(op)), _LINEAR_OPS.get(op.name)
    is_bound = op.name in ("arith.maximumf", "arith.minimumf")

    def run(m: Machine, args: Sequence[Any]) -> Sequence[Any]:
        if function is None:
            raise RunError(f"the interpreter cannot run {mnemonic(op)}")
        if not m.grid:
            return (call(function, *args),)
        if on_linear and grid.Linear in map(type, args):
            return (on_linear(*args),)
        if function is np.where:
            return (_select(*args),)
        if is_bound and isinstance(args[1], np.floating) and math.prod(m.grid) > LARGE:
            # numpy has a vector loop for clipping to scalars, but none for comparing with one.
            limits = (args[1], np.inf) if function is np.maximum else (-np.inf, args[1])
            return (grid.elementwise(np.clip, (args[0], *limits)),)
        return (grid.elementwise(function, args),)

    return run


def _select(condition: Any, a: Any, b: Any) -> Any:
    if grid.is_uniform(b) and (box := grid.true_box(condition)):
        return grid.Padded(box, grid.dense(grid.restrict(a, box)), b)
    return grid.elementwise(np.where, (condition, a, b))


@prepares(*(definition(name)[0] for name in CASTS))
def _cast(op: Operation) -> Run:
    cast, dtype = CASTS[op.name], dtype_of(op.results[0].type)
    return lambda m, args: (call(cast, grid.dense(args[0]), dtype),)


@implements(arith.ConstantOp)
def _constant(m: Machine, op: arith.ConstantOp, args: Sequence[Any]) -> Sequence[Any]:
    if isinstance(op.value, IntegerAttr | FloatAttr):
        return (np.array(op.value.value.data).astype(dtype_of(op.result.type))[()],)
    return (to_array(op.value),)


@implements(ll.ConstantOp)
def _weights(m: Machine, op: ll.ConstantOp, args: Sequence[Any]) -> Sequence[Any]:
    return (read_only_memref(op.value.data, op.result),)


def read_only_memref(array: np.ndarray, value: SSAValue) -> np.ndarray:
    """Protect the array of a memref from stores. Tensors are never written to."""
    if isinstance(value.type, MemRefType):
        (array := array.view()).flags.writeable = False
    return array


@prepares(func.ReturnOp, scf.YieldOp, scf.ConditionOp, scf.ReduceOp, linalg.ops.YieldOp)
@prepares(scf.ReduceReturnOp, tensor.CastOp, memref.CastOp)
def _forward(op: Operation) -> Run:
    return lambda m, args: args


@implements(ll.CheckOp)
def _check(m: Machine, op: ll.CheckOp, args: Sequence[Any]) -> Sequence[Any]:
    if not args[0]:
        raise failed_check(located(op, op.message.data), args[1:], op.assumption is not None)
    return ()


@implements(ll.HostOp)
def _host(m: Machine, op: ll.HostOp, args: Sequence[Any]) -> Sequence[Any]:
    results = zip(call_host(op.call(), m.objects, args), op.result_types)
    return [result.view(dtype_of(type)).copy() for result, type in results]


def _with_dynamic(static: Sequence[int | None], dynamic: Iterator[Any]) -> list[int]:
    return [int(next(dynamic)) if n is None else n for n in static]


def _shape(static: Sequence[int | None], dynamic: Sequence[Any]) -> list[int]:
    if min(shape := _with_dynamic(static, iter(dynamic)), default=0) < 0:
        raise RunError(f"the IR asks for a tensor of the negative size {min(shape)}")
    require_allocatable(shape)
    return shape


@prepares(tensor.EmptyOp)
def _empty(op: Operation) -> Run:
    shape, zero = shape_of(op.results[0].type), np.zeros((), dtype_of(op.results[0].type))
    tensor_of = lru_cache(1)(lambda *sizes: (grid.broadcast_to(zero, _shape(shape, sizes)),))
    return lambda m, args: tensor_of(*map(int, args))


@prepares(memref.AllocOp)
def _alloc(op: Operation) -> Run:
    shape, dtype = shape_of(op.results[0].type), dtype_of(op.results[0].type)
    return lambda m, args: (np.zeros(_shape(shape, args), dtype),)


@implements(memref.DeallocOp)
def _dealloc(m: Machine, op: Operation, args: Sequence[Any]) -> Sequence[Any]:
    return ()  # the plan frees an array after its last use


@implements(tensor.DimOp, memref.DimOp)
def _dim(m: Machine, op: Operation, args: Sequence[Any]) -> Sequence[Any]:
    return (np.int64(args[0].shape[args[1]]),)


@implements(tensor.ExtractOp, memref.LoadOp)
def _load(m: Machine, op: Operation, args: Sequence[Any]) -> Sequence[Any]:
    return (m.load(args[0], args[1:]),)


@implements(memref.StoreOp)
def _store(m: Machine, op: Operation, args: Sequence[Any]) -> Sequence[Any]:
    grid.store(args[1], args[2:], args[0])
    return ()


@implements(memref.CopyOp)
def _copy(m: Machine, op: Operation, args: Sequence[Any]) -> Sequence[Any]:
    grid.writable(args[1])[...] = args[0]
    return ()


@prepares(tensor.FromElementsOp)
def _from_elements(op: Operation) -> Run:
    shape, dtype = _shape(shape_of(op.results[0].type), ()), dtype_of(op.results[0].type)
    return lambda m, args: (_reshaped(np.array(args, dtype), shape),)


@implements(tensor.ReshapeOp)
def _reshape(m: Machine, op: Operation, args: Sequence[Any]) -> Sequence[Any]:
    return (_reshaped(args[0], args[1].tolist()),)


def _reshaped(array: np.ndarray, shape: Sequence[int]) -> np.ndarray:
    if math.prod(shape) != array.size:
        raise RunError(f"the IR gives {array.size} elements the shape {format_shape(shape)}")
    return array.reshape(shape)


@implements(ll.ViewOp)
def _view(m: Machine, op: ll.ViewOp, args: Sequence[Any]) -> Sequence[Any]:
    shape = _shape(shape_of(op.result.type), args[2:])
    flat = args[0].reshape(-1)
    return (flat[_slice(int(args[1]), math.prod(shape), 1, flat.size)].reshape(shape),)


def _slice(start: int, count: int, step: int, size: int) -> slice:
    """Out of range is an error, where numpy would clamp the slice silently."""
    if count and (start < 0 or count < 0 or step < 1 or start + (count - 1) * step >= size):
        raise RunError(
            f"the IR takes {count} elements from {start} on, along an axis of size {size}"
        )
    return slice(start, start + count * step, step)


def _slice_index(
    op: tensor.InsertSliceOp | memref.SubviewOp,
) -> Callable[[np.ndarray, Sequence[Any]], Any]:
    """A function from an array and the dynamic offsets, sizes and strides to a numpy index."""
    lists = (op.static_offsets, op.static_sizes, op.static_strides)
    static = [None if n == DYNAMIC_INDEX else int(n) for some in lists for n in some.get_values()]
    rank = len(static) // 3

    def index(array: np.ndarray, dynamic: Sequence[Any]) -> Any:
        numbers = _with_dynamic(static, iter(dynamic))
        axes = zip(numbers, numbers[rank:], numbers[2 * rank :], array.shape)
        return (*[_slice(*axis) for axis in axes], ...)

    return index


@prepares(memref.SubviewOp)
def _subview(op: memref.SubviewOp) -> Run:
    index = _slice_index(op)
    return lambda m, args: (args[0][index(args[0], args[1:])],)


@prepares(tensor.InsertSliceOp)
def _insert_slice(op: tensor.InsertSliceOp) -> Run:
    index = _slice_index(op)

    def run(m: Machine, args: Sequence[Any]) -> Sequence[Any]:
        if id(target := args[1]) not in m.exclusive:
            target = target.copy()
            m.exclusive[id(target)] = target  # so that filling it piece by piece takes linear time
        target[index(target, args[2:])] = args[0]
        return (target,)

    return run


def _result(op: Operation, target: np.ndarray, result: Any) -> Sequence[Any]:
    """The results of a destination-passing op: a tensor, or none once its memref is filled."""
    if op.results:
        return (grid.broadcast_to(result, target.shape),)
    grid.writable(target)[...] = result
    return ()


@prepares(linalg.ops.FillOp)
def _fill(op: Operation) -> Run:
    if op.results and is_constant(op.operands[0]):
        filled = lru_cache(1)(lambda value, shape: (grid.broadcast_to(value, shape),))
        return lambda m, args: filled(args[0], args[1].shape)
    return lambda m, args: _result(op, args[1], args[0])


@implements(ll.SortOp)
def _sort(m: Machine, op: Operation, args: Sequence[Any]) -> Sequence[Any]:
    return _result(op, args[1], np.argsort(args[0], axis=1, kind="stable")[:, : args[1].shape[1]])


@implements(ll.ScanOp)
def _scan(m: Machine, op: ll.ScanOp, args: Sequence[Any]) -> Sequence[Any]:
    source, target = args
    dtype = np.float64 if source.dtype.kind == "f" else source.dtype
    running = COMBINERS[op.kind.data].accumulate(source, 1, dtype)
    return _result(op, target, running.astype(source.dtype))


@implements(ll.ScatterOp)
def _scatter(m: Machine, op: ll.ScatterOp, args: Sequence[Any]) -> Sequence[Any]:
    rows, updates, target = args
    target = target.copy() if op.results else grid.writable(target)
    if not (inside := (rows >= 0) & (rows < len(target))).all():
        rows, updates = rows[inside], updates[inside]
    if op.kind.data == "replace":
        target[rows] = updates
    elif target.shape[1] == 1:  # ufunc.at is fast in one dimension only
        COMBINERS[op.kind.data].at(target[:, 0], rows, updates[:, 0])
    else:
        COMBINERS[op.kind.data].at(target, rows, updates)
    return (target,) if op.results else ()


@implements(ll.NonZeroOp)
def _nonzero(m: Machine, op: Operation, args: Sequence[Any]) -> Sequence[Any]:
    mask, target = args
    found = np.flatnonzero(mask)[: target.size]
    missing = target.size - found.size
    return _result(op, target, np.pad(found, (0, missing)) if missing else found)


@implements(linalg.ops.IndexOp)
def _index(m: Machine, op: linalg.ops.IndexOp, args: Sequence[Any]) -> Sequence[Any]:
    return (m.loop_indices[op.dim.value.data],)


prepares(linalg.ops.GenericOp)(GenericKernel)


NumpyFunctions = register_impls(type("NumpyFunctions", (InterpreterFunctions,), IMPLEMENTATIONS))
