"""A loop nest on memrefs, as a formula."""

from collections.abc import Sequence
from dataclasses import dataclass

from lowerline.lowering.builder import Expr, Tensor
from lowerline.lowering.expr.nodes import TRUE, conjunction, conjuncts, find


@dataclass(frozen=True)
class Kernel:
    """`target[indices] = value` for each point of the vars `loops`, in any order."""

    loops: Sequence[Expr]
    target: Tensor
    indices: Sequence[Expr]
    value: Expr
    mask: Expr = TRUE
    """Where it is false, nothing is stored."""

    @property
    def sources(self) -> list[Tensor]:
        return [load.payload for load in (*find(self.value, "load"), *find(self.mask, "load"))]

    @property
    def is_needed(self) -> Expr:
        """The part of the mask that is the same for all elements."""
        return conjunction(
            x for x in conjuncts(self.mask) if not x.loads and x.leaves.isdisjoint(self.loops)
        )
