"""Reductions, scans, sorting and selection."""

import math
from functools import partial
from typing import Any

from lowerline.lowering.builder import Builder, Expr, Tensor
from lowerline.lowering.rules.tf import detection
from lowerline.lowering.rules.tfl.builtin import like_tf, on_codes, on_reals, tf
from lowerline.lowering.rules.tfl.fixed_point import divided, multiplier
from lowerline.lowering.rules.tfl.quantization import Output, Quantized
from lowerline.support.dtypes import I32
from lowerline.support.types import dtype_of

_AXES = "the axes"


def _distinct(b: Builder, x: Tensor, axes: Tensor) -> list[int]:
    """TFLite lets axes repeat."""
    return sorted(set(b.axes(x, b.ints(axes))))


def _reduce(op: str, b: Builder, x: Tensor, axes: Tensor, *, keep_dims: bool = False) -> Tensor:
    return tf(b, op, x, _distinct(b, x, axes), keep_dims=keep_dims)


def _integer_sum(
    is_mean: bool, b: Builder, x: Quantized, axes: Tensor, *, out: Output, keep_dims: bool = False
) -> Tensor:
    reduced = _distinct(b, x.codes, axes)
    factor = multiplier(b, x.scale.item() / out.scale.item())
    if is_mean:
        factor = divided(b, factor, b.product(x.codes.shape[axis] for axis in reduced))
    return out.requantized(b.sum(b.map(x.centered, x.codes), reduced, keep_dims), factor)


on_reals("SUM", integer=partial(_integer_sum, False), specializes=_AXES)(partial(_reduce, "Sum"))
on_reals("MEAN", integer=partial(_integer_sum, True), specializes=_AXES)(partial(_reduce, "Mean"))
on_reals("REDUCE_PROD", specializes=_AXES)(partial(_reduce, "Prod"))
on_reals("CUMSUM", specializes="the axis")(like_tf("Cumsum"))
on_reals("SEGMENT_SUM")(like_tf("SegmentSum"))
for _kind in ("All", "Any", "Max", "Min"):
    on_codes(f"REDUCE_{_kind.upper()}", specializes=_AXES)(partial(_reduce, _kind))
for _kind in ("Max", "Min", "Prod", "Sum"):
    on_reals(f"UNSORTED_SEGMENT_{_kind.upper()}")(like_tf(f"UnsortedSegment{_kind}"))
on_codes("TOPK_V2")(like_tf("TopKV2"))
on_codes("UNIQUE")(like_tf("Unique"))


def _arg_extreme(op: str, b: Builder, x: Tensor, axis: Tensor, *, out_type: Any = None) -> Tensor:
    (position,) = b.ints(axis)
    return b.op(op, x, axis=position, keepdims=0).cast(dtype_of(out_type) if out_type else I32)


on_codes("ARG_MAX", specializes="the axis")(partial(_arg_extreme, "ArgMax"))
on_codes("ARG_MIN", specializes="the axis")(partial(_arg_extreme, "ArgMin"))


@on_codes("NON_MAX_SUPPRESSION_V4", "NON_MAX_SUPPRESSION_V5")
def suppress(
    b: Builder, boxes: Tensor, scores: Tensor, count: Tensor, *settings: Tensor
) -> list[Tensor]:
    """Unlike TensorFlow's, this removes a box at the threshold itself, and with a sigma too."""
    most, least, sigma, *_ = *(x.item() for x in settings), b.literal(0.0)
    limit = b.size(count.item())
    b.same(boxes.size, 4 * scores.size, "{} boxes do not fit {} scores", boxes.shape, scores.shape)
    b.check((most >= 0) & (most <= 1), "the overlap threshold must be in [0, 1]")
    b.check(sigma >= 0, "sigma cannot be negative")
    corners = b.reshape(boxes, [scores.size, 4])

    def rescore(score: Expr, box: Expr, taken: Expr) -> Expr:
        overlap = detection.overlap_of(b, corners, box, taken)
        weight = b.select(sigma > 0, (-0.5 / sigma * overlap * overlap).exp(), 1)
        return b.select(overlap >= most, -math.inf, score * weight)

    indices, values = detection.greedy(b, scores, limit, least, rescore)
    return detection.finished(b, limit, True, *[indices, values][: len(settings) - 1])
