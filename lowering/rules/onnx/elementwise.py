"""Functions of one element."""

import operator
from collections.abc import Callable
from typing import Any

from lowerline.lowering.builder import Builder, Tensor
from lowerline.lowering.registry import rule
from lowerline.support import dtypes
from lowerline.support.dtypes import F64


def _exact(name: str, function: Callable[[Any], Any]) -> None:
    rule(name)(lambda b, x: function(x))


def _real(name: str) -> None:
    """Integers, which some old models feed to these, go through float64."""

    @rule(name)
    def real(b: Builder, x: Tensor) -> Tensor:
        inner = x.dtype if dtypes.is_float(x.dtype) else F64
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


@rule("Clip")
def clip_by_attributes(
    b: Builder, x: Tensor, *, min: float | None = None, max: float | None = None
) -> Tensor:
    return b.map(lambda v: _clipped(b, v, min, max), x)


@rule("Clip", since=11)
def clip(b: Builder, x: Tensor, low: Tensor | None = None, high: Tensor | None = None) -> Tensor:
    return b.map(lambda *values: _clipped(b, *values), x, low, high)


def _clipped(b: Builder, x: Any, low: Any, high: Any) -> Any:
    x = x if low is None else b.maximum(x, low)
    return x if high is None else b.minimum(x, high)
