"""A loop nest on memrefs, as a formula."""

from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.dialects import scf

from lowerline.lowering.builder import Dim, Expr, Tensor
from lowerline.lowering.builder.emitter import Emitter
from lowerline.lowering.expr import integers
from lowerline.lowering.expr.nodes import TRUE, Var
from lowerline.lowering.expr.tensor import Load
from lowerline.lowering.expr.traversal import find


@dataclass(frozen=True, eq=False)
class Nest:
    """`target[indices] = value` for each point of `loops`, in any order."""

    loops: Sequence[Var]
    target: Tensor
    indices: Sequence[Expr]
    value: Expr
    mask: Expr = TRUE
    """Where it is false, nothing is stored."""

    @property
    def position(self) -> Expr:
        """In the target, in row-major order."""
        if len(self.indices) == 1:
            return self.indices[0]
        return integers.linearize(self.indices, self.target.shape)

    @property
    def size(self) -> Dim:
        return integers.product(loop.extent for loop in self.loops)

    @property
    def sources(self) -> list[Tensor]:
        return [load.tensor for load in (*find(self.value, Load), *find(self.mask, Load))]

    def in_memory_order(self) -> "Nest":
        """With the loops in the order of the target's axes, and none that runs only once."""
        order = {x: k for k, index in enumerate(self.indices) for x in index.leaves}
        loops = sorted((x for x in self.loops if x.extent != 1), key=lambda x: order.get(x, -1))
        return Nest(loops, self.target, self.indices, self.value, self.mask)

    def write(self, b: Emitter) -> None:
        """As an `scf.parallel`."""
        for source in self.sources:
            _ = source.value
        with b.parallel([loop for loop in self.loops if loop.extent != 1] or [Var(1)]):
            b.store(self.target, self.indices, self.value)
            b.create(scf.ReduceOp)
