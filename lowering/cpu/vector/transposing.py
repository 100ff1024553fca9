"""Writes a transposition: squares are transposed in registers, so both sides move whole vectors."""

from collections.abc import Iterable

import numpy as np
from xdsl.ir import SSAValue

from lowerline.dialects.schedule import Schedule
from lowerline.lowering.builder import Expr
from lowerline.lowering.cpu.kernels.transposes import Transpose
from lowerline.lowering.cpu.vector.approximations import approximated
from lowerline.lowering.cpu.vector.reductions import KernelWriter, Vectors
from lowerline.lowering.cpu.vector.writer import Writer
from lowerline.lowering.expr import integers, scalars, traversal
from lowerline.lowering.expr.nodes import TRUE, Var, as_index
from lowerline.lowering.expr.opcodes import OPCODES, Op, kind
from lowerline.lowering.expr.traversal import substitute, substitute_all
from lowerline.support.types import storage_type


class TransposeWriter:
    """A task takes a row of squares."""

    def __init__(self, transpose: Transpose, schedule: Schedule) -> None:
        self.nest, self.load, self.across = transpose.nest, transpose.load, transpose.across
        self.lanes = lanes = schedule.lanes
        *self.outer, self.column = (loop for loop in self.nest.loops if loop is not self.across)
        self.span = span = max(1, schedule.task // lanes**2) * lanes
        sizes = [(self.across.extent + lanes - 1) // lanes, (self.column.extent + span - 1) // span]
        self.grid = [*(loop.extent for loop in self.outer), *sizes]
        self.tasks = integers.product(self.grid)

    def write(self, w: KernelWriter) -> None:
        w.use_lanes(lanes := self.lanes)
        with w.tasks(self.tasks) as task:
            *outer, row, block = integers.delinearize(task, self.grid)
            at, start = dict(zip(self.outer, outer)), block * self.span
            left = scalars.clamp(self.column.extent - start, 0, self.span)
            w.count(
                (left + lanes - 1) // lanes,
                lambda k: self._square(w, at, row * lanes, start + k * lanes),
            )

    def _square(self, w: Writer, outer: dict[Var, Expr], row: Expr, start: Expr) -> None:
        nest, across, column = self.nest, self.across, self.column
        lanes, square = w.lanes, w.scratch(w.lanes**2, self.load.dtype)

        def inside(loop: Var, first: Expr) -> Expr:
            return TRUE if loop.extent % lanes == 0 else first + w.lane < loop.extent

        load = w.at(substitute(self.load, outer), across, row, inside(across, row))
        last = as_index(column.extent - 1)  # beyond it, rows repeat and are never used
        rows = [
            start + k if inside(column, start) is TRUE else scalars.minimum(start + k, last)
            for k in range(lanes)
        ]
        type = w.vector(storage_type(load.dtype))
        vectors = [w.typed(substitute(load, {column: index}), type) for index in rows]
        for k, vector in enumerate(transposed(w, vectors)):
            w.put(square, k * lanes + w.lane, vector)

        def store(k: Expr) -> None:
            value = approximated(
                traversal.replace(nest.value, {self.load: w.pin(square[k * lanes + w.lane])})
            )
            parts = substitute_all([nest.position, value], outer | {across: row + k})
            mask = inside(column, start)
            position, value = w.all_at(parts, column, start, mask)
            w.put(nest.target, position, value, mask)

        w.count(scalars.clamp(across.extent - row, 0, lanes), store)


def transposed(w: Writer, rows: list[SSAValue]) -> list[SSAValue]:
    """Each round interleaves the first half of the rows with the second."""
    half = len(rows) // 2
    orders = [[k // 2 + k % 2 * len(rows) + first for k in range(len(rows))] for first in (0, half)]
    for _ in range(half.bit_length()):
        rows = [w.shuffle(a, b, order) for a, b in zip(rows, rows[half:]) for order in orders]
    return rows


def sums_of_lanes(w: KernelWriter, sets: Iterable[Vectors], dtype: np.dtype) -> Vectors:
    """Of one set of vectors for each lane: the vectors whose lane `k` sums those of set `k`.

    Sets are merged in pairs as soon as they come, so that few registers are in use.
    """

    def merged(level: int, a: SSAValue, b: SSAValue) -> SSAValue:
        """Within groups of 128 bits, where shuffles are cheap; and then of whole groups."""
        places, group = np.arange(2 * w.lanes), min(w.lanes, 4)
        if 1 << level < group:
            pairs = places.reshape(2, -1, group // 2, 2).transpose(3, 1, 0, 2)
        else:
            pairs = places.reshape(-1, 2, group).swapaxes(0, 1)
        halves = [w.shuffle(a, b, x.ravel().tolist()) for x in pairs]
        return w.scalar_op(OPCODES[Op.ADD, kind(dtype)], halves, a.type)

    pending: list[Vectors] = []
    for count, vectors in enumerate(sets, 1):
        for level in range((count & -count).bit_length() - 1):
            vectors = [merged(level, *pair) for pair in zip(pending.pop(), vectors)]
        pending.append(vectors)
    return pending[0]
