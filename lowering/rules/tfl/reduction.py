"""Reductions, scans, sorting and selection."""

import math
from functools import partial
from typing import Any

from xdsl.dialects.builtin import i32

from lowerline.lowering.builder import Builder, Expr, Tensor
from lowerline.lowering.rules.common import boxes as geometry
from lowerline.lowering.rules.common.arguments import ranked, shaped
from lowerline.lowering.rules.common.boxes import soft_suppression
from lowerline.lowering.rules.common.composing import axis_of, finite_range, integer, tf
from lowerline.lowering.rules.common.fixed_point import divided, multiplier
from lowerline.lowering.rules.tfl.builtin import like_tf, on_codes, on_reals
from lowerline.lowering.rules.tfl.quantization import Output, Quantized, ratio
from lowerline.support.dtypes import F32, I32, I64, is_float
from lowerline.support.types import dtype_of

_AXES = "the axes"


def _axes(b: Builder, x: Tensor, axes: Tensor) -> list[int]:
    """A scalar may be reduced along any."""
    return sorted(set(b.axes(x, b.ints(axes)))) if x.rank else []


def _reduce(kind: str, b: Builder, x: Tensor, axes: Tensor, *, keep_dims: bool = False) -> Tensor:
    return tf(b, kind, x, axes, keep_dims=keep_dims) if x.rank else x


def contenders(b: Builder, kind: str, x: Tensor) -> Tensor:
    """A Max or Min starts at the worst finite number, and keeps what beats it. NaN never does."""
    if not is_float(x.dtype):
        return x
    start = b.constant(finite_range(x.dtype)[kind == "Min"], x.dtype)
    return b.Where(b.op("Greater" if kind == "Max" else "Less", x, start), x, start)


def _best_number(b: Builder, kind: str, x: Tensor, axes: list[int], keep_dims: bool) -> Tensor:
    """The Max or Min of floats, without their NaN."""
    worst = -math.inf if kind == "Max" else math.inf
    return b.reduce(kind.lower(), b.select(x.isnan(), worst, x), axes, keep_dims)


def _extreme(kind: str, b: Builder, x: Tensor, axes: Tensor, *, keep_dims: bool = False) -> Tensor:
    """Over all axes, LiteRT starts at the first element instead, and so keeps a NaN there."""
    if is_float(x.dtype) and len(reduced := _axes(b, x, axes)) == x.rank:
        first = x.get([0] * x.rank, finite_range(x.dtype)[kind == "Min"])
        y = _best_number(b, kind, x, reduced, keep_dims)
        return b.select(first.isnan() | (x.size == 0), first, y)
    y = _reduce(kind, b, contenders(b, kind, x), axes, keep_dims=keep_dims)
    return y if b.knows(x.size > 0) else contenders(b, kind, y)


def _segment_extreme(kind: str, b: Builder, x: Tensor, *segments: Tensor) -> Tensor:
    return tf(b, f"UnsortedSegment{kind}", contenders(b, kind, x), *segments)


def _integer_sum(
    is_mean: bool, b: Builder, x: Quantized, axes: Tensor, *, out: Output, keep_dims: bool = False
) -> Tensor:
    """Of no elements, it is the code 0, whatever that stands for."""
    reduced = _axes(b, x.codes, axes)
    factor = multiplier(b, ratio(x.scale, out.scale))
    if is_mean:
        factor = divided(b, factor, b.product(x.codes.shape[axis] for axis in reduced))
    y = out.requantized(b.sum(b.map(x.centered, x.codes), reduced, keep_dims), factor)
    return b.select(x.codes.size > 0, y, 0)


for _kind in ("Sum", "Mean"):
    _integer = partial(_integer_sum, _kind == "Mean")
    on_reals(_kind.upper(), integer=_integer, specializes=_AXES)(partial(_reduce, _kind))
on_reals("REDUCE_PROD", specializes=_AXES)(partial(_reduce, "Prod"))
on_reals("CUMSUM", specializes="the axis")(like_tf("Cumsum"))
on_reals("SEGMENT_SUM")(like_tf("SegmentSum"))
for _kind in ("All", "Any"):
    on_codes(f"REDUCE_{_kind.upper()}", specializes=_AXES)(partial(_reduce, _kind))
for _kind in ("Prod", "Sum"):
    on_reals(f"UNSORTED_SEGMENT_{_kind.upper()}")(like_tf(f"UnsortedSegment{_kind}"))


def _position(kind: str, b: Builder, x: Tensor, axis: Tensor, *, out_type: Any = i32) -> Tensor:
    """Any number beats NaN."""
    along = x.axis(axis_of(b, axis))
    if is_float(x.dtype):
        x, kind = (x == _best_number(b, kind, x, [along], True)).cast(I32), "Max"
    return b.op(f"Arg{kind}", x, axis=along, keepdims=0).cast(dtype_of(out_type))


for _kind in ("Max", "Min"):
    on_codes(f"REDUCE_{_kind.upper()}", specializes=_AXES)(partial(_extreme, _kind))
    on_reals(f"UNSORTED_SEGMENT_{_kind.upper()}")(partial(_segment_extreme, _kind))
    on_codes(f"ARG_{_kind.upper()}", specializes="the axis")(partial(_position, _kind))


@on_codes("TOPK_V2")
def top_k(b: Builder, x: Tensor, k: Tensor, *, out_type: Any = i32) -> tuple[Tensor, Tensor]:
    """NaN comes last, as it does among the negated values in rising order."""
    ranked(x, 1, "the input")
    count = b.size(b.maximum(integer(b, k), 0))
    b.check(count <= x.shape[-1], "k is {}, but the axis has {} elements", count, x.shape[-1])
    order = b.argsort(-x, False, count) if is_float(x.dtype) else b.argsort(x, True, count)
    return b.compute(order.shape, lambda *i: x[*i[:-1], order[i]]), order.cast(dtype_of(out_type))


@on_codes("UNIQUE")
def unique(b: Builder, x: Tensor, **options: Any) -> list[Tensor]:
    """In LiteRT's search tree, NaN equals the least value so far; and a first NaN, every value."""
    if not is_float(x.dtype):
        return like_tf("Unique")(b, x, **options)
    shaped(b, x, [None], "the input")
    first, least = x.get([0]), b.scan("min", b.select(x.isnan(), math.inf, x), 0)
    keys = b.select(first.isnan(), 0, b.select(x.isnan(), least, x))
    values, places = like_tf("Unique")(b, keys, **options)
    return [b.select(first.isnan(), first, values), places]


@on_codes("NON_MAX_SUPPRESSION_V4", "NON_MAX_SUPPRESSION_V5")
def suppress(
    b: Builder, boxes: Tensor, scores: Tensor, count: Tensor, *settings: Tensor
) -> list[Tensor]:
    """Unlike TensorFlow's, this removes a box at the threshold itself, and with a sigma too.

    A chosen box leaves by overlapping itself. So one without an area stays, and is chosen for all
    the places that are left: there are as many as boxes over the threshold of the score.
    """
    given = [*settings, b.constant(0.0)][:3]
    indices, values, found = soft_suppression(
        b, boxes, scores, count, given, lambda overlap, most, _: overlap >= most, pad=True
    )
    most, least = (x.cast(F32).item() for x in given[:2])
    chosen, room = found.item().cast(I64), indices.shape[0]

    def place_if_stays(k: Expr) -> Expr:
        corners = [boxes.get([indices[k].cast(I64), side]).cast(F32) for side in range(4)]
        area = math.prod(high - low for low, high in geometry.sides(b, corners))
        return b.select((k < chosen) & (area <= 0) & (most > 0), k, room)

    stuck = b.min(b.compute([room], place_if_stays)).item()
    places = b.minimum(b.sum((scores.cast(F32) > least).cast(I64)).item(), room)
    total = b.select(stuck < room, places, chosen)
    indices, values = (
        b.compute([room], lambda k, z=z: z.get([b.select(k < total, b.minimum(k, stuck), -1)]))
        for z in (indices, values)
    )
    found = b.constant(total.cast(I32))
    return [indices, values, found] if len(settings) == 3 else [indices, found]
