"""Lists of tensors, made of plain tensors and scalars so that no later stage has to know them."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from typing import Any

import numpy as np

from lowerline.lowering.builder import Builder, Dim, Expr, Tensor
from lowerline.support.dtypes import I64, NAMES
from lowerline.support.errors import ModelError

Shapes = tuple[tuple[int | None, ...], ...]
"""For each rank that a list's items may have, in rising order: the sizes that they all share."""

OFFSET, RANK, SIZES = 0, 1, 2
"""The columns of a list's table. Sizes beyond an item's rank are 1."""
UNSET = -1
"""Marks, in place of a rank, an item that has no value yet."""
_MOST_ITEMS = 32  # a longer list is never unrolled into a tuple
_MOST_INSERTED = 256  # nor does a tuple grow longer, since each insertion copies it


def merged(shapes: Iterable[Sequence[object]]) -> Shapes:
    known: dict[int, tuple[int | None, ...]] = {}
    for shape in shapes:
        sizes = tuple(size if isinstance(size, int) else None for size in shape)
        others = known.get(len(sizes), sizes)
        known[len(sizes)] = tuple(a if a == b else None for a, b in zip(sizes, others))
    return tuple(known[rank] for rank in sorted(known))


def table_width(shapes: Shapes) -> int:
    return SIZES + max(map(len, shapes), default=0)


def with_rows(b: Builder, buffer: Tensor, rows: Tensor, at: Dim, least: Dim = 0) -> Tensor:
    """The buffer with `rows` written from row `at` on. One that is too short first doubles, which
    keeps appending linear, or grows to `least` rows if that is more.

    The write is inside each arm, so rows read from this buffer are computed before it, and the
    buffer can be updated in place.
    """
    capacity, end = buffer.shape[0], at + rows.shape[0]

    def written(target: Tensor) -> list[Tensor]:
        return [b.insert(target, rows, [at, *[0] * (rows.rank - 1)])]

    def grown() -> list[Tensor]:
        length = b.size(b.maximum(b.maximum(2 * capacity, least), end))
        larger = b.empty([length, *rows.shape[1:]], buffer.dtype)
        return written(b.insert(larger, buffer, [0] * buffer.rank))

    return b.cond(end > capacity, grown, lambda: written(buffer))[0]


@dataclass(frozen=True, eq=False)
class Packed:
    """The items' elements in one vector, and a row of `table` for each; both may be oversized."""

    data: Tensor
    table: Tensor
    count: Dim
    used: Dim


class TensorList:
    """An immutable list: a tuple of tensors while all positions are static, and else `Packed`.

    A negative position counts from the end.
    """

    def __init__(
        self, b: Builder, dtype: np.dtype, items: Sequence[Tensor] | Packed, shapes: Shapes = ()
    ) -> None:
        self.b, self.dtype, self._scope = b, dtype, b.scopes[-1]
        self.items = None if isinstance(items, Packed) else tuple(items)
        self.shapes = merged([*shapes, *(self._checked(x).shape for x in self.items or ())])
        if isinstance(items, Packed):
            self.packed = items

    def __repr__(self) -> str:
        return f"a sequence of {NAMES[self.dtype]}"

    @classmethod
    def unset(cls, b: Builder, dtype: np.dtype, count: Dim) -> TensorList:
        """Places for `count` items, to fill with `replaced`."""
        table = b.compute([count, SIZES], lambda _, j: b.select(j == RANK, UNSET, 0))
        return cls(b, dtype, Packed(b.empty([0], dtype), table, table.shape[0], 0))

    @classmethod
    def unstack(cls, b: Builder, x: Tensor, axis: int = 0) -> TensorList:
        """The slices along an axis, without that axis."""
        x = b.move_axis(x, axis, 0)
        count, *shape = x.shape
        if isinstance(count, int) and count <= _MOST_ITEMS:
            items = [b.compute(shape, lambda *i, k=k: x[k, *i]) for k in range(count)]
            return cls(b, x.dtype, items, merged([shape]))
        table = b.compute(
            [count, SIZES + len(shape)],
            lambda k, j: _choose(b, j, [k * b.product(shape), len(shape), *shape]),
        )
        return cls(b, x.dtype, Packed(b.view(x, [x.size]), table, count, x.size), merged([shape]))

    @classmethod
    def split(cls, b: Builder, x: Tensor, lengths: Tensor, axis: int = 0) -> TensorList:
        """Consecutive pieces along an axis, of the lengths in a vector."""
        axis, lengths, (count,) = x.axis(axis), lengths.cast(I64), lengths.shape
        before, whole, after = x.shape[:axis], x.shape[axis], x.shape[axis + 1 :]
        b.check_range(lengths, 0, whole + 1, "length")
        total = b.sum(lengths).item()
        b.check(total == whole, "the lengths add up to {}, not {}", total, whole)
        shapes = merged([(*before, None, *after)])
        if isinstance(count, int) and count <= _MOST_ITEMS:
            sizes = [b.size(size) for size in lengths.items()]
            pieces = zip(accumulate(sizes, initial=0), sizes)
            items = [b.slice(x, axis, start, size) for start, size in pieces]
            return cls(b, x.dtype, items, () if items else shapes)
        outer, inner = b.product(before), b.product(after)
        starts, owners = _segments(b, lengths, whole)
        source = b.view(x, [outer, whole, inner])

        def element(at: Expr, rest: Expr, i: Expr) -> Expr:
            start, length = starts[owners[at]], lengths[owners[at]]
            row = (at - start) * outer + rest
            return source[row // length, start + row % length, i]

        def entry(k: Expr, j: Expr) -> Expr:
            return _choose(b, j, [starts[k] * outer * inner, x.rank, *before, lengths[k], *after])

        data = b.view(b.compute([whole, outer, inner], element), [x.size])
        table = b.compute([count, SIZES + x.rank], entry)
        return cls(b, x.dtype, Packed(data, table, count, x.size), shapes)

    @property
    def length(self) -> Dim:
        return self.packed.count if self.items is None else len(self.items)

    @cached_property
    def packed(self) -> Packed:
        b, items = self.b, self.items or ()
        with b.inside(self._scope):  # hoisted out of any loop that reads it
            *offsets, used = accumulate((x.size for x in items), initial=0)
            width = table_width(self.shapes)
            if not items:
                return Packed(b.empty([0], self.dtype), b.empty([0, width], I64), 0, 0)
            data = b.concat([b.view(x, [x.size]) for x in items], 0)
            table = b.constant([_entry(*each, width) for each in zip(offsets, items)], I64)
        return Packed(data, table, len(items), used)

    def table(self, width: int) -> Tensor:
        """The table, with room for the sizes of a higher rank."""
        table = self.packed.table
        if table.shape[1] == width:
            return table
        return self.b.pad(table, [0, 0], [0, width - table.shape[1]], 1)

    def is_set(self, position: Dim) -> Any:
        at = self._position(position)
        return self.items is not None or self._read(at, RANK) != UNSET

    def at(self, position: Dim) -> Tensor:
        b, at = self.b, self._position(position)
        if self.items is not None and isinstance(at, int):
            return self.items[at]
        rank = self._read(at, RANK)
        b.check(rank != UNSET, "item {} of the sequence has not been set", at)
        shape = [
            b.size(self._read(at, SIZES + axis)) if size is None else size
            for axis, size in enumerate(self._shape(rank))
        ]
        data, offset = self.packed.data, self._read(at, OFFSET)
        return b.compute(shape, lambda *i: data[offset + b.linearize(i, shape)])

    def inserted(self, x: Tensor, position: Dim | None = None) -> TensorList:
        """With `x` before `position`, or at the end."""
        b = self.b
        at = self.length if position is None else self._position(position, 1)
        if self.items is not None and isinstance(at, int) and len(self.items) < _MOST_INSERTED:
            return TensorList(b, self.dtype, [*self.items[:at], x, *self.items[at:]])
        shapes = merged([*self.shapes, self._checked(x).shape])
        count, width = self.length + 1, table_width(shapes)
        table = self.table(width)
        if at != self.length:
            table = with_rows(b, table, b.slice(table, 0, at, self.length - at), at + 1)
        return self._written(x, table, at, self.packed.used, count, shapes)

    def replaced(self, position: Dim, x: Tensor) -> TensorList:
        b, at = self.b, self._position(position)
        if self.items is not None and isinstance(at, int):
            return TensorList(b, self.dtype, [*self.items[:at], x, *self.items[at + 1 :]])
        shapes = merged([*self.shapes, self._checked(x).shape])
        offset = b.select(self._size(at) >= x.size, self._read(at, OFFSET), self.packed.used)
        return self._written(x, self.table(table_width(shapes)), at, offset, self.length, shapes)

    def erased(self, position: Dim = -1) -> TensorList:
        b, at = self.b, self._position(position)
        if self.items is not None and isinstance(at, int):
            rest = [*self.items[:at], *self.items[at + 1 :]]
            return TensorList(b, self.dtype, rest, () if rest else self.shapes)
        old, count, offset = self.packed, self.length - 1, self._read(at, OFFSET)
        used = b.resolve(b.select(offset + self._size(at) == old.used, offset, old.used))
        table = b.insert(old.table, b.slice(old.table, 0, at + 1, count - at), [at, 0])
        return TensorList(b, self.dtype, Packed(old.data, table, count, used), self.shapes)

    def stacked(self, axis: int = 0, shape: Sequence[Dim] | None = None) -> Tensor:
        """The items along a new axis. Unset ones are zeros. An item has `shape`, if given."""
        b = self.b
        if self.items and shape is None:
            return b.move_axis(b.concat([b.view(x, [1, *x.shape]) for x in self.items], 0), 0, axis)
        sizes = self._common_shape(None) if shape is None else shape
        self._check_shapes(sizes, None)
        data, table = self.packed.data, self.packed.table

        def element(k: Expr, *i: Expr) -> Expr:
            start = b.select(table[k, RANK] == UNSET, -b.product(sizes), table[k, OFFSET])
            return data.get([start + b.linearize(i, sizes)])

        return b.move_axis(b.compute([self.length, *sizes], element), 0, axis)

    def concatenated(self, axis: int = 0) -> Tensor:
        b = self.b
        if self.items:
            return b.concat(self.items, axis)
        shape = self._common_shape(axis)
        axis %= len(shape)
        self._check_shapes(shape, axis)
        data, table = self.packed.data, self.packed.table
        lengths = b.compute(
            [self.length], lambda k: table[k, SIZES + axis] * (table[k, RANK] > 0).cast(I64)
        )
        shape[axis] = b.size(b.sum(lengths).item())
        starts, owners = _segments(b, lengths, shape[axis])
        outer, inner = b.product(shape[:axis]), b.product(shape[axis + 1 :])

        def element(o: Expr, at: Expr, i: Expr) -> Expr:
            k = owners[at]
            return data[table[k, OFFSET] + (o * lengths[k] + at - starts[k]) * inner + i]

        return b.view(b.compute([outer, shape[axis], inner], element), shape)

    def _checked(self, x: Tensor) -> Tensor:
        if not isinstance(x, Tensor) or x.dtype != self.dtype:
            raise ModelError(f"cannot put {x} into {self}")
        return x

    def _position(self, position: Dim, beyond: int = 0) -> Dim:
        b, count = self.b, self.length
        inside = (-count <= position) & (position < count + beyond)
        b.check(inside, "position {} is out of range for a sequence of {} items", position, count)
        return b.resolve(b.select(position < 0, position + count, position))

    def _read(self, at: Dim, column: int) -> Any:
        return self.b.scalar(self.packed.table[at, column])

    def _size(self, at: Dim) -> Any:
        sizes = (self._read(at, column) for column in range(SIZES, table_width(self.shapes)))
        return self.b.select(self._read(at, RANK) == UNSET, 0, self.b.product(sizes))

    def _shape(self, rank: Dim) -> tuple[int | None, ...]:
        """What is known of the items of this rank. If ranks differ, the code depends on which."""
        if not self.shapes:
            raise ModelError("the sequence is empty")
        if len(self.shapes) == 1:
            return self.shapes[0]
        wanted = self.b.value(rank)
        return next((shape for shape in self.shapes if len(shape) == wanted), self.shapes[0])

    def _written(
        self, x: Tensor, table: Tensor, at: Dim, offset: Dim, count: Dim, shapes: Shapes
    ) -> TensorList:
        b, old = self.b, self.packed
        used = b.resolve(b.maximum(old.used, offset + x.size))
        data = with_rows(b, old.data, b.view(x, [x.size]), offset)
        table = with_rows(b, table, b.constant([_entry(offset, x, table_width(shapes))], I64), at)
        return TensorList(b, self.dtype, Packed(data, table, count, used), shapes)

    def _common_shape(self, axis: int | None) -> list[Dim]:
        """The largest size along each axis, among the items that are set."""
        b, table = self.b, self.packed.table

        def largest(column: int) -> Dim:
            def term(k: Expr) -> Expr:
                return b.select(table[k, RANK] == UNSET, 0, table[k, column])

            return b.size(b.maximum(b.fold("max", [self.length], term), 0))

        known = self._shape(largest(RANK))
        if axis is not None and not -len(known) <= axis < len(known):
            raise ModelError(f"axis {axis} is out of range for rank {len(known)}")
        return [largest(SIZES + i) if size is None else size for i, size in enumerate(known)]

    def _check_shapes(self, shape: Sequence[Dim], but: int | None) -> None:
        b, table = self.b, self.table(max(table_width(self.shapes), SIZES + len(shape)))

        def differs(k: Expr) -> Any:
            wrong = table[k, RANK] != len(shape)
            for axis in (axis for axis in range(len(shape)) if axis != but):
                wrong = wrong | (table[k, SIZES + axis] != shape[axis])
            return wrong & (table[k, RANK] != UNSET)

        b.check(~b.fold("max", [self.length], differs), "the sequence's items differ in shape")


def _entry(offset: Dim, x: Tensor, width: int) -> list[Dim]:
    return [offset, x.rank, *x.shape, *[1] * (width - SIZES - x.rank)]


def _choose(b: Builder, index: Expr, options: Sequence[Dim]) -> Expr:
    chosen = b.literal(options[0])
    for position, option in enumerate(options[1:], 1):
        chosen = b.select(index == position, option, chosen)
    return chosen


def _segments(b: Builder, lengths: Tensor, total: Dim) -> tuple[Tensor, Tensor]:
    """For segments laid end to end: where each starts, and which one each position lies in."""
    ends = b.scan("add", lengths, 0)
    marks = b.scatter(b.full([total], 0), ends, b.full(lengths.shape, 1), "add")
    return ends - lengths, b.scan("add", marks, 0)
