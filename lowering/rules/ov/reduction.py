"""Reductions, scans, softmax and normalizations."""

from collections.abc import Sequence

from xdsl.dialects.builtin import i32
from xdsl.ir import Attribute

from lowerline.lowering.builder import Builder, Tensor
from lowerline.lowering.rules.common.arguments import bounded, widen
from lowerline.lowering.rules.common.composing import finite_range
from lowerline.lowering.rules.common.normalization import local_response, moments
from lowerline.lowering.rules.ov.common import NEWEST, choice, one_of, rule, saturating
from lowerline.support import dtypes
from lowerline.support.types import dtype_of

_AXES = "the axes"


def _reduction(name: str, onnx: str) -> None:
    @rule(name, specializes=_AXES)
    def reduction(b: Builder, x: Tensor, axes: Tensor, *, keep_dims: bool = False) -> Tensor:
        def reduced(x: Tensor) -> Tensor:
            return b.op(onnx, x, axes, keepdims=keep_dims, noop_with_empty_axes=1)

        y = saturating(b, reduced, x) if onnx in ("ReduceSum", "ReduceL1") else reduced(x)
        if not dtypes.is_float(x.dtype) or not (over := b.axes(x, b.ints(axes))):
            return y
        if onnx in ("ReduceMax", "ReduceMin"):  # they start from finite numbers
            low, high = map(float, finite_range((wide := widen(y)).dtype))
            return (b.Max(wide, low) if onnx == "ReduceMax" else b.Min(wide, high)).cast(x.dtype)
        has_terms = b.product([x.shape[axis] for axis in over]) > 0
        return b.select(has_terms, y, 0) if onnx == "ReduceMean" and not b.knows(has_terms) else y


for _name in "ReduceL1 ReduceL2 ReduceMax ReduceMean ReduceMin ReduceProd ReduceSum".split():
    _reduction(_name, _name)
_reduction("ReduceLogicalAnd", "ReduceMin")
_reduction("ReduceLogicalOr", "ReduceMax")


@rule("CumSum", specializes="the axis")
def cumsum(
    b: Builder,
    x: Tensor,
    axis: Tensor | None = None,
    *,
    exclusive: bool = False,
    reverse: bool = False,
) -> Tensor:
    return b.CumSum(x, 0 if axis is None else axis, exclusive=exclusive, reverse=reverse)


@rule("TopK")
def top_k(
    b: Builder,
    x: Tensor,
    k: Tensor,
    *,
    axis: int,
    mode: str = "max",
    sort: str = "value",
    index_element_type: Attribute = i32,
    stable: bool = False,
) -> tuple[Tensor, Tensor]:
    count = b.minimum(b.size(k.item()), x.shape[x.axis(axis)])
    largest = choice("mode", mode, {"max": 1, "min": 0})
    values, indices = b.TopK(x, [count], axis=axis, largest=largest, outputs=2)
    if one_of("sort", sort, "none", "value", "index") == "index":
        indices, order = b.TopK(indices, [count], axis=axis, largest=0, outputs=2)
        values = b.GatherElements(values, order, axis=axis)
    return values, indices.cast(dtype_of(index_element_type))


@rule("SoftMax")
def softmax(b: Builder, x: Tensor, *, axis: int = 1) -> Tensor:
    return b.Softmax(x, axis=axis)


@rule("LogSoftmax")
def log_softmax(b: Builder, x: Tensor, *, axis: int = 1) -> Tensor:
    return b.LogSoftmax(x, axis=axis)


@rule("MVN", specializes=_AXES)
def mvn(
    b: Builder,
    x: Tensor,
    axes: Tensor | None = None,
    *,
    eps: float,
    normalize_variance: bool = True,
    eps_mode: str = "inside_sqrt",
    across_channels: bool = False,
    reduction_axes: Sequence[int] = (),
) -> Tensor:
    """Before opset 6, the axes are attributes."""
    over = reduction_axes or range(1 if across_channels else 2, x.rank)
    mean, variance = moments(b, wide := widen(x), over if axes is None else b.ints(axes))
    centred = wide - mean
    if not normalize_variance:
        return centred.cast(x.dtype)
    inside = choice("eps_mode", eps_mode, {"inside_sqrt": True, "outside_sqrt": False})
    return (centred / ((variance + eps).sqrt() if inside else variance.sqrt() + eps)).cast(x.dtype)


@rule("NormalizeL2", specializes=_AXES)
def normalize_l2(b: Builder, x: Tensor, axes: Tensor, *, eps: float, eps_mode: str) -> Tensor:
    if not (over := b.ints(axes)):
        return b.cast(x != 0, x.dtype)
    wide = widen(x)
    total = b.sum(wide**2, over, keepdims=True)
    adds = choice("eps_mode", eps_mode, {"add": True, "max": False})
    return (wide / (total + eps if adds else b.maximum(total, eps)).sqrt()).cast(x.dtype)


@rule("BatchNormInference")
def batch_norm(
    b: Builder,
    x: Tensor,
    gamma: Tensor,
    beta: Tensor,
    mean: Tensor,
    variance: Tensor,
    *,
    epsilon: float,
    version: int = NEWEST,
) -> Tensor:
    if version < 5:  # the data came third
        gamma, beta, x = x, gamma, beta
    return b.BatchNormalization(x, gamma, beta, mean, variance, epsilon=epsilon)


@rule("GroupNormalization")
def group_norm(
    b: Builder, x: Tensor, scale: Tensor, bias: Tensor, *, num_groups: int, epsilon: float
) -> Tensor:
    return b.GroupNormalization(x, scale, bias, num_groups=num_groups, epsilon=epsilon)


@rule("LRN", specializes=_AXES)
def lrn(
    b: Builder, x: Tensor, axes: Tensor, *, alpha: float, beta: float, bias: float, size: int
) -> Tensor:
    """The window is always centred: that of an even size is one shorter, but divides by `size`."""
    over, window = set(b.axes(x, b.ints(axes))), bounded("size", size) - 1 + size % 2
    alpha *= (window / size) ** len(over)
    return local_response(b, x, list(over), window, alpha, beta, bias)
