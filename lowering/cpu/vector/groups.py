"""Writes a group of nests: a task takes one block of rows through all of them."""

from collections.abc import Container, Iterator, Mapping, Sequence

from lowerline.dialects.schedule import Schedule, Strategy
from lowerline.lowering.builder import Dim, Expr, Tensor
from lowerline.lowering.cpu.kernels.flat import cost
from lowerline.lowering.cpu.kernels.groups import BLOCK_UNIT, Group
from lowerline.lowering.cpu.vector.nests import nest_writer
from lowerline.lowering.cpu.vector.reductions import KernelWriter
from lowerline.lowering.expr import integers, scalars
from lowerline.lowering.expr.nodes import Opaque, Var, as_dim, as_index, index_for
from lowerline.lowering.expr.tensor import Load, map_loads
from lowerline.lowering.expr.traversal import find, substitute_all
from lowerline.lowering.rewriting.nest import Nest
from lowerline.support.dtypes import I64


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
        self, group: Group, block: Dim, schedules: Sequence[Schedule], private: Container[Tensor]
    ) -> None:
        """For flat nests. `private` buffers hold one block for each thread."""
        self.group, self.block, self.schedules, self.private = group, block, schedules, private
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
            *indices, number = integers.delinearize(task, self.grid)
            first = number * block
            count = block if extent % block == 0 else scalars.clamp(extent - first, 1, block)
            place, count = [_opaque(w, x) for x in (*indices, first)], _opaque(w, count)
            busiest = max(range(len(nests)), key=lambda k: as_index(cost(nests[k].value)).high)
            members = list(enumerate(zip(nests, self.group.rows, self.schedules)))
            ahead = [
                stretch
                for k, (nest, own, _) in members
                for stretch in _stretches(nest, own, place, block * (k <= busiest), block)
                if stretch[0] not in self.private
            ]
            for k, (nest, own, schedule) in members:
                has_time = k == busiest and schedule.strategy is Strategy.CONTRACTION
                w.ahead = ahead if has_time else ()
                nest_writer(self._in_block(w, nest, own, place, count), schedule).write(w)

    def _in_block(
        self, w: KernelWriter, nest: Nest, rows: Sequence[Var], place: Sequence[Dim], count: Dim
    ) -> Nest:
        (*outer, blocked), row = rows, Var(count)
        at = dict(zip(outer, place)) | {blocked: place[-1] + index_for(row)}
        own = dict.fromkeys(outer, 0) | {blocked: w.thread * self.block + index_for(row)}

        def moved(load: Load) -> Expr:
            if load.tensor not in self.private:
                return load
            return load.tensor.load(
                [_moved(load.position, own, self.steps[load.tensor])], load.mask
            )

        position = _moved(nest.position, own, self.steps.get(nest.target, ()))
        position, *rest = substitute_all([position, map_loads(nest.value, moved), nest.mask], at)
        loops = [row if x is blocked else x for x in nest.loops if x not in set(outer)]
        return Nest([x for x in loops if x.extent != 1], nest.target, [position], *rest)


def _stretches(
    nest: Nest, rows: Sequence[Var], place: Sequence[Dim], lead: Dim, block: Dim
) -> Iterator[tuple[Tensor, Dim, Dim]]:
    """Where the block that starts `lead` rows further on lies in each buffer, to prefetch it."""
    positions, at = {nest.target: [nest.position]}, [*place[:-1], place[-1] + lead]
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


def _moved(position: Expr, rows: Mapping[Var, Dim], steps: Sequence[Expr]) -> Expr:
    """The position in other rows. The place within a row stays, even if it depends on the row."""
    for (loop, index), step in zip(rows.items(), steps):
        position = position + step * (index - loop)
    return position


def _opaque(w: KernelWriter, x: Dim) -> Dim:
    """The same index as one value, so that the nests need not know how it came about."""
    x = as_dim(x)
    return x if isinstance(x, int) else w.bind(Opaque(I64).like(x), w.index(x))
