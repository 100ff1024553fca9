"""Recognizes contractions: sums of products of two loads, such as matrix products."""

from collections.abc import Sequence

from lowerline.lowering.expr.nodes import Expr, find
from lowerline.support.dtypes import I8, I32, U8

GROUP = 4
"""How many products of bytes one step of an integer contraction sums."""


def factors_of(reduction: Expr) -> tuple[Expr, Expr] | None:
    """The two factors, each a load that may be converted, if the reduction is a contraction."""
    term = reduction.args[0]
    if reduction.payload[0] != "add" or term.op.partition("_")[0] not in ("mul", "dot"):
        return None
    first, second = term.args
    if first is second or not all(map(_is_operand, term.args)):
        return None
    return first, second


def _is_operand(x: Expr) -> bool:
    while x.op in ("cast", "bitcast") or (x.op == "xor" and x.args[1].op == "const"):
        x = x.args[0]
    return x.op == "load" and len(find(x, "load")) == 1


def contraction_in(body: Expr) -> tuple[Expr, Expr, Expr] | None:
    """The body's only reduction and the loads of its two factors, if it is a contraction."""
    reductions = find(body, "reduce")
    if len(reductions) != 1 or not (factors := factors_of(reductions[0])):
        return None
    first, second = (find(factor, "load")[0] for factor in factors)
    return reductions[0], first, second


def tile_loads(body: Expr) -> Sequence[Expr]:
    """The two loads that a register tile multiplies, or none."""
    return found[1:] if (found := contraction_in(body)) else ()


def byte_factors(reduction: Expr) -> list[Expr]:
    """The two int8 or uint8 operands, if the contraction sums their products in int32."""
    factors = [x.args[0] for x in factors_of(reduction) or () if x.op == "cast" and x.dtype == I32]
    plain = all(
        part.dtype in (I8, U8) and (part.op != "xor" or part.args[1].payload in (128, -128))
        for x in factors
        for part in _conversions(x)
    )
    once = all(sum(part.op == "xor" for part in _conversions(x)) < 2 for x in factors)
    return factors if len(factors) == 2 and plain and once else []


def _conversions(x: Expr) -> list[Expr]:
    return [x] if x.op == "load" else [x, *_conversions(x.args[0])]
