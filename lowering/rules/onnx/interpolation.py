"""Reading between pixels."""

from collections.abc import Sequence
from functools import reduce
from operator import add

import numpy as np

from lowerline.lowering.builder import Builder, Expr, Tensor
from lowerline.lowering.builder.expr import MAX_SIZE
from lowerline.support import dtypes
from lowerline.support.dtypes import F32, F64, I64

REACH = {"linear": 1, "cubic": 2}
"""How many pixels count on each side of a point."""
Taps = list[tuple[Expr, Expr]]
"""Indices along one axis, and their weights."""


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


def between(b: Builder, mode: str, at: Expr) -> Taps:
    """The pixels around a coordinate. Nearest takes the even one of a tie."""
    if mode == "nearest":
        return [(to_index(b, at.round()), b.literal(1, at.dtype))]
    at = b.clamp(at, -2.0 * MAX_SIZE, 2.0 * MAX_SIZE)
    first, past = to_index(b, at), at - at.floor()
    return [(first + t, weight(b, mode, past - t)) for t in range(1 - REACH[mode], 1 + REACH[mode])]


def interpolate(x: Tensor, outer: Sequence[Expr], axes: Sequence[Taps]) -> Expr:
    """The weighted sum over the axes that follow the indices `outer`. Zeros surround `x`."""
    if not axes:
        return x.get(outer).cast(real(x.dtype))
    terms = (interpolate(x, [*outer, i], axes[1:]) * w.cast(real(x.dtype)) for i, w in axes[0])
    return reduce(add, terms)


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
