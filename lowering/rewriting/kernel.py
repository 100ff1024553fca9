"""A loop nest on memrefs, as a formula."""

from collections.abc import Sequence
from dataclasses import dataclass

from lowerline.lowering.builder import Expr, Tensor
from lowerline.lowering.expr.nodes import TRUE, Var
from lowerline.lowering.expr.tensor import Load
from lowerline.lowering.expr.traversal import conjunction, conjuncts, find


@dataclass(frozen=True)
class Kernel:
    """`target[indices] = value` for each point of the vars `loops`, in any order."""

    loops: Sequence[Var]
    target: Tensor
    indices: Sequence[Expr]
    value: Expr
    mask: Expr = TRUE
    """Where it is false, nothing is stored."""

    @property
    def sources(self) -> list[Tensor]:
        return [load.tensor for load in (*find(self.value, Load), *find(self.mask, Load))]

    @property
    def is_needed(self) -> Expr:
        """The part of the mask that is the same for all elements."""
        return conjunction(
            x for x in conjuncts(self.mask) if not x.has_loads and x.leaves.isdisjoint(self.loops)
        )
