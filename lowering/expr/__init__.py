"""Formulas and index algebra."""

import lowerline.lowering.expr.scalars  # noqa: F401  (it gives the operators their meaning)
from lowerline.lowering.expr.nodes import Dim, Expr

__all__ = ["Dim", "Expr"]
