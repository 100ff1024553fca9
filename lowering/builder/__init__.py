"""The builder that all rules and passes write IR with. See docs/extending.md."""

# `scalars` comes first: the operators of expressions call back into it.
from lowerline.lowering.builder import scalars  # noqa: F401, I001
from lowerline.lowering.builder.builder import Builder
from lowerline.lowering.builder.expr import Dim, Expr
from lowerline.lowering.builder.tensor import Tensor

__all__ = ["Builder", "Dim", "Expr", "Tensor"]
