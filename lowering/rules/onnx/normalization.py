"""Softmax and normalizations."""

from lowerline.lowering.builder import Builder, Tensor
from lowerline.lowering.registry import rule
from lowerline.support import dtypes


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
