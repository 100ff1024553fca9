"""Writes a function anew, with upstream's named op for each formula that has one."""

import re
from collections.abc import Sequence

from xdsl.dialects import func
from xdsl.dialects.builtin import AffineMapAttr, ArrayAttr
from xdsl.dialects.linalg.ops import GenericOp
from xdsl.ir import Block
from xdsl.ir.affine import AffineConstantExpr, AffineDimExpr, AffineMap

from lowerline.dialects import signature
from lowerline.dialects.upstream.named import NamedOp
from lowerline.lowering.builder import Builder, Dim, Expr, Tensor
from lowerline.lowering.expr.nodes import Var
from lowerline.lowering.rewriting.rebuilder import Rebuilder
from lowerline.lowering.upstream import named_reductions, named_views
from lowerline.support.locations import origins
from lowerline.support.types import shape_of
from lowerline.support.xdsl_fixes import hint

_WRITERS = (
    *(named_views.filled, named_views.rearranged, named_views.padded, named_views.sliced),
    *(named_reductions.convolved, named_reductions.pooled, named_reductions.multiplied),
)
_HINTS = {
    "linalg.broadcast": "broadcasted",
    "linalg.transpose": "transposed",
    "tensor.collapse_shape": "collapsed",
    "tensor.expand_shape": "expanded",
    "tensor.extract_slice": "slice",
    "tensor.pad": "padded",
}


class _NamingBuilder(Builder):
    def _written(self, axes: Sequence[Var], body: Expr, is_folded: bool = False) -> Tensor:
        is_empty = any(axis.extent == 0 for axis in axes)
        for write in () if is_folded or is_empty else _WRITERS:
            if (made := write(self, axes, body)) is not None:
                return made
        return super()._written(axes, body, is_folded)

    def view(self, x: Tensor, shape: Sequence[Dim]) -> Tensor:
        """Reshapes do not merge, so that each stays beside the product that it serves."""
        shape = (made := super().view(x, shape)).shape
        groups = named_views.reassociation(x.shape, shape)
        if made is x or made.base is None or groups is None:
            return made
        return Tensor(self, x.dtype, shape, lambda: named_views.reshaped(self, x, shape, groups))


def name_ops(function: func.FuncOp) -> None:
    """For a function on tensors."""
    rebuilder = Rebuilder(function)
    rebuilder.b = _NamingBuilder(Block())
    rebuilder.run()
    for op in function.walk():
        if isinstance(op, GenericOp):
            _index_unit_axes(op)
    _name_values(function)


def _index_unit_axes(op: GenericOp) -> None:
    """A formula has 0 for the index of a batch of one, where a reader expects the loop."""
    units = [size == 1 for size in shape_of(op.outputs[0].type)]
    maps = []
    for x, map in zip(op.operands, (attribute.data for attribute in op.indexing_maps)):
        results, used = list(map.results), map.used_dims()
        for axis, size in enumerate(shape_of(x.type)):
            loop = axis + max(0, len(units) - len(results))
            if size == 1 and any(units[loop : loop + 1]) and loop not in used:
                if results[axis] == AffineConstantExpr(0):
                    results[axis] = AffineDimExpr(loop)
        maps.append(AffineMapAttr(AffineMap(map.num_dims, 0, tuple(results))))
    op.indexing_maps = ArrayAttr(maps)


def _name_values(function: func.FuncOp) -> None:
    """The steps within a node have no tensor's name, so they take the node's, or their op's."""
    outputs = set(signature.returned(function))  # in hand-written IR, they name the ports
    taken = {x.name_hint for op in function.walk() for x in op.results}
    for op in function.walk():
        if op.results and not (x := op.results[0]).name_hint and x not in outputs:
            if isinstance(op, NamedOp):
                for node, _ in origins(op)[:1]:
                    hint(x, node)
                if not x.name_hint or x.name_hint in taken:
                    x.name_hint = re.sub(r"^linalg\.|_(\dd|n).*", "", op.name)  # conv, matmul
            else:
                x.name_hint = _HINTS.get(op.name)
