"""Optimizers. Each takes a rate, a step count, then tensors, their gradients and their states."""

from collections.abc import Callable, Sequence

from lowerline.lowering.builder import Builder, Expr, Tensor
from lowerline.lowering.rules.common.arguments import one_of
from lowerline.lowering.rules.registry import rule
from lowerline.support.dtypes import F64
from lowerline.support.errors import ModelError

TRAINING = "ai.onnx.preview.training"


def _optimize(
    inputs: Sequence[Tensor], states: int, decay: float, update: Callable[..., Sequence[Tensor]]
) -> list[Tensor]:
    """`update(x, gradient, *state)` gives the new `x` and state, which are then listed by kind."""
    count, rest = divmod(len(inputs), states + 2)
    if rest or not count:
        raise ModelError(f"expected {states + 2} inputs for each tensor, not {len(inputs)} in all")
    groups = (inputs[k::count] for k in range(count))
    updated = [update(x, decay * x + gradient, *state) for x, gradient, *state in groups]
    return [x for kind in zip(*updated) for x in kind]


def _real(b: Builder, x: Tensor) -> Expr:
    return b.cast(x.item(), F64)


@rule("Adagrad", domain=TRAINING)
def adagrad(
    b: Builder,
    rate: Tensor,
    step: Tensor,
    *inputs: Tensor,
    decay_factor: float = 0.0,
    epsilon: float = 1e-6,
    norm_coefficient: float = 0.0,
) -> list[Tensor]:
    r = _real(b, rate) / (1 + _real(b, step) * decay_factor)

    def update(x: Tensor, g: Tensor, h: Tensor) -> list[Tensor]:
        h = h + g * g
        return [x - r.cast(x.dtype) * g / (h.sqrt() + epsilon), h]

    return _optimize(inputs, 1, norm_coefficient, update)


@rule("Adam", domain=TRAINING)
def adam(
    b: Builder,
    rate: Tensor,
    step: Tensor,
    *inputs: Tensor,
    alpha: float = 0.9,
    beta: float = 0.999,
    epsilon: float = 1e-6,
    norm_coefficient: float = 0.0,
    norm_coefficient_post: float = 0.0,
) -> list[Tensor]:
    t = _real(b, step)
    r = _real(b, rate) * b.select(t > 0, (1 - beta**t).sqrt() / (1 - alpha**t), 1)

    def update(x: Tensor, g: Tensor, v: Tensor, h: Tensor) -> list[Tensor]:
        v, h = alpha * v + (1 - alpha) * g, beta * h + (1 - beta) * g * g
        moved = x - r.cast(x.dtype) * v / (h.sqrt() + epsilon)
        return [(1 - norm_coefficient_post) * moved, v, h]

    return _optimize(inputs, 2, norm_coefficient, update)


@rule("Momentum", domain=TRAINING)
def momentum(
    b: Builder,
    rate: Tensor,
    step: Tensor,
    *inputs: Tensor,
    alpha: float,
    beta: float,
    mode: str,
    norm_coefficient: float,
) -> list[Tensor]:
    one_of("mode", mode, "standard", "nesterov")
    r, share = _real(b, rate), b.select(_real(b, step) > 0, b.literal(beta, F64), 1)

    def update(x: Tensor, g: Tensor, v: Tensor) -> list[Tensor]:
        v = alpha * v + share.cast(x.dtype) * g
        return [x - r.cast(x.dtype) * (v if mode == "standard" else g + alpha * v), v]

    return _optimize(inputs, 1, norm_coefficient, update)
