"""Recognizes contractions: sums of products of two loads, as in matrix products and convolutions."""

import numpy as np

from lowerline.lowering.builder import Dim, Expr
from lowerline.lowering.builder.expr import find
from lowerline.support.target import Target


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


def contraction_in(body: Expr) -> tuple[Expr, Expr, Expr] | None:
    """The body's only reduction and the loads of its two factors, if it is a contraction."""
    reductions = find(body, "reduce")
    if len(reductions) != 1 or not (factors := factors_of(reductions[0])):
        return None
    first, second = (find(factor, "load")[0] for factor in factors)
    return reductions[0], first, second


def panel_vectors(target: Target, columns: Dim, dtype: np.dtype) -> int:
    """How many vectors wide a register tile is: as wide as fits, unless that wastes columns."""
    widest = max(1, target.registers // 8 * 4 // max(4, dtype.itemsize))
    if not isinstance(columns, int):
        return widest
    needed = -(-columns // target.lanes)
    return min(range(widest, 0, -1), key=lambda n: -(-needed // n) * n * (1 + 0.15 / n**2))
