"""Finds runs of kernels that can go through their rows together, a block at a time.

Each kernel of a group reads, of what the others write, only the rows that it works on itself. So
one thread takes a block of rows through all of them, with no barrier, while the rows are in its
cache; and what only the group reads needs memory for just one block.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from lowerline.lowering.builder import Dim, Expr, Tensor
from lowerline.lowering.expr import integers, scalars
from lowerline.lowering.expr.contraction import tile_loads
from lowerline.lowering.expr.nodes import TRUE, Const, Var, as_dim, as_index
from lowerline.lowering.expr.reductions import Reduce
from lowerline.lowering.expr.tensor import Load
from lowerline.lowering.expr.traversal import find
from lowerline.lowering.rewriting.kernel import Kernel

_MOST_SHARED = 640 << 10  # bytes that every block reads, and that must stay in the cache
_SMALL, _LARGE = 32 << 10, 288 << 10  # bytes of a block, for the first- and second-level cache
_ROWS = 12  # a multiple of the heights of register tiles
_FARTHEST = 64  # kernels that one may move past, which keeps compile time linear
_LEAST_BLOCKS, _LEAST_BYTES = 12, 1 << 20  # less is in the cache anyway


@dataclass(frozen=True)
class Group:
    kernels: Sequence[Kernel]
    rows: Sequence[Sequence[Expr]]
    """The same loops in each kernel. A task is a block of the last, at one place of the rest."""
    block: Dim

    def row_size(self, member: int) -> Dim:
        """Elements that the kernel writes for one value of the row loops."""
        return _row_size(self.kernels[member], self.rows[member])

    def leads_with_rows(self, member: int) -> bool:
        kernel, rows = self.kernels[member], self.rows[member]
        moving = [i for i, size in zip(kernel.indices, kernel.target.shape) if size != 1]
        extents = [size for size in kernel.target.shape if size != 1]
        return all(i is row and row.extent == n for i, row, n in zip(moving, rows, extents))


def _row_size(kernel: Kernel, rows: Sequence[Var]) -> Dim:
    pairs = zip(kernel.indices, kernel.target.shape)
    return integers.product(size for index, size in pairs if index.leaves.isdisjoint(rows))


def regrouped(kernels: Sequence[Kernel], root: Callable[[Tensor], Tensor]) -> list[int]:
    """An order in which no product with weights interrupts products of data, as in attention."""
    weighted = [{x.tensor.array is not None for x in tile_loads(k.value)} for k in kernels]
    order: list[int] = []

    def precedes(first: Kernel, second: Kernel) -> bool:
        return any(
            root(a.target) in {root(x) for x in (b.target, *b.sources)}
            for a, b in ((first, second), (second, first))
        )

    for number, kernel in enumerate(kernels):
        place, earliest = len(order), max(0, len(order) - _FARTHEST)
        while (
            True in weighted[number] and place > earliest and True not in weighted[order[place - 1]]
        ):
            if precedes(kernels[order[place - 1]], kernel):
                break
            place -= 1
        order.insert(place if any(weighted[k] for k in order[place:]) else len(order), number)
    return order


def next_group(kernels: Sequence[Kernel], root: Callable[[Tensor], Tensor]) -> Group | None:
    """The longest worthwhile group that starts with the first kernel."""
    first, best = kernels[0], None
    sums_rows = find(first.value, Reduce) and not tile_loads(first.value) and _is_per_row(first)
    shape = first.target.shape if sums_rows else first.target.shape[:-1]
    leading = [i for i, size in zip(first.indices, shape) if size != 1]
    rows = [_while_loops(leading, first)]
    for count, kernel in enumerate(kernels[1:], 2):
        own = _rows_of(kernel, kernels[: count - 1], rows, root)
        rows = [each[: len(own)] for each in (*rows, own)]
        is_optional = first.is_needed is not TRUE or kernel.is_needed is not TRUE
        if not own or is_optional or _weights(kernels[:count]) > _MOST_SHARED:
            break
        best = _blocked(kernels[:count], rows) or best
    return best


def _is_per_row(kernel: Kernel) -> bool:
    """Whether the kernel reduces along the last axis of what it reads."""
    loads = find(kernel.value, Load)
    return all(load.args[-1].leaves.isdisjoint(kernel.loops) for load in loads)


def _while_loops(indices: Sequence[Expr | None], kernel: Kernel) -> list[Expr]:
    """The first indices that are distinct loops of the kernel."""
    loops, found = set(kernel.loops), []
    for index in indices:
        if index is None or index not in loops:
            break
        loops.remove(index)
        found.append(index)
    return found


def _rows_of(
    kernel: Kernel,
    earlier: Sequence[Kernel],
    rows: Sequence[Sequence[Expr]],
    root: Callable[[Tensor], Tensor],
) -> list[Expr]:
    """The loops of a kernel that match the rows of the earlier ones, as far as any do."""
    touched = {root(x) for k in earlier for x in k.sources}
    writers = {root(k.target): (k, own) for k, own in zip(earlier, rows)}
    if root(kernel.target) in touched | writers.keys():
        return []
    matches: list[list[Expr | None]] = []
    for load in find(kernel.value, Load):
        if root(load.tensor) in writers:
            writer, own = writers[root(load.tensor)]
            if load.tensor is not writer.target:
                return []
            read = dict(zip(writer.indices, load.indices))
            matches.append([read.get(row) for row in own])
    agreed = [a if all(b is a for b in rest) else None for a, *rest in zip(*matches)]
    found = _while_loops(agreed, kernel)
    same = [loop.extent == row.extent for loop, row in zip(found, rows[0])]
    return found[: next((k for k, is_same in enumerate(same) if not is_same), len(found))]


def _weights(kernels: Sequence[Kernel]) -> int:
    """Bytes of the constants that every block reads anew. Lookup tables do not count."""
    loads = (load for kernel in kernels for load in find(kernel.value, Load))
    arrays = {x.tensor: x.tensor.array for x in loads if not any(i.has_loads for i in x.args)}
    return sum(array.nbytes for array in arrays.values() if array is not None)


def _shared(kernels: Sequence[Kernel], rows: Sequence[Sequence[Expr]]) -> int:
    """Bytes of all that every block reads anew; dynamic sizes count as 1."""
    total = _weights(kernels)
    for kernel, own in zip(kernels, rows):
        for load in find(kernel.value, Load):
            if own[-1] not in load.leaves and load.tensor.array is None:
                pairs = zip(load.indices, load.tensor.shape)
                whole = (n for i, n in pairs if isinstance(n, int) and i.leaves.isdisjoint(own))
                total += int(integers.product(whole)) * load.dtype.itemsize
    return total


def _blocked(kernels: Sequence[Kernel], all_rows: Sequence[Sequence[Expr]]) -> Group | None:
    """Block the outermost row loop whose rows fit the cache, if that leaves enough tasks."""
    for depth in range(1, len(all_rows[0]) + 1):
        rows = [own[:depth] for own in all_rows]
        sizes = (_row_size(k, own) * k.target.dtype.itemsize for k, own in zip(kernels, rows))
        size, (*above, extent) = as_index(sum(sizes)), (loop.extent for loop in rows[0])
        if not isinstance(size, Const):  # as in attention, whose rows are as long as they are many
            fits = depth == len(all_rows[0]) and above and not isinstance(extent, int)
        else:  # a dynamic outermost size is often a batch of 1, and one task must not be much
            fits = size.low <= (_LARGE if above or isinstance(extent, int) else _SMALL)
        if not fits or (shared := _shared(kernels, rows)) > _MOST_SHARED:
            continue
        budget = _SMALL if max(shared, size.low * _ROWS) <= _SMALL else _LARGE
        block = scalars.maximum(budget // scalars.maximum(size, 1), 1)
        block = block if size.low > _SMALL else scalars.maximum(block // _ROWS, 1) * _ROWS
        count = extent * integers.product(n for n in above if isinstance(n, int))
        if isinstance(extent, int):
            if count * size.low < _LEAST_BYTES:
                return None
            block = scalars.clamp(count // _LEAST_BLOCKS, 1, scalars.minimum(block, extent))
        else:
            block = scalars.minimum(block, _ROWS * (1 + count // (2 * _ROWS * _LEAST_BLOCKS)))
        return Group(kernels, rows, as_dim(block))
    return None
