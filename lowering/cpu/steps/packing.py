"""Lays out operands in the order in which vector code reads them."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from lowerline.dialects.schedule import ByteProducts, Schedule, Strategy
from lowerline.lowering.builder import Expr
from lowerline.lowering.cpu.kernels.flat import by_contiguity
from lowerline.lowering.cpu.kernels.products import WORD, Product
from lowerline.lowering.cpu.kernels.splitting import smallest_division
from lowerline.lowering.cpu.steps.constants import Derived
from lowerline.lowering.cpu.steps.plan import LaunchPlan
from lowerline.lowering.expr import traversal
from lowerline.lowering.expr.access import load_stride
from lowerline.lowering.expr.nodes import TRUE, Var, index_for
from lowerline.lowering.expr.opcodes import Op
from lowerline.lowering.expr.operands import contraction_in, is_weights
from lowerline.lowering.expr.reductions import Reduce, contraction, reduce
from lowerline.lowering.expr.tensor import Load, map_loads, masked
from lowerline.lowering.expr.traversal import find, substitute, substitute_all
from lowerline.lowering.rewriting.nest import Nest
from lowerline.support.dtypes import I8, I32, U8
from lowerline.support.errors import ModelError

_MOST_PAIRED = 64  # two products of such a weight and a byte fit in 16 bits


def packed(plan: LaunchPlan, nest: Nest, schedule: Schedule) -> Nest:
    """Constants are laid out at compile time, and any other operand by a launch of its own."""
    if not schedule.pack:
        return nest
    value, loop = nest.value, _vector_loop(nest, schedule)
    given = set(find(value, Load))  # what is made here is in its best order already
    if schedule.strategy is Strategy.CONTRACTION and (product := Product.of(nest)):
        value = traversal.replace(value, {product.total: _Panels(plan, product, schedule).total()})
    elif schedule.widen and (total := contraction_in(value)) is not None:
        loops = [*nest.loops, *total.loops]
        factors = [_widened(plan, x, loops, loop, schedule.lanes) for x in total.args]
        value = traversal.replace(value, {total: total.rebuilt(factors)})
    if loop is not None:
        value = map_loads(value, lambda x: _transposed(x, loop) if x in given else x)
    return replace(nest, value=value)


def can_pair(weights: np.ndarray) -> bool:
    """Whether the bytes are narrow enough for `dot = paired`, as quantizers make them for AVX2."""
    return bool(weights.min() >= -_MOST_PAIRED and weights.max() <= _MOST_PAIRED)


def _vector_loop(nest: Nest, schedule: Schedule) -> Var | None:
    if schedule.strategy is Strategy.REDUCTION:
        total = find(nest.value, Reduce)[0]
        return by_contiguity(total.loops, total)[-1]
    return nest.loops[-1] if nest.loops else None


def _transposed(load: Load, loop: Var) -> Expr:
    """The same load from a constant with the vectors' axis last, as depthwise weights need."""
    tensor = load.tensor
    if not tensor.is_constant or load_stride(load, loop) <= 1 or loop not in set(load.args):
        return load
    order = sorted(range(tensor.rank), key=lambda k: loop in load.indices[k].leaves)
    shape = [int(tensor.shape[k]) for k in order]
    made = Derived(tensor.builder, tensor.dtype, shape, [tensor], lambda x: x.transpose(order))
    return made.load([load.indices[k] for k in order], load.mask)


def _widened(
    plan: LaunchPlan, factor: Expr, loops: Sequence[Var], last: Var | None, lanes: int
) -> Expr:
    if isinstance(factor, Load) or not is_weights(factor):
        return factor
    axes = sorted((x for x in loops if x in factor.leaves), key=lambda x: x is last)
    return plan.define(axes, factor, lanes, "widen").load(axes)


class _Panels:
    """Panels of a tile's width, each in the order in which the tile reads it."""

    def __init__(self, plan: LaunchPlan, product: Product, schedule: Schedule) -> None:
        self.plan, self.product, self.schedule = plan, product, schedule

    def total(self) -> Expr:
        x, w, depth = self.product.broadcast, self.product.panel, self.product.depth_order()
        if self.schedule.dot:
            x, w = self.product.bytes()
            return self._in_words(x, w, depth)
        if self.schedule.widen:
            return contraction(depth, x, self._packed(w, depth))
        while found := smallest_division(depth, w):  # so that a block's scale is stored once
            loop, divisor, offset = found
            if offset or loop.extent % divisor != 0:
                break
            parts = Var(loop.extent // divisor), Var(divisor)
            x, w = substitute_all([x, w], {loop: index_for(parts[0]) * divisor + parts[1]})
            depth = [k for each in depth for k in (parts if each is loop else [each])]
        return contraction(depth, x, map_loads(w, lambda load: self._packed(load, depth)))

    def _in_words(self, x: Expr, w: Expr, loops: Sequence[Var]) -> Expr:
        """With the bytes of four steps side by side."""
        depth, byte = [*loops[:-1], Var(loops[-1].extent // WORD)], Var(WORD)
        x, w = substitute_all([x, w], {loops[-1]: index_for(depth[-1]) * WORD + byte})
        summed, correction = [*depth, byte], 0
        if self.schedule.dot is ByteProducts.MIXED and x.dtype == w.dtype:
            offset, kind = (-128, U8) if x.dtype == I8 else (128, I8)
            axes = [*self.product.batch, self.product.column]
            sums = reduce(Op.ADD, summed, w.cast(I32))
            correction = offset * self.plan.define(axes, sums, self.schedule.lanes, "sums").load(
                axes
            )
            x = (x.bitcast(I8) ^ -128).bitcast(kind)
        if self.schedule.dot is ByteProducts.PAIRED:
            w = map_loads(w, _required_to_pair)
        panel = map_loads(w, lambda load: self._packed(load, depth, byte))
        return contraction(summed, x.cast(I32), panel.cast(I32)) + correction

    def _packed(self, element: Expr, depth: Sequence[Var], *inner: Var) -> Expr:
        column, width = self.product.column, self.schedule.tile[1]
        if column not in element.leaves:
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
        axes = [*batch, number, *depth, offset, *inner]
        panels = self.plan.define(axes, element, self.schedule.lanes, "pack")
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


def _required_to_pair(load: Load) -> Expr:
    def checked(weights: np.ndarray) -> np.ndarray:
        if not can_pair(weights):
            raise ModelError(f"dot = paired needs weights from -{_MOST_PAIRED} to {_MOST_PAIRED}")
        return weights

    x = load.tensor
    same = Derived(x.builder, x.dtype, [*map(int, x.shape)], [x], checked)
    return same.load(load.indices, load.mask)
