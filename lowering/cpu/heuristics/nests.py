"""The schedule of one loop nest."""

from dataclasses import replace

from lowerline.dialects.schedule import Schedule, Strategy
from lowerline.lowering.cpu.heuristics.blocks import blocked
from lowerline.lowering.cpu.heuristics.groups import shared_bytes
from lowerline.lowering.cpu.heuristics.loops import loop_schedule
from lowerline.lowering.cpu.heuristics.tiles import product_schedule
from lowerline.lowering.cpu.kernels.attention import attention_steps
from lowerline.lowering.cpu.kernels.products import Product
from lowerline.lowering.cpu.kernels.splitting import split_loops
from lowerline.lowering.expr.nodes import as_dim
from lowerline.lowering.expr.operands import contraction_in, is_weights
from lowerline.lowering.expr.quantized import quantized
from lowerline.lowering.expr.tensor import Load
from lowerline.lowering.rewriting.nest import Nest
from lowerline.support.target import Target


def nest_schedule(nest: Nest, target: Target, optimize: bool) -> Schedule:
    """Without Winograd's algorithm, which depends on the weights. Only to `optimize` is packed."""
    if group := attention_steps(nest):
        scores, product = (nest_schedule(group.nests[k], target, optimize) for k in (0, -1))
        schedule = Schedule(Strategy.ATTENTION, target.lanes, scores=scores, product=product)
        if not group.extents:
            return schedule
        size = as_dim(group.row_bytes())
        return blocked(schedule, group.extents, size, shared_bytes(group), target)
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
