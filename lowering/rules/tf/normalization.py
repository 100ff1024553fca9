"""Softmax, its losses, and normalizations."""

from lowerline.lowering.builder import Builder, Tensor
from lowerline.lowering.rules.tf.common import (
    cast,
    from_onnx_layout,
    of_rank,
    rule,
    same_shape,
    to_onnx_layout,
)


@rule("Softmax")
def softmax(b: Builder, x: Tensor) -> Tensor:
    return b.Softmax(x, axis=-1)


@rule("LogSoftmax")
def log_softmax(b: Builder, x: Tensor) -> Tensor:
    return b.LogSoftmax(x, axis=-1)


@rule("SoftmaxCrossEntropyWithLogits")
def cross_entropy(b: Builder, logits: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
    loss = b.ReduceSum(b.Mul(labels, b.Neg(log_softmax(b, logits))), [-1], keepdims=0)
    return loss, b.Sub(softmax(b, logits), labels)


@rule("SparseSoftmaxCrossEntropyWithLogits")
def sparse_cross_entropy(b: Builder, logits: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
    rows, classes = of_rank(logits, 2, "the logits").shape
    same_shape(b, labels.shape, [rows], "the numbers of labels and of rows")
    b.check_range(labels, 0, classes)
    logs = log_softmax(b, logits)
    hot = b.compute(logits.shape, lambda n, c: labels[n].cast(c.dtype) == c, logits.dtype)
    return b.compute([rows], lambda n: -logs[n, labels[n]]), b.Sub(softmax(b, logits), hot)


@rule("FusedBatchNorm", "FusedBatchNormV2", "FusedBatchNormV3")
def fused_batch_norm(
    b: Builder,
    x: Tensor,
    scale: Tensor,
    offset: Tensor,
    mean: Tensor,
    variance: Tensor,
    *,
    epsilon: float = 1e-4,
    exponential_avg_factor: float = 1.0,
    data_format: str = "NHWC",
    is_training: bool = True,
) -> list[Tensor]:
    x = to_onnx_layout(b, x, data_format)
    used = reported = [mean, variance]
    if is_training:
        wide, axes = cast(b, x, scale.dtype), [0, *range(2, x.rank)]
        centre = b.ReduceMean(wide, axes)
        deviation = b.Sub(wide, centre)
        used = [
            b.Squeeze(centre, axes),
            b.ReduceMean(b.Mul(deviation, deviation), axes, keepdims=0),
        ]
        count = b.cast(b.product(x.shape[axis] for axis in axes), scale.dtype)
        reported = [used[0], used[1] * (count / b.maximum(count - 1, 1))]
        if (share := exponential_avg_factor) != 1:
            pairs = zip((mean, variance), reported)
            reported = [(1 - share) * old + share * new for old, new in pairs]
    y = b.BatchNormalization(x, scale, offset, *used, epsilon=epsilon)
    return [from_onnx_layout(b, y, data_format), *reported, *used, b.constant(0, scale.dtype)]


@rule("LRN")
def lrn(
    b: Builder,
    x: Tensor,
    *,
    depth_radius: int = 5,
    bias: float = 1.0,
    alpha: float = 1.0,
    beta: float = 0.5,
) -> Tensor:
    """ONNX divides alpha by the window's size."""
    size, x = 2 * depth_radius + 1, to_onnx_layout(b, x, "NHWC")
    return from_onnx_layout(
        b, b.LRN(x, size=size, alpha=alpha * size, beta=beta, bias=bias), "NHWC"
    )
