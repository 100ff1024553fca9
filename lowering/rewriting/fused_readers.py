"""What `ll.contraction`, `ll.reduction` and `ll.attention` mean in the builder's terms.

A pass that does not keep them writes these formulas as generics or loops: that is their expansion.
"""

from collections.abc import Sequence
from typing import Any

from lowerline.dialects import fused
from lowerline.dialects.affine import evaluate_affine
from lowerline.dialects.aliases import buffers_in
from lowerline.lowering.builder import Expr, Tensor
from lowerline.lowering.expr import scalars
from lowerline.lowering.expr.attention import attention, placeholder
from lowerline.lowering.expr.nodes import Var, index_for
from lowerline.lowering.expr.opcodes import Op
from lowerline.lowering.expr.reductions import contraction, reduce
from lowerline.lowering.expr.tensor import Load
from lowerline.lowering.expr.traversal import find
from lowerline.lowering.rewriting.rebuilder import Rebuilder, reads
from lowerline.support.dtypes import BOOL


@reads(fused.ContractionOp, fused.ReductionOp, fused.AttentionOp)
def _fused(r: Rebuilder, op: fused.FusedOp, operands: Sequence[Any]) -> Sequence[Any]:
    output, regions, temporaries = operands[-1], op.blocks(), []
    axes = [Var(size) for size in output.shape]
    loops = [Var(n if isinstance(n, int) else r[n]) for n in op.reduced_extents()]
    indices = r.indices[op] = [*map(index_for, (*axes, *loops))]

    def region(*given: Expr) -> list[Expr]:
        """What the next one yields."""
        block, mapped = next(regions)
        elements = [
            r[x].load([scalars.literal(evaluate_affine(i, indices)) for i in map.data.results])
            for x, map in mapped
        ]
        with r.reading(formula=True):
            return r.block(block, [*given, *elements])

    def define(axes: Sequence[Var], element: Expr) -> Tensor:
        if op.results:
            return r.b.define(axes, element)
        temporaries.append(r.staged(axes, element))
        return temporaries[-1]

    if isinstance(op, fused.ReductionOp):
        totals = [reduce(Op(how.data), loops, x) for how, x in zip(op.combiners, region())]
    elif isinstance(op, fused.ContractionOp):
        totals = [contraction(loops, *region(), *region())]
    else:
        (query,), (key,) = region(), region()
        (score,) = region(placeholder(key.dtype))
        (weight,) = region(placeholder(score.dtype), placeholder(BOOL))
        total = attention(loops, query, key, score, weight, *region())
        totals = [total if r.b.fuses else total.expanded(axes, define)]
    (element,) = region(*totals)
    if op.results:
        return [r.tensor(op.results[0], axes, element)]
    if _reads_other_outputs(r, op, output.load(indices[: len(axes)]), element):
        element = define(axes, element).load(indices[: len(axes)])
    r.assign(axes, output, indices[: len(axes)], element)
    for x in temporaries:
        r.free(x)
    return []


def _reads_other_outputs(r: Rebuilder, op: fused.FusedOp, own: Expr, element: Expr) -> bool:
    """Whether an element may need another that is overwritten before."""
    others = (x for x in buffers_in(op) if x is not op.output)
    return any(r.aliases.may_alias(x, op.output) for x in others) or any(
        isinstance(own, Load) and x.tensor is own.tensor and x is not own
        for x in find(element, Load)
    )
