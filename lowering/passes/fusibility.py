"""Which producers cost no more inside their consumer than on their own."""

from collections.abc import Sequence

from lowerline.lowering.expr import integers
from lowerline.lowering.expr.access import is_linear, is_one_to_one, load_stride
from lowerline.lowering.expr.attention import Attention
from lowerline.lowering.expr.nodes import TRUE, Const, Expr, Var
from lowerline.lowering.expr.opcodes import Op
from lowerline.lowering.expr.operands import stored_element
from lowerline.lowering.expr.quantized import quantized
from lowerline.lowering.expr.reductions import Contraction, Iteration, Reduce
from lowerline.lowering.expr.scalars import Bitcast, Select
from lowerline.lowering.expr.tensor import Load
from lowerline.lowering.expr.traversal import HAS_LOADS, find, replace, substitute, walk

LARGEST_BODY = 400  # expressions; a longer chain is cut, which keeps compile time linear
_MOST_OPERANDS = 24  # more would be short of registers, and slow to compile
_MOST_ACCUMULATORS = 4
_TALLEST_MASK = 5  # of a condition on indices that is repeated, as a causal mask's is
_TALLEST_DECODING = 16
_SHORTEST_RUN = 16  # padding is read in place only between runs of this many products


def is_view(body: Expr) -> bool:
    """A constant, an index, or one load, with a constant where it is masked off."""
    if isinstance(body, Select) and isinstance(body.args[1], Load | Const):
        condition, element, otherwise = body.args
        is_simple = isinstance(element, Load) or condition.height <= _TALLEST_MASK
        return (
            isinstance(otherwise, Const)
            and not condition.has_loads
            and is_simple
            and is_view(element)
        )
    if isinstance(body, Load):
        return not any(index.has_loads for index in body.args)
    return not body.args


def is_decoding(body: Expr) -> bool:
    """Whether it dequantizes a view, with scales and zero points that it only loads.

    Each consumer does that itself, and so reads the narrow codes.
    """
    if body.height > _TALLEST_DECODING or not (found := quantized(body)):
        return False
    parts = walk([found.scale, found.zero], HAS_LOADS)
    is_cheap = all(x.op in (None, Op.MUL) and not isinstance(x, Reduce) for x in parts)
    code = found.code.args[0] if isinstance(found.code, Bitcast) else found.code
    is_stored = is_view(code) or stored_element(code) is not None
    return is_cheap and is_stored and not any(x.has_loads for y in find(body, Load) for x in y.args)


def would_hide(consumer: Expr, producer: Expr) -> bool:
    """Whether fusing them would hide a view or a pooling, which upstream has named ops for."""
    if views := [x for x in (consumer, producer) if x.has_loads and is_view(x)]:
        plain = [x for x in views if isinstance(x, Load) and not any(i.args for i in x.args)]
        return len(plain) < 2  # transposes compose, and may cancel
    return stored_element(producer) is None and any(
        len(total.loops) > 1 or any(isinstance(x, integers.SUMS) for x in walk([total]))
        for total in find(consumer, Reduce)
    )


def fused_in(
    axes: Sequence[Var], body: Expr, load: Load, element: Expr, reductions: bool, is_cheap: bool
) -> Expr | None:
    """The body with `element` in place of the load, if that pays. A view `is_cheap` to repeat."""
    totals = find(body, Reduce)
    around = next((x for x in totals if load in set(find(x, Load))), None)
    loops = [*axes, *(() if around is None else around.loops)]
    if is_cheap:
        pays = around is None or _reads_well(around, element, loops, reductions)
    elif isinstance(around, Contraction | Attention) or not _is_read_once(load, loops):
        return None
    elif find(element, Iteration) or find(body, Iteration):  # it needs all of the registers
        return None
    elif find(element, Reduce):
        pays = reductions and around is None and _fills_tiles(axes, load)
        if pays and totals:
            return _with_shared_loops(body, load, element)
    else:
        pays = True
    if pays and not is_cheap:
        parts = walk([body, element])
        operands = {x.tensor for x in parts if isinstance(x, Load)}
        pays = len(parts) <= LARGEST_BODY and len(operands) <= _MOST_OPERANDS
    return replace(body, {load: element}) if pays else None


def _is_read_once(load: Load, loops: Sequence[Var]) -> bool:
    return all(x in load.leaves or x.extent == 1 for x in loops) and is_one_to_one(load, loops)


def _fills_tiles(axes: Sequence[Var], load: Load) -> bool:
    """Whether all of a reduction is read, and a split axis still fills a tile's vectors."""
    sums = [index for index in load.indices if isinstance(index, integers.SUMS)]
    split = [x for index in sums for x in axes if integers.stride(index, x) == 1]
    is_whole = load.tensor.size == integers.product(axis.extent for axis in axes)
    return (
        load.mask is TRUE and bool(is_whole) and all(x.extent % _SHORTEST_RUN == 0 for x in split)
    )


def _with_shared_loops(body: Expr, load: Load, element: Expr) -> Expr | None:
    """Further accumulators in the body's loops, if they read some of the same elements."""
    (first, *others), added, shared = find(body, Reduce), find(element, Reduce), {}
    extents = [loop.extent for loop in first.loops]
    if len(others) + len(added) >= _MOST_ACCUMULATORS or type(first) is not Reduce:
        return None
    for total in added:
        if type(total) is not Reduce or [loop.extent for loop in total.loops] != extents:
            return None
        term = substitute(total.term, dict(zip(total.loops, first.loops)))
        if set(find(term, Load)).isdisjoint(find(first, Load)):
            return None
        shared[total] = total.over(first.loops, [term])
    return replace(body, {load: replace(element, shared)})


def _reads_well(total: Reduce, view: Expr, loops: Sequence[Var], pads_in_place: bool) -> bool:
    """A reduction reads its operands many times over, so their addresses must stay simple."""
    if not (loads := find(view, Load)):
        return not view.args or not isinstance(total, Contraction)
    if (decoding := quantized(view)) is not None:
        loads = [decoding.load]
        view = decoding.code if stored_element(decoding.code) is None else decoding.load
    if not all(is_linear(load, loops) for load in loads):
        return False
    masks = [load.mask for load in loads if load.mask is not TRUE]
    if not masks or not pads_in_place or isinstance(total, Attention):
        return not masks
    if not isinstance(total, Contraction):
        return True
    channels = [k for k in total.loops if k not in masks[0].leaves]
    run = integers.product(k.extent for k in channels)
    first, second = (factor.leaves.intersection(loops) for factor in total.args)
    is_depthwise = first <= second or second <= first
    # A padded copy of a few interleaved channels of bytes would be made byte by byte.
    has_pixels = decoding is not None and any(load_stride(loads[0], k) == 1 for k in channels)
    is_long = isinstance(run, int) and run >= _SHORTEST_RUN
    return is_depthwise or (isinstance(view, Load) and (is_long or has_pixels))
