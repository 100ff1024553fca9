"""Decides where Winograd's convolution is as accurate as a sum is promised to be.

Its rounding error follows the largest terms of a whole tile. The promise is relative to the terms
of each output's own window. The two agree if the weights give every input a say in every filter,
and the tile is *even*: each of its windows has, in several channels, data that are not far below
the largest of the tile.
"""

import math
from collections.abc import Sequence
from itertools import chain
from operator import add

import numpy as np
from blake3 import blake3

from lowerline.lowering.builder import Expr, Tensor
from lowerline.lowering.cpu.kernels.toom_cook import TiledAxis
from lowerline.lowering.cpu.steps.constants import Derived
from lowerline.lowering.cpu.steps.plan import LaunchPlan
from lowerline.lowering.expr import integers, reductions, scalars
from lowerline.lowering.expr.nodes import Dim, Var, index_for
from lowerline.lowering.expr.opcodes import Op
from lowerline.lowering.expr.tensor import Load, masked
from lowerline.lowering.expr.traversal import conjunction, substitute
from lowerline.support.dtypes import F32, U32
from lowerline.support.errors import ModelError

_BREADTH = 4  # groups of channels that a window's magnitude must come from
_LEAST_GROUPS = 8
# A spike under a filter's largest weights, beside windows that just reach the share, costs them
# about 1e-6 * contrast / share of their magnitude. Even data reach a share of 2 or more.
_SHARE_PER_CONTRAST, _LEAST_SHARE, _MOST_SHARE = 0.015, 0.25, 1.25
_NEGLIGIBLE, _MOST_NEGLIGIBLE = 1 / 64, 1 / 8  # of a typical weight, and of a filter's weights
_EXACT_BITS = 12  # weights with no more can have exact sums, which the transforms would round
_HEADROOM = 1024  # more than the transforms enlarge a number by
_LARGEST_WEIGHT, _HUGE, _TINY = 1e6, 1e30, 1e-30  # within these, nothing overflows or underflows

_MOST_GUARDS = 1024
_guards: dict[object, np.ndarray | None] = {}
"""By the weights' digest: one pass asks to choose a schedule, and the next to emit it."""


def even_tiles(
    plan: LaunchPlan,
    x: Load,
    weights: Derived,
    axes: Sequence[TiledAxis],
    batch: Sequence[Var],
    tiles: Sequence[Sequence[Var]],
    depth: Sequence[Var],
    lanes: int,
) -> Tensor:
    """A flag for each tile of the load `x`. Infinities and NaN make a tile uneven."""
    channels, group = int(weights.shape[1]), Var(max(lanes, _LEAST_GROUPS))
    guard = Derived(weights.builder, F32, [channels + 2], [weights], _required_guard)
    gain = guard.load([integers.linearize(depth, [loop.extent for loop in depth])])
    magnitudes = _magnitudes(plan, x, gain, axes, batch, depth, group, lanes)
    limits = Derived(weights.builder, F32, [2], [guard], lambda numbers: numbers[-2:])
    rows = [*batch, *chain(*tiles)]
    flags = _flags(plan, magnitudes, limits, axes, [loop.extent for loop in rows], lanes)
    return plan.reshaped(flags, [loop.extent for loop in rows])


def _flags(
    plan: LaunchPlan,
    magnitudes: Tensor,
    limits: Tensor,
    axes: Sequence[TiledAxis],
    shape: Sequence[Dim],
    lanes: int,
) -> Tensor:
    """All layers that have the same tiles share this code."""
    batch = Var(plan.hidden(integers.product(shape[: -2 * len(axes)])))
    sizes = [plan.hidden(a.inputs) for a in axes]
    group, area = magnitudes.shape[-1], math.prod(int(a.tap.extent) for a in axes)
    magnitudes = plan.reshaped(magnitudes, [batch.extent, *sizes, group])
    gaps = [1 if a.dilation == 1 else plan.hidden(a.dilation) for a in axes]
    tiles = [(Var(plan.hidden(n)), Var(gap)) for n, gap in zip(shape[-2 * len(axes) :: 2], gaps)]

    def places(steps: Sequence[Dim]) -> list[Expr]:
        triples = zip(axes, tiles, steps)
        return [
            (n * a.outputs + k) * phase.extent + index_for(phase) for a, (n, phase), k in triples
        ]

    def magnitude(steps: Sequence[Dim], lane: Var) -> Expr:
        inside = [scalars.minimum(place, n - 1) for place, n in zip(places(steps), sizes)]
        return magnitudes.load([batch, *inside, lane])

    def extreme(combiner: Op, loops: Sequence[Var], x: Expr) -> Expr:
        """As unsigned integers, magnitudes keep their order, and NaN comes last."""
        return reductions.reduce(combiner, loops, x.bitcast(U32)).bitcast(F32)

    pixels, lane = [Var(a.points) for a in axes], Var(group)
    largest = extreme(Op.MAX, [*pixels, lane], magnitude(pixels, lane))
    outputs, taps, lane = (
        [Var(a.outputs) for a in axes],
        [Var(a.tap.extent) for a in axes],
        Var(group),
    )
    window = reductions.reduce(Op.ADD, taps, magnitude([*map(add, outputs, taps)], lane))
    ends = places([k + (tap.extent - 1) for k, tap in zip(outputs, taps)])
    exists = conjunction(end < n for end, n in zip(ends, sizes))
    weakest = extreme(Op.MIN, outputs, scalars.select(exists, window, np.inf))
    needed = largest * (limits[0] * area)
    found = reductions.reduce(Op.ADD, [lane], scalars.minimum(weakest, needed * (1 / _BREADTH)))
    in_range = (largest < _HUGE) & ((largest > limits[1]) | (largest == 0))
    return plan.define([batch, *chain(*tiles)], in_range & (found >= needed), lanes, "even")


def _magnitudes(
    plan: LaunchPlan,
    x: Load,
    gain: Expr,
    axes: Sequence[TiledAxis],
    batch: Sequence[Var],
    depth: Sequence[Var],
    group: Var,
    lanes: int,
) -> Tensor:
    """For each pixel, summed over each group of channels. The groups are a vector's lanes."""
    *outer, channel = depth
    pixels = [Var(n if isinstance(n := a.inputs, int) else plan.hidden(n)) for a in axes]
    member = Var((channel.extent + group.extent - 1) // group.extent)
    at = {channel: index_for(member) * group.extent + group}
    for a, pixel in zip(axes, pixels):  # hiding the padding lets layers share this code
        index = next(i for i in x.indices if a.position in i.leaves)
        padding = max(0, -integers.terms(index).get((), 0))
        shift = padding - plan.hidden(padding) if padding else 0
        at |= {a.position: index_for(pixel) + shift, a.tap: 0}
    term = masked(substitute(abs(x * _HEADROOM) * gain, at), at[channel] < channel.extent)
    total = reductions.reduce(Op.ADD, [*outer, member], term)
    return plan.define([*batch, *pixels, group], total, lanes, "magnitudes")


def _required_guard(weights: np.ndarray) -> np.ndarray:
    if (guard := guard_for(weights)) is None:
        raise ModelError("a winograd schedule is impossible: it is not accurate with these weights")
    return guard


def guard_for(weights: np.ndarray) -> np.ndarray | None:
    """What weights, by tap, channel and filter, ask of the data; None if no data would do.

    It has the size of each channel's weights, which turns data into the magnitudes of terms. Then
    comes the share of a tile's largest magnitude that the mean over each of its windows must reach,
    and the magnitude below which the terms of the weakest filter come close to underflow.
    """
    stored = weights.transpose(order := np.argsort(weights.strides)[::-1])
    digest = blake3(np.ascontiguousarray(stored).view(np.uint8).data).digest()
    if (key := (weights.shape, *order, digest)) not in _guards:
        if len(_guards) >= _MOST_GUARDS:
            _guards.clear()
        _guards[key] = _guard(np.abs(weights, order="C"))
    return _guards[key]


def _guard(sizes: np.ndarray) -> np.ndarray | None:
    largest, kernels = sizes.max((0, 1)), sizes.mean(0, np.float64)
    if not 0 < largest.max() < _LARGEST_WEIGHT:
        return None
    channels, filters = kernels.any(1), largest > 0  # dead ones give exact zeros
    if not (channels.all() and filters.all()):
        sizes = sizes.compress(channels, 1).compress(filters, 2)
        largest, kernels = largest[filters], kernels[channels][:, filters]
    by_channel = by_filter = np.ones(1)
    for _ in range(3):
        by_channel = (kernels / by_filter).mean(1, keepdims=True)
        by_filter = (kernels / by_channel).mean(0)
    scales = by_channel * by_filter
    if len(kernels) < _LEAST_GROUPS or scales.min() < _TINY or _has_exact_sums(sizes, largest):
        return None
    share = max(_LEAST_SHARE, _SHARE_PER_CONTRAST * _contrast(sizes / scales.astype(F32)))
    if share > _MOST_SHARE:
        return None
    gains = np.zeros(channels.size)
    gains[channels] = scales.max(1)
    spread = 1e8 ** (1 + math.floor(math.log(by_filter.max() / by_filter.min(), 1e8)))
    return np.append(gains, [math.ceil(8 * share) / 8, _TINY * _HEADROOM**2 * spread]).astype(F32)


def _has_exact_sums(sizes: np.ndarray, largest: np.ndarray) -> bool:
    """Whether some filter holds integers, or small integers times a power of two."""
    scales = np.exp2(np.maximum(_EXACT_BITS - np.frexp(largest)[1], 0)).astype(F32)
    is_exact = np.ones(len(largest), bool)
    for tap in sizes:
        scaled = tap[:, is_exact] * scales[is_exact]
        is_exact[is_exact] = (scaled == np.rint(scaled)).all(0)
    return bool(is_exact.any())


def _contrast(sizes: np.ndarray) -> float:
    """How far, at most, a filter's largest weights lie above those that it can count on.

    Those are its typical ones, unless it is sparse, or neglects a tap or several channels.
    """
    kernels = np.sort(np.sqrt(np.einsum("tcf,tcf->cf", sizes, sizes) / len(sizes)), 0)
    typical = kernels[len(kernels) // 2]
    by_tap = np.minimum(sizes, typical).mean(1).min(0)
    floor = np.min([typical, 3 * by_tap, 10 * kernels[_BREADTH // 2]], 0)
    negligible = (sizes < _NEGLIGIBLE * typical).sum((0, 1), np.int32)
    is_sparse = negligible > _MOST_NEGLIGIBLE * sizes[..., 0].size
    with np.errstate(divide="ignore", over="ignore"):
        return np.inf if is_sparse.any() else float((kernels[-1] / floor).max())
