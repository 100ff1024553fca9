"""Reading the indexing maps of `linalg.generic`."""

import operator
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from xdsl.dialects.linalg.abstract_ops import LinalgStructuredOperation
from xdsl.ir.affine import (
    AffineBinaryOpExpr,
    AffineBinaryOpKind,
    AffineConstantExpr,
    AffineDimExpr,
    AffineExpr,
    AffineSymExpr,
)

from lowerline.support.errors import ModelError

_Size = TypeVar("_Size")
_Binary = Callable[[Any, Any], Any]


def evaluate_affine(
    expr: AffineExpr,
    indices: Sequence[Any],
    add: _Binary = operator.add,
    multiply: _Binary = operator.mul,
    dividend: Callable[[Any], Any] = lambda index: index,
    symbols: Sequence[Any] = (),
) -> Any:
    if isinstance(expr, AffineDimExpr):
        return indices[expr.position]
    if isinstance(expr, AffineConstantExpr):
        return expr.value
    if isinstance(expr, AffineSymExpr) and symbols:
        return symbols[expr.position]
    if not isinstance(expr, AffineBinaryOpExpr):
        raise ModelError("indexing maps cannot have symbols")
    sides = (expr.lhs, expr.rhs)
    a, b = (evaluate_affine(x, indices, add, multiply, dividend, symbols) for x in sides)
    match expr.kind:
        case AffineBinaryOpKind.Add:
            return add(a, b)
        case AffineBinaryOpKind.Mul:
            return multiply(a, b)
        case AffineBinaryOpKind.Mod:
            return dividend(a) % b
        case AffineBinaryOpKind.FloorDiv:
            return dividend(a) // b
        case AffineBinaryOpKind.CeilDiv:
            return (dividend(a) + b - 1) // b


def loop_sizes(op: LinalgStructuredOperation, shapes: Sequence[Sequence[_Size]]) -> list[_Size]:
    """The size of each loop: that of the last operand axis which the loop alone indexes."""
    sizes = {
        expr.position: size
        for map, shape in zip(op.get_indexing_maps(), shapes)
        for expr, size in zip(map.data.results, shape)
        if isinstance(expr, AffineDimExpr)
    }
    if len(sizes) < len(op.get_iterator_types()):
        raise ModelError("the operands of a linalg.generic must give each loop a size")
    return [sizes[loop] for loop in range(len(sizes))]
