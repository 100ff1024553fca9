"""A contraction as a register tile sees it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product

from lowerline.lowering.builder import Dim, Expr
from lowerline.lowering.expr import integers
from lowerline.lowering.expr.access import load_stride
from lowerline.lowering.expr.nodes import TRUE, Var, as_index
from lowerline.lowering.expr.operands import contraction_in, is_weights, stored_element
from lowerline.lowering.expr.reductions import Contraction
from lowerline.lowering.expr.scalars import Cast
from lowerline.lowering.expr.tensor import Load
from lowerline.lowering.expr.traversal import find, walk
from lowerline.lowering.rewriting.nest import Nest
from lowerline.support.dtypes import F32, I8, I32, U8

WORD = 4
"""How many products of bytes one step of an integer contraction sums."""


@dataclass(frozen=True, eq=False)
class SlidingAxis:
    """A loop over positions, whose window slides with a stride of 1, and the loop over its taps."""

    position: Var
    tap: Var
    dilation: int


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
        if not nest.loops or (total := contraction_in(nest.value)) is None:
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
        return integers.product(loop.extent for loop in self.total.loops)

    def is_contiguous(self) -> bool:
        """Whether vectors can be read from the panel as it is."""
        load = stored_element(self.panel)
        return load is not None and load.mask is TRUE and load_stride(load, self.column) == 1

    def depth_order(self) -> list[Var]:
        """The summed loops: those that decide on padding first, then as the rows lie in memory."""
        load = main_load(self.broadcast)
        masked = load.mask.leaves
        return sorted(self.total.loops, key=lambda k: (k not in masked, -load_stride(load, k)))

    def bytes(self) -> list[Expr]:
        """The broadcast and the panel factor as bytes, if a word holds four of each row's."""
        factors = [x.args[0] for x in (self.broadcast, self.panel) if type(x) is Cast]
        loads = [stored_element(x) for x in factors if x.dtype in (I8, U8)]
        if (
            self.total.dtype != I32
            or len(loads) < 2
            or any(x is None or x.dtype != I8 for x in loads)
        ):
            return []
        last, load = self.depth_order()[-1], main_load(self.broadcast)
        is_whole = last.extent % WORD == 0 and last not in load.mask.leaves
        return factors if is_whole and load_stride(load, last) == 1 else []

    def windows(self) -> list[SlidingAxis]:
        """Up to two that Winograd's algorithm could tile: of float32, with constant weights."""
        x, w, nest = self.broadcast, self.panel, self.nest
        if not isinstance(x, Load) or x.dtype != F32 or not is_weights(w):
            return []
        is_static = all(isinstance(k, Var) and isinstance(k.extent, int) for k in w.leaves)
        is_plain = is_static and all(load.mask is TRUE for load in find(w, Load))
        if not is_plain or not x.leaves.isdisjoint(self.batch) or nest.target in set(nest.sources):
            return []
        found = list(_windows(self.rows, self.total.loops, x))[-2:]
        return found if all(each.tap in w.leaves for each in found) else []


def main_load(factor: Expr) -> Load:
    """The load that moves the most; any others are scales and zero points."""
    return max(find(factor, Load), key=lambda x: (len(x.leaves), as_index(x.tensor.size).high))


def _windows(positions: Sequence[Var], taps: Sequence[Var], x: Load) -> Iterator[SlidingAxis]:
    for index, position, tap in product(x.indices, positions, taps):
        gap = integers.stride(index, tap)
        if isinstance(gap, int) and gap > 0 and integers.stride(index, position) == 1:
            sums = walk([x], lambda part: not part.leaves.isdisjoint((position, tap)))
            together = all(
                integers.stride(part, tap) == as_index(integers.stride(part, position) or 0) * gap
                for part in sums
                if isinstance(part, integers.SUMS)
            )
            alone = sum(position in i.leaves or tap in i.leaves for i in x.indices) == 1
            if together and alone and isinstance(tap.extent, int):
                yield SlidingAxis(position, tap, gap)
