"""Folds the scales and the bias of an integer sum that is quantized again.

    round((sum * scale + bias) / step)   ->   round(fma(sum, scale / step, bias / step))

Its last bit may differ, as that of any float sum does. So a value beside a tie may get the
neighbouring code.
"""

from collections.abc import Sequence

from lowerline.lowering.builder import Expr
from lowerline.lowering.builder.core import is_constant_formula
from lowerline.lowering.cpu.steps.copies import Define
from lowerline.lowering.cpu.steps.integer_sums import stored_once
from lowerline.lowering.expr import scalars
from lowerline.lowering.expr.nodes import Var
from lowerline.lowering.expr.opcodes import Op
from lowerline.lowering.expr.scalars import Select
from lowerline.lowering.expr.traversal import replace, walk
from lowerline.support.dtypes import F32


def requantized(define: Define, loops: Sequence[Var], value: Expr, total: Expr) -> Expr:
    """`total` is the scaled sum, a part of `value`."""
    if total.op is not Op.MUL or total.dtype != F32:
        return value
    (sums, scale), folded = total.args, dict[Expr, Expr]()
    for x in (_unclamped(x.args[0]) for x in walk([value]) if x.op is Op.ROUND):
        if x.op is Op.DIV and (bias := _bias(x.args[0], total)) is not None:
            parts = scale / x.args[1], bias / x.args[1]
            if all(is_constant_formula([k for k in loops if k in y.leaves], y) for y in parts):
                factor, term = (stored_once(define, loops, y, "scales") for y in parts)
                folded[x] = scalars.apply(Op.FMA, sums, factor, term)
    return replace(value, folded)


def _unclamped(x: Expr) -> Expr:
    while isinstance(x, Select):
        x = x.args[1]
    return x


def _bias(x: Expr, total: Expr) -> Expr | None:
    """What it adds to the total."""
    if x is total:
        return scalars.zero(F32)
    others = [arg for arg in x.args if arg is not total]
    return others[0] if x.op is Op.ADD and len(others) == 1 else None
