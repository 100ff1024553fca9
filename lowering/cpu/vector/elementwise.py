"""Writes a nest loop by loop, with vectors along its innermost loop or along its reductions."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from lowerline.dialects.schedule import Schedule, Strategy
from lowerline.lowering.builder import Dim, Expr
from lowerline.lowering.cpu.kernels.flat import coalesced
from lowerline.lowering.cpu.vector.approximations import approximated
from lowerline.lowering.cpu.vector.reductions import KernelWriter
from lowerline.lowering.expr import integers, scalars
from lowerline.lowering.expr.nodes import Const, Var, as_dim, as_index
from lowerline.lowering.expr.opcodes import Op
from lowerline.lowering.expr.scalars import Select
from lowerline.lowering.expr.traversal import substitute_all, transform, walk
from lowerline.lowering.rewriting.nest import Nest

_MOST_CASES = 64
_TASK_VECTORS = 4  # a task along the innermost loop is a multiple of so many

_Stores = Sequence[Expr]
"""The position, value and mask of each of several stores, one after the other."""


class LoopWriter:
    """Each task takes one block of one loop, at fixed indices of the outer ones."""

    def __init__(self, nest: Nest, schedule: Schedule) -> None:
        self.target, self.schedule, lanes = nest.target, schedule, schedule.lanes
        self.cases = _case_loops(nest)
        loops = [x for x in nest.loops if x not in set(self.cases)]
        self.loops, self.store = coalesced(loops, [nest.position, nest.value, nest.mask])
        self.is_vector = (
            schedule.strategy is Strategy.PARALLEL
            and bool(self.loops)
            and integers.stride(self.store[0], self.loops[-1]) == 1
        )
        self.height, self.width = schedule.tile if self.is_vector else (1, 1)
        self.split, self.size, self.grid = 0, 1, []
        """The loop that is cut into blocks, their size, and the extents that tasks run over."""
        if self.loops:
            unit = self._split(max(self.width, _TASK_VECTORS * lanes) if self.is_vector else 1)
            self.size = max(1, self.size // unit) * unit
            *outer, extent = (loop.extent for loop in self.loops[: self.split + 1])
            self.grid = [*outer, as_dim((extent + self.size - 1) // self.size)]
        self.tasks = integers.product(self.grid)

    def _split(self, vector_unit: int) -> int:
        """Choose the loop and the size of a block; give what that size must be a multiple of."""
        split, inner, last = len(self.loops) - 1, 1, self.loops[-1].extent
        if self.height > 1 and split and isinstance(last, int):
            split, inner = split - 1, last
        while split and isinstance(extent := self.loops[split].extent, int):
            if inner * extent > self.schedule.task:
                break
            split, inner = split - 1, inner * extent
        self.split, self.size = split, self.schedule.task // max(inner, 1)
        return vector_unit if split == len(self.loops) - 1 else self.height

    def write(self, w: KernelWriter) -> None:
        w.use_lanes(self.schedule.lanes, self.schedule.unroll)
        position, value, mask = self.store
        store = [position, approximated(value), mask]
        with w.tasks(self.tasks) as task:
            *outer, block = integers.delinearize(task, self.grid or [1])
            stores = [
                part
                for point in np.ndindex(*(int(loop.extent) for loop in self.cases))
                for part in _in_case(store, dict(zip(self.cases, point)))
            ]
            if not self.loops:
                return self._store(w, stores)
            size, extent = self.size, self.loops[self.split].extent
            first = as_index(0) if self.grid[-1] == 1 else block * size
            count = size if extent % size == 0 else scalars.clamp(extent - first, 0, size)
            self._loop(w, self.split, first, count, stores, dict(zip(self.loops, outer)))

    def _loop(
        self, w: KernelWriter, k: int, first: Dim, count: Dim, stores: _Stores, at: dict[Var, Expr]
    ) -> None:
        """`at` has indices of outer loops that are yet to be put into the stores."""
        loop, is_last = self.loops[k], k == len(self.loops) - 1

        def vectors(starts: Sequence[Expr], mask: Expr) -> None:
            parts = [x for start in starts for x in w.all_at(stores, loop, first + start, mask, at)]
            parts[2::3] = [own & mask for own in parts[2::3]]
            self._store(w, parts, len(starts))

        def rows(indices: Sequence[Expr]) -> None:
            places = [at | {loop: first + i} for i in indices]
            if len(places) == 1 and not is_last:
                return self._loop(w, k + 1, 0, self.loops[k + 1].extent, stores, places[0])
            parts = [x for place in places for x in substitute_all(stores, place)]
            if is_last:
                return self._store(w, parts)
            self._loop(w, k + 1, 0, self.loops[k + 1].extent, parts, {})

        if self.is_vector and is_last:
            w.vectors(count, vectors, (), self.width // w.lanes)
        else:
            _in_groups(w, count, self.height if k == len(self.loops) - 2 else 1, rows)

    def _store(self, w: KernelWriter, stores: _Stores, together: int = 1) -> None:
        w.share_loops(stores[1::3])
        for first in range(0, len(stores), 3 * together):
            w.put_all(self.target, stores[first : first + 3 * together])


def _case_loops(nest: Nest) -> list[Var]:
    """Short loops that pick one of several formulas. Unrolled, those share their common parts."""
    tests = (x.args for x in walk([nest.value]) if x.op is Op.EQ and Const in map(type, x.args))
    tested = {arg for args in tests for arg in args}
    loops = [x for x in nest.loops[:-1] if x in tested and isinstance(x.extent, int)]
    return loops if int(integers.product(x.extent for x in loops)) <= _MOST_CASES else []


def _in_case(parts: Sequence[Expr], case: Mapping[Var, int]) -> list[Expr]:
    """Like `substitute_all`, but it leaves alone the arms that the case rules out."""
    done: dict[Expr, Expr] = {loop: as_index(index) for loop, index in case.items()}

    def chosen(x: Expr) -> Expr:
        while isinstance(x, Select) and x.args[0].leaves <= case.keys() and not x.args[0].has_loads:
            x = x.args[1 if transform(x.args[0], None, None, done) else 2]
        return x

    pending = list(parts)
    while pending:
        if (x := pending[-1]) in done or x.leaves.isdisjoint(case):
            pending.pop()
            continue
        arm = chosen(x)
        needed = x.args if arm is x else [arm]
        if missing := [y for y in needed if y not in done and not y.leaves.isdisjoint(case)]:
            pending += missing
        else:
            done[x] = (
                x.rebuilt([done.get(y, y) for y in needed]) if arm is x else done.get(arm, arm)
            )
    return [done.get(x, x) for x in parts]


def _in_groups(w: KernelWriter, count: Dim, size: int, body: Callable[[list[Expr]], None]) -> None:
    count = as_index(count)
    w.count(count // size, lambda i: body([i * size + k for k in range(size)]))
    if isinstance(rest := as_dim(count % size), int):
        if rest:
            body([count - rest + k for k in range(rest)])
    else:
        w.count(rest, lambda i: body([count - rest + i]))
