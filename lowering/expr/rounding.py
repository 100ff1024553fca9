"""Roundings to narrow floats that `arith.truncf` from float32 cannot express."""

from lowerline.lowering.expr import scalars
from lowerline.lowering.expr.nodes import Expr
from lowerline.support import dtypes
from lowerline.support.dtypes import F32, F64, I32, I64, U8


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
