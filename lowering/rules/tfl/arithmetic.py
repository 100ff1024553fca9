"""Elementwise arithmetic, logic and conversions."""

import operator
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from lowerline.lowering.builder import Builder, Expr, Tensor
from lowerline.lowering.rules.tf.common import like_onnx, tf
from lowerline.lowering.rules.tfl.builtin import builtin, like_tf, on_codes, on_reals, quantized
from lowerline.lowering.rules.tfl.fixed_point import multiplier, scaled
from lowerline.lowering.rules.tfl.quantization import Operand, Output, Quantized, real
from lowerline.support.dtypes import F32, is_float
from lowerline.support.errors import ModelError

_AS_ONNX = {
    "BITWISE_XOR": "BitwiseXor",
    "CEIL": "Ceil",
    "COS": "Cos",
    "DIV": "Div",
    "EQUAL": "Equal",
    "EXP": "Exp",
    "FLOOR": "Floor",
    "GREATER": "Greater",
    "GREATER_EQUAL": "GreaterOrEqual",
    "LESS": "Less",
    "LESS_EQUAL": "LessOrEqual",
    "LOG": "Log",
    "LOGICAL_AND": "And",
    "LOGICAL_NOT": "Not",
    "LOGICAL_OR": "Or",
    "NEG": "Neg",
    "POW": "Pow",
    "ROUND": "Round",
    "SIGN": "Sign",
    "SIN": "Sin",
    "SQRT": "Sqrt",
}
_AS_TF = {
    "ADD_N": "AddN",
    "ATAN2": "Atan2",
    "BUCKETIZE": "Bucketize",
    "FAKE_QUANT": "FakeQuantWithMinMaxArgs",
    "FLOOR_DIV": "FloorDiv",
    "FLOOR_MOD": "FloorMod",
    "NOT_EQUAL": "NotEqual",
    "RIGHT_SHIFT": "RightShift",
    "RSQRT": "Rsqrt",
    "SQUARE": "Square",
    "ZEROS_LIKE": "ZerosLike",
}
for _ours, _theirs in _AS_ONNX.items():
    on_reals(_ours)(like_onnx(_theirs))
for _ours, _theirs in _AS_TF.items():
    on_reals(_ours)(like_tf(_theirs))
on_codes("MAXIMUM")(like_onnx("Max"))
on_codes("MINIMUM")(like_onnx("Min"))


def _on_common_scale(
    combine: Callable[[Expr, Expr], Expr],
    power: int,
    b: Builder,
    x: Quantized,
    y: Quantized,
    *,
    out: Output,
) -> Tensor:
    """Bring both to one scale, fine enough that their sum, to this `power`, just fits an int32."""
    quantized(y)
    headroom = (x.codes.dtype.itemsize, power)
    shift = {(1, 1): 20, (2, 1): 15, (1, 2): 7}.get(headroom, 0)
    common = 2 * max(x.scale.item(), y.scale.item())
    first, second = (multiplier(b, z.scale.item() / common) for z in (x, y))
    last = multiplier(b, (common / (1 << shift)) ** power / out.scale.item())

    def code(u: Expr, v: Expr) -> Expr:
        pair = scaled(x.centered(u) << shift, *first), scaled(y.centered(v) << shift, *second)
        return out.code(scaled(combine(*pair), *last))

    return b.map(code, x.codes, y.codes)


def _integer_mul(b: Builder, x: Quantized, y: Quantized, *, out: Output) -> Tensor:
    quantized(y)
    products = b.map(lambda u, v: x.centered(u) * y.centered(v), x.codes, y.codes)
    return out.requantized(products, multiplier(b, x.scale * y.scale / out.scale))


def _integer_abs(b: Builder, x: Quantized, *, out: Output) -> Tensor:
    magnitudes = b.map(lambda v: abs(x.centered(v)), x.codes)
    return out.requantized(magnitudes, multiplier(b, x.scale / out.scale))


on_reals("ADD", integer=partial(_on_common_scale, operator.add, 1))(like_onnx("Add"))
on_reals("SUB", integer=partial(_on_common_scale, operator.sub, 1))(like_onnx("Sub"))
on_reals("MUL", integer=_integer_mul)(like_onnx("Mul"))
on_reals("ABS", integer=_integer_abs)(like_onnx("Abs"))
on_reals(
    "SQUARED_DIFFERENCE", integer=partial(_on_common_scale, lambda u, v: (u - v) * (u - v), 2)
)(like_tf("SquaredDifference"))


@builtin("QUANTIZE")
def quantize(b: Builder, x: Operand, *, out: Output) -> Tensor:
    if out.given is None:
        raise ModelError("the output is not quantized")
    if not isinstance(x, Quantized):
        return out.from_real(x)
    factor = multiplier(b, np.float64(x.scale.item()) / out.scale.item())
    return out.requantized(b.map(x.centered, x.codes), factor)


@builtin("DEQUANTIZE")
def dequantize(b: Builder, x: Operand, *, out: Output) -> Tensor:
    if not is_float((y := real(b, x)).dtype):
        raise ModelError("the input is neither quantized nor of floats")
    return y.cast(F32)


@on_codes("DENSIFY")
def densify(b: Builder, x: Tensor) -> Tensor:
    """The importer expands sparse constants."""
    return x


@on_codes("CAST")
def cast(b: Builder, x: Tensor, *, out_type: Any) -> Tensor:
    return tf(b, "Cast", x, DstT=out_type)


@on_codes("BITCAST")
def bitcast(b: Builder, x: Tensor, *, out_type: Any) -> Tensor:
    return tf(b, "Bitcast", x, type=out_type)
