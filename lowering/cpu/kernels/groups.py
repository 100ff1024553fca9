"""Which nests can go through their rows together, a block at a time.

Each nest of a group reads, of what the others write, only the rows that it works on itself. So one
thread takes a block of rows through all of them, with no barrier, while the rows are in its cache;
and what only the group reads needs memory for just one block.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from lowerline.lowering.builder import Dim, Expr, Tensor
from lowerline.lowering.cpu.kernels.products import Product
from lowerline.lowering.expr import integers
from lowerline.lowering.expr.nodes import Var
from lowerline.lowering.expr.operands import contraction_in
from lowerline.lowering.expr.reductions import Reduce
from lowerline.lowering.expr.tensor import Load
from lowerline.lowering.expr.traversal import find
from lowerline.lowering.rewriting.nest import Nest

BLOCK_UNIT = 12
"""Blocks are a multiple of so many rows where they can be, as the heights of tiles divide it."""


@dataclass(frozen=True)
class Group:
    nests: Sequence[Nest]
    rows: Sequence[Sequence[Var]]
    """The same loops in each nest, outermost first."""

    def outermost(self, count: int) -> "Group":
        return Group(self.nests, [own[:count] for own in self.rows])

    @property
    def extents(self) -> list[Dim]:
        return [loop.extent for loop in self.rows[0]]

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
        return sum(size * x.dtype.itemsize for x, size in self.row_sizes().items())

    def leads_with_rows(self, target: Tensor) -> bool:
        """Whether a block of rows is one stretch of it."""
        return all(
            index is row and row.extent == size
            for nest, own in zip(self.nests, self.rows)
            if nest.target is target
            for (index, size), row in zip(_long_axes(nest), own)
        )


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
        if not (own := _rows_of(nest, Group(nests[: count - 1], rows))):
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


def _rows_of(nest: Nest, earlier: Group) -> list[Var]:
    """The loops of a nest that match the rows of the earlier ones, as far as any do."""
    touched = {x.root for each in earlier.nests for x in (each.target, *each.sources)}
    writers = {each.target.root: (each, own) for each, own in zip(earlier.nests, earlier.rows)}
    product = Product.of(nest)  # whose panel may be packed before the group starts
    panels = () if product is None else find(product.panel, Load)
    if nest.target.root in touched or any(x.tensor.root in writers for x in panels):
        return []
    matches: list[list[Expr | None]] = []
    for load in find(nest.value, Load):
        if load.tensor.root in writers:
            writer, own = writers[load.tensor.root]
            if load.tensor is not writer.target:
                return []
            read = dict(zip(writer.indices, load.indices))
            matches.append([read.get(row) for row in own])
    agreed = [a if all(b is a for b in rest) else None for a, *rest in zip(*matches)]
    found = _leading_loops(agreed, nest)
    same = [loop.extent == row.extent for loop, row in zip(found, earlier.rows[0])]
    return found[: next((k for k, is_same in enumerate(same) if not is_same), len(found))]
