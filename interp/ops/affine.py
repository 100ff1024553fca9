"""The affine dialect."""

import operator
from collections.abc import Sequence
from itertools import islice
from typing import Any

import numpy as np
from xdsl.dialects.builtin import AffineMapAttr
from xdsl.interpreter import Interpreter

from lowerline.interp import buffers
from lowerline.interp.ops.atomics import combiner, neutral
from lowerline.interp.ops.func import forward
from lowerline.interp.registry import implements, prepares
from lowerline.support.types import with_dynamic

prepares("affine.yield")(forward)
_CONSTRAINTS = {">=": operator.ge, "<=": operator.le, "==": operator.eq}


def _apply(map: AffineMapAttr, operands: Sequence[Any]) -> Sequence[int]:
    numbers, dims = [int(x) for x in operands], map.data.num_dims
    return map.data.eval(numbers[:dims], numbers[dims:])


@implements("affine.apply", "affine.min", "affine.max")
def _extreme(interpreter: Interpreter, op: Any, args: Sequence[Any]) -> Sequence[Any]:
    return (np.int64((max if op.name == "affine.max" else min)(_apply(op.map, args))),)


@implements("affine.load")
def _load(interpreter: Interpreter, op: Any, args: Sequence[Any]) -> Sequence[Any]:
    return (buffers.read(args[0], _apply(op.map, args[1:]) if op.map else args[1:]),)


@implements("affine.store")
def _store(interpreter: Interpreter, op: Any, args: Sequence[Any]) -> Sequence[Any]:
    buffers.write(args[1], _apply(op.map, args[2:]) if op.map else args[2:], args[0])
    return ()


@implements("affine.for")
def _for(interpreter: Interpreter, op: Any, args: Sequence[Any]) -> Sequence[Any]:
    lower, upper = len(op.lowerBoundOperands), len(args) - len(op.inits)
    start = max(_apply(op.lowerBoundMap, args[:lower]))
    end, carried = min(_apply(op.upperBoundMap, args[lower:upper])), args[upper:]
    for index in buffers.loop_range(start, end, op.step.value.data):
        carried = interpreter.run_ssacfg_region(op.body, (np.int64(index), *carried))
    return carried


@implements("affine.parallel")
def _parallel(interpreter: Interpreter, op: Any, args: Sequence[Any]) -> Sequence[Any]:
    count = op.lowerBoundsMap.data.num_dims + op.lowerBoundsMap.data.num_symbols
    starts = iter(_apply(op.lowerBoundsMap, args[:count]))
    ends = iter(_apply(op.upperBoundsMap, args[count:]))
    groups = zip(op.lowerBoundsGroups.get_values(), op.upperBoundsGroups.get_values(), op.steps)
    ranges = [
        buffers.loop_range(max(islice(starts, lower)), min(islice(ends, upper)), step.value.data)
        for lower, upper, step in groups
    ]
    kinds = [*zip(op.reductions, op.result_types)]
    combiners, totals = [combiner(*x) for x in kinds], [neutral(*x) for x in kinds]
    for indices in buffers.iterations(ranges):
        terms = interpreter.run_ssacfg_region(op.body, indices)
        totals = [combine(a, b) for combine, a, b in zip(combiners, totals, terms)]
    return totals


@implements("affine.if")
def _if(interpreter: Interpreter, op: Any, args: Sequence[Any]) -> Sequence[Any]:
    numbers, dims = [*map(int, args)], op.condition.data.num_dims
    holds = all(
        _CONSTRAINTS[each.kind.value]((each.lhs - each.rhs).eval(numbers[:dims], numbers[dims:]), 0)
        for each in op.condition.data.constraints
    )
    return interpreter.run_ssacfg_region(op.then_region if holds else op.else_region, ())


@implements("affine.delinearize_index")
def _delinearize(interpreter: Interpreter, op: Any, args: Sequence[Any]) -> Sequence[Any]:
    rest, indices = args[0], []
    for size in with_dynamic(op.static_basis, args[1:])[::-1][: len(op.results) - 1]:
        rest, index = divmod(rest, size)
        indices.append(index)
    return (rest, *reversed(indices))


@implements("affine.linearize_index")
def _linearize(interpreter: Interpreter, op: Any, args: Sequence[Any]) -> Sequence[Any]:
    count, total = len(op.multi_index), np.int64(0)
    for index, size in zip(args, [0, *with_dynamic(op.static_basis, args[count:])][-count:]):
        total = total * size + index
    return (total,)


@implements("affine.prefetch")
def _prefetch(interpreter: Interpreter, op: Any, args: Sequence[Any]) -> Sequence[Any]:
    return ()
