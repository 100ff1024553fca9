"""Writes a nest whose elements are walks, with several in flight.

Each step of a walk waits for its loads, and the steps of the others fill that time. They are
scalars: a gather makes the same loads, and takes longer.
"""

from collections.abc import Sequence
from functools import reduce
from operator import or_
from typing import Any

from xdsl.ir import SSAValue

from lowerline.dialects import ll
from lowerline.dialects.schedule import Schedule
from lowerline.lowering.builder import Expr, Tensor
from lowerline.lowering.cpu.vector.reductions import KernelWriter
from lowerline.lowering.expr import integers, scalars
from lowerline.lowering.expr.nodes import TRUE, Const, Var, as_dim
from lowerline.lowering.expr.reductions import Iteration, IterationState
from lowerline.lowering.expr.tensor import Load, map_loads
from lowerline.lowering.expr.traversal import find, substitute, substitute_all
from lowerline.lowering.rewriting.nest import Nest


class WalkWriter:
    """A task takes a block of the first loop past one tile of the last, at one place of the rest.

    So the tables of a few walks stay in the cache while the block's rows pass.
    """

    def __init__(self, nest: Nest, schedule: Schedule) -> None:
        self.nest, self.schedule = nest, schedule
        padding = [Var(1) for _ in range(2 - len(nest.loops))]
        self.rows, *self.middle, self.columns = *padding, *nest.loops
        self.block, width = max(schedule.block, 1), schedule.tile[1]
        self.grid = [
            as_dim((self.rows.extent + self.block - 1) // self.block),
            *(loop.extent for loop in self.middle),
            as_dim((self.columns.extent + width - 1) // width),
        ]
        self.tasks = integers.product(self.grid)

    def write(self, w: KernelWriter) -> None:
        nest, (height, width) = self.nest, self.schedule.tile
        with w.tasks(self.tasks) as task:
            block, *middle, tile = integers.delinearize(task, self.grid)
            first, at = block * self.block, dict(zip(self.middle, middle))
            count = scalars.clamp(self.rows.extent - first, 1, self.block)

            def step(i: Expr) -> None:
                """A tile that reaches past an end repeats the last element."""
                rows = [scalars.minimum(i * height + k, count - 1) for k in range(height)]
                last = self.columns.extent - 1
                columns = [scalars.minimum(tile * width + k, last) for k in range(width)]
                stores = [
                    part
                    for row in dict.fromkeys(rows if height > 1 else [i])
                    for column in dict.fromkeys(columns)
                    for part in substitute_all(
                        [nest.position, nest.value, nest.mask],
                        at | {self.rows: first + row, self.columns: column},
                    )
                ]
                _share_loops(w, stores[1::3], self.schedule.settle)
                w.put_all(nest.target, stores)

            w.count((count + height - 1) // height, step)


def _share_loops(w: KernelWriter, values: Sequence[Expr], settle: int) -> None:
    """The copies of an iteration that take equally many steps run in one loop."""
    groups: dict[object, list[Iteration]] = {}
    for x in dict.fromkeys(x for value in values for x in reversed(find(value, Iteration))):
        if IterationState not in map(type, x.leaves):
            groups.setdefault((x.state.serial, x.count.serial, w.depth(x)), []).append(x)
    for group in groups.values():
        with w.inside(scope := w.scopes[w.depth(group[0])]):
            scope.emitted.update(zip(group, _together(w, group, settle)))


def _together(w: KernelWriter, walks: Sequence[Iteration], settle: int) -> Sequence[SSAValue]:
    """After each `settle` steps they stop if the last moved none: no further step would."""
    count, views = walks[0].count, dict[Expr, Expr]()
    steps = [map_loads(x.step, lambda load: _from_view(w, load), views) for x in walks]
    starts = [w.element(x.start) for x in walks]
    times = count if isinstance(count, Const) else w.pinned(w.element(count))

    def step(_: object, *states: SSAValue) -> list[SSAValue]:
        each = zip(walks, steps, states)
        return [w.element(substitute(y, {x.state: w.pinned(state)})) for x, y, state in each]

    def stretch(left: Expr, *states: Expr) -> list[Any]:
        length = scalars.minimum(left, settle)
        before = w.count(length - 1, step, [*map(w.element, states)])
        after = [*map(w.pinned, step(None, *before))]
        moved = reduce(or_, (x ^ w.pinned(old) for x, old in zip(after, before)))
        return [scalars.select(moved != 0, left - length, 0), *after]

    if not settle:
        return w.count(times, step, starts)
    ends = w.loop(lambda left, *_: left > 0, stretch, [times, *map(w.pinned, starts)])
    return [*map(w.element, ends[1:])]


def _from_view(w: KernelWriter, load: Load) -> Expr:
    """The same load, with what no step changes of its position added to the pointer beforehand."""
    terms = integers.terms(load.position).items()
    fixed = {m: c for m, c in terms if m and not any(x.has_loads for x in m)}
    if not fixed or load.mask is not TRUE:
        return load
    start, type = integers.polynomial(fixed), w.type_for(load.dtype, [None])
    if (key := (load.tensor, start)) not in (known := w.scopes[-1].emitted):
        view = w.result(ll.ViewOp, [load.tensor.value, w.index(start), w.index(0)], type)
        known[key] = Tensor(w, load.dtype, load.tensor.shape, view)
    rest = {m: c for m, c in terms if m not in fixed}
    return known[key].load([integers.polynomial(rest)])
