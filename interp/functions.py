"""What each op does in the interpreter, but for control flow; and how to run a function."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
from xdsl.dialects import arith, func, linalg, memref, scf, tensor
from xdsl.dialects.builtin import DYNAMIC_INDEX, FloatAttr, IntegerAttr, MemRefType, ModuleOp
from xdsl.interpreter import InterpreterFunctions, register_impls
from xdsl.ir import Operation, SSAValue

import lowerline.interp.control  # noqa: F401
from lowerline.dialects import ll
from lowerline.dialects.scalar import definition, mnemonic
from lowerline.interp import grid
from lowerline.interp.analysis import captured, is_constant
from lowerline.interp.host import call_host
from lowerline.interp.kernel import GenericKernel
from lowerline.interp.machine import Machine
from lowerline.interp.program import Plans, Run, Watch
from lowerline.interp.registry import IMPLEMENTATIONS, prepares, runs
from lowerline.interp.scalar import CASTS, COMBINERS, FUNCTIONS
from lowerline.interp.tape import LARGE, call
from lowerline.support import plugins
from lowerline.support.arrays import to_array
from lowerline.support.errors import RunError, failed_check, require_possible
from lowerline.support.objects import Objects
from lowerline.support.ports import format_shape
from lowerline.support.types import dtype_of, shape_of


def _subtract(a: Any, b: Any) -> Any:
    return grid.add(a, grid.multiply(b, -1))


_ON_INDICES = {"arith.addi": grid.add, "arith.subi": _subtract, "arith.muli": grid.multiply}


@prepares(*{definition(name)[0] for name in FUNCTIONS})
def _scalar(op: Operation) -> Run:
    function, on_indices = FUNCTIONS.get(mnemonic(op)), _ON_INDICES.get(op.name)
    is_bound = op.name in ("arith.maximumf", "arith.minimumf")

    def run(m: Machine, args: Sequence[Any]) -> Sequence[Any]:
        if function is None:
            raise RunError(f"the interpreter cannot run {mnemonic(op)}")
        if not m.grid:
            return (call(function, *args),)
        if on_indices and grid.Linear in map(type, args):
            return (on_indices(*args),)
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


@runs(arith.ConstantOp)
def _constant(m: Machine, op: arith.ConstantOp, args: Sequence[Any]) -> Sequence[Any]:
    if isinstance(op.value, IntegerAttr | FloatAttr):
        return (np.array(op.value.value.data).astype(dtype_of(op.result.type))[()],)
    return (to_array(op.value),)


@runs(ll.ConstantOp)
def _weights(m: Machine, op: ll.ConstantOp, args: Sequence[Any]) -> Sequence[Any]:
    return (_protected(op.value.data, op.result),)


def _protected(array: np.ndarray, value: SSAValue) -> np.ndarray:
    """Read-only, if it is a memref that ops could write to."""
    if isinstance(value.type, MemRefType):
        (array := array.view()).flags.writeable = False
    return array


@prepares(func.ReturnOp, scf.YieldOp, scf.ConditionOp, scf.ReduceOp, linalg.ops.YieldOp)
@prepares(scf.ReduceReturnOp, tensor.CastOp, memref.CastOp)
def _forward(op: Operation) -> Run:
    return lambda m, args: args


@runs(ll.CheckOp)
def _check(m: Machine, op: ll.CheckOp, args: Sequence[Any]) -> Sequence[Any]:
    if not args[0]:
        raise failed_check(op.message.data, args[1:], op.assumption is not None)
    return ()


@runs(ll.HostOp)
def _host(m: Machine, op: ll.HostOp, args: Sequence[Any]) -> Sequence[Any]:
    return [result.copy() for result in call_host(op.call(), m.objects, args)]


def _completed(static: Sequence[int | None], dynamic: Iterator[Any]) -> list[int]:
    return [int(next(dynamic)) if n is None else n for n in static]


def _shape(static: Sequence[int | None], dynamic: Sequence[Any]) -> list[int]:
    if min(shape := _completed(static, iter(dynamic)), default=0) < 0:
        raise RunError(f"the IR asks for a tensor of the negative size {min(shape)}")
    require_possible(shape)
    return shape


@prepares(tensor.EmptyOp)
def _empty(op: Operation) -> Run:
    shape, zero = shape_of(op.results[0].type), np.zeros((), dtype_of(op.results[0].type))
    tensor_of = lru_cache(1)(lambda *sizes: (grid.shaped(zero, _shape(shape, sizes)),))
    return lambda m, args: tensor_of(*map(int, args))


@prepares(memref.AllocOp)
def _alloc(op: Operation) -> Run:
    shape, dtype = shape_of(op.results[0].type), dtype_of(op.results[0].type)
    return lambda m, args: (np.zeros(_shape(shape, args), dtype),)


@runs(memref.DeallocOp)
def _dealloc(m: Machine, op: Operation, args: Sequence[Any]) -> Sequence[Any]:
    return ()  # an array goes after the last use of its values


@runs(tensor.DimOp, memref.DimOp)
def _dim(m: Machine, op: Operation, args: Sequence[Any]) -> Sequence[Any]:
    return (np.int64(args[0].shape[args[1]]),)


@runs(tensor.ExtractOp, memref.LoadOp)
def _load(m: Machine, op: Operation, args: Sequence[Any]) -> Sequence[Any]:
    return (m.load(args[0], args[1:]),)


@runs(memref.StoreOp)
def _store(m: Machine, op: Operation, args: Sequence[Any]) -> Sequence[Any]:
    grid.store(args[1], args[2:], args[0])
    return ()


@runs(memref.CopyOp)
def _copy(m: Machine, op: Operation, args: Sequence[Any]) -> Sequence[Any]:
    grid.writable(args[1])[...] = args[0]
    return ()


@prepares(tensor.FromElementsOp)
def _from_elements(op: Operation) -> Run:
    shape, dtype = _shape(shape_of(op.results[0].type), ()), dtype_of(op.results[0].type)
    return lambda m, args: (_reshaped(np.array(args, dtype), shape),)


@runs(tensor.ReshapeOp)
def _reshape(m: Machine, op: Operation, args: Sequence[Any]) -> Sequence[Any]:
    return (_reshaped(args[0], args[1].tolist()),)


def _reshaped(array: np.ndarray, shape: Sequence[int]) -> np.ndarray:
    if math.prod(shape) != array.size:
        raise RunError(f"the IR gives {array.size} elements the shape {format_shape(shape)}")
    return array.reshape(shape)


@runs(ll.ViewOp)
def _view(m: Machine, op: ll.ViewOp, args: Sequence[Any]) -> Sequence[Any]:
    shape = _shape(shape_of(op.result.type), args[2:])
    flat = args[0].reshape(-1)
    return (flat[_slice(int(args[1]), math.prod(shape), 1, flat.size)].reshape(shape),)


def _slice(start: int, count: int, step: int, size: int) -> slice:
    """numpy would cut it down to the axis."""
    if count and (start < 0 or count < 0 or step < 1 or start + (count - 1) * step >= size):
        raise RunError(
            f"the IR takes {count} elements from {start} on, along an axis of size {size}"
        )
    return slice(start, start + count * step, step)


def _window(
    op: tensor.InsertSliceOp | memref.SubviewOp,
) -> Callable[[np.ndarray, Sequence[Any]], Any]:
    """From an array and the dynamic offsets, sizes and strides to the index of the op's slice."""
    lists = (op.static_offsets, op.static_sizes, op.static_strides)
    static = [None if n == DYNAMIC_INDEX else int(n) for some in lists for n in some.get_values()]
    rank = len(static) // 3

    def window(array: np.ndarray, dynamic: Sequence[Any]) -> Any:
        numbers = _completed(static, iter(dynamic))
        axes = zip(numbers, numbers[rank:], numbers[2 * rank :], array.shape)
        return (*[_slice(*axis) for axis in axes], ...)

    return window


@prepares(memref.SubviewOp)
def _subview(op: memref.SubviewOp) -> Run:
    window = _window(op)
    return lambda m, args: (args[0][window(args[0], args[1:])],)


@prepares(tensor.InsertSliceOp)
def _insert_slice(op: tensor.InsertSliceOp) -> Run:
    window = _window(op)

    def run(m: Machine, args: Sequence[Any]) -> Sequence[Any]:
        if id(target := args[1]) not in m.private:
            target = target.copy()
            m.private[id(target)] = target  # so that filling it piece by piece takes linear time
        target[window(target, args[2:])] = args[0]
        return (target,)

    return run


def _result(op: Operation, target: np.ndarray, result: Any) -> Sequence[Any]:
    """Give a tensor its shape, or fill a memref."""
    if op.results:
        return (grid.shaped(result, target.shape),)
    grid.writable(target)[...] = result
    return ()


@prepares(linalg.ops.FillOp)
def _fill(op: Operation) -> Run:
    if op.results and is_constant(op.operands[0]):
        filled = lru_cache(1)(lambda value, shape: (grid.shaped(value, shape),))
        return lambda m, args: filled(args[0], args[1].shape)
    return lambda m, args: _result(op, args[1], args[0])


@runs(ll.SortOp)
def _sort(m: Machine, op: Operation, args: Sequence[Any]) -> Sequence[Any]:
    return _result(op, args[1], np.argsort(args[0], axis=1, kind="stable")[:, : args[1].shape[1]])


@runs(ll.ScanOp)
def _scan(m: Machine, op: ll.ScanOp, args: Sequence[Any]) -> Sequence[Any]:
    source, target = args
    dtype = np.float64 if source.dtype.kind == "f" else source.dtype
    running = COMBINERS[op.kind.data].accumulate(source, 1, dtype)
    return _result(op, target, running.astype(source.dtype))


@runs(ll.ScatterOp)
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


@runs(ll.NonZeroOp)
def _nonzero(m: Machine, op: Operation, args: Sequence[Any]) -> Sequence[Any]:
    mask, target = args
    found = np.flatnonzero(mask)[: target.size]
    missing = target.size - found.size
    return _result(op, target, np.pad(found, (0, missing)) if missing else found)


@runs(linalg.ops.IndexOp)
def _index(m: Machine, op: linalg.ops.IndexOp, args: Sequence[Any]) -> Sequence[Any]:
    return (m.loop_indices[op.dim.value.data],)


prepares(linalg.ops.GenericOp)(GenericKernel)


NumpyFunctions = register_impls(type("NumpyFunctions", (InterpreterFunctions,), IMPLEMENTATIONS))


def _program(module: ModuleOp, watch: Watch | None = None, checks: bool = False) -> Plans:
    functions = (*plugins.interpreter_functions(), NumpyFunctions())  # ours win
    return Plans(module, functions, watch, checks)


def interpreter(
    function: func.FuncOp, watch: Watch | None = None, checks: bool = False
) -> Callable[[Sequence[np.ndarray], Objects], Sequence[Any]]:
    """What runs a function of the linalg or loops stage. Results may share memory with anything."""
    module = function.parent_op()
    assert isinstance(module, ModuleOp)
    program, body = _program(module, watch, checks), function.body

    def run(inputs: Sequence[np.ndarray], objects: Objects) -> Sequence[Any]:
        with np.errstate(all="ignore"):
            arguments = tuple(map(_protected, inputs, function.args) if checks else inputs)
            return Machine(program, objects).run_ssacfg_region(body, arguments)

    return run


def evaluate(value: SSAValue) -> np.ndarray:
    """Compute a tensor that depends on constants alone."""
    machine = Machine(_program(ModuleOp([])), Objects())

    def run(op: Any) -> None:
        for operand in (*op.operands, *captured(op)):
            if id(operand) not in machine.values:
                run(operand.owner)
        machine.step(op)

    with np.errstate(all="ignore"):
        run(value.owner)
    return machine.values[id(value)]
