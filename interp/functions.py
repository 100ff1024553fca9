"""What each op does in the interpreter."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from xdsl.dialects import arith, func, linalg, memref, scf, tensor
from xdsl.dialects.builtin import DYNAMIC_INDEX, DenseArrayBase, FloatAttr, IntegerAttr, ModuleOp
from xdsl.interpreter import (
    InterpreterFunctions,
    PythonValues,
    ReturnedValues,
    impl,
    impl_terminator,
    register_impls,
)
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.ir.affine import AffineExpr
from xdsl.traits import IsTerminator

from lowerline.dialects import ll
from lowerline.dialects.affine import evaluate_affine, loop_sizes
from lowerline.dialects.scalar import definition, mnemonic, reduction_step
from lowerline.interp import grid
from lowerline.interp.host import call_host
from lowerline.interp.machine import Machine
from lowerline.interp.scalar import CASTS, COMBINERS, FUNCTIONS
from lowerline.support import plugins
from lowerline.support.arrays import to_array
from lowerline.support.errors import RunError, failed_check, require_possible
from lowerline.support.objects import Objects
from lowerline.support.types import dtype_of, shape_of

_Function = Callable[[Machine, Any, PythonValues], Sequence[Any]]
_IMPLEMENTATIONS: dict[str, Any] = {}


def _runs(*op_classes: type[Operation]) -> Callable[[_Function], _Function]:
    def register(function: _Function) -> _Function:
        def run(_: object, machine: Any, op: Operation, args: PythonValues) -> Any:
            return function(machine, op, args)

        def leave(_: object, machine: Any, op: Operation, args: PythonValues) -> Any:
            return ReturnedValues(tuple(function(machine, op, args))), ()

        for op_class in op_classes:
            ends = op_class.has_trait(IsTerminator)
            made = impl_terminator(op_class)(leave) if ends else impl(op_class)(run)
            _IMPLEMENTATIONS[op_class.name] = made
        return function

    return register


@_runs(*{definition(name)[0] for name in FUNCTIONS})
def _scalar(m: Machine, op: Operation, args: PythonValues) -> Sequence[Any]:
    if grid.Linear in map(type, args):
        if op.name == "arith.muli":
            return (grid.multiply(*args),)
        if op.name in ("arith.addi", "arith.subi"):
            return (grid.add(args[0], args[1] if "add" in op.name else grid.multiply(args[1], -1)),)
        args = tuple(map(grid.dense, args))
    if (function := FUNCTIONS.get(mnemonic(op))) is None:
        raise RunError(f"the interpreter cannot run {mnemonic(op)}")
    return (function(*args),)


@_runs(*(definition(name)[0] for name in CASTS))
def _cast(m: Machine, op: Operation, args: PythonValues) -> Sequence[Any]:
    return (CASTS[op.name](args[0], dtype_of(op.results[0].type)),)


@_runs(arith.ConstantOp)
def _constant(m: Machine, op: arith.ConstantOp, args: PythonValues) -> Sequence[Any]:
    if isinstance(op.value, IntegerAttr | FloatAttr):
        return (np.array(op.value.value.data).astype(dtype_of(op.result.type))[()],)
    return (to_array(op.value),)


@_runs(ll.ConstantOp)
def _weights(m: Machine, op: ll.ConstantOp, args: PythonValues) -> Sequence[Any]:
    return (op.value.data,)


@_runs(func.ReturnOp, scf.YieldOp, scf.ConditionOp, scf.ReduceOp, linalg.ops.YieldOp, tensor.CastOp)
@_runs(memref.CastOp)
def _forward(m: Machine, op: Operation, args: PythonValues) -> Sequence[Any]:
    return args


@_runs(ll.CheckOp)
def _check(m: Machine, op: ll.CheckOp, args: PythonValues) -> Sequence[Any]:
    if not args[0]:
        raise failed_check(op.message.data, args[1:], op.assumption is not None)
    return ()


@_runs(ll.HostOp)
def _host(m: Machine, op: ll.HostOp, args: PythonValues) -> Sequence[Any]:
    return [result.copy() for result in call_host(op.call(), m.objects, args)]


def _shape(type: Attribute, dynamic: Sequence[Any]) -> list[int]:
    sizes = iter(dynamic)
    shape = [int(next(sizes)) if size is None else size for size in shape_of(type)]
    require_possible(shape)
    return shape


def _mixed(static: DenseArrayBase, dynamic: Sequence[Any]) -> list[int]:
    values = iter(dynamic)
    return [int(next(values)) if n == DYNAMIC_INDEX else int(n) for n in static.get_values()]


@_runs(tensor.EmptyOp)
def _empty(m: Machine, op: Operation, args: PythonValues) -> Sequence[Any]:
    type = op.results[0].type
    return (np.broadcast_to(np.zeros((), dtype_of(type)), _shape(type, args)),)


@_runs(memref.AllocOp)
def _alloc(m: Machine, op: Operation, args: PythonValues) -> Sequence[Any]:
    type = op.results[0].type
    return (np.empty(_shape(type, args), dtype_of(type)),)


@_runs(memref.DeallocOp)
def _dealloc(m: Machine, op: Operation, args: PythonValues) -> Sequence[Any]:
    del m.values[op.operands[0]]
    return ()


@_runs(tensor.DimOp, memref.DimOp)
def _dim(m: Machine, op: Operation, args: PythonValues) -> Sequence[Any]:
    return (np.int64(args[0].shape[args[1]]),)


@_runs(tensor.ExtractOp, memref.LoadOp)
def _load(m: Machine, op: Operation, args: PythonValues) -> Sequence[Any]:
    return (grid.load(args[0], args[1:]),)


@_runs(memref.StoreOp)
def _store(m: Machine, op: Operation, args: PythonValues) -> Sequence[Any]:
    grid.store(args[1], args[2:], args[0])
    return ()


@_runs(memref.CopyOp)
def _copy(m: Machine, op: Operation, args: PythonValues) -> Sequence[Any]:
    args[1][...] = args[0]
    return ()


@_runs(tensor.FromElementsOp)
def _from_elements(m: Machine, op: Operation, args: PythonValues) -> Sequence[Any]:
    type = op.results[0].type
    return (np.array(args, dtype_of(type)).reshape(_shape(type, ())),)


@_runs(tensor.ReshapeOp)
def _reshape(m: Machine, op: Operation, args: PythonValues) -> Sequence[Any]:
    return (args[0].reshape(args[1]),)


@_runs(ll.ViewOp)
def _view(m: Machine, op: ll.ViewOp, args: PythonValues) -> Sequence[Any]:
    shape = _shape(op.result.type, args[2:])
    return (args[0].reshape(-1)[args[1] : args[1] + np.prod(shape, dtype=int)].reshape(shape),)


def _window(m: Machine, op: tensor.InsertSliceOp | memref.SubviewOp) -> tuple[Any, ...]:
    offsets = _mixed(op.static_offsets, m.get_values(op.offsets))
    sizes = _mixed(op.static_sizes, m.get_values(op.sizes))
    strides = _mixed(op.static_strides, m.get_values(op.strides))
    return (*(slice(a, a + n * step, step) for a, n, step in zip(offsets, sizes, strides)), ...)


@_runs(memref.SubviewOp)
def _subview(m: Machine, op: memref.SubviewOp, args: PythonValues) -> Sequence[Any]:
    return (args[0][_window(m, op)],)


@_runs(tensor.InsertSliceOp)
def _insert_slice(m: Machine, op: tensor.InsertSliceOp, args: PythonValues) -> Sequence[Any]:
    target = args[1] if id(args[1]) in m.private else args[1].copy()
    target[_window(m, op)] = args[0]
    m.private[id(target)] = target  # so that filling a buffer piece by piece takes linear time
    return (target,)


def _result(op: Operation, target: np.ndarray, result: Any) -> Sequence[Any]:
    """Give a tensor its shape, or fill a memref."""
    if op.results:
        result = np.asarray(result)
        return (result if result.shape == target.shape else np.broadcast_to(result, target.shape),)
    target[...] = result
    return ()


@_runs(linalg.ops.FillOp)
def _fill(m: Machine, op: Operation, args: PythonValues) -> Sequence[Any]:
    return _result(op, args[1], args[0])


@_runs(ll.SortOp)
def _sort(m: Machine, op: Operation, args: PythonValues) -> Sequence[Any]:
    return _result(op, args[1], np.argsort(args[0], axis=1, kind="stable")[:, : args[1].shape[1]])


@_runs(ll.ScanOp)
def _scan(m: Machine, op: ll.ScanOp, args: PythonValues) -> Sequence[Any]:
    source, target = args
    dtype = np.float64 if source.dtype.kind == "f" else source.dtype
    running = COMBINERS[op.kind.data].accumulate(source, 1, dtype)
    return _result(op, target, running.astype(source.dtype))


@_runs(ll.ScatterOp)
def _scatter(m: Machine, op: ll.ScatterOp, args: PythonValues) -> Sequence[Any]:
    rows, updates, target = args
    target = target.copy() if op.results else target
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
def _index(m: Machine, op: linalg.ops.IndexOp, args: PythonValues) -> Sequence[Any]:
    return (m.loop_indices[op.dim.value.data],)


def _at(map: Sequence[AffineExpr], indices: Sequence[Any]) -> list[Any]:
    return [evaluate_affine(expr, indices, grid.add, grid.multiply, grid.dense) for expr in map]


@_runs(linalg.ops.GenericOp)
def _generic(m: Machine, op: linalg.ops.GenericOp, args: PythonValues) -> Sequence[Any]:
    maps = [attribute.data.results for attribute in op.indexing_maps]
    ranges = [range(n) for n in loop_sizes(op, [np.shape(x) for x in args])]
    parallel = [i for i, kind in enumerate(op.iterator_types) if kind.data.value == "parallel"]
    reduced = [i for i in range(len(ranges)) if i not in parallel]
    block, first = op.body.block, len(op.inputs)
    if not all(ranges[i] for i in parallel):
        return args[first:] if op.results else ()
    indices: list[Any] = [None] * len(ranges)

    def bind(loops: Sequence[int], values: Sequence[Any], operands: range) -> None:
        for loop, index in zip(loops, values):
            indices[loop] = index
        m.loop_indices = indices
        for i in operands:
            if block.args[i].first_use:
                m.values[block.args[i]] = grid.load(np.asarray(args[i]), _at(maps[i], indices))

    with m.nest([ranges[i] for i in parallel]) as outer:
        bind(parallel, outer, range(first if reduced else 0, len(args)))
        *ops, last = block.ops
        results = []
        for total, result in zip(block.args[first:], last.operands) if reduced else ():
            kind, term = reduction_step(total, result)
            results.append(
                m.reduce(
                    kind,
                    m.values[total],
                    [ranges[i] for i in reduced],
                    [x for x in ops if not set(x.results) & set(last.operands)],
                    term,
                    lambda inner: bind(reduced, inner, range(first)),
                )
            )
        results = results or m.run_ssacfg_region(op.body, ())
    m.forget(block)
    outputs = []
    for target, map, result in zip(args[first:], maps[first:], results):
        if op.results and _at(map, range(len(ranges))) == parallel:
            outputs += _result(op, target, m.detached(result))
        else:
            outputs.append(target.copy() if op.results else target)
            grid.store(outputs[-1], _at(map, indices), result)
    return outputs[: len(op.results)]


@_runs(scf.ParallelOp)
def _parallel(m: Machine, op: scf.ParallelOp, args: PythonValues) -> Sequence[Any]:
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
            m.reduce(kind, initial, ranges, ops, term, lambda at: m.set_values(zip(block.args, at)))
        )
    return totals


@_runs(scf.IfOp)
def _if(m: Machine, op: scf.IfOp, args: PythonValues) -> Sequence[Any]:
    if np.ndim(args[0]) == 0:
        return m.run_ssacfg_region(op.true_region if args[0] else op.false_region, ())
    if not op.results:
        raise RunError("the interpreter cannot run a conditional store inside a parallel loop")
    arms = [m.run_ssacfg_region(region, ()) for region in op.regions]
    return [np.where(args[0], a, b) for a, b in zip(*arms)]


@_runs(scf.ForOp)
def _for(m: Machine, op: scf.ForOp, args: PythonValues) -> Sequence[Any]:
    carried = args[3:]
    for index in range(*map(int, args[:3])):
        carried = m.run_ssacfg_region(op.body, (np.int64(index), *carried))
    return carried


@_runs(scf.WhileOp)
def _while(m: Machine, op: scf.WhileOp, args: PythonValues) -> Sequence[Any]:
    while (decision := m.run_ssacfg_region(op.before_region, args))[0]:
        args = m.run_ssacfg_region(op.after_region, decision[1:])
    return decision[1:]


@_runs(func.CallOp)
def _call(m: Machine, op: func.CallOp, args: PythonValues) -> Sequence[Any]:
    return m.run_ssacfg_region(m.get_op_for_symbol(op.callee).regions[0], args)


NumpyFunctions = register_impls(type("NumpyFunctions", (InterpreterFunctions,), _IMPLEMENTATIONS))


def _machine(module: ModuleOp, objects: Objects | None = None) -> Machine:
    machine = Machine(module, objects)
    for functions in (*plugins.interpreter_functions(), NumpyFunctions()):  # ours win
        machine.register_implementations(functions, override=True)
    return machine


def interpret(
    function: func.FuncOp,
    inputs: Sequence[np.ndarray],
    objects: Objects,
    watch: Callable[[Operation], None] | None = None,
) -> list[Any]:
    """Run a function of the linalg or loops stage. Results may share memory with anything."""
    module = function.parent_op()
    assert isinstance(module, ModuleOp)
    machine = _machine(module, objects)
    machine.watch = watch
    with np.errstate(all="ignore"):
        return list(machine.run_ssacfg_region(function.body, tuple(inputs)))


def evaluate(value: SSAValue) -> np.ndarray:
    """Compute a tensor that depends on constants alone."""
    machine = _machine(ModuleOp([]))

    def run(op: Any) -> None:
        for operand in (x for inner in op.walk() for x in inner.operands):
            if operand not in machine.values and not op.is_ancestor(operand.owner):
                run(operand.owner)
        machine.step(op)

    with np.errstate(all="ignore"):
        run(value.owner)
    return machine.values[value]
