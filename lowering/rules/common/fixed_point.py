"""LiteRT's integer arithmetic: a real factor is a 31-bit mantissa and a power of two."""

from typing import Any, NamedTuple

import numpy as np

from lowerline.lowering.builder import Builder, Dim, Expr
from lowerline.support.dtypes import I32, I64, integer_range, widened
from lowerline.support.errors import ModelError


class Multiplier(NamedTuple):
    """`mantissa * 2**(left - right - 31)`. Each field is a scalar, or a tensor by channel."""

    mantissa: Any
    left: Any
    right: Any
    nudge: Any = None
    """An int64 that does both roundings of an int32 at once, if all factors are below a half."""


def per_channel(b: Builder, values: np.ndarray, dtype: np.dtype) -> Any:
    """An operand for `b.map`: a number where all channels agree, and else a constant."""
    agree = (values == values.flat[0]).all()
    return values.astype(dtype).flat[0].item() if agree else b.constant(values, dtype)


def multiplier(b: Builder, factor: Any, dtype: np.dtype = I32) -> Multiplier:
    """For values of `dtype`, which decides how large a factor `scaled` can apply."""
    factor = np.asarray(factor, np.float64)
    if not (np.abs(factor) < 1 << (13 if dtype == I64 else 30)).all():
        raise ModelError("the scales of the inputs and the output are too far apart")
    fraction, exponent = np.frexp(factor)
    mantissa = np.trunc(fraction * (1 << 31) + 0.5)
    carry = mantissa == 1 << 31
    mantissa, exponent = mantissa / (1 + carry), exponent + carry
    mantissa, exponent = (np.where(exponent < -31, 0, x) for x in (mantissa, exponent))
    exponent = np.where(mantissa == 0, -1, exponent).astype(I64)
    fields = mantissa, np.maximum(exponent, 0), np.maximum(-exponent, 0)
    made = Multiplier(*(per_channel(b, np.asarray(field), I32) for field in fields))
    if dtype != I32 or exponent.max() >= 0 or mantissa.min() < 0:
        return made
    return made._replace(nudge=per_channel(b, np.asarray((1 << 30) + (1 << 30 - exponent)), I64))


def divided(b: Builder, factor: Multiplier, count: Dim) -> Multiplier:
    """A scalar factor over a size. The mantissa is first shifted up as far as it can go."""
    exponent, count = factor.left - factor.right, b.maximum(count, 1)
    shift = sum(b.cast(count >= 1 << k, I64) for k in range(1, min(32, 31 + exponent) + 1))
    fields = (
        (b.literal(factor.mantissa) << shift) // count,
        b.maximum(exponent - shift, 0),
        b.maximum(shift - exponent, 0),
    )
    return Multiplier(*(b.cast(field, I32) for field in fields))


def scaled(
    x: Expr, mantissa: Any, left: Any, right: Any, nudge: Any, is_rectified: bool = False
) -> Expr:
    """An int32 or int64 times a multiplier's fields, as an int32.

    An int32 is rounded twice: up after the mantissa, and away from zero after the shift. An int64
    leaves room for only 16 bits of the mantissa, and is rounded once. If the result
    `is_rectified`, any number that is not positive may stand for a negative one.
    """
    mantissa = Builder.cast(mantissa, I64)
    if x.dtype == I64:
        shift = Builder.cast(15 + right - left, I64)
        return ((x * shortened(mantissa) + (1 << (shift - 1))) >> shift).cast(I32)
    if nudge is None:
        return halved((((x << left).cast(I64) * mantissa + (1 << 30)) >> 31).cast(I32), right)
    total = (wide := x.cast(I64)) * mantissa + nudge
    if not is_rectified:
        total += wide & -(1 << 31)  # which takes a negative tie away from zero
    return (total >> 32).cast(I32) >> right - 1


def scaled_steps(steps: Expr, shift: int, factor: Multiplier) -> Expr:
    """`scaled(steps << shift, *factor)`, by a scalar factor.

    The steps of a byte have 10 bits, and with a shift of 20 they need no int64.
    """
    if shift != 20 or factor.left or factor.right > shift:
        return scaled(steps << shift, *factor)
    whole, rest = divmod(factor.mantissa, 1 << 11)
    x = steps * whole + ((steps * rest + (1 << 10)) >> 11 if rest else 0)
    return (x + (x >> 31) + (1 << factor.right - 1)) >> factor.right if factor.right else x


def shortened(mantissa: Any) -> Expr:
    """The mantissa in 15 bits, as an int64."""
    return Builder.minimum((mantissa + (1 << 15)) >> 16, 0x7FFF)


def halved(x: Expr, times: Any) -> Expr:
    """An int32 over `2**times`, with ties away from zero."""
    mask = (1 << times) - 1
    return (x >> times) + ((x & mask) > (mask >> 1) - (x >> 31)).cast(I32)


def saturated(x: Expr, dtype: np.dtype) -> Expr:
    """A float as the integer towards zero, or as the nearest that `dtype` has; NaN as the last."""
    (low, high), x = integer_range(dtype), x.cast(widened(x.dtype))
    return Builder.select(x < float(high + 1), Builder.maximum(x, float(low)).cast(dtype), high)


def rounded(x: Expr) -> Expr:
    """A float to the nearest integer, ties away from zero. Adding 0.5 would round some up twice."""
    almost_half = np.nextafter(x.dtype.type(0.5), x.dtype.type(0))
    return (x + Builder.literal(almost_half).copysign(x)).trunc()
