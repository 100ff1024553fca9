"""Convolutions with fewer multiplications, by Winograd's algorithm.

    e = whether each tile of x is even
    v = the 6x6 tiles of x, transformed
    m = 36 matrix products of v and the transformed weights
    y = 4x4 tiles from m
    y = the direct sum, over the tiles where e is false

`evenness.py` says which weights and tiles it is accurate for. Quantized numbers need no such test:
their transforms are exact, in arithmetic that wraps around.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import reduce
from itertools import chain

import numpy as np

from lowerline.dialects.schedule import Schedule
from lowerline.lowering.builder import Expr, Tensor
from lowerline.lowering.cpu.heuristics.loops import loop_schedule
from lowerline.lowering.cpu.kernels.groups import Group
from lowerline.lowering.cpu.kernels.integer_sums import IntegerSum
from lowerline.lowering.cpu.kernels.products import Product
from lowerline.lowering.cpu.kernels.rounding import code_for, rounded_product, step_for
from lowerline.lowering.cpu.kernels.splitting import split_loops
from lowerline.lowering.cpu.kernels.toom_cook import TiledAxis, separable
from lowerline.lowering.cpu.steps.constants import Derived, derived_formula
from lowerline.lowering.cpu.steps.evenness import even_tiles, guard_for
from lowerline.lowering.cpu.steps.groups import launch_group
from lowerline.lowering.cpu.steps.integer_sums import scaled
from lowerline.lowering.cpu.steps.legality import MOST_LANES, require, require_possible
from lowerline.lowering.cpu.steps.packing import packed
from lowerline.lowering.cpu.steps.plan import LaunchPlan
from lowerline.lowering.cpu.steps.requantizing import requantized
from lowerline.lowering.expr import reductions, scalars, traversal
from lowerline.lowering.expr.nodes import TRUE, Var, index_for
from lowerline.lowering.expr.opcodes import Op
from lowerline.lowering.expr.quantized import magnitude, range_of
from lowerline.lowering.expr.tensor import Load, masked
from lowerline.lowering.expr.traversal import substitute
from lowerline.lowering.rewriting.nest import Nest
from lowerline.support.dtypes import F32, I16, I32


def weights_of(product: Product) -> tuple[Derived, list[Var]]:
    """The weights, or their steps, by tap, channel and filter; and the loops over the channels."""
    taps, total = [window.tap for window in product.windows()], product.integer_sum()
    depth = sorted((k for k in product.total.loops if k not in set(taps)), key=lambda k: k.high)
    groups = taps, depth, [*product.batch, product.column]
    element = product.panel if total is None else total.w.steps.cast(I16)
    whole = derived_formula([loop for group in groups for loop in group], element)
    shape = [math.prod(int(loop.extent) for loop in group) for group in groups]
    return Derived(whole.builder, whole.dtype, shape, [whole], lambda x: x.reshape(shape)), depth


def suits(product: Product, outputs: Sequence[int], weights: np.ndarray) -> bool:
    """Whether the algorithm is accurate for the contents of `weights_of`."""
    if (total := product.integer_sum()) is None:
        return guard_for(weights) is not None
    multiple = math.prod(TiledAxis.of(*x).multiple for x in zip(product.windows(), outputs))
    largest = int(abs(weights).sum((0, 1), np.int64).max()) * magnitude(range_of(total.x.steps))
    return largest * (multiple & -multiple) < 1 << 31


def convolve(plan: LaunchPlan, product: Product, schedule: Schedule) -> None:
    tiling, x, lanes = _Tiling(product, schedule), product.broadcast, schedule.lanes
    if total := product.integer_sum():
        return _convolve_exactly(plan, tiling, total)
    assert isinstance(x, Load) and schedule.direct
    parts = tiling.weights, tiling.axes, tiling.batch, tiling.tiles, tiling.depth
    is_even = even_tiles(plan, x, *parts, lanes)
    tiling.launch(plan, x, tiling.weights, lambda sums: sums)
    direct = packed(plan, replace(product.nest, mask=~is_even[tiling.row]), schedule.direct)
    plan.launch(direct, schedule.direct, "direct", when=~_all(plan, is_even, lanes))


def _convolve_exactly(plan: LaunchPlan, tiling: "_Tiling", total: IntegerSum) -> None:
    """The multiple's odd factor has an inverse modulo 2^32, and a shift takes out the rest."""
    product, schedule, steps = tiling.product, tiling.schedule, tiling.weights
    multiple = math.prod(a.multiple for a in tiling.axes)
    shift = (multiple & -multiple).bit_length() - 1

    def checked(weights: np.ndarray) -> np.ndarray:
        require(suits(product, schedule.outputs, weights), schedule, "its sums might overflow")
        return weights

    def finished(sums: Expr) -> Expr:
        sums = sums * pow(multiple >> shift, -1, 1 << 32) >> shift
        return scaled(plan.definer(schedule.lanes), product.nest.loops, total, sums)

    weights = Derived(steps.builder, I16, [*map(int, steps.shape)], [steps], checked)
    x = total.x
    halves = scalars.select(x.mask, x.code.cast(I16) - x.zero.cast(I16), 0)
    tiling.launch(plan, halves, weights, finished)


class _Tiling:
    def __init__(self, product: Product, schedule: Schedule) -> None:
        self.product, self.schedule = product, schedule
        self.axes = axes = [*map(TiledAxis.of, product.windows(), schedule.outputs)]
        self.batch = [loop for loop in product.rows if loop not in {a.position for a in axes}]
        self.weights, self.depth = weights_of(product)
        self.tiles = [(Var(a.tiles(a.position.extent)), Var(a.dilation)) for a in axes]
        places = [(a.position // a.dilation // a.outputs, a.position % a.dilation) for a in axes]
        self.row = [*self.batch, *chain(*places)]
        """The tile that an output lies in."""

    def launch(
        self, plan: LaunchPlan, x: Expr, weights: Tensor, finished: Callable[[Expr], Expr]
    ) -> None:
        """`finished` turns what is transformed back into the contraction's result."""
        product, schedule, axes, depth = self.product, self.schedule, self.axes, self.depth
        nest, filters, lanes = product.nest, [*product.batch, product.column], schedule.lanes
        rows, points = [*self.batch, *chain(*self.tiles)], [Var(a.points) for a in axes]
        assert schedule.product

        def data(*steps: int) -> Expr:
            at, inside = {}, TRUE
            for a, tile, step in zip(axes, self.tiles, steps):
                at |= {a.position: a.place(tile, step), a.tap: 0}
                inside &= at[a.position] < a.inputs
            return masked(substitute(x, at), inside)

        forward = [(a.to_points, a.points, point) for a, point in zip(axes, points)]
        transformed = plan.temporary([*rows, *points, *depth], separable(forward, data))
        nests, data_at = [transformed], transformed.target.load(transformed.indices)
        weight = _transformed(weights, axes, [*points, *depth, *filters])
        if schedule.round:
            nests += [steps := plan.temporary([*rows, *points], step_for(data_at, depth))]
            step = steps.target.load(steps.indices)
            nests += [codes := plan.temporary([*rows, *points, *depth], code_for(data_at, step))]
            rounded = _rounded(weight, [*points, *filters], depth)
            total = rounded_product(depth, (codes.target.load(codes.indices), step), rounded)
        else:
            wide = I32 if x.dtype == I16 else F32
            total = reductions.contraction(depth, data_at.cast(wide), weight.cast(wide))
        products = plan.temporary([*rows, *points, *filters], total)
        require_possible(products, schedule.product)
        back = [(a.from_points, a.points, a.position // a.dilation % a.outputs) for a in axes]
        total = finished(separable(back, lambda *at: products.target[[*self.row, *at, *filters]]))
        value = traversal.replace(nest.value, {product.total: total})
        if x.dtype == I16:
            value = requantized(plan.definer(lanes), nest.loops, value, total)
        output = split_loops(replace(nest, value=value))
        filled = min(lanes * F32.itemsize // x.dtype.itemsize, MOST_LANES)
        schedules = [loop_schedule(each, filled) for each in nests]
        schedules += [schedule.product, loop_schedule(output, lanes)]
        if schedule.rows:
            group = _group([*nests, products, output], rows).outermost(schedule.rows)
            require(group.extents, schedule, "there is no loop over tiles to take as rows")
            return launch_group(plan, group, schedule, schedules)
        for each in zip(nests, schedules, ("input", "steps", "codes")):
            plan.launch(*each)
        plan.launch(packed(plan, products, schedule.product), schedule.product, "products")
        plan.launch(output, schedules[-1], "output")


def _rounded(weight: Expr, columns: Sequence[Var], depth: Sequence[Var]) -> tuple[Expr, Expr]:
    step = derived_formula(columns, step_for(weight, depth)).load([*map(index_for, columns)])
    axes = [*columns[:-1], *depth, columns[-1]]
    return derived_formula(axes, code_for(weight, step)).load([*map(index_for, axes)]), step


def _transformed(weights: Tensor, axes: Sequence[TiledAxis], loops: Sequence[Var]) -> Expr:
    matrix = reduce(np.kron, (a.matrices[1] for a in axes)).astype(F32)
    shape, dtype = [int(loop.extent) for loop in loops], weights.dtype

    def compute(by_tap: np.ndarray) -> np.ndarray:
        """By channel, or BLAS would wake threads that then spin while LLVM needs the cores."""
        by_channel = np.matmul(matrix, np.ascontiguousarray(by_tap.swapaxes(0, 1), F32))
        return by_channel.astype(dtype, copy=False).swapaxes(0, 1).reshape(shape)

    return Derived(weights.builder, dtype, shape, [weights], compute).load([*map(index_for, loops)])


def _group(nests: Sequence[Nest], rows: Sequence[Var]) -> Group:
    """The output has its own loops over the tiles, where it reads the products."""
    *_, products, output = nests
    load = next(x for x in traversal.find(output.value, Load) if x.tensor is products.target)
    own, read = list[Var](), list[Var]()
    for row, index in zip(rows, load.indices):
        if row.extent != 1:
            if not isinstance(index, Var) or index.extent != row.extent:
                break
            own, read = [*own, row], [*read, index]
    return Group(nests, [*[own] * (len(nests) - 1), read])


def _all(plan: LaunchPlan, flags: Tensor, lanes: int) -> Expr:
    tile = Var(plan.hidden(flags.size))
    every = reductions.reduce(Op.AND, [tile], plan.reshaped(flags, [tile.extent]).load([tile]))
    return plan.define([], every, lanes, "all_even").load([])
