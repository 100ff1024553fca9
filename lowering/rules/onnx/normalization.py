"""Normalizations."""

from collections.abc import Sequence

from lowerline.lowering.builder import Builder, Tensor
from lowerline.lowering.rules.common.arguments import check_flags, one_of, ranked, shaped, widen
from lowerline.lowering.rules.common.normalization import local_response, mean_square, moments
from lowerline.lowering.rules.registry import rule
from lowerline.support import dtypes
from lowerline.support.dtypes import F64


def _stashed(x: Tensor, stash_type: int) -> Tensor:
    """Statistics are never taken in less than float32, nor in less than the input's type."""
    return x.cast(F64) if dtypes.from_onnx(stash_type) == F64 else widen(x)


def _inverse_root(b: Builder, variance: Tensor, epsilon: float) -> Tensor:
    return b.map(lambda v: 1 / (v + epsilon).sqrt(), variance)


def _per_channel(b: Builder, values: Tensor, x: Tensor, what: str, axes: int = 1) -> Tensor:
    """A tensor with the shape of the `axes` after the batch, made to broadcast against `x`."""
    shape = x.shape[1 : 1 + axes] or [1]
    shaped(b, values, shape, what)
    return b.view(values.cast(x.dtype), [*shape, *[1] * (x.rank - 1 - len(shape))])


def _affine(b: Builder, x: Tensor, mean: Tensor, factor: Tensor, bias: Tensor) -> Tensor:
    return b.map(lambda v, m, f, c: (v - m) * f + c, x, mean, factor, bias)


@rule("BatchNormalization")
def batch_normalization(
    b: Builder,
    x: Tensor,
    scale: Tensor,
    bias: Tensor,
    old_mean: Tensor,
    old_variance: Tensor,
    *,
    epsilon: float = 1e-5,
    momentum: float = 0.9,
    training_mode: int = 0,
    spatial: int = 1,
    is_test: int = 0,
) -> list[Tensor]:
    """Before opset 14, a node trains if it has more outputs than the first."""
    check_flags(training_mode=training_mode)
    wide, own = widen(x), 1 if spatial else scale.rank
    given = {"scale": scale, "bias": bias, "mean": old_mean, "variance": old_variance}
    scale, bias, *old = (_per_channel(b, t, wide, f"the {key}", own) for key, t in given.items())
    used, extra = old, []
    if training_mode or (b.opset < 14 and not is_test and any(b.node.outputs[1:])):
        used = moments(b, wide, [0, *range(1 + own, x.rank)])
    if any(b.node.outputs[1:]):
        running = [
            before if now is before else before * momentum + now * (1 - momentum)
            for before, now in zip(old, used)
        ]
        extra = [b.view(t, old_mean.shape).cast(old_mean.dtype) for t in (*running, *used)]
    y = _affine(b, wide, used[0], scale * _inverse_root(b, used[1], epsilon), bias)
    return [y.cast(x.dtype), *extra]


@rule("InstanceNormalization")
def instance_normalization(
    b: Builder, x: Tensor, scale: Tensor, bias: Tensor, *, epsilon: float = 1e-5
) -> Tensor:
    wide = widen(x)
    mean, variance = moments(b, wide, range(2, x.rank))
    factor = _per_channel(b, scale, wide, "the scale") * _inverse_root(b, variance, epsilon)
    return _affine(b, wide, mean, factor, _per_channel(b, bias, wide, "the bias")).cast(x.dtype)


@rule("GroupNormalization")
def group_normalization(
    b: Builder,
    x: Tensor,
    scale: Tensor,
    bias: Tensor,
    *,
    num_groups: int,
    epsilon: float = 1e-5,
    stash_type: int = 1,
) -> Tensor:
    """Before opset 21, the scale and the bias belong to groups, not to channels."""
    batch, channels, *space = ranked(x, 2)
    fits = num_groups > 0 and channels % num_groups == 0
    b.check(fits, "{} channels do not make {} groups", channels, num_groups)
    each = channels // num_groups
    groups = b.view(_stashed(x, stash_type), [batch, num_groups, each, b.product(space)])

    def grouped(values: Tensor, what: str) -> Tensor:
        shaped(b, values, [num_groups if b.opset < 21 else channels], what)
        return b.reshape(values.cast(groups.dtype), [num_groups, 1 if b.opset < 21 else each, 1])

    mean, variance = moments(b, groups, [2, 3])
    factor = grouped(scale, "the scale") * _inverse_root(b, variance, epsilon)
    y = _affine(b, groups, mean, factor, grouped(bias, "the bias"))
    return b.view(y.cast(x.dtype), x.shape)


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
    wide = _stashed(x, stash_type)
    mean, variance = moments(b, wide, range(x.axis(axis), x.rank))
    inverse = _inverse_root(b, variance, epsilon)
    y = b.map(lambda v, m, r, s: (v - m) * r * s.cast(v.dtype), wide, mean, inverse, scale)
    y = y if bias is None else y + bias.cast(y.dtype)
    shaped(b, y, x.shape, "the scaled input")
    stash = dtypes.from_onnx(stash_type)
    return y.cast(x.dtype), mean.cast(stash), inverse.cast(stash)


@rule("RMSNormalization", "SimplifiedLayerNormalization")
def rms_normalization(
    b: Builder,
    x: Tensor,
    scale: Tensor,
    *,
    axis: int = -1,
    epsilon: float = 1e-5,
    stash_type: int = 1,
) -> tuple[Tensor, Tensor]:
    """The second name is ONNX Runtime's, and only that op has the second output."""
    wide = _stashed(x, stash_type)
    inverse = _inverse_root(b, mean_square(b, wide, range(x.axis(axis), x.rank)), epsilon)
    y = b.map(lambda v, r, s: v * r * s.cast(v.dtype), wide, inverse, scale)
    shaped(b, y, x.shape, "the scaled input")
    return y.cast(scale.dtype), inverse.cast(dtypes.from_onnx(stash_type))


@rule("MeanVarianceNormalization")
def mean_variance_normalization(
    b: Builder, x: Tensor, *, axes: Sequence[int] = (0, 2, 3), epsilon: float = 1e-9
) -> Tensor:
    wide = widen(x)
    mean, variance = moments(b, wide, axes or range(x.rank))
    return ((wide - mean) / (variance.sqrt() + epsilon)).cast(x.dtype)


@rule("LpNormalization")
def lp_normalization(b: Builder, x: Tensor, *, axis: int = -1, p: int = 2) -> Tensor:
    one_of("p", p, 1, 2)
    wide = widen(x)
    norm = b.op(f"ReduceL{p}", wide, axes=[axis])
    return b.map(lambda v, n: b.select(n == 0, 0, v / n), wide, norm).cast(x.dtype)


@rule("LRN")
def lrn(
    b: Builder, x: Tensor, *, size: int, alpha: float = 1e-4, beta: float = 0.75, bias: float = 1.0
) -> Tensor:
    return local_response(b, x, [1], size, alpha, beta, bias)
