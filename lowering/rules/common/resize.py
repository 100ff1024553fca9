"""Resizing along one axis: where each output lies, and which inputs it reads."""

from functools import reduce
from operator import add
from typing import Any

from lowerline.lowering.builder import Builder, Dim, Expr, Tensor
from lowerline.lowering.rules.common.arguments import shaped
from lowerline.lowering.rules.common.composing import sizes
from lowerline.lowering.rules.common.interpolation import REACH, to_index, weight
from lowerline.support.dtypes import F64
from lowerline.support.errors import ModelError


def nearest(b: Builder, at: Expr, rounding: str, size: Dim, shrinks: Expr) -> Expr:
    rounded = {
        "round_prefer_floor": (at - 0.5).ceil(),
        "round_prefer_ceil": (at + 0.5).floor(),
        "floor": at.floor(),
        "ceil": at.ceil(),
        "outward": b.select(shrinks, at.ceil(), at.floor()),
    }[rounding]
    return b.clamp(to_index(b, rounded), 0, size - 1)


def filters(
    b: Builder, at: Tensor, size: Dim, mode: str, a: float, squeeze: Expr | None, exclude: int
) -> tuple[Tensor, Tensor]:
    """For each output, the inputs that it reads and their weights.

    A `squeeze` below 1 widens the filter, against aliasing. `exclude` drops the taps outside.
    """
    reach = REACH[mode]
    if squeeze is not None:
        reach = b.size(b.select(at.size == 0, 1, to_index(b, (reach / squeeze).ceil())))
    shape = [at.size, 2 * reach]

    def tap(i: Expr, t: Expr) -> Expr:
        return to_index(b, at[i]) + t + 1 - reach

    def raw(i: Expr, t: Expr) -> Expr:
        distance = tap(i, t).cast(F64) - at[i]
        share = weight(b, mode, distance if squeeze is None else distance * squeeze, a)
        inside = (tap(i, t) >= 0) & (tap(i, t) < size)
        return b.select(inside, share, 0) if exclude else share

    weights = b.compute(shape, raw)
    if squeeze is not None or exclude:
        totals = b.sum(weights, 1, keepdims=True)
        weights = weights / b.select(totals == 0, 1, totals)
    return b.compute(shape, lambda i, t: b.clamp(tap(i, t), 0, size - 1)), weights


def filtered(b: Builder, x: Tensor, k: int, taps: Tensor, weights: Tensor) -> Tensor:
    """Along axis `k`, each output is the weighted sum of the inputs in its row of `taps`."""
    count, width = taps.shape
    weights = weights.cast(x.dtype)

    def element(*i: Expr) -> Expr:
        def term(t: Any) -> Expr:
            share, value = weights[i[k], t], x[*i[:k], taps[i[k], t], *i[k + 1 :]]
            return b.select(share == 0, 0, share * value)  # an infinity must not spread

        if isinstance(width, int) and width <= 2 * max(REACH.values()):
            return reduce(add, map(term, range(width)))
        return b.fold("add", [width], term)

    return b.compute([*x.shape[:k], count, *x.shape[k + 1 :]], element)


def target_size(b: Builder, x: Tensor, size: Tensor) -> list[Dim]:
    """The height and the width to resize to."""
    shaped(b, size, [2], "the size")
    wanted = sizes(b, size)
    for old, new in zip(shaped(b, x, [None] * 4, "the images")[1:], wanted):
        b.check((old > 0) & (new > 0), "cannot resize {} to {}", x.shape[1:3], wanted)
    return [b.size(new) for new in wanted]


def coordinate_mode(align_corners: bool = False, half_pixel_centers: bool = False) -> str:
    """As ONNX names it."""
    if align_corners and half_pixel_centers:
        raise ModelError("align_corners and half_pixel_centers exclude each other")
    return (
        "align_corners" if align_corners else "half_pixel" if half_pixel_centers else "asymmetric"
    )
