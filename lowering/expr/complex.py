"""The arithmetic of complex numbers, as formulas of their real and imaginary parts."""

import math
from collections.abc import Callable
from typing import Any

from lowerline.lowering.expr import scalars
from lowerline.lowering.expr.nodes import Complex, Expr
from lowerline.lowering.expr.opcodes import Op
from lowerline.lowering.expr.scalars import select
from lowerline.support.dtypes import C128


def imaginary(z: Expr) -> Expr:
    return z.im if isinstance(z, Complex) else scalars.zero(z.dtype)


def conjugate(z: Complex) -> Expr:
    return Complex(z.re, -z.im)


def angle(z: Complex) -> Expr:
    return z.im.atan2(z.re)


def polar(size: Expr, angle: Expr) -> Complex:
    return Complex(size * angle.cos(), select(angle == 0, angle, size * angle.sin()))


def sign(z: Complex) -> Expr:
    size = _size(z)
    return select(size == 0, z, Complex(z.re / size, z.im / size))


def product(z: Complex, total: Callable[[Op, Expr], Expr]) -> Expr:
    """Of many numbers, by the `total` of their sizes and of their angles: the parts would mix."""
    wide: Any = z.cast(C128)
    return polar(total(Op.MUL, _size(wide)), total(Op.ADD, angle(wide))).cast(z.dtype)


def _turned(z: Complex, sign: int = 1) -> Complex:
    """Times `sign * i`."""
    return Complex(-z.im, z.re) if sign > 0 else Complex(z.im, -z.re)


def _at_right_angle(function: Callable[[Complex], Complex]) -> Callable[[Complex], Complex]:
    """The circular twin of an odd hyperbolic function, or the other way round."""
    return lambda z: _turned(function(_turned(z)), -1)


def _size(z: Complex) -> Expr:
    a, b = abs(z.re), abs(z.im)
    large = scalars.maximum(a, b)
    ratio = select(a == b, 1, scalars.minimum(a, b) / large)
    return large * (1 + ratio * ratio).sqrt()


def _divide(z: Complex, w: Complex) -> Expr:
    """The divisor is scaled first, so that its square does not overflow."""
    scale = scalars.maximum(abs(w.re), abs(w.im))
    c, d = w.re / scale, w.im / scale
    top, bottom = z * Complex(c, -d), w.re * c + w.im * d
    return Complex(*(select(scale == 0, x / scale, y / bottom) for x, y in zip(z.args, top.args)))


def _expm1(z: Complex) -> Expr:
    half = (z.im / 2).sin()
    return Complex(z.re.expm1() * z.im.cos() - 2 * half * half, z.exp().im)


def _log1p(z: Complex) -> Expr:
    (a, b), far = z.args, (z + 1).log()
    return Complex(select(_size(z) < 0.5, (a * (a + 2) + b * b).log1p() / 2, far.re), far.im)


def _sqrt(z: Complex) -> Expr:
    large = (abs(z.re) / 2 + _size(z) / 2).sqrt()
    small = select(large == 0, large, abs(z.im) / (2 * large))
    re, im = (select(z.re < 0, *pair) for pair in ((small, large), (large, small)))
    return Complex(re, im.copysign(z.im))


def _power(z: Complex, exponent: Complex) -> Expr:
    is_zero = (_size(z) == 0) & (exponent.re >= 0)
    return select(is_zero, (exponent == 0).cast(z.dtype), (z.log() * exponent).exp())


def _sin(z: Complex) -> Complex:
    return Complex(z.re.sin() * z.im.cosh(), z.re.cos() * z.im.sinh())


def _tanh(z: Complex) -> Complex:
    """By the sum formula, whose terms stay finite for a large real part."""
    t, u, c = z.re.tanh(), z.im.tan(), z.re.cosh()
    bottom = 1 + t * t * u * u
    return Complex(t * (1 + u * u) / bottom, u / (c * c) / bottom)


def _asinh(z: Complex) -> Complex:
    """Of the number in the right half-plane, where nothing cancels."""
    is_left = scalars.literal(1, z.re.dtype).copysign(z.re) < 0
    w = select(is_left, -z, z)
    root = Complex(1 - w.im, w.re).sqrt() * Complex(1 + w.im, -w.re).sqrt()
    result = (w + w * (w / (root + 1))).log1p()
    return select(is_left, -result, result)


def _acosh(z: Complex) -> Expr:
    return (z + Complex(z.re + 1, z.im).sqrt() * Complex(z.re - 1, z.im).sqrt()).log()


def _atanh(z: Complex) -> Complex:
    return Complex(*(x / 2 for x in (z.log1p() - (-z).log1p()).args))


Complex.formulas = {
    Op.ADD: lambda z, w: Complex(z.re + w.re, z.im + w.im),
    Op.SUB: lambda z, w: Complex(z.re - w.re, z.im - w.im),
    Op.MUL: lambda z, w: Complex(z.re * w.re - z.im * w.im, z.re * w.im + z.im * w.re),
    Op.DIV: _divide,
    Op.POW: _power,
    Op.NEG: lambda z: Complex(-z.re, -z.im),
    Op.ABS: _size,
    Op.EQ: lambda z, w: (z.re == w.re) & (z.im == w.im),
    Op.NE: lambda z, w: (z.re != w.re) | (z.im != w.im),
    Op.ISNAN: lambda z: z.re.isnan() | z.im.isnan(),
    Op.EXP: lambda z: polar(z.re.exp(), z.im),
    Op.EXPM1: _expm1,
    Op.LOG: lambda z: Complex(_size(z).log(), angle(z)),
    Op.LOG1P: _log1p,
    Op.SQRT: _sqrt,
    Op.SIN: _sin,
    Op.COS: lambda z: Complex(z.re.cos() * z.im.cosh(), -z.re.sin() * z.im.sinh()),
    Op.TAN: _at_right_angle(_tanh),
    Op.SINH: _at_right_angle(_sin),
    Op.COSH: lambda z: _turned(z).cos(),
    Op.TANH: _tanh,
    Op.ASIN: _at_right_angle(_asinh),
    Op.ACOS: lambda z: math.pi / 2 - z.asin(),
    Op.ATAN: _at_right_angle(_atanh),
    Op.ASINH: _asinh,
    Op.ACOSH: _acosh,
    Op.ATANH: _atanh,
    Op.ATAN2: lambda y, x: _turned(((x + _turned(y)) / (x * x + y * y).sqrt()).log(), -1),
}
