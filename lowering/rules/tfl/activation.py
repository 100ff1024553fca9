"""Activations and normalizations."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from lowerline.lowering.builder import Builder, Expr, Tensor
from lowerline.lowering.rules.common.composing import like_onnx
from lowerline.lowering.rules.common.fixed_point import halved, multiplier, scaled, shortened
from lowerline.lowering.rules.tfl.builtin import like_tf, on_reals, quantized
from lowerline.lowering.rules.tfl.quantization import (
    RANGES,
    Output,
    Quantized,
    activate,
    ratio,
    real,
)
from lowerline.lowering.rules.tfl.tables import interpolation, tabulated
from lowerline.support.dtypes import I16, I32, integer_range

_SMALLEST_NORM = 1e-6

on_reals("ELU")(like_onnx("Elu"))
on_reals("LOGISTIC")(like_onnx("Sigmoid"))
on_reals("TANH")(like_onnx("Tanh"))
on_reals("LOCAL_RESPONSE_NORMALIZATION")(like_tf("LRN", radius="depth_radius"))


def _integer_clamp(b: Builder, x: Quantized, *, activation: str, out: Output) -> Tensor:
    factor = multiplier(b, ratio(x.scale, out.scale))
    return replace(out, activation=activation).requantized(b.map(x.centered, x.codes), factor)


for _name in RANGES.keys() - {"NONE"}:
    _integer = partial(_integer_clamp, activation=_name)
    on_reals(_name, integer=_integer)(partial(activate, activation=_name))


def _leak(b: Builder, x: Quantized, slopes: Any, scale: Any, out: Output) -> Tensor:
    """Negative values are multiplied by the int32 `slopes`, whose steps are of size `scale`."""
    above, below = (multiplier(b, ratio(x.scale, step, out.scale)) for step in (1, abs(scale)))

    def code(v: Expr, slope: Any) -> Expr:
        v = x.centered(v)
        leaked = scaled(v * slope, *below)
        return out.code(b.select(v >= 0, scaled(v, *above), -leaked if scale < 0 else leaked))

    return b.map(code, x.codes, slopes)


def _integer_prelu(b: Builder, x: Quantized, alpha: Quantized, *, out: Output) -> Tensor:
    if quantized(alpha).encoding.scale.size > 1:  # as in Circle
        return out.from_real(prelu(b, real(b, x), real(b, alpha)))
    return _leak(b, x, b.map(alpha.centered, alpha.codes), alpha.scale, out)


@on_reals("PRELU", integer=_integer_prelu)
def prelu(b: Builder, x: Tensor, alpha: Tensor) -> Tensor:
    """Unlike in ONNX, `x` may broadcast too."""
    return b.PRelu(b.broadcast_to(x, b.broadcast_shapes(x.shape, alpha.shape)), alpha)


@on_reals("LEAKY_RELU", integer=lambda b, x, *, out, alpha=0.0: _leak(b, x, 1, alpha, out))
def leaky_relu(b: Builder, x: Tensor, *, alpha: float = 0.0) -> Tensor:
    return b.LeakyRelu(x, alpha=alpha)


def _integer_hard_swish(b: Builder, x: Quantized, *, out: Output) -> Tensor:
    """In 16-bit fractions: the value times a gate, which rises from 0 at -3 to 1 at 3."""
    if x.codes.dtype.itemsize > 1:
        return out.from_real(b.HardSwish(real(b, x)))
    step, one = x.scale / 128, 1 << 15
    to_output, to_gate = multiplier(b, step / out.scale), multiplier(b, step / (3 / one))

    def times(v: Expr, mantissa: int) -> Expr:
        return (v * shortened(mantissa).cast(I32) + one // 2) >> 15

    def doubled(v: Expr, count: int) -> Expr:
        return b.clamp(v << min(count, 16), *integer_range(I16))

    def code(v: Expr) -> Expr:
        fine, last = x.centered(v) << 7, min(to_gate.left, 1)
        gate = doubled(times(doubled(fine, to_gate.left - last), to_gate.mantissa), last)
        gate = (halved(gate, to_gate.right) + one) >> 1
        gated = gate * times(fine, to_output.mantissa) / one
        return out.code(halved(gated << to_output.left, to_output.right))

    return b.map(code, x.codes)


on_reals("HARD_SWISH", integer=_integer_hard_swish)(like_onnx("HardSwish"))


def _gelu(b: Builder, x: Tensor, *, approximate: bool = False) -> Tensor:
    return b.Gelu(x, approximate="tanh" if approximate else "none")


on_reals("GELU", integer=tabulated(_gelu))(_gelu)


def _softmax(b: Builder, x: Tensor, *, beta: float = 1.0) -> Tensor:
    return b.Softmax(x if beta == 1 else b.Mul(x, beta))


def _gaps(b: Builder, x: Quantized) -> Tensor:
    """Each code less the largest of its row."""
    return x.codes.cast(I32) - b.max(x.codes, -1, keepdims=True).cast(I32)


def _integer_softmax(b: Builder, x: Quantized, *, out: Output, beta: float = 1.0) -> Tensor:
    """For int16, both the exponentials and the reciprocal of their sum come from tables."""
    if x.codes.dtype != I16 or out.encoding.dtype != I16:
        return out.from_real(_softmax(b, real(b, x), beta=beta))
    factor = multiplier(b, ratio(x.scale, beta, 10 / 65535))
    exp = interpolation(b, b.Exp, 10 / 65535, 32767, 2 / 65535)
    reciprocal = interpolation(b, lambda v: 1 / (1 + v), 1 / 65535, -32768, 2 / 65535)
    terms = b.map(lambda gap: exp(scaled(gap, *factor) + 32767), _gaps(b, x))

    def top_bit(total: Expr) -> Any:
        return sum((total >= 1 << k).cast(I32) for k in range(1, 31))

    def inverse(total: Expr, top: Expr) -> Expr:
        return reciprocal((((total << 30 - top) + (1 << 13)) >> 14) - (3 << 15))

    def code(term: Expr, inverse: Expr, top: Expr) -> Expr:
        return b.clamp((term * inverse + (1 << top >> 1)) >> top, 0, 32767).cast(I16)

    totals = b.sum(terms, -1, keepdims=True)
    tops = b.map(top_bit, totals)
    return b.map(code, terms, b.map(inverse, totals, tops), tops)


on_reals("SOFTMAX", integer=_integer_softmax)(_softmax)


def _integer_log_softmax(b: Builder, x: Quantized, *, out: Output) -> Tensor:
    """A value too far below the largest for LiteRT's five integer bits gets the lowest code."""
    y = out.from_real(b.LogSoftmax(real(b, x)))
    if x.codes.dtype.itemsize > 1:
        return y
    reach = min(int(31 / 2.0 ** np.frexp(x.scale)[1]), 255)
    return b.select(_gaps(b, x) < -reach, integer_range(y.dtype)[0], y)


on_reals("LOG_SOFTMAX", integer=_integer_log_softmax)(like_onnx("LogSoftmax"))


@on_reals("L2_NORMALIZATION")
def l2_normalization(b: Builder, x: Tensor) -> Tensor:
    return b.Div(x, b.Max(b.ReduceL2(x, [-1]), _SMALLEST_NORM))


@on_reals("INSTANCE_NORM")
def instance_norm(
    b: Builder, x: Tensor, gamma: Tensor, beta: Tensor, *, epsilon: float = 0.0
) -> Tensor:
    """Circle's. Images have their channels last, but sequences have them second."""
    first = x if x.rank == 3 else b.move_axis(x, -1, 1)
    gamma, beta = (b.broadcast_to(b.Reshape(z, [-1]), first.shape[1:2]) for z in (gamma, beta))
    y = b.InstanceNormalization(first, gamma, beta, epsilon=epsilon)
    return y if x.rank == 3 else b.move_axis(y, 1, -1)


@on_reals("RMS_NORM")
def rms_norm(b: Builder, x: Tensor, gamma: Tensor, *, epsilon: float = 0.0) -> Tensor:
    """Circle's."""
    return b.RMSNormalization(x, gamma, epsilon=epsilon)
