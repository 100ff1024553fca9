"""Softmax and its relatives."""

from lowerline.lowering.builder import Builder, Tensor
from lowerline.lowering.rules.common.arguments import widen
from lowerline.lowering.rules.onnx.reduction import log_sum_exp_shifted, position_of
from lowerline.lowering.rules.registry import rule


def _axes(b: Builder, x: Tensor, axis: int | None) -> list[int]:
    """Before opset 13, all axes from `axis` on count as one."""
    if axis is None and not x.rank:
        return []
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
    return (shifted - log_sum_exp_shifted(b, shifted, axes, True)).cast(x.dtype)


@rule("Hardmax")
def hardmax(b: Builder, x: Tensor, *, axis: int | None = None) -> Tensor:
    if not (axes := _axes(b, x, axis)):
        return b.full([], 1, x.dtype)
    first, end = axes[0], axes[-1] + 1
    rows = b.view(x, [*x.shape[:first], b.product(x.shape[first:end]), *x.shape[end:]])
    top = position_of(b, "max", rows, first)
    hot = b.compute(rows.shape, lambda *i: i[first] == top[*i[:first], 0, *i[first + 1 :]], x.dtype)
    return b.view(hot, x.shape)
