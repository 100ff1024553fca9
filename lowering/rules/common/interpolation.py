"""Reading between pixels."""

from collections.abc import Callable, Sequence

import numpy as np

from lowerline.lowering.builder import Builder, Dim, Expr, Tensor
from lowerline.lowering.expr.nodes import MAX_SIZE
from lowerline.support import dtypes
from lowerline.support.dtypes import F32, F64, I64

REACH = {"linear": 1, "cubic": 2}
"""How many pixels count on each side of a point."""


def weight(b: Builder, mode: str, distance: Expr, a: float = -0.75) -> Expr:
    """The share of a pixel at this distance. `a` is the slope of the cubic at a distance of 1."""
    d = abs(distance)
    if mode == "linear":
        return b.maximum(1 - d, 0)
    near, far = (d - 1) * (((a + 2) * d - 1) * d - 1), a * (d - 1) * (d - 2) * (d - 2)
    return b.select(d <= 1, near, b.select(d >= 2, 0, far))


def to_index(b: Builder, x: Expr) -> Expr:
    """The floor of a coordinate. NaN and numbers beyond every size stay outside all tensors."""
    far = 2 * MAX_SIZE
    return b.select(x.isnan(), -far, b.clamp(x.floor(), -far, far)).cast(I64)


def tap(b: Builder, mode: str, at: Expr, step: Dim) -> tuple[Expr, Expr]:
    """The index and weight of one pixel around a coordinate. Nearest breaks ties to even."""
    if mode == "nearest":
        return to_index(b, at.round()), b.literal(1, at.dtype)
    at, offset = b.clamp(at, -2.0 * MAX_SIZE, 2.0 * MAX_SIZE), step + 1 - REACH[mode]
    return to_index(b, at) + offset, weight(b, mode, at - at.floor() - b.cast(offset, at.dtype))


def tap_tables(
    b: Builder, shape: Sequence[Dim], entry: Callable[..., tuple[Expr, Expr]]
) -> tuple[Tensor, Tensor]:
    """One tensor of indices and one of weights, from a formula that gives both."""
    return b.compute(shape, lambda *i: entry(*i)[0]), b.compute(shape, lambda *i: entry(*i)[1])


def interpolate(b: Builder, x: Tensor, outer: Sequence[Expr], point: Sequence[Expr]) -> Expr:
    """Linearly, over the axes that follow the indices `outer`. Zeros surround `x`."""
    if not point:
        return x.get(outer).cast(real(x.dtype))
    taps = (tap(b, "linear", point[0], step) for step in range(2))
    low, high = (share * interpolate(b, x, [*outer, i], point[1:]) for i, share in taps)
    return low + high


def real(dtype: np.dtype) -> np.dtype:
    """The float type to interpolate elements in."""
    return dtypes.widened(dtype) if dtypes.is_float(dtype) else F32 if dtype.itemsize < 4 else F64


def from_real(b: Builder, x: Tensor, dtype: np.dtype) -> Tensor:
    """Back to the elements' type: integers round and saturate."""
    if dtypes.is_float(dtype) or x.dtype == dtype:
        return x.cast(dtype)
    low, high = dtypes.integer_range(dtype)
    top = float(high) if float(high) <= high else float(np.nextafter(float(high), 0))
    return b.clamp(x.round(), float(low), top).cast(dtype)
