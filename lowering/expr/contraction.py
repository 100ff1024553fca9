"""Recognizes contractions: sums of products of two loads, such as matrix products."""

from collections.abc import Sequence

from lowerline.lowering.expr.nodes import Const, Expr
from lowerline.lowering.expr.opcodes import Op
from lowerline.lowering.expr.reductions import Reduce
from lowerline.lowering.expr.scalars import Bitcast, Cast
from lowerline.lowering.expr.tensor import Load
from lowerline.lowering.expr.traversal import find
from lowerline.support.dtypes import I8, I32, U8

GROUP = 4
"""How many products of bytes one step of an integer contraction sums."""


def factors_of(reduction: Reduce) -> tuple[Expr, Expr] | None:
    """The two factors, each a load that may be converted, if the reduction is a contraction."""
    term = reduction.args[0]
    if reduction.combiner != "add" or not (term.op is Op.MUL or hasattr(term, "signs")):
        return None
    first, second = term.args
    if first is second or not all(map(_is_operand, term.args)):
        return None
    return first, second


def _is_operand(x: Expr) -> bool:
    while isinstance(x, Cast | Bitcast) or (x.op is Op.XOR and isinstance(x.args[1], Const)):
        x = x.args[0]
    return isinstance(x, Load) and len(find(x, Load)) == 1


def contraction_in(body: Expr) -> tuple[Reduce, Load, Load] | None:
    """The body's only reduction and the loads of its two factors, if it is a contraction."""
    reductions = find(body, Reduce)
    if len(reductions) != 1 or not (factors := factors_of(reductions[0])):
        return None
    first, second = (find(factor, Load)[0] for factor in factors)
    return reductions[0], first, second


def tile_loads(body: Expr) -> Sequence[Load]:
    """The two loads that a register tile multiplies, or none."""
    return found[1:] if (found := contraction_in(body)) else ()


def byte_factors(reduction: Reduce) -> list[Expr]:
    """The two int8 or uint8 operands, if the contraction sums their products in int32."""
    factors = [
        x.args[0] for x in factors_of(reduction) or () if isinstance(x, Cast) and x.dtype == I32
    ]
    plain = all(
        part.dtype in (I8, U8) and (part.op is not Op.XOR or abs(int(part.args[1])) == 128)
        for x in factors
        for part in _conversions(x)
    )
    once = all(sum(part.op is Op.XOR for part in _conversions(x)) < 2 for x in factors)
    return factors if len(factors) == 2 and plain and once else []


def _conversions(x: Expr) -> list[Expr]:
    return [x] if isinstance(x, Load) else [x, *_conversions(x.args[0])]
