"""Writes a group of nests: a task takes one block of rows through all of them."""

from collections.abc import Container, Iterator, Mapping, Sequence
from dataclasses import replace
from operator import mul

from lowerline.dialects.schedule import Schedule, Strategy
from lowerline.lowering.builder import Dim, Expr, Tensor
from lowerline.lowering.cpu.kernels.flat import cost
from lowerline.lowering.cpu.kernels.groups import BLOCK_UNIT, Group, Reach
from lowerline.lowering.cpu.vector.nests import nest_writer
from lowerline.lowering.cpu.vector.reductions import KernelWriter
from lowerline.lowering.expr import integers, scalars
from lowerline.lowering.expr.nodes import FALSE, Opaque, Var, as_dim, as_index, index_for
from lowerline.lowering.expr.tensor import Load, map_loads
from lowerline.lowering.expr.traversal import find, substitute_all
from lowerline.lowering.rewriting.nest import Nest
from lowerline.support.dtypes import I64

PROGRESS_WORDS = 16
"""For each thread, so that no two share a cache line."""


def block_size(group: Group, schedule: Schedule) -> Dim:
    """In steps of the last row loop."""
    *outer, extent = group.extents
    block: Dim = schedule.block
    if schedule.block_bytes:
        fitting = schedule.block_bytes // scalars.maximum(group.row_bytes(), 1)
        block = scalars.maximum(fitting // BLOCK_UNIT, 1) * BLOCK_UNIT
    if schedule.min_tasks:
        count = extent * integers.product(n for n in outer if isinstance(n, int))
        units = 1 + count // (2 * BLOCK_UNIT * schedule.min_tasks)
        block = scalars.minimum(block, BLOCK_UNIT * units)
        # Two blocks are made equal, or one thread would get only a sliver.
        block = scalars.select(extent > block, scalars.minimum(block, (extent + 1) // 2), block)
    return as_dim(scalars.minimum(block, extent) if isinstance(extent, int) else block)


class GroupWriter:
    def __init__(
        self,
        group: Group,
        block: Dim,
        schedules: Sequence[Schedule],
        private: Container[Tensor],
        windows: Mapping[Tensor, Reach],
        progress: Tensor | None,
    ) -> None:
        """For flat nests. `private` buffers hold one block for each thread, or its window.

        `progress` has the task that follows each thread's last one. That task finds its halo there.
        """
        self.group, self.block, self.schedules, self.private = group, block, schedules, private
        self.windows, self.progress = windows, progress
        *outer, self.extent = group.extents
        self.grid = [*outer, (self.extent + block - 1) // block]
        self.tasks = integers.product(self.grid)
        self.steps = {
            nest.target: [integers.coefficient(nest.position, loop)[0] for loop in own]
            for nest, own in zip(group.nests, group.rows)
            if nest.target in private
        }
        """How far each row loop moves a position in a private buffer."""

    def write(self, w: KernelWriter) -> None:
        nests, block, extent = self.group.nests, self.block, self.extent
        with w.tasks(self.tasks) as task:
            *outer, number = integers.delinearize(task, self.grid)
            first = number * block
            count = block if extent % block == 0 else scalars.clamp(extent - first, 1, block)
            *outer, first, count = (_opaque(w, x) for x in (*outer, first, count))
            has_halo = self._keep_halos(w, task, number)
            busiest = max(range(len(nests)), key=lambda k: as_index(cost(nests[k].value)).high)
            members = list(enumerate(zip(nests, self.group.rows, self.schedules)))
            ahead = [
                stretch
                for k, (nest, own, _) in members
                for stretch in _stretches(
                    nest,
                    own,
                    [*outer, first + block * (k <= busiest)],
                    block,
                    self._window(nest.target),
                )
                if stretch[0] not in self.private
            ]
            for k, (nest, own, schedule) in members:
                has_time = k == busiest and schedule.strategy is Strategy.CONTRACTION
                w.ahead, start, rows = ahead if has_time else (), first, count
                if window := self.windows.get(nest.target):
                    origin = window.stride * first + window.low
                    start = scalars.maximum(origin + scalars.select(has_halo, window.halo, 0), 0)
                    end = scalars.minimum(origin + window.rows(count), own[-1].extent)
                    rows = scalars.clamp(end - start, 0, window.rows(block))
                    start, rows = _opaque(w, start), _opaque(w, rows)
                    # A low tile rounds otherwise, and which rows it gets would vary with the run.
                    tails = tuple(n for n in schedule.tails if 2 * n > schedule.tile[0])
                    schedule = replace(schedule, tails=tails)
                part = self._in_block(w, nest, own, [*outer, start], rows, first)
                nest_writer(part, schedule).write(w)

    def _window(self, buffer: Tensor) -> Reach:
        return self.windows.get(buffer, Reach())

    def _keep_halos(self, w: KernelWriter, task: Expr, number: Expr) -> Expr:
        """Whether this thread has just done the block before. If so, its last rows move up."""
        if self.progress is None:
            return FALSE
        slot = w.thread * PROGRESS_WORDS
        follows = (w.pin(self.progress[slot]) == task) & (number > 0)
        w.put(self.progress, slot, task + 1)

        def move() -> None:
            w.ahead, lanes = (), self.schedules[0].lanes
            for x, window in self.windows.items():
                k = Var(window.halo * (step := self.steps[x][-1]))
                to = w.thread * window.rows(self.block) * step + index_for(k)
                copy = Nest([k], x, [to], x[to + window.stride * self.block * step])
                schedule = Schedule(Strategy.PARALLEL, lanes, (1, 4 * lanes), task=1 << 30)
                nest_writer(copy, schedule).write(w)

        w.when(follows, move)
        return follows

    def _in_block(
        self,
        w: KernelWriter,
        nest: Nest,
        rows: Sequence[Var],
        place: Sequence[Dim],
        count: Dim,
        first: Dim,
    ) -> Nest:
        """For `count` rows from `place` on, in the block that starts at the group's row `first`."""
        (*outer, blocked), row = rows, Var(count)
        at = dict(zip(outer, place)) | {blocked: place[-1] + index_for(row)}

        def moved(buffer: Tensor, position: Expr) -> Expr:
            """The place within a row stays, even if it depends on the row."""
            if buffer not in self.private:
                return position
            window = self._window(buffer)
            origin = window.stride * first + window.low - w.thread * window.rows(self.block)
            return position - sum(map(mul, self.steps[buffer], [*outer, origin]))

        value = map_loads(
            nest.value, lambda x: x.tensor.load([moved(x.tensor, x.position)], x.mask)
        )
        position, *rest = substitute_all([moved(nest.target, nest.position), value, nest.mask], at)
        loops = [row if x is blocked else x for x in nest.loops if x not in set(outer)]
        return Nest([x for x in loops if x.extent != 1], nest.target, [position], *rest)


def _stretches(
    nest: Nest, rows: Sequence[Var], place: Sequence[Dim], block: Dim, window: Reach
) -> Iterator[tuple[Tensor, Dim, Dim]]:
    """Where a block's new rows lie in each buffer, to prefetch them."""
    at = [*place[:-1], window.stride * place[-1] + window.low + window.halo]
    positions, block = {nest.target: [nest.position]}, window.stride * block
    for load in find(nest.value, Load):
        positions.setdefault(load.tensor, []).append(load.position)
    for buffer, each in positions.items():
        step = integers.stride(each[0], rows[-1])
        if step is not None and step != 0 and not each[0].has_loads:
            loops = {x: 0 for position in each for x in position.leaves if isinstance(x, Var)}
            starts = substitute_all(each, loops | dict(zip(rows, at)))
            offsets = [as_dim(start - starts[0]) for start in starts]
            reach = [offset for offset in offsets if isinstance(offset, int)]
            yield buffer, starts[0] + min(reach), step * block + max(reach) - min(reach)


def _opaque(w: KernelWriter, x: Dim) -> Dim:
    """The same index as one value, so that the nests need not know how it came about."""
    x = as_dim(x)
    return x if isinstance(x, int) else w.bind(Opaque(I64).like(x), w.index(x))
