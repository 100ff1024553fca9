"""Elementwise arithmetic and logic."""

import operator
from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import numpy as np

from lowerline.lowering.builder import Builder, Expr, Tensor
from lowerline.lowering.rules.common.arguments import shaped
from lowerline.lowering.rules.common.composing import like_onnx
from lowerline.lowering.rules.common.fixed_point import halved, multiplier, scaled_steps
from lowerline.lowering.rules.tfl.builtin import builtin, like_tf, on_codes, on_reals, quantized
from lowerline.lowering.rules.tfl.quantization import Operand, Output, Quantized, ratio, real
from lowerline.lowering.rules.tfl.tables import tabulated
from lowerline.support.dtypes import I16, I32, integer_range

_AS_ONNX = {
    "BITWISE_XOR": "BitwiseXor",
    "CEIL": "Ceil",
    "COS": "Cos",
    "FLOOR": "Floor",
    "LOGICAL_AND": "And",
    "LOGICAL_NOT": "Not",
    "LOGICAL_OR": "Or",
    "POW": "Pow",
    "ROUND": "Round",
    "SIGN": "Sign",
    "SIN": "Sin",
}
_AS_TF = {
    "ATAN2": "Atan2",
    "BUCKETIZE": "Bucketize",
    "RIGHT_SHIFT": "RightShift",
    "SQUARE": "Square",
    "ZEROS_LIKE": "ZerosLike",
}
for _ours, _theirs in _AS_ONNX.items():
    on_reals(_ours)(like_onnx(_theirs))
for _ours, _theirs in _AS_TF.items():
    on_reals(_ours)(like_tf(_theirs))
# These kernels have no quantized form, and take codes for plain integers.
on_codes("NEG")(like_onnx("Neg"))
on_codes("FLOOR_DIV")(like_tf("FloorDiv"))
on_codes("FLOOR_MOD")(like_tf("FloorMod"))


def _on_positives(name: str, limit: int, b: Builder, x: Quantized, *, out: Output) -> Tensor:
    """Other numbers give the lowest code or the highest, as `limit` is 0 or 1."""
    code = integer_range(out.encoding.dtype)[limit]
    end = float(np.float32(code - out.encoding.zero) * out.scale)
    rule = tabulated(lambda b, v: b.select(v > 0, like_tf(name)(b, v), end))
    return rule(b, x, out=out)


def _integer_sqrt(b: Builder, x: Quantized, *, out: Output) -> Tensor:
    """The root is rounded down."""
    most = float(1 << 30)
    steps = b.Sqrt(b.Relu(real(b, x))) / out.scale.item()
    return b.map(lambda v: out.code(b.minimum(v, most).cast(I32)), steps)


on_reals("EXP", integer=tabulated(like_onnx("Exp")))(like_onnx("Exp"))
on_reals("LOG", integer=partial(_on_positives, "Log", 0))(like_onnx("Log"))
on_reals("RSQRT", integer=partial(_on_positives, "Rsqrt", 1))(like_tf("Rsqrt"))
on_reals("SQRT", integer=_integer_sqrt)(like_onnx("Sqrt"))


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
        pair = scaled_steps(x.centered(u), shift, first), scaled_steps(y.centered(v), shift, second)
        return out.scaled_code(combine(*pair), *last)

    return b.map(code, x.codes, y.codes)


def _shifts(x: Quantized, y: Quantized, out: Output) -> list[int] | None:
    """How often to halve each for the output's scale, if all are powers of two and one has it."""
    powers = np.log2([x.scale, y.scale, out.scale])
    shifts = (powers[2].round() - powers[:2].round()).astype(int)
    fits = (abs(powers - powers.round()) < 1e-3).all() and shifts.min() == 0 and shifts.max() < 32
    return shifts.tolist() if fits else None


def _integer_sum(
    combine: Callable[[Expr, Expr], Expr],
    b: Builder,
    x: Quantized,
    y: Quantized,
    *,
    out: Output,
    pot_scale_int16: bool = False,
) -> Tensor:
    if not (pot_scale_int16 and (shifts := _shifts(x, quantized(y), out))):
        return _on_common_scale(combine, 1, b, x, y, out=out)

    def code(u: Expr, v: Expr) -> Expr:
        return out.code(combine(halved(x.centered(u), shifts[0]), halved(y.centered(v), shifts[1])))

    return b.map(code, x.codes, y.codes)


@on_reals("ADD", integer=partial(_integer_sum, operator.add), clips=True)
def add(b: Builder, x: Tensor, y: Tensor, **_: Any) -> Tensor:
    return b.Add(x, y)


@on_reals("SUB", integer=partial(_integer_sum, operator.sub), clips=True)
def subtract(b: Builder, x: Tensor, y: Tensor, **_: Any) -> Tensor:
    return b.Sub(x, y)


@builtin("ADD_N")
def add_n(b: Builder, *inputs: Operand, out: Output) -> Tensor:
    """Each partial sum is clipped."""
    first, *rest = (real(b, x) for x in inputs)
    for x in rest:
        shaped(b, x, first.shape, "each input")
    plain = Output(b, "NONE", None)
    return out.from_real(reduce(lambda x, y: plain.clipped(b.Add(x, y)), rest, first))


@on_reals("DIV", clips=True)
def divide(b: Builder, x: Tensor, y: Tensor) -> Tensor:
    """The one quotient that does not fit an int32 saturates."""
    if x.dtype != I32 or (y.array is not None and (y.array != -1).all()):
        return b.Div(x, y)
    low, high = integer_range(I32)
    return b.select((x == low) & (y == -1), high, b.Div(x, y))


def _integer_mul(b: Builder, x: Quantized, y: Quantized, *, out: Output) -> Tensor:
    """From int16 to bytes, LiteRT takes all three for fractions, whatever their scales."""
    quantized(y)
    products = b.map(lambda u, v: x.centered(u) * y.centered(v), x.codes, y.codes)
    if x.codes.dtype == I16 and out.encoding.dtype.itemsize == 1:
        return b.map(lambda v: out.code(halved((v + (1 << 14)) >> 15, 8)), products)
    return out.requantized(products, multiplier(b, ratio(x.scale, y.scale, out.scale)))


def _integer_abs(b: Builder, x: Quantized, *, out: Output) -> Tensor:
    magnitudes = b.map(lambda v: abs(x.centered(v)), x.codes)
    return out.requantized(magnitudes, multiplier(b, ratio(x.scale, out.scale)))


on_reals("MUL", integer=_integer_mul, clips=True)(like_onnx("Mul"))
on_reals("ABS", integer=_integer_abs)(like_onnx("Abs"))
on_reals(
    "SQUARED_DIFFERENCE", integer=partial(_on_common_scale, lambda u, v: (u - v) * (u - v), 2)
)(like_tf("SquaredDifference"))
