"""What `linalg.generic` and `scf.parallel` mean in the builder's terms.

The loops that `dialects/nests.py` finds free to run in any order become those of a formula. The
rest stay loops, around it.
"""

from collections.abc import Callable, Sequence
from typing import Any

from xdsl.dialects import linalg, scf
from xdsl.ir import SSAValue
from xdsl.ir.affine import AffineDimExpr

from lowerline.dialects import nests
from lowerline.dialects.affine import evaluate_affine, loop_sizes
from lowerline.lowering.builder import Dim, Expr, Tensor
from lowerline.lowering.expr import reductions, scalars
from lowerline.lowering.expr.nodes import ZERO, Var, index_for
from lowerline.lowering.expr.opcodes import Op
from lowerline.lowering.expr.reductions import identity
from lowerline.lowering.rewriting.rebuilder import Rebuilder, reads

_Step = Callable[[Sequence[Expr], Sequence[Any]], Sequence[Any]]
"""From the indices of the loops and what they carry, to what they carry next."""


def _in_order(r: Rebuilder, counts: Sequence[Dim], step: _Step, state: Sequence[Any]) -> Any:
    def nest(indices: Sequence[Expr], state: Sequence[Any]) -> Sequence[Any]:
        if len(indices) < len(counts):
            return r.b.repeat(counts[len(indices)], lambda i, *x: nest([*indices, i], x), state)
        state = step(indices, state)
        r.flush()
        return state

    r.flush()
    return state if any(count == 0 for count in counts) else nest([], state)


def _total(r: Rebuilder, reduction: nests.Reduction, initial: Expr, loops: Sequence[Var]) -> Expr:
    """Once the body has been read."""
    combiner = Op(reduction.combiner.removesuffix("num"))
    if combiner != reduction.combiner:  # it ignores NaN, unless there is nothing else
        term = r[reduction.term]
        numbers = scalars.select(term.isnan(), identity(combiner, term.dtype), term)
        total = reductions.reduce(combiner, loops, numbers)
        has_number = reductions.reduce(Op.OR, loops, ~term.isnan())
        either = scalars.select(has_number, total, initial)
        return scalars.select(initial.isnan(), either, scalars.apply(combiner, initial, total))
    if reduction.factors:
        total = reductions.contraction(loops, *(r[x] for x in reduction.factors))
    else:
        total = reductions.reduce(combiner, loops, r[reduction.term])
    if initial is identity(combiner, total.dtype):
        return total
    return scalars.apply(combiner, initial, total)


class _Generic:
    def __init__(self, r: Rebuilder, op: linalg.ops.GenericOp, operands: Sequence[Any]) -> None:
        self.r, self.op, self.nest = r, op, nests.nest_of(op, r.aliases)
        self.first = len(op.inputs)
        self.inputs, self.outputs = operands[: self.first], operands[self.first :]
        self.maps = [attribute.data.results for attribute in op.indexing_maps]
        self.sizes = loop_sizes(op, [getattr(x, "shape", ()) for x in operands])

    def read(self) -> Sequence[Any]:
        carried = self.outputs if self.op.results else []
        if not self.nest.sequential and not self.nest.is_scalar:
            return self._step([], carried)
        counts = [self.sizes[k] for k in self.nest.sequential]
        return _in_order(self.r, counts, self._step, carried)

    def _step(self, fixed: Sequence[Expr], carried: Sequence[Tensor]) -> Sequence[Any]:
        """All iterations that have these indices for the sequential loops."""
        r, nest, targets = self.r, self.nest, carried or self.outputs
        at = dict(zip(nest.sequential, fixed))
        loops = {k: Var(size) for k, size in enumerate(self.sizes) if k not in at}
        indices = [at[k] if k in at else index_for(loops[k]) for k in range(len(self.sizes))]
        places = [[scalars.literal(evaluate_affine(x, indices)) for x in map] for map in self.maps]
        block, load = self.op.body.block, r.load if nest.is_scalar else Tensor.load
        arguments: list[Any] = [
            load(x, place) if isinstance(x, Tensor) and argument.first_use else x
            for x, place, argument in zip((*self.inputs, *targets), places, block.args)
        ]
        r.indices[self.op] = indices
        with r.reading(formula=not nest.is_scalar):
            values = r.block(block, arguments)
        if nest.reduced:
            reduced = [loops[k] for k in nest.reduced]
            starts = zip(nest.reductions, arguments[self.first :])
            values = [_total(r, x, initial, reduced) for x, initial in starts]
        places = places[self.first :]
        if not carried:
            self._write([loops[k] for k in nest.parallel], places, values)
            return []
        outputs = zip(self.op.results, targets, self.maps[self.first :], places, values)
        return [self._result(loops, *output) for output in outputs]

    def _result(
        self,
        loops: dict[int, Var],
        old: SSAValue,
        target: Tensor,
        map: Sequence[Any],
        place: Sequence[Expr],
        value: Expr,
    ) -> Tensor:
        b = self.r.b
        own = [loops.get(x.position) if isinstance(x, AffineDimExpr) else None for x in map]
        axes = [Var(1) if loop is None else loop for loop in own]
        is_whole = all(
            loop is not None or (index is ZERO and size == 1)
            for loop, index, size in zip(own, place, target.shape)
        )
        if is_whole and not self.nest.sequential:
            return self.r.tensor(old, axes, value)
        piece = b.define(axes, value)
        if is_whole and piece.shape == target.shape:
            return piece
        return b.insert(target, piece, [i if x is None else 0 for x, i in zip(own, place)])

    def _write(
        self, loops: Sequence[Var], places: Sequence[Sequence[Expr]], values: Sequence[Expr]
    ) -> None:
        r, staged = self.r, []
        if len(values) > 1 and not self.nest.is_scalar:  # each may read what another overwrites
            staged = [r.staged(loops, value) for value in values]
            values = [x.load([*map(index_for, loops)]) for x in staged]
        for target, place, value in zip(self.outputs, places, values):
            if self.nest.is_scalar:
                r.store(target, place, value)
            else:
                r.assign(loops, target, place, value)
        for x in staged:
            r.free(x)


@reads(linalg.ops.GenericOp)
def _generic(r: Rebuilder, op: linalg.ops.GenericOp, operands: Sequence[Any]) -> Sequence[Any]:
    return _Generic(r, op, operands).read()


def require_step(r: Rebuilder, step: Expr) -> None:
    r.b.check(step > 0, "the IR has a loop whose step is not positive")


def _trip_count(r: Rebuilder, start: Expr, end: Expr, step: Expr) -> Expr:
    require_step(r, step)
    return scalars.maximum((end - start + step - 1) // step, 0)


@reads(scf.ParallelOp)
def _parallel(r: Rebuilder, op: scf.ParallelOp, operands: Sequence[Any]) -> Sequence[Any]:
    bounds = [[r[x] for x in values] for values in zip(op.lowerBound, op.upperBound, op.step)]
    loops = [Var(_trip_count(r, *bound)) for bound in bounds]
    block, initials = op.body.block, [r[x] for x in op.initVals]

    def indices(counters: Sequence[Expr]) -> list[Expr]:
        return [start + i * step for i, (start, _, step) in zip(counters, bounds)]

    if found := nests.reductions_of(op):
        with r.reading(formula=True):
            r.block(block, indices([*map(index_for, loops)]))
        totals = [_total(r, x, first, loops) for x, first in zip(found, initials)]
        return [*map(r.computed, totals)]
    if store := r.parallel_store(op):
        with r.reading(formula=True):
            value, target, *place = r.block(block, indices([*map(index_for, loops)]), until=store)
        r.assign(loops, target, place, value)
        return []

    def iteration(counters: Sequence[Expr], totals: Sequence[Any]) -> Sequence[Any]:
        terms, combiners = r.block(block, indices(counters)), list(block.ops)[-1].regions
        return [r.block(x.block, pair)[0] for x, *pair in zip(combiners, totals, terms)]

    return _in_order(r, [loop.extent for loop in loops], iteration, initials)
