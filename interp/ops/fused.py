"""`ll.contraction`, `ll.reduction` and `ll.attention`, for one element of the output at a time."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from xdsl.interpreter import Interpreter
from xdsl.ir import Attribute

from lowerline.dialects import fused
from lowerline.interp import buffers
from lowerline.interp.ops.func import forward
from lowerline.interp.ops.linalg import index
from lowerline.interp.registry import Run, prepares, state_of
from lowerline.interp.scalar import COMBINERS
from lowerline.support import dtypes
from lowerline.support.types import dtype_of, with_dynamic

prepares("ll.yield")(forward)
prepares("ll.index")(index)

_Part = Callable[..., Sequence[Any]]
"""Runs the region of a name, at indices of the reduced loops, on the results that it builds on."""


def _identity(combiner: str, type: Attribute) -> Any:
    dtype = dtype_of(type)
    low, high = (-np.inf, np.inf) if dtypes.is_float(dtype) else dtypes.integer_range(dtype)
    return np.array({"mul": 1, "max": low, "min": high, "and": -1}.get(combiner, 0)).astype(dtype)


def _reduction(op: fused.ReductionOp, part: _Part, ranges: list[range]) -> Sequence[Any]:
    names = [x.data for x in op.combiners]
    totals = [_identity(*pair)[()] for pair in zip(names, op.regions[-1].block.arg_types)]
    for at in buffers.iterations(ranges):
        totals = [COMBINERS[name](a, b) for name, a, b in zip(names, totals, part("terms", at))]
    return totals


def _contraction(op: fused.FusedOp, part: _Part, ranges: list[range]) -> Sequence[Any]:
    terms = (part("lhs", at)[0] * part("rhs", at)[0] for at in buffers.iterations(ranges))
    return [sum(terms, _identity("add", op.regions[-1].block.arg_types[0])[()])]


def _attention(op: fused.FusedOp, part: _Part, ranges: list[range]) -> Sequence[Any]:
    (keys, features), scores = ranges, []
    dot, total = (_identity("add", op.regions[k].block.arg_types[0])[()] for k in (2, -1))
    for key in keys:
        terms = (part("query", (key, k))[0] * part("key", (key, k))[0] for k in features)
        scores += part("score", (key,), sum(terms, dot))
    powers = np.exp(scores - np.max(scores)) if scores else np.empty(0)
    is_blind = np.all(np.isneginf(scores))
    for key, share in zip(keys, powers / powers.sum()):
        total += part("weight", (key,), share, is_blind)[0] * part("value", (key,))[0]
    return [total]


_TOTALS: dict[str, Callable[[Any, _Part, list[range]], Sequence[Any]]] = {
    "ll.reduction": _reduction,
    "ll.contraction": _contraction,
    "ll.attention": _attention,
}


@prepares(*_TOTALS)
def _fused(op: fused.FusedOp) -> Run:
    parts = dict(zip(op.PARTS, zip(op.regions, (mapped for _, mapped in op.blocks()))))

    def run(interpreter: Interpreter, args: Sequence[Any]) -> Sequence[Any]:
        arrays, state = dict(zip(op.operands, args)), state_of(interpreter)
        extents = with_dynamic(op.extents, map(int, args[len(op.indexing_maps) : -1]))
        result, outer = np.empty_like(args[-1]), state.loop_indices

        def part(name: str, reduced: Sequence[Any], *given: Any) -> Sequence[Any]:
            region, mapped = parts[name]
            point = [*map(int, (*indices, *reduced)), *[0] * (len(extents) - len(reduced))]
            state.loop_indices = [*map(np.int64, point)]
            elements = (buffers.read(arrays[x], at.data.eval(point, ())) for x, at in mapped)
            return interpreter.run_ssacfg_region(region, (*given, *elements))

        for indices in buffers.iterations([*map(range, result.shape)]):
            totals = _TOTALS[op.name](op, part, [*map(range, extents)])
            (result[indices],) = part("epilogue", (), *totals)
        state.loop_indices = outer
        return buffers.filled(op, args[-1], result)

    return run
