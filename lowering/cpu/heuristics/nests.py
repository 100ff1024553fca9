"""The schedule of one loop nest."""

from dataclasses import replace

from lowerline.dialects.schedule import Schedule, Strategy
from lowerline.lowering.cpu.heuristics.attention import attention_schedule
from lowerline.lowering.cpu.heuristics.loops import loop_schedule
from lowerline.lowering.cpu.heuristics.tiles import product_schedule
from lowerline.lowering.cpu.kernels.attention import Heads
from lowerline.lowering.cpu.kernels.products import Product
from lowerline.lowering.cpu.kernels.splitting import split_loops
from lowerline.lowering.expr.operands import contraction_in, is_weights
from lowerline.lowering.expr.quantized import quantized
from lowerline.lowering.expr.tensor import Load
from lowerline.lowering.rewriting.nest import Nest
from lowerline.support.target import Target


def nest_schedule(nest: Nest, target: Target, optimize: bool) -> Schedule:
    """Without Winograd's algorithm, which depends on the weights. Only to `optimize` is packed."""
    if heads := Heads.of(nest):
        return attention_schedule(heads, target, optimize)
    if (found := Product.of(nest)) and (schedule := product_schedule(found, target, optimize)):
        return schedule
    schedule = loop_schedule(split_loops(nest), target.lanes)
    if not optimize or schedule.strategy in (Strategy.SCALAR, Strategy.WALK):
        return schedule
    total = contraction_in(nest.value)
    widen = total is not None and any(
        is_weights(x) and not isinstance(x, Load) and (x.dtype.kind == "f" or quantized(x))
        for x in total.args
    )
    has_matrix = any(x.is_constant and x.rank > 1 for x in nest.sources)
    return replace(schedule, pack=has_matrix, widen=widen)
