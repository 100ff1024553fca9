"""Writes attention with an online softmax, and a query in each lane of its vectors.

So a maximum or a sum never crosses lanes, and keys and values are broadcast from where they are.
Only a task's own queries and results are transposed.
"""

import math
from collections.abc import Sequence
from functools import partial
from itertools import product

from xdsl.ir import SSAValue

from lowerline.dialects.schedule import Schedule
from lowerline.lowering.builder import Dim, Expr
from lowerline.lowering.cpu.kernels.attention import Heads, operands_of
from lowerline.lowering.cpu.vector.approximations import decay
from lowerline.lowering.cpu.vector.reductions import KernelWriter
from lowerline.lowering.cpu.vector.skipping import Skipper, is_unaffected, magnitude
from lowerline.lowering.cpu.vector.softmax import (
    Allocate,
    Private,
    SoftmaxWriter,
    greater,
    in_steps,
)
from lowerline.lowering.cpu.vector.transposing import transposed
from lowerline.lowering.expr import integers, scalars
from lowerline.lowering.expr.nodes import FALSE, TRUE, Var, as_dim, as_index
from lowerline.lowering.expr.opcodes import Op
from lowerline.lowering.expr.reductions import contraction, reduce
from lowerline.lowering.expr.tensor import Load
from lowerline.lowering.expr.traversal import find, replace, substitute, substitute_all
from lowerline.lowering.rewriting.nest import Nest
from lowerline.support.dtypes import BOOL, F64, widened
from lowerline.support.types import storage_type

_RUN = 128  # steps whose powers are added one after the other; more would drift


class AttentionWriter(SoftmaxWriter):
    """A task takes a block of queries past all blocks of keys, one *panel* of them at a time."""

    def __init__(self, heads: Heads, schedule: Schedule, allocate: Allocate, threads: Expr) -> None:
        super().__init__(heads, schedule, allocate, threads)
        self.height, self.width = schedule.tile
        self.outer = [x for x in (*heads.batch, *heads.rows) if x is not heads.queries]
        extents, panels = [x.extent for x in self.outer], in_steps(heads.queries.extent, self.width)
        self.most = most = min(schedule.block // self.width, max(1, as_index(panels).high))
        wanted = in_steps(schedule.min_tasks, scalars.maximum(integers.product(extents), 1))
        blocks = scalars.maximum(in_steps(panels, most), scalars.minimum(wanted, panels))
        self.panels, self.grid = panels, [*extents, as_dim(blocks)]
        """The panels of a head are shared out evenly among its blocks."""
        self.tasks = integers.product(self.grid)
        self._allocate_buffers(most, heads.features.extent, heads.column.extent)

    def _allocate_buffers(self, panels: int, features: Dim, columns: Dim) -> None:
        width, lanes, weight = self.width, self.schedule.lanes, widened(self.weight.dtype)
        keys = self.span + max(self.height, lanes, self.schedule.interleave)
        self.columns = in_steps(columns, lanes) * lanes
        self.depth = in_steps(features, lanes) * lanes
        self.queries = self.private(self.query.dtype, panels * self.depth, width)
        self.scores = self.private(self.dtype, keys, width)
        self.weights = self.scores if weight == self.dtype else self.private(weight, keys, width)
        self.tops, self.sums = (self.private(x, panels, width) for x in (self.dtype, F64))
        self.pitch = self.columns + self.height
        wide = F64 if weight.kind == "f" else weight  # a long sum would drift
        self.totals = self.private(wide, panels * self.pitch, width)
        self.results = self.private(weight, width, self.columns)
        self.masks = {
            x: self.private(self.dtype if x.dtype == BOOL else x.dtype, keys, width)
            for x in self._masks_along_keys()
        }
        factors = (self.key, features), (self.value, columns)
        self.copies = [
            self.private(x.dtype, self.span, n) for x, n in factors if self.schedule.pack
        ]

    def _masks_along_keys(self) -> list[Expr]:
        """The operands of `score` that would take a gather."""
        queries, keys = self.heads.queries, self.heads.keys

        def is_strided(x: Load) -> bool:
            return {queries, keys} <= x.leaves and integers.stride(x.position, queries) != 1

        return [x for x in operands_of(self.score) if any(map(is_strided, find(x, Load)))]

    def write(self, w: KernelWriter) -> None:
        w.use_lanes(self.schedule.lanes)
        self.w, self.vectors = w, [k + w.lane for k in range(0, self.width, w.lanes)]
        """For each vector of a panel, the place of each lane in that panel."""
        with w.tasks(self.tasks) as task:
            *indices, number = integers.delinearize(task, self.grid)
            self.enter(dict(zip(self.outer, indices)))
            blocks = self.grid[-1]
            number = blocks - 1 - number  # a causal mask leaves the last the most work
            first, end = (self.panels * (number + k) // blocks for k in (0, 1))
            self.first, self.count = first * self.width, scalars.clamp(end - first, 1, self.most)
            with w.tasks(self.count) as panel:
                loop, base = self.heads.features, panel * self.depth
                self._transpose(self.query, panel, loop, 0, loop.extent, self.queries, base)
            self._attend_all()
            with w.tasks(self.count) as panel:
                self._finish(panel)

    def _rows(self, panel: Dim, panels: Dim = 1) -> tuple[Expr, Expr]:
        """The first query of some panels, and how many they have."""
        first, extent = self.first + panel * self.width, self.heads.queries.extent
        count = as_index(panels * self.width)
        return first, count if extent % self.width == 0 else scalars.clamp(extent - first, 1, count)

    def _in_lanes(self, x: Expr, panel: Expr) -> list[Expr]:
        """For each vector of the panel."""
        first, count = self._rows(panel)
        queries, w = self.heads.queries, self.w
        return [w.at(x, queries, first + k - w.lane, k < count) for k in self.vectors]

    def _transpose(
        self, x: Expr, panel: Expr, loop: Var, start: Dim, length: Dim, target: Private, base: Dim
    ) -> None:
        """Read along `loop`, and store with the queries in lanes. The last one fills the panel."""
        w, (first, count) = self.w, self._rows(panel)
        x, type = x.cast(widened(x.dtype)), w.vector(storage_type(widened(x.dtype)))
        with w.tasks(len(self.vectors)) as square:
            rows = [scalars.minimum(square * w.lanes + k, count - 1) for k in range(w.lanes)]

            def step(starts: Sequence[Expr], mask: Expr) -> None:
                vector = w.at(x, loop, start + starts[0], mask)
                each = [substitute(vector, {self.heads.queries: first + row}) for row in rows]
                for k, turned in enumerate(transposed(w, [w.typed(y, type) for y in each])):
                    target[base + starts[0] + k, square * w.lanes + w.lane] = turned

            w.vectors(length, step)

    def _attend_all(self) -> None:
        """If a row's own scores are as low as those that were skipped, it all runs again."""
        w, least = self.w, self.schedule.skip
        if not least:
            return self._sweep(FALSE)

        def attempt(left: Expr) -> list[Expr]:
            self._sweep(left == 2)
            panel, row = Var(self.count), Var(self.width)
            is_fine = is_unaffected(self.tops[panel, row], self.sums[panel, row])
            is_fine = reduce(Op.AND, [panel, row], is_fine | (row >= self._rows(panel)[1]))
            return [scalars.select(w.pinned(w.emit(is_fine)), 0, left - 1)]

        attempts = scalars.select(as_index(self.heads.keys.extent) >= least, 2, 1)
        w.loop(lambda left: left > 0, attempt, [attempts])

    def _sweep(self, may_skip: Expr) -> None:
        w = self.w
        with w.tasks(self.count) as panel:
            for k in self.vectors:
                self.tops[panel, k], self.sums[panel, k] = self.lowest, scalars.zero(F64)
            with w.tasks(self.columns) as column:
                for k in self.vectors:
                    zero = scalars.zero(self.totals.tensor.dtype)
                    self.totals[panel * self.pitch + column, k] = zero
        skipper = None if may_skip is FALSE else self._skipper(may_skip)
        with w.tasks(self.blocks) as number:
            start, count = self.block_of_keys(number)
            key, value = self._packed(start, count)
            if skipper:
                skipper.enter(self._rows(0, self.count), (start, count), key, value)
            with w.tasks(self.count) as panel:
                first, length = skipper.visible(self._rows(panel)) if skipper else (start, count)
                keys = first, scalars.maximum(length, 1)
                w.when(length > 0, partial(self._attend, panel, *keys, key, value))

    def _skipper(self, is_wanted: Expr) -> Skipper:
        panel, feature, lane = map(Var, (self.count, self.heads.features.extent, self.width))
        query = self.queries[panel * self.depth + feature, lane]
        largest = magnitude([panel, feature, lane], query)
        return Skipper(self.w, self.heads, self.score, is_wanted, largest)

    def _packed(self, start: Expr, count: Expr) -> list[Expr]:
        """The key and the value, from copies of this block if there are to be any."""
        factors, keys = [x.cast(widened(x.dtype)) for x in (self.key, self.value)], self.heads.keys
        loops = self.heads.features, self.heads.column
        for k, (copy, loop) in enumerate(zip(self.copies, loops)):
            element = substitute(factors[k], {keys: start + (row := Var(count))})
            self.write_nest(Nest([row, loop], copy.tensor, [copy.position(row, loop)], element))
            factors[k] = copy[keys - start, loop]
        return factors

    def _attend(self, panel: Expr, start: Expr, count: Expr, key: Expr, value: Expr) -> None:
        """One panel of queries, and one block of keys."""
        w = self.w
        before = [w.pin(self.tops[panel, k]) for k in self.vectors]
        tops = self._write_scores(panel, start, count, key, before)
        factors = [greater(decay(a - b), scalars.zero(self.dtype)) for a, b in zip(before, tops)]
        for k, top, factor in zip(self.vectors, tops, factors):
            self.tops[panel, k] = top
            self.sums[panel, k] = w.pin(self.sums[panel, k]) * factor.cast(F64)
        self._write_powers(panel, count, tops)
        if not self.is_online:
            self._write_weights(panel, start, count)
        self._add_values(panel, start, count, value, factors)

    def _write_scores(
        self, panel: Expr, start: Expr, count: Expr, key: Expr, tops: Sequence[Expr]
    ) -> list[Expr]:
        """Give the new maxima. A tile that reaches past the last key repeats it."""
        w, keys, features, staged = self.w, self.heads.keys, self.heads.features, {}
        for mask, buffer in self.masks.items():
            element = (x := self.of_head(mask)).cast(buffer.tensor.dtype)
            self._transpose(element, panel, keys, start, count, buffer, 0)
            query = self.heads.queries - self._rows(panel)[0]
            staged[x] = buffer[keys - start, query].cast(x.dtype)
        scores = self._in_lanes(replace(self.score, staged), panel)
        queries = [self.queries[panel * self.depth + features, k] for k in self.vectors]

        def tile(number: Expr, *running: SSAValue) -> list[SSAValue]:
            rows = [number * self.height + k for k in range(self.height)]
            if count % self.height != 0:
                places = [start + scalars.minimum(row, count - 1) for row in rows]
            else:
                places = [start + row for row in rows]
            factors = [substitute(key, {keys: place}) for place in places]
            dots = [[contraction([features], x, y) for y in queries] for x in factors]
            w.share_loops([x for each in dots for x in each])
            tops = [*map(w.pinned, running)]
            for row, place, each in zip(rows, places, dots):
                for k, (score, dot) in enumerate(zip(substitute_all(scores, {keys: place}), each)):
                    self.scores[row, self.vectors[k]] = score = self.scored(score, dot)
                    tops[k] = w.pinned(self._vector(greater(score, tops[k])))
            return [*map(self._vector, tops)]

        return [*map(w.pinned, w.count(in_steps(count, self.height), tile, [*map(w.emit, tops)]))]

    def _vector(self, x: Expr) -> SSAValue:
        return self.w.typed(x, self.w.vector(storage_type(x.dtype)))

    def _write_powers(self, panel: Expr, count: Expr, tops: Sequence[Expr]) -> None:
        """Several keys at a time, since each power is one long chain. Those beyond give zero."""
        w, vectors = self.w, len(self.vectors)
        together, zero = max(self.schedule.interleave // vectors, 1), scalars.zero(self.dtype)
        for row, k in product(range(together - 1), self.vectors):
            self.scores[count + row, k] = scalars.literal(-math.inf, self.dtype)

        def step(first: Expr, number: Expr, *running: SSAValue) -> list[SSAValue]:
            rows = [(first + number) * together + k for k in range(together)]
            stores, sums = [], [*map(w.pinned, running)]
            for row, (k, lane) in product(rows, enumerate(self.vectors)):
                power = self.power(w.pin(self.scores[row, lane]), tops[k])
                stores += self.scores.position(row, lane), self.kept(power), TRUE
                sums[k] += power
            w.put_all(self.scores.tensor, stores)
            return [*map(w.emit, sums)]

        steps = in_steps(count, together)
        with w.tasks(in_steps(steps, _RUN)) as run:
            length = scalars.clamp(steps - run * _RUN, 1, _RUN)
            sums = w.count(length, partial(step, run * _RUN), [self._vector(zero)] * vectors)
            for k, total in zip(self.vectors, sums):
                self.sums[panel, k] = w.pin(self.sums[panel, k]) + w.pinned(total).cast(F64)

    def _sum(self, panel: Expr, lane: Expr) -> Expr:
        return self.w.pin(self.sums[panel, lane]).cast(self.dtype)

    def _write_weights(self, panel: Expr, start: Expr, count: Expr) -> None:
        w, weights = self.w, self._in_lanes(self.weight, panel)
        sums = [self._sum(panel, k) for k in self.vectors]
        with w.tasks(count) as row:
            weights = substitute_all(weights, {self.heads.keys: start + row})
            for k, weight, total in zip(self.vectors, weights, sums):
                self.weights[row, k] = self.weighted(weight, total, w.pin(self.scores[row, k]))

    def _add_values(
        self, panel: Expr, start: Expr, count: Expr, value: Expr, factors: Sequence[Expr]
    ) -> None:
        w, column, row = self.w, self.heads.column, Var(count)
        value, wide = substitute(value, {self.heads.keys: start + row}), self.totals.tensor.dtype
        weights = [self.weights[row, k] for k in self.vectors]
        for first, tiles, height in _tiles(column.extent, self.height):
            with w.tasks(tiles) as number:
                columns = [first + number * height + k for k in range(height)]
                places = [scalars.minimum(x, column.extent - 1) for x in columns]
                values = [substitute(value, {column: place}) for place in places]
                sums = [[contraction([row], x, y) for y in weights] for x in values]
                w.share_loops([x for each in sums for x in each])
                for index, each in zip(columns, sums):
                    for k, total, factor in zip(self.vectors, each, factors):
                        at, total = (panel * self.pitch + index, k), total.cast(wide)
                        if self.is_online:
                            old = w.pin(self.totals[at])
                            total = scalars.apply(Op.FMA, old, factor.cast(wide), total)
                        self.totals[at] = total

    def _finish(self, panel: Expr) -> None:
        w, heads, (first, count) = self.w, self.heads, self._rows(panel)
        with w.tasks(in_steps(count, w.lanes)) as square:
            lane, scale = square * w.lanes + w.lane, None
            if self.is_online:
                weight = w.at(self.weight, heads.queries, first + lane - w.lane, lane < count)
                scale = self.weighted(weight, self._sum(panel, lane))
                scale = scalars.select(as_index(heads.keys.extent) > 0, scale, 0)
                scale = w.pinned(self._vector(scale.cast(F64)))
            with w.tasks(self.columns // w.lanes) as number:
                rows = [panel * self.pitch + number * w.lanes + k for k in range(w.lanes)]
                totals = [w.pin(self.totals[row, lane]) for row in rows]
                if scale is not None:  # adding zero makes a cleared row's zeros positive
                    totals = [scalars.apply(Op.FMA, x, scale, 0.0) for x in totals]
                vectors = [self._vector(x.cast(self.results.tensor.dtype)) for x in totals]
                for k, vector in enumerate(transposed(w, vectors)):
                    self.results[square * w.lanes + k, number * w.lanes + w.lane] = vector
        row = Var(count)
        self.write_results(self.results[row, heads.column], {heads.queries: first + row}, row)


def _tiles(count: Dim, most: int) -> list[tuple[Dim, Dim, int]]:
    """Runs of equal tiles that cover `count`: where each starts, their number, and their height."""
    if not isinstance(count, int) or not count:
        return [(0, in_steps(count, most), most)]
    height, higher = divmod(count, tiles := int(in_steps(count, most)))
    runs = [(0, higher, height + 1), (higher * (height + 1), tiles - higher, height)]
    return [run for run in runs if run[1]]
