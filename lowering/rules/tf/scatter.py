"""Ops that write or combine rows: scatters, segments and counts."""

from typing import Any

from lowerline.lowering.builder import Builder, Dim, Tensor
from lowerline.lowering.expr import scalars
from lowerline.lowering.expr.reductions import identity
from lowerline.lowering.rules.common.arguments import shaped
from lowerline.lowering.rules.common.composing import (
    RANK,
    Type,
    as_dtype,
    as_indices,
    finite_range,
    integer,
    output_count,
    reshape,
    sizes,
)
from lowerline.lowering.rules.tf.common import rule
from lowerline.lowering.rules.tf.indexing import flat_rows, gather, strided_slice
from lowerline.support.dtypes import F64, I32, I64

_INDEX = "the length of an index"
_COMBINERS = {"Sum": "add", "Prod": "mul", "Max": "max", "Min": "min"}


def _scatter(b: Builder, target: Tensor, rows: Tensor, updates: Tensor, combiner: str) -> Tensor:
    """`Builder.scatter`, for rows of any rank."""
    shaped(b, updates, [*rows.shape, *target.shape[1:]], "for these indices, the values")
    flat = b.reshape(updates, [rows.size, *target.shape[1:]])
    return b.scatter(target, b.reshape(rows, [rows.size]), flat, combiner)


def _scatter_nd(
    b: Builder, x: Tensor, indices: Tensor, updates: Tensor, combiner: str, policy: str
) -> Tensor:
    indices = (
        b.reshape(indices, [indices.size, 1])
        if indices.rank == 1 and updates.rank == x.rank
        else indices
    )
    rows, depth = flat_rows(b, x.shape, indices, policy)
    table = b.reshape(x, [b.product(x.shape[:depth]), *x.shape[depth:]])
    return b.reshape(_scatter(b, table, rows, updates, combiner), x.shape)


def _tensor_scatter(name: str, combiner: str) -> None:
    @rule(f"TensorScatter{name}", specializes=_INDEX)
    def tensor_scatter(
        b: Builder, x: Tensor, indices: Tensor, updates: Tensor, *, bad_indices_policy: str = ""
    ) -> Tensor:
        updates = -updates if name == "Sub" else updates
        if name in ("Max", "Min"):  # an update that is NaN never wins
            updates = b.select(updates.isnan(), identity(combiner, x.dtype), updates)
        return _scatter_nd(b, x, indices, updates, combiner, bad_indices_policy)


for _pair in {"Update": "replace", "Add": "add", "Sub": "add", "Max": "max", "Min": "min"}.items():
    _tensor_scatter(*_pair)


@rule("ScatterNd", specializes=f"{_INDEX} and of the shape")
def scatter_nd(
    b: Builder, indices: Tensor, updates: Tensor, shape: Tensor, *, bad_indices_policy: str = ""
) -> Tensor:
    zeros = b.full(sizes(b, shape), scalars.zero(updates.dtype))
    return _scatter_nd(b, zeros, indices, updates, "add", bad_indices_policy)


@rule("SparseToDense", specializes=RANK)
def sparse_to_dense(
    b: Builder, indices: Tensor, shape: Tensor, values: Tensor, default: Tensor
) -> Tensor:
    target = b.full(sizes(b, shape), default.item(), default.dtype)
    indices = indices if indices.rank > 1 else b.reshape(indices, [indices.size, 1])
    return _scatter_nd(b, target, indices, b.broadcast_to(values, indices.shape[:1]), "replace", "")


@rule("TensorStridedSliceUpdate", specializes="the number of sliced axes")
def strided_update(
    b: Builder, x: Tensor, begin: Tensor, end: Tensor, strides: Tensor, value: Tensor, **masks: int
) -> Tensor:
    positions = b.compute(x.shape, lambda *i: b.linearize(i, x.shape), I64)
    rows = strided_slice(b, positions, begin, end, strides, **masks)
    updates = b.broadcast_to(value, rows.shape)
    return reshape(b, _scatter(b, reshape(b, x, [x.size]), rows, updates, "replace"), x.shape)


def _span(b: Builder, ids: Tensor) -> Dim:
    """How many rows it takes to hold those that `ids` name."""
    return b.size(b.maximum(b.max(as_indices(b, ids)).item(), -1) + 1)


def _segments(
    b: Builder, combiner: str, data: Tensor, ids: Tensor, count: Dim, start: Any = None
) -> Tensor:
    """Negative ids are dropped."""
    largest = b.max(as_indices(b, ids)).item()
    b.check(largest < count, "segment {} is out of range for {} segments", largest, count)
    start = identity(combiner, data.dtype) if start is None else start
    target = b.full([count, *data.shape[ids.rank :]], start, data.dtype)
    return _scatter(b, target, ids, data, combiner)


def _sorted_segments(b: Builder, name: str, data: Tensor, ids: Tensor, count: Any) -> Tensor:
    """Except for a product, an empty segment gives 0."""
    shaped(b, ids, [None], "the segment ids")
    in_order = b.compute(ids.shape, lambda i: ids.get([i - 1]) <= ids[i])
    b.check(b.min(in_order).item(), "the segment ids must be sorted and not negative")
    count = _span(b, ids) if count is None else b.size(integer(b, count))
    totals = _segments(b, _COMBINERS.get(name, "add"), data, ids, count)
    if name in ("Sum", "Prod"):
        return totals
    members = _segments(b, "add", b.full(ids.shape, 1), ids, count)
    members = b.reshape(members, [count, *[1] * (data.rank - 1)])
    if name in ("Max", "Min"):
        return b.select(members > 0, totals, 0)
    divisor = b.maximum(members, 1).cast(data.dtype)
    return totals / (divisor.sqrt() if name == "SqrtN" else divisor)


def _segment_ops(name: str) -> None:
    def unsorted(b: Builder, data: Tensor, ids: Tensor, count: Tensor) -> Tensor:
        start = finite_range(data.dtype)[name == "Min"] if name in ("Max", "Min") else None
        return _segments(b, _COMBINERS[name], data, ids, b.size(integer(b, count)), start)

    def in_order(b: Builder, data: Tensor, ids: Tensor) -> Tensor:
        return _sorted_segments(b, name, data, ids, None)

    def sparse(
        b: Builder, data: Tensor, indices: Tensor, ids: Tensor, count: Tensor | None = None
    ) -> Tensor:
        return _sorted_segments(b, name, gather(b, data, indices), ids, count)

    if name in _COMBINERS:
        rule(f"UnsortedSegment{name}")(unsorted)
    if name != "SqrtN":
        rule(f"Segment{name}")(in_order)
    if name in ("Sum", "Mean", "SqrtN"):
        rule(f"SparseSegment{name}", f"SparseSegment{name}WithNumSegments")(sparse)


for _name in (*_COMBINERS, "Mean", "SqrtN"):
    _segment_ops(_name)


@rule("Bincount")
def bincount(b: Builder, x: Tensor, size: Tensor, weights: Tensor) -> Tensor:
    flat = [b.reshape(z, [z.size]) for z in (x, weights)]
    return dense_bincount(b, flat[0], size, flat[1])


@rule("DenseBincount")
def dense_bincount(
    b: Builder, x: Tensor, size: Tensor, weights: Tensor, *, binary_output: bool = False
) -> Tensor:
    """Each row of a matrix has bins of its own. Empty weights count as ones."""
    bins, x = b.size(integer(b, size)), as_indices(b, x)
    b.check(b.min(x >= 0).item(), "cannot count negative values")
    fits = (weights.size == 0) | (weights.size == x.size)
    b.check(fits, "weights of {} do not fit values of {}", weights.shape, x.shape)
    flat, batch = b.reshape(weights, [weights.size]), x.shape[:-1]
    rows = b.compute(
        x.shape, lambda *i: b.select(x[i] < bins, b.linearize(i[:-1], batch) * bins + x[i], -1)
    )
    amounts = b.compute(
        x.shape,
        lambda *i: 1 if binary_output else flat.get([b.linearize(i, x.shape)], 1),
        weights.dtype,
    )
    zeros = b.full([b.product(batch) * bins], 0, weights.dtype)
    counts = _scatter(b, zeros, rows, amounts, "replace" if binary_output else "add")
    return b.reshape(counts, [*batch, bins])


@rule("HistogramFixedWidth")
def histogram(b: Builder, x: Tensor, ends: Tensor, count: Tensor, *, dtype: Type = I32) -> Tensor:
    """The first and the last bin take what lies outside."""
    shaped(b, ends, [2], "value_range")
    (low, high), bins = b.view(ends.cast(F64), [2]).items(), integer(b, count)
    b.check((low < high) & (bins > 0), "the range and the number of bins must be positive")
    b.check(~b.max(x.isnan()).item(), "cannot count NaN")
    last = b.cast(bins - 1, F64)
    steps = (b.maximum(x.cast(F64), low) - low) / (high / (last + 1) - low / (last + 1))
    rows, zeros = b.minimum(steps, last).cast(I64), b.full([bins], 0, as_dtype(dtype))
    return _scatter(b, zeros, rows, b.full(x.shape, 1, zeros.dtype), "add")


@rule("DynamicPartition")
def dynamic_partition(
    b: Builder, data: Tensor, partitions: Tensor, *, num_partitions: int
) -> list[Tensor]:
    shaped(b, partitions, data.shape[: partitions.rank], "the partitions")
    b.check_range(partitions, 0, count := output_count(b, num_partitions))
    rows = reshape(b, data, [partitions.size, *data.shape[partitions.rank :]])
    flat = reshape(b, partitions, [partitions.size])
    return [b.Compress(rows, flat == part, axis=0) for part in range(count)]


@rule("DynamicStitch", "ParallelDynamicStitch")
def dynamic_stitch(b: Builder, *inputs: Tensor) -> Tensor:
    half = len(inputs) // 2
    b.check(half > 0 and len(inputs) == 2 * half, "expected as many indices as pieces")
    indices, pieces = list(inputs[:half]), list(inputs[half:])
    count: Dim = 0
    for rows in indices:
        b.check(b.min(rows >= 0).item(), "an index cannot be negative")
        count = b.maximum(count, _span(b, rows))
    shape = [count, *pieces[0].shape[indices[0].rank :]]
    result = b.full(shape, scalars.zero(pieces[0].dtype))
    for rows, piece in zip(indices, pieces):
        result = _scatter(b, result, rows, piece, "replace")
    return result
