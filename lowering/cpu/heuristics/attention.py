"""The schedule of attention."""

from lowerline.dialects.schedule import Schedule, Strategy
from lowerline.lowering.builder import Expr
from lowerline.lowering.cpu.kernels.attention import Heads
from lowerline.lowering.expr import integers
from lowerline.lowering.expr.access import load_stride
from lowerline.lowering.expr.nodes import Var, as_index
from lowerline.lowering.expr.tensor import Load
from lowerline.support.dtypes import widened
from lowerline.support.target import Target

_BLOCK, _LEAST_TASKS = 512, 16  # queries that use a block of keys while it is in the cache
_KEYS = 256  # whose scores stay in the first-level cache; each block costs a pass over the results
_LEAST_SKIPPED = 48  # keys; fewer are not worth the tests
_LEAST_PACKED = 64  # queries that pay for a copy
_FEW_SETS = 1024  # bytes; rows that are a multiple of this apart reach few of the cache's sets
_CHAINS = 6  # exponentials that hide each other's latency
_MOST_HEIGHT, _MOST_ROWS, _MOST_VECTORS = 8, 4, 8  # each row needs a register for its address


def attention_schedule(heads: Heads, target: Target, optimize: bool) -> Schedule:
    lanes, key, value = target.lanes, heads.total.key, heads.total.value
    registers = target.registers * 4 // max(4, *(widened(x.dtype).itemsize for x in (key, value)))
    queries = as_index(heads.queries.extent)
    vectors = 1 if queries.high <= lanes else 2
    height = min((registers - vectors - 2) // vectors, _MOST_HEIGHT)
    pairs = (key, heads.features), (value, heads.column)
    pack = any(_packing_pays(x, heads.keys, loop, queries.high) for x, loop in pairs)
    rest = queries % (vectors * lanes)
    decodes = rest.high > 0 and rest.low <= lanes // 2 and queries is not heads.keys.extent
    return Schedule(
        Strategy.ATTENTION,
        lanes,
        (height, vectors * lanes),
        interleave=_CHAINS,
        pack=optimize and pack,
        block=_BLOCK,
        min_tasks=_LEAST_TASKS,
        keys=_KEYS * heads.has_linear_weights(),
        skip=_LEAST_SKIPPED * (heads.keys.high >= _LEAST_SKIPPED and heads.can_skip()),
        decode=lanes // 2 * decodes,
        decode_tile=_decoding_tile(heads, max(rest.low, 1), registers, lanes) if decodes else (),
        prefetch=decodes,
    )


def _packing_pays(x: Expr, keys: Var, loop: Var, queries: int) -> bool:
    """If each broadcast would decode it, or its rows lie apart and compete for the cache's sets."""
    if not isinstance(x, Load):
        return True
    stride = load_stride(x, keys)
    are_apart = load_stride(x, loop) == 1 and stride > loop.high + 1
    return are_apart and stride * x.dtype.itemsize % _FEW_SETS == 0 and queries >= _LEAST_PACKED


def _decoding_tile(heads: Heads, queries: int, registers: int, lanes: int) -> tuple[int, int]:
    """A dynamic number of queries is taken to be one."""
    group = (x.extent for x in heads.rows if x is not heads.queries)
    rows = max(1, queries * int(integers.product(n for n in group if isinstance(n, int))))
    height = -(-rows // -(-rows // _MOST_ROWS))
    return height, lanes * max(1, min((registers - height - 2) // height, _MOST_VECTORS))
