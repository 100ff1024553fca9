"""Recognizes contractions: sums of products of two loads, as in matrix products and convolutions."""

from lowerline.lowering.builder import Expr
from lowerline.lowering.builder.expr import find


def factors_of(reduction: Expr) -> tuple[Expr, Expr] | None:
    """The two factors, each a load that may be converted, if the reduction is a contraction."""
    term = reduction.args[0]
    if reduction.payload[0] != "add" or term.op != "mul":
        return None
    first, second = term.args
    if first is second or not all(map(_is_operand, term.args)):
        return None
    return first, second


def _is_operand(x: Expr) -> bool:
    while x.op in ("cast", "bitcast"):
        x = x.args[0]
    return x.op == "load" and len(find(x, "load")) == 1
