"""Register tiles for contractions, and whether to pack their panels."""

from collections.abc import Sequence
from dataclasses import replace

from lowerline.dialects.schedule import Schedule, Strategy
from lowerline.lowering.builder import Dim
from lowerline.lowering.cpu.heuristics.blocks import even_height, known_count
from lowerline.lowering.cpu.heuristics.dots import choose_dot, paired_dot, spare_registers
from lowerline.lowering.cpu.kernels.flat import coalesced
from lowerline.lowering.cpu.kernels.products import Product, main_load
from lowerline.lowering.cpu.vector.approximations import POLYNOMIALS
from lowerline.lowering.expr import integers
from lowerline.lowering.expr.access import load_stride
from lowerline.lowering.expr.nodes import as_index
from lowerline.lowering.expr.operands import is_weights, stored_element
from lowerline.lowering.expr.quantized import quantized
from lowerline.lowering.expr.tensor import Load
from lowerline.lowering.expr.traversal import walk
from lowerline.support import dtypes
from lowerline.support.dtypes import F16, F32, NAMES
from lowerline.support.target import Target

_FEW_ROWS = 16  # that do not pay for a copy of what can be read as it is
_LONG_ROW = 512  # elements; rows this far apart compete for the same sets of the cache
_MOST_ROWS, _MOST_SCATTERED_ROWS = 12, 8  # of a tile; each needs a register for its address
_MANY_TILES = 16
_SHORT_EPILOGUE, _CHAINS = 32, 4  # expressions; and how many polynomials hide each other's latency
MANY_WEIGHTS = 1 << 17  # of one product; a model of such layers does not fit the caches
READ_AHEAD = 4096  # bytes that a core reads while a line comes from memory
LONG_SUM = 128  # terms that take as long as a line takes to come from another core
SUMS_IN_FLIGHT = 8  # that hide the latency of a multiply-add; few rows need a wide tile for them


def product_schedule(product: Product, target: Target, may_pack: bool = True) -> Schedule | None:
    """None if vectors cannot be read from the panel, and a copy would not pay."""
    pack = may_pack and _packing_pays(product)
    if not pack and not product.is_contiguous():
        return None
    if pack and (dot := choose_dot(product, target)):
        return _tiled(product, target, dot)
    packing = Schedule(Strategy.CONTRACTION, pack=pack)
    if pack and stages_panels(product, target):
        packing = replace(packing, stage=True, stream_bytes=target.cached_bytes)
    elif pack and not _decodes_cheaply(product, target):
        return _tiled(product, target, replace(packing, widen=True))
    found = quantized(product.panel) if pack else None
    return _tiled(product, target, replace(packing, unroll=max(1, 8 // found.bits) if found else 1))


def stages_panels(product: Product, target: Target) -> bool:
    """Weights that are costly to decode, and too many to store decoded."""
    if _decodes_cheaply(product, target) or choose_dot(product, target):
        return False
    size = integers.product(k.extent for k in (*product.batch, product.column)) * product.depth
    return isinstance(size, int) and size * product.total.dtype.itemsize > target.l1_bytes


def paired_schedule(product: Product, target: Target) -> Schedule | None:
    """A better one, for some weights."""
    dot = paired_dot(product, target)
    return dot and _tiled(product, target, dot)


def _tiled(product: Product, target: Target, packing: Schedule) -> Schedule:
    """With the settings of `packing` on how the operands are stored and multiplied."""
    load, weights = main_load(product.broadcast), is_weights(product.panel)
    rows, _ = coalesced(product.rows, [product.nest.position, load.position, load.mask])
    batch = integers.product(loop.extent for loop in product.batch) if weights else 1
    stored = product.total.dtype if packing.widen else main_load(product.panel).dtype
    factors = [product.broadcast] if packing.stage or packing.widen else product.total.args
    schedule = tile_schedule(
        target,
        [loop.extent for loop in product.rows],
        product.column.extent,
        batch * product.depth * stored.itemsize,
        product.total.dtype.itemsize,
        len(rows) > 1,
        len(coalesced(product.depth_order(), [load.position, load.mask])[0]) > 1,
        spare_registers(product, packing),
        all(isinstance(x, Load) and x.dtype == F32 for x in factors),
    )
    interleave = _interleave(product, schedule.tile[1] // target.lanes)
    prefetch = as_index(product.depth).high >= LONG_SUM
    schedule = replace(schedule, interleave=interleave, prefetch=prefetch, **packing.settings())
    return replace(schedule, read_ahead=READ_AHEAD * _waits_for_memory(product, schedule))


def _waits_for_memory(product: Product, schedule: Schedule) -> bool:
    """Whether a low tile may be the only one to read a panel of large weights."""
    height, rows = schedule.tile[0], known_count([loop.extent for loop in product.rows])
    is_low = rows <= height and min((height, *schedule.tails)) <= max(1, height // 2)
    count = known_count([k.extent for k in (*product.batch, product.column, *product.total.loops)])
    return is_low and schedule.pack and is_weights(product.panel) and count >= MANY_WEIGHTS


def _interleave(product: Product, vectors: int) -> int:
    """A polynomial is one long chain. Any other long epilogue would only be more code."""
    parts = walk([product.nest.value], lambda x: x is not product.total)
    if len(parts) > _SHORT_EPILOGUE:
        return 1
    return (3 if vectors % 3 == 0 else _CHAINS) if any(x.op in POLYNOMIALS for x in parts) else 0


def tile_schedule(
    target: Target,
    extents: Sequence[Dim],
    columns: Dim,
    column_bytes: Dim,
    itemsize: int,
    is_scattered: bool,
    is_convolution: bool,
    reserved: int = 0,
    is_plain: bool = False,
) -> Schedule:
    """The largest tile that fits the registers, and whether the panels stream past the rows.

    A product `is_plain` if it multiplies float32 numbers as they are stored.
    """
    rows = integers.product(extents)
    registers = target.registers * 4 // max(4, itemsize)
    widest = max(
        1, registers // 8, min(SUMS_IN_FLIGHT // max(1, as_index(rows).high), registers // 2)
    )
    vectors = _panel_vectors(widest, target.lanes, columns)
    most = _MOST_SCATTERED_ROWS if is_scattered else _MOST_ROWS
    height = max(1, min((registers - reserved - vectors - 2) // vectors, most))
    unused = -columns % (3 * target.lanes)
    fills = unused == 0 or (isinstance(columns, int) and unused <= columns // 100)
    if is_plain and widest == 2 and "fma" in target.features and fills:
        if vectors == 1 or -known_count(extents) % 4 <= -known_count(extents) % height:
            vectors, height = 3, 4  # it takes every register, and has the fewest loads
    if isinstance(rows, int):
        height = even_height(rows, height)
    cached, width = target.cached_bytes, vectors * target.lanes
    panels = as_index(column_bytes * ((columns + width - 1) // width) * width).high
    streams = panels > (cached // 4 if as_index(rows).high <= height else cached)
    tails = tails_for(height, extents, is_convolution)
    schedule = Schedule(Strategy.CONTRACTION, target.lanes, (height, width), tails)
    return replace(schedule, stream_bytes=cached * streams)


def tails_for(height: int, extents: Sequence[Dim], is_convolution: bool) -> tuple[int, ...]:
    """Lower tiles for the last rows, where a whole one would waste much. Each is more code."""
    known = known_count(extents)
    if known > 1 or all(isinstance(n, int) for n in extents):  # the rest is often a batch of 1
        even = even_height(known, height)
        lower = even if even < height else known % height
        return (lower,) if lower and known < _MANY_TILES * height else ()
    third = (height + 2) // 3
    heights = {third} if is_convolution else {(2 * height + 2) // 3, third, 1}
    return tuple(sorted(heights - {height}, reverse=True))


def _panel_vectors(widest: int, lanes: int, columns: Dim) -> int:
    """As many as fit, unless that wastes columns."""
    if not isinstance(columns, int):
        return widest
    needed = -(-columns // lanes)
    return min(range(widest, 0, -1), key=lambda n: -(-needed // n) * n * (1 + 0.15 / n**2))


def _packing_pays(product: Product) -> bool:
    if is_weights(product.panel):
        return True
    rows, load = as_index(product.row_count).high, main_load(product.panel)
    if product.is_contiguous():
        far = any(load_stride(load, k) >= _LONG_ROW for k in product.total.loops)
        return rows > _FEW_ROWS and (far or product.integer_sum() is not None)
    return rows > 2


def _decodes_cheaply(product: Product, target: Target) -> bool:
    """Whether each tile of rows may as well decode the weights again."""
    if not is_weights(product.panel):
        return True
    if (load := stored_element(product.panel)) is None:
        return as_index(product.row_count).high <= _MOST_SCATTERED_ROWS
    if load.dtype == F16:
        return not target.is_x86 or "f16c" in target.features
    return not dtypes.is_narrow(load.dtype) or NAMES[load.dtype] == "bfloat16"
