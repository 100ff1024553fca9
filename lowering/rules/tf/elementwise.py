"""Functions of one element, and conversions."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from lowerline.lowering.builder import Builder, Expr, Tensor
from lowerline.lowering.rules.common.arguments import shaped
from lowerline.lowering.rules.common.composing import Type, as_dtype, cast, like_onnx
from lowerline.lowering.rules.tf.common import rule
from lowerline.support import dtypes
from lowerline.support.dtypes import F32, F64, U32
from lowerline.support.errors import ModelError

_AS_IN_ONNX = (
    "Abs Acos Acosh Asin Asinh Atan Atanh Ceil Cos Cosh Elu Erf Exp Floor IsInf Log Neg Reciprocal "
    "Relu Round Sigmoid Sin Sinh Softplus Softsign Sqrt Tan Tanh"
)
_RENAMED = {
    "Inv": "Reciprocal",
    "Invert": "BitwiseNot",
    "IsNan": "IsNaN",
    "LogicalNot": "Not",
    "Rint": "Round",
}


def _unary(name: str, function: Callable[[Builder, Tensor], Tensor]) -> None:
    rule(name)(function)


for _name in (*_AS_IN_ONNX.split(), *_RENAMED):
    rule(_name)(like_onnx(_RENAMED.get(_name, _name)))
_unary("Square", lambda b, x: b.Mul(x, x))
_unary("Sign", lambda b, x: b.Add(b.Sign(x), b.constant(0, x.dtype)))  # -0 + 0 is 0
_unary("Selu", lambda b, x: b.Selu(x, alpha=1.6732632423543772, gamma=1.0507009873554805))
_unary("Rsqrt", lambda b, x: b.Reciprocal(b.Sqrt(x)))
_unary("Relu6", lambda b, x: b.Clip(x, b.constant(0, x.dtype), b.constant(6, x.dtype)))
_unary("Expm1", lambda b, x: x.expm1())
_unary("Log1p", lambda b, x: x.log1p())
_unary("IsFinite", lambda b, x: b.Less(b.Abs(x), math.inf))


@rule("LeakyRelu")
def leaky_relu(b: Builder, x: Tensor, *, alpha: float = 0.2) -> Tensor:
    """A zero is scaled too, which shows in its sign."""
    return b.LeakyRelu(x, alpha=alpha) if alpha >= 0 else b.select(x > 0, x, x * alpha)


@rule("Erfc")
def erfc(b: Builder, x: Tensor) -> Tensor:
    """Where 1 - erf(x) would cancel, a continued fraction takes over."""
    start, terms = (2.5, 24) if x.dtype == F64 else (1.8, 5)

    def element(v: Expr) -> Expr:
        v = v.cast(dtypes.widened(x.dtype))
        far = b.minimum(v, 30)
        base = 2 * far * far + 1
        fraction = base + 4 * terms
        for n in range(terms, 0, -1):
            fraction = base + 4 * (n - 1) - (2 * n - 1) * 2 * n / fraction
        tail = 2 / math.sqrt(math.pi) * far * (-far * far).exp() / fraction
        return b.select(v > start, tail, 1 - v.erf()).cast(x.dtype)

    return b.map(element, x)


@rule("Cast")
def cast_(b: Builder, x: Tensor, *, DstT: Type, Truncate: bool = False) -> Tensor:
    target = as_dtype(DstT)
    x = x if dtypes.is_complex(target) else b.real(x)
    truncates = x.dtype == F32 or (x.dtype == F64 and dtypes.NAMES[target] != "bfloat16")
    if Truncate and truncates and dtypes.is_float(target):
        dropped = max(dtypes.info(x.dtype).nmant - dtypes.info(target).nmant, 0)
        bits = x.bitcast(U32 if x.dtype == F32 else dtypes.U64) >> dropped << dropped
        x = b.select(x.isnan(), x, bits.bitcast(x.dtype))
    if dtypes.is_float(target) and target.itemsize < 4 <= x.dtype.itemsize:
        x = cast(b, x, F32)  # so TensorFlow rounds twice
    return cast(b, x, target)


@rule("Bitcast")
def bitcast(b: Builder, x: Tensor, *, type: Type) -> Tensor:
    """Between types of different sizes, the last axis holds the parts, least significant first."""
    target = as_dtype(type)
    if dtypes.STRING in (x.dtype, target):
        raise ModelError("strings have no bits to cast")
    old, new = x.dtype.itemsize, target.itemsize
    if old == new:
        return x.bitcast(target)
    if x.dtype == dtypes.C128:
        parts = bitcast(b, b.interleaved(x), type=target)
        return b.reshape(parts, [*x.shape, old // new])
    if target == dtypes.C128:
        shaped(b, x, [*x.shape[:-1], new // old], "the input")
        halves = x if old == 8 else b.reshape(x, [*x.shape[:-1], 2, 8 // old])
        return b.deinterleaved(bitcast(b, halves, type=F64))
    source, result = x.bitcast(np.dtype(f"u{old}")), np.dtype(f"u{new}")
    if old > new:

        def part(*i: Expr) -> Expr:
            return (source[i[:-1]] >> (8 * new * i[-1]).cast(source.dtype)).cast(result)

        return b.compute([*x.shape, old // new], part).bitcast(target)
    message = "the last size of {} must be {}"
    b.check(x.rank > 0 and x.shape[-1] == new // old, message, x.shape, new // old)

    def whole(*i: Expr) -> Any:
        return sum(source[*i, k].cast(result) << 8 * old * k for k in range(new // old))

    return b.compute(x.shape[:-1], whole).bitcast(target)


@rule("CheckNumerics", "CheckNumericsV2")
def check_numerics(b: Builder, x: Tensor, *, message: str = "") -> Tensor:
    b.check(b.min(abs(x) < math.inf).item(), "{}: the tensor has NaN or infinite values", message)
    return x
