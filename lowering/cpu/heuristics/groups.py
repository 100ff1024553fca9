"""Which nests are worth running as a group."""

from collections.abc import Container, Mapping, Sequence
from itertools import takewhile

from lowerline.dialects.schedule import Schedule, Strategy
from lowerline.lowering.builder import Tensor
from lowerline.lowering.cpu.heuristics.blocks import blocking, known_count
from lowerline.lowering.cpu.heuristics.tiles import stages_panels
from lowerline.lowering.cpu.heuristics.winograd import best_tiling
from lowerline.lowering.cpu.kernels.groups import Group, groups_of
from lowerline.lowering.cpu.kernels.products import Product
from lowerline.lowering.expr import integers
from lowerline.lowering.expr.attention import Attention
from lowerline.lowering.expr.nodes import as_dim
from lowerline.lowering.expr.reductions import Iteration
from lowerline.lowering.expr.tensor import Load
from lowerline.lowering.expr.traversal import find
from lowerline.lowering.rewriting.nest import Nest
from lowerline.support.target import Target


def group_length(nests: Sequence[Nest], lifetimes: Mapping[Tensor, int], target: Target) -> int:
    """How many of the first nests go into one kernel.

    `lifetimes` has, for each target that could be a temporary, how many nests there are up to its
    last reader.
    """
    longest = _longest_group(nests, lifetimes, target)
    length = len(longest.nests) if longest else 1
    if length > 1 and _bytes(nests[length - 1].target) > _bytes(nests[length - 2].target):
        later = {x: n - length + 1 for x, n in lifetimes.items()}
        following = _longest_group(nests[length - 1 :], later, target)
        if following and following.windows:  # the smaller tensor is the one to pass through memory
            return group_length(nests[: length - 1], lifetimes, target)
    return length


def _longest_group(
    nests: Sequence[Nest], lifetimes: Mapping[Tensor, int], target: Target
) -> Group | None:
    def may_grow(group: Group) -> bool:
        ends = group.nests if len(group.nests) == 2 else group.nests[-1:]
        most = target.cached_bytes * 5 // 4  # beside a block's rows
        if known_count(group.extents) == 1:  # there may be one row, whose product threads can share
            most = 2 * target.l1_bytes
        is_light = _weight_bytes(group) <= most
        return is_light and not any(_is_group_itself(nest, target) for nest in ends)

    for group in reversed(list(takewhile(may_grow, groups_of(nests)))):
        temporaries = {x for x, n in lifetimes.items() if n <= len(group.nests)}
        if schedule := group_schedule(group, temporaries, target):
            return group.outermost(schedule.rows)
    return None


def group_schedule(group: Group, temporaries: Container[Tensor], target: Target) -> Schedule | None:
    levels = [group.outermost(depth + 1) for depth in range(len(group.rows[0]))]
    if levels[-1].windows and not _windows_pay(levels[-1], temporaries, target):
        levels.pop()
    sizes, shared = [as_dim(x.row_bytes()) for x in levels], [*map(shared_bytes, levels)]
    return blocking(Schedule(Strategy.GROUP), group.extents[: len(levels)], sizes, shared, target)


def _windows_pay(group: Group, temporaries: Container[Tensor], target: Target) -> bool:
    """One window does, on a tensor too large for the cache. Each further one widens the halo."""
    is_large = any(_bytes(x) > 2 * target.cached_bytes for x in group.windows)
    is_single = len({group.window(x) for x in group.windows}) == 1
    return is_large and is_single and group.has_room_for_windows(temporaries)


def shared_bytes(group: Group) -> int:
    """Of all that every block reads anew; dynamic sizes count as 1."""
    total = _weight_bytes(group)
    for nest, own in zip(group.nests, group.rows):
        for load in find(nest.value, Load):
            if own[-1] not in load.leaves and not load.tensor.is_constant:
                pairs = zip(load.indices, load.tensor.shape)
                whole = (n for i, n in pairs if isinstance(n, int) and i.leaves.isdisjoint(own))
                total += int(integers.product(whole)) * load.dtype.itemsize
    return total


def _bytes(x: Tensor) -> int:
    return known_count(x.shape) * x.dtype.itemsize


def _weight_bytes(group: Group) -> int:
    """Lookup tables do not count."""
    loads = (load for nest in group.nests for load in find(nest.value, Load))
    tensors = {x.tensor for x in loads if not any(index.has_loads for index in x.args)}
    return sum(int(x.size) * x.dtype.itemsize for x in tensors if x.is_constant)


def _is_group_itself(nest: Nest, target: Target) -> bool:
    """Walks block their rows by their tables, and split even one row over threads.

    Each block of rows would decode staged panels again.
    """
    product = Product.of(nest)
    has_blocks = find(nest.value, Attention) or find(nest.value, Iteration)
    is_special = product and (best_tiling(product, target) or stages_panels(product, target))
    return bool(has_blocks or is_special)
