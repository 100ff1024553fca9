"""The builder that all rules and passes write IR with. See docs/extending.md."""

from lowerline.lowering.builder.builder import Builder
from lowerline.lowering.builder.tensor import Tensor
from lowerline.lowering.expr import Dim, Expr

__all__ = ["Builder", "Dim", "Expr", "Tensor"]
