"""Softmax and normalizations."""

from lowerline.lowering.builder import Builder, Tensor
from lowerline.lowering.registry import rule
from lowerline.support import dtypes


def softmax_axes(b: Builder, x: Tensor, axis: int | None) -> list[int]:
    """Before opset 13, all axes from `axis` on count as one."""
    if b.opset >= 13:
        return [x.axis(-1 if axis is None else axis)]
    return list(range(x.axis(min(1, x.rank - 1) if axis is None else axis), x.rank))


@rule("Softmax")
def softmax(b: Builder, x: Tensor, *, axis: int | None = None) -> Tensor:
    axes, wide = softmax_axes(b, x, axis), x.cast(dtypes.widened(x.dtype))
    e = b.map(lambda v, top: (v - top).exp(), wide, b.max(wide, axes, keepdims=True))
    return b.map(lambda v, s: (v * s).cast(x.dtype), e, 1 / b.sum(e, axes, keepdims=True))


@rule("LayerNormalization")
def layer_normalization(
    b: Builder,
    x: Tensor,
    scale: Tensor,
    bias: Tensor | None = None,
    *,
    axis: int = -1,
    epsilon: float = 1e-5,
    stash_type: int = 1,
) -> tuple[Tensor, Tensor, Tensor]:
    axes, wide = range(x.axis(axis), x.rank), x.cast(dtypes.widened(x.dtype))
    mean = b.mean(wide, axes, keepdims=True)
    variance = b.mean(b.map(lambda v, m: (v - m) ** 2, wide, mean), axes, keepdims=True)
    inverse = b.map(lambda v: 1 / (v + epsilon).sqrt(), variance)
    y = b.map(lambda v, m, r, s: (v - m) * r * s.cast(v.dtype), wide, mean, inverse, scale)
    y = y if bias is None else y + bias.cast(y.dtype)
    stash = dtypes.from_onnx(stash_type)
    return y.cast(x.dtype), mean.cast(stash), inverse.cast(stash)
