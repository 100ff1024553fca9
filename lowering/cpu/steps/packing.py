"""Lays out operands in the order in which vector code reads them."""

from collections.abc import Sequence
from dataclasses import replace

from lowerline.dialects.schedule import Schedule, Strategy
from lowerline.lowering.builder import Expr
from lowerline.lowering.cpu.kernels.flat import by_contiguity
from lowerline.lowering.cpu.kernels.integer_sums import IntegerSum
from lowerline.lowering.cpu.kernels.products import Product, Staged
from lowerline.lowering.cpu.kernels.splitting import split_sum
from lowerline.lowering.cpu.steps.constants import Derived
from lowerline.lowering.cpu.steps.copies import Define, can_copy, copied
from lowerline.lowering.cpu.steps.integer_sums import by_dot_products, in_floats
from lowerline.lowering.cpu.steps.panels import Panels, joined
from lowerline.lowering.cpu.steps.plan import LaunchPlan
from lowerline.lowering.cpu.steps.requantizing import requantized
from lowerline.lowering.expr import integers, traversal
from lowerline.lowering.expr.access import load_stride
from lowerline.lowering.expr.nodes import TRUE, Var, as_index, index_for, node
from lowerline.lowering.expr.operands import contraction_in, is_weights, stored_element
from lowerline.lowering.expr.quantized import QuantizedNumber, quantized, range_of
from lowerline.lowering.expr.reductions import Contraction, Reduce, contraction
from lowerline.lowering.expr.tensor import Load, map_loads
from lowerline.lowering.expr.traversal import find, substitute
from lowerline.lowering.rewriting.nest import Nest
from lowerline.support.dtypes import I8, I32, U8


def packed(plan: LaunchPlan, nest: Nest, schedule: Schedule, define: Define | None = None) -> Nest:
    """Constants are laid out at compile time, and any other operand by a launch of its own.

    In a group, `define` makes those that come from its members' results.
    """
    if not schedule.pack:
        return nest
    define = define or plan.definer(schedule.lanes)
    value, loop = nest.value, _vector_loop(nest, schedule)
    given = set(find(value, Load))  # what is made here is in its best order already
    old = new = None
    if schedule.strategy is Strategy.CONTRACTION and (product := Product.of(nest)):
        panels = Panels(define, product, schedule.tile[1])
        old, new = product.total, _tiled(plan, panels, schedule)
    elif schedule.widen and (old := contraction_in(value)) is not None:
        new = _widened(define, old, sorted([*nest.loops, *old.loops], key=lambda x: x is loop))
    if old is not None and new is not None:
        value = requantized(define, nest.loops, traversal.replace(value, {old: new}), new)
    if loop is not None:
        value = map_loads(value, lambda x: _transposed(x, loop) if x in given else x)
    return replace(nest, value=value)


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


def _widened(define: Define, total: Contraction, loops: Sequence[Var]) -> Expr:
    def widened(factor: Expr) -> Expr:
        if isinstance(factor, Load) or not is_weights(factor):
            return factor
        axes = [x for x in loops if x in factor.leaves]
        return define(axes, factor, "widen").load(axes)

    data, weights = sorted(total.args, key=is_weights)
    if is_weights(weights) and (found := IntegerSum.of(total.loops, data, weights)):
        if (exact := in_floats(define, loops, found)) is not None:
            return exact
    return total.rebuilt([*map(widened, total.args)])


def _tiled(plan: LaunchPlan, panels: Panels, schedule: Schedule) -> Expr:
    product = panels.product
    if schedule.dot and (found := product.integer_sum()):
        return by_dot_products(panels, found, schedule)
    x, w, depth = product.broadcast, product.panel, product.depth_order()
    if stored_element(x) is None and (data := quantized(x)):
        x = _decoded(panels.define, data, depth[-1], x)
    if schedule.widen:
        return contraction(depth, x, panels.packed(w, depth))
    depth, (x, w) = split_sum(depth, [x, w], _scales(w))  # so that a block's scale is stored once
    fields = _fields(w, depth[-1])
    if fields > 1 and (weights := quantized(w)):
        depth, x, w = _in_fields(panels, depth, x, weights, fields)
    else:
        w = map_loads(w, lambda load: panels.packed(load, depth))
    if schedule.stage:
        size = integers.product(k.extent for k in depth) * panels.width
        w = node(Staged, (w, plan.for_each_thread(w.dtype, size).load([as_index(0)])), w.dtype)
    return contraction(depth, x, w)


def _scales(w: Expr) -> list[Expr]:
    found = quantized(w)
    return [w] if found is None else [found.scale, found.zero]


def _fields(w: Expr, last: Var) -> int:
    """How many codes share a byte."""
    if (found := quantized(w)) is None:
        return 1
    count = max(1, 8 // found.bits)
    return (
        count
        if last.extent % count == 0 and last in found.code.leaves and found.mask is TRUE
        else 1
    )


def _in_fields(
    panels: Panels, depth: Sequence[Var], x: Expr, w: QuantizedNumber, fields: int
) -> tuple[list[Var], Expr, Expr]:
    """With the codes of neighbouring steps in one byte."""
    (*outer, last), least = depth, range_of(w.code)[0]
    step, field = Var(last.extent // fields), Var(fields)
    first = index_for(step) * fields
    codes = [
        substitute((w.code.cast(I32) - least).cast(I8), {last: first + k}) for k in range(fields)
    ]
    byte = panels.packed(joined(codes), [*outer, step]).bitcast(U8).cast(I32)
    code = (byte >> (field * w.bits).cast(I32)) & (1 << w.bits) - 1
    depth, at = [*outer, step, field], {last: first + field}
    zero, scale = (
        map_loads(substitute(y, at), lambda load: panels.packed(load, depth))
        for y in (w.zero, w.scale)
    )
    decoded = replace(w, zero=zero - least, scale=scale).decode(code)
    return depth, substitute(x, at), decoded


def _decoded(define: Define, x: QuantizedNumber, last: Var, otherwise: Expr) -> Expr:
    """Data is decoded once, and not for each panel."""
    element = x.decode(x.code)
    if x.mask is not x.load.mask or not can_copy(element, x.load, last):
        return otherwise
    return copied(define, element, x.load, last, last)
