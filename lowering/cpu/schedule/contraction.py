"""The schedule of contractions: a tile of sums in registers, then the epilogue on that tile.

One factor, the *panel*, is read as vectors along the innermost loop. The other is broadcast, one
element for each row of the tile. All loops that the panel does not depend on count as rows, so a
convolution is a matrix product whose rows have addresses of their own.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from lowerline.interp.contraction import LONGEST_SUM
from lowerline.lowering.builder import Dim, Expr, Tensor
from lowerline.lowering.cpu.schedule.nests import Nest, coalesced
from lowerline.lowering.cpu.schedule.reductions import KernelWriter
from lowerline.lowering.cpu.schedule.writer import CACHE_LINE
from lowerline.lowering.cpu.tiles import panel_vectors
from lowerline.lowering.expr import integers, reductions, scalars, traversal
from lowerline.lowering.expr.contraction import tile_loads
from lowerline.lowering.expr.nodes import TRUE, Var, as_dim, as_index
from lowerline.lowering.expr.opcodes import Op
from lowerline.lowering.expr.reductions import Reduce
from lowerline.lowering.expr.traversal import find, substitute, substitute_all
from lowerline.support.dtypes import F32, F64

_CACHED_BYTES = 256 << 10  # of one operand, that stay in the second-level cache beside the other
_MOST_ROWS = 12  # of a tile, as there are only so many registers for addresses


@dataclass(frozen=True)
class _Block:
    """A part of a sum: its loops, and the indices of the whole sum in terms of them."""

    loops: Sequence[Var]
    indices: dict[Expr, Expr]


@dataclass
class Contraction:
    w: KernelWriter
    nest: Nest
    reduction: Expr
    panel: Expr
    """The load that is read as vectors."""
    column: Expr
    rows: list[Expr]
    batch: list[Expr]
    vectors: int

    @staticmethod
    def match(w: KernelWriter, nest: Nest) -> "Contraction | None":
        if not nest.loops or not (loads := tile_loads(nest.value)):
            return None
        column = nest.loops[-1]
        along = [load for load in loads if column in load.leaves]
        if len(along) != 1 or integers.stride(nest.position, column) != 1:
            return None
        if (panel := along[0]).args[0] is not TRUE or column in nest.mask.leaves:
            return None
        vectors = panel_vectors(w.target, column.extent, panel.dtype)
        start = Var(column.extent) * vectors * w.lanes
        if integers.stride(w.at(panel.args[1], column, start), w.lane) != 1:
            return None
        rows = [loop for loop in nest.loops if loop not in panel.leaves]
        batch = [loop for loop in nest.loops[:-1] if loop in panel.leaves]
        rows, parts = coalesced(rows, [nest.position, nest.value, nest.mask])
        nest = Nest([*batch, *rows, column], nest.target, *parts)
        reduction = find(nest.value, Reduce)[0]
        return Contraction(w, nest, reduction, panel, column, rows, batch, vectors)

    def __post_init__(self) -> None:
        w, dtype = self.w, self.reduction.dtype
        self.width = self.vectors * w.lanes
        self.row_count = as_index(integers.product(loop.extent for loop in self.rows))
        self.panels = as_index(self.column.extent + self.width - 1) // self.width
        self.summed = sorted(self.reduction.loops, key=self._panel_stride, reverse=True)
        self.depth = as_index(integers.product(k.extent for k in self.summed))
        self.is_packed = integers.stride(self.panel.args[1], self.column) is None
        registers = w.target.registers * 4 // max(4, dtype.itemsize)
        operands = self.vectors + 2
        most = min((registers - operands) // self.vectors, _MOST_ROWS if len(self.rows) < 2 else 8)
        self.height = max(1, most)
        if isinstance(count := as_dim(self.row_count), int):
            self.height = -(-count // -(-count // self.height))  # tiles of even height
        self.tiles = (self.row_count + self.height - 1) // self.height
        self.pitch = as_index(self.height)
        """Rows from one tile to the next. Few are shared out evenly, whatever their number."""
        if not isinstance(count, int):
            self.pitch = scalars.clamp(-(-count // scalars.maximum(self.tiles, 1)), 1, self.height)
        self.sums = w.scratch(self.height * self.width, dtype)

    def write(self) -> Dim:
        """Write the kernel, and give the number of its tasks."""
        w, size = self.w, self.panel.dtype.itemsize
        batch = [loop.extent for loop in self.batch]
        streamed = integers.product(batch) if self.panel.tensor.is_constant else 1
        weights = (self.depth * self.panels * self.width * size * streamed).high
        if weights <= (_CACHED_BYTES // 4 if self.tiles.high == 1 else _CACHED_BYTES):
            with w.tasks(count := integers.product([*batch, self.tiles])) as task:
                *outer, tile = integers.delinearize(task, [*batch, self.tiles])
                w.count(self.panels, lambda panel: self._tile(outer, tile, panel, None))
            return count
        # Keep a block of rows in the cache while the panels pass by.
        most = scalars.maximum(_CACHED_BYTES // (self._row_bytes() * self.height + 1), 4)
        blocks = (self.tiles + most - 1) // most
        each = (self.tiles + blocks - 1) // scalars.maximum(blocks, 1)
        shape = [*batch, blocks, self.panels, each]
        with w.tasks(integers.product(shape)) as task:
            *outer, block, panel, step = integers.delinearize(task, shape)
            tile = block * each + step
            exists = TRUE if blocks * each == self.tiles else tile < self.tiles
            w.when(exists, lambda: self._tile(outer, tile, panel, (step, each)))
        return integers.product(shape)

    def _row_bytes(self) -> Expr:
        """What each further row reads that its neighbours have not: windows overlap."""
        longest = max(self.reduction.loops, key=lambda k: k.high)
        return as_index(longest.extent) * self.panel.dtype.itemsize

    def _panel_stride(self, loop: Expr) -> int:
        step = integers.stride(self.panel.args[1], loop)
        return abs(step) if isinstance(step, int) else 1 << 62

    def _row(self, row: Expr) -> dict[Expr, Expr]:
        return dict(zip(self.rows, integers.delinearize(row, [x.extent for x in self.rows])))

    def _tile(
        self, outer: Sequence[Expr], tile: Expr, panel: Expr, share: tuple[Expr, Expr] | None
    ) -> None:
        w, height, first = self.w, self.height, tile * self.pitch
        batch, start = dict(zip(self.batch, outer)), panel * self.width
        if isinstance(total := as_dim(self.row_count), int):
            heights = [height, total % height] if total % height else [height]
        else:
            heights = sorted({height, (2 * height + 2) // 3, (height + 2) // 3, 1}, reverse=True)
        count = (
            scalars.clamp(self.row_count - first, 1, self.pitch)
            if heights[1:]
            else as_index(height)
        )

        is_exact = isinstance(total, int) and self.nest.mask is TRUE

        def choose(options: Sequence[int], block: _Block) -> None:
            exact = is_exact or options[0] - 1 in (0, *options[1:2])
            rows = [
                first + (k if exact else scalars.minimum(k, count - 1)) for k in range(options[0])
            ]
            if len(options) == 1:
                return self._multiply(batch, rows, start, block, share)
            w.when(
                count > options[1],
                lambda: self._multiply(batch, rows, start, block, share),
                lambda: choose(options[1:], block),
            )

        if not isinstance(total, int) and height > 2 and height - 1 not in heights:
            heights.insert(1, height - 1)  # so that whole tiles need no clamped addresses
        if self.nest.mask is not TRUE:
            heights = [height]

        def compute() -> None:
            self._in_blocks(lambda block: choose(heights, block))
            self._finish(batch, first, count, start)

        w.when(self._is_wanted(batch, first, count), compute)

    def _is_wanted(self, batch: dict[Expr, Expr], first: Expr, count: Expr) -> Expr:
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
        if not outer or self.reduction.dtype != F32:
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
        batch: dict[Expr, Expr],
        rows: Sequence[Var],
        start: Expr,
        block: _Block,
        share: tuple[Expr, Expr] | None,
    ) -> None:
        w, term = self.w, substitute(self.reduction.args[0], batch | block.indices)
        whole = self.is_packed or self.column.extent % self.width == 0
        columns = []
        for first in (start + k * w.lanes for k in range(self.vectors)):
            mask = TRUE if whole else first + w.lane < self.column.extent
            columns.append(w.at(term, self.column, first, mask))
        terms = [x for row in rows for x in substitute_all(columns, self._row(row))]
        position = substitute(self.panel.args[1], batch | {self.column: start})

        def prefetch(indices: dict[Expr, Expr]) -> None:
            """Each tile of a panel fetches its share of the next one."""
            assert share is not None
            line = CACHE_LINE // self.panel.dtype.itemsize
            stride = scalars.minimum((self.width + share[1] - 1) // share[1], line)
            step = integers.linearize(self.summed, [k.extent for k in self.summed])
            step = substitute(substitute(step, block.indices), indices)
            base = substitute(position, dict.fromkeys(self.summed, 0))
            base += self.depth * self.width
            w.prefetch(self.panel.tensor, base + (share[0] * self.depth + step) * stride)

        each_step = prefetch if share and self.panel.tensor.is_constant and len(rows) > 1 else None
        totals = w.accumulate("add", block.loops, terms, w.identities("add", terms), 4, each_step)
        for k, total in enumerate(totals):
            w.put(self.sums, k * w.lanes + w.lane, total)

    def _finish(self, batch: dict[Expr, Expr], first: Expr, count: Expr, start: Expr) -> None:
        """The epilogue, row by row."""
        w, nest, extent = self.w, self.nest, self.column.extent

        def vector(row: Expr, offset: Dim, mask: Expr) -> None:
            total = w.pin(self.sums[row * self.width + offset + w.lane])
            parts = [
                nest.position,
                traversal.replace(nest.value, {self.reduction: total}),
                nest.mask,
            ]
            place, value, wanted = substitute_all(parts, batch | self._row(first + row))
            column = start + offset
            w.put(
                nest.target,
                w.at(place, self.column, column),
                w.at(value, self.column, column, mask),
                mask & wanted,
            )

        def whole(row: Expr) -> None:
            for k in range(self.vectors):
                vector(row, k * w.lanes, TRUE)

        def partial(row: Expr) -> None:
            left = scalars.clamp(extent - start, 0, self.width)
            w.count(
                (left + w.lanes - 1) // w.lanes,
                lambda k: vector(row, k * w.lanes, k * w.lanes + w.lane < left),
            )

        is_whole = TRUE if extent % self.width == 0 else start + self.width <= extent
        w.when(is_whole, lambda: w.count(count, whole), lambda: w.count(count, partial))
