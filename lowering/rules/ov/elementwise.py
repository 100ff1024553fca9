"""Functions of one element, activations and conversions."""

from typing import Any

import numpy as np
from xdsl.ir import Attribute

from lowerline.lowering.builder import Builder, Expr, Tensor
from lowerline.lowering.rules.common.arguments import widen
from lowerline.lowering.rules.common.composing import tf
from lowerline.lowering.rules.common.fixed_point import rounded
from lowerline.lowering.rules.common.interpolation import from_real, real
from lowerline.lowering.rules.ov.common import choice, rule
from lowerline.support import dtypes
from lowerline.support.dtypes import F32, I32, U8
from lowerline.support.types import dtype_of


def _unary(name: str, onnx: str, *, is_real: bool = True, **attributes: Any) -> None:
    """A function of real numbers gives the nearest integer for an integer."""

    @rule(name)
    def unary(b: Builder, x: Tensor) -> Tensor:
        if is_real and dtypes.is_integer(x.dtype):
            return from_real(b, b.op(onnx, x.cast(real(x.dtype)), **attributes), x.dtype)
        return b.op(onnx, x, **attributes)


for _name in "Abs BitwiseNot Floor Identity IsNaN Sign".split():
    _unary(_name, _name, is_real=False)
for _name, _onnx in {"Ceiling": "Ceil", "Negative": "Neg", "ReLU": "Relu"}.items():
    _unary(_name, _onnx, is_real=False)
for _name in "Erf Exp Log Mish Sigmoid Sqrt".split():
    _unary(_name, _name)
for _name in "Sin Cos Tan Sinh Cosh Tanh Asin Acos Atan Asinh Acosh Atanh".split():
    _unary(_name, _name)
_unary("HSigmoid", "HardSigmoid", alpha=1 / 6, beta=0.5)
_unary("HSwish", "HardSwish")
_unary("SoftPlus", "Softplus")
_unary("SoftSign", "Softsign")


@rule("LogicalNot")
def logical_not(b: Builder, x: Tensor) -> Tensor:
    """Numbers give 0 or 1 of their own type."""
    return b.Not(x.cast(dtypes.BOOL)).cast(x.dtype)


@rule("IsInf")
def is_inf(
    b: Builder, x: Tensor, *, detect_negative: bool = True, detect_positive: bool = True
) -> Tensor:
    return b.IsInf(widen(x), detect_negative=detect_negative, detect_positive=detect_positive)


@rule("IsFinite")
def is_finite(b: Builder, x: Tensor) -> Tensor:
    return tf(b, "IsFinite", x)


@rule("Round")
def round_(b: Builder, x: Tensor, *, mode: str = "half_to_even") -> Tensor:
    to_even = choice("mode", mode, {"half_to_even": True, "half_away_from_zero": False})
    if to_even or not dtypes.is_float(x.dtype):
        return x.round()
    return b.map(rounded, widen(x)).cast(x.dtype)


@rule("Clamp")
def clamp(b: Builder, x: Tensor, *, min: float, max: float) -> Tensor:
    b.check(min <= max, "min must not exceed max, but they are {} and {}", min, max)
    if dtypes.is_float(x.dtype):
        return b.Clip(x, min, max)
    lowest, highest = dtypes.integer_range(x.dtype)
    low = lowest if min <= lowest else highest if min >= highest else -int(-min // 1)
    high = lowest if max <= lowest else highest if max >= highest else int(max // 1)
    return b.clamp(x, low, high)


@rule("Elu")
def elu(b: Builder, x: Tensor, *, alpha: float = 1.0) -> Tensor:
    return b.Elu(x, alpha=alpha)


@rule("Selu")
def selu(b: Builder, x: Tensor, alpha: Tensor, scale: Tensor) -> Tensor:
    return scale.item() * b.select(x > 0, x, alpha.item() * x.expm1())


@rule("HardSigmoid")
def hard_sigmoid(b: Builder, x: Tensor, alpha: Tensor, beta: Tensor) -> Tensor:
    return b.clamp(x * alpha.item() + beta.item(), 0, 1)


@rule("Swish")
def swish(b: Builder, x: Tensor, beta: Tensor | None = None) -> Tensor:
    return b.Mul(x, b.Sigmoid(x if beta is None else b.Mul(x, beta.item())))


@rule("Gelu")
def gelu(b: Builder, x: Tensor, *, approximation_mode: str = "erf") -> Tensor:
    approximate = choice("approximation_mode", approximation_mode, {"erf": "none", "tanh": "tanh"})
    return b.Gelu(x, approximate=approximate)


@rule("PReLU", specializes="whether a vector of slopes is as long as axis 1")
def prelu(b: Builder, x: Tensor, slope: Tensor) -> Tensor:
    """A vector with one slope for each channel runs along axis 1; all else broadcasts as usual."""
    if slope.rank == 1 and x.rank > 2 and not b.knows(slope.size == 1):
        channels = slope.size == x.shape[1]
        if b.assume(channels, "there is a slope for each channel") or b.value(channels):
            slope = b.reshape(slope, [slope.size, *[1] * (x.rank - 2)])
    return b.PRelu(x, slope)


def _power_of_two(b: Builder, x: Expr) -> Expr:
    """The nearest float8e8m0, ties to an even code. All but NaN saturates."""
    bits = x.bitcast(I32)
    code = (bits + (0x3FFFFF + ((bits >> 23) & 1))) >> 23
    code = b.select(x.isnan(), 255, b.select(bits < 0, 0, b.minimum(code, 254)))
    return code.cast(U8).bitcast(dtypes.named("float8e8m0"))


def _converted(b: Builder, x: Tensor, dtype: np.dtype) -> Tensor:
    if x.dtype == dtype:
        return x
    if dtypes.NAMES[dtype] == "float8e8m0":
        return b.map(lambda v: _power_of_two(b, v.cast(F32)), x)
    return b.Cast(x, to=dtypes.to_onnx(dtype), saturate=0)


@rule("Convert")
def convert(b: Builder, x: Tensor, *, destination_type: Attribute) -> Tensor:
    return _converted(b, x, dtype_of(destination_type))


@rule("ConvertLike")
def convert_like(b: Builder, x: Tensor, like: Tensor) -> Tensor:
    return _converted(b, x, like.dtype)
