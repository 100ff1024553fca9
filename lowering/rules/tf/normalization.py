"""Softmax, its losses, and normalizations."""

from lowerline.lowering.builder import Builder, Tensor
from lowerline.lowering.rules.common.arguments import shaped
from lowerline.lowering.rules.common.composing import from_onnx_layout, to_onnx_layout
from lowerline.lowering.rules.tf.common import rule


@rule("Softmax")
def softmax(b: Builder, x: Tensor) -> Tensor:
    return b.Softmax(x, axis=-1)


@rule("LogSoftmax")
def log_softmax(b: Builder, x: Tensor) -> Tensor:
    return b.LogSoftmax(x, axis=-1)


@rule("SoftmaxCrossEntropyWithLogits")
def cross_entropy(b: Builder, logits: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
    logits = b.broadcast_to(logits, b.broadcast_shapes(logits.shape, labels.shape))
    loss = b.ReduceSum(b.Mul(labels, b.Neg(log_softmax(b, logits))), [-1], keepdims=0)
    return loss, b.Sub(softmax(b, logits), labels)


@rule("SparseSoftmaxCrossEntropyWithLogits")
def sparse_cross_entropy(b: Builder, logits: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
    rows, classes = shaped(b, logits, [None, None], "the logits")
    shaped(b, labels, [rows], "the labels")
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
    if not is_training:
        y = b.BatchNormalization(x, scale, offset, mean, variance, epsilon=epsilon)
    else:  # with no momentum, ONNX's running statistics are those of the batch
        zeros = b.full(scale.shape, 0, scale.dtype)
        options = {"epsilon": epsilon, "momentum": 0.0, "training_mode": 1}
        y, *used = b.BatchNormalization(x, scale, offset, zeros, zeros, outputs=3, **options)
        count = b.cast(b.product([x.shape[0], *x.shape[2:]]), scale.dtype)
        reported = [used[0], used[1] * (count / b.maximum(count - 1, 1))]
        if (share := exponential_avg_factor) != 1:
            for old in (mean, variance):
                shaped(b, old, scale.shape, "a running statistic")
            pairs = zip((mean, variance), reported)
            reported = [(1 - share) * old + share * new for old, new in pairs]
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
    size = 2 * depth_radius + 1
    y = b.LRN(to_onnx_layout(b, x), size=size, alpha=alpha * size, beta=beta, bias=bias)
    return from_onnx_layout(b, y)
