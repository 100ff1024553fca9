"""Lays out operands in the order in which vector code reads them."""

from collections.abc import Sequence
from dataclasses import replace

from lowerline.dialects.schedule import Schedule, Strategy
from lowerline.lowering.builder import Expr
from lowerline.lowering.cpu.kernels.flat import by_contiguity
from lowerline.lowering.cpu.kernels.integer_sums import IntegerSum
from lowerline.lowering.cpu.kernels.products import Product
from lowerline.lowering.cpu.kernels.splitting import split_sum
from lowerline.lowering.cpu.steps.constants import Derived
from lowerline.lowering.cpu.steps.copies import Define, can_copy, copied
from lowerline.lowering.cpu.steps.integer_sums import by_dot_products, in_floats
from lowerline.lowering.cpu.steps.panels import Panels
from lowerline.lowering.cpu.steps.plan import LaunchPlan
from lowerline.lowering.expr import traversal
from lowerline.lowering.expr.access import load_stride
from lowerline.lowering.expr.nodes import Var
from lowerline.lowering.expr.operands import contraction_in, is_weights, stored_element
from lowerline.lowering.expr.quantized import QuantizedNumber, quantized
from lowerline.lowering.expr.reductions import Contraction, Reduce, contraction
from lowerline.lowering.expr.tensor import Load, map_loads
from lowerline.lowering.expr.traversal import find
from lowerline.lowering.rewriting.nest import Nest


def packed(plan: LaunchPlan, nest: Nest, schedule: Schedule, define: Define | None = None) -> Nest:
    """Constants are laid out at compile time, and any other operand by a launch of its own.

    In a group, `define` makes those that come from its members' results.
    """
    if not schedule.pack:
        return nest
    define = define or (lambda axes, x, suffix: plan.define(axes, x, schedule.lanes, suffix))
    value, loop = nest.value, _vector_loop(nest, schedule)
    given = set(find(value, Load))  # what is made here is in its best order already
    if schedule.strategy is Strategy.CONTRACTION and (product := Product.of(nest)):
        panels = Panels(define, product, schedule.tile[1])
        value = traversal.replace(value, {product.total: _tiled(panels, schedule)})
    elif schedule.widen and (total := contraction_in(value)) is not None:
        loops = sorted([*nest.loops, *total.loops], key=lambda x: x is loop)
        value = traversal.replace(value, {total: _widened(define, total, loops)})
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


def _tiled(panels: Panels, schedule: Schedule) -> Expr:
    product = panels.product
    if schedule.dot and (found := product.integer_sum()):
        return by_dot_products(panels, found, schedule)
    x, w, depth = product.broadcast, product.panel, product.depth_order()
    if stored_element(x) is None and (data := quantized(x)):
        x = _decoded(panels.define, data, depth[-1], x)
    if schedule.widen:
        return contraction(depth, x, panels.packed(w, depth))
    depth, (x, w) = split_sum(depth, [x, w], [w])  # so that a block's scale is stored once
    return contraction(depth, x, map_loads(w, lambda load: panels.packed(load, depth)))


def _decoded(define: Define, x: QuantizedNumber, last: Var, otherwise: Expr) -> Expr:
    """Data is decoded once, and not for each panel."""
    element = x.decode(x.code)
    if x.mask is not x.load.mask or not can_copy(element, x.load, last):
        return otherwise
    return copied(define, element, x.load, last, last)
