"""How a vector of values is divided into rows, in ragged and in sparse tensors."""

from dataclasses import dataclass
from functools import cached_property

from lowerline.lowering.builder import Builder, Dim, Expr, Tensor
from lowerline.lowering.rules.common.arguments import shaped
from lowerline.lowering.rules.common.composing import as_indices
from lowerline.support.dtypes import I64


@dataclass
class Partition:
    b: Builder
    splits: Tensor
    """Row `r` has the values from `splits[r]` up to `splits[r + 1]`."""
    rows: Dim
    size: Dim
    """The number of values."""

    def length(self, row: Expr) -> Expr:
        return self.splits[row + 1] - self.splits[row]

    @cached_property
    def longest(self) -> Dim:
        b = self.b
        return b.size(b.maximum(b.max(b.compute([self.rows], self.length)).item(), 0))

    @cached_property
    def row_ids(self) -> Tensor:
        """The row of each value."""
        ends = self.b.slice(self.splits, 0, 1, self.rows)
        return self.b.scan("add", _occurrences(self.b, ends, self.size), 0)

    def column(self, value: Expr) -> Expr:
        return value - self.splits[self.row_ids[value]]

    def sparse(self, values: Tensor) -> list[Tensor]:
        """The indices, the values and the shape of a sparse matrix."""
        b = self.b
        indices = b.compute(
            [self.size, 2], lambda i, k: b.select(k == 0, self.row_ids[i], self.column(i))
        )
        return [indices, values, b.constant([self.rows, self.longest], I64)]


def _occurrences(b: Builder, ids: Tensor, count: Dim) -> Tensor:
    return b.scatter(b.full([count], 0, I64), ids, b.full(ids.shape, 1, I64), "add")


def _ascends(b: Builder, x: Tensor) -> Expr:
    """From 0 or more."""
    return b.min(b.compute(x.shape, lambda i: x.get([i - 1]) <= x[i])).item()


def from_lengths(b: Builder, lengths: Tensor, size: Dim | None = None) -> Partition:
    """None may be negative. `size` is their sum, if that is known."""
    (rows,) = lengths.shape
    splits = b.scan("add", b.pad(lengths, [1], [0]), 0)
    return Partition(b, splits, rows, b.size(b.scalar(splits[rows])) if size is None else size)


def from_splits(b: Builder, splits: Tensor, size: Dim) -> Partition:
    (count,), splits = shaped(b, splits, [None], "the row splits"), as_indices(b, splits)
    fits = (count > 0) & (splits.get([0]) == 0) & (splits.get([count - 1]) == size)
    b.check(fits & _ascends(b, splits), "the row splits must ascend from 0 to {}", size)
    return Partition(b, splits, b.size(count - 1), size)


def from_row_ids(b: Builder, ids: Tensor, rows: Dim, any_order: bool = False) -> Partition:
    """With `any_order`, it describes the values once they are sorted by row."""
    (size,), ids = shaped(b, ids, [None], "the row ids"), as_indices(b, ids)
    b.check_range(ids, 0, rows, "row")
    if not any_order:
        b.check(_ascends(b, ids), "the values must be in the order of their rows")
    return from_lengths(b, _occurrences(b, ids, rows), size)
