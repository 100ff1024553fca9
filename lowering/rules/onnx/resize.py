"""Resizing, one axis at a time. Coordinates and weights are small tables, made in float64."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from lowerline.lowering.builder import Builder, Dim, Expr, Tensor
from lowerline.lowering.expr.nodes import MAX_SIZE, Const
from lowerline.lowering.rules.common.arguments import by_axis, of_length, one_of
from lowerline.lowering.rules.common.interpolation import REACH, from_real, real, to_index
from lowerline.lowering.rules.common.resize import filtered, filters, nearest
from lowerline.lowering.rules.registry import rule
from lowerline.support import dtypes
from lowerline.support.dtypes import F32, F64

_CENTERED = ("half_pixel", "half_pixel_symmetric", "pytorch_half_pixel")
_CROP = "tf_crop_and_resize"


@dataclass(frozen=True)
class _ResizedAxis:
    b: Builder
    size: Dim
    count: Dim
    """The size after resizing."""
    new: Expr
    old: Expr
    """The scale is `new / old`. Dividing last keeps a coordinate that is a tie exact."""
    factor: int | None = None
    """The scale, if it is known to be a whole number."""
    is_rounded: bool = False
    """Whether the scale is a float32, which is as close as a file gets to a third."""

    def coordinate(self, index: Expr, transform: str, roi: Sequence[Expr]) -> Expr:
        b = self.b
        i, size, count = (b.cast(n, F64) for n in (index, self.size, self.count))
        if transform == "align_corners":
            return i * (size - 1) / b.maximum(count - 1, 1)
        if transform == _CROP:
            start, extent = roi[0] * (size - 1), (roi[1] - roi[0]) * (size - 1)
            return start + b.select(count > 1, i * extent / b.maximum(count - 1, 1), extent / 2)
        if transform == "half_pixel_symmetric":
            return (i + 0.5 - count / 2) * self.old / self.new + (size - 1) / 2
        at = (i if transform == "asymmetric" else i + 0.5) * self.old / self.new
        at = _as_meant(b, at) if self.is_rounded else at
        at = at - 0.5 if transform in _CENTERED else at
        return b.select(count > 1, at, 0) if transform == "pytorch_half_pixel" else at


def _as_meant(b: Builder, x: Expr) -> Expr:
    """Undo the error of a float32 scale where it decides a rounding, so that 10 * 0.7 is 7."""
    near = x.cast(F32).cast(F64)
    return b.select(((2 * near).floor() == 2 * near) & (x < 1 << 22), near, x)


def _scaled(b: Builder, size: Dim, scale: Expr) -> _ResizedAxis:
    b.check((scale > 0) & (scale <= MAX_SIZE), "scales must be positive and finite")
    one = b.literal(1, F64)
    if isinstance(scale, Const) and float(scale.number).is_integer():
        return _ResizedAxis(
            b, size, b.size(size * int(scale.number)), scale, one, int(scale.number)
        )
    count = to_index(b, _as_meant(b, scale * b.cast(size, F64)))
    return _ResizedAxis(b, size, b.size(count), scale, one, is_rounded=True)


def _sized(b: Builder, x: Tensor, sizes: dict[int, Dim], policy: str) -> dict[int, _ResizedAxis]:
    one_of("keep_aspect_ratio_policy", policy, "stretch", "not_larger", "not_smaller")
    axes: dict[int, _ResizedAxis] = {}
    for axis, count in sizes.items():
        size, count = x.shape[axis], b.size(count)
        factor = b.literal(count) // size
        whole = isinstance(factor, Const) and factor != 0 and b.knows(factor * size == count)
        ratio = b.cast(count, F64), b.cast(size, F64)
        axes[axis] = _ResizedAxis(b, size, count, *ratio, int(factor) if whole else None)
    if policy == "stretch" or not axes:
        return axes
    (new, old), *others = ((axis.new, axis.old) for axis in axes.values())
    for n, o in others:
        wins = n * old < new * o if policy == "not_larger" else n * old > new * o
        new, old = b.select(wins, n, new), b.select(wins, o, old)
    counts = {k: b.size(to_index(b, axis.old * new / old + 0.5)) for k, axis in axes.items()}
    return {k: _ResizedAxis(b, x.shape[k], count, new, old) for k, count in counts.items()}


def _resize(
    b: Builder,
    x: Tensor,
    axes: dict[int, _ResizedAxis],
    rois: dict[int, tuple[Expr, Expr]],
    mode: str,
    transform: str,
    rounding: str,
    *,
    cubic_coeff_a: float = -0.75,
    antialias: int = 0,
    exclude_outside: int = 0,
    extrapolation_value: float = 0.0,
) -> Tensor:
    one_of("mode", mode, "nearest", *REACH)

    def stays(k: int) -> bool:
        is_whole = k not in rois or b.knows((rois[k][0] == 0) & (rois[k][1] == 1))
        return axes[k].factor == 1 and is_whole and transform != "tf_half_pixel_for_nn"

    axes = {k: axes[k] for k in sorted(axes) if not stays(k)}
    repeats = transform == "asymmetric" and rounding in ("floor", "outward")
    repeats |= transform in _CENTERED and rounding.startswith("round")
    places: dict[int, Tensor] = {}
    for k, axis in axes.items():
        b.check((axis.size > 0) | (axis.count == 0), "cannot enlarge the empty {}", x.shape)
        if not (mode == "nearest" and repeats and axis.factor):
            places[k] = b.compute(
                [axis.count], lambda i, a=axis, k=k: a.coordinate(i, transform, rois.get(k, ()))
            )
    if mode == "nearest":
        tables = {
            k: b.map(lambda at, a=axes[k]: nearest(b, at, rounding, a.size, a.new < a.old), table)
            for k, table in places.items()
        }

        def source(k: int, i: Expr) -> Expr:
            return tables[k][i] if k in tables else i // axes[k].factor if k in axes else i

        shape = [axes[k].count if k in axes else size for k, size in enumerate(x.shape)]
        y = b.compute(shape, lambda *i: x[[source(*pair) for pair in enumerate(i)]])
    else:
        y = x.cast(real(x.dtype)) if axes else x
        for k, axis in reversed(axes.items()):
            squeeze = b.minimum(axis.new / axis.old, 1) if antialias and not axis.factor else None
            options = mode, cubic_coeff_a, squeeze, exclude_outside
            y = filtered(b, y, k, *filters(b, places[k], axis.size, *options))
        y = from_real(b, y, x.dtype)
    if transform != _CROP:
        return y

    def cropped(*i: Expr) -> Expr:
        inside = b.literal(True)
        for k, at in places.items():
            inside &= (at[i[k]] >= 0) & (at[i[k]] <= b.cast(axes[k].size - 1, F64))
        fill = b.literal(extrapolation_value)
        return b.select(inside, y[i], fill.cast(y.dtype, saturate=dtypes.is_float(y.dtype)))

    return b.compute(y.shape, cropped)


def _numbers(x: Tensor | None) -> list[Expr]:
    return [] if x is None else x.cast(F64).items()


@rule("Resize", since=11, specializes="which of roi, scales and sizes are empty")
def resize(
    b: Builder,
    x: Tensor,
    roi: Tensor | None = None,
    scales: Tensor | None = None,
    sizes: Tensor | None = None,
    *,
    axes: Sequence[int] | None = None,
    mode: str = "nearest",
    coordinate_transformation_mode: str = "half_pixel",
    nearest_mode: str = "round_prefer_floor",
    keep_aspect_ratio_policy: str = "stretch",
    **options: Any,
) -> Tensor:
    transform = coordinate_transformation_mode
    others = "asymmetric", "align_corners", "tf_half_pixel_for_nn", _CROP
    one_of("coordinate_transformation_mode", transform, *_CENTERED, *others)
    one_of("nearest_mode", nearest_mode, "round_prefer_floor", "round_prefer_ceil", "floor", "ceil")
    if sizes is None or sizes.size == 0:
        scales = of_length(b, scales, len(b.axes(x, axes)), "scales")
    elif scales is None or scales.size == 0:
        sizes = of_length(b, sizes, len(b.axes(x, axes)), "sizes")
    if counts := b.dims(sizes):
        resized = _sized(b, x, by_axis(b, x, axes, counts, "sizes"), keep_aspect_ratio_policy)
    else:
        factors = by_axis(b, x, axes, _numbers(scales), "scales")
        resized = {k: _scaled(b, x.shape[k], scale) for k, scale in factors.items()}
    rois = {}
    if transform == _CROP:
        ends = _numbers(roi) or [b.literal(end, F64) for end in (0, 1) for _ in resized]
        b.check(len(ends) == 2 * len(resized), "roi must have {} values", 2 * len(resized))
        rois = dict(zip(resized, zip(ends, ends[len(resized) :])))
    return _resize(b, x, resized, rois, mode, transform, nearest_mode, **options)


@rule("Resize", since=10)
@rule("Upsample")
def upsample(
    b: Builder,
    x: Tensor,
    given: Tensor | None = None,
    *,
    mode: str = "nearest",
    scales: Sequence[float] | None = None,
    height_scale: float = 1.0,
    width_scale: float = 1.0,
) -> Tensor:
    if given is None:
        given = b.constant(np.array(scales or [1, 1, height_scale, width_scale], F32))
    factors = by_axis(b, x, None, _numbers(of_length(b, given, x.rank, "scales")), "scales")
    axes = {k: _scaled(b, x.shape[k], scale) for k, scale in factors.items()}
    return _resize(b, x, axes, {}, mode.removeprefix("bi"), "asymmetric", "outward")
