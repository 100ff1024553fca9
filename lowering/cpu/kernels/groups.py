"""Which nests can go through their rows together, a block at a time.

Each nest of a group reads, of what the others write, only its own rows or a window around them. So
one thread takes a block of rows through all of them, with no barrier, while the rows are in its
cache; and what only the group reads needs memory for just one block, and the halo of its windows.
"""

from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product

from lowerline.lowering.builder import Dim, Expr, Tensor
from lowerline.lowering.cpu.kernels.products import Product
from lowerline.lowering.expr import integers
from lowerline.lowering.expr.nodes import Var, as_index
from lowerline.lowering.expr.operands import contraction_in
from lowerline.lowering.expr.reductions import Reduce
from lowerline.lowering.expr.tensor import Load
from lowerline.lowering.expr.traversal import find
from lowerline.lowering.rewriting.nest import Nest

BLOCK_UNIT = 12
"""Blocks are a multiple of so many rows where they can be, as the heights of tiles divide it."""
_WIDEST_WINDOW = 256


@dataclass(frozen=True)
class Reach:
    """Row `i` needs the rows from `stride * i + low` to `stride * i + high`."""

    stride: int = 1
    low: int = 0
    high: int = 0

    @staticmethod
    def of(index: Expr, row: Var) -> "Reach":
        """Of an index that moves evenly with the row."""
        stride = as_index(integers.stride(index, row) or 0).low
        rest = index - stride * row
        return Reach(stride, rest.low, rest.high)

    @property
    def halo(self) -> int:
        """How many rows neighbouring blocks both need."""
        return max(0, self.high - self.low + 1 - self.stride)

    @property
    def is_narrow(self) -> bool:
        return max(self.stride, -self.low, self.high) <= _WIDEST_WINDOW

    def rows(self, block: Dim) -> Dim:
        return self.stride * (block - 1) + self.high - self.low + 1

    def through(self, inner: "Reach") -> "Reach":
        """What the rows of this window need in turn."""
        step = inner.stride
        return Reach(self.stride * step, self.low * step + inner.low, self.high * step + inner.high)


@dataclass(frozen=True)
class Group:
    nests: Sequence[Nest]
    rows: Sequence[Sequence[Var]]
    """The same loops in each nest, outermost first."""

    def outermost(self, count: int) -> "Group":
        return Group(self.nests, [own[:count] for own in self.rows])

    @property
    def extents(self) -> list[Dim]:
        return [loop.extent for loop in self.rows[-1]]

    @cached_property
    def windows(self) -> dict[Tensor, list[Reach]]:
        """For each target of which a block needs other rows than its own: what each load needs."""
        needs: dict[Tensor, list[Reach]] = {nest.target: [] for nest in self.nests}
        members = [(nest, own[-1]) for nest, own in zip(self.nests, self.rows)]
        for k, (nest, row) in reversed(list(enumerate(members))):
            own = _union(needs[nest.target])
            for load, (writer, written) in product(find(nest.value, Load), members[:k]):
                if load.tensor is writer.target:
                    index = dict(zip(writer.indices, load.indices))[written]
                    needs[load.tensor].append(own.through(Reach.of(index, row)))
        return {
            nest.target: needs[nest.target]
            for nest, row in members
            if row.extent != self.extents[-1] or _union(needs[nest.target]) != Reach()
        }

    def window(self, target: Tensor) -> Reach:
        return _union(self.windows.get(target, ()))

    def has_room_for_windows(self, temporaries: Container[Tensor]) -> bool:
        """Rows that two blocks need are each thread's own, so nothing else may need them."""
        return all(
            x in temporaries
            and self.leads_with_rows(x)
            and len({w.stride for w in each}) == 1
            and self.window(x).is_narrow
            for x, each in self.windows.items()
        )

    def row_sizes(self) -> dict[Tensor, Dim]:
        """Elements that each target gets for one value of the row loops."""
        return {
            nest.target: integers.product(
                size
                for index, size in zip(nest.indices, nest.target.shape)
                if index.leaves.isdisjoint(own)
            )
            for nest, own in zip(self.nests, self.rows)
        }

    def row_bytes(self) -> Dim:
        sizes = self.row_sizes().items()
        return sum(size * x.dtype.itemsize * self.window(x).stride for x, size in sizes)

    def leads_with_rows(self, target: Tensor) -> bool:
        """Whether a block of rows is one stretch of it."""
        return all(
            index is row and row.extent == size
            for nest, own in zip(self.nests, self.rows)
            if nest.target is target
            for (index, size), row in zip(_long_axes(nest), own)
        )


def _union(windows: Sequence[Reach]) -> Reach:
    if not windows:
        return Reach()
    return Reach(windows[0].stride, min(x.low for x in windows), max(x.high for x in windows))


def _long_axes(nest: Nest) -> list[tuple[Expr, Dim]]:
    return [pair for pair in zip(nest.indices, nest.target.shape) if pair[1] != 1]


def groups_of(nests: Sequence[Nest]) -> Iterator[Group]:
    """The first two nests, the first three and so on, for as long as they have rows in common."""
    first = nests[0]
    axes = _long_axes(first)
    if first.target.shape and first.target.shape[-1] != 1 and not _reduces_rows(first):
        axes.pop()  # its vectors run along that one
    rows = [_leading_loops([index for index, _ in axes], first)]
    for count, nest in enumerate(nests[1:], 2):
        if not (own := rows_of(nest, Group(nests[: count - 1], rows))):
            return
        rows = [each[: len(own)] for each in (*rows, own)]
        yield Group(nests[:count], rows)


def _reduces_rows(nest: Nest) -> bool:
    """Whether it reduces along the last axis of all that it reads."""
    if not find(nest.value, Reduce) or contraction_in(nest.value) is not None:
        return False
    return all(load.args[-1].leaves.isdisjoint(nest.loops) for load in find(nest.value, Load))


def _leading_loops(indices: Sequence[Expr | None], nest: Nest) -> list[Var]:
    """The first indices that are distinct loops of the nest."""
    loops, found = set(nest.loops), []
    for index in indices:
        if not isinstance(index, Var) or index not in loops:
            break
        loops.remove(index)
        found.append(index)
    return found


def rows_of(nest: Nest, earlier: Group) -> list[Var]:
    """The loops of a nest that match the rows of the earlier ones, up to the first window."""
    touched = {x.root for each in earlier.nests for x in (each.target, *each.sources)}
    writers = {each.target.root: (each, own) for each, own in zip(earlier.nests, earlier.rows)}
    tiled = Product.of(nest)  # whose panel may be packed before the group starts
    panels = () if tiled is None else find(tiled.panel, Load)
    if nest.target.root in touched or any(x.tensor.root in writers for x in panels):
        return []
    matches: list[list[Expr | None]] = []
    for load in find(nest.value, Load):
        if load.tensor.root in writers:
            writer, own = writers[load.tensor.root]
            if load.tensor is not writer.target:
                return []
            read = dict(zip(writer.indices, load.indices))
            matches.append(loops := [])
            for row in own:
                if (index := read.get(row)) is None:
                    break
                loops.append(loop := next((x for x in nest.loops if _slides(index, x)), None))
                if loop is None or index is not loop or loop.extent != row.extent:
                    break
    agreed = [a if all(b is a for b in rest) else None for a, *rest in zip(*matches)]
    return _leading_loops(agreed, nest)


def _slides(index: Expr, row: Var) -> bool:
    """Whether the index moves evenly with the row, and all else moves it only a little."""
    stride = integers.stride(index, row)
    is_even = isinstance(stride, int) and stride > 0 and not index.has_loads
    return is_even and Reach.of(index, row).is_narrow
