"""Gives a matrix product back the axes that were collapsed to make it a named op.

    expand_shape(batch_matmul(collapse_shape(%q), collapse_shape(%k)))   ->   generic ins(%q, %k)

Otherwise neither its producers nor its consumers could fuse with it, as attention's have to.
"""

from collections.abc import Sequence

from xdsl.dialects import func, linalg, tensor
from xdsl.dialects.builtin import LocationAttr
from xdsl.dialects.linalg.attrs import IteratorTypeAttr
from xdsl.ir import SSAValue

from lowerline.dialects.source import SourceOp
from lowerline.lowering.builder import Dim, Expr, Tensor
from lowerline.lowering.expr import integers
from lowerline.lowering.expr.nodes import Var, index_for
from lowerline.lowering.expr.reductions import Contraction
from lowerline.lowering.expr.tensor import Load, map_loads
from lowerline.lowering.expr.traversal import find
from lowerline.lowering.rewriting.rebuilder import Rebuilder


def _is_between_reshapes(value: SSAValue) -> bool:
    op, users = value.owner, [x.operation for x in value.uses if x.operation.name != "tensor.dim"]
    return (
        isinstance(op, linalg.ops.GenericOp)
        and IteratorTypeAttr.reduction() in op.iterator_types.data
        and any(isinstance(x.owner, tensor.ReshapeOp) for x in op.inputs)
        and [(type(x), x.parent) for x in users] == [(tensor.ReshapeOp, op.parent)]
    )


def _is_plain(element: Expr) -> bool:
    return not any(index.args for load in find(element, Load) for index in load.indices)


class _Expander(Rebuilder):
    def __init__(self, function: func.FuncOp) -> None:
        super().__init__(function)
        self.products: dict[Tensor, LocationAttr] = {}
        self.sources: dict[Tensor, Tensor] = {}
        """What each reshape is of, which may be another."""

    def tensor(self, old: SSAValue, axes: Sequence[Var], body: Expr) -> Tensor:
        if not isinstance(body, Contraction) or not _is_between_reshapes(old):
            return super().tensor(old, axes, body)
        self.products[product := self.lazy(axes, body)] = self.b.location
        return product

    def reshape(self, old: SSAValue, x: Tensor, shape: Sequence[Dim]) -> Tensor:
        if x in self.products:
            axes = [Var(size) for size in shape]
            position = integers.linearize(map(index_for, axes), shape)
            collapsed = x.load(integers.delinearize(position, x.shape))
            body = map_loads(collapsed, self._in_source)
            if body is not collapsed and _is_plain(body):
                self.b.location = self.products[x]
                return self.b.define(axes, body)
        if (made := self.b.view(x, shape)) is not x:
            self.sources[made] = x
        return made

    def _in_source(self, load: Load) -> Expr:
        if (source := self.sources.get(load.tensor)) is None:
            return load
        element = source.load(integers.delinearize(load.position, source.shape), load.mask)
        return element if _is_plain(element) else load


def expand_products(function: func.FuncOp) -> None:
    """For a function that is normalized, and so has no named ops."""
    ops = list(function.walk())
    is_lowered = not any(isinstance(op, SourceOp) for op in ops)
    if is_lowered and any(_is_between_reshapes(x) for op in ops for x in op.results):
        _Expander(function).run()
