"""Gives the softmax of a group the exponential that needs no positive arguments."""

from collections.abc import Sequence
from dataclasses import replace

from lowerline.lowering.builder import Expr
from lowerline.lowering.cpu.vector.approximations import decay
from lowerline.lowering.expr import traversal
from lowerline.lowering.expr.nodes import TRUE, Var
from lowerline.lowering.expr.opcodes import Op
from lowerline.lowering.expr.reductions import Reduce
from lowerline.lowering.expr.tensor import Load
from lowerline.lowering.rewriting.nest import Nest
from lowerline.support.dtypes import F32


def with_decays(nest: Nest, earlier: Sequence[Nest]) -> Nest:
    """In a group, no nest writes what an earlier one has read or written."""
    maxima = [*filter(_is_maximum, earlier)]
    decays = {
        x: decay(x.args[0])
        for x in (traversal.walk([nest.value], traversal.HAS_LOADS) if maxima else ())
        if x.op is Op.EXP and x.dtype == F32 and x.args[0].op is Op.SUB
        if any(_is_at_most(x.args[0].args[0], x.args[0].args[1], maximum) for maximum in maxima)
    }
    return replace(nest, value=traversal.replace(nest.value, decays))


def _is_maximum(nest: Nest) -> bool:
    total = nest.value
    is_plain = type(total) is Reduce and total.combiner is Op.MAX and len(total.loops) == 1
    return is_plain and nest.target.root not in {x.root for x in nest.sources}


def _is_at_most(x: Expr, top: Expr, maximum: Nest) -> bool:
    """Whether `top` is an element of the nest, and `x` is one of that element's terms."""
    total, at = maximum.value, {}
    if not isinstance(top, Load) or top.tensor is not maximum.target or top.mask is not TRUE:
        return False
    for written, read, size in zip(maximum.indices, top.indices, top.tensor.shape):
        if isinstance(written, Var) and written.extent == size:
            at[written] = read
        elif size != 1:
            return False
    assert isinstance(total, Reduce)
    (loop,) = total.loops
    alike = (k for k in x.leaves if isinstance(k, Var) and k.extent == loop.extent)
    return any(traversal.substitute(total.term, at | {loop: k}) is x for k in alike)
