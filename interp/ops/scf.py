"""Loops and branches. A parallel loop runs its iterations in order."""

from collections.abc import Sequence
from typing import Any

from xdsl.dialects import scf
from xdsl.interpreter import Interpreter
from xdsl.ir import Operation

from lowerline.interp.buffers import iterations, loop_range, parallel_ranges
from lowerline.interp.ops.func import forward
from lowerline.interp.registry import implements, prepares
from lowerline.support.types import with_dynamic

prepares("scf.yield", "scf.condition", "scf.reduce", "scf.reduce.return")(forward)


@implements("scf.if")
def _if(interpreter: Interpreter, op: scf.IfOp, args: Sequence[Any]) -> Sequence[Any]:
    return interpreter.run_ssacfg_region(op.true_region if args[0] else op.false_region, ())


@implements("scf.index_switch")
def _switch(interpreter: Interpreter, op: scf.IndexSwitchOp, args: Sequence[Any]) -> Sequence[Any]:
    regions = dict(zip(op.cases.get_values(), op.case_regions))
    return interpreter.run_ssacfg_region(regions.get(int(args[0]), op.default_region), ())


@implements("scf.execute_region", "scf.forall.in_parallel")
def run_region(interpreter: Interpreter, op: Operation, args: Sequence[Any]) -> Sequence[Any]:
    return interpreter.run_ssacfg_region(op.regions[0], ())


@implements("scf.for")
def _for(interpreter: Interpreter, op: scf.ForOp, args: Sequence[Any]) -> Sequence[Any]:
    carried, body, integer = args[3:], op.body, args[0].dtype.type
    for index in loop_range(*args[:3]):
        carried = interpreter.run_ssacfg_region(body, (integer(index), *carried))
    return carried


@implements("scf.while")
def _while(interpreter: Interpreter, op: scf.WhileOp, args: Sequence[Any]) -> Sequence[Any]:
    before, after = op.regions
    while (decision := interpreter.run_ssacfg_region(before, tuple(args)))[0]:
        args = interpreter.run_ssacfg_region(after, decision[1:])
    return decision[1:]


@implements("scf.parallel")
def _parallel(interpreter: Interpreter, op: scf.ParallelOp, args: Sequence[Any]) -> Sequence[Any]:
    body, rank = op.body, len(op.body.block.args)
    totals, last = args[3 * rank :], body.block.last_op
    assert last is not None
    for indices in iterations(parallel_ranges(args, rank)):
        steps = zip(last.regions, totals, interpreter.run_ssacfg_region(body, indices))
        totals = [interpreter.run_ssacfg_region(region, (a, b))[0] for region, a, b in steps]
    return totals


@implements("scf.forall")
def _forall(interpreter: Interpreter, op: Any, args: Sequence[Any]) -> Sequence[Any]:
    """`tensor.parallel_insert_slice` writes to the shared tensors in place, so they are copies."""
    given, lists = iter(args), (op.staticLowerBound, op.staticUpperBound, op.staticStep)
    ranges = [*map(loop_range, *[with_dynamic(static, given) for static in lists])]
    shared = [x.copy() for x in given]
    for indices in iterations(ranges):
        interpreter.run_ssacfg_region(op.body, (*indices, *shared))
    return shared
