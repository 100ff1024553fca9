"""Softmax and its relatives."""

from lowerline.lowering.builder import Builder, Tensor
from lowerline.lowering.registry import rule
from lowerline.lowering.rules.onnx.operands import widen
from lowerline.lowering.rules.onnx.reduction import position_of


def _axes(b: Builder, x: Tensor, axis: int | None) -> list[int]:
    """Before opset 13, all axes from `axis` on count as one."""
    if b.opset >= 13:
        return [x.axis(-1 if axis is None else axis)]
    return list(range(x.axis(min(1, x.rank - 1) if axis is None else axis), x.rank))


@rule("Softmax")
def softmax(b: Builder, x: Tensor, *, axis: int | None = None) -> Tensor:
    axes, wide = _axes(b, x, axis), widen(x)
    e = b.map(lambda v, top: (v - top).exp(), wide, b.max(wide, axes, keepdims=True))
    return b.map(lambda v, s: (v * s).cast(x.dtype), e, 1 / b.sum(e, axes, keepdims=True))


@rule("LogSoftmax")
def log_softmax(b: Builder, x: Tensor, *, axis: int | None = None) -> Tensor:
    axes, wide = _axes(b, x, axis), widen(x)
    shifted = wide - b.max(wide, axes, keepdims=True)
    # The 1 of the largest element stays out of the sum, where it would swallow small terms.
    rest = b.sum(b.map(lambda v: b.select(v == 0, 0, v.exp()), shifted), axes, keepdims=True)
    ties = b.sum((shifted == 0).cast(wide.dtype), axes, keepdims=True) - 1
    return (shifted - (rest + ties).log1p()).cast(x.dtype)


@rule("Hardmax")
def hardmax(b: Builder, x: Tensor, *, axis: int | None = None) -> Tensor:
    axes = _axes(b, x, axis)
    first, end = axes[0], axes[-1] + 1
    rows = b.view(x, [*x.shape[:first], b.product(x.shape[first:end]), *x.shape[end:]])
    top = position_of(b, "max", rows, first)
    hot = b.compute(rows.shape, lambda *i: i[first] == top[*i[:first], 0, *i[first + 1 :]], x.dtype)
    return b.view(hot, x.shape)
