"""Which nests are worth running as a group."""

from collections.abc import Sequence
from itertools import takewhile

from lowerline.dialects.schedule import Schedule, Strategy
from lowerline.lowering.cpu.heuristics.blocks import blocking, most_shared_bytes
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


def group_length(nests: Sequence[Nest], target: Target) -> int:
    """How many of the first nests go into one kernel."""

    def may_grow(group: Group) -> bool:
        ends = group.nests if len(group.nests) == 2 else group.nests[-1:]
        is_light = _weight_bytes(group) <= most_shared_bytes(target)
        return is_light and not any(_is_group_itself(nest, target) for nest in ends)

    groups = list(takewhile(may_grow, groups_of(nests)))
    return next((len(x.nests) for x in reversed(groups) if group_schedule(x, target)), 1)


def group_schedule(group: Group, target: Target) -> Schedule | None:
    levels = [group.outermost(depth + 1) for depth in range(len(group.rows[0]))]
    sizes, shared = [as_dim(x.row_bytes()) for x in levels], [*map(shared_bytes, levels)]
    return blocking(Schedule(Strategy.GROUP), group.extents, sizes, shared, target)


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


def _weight_bytes(group: Group) -> int:
    """Lookup tables do not count."""
    loads = (load for nest in group.nests for load in find(nest.value, Load))
    tensors = {x.tensor for x in loads if not any(index.has_loads for index in x.args)}
    return sum(int(x.size) * x.dtype.itemsize for x in tensors if x.is_constant)


def _is_group_itself(nest: Nest, target: Target) -> bool:
    """Walks block their rows by their tables, and split even one row over threads."""
    product = Product.of(nest)
    has_blocks = find(nest.value, Attention) or find(nest.value, Iteration)
    return bool(has_blocks or (product and best_tiling(product, target.lanes)))
