"""Activation functions."""

import math

from lowerline.lowering.builder import Builder, Expr, Tensor
from lowerline.lowering.registry import rule


@rule("Relu")
def relu(b: Builder, x: Tensor) -> Tensor:
    return b.maximum(x, 0)


@rule("LeakyRelu")
def leaky_relu(b: Builder, x: Tensor, *, alpha: float = 0.01) -> Tensor:
    return b.map(lambda v: b.select(v < 0, alpha * v, v), x)


@rule("Sigmoid")
def sigmoid(b: Builder, x: Tensor) -> Tensor:
    return b.map(lambda v: 1 / (1 + (-v).exp()), x)


@rule("Gelu")
def gelu(b: Builder, x: Tensor, *, approximate: str = "none") -> Tensor:
    def step(v: Expr) -> Expr:
        if approximate == "tanh":
            return (math.sqrt(2 / math.pi) * (v + 0.044715 * v**3)).tanh()
        return (v * math.sqrt(0.5)).erf()

    return b.map(lambda v: 0.5 * v * (1 + step(v)), x)
