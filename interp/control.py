"""The implementation of loops, branches and calls."""

from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np
from xdsl.dialects import func, scf
from xdsl.dialects.builtin import ShapedType

from lowerline.dialects import nests
from lowerline.interp import grid
from lowerline.interp.analysis import captured
from lowerline.interp.machine import Machine
from lowerline.interp.plans import Run
from lowerline.interp.registry import implements, prepares
from lowerline.interp.tape import Traced
from lowerline.support.errors import RunError


def _range(start: Any, end: Any, step: Any) -> range:
    if int(step) < 1:
        raise RunError("the IR has a loop whose step is not positive")
    return range(int(start), int(end), int(step))


@prepares(scf.ParallelOp)
def _parallel(op: scf.ParallelOp) -> Run:
    block, reductions = op.body.block, nests.reductions_of(op)
    *ops, last = block.ops
    is_kernel = cache(lambda aliases: nests.only_store(op, aliases) is not None)

    def run(m: Machine, args: Sequence[Any]) -> Sequence[Any]:
        bounds = [m.get_values(values) for values in (op.lowerBound, op.upperBound, op.step)]
        ranges, totals = [_range(*bound) for bound in zip(*bounds)], m.get_values(op.initVals)
        if reductions:
            return [
                m.reduce(x, total, ranges, ops, lambda at: m.set_values(zip(block.args, at)))
                for x, total in zip(reductions, totals)
            ]
        if not is_kernel(m.plans.aliases):
            for indices in grid.iterations(ranges):
                steps = zip(last.regions, totals, m.run_ssacfg_region(op.body, indices))
                totals = [m.run_ssacfg_region(region, (a, b))[0] for region, a, b in steps]
        elif all(ranges):
            with m.nest(ranges) as indices:
                m.run_ssacfg_region(op.body, tuple(indices))
            m.free_temporaries(block)
        return totals

    return run


@implements(scf.IfOp)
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


@implements(scf.ForOp)
def _for(m: Machine, op: scf.ForOp, args: Sequence[Any]) -> Sequence[Any]:
    carried = args[3:]
    for index in _range(*args[:3]):
        carried = m.run_ssacfg_region(op.body, (args[0].dtype.type(index), *carried))
    return carried


@implements(scf.WhileOp)
def _while(m: Machine, op: scf.WhileOp, args: Sequence[Any]) -> Sequence[Any]:
    while (decision := m.run_ssacfg_region(op.before_region, tuple(args)))[0]:
        args = m.run_ssacfg_region(op.after_region, decision[1:])
    return decision[1:]


@implements(func.CallOp)
def _call(m: Machine, op: func.CallOp, args: Sequence[Any]) -> Sequence[Any]:
    return m.run_ssacfg_region(m.get_op_for_symbol(op.callee).regions[0], tuple(args))
