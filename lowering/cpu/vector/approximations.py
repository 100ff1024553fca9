"""float32 functions as arithmetic that vectorizes. Each keeps infinities and NaN.

The coefficients are minimax fits; the results are within a few units in the last place.
"""

import math
from collections.abc import Callable, Sequence

from lowerline.lowering.builder import Expr
from lowerline.lowering.expr import scalars
from lowerline.lowering.expr.nodes import Const
from lowerline.lowering.expr.opcodes import Op
from lowerline.lowering.expr.scalars import clamp, select
from lowerline.lowering.expr.traversal import transform
from lowerline.support.dtypes import F32, F64, I32

_LN2 = (0.693359375, math.log(2) - 0.693359375)  # the first part times an exponent is exact
_ROUNDER = 1.5 * 2**23  # a sum with this has the nearest integer in its low bits
_BIAS, _HEADROOM = 127, 32  # of an exponent

TAME_ANGLE = 1e9
"""Below this, float64 is enough to take out the multiples of pi."""

_EXP = (1.0, 1.0, 0.499999934, 0.166665205, 0.0416683899, 0.00836873598, 0.00138145596)
_DECAY = (1.0, 0.999999707, 0.499991492, 0.166676366, 0.0418979761, 0.00829030621)
_LOG = (
    *(-0.499999892, 0.333333083, -0.250015221, 0.200030156, -0.166111491),
    *(0.141634679, -0.132088052, 0.130048436, -0.0782336671),
)
_SIN = (-0.166666666, 0.00833333122, -0.000198408801, 2.75258623e-06, -2.3895327e-08)
_ERF = (1.12837913, -0.376123557, 0.112804116, -0.0267177081, 0.00492478986, -0.000566015541)
_ERFC_ROOT = (
    *(1.0, -0.141047223, -0.0696324528, -0.0020799852, 0.00657095776),
    *(0.000205666358, -0.000523511853, 9.18590769e-05, -5.12929774e-06),
)
_TANH = (
    (1.0, 0.1338037, 0.00349480922, 2.05962459e-05, 1.33368128e-08),
    (1.0, 0.467136854, 0.0258740196, 0.000328436032, 7.76926783e-07),
)


def _fma(a: Expr, b: Expr | float, c: Expr | float) -> Expr:
    return scalars.apply(Op.FMA, a, b, c)


def _horner(x: Expr, coefficients: Sequence[float]) -> Expr:
    total = scalars.literal(coefficients[-1], F32)
    for coefficient in reversed(coefficients[:-1]):
        total = _fma(x, total, coefficient)
    return total


def _exp(x: Expr) -> Expr:
    x = clamp(x, -104.0, 89.0)
    shifted = _fma(x, 1 / math.log(2), _ROUNDER + 2 * _BIAS)
    whole = shifted - (_ROUNDER + 2 * _BIAS)
    power = _horner(_fma(whole, -_LN2[1], _fma(whole, -_LN2[0], x)), _EXP)
    exponent = shifted.bitcast(I32)  # applied in two halves, which reach subnormals and infinity
    half = exponent >> 1
    first, second = ((n << 23).bitcast(F32) for n in (half, exponent - half))
    return power * first * second


def decay(x: Expr, halvings: int = 0) -> Expr:
    """`exp(x) / 2**halvings` for `x <= 0`, in half the operations of an exponential.

    The power of two is too large by `_HEADROOM`, and the polynomial too small, so that their
    product reaches the subnormals. Below them that power is zero, which is quick on every CPU.
    """
    if x.dtype != F32:
        return x.exp() * 2.0**-halvings
    bias = _BIAS + _HEADROOM
    x = scalars.maximum(x, -bias * math.log(2))
    shifted = _fma(x, 1 / math.log(2), _ROUNDER + bias)
    rest = _fma(shifted - (_ROUNDER + bias), -math.log(2), x)
    power = _horner(rest, [c * 2.0 ** -(_HEADROOM + halvings) for c in _DECAY])
    return power * (shifted.bitcast(I32) << 23).bitcast(F32)


def _log(x: Expr) -> Expr:
    tiny = x < 2.0**-126
    bits = select(tiny, x * 2.0**23, x).bitcast(I32)
    exponent = (bits - 0x3F3504F3) >> 23  # leaves a mantissa between sqrt(1/2) and sqrt(2)
    m = (bits - (exponent << 23)).bitcast(F32) - 1
    e = exponent.cast(F32) - select(tiny, 23.0, 0.0)
    result = _fma(e, _LN2[0], _fma(e, _LN2[1], _fma(m * m, _horner(m, _LOG), m)))
    special = select(x == 0, -math.inf, select(x < 0, math.nan, x))
    return select((x > 0) & (x < math.inf), result, special)


def _log1p(x: Expr) -> Expr:
    """The ratio undoes the rounding of 1 + x."""
    u = 1 + x
    return select((u == 1) | (x == math.inf), x, _log(u) * (x / (u - 1)))


def _expm1(x: Expr) -> Expr:
    return select(abs(x) < 0.34, x * _horner(x, _EXP[1:]), _exp(x) - 1)


def _one_plus_exp(x: Expr) -> Expr:
    """No subnormal counts beside 1, so one power of two does. It is halved, to reach infinity."""
    x, rounder = clamp(x, -20.0, 89.0), _ROUNDER + 126
    shifted = _fma(x, 1 / math.log(2), rounder)
    whole = shifted - rounder
    power = _horner(_fma(whole, -_LN2[1], _fma(whole, -_LN2[0], x)), [2 * c for c in _EXP])
    return _fma(power, (shifted.bitcast(I32) << 23).bitcast(F32), 1.0)


def _erf_beside_one(x: Expr) -> Expr:
    """By the eighth root of 1 - erf: GELU's tail needs every bit of that difference.

    Near 0 it is within a few units in the last place of 1, and not of its own value.
    """
    half = (_horner(scalars.minimum(abs(x), 4.0), _ERFC_ROOT) ** 2) ** 2
    return _fma(-half, half, 1.0).copysign(x)


def _erf(x: Expr) -> Expr:
    return select(abs(x) < 1, x * _horner(x * x, _ERF), _erf_beside_one(x))


def _tanh(x: Expr) -> Expr:
    """At ±9.5 the ratio is past ±1, however it is rounded."""
    x = clamp(x, -9.5, 9.5)
    return clamp(x * _horner(x * x, _TANH[0]) / _horner(x * x, _TANH[1]), -1.0, 1.0)


def sine(x: Expr, is_cosine: bool) -> Expr:
    """For angles below `TAME_ANGLE`."""
    wide = x.cast(F64)
    turns = _fma(wide, 1 / math.pi, is_cosine / 2).round()
    multiple = turns - is_cosine / 2
    r = _fma(multiple, -math.sin(math.pi), _fma(multiple, -math.pi, wide)).cast(F32)
    result = select(x == 0, 1.0 if is_cosine else x, _fma(r * r * r, _horner(r * r, _SIN), r))
    return (result.bitcast(I32) ^ (turns.cast(I32) << 31)).bitcast(F32)


POLYNOMIALS: dict[Op | None, Callable[[Expr], Expr]] = {
    Op.EXP: _exp,
    Op.EXPM1: _expm1,
    Op.LOG: _log,
    Op.LOG1P: _log1p,
    Op.ERF: _erf,
    Op.TANH: _tanh,
}


_PLUS_ONE: dict[Op | None, Callable[[Expr], Expr]] = {
    Op.EXP: _one_plus_exp,
    Op.ERF: lambda x: 1 + _erf_beside_one(x),
}
"""Shorter forms for a function to which 1 is added, as in a sigmoid and in GELU."""


def approximated(x: Expr) -> Expr:
    def expand_sum(part: Expr) -> Expr:
        if part.op is Op.ADD and part.dtype == F32:
            for one, other in (part.args, part.args[::-1]):
                if isinstance(one, Const) and one.number == 1 and other.op in _PLUS_ONE:
                    return _PLUS_ONE[other.op](*other.args)
        return part

    def expand(part: Expr) -> Expr:
        function = POLYNOMIALS.get(part.op) if part.dtype == F32 else None
        return function(*part.args) if function else part

    return transform(transform(x, expand_sum), expand)
