"""Which loop the vectors of a nest run along, where no register tile suits it."""

from collections.abc import Sequence

from lowerline.dialects.schedule import Schedule, Strategy
from lowerline.lowering.cpu.heuristics.blocks import even_height
from lowerline.lowering.cpu.kernels.flat import Flattener, coalesced, contiguity, cost
from lowerline.lowering.cpu.kernels.transposes import Transpose
from lowerline.lowering.cpu.vector.approximations import POLYNOMIALS
from lowerline.lowering.expr import integers
from lowerline.lowering.expr.nodes import Expr, Var
from lowerline.lowering.expr.opcodes import Op
from lowerline.lowering.expr.quantized import quantized
from lowerline.lowering.expr.reductions import Contraction, Iteration, Reduce
from lowerline.lowering.expr.tensor import Load
from lowerline.lowering.expr.traversal import find, walk
from lowerline.lowering.rewriting.nest import Nest

_TASK = 2048  # vector operations that make a task worth the arithmetic that finds its place
_SIDE_BY_SIDE = 4  # windows, columns, polynomials or partial sums that share loads and hide latency
_SQUARES = 8  # of a transposition, in one task
_SHORT_BODY, _LARGEST_WINDOW = 24, 64
_SHORTEST_VECTOR = 8  # elements along a loop, below which its contiguity is worth nothing
_POLYNOMIAL_COST, _LONG_BODY = 20, 96
_IN_FLIGHT = 10  # walks that hide each other's loads; x86 has no registers for more
_WALKED_ROWS = 512  # that pass by the same tables
_SETTLE = 6  # steps between tests of whether all walks have ended


def loop_schedule(nest: Nest, lanes: int) -> Schedule:
    if walks := find(nest.value, Iteration):
        return _walk_schedule(nest.loops, walks[0].count, lanes)
    nest = Flattener().nest(nest)
    if (found := Transpose.of(nest)) and _are_long(found.across, found.nest.loops[-1]):
        return Schedule(Strategy.TRANSPOSE, lanes, task=_SQUARES * lanes * lanes)
    loops, (position, value, mask) = coalesced(nest.loops, [nest.position, nest.value, nest.mask])
    totals, parts = find(value, Reduce), walk([position, value, mask])
    expanded = _POLYNOMIAL_COST * sum(part.op in POLYNOMIALS for part in parts)
    work = cost(value) + expanded
    elements = _TASK // work if isinstance(work, int) else 0
    unroll = _SIDE_BY_SIDE if totals else 1
    if not loops or not _vectorizes(loops[-1], position, totals):
        strategy = Strategy.REDUCTION if totals else Strategy.SCALAR
        return Schedule(strategy, lanes, unroll=unroll, task=max(1, elements))
    is_window = len(loops) > 1 and any(map(_is_window, totals))
    if is_window and loops[-1].extent == lanes:  # one vector of sums along a row
        is_window = any(len(x.loops) > 1 for x in totals)
    size = len(parts) + expanded
    rounds = value.dtype.itemsize == 1 and any(part.op is Op.ROUND for part in parts)
    has_chains = (totals or ((expanded or rounds) and size < _LONG_BODY)) and not is_window
    vectors = _SIDE_BY_SIDE if has_chains else 1 + (size < _SHORT_BODY)
    tile = _windows_in_a_tile(loops[-2], totals) if is_window else 1, vectors * lanes
    return Schedule(Strategy.PARALLEL, lanes, tile, task=max(1, elements) * lanes)


def _windows_in_a_tile(loop: Var, totals: Sequence[Reduce]) -> int:
    """Neighbours share what they load. That saves more where a product has to decode it first."""
    if not any(isinstance(x, Contraction) and all(map(quantized, x.args)) for x in totals):
        return _SIDE_BY_SIDE
    return (
        even_height(loop.extent, 2 * _SIDE_BY_SIDE)
        if isinstance(loop.extent, int)
        else 2 * _SIDE_BY_SIDE
    )


def _walk_schedule(loops: Sequence[Var], count: Expr, lanes: int) -> Schedule:
    width = min(_IN_FLIGHT, loops[-1].high + 1) if loops else 1
    has_rows = len(loops) > 1 and loops[0] not in count.leaves
    height, block = (_IN_FLIGHT // width, _WALKED_ROWS) if has_rows else (1, 1)
    settle = _SETTLE if count.high > 2 * _SETTLE else 0
    return Schedule(Strategy.WALK, lanes, (height, width), settle=settle, block=block)


def _are_long(*loops: Var) -> bool:
    return all(loop.high + 1 >= _SHORTEST_VECTOR for loop in loops)


def _is_window(total: Reduce) -> bool:
    count = integers.product(loop.extent for loop in total.loops)
    gathers = any(load.position.has_loads for load in find(total, Load))
    return isinstance(count, int) and count <= _LARGEST_WINDOW and not gathers


def _vectorizes(loop: Var, position: Expr, totals: Sequence[Reduce]) -> bool:
    """Whether vectors should run along the result, and not along what a reduction reads."""
    if integers.stride(position, loop) != 1 or loop.high < 2:
        return False
    for x in totals:
        if any(_looks_up_rows(load, loop) for load in find(x, Load)):
            continue
        inner = max(x.loops, key=lambda k: contiguity(k, x))
        if loop in x.leaves and contiguity(inner, x) > contiguity(loop, x) and _are_long(inner):
            return False
    return True


def _looks_up_rows(load: Load, loop: Var) -> bool:
    """Whether data picks a row of a table. Along any other loop, that would take a gather."""
    return load.position.has_loads and integers.stride(load.position, loop) == 1
