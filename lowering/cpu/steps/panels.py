"""Packs a contraction's panels: each as wide as a tile, in the order in which the tile reads it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from operator import or_

import numpy as np

from lowerline.lowering.builder import Expr
from lowerline.lowering.cpu.kernels.products import Product
from lowerline.lowering.cpu.kernels.splitting import smallest_division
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
        element, depth, places = _without_repeats(element, depth)
        number, offset = Var((column.extent + width - 1) // width), Var(width)
        at = index_for(number) * width + offset
        if column.extent % width == 0:
            element = substitute(element, {column: at})
        elif isinstance(element, Load) and (padded := _padded(element, column, width)) is not None:
            element = substitute(padded, {column: at})
        else:
            element = masked(substitute(element, {column: at}), at < column.extent)
        panels = self.define([*batch, number, *depth, offset, *inner], element, "pack")
        return panels.load([*batch, column // width, *places, column % width, *inner])


def _without_repeats(x: Expr, loops: Sequence[Var]) -> tuple[Expr, list[Var], list[Expr]]:
    """A loop that `x` only divides, as a block's scale does, gives way to one over the blocks."""
    axes, places = list(loops), list[Expr](loops)
    for k, loop in enumerate(loops):
        if (found := smallest_division([loop], x)) and not found[2]:
            size = found[1]
            block, rest = Var((loop.extent + size - 1) // size), Var(size)
            if rest not in (each := substitute(x, {loop: index_for(block) * size + rest})).leaves:
                x, axes[k], places[k] = each, block, loop // size
    return x, axes, places


def joined(codes: Sequence[Expr]) -> Expr:
    """One byte with a field for each of these small numbers, the first lowest."""
    return reduce(or_, (code << k * 8 // len(codes) for k, code in enumerate(codes)))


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
