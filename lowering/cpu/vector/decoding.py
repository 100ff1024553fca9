"""Writes attention for a few queries and many keys, as in decoding with a cache.

Its time goes to reading the cache. So a task takes all rows of a head past one block of keys, with
vectors along the features, and a second launch merges the blocks' softmaxes.
"""

import math
from collections.abc import Sequence
from functools import partial
from itertools import product

from xdsl.ir import SSAValue

from lowerline.dialects.schedule import Schedule
from lowerline.lowering.builder import Dim, Expr
from lowerline.lowering.cpu.kernels.attention import Heads
from lowerline.lowering.cpu.kernels.flat import contiguity
from lowerline.lowering.cpu.vector.approximations import decay
from lowerline.lowering.cpu.vector.reductions import BLOCK, KernelWriter, Vectors
from lowerline.lowering.cpu.vector.softmax import (
    Allocate,
    SoftmaxWriter,
    greater,
    in_steps,
)
from lowerline.lowering.cpu.vector.transposing import sums_of_lanes
from lowerline.lowering.expr import integers, scalars
from lowerline.lowering.expr.nodes import Var, as_dim, as_index
from lowerline.lowering.expr.opcodes import Op
from lowerline.lowering.expr.reductions import reduce
from lowerline.lowering.expr.tensor import Load
from lowerline.lowering.expr.traversal import find, substitute, substitute_all
from lowerline.support.dtypes import widened

_LEAST_KEYS = 32  # that are worth a task
_UNROLLED = 8  # vectors of a key


class DecodingWriter(SoftmaxWriter):
    """It leaves a *partial* for each row and block: a sum of values, a maximum and a sum."""

    def __init__(self, heads: Heads, schedule: Schedule, allocate: Allocate, threads: Expr) -> None:
        super().__init__(heads, schedule, allocate, threads)
        self.height, self.width = schedule.decode_tile
        if self.is_online:
            self._share_out_keys()
        self.grid = [*(loop.extent for loop in heads.batch), self.blocks]
        self.tasks, lanes = integers.product(self.grid), schedule.lanes
        keys = in_steps(self.span, lanes) * lanes
        self.dots, self.scores, self.weights = (
            self.private(dtype, self.height, keys)
            for dtype in (self.key.dtype, self.dtype, self.weight.dtype)
        )
        self.powers = (
            self.weights if self.is_online else self.private(self.dtype, self.height, keys)
        )
        """Not in place of the scores: loads of those from before would be used again."""
        self.columns = in_steps(heads.column.extent, lanes) * lanes
        self.rows = integers.product(loop.extent for loop in (*heads.batch, *heads.rows))
        """Of all heads."""
        count = self.rows * self.blocks
        self.totals = allocate(self.weights.tensor.dtype, count * self.columns)
        self.tops, self.sums = (allocate(self.dtype, count) for _ in range(2))
        self.shares = self.private(self.dtype, 1, self.blocks + lanes)

    def _share_out_keys(self) -> None:
        """In equal blocks, and in more of them if there would be few tasks."""
        count, heads = self.heads.keys.extent, (loop.extent for loop in self.heads.batch)
        wanted = in_steps(self.schedule.min_tasks, scalars.maximum(integers.product(heads), 1))
        blocks = scalars.maximum(scalars.minimum(wanted, count // _LEAST_KEYS), self.blocks)
        even = in_steps(count, scalars.maximum(blocks, 1))
        self.step = as_dim(scalars.clamp(even, 1, self.schedule.keys))
        self.blocks = as_dim(in_steps(count, self.step))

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

                def place(k: Dim) -> Expr:
                    return (head * heads.row_count + row(k)) * self.blocks + number

                self._write_dots([*map(row, range(self.height))], start, count)
                with w.tasks(self.height) as k:
                    self._write_weights(k, _indices(heads.rows, row(k)), start, count, place(k))
                self._write_totals([*map(place, range(self.height))], start, count)

    def _write_dots(self, rows: Sequence[Expr], start: Expr, count: Expr) -> None:
        w, keys, features = self.w, self.heads.keys, self.heads.features
        query, key = (x.cast(widened(x.dtype)) for x in (self.query, self.key))
        terms = [substitute(query, _indices(self.heads.rows, row)) * key for row in rows]

        def along_keys(starts: Sequence[Expr], mask: Expr) -> None:
            dots = [reduce(Op.ADD, [features], x) for x in terms]
            results = [w.at(dot, keys, start + k, mask) for k in starts for dot in dots]
            w.share_loops(results)
            for (k, row), result in zip(product(starts, range(self.height)), results):
                self.dots[row, k + w.lane] = result

        if contiguity(keys, key) > contiguity(features, key):
            w.vectors(count, along_keys, (), self.width // w.lanes)
            return
        with w.tasks(in_steps(count, w.lanes)) as tile:
            first = tile * w.lanes
            places = (start + scalars.minimum(first + k, count - 1) for k in range(w.lanes))
            partials = (self._partial_dots(terms, key) for key in places)
            for row, dots in enumerate(sums_of_lanes(w, partials, key.dtype)):
                self.dots[row, first + w.lane] = dots

    def _prefetch(self, x: Expr, loop: Var, key: Expr, skipped: Dim, length: Dim) -> None:
        """So many elements of keys or values, which lie along `loop`, counted from a key."""
        keys = self.heads.keys
        for load in find(x, Load) if self.schedule.prefetch else ():
            is_plain = load.leaves >= {keys, loop} and not load.position.has_loads
            if is_plain and integers.stride(load.position, loop) == 1:
                later, rest = integers.divide(as_index(skipped), scalars.maximum(loop.extent, 1))
                first = substitute(load.position, {keys: key + later, loop: rest})
                self.w.read_ahead(load.tensor, first, length)

    def _partial_dots(self, terms: Sequence[Expr], key: Expr) -> Vectors:
        """A key is read from its start to its end, and its value arrives meanwhile."""
        w, features, adds = self.w, self.heads.features, [Op.ADD] * len(terms)
        self._prefetch(self.value, self.heads.column, key, 0, self.heads.column.extent)
        terms = substitute_all(terms, {self.heads.keys: key})

        def step(first: Dim, starts: Sequence[Expr], mask: Expr, *totals: SSAValue) -> Vectors:
            sums: Vectors = totals
            for k in starts:
                parts = w.all_at(terms, features, first + k, mask)
                sums = w.combine(adds, sums, [scalars.select(mask, x, 0) for x in parts])
            return sums

        def block(first: Dim, length: Dim) -> Vectors:
            together = _UNROLLED if isinstance(length, int) else 1
            return w.vectors(length, partial(step, first), w.identities(adds, terms), together)

        return w.in_blocks(adds, terms, features.extent, BLOCK * w.lanes, block)

    def _write_weights(
        self, row: Expr, at: dict[Var, Expr], start: Expr, count: Expr, place: Expr
    ) -> None:
        """Scores beyond the last key fill a vector with minus infinity."""
        w, keys, each = self.w, self.heads.keys, Var(in_steps(count, self.w.lanes) * self.w.lanes)

        def score(starts: Sequence[Expr], mask: Expr) -> None:
            (score,) = w.all_at([self.score], keys, start + starts[0], mask, at)
            dot = w.pin(self.dots[row, (k := starts[0] + w.lane)])
            self.scores[row, k] = scalars.select(mask, self.scored(score, dot), -math.inf)

        def weight(starts: Sequence[Expr], mask: Expr) -> None:
            (weight,) = w.all_at([self.weight], keys, start + starts[0], mask, at)
            power = w.pin(self.powers[row, (k := starts[0] + w.lane)])
            self.weights[row, k] = self.weighted(weight, total, power)

        w.vectors(count, score)
        top = scalars.maximum(reduce(Op.MAX, [each], self.scores[row, each]), self.lowest)
        top, powers = w.pinned(w.emit(top)), self.powers
        with w.tasks(each.extent // w.lanes) as number:
            k = number * w.lanes + w.lane
            powers[row, k] = self.kept(self.power(w.pin(self.scores[row, k]), top))
        again = Var(each.extent)
        total = w.pinned(w.emit(reduce(Op.ADD, [again], powers[row, again])))
        if self.is_online:
            w.put(self.tops, place, top)
            w.put(self.sums, place, total)
        else:
            w.vectors(count, weight)

    def _write_totals(self, partials: Sequence[Expr], start: Expr, count: Expr) -> None:
        """The keys of the next block arrive meanwhile, in order, so that memory is never idle."""
        w, column, key = self.w, self.heads.column, Var(count)
        value = substitute(self.value, {self.heads.keys: start + key})
        value = value.cast(widened(value.dtype))

        def block(terms: Sequence[Expr], left: Expr, first: Dim, length: Dim) -> Vectors:
            adds, width = [Op.ADD] * len(terms), len(terms) // self.height * w.lanes

            def step(k: Expr, *sums: SSAValue) -> Vectors:
                fetched = left * count + (first + k) * width
                self._prefetch(self.key, self.heads.features, start + count, fetched, width)
                return w.combine(adds, sums, substitute_all(terms, {key: first + k}))

            return w.count(length, step, w.identities(adds, terms))

        def tile(starts: Sequence[Expr], mask: Expr) -> None:
            values = [w.at(value, column, k, mask) for k in starts]
            terms = [self.weights[row, key] * x for x in values for row in range(self.height)]
            sums = w.in_blocks(
                [Op.ADD] * len(terms), terms, count, BLOCK, partial(block, terms, starts[0])
            )
            for (k, place), total in zip(product(starts, partials), sums):
                w.put(self.totals, place * self.columns + k + w.lane, total)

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
