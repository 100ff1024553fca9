"""Decodes a panel of narrow weights once, for all the tiles of rows that pass by it."""

from collections.abc import Mapping, Sequence

from lowerline.lowering.builder import Expr
from lowerline.lowering.cpu.kernels.products import Staged
from lowerline.lowering.cpu.vector.reductions import KernelWriter
from lowerline.lowering.expr import integers
from lowerline.lowering.expr.nodes import Var, as_index
from lowerline.lowering.expr.traversal import substitute
from lowerline.support.dtypes import I64


class Stage:
    """Each thread has its own part of the buffer, and remembers which panel lies there."""

    def __init__(
        self, w: KernelWriter, x: Staged, summed: Sequence[Var], column: Var, width: int
    ) -> None:
        self.w, self.x, self.column, self.width = w, x, column, width
        self.loops = [k for k in summed if k in x.leaves]
        extents = [k.extent for k in self.loops]
        row = integers.linearize([w.thread, *self.loops], [0, *extents])
        self.position = row * width + column % width
        self.current = w.scratch(1, I64)
        with w.inside(w.scopes[0]):
            w.put(self.current, as_index(0), as_index(-1))

    @property
    def decoded(self) -> Expr:
        return self.x.buffer.load([self.position])

    def fill(self, batch: Mapping[Var, Expr], panel: Expr, panels: Expr) -> None:
        w, zero = self.w, as_index(0)
        number = integers.linearize([*batch.values(), panel], [*(k.extent for k in batch), panels])

        def decode(at: Mapping[Var, Expr], loops: Sequence[Var]) -> None:
            if loops:
                steps = integers.product(k.extent for k in loops)
                unroll = w.unroll if as_index(steps).high <= w.unroll else 1
                w.count(
                    loops[0].extent, lambda i: decode({**at, loops[0]: i}, loops[1:]), (), unroll
                )
                return
            for first in range(0, self.width, w.lanes):
                place = {**at, self.column: panel * self.width + first + w.lane}
                w.put(
                    self.x.buffer, *(substitute(x, place) for x in (self.position, self.x.element))
                )

        def renew() -> None:
            decode(batch, self.loops)
            w.put(self.current, zero, number)

        w.when(w.pin(self.current[zero]) != number, renew)
