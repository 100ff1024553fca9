"""Loop nests over flat buffers: the form that schedules work on."""

from collections.abc import Sequence
from dataclasses import dataclass

from lowerline.lowering.builder import Expr, Tensor
from lowerline.lowering.expr import integers, scalars
from lowerline.lowering.expr.integers import Polynomial
from lowerline.lowering.expr.nodes import TRUE, Var
from lowerline.lowering.expr.reductions import Reduce
from lowerline.lowering.expr.traversal import substitute_all, walk


@dataclass(frozen=True)
class Nest:
    """`target[position] = value` for each point of `loops`, outermost first. All loads are flat."""

    loops: Sequence[Var]
    target: Tensor
    position: Expr
    value: Expr
    mask: Expr = TRUE


def coalesced(loops: Sequence[Var], parts: Sequence[Expr]) -> tuple[list[Expr], list[Expr]]:
    """Merge neighbouring loops wherever `parts` use them only as one position."""
    loops, parts = list(loops), list(parts)
    for k in reversed(range(len(loops) - 1)):
        outer, inner = loops[k : k + 2]
        if _move_together(outer, inner, parts):
            both = Var(outer.extent * inner.extent)
            parts = substitute_all(parts, {outer: 0, inner: both})
            loops[k : k + 2] = [both]
    return loops, parts


def _move_together(outer: Expr, inner: Expr, parts: Sequence[Expr]) -> bool:
    pair = (outer, inner)
    for part in walk(parts):
        if isinstance(part, Polynomial):
            step = integers.coefficient(part, inner)[0]
            if integers.coefficient(part, outer)[0] != step * inner.extent:
                return False
            if not step.leaves.isdisjoint(pair):
                return False
        elif any(arg is loop for arg in part.args for loop in pair):
            return False
    return not any(part is loop for part in parts for loop in pair)


def cost(x: Expr) -> Expr:
    """Roughly how many operations one element takes."""
    total = scalars.literal(
        sum(1 for part in walk([x]) if part.has_loads and not isinstance(part, Reduce))
    )
    for part in walk([x]):
        if isinstance(part, Reduce):
            total = total + integers.product(loop.extent for loop in part.loops)
    return total + 1
