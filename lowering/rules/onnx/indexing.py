"""Ops that pick elements."""

from collections.abc import Callable, Sequence

from lowerline.lowering.builder import Builder, Dim, Expr, Tensor
from lowerline.lowering.expr import scalars
from lowerline.lowering.expr.nodes import MAX_SIZE
from lowerline.lowering.rules.common.arguments import by_axis, of_length, shaped
from lowerline.lowering.rules.common.indexing import from_front
from lowerline.lowering.rules.registry import rule
from lowerline.support.dtypes import I64, NAMES, is_integer
from lowerline.support.errors import ModelError

Reader = Callable[[Sequence[Expr]], list[Expr]]
"""From a place among the indices to the place in the data that they name."""


@rule("Gather")
def gather(b: Builder, x: Tensor, indices: Tensor, *, axis: int = 0) -> Tensor:
    axis = x.axis(axis)
    size, end = x.shape[axis], axis + indices.rank
    b.check_range(indices, -size, size)
    return b.compute(
        [*x.shape[:axis], *indices.shape, *x.shape[axis + 1 :]],
        lambda *i: x[*i[:axis], from_front(b, indices[i[axis:end]], size), *i[end:]],
    )


def element_reader(b: Builder, x: Tensor, indices: Tensor, axis: int) -> Reader:
    """Check indices that each stand in for one coordinate of their own place."""
    axis, sizes = x.axis(axis), shaped(b, indices, [None] * x.rank, "the indices")
    for k in (k for k in range(x.rank) if k != axis):
        b.check(sizes[k] <= x.shape[k], "indices of {} do not fit data of {}", sizes, x.shape)
    b.check_range(indices, -x.shape[axis], x.shape[axis])
    return lambda i: [*i[:axis], from_front(b, indices[i], x.shape[axis]), *i[axis + 1 :]]


def tuple_reader(b: Builder, indices: Tensor, sizes: Sequence[Dim]) -> Reader:
    """Check indices whose last axis holds a coordinate for each of `sizes`."""
    if not is_integer(indices.dtype):
        raise ModelError(f"an index must be an integer, not {NAMES[indices.dtype]}")
    count = b.product(indices.shape[:-1])
    rows = b.view(indices.cast(I64), [count, len(sizes)])

    def if_bad(row: Expr) -> Expr:
        inside = b.literal(True)
        for k, size in enumerate(sizes):
            inside &= (rows[row, k] >= -size) & (rows[row, k] < size)
        return b.select(inside, count, row)

    first = b.scalar(b.fold("min", [count], if_bad))
    message = f"index [{', '.join(['{}'] * len(sizes))}] is out of range for sizes of {{}}"
    b.check(first >= count, message, *(rows.get([first, k]) for k in range(len(sizes))), sizes)
    return lambda i: [from_front(b, indices[*i, k], size) for k, size in enumerate(sizes)]


@rule("GatherElements")
def gather_elements(b: Builder, x: Tensor, indices: Tensor, *, axis: int = 0) -> Tensor:
    place = element_reader(b, x, indices, axis)
    return b.compute(indices.shape, lambda *i: x[place(i)])


@rule("GatherND", specializes="the last size of the indices")
def gather_nd(b: Builder, x: Tensor, indices: Tensor, *, batch_dims: int = 0) -> Tensor:
    if not 0 <= batch_dims < min(x.rank, indices.rank):
        raise ModelError(f"batch_dims {batch_dims} does not fit {x} and {indices}")
    end, outer = batch_dims + b.value(indices.shape[-1]), indices.rank - 1
    message = "indices of {} do not fit data of {}"
    b.check(end <= x.rank, message, indices.shape, x.shape)
    for size, other in zip(x.shape[:batch_dims], indices.shape):
        b.same(size, other, message, indices.shape, x.shape)
    place = tuple_reader(b, indices, x.shape[batch_dims:end])
    return b.compute(
        [*indices.shape[:-1], *x.shape[end:]],
        lambda *i: x[*i[:batch_dims], *place(i[:outer]), *i[outer:]],
    )


def slice_range(b: Builder, size: Dim, start: Dim, end: Dim, step: Dim) -> tuple[Dim, Dim, Dim]:
    """The first index, the count and the step of ONNX's slice of one axis."""
    b.check(step != 0, "a step cannot be 0")
    reach = b.resolve(end - start) if isinstance(start, Expr) else None
    start, end, step = (b.clamp(n, -MAX_SIZE - 1, MAX_SIZE + 1) for n in (start, end, step))
    start, end = from_front(b, start, size), from_front(b, end, size)
    forward = step > 0
    last = b.select(forward, size, size - 1)
    start, end = b.clamp(start, 0, last), b.clamp(end, b.select(forward, 0, -1), last)
    distance = b.maximum(b.select(forward, end - start, start - end), 0)
    if isinstance(reach, int) and 0 < reach <= MAX_SIZE and b.knows(forward):
        distance = b.minimum(distance, reach)  # which changes nothing but its known bounds
    return start, (distance + abs(step) - 1) // abs(step), step


@rule("Slice", specializes="the axes, and how many there are")
def slice_(b: Builder, x: Tensor, *inputs: Tensor | None, **attributes: Sequence[int]) -> Tensor:
    given = dict(zip(("starts", "ends", "axes", "steps"), inputs)) | attributes
    lengths = (z.size for z in inputs if z is not None)
    count = next((n for n in lengths if isinstance(n, int) and n), None)  # one tells all
    starts, ends = (b.dims(of_length(b, given.get(key), count, key)) for key in ("starts", "ends"))
    if starts is None or ends is None:
        raise ModelError("the starts or the ends are missing")
    axes = b.ints(given.get("axes")) or range(len(starts))
    steps = b.dims(given.get("steps")) or [1] * len(starts)
    named = {"starts": starts, "ends": ends, "steps": steps}
    bounds = [by_axis(b, x, axes, values, name) for name, values in named.items()]
    ranges = [
        slice_range(b, size, *(each[axis] for each in bounds))
        if axis in bounds[0]
        else (0, size, 1)
        for axis, size in enumerate(x.shape)
    ]
    return b.compute(
        [count for _, count, _ in ranges],
        lambda *i: x[[start + k * step for k, (start, _, step) in zip(i, ranges)]],
    )


@rule("Trilu")
def trilu(b: Builder, x: Tensor, k: Tensor | None = None, *, upper: int = 1) -> Tensor:
    if x.rank < 2:
        raise ModelError(f"{x} holds no matrices")
    diagonal = 0 if k is None else k.cast(I64).item()

    def element(*i: Expr) -> Expr:
        kept = i[-1] - i[-2] >= diagonal if upper else i[-1] - i[-2] <= diagonal
        return b.select(kept, x[i], scalars.zero(x.dtype))

    return b.compute(x.shape, element)


@rule("ReverseSequence")
def reverse_sequence(
    b: Builder, x: Tensor, lengths: Tensor, *, batch_axis: int = 1, time_axis: int = 0
) -> Tensor:
    batch, time = x.axis(batch_axis), x.axis(time_axis)
    if {batch, time} != {0, 1}:
        raise ModelError("batch_axis and time_axis must differ, and each be 0 or 1")
    shaped(b, lengths, [x.shape[batch]], "the lengths")
    b.check_range(lengths, 0, x.shape[time] + 1, "length")

    def element(*i: Expr) -> Expr:
        mirrored = lengths[i[batch]].cast(I64) - 1 - i[time]
        return x[*i[:time], b.select(mirrored >= 0, mirrored, i[time]), *i[time + 1 :]]

    return b.compute(x.shape, element)
