"""Ops whose results have as many elements as the data decide."""

from lowerline.lowering.builder import Builder, Dim, Tensor, scalars
from lowerline.lowering.registry import rule
from lowerline.lowering.rules.onnx.arguments import shaped
from lowerline.support.dtypes import BOOL, I64


def positions(b: Builder, mask: Tensor) -> Tensor:
    """The row-major positions of the elements that are true."""
    flat = b.view(mask, [mask.size])
    ranks = b.scan("add", flat.cast(I64), 0)
    found = b.full([b.size(ranks.get(mask.size - 1))], 0, I64)
    return b.scatter(found, b.select(flat, ranks - 1, -1), _iota(b, mask.size))


def _iota(b: Builder, count: Dim) -> Tensor:
    return b.compute([count], lambda i: i)


def _take(b: Builder, x: Tensor, indices: Tensor, axis: int = 0) -> Tensor:
    """A Gather by a vector of indices that are known to be in range."""
    shape = [*x.shape[:axis], indices.size, *x.shape[axis + 1 :]]
    return b.compute(shape, lambda *i: x[*i[:axis], indices[i[axis]], *i[axis + 1 :]])


def _along(b: Builder, x: Tensor, axis: int | None) -> tuple[Tensor, int]:
    """Without an axis, an op works on all elements in a row."""
    return (b.view(x, [x.size]), 0) if axis is None else (x, x.axis(axis))


@rule("NonZero")
def non_zero(b: Builder, x: Tensor) -> Tensor:
    found = positions(b, b.map(lambda v: v != scalars.zero(x.dtype), x))
    steps = b.constant([b.product(x.shape[k + 1 :]) for k in range(x.rank)], I64)
    sizes = b.constant(list(x.shape), I64)
    return b.compute([x.rank, found.size], lambda k, i: found[i] // steps[k] % sizes[k])


@rule("Compress")
def compress(b: Builder, x: Tensor, condition: Tensor, *, axis: int | None = None) -> Tensor:
    x, axis = _along(b, x, axis)
    shaped(b, condition, [None], "the condition")
    found = positions(b, condition.cast(BOOL))
    b.check_range(found, 0, x.shape[axis])
    return _take(b, x, found, axis)
