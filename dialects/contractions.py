"""Recognizes contractions, for the compiler and the interpreter alike.

A contraction sums products of two factors. A factor is one element of a tensor, perhaps converted,
or a weight that is decoded from constants in any way. So neither costs much to evaluate again.
"""

from collections.abc import Sequence

from xdsl.dialects.linalg.ops import GenericOp
from xdsl.ir import BlockArgument, Operation, SSAValue

from lowerline.dialects.aliases import base

_PRODUCTS = ("arith.mulf", "arith.muli")
_LOADS = ("tensor.extract", "memref.load")
_CONSTANTS = ("ll.constant", "arith.constant")
_CONVERSIONS = tuple(f"arith.{x}" for x in ("ext", "trunc", "sitofp", "uitofp", "bitcast"))


def factors_of(term: SSAValue, loop: Operation) -> Sequence[SSAValue]:
    """The two factors of what the loop sums, or none."""
    product = term.owner
    if not isinstance(product, Operation) or product.name not in _PRODUCTS:
        return ()
    lhs, rhs = product.operands
    is_own = lhs is not rhs and term.has_one_use() and product.parent_op() is loop
    return (lhs, rhs) if is_own and _is_factor(lhs, loop) and _is_factor(rhs, loop) else ()


def _is_factor(factor: SSAValue, loop: Operation) -> bool:
    sources, computes = [], False
    pending, seen = [factor], set[SSAValue]()
    while pending:
        if (x := pending.pop()) in seen or x.type.name == "index":
            continue
        seen.add(x)
        op = x.owner
        if isinstance(x, BlockArgument) and isinstance(generic := op.parent_op(), GenericOp):
            sources.append(generic.operands[x.index])
        elif not isinstance(op, Operation):
            computes = True
        elif op.name in _LOADS:
            sources.append(op.operands[0])
        elif op.name == "scf.if":  # a masked load
            pending += (y for region in op.regions for y in list(region.ops)[-1].operands)
        elif op.regions:
            return False
        elif loop.is_ancestor(op) and op.name not in _CONSTANTS:
            computes |= not op.name.startswith(_CONVERSIONS)
            pending += op.operands
    is_weight = all(getattr(base(x).owner, "name", "") in _CONSTANTS for x in sources)
    return bool(sources) and (is_weight or (len(sources) == 1 and not computes))
