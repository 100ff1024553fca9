"""Functions of one element."""

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

from lowerline.lowering.builder import Builder, Tensor
from lowerline.lowering.expr import complex
from lowerline.lowering.rules.common.arguments import ranked
from lowerline.lowering.rules.registry import rule
from lowerline.support import dtypes
from lowerline.support.dtypes import F64


def _exact(name: str, function: Callable[[Any], Any]) -> None:
    rule(name)(lambda b, x: function(x))


def _real(name: str) -> None:
    """Integers, which some old models feed to these, go through float64."""

    @rule(name)
    def real(b: Builder, x: Tensor) -> Tensor:
        inner = x.dtype if dtypes.is_float(x.dtype) or dtypes.is_complex(x.dtype) else F64
        return b.map(lambda v: getattr(v.cast(inner), name.lower())().cast(x.dtype), x)


for _name in "Exp Expm1 Log Log1p Sqrt Erf Sin Cos Tan Sinh Cosh Tanh".split():
    _real(_name)
for _name in "Asin Acos Atan Asinh Acosh Atanh".split():
    _real(_name)
for _name in "Floor Ceil Round IsNaN".split():
    _exact(_name, operator.methodcaller(_name.lower()))
_exact("Identity", lambda x: x)
_exact("Abs", abs)
_exact("Neg", operator.neg)
_exact("Not", operator.invert)
_exact("BitwiseNot", operator.invert)
_exact("Reciprocal", lambda x: 1 / x)


@rule("Sign")
def sign(b: Builder, x: Tensor) -> Tensor:
    if dtypes.is_complex(x.dtype):
        return b.map(complex.sign, x)
    return b.map(lambda v: b.select(v > 0, 1, b.select(v < 0, -1, v)), x)


@rule("IsInf")
def is_inf(b: Builder, x: Tensor, *, detect_negative: int = 1, detect_positive: int = 1) -> Tensor:
    negative, positive = bool(detect_negative), bool(detect_positive)
    stored = b.rounded(x)  # models ask this to find what has overflowed its type
    return b.map(lambda v: (v == -math.inf) & negative | (v == math.inf) & positive, stored)


@rule("ImageScaler")
def image_scaler(
    b: Builder, x: Tensor, *, scale: float = 1.0, bias: Sequence[float] | None = None
) -> Tensor:
    if not bias:
        return x * scale
    channels = ranked(x, 2)[1]
    b.check(channels == len(bias), "{} biases do not fit {} channels", len(bias), channels)
    shift = b.reshape(b.constant(list(bias), x.dtype), [len(bias), *[1] * (x.rank - 2)])
    return b.map(lambda v, c: v * scale + c, x, shift)


@rule("Clip")
def clip_by_attributes(
    b: Builder, x: Tensor, *, min: float | None = None, max: float | None = None
) -> Tensor:
    if dtypes.is_integer(x.dtype):  # the bounds are floats, and may lie outside the type
        low, high = dtypes.integer_range(x.dtype)
        b.check(min == min and max == max, "a bound of integers cannot be NaN")
        min, max = (n if n is None else int(sorted([low, n, high])[1]) for n in (min, max))
    return b.map(lambda v: _clipped(b, v, min, max), x)


@rule("Clip", since=11)
def clip(b: Builder, x: Tensor, low: Tensor | None = None, high: Tensor | None = None) -> Tensor:
    return b.map(lambda *values: _clipped(b, *values), x, low, high)


def _clipped(b: Builder, x: Any, low: Any, high: Any) -> Any:
    x = x if low is None else b.maximum(x, low)
    return x if high is None else b.minimum(x, high)
