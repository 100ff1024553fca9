"""Convolutions with fewer multiplications, by Winograd's algorithm."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import product
from operator import add

import numpy as np
from xdsl.dialects import func
from xdsl.ir import SSAValue

from lowerline.lowering.builder import Expr, Tensor
from lowerline.lowering.cpu.evenness import guard_for
from lowerline.lowering.cpu.toom_cook import TiledAxis, separable
from lowerline.lowering.expr import integers, reductions, scalars, traversal
from lowerline.lowering.expr.contraction import contraction_in
from lowerline.lowering.expr.integers import Polynomial
from lowerline.lowering.expr.nodes import TRUE, Var, as_index, index_for
from lowerline.lowering.expr.opcodes import Op
from lowerline.lowering.expr.tensor import masked
from lowerline.lowering.expr.traversal import substitute, walk
from lowerline.lowering.rewriting.rebuilder import Rebuilder, RebuildPass
from lowerline.support.dtypes import F32
from lowerline.support.target import HOST, Target, find_target

_MOST_POINTS = {1: 8, 2: 6}  # by the number of axes; more would cost float32 too much accuracy

# The cost model, in cycles of one core.
_BYTES_PER_CYCLE = 6  # at which weights come from memory
_TRANSFORM_CYCLES = 3  # for one vector at one point
_ASSUMED_POSITIONS, _ASSUMED_BATCH = 128, 1  # where sizes are dynamic
_LEAST_GAIN = 0.85


def _windows(
    axes: Sequence[Var], taps: Sequence[Var], x: Expr, w: Expr
) -> Iterator[tuple[Expr, Expr, int]]:
    for index in x.args[1:]:
        for position, tap in product(axes, taps):
            gap = integers.stride(index, tap)
            if integers.stride(index, position) == 1 and isinstance(gap, int) and gap > 0:
                sums = (part for part in walk([x]) if not part.leaves.isdisjoint((position, tap)))
                together = all(
                    integers.stride(part, tap)
                    == as_index(integers.stride(part, position) or 0) * gap
                    for part in sums
                    if isinstance(part, Polynomial)
                )
                alone = sum(position in i.leaves or tap in i.leaves for i in x.args[1:]) == 1
                if together and alone and position not in w.leaves and isinstance(tap.extent, int):
                    yield position, tap, gap


def _assumed(loop: Expr, otherwise: int) -> int:
    return loop.extent if isinstance(loop.extent, int) else otherwise


class _WinogradRewriter(Rebuilder):
    def __init__(self, function: func.FuncOp, target: Target) -> None:
        super().__init__(function)
        self.target = target

    def tensor(self, old: SSAValue, axes: Sequence[Var], body: Expr) -> Tensor:
        if (found := contraction_in(body)) and self.b.nested:
            reduction, *loads = found
            x, w = sorted(loads, key=lambda load: load.tensor.array is not None)
            is_plain = {x, w} == set(reduction.args[0].args) and reduction.dtype == F32
            if is_plain and w.tensor.array is not None and w.args[0] is TRUE:
                if plan := self._plan(axes, reduction.loops, x, w):
                    body = traversal.replace(
                        body, {reduction: self._convolve(axes, reduction, x, w, plan)}
                    )
        return self.b.define(axes, body)

    def _plan(
        self, axes: Sequence[Var], taps: Sequence[Var], x: Expr, w: Expr
    ) -> Sequence[TiledAxis]:
        """The cheapest choice of axes and tile sizes, if it beats the direct convolution."""
        windows = list(_windows(axes, taps, x, w))[-2:]
        if not windows or not all(
            isinstance(loop.extent, int) for loop in w.leaves if isinstance(loop, Var)
        ):
            return ()
        sliding = {position for position, _, _ in windows}
        filters = math.prod(int(a.extent) for a in axes if a in w.leaves and a not in x.leaves)
        rows = [a for a in axes if a not in w.leaves]
        lanes = self.target.lanes

        def cycles(plan: Sequence[TiledAxis]) -> float:
            tiles = {
                a: _assumed(a, _ASSUMED_POSITIONS if a in sliding else _ASSUMED_BATCH) for a in rows
            }
            tiles |= {a.position: int(a.tiles(tiles[a.position])) * a.dilation for a in plan}
            depth = math.prod(int(k.extent) for k in taps if k not in {a.tap for a in plan})
            points, count = math.prod(a.points for a in plan), math.prod(tiles.values())
            weights = points * depth * filters
            products = max(count * weights / (2 * lanes), 4 * weights / _BYTES_PER_CYCLE)
            moved = count * points * (math.ceil(depth / lanes) + math.ceil(filters / lanes))
            return products + (moved * _TRANSFORM_CYCLES if plan else 0)

        if (
            any(a in x.leaves and a in w.leaves for a in axes)
            or min(filters, max(k.high for k in taps) + 1) < lanes
        ):
            return ()
        sizes = range(4, _MOST_POINTS[len(windows)] + 1, 2)
        options = [
            [TiledAxis(p, k, gap, n + 1 - int(k.extent)) for n in sizes if n > int(k.extent)]
            for p, k, gap in windows
        ]
        best = min(product(*options), key=cycles, default=())
        return best if cycles(best) < _LEAST_GAIN * cycles(()) else ()

    def _convolve(
        self, axes: Sequence[Var], direct: Expr, x: Expr, w: Expr, plan: Sequence[TiledAxis]
    ) -> Expr:
        """The sum by Winograd's algorithm, or the `direct` one where that is not accurate."""
        b, own = self.b, {a.position for a in plan} | {a.tap for a in plan}
        batch = [a for a in axes if a not in w.leaves and a not in own and a.extent != 1]
        filters = [a for a in axes if a in w.leaves]
        depth = sorted((k for k in direct.loops if k not in own), key=lambda k: k.high)
        weights = b.define([*(a.tap for a in plan), *depth, *filters], w).array
        assert weights is not None
        taps, columns = (
            math.prod(int(k.extent) for k in each) for each in ([a.tap for a in plan], filters)
        )
        if not (guard := guard_for(weights.reshape(taps, -1, columns))):
            return direct
        tiles = [(Var(a.tiles(a.position.extent)), Var(a.dilation)) for a in plan]
        rows = [*batch, *(loop for pair in tiles for loop in pair)]
        points = [Var(a.points) for a in plan]
        is_even = guard.even_tiles(b, x, plan, batch, tiles, depth, self.target.lanes)
        are_all_even = b.min(is_even).item()

        def data(*steps: int) -> Expr:
            at, inside = {}, TRUE
            for a, tile, step in zip(plan, tiles, steps):
                at |= {a.position: a.place(tile, step), a.tap: 0}
                inside &= at[a.position] < a.inputs
            return masked(substitute(x, at), inside)

        steps = [(a.to_points, a.points, point) for a, point in zip(plan, points)]
        transformed = b.define([*rows, *points, *depth], separable(steps, data))
        matrix = reduce(np.kron, (a.matrices[1] for a in plan)).astype(np.float32)
        shape = [int(loop.extent) for loop in (*points, *depth, *filters)]
        kernel = b.constant((matrix @ weights.reshape(taps, -1)).reshape(shape))
        term = (
            transformed[[*map(index_for, rows), *points, *depth]]
            * kernel[[*points, *depth, *filters]]
        )
        products = b.define([*rows, *points, *filters], reductions.reduce(Op.ADD, depth, term))
        places = [(a.position // a.dilation // a.outputs, a.position % a.dilation) for a in plan]
        row = [*batch, *reduce(add, places)]
        steps = [(a.from_points, a.points, a.position // a.dilation % a.outputs) for a in plan]
        total = separable(steps, lambda *at: products[[*row, *at, *filters]])
        return scalars.select(are_all_even | is_even[row], total, direct)


@dataclass(frozen=True)
class Winograd(RebuildPass):
    """Rewrite convolutions of stride 1 with constant weights, where a cost model expects a gain.

        %y = conv 3x3 (%x)   ->   %e = whether each tile of %x is even
                                  %v = 6x6 tiles of %x, transformed
                                  %m = 36 matrix products of %v and the transformed weights
                                  %y = 4x4 tiles from %m where %e holds, and else conv 3x3 (%x)

    `evenness.py` says which weights and tiles it is accurate for.
    """

    name = "winograd"
    target: str = HOST

    def rebuilder(self, function: func.FuncOp) -> Rebuilder:
        return _WinogradRewriter(function, find_target(self.target))
