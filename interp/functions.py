"""What each op does in the interpreter."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from typing import Any, TypeVar

import numpy as np
from xdsl.dialects import arith, func, linalg, memref, scf, tensor
from xdsl.dialects.builtin import (
    DYNAMIC_INDEX,
    FloatAttr,
    IntegerAttr,
    MemRefType,
    ModuleOp,
    ShapedType,
)
from xdsl.interpreter import (
    InterpreterFunctions,
    PythonValues,
    ReturnedValues,
    impl,
    impl_terminator,
    register_impls,
)
from xdsl.ir import Operation, SSAValue
from xdsl.traits import IsTerminator

from lowerline.dialects import ll
from lowerline.dialects.scalar import definition, mnemonic, reduction_step
from lowerline.interp import grid
from lowerline.interp.analysis import captured, is_constant
from lowerline.interp.host import call_host
from lowerline.interp.kernel import Kernel
from lowerline.interp.machine import Machine
from lowerline.interp.program import Program, Run, Watch
from lowerline.interp.scalar import CASTS, COMBINERS, FUNCTIONS
from lowerline.interp.tape import LARGE, Traced, call
from lowerline.support import plugins
from lowerline.support.arrays import to_array
from lowerline.support.errors import RunError, failed_check, require_possible
from lowerline.support.objects import Objects
from lowerline.support.types import dtype_of, shape_of

_Function = Callable[[Machine, Any, Sequence[Any]], Sequence[Any]]
_Prepare = TypeVar("_Prepare", bound=Callable[[Any], Run])
_IMPLEMENTATIONS: dict[str, Any] = {}
_HEAP_BYTES = 31 << 20


def _prepares(*op_classes: type[Operation]) -> Callable[[_Prepare], _Prepare]:
    """Register a function that reads an op once, and gives what runs it."""

    def register(prepare: _Prepare) -> _Prepare:
        def run(_: object, machine: Any, op: Operation, args: PythonValues) -> Any:
            return tuple(prepare(op)(machine, args))

        def leave(_: object, machine: Any, op: Operation, args: PythonValues) -> Any:
            return ReturnedValues(run(_, machine, op, args)), ()

        for op_class in op_classes:
            ends = op_class.has_trait(IsTerminator)
            made: Any = impl_terminator(op_class)(leave) if ends else impl(op_class)(run)
            made.prepare = prepare
            _IMPLEMENTATIONS[op_class.name] = made
        return prepare

    return register


def _runs(*op_classes: type[Operation]) -> Callable[[_Function], _Function]:
    def register(function: _Function) -> _Function:
        _prepares(*op_classes)(lambda op: lambda m, args: function(m, op, args))
        return function

    return register


def _subtract(a: Any, b: Any) -> Any:
    return grid.add(a, grid.multiply(b, -1))


_ON_INDICES = {"arith.addi": grid.add, "arith.subi": _subtract, "arith.muli": grid.multiply}


@_prepares(*{definition(name)[0] for name in FUNCTIONS})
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


def _box(condition: Any) -> grid.Box | None:
    return grid.box_of(condition) if isinstance(condition, np.ndarray) and condition.ndim else None


def _select(condition: Any, a: Any, b: Any) -> Any:
    if grid.is_uniform(b) and (box := _box(condition)):
        return grid.Padded(box, grid.dense(grid.restrict(a, box)), b)
    return grid.elementwise(np.where, (condition, a, b))


@_prepares(*(definition(name)[0] for name in CASTS))
def _cast(op: Operation) -> Run:
    cast, dtype = CASTS[op.name], dtype_of(op.results[0].type)
    return lambda m, args: (call(cast, grid.dense(args[0]), dtype),)


@_runs(arith.ConstantOp)
def _constant(m: Machine, op: arith.ConstantOp, args: Sequence[Any]) -> Sequence[Any]:
    if isinstance(op.value, IntegerAttr | FloatAttr):
        return (np.array(op.value.value.data).astype(dtype_of(op.result.type))[()],)
    return (to_array(op.value),)


@_runs(ll.ConstantOp)
def _weights(m: Machine, op: ll.ConstantOp, args: Sequence[Any]) -> Sequence[Any]:
    return (_protected(op.value.data, op.result),)


def _protected(array: np.ndarray, value: SSAValue) -> np.ndarray:
    """Read-only, if it is a memref that ops could write to."""
    if isinstance(value.type, MemRefType):
        (array := array.view()).flags.writeable = False
    return array


@_prepares(func.ReturnOp, scf.YieldOp, scf.ConditionOp, scf.ReduceOp, linalg.ops.YieldOp)
@_prepares(tensor.CastOp, memref.CastOp)
def _forward(op: Operation) -> Run:
    return lambda m, args: args


@_runs(ll.CheckOp)
def _check(m: Machine, op: ll.CheckOp, args: Sequence[Any]) -> Sequence[Any]:
    if not args[0]:
        raise failed_check(op.message.data, args[1:], op.assumption is not None)
    return ()


@_runs(ll.HostOp)
def _host(m: Machine, op: ll.HostOp, args: Sequence[Any]) -> Sequence[Any]:
    return [result.copy() for result in call_host(op.call(), m.objects, args)]


def _completed(static: Sequence[int | None], dynamic: Iterator[Any]) -> list[int]:
    return [int(next(dynamic)) if n is None else n for n in static]


def _shape(static: Sequence[int | None], dynamic: Sequence[Any]) -> list[int]:
    if min(shape := _completed(static, iter(dynamic)), default=0) < 0:
        raise RunError(f"the IR asks for a tensor of the negative size {min(shape)}")
    require_possible(shape)
    return shape


@_prepares(tensor.EmptyOp)
def _empty(op: Operation) -> Run:
    shape, zero = shape_of(op.results[0].type), np.zeros((), dtype_of(op.results[0].type))
    tensor_of = lru_cache(1)(lambda *sizes: (grid.shaped(zero, _shape(shape, sizes)),))
    return lambda m, args: tensor_of(*map(int, args))


@_prepares(memref.AllocOp)
def _alloc(op: Operation) -> Run:
    shape, dtype = shape_of(op.results[0].type), dtype_of(op.results[0].type)
    return lambda m, args: (np.empty(_shape(shape, args), dtype),)


@_runs(memref.DeallocOp)
def _dealloc(m: Machine, op: Operation, args: Sequence[Any]) -> Sequence[Any]:
    return ()  # an array goes after the last use of its values


@_runs(tensor.DimOp, memref.DimOp)
def _dim(m: Machine, op: Operation, args: Sequence[Any]) -> Sequence[Any]:
    return (np.int64(args[0].shape[args[1]]),)


@_runs(tensor.ExtractOp, memref.LoadOp)
def _load(m: Machine, op: Operation, args: Sequence[Any]) -> Sequence[Any]:
    return (m.load(args[0], args[1:]),)


@_runs(memref.StoreOp)
def _store(m: Machine, op: Operation, args: Sequence[Any]) -> Sequence[Any]:
    grid.store(args[1], args[2:], args[0])
    return ()


@_runs(memref.CopyOp)
def _copy(m: Machine, op: Operation, args: Sequence[Any]) -> Sequence[Any]:
    grid.writable(args[1])[...] = args[0]
    return ()


@_prepares(tensor.FromElementsOp)
def _from_elements(op: Operation) -> Run:
    shape, dtype = _shape(shape_of(op.results[0].type), ()), dtype_of(op.results[0].type)
    return lambda m, args: (np.array(args, dtype).reshape(shape),)


@_runs(tensor.ReshapeOp)
def _reshape(m: Machine, op: Operation, args: Sequence[Any]) -> Sequence[Any]:
    return (args[0].reshape(args[1].tolist()),)


@_runs(ll.ViewOp)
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


@_prepares(memref.SubviewOp)
def _subview(op: memref.SubviewOp) -> Run:
    window = _window(op)
    return lambda m, args: (args[0][window(args[0], args[1:])],)


@_prepares(tensor.InsertSliceOp)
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


@_prepares(linalg.ops.FillOp)
def _fill(op: Operation) -> Run:
    if op.results and is_constant(op.operands[0]):
        filled = lru_cache(1)(lambda value, shape: (grid.shaped(value, shape),))
        return lambda m, args: filled(args[0], args[1].shape)
    return lambda m, args: _result(op, args[1], args[0])


@_runs(ll.SortOp)
def _sort(m: Machine, op: Operation, args: Sequence[Any]) -> Sequence[Any]:
    return _result(op, args[1], np.argsort(args[0], axis=1, kind="stable")[:, : args[1].shape[1]])


@_runs(ll.ScanOp)
def _scan(m: Machine, op: ll.ScanOp, args: Sequence[Any]) -> Sequence[Any]:
    source, target = args
    dtype = np.float64 if source.dtype.kind == "f" else source.dtype
    running = COMBINERS[op.kind.data].accumulate(source, 1, dtype)
    return _result(op, target, running.astype(source.dtype))


@_runs(ll.ScatterOp)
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


@_runs(linalg.ops.IndexOp)
def _index(m: Machine, op: linalg.ops.IndexOp, args: Sequence[Any]) -> Sequence[Any]:
    return (m.loop_indices[op.dim.value.data],)


_prepares(linalg.ops.GenericOp)(Kernel)


@_runs(scf.ParallelOp)
def _parallel(m: Machine, op: scf.ParallelOp, args: Sequence[Any]) -> Sequence[Any]:
    bounds = [m.get_values(values) for values in (op.lowerBound, op.upperBound, op.step)]
    ranges = [range(*map(int, bound)) for bound in zip(*bounds)]
    block = op.body.block
    if not op.results:
        if all(ranges):
            with m.nest(ranges) as indices:
                m.run_ssacfg_region(op.body, tuple(indices))
            m.forget(block)
        return ()
    *ops, last = block.ops
    totals = []
    for initial, term, region in zip(m.get_values(op.initVals), last.operands, last.regions):
        kind, _ = reduction_step(region.block.args[0], list(region.ops)[-1].operands[0])
        totals.append(
            m.reduce(kind, term, initial, ranges, ops, lambda at: m.set_values(zip(block.args, at)))
        )
    return totals


@_runs(scf.IfOp)
def _if(m: Machine, op: scf.IfOp, args: Sequence[Any]) -> Sequence[Any]:
    condition = grid.dense(args[0])
    box = _box(condition)
    if box == {} or (not isinstance(condition, Traced) and np.ndim(condition) == 0):
        return m.run_ssacfg_region(
            op.true_region if box == {} or condition else op.false_region, ()
        )
    if not op.results:
        raise RunError("the interpreter cannot run a conditional store inside a parallel loop")
    others = m.speculate(op.false_region)
    if box and all(map(grid.is_uniform, others)):
        scalars = [x for x in captured(op) if not isinstance(x.type, ShapedType)]
        with m.within(box, scalars):
            insides = m.run_ssacfg_region(op.true_region, ())
        return [grid.Padded(box, grid.dense(a), b) for a, b in zip(insides, others)]
    arms = zip(m.speculate(op.true_region), others)
    return [grid.elementwise(np.where, (condition, a, b)) for a, b in arms]


@_runs(scf.ForOp)
def _for(m: Machine, op: scf.ForOp, args: Sequence[Any]) -> Sequence[Any]:
    carried = args[3:]
    for index in range(*map(int, args[:3])):
        carried = m.run_ssacfg_region(op.body, (np.int64(index), *carried))
    return carried


@_runs(scf.WhileOp)
def _while(m: Machine, op: scf.WhileOp, args: Sequence[Any]) -> Sequence[Any]:
    while (decision := m.run_ssacfg_region(op.before_region, tuple(args)))[0]:
        args = m.run_ssacfg_region(op.after_region, decision[1:])
    return decision[1:]


@_runs(func.CallOp)
def _call(m: Machine, op: func.CallOp, args: Sequence[Any]) -> Sequence[Any]:
    return m.run_ssacfg_region(m.get_op_for_symbol(op.callee).regions[0], tuple(args))


NumpyFunctions = register_impls(type("NumpyFunctions", (InterpreterFunctions,), _IMPLEMENTATIONS))


def _program(module: ModuleOp, watch: Watch | None = None, checks: bool = False) -> Program:
    functions = (*plugins.interpreter_functions(), NumpyFunctions())  # ours win
    return Program(module, functions, watch, checks)


def interpreter(
    function: func.FuncOp, watch: Watch | None = None, checks: bool = False
) -> Callable[[Sequence[np.ndarray], Objects], Sequence[Any]]:
    """What runs a function of the linalg or loops stage. Results may share memory with anything."""
    module = function.parent_op()
    assert isinstance(module, ModuleOp)
    # Once it has freed a block this large, glibc keeps smaller ones for reuse. Until then it hands
    # them back to the system, and each temporary pays for its page faults anew.
    np.empty(_HEAP_BYTES, np.uint8)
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
