"""Whole-array execution: an acceleration of xDSL's interpreter on the definitions in `ops/`.

It has a flat environment, and a *grid*: the parallel loops that are running. All iterations of
those loops run at once, each as one lane of a numpy array.
"""

import math
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import product
from typing import Any
from weakref import WeakValueDictionary

import numpy as np
from xdsl.interpreter import Interpreter, PythonValues
from xdsl.ir import Block, Operation, Region, SSAValue

from lowerline.dialects.nests import Reduction
from lowerline.interp import grid
from lowerline.interp.contraction import contract
from lowerline.interp.plans import PlannedOp, Plans
from lowerline.interp.registry import state_of
from lowerline.interp.scalar import COMBINERS
from lowerline.interp.tape import call
from lowerline.support import stopping
from lowerline.support.limits import Limit
from lowerline.support.objects import Objects

_CHUNK = 1 << 19  # elements that one step of a reduction works on: temporaries stay in the cache
_LOOPS = Limit(64, "nested loops in the interpreter")  # each is an axis for numpy
_SHORT = 32  # numpy is slow to reduce many rows of up to this length


class Machine(Interpreter):
    """Runs one call. Values are numpy arrays and scalars."""

    def __init__(self, plans: Plans, objects: Objects) -> None:
        super().__init__(plans.module, _impls=plans.implementations)
        self.plans, self.state = plans, state_of(self)
        self.state.objects = objects
        self.values: dict[int, Any] = {}
        """By the id of their SSA value, which is quicker to hash."""
        self.grid: tuple[int, ...] = ()
        """The lengths of the running parallel loops, innermost nest first."""
        self.check_stop = stopping.CHECK.get()
        self.checks = plans.checks
        """Whether loads are bounds-checked. It is off while a branch runs speculatively."""
        self.exclusive: WeakValueDictionary[int, np.ndarray] = WeakValueDictionary()
        """By id, the arrays that a single value refers to, which may be updated in place."""
        self.fresh: dict[int, bool] = {}
        """By the id of a generic's result: whether it is a new array, which its user may reuse."""

    def get_values(self, values: Iterable[SSAValue]) -> tuple[Any, ...]:
        return tuple([self.values[id(value)] for value in values])

    def set_values(self, pairs: Iterable[tuple[SSAValue, Any]]) -> None:
        self.values.update((id(value), x) for value, x in pairs)

    @contextmanager
    def rebound(self, values: Sequence[SSAValue], replacements: Sequence[Any]) -> Generator[None]:
        before = self.get_values(values)
        self.set_values(zip(values, replacements))
        try:
            yield
        finally:
            self.set_values(zip(values, before))

    def step(self, op: Operation) -> None:
        run, operands, results = self.plans.step(op)
        self.values.update(zip(results, run(self, operands(self.values))))

    def load(self, array: Any, indices: Sequence[Any]) -> Any:
        return grid.load(
            array, grid.bounds_checked(array, indices, "reads") if self.checks else indices
        )

    def speculate(self, region: Region) -> PythonValues:
        """Run a branch on all lanes, even those that its condition masks off."""
        checks, self.checks = self.checks, False
        results = self.run_ssacfg_region(region, ())
        self.checks = checks
        return results

    def unaliased(self, result: Any) -> Any:
        """If a result is a view of an exclusive array, copy it, or end that exclusivity."""
        for key, array in list(self.exclusive.items()) if isinstance(result, np.ndarray) else ():
            if np.may_share_memory(result, array):
                if 4 * result.size < array.size:
                    return result.copy()
                del self.exclusive[key]
        return result

    def run_ssacfg_region(self, region: Region, args: PythonValues, name: str = "") -> PythonValues:
        if (block := region.first_block) is None:
            return ()
        plan = self.plans.plan(block)
        if plan.cold_runs:
            self.plans.warm(plan, self)
        self.values.update(plan.constants)
        self.values.update(zip(plan.arguments, args))
        return self.run_steps(plan.steps)

    def run_steps(self, steps: Sequence[PlannedOp]) -> PythonValues:
        values, given, check_stop = self.values, (), self.check_stop
        for run, operands, results, dying in steps:
            if check_stop:
                check_stop()
            given = run(self, operands(values))
            if len(results) == 1:
                values[results[0]] = given[0]
            elif results:
                values.update(zip(results, given))
            if dying:
                for value in dying:
                    del values[value]
        return tuple(given)

    def free_temporaries(self, block: Block) -> None:
        """Free the temporaries of a finished loop body."""
        for op in block.walk():
            for value in op.results:
                self.values.pop(id(value), None)
        for value in block.args:
            self.values.pop(id(value), None)

    @contextmanager
    def nest(self, ranges: Sequence[range]) -> Generator[list[grid.Linear]]:
        """Add parallel loops to the grid, and give their indices."""
        outer = self.grid
        _LOOPS.check(len(ranges) + len(outer), "a kernel")
        self.grid = (*map(len, ranges), *outer)
        try:
            yield grid.loop_indices(ranges, len(outer))
        finally:
            self.grid = outer

    @contextmanager
    def restricted_to(self, box: grid.Box, used: Sequence[SSAValue]) -> Generator[None]:
        """Shrink the grid to a box, and with it the values in `used`."""
        outer, indices = self.grid, self.state.loop_indices
        axes = enumerate(outer, -len(outer))
        self.grid = tuple(box[axis][1] - box[axis][0] if axis in box else n for axis, n in axes)
        self.state.loop_indices = [grid.restrict(index, box) for index in indices]
        with self.rebound(used, [grid.restrict(x, box) for x in self.get_values(used)]):
            yield
        self.grid, self.state.loop_indices = outer, indices

    def reduce(
        self,
        reduction: Reduction,
        initial: Any,
        ranges: Sequence[range],
        ops: Sequence[Operation],
        bind: Callable[[list[grid.Linear]], None],
    ) -> Any:
        """Combine a term over `ranges`, where `ops` compute it once `bind` has set the indices."""
        kind, term = reduction.combiner, reduction.term

        def computed(box: Sequence[range], ops: Sequence[Operation], wanted: Any) -> list[Any]:
            with self.nest(box) as indices:
                bind(indices)
                for op in ops:
                    self.step(op)
                lengths, values = tuple(map(len, box)), map(grid.dense, self.get_values(wanted))
                return [call(_spread, x, lengths, len(self.grid)) for x in values]

        if not all(ranges):
            return initial
        combine, total = COMBINERS[kind], grid.dense(initial)
        if reduction.factors:
            a, b = computed(ranges, [op for op in ops if op is not term.owner], reduction.factors)
            result = contract(a, b, len(ranges))
            is_zero = isinstance(total, np.generic) and total == 0
            return result if is_zero else call(combine, total, result)
        stored = total.dtype
        drifts = kind == "add" and stored.kind == "f" and math.prod(map(len, ranges)) > 64
        dtype = np.dtype(np.float64) if drifts else stored
        for chunk in _chunks(ranges, _CHUNK // max(1, math.prod(self.grid))):
            if self.check_stop:
                self.check_stop()
            (terms,) = computed(chunk, ops, [term])
            count = math.prod(map(len, chunk))
            if count == 1:
                partial = call(np.reshape, terms, terms.shape[len(chunk) :])
            else:
                if count <= _SHORT:
                    terms = call(np.ascontiguousarray, terms)
                partial = call(combine.reduce, terms, tuple(range(len(chunk))), dtype)
            total = call(combine, total, _as_type(partial, dtype))
        return _as_type(total, stored)


def _as_type(x: Any, dtype: np.dtype) -> Any:
    return x if x.dtype == dtype else call(np.asarray, x, dtype)


def _spread(value: Any, lengths: tuple[int, ...], rank: int) -> np.ndarray:
    """The value with all of the grid's axes, and at full length along the innermost nest."""
    array = np.asarray(value)
    shape = (1,) * (rank - array.ndim) + array.shape
    return np.broadcast_to(array.reshape(shape), (*lengths, *shape[len(lengths) :]))


def _chunks(ranges: Sequence[range], budget: int) -> Iterator[Sequence[range]]:
    """Cut a box into boxes of at most `budget` points, or of one."""
    pieces: list[list[range]] = []
    for whole in reversed(ranges):
        size = max(1, min(len(whole), budget))
        pieces.append([whole[start : start + size] for start in range(0, len(whole), size)])
        budget //= len(whole)
    return product(*reversed(pieces))
