"""The passes that are little more than reading a function and writing it again."""

from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue

from lowerline.dialects import signature
from lowerline.dialects.schedule import KERNEL
from lowerline.lowering.builder.core import is_constant_formula
from lowerline.lowering.expr.nodes import Expr, Var
from lowerline.lowering.expr.operands import is_weights
from lowerline.lowering.expr.reductions import Contraction
from lowerline.lowering.expr.tensor import Load, Tensor
from lowerline.lowering.expr.traversal import find, replace
from lowerline.lowering.rewriting.rebuilder import Rebuilder, RebuildPass


class _Folder(Rebuilder):
    def tensor(self, old: SSAValue, axes: Sequence[Var], body: Expr) -> Tensor:
        for total in find(body, Contraction):
            factors = [self._folded([*axes, *total.loops], x) for x in total.args]
            body = replace(body, {total: total.rebuilt(factors)})
        return self.b.define(axes, body)

    def _folded(self, loops: Sequence[Var], factor: Expr) -> Expr:
        axes = [loop for loop in loops if loop in factor.leaves]
        if isinstance(factor, Load) or factor.dtype.kind != "f" or not is_weights(factor):
            return factor
        return (
            self.b.folded(axes, factor).load(axes) if is_constant_formula(axes, factor) else factor
        )


@dataclass(frozen=True)
class Fold(RebuildPass):
    """Compute what depends on constants alone, and turn arithmetic on shapes into indices.

    %a = ll.constant [1.0, 2.0]
    %b = linalg.generic ins(%a) { negf }   ->   %b = ll.constant [-1.0, -2.0]

    Other passes leave narrow weights for a contraction to decode. This one widens them, and writes
    contractions and the like as generics.
    """

    name = "fold"

    def rebuilder(self, function: func.FuncOp) -> Rebuilder:
        return _Folder(function)


@dataclass(frozen=True)
class LinalgToLoops(RebuildPass):
    """Turn linalg ops on memrefs into parallel loops, with an inner loop for each reduction.

    linalg.generic ins(%x) outs(%y) { negf }   ->   scf.parallel (%i) { load; negf; store }

    At the kernels stage it inlines the kernels, and so leads back to the loops stage.
    """

    name = "linalg-to-loops"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        super().apply(ctx, op)
        if op.attributes.pop(signature.STAGE, None) is not None:
            del op.attributes[signature.TARGET]
            for kernel in [x for x in op.ops if KERNEL in x.attributes]:
                op.body.block.erase_op(kernel)
