"""Says why a schedule cannot be followed."""

from itertools import pairwise

from lowerline.dialects.schedule import Dot, Schedule, Strategy
from lowerline.interp.contraction import LONGEST_SUM
from lowerline.lowering.cpu.kernels.attention import Heads
from lowerline.lowering.cpu.kernels.flat import Flattener
from lowerline.lowering.cpu.kernels.products import Product
from lowerline.lowering.cpu.kernels.rounding import DEEPEST
from lowerline.lowering.cpu.kernels.toom_cook import TiledAxis, fit_halves, sizes
from lowerline.lowering.cpu.kernels.transposes import Transpose
from lowerline.lowering.cpu.steps.integer_sums import can_pair, can_use
from lowerline.lowering.expr import integers
from lowerline.lowering.expr.reductions import Iteration, Reduce
from lowerline.lowering.expr.traversal import find
from lowerline.lowering.rewriting.nest import Nest
from lowerline.support.dtypes import BOOL, is_float
from lowerline.support.errors import ModelError

_LANES = (2, 4, 8, 16, 32, 64)
MOST_LANES = max(_LANES)
_MOST_VECTORS, _MOST_UNROLL = 256, 64  # more would take long to compile, and be slower too
_LARGEST = 1 << 30


def require(condition: object, schedule: Schedule, reason: str) -> None:
    if not condition:
        raise ModelError(f"#ll.schedule{schedule} is impossible: {reason}")


def require_sane(schedule: Schedule) -> None:
    """Whatever it is applied to."""
    s, lanes = schedule, schedule.lanes
    numbers = [x for x in s.settings().values() if type(x) is int]
    require(max(numbers, default=0) <= _LARGEST, s, f"no number may be above {_LARGEST}")
    if s.strategy is not Strategy.GROUP:
        require(lanes in _LANES, s, f"lanes must be one of {', '.join(map(str, _LANES))}")
    require(1 <= s.unroll <= _MOST_UNROLL, s, f"unroll must be from 1 to {_MOST_UNROLL}")
    require(s.interleave <= _MOST_UNROLL, s, f"interleave must be at most {_MOST_UNROLL}")
    require(s.pack or not (s.widen or s.stage or s.dot), s, "widen, stage and dot need pack")
    require(not s.stage or not (s.widen or s.dot), s, "stage excludes widen and dot")
    require(s.pack or not s.read_ahead, s, "read_ahead needs pack")
    require(s.dot or not s.paired, s, "paired needs dot")
    if s.strategy in (Strategy.PARALLEL, Strategy.CONTRACTION, Strategy.ATTENTION):
        _require_tile(s.tile, s)
        is_falling = all(a > b > 0 for a, b in pairwise((s.tile[0], *s.tails)))
        require(is_falling, s, "tails must be fewer rows than the tile has, the most first")
    if s.strategy is Strategy.WALK:
        require(len(s.tile) == 2 and min(s.tile) > 0, s, "it needs a tile of rows and columns")
        require(
            s.tile[0] * s.tile[1] <= _MOST_UNROLL, s, f"a tile has at most {_MOST_UNROLL} walks"
        )
    elif s.strategy is Strategy.ATTENTION:
        require(s.block >= s.tile[1], s, "block must be at least the columns of a tile")
        require(s.keys <= LONGEST_SUM, s, f"keys must be at most {LONGEST_SUM}")
        if s.decode:
            _require_tile(s.decode_tile, s)
    elif s.rows or s.block or s.block_bytes or s.strategy is Strategy.GROUP:
        require(s.rows, s, "rows must say how many loops its nests share")
        require(bool(s.block) != bool(s.block_bytes), s, "it needs either block or block_bytes")


def _require_tile(tile: tuple[int, ...], s: Schedule) -> None:
    require(len(tile) == 2 and min(tile) > 0, s, "it needs a tile of rows and columns")
    require(tile[1] % s.lanes == 0, s, f"the columns must fill vectors of {s.lanes} lanes")
    vectors = tile[0] * tile[1] // s.lanes
    require(vectors <= _MOST_VECTORS, s, f"a tile holds at most {_MOST_VECTORS} vectors")


def require_possible(nest: Nest, schedule: Schedule) -> None:
    require_sane(s := schedule)
    heads = Heads.of(nest)
    match s.strategy:
        case Strategy.ATTENTION:
            require(heads, s, "the op is no ll.attention")
            assert heads is not None
            _require_softmax(heads, s)
        case _ if heads:
            require(False, s, "ll.attention needs an attention schedule")
        case Strategy.WALK:
            require(find(nest.value, Iteration), s, "the op has no scf.for")
        case _ if s.strategy is not Strategy.SCALAR and find(nest.value, Iteration):
            require(False, s, "an op with an scf.for needs a walk or a scalar schedule")
        case Strategy.PARALLEL:
            is_contiguous = nest.loops and integers.stride(nest.position, nest.loops[-1]) == 1
            require(is_contiguous, s, "the output is not contiguous along any loop")
        case Strategy.REDUCTION:
            require(find(nest.value, Reduce), s, "the op reduces nothing")
        case Strategy.TRANSPOSE:
            reason = (
                "it needs just one operand that is contiguous along another loop than the output"
            )
            require(Transpose.of(Flattener().nest(nest)), s, reason)
        case Strategy.CONTRACTION | Strategy.WINOGRAD:
            reason = "it needs a contraction in which just one factor moves with the last loop"
            require(product := Product.of(nest), s, reason)
            assert product is not None
            (_require_windows if s.strategy is Strategy.WINOGRAD else _require_words)(product, s)
        case Strategy.GROUP | Strategy.BUILTIN:
            require(False, s, "it is not for a loop nest")
        case Strategy.SCALAR:
            pass


def _require_softmax(heads: Heads, s: Schedule) -> None:
    query, key, score, weight, value = heads.total.parts
    require(heads.keys not in query.leaves, s, "the query depends on the index of a key")
    is_summed = all(heads.features not in x.leaves for x in (score, weight, value))
    require(is_summed, s, "only the query and the key may depend on the index of a feature")
    has_numbers = is_float(score.dtype) and BOOL not in (key.dtype, value.dtype)
    require(has_numbers, s, "it needs products of numbers, and scores that are floats")
    reason = "keys needs a weight that only keeps or clears whole rows"
    require(not s.keys or heads.has_linear_weights(), s, reason)
    reason = "skip needs a mask in a score that is monotonic, and a weight that keeps zero"
    require(not s.skip or heads.can_skip(), s, reason)


def _require_words(product: Product, s: Schedule) -> None:
    require(not s.stage or isinstance(product.depth, int), s, "stage needs a static depth")
    if s.dot:
        total = product.integer_sum()
        require(total, s, "dot needs two factors of narrow integers, whose sums fit an int32")
        assert total is not None
        require(can_use(s.dot, total), s, f"the factors cannot be laid out as dot = {s.dot}")
        if s.paired == 1:
            is_fit = s.dot is Dot.UNSIGNED_SIGNED and can_pair(product, total)
            require(is_fit, s, "paired = 1 needs dot = us, and constant weights of 8 bits")
        elif s.paired:
            most, fields = total.most_paired(s.dot), max(1, 8 // total.w.bits)
            require(s.paired <= most, s, f"only {most} steps are sure to fit 16 bits")
            require(s.paired % fields == 0, s, f"paired must be a multiple of {fields}")


def _require_windows(product: Product, s: Schedule) -> None:
    reason = "it needs a float32 or quantized convolution of stride 1, with constant weights"
    require(windows := product.windows(), s, reason)
    require(len(s.outputs) == len(windows), s, f"outputs needs {len(windows)} numbers")
    for window, outputs in zip(windows, s.outputs):
        taps = int(window.tap.extent)
        options = [n + 1 - taps for n in sizes(len(windows), window.is_exact) if n > taps]
        require(outputs in options, s, f"with {taps} taps, outputs must be one of {options}")
    if windows[0].is_exact and (total := product.integer_sum()):
        require(not s.round, s, "only floats can be rounded")
        fits = fit_halves([*map(TiledAxis.of, windows, s.outputs)], total)
        require(fits, s, "the transforms of its integers would not fit 16 bits")
        is_tiled = s.product is not None and s.product.strategy is Strategy.CONTRACTION
        return require(is_tiled, s, "product must be a contraction schedule")
    require(not s.round or product.depth <= DEEPEST, s, f"round takes at most {DEEPEST} terms")
    for inner in (s.product, s.direct):
        is_tiled = inner is not None and inner.strategy is Strategy.CONTRACTION
        require(is_tiled, s, "product and direct must be contraction schedules")
    assert s.direct is not None
    require_possible(product.nest, s.direct)
