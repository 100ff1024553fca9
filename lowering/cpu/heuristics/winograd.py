"""Where Winograd's algorithm pays, and with which tiles."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import product as combinations

from lowerline.dialects.schedule import Dot, Schedule, Strategy
from lowerline.lowering.cpu.heuristics.blocks import blocking
from lowerline.lowering.cpu.heuristics.dots import choose_dot, speed_of
from lowerline.lowering.cpu.heuristics.tiles import (
    LONG_SUM,
    SUMS_IN_FLIGHT,
    product_schedule,
    tile_schedule,
)
from lowerline.lowering.cpu.kernels.products import Product
from lowerline.lowering.cpu.kernels.rounding import DEEPEST
from lowerline.lowering.cpu.kernels.toom_cook import TiledAxis, fit_halves, sizes
from lowerline.lowering.expr import integers
from lowerline.lowering.expr.nodes import Dim, Var
from lowerline.support.target import Target

# The cost model, in cycles of one core.
_BYTES_PER_CYCLE = 6  # at which weights come from memory
_TRANSFORM_CYCLES = 3  # for one vector at one point
_ASSUMED_POSITIONS, _ASSUMED_BATCH = 128, 1  # where sizes are dynamic
_LEAST_GAIN = 0.85
_BESIDE_BYTES = 0.85  # a further margin, since bytes leave more of a model's weights in the cache
_MOST_BYTES = 9 << 20  # of a quantized layer's transformed weights; its model is meant to be small
_MOST_1D_BYTES = 6 << 20  # of floats along one axis, where more memory buys little time
_LEAST_ROUNDED = 64  # channels and filters, that pay for rounding the transformed data


def tilings_of(product: Product, target: Target) -> list[Sequence[TiledAxis]]:
    """All tile sizes that are possible."""
    if not (windows := product.windows()):
        return []
    if min(_filters(product), max(k.high for k in product.total.loops) + 1) < target.lanes:
        return []
    options = [
        [TiledAxis.of(x, n + 1 - int(x.tap.extent)) for n in points if n > x.tap.extent]
        for x, points in ((x, sizes(len(windows), x.is_exact)) for x in windows)
    ]
    if not (total := product.integer_sum()):
        return [*combinations(*options)]
    if not choose_dot(product, target) or not target.dot(Dot.HALVES):
        return []
    return [x for x in combinations(*options) if fit_halves(x, total)]


def best_tiling(product: Product, target: Target) -> Sequence[TiledAxis]:
    """The cheapest tile sizes, if they beat the direct convolution."""
    if not (tilings := tilings_of(product, target)):
        return ()
    dot, direct = None, cycles(product, target)
    if (total := product.integer_sum()) and (packing := choose_dot(product, target)):
        dot, direct = Dot.HALVES, cycles(product, target, (), packing.dot, total.w.bits // 8)
        direct *= 1 if packing.dot is Dot.HALVES else _BESIDE_BYTES
        tilings = [x for x in tilings if 2 * _weights(product, x) <= _MOST_BYTES]
    cost = partial(cycles, product, target, dot=dot, itemsize=2 if dot else 4)
    best = min(tilings, key=cost, default=())
    if not dot and len(best) == 1 and 4 * _weights(product, best) > _MOST_1D_BYTES:
        return ()
    return best if best and cost(best) < _LEAST_GAIN * direct else ()


def cycles(
    product: Product,
    target: Target,
    axes: Sequence[TiledAxis] = (),
    dot: Dot | None = None,
    itemsize: int = 4,
) -> float:
    """That a convolution takes, with weights of that size; directly, if no axes are tiled."""
    sliding, lanes, filters = (
        {x.position for x in product.windows()},
        target.lanes,
        _filters(product),
    )

    def assumed(loop: Var) -> int:
        otherwise = _ASSUMED_POSITIONS if loop in sliding else _ASSUMED_BATCH
        return loop.extent if isinstance(loop.extent, int) else otherwise

    tiles = {loop: assumed(loop) for loop in product.rows}
    tiles |= {a.position: int(a.tiles(tiles[a.position])) * a.dilation for a in axes}
    depth = _channels(product, axes)
    points, count = math.prod(a.points for a in axes), math.prod(tiles.values())
    weights, rate = _weights(product, axes), 2 * lanes * (speed_of(dot, target) if dot else 1)
    products = max(count * weights / rate, itemsize * weights / _BYTES_PER_CYCLE)
    moved = count * points * (math.ceil(depth / lanes) + math.ceil(filters / lanes))
    return products + (moved * _TRANSFORM_CYCLES if axes else 0)


def _weights(product: Product, axes: Sequence[TiledAxis]) -> int:
    return math.prod(a.points for a in axes) * _channels(product, axes) * _filters(product)


def _channels(product: Product, axes: Sequence[TiledAxis]) -> int:
    return int(product.depth) // math.prod(int(a.tap.extent) for a in axes)


def _filters(product: Product) -> int:
    return math.prod(int(axis.extent) for axis in (*product.batch, product.column))


def winograd_schedule(
    product: Product, axes: Sequence[TiledAxis], target: Target, may_round: bool
) -> Schedule:
    sliding = {a.position for a in axes}
    rows = [loop.extent for loop in product.rows if loop not in sliding]
    rows += [n for a in axes for n in (a.tiles(a.position.extent), a.dilation)]
    rows = [n for n in rows if n != 1]
    points, depth = math.prod(a.points for a in axes), _channels(product, axes)
    columns, batch = int(product.column.extent), math.prod(int(x.extent) for x in product.batch)
    is_exact, filters = axes[0].is_exact, columns * batch
    rounds = may_round and not is_exact and bool(target.dot(Dot.HALVES))
    rounds &= min(depth, columns) >= _LEAST_ROUNDED and int(product.depth) <= DEEPEST
    column_bytes = (2 if is_exact or rounds else 4) * points * depth * batch

    def products(extents: Sequence[Dim]) -> Schedule:
        tiles = tile_schedule(target, extents, columns, column_bytes, 4, False, True)
        dot = Dot.HALVES if is_exact or rounds else None
        return replace(tiles, pack=True, dot=dot, prefetch=depth >= LONG_SUM)

    outputs, direct = tuple(a.outputs for a in axes), None if is_exact else _direct(product, target)
    schedule = Schedule(
        Strategy.WINOGRAD,
        target.lanes,
        outputs=outputs,
        round=rounds,
        product=products(rows),
        direct=direct,
    )
    each = 4 * (points * (depth + filters) + math.prod(outputs) * filters)
    steps = [each * integers.product(rows[k + 1 :]) for k in range(len(rows))]
    shared = [column_bytes * columns] * len(rows)
    schedule = blocking(schedule, rows, steps, shared, target) or schedule
    if schedule.block and isinstance(rows[schedule.rows - 1], int):
        return replace(schedule, product=products([schedule.block, *rows[schedule.rows :]]))
    return schedule


def _direct(product: Product, target: Target) -> Schedule:
    """It seldom runs, so its code is as short as keeps a core busy. Rows take the most code."""
    direct = product_schedule(product, target)
    assert direct is not None
    widest = SUMS_IN_FLIGHT // 2 * target.lanes
    width = direct.tile[1] if product.column.extent % widest != 0 else widest
    height = min(direct.tile[0], math.ceil(SUMS_IN_FLIGHT * target.lanes / width))
    return replace(direct, tile=(height, width), tails=(), prefetch=False, stream_bytes=0)
