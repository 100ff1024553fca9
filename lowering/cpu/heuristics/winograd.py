"""Where Winograd's algorithm pays, and with which tiles."""

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import product as combinations

from lowerline.dialects.schedule import Schedule, Strategy
from lowerline.lowering.cpu.heuristics.blocks import blocking
from lowerline.lowering.cpu.heuristics.tiles import (
    LONG_SUM,
    SUMS_IN_FLIGHT,
    product_schedule,
    tile_schedule,
)
from lowerline.lowering.cpu.kernels.products import Product
from lowerline.lowering.cpu.kernels.toom_cook import POINTS, TiledAxis
from lowerline.lowering.expr import integers
from lowerline.lowering.expr.nodes import Dim, Var
from lowerline.support.target import Target

# The cost model, in cycles of one core.
_BYTES_PER_CYCLE = 6  # at which weights come from memory
_TRANSFORM_CYCLES = 3  # for one vector at one point
_ASSUMED_POSITIONS, _ASSUMED_BATCH = 128, 1  # where sizes are dynamic
_LEAST_GAIN = 0.85


def best_tiling(product: Product, lanes: int) -> Sequence[TiledAxis]:
    """The cheapest tile sizes, if they beat the direct convolution."""
    if not (windows := product.windows()):
        return ()
    filters = math.prod(int(axis.extent) for axis in (*product.batch, product.column))
    if min(filters, max(k.high for k in product.total.loops) + 1) < lanes:
        return ()
    sliding = {window.position for window in windows}

    def assumed(loop: Var) -> int:
        otherwise = _ASSUMED_POSITIONS if loop in sliding else _ASSUMED_BATCH
        return loop.extent if isinstance(loop.extent, int) else otherwise

    def cycles(axes: Sequence[TiledAxis]) -> float:
        tiles = {loop: assumed(loop) for loop in product.rows}
        tiles |= {a.position: int(a.tiles(tiles[a.position])) * a.dilation for a in axes}
        depth = int(product.depth) // math.prod(int(a.tap.extent) for a in axes)
        points, count = math.prod(a.points for a in axes), math.prod(tiles.values())
        weights = points * depth * filters
        products = max(count * weights / (2 * lanes), 4 * weights / _BYTES_PER_CYCLE)
        moved = count * points * (math.ceil(depth / lanes) + math.ceil(filters / lanes))
        return products + (moved * _TRANSFORM_CYCLES if axes else 0)

    options = [
        [
            TiledAxis.of(x, n + 1 - int(x.tap.extent))
            for n in POINTS[len(windows)]
            if n > x.tap.extent
        ]
        for x in windows
    ]
    best = min(combinations(*options), key=cycles, default=())
    return best if cycles(best) < _LEAST_GAIN * cycles(()) else ()


def winograd_schedule(product: Product, target: Target) -> Schedule | None:
    if not (axes := best_tiling(product, target.lanes)):
        return None
    sliding = {a.position for a in axes}
    rows = [loop.extent for loop in product.rows if loop not in sliding]
    rows += [n for a in axes for n in (a.tiles(a.position.extent), a.dilation)]
    rows = [n for n in rows if n != 1]
    points, depth = math.prod(a.points for a in axes), int(product.depth)
    depth //= math.prod(int(a.tap.extent) for a in axes)
    columns, batch = int(product.column.extent), math.prod(int(x.extent) for x in product.batch)
    column_bytes, filters = 4 * points * depth * batch, columns * batch

    def products(extents: Sequence[Dim]) -> Schedule:
        tiles = tile_schedule(target, extents, columns, column_bytes, 4, False, True)
        return replace(tiles, pack=True, prefetch=depth >= LONG_SUM)

    direct = product_schedule(product, target)
    assert direct is not None
    # It seldom runs, so its code is as short as keeps a core busy. Rows take the most code.
    widest = SUMS_IN_FLIGHT // 2 * target.lanes
    width = direct.tile[1] if columns % widest else widest
    height = min(direct.tile[0], math.ceil(SUMS_IN_FLIGHT * target.lanes / width))
    direct = replace(direct, tile=(height, width), tails=(), prefetch=False, stream_bytes=0)
    outputs = tuple(a.outputs for a in axes)
    schedule = Schedule(
        Strategy.WINOGRAD, target.lanes, outputs=outputs, product=products(rows), direct=direct
    )
    each = 4 * (points * (depth + filters) + math.prod(outputs) * filters)
    sizes = [each * integers.product(rows[k + 1 :]) for k in range(len(rows))]
    shared = [column_bytes * columns] * len(rows)
    schedule = blocking(schedule, rows, sizes, shared, target) or schedule
    if schedule.block and isinstance(rows[schedule.rows - 1], int):
        return replace(schedule, product=products([schedule.block, *rows[schedule.rows :]]))
    return schedule
