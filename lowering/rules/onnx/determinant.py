"""Determinants and inverses."""

from lowerline.lowering.builder import Builder, Tensor
from lowerline.lowering.rules.common.elimination import signed_pivots, solved, squares
from lowerline.lowering.rules.registry import rule


@rule("Det")
def det(b: Builder, x: Tensor) -> Tensor:
    total = b.reduce("mul", signed_pivots(b, squares(b, x)), 1)
    return b.view(total.cast(x.dtype), x.shape[:-2])


@rule("Inverse", domain="com.microsoft")
def inverse(b: Builder, x: Tensor) -> Tensor:
    return b.view(solved(b, squares(b, x))[0].cast(x.dtype), x.shape)
