"""The builder that all rules and passes write IR with. See docs/extending.md."""

from lowerline.lowering.builder.builder import Builder
from lowerline.lowering.expr import Dim, Expr
from lowerline.lowering.expr.tensor import Tensor

__all__ = ["Builder", "Dim", "Expr", "Tensor"]
