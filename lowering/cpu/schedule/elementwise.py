"""The schedule of every kernel but a contraction: vectors along the innermost loop."""

from collections.abc import Callable, Sequence

import numpy as np

from lowerline.lowering.builder import Dim, Expr
from lowerline.lowering.cpu.schedule.nests import Nest, coalesced, cost
from lowerline.lowering.cpu.schedule.reductions import KernelWriter, contiguity
from lowerline.lowering.expr import integers, scalars
from lowerline.lowering.expr.nodes import Const, as_dim, as_index
from lowerline.lowering.expr.opcodes import Op
from lowerline.lowering.expr.reductions import Reduce
from lowerline.lowering.expr.tensor import Load
from lowerline.lowering.expr.traversal import find, substitute_all, walk

_TASK = 2048  # vector operations that make a task worth the arithmetic that finds its place
_SIDE_BY_SIDE = 4  # windows or columns that share loads and hide the latency of their sums
_MOST_CHOICES = 64

_Stores = Sequence[Expr]
"""The position, value and mask of each of several stores, one after the other."""


class Elementwise:
    def __init__(self, w: KernelWriter, nest: Nest) -> None:
        self.w, self.target = w, nest.target
        choosing = _choosing_loops(nest)
        stores = [
            part
            for point in np.ndindex(*(int(loop.extent) for loop in choosing))
            for part in substitute_all(
                [nest.position, nest.value, nest.mask], dict(zip(choosing, point))
            )
        ]
        self.loops, self.stores = coalesced(
            [x for x in nest.loops if x not in set(choosing)], stores
        )
        position, self.value = self.stores[:2]
        reductions = find(self.value, Reduce)
        self.is_vector = bool(self.loops) and _vectorizes(self.loops[-1], position, reductions)
        self.is_window = self.is_vector and len(self.loops) > 1 and any(map(_is_window, reductions))
        if self.is_window and self.loops[-1].extent == w.lanes:  # one vector of sums along a row
            self.is_window = any(len(x.loops) > 1 for x in reductions)
        is_short = sum(1 for _ in walk(self.stores)) < 24
        self.together = _SIDE_BY_SIDE if reductions and not self.is_window else 1 + is_short

    def write(self) -> Dim:
        """Write the kernel, and give the number of its tasks: blocks of one of its loops."""
        w, loops = self.w, self.loops
        if not loops:
            with w.tasks(1):
                self._store(self.stores)
            return 1
        budget = _TASK * (w.lanes if self.is_vector else 1)
        work, split = as_dim(cost(self.value)), len(loops) - 1
        if self.is_window and isinstance(loops[-1].extent, int):
            work, split = as_dim(work * loops[-1].extent), split - 1
        while (
            split and isinstance(more := as_dim(work * loops[split].extent), int) and more <= budget
        ):
            work, split = more, split - 1
        unit = _SIDE_BY_SIDE if self.is_window else 1
        unit = w.lanes * _SIDE_BY_SIDE if self.is_vector and split == len(loops) - 1 else unit
        size = max(1, (budget // work if isinstance(work, int) else 1) // unit) * unit
        extent = loops[split].extent
        shape = [*(loop.extent for loop in loops[:split]), as_dim((extent + size - 1) // size)]
        with w.tasks(integers.product(shape)) as task:
            *outer, block = integers.delinearize(task, shape)
            first = as_index(0) if shape[-1] == 1 else block * size
            count = size if extent % size == 0 else scalars.clamp(extent - first, 0, size)
            self._loop(split, first, count, substitute_all(self.stores, dict(zip(loops, outer))))
        return integers.product(shape)

    def _loop(self, k: int, first: Dim, count: Dim, stores: _Stores) -> None:
        w, loop, is_last = self.w, self.loops[k], k == len(self.loops) - 1

        def vectors(starts: Sequence[Expr], mask: Expr) -> None:
            parts = [x for start in starts for x in w.all_at(stores, loop, first + start, mask)]
            parts[2::3] = [own & mask for own in parts[2::3]]
            self._store(parts)

        def rows(indices: Sequence[Expr]) -> None:
            parts = [x for i in indices for x in substitute_all(stores, {loop: first + i})]
            self._store(parts) if is_last else self._loop(k + 1, 0, self.loops[k + 1].extent, parts)

        if self.is_vector and is_last:
            w.vectors(count, vectors, (), self.together)
        else:
            side_by_side = self.is_window and k == len(self.loops) - 2
            _in_groups(w, count, _SIDE_BY_SIDE if side_by_side else 1, rows)

    def _store(self, stores: _Stores) -> None:
        self.w.share_loops(stores[1::3])
        for position, value, mask in zip(stores[::3], stores[1::3], stores[2::3]):
            self.w.put(self.target, position, value, mask)


def _choosing_loops(nest: Nest) -> list[Expr]:
    """Short loops that pick one of several formulas. Written out, these share their parts."""
    tests = (
        x.args
        for x in walk([nest.value])
        if x.op is Op.EQ and any(isinstance(arg, Const) for arg in x.args)
    )
    tested = {arg for args in tests for arg in args}
    loops = [x for x in nest.loops[:-1] if x in tested and isinstance(x.extent, int)]
    return loops if int(integers.product(x.extent for x in loops)) <= _MOST_CHOICES else []


def _in_groups(w: KernelWriter, count: Dim, size: int, body: Callable[[list[Expr]], None]) -> None:
    count = as_index(count)
    w.count(count // size, lambda i: body([i * size + k for k in range(size)]))
    if isinstance(rest := as_dim(count % size), int):
        if rest:
            body([count - rest + k for k in range(rest)])
    else:
        w.count(rest, lambda i: body([count - rest + i]))


def _is_window(reduction: Expr) -> bool:
    count = integers.product(loop.extent for loop in reduction.loops)
    looks_up = any(load.args[1].has_loads for load in find(reduction, Load))
    return isinstance(count, int) and count <= 64 and not looks_up


def _vectorizes(loop: Expr, position: Expr, reductions: Sequence[Expr]) -> bool:
    """Whether vectors should run along the result, and not along what a reduction reads."""
    if integers.stride(position, loop) != 1 or loop.high < 2:
        return False
    for x in reductions:
        inner = max(x.loops, key=lambda k: contiguity(k, x))
        if loop in x.leaves and contiguity(inner, x) > contiguity(loop, x) and inner.high >= 7:
            return False
    return True
