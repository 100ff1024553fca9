"""The schedules that a tuner tries next: those one move away from the best so far."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain, zip_longest
from typing import Any

from lowerline.dialects.schedule import Schedule, Strategy
from lowerline.lowering.builder import Dim
from lowerline.lowering.cpu.heuristics.blocks import even_height
from lowerline.lowering.cpu.heuristics.nests import nest_schedule
from lowerline.lowering.cpu.heuristics.tiles import (
    READ_AHEAD,
    paired_schedule,
    tails_for,
)
from lowerline.lowering.cpu.heuristics.winograd import tilings_of, winograd_schedule
from lowerline.lowering.cpu.kernels.products import Product
from lowerline.lowering.cpu.kernels.reader import Kernel
from lowerline.lowering.cpu.kernels.schedules import KernelSchedule
from lowerline.lowering.cpu.kernels.splitting import split_loops
from lowerline.lowering.cpu.steps.legality import require_possible
from lowerline.lowering.expr import integers
from lowerline.lowering.expr.operands import is_weights
from lowerline.lowering.rewriting.nest import Nest
from lowerline.support import plugins
from lowerline.support.errors import ModelError
from lowerline.support.target import Target

_MOST_ROWS, _MOST_VECTORS = 14, 8  # of a register tile


def alternatives(
    kernel: Kernel, schedule: KernelSchedule, target: Target, may_round: bool
) -> Iterator[KernelSchedule]:
    """The group and each op take turns, each with its most promising move first."""

    def of_op(k: int, nest: Nest) -> Iterator[KernelSchedule]:
        moves = _moves(nest, schedule.ops[k], target)
        if len(schedule.ops) == 1 and (product := Product.of(nest)):
            moves = _in_turn([_algorithms(product, target, may_round), moves])
        for x in moves:
            if _is_possible(nest, x):
                yield replace(schedule, ops=(*schedule.ops[:k], x, *schedule.ops[k + 1 :]))

    groups = [*_blocks(schedule.group), None] if schedule.group else []
    own = [of_op(k, x) for k, x in enumerate(kernel.parts.values()) if isinstance(x, Nest)]
    return _in_turn([(replace(schedule, group=x) for x in groups), *own])


def _in_turn(each: Iterable[Iterable[Any]]) -> Iterator[Any]:
    return filter(None, chain.from_iterable(zip_longest(*each)))


def _is_possible(nest: Nest, schedule: Schedule) -> bool:
    try:
        require_possible(split_loops(nest), schedule)
    except ModelError:
        return False
    return True


def _algorithms(product: Product, target: Target, may_round: bool) -> Iterator[Schedule | None]:
    yield nest_schedule(product.nest, target, optimize=True)
    yield paired_schedule(product, target)
    for axes in reversed(tilings_of(product, target)):
        yield winograd_schedule(product, axes, target, may_round)


def _moves(nest: Nest, s: Schedule, target: Target) -> Iterator[Schedule]:
    match s.strategy:
        case Strategy.CONTRACTION if product := Product.of(split_loops(nest)):
            yield from _contraction(s, [loop.extent for loop in product.rows], target)
            if not is_weights(product.panel) and product.is_contiguous():
                yield replace(s, pack=not s.pack)
        case Strategy.WINOGRAD if s.product:
            products = (replace(s, product=x) for x in _contraction(s.product, None, target))
            yield from _in_turn([_blocks(s), products])
            yield replace(s, rows=0, block=0, block_bytes=0, min_tasks=0)
        case Strategy.ATTENTION:
            yield from _with(s, tile=_register_tiles(s, target))
            yield from _scaled(s, "keys", "block", "min_tasks", "interleave")
            yield from _with(s, pack=[not s.pack], prefetch=[not s.prefetch] * bool(s.decode))
            yield from _with(s, decode_tile=_resized(s.decode_tile, s.lanes))
        case Strategy.PARALLEL:
            yield from _with(s, tile=_resized(s.tile, s.lanes), task=[s.task * 4, s.task // 4 + 1])
        case Strategy.WALK:
            yield from _with(s, tile=_resized(s.tile, 1))
            yield from _scaled(s, "block", "settle")
        case _:
            yield from _scaled(s, "task", *["unroll"] * (s.strategy is Strategy.REDUCTION))


def _contraction(s: Schedule, rows: Sequence[Dim] | None, target: Target) -> Iterator[Schedule]:
    """Tails stay those for any number of `rows`, so that other inputs do not pay for these."""

    def tiled(height: int, width: int) -> Schedule:
        if rows is None:
            return replace(s, tile=(height, width), tails=tuple(n for n in s.tails if n < height))
        if isinstance(count := integers.product(rows), int):
            height = even_height(count, height)
        return replace(s, tile=(height, width), tails=tails_for(height, rows, len(s.tails) < 2))

    microkernels = [x.__name__ for x in plugins.added("microkernels")]
    yield from _with(s, microkernel=["", *microkernels])
    if s.stage or s.widen:
        yield replace(s, stage=False, widen=not s.widen)
    yield from _with(s, stream_bytes=[0 if s.stream_bytes else target.cached_bytes])
    yield from (tiled(*tile) for tile in _register_tiles(s, target))
    yield from _with(s, prefetch=[not s.prefetch], read_ahead=[0 if s.read_ahead else READ_AHEAD])
    yield from _scaled(s, "stream_bytes", "read_ahead")
    yield from _with(s, interleave=[0, 1, 4], unroll=[3 * s.unroll] * (s.unroll == 1))
    if rows is None:
        yield from _with(s, tails=[(), *((n,) for n in (s.tile[0] // 2, s.tile[0] - 1, 1))])


def _register_tiles(s: Schedule, target: Target) -> list[tuple[int, int]]:
    """Those that nearly fill the registers, the nearest in width first."""
    fullest = {n: (target.registers - n - 1) // n for n in range(1, _MOST_VECTORS + 1)}
    order = sorted(fullest, key=lambda n: abs(n * s.lanes - s.tile[1]))[:4]
    return [(max(1, min(fullest[n], _MOST_ROWS) - k), n * s.lanes) for k in (0, 1) for n in order]


def _resized(tile: tuple[int, ...], lanes: int) -> list[tuple[int, int]]:
    if not tile:
        return []
    rows, vectors = tile[0], tile[1] // lanes
    higher = [(n, vectors) for n in (2 * rows, rows // 2, rows + 2, rows - 1)]
    wider = [(rows, n) for n in (2 * vectors, vectors // 2, vectors + 1)]
    return [(n, k * lanes) for n, k in _in_turn([higher, wider]) if min(n, k) > 0]


def _blocks(s: Schedule) -> Iterator[Schedule]:
    yield from _scaled(s, "block", "block_bytes", "min_tasks")
    yield from _with(s, block=[n for n in (s.block * 3 // 2, s.block * 2 // 3) if n])


def _scaled(s: Schedule, *names: str) -> Iterator[Schedule]:
    """With each setting that is in use doubled, and halved."""
    used = {name: n for name in names if (n := getattr(s, name))}
    return _with(s, **{name: [2 * n, max(1, n // 2)] for name, n in used.items()})


def _with(s: Schedule, **options: Iterable[Any]) -> Iterator[Schedule]:
    changed = (replace(s, **{name: x}) for name, values in options.items() for x in values)
    return (x for x in changed if x != s)
