"""Decides where Winograd's convolution is as accurate as a sum is promised to be.

Its rounding error follows the largest terms of a whole tile. The promise is relative to the terms
of each output's own window. The two agree if the weights give every input a say in every filter,
and the tile is *even*: each of its windows has, in several channels, data that are not far below
the largest of the tile.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np

from lowerline.lowering.builder import Builder, Expr, Tensor
from lowerline.lowering.cpu.toom_cook import TiledAxis
from lowerline.lowering.expr import reductions, scalars
from lowerline.lowering.expr.nodes import Var, index_for
from lowerline.lowering.expr.opcodes import Op
from lowerline.lowering.expr.tensor import masked
from lowerline.lowering.expr.traversal import substitute
from lowerline.support.dtypes import F32, U32

_BloadTH = 4  # groups of channels that a window's magnitude must come from
_LEAST_GROUPS = 8
# A spike under a filter's largest weights, beside windows that just reach the share, costs them
# about 1e-6 * contrast / share of their magnitude. Even data reach a share of 2 or more.
_SHARE_PER_CONTRAST, _LEAST_SHARE, _MOST_SHARE = 0.015, 0.25, 1.25
_NEGLIGIBLE, _MOST_NEGLIGIBLE = 1 / 64, 1 / 8  # of a typical weight, and of a filter's weights
_EXACT_BITS = 12  # weights with no more can have exact sums, which the transforms would round
_HEADROOM = 1024  # more than the transforms enlarge a number by
_LARGEST_WEIGHT, _HUGE, _TINY = 1e6, 1e30, 1e-30  # within these, nothing overflows or underflows


@dataclass(frozen=True)
class Guard:
    """What a convolution's weights ask of its data."""

    gains: np.ndarray
    """The size of each channel's weights, which turns data into the magnitudes of terms."""
    share: float
    """Of a tile's largest magnitude, that the mean over each of its windows must reach."""
    least: float
    """Below this magnitude, the terms of the weakest filter come close to underflow."""

    def even_tiles(
        self,
        b: Builder,
        x: Expr,
        plan: Sequence[TiledAxis],
        batch: Sequence[Var],
        tiles: Sequence[Sequence[Expr]],
        depth: Sequence[Var],
        lanes: int,
    ) -> Tensor:
        """A flag for each tile of the load `x`. Infinities and NaN make a tile uneven."""
        group = Var(max(lanes, _LEAST_GROUPS))
        magnitudes = self._magnitudes(b, x, plan, batch, depth, group)

        def extremes(steps: Sequence[int]) -> tuple[Expr, Expr]:
            """The magnitude so many steps into the tile, and whether a window starts there."""
            places = [a.place(tile, step) for a, tile, step in zip(plan, tiles, steps)]
            inside = [scalars.minimum(place, a.inputs - 1) for a, place in zip(plan, places)]
            starts = (place < a.position.extent for a, place in zip(plan, places))
            return magnitudes[[*map(index_for, batch), *inside, group]], reduce(
                Expr.__and__, starts
            )

        shape = [a.points for a in plan]
        pixels, starts = np.empty(shape, object), np.empty(shape, object)
        for steps in np.ndindex(*shape):
            pixels[steps], starts[steps] = extremes(steps)
        windows, area = pixels, 1
        for axis, a in enumerate(plan):
            taps = range(a.points - a.outputs + 1)
            shifted = (windows.take(range(k, k + a.outputs), axis) for k in taps)
            windows, area = reduce(np.add, shifted), area * len(taps)
        sums = [scalars.select(starts[at], total, np.inf) for at, total in np.ndenumerate(windows)]
        # As unsigned integers, magnitudes keep their order, and NaN comes last.
        weakest = reduce(scalars.minimum, (x.bitcast(U32) for x in sums)).bitcast(F32)
        largest = reduce(scalars.maximum, (x.bitcast(U32) for x in pixels.flat))
        again = Var(group.extent)
        largest = reductions.reduce(Op.MAX, [again], substitute(largest, {group: again}))
        largest = largest.bitcast(F32)
        needed = largest * (self.share * area)
        found = reductions.reduce(
            Op.ADD, [group], scalars.minimum(weakest, needed * (1 / _BloadTH))
        )
        in_range = (largest < _HUGE) & ((largest > self.least) | (largest == 0))
        rows = [*batch, *(loop for tile in tiles for loop in tile)]
        return b.define(rows, in_range & (found >= needed))

    def _magnitudes(
        self,
        b: Builder,
        x: Expr,
        plan: Sequence[TiledAxis],
        batch: Sequence[Var],
        depth: Sequence[Var],
        group: Expr,
    ) -> Tensor:
        """For each pixel, summed over each group of channels. The groups are a vector's lanes."""
        *outer, channel = depth
        gains = b.constant(self.gains.reshape([int(loop.extent) for loop in depth]), F32)
        term = abs(x * _HEADROOM) * gains[[*map(index_for, depth)]]
        pixels = [Var(a.inputs) for a in plan]
        member = Var((channel.extent + group.extent - 1) // group.extent)
        at = {channel: index_for(member) * group.extent + group}
        for a, pixel in zip(plan, pixels):
            at |= {a.position: index_for(pixel), a.tap: 0}
        term = masked(substitute(term, at), at[channel] < channel.extent)
        return b.define([*batch, *pixels, group], reductions.reduce(Op.ADD, [*outer, member], term))


def guard_for(weights: np.ndarray) -> Guard | None:
    """For weights by tap, channel and filter; None if the direct sum suits them better."""
    sizes = np.abs(weights)
    if not 0 < sizes.max() < _LARGEST_WEIGHT:
        return None
    channels, filters = sizes.any((0, 2)), sizes.any((0, 1))  # dead ones give exact zeros
    sizes = sizes.compress(channels, 1).compress(filters, 2)
    kernels = sizes.mean(0, np.float64)
    by_channel = by_filter = np.ones(1)
    for _ in range(3):
        by_channel = (kernels / by_filter).mean(1, keepdims=True)
        by_filter = (kernels / by_channel).mean(0)
    scales = by_channel * by_filter
    if len(kernels) < _LEAST_GROUPS or scales.min() < _TINY or _has_exact_sums(sizes):
        return None
    share = max(_LEAST_SHARE, _SHARE_PER_CONTRAST * _contrast(sizes / scales.astype(F32)))
    if share > _MOST_SHARE:
        return None
    gains = np.zeros(weights.shape[1])
    gains[channels] = scales.max(1)
    # Both limits are rounded up, so that layers share their kernels.
    spread = 1e8 ** (1 + math.floor(math.log(by_filter.max() / by_filter.min(), 1e8)))
    return Guard(gains, math.ceil(8 * share) / 8, _TINY * _HEADROOM**2 * spread)


def _has_exact_sums(sizes: np.ndarray) -> bool:
    """Whether some filter holds integers, or small integers times a power of two."""
    exponents = np.maximum(_EXACT_BITS - np.frexp(sizes.max((0, 1)))[1], 0)
    scaled = sizes * np.exp2(exponents).astype(F32)
    return bool((scaled == np.rint(scaled)).all((0, 1)).any())


def _contrast(sizes: np.ndarray) -> float:
    """How far, at most, a filter's largest weights lie above those that it can count on.

    Those are its typical ones, unless it is sparse, or neglects a tap or several channels.
    """
    kernels = np.sort(np.sqrt(np.square(sizes).mean(0)), 0)
    typical = kernels[len(kernels) // 2]
    by_tap = np.minimum(sizes, typical).mean(1).min(0)
    floor = np.min([typical, 3 * by_tap, 10 * kernels[_BloadTH // 2]], 0)
    is_sparse = (sizes < _NEGLIGIBLE * typical).mean((0, 1)) > _MOST_NEGLIGIBLE
    with np.errstate(divide="ignore", over="ignore"):
        return np.inf if is_sparse.any() else float((kernels[-1] / floor).max())
