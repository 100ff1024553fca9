"""Ops that pick elements."""

from typing import Any

from lowerline.lowering.builder import Builder, Expr, Tensor
from lowerline.lowering.rules.common.arguments import one_of, shaped
from lowerline.lowering.rules.common.composing import (
    AXES,
    Type,
    as_indices,
    axis_of,
    integer,
    reshape,
    sizes,
)
from lowerline.lowering.rules.common.indexing import batch_rank, gathered
from lowerline.lowering.rules.tf.common import rule
from lowerline.support.dtypes import I64
from lowerline.support.errors import ModelError

_FAR = 1 << 62  # beyond the end of any axis
_SLICES = "the number of sliced axes"


@rule("Slice")
def slice_(b: Builder, x: Tensor, begin: Tensor, size: Tensor) -> Tensor:
    """Unlike ONNX's, it refuses bounds outside the tensor."""
    for bounds in (begin, size):
        b.same(bounds.size, x.rank, "expected {} bounds, not {}", x.rank, bounds.size)
    starts, ends = sizes(b, begin), []
    for start, count, whole in zip(starts, sizes(b, size), x.shape):
        ends.append(b.select(count == -1, whole, start + count))
        fits = (start >= 0) & (start <= ends[-1]) & (ends[-1] <= whole)
        b.check(fits, "a slice of {} at {} does not fit a size of {}", count, start, whole)
    return b.Slice(x, starts, ends) if starts else x


@rule("StridedSlice", specializes=_SLICES)
def strided_slice(
    b: Builder,
    x: Tensor,
    begin: Tensor,
    end: Tensor,
    strides: Tensor,
    *,
    begin_mask: int = 0,
    end_mask: int = 0,
    ellipsis_mask: int = 0,
    new_axis_mask: int = 0,
    shrink_axis_mask: int = 0,
) -> Tensor:
    """Python's `x[...]`: bit `k` of each mask says what kind of subscript the `k`th is."""
    for bounds in (end, strides):
        shaped(b, bounds, shaped(b, begin, [None], "begin"), "end and strides")
    subscripts = list(zip(*(sizes(b, bounds) for bounds in (begin, end, strides))))
    if ellipsis_mask & (ellipsis_mask - 1):
        raise ModelError("there can be only one ellipsis")
    named = sum(not (ellipsis_mask | new_axis_mask) >> k & 1 for k in range(len(subscripts)))
    if named > x.rank:
        raise ModelError(f"{named} subscripts are too many for rank {x.rank}")
    slices: list[tuple[Any, ...]] = []
    dropped: list[int] = []
    added: list[int] = []
    axis = 0
    for k, (start, stop, step) in enumerate(subscripts):
        if ellipsis_mask >> k & 1:
            axis += x.rank - named
            continue
        if new_axis_mask >> k & 1:
            added.append(axis - len(dropped) + len(added))
            continue
        size = x.shape[axis]
        if shrink_axis_mask >> k & 1:
            inside = (-size <= start) & (start < size)
            b.check(inside, "index {} is out of range for a size of {}", start, size)
            b.check(step > 0, "an index needs a positive stride, not {}", step)
            start = b.select(start < 0, start + size, start)
            slices.append((start, start + 1, axis, 1))
            dropped.append(axis)
        elif not ((begin_mask & end_mask) >> k & 1 and b.knows(step == 1)):
            if end_mask >> k & 1:
                stop = b.select(step > 0, _FAR, -_FAR)
            if begin_mask >> k & 1:
                start = b.select(step > 0, 0, _FAR)
            else:  # going backwards from before the axis, ONNX would take its first element
                stop = b.select((step < 0) & (start < -size), _FAR, stop)
            slices.append((start, stop, axis, step))
        axis += 1
    x = b.Slice(x, *map(list, zip(*slices))) if slices else x
    x = b.Squeeze(x, dropped) if dropped else x
    return b.Unsqueeze(x, added) if added else x


@rule("Gather", "ResourceGather")
@rule("GatherV2", specializes=AXES)
def gather(
    b: Builder,
    x: Tensor,
    indices: Tensor,
    axis: Tensor | None = None,
    *,
    batch_dims: int = 0,
    dtype: Type | None = None,
) -> Tensor:
    """Unlike ONNX's, it refuses negative indices. An axis of 0 is the one after the batch."""
    batch = batch_rank(indices, batch_dims)
    along = x.axis((0 if axis is None else axis_of(b, axis)) or batch)
    b.check_range(indices, 0, x.shape[along])
    if not batch:
        return b.Gather(x, indices, axis=along)
    return gathered(b, x, indices, along, batch, lambda place: x[place])


def flat_rows(b: Builder, shape: Any, indices: Tensor, policy: str) -> tuple[Tensor, int]:
    """For tuples of indices along the last axis: their rows in a tensor of `shape` whose indexed
    axes are flattened (-1 for those out of range, if the policy allows them), and their length."""
    one_of("bad_indices_policy", policy or "DEFAULT", "DEFAULT", "ERROR", "IGNORE")
    indices = as_indices(b, indices)
    if not indices.rank or (depth := b.value(indices.shape[-1])) > len(shape):
        raise ModelError(f"the indices {indices} do not fit rank {len(shape)}")

    def row(*i: Expr) -> Expr:
        total, inside = b.literal(0), b.literal(True)
        for axis, size in enumerate(shape[:depth]):
            index = indices[*i, axis]
            total, inside = total * size + index, inside & (index >= 0) & (index < size)
        return b.select(inside, total, -1)

    rows = b.compute(indices.shape[:-1], row)
    if policy != "IGNORE":
        b.check(b.min(rows >= 0).item(), "an index is out of range for {}", shape)
    return rows, depth


@rule("GatherNd", "ResourceGatherNd", specializes="the length of an index")
def gather_nd(
    b: Builder,
    x: Tensor,
    indices: Tensor,
    *,
    bad_indices_policy: str = "",
    dtype: Type | None = None,
) -> Tensor:
    rows, depth = flat_rows(b, x.shape, indices, bad_indices_policy)
    if bad_indices_policy != "IGNORE" and depth:
        return b.GatherND(x, as_indices(b, indices))
    table = reshape(b, x, [b.product(x.shape[:depth]), *x.shape[depth:]])
    return b.compute(
        [*rows.shape, *x.shape[depth:]],
        lambda *i: table.get([rows[i[: rows.rank]], *i[rows.rank :]]),
    )


@rule("Where")
def where(b: Builder, x: Tensor) -> Tensor:
    return b.Transpose(b.NonZero(x), perm=[1, 0])


@rule("UnravelIndex", specializes="the length of the shape")
def unravel_index(b: Builder, indices: Tensor, shape: Tensor) -> Tensor:
    extents = [b.size(size) for size in sizes(b, shape)]
    b.check_range(indices, 0, b.empty(extents, I64).size)
    strides = b.constant([b.product(extents[k + 1 :]) for k in range(len(extents))], I64)
    return b.compute(
        [len(extents), *indices.shape],
        lambda k, *i: indices[i].cast(I64) // strides[k] % shape[k].cast(I64),
        indices.dtype,
    )


@rule("MatrixBandPart")
def matrix_band_part(b: Builder, x: Tensor, num_lower: Tensor, num_upper: Tensor) -> Tensor:
    """A negative count keeps the whole triangle."""
    lower, upper = (integer(b, count) for count in (num_lower, num_upper))
    x = b.Trilu(x, b.select(lower < 0, -_FAR, -lower), upper=1)
    return b.Trilu(x, b.select(upper < 0, _FAR, upper), upper=0)
