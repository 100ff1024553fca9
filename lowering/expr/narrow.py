"""Types that CPUs lack: bfloat16, the 8-, 6- and 4-bit floats, and the 4- and 2-bit integers.

They are stored as integers, one element to a byte or two, and converted here by their bits. So no
later stage needs to know them.
"""

import math

import numpy as np

from lowerline.lowering.expr import scalars
from lowerline.lowering.expr.nodes import Expr
from lowerline.support import dtypes
from lowerline.support.dtypes import F32, F64, I32, I64, NAMES, U8, U16


def _code(number: float, dtype: np.dtype) -> int:
    """The bits that the type itself gives a number, such as infinity, that it may not have."""
    with np.errstate(all="ignore"):
        return int(np.array(number, F32).astype(dtype).view(U8))


def decode(x: Expr) -> Expr:
    """The float32, int8 or uint8 of the same value."""
    if dtypes.is_integer(x.dtype):
        spare = 8 - dtypes.bits(x.dtype)
        return (x.bitcast(dtypes.widened(x.dtype)) << spare) >> spare
    if NAMES[x.dtype] == "bfloat16":
        return (x.bitcast(U16).cast(I32) << 16).bitcast(F32)
    code, info = x.bitcast(U8).cast(I32), dtypes.info(x.dtype)
    if NAMES[x.dtype] == "float8e8m0":
        power = scalars.maximum(code << 23, 1 << 22).bitcast(F32)
        return scalars.select(code == 255, math.nan, power)
    sign = 1 << (info.bits - 1)
    size = code & (sign - 1)
    normal = ((size << (23 - info.nmant)) + ((126 + info.minexp) << 23)).bitcast(F32)
    small = size.cast(F32) * float(info.smallest_subnormal)
    number = scalars.select(size < 1 << info.nmant, small, normal)
    largest = _code(float(info.max), x.dtype)
    for special in range(largest + 1, sign):
        meaning = float(np.array(special, U8).view(x.dtype))
        number = scalars.select(size == special, meaning, number)
    minus_zero = float(np.array(sign, U8).view(x.dtype))  # or NaN, in the fnuz types
    return scalars.select(code == sign, minus_zero, scalars.select(code > sign, -number, number))


def round_to_odd(x: Expr) -> Expr:
    """A float64 as a float32 whose last bit tells if it is inexact. That can be rounded again."""
    near = x.cast(F32)
    size, bits = abs(near.cast(F64)), near.bitcast(I32)
    inwards = scalars.select(size > abs(x), bits - 1, bits)
    return (inwards | (size != abs(x)).cast(I32)).bitcast(F32)


def power_of_two(x: Expr, saturate: bool, rounding: str) -> Expr:
    """The float8e8m0 of a number's magnitude, rounded up, down or to the nearest, ties up."""
    size, (least, most) = abs(x.cast(F64)), (2.0**-127, 2.0**127)
    size = scalars.clamp(size, least, most) if saturate else size
    carry = {"up": (1 << 52) - 1, "nearest": 1 << 51, "down": 0}[rounding]
    code = ((size.bitcast(I64) + carry) >> 52) - (1023 - 127)
    return (
        scalars.select((size >= least) & (size <= most), code, 255)
        .cast(U8)
        .bitcast(dtypes.named("float8e8m0"))
    )


def encode(x: Expr, dtype: np.dtype, saturate: bool) -> Expr:
    """Round a float32 to the nearest value, ties to even; or cut an 8-bit integer."""
    if dtypes.is_integer(dtype):
        return (x & ((1 << dtypes.bits(dtype)) - 1)).bitcast(dtype)
    bits = x.bitcast(I32)
    if NAMES[dtype] == "bfloat16":
        code = (bits + (0x7FFF + ((bits >> 16) & 1))) >> 16
        return scalars.select(x.isnan(), (bits >> 16) | 0x7FC0, code).cast(U16).bitcast(dtype)
    if NAMES[dtype] == "float8e8m0":
        return power_of_two(x, saturate, "nearest")
    info = dtypes.info(dtype)
    cut, size = 23 - info.nmant, scalars.minimum(bits & 0x7FFFFFFF, 0x7F800000)
    nearest = (size + ((1 << (cut - 1)) - 1 + ((size >> cut) & 1))) >> cut
    small = (abs(x) / float(info.smallest_subnormal)).round().cast(I32)
    normal = nearest - ((126 + info.minexp) << info.nmant)
    code = scalars.select(abs(x) < float(info.smallest_normal), small, normal)
    largest, sign = _code(float(info.max), dtype), 1 << (info.bits - 1)
    code = scalars.select(code > largest, largest if saturate else _code(math.inf, dtype), code)
    negative = scalars.select(code == 0, _code(-0.0, dtype), code | sign)
    code = scalars.select(bits < 0, negative, code)
    nan = scalars.select(
        bits < 0, scalars.literal(_code(-math.nan, dtype), I32), _code(math.nan, dtype)
    )
    return scalars.select(x.isnan(), nan, code).cast(U8).bitcast(dtype)
