"""Rounds the factors of large products to 16-bit integers, for `precision="fast"`."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.dialects import func
from xdsl.ir import SSAValue

from lowerline.dialects.schedule import Dot
from lowerline.lowering.builder import Dim, Expr, Tensor
from lowerline.lowering.cpu.heuristics.dots import speed_of
from lowerline.lowering.cpu.heuristics.winograd import best_tiling, cycles
from lowerline.lowering.cpu.kernels.products import Product, main_load
from lowerline.lowering.cpu.kernels.rounding import DEEPEST, code_for, rounded_product, step_for
from lowerline.lowering.expr.access import load_stride
from lowerline.lowering.expr.nodes import Var, as_index, index_for
from lowerline.lowering.expr.operands import is_weights, stored_element
from lowerline.lowering.expr.traversal import replace, substitute
from lowerline.lowering.rewriting.nest import Nest
from lowerline.lowering.rewriting.rebuilder import Rebuilder, RebuildPass
from lowerline.support.dtypes import F32
from lowerline.support.target import HOST, Target, find_target

# Where it pays.
_SHORTEST_RUN, _FEWEST_PRODUCTS = 32, 1 << 16
_ASSUMED, _LEAST_GAIN = 8, 0.9  # a dynamic size; the share of the time that may be left
_ROUNDING_COST = 6  # of one element, in products of float32


class _Rounder(Rebuilder):
    def __init__(self, function: func.FuncOp, target: Target) -> None:
        super().__init__(function, fuses=True)
        self.target = target
        self.loops: dict[tuple[int, int], Var] = {}
        """By position and extent, so that equal factors are one formula."""

    def tensor(self, old: SSAValue, axes: Sequence[Var], body: Expr) -> Tensor:
        output = self.b.empty([axis.extent for axis in axes], body.dtype)
        product = Product.of(Nest(axes, output, [*map(index_for, axes)], body).in_memory_order())
        if product and _pays(product, self.target):
            depth = product.depth_order()
            factors = (self._rounded(x, axes, depth) for x in (product.broadcast, product.panel))
            body = replace(body, {product.total: rounded_product(depth, *factors)})
        return self.b.define(axes, body)

    def _rounded(self, x: Expr, axes: Sequence[Var], depth: Sequence[Var]) -> tuple[Expr, Expr]:
        """A factor's code, and the step of its row."""
        b, given = self.b, [*(axis for axis in axes if axis in x.leaves), *depth]
        own = [self._loop(k, loop.extent) for k, loop in enumerate(given)]
        x, count = substitute(x, dict(zip(given, own))), len(given) - len(depth)
        rows, summed = own[:count], own[count:]
        steps = b.once(("steps", x), lambda: b.define(rows, step_for(x, summed)))
        codes = b.once(("codes", x), lambda: b.define(own, code_for(x, steps.load(rows))))
        return codes.load(given), steps.load(given[:count])

    def _loop(self, position: int, extent: Dim) -> Var:
        return self.loops.setdefault((position, as_index(extent).serial), Var(extent))


def _pays(product: Product, target: Target) -> bool:
    x, w, depth = product.broadcast, product.panel, product.depth
    loads = stored_element(x), stored_element(w)
    if x.dtype != F32 or any(y is None or y.dtype.itemsize == 1 for y in loads):
        return False
    if not isinstance(depth, int) or depth > DEEPEST or not target.dot(Dot.HALVES):
        return False
    last, rows = product.depth_order()[-1], as_index(product.row_count).high
    if load_stride(main_load(x), last) != 1 or last.extent < _SHORTEST_RUN:
        return False
    columns, speed = as_index(product.column.extent).high, speed_of(Dot.HALVES, target)
    share = 1 / speed + _ROUNDING_COST * (1 / max(columns, 1) + (not is_weights(w)) / max(rows, 1))
    if axes := best_tiling(product, target):
        rounded = cycles(product, target, (), Dot.HALVES, 2) * share * speed
        return rounded < cycles(product, target, axes, Dot.HALVES, 2)
    count = math.prod(n if isinstance(n := x.extent, int) else _ASSUMED for x in product.nest.loops)
    return share < _LEAST_GAIN and count * depth >= _FEWEST_PRODUCTS


@dataclass(frozen=True)
class RoundProducts(RebuildPass):
    """Multiply float32 matrices as 16-bit integers, with a step for each row and each column.

        ll.contraction %x, %w : f32   ->   %step = ll.reduction %x
                                           %codes = linalg.generic { %x / %step : i16 }
                                           ll.contraction %codes, %w_codes : i32, times both steps

    It changes results. Products stay as they are where the target would not be quicker that way.
    """

    name = "round-products"
    target: str = HOST

    def rebuilder(self, function: func.FuncOp) -> Rebuilder:
        return _Rounder(function, find_target(self.target))
