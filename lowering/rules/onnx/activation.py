"""Activation functions."""

import math

from lowerline.lowering.builder import Builder, Expr, Tensor
from lowerline.lowering.rules.common.arguments import one_of, shaped
from lowerline.lowering.rules.registry import rule
from lowerline.support import dtypes


def _sigmoid(v: Expr) -> Expr:
    return 1 / (1 + (-v).exp())


def _softplus(b: Builder, v: Expr) -> Expr:
    """In a form whose exponential cannot overflow."""
    return b.maximum(v, 0) + (-abs(v)).exp().log1p()


def _gelu(v: Expr, approximate: str) -> Expr:
    one_of("approximate", approximate, "none", "tanh")
    if approximate == "tanh":
        return 0.5 * v * (1 + (math.sqrt(2 / math.pi) * (v + 0.044715 * v**3)).tanh())
    return 0.5 * v * (1 + (v * math.sqrt(0.5)).erf())


@rule("Relu")
def relu(b: Builder, x: Tensor) -> Tensor:
    return b.maximum(x, 0)


@rule("LeakyRelu")
def leaky_relu(b: Builder, x: Tensor, *, alpha: float = 0.01) -> Tensor:
    return b.map(lambda v: b.select(v < 0, alpha * v, v), x)


@rule("PRelu")
def prelu(b: Builder, x: Tensor, slope: Tensor) -> Tensor:
    if b.opset < 7 and slope.rank == 1 and x.rank > 2:  # one slope for each channel
        slope = b.reshape(slope, [*slope.shape, *[1] * (x.rank - 2)])
    return b.map(lambda v, s: b.select(v < 0, s * v, v), x, slope)


@rule("ThresholdedRelu")
def thresholded_relu(b: Builder, x: Tensor, *, alpha: float = 1.0) -> Tensor:
    return b.map(lambda v: b.select(v > alpha, v, 0), x)


@rule("Elu")
def elu(b: Builder, x: Tensor, *, alpha: float = 1.0) -> Tensor:
    return b.map(lambda v: b.select(v < 0, alpha * v.expm1(), v), x)


@rule("Celu")
def celu(b: Builder, x: Tensor, *, alpha: float = 1.0) -> Tensor:
    return b.map(lambda v: b.select(v < 0, alpha * (v / alpha).expm1(), v), x)


@rule("Selu")
def selu(
    b: Builder, x: Tensor, *, alpha: float | None = None, gamma: float | None = None
) -> Tensor:
    defaults = (1.6732, 1.0507) if b.opset < 6 else (1.6732631921768188, 1.0507010221481323)
    alpha = defaults[0] if alpha is None else alpha
    gamma = defaults[1] if gamma is None else gamma
    return b.map(lambda v: gamma * b.select(v < 0, alpha * v.expm1(), v), x)


@rule("Sigmoid")
def sigmoid(b: Builder, x: Tensor) -> Tensor:
    return 1 / (1 + (-x).exp()) if dtypes.is_complex(x.dtype) else b.map(_sigmoid, x)


@rule("HardSigmoid")
def hard_sigmoid(b: Builder, x: Tensor, *, alpha: float = 0.2, beta: float = 0.5) -> Tensor:
    return b.map(lambda v: b.clamp(alpha * v + beta, 0, 1), x)


@rule("Swish")
def swish(b: Builder, x: Tensor, *, alpha: float = 1.0) -> Tensor:
    return b.map(lambda v: v * _sigmoid(alpha * v), x)


@rule("HardSwish")
def hard_swish(b: Builder, x: Tensor) -> Tensor:
    return b.map(lambda v: v * b.clamp(v * (1 / 6) + 0.5, 0, 1), x)


@rule("Softplus")
def softplus(b: Builder, x: Tensor) -> Tensor:
    return b.map(lambda v: _softplus(b, v), x)


@rule("Softsign")
def softsign(b: Builder, x: Tensor) -> Tensor:
    return b.map(lambda v: v / (1 + abs(v)), x)


@rule("Mish")
def mish(b: Builder, x: Tensor) -> Tensor:
    return b.map(lambda v: v * _softplus(b, v).tanh(), x)


@rule("Gelu")
def gelu(b: Builder, x: Tensor, *, approximate: str = "none") -> Tensor:
    return b.map(_gelu, x, approximate)


@rule("Shrink")
def shrink(b: Builder, x: Tensor, *, bias: float = 0.0, lambd: float = 0.5) -> Tensor:
    real = x.dtype
    if not dtypes.is_float(x.dtype):  # the specification casts both to the input's type
        b.check(math.isfinite(bias + lambd), "bias and lambd must be finite")
        real, bias, lambd = dtypes.F64, int(bias), int(lambd)

    def element(v: Expr) -> Expr:
        above = b.select(v.cast(real) > lambd, v - bias, 0)
        return b.select(v.cast(real) < -lambd, v + bias, above)

    return b.map(element, x)


@rule("SwiGLU")
def swiglu(b: Builder, gate: Tensor, x: Tensor, *, alpha: float = 1.0) -> Tensor:
    shaped(b, x, gate.shape, "the gated input")
    return b.map(lambda g, v: g * _sigmoid(alpha * g) * v, gate, x)


@rule("GeGLU")
def geglu(b: Builder, gate: Tensor, x: Tensor, *, approximate: str = "none") -> Tensor:
    shaped(b, x, gate.shape, "the gated input")
    return b.map(lambda g, v: _gelu(g, approximate) * v, gate, x)


# ONNX has dropped these, but ONNX Runtime still runs them, and converters wrote them.


@rule("Affine")
def affine(b: Builder, x: Tensor, *, alpha: float = 1.0, beta: float = 0.0) -> Tensor:
    return b.map(lambda v: alpha * v + beta, x)


@rule("Scale")
def scaled(b: Builder, x: Tensor, *, scale: float = 1.0) -> Tensor:
    return x * scale


@rule("ScaledTanh")
def scaled_tanh(b: Builder, x: Tensor, *, alpha: float, beta: float) -> Tensor:
    return b.map(lambda v: alpha * (beta * v).tanh(), x)


@rule("ParametricSoftplus")
def parametric_softplus(b: Builder, x: Tensor, *, alpha: float, beta: float) -> Tensor:
    return b.map(lambda v: alpha * _softplus(b, beta * v), x)
