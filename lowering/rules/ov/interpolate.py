"""Interpolate. Sizes and coordinates are computed in float32, whose rounding decides ties."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from operator import or_
from typing import Any

from lowerline.lowering.builder import Builder, Dim, Expr, Tensor
from lowerline.lowering.expr.nodes import MAX_SIZE, Const
from lowerline.lowering.rules.common.arguments import by_axis
from lowerline.lowering.rules.common.interpolation import from_real, real, to_index
from lowerline.lowering.rules.common.padding import padded
from lowerline.lowering.rules.common.resize import filtered, filters, nearest
from lowerline.lowering.rules.ov.common import NEWEST, one_of, rule
from lowerline.support import dtypes
from lowerline.support.dtypes import F32, F64, I64

_MODES = "nearest linear linear_onnx cubic bilinear_pillow bicubic_pillow".split()
_TRANSFORMS = "half_pixel pytorch_half_pixel asymmetric tf_half_pixel_for_nn align_corners".split()
_ROUNDINGS = "round_prefer_floor round_prefer_ceil floor ceil simple".split()
_SLACK = 1e-6  # added to a scale, so that 10 times the float32 of 0.7 gives a size of 7


@dataclass(frozen=True)
class _InterpolatedAxis:
    size: Dim
    count: Dim
    """The size after resizing."""
    scale: Expr
    factor: int | None
    """The scale, if it is known to be a whole number."""

    def coordinates(self, b: Builder, transform: str) -> Tensor:
        """Where each output lies in the input. An axis that keeps its size stays as it is."""
        size, count = b.cast(self.size, F32), b.cast(self.count, F32)

        def coordinate(index: Expr) -> Expr:
            i = index.cast(F32)
            centre = (i + 0.5) / self.scale
            at = {
                "half_pixel": centre - 0.5,
                "pytorch_half_pixel": b.select(count > 1, centre - 0.5, 0),
                "asymmetric": i / self.scale,
                "tf_half_pixel_for_nn": centre,
                "align_corners": i * ((size - 1) / b.maximum(count - 1, 1)),
            }[transform]
            return b.select(self.size == self.count, i, at).cast(F64)

        return b.compute([self.count], coordinate)


def _sized(b: Builder, size: Dim, count: Dim) -> _InterpolatedAxis:
    factor = b.literal(count) // size
    whole = isinstance(factor, Const) and factor != 0 and b.knows(factor * size == count)
    scale = b.cast(count, F32) / b.cast(size, F32)
    return _InterpolatedAxis(size, count, scale, int(factor) if whole else None)


def _scaled(b: Builder, size: Dim, scale: Expr) -> _InterpolatedAxis:
    b.check((scale > 0) & (scale <= MAX_SIZE), "scales must be positive and finite")
    if isinstance(scale, Const) and float(scale.number).is_integer():
        return _InterpolatedAxis(size, b.size(size * int(scale.number)), scale, int(scale.number))
    count = b.select(scale == 1, size, to_index(b, b.cast(size, F32) * (scale + _SLACK)))
    return _InterpolatedAxis(size, b.size(count), scale, None)


def _picked(
    b: Builder, x: Tensor, axes: dict[int, _InterpolatedAxis], transform: str, rounding: str
) -> Tensor:
    rounding = "outward" if rounding == "simple" else rounding

    def table(axis: _InterpolatedAxis) -> Tensor:
        places = axis.coordinates(b, transform)
        return b.map(lambda at: nearest(b, at, rounding, axis.size, axis.scale < 1), places)

    tables = {k: table(axis) for k, axis in axes.items()}
    shape = [axes[k].count if k in axes else size for k, size in enumerate(x.shape)]
    return b.compute(
        shape, lambda *i: x[[tables[k][at] if k in axes else at for k, at in enumerate(i)]]
    )


def _blended(
    b: Builder,
    x: Tensor,
    axes: dict[int, _InterpolatedAxis],
    mode: str,
    transform: str,
    cube_coeff: float,
    antialias: bool,
) -> Tensor:
    """Antialiasing applies if any axis shrinks, and then narrows the filter of those that grow."""
    kernel, is_pillow = "cubic" if "cubic" in mode else "linear", mode.endswith("pillow")
    shrinks = reduce(or_, (axis.scale < 1 for axis in axes.values()))
    y = x
    for k, axis in sorted(axes.items(), reverse=True):
        squeeze = b.select(shrinks, axis.scale, 1).cast(F64) if antialias else None
        if is_pillow:
            axis, transform = _sized(b, axis.size, axis.count), "half_pixel"
            squeeze = b.minimum(axis.scale, 1).cast(F64)
        at = axis.coordinates(b, transform)
        taps = filters(b, at, axis.size, kernel, cube_coeff, squeeze, squeeze is not None)
        y = filtered(b, y.cast(real(x.dtype)), k, *taps)
        if is_pillow and dtypes.is_integer(x.dtype):  # Pillow stores pixels after each axis
            y = from_real(b, y, x.dtype)
    return from_real(b, y, x.dtype)


@rule("Interpolate", specializes="the axes")
def interpolate(
    b: Builder,
    x: Tensor,
    target: Tensor,
    third: Tensor | None = None,
    fourth: Tensor | None = None,
    *,
    mode: str,
    shape_calculation_mode: str = "sizes",
    coordinate_transformation_mode: str = "half_pixel",
    nearest_mode: str = "round_prefer_floor",
    antialias: bool = False,
    cube_coeff: float = -0.75,
    pads_begin: Sequence[int] = (),
    pads_end: Sequence[int] = (),
    axes: Sequence[int] | None = None,
    align_corners: bool = True,
    version: int = NEWEST,
) -> Tensor:
    """Opset 1 takes sizes; opset 4 sizes, scales and axes; opset 11 one of the two, and axes."""
    mode = one_of("mode", mode, *_MODES)
    by = one_of("shape_calculation_mode", shape_calculation_mode, "sizes", "scales")
    transform = one_of("the coordinate mode", coordinate_transformation_mode, *_TRANSFORMS)
    rounding = one_of("nearest_mode", nearest_mode, *_ROUNDINGS)
    if version < 4:
        axes, rounding = sorted(b.axes(x, axes)), "simple"
        is_image = x.rank == 4 and axes == [2, 3]
        centres = "linear" in mode and not is_image and not any([*pads_begin, *pads_end])
        transform = "align_corners" if align_corners else "half_pixel" if centres else "asymmetric"
        antialias &= x.rank > 4
    elif version < 11:
        target, axes = target if by == "sizes" or third is None else third, b.ints(fourth)
    else:
        axes = b.ints(third)
    antialias &= mode == "linear"

    b.check(not any([*pads_begin[x.rank :], *pads_end[x.rank :]]), "there are too many pads")
    before, after = ([*pads, *[0] * x.rank][: x.rank] for pads in (pads_begin, pads_end))
    x = padded(b, x, before, after)
    amounts = by_axis(b, x, axes, target.cast(I64 if by == "sizes" else F32).items(), f"the {by}")
    resized: dict[int, _InterpolatedAxis] = {}
    for k, amount in amounts.items():
        size = x.shape[k]
        axis = _sized(b, size, b.size(amount)) if by == "sizes" else _scaled(b, size, amount)
        b.check((size > 0) | (axis.count == 0), "cannot enlarge the empty {}", x.shape)
        resized |= {} if axis.factor == 1 else {k: axis}
    if not resized:
        return x

    factors = [axis.factor for axis in resized.values()]
    if all(factors) and mode in ("nearest", "linear_onnx") and transform != "align_corners":
        # Nothing is rounded, so ONNX means the same; and it repeats pixels without a table.
        options: dict[str, Any] = {
            "mode": mode.removesuffix("_onnx"),
            "coordinate_transformation_mode": transform,
            "nearest_mode": "floor" if rounding == "simple" else rounding,
        }
        return b.Resize(x, None, b.constant(factors, F32), axes=list(resized), **options)
    if mode == "nearest":
        return _picked(b, x, resized, transform, rounding)
    return _blended(b, x, resized, mode, transform, cube_coeff, antialias)
