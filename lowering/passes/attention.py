"""Recognizes attention in a contraction, however an exporter has spelt its softmax and its mask."""

import math
from collections.abc import Callable, Sequence

from lowerline.lowering.expr.attention import Attention, attention, placeholder
from lowerline.lowering.expr.nodes import TRUE, Expr, Var
from lowerline.lowering.expr.opcodes import Op
from lowerline.lowering.expr.operands import contraction_in
from lowerline.lowering.expr.reductions import Contraction, Reduce
from lowerline.lowering.expr.tensor import Load, map_loads
from lowerline.lowering.expr.traversal import HAS_LOADS, find, replace, substitute, walk
from lowerline.support.dtypes import BOOL, F64


def as_attention(
    axes: Sequence[Var], total: Contraction, inlined: Callable[[Expr], Expr]
) -> Attention | None:
    """`inlined` puts in a factor the formulas of all that it has from a contraction's results."""
    for weights, value in (total.args, total.args[::-1]) if len(total.loops) == 1 else ():
        weights, (keys,) = inlined(weights), total.loops
        if (softmax := _softmax_in(weights, keys)) is None:
            continue
        share, score = softmax
        given = dict.fromkeys(_blindness_tests(weights, score, keys), placeholder(BOOL))
        weight = replace(weights, given | {share: placeholder(share.dtype)})
        dot = contraction_in(score)
        if dot is None or len(dot.loops) > 1 or find(weight, Reduce):
            continue
        query, key = sorted(dot.args, key=lambda factor: keys in factor.leaves)
        if keys not in query.leaves and key.leaves.intersection(axes) <= value.leaves:
            score = map_loads(replace(score, {dot: placeholder(dot.dtype)}), _folded)
            return attention([keys, *dot.loops], query, key, score, weight, value)
    return None


def _folded(load: Load) -> Expr:
    """Exporters spell out a mask that hides nothing."""
    x = load.tensor.array
    if x is None or x.dtype != BOOL or load.mask is not TRUE or not x.all():
        return load
    return TRUE


def _blindness_tests(x: Expr, score: Expr, keys: Var) -> list[Expr]:
    """The parts that tell whether all scores of a row are minus infinity, as PyTorch asks."""
    terms = {score.cast(dtype) == -math.inf for dtype in (score.dtype, F64)}
    return [total for total in find(x, Reduce) if _term_over(total, Op.AND, keys) in terms]


def _softmax_in(x: Expr, keys: Var) -> tuple[Expr, Expr] | None:
    """A part that is `exp(score - max(score)) / sum(exp(score - max(score)))`, and the score."""
    parts = set(walk([x], HAS_LOADS))
    for total in find(x, Reduce):
        power = _term_over(total, Op.ADD, keys)
        if power is not None and power.op is Op.EXP and power.args[0].op is Op.SUB:
            score, top = power.args[0].args
            if _term_over(top, Op.MAX, keys) is score:
                for share in (power * (1 / total), power / total):
                    if share in parts:
                        return share, score
    return None


def _term_over(x: Expr, combiner: Op, keys: Var) -> Expr | None:
    """The term at `keys`, if `x` is such a reduction over as many."""
    if type(x) is not Reduce or x.combiner is not combiner or len(x.loops) != 1 or keys in x.leaves:
        return None
    return substitute(x.term, {x.loops[0]: keys}) if x.loops[0].extent == keys.extent else None
