"""Packs a contraction's panels: each as wide as a tile, in the order in which the tile reads it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from lowerline.lowering.builder import Expr
from lowerline.lowering.cpu.kernels.products import Product
from lowerline.lowering.cpu.steps.constants import Derived
from lowerline.lowering.cpu.steps.copies import Define
from lowerline.lowering.expr.nodes import TRUE, Var, index_for
from lowerline.lowering.expr.tensor import Load, masked
from lowerline.lowering.expr.traversal import substitute


@dataclass(frozen=True)
class Panels:
    define: Define
    product: Product
    width: int

    def packed(self, element: Expr, depth: Sequence[Var], *inner: Var) -> Expr:
        """The `inner` loops run within one column."""
        column, width = self.product.column, self.width
        if column not in element.leaves and not inner:
            return element
        batch, depth = (
            [k for k in each if k in element.leaves] for each in (self.product.batch, depth)
        )
        number, offset = Var((column.extent + width - 1) // width), Var(width)
        at = index_for(number) * width + offset
        if column.extent % width == 0:
            element = substitute(element, {column: at})
        elif isinstance(element, Load) and (padded := _padded(element, column, width)) is not None:
            element = substitute(padded, {column: at})
        else:
            element = masked(substitute(element, {column: at}), at < column.extent)
        panels = self.define([*batch, number, *depth, offset, *inner], element, "pack")
        return panels.load([*batch, column // width, *depth, column % width, *inner])


def _padded(load: Load, column: Var, width: int) -> Expr | None:
    """The same load from a constant with whole panels. A mask would cost a second copy of it."""
    x, axes = load.tensor, [k for k, i in enumerate(load.indices) if column in i.leaves]
    if not x.is_constant or not isinstance(count := column.extent, int) or load.mask is not TRUE:
        return None
    if len(axes) != 1 or load.indices[axes[0]] is not column:
        return None
    margins = [(0, -count % width * (k in axes)) for k in range(x.rank)]
    shape = [int(size) + after for size, (_, after) in zip(x.shape, margins)]
    return Derived(x.builder, x.dtype, shape, [x], lambda w: np.pad(w, margins)).load(load.indices)
