"""Writes a contraction: a tile of sums in registers, then the epilogue on that tile."""

import itertools
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

from lowerline.dialects.schedule import Schedule
from lowerline.interp.contraction import LONGEST_SUM
from lowerline.lowering.builder import Dim, Expr, Tensor
from lowerline.lowering.cpu.kernels.flat import coalesced
from lowerline.lowering.cpu.kernels.products import Excess, Product, Staged, main_load
from lowerline.lowering.cpu.vector.approximations import approximated
from lowerline.lowering.cpu.vector.dot import in_words
from lowerline.lowering.cpu.vector.excess import with_excess
from lowerline.lowering.cpu.vector.partial_sums import sum_in_parts
from lowerline.lowering.cpu.vector.reductions import KernelWriter
from lowerline.lowering.cpu.vector.staging import Stage
from lowerline.lowering.cpu.vector.tile import by_microkernel
from lowerline.lowering.cpu.vector.writer import CACHE_LINE
from lowerline.lowering.expr import integers, reductions, scalars, traversal
from lowerline.lowering.expr.access import load_stride
from lowerline.lowering.expr.nodes import TRUE, Var, as_dim, as_index
from lowerline.lowering.expr.opcodes import Op
from lowerline.lowering.expr.reductions import Reduce
from lowerline.lowering.expr.tensor import Load
from lowerline.lowering.expr.traversal import find, substitute, substitute_all, walk
from lowerline.lowering.rewriting.nest import Nest
from lowerline.support.dtypes import F32, F64

_ROW_LINES = 16  # of a single row, to prefetch; the CPU follows by itself from there
_HALVED_TILES = 16  # from here on blocks come in pairs, so that threads keep to their own rows


@dataclass(frozen=True)
class _Block:
    """A part of a sum: its loops, and the indices of the whole sum in terms of them."""

    loops: Sequence[Var]
    indices: dict[Var, Expr]


def _row_bytes(product: Product) -> Dim:
    """The longest run of a row in memory. Its other loops are windows, which overlap."""
    load = main_load(product.broadcast)
    loops = [k for x in find(product.result, Reduce) for k in x.loops]
    loops.sort(key=lambda k: -load_stride(load, k))
    runs, _ = coalesced(loops, [load.position, load.mask])
    return max(runs, key=lambda k: k.high).extent * load.dtype.itemsize


class TileWriter:
    """A task takes one tile of rows through all panels; or if the panels stream, through one."""

    def __init__(self, product: Product, schedule: Schedule) -> None:
        nest, self.schedule = product.nest, schedule
        self.rows, (position, value, mask) = coalesced(
            product.rows, [nest.position, nest.value, nest.mask]
        )
        self.batch, self.column = product.batch, product.column
        self.nest = Nest(
            [*self.batch, *self.rows, self.column], nest.target, [position], value, mask
        )
        self.row_count = as_index(product.row_count)
        self.least_rows = math.prod(n for x in product.rows if isinstance(n := x.extent, int))
        """If there are any."""
        self.height, self.width = (
            min(schedule.tile[0], max(1, self.row_count.high)),
            schedule.tile[1],
        )
        self.vectors = self.width // schedule.lanes
        self.panels = as_index(self.column.extent + self.width - 1) // self.width
        self.tiles = (self.row_count + self.height - 1) // self.height
        self.grid = [*(loop.extent for loop in self.batch), self.tiles]
        if schedule.stream_bytes:  # a block of rows stays in the cache while the panels pass by
            row_bytes = _row_bytes(product)
            most = scalars.maximum(schedule.stream_bytes // (row_bytes * self.height + 1), 4)
            blocks = scalars.maximum((self.tiles + most - 1) // most, 1)
            blocks += blocks % 2 * scalars.minimum(self.tiles // _HALVED_TILES, 1)
            self.grid[-1:] = blocks, self.panels, (self.tiles + blocks - 1) // blocks
        self.tasks = integers.product(self.grid)

    def write(self, w: KernelWriter) -> None:
        self._prepare(w)
        with w.tasks(self.tasks) as task:
            indices = integers.delinearize(task, self.grid)
            outer = indices[: len(self.batch)]
            if not self.schedule.stream_bytes:
                w.count(self.panels, lambda panel: self._tile(outer, indices[-1], panel, None))
                return
            (block, panel, step), (blocks, _, each) = indices[-3:], map(as_index, self.grid[-3:])
            tile = block * each + step
            exists = TRUE if blocks * each == self.tiles else tile < self.tiles
            w.when(exists, lambda: self._tile(outer, tile, panel, (step, each)))

    def _prepare(self, w: KernelWriter) -> None:
        w.use_lanes(self.schedule.lanes)
        self.w, self.nest = w, replace(self.nest, value=approximated(self.nest.value))
        product = Product.of(self.nest)
        assert product is not None
        self.total, self.panel = product.result, main_load(product.panel)
        summed, self.broadcast = self.total, main_load(product.broadcast)
        if self.schedule.dot and (found := in_words(w, product, self.schedule)):
            summed, self.panel = traversal.replace(summed, {product.total: found[0]}), found[1]
        self.term, loops = (
            (summed.term, summed.loops) if isinstance(summed, Reduce) else (summed, ())
        )
        self.summed = sorted(loops, key=self._panel_stride, reverse=True)
        self.stage, self.excess = None, find(product.panel, Excess)
        if isinstance(product.panel, Staged):
            self.stage = Stage(w, product.panel, self.summed, self.column, self.width)
        self.pitch = as_index(self.height)
        """Rows from one tile to the next. Few are shared out evenly, whatever their number."""
        if self.schedule.tails and not isinstance(count := as_dim(self.row_count), int):
            self.pitch = scalars.clamp(-(-count // scalars.maximum(self.tiles, 1)), 1, self.height)
        self.sums = w.scratch(self.height * self.width, self.total.dtype)

    def _panel_stride(self, loop: Var) -> int:
        step = integers.stride(self.panel.position, loop)
        return abs(step) if isinstance(step, int) else 1 << 62

    def _row(self, row: Expr) -> dict[Var, Expr]:
        return dict(zip(self.rows, integers.delinearize(row, [x.extent for x in self.rows])))

    def _tile(
        self, outer: Sequence[Expr], tile: Expr, panel: Expr, share: tuple[Expr, Expr] | None
    ) -> None:
        w, height, first = self.w, self.height, tile * self.pitch
        batch, start = dict(zip(self.batch, outer)), panel * self.width
        heights = [height, *(n for n in self.schedule.tails if n < height)]
        count, lowest = as_index(height), first
        if self.pitch != height or self.row_count % height != 0:
            count = scalars.clamp(self.row_count - first, 1, self.pitch)
            if len(heights) == 1 and self.least_rows >= height:  # it overlaps the tile before
                lowest = scalars.maximum(scalars.minimum(first, self.row_count - height), 0)
        rest = as_dim(self.row_count % height)

        def multiply(heights: Sequence[int], block: _Block) -> None:
            """With the lowest tile that has enough rows. Any others repeat the last one."""
            own, lower = heights[0], heights[1] if heights[1:] else 0
            is_filled = own == lower + 1 or (isinstance(rest, int) and not lower < rest < own)
            steps = (
                range(own)
                if is_filled or lowest is not first
                else [scalars.minimum(k, count - 1) for k in range(own)]
            )
            write = partial(self._multiply, batch, [lowest + k for k in steps], start, block, share)
            w.when(not lower or count > lower, write, lambda: multiply(heights[1:], block))

        def compute() -> None:
            if self.schedule.prefetch:
                w.count(count, lambda k: self._prefetch(batch | self._row(first + k), start))
            self._in_blocks(partial(multiply, heights))
            self._finish(batch, first, count, start, first - lowest)

        w.when(self._is_wanted(batch, first, count), compute)

    def _prefetch(self, row: dict[Var, Expr], start: Expr) -> None:
        """What a row's epilogue writes and reads arrives while the tile is summed."""
        nest, places = self.nest, [(self.nest.target, self.nest.position)]
        for x in walk([nest.value], lambda x: x is not self.total):
            if isinstance(x, Load) and not x.tensor.is_constant and not x.position.has_loads:
                if integers.stride(x.position, self.column) == 1 and x.leaves <= set(nest.loops):
                    places.append((x.tensor, x.position))
        for buffer, position in places:
            first = substitute(position, row | {self.column: start})
            for k in range(0, self.width, CACHE_LINE // buffer.dtype.itemsize):
                self.w.prefetch(buffer, first + k, write=buffer is nest.target)
        if self.height == 1 and self.summed:
            self._prefetch_terms(row, self.summed[-1])

    def _prefetch_terms(self, row: dict[Var, Expr], loop: Var) -> None:
        """One row is soon through a line, and would wait for each that another core has written."""
        x, line = self.broadcast, CACHE_LINE // self.broadcast.dtype.itemsize
        if integers.stride(x.position, loop) == 1 and x.leaves <= {*row, *self.summed}:
            first = substitute(x.position, row | dict.fromkeys(self.summed, 0))
            lines = scalars.minimum(loop.extent // line, _ROW_LINES)
            self.w.count(lines, lambda k: self.w.prefetch(x.tensor, first + k * line))

    def _is_wanted(self, batch: dict[Var, Expr], first: Expr, count: Expr) -> Expr:
        """Whether the mask is on for any of a tile's rows."""
        if self.nest.mask is TRUE:
            return TRUE
        row = Var(count)
        mask = substitute(self.nest.mask, batch | self._row(first + row))
        return reductions.reduce(Op.OR, [row], mask)

    def _in_blocks(self, multiply: Callable[[_Block], None]) -> None:
        """One long float32 sum would drift, so its blocks are added up in float64."""
        w, outer, inner, size = self.w, list(self.summed), [], LONGEST_SUM
        while outer and (extent := max(1, as_index(outer[-1].extent).high)) <= size:
            inner, size = [outer.pop(), *inner], size // extent
        if not outer or self.total.dtype != F32:
            return multiply(_Block(self.summed, {}))
        cut = outer.pop()
        shape = [*(loop.extent for loop in outer), (cut.extent + size - 1) // size]
        blocks = as_index(integers.product(shape))
        totals = w.scratch(self.height * self.width, F64)

        def assign(target: Tensor, value: Callable[[Expr], Expr]) -> None:
            def vector(k: Expr) -> None:
                w.put(target, k * w.lanes + w.lane, w.pin(value(k * w.lanes + w.lane)))

            w.when(blocks != 1, lambda: w.count(self.height * self.vectors, vector))

        def block(number: Expr) -> None:
            *indices, piece = integers.delinearize(number, shape)
            step = Var(scalars.clamp(cut.extent - piece * size, 1, size))
            multiply(_Block([step, *inner], dict(zip(outer, indices)) | {cut: piece * size + step}))
            assign(totals, lambda at: totals[at] + self.sums[at].cast(F64))

        assign(totals, lambda _: scalars.zero(F64))
        w.count(blocks, block)
        assign(self.sums, lambda at: totals[at].cast(F32))

    def _multiply(
        self,
        batch: dict[Var, Expr],
        rows: Sequence[Expr],
        start: Expr,
        block: _Block,
        share: tuple[Expr, Expr] | None,
    ) -> None:
        w, term = self.w, self.term
        if self.stage and len(rows) > self.height // 2:  # a lower tile is alone, or the last
            with w.unrolling(self.schedule.unroll):
                self.stage.fill(batch, start // self.width, self.panels)
            term = traversal.replace(term, {self.stage.x: self.stage.decoded})
        term = substitute(term, batch | block.indices)
        whole = self.schedule.pack or self.column.extent % self.width == 0
        columns = []
        for first in (start + k * w.lanes for k in range(self.vectors)):
            mask = TRUE if whole else first + w.lane < self.column.extent
            columns.append(w.at(term, self.column, first, mask))
        terms = [x for row in rows for x in substitute_all(columns, self._row(row))]
        position = substitute(self.panel.position, batch | {self.column: start})

        def prefetch(indices: Mapping[Var, Expr]) -> None:
            """Each tile of a panel fetches its share of the next one."""
            assert share is not None
            line = CACHE_LINE // self.panel.dtype.itemsize
            loops = [k for k in self.summed if k in self.panel.leaves]
            size = self._panel_stride(loops[-1]) if loops else self.width
            stride = scalars.minimum((size + share[1] - 1) // share[1], line)
            depth = integers.product(k.extent for k in loops)
            step = integers.linearize(loops, [k.extent for k in loops])
            step = substitute(substitute(step, block.indices), indices)
            base = substitute(position, {k: 0 for x in find(self.total, Reduce) for k in x.loops})
            base += depth * size
            w.prefetch(self.panel.tensor, base + (share[0] * depth + step) * stride)

        def read_ahead(indices: Mapping[Var, Expr]) -> None:
            at = {k: substitute(block.indices.get(k, k), indices) for k in self.summed}
            self._read_ahead(batch | at | {self.column: start})

        each_step = prefetch if share and self.panel.tensor.is_constant and len(rows) > 1 else None
        if self.schedule.read_ahead and len(rows) <= max(1, self.height // 2):
            each_step = read_ahead
        if name := self.schedule.microkernel:
            totals = by_microkernel(w, name, block.loops, terms, self.vectors)
        else:
            with w.unrolling(self.schedule.unroll):
                totals = sum_in_parts(w, block.loops, terms, self.height // len(rows), each_step)
        totals, each = list(totals), self.vectors
        for excess, k in itertools.product(self.excess, range(each)):
            own = substitute(excess, batch | {self.column: start + k * w.lanes})
            totals[k::each] = with_excess(w, own, block.loops, terms[k::each], totals[k::each])
        for k, total in enumerate(totals):
            w.put(self.sums, k * w.lanes + w.lane, total)

    def _read_ahead(self, at: Mapping[Var, Expr]) -> None:
        """A low tile waits for memory. Each step fetches a later one's weights and scales."""
        if not (loops := [k for k in self.summed if k in self.panel.leaves]):
            return
        size = self._panel_stride(loops[-1]) * self.panel.dtype.itemsize
        steps = -(-self.schedule.read_ahead // max(size, 1))
        inner = {k: 0 for x in find(self.term, Reduce) for k in x.loops}
        for x in find(self.term, Load):
            stride = integers.stride(x.position, loops[-1])
            if self.column in x.leaves and isinstance(stride, int) and not x.position.has_loads:
                first = substitute(x.position, {**at, **inner}) + steps * stride
                self.w.read_ahead(x.tensor, first, max(stride, 0))

    def _finish(
        self, batch: dict[Var, Expr], first: Expr, count: Expr, start: Expr, skipped: Expr
    ) -> None:
        """The epilogue, row by row, after the rows that the tile before has done."""
        w, nest, extent = self.w, self.nest, self.column.extent

        def store(row: Expr, offset: Dim, mask: Expr) -> list[Expr]:
            total = w.pin(self.sums[(row + skipped) * self.width + offset + w.lane])
            parts = [nest.position, traversal.replace(nest.value, {self.total: total}), nest.mask]
            at = batch | self._row(first + row)
            place, value, wanted = w.all_at(parts, self.column, start + offset, mask, at)
            return [place, value, mask & wanted]

        together = self.schedule.interleave or self.vectors
        across = math.gcd(together, self.vectors)
        down = min(together // across, self.height)

        def whole(i: Expr, j: Expr) -> None:
            rows = [i * down, *(scalars.minimum(i * down + k, count - 1) for k in range(1, down))]
            offsets = [(j * across + k) * w.lanes for k in range(across)]
            w.put_all(nest.target, [x for r in rows for k in offsets for x in store(r, k, TRUE)])

        def whole_rows(i: Expr) -> None:
            w.count(self.vectors // across, partial(whole, i))

        def cut_off(row: Expr) -> None:
            left = scalars.clamp(extent - start, 0, self.width)
            w.count(
                (left + w.lanes - 1) // w.lanes,
                lambda k: w.put(nest.target, *store(row, k * w.lanes, k * w.lanes + w.lane < left)),
            )

        is_whole = TRUE if extent % self.width == 0 else start + self.width <= extent
        groups = (count + down - 1) // down
        w.when(is_whole, lambda: w.count(groups, whole_rows), lambda: w.count(count, cut_off))
