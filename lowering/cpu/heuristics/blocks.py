"""How many rows one task takes through all nests of a group."""

from collections.abc import Sequence
from dataclasses import replace

from lowerline.dialects.schedule import Schedule
from lowerline.lowering.builder import Dim
from lowerline.lowering.cpu.kernels.groups import BLOCK_UNIT
from lowerline.lowering.expr import integers
from lowerline.lowering.expr.nodes import as_index
from lowerline.support.target import Target

_LEAST_TASKS, _FEW_BLOCKS = 12, 3
_LEAST_BYTES = 1 << 20  # less is in the cache anyway


def most_shared_bytes(target: Target) -> int:
    """That every block of a group may read anew."""
    return target.cached_bytes * 5 // 2


def blocking(
    schedule: Schedule,
    extents: Sequence[Dim],
    sizes: Sequence[Dim],
    shared: Sequence[int],
    target: Target,
) -> Schedule | None:
    """Block the outermost row loop whose rows fit the cache, if that leaves enough tasks.

    For each row loop: its extent, the bytes that one step writes, and those that all steps read.
    """
    for depth, (extent, size) in enumerate(zip(extents, sizes), 1):
        is_static = isinstance(extent, int)
        if isinstance(size, int):  # a dynamic outermost size is often a batch of 1
            fits = size <= (_large(target) if depth > 1 or is_static else target.l1_bytes)
        else:  # rows that are as long as they are many
            fits = depth == len(extents) > 1 and not is_static
        if fits and shared[depth - 1] <= most_shared_bytes(target):
            if is_static and known_count(extents[:depth]) * as_index(size).low < _LEAST_BYTES:
                return None
            return blocked(schedule, extents[:depth], size, shared[depth - 1], target)
    return None


def blocked(
    schedule: Schedule, extents: Sequence[Dim], size: Dim, shared: int, target: Target
) -> Schedule:
    """In blocks along the last of these row loops."""
    least, extent = as_index(size).low, extents[-1]
    is_small = max(shared, least * BLOCK_UNIT) <= target.l1_bytes
    budget = target.l1_bytes if is_small else _large(target)
    schedule = replace(schedule, rows=len(extents))
    if not isinstance(size, int):
        return replace(schedule, block_bytes=budget, min_tasks=_LEAST_TASKS)
    block = max(budget // max(size, 1), 1)
    if size <= target.l1_bytes:
        block = max(block // BLOCK_UNIT, 1) * BLOCK_UNIT
    if not isinstance(extent, int):
        return replace(schedule, block=block, min_tasks=_LEAST_TASKS)
    if size <= target.l1_bytes and block < extent < _FEW_BLOCKS * block:  # leave no sliver
        block = -(-extent // round(extent / block))
    return replace(schedule, block=max(1, min(known_count(extents) // _LEAST_TASKS, block, extent)))


def _large(target: Target) -> int:
    """Bytes of a block in the second-level cache."""
    return target.cached_bytes * 9 // 8


def known_count(extents: Sequence[Dim]) -> int:
    """Dynamic extents count as 1."""
    return int(integers.product(n for n in extents if isinstance(n, int)))


def even_height(rows: int, most: int) -> int:
    """That shares the rows out evenly among the fewest tiles."""
    return -(-rows // -(-rows // most)) if rows else most
