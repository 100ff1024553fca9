"""Writes reductions: several in one loop, or one across the lanes of a vector."""

from collections.abc import Callable, Sequence

import numpy as np
from xdsl.dialects import scf, vector
from xdsl.dialects.builtin import StringAttr
from xdsl.dialects.vector import CombiningKindAttr, CombiningKindFlag
from xdsl.ir import SSAValue

from lowerline.dialects import ll
from lowerline.dialects.scalar import definition
from lowerline.lowering.builder import Dim, Expr
from lowerline.lowering.cpu.schedule.approximations import TAME_ANGLE, sine
from lowerline.lowering.cpu.schedule.dot import Dot
from lowerline.lowering.cpu.schedule.nests import coalesced
from lowerline.lowering.cpu.schedule.writer import Writer
from lowerline.lowering.expr import integers, scalars
from lowerline.lowering.expr.nodes import Var, as_index
from lowerline.lowering.expr.opcodes import OPCODES, Op, kind
from lowerline.lowering.expr.reductions import Reduce, identity, reduce
from lowerline.lowering.expr.tensor import Load
from lowerline.lowering.expr.traversal import find, substitute, substitute_all
from lowerline.support.dtypes import BOOL, F32, F64
from lowerline.support.types import storage_type

_BLOCK = 256  # terms that a float sum adds one after the other; more would drift
_WRITTEN_OUT = 9  # terms of a window that need no loop
_KINDS = {"max": ("maximumf", "maxsi"), "min": ("minimumf", "minsi")}


class KernelWriter(Writer):
    def emit_reduction(self, x: Expr) -> SSAValue:
        return self.together([x])[0] if self.lane in x.leaves else self._across_lanes(x)

    def _emit(self, x: Expr) -> SSAValue:
        """A sine is a polynomial, unless some lane is too large for that to be accurate."""
        if x.op not in (Op.SIN, Op.COS) or x.dtype != F32 or self.lane not in x.leaves:
            return super()._emit(x)
        argument, scopes = self.emit(x.args[0]), [self.new_scope(), self.new_scope()]
        is_tame = self._horizontal("and", BOOL, self.emit(abs(x.args[0]) < TAME_ANGLE))
        with self.inside(scopes[0]):
            self.create(scf.YieldOp, [self.emit(sine(self.pinned(argument), x.op is Op.COS))])
        with self.inside(scopes[1]):
            self.create(scf.YieldOp, [self.scalar_op(f"math.{x.op}", [argument], argument.type)])
        blocks = [scope.block for scope in scopes]
        return self.create(scf.IfOp, [is_tame], [argument.type], {}, blocks).results[0]

    def _horizontal(self, combiner: str, dtype: np.dtype, lanes: SSAValue) -> SSAValue:
        name = _KINDS.get(combiner, (combiner, combiner))[dtype.kind != "f"]
        kind = {"kind": CombiningKindAttr(CombiningKindFlag(name))}
        properties = definition("arith.addf")[1] | kind
        return self.create(vector.ReductionOp, [lanes], [storage_type(dtype)], properties).results[
            0
        ]

    def share_loops(self, expressions: Sequence[Expr]) -> None:
        """Compute the reductions of several copies of one expression in common loops."""
        groups: dict[object, dict[Expr, None]] = {}
        for x in expressions:
            for reduction in find(x, Reduce)[:1]:
                if self.lane in reduction.leaves:
                    key = (reduction.combiner, *(loop.serial for loop in reduction.loops))
                    groups.setdefault(key, {})[reduction] = None
        for group in groups.values():
            scope = self.scopes[max(map(self.depth, group))]
            if all(self.scopes[self.depth(x)] is scope and x not in scope.emitted for x in group):
                with self.inside(scope):
                    scope.emitted.update(zip(group, self.together(list(group))))

    def together(self, reductions: Sequence[Expr]) -> Sequence[SSAValue]:
        """Lane by lane, for reductions that differ only in their terms."""
        combiner, loops = reductions[0].combiner, reductions[0].loops
        terms = [x.args[0] for x in reductions]
        count = integers.product(loop.extent for loop in loops)
        if isinstance(count, int) and count <= _BLOCK:
            return self.accumulate(combiner, loops, terms, self.identities(combiner, terms))
        first, *inner = loops

        def step(i: Expr, *totals: SSAValue) -> Sequence[SSAValue]:
            at = [substitute(term, {first: i}) for term in terms]
            if not inner:
                return self.combine(combiner, totals, at)
            partial = self.together([reduce(combiner, inner, term) for term in at])
            return self._merge(combiner, terms[0], totals, partial)

        def block(start: Dim, length: Dim) -> Sequence[SSAValue]:
            zeros = self.identities(combiner, terms)
            return self.count(length, lambda i, *totals: step(start + i, *totals), zeros)

        return self._in_blocks(combiner, terms, first.extent, _BLOCK, block)

    def accumulate(
        self,
        combiner: str,
        loops: Sequence[Var],
        terms: Sequence[Expr],
        totals: Sequence[SSAValue],
        unroll: int = _WRITTEN_OUT,
        each_step: Callable[[dict[Expr, Expr]], None] | None = None,
        indices: dict[Expr, Expr] | None = None,
    ) -> Sequence[SSAValue]:
        """Combine the terms into `totals`, with the innermost `unroll` steps written out."""
        indices = indices or {}
        if not loops:
            if each_step:
                each_step(indices)
            return self.combine(combiner, totals, substitute_all(terms, indices))
        steps = integers.product(loop.extent for loop in loops)
        return self.count(
            loops[0].extent,
            lambda i, *running: self.accumulate(
                combiner, loops[1:], terms, running, unroll, each_step, indices | {loops[0]: i}
            ),
            totals,
            unroll if isinstance(steps, int) and steps <= unroll else 1,
        )

    def identities(self, combiner: str, terms: Sequence[Expr]) -> list[SSAValue]:
        dtype = terms[0].dtype
        return [self.typed(identity(combiner, dtype), self.vector(storage_type(dtype)))] * len(
            terms
        )

    def combine(
        self, combiner: str, totals: Sequence[SSAValue], terms: Sequence[Expr]
    ) -> list[SSAValue]:
        results = []
        for total, term in zip(totals, terms):
            type = total.type
            if combiner == "add" and term.op is Op.MUL and term.dtype.kind == "f":
                factors = [self.typed(factor, type) for factor in term.args]
                results.append(self.create(vector.FMAOp, [*factors, total], [type]).results[0])
            elif isinstance(term, Dot):
                operands = [*(self.typed(word, type) for word in term.args), total]
                signs = {"signs": StringAttr(term.signs)}
                results.append(self.create(ll.DotOp, operands, [type], signs).results[0])
            else:
                results += self._merge(combiner, term, [total], [self.typed(term, type)])
        return results

    def _merge(
        self, combiner: str, like: Expr, first: Sequence[SSAValue], second: Sequence[SSAValue]
    ) -> list[SSAValue]:
        mnemonic = OPCODES[combiner, kind(like.dtype)]
        return [self.scalar_op(mnemonic, pair, pair[0].type) for pair in zip(first, second)]

    def _in_blocks(
        self,
        combiner: str,
        terms: Sequence[Expr],
        count: Dim,
        size: int,
        block: Callable[[Dim, Dim], Sequence[SSAValue]],
    ) -> Sequence[SSAValue]:
        """Sum a long range of floats as a float64 sum of `block(start, length)`."""
        if combiner != "add" or terms[0].dtype.kind != "f" or as_index(count).high <= size:
            return block(0, count)
        zero, dtype = scalars.zero(F64), terms[0].dtype

        def converted(mnemonic: str, to: np.dtype, sums: Sequence[SSAValue]) -> Sequence[SSAValue]:
            type = self.vector(storage_type(to))
            return sums if dtype == F64 else [self.scalar_op(mnemonic, [x], type) for x in sums]

        def step(i: Expr, *totals: SSAValue) -> Sequence[SSAValue]:
            partial = block(i * size, scalars.clamp(count - i * size, 0, size))
            return self._merge(combiner, zero, totals, converted("arith.extf", F64, partial))

        start = self.identities(combiner, [zero] * len(terms))
        return converted("arith.truncf", dtype, self.count((count + size - 1) // size, step, start))

    def _across_lanes(self, x: Expr) -> SSAValue:
        combiner, loops = x.combiner, x.loops
        loops, (term,) = coalesced(by_stride(loops, x.args[0]), x.args)
        *outer, inner = loops
        neutral = identity(combiner, x.dtype)

        def row(term: Expr) -> Sequence[SSAValue]:
            def block(start: Dim, length: Dim) -> Sequence[SSAValue]:
                def step(starts: Sequence[Expr], mask: Expr, *totals: SSAValue) -> list[SSAValue]:
                    parts = [self.at(term, inner, start + first, mask) for first in starts]
                    parts = [scalars.select(mask, part, neutral) for part in parts]
                    return [*self.combine(combiner, totals, parts), *totals[len(parts) :]]

                chains = max(1, min(4, as_index(length).high // self.lanes))
                totals = self.vectors(
                    length, step, self.identities(combiner, [term] * chains), chains
                )
                while len(totals) > 1:
                    totals = [*totals[2:], *self._merge(combiner, term, totals[:1], totals[1:2])]
                return totals

            return self._in_blocks(combiner, [term], inner.extent, _BLOCK * self.lanes, block)

        def nest(loops: Sequence[Var], term: Expr) -> Sequence[SSAValue]:
            if not loops:
                return row(term)

            def block(start: Dim, length: Dim) -> Sequence[SSAValue]:
                def step(i: Expr, *totals: SSAValue) -> Sequence[SSAValue]:
                    partial = nest(loops[1:], substitute(term, {loops[0]: start + i}))
                    return self._merge(combiner, term, totals, partial)

                return self.count(length, step, self.identities(combiner, [term]))

            return self._in_blocks(combiner, [term], loops[0].extent, _BLOCK, block)

        return self._horizontal(combiner, x.dtype, nest(outer, term)[0])


def by_stride(loops: Sequence[Var], x: Expr) -> list[Expr]:
    """The loops, with those last along which most loads of `x` are contiguous."""
    return sorted(loops, key=lambda loop: contiguity(loop, x))


def contiguity(loop: Expr, x: Expr) -> int:
    """How many loads a vector along `loop` serves well, less those that it must gather."""
    steps = [integers.stride(load.args[1], loop) for load in find(x, Load)]
    return sum(1 if step == 1 else 0 if step in (0, 2) else -2 for step in steps)
