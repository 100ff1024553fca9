"""Convolutions with fewer multiplications, by Winograd's algorithm.

    e = whether each tile of x is even
    v = the 6x6 tiles of x, transformed
    m = 36 matrix products of v and the transformed weights
    y = 4x4 tiles from m
    y = the direct sum, over the tiles where e is false

`evenness.py` says which weights and tiles it is accurate for.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from itertools import chain

import numpy as np

from lowerline.dialects.schedule import Schedule
from lowerline.lowering.builder import Expr, Tensor
from lowerline.lowering.cpu.heuristics.loops import loop_schedule
from lowerline.lowering.cpu.kernels.groups import Group
from lowerline.lowering.cpu.kernels.products import Product
from lowerline.lowering.cpu.kernels.splitting import split_loops
from lowerline.lowering.cpu.kernels.toom_cook import TiledAxis, separable
from lowerline.lowering.cpu.steps.constants import Derived, derived_formula
from lowerline.lowering.cpu.steps.evenness import even_tiles
from lowerline.lowering.cpu.steps.legality import require, require_possible
from lowerline.lowering.cpu.steps.packing import packed
from lowerline.lowering.cpu.steps.plan import LaunchPlan
from lowerline.lowering.expr import reductions, traversal
from lowerline.lowering.expr.nodes import TRUE, Var, index_for
from lowerline.lowering.expr.opcodes import Op
from lowerline.lowering.expr.tensor import Load, masked
from lowerline.lowering.expr.traversal import substitute
from lowerline.lowering.rewriting.nest import Nest
from lowerline.support.dtypes import F32


def weights_of(product: Product) -> tuple[Derived, list[Var]]:
    """The weights by tap, channel and filter; and the loops over the channels."""
    taps = [window.tap for window in product.windows()]
    depth = sorted((k for k in product.total.loops if k not in set(taps)), key=lambda k: k.high)
    groups = taps, depth, [*product.batch, product.column]
    whole = derived_formula([loop for group in groups for loop in group], product.panel)
    shape = [math.prod(int(loop.extent) for loop in group) for group in groups]
    return Derived(whole.builder, F32, shape, [whole], lambda x: x.reshape(shape)), depth


def convolve(plan: LaunchPlan, product: Product, schedule: Schedule) -> None:
    assert schedule.product and schedule.direct
    nest, x, lanes = product.nest, product.broadcast, schedule.lanes
    assert isinstance(x, Load)
    axes = [*map(TiledAxis.of, product.windows(), schedule.outputs)]
    batch = [loop for loop in product.rows if loop not in {a.position for a in axes}]
    filters, (weights, depth) = [*product.batch, product.column], weights_of(product)
    tiles = [(Var(a.tiles(a.position.extent)), Var(a.dilation)) for a in axes]
    rows, points = [*batch, *chain(*tiles)], [Var(a.points) for a in axes]
    is_even = even_tiles(plan, x, weights, axes, batch, tiles, depth, lanes)

    def data(*steps: int) -> Expr:
        at, inside = {}, TRUE
        for a, tile, step in zip(axes, tiles, steps):
            at |= {a.position: a.place(tile, step), a.tap: 0}
            inside &= at[a.position] < a.inputs
        return masked(substitute(x, at), inside)

    forward = [(a.to_points, a.points, point) for a, point in zip(axes, points)]
    transformed = plan.temporary([*rows, *points, *depth], separable(forward, data))
    factor = _transformed(weights, axes, [*points, *depth, *filters])
    total = reductions.contraction(depth, transformed.target.load(transformed.indices), factor)
    products = plan.temporary([*rows, *points, *filters], total)
    require_possible(products, schedule.product)
    places = [(a.position // a.dilation // a.outputs, a.position % a.dilation) for a in axes]
    row = [*batch, *chain(*places)]
    back = [(a.from_points, a.points, a.position // a.dilation % a.outputs) for a in axes]
    total = separable(back, lambda *at: products.target[[*row, *at, *filters]])
    output = split_loops(replace(nest, value=traversal.replace(nest.value, {product.total: total})))
    nests = [transformed, packed(plan, products, schedule.product), output]
    schedules = [loop_schedule(transformed, lanes), schedule.product, loop_schedule(output, lanes)]
    if schedule.rows:
        group = _group(nests, rows).outermost(schedule.rows)
        require(group.extents, schedule, "there is no loop over tiles to take as rows")
        plan.launch_group(group, schedule, schedules)
    else:
        for each in zip(nests, schedules, ("input", "products", "output")):
            plan.launch(*each)
    direct = packed(plan, replace(nest, mask=~is_even[row]), schedule.direct)
    plan.launch(direct, schedule.direct, "direct", when=~_all(plan, is_even, lanes))


def _transformed(weights: Tensor, axes: Sequence[TiledAxis], loops: Sequence[Var]) -> Expr:
    matrix = reduce(np.kron, (a.matrices[1] for a in axes)).astype(F32)
    shape = [int(loop.extent) for loop in loops]

    def compute(by_tap: np.ndarray) -> np.ndarray:
        """By channel, or BLAS would wake threads that then spin while LLVM needs the cores."""
        by_channel = np.matmul(matrix, np.ascontiguousarray(by_tap.swapaxes(0, 1)))
        return by_channel.swapaxes(0, 1).reshape(shape)

    return Derived(weights.builder, F32, shape, [weights], compute).load([*map(index_for, loops)])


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
    return Group(nests, [own, own, read])


def _all(plan: LaunchPlan, flags: Tensor, lanes: int) -> Expr:
    tile = Var(plan.hidden(flags.size))
    every = reductions.reduce(Op.AND, [tile], plan.reshaped(flags, [tile.extent]).load([tile]))
    return plan.define([], every, lanes, "all_even").load([])
