"""Writes attention for a few queries and many keys, as in decoding with a cache.

Its time goes to reading the cache. So a task takes all rows of a head past one block of keys, with
vectors along the features, and a second launch merges the blocks' softmaxes.
"""

import math
from collections.abc import Sequence
from itertools import product

from lowerline.dialects.schedule import Schedule
from lowerline.lowering.builder import Dim, Expr
from lowerline.lowering.cpu.kernels.attention import Heads
from lowerline.lowering.cpu.kernels.flat import contiguity
from lowerline.lowering.cpu.vector.approximations import decay
from lowerline.lowering.cpu.vector.reductions import KernelWriter
from lowerline.lowering.cpu.vector.softmax import (
    Allocate,
    SoftmaxWriter,
    greater,
    in_steps,
)
from lowerline.lowering.cpu.vector.writer import CACHE_LINE
from lowerline.lowering.expr import integers, scalars
from lowerline.lowering.expr.nodes import Var
from lowerline.lowering.expr.opcodes import Op
from lowerline.lowering.expr.reductions import contraction, reduce
from lowerline.lowering.expr.tensor import Load
from lowerline.lowering.expr.traversal import find, substitute
from lowerline.support.dtypes import widened

_PREFETCHES = 8  # that need no loop


class DecodingWriter(SoftmaxWriter):
    """It leaves a *partial* for each row and block: a sum of values, a maximum and a sum."""

    def __init__(self, heads: Heads, schedule: Schedule, allocate: Allocate, threads: Expr) -> None:
        super().__init__(heads, schedule, allocate, threads)
        self.height, self.width = schedule.decode_tile
        self.grid = [*(loop.extent for loop in heads.batch), self.blocks]
        self.tasks, lanes = integers.product(self.grid), schedule.lanes
        self.run = self.width // lanes
        """How many keys a tile of scores has."""
        keys = (in_steps(self.span + self.run, lanes)) * lanes
        self.dots, self.scores, self.weights = (
            self.private(dtype, self.height, keys)
            for dtype in (self.key.dtype, self.dtype, self.weight.dtype)
        )
        self.columns = in_steps(heads.column.extent, lanes) * lanes
        self.rows = integers.product(loop.extent for loop in (*heads.batch, *heads.rows))
        """Of all heads."""
        count = self.rows * self.blocks
        self.totals = allocate(self.weights.tensor.dtype, count * self.columns)
        self.tops, self.sums = (allocate(self.dtype, count) for _ in range(2))
        self.shares = self.private(self.dtype, 1, self.blocks + lanes)

    def write(self, w: KernelWriter) -> None:
        w.use_lanes(self.schedule.lanes)
        self.w, heads = w, self.heads
        with w.tasks(self.tasks) as task:
            *indices, number = integers.delinearize(task, self.grid)
            self.enter(dict(zip(heads.batch, indices)))
            (start, count), head = (
                self.block_of_keys(number),
                integers.linearize(indices, self.grid[:-1]),
            )
            with w.tasks(in_steps(heads.row_count, self.height)) as tile:

                def row(k: Dim) -> Expr:
                    return scalars.minimum(tile * self.height + k, heads.row_count - 1)

                def partial(k: Dim) -> Expr:
                    return (head * heads.row_count + row(k)) * self.blocks + number

                self._write_dots([*map(row, range(self.height))], start, count)
                with w.tasks(self.height) as k:
                    self._write_weights(k, _indices(heads.rows, row(k)), start, count, partial(k))
                self._write_totals([*map(partial, range(self.height))], start, count)

    def _write_dots(self, rows: Sequence[Expr], start: Expr, count: Expr) -> None:
        w, keys, features = self.w, self.heads.keys, self.heads.features
        query, key = (x.cast(widened(x.dtype)) for x in (self.query, self.key))
        queries = [substitute(query, _indices(self.heads.rows, row)) for row in rows]
        dots = [contraction([features], x, key) for x in queries]

        def store(columns: Sequence[Expr], results: Sequence[Expr]) -> None:
            w.share_loops(results)
            for (column, row), result in zip(product(columns, range(self.height)), results):
                self.dots[row, column] = result

        def along_keys(starts: Sequence[Expr], mask: Expr) -> None:
            results = [w.at(dot, keys, start + k, mask) for k in starts for dot in dots]
            store([k + w.lane for k in starts], results)

        if contiguity(keys, key) > contiguity(features, key):
            w.vectors(count, along_keys, (), self.run)
            return
        with w.tasks(in_steps(count, self.run)) as tile:
            columns = [tile * self.run + k for k in range(self.run)]
            places = [start + scalars.minimum(k, count - 1) for k in columns]
            for place in places:
                self._prefetch_value(place)
            store(columns, [substitute(dot, {keys: place}) for place in places for dot in dots])

    def _prefetch_value(self, key: Expr) -> None:
        """It arrives while the keys do, so that two streams keep the memory busy."""
        w, column = self.w, self.heads.column
        for load in find(self.value, Load):
            if integers.stride(load.position, column) == 1 and not load.position.has_loads:
                first = substitute(load.position, {self.heads.keys: key, column: 0})
                line = CACHE_LINE // load.dtype.itemsize
                lines = in_steps(column.extent, line)
                w.count(lines, lambda k: w.prefetch(load.tensor, first + k * line), (), _PREFETCHES)

    def _write_weights(
        self, row: Expr, at: dict[Var, Expr], start: Expr, count: Expr, partial: Expr
    ) -> None:
        """Scores beyond the last key fill a vector with minus infinity."""
        w, keys, each = self.w, self.heads.keys, Var(in_steps(count, self.w.lanes) * self.w.lanes)

        def score(starts: Sequence[Expr], mask: Expr) -> None:
            (score,) = w.all_at([self.score], keys, start + starts[0], mask, at)
            dot = w.pin(self.dots[row, (k := starts[0] + w.lane)])
            self.scores[row, k] = scalars.select(mask, self.scored(score, dot), -math.inf)

        def weight(starts: Sequence[Expr], mask: Expr) -> None:
            (weight,) = w.all_at([self.weight], keys, start + starts[0], mask, at)
            power = w.pin(self.scores[row, (k := starts[0] + w.lane)])
            self.weights[row, k] = self.weighted(weight, total, power)

        w.vectors(count, score)
        top = scalars.maximum(reduce(Op.MAX, [each], self.scores[row, each]), self.lowest)
        top, powers = w.pinned(w.emit(top)), self.weights if self.is_online else self.scores
        with w.tasks(each.extent // w.lanes) as number:
            k = number * w.lanes + w.lane
            powers[row, k] = self.kept(self.power(w.pin(self.scores[row, k]), top))
        again = Var(each.extent)
        total = w.pinned(w.emit(reduce(Op.ADD, [again], powers[row, again])))
        if self.is_online:
            w.put(self.tops, partial, top)
            w.put(self.sums, partial, total)
        else:
            w.vectors(count, weight)

    def _write_totals(self, partials: Sequence[Expr], start: Expr, count: Expr) -> None:
        w, column, key = self.w, self.heads.column, Var(count)
        value = substitute(self.value, {self.heads.keys: start + key})
        value = value.cast(widened(value.dtype))

        def tile(starts: Sequence[Expr], mask: Expr) -> None:
            values = [w.at(value, column, k, mask) for k in starts]
            rows = range(self.height)
            sums = [contraction([key], self.weights[row, key], x) for x in values for row in rows]
            w.share_loops(sums)
            for (k, partial), total in zip(product(starts, partials), sums):
                w.put(self.totals, partial * self.columns + k + w.lane, total)

        w.vectors(column.extent, tile, (), self.width // w.lanes)

    def merge(self, w: KernelWriter) -> None:
        """A task takes one row."""
        w.use_lanes(self.schedule.lanes)
        self.w, heads, block = w, self.heads, Var(self.blocks)
        with w.tasks(self.rows) as row:
            loops, first = [*heads.batch, *heads.rows], row * self.blocks
            self.enter(_indices(loops, row))
            term = self.totals.load([(first + block) * self.columns + heads.column])
            if self.is_online:
                self._write_shares(first)
                term = term * self.shares[0, block]
            self.write_results(reduce(Op.ADD, [block], term), {})

    def _write_shares(self, first: Expr) -> None:
        """What each block of a row counts for."""
        w, block = self.w, Var(self.blocks)
        top = w.pinned(w.emit(reduce(Op.MAX, [block], own := self.tops.load([first + block]))))

        def assign(x: Expr) -> None:
            with w.tasks(in_steps(self.blocks, w.lanes)) as number:
                k = number * w.lanes
                self.shares[0, k + w.lane] = w.at(x, block, k, k + w.lane < self.blocks)

        assign(decay(own - top))
        total = reduce(Op.ADD, [block], self.shares[0, block] * self.sums.load([first + block]))
        scale = self.weighted(self.weight, w.pinned(w.emit(total)))
        assign(greater(self.shares[0, block], scalars.zero(self.dtype)) * scale)


def _indices(loops: Sequence[Var], position: Expr) -> dict[Var, Expr]:
    return dict(zip(loops, integers.delinearize(position, [loop.extent for loop in loops])))
