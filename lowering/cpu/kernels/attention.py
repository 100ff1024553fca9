"""Attention as a group of nests."""

from collections.abc import Sequence
from dataclasses import replace

from lowerline.lowering.builder import Expr, Tensor
from lowerline.lowering.cpu.kernels.groups import Group
from lowerline.lowering.cpu.kernels.signature import Parameter
from lowerline.lowering.expr import traversal
from lowerline.lowering.expr.attention import Attention
from lowerline.lowering.expr.nodes import Var, index_for
from lowerline.lowering.rewriting.nest import Nest


def attention_steps(nest: Nest) -> Group | None:
    """The scores, each step of their softmax, and the nest itself as a product with the values.

    Each step writes a new buffer, or over the last one that has an element for each key.
    """
    if not (found := traversal.find(nest.value, Attention)):
        return None
    (total,), nests, by_key = found, [], {}

    def define(axes: Sequence[Var], element: Expr) -> Tensor:
        shape = [axis.extent for axis in axes]
        target = Parameter(nest.target.builder, element.dtype, shape, False)
        if total.loops[0] in set(axes):
            target = by_key.setdefault(element.dtype, target)
        nests.append(Nest(axes, target, [*map(index_for, axes)], element).in_memory_order())
        return target

    value = traversal.replace(nest.value, {total: total.expanded(nest.loops, define)})
    nests.append(replace(nest, value=value))
    return Group(nests, [total.rows(nest.loops)] * len(nests))
