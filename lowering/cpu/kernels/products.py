"""A contraction as a register tile sees it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from typing import cast

from lowerline.lowering.builder import Dim, Expr, Tensor
from lowerline.lowering.cpu.kernels.integer_sums import IntegerSum
from lowerline.lowering.expr import integers
from lowerline.lowering.expr.access import load_stride
from lowerline.lowering.expr.nodes import TRUE, Var, as_index, interned, node
from lowerline.lowering.expr.opcodes import Op
from lowerline.lowering.expr.operands import contraction_in, is_weights, stored_element
from lowerline.lowering.expr.reductions import Contraction, Reduce
from lowerline.lowering.expr.tensor import Load
from lowerline.lowering.expr.traversal import find, substitute, walk
from lowerline.lowering.rewriting.nest import Nest
from lowerline.support.dtypes import F32


class BlockSum(Reduce):
    """A sum over blocks, whose term holds a contraction. One register tile computes both."""

    __slots__ = ()

    @staticmethod
    def of(loops: Sequence[Var], term: Expr) -> Expr:
        long = [loop for loop in loops if loop.extent != 1]
        term = substitute(term, {loop: 0 for loop in loops if loop.extent == 1})
        key = (BlockSum, term.serial, *[loop.serial for loop in long])
        return interned(key, BlockSum, Op.ADD, long, term) if long else term

    def over(self, loops: Sequence[Var], args: Sequence[Expr]) -> Expr:
        return BlockSum.of(loops, *args)


class Staged(Expr):
    """An element of a panel, and a load from a buffer in which each thread may keep one panel."""

    __slots__ = ()

    @property
    def element(self) -> Expr:
        return self.args[0]

    @property
    def buffer(self) -> Tensor:
        return cast(Load, self.args[1]).tensor

    def rebuilt(self, args: Sequence[Expr]) -> Expr:
        return node(Staged, tuple(args), self.dtype)


class Excess(Expr):
    """A weight, of which a part may be in a list of further steps. See `steps/pairing.py`.

    Its arguments are loads: of what is not in the list; of where the entries for its vector of
    columns start, and end; and from the lists of their steps, and of their words.
    """

    __slots__ = ()

    def rebuilt(self, args: Sequence[Expr]) -> Expr:
        return node(Excess, tuple(args), self.dtype)


@dataclass(frozen=True, eq=False)
class SlidingAxis:
    """A loop over positions, whose window slides with a stride of 1, and the loop over its taps."""

    position: Var
    tap: Var
    dilation: int
    is_exact: bool
    """Whether its sums are of integers."""


@dataclass(frozen=True, eq=False)
class Product:
    """One factor, the *panel*, is read as vectors along the nest's last loop, the *column*.

    The other is broadcast, one element for each row of the tile. All loops that the panel does not
    depend on are rows, so a convolution is a matrix product whose rows have their own addresses.
    """

    nest: Nest
    total: Contraction
    broadcast: Expr
    panel: Expr

    @staticmethod
    def of(nest: Nest) -> Product | None:
        blocks = find(nest.value, BlockSum)
        if (
            not nest.loops
            or (total := contraction_in(blocks[-1].term if blocks else nest.value)) is None
        ):
            return None
        column = nest.loops[-1]
        broadcast, panel = sorted(total.args, key=lambda factor: column in factor.leaves)
        loads = [find(factor, Load) for factor in total.args]
        if column not in panel.leaves - broadcast.leaves - nest.mask.leaves or not all(loads):
            return None
        if any(index.has_loads for each in loads for load in each for index in load.args):
            return None
        is_contiguous = integers.stride(nest.position, column) == 1
        return Product(nest, total, broadcast, panel) if is_contiguous else None

    @property
    def result(self) -> Reduce:
        """What the epilogue gets: the contraction, or a sum over blocks around it."""
        return find(self.nest.value, Reduce)[0]

    @property
    def column(self) -> Var:
        return self.nest.loops[-1]

    @property
    def rows(self) -> list[Var]:
        return [loop for loop in self.nest.loops if loop not in self.panel.leaves]

    @property
    def batch(self) -> list[Var]:
        return [loop for loop in self.nest.loops[:-1] if loop in self.panel.leaves]

    @property
    def row_count(self) -> Dim:
        return integers.product(loop.extent for loop in self.rows)

    @property
    def depth(self) -> Dim:
        return integers.product(k.extent for x in find(self.result, Reduce) for k in x.loops)

    def is_contiguous(self) -> bool:
        """Whether vectors can be read from the panel as it is."""
        load = stored_element(self.panel)
        return load is not None and load.mask is TRUE and load_stride(load, self.column) == 1

    def depth_order(self) -> list[Var]:
        """The summed loops: those that decide on padding first, then as the rows lie in memory."""
        load = main_load(self.broadcast)
        masked = load.mask.leaves
        return sorted(self.total.loops, key=lambda k: (k not in masked, -load_stride(load, k)))

    def integer_sum(self) -> IntegerSum | None:
        return IntegerSum.of(self.depth_order(), self.broadcast, self.panel)

    def windows(self) -> list[SlidingAxis]:
        """Up to two that Winograd's algorithm could tile, with constant weights."""
        x, w, nest = self.broadcast, self.panel, self.nest
        if not is_weights(w) or len(self.total.loops) < 2:
            return []
        if not isinstance(x, Load) or x.dtype != F32:
            total = self.integer_sum()
            if total is None or total.blocks or set(total.depth) != set(self.total.loops):
                return []
            x = total.x.steps
        is_static = all(isinstance(k, Var) and isinstance(k.extent, int) for k in w.leaves)
        is_plain = is_static and all(load.mask is TRUE for load in find(w, Load))
        if not is_plain or not x.leaves.isdisjoint(self.batch) or nest.target in set(nest.sources):
            return []
        found = list(_windows(self.rows, self.total.loops, x))[-2:]
        return found if all(each.tap in w.leaves for each in found) else []


def main_load(factor: Expr) -> Load:
    """The load that moves the most; any others are scales and zero points."""
    return max(find(factor, Load), key=lambda x: (len(x.leaves), as_index(x.tensor.size).high))


def _windows(positions: Sequence[Var], taps: Sequence[Var], x: Expr) -> Iterator[SlidingAxis]:
    indices = main_load(x).indices
    for index, position, tap in product(indices, positions, taps):
        gap = integers.stride(index, tap)
        if isinstance(gap, int) and gap > 0 and integers.stride(index, position) == 1:
            sums = walk([x], lambda part: not part.leaves.isdisjoint((position, tap)))
            together = all(
                integers.stride(part, tap) == as_index(integers.stride(part, position) or 0) * gap
                for part in sums
                if isinstance(part, integers.SUMS)
            )
            alone = sum(position in i.leaves or tap in i.leaves for i in indices) == 1 and all(
                y is main_load(x) or position not in y.leaves for y in find(x, Load)
            )
            if together and alone and isinstance(tap.extent, int):
                yield SlidingAxis(position, tap, gap, x.dtype != F32)
