"""What can be told of the factors of a contraction."""

from lowerline.lowering.expr.nodes import Expr
from lowerline.lowering.expr.reductions import Contraction, Reduce
from lowerline.lowering.expr.scalars import Bitcast, Cast
from lowerline.lowering.expr.tensor import Load
from lowerline.lowering.expr.traversal import find


def contraction_in(element: Expr) -> Contraction | None:
    """The formula's only reduction, if that is a contraction."""
    totals = find(element, Reduce)
    return totals[0] if len(totals) == 1 and isinstance(totals[0], Contraction) else None


def is_weights(factor: Expr) -> bool:
    loads = find(factor, Load)
    return bool(loads) and all(x.tensor.is_constant for x in loads)


def stored_element(factor: Expr) -> Load | None:
    """The load, if the factor does no more than convert one."""
    while isinstance(factor, Cast | Bitcast):
        factor = factor.args[0]
    return factor if isinstance(factor, Load) else None
