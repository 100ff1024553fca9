"""Runs `linalg.generic`: the first run traces its body on whole arrays; later ones replay that."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from xdsl.dialects import linalg
from xdsl.dialects.builtin import ShapedType
from xdsl.ir.affine import AffineDimExpr, AffineExpr

from lowerline.dialects.affine import evaluate_affine, loop_sizes
from lowerline.dialects.nests import LoopKinds, nest_of
from lowerline.interp import grid
from lowerline.interp.analysis import captured, is_constant, is_donated_to
from lowerline.interp.buffers import broadcast_to, iterations
from lowerline.interp.machine import Machine
from lowerline.interp.registry import defined
from lowerline.interp.replay import LAYOUT, Replayable
from lowerline.interp.tape import call

_TRACEABLE = (
    *("arith.", "math.", "ll.remf", "tensor.extract"),
    *("linalg.index", "linalg.yield", "scf.if", "scf.yield"),
)


class GenericKernel(Replayable):
    """One `linalg.generic`. Runs on any number of threads share it."""

    def __init__(self, op: linalg.ops.GenericOp) -> None:
        super().__init__([*op.operands, *captured(op)])
        self.op = op
        self.maps = [attribute.data.results for attribute in op.indexing_maps]
        self.first_output = len(op.inputs)
        self._nest: LoopKinds | None = None
        self.result = id(op.results[0]) if op.results else 0
        self.donors = [id(x) for x in self.traced if is_donated_to(x, op)]

    def __call__(self, m: Machine, args: Sequence[Any]) -> Sequence[Any]:
        inputs, owned = self.inputs(m.values), m.fresh.get
        key = (*map(LAYOUT, inputs), *map(int, self.sizes(m.values)), *map(owned, self.donors))
        if (known := self.tapes.get(key)) is not None:
            replay, is_fresh = known
            results = replay(inputs)
        elif self.nest(m).is_scalar:
            results, is_fresh = defined(self.op)(m, args), False
        elif self.can_trace(m):
            results, is_fresh = self.trace(m, key, {*filter(owned, self.donors)})
        else:
            results, is_fresh = self.evaluate(m), False
        m.fresh[self.result] = is_fresh
        return results if is_fresh else [m.unaliased(x) for x in results]

    def nest(self, m: Machine) -> LoopKinds:
        self._nest = self._nest or nest_of(self.op, m.plans.aliases)
        return self._nest

    def can_trace(self, m: Machine) -> bool:
        if not self.op.results or self.nest(m).sequential:
            return False
        return all(op.name.startswith(_TRACEABLE) for op in self.op.body.walk())

    def evaluate(self, m: Machine) -> Sequence[Any]:
        op, nest, first = self.op, self.nest(m), self.first_output
        args = list(m.get_values(op.operands))
        ranges = [range(n) for n in loop_sizes(op, [np.shape(x) for x in args])]
        if not all(ranges[i] for i in (*nest.parallel, *nest.sequential)):
            return args[first:] if op.results else ()
        indices: list[Any] = [None] * len(ranges)
        outer, m.state.loop_indices = m.state.loop_indices, indices
        if op.results and not nest.sequential:
            outputs = zip(args[first:], self.maps[first:], self._step(m, args, ranges, indices))
            in_order = [AffineDimExpr(i) for i in nest.parallel]
            results = [
                call(broadcast_to, x, target.shape)
                if list(at) == in_order
                else call(_stored, target, _apply_map(at, indices), x)
                for target, at, x in outputs
            ]
        else:
            results = args[first:] = [np.array(x) if op.results else x for x in args[first:]]
            for point in iterations([ranges[i] for i in nest.sequential]):
                for loop, index in zip(nest.sequential, point):
                    indices[loop] = index
                values = self._step(m, args, ranges, indices)
                if len(values) > 1:  # one may be a view of another's output
                    values = [np.array(x) for x in values]
                for target, at, x in zip(results, self.maps[first:], values):
                    grid.store(target, _apply_map(at, indices), x)
        m.state.loop_indices = outer
        m.free_temporaries(op.body.block)
        return results if op.results else ()

    def _step(
        self, m: Machine, args: Sequence[Any], ranges: Sequence[range], indices: list[Any]
    ) -> list[Any]:
        """Run the parallel and reduction loops, at fixed indices of the sequential ones."""
        nest, block, first = self.nest(m), self.op.body.block, self.first_output

        def bind(loops: Sequence[int], values: Sequence[Any], operands: range) -> None:
            for loop, index in zip(loops, values):
                indices[loop] = index
            for i in operands:
                if block.args[i].first_use:
                    m.set_values([(block.args[i], self._element(m, i, args[i], indices))])

        with m.nest([ranges[i] for i in nest.parallel]) as outer:
            bind(nest.parallel, outer, range(first if nest.reduced else 0, len(args)))
            if not nest.reduced:
                return [*map(grid.dense, m.run_ssacfg_region(self.op.body, ()))]
            *ops, last = block.ops
            totals = [
                m.reduce(
                    reduction,
                    initial,
                    [ranges[i] for i in nest.reduced],
                    [x for x in ops if not set(x.results) & set(last.operands)],
                    lambda inner: bind(nest.reduced, inner, range(first)),
                )
                for reduction, initial in zip(nest.reductions, m.get_values(block.args[first:]))
            ]
        return [*map(grid.dense, totals)]

    def _element(self, m: Machine, operand: int, x: Any, indices: Sequence[Any]) -> Any:
        value = self.op.operands[operand]
        if isinstance(fill := value.owner, linalg.ops.FillOp) and is_constant(fill.operands[0]):
            if operand < self.first_output or not self.nest(m).sequential:
                return m.get_values(fill.operands[:1])[0]
        is_array = isinstance(value.type, ShapedType)
        return m.load(x, _apply_map(self.maps[operand], indices)) if is_array else x


def _apply_map(map: Sequence[AffineExpr], indices: Sequence[Any]) -> list[Any]:
    return [evaluate_affine(expr, indices, grid.add, grid.multiply, grid.dense) for expr in map]


def _stored(target: np.ndarray, indices: Sequence[Any], value: Any) -> np.ndarray:
    grid.store(target := target.copy(), indices, value)
    return target
