"""The schedule of kernels that read along one axis and write along another."""

from dataclasses import dataclass

from xdsl.ir import SSAValue

from lowerline.lowering.builder import Dim, Expr
from lowerline.lowering.cpu.schedule.nests import Nest, coalesced
from lowerline.lowering.cpu.schedule.writer import Writer
from lowerline.lowering.expr import integers, scalars, traversal
from lowerline.lowering.expr.nodes import TRUE, as_index
from lowerline.lowering.expr.reductions import Reduce
from lowerline.lowering.expr.tensor import Load
from lowerline.lowering.expr.traversal import find, substitute, substitute_all
from lowerline.support.dtypes import BOOL
from lowerline.support.types import storage_type

_BLOCKS = 8  # squares in one task


@dataclass
class Transposing:
    """Square blocks are turned in registers, so that both sides move whole vectors."""

    w: Writer
    nest: Nest
    load: Expr
    across: Expr
    """The loop along which the load is contiguous."""

    @staticmethod
    def match(w: Writer, nest: Nest) -> "Transposing | None":
        if find(nest.value, Reduce) or nest.mask is not TRUE or not nest.loops:
            return None
        loops, (position, value) = coalesced(nest.loops, [nest.position, nest.value])
        strided = [
            x for x in find(value, Load) if integers.stride(x.args[1], loops[-1]) not in (0, 1, -1)
        ]
        if len(strided) != 1 or integers.stride(position, loops[-1]) != 1 or loops[-1].high < 7:
            return None
        (load,) = strided
        across = [x for x in loops[:-1] if integers.stride(load.args[1], x) == 1 and x.high >= 7]
        if not across or load.dtype == BOOL or any(arg.has_loads for arg in load.args):
            return None
        return Transposing(w, Nest(loops, nest.target, position, value), load, across[-1])

    def write(self) -> Dim:
        w, lanes = self.w, self.w.lanes
        *others, column = (loop for loop in self.nest.loops if loop is not self.across)
        span = _BLOCKS * lanes
        sizes = [(self.across.extent + lanes - 1) // lanes, (column.extent + span - 1) // span]
        shape = [*(loop.extent for loop in others), *sizes]
        with w.tasks(integers.product(shape)) as task:
            *outer, row, block = integers.delinearize(task, shape)
            left = scalars.clamp(column.extent - block * span, 0, span)
            w.count(
                (left + lanes - 1) // lanes,
                lambda k: self._square(
                    dict(zip(others, outer)), row * lanes, block * span + k * lanes
                ),
            )
        return integers.product(shape)

    def _square(self, outer: dict[Expr, Expr], row: Expr, start: Expr) -> None:
        w, nest, across, column = self.w, self.nest, self.across, self.nest.loops[-1]
        lanes, square = w.lanes, w.scratch(w.lanes**2, self.load.dtype)

        def inside(loop: Expr, first: Expr) -> Expr:
            return TRUE if loop.extent % lanes == 0 else first + w.lane < loop.extent

        load = w.at(substitute(self.load, outer), across, row, inside(across, row))
        last = as_index(column.extent - 1)  # beyond it, rows repeat and are never used
        rows = [
            start + k if inside(column, start) is TRUE else scalars.minimum(start + k, last)
            for k in range(lanes)
        ]
        type = w.vector(storage_type(load.dtype))
        vectors = [w.typed(substitute(load, {column: index}), type) for index in rows]
        for k, vector in enumerate(_transposed(w, vectors)):
            w.put(square, k * lanes + w.lane, vector)

        def store(k: Expr) -> None:
            value = traversal.replace(nest.value, {self.load: w.pin(square[k * lanes + w.lane])})
            parts = substitute_all([nest.position, value], outer | {across: row + k})
            mask = inside(column, start)
            position, value = w.all_at(parts, column, start, mask)
            w.put(nest.target, position, value, mask)

        w.count(scalars.clamp(across.extent - row, 0, lanes), store)


def _transposed(w: Writer, rows: list[SSAValue]) -> list[SSAValue]:
    """Each round interleaves the first half of the rows with the second."""
    half = len(rows) // 2
    orders = [[k // 2 + k % 2 * len(rows) + first for k in range(len(rows))] for first in (0, half)]
    for _ in range(half.bit_length()):
        rows = [w.shuffle(a, b, order) for a, b in zip(rows, rows[half:]) for order in orders]
    return rows
