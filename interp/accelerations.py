"""The ops that `Machine` runs on whole arrays. Any other op, or case, runs its definition."""

import math
from collections.abc import Sequence
from functools import cache, lru_cache
from typing import Any

import numpy as np
from xdsl.dialects import scf
from xdsl.dialects.builtin import ShapedType
from xdsl.ir import Operation

from lowerline.dialects import nests
from lowerline.dialects.scalar import mnemonic
from lowerline.interp import buffers, grid
from lowerline.interp.analysis import captured, is_constant
from lowerline.interp.generic import GenericKernel
from lowerline.interp.machine import Machine
from lowerline.interp.registry import ACCELERATIONS, Run, defined
from lowerline.interp.scalar import CASTS, FUNCTIONS
from lowerline.interp.tape import LARGE, Traced, call
from lowerline.support.types import dtype_of

prepares, implements = ACCELERATIONS.prepares, ACCELERATIONS.implements
prepares("linalg.generic")(GenericKernel)


def _subtract(a: Any, b: Any) -> Any:
    return grid.add(a, grid.multiply(b, -1))


_LINEAR_OPS = {"arith.addi": grid.add, "arith.subi": _subtract, "arith.muli": grid.multiply}


@prepares(*(name.partition(" ")[0] for name in FUNCTIONS))
def _scalar(op: Operation) -> Run:
    function, on_linear = FUNCTIONS.get(mnemonic(op)), _LINEAR_OPS.get(op.name)
    is_bound = op.name in ("arith.maximumf", "arith.minimumf")
    if function is None:
        return defined(op)

    def run(m: Machine, args: Sequence[Any]) -> Sequence[Any]:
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


@prepares(*CASTS)
def _cast(op: Operation) -> Run:
    cast, dtype = CASTS[op.name], dtype_of(op.results[0].type)
    return lambda m, args: (call(cast, grid.dense(args[0]), dtype),)


@implements("tensor.extract", "memref.load")
def _load(m: Machine, op: Operation, args: Sequence[Any]) -> Sequence[Any]:
    return (m.load(args[0], args[1:]),)


@implements("memref.store")
def _store(m: Machine, op: Operation, args: Sequence[Any]) -> Sequence[Any]:
    grid.store(args[1], args[2:], args[0])
    return ()


@prepares("tensor.insert_slice")
def _insert_slice(op: Operation) -> Run:
    insert = buffers.inserter(op)

    def run(m: Machine, args: Sequence[Any]) -> Sequence[Any]:
        if id(target := args[1]) not in m.exclusive:
            target = target.copy()
            m.exclusive[id(target)] = target  # so that filling it piece by piece takes linear time
        return (insert(args[0], target, args[2:]),)

    return run


@implements("tensor.reshape")
def _reshape(m: Machine, op: Operation, args: Sequence[Any]) -> Sequence[Any]:
    return (call(buffers.reshaped, args[0], args[1].tolist()),)


@prepares("linalg.fill")
def _fill(op: Operation) -> Run:
    if not (op.results and is_constant(op.operands[0])):
        return defined(op)
    filled = lru_cache(1)(lambda value, shape: (buffers.broadcast_to(value, shape),))
    return lambda m, args: filled(args[0], args[1].shape)


@prepares("scf.parallel")
def _parallel(op: scf.ParallelOp) -> Run:
    block, reductions = op.body.block, nests.reductions_of(op)
    (*ops, _), rank = block.ops, len(block.args)
    is_kernel = cache(lambda aliases: nests.only_store(op, aliases) is not None)

    def run(m: Machine, args: Sequence[Any]) -> Sequence[Any]:
        ranges = buffers.parallel_ranges(args, rank)
        if reductions:
            return [
                m.reduce(x, total, ranges, ops, lambda at: m.set_values(zip(block.args, at)))
                for x, total in zip(reductions, args[3 * rank :])
            ]
        if not is_kernel(m.plans.aliases):
            return defined(op)(m, args)
        if all(ranges):
            with m.nest(ranges) as indices:
                m.run_ssacfg_region(op.body, tuple(indices))
            m.free_temporaries(block)
        return ()

    return run


@prepares("scf.for")
def _for(op: scf.ForOp) -> Run:
    """Inside a nest it is an iteration, and each lane has a count and a state of its own."""
    in_order = defined(op)

    def run(m: Machine, args: Sequence[Any]) -> Sequence[Any]:
        if not m.grid:
            return in_order(m, args)
        counts, state, checks = grid.dense(args[1]), grid.dense(args[3]), m.checks
        for index in range(np.max(counts)):
            is_due = index < counts
            m.checks = checks and bool(is_due.all())  # the other lanes run speculatively
            new = grid.dense(m.run_ssacfg_region(op.body, (args[0], state))[0])
            if not np.any(moves := is_due & (new != state)):
                break
            state = new if is_due.all() else np.where(moves, new, state)
        m.checks = checks
        return (state,)

    return run


@implements("scf.if")
def _if(m: Machine, op: scf.IfOp, args: Sequence[Any]) -> Sequence[Any]:
    """Inside a nest the condition is an array. If it holds on a box, only that box is computed."""
    condition = grid.dense(args[0])
    box = grid.true_box(condition)
    if box == {} or (not isinstance(condition, Traced) and np.ndim(condition) == 0):
        return m.run_ssacfg_region(
            op.true_region if box == {} or condition else op.false_region, ()
        )
    otherwise = m.speculate(op.false_region)
    if box and all(map(grid.is_uniform, otherwise)):
        scalars = [x for x in captured(op) if not isinstance(x.type, ShapedType)]
        with m.restricted_to(box, scalars):
            insides = m.run_ssacfg_region(op.true_region, ())
        return [grid.Padded(box, grid.dense(a), b) for a, b in zip(insides, otherwise)]
    arms = zip(m.speculate(op.true_region), otherwise)
    return [grid.elementwise(np.where, (condition, a, b)) for a, b in arms]
