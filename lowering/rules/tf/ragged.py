"""Ragged tensors: flat values, and a partition into rows for each ragged axis."""

from collections.abc import Sequence
from typing import Any

from lowerline.lowering.builder import Builder, Expr, Tensor
from lowerline.lowering.rules.common.arguments import counted, one_of, ranked, shaped
from lowerline.lowering.rules.common.composing import Type, as_dtype, as_indices, integer, sizes
from lowerline.lowering.rules.tf.common import rule
from lowerline.lowering.rules.tf.partitions import (
    Partition,
    from_lengths,
    from_row_ids,
    from_splits,
)
from lowerline.support import dtypes
from lowerline.support.dtypes import F64, I64

_LONGEST_RANGE = 2.0**40


def _nested(b: Builder, splits: Sequence[Tensor], values: Tensor) -> list[Partition]:
    """The outermost comes first."""
    b.check(len(splits) > 0, "a ragged tensor needs row splits")
    size, levels = ranked(values, 1, "the values")[0], []
    for each in reversed(splits):
        levels.insert(0, from_splits(b, each, size))
        size = levels[0].rows
    return levels


def _partitions(
    b: Builder, kinds: Sequence[str], tensors: Sequence[Tensor], values: Tensor
) -> list[Partition]:
    counted("row_partition_types", kinds, len(tensors))
    rows, levels = None, []
    for kind, x in zip(kinds, tensors):
        if kind == "FIRST_DIM_SIZE" and rows is None:
            rows = b.size(integer(b, x))
            continue
        if kind == "VALUE_ROWIDS" and rows is not None:
            levels.append(from_row_ids(b, x, rows))
        else:
            one_of("this row partition", kind, "ROW_SPLITS")
            last = b.scalar(as_indices(b, x).get([x.size - 1]))
            levels.append(from_splits(b, x, b.size(last)))
            b.check(rows is None or rows == levels[-1].rows, "the row partitions do not nest")
        rows = levels[-1].size
    count = ranked(values, 1, "the values")[0]
    b.check(len(levels) > 0 and rows == count, "the row partitions do not fit {} values", count)
    return levels


@rule("RaggedTensorToTensor")
def to_tensor(
    b: Builder,
    shape: Tensor,
    values: Tensor,
    default: Tensor,
    *partitions: Tensor,
    row_partition_types: Sequence[str],
) -> Tensor:
    """Rows are cut off or padded to `shape`. There, -1 is the size that holds them all."""
    levels = _partitions(b, row_partition_types, partitions, values)
    outer, rank = len(levels) + 1, len(levels) + values.rank
    if shape.rank:
        shaped(b, shape, [rank], "the shape")
    wanted: list[Any] = sizes(b, b.view(shape, [rank])) if shape.rank else [-1] * rank
    for given, size in zip(wanted[outer:], values.shape[1:]):
        b.check((given < 0) | (given == size), "the values do not fit a size of {}", given)
    extents = [b.select(wanted[0] < 0, levels[0].rows, wanted[0])]
    for given, level in zip(wanted[1:], levels):
        extents.append(given if b.knows(given >= 0) else b.select(given < 0, level.longest, given))
    padding = b.broadcast_to(default, values.shape[1:])
    b.check(default.dtype == values.dtype, "the default must have the type of the values")

    def element(*i: Expr) -> Expr:
        at, inside = i[0], i[0] < levels[0].rows
        for level, column in zip(levels, i[1:]):
            at, end = level.splits.get([at]) + column, level.splits.get([at + 1])
            inside &= at < end
        return b.select(inside, values.get([at, *i[outer:]]), padding[i[outer:]])

    return b.compute([*extents, *values.shape[1:]], element)


@rule("RaggedTensorToSparse")
def to_sparse(b: Builder, *inputs: Tensor) -> list[Tensor]:
    b.check(len(inputs) > 1, "a ragged tensor needs row splits and values")
    levels, (count, *inner) = _nested(b, inputs[:-1], values := inputs[-1]), values.shape
    shape = [levels[0].rows, *(level.longest for level in levels), *inner]
    ids = [level.row_ids for level in levels]

    def index(i: Expr, k: Expr) -> Expr:
        at, *coordinates = b.delinearize(i, [count, *inner])
        for level, rows in zip(levels[::-1], ids[::-1]):
            coordinates.insert(0, level.column(at))
            at = rows[at]
        for axis, coordinate in enumerate(coordinates, 1):
            at = b.select(k == axis, coordinate, at)
        return at

    indices = b.compute([values.size, len(shape)], index)
    return [indices, b.view(values, [values.size]), b.constant(shape, I64)]


@rule("RaggedGather")
def ragged_gather(b: Builder, *inputs: Tensor, OUTPUT_RAGGED_RANK: int) -> list[Tensor]:
    b.check(len(inputs) > 2, "expected row splits, values and indices")
    *splits, values, indices = inputs
    levels = _nested(b, splits, values)
    b.check(OUTPUT_RAGGED_RANK == len(levels) + indices.rank - 1, "the ragged rank is wrong")
    b.check_range(indices, 0, levels[0].rows)
    results = [
        b.compute([b.product(indices.shape[:k]) + 1], lambda i: i * indices.shape[k], I64)
        for k in range(1, indices.rank)
    ]
    picks = b.view(as_indices(b, indices), [indices.size])
    for level in levels:
        new = from_lengths(b, b.map(level.length, picks))
        picks = b.compute([new.size], lambda i: level.splits[picks[new.row_ids[i]]] + new.column(i))
        results.append(new.splits)
    return [*(x.cast(splits[0].dtype) for x in results), b.Gather(values, picks)]


@rule("RaggedRange")
def ragged_range(
    b: Builder, starts: Tensor, limits: Tensor, deltas: Tensor, *, Tsplits: Type = I64
) -> tuple[Tensor, Tensor]:
    """Each input is a vector, or a scalar that holds for all rows."""
    vectors = [x for x in (starts, limits, deltas) if x.rank]
    shape = [shaped(b, x, [vectors[0].size], "each vector") for x in vectors][:1] or [(1,)]
    first, last, step = (b.broadcast_to(x, shape[0]) for x in (starts, limits, deltas))
    b.check(b.min(step != 0).item(), "a step cannot be 0")
    if dtypes.is_float(first.dtype):
        lengths = ((last - first) / step).ceil()
    else:
        lengths = -((first.cast(I64) - last.cast(I64)) // step.cast(I64))
    lengths = b.maximum(lengths, 0)
    b.check(b.sum(lengths.cast(F64)).item() < _LONGEST_RANGE, "the ranges have too many elements")
    rows = from_lengths(b, lengths.cast(I64))
    ids = rows.row_ids
    values = b.compute(
        [rows.size], lambda i: first[ids[i]] + rows.column(i).cast(first.dtype) * step[ids[i]]
    )
    return rows.splits.cast(as_dtype(Tsplits)), values
