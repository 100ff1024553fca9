"""FakeConvert and FakeQuantize. Where the latter's levels include zero, it goes through codes."""

import numpy as np
from xdsl.ir import Attribute

from lowerline.lowering.builder import Builder, Expr, Tensor
from lowerline.lowering.rules.common.quantization import Decoding, encoded
from lowerline.lowering.rules.ov.common import one_of, rule
from lowerline.support.dtypes import (
    F16,
    F32,
    F64,
    I8,
    I16,
    I32,
    NAMES,
    U8,
    U16,
    info,
    integer_range,
)
from lowerline.support.types import dtype_of

_ROUNDING = 2.0**-22  # of two float32 bounds, over the range between them


def _level(v: Expr, low: Expr, high: Expr, levels: int) -> Expr:
    return (v - low) / (high - low) * (levels - 1)


def _grid(bounds: list[Tensor], levels: int) -> tuple[np.ndarray, np.ndarray] | None:
    """The scales and the zero points of the output, if those are levels."""
    known = [x.array.astype(F64) for x in bounds if x.dtype == F32 and x.array is not None]
    if len(known) < len(bounds) or not all(x.size and np.isfinite(x).all() for x in known):
        return None
    low, high, first, last = known
    if levels > 1 << 16 or not ((low < high).all() and (first < last).all()):
        return None
    scale = (last - first) / (levels - 1)
    zero = np.round(-first / scale)
    is_level = (abs(zero + first / scale) <= levels * _ROUNDING) & (zero >= 0) & (zero < levels)
    return (scale, zero) if is_level.all() and scale.min() >= np.finfo(F32).tiny else None


def _through_codes(
    b: Builder, x: Tensor, low: Tensor, high: Tensor, levels: int, *grid: np.ndarray
) -> Tensor:
    """Symmetric weights get signed codes, and so no zero point."""
    (scale, zero), (signed, dtype) = grid, (I8, U8) if levels <= 256 else (I16, U16)
    least, most = integer_range(signed)
    start = -int(zero.flat[0])
    if x.array is not None and least <= start <= most + 1 - levels:
        dtype = signed
    else:
        start = 0

    def code(v: Expr, low: Expr, high: Expr) -> Expr:
        level = _level(v, low, high, levels)
        level = b.select(level > 0, level, 0)  # NaN too
        level = b.select(level < levels - 1, level, levels - 1)
        return (level.round().cast(I32) + start).cast(dtype)

    def encode(z: Tensor) -> Tensor:
        return b.map(code, z, low, high)

    shape = b.broadcast_shapes(x.shape, low.shape, high.shape, scale.shape)
    if low.size == high.size == 1:
        low, high = b.view(low, []), b.view(high, [])
    codes = encode(x) if low.rank or high.rank else encoded(b, x, encode)
    scales, zeros = (
        b.constant(np.asarray(each.flat[0] if each.size == 1 else each).astype(type))
        for each, type in ((scale, F32), (zero + start, dtype))
    )
    return Decoding(b.broadcast_to(codes, shape), scales, zeros).values(b)


@rule("FakeQuantize")
def fake_quantize(
    b: Builder,
    x: Tensor,
    input_low: Tensor,
    input_high: Tensor,
    output_low: Tensor,
    output_high: Tensor,
    *,
    levels: int,
    auto_broadcast: str = "numpy",
) -> Tensor:
    def element(v: Expr, low: Expr, high: Expr, first: Expr, last: Expr) -> Expr:
        inside = _level(v, low, high, levels).round() / (levels - 1) * (last - first) + first
        above = b.select(v > b.maximum(low, high), last, inside)
        return b.select(v <= b.minimum(low, high), first, above)

    one_of("auto_broadcast", auto_broadcast, "none", "numpy")
    b.check(levels > 1, "there must be at least 2 levels, not {}", levels)
    bounds = [input_low, input_high, output_low, output_high]
    b.broadcast_shapes(*(each.shape for each in bounds))
    if x.dtype == F32 and (grid := _grid(bounds, levels)):
        return _through_codes(b, x, input_low, input_high, levels, *grid)
    return b.map(element, x, *bounds)


@rule("FakeConvert")
def fake_convert(
    b: Builder,
    x: Tensor,
    scale: Tensor,
    shift: Tensor | None = None,
    *,
    destination_type: Attribute,
) -> Tensor:
    """Rounds to an 8-bit float and back, by way of float16. Large values saturate."""
    narrow = dtype_of(destination_type)
    one_of("destination_type", NAMES[narrow], "float8e4m3fn", "float8e5m2")
    largest = float(info(narrow).max)

    def element(v: Expr, scale: Expr, shift: Expr) -> Expr:
        rounded = b.clamp(v * scale - shift, -largest, largest).cast(F16).cast(narrow)
        return (rounded.cast(F32) + shift) / scale

    given = x, scale, b.constant(0, F32) if shift is None else shift
    return b.map(element, *(b.broadcast_to(z, x.shape).cast(F32) for z in given)).cast(x.dtype)
