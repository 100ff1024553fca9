"""ONNX Runtime's convolutions, poolings and group normalizations."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from lowerline.lowering.builder import Builder, Tensor
from lowerline.lowering.rules.common.arguments import check_flags, counted, one_of, shaped, widen
from lowerline.lowering.rules.onnx.microsoft.fused import MICROSOFT
from lowerline.lowering.rules.registry import rule

_PARAMETERS = {
    **dict.fromkeys(("", "Relu", "Sigmoid", "Silu", "Tanh", "HardSwish"), ()),
    "LeakyRelu": ("alpha",),
    "HardSigmoid": ("alpha", "beta"),
    "Clip": ("min", "max"),
}
"""Of each activation of a convolution."""


def in_layout(
    b: Builder, x: Tensor, channels_last: int, function: Callable[[Tensor], Tensor]
) -> Tensor:
    """Apply a function that takes and gives the channels on axis 1."""
    return b.move_axis(function(b.move_axis(x, -1, 1)), 1, -1) if channels_last else function(x)


@rule("FusedConv", domain=MICROSOFT)
def fused_conv(
    b: Builder,
    x: Tensor,
    w: Tensor,
    bias: Tensor | None = None,
    residual: Tensor | None = None,
    *,
    activation: str = "",
    activation_params: Sequence[float] = (),
    **attributes: Any,
) -> Tensor:
    names = _PARAMETERS[one_of("activation", activation, *_PARAMETERS)]
    y = b.Conv(x, w, bias, **attributes)
    if residual is not None:
        shaped(b, residual, y.shape, "the residual")
        y += residual
    if names:
        counted("activation_params", activation_params, len(names))
    if activation == "Clip":
        return b.Clip(y, *map(float, activation_params))
    op = "Swish" if activation == "Silu" else activation or "Identity"
    return getattr(b, op)(y, **dict(zip(names, activation_params)))


@rule("NhwcConv", "NhwcFusedConv", domain=MICROSOFT)
def nhwc_conv(
    b: Builder,
    x: Tensor,
    w: Tensor,
    bias: Tensor | None = None,
    residual: Tensor | None = None,
    **attributes: Any,
) -> Tensor:
    residual = None if residual is None else b.move_axis(residual, -1, 1)
    w = b.move_axis(w, -1, 1)
    return in_layout(b, x, True, lambda z: fused_conv(b, z, w, bias, residual, **attributes))


@rule("NhwcMaxPool", domain=MICROSOFT)
def nhwc_max_pool(b: Builder, x: Tensor, **attributes: Any) -> Tensor:
    return in_layout(b, x, True, partial(b.MaxPool, **attributes))


@rule("ConvTransposeWithDynamicPads", domain=MICROSOFT, specializes="the pads")
def conv_transpose_with_dynamic_pads(
    b: Builder,
    x: Tensor,
    w: Tensor,
    pads: Tensor | None = None,
    bias: Tensor | None = None,
    **attributes: Any,
) -> Tensor:
    return b.ConvTranspose(
        x, w, bias, **attributes | ({} if pads is None else {"pads": b.ints(pads)})
    )


@rule("GroupNorm", domain=MICROSOFT)
def group_norm(
    b: Builder,
    x: Tensor,
    gamma: Tensor,
    beta: Tensor,
    *,
    groups: int,
    activation: int,
    channels_last: int = 1,
    epsilon: float = 1e-5,
) -> Tensor:
    def normalized(z: Tensor) -> Tensor:
        return b.GroupNormalization(
            z, widen(gamma), widen(beta), num_groups=groups, epsilon=epsilon
        )

    check_flags(activation=activation)
    y = in_layout(b, widen(x), channels_last, normalized)
    return (b.Swish(y) if activation else y).cast(x.dtype)


@rule("SkipGroupNorm", domain=MICROSOFT)
def skip_group_norm(
    b: Builder,
    x: Tensor,
    gamma: Tensor,
    beta: Tensor,
    skip: Tensor,
    bias: Tensor | None = None,
    *,
    channels_last: int = 1,
    **attributes: Any,
) -> tuple[Tensor, Tensor]:
    def spread(z: Tensor) -> Tensor:
        """What has no axes for the pixels is the same for all."""
        if z.rank > 2:
            return b.broadcast_to(z, x.shape)
        batch, channels = (1, 1, *z.shape)[-2:]
        shape = [batch, 1, 1, channels] if channels_last else [batch, channels, 1, 1]
        return b.broadcast_to(b.view(z, shape), x.shape)

    total = x + spread(skip) if bias is None else x + spread(skip) + spread(bias)
    return group_norm(b, total, gamma, beta, channels_last=channels_last, **attributes), total
