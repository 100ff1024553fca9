"""Formulas and index algebra."""

# `scalars` comes first: the operators of expressions call back into it.
from lowerline.lowering.expr import scalars  # noqa: F401, I001
from lowerline.lowering.expr.nodes import Dim, Expr

__all__ = ["Dim", "Expr"]
