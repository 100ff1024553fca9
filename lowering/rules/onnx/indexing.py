"""Ops that pick elements."""

from collections.abc import Sequence

from lowerline.lowering.builder import Builder, Dim, Expr, Tensor
from lowerline.lowering.builder.expr import MAX_SIZE
from lowerline.lowering.registry import rule
from lowerline.support.dtypes import I64


def from_front(b: Builder, index: Expr, size: Dim) -> Expr:
    """Negative indices count from the end."""
    index = b.cast(index, I64)
    return b.select(index < 0, index + size, index)


@rule("Gather")
def gather(b: Builder, x: Tensor, indices: Tensor, *, axis: int = 0) -> Tensor:
    axis = x.axis(axis)
    size, end = x.shape[axis], axis + indices.rank
    b.check_range(indices, -size, size)
    return b.compute(
        [*x.shape[:axis], *indices.shape, *x.shape[axis + 1 :]],
        lambda *i: x[*i[:axis], from_front(b, indices[i[axis:end]], size), *i[end:]],
    )


def slice_range(b: Builder, size: Dim, start: Dim, end: Dim, step: Dim) -> tuple[Dim, Dim, Dim]:
    """The first index, the count and the step of ONNX's slice of one axis."""
    b.check(step != 0, "a step cannot be 0")
    start, end, step = (b.clamp(n, -MAX_SIZE - 1, MAX_SIZE + 1) for n in (start, end, step))
    start, end = from_front(b, start, size), from_front(b, end, size)
    forward = step > 0
    last = b.select(forward, size, size - 1)
    start, end = b.clamp(start, 0, last), b.clamp(end, b.select(forward, 0, -1), last)
    distance = b.maximum(b.select(forward, end - start, start - end), 0)
    return start, (distance + abs(step) - 1) // abs(step), step


@rule("Slice", specializes="the axes, and how many there are")
def slice_(b: Builder, x: Tensor, *inputs: Tensor | None, **attributes: Sequence[int]) -> Tensor:
    given = dict(zip(("starts", "ends", "axes", "steps"), inputs)) | attributes
    starts, ends = b.dims(given["starts"]), b.dims(given["ends"])
    axes = b.axes(x, b.ints(given.get("axes")) or range(len(starts)))
    steps = b.dims(given.get("steps")) or [1] * len(starts)
    ranges: list[tuple[Dim, Dim, Dim]] = [(0, size, 1) for size in x.shape]
    for axis, *bounds in zip(axes, starts, ends, steps, strict=True):
        ranges[axis] = slice_range(b, x.shape[axis], *bounds)
    return b.compute(
        [count for _, count, _ in ranges],
        lambda *i: x[[start + k * step for k, (start, _, step) in zip(i, ranges)]],
    )
