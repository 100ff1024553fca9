"""How the loads of a formula move with its loops."""

from collections.abc import Sequence

from lowerline.lowering.expr import integers
from lowerline.lowering.expr.nodes import Expr, Var, as_index
from lowerline.lowering.expr.tensor import Load


def load_stride(load: Load, loop: Expr) -> int:
    """How far a step of the loop moves the load, for ordering: dynamic sizes count as large.

    It is -1 if the steps are uneven.
    """
    step = integers.stride(load.position, loop)
    return -1 if step is None else max(as_index(step).high, -as_index(step).low)


def is_linear(load: Load, loops: Sequence[Var]) -> bool:
    return all(integers.stride(i, loop) is not None for i in load.indices for loop in loops)


def is_in_bounds(load: Load) -> bool:
    """Whether that is certain from its indices alone, with no mask or check."""
    pairs = zip(load.indices, load.tensor.shape)
    return all(i.low >= 0 and integers.at_most(i, as_index(size), 1) for i, size in pairs)


def is_one_to_one(load: Load, loops: Sequence[Var]) -> bool:
    """Whether the loops that move the load never lead to one element twice, as windows do."""
    if any(index.has_loads for index in load.indices) or not is_linear(load, loops):
        return False
    for index in load.indices:
        moving = [loop for loop in loops if loop in index.leaves]
        moving.sort(key=lambda loop: abs(as_index(integers.stride(index, loop)).high))
        for inner, outer in zip(moving, moving[1:]):
            if as_index(integers.stride(index, inner)) * inner.extent != integers.stride(
                index, outer
            ):
                return False
    return True
