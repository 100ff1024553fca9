"""Convolutions with fewer multiplications, by Toom-Cook interpolation (Winograd's algorithm).

Along one axis, m outputs of a window of r taps take n = m + r - 1 products in place of m * r: the
data and the weights are transformed to n points, multiplied there, and transformed back.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, reduce
from itertools import product
from operator import add

import numpy as np
from xdsl.dialects import func
from xdsl.ir import SSAValue

from lowerline.lowering.builder import Dim, Expr, Tensor, integers, scalars
from lowerline.lowering.builder.expr import TRUE, as_index, index_for, var, walk
from lowerline.lowering.contraction import contraction_in
from lowerline.lowering.finite import DIRECT, assume_finite
from lowerline.lowering.rebuild import Rebuilder, RebuildPass
from lowerline.support.dtypes import F32
from lowerline.support.target import Target, find_target

_POINTS = (0, 1, -1, 2, -2, 0.5, -0.5)  # and infinity
_MOST_POINTS = {1: 8, 2: 6}  # by the number of axes; more would cost float32 too much accuracy
_LARGEST = 1e9  # such numbers mark missing data, and would drown the rest of their tile

# The cost model, in cycles of one core.
_BYTES_PER_CYCLE = 6  # at which weights come from memory
_TRANSFORM_CYCLES = 3  # for one vector at one point
_ASSUMED_POSITIONS, _ASSUMED_BATCH = 128, 1  # where sizes are dynamic
_LEAST_GAIN = 0.85


@cache
def _matrices(outputs: int, taps: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The transforms of the data, of the weights and back, as (results, operands) matrices."""
    size = outputs + taps - 1
    points = _POINTS[: size - 1]

    def powers(count: int) -> np.ndarray:
        return np.vstack([np.vander(points, count, increasing=True), np.eye(count)[-1:]])

    others = [[q for q in points if q != p] for p in points]
    data = [np.polynomial.polynomial.polyfromroots(roots) for roots in (*others, points)]
    scales = [math.prod(p - q for q in roots) for p, roots in zip(points, others)] + [1]
    padded = np.array([np.pad(row, (0, size - len(row))) for row in data])
    return padded, powers(taps) / np.array(scales)[:, None], powers(outputs).T


def _weighted(coefficients: Sequence[float], values: Sequence[Expr]) -> Expr:
    pairs = sorted((p for p in zip(coefficients, values) if p[0]), key=lambda p: p[0] != 1)
    total = pairs[0][1] * float(pairs[0][0])
    for c, x in pairs[1:]:
        total = (
            total + x
            if c == 1
            else total - x
            if c == -1
            else scalars.apply("fma", x, float(c), total)
        )
    return total


def _to_points(matrix: np.ndarray, values: Sequence[Expr]) -> list[Expr]:
    """The rows of p and -p are the sum and the difference of the same even and odd parts."""
    rows = [_weighted(matrix[0], values)]
    for row in matrix[1:-1:2]:
        even, odd = (_weighted(row[k::2], values[k::2]) for k in (0, 1))
        rows += [even + odd, even - odd]
    return [*rows, _weighted(matrix[-1], values)]


def _from_points(matrix: np.ndarray, values: Sequence[Expr]) -> list[Expr]:
    pairs = list(zip(values[1:-1:2], values[2:-1:2]))
    folded = [[p + q for p, q in pairs], [p - q for p, q in pairs]]
    return [
        _weighted([row[0], *row[1:-1:2], row[-1]], [values[0], *folded[k % 2], values[-1]])
        for k, row in enumerate(matrix)
    ]


def _separable(
    steps: Sequence[tuple[Callable[[Sequence[Expr]], list[Expr]], int, Expr]],
    element: Callable[..., Expr],
) -> Expr:
    """Transform along each axis, given as (transform, operands, which result is wanted).

    The schedule writes out loops that choose among results, so all share their common parts.
    """
    if not steps:
        return element()
    (transform, count, wanted), *inner = steps
    *results, chosen = transform(
        [_separable(inner, lambda *rest: element(k, *rest)) for k in range(count)]
    )
    for k, result in enumerate(results):
        chosen = scalars.select(wanted == k, result, chosen)
    return chosen


@dataclass(frozen=True)
class _Axis:
    """A window that slides with a stride of 1. With a dilation, each phase is on its own."""

    position: Expr
    tap: Expr
    dilation: int
    outputs: int

    @property
    def points(self) -> int:
        return self.outputs + int(self.tap.extent) - 1

    @property
    def matrices(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        return _matrices(self.outputs, int(self.tap.extent))

    def tiles(self, positions: Dim) -> Dim:
        steps = (positions + self.dilation - 1) // self.dilation
        return (steps + self.outputs - 1) // self.outputs


def _windows(
    axes: Sequence[Expr], taps: Sequence[Expr], x: Expr, w: Expr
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
                    if part.op == "poly"
                )
                alone = sum(position in i.leaves or tap in i.leaves for i in x.args[1:]) == 1
                if together and alone and position not in w.leaves and isinstance(tap.extent, int):
                    yield position, tap, gap


def _assumed(loop: Expr, otherwise: int) -> int:
    return loop.extent if isinstance(loop.extent, int) else otherwise


class _Winograd(Rebuilder):
    def __init__(self, function: func.FuncOp, target: Target) -> None:
        super().__init__(function)
        self.target, self.is_allowed = target, DIRECT not in function.attributes

    def tensor(self, old: SSAValue, axes: Sequence[Expr], body: Expr) -> Tensor:
        if (found := contraction_in(body)) and self.b.nested and self.is_allowed:
            reduction, *loads = found
            x, w = sorted(loads, key=lambda load: load.payload.array is not None)
            is_plain = {x, w} == set(reduction.args[0].args) and reduction.dtype == F32
            if is_plain and w.payload.array is not None and w.args[0] is TRUE:
                plan = self._plan(axes, reduction.payload[1], x, w)
                if plan and np.abs(w.payload.array).max() < _LARGEST:
                    rewritten, magnitudes = self._convolve(axes, reduction.payload[1], x, w, plan)
                    result = self.b.define(axes, scalars.replace(body, {reduction: rewritten}))
                    assume_finite(self.b, self.b.max(magnitudes).item(), _LARGEST)
                    return result
        return self.b.define(axes, body)

    def _plan(
        self, axes: Sequence[Expr], taps: Sequence[Expr], x: Expr, w: Expr
    ) -> Sequence[_Axis]:
        """The cheapest choice of axes and tile sizes, if it beats the direct convolution."""
        windows = list(_windows(axes, taps, x, w))[-2:]
        if not windows or not all(
            isinstance(loop.extent, int) for loop in w.leaves if loop.op == "var"
        ):
            return ()
        sliding = {position for position, _, _ in windows}
        filters = math.prod(int(a.extent) for a in axes if a in w.leaves and a not in x.leaves)
        rows = [a for a in axes if a not in w.leaves]
        lanes = self.target.lanes

        def cycles(plan: Sequence[_Axis]) -> float:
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
            [_Axis(p, k, gap, n + 1 - int(k.extent)) for n in sizes if n > int(k.extent)]
            for p, k, gap in windows
        ]
        best = min(product(*options), key=cycles, default=())
        return best if cycles(best) < _LEAST_GAIN * cycles(()) else ()

    def _convolve(
        self, axes: Sequence[Expr], taps: Sequence[Expr], x: Expr, w: Expr, plan: Sequence[_Axis]
    ) -> tuple[Expr, Tensor]:
        """The sum, and for each tile a magnitude that is finite only if all of its data are."""
        b, own = self.b, {a.position for a in plan} | {a.tap for a in plan}
        batch = [a for a in axes if a not in w.leaves and a not in own and a.extent != 1]
        filters = [a for a in axes if a in w.leaves]
        depth = sorted((k for k in taps if k not in own), key=lambda k: k.high)
        tiles = [(var(a.tiles(a.position.extent)), var(a.dilation)) for a in plan]
        rows = [*batch, *(loop for pair in tiles for loop in pair)]
        points = [var(a.points) for a in plan]

        def data(*steps: int) -> Expr:
            at, inside = {}, TRUE
            for a, (tile, phase), step in zip(plan, tiles, steps):
                place = (index_for(tile) * a.outputs + step) * a.dilation + index_for(phase)
                at |= {a.position: place, a.tap: 0}
                inside &= place < a.position.extent + (a.tap.extent - 1) * a.dilation
            return scalars.masked(scalars.substitute(x, at), inside)

        steps = [
            (lambda v, a=a: _to_points(a.matrices[0], v), a.points, point)
            for a, point in zip(plan, points)
        ]
        transformed = b.define([*rows, *points, *depth], _separable(steps, data))
        weights = b.define([*(a.tap for a in plan), *depth, *filters], w).array
        assert weights is not None
        matrix = reduce(np.kron, (a.matrices[1] for a in plan)).astype(np.float32)
        shape = [int(loop.extent) for loop in (*points, *depth, *filters)]
        kernel = b.constant((matrix @ weights.reshape(matrix.shape[1], -1)).reshape(shape))
        term = (
            transformed[[*map(index_for, rows), *points, *depth]]
            * kernel[[*points, *depth, *filters]]
        )
        products = b.define([*rows, *points, *filters], scalars.reduce("add", depth, term))
        again = [var(point.extent) for point in points]
        sample = abs(products[[*map(index_for, rows), *again, *[0] * len(filters)]])
        magnitudes = b.define(rows, scalars.reduce("add", again, sample))
        places = [(a.position // a.dilation // a.outputs, a.position % a.dilation) for a in plan]
        row = [*batch, *reduce(add, places)]
        steps = [
            (
                lambda v, a=a: _from_points(a.matrices[2], v),
                a.points,
                a.position // a.dilation % a.outputs,
            )
            for a in plan
        ]
        return _separable(steps, lambda *at: products[[*row, *at, *filters]]), magnitudes


@dataclass(frozen=True)
class Winograd(RebuildPass):
    """Rewrite convolutions of stride 1 with constant weights, where a cost model expects a gain.

        %y = conv 3x3 (%x)   ->   %v = 6x6 tiles of %x, transformed
                                  %m = 36 matrix products of %v and the transformed weights
                                  %y = 4x4 tiles from %m, and the convolution's epilogue

    Results differ from the direct sum by about 1e-5 of the largest. A guard fails on huge numbers,
    infinities and NaN, which would spread over their tile.
    """

    name = "winograd"
    target: str = "host"

    def rebuilder(self, function: func.FuncOp) -> Rebuilder:
        return _Winograd(function, find_target(self.target))
