"""The transforms of Winograd's convolution, by Toom-Cook interpolation.

Along one axis, m outputs of a window of r taps take n = m + r - 1 products in place of m * r: the
data and the weights are transformed to n points, multiplied there, and transformed back.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np

from lowerline.lowering.builder import Dim, Expr
from lowerline.lowering.cpu.kernels.integer_sums import IntegerSum
from lowerline.lowering.cpu.kernels.products import SlidingAxis
from lowerline.lowering.expr import scalars
from lowerline.lowering.expr.nodes import Var, index_for
from lowerline.lowering.expr.opcodes import Op
from lowerline.lowering.expr.quantized import magnitude, range_of

# With their negatives, 0 and infinity. Of all eighths, these amplify rounding about the least: in
# two dimensions, a quarter as much as 1 and 2 do.
_NODES = {4: [1], 6: [0.625, 1.5], 8: [1, 2, 0.5]}
_INTEGER_NODES = {4: [1], 6: [1, 2]}
_POINTS = {1: (4, 6, 8), 2: (4, 6)}
"""How many an axis may have, by the number of axes; more would cost float32 too much accuracy."""


def sizes(axes: int, is_exact: bool) -> Sequence[int]:
    """The numbers of points that an axis may have."""
    return [*_INTEGER_NODES] if is_exact else _POINTS[axes]


@cache
def _matrices(outputs: int, taps: int, is_exact: bool) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The transforms of the data, of the weights and back, as (results, operands) matrices.

    Exact ones hold integers. They leave out the division, and so give a multiple of the result.
    """
    size = outputs + taps - 1
    nodes = (_INTEGER_NODES if is_exact else _NODES)[size]
    points = [0, *(sign * p for p in nodes for sign in (1, -1))]

    def powers(count: int) -> np.ndarray:
        return np.vstack([np.vander(points, count, increasing=True), np.eye(count)[-1:]])

    others = [[q for q in points if q != p] for p in points]
    data = [np.polynomial.polynomial.polyfromroots(roots) for roots in (*others, points)]
    scales = [math.prod(p - q for q in roots) for p, roots in zip(points, others)] + [1]
    padded = np.array([np.pad(row, (0, size - len(row))) for row in data])
    if is_exact:
        return padded, powers(taps), powers(outputs).T * (math.lcm(*scales) // np.array(scales))
    return padded, powers(taps) / np.array(scales)[:, None], powers(outputs).T


def _weighted(coefficients: Sequence[float], values: Sequence[Expr]) -> Expr:
    pairs = sorted((p for p in zip(coefficients, values) if p[0]), key=lambda p: p[0] != 1)
    total = pairs[0][1] * float(pairs[0][0])
    for c, x in pairs[1:]:
        if abs(c) == 1:
            total = total + x if c == 1 else total - x
        else:
            is_float = x.dtype.kind == "f"
            total = scalars.apply(Op.FMA, x, float(c), total) if is_float else total + x * int(c)
    return total


def separable(
    steps: Sequence[tuple[Callable[[Sequence[Expr]], list[Expr]], int, Expr]],
    element: Callable[..., Expr],
) -> Expr:
    """Transform along each axis, given as (transform, operands, which result is wanted).

    Loops that choose among results are unrolled, so all share their common parts.
    """
    if not steps:
        return element()
    (transform, count, wanted), *inner = steps
    *results, chosen = transform(
        [separable(inner, lambda *rest: element(k, *rest)) for k in range(count)]
    )
    for k, result in enumerate(results):
        chosen = scalars.select(wanted == k, result, chosen)
    return chosen


@dataclass(frozen=True)
class TiledAxis:
    """A window that slides with a stride of 1. With a dilation, each phase is on its own."""

    position: Var
    tap: Var
    dilation: int
    outputs: int
    is_exact: bool

    @staticmethod
    def of(window: SlidingAxis, outputs: int) -> "TiledAxis":
        return TiledAxis(window.position, window.tap, window.dilation, outputs, window.is_exact)

    @property
    def points(self) -> int:
        return self.outputs + int(self.tap.extent) - 1

    @property
    def matrices(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        return _matrices(self.outputs, int(self.tap.extent), self.is_exact)

    @property
    def multiple(self) -> int:
        """Of the true result, that exact transforms give."""
        return int(self.matrices[2][-1, -1])

    @property
    def inputs(self) -> Dim:
        """How many positions are read, padding included."""
        return self.position.extent + (self.tap.extent - 1) * self.dilation

    def tiles(self, positions: Dim) -> Dim:
        steps = (positions + self.dilation - 1) // self.dilation
        return (steps + self.outputs - 1) // self.outputs

    def place(self, tile: Sequence[Var], step: Dim) -> Expr:
        """The position so many steps into a tile, which is given by its number and its phase."""
        number, phase = map(index_for, tile)
        return (number * self.outputs + step) * self.dilation + phase

    def to_points(self, values: Sequence[Expr]) -> list[Expr]:
        """The rows of p and -p are the sum and the difference of the same even and odd parts."""
        matrix = self.matrices[0]
        rows = [_weighted(matrix[0], values)]
        for row in matrix[1:-1:2]:
            even, odd = (_weighted(row[k::2], values[k::2]) for k in (0, 1))
            rows += [even + odd, even - odd]
        return [*rows, _weighted(matrix[-1], values)]

    def from_points(self, values: Sequence[Expr]) -> list[Expr]:
        pairs = list(zip(values[1:-1:2], values[2:-1:2]))
        folded = [[p + q for p, q in pairs], [p - q for p, q in pairs]]
        return [
            _weighted([row[0], *row[1:-1:2], row[-1]], [values[0], *folded[k % 2], values[-1]])
            for k, row in enumerate(self.matrices[2])
        ]


def fit_halves(axes: Sequence[TiledAxis], total: IntegerSum) -> bool:
    """Whether the transformed data and weights are sure to be int16."""
    growth = (math.prod(abs(a.matrices[k]).sum(1).max() for a in axes) for k in (0, 1))
    sizes = (magnitude(range_of(x.steps)) for x in (total.x, total.w))
    return all(a * b < 1 << 15 for a, b in zip(growth, sizes))
