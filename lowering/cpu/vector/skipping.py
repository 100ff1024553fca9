"""Finds the keys of a block that a mask leaves no weight, so that attention can skip them.

That must change no result. A NaN in a key outlasts a mask that is added, and an infinite value
times a weight of zero is NaN, so the block must be finite. Its largest elements then bound every
dot product, and a key is skipped if its score is below `_HIDDEN` at both of those bounds. The
weight of such a key rounds to zero in every row that `is_unaffected`.
"""

import math
from collections.abc import Sequence

import numpy as np
from xdsl.ir import SSAValue

from lowerline.lowering.builder import Dim, Expr
from lowerline.lowering.cpu.kernels.attention import Heads, MaskEdge, edges_of
from lowerline.lowering.cpu.vector.reductions import KernelWriter
from lowerline.lowering.cpu.vector.softmax import in_steps
from lowerline.lowering.expr import scalars
from lowerline.lowering.expr.attention import applied
from lowerline.lowering.expr.nodes import TRUE, Var, as_index
from lowerline.lowering.expr.opcodes import Op
from lowerline.lowering.expr.reductions import reduce
from lowerline.lowering.expr.tensor import Load
from lowerline.lowering.expr.traversal import find, substitute

_HIDDEN, _LEAST_TOP = -2048.0, -1024.0  # the exponential of their difference is 0 in float64 too
_TAME = 1 << 61

Range = tuple[Expr, Expr]
"""A first index and a count."""


def is_unaffected(top: Expr, total: Expr) -> Expr:
    """By the keys that were skipped, given a row's greatest score and its sum of powers."""
    return (top > _LEAST_TOP) & (total > 0)


def magnitude(loops: Sequence[Var], x: Expr) -> Expr:
    """The greatest, or NaN. As integers, floats are in the same order and quicker to compare."""
    bits = np.dtype(f"i{x.dtype.itemsize}")
    return reduce(Op.MAX, loops, abs(x).bitcast(bits)).bitcast(x.dtype)


class Skipper:
    def __init__(
        self, w: KernelWriter, heads: Heads, score: Expr, is_wanted: Expr, largest: Expr
    ) -> None:
        """For one task. `largest` is the magnitude of its queries."""
        self.w, self.heads, self.score, self.is_wanted = w, heads, score, is_wanted
        zero = scalars.zero(largest.dtype)
        (self.largest,) = w.cond(is_wanted, lambda: [w.pinned(w.emit(largest))], lambda: [zero])
        self.limit: Expr
        """Of a block's dot products. It is infinite or NaN if nothing is to be skipped."""

    def enter(self, rows: Range, keys: Range, key: Expr, value: Expr) -> None:
        """A block of keys. It is looked at only if the mask hides one of its corners."""
        self.start, self.count = keys
        w, heads, row = self.w, self.heads, Var(self.count)

        def limit() -> list[Expr]:
            keys, values = (
                magnitude([row, loop], substitute(x, {heads.keys: self.start + row}))
                for x, loop in ((key, heads.features), (value, heads.column))
            )
            terms = scalars.cast(2 * heads.features.extent, key.dtype)  # twice, for rounding
            bound = scalars.select(values < math.inf, self.largest * keys * terms, math.nan)
            return [w.pinned(w.emit(bound))]

        corners = (rows[0], self.start + self.count - 1), (sum(rows) - 1, self.start)
        a, b = (applied(self._at(self.score, *at), scalars.zero(key.dtype)) for at in corners)
        is_wanted = w.pinned(w.emit(self.is_wanted & ((a < _HIDDEN) | (b < _HIDDEN))))
        (self.limit,) = w.cond(is_wanted, limit, lambda: [scalars.literal(math.nan, key.dtype)])

    def visible(self, rows: Range) -> Range:
        """From the first to the last key that any of these rows may see."""
        w, leaves = self.w, (self.heads.queries, self.heads.keys)
        edges = edges_of(self.score, *leaves)

        def search() -> list[Dim]:
            has_table = any(self.heads.keys in x.leaves for x in find(self.score, Load))
            first, end = self._scanned(rows) if has_table or not edges else (0, self.count)
            for edge in edges:
                first, end = self._cut(edge, rows, first, end)
            return [first, end]

        first, end = w.cond(self.limit < math.inf, search, lambda: [0, self.count])
        first, end = (w.pinned(w.index(x), is_size=True) for x in (first, end))
        return self.start + first, scalars.minimum(end - first, self.count.high)

    def _scanned(self, rows: Range) -> list[Expr]:
        """By the score of each row and key, a vector of keys at a time."""
        w, count, lanes = self.w, self.count, self.w.lanes

        def step(number: Expr, first: SSAValue, end: SSAValue) -> list[SSAValue]:
            row, key = Var(rows[1]), Var(scalars.clamp(count - number * lanes, 1, lanes))
            score = self._at(self.score, rows[0] + row, self.start + number * lanes + key)
            loops = [x for x in (row, key) if x in score.leaves]
            is_hidden = reduce(Op.AND, loops, self._is_hidden(score))
            before, after = w.pinned(first, is_size=True), w.pinned(end, is_size=True)
            ends = scalars.minimum(before, number * lanes), number * lanes + key.extent
            return [w.element(scalars.select(is_hidden, *x)) for x in zip((before, after), ends)]

        nothing = [w.element(count), w.element(as_index(0))]
        return [*map(w.pinned, w.count(in_steps(count, lanes), step, nothing))]

    def _cut(self, edge: MaskEdge, rows: Range, first: Dim, end: Dim) -> list[Expr]:
        """By the row that sees farthest on that side."""
        row = sum(rows) - 1 if edge.grows else rows[0]
        less, more = (self._at(x, row, self.start) for x in (edge.less, edge.more))
        holds = self._is_hidden(edge.beyond)
        for x in (less, more):  # so that neither overflows within the block
            holds &= (x > -_TAME) & (x < _TAME) if x.is_data else TRUE
        place = scalars.clamp(more - less if edge.is_end else less - more + 1, 0, self.count)
        if edge.is_end:
            return [as_index(first), scalars.select(holds, scalars.minimum(end, place), end)]
        return [scalars.select(holds, scalars.maximum(first, place), first), as_index(end)]

    def _at(self, x: Expr, row: Dim, key: Dim) -> Expr:
        return substitute(x, {self.heads.queries: row, self.heads.keys: key})

    def _is_hidden(self, score: Expr) -> Expr:
        return (applied(score, self.limit) < _HIDDEN) & (applied(score, -self.limit) < _HIDDEN)
