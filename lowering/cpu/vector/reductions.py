"""Writes reductions: several in one loop, or one across the lanes of a vector."""

from collections.abc import Callable, Generator, Mapping, Sequence
from contextlib import contextmanager

import numpy as np
from xdsl.dialects import arith, scf, vector
from xdsl.dialects.builtin import StringAttr, UnitAttr, i8, i16, i32
from xdsl.dialects.vector import CombiningKindAttr, CombiningKindFlag
from xdsl.ir import Attribute, SSAValue

from lowerline.dialects import ll
from lowerline.dialects.scalar import definition
from lowerline.lowering.builder import Dim, Expr
from lowerline.lowering.cpu.kernels.flat import by_contiguity, coalesced
from lowerline.lowering.cpu.kernels.products import Staged
from lowerline.lowering.cpu.vector.approximations import TAME_ANGLE, sine
from lowerline.lowering.cpu.vector.dot import DotProduct, Widened
from lowerline.lowering.cpu.vector.writer import Writer
from lowerline.lowering.expr import integers, scalars
from lowerline.lowering.expr.nodes import Var, as_index
from lowerline.lowering.expr.opcodes import OPCODES, Op, kind
from lowerline.lowering.expr.reductions import Reduce, identity
from lowerline.lowering.expr.traversal import find, substitute_all
from lowerline.support.dtypes import BOOL, F32, F64
from lowerline.support.types import storage_type, vector_type

BLOCK = 256  # terms that a float sum adds one after the other; more would drift
_SINES = frozenset((Op.SIN, Op.COS))
_KINDS = {Op.MAX: ("maximumf", "maxsi"), Op.MIN: ("minimumf", "minsi")}

Vectors = Sequence[SSAValue]


class KernelWriter(Writer):
    """Its methods take several accumulators: a combiner and a term for each."""

    unroll = 9
    """Inner loops of up to so many steps are unrolled; by default, a window's."""

    @contextmanager
    def unrolling(self, steps: int) -> Generator[None]:
        outer, self.unroll = self.unroll, steps
        yield
        self.unroll = outer

    def emit_reduction(self, x: Reduce) -> SSAValue:
        return self._reduced([x])[0]

    def _emit(self, x: Expr) -> SSAValue:
        if isinstance(x, DotProduct):
            return self._dot(x, *self.identities([Op.ADD], [x]))
        if isinstance(x, Staged):
            return self.emit(x.element)
        if isinstance(x, Widened):
            return self._widened(*x.args)
        is_sine = x.op in _SINES and x.dtype == F32 and self.lane in x.leaves
        return self._sine(x) if is_sine else super()._emit(x)

    def _sine(self, x: Expr) -> SSAValue:
        """A polynomial, unless some lane is too large for that to be accurate."""
        argument, scopes = self.emit(x.args[0]), [self.new_scope(), self.new_scope()]
        is_tame = self._horizontal(Op.AND, BOOL, self.emit(abs(x.args[0]) < TAME_ANGLE))
        with self.inside(scopes[0]):
            self.create(scf.YieldOp, [self.emit(sine(self.pinned(argument), x.op is Op.COS))])
        with self.inside(scopes[1]):
            self.create(scf.YieldOp, [self.scalar_op(f"math.{x.op}", [argument], argument.type)])
        blocks = [scope.block for scope in scopes]
        return self.create(scf.IfOp, [is_tame], [argument.type], {}, blocks).results[0]

    def _horizontal(self, combiner: Op, dtype: np.dtype, lanes: SSAValue) -> SSAValue:
        name = _KINDS.get(combiner, (combiner, combiner))[dtype.kind != "f"]
        kind = {"kind": CombiningKindAttr(CombiningKindFlag(name))}
        properties = definition("arith.addf")[1] | kind
        return self.result(vector.ReductionOp, [lanes], storage_type(dtype), properties)

    def share_loops(self, expressions: Sequence[Expr]) -> None:
        """Compute all of their reductions that run over the same loops in one pass."""
        groups: dict[object, list[Reduce]] = {}
        totals = [total for x in expressions for total in find(x, Reduce)]
        inner = {x for total in totals for arg in total.args for x in find(arg, Reduce)}
        for total in dict.fromkeys(x for x in totals if x not in inner):
            key = (self.lane in total.leaves, self.depth(total), *(x.serial for x in total.loops))
            groups.setdefault(key, []).append(total)
        for group in groups.values():
            scope = self.scopes[self.depth(group[0])]
            if group := [x for x in group if x not in scope.emitted]:
                with self.inside(scope):
                    scope.emitted.update(zip(group, self._reduced(group)))

    def _reduced(self, totals: Sequence[Reduce]) -> Vectors:
        combiners, terms = [x.combiner for x in totals], [x.term for x in totals]
        if self.lane in totals[0].leaves:
            return self._by_lane(combiners, totals[0].loops, terms)
        loops, terms = coalesced(by_contiguity(totals[0].loops, totals[0]), terms)
        vectors = self._across_lanes(combiners, loops, terms)
        return [self._horizontal(x.combiner, x.dtype, each) for x, each in zip(totals, vectors)]

    def _by_lane(
        self, combiners: Sequence[Op], loops: Sequence[Var], terms: Sequence[Expr]
    ) -> Vectors:
        count = integers.product(loop.extent for loop in loops)
        if isinstance(count, int) and count <= BLOCK:
            return self.accumulate(combiners, loops, terms, self.identities(combiners, terms))
        return self._outer_loop(combiners, loops, terms, self._by_lane)

    def _across_lanes(
        self, combiners: Sequence[Op], loops: Sequence[Var], terms: Sequence[Expr]
    ) -> Vectors:
        """Vectors of partial results, along the last loop."""
        if len(loops) > 1:
            return self._outer_loop(combiners, loops, terms, self._across_lanes)
        (loop,), count = loops, len(terms)
        neutral = [identity(combiner, term.dtype) for combiner, term in zip(combiners, terms)]

        def block(start: Dim, length: Dim) -> Vectors:
            def step(starts: Sequence[Expr], mask: Expr, *totals: SSAValue) -> Vectors:
                parts = [
                    scalars.select(mask, *pair)
                    for first in starts
                    for pair in zip(self.all_at(terms, loop, start + first, mask), neutral)
                ]
                return [*self.combine([*combiners] * chains, totals, parts), *totals[len(parts) :]]

            chains = max(1, min(self.chains // count, as_index(length).high // self.lanes))
            totals = self.vectors(length, step, self.identities(combiners, terms) * chains, chains)
            while len(totals) > count:
                merged = self._merged(combiners, terms, totals[:count], totals[count : 2 * count])
                totals = [*totals[2 * count :], *merged]
            return totals

        return self.in_blocks(combiners, terms, loop.extent, BLOCK * self.lanes, block)

    def _outer_loop(
        self,
        combiners: Sequence[Op],
        loops: Sequence[Var],
        terms: Sequence[Expr],
        inner: Callable[[Sequence[Op], Sequence[Var], Sequence[Expr]], Vectors],
    ) -> Vectors:
        """Run the first loop, around what `inner` writes for the others."""

        def block(start: Dim, length: Dim) -> Vectors:
            def step(i: Expr, *totals: SSAValue) -> Vectors:
                at = substitute_all(terms, {loops[0]: start + i})
                if len(loops) == 1:
                    return self.combine(combiners, totals, at)
                return self._merged(combiners, terms, totals, inner(combiners, loops[1:], at))

            return self.count(length, step, self.identities(combiners, terms))

        return self.in_blocks(combiners, terms, loops[0].extent, BLOCK, block)

    def accumulate(
        self,
        combiners: Sequence[Op],
        loops: Sequence[Var],
        terms: Sequence[Expr],
        totals: Vectors,
        each_step: Callable[[Mapping[Var, Expr]], None] | None = None,
        indices: Mapping[Var, Expr] = {},
    ) -> Vectors:
        """Combine the terms into `totals`."""
        if not loops:
            if each_step:
                each_step(indices)
            self.share_loops(terms := substitute_all(terms, indices))
            return self.combine(combiners, totals, terms)

        def step(i: Expr, *running: SSAValue) -> Vectors:
            at = {**indices, loops[0]: i}
            return self.accumulate(combiners, loops[1:], terms, running, each_step, at)

        steps = integers.product(loop.extent for loop in loops)
        is_short = isinstance(steps, int) and steps <= self.unroll
        return self.count(loops[0].extent, step, totals, self.unroll if is_short else 1)

    def identities(self, combiners: Sequence[Op], terms: Sequence[Expr]) -> list[SSAValue]:
        return [
            self.typed(identity(combiner, x.dtype), self.vector(storage_type(x.dtype)))
            for combiner, x in zip(combiners, terms)
        ]

    def combine(self, combiners: Sequence[Op], totals: Vectors, terms: Sequence[Expr]) -> Vectors:
        results = []
        for combiner, total, term in zip(combiners, totals, terms):
            type = total.type
            if combiner is Op.ADD and term.op is Op.MUL and term.dtype.kind == "f":
                factors = [self.typed(factor, type) for factor in term.args]
                results.append(self.result(vector.FMAOp, [*factors, total], type))
            elif isinstance(term, DotProduct):
                results.append(self._dot(term, total))
            else:
                results += self._merged([combiner], [term], [total], [self.typed(term, type)])
        return results

    def _dot(self, x: DotProduct, total: SSAValue) -> SSAValue:
        properties = {"signs": StringAttr(x.signs)} | (
            {"paired": UnitAttr()} if x.is_paired else {}
        )
        words = [self._word(word, total.type) for word in x.args]
        return self.result(ll.DotOp, [*words, total], total.type, properties)

    def _word(self, x: Expr, type: Attribute) -> SSAValue:
        """Signs are flipped in the vector, since a broadcast from memory is the cheapest."""
        if x.op is not Op.XOR or self.lane in x.leaves:
            return self.typed(x, type)
        return self.hoisted(x, type, arith.XOrIOp, [self.typed(arg, type) for arg in x.args])

    def _widened(self, pairs: Expr) -> SSAValue:
        narrow, wide = (vector_type(element, 2 * self.lanes) for element in (i8, i16))
        both = self.result(vector.BitcastOp, [self.typed(pairs, self.vector(i16))], narrow)
        return self.result(
            vector.BitcastOp, [self.scalar_op("arith.extsi", [both], wide)], self.vector(i32)
        )

    def _merged(
        self, combiners: Sequence[Op], like: Sequence[Expr], first: Vectors, second: Vectors
    ) -> list[SSAValue]:
        return [
            self.scalar_op(OPCODES[combiner, kind(x.dtype)], pair, pair[0].type)
            for combiner, x, *pair in zip(combiners, like, first, second)
        ]

    def in_blocks(
        self,
        combiners: Sequence[Op],
        terms: Sequence[Expr],
        count: Dim,
        size: int,
        block: Callable[[Dim, Dim], Vectors],
    ) -> Vectors:
        """Sum a long range of floats as a float64 sum of `block(start, length)`."""
        drifts = [how is Op.ADD and x.dtype.kind == "f" for how, x in zip(combiners, terms)]
        if not any(drifts) or as_index(count).high <= size:
            return block(0, count)
        wide = [scalars.zero(F64) if does else x for does, x in zip(drifts, terms)]

        def converted(mnemonic: str, sums: Vectors, like: Sequence[Expr]) -> Vectors:
            types = [self.vector(storage_type(x.dtype)) for x in like]
            return [
                x if x.type == to else self.scalar_op(mnemonic, [x], to)
                for x, to in zip(sums, types)
            ]

        def step(i: Expr, *totals: SSAValue) -> Vectors:
            partial = block(i * size, scalars.clamp(count - i * size, 0, size))
            return self._merged(combiners, wide, totals, converted("arith.extf", partial, wide))

        totals = self.count((count + size - 1) // size, step, self.identities(combiners, wide))
        return converted("arith.truncf", totals, terms)
