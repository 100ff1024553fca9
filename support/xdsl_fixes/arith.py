"""The flags that xDSL's arith ops lack, and casts of tensors in their custom syntax."""

from typing import Any

from xdsl.dialects import arith
from xdsl.dialects.builtin import UnitAttr, container_of
from xdsl.irdl import OperandDef

from lowerline.support.xdsl_fixes.formats import add_property, set_format
from lowerline.support.xdsl_fixes.verifiers import INTEGER_CASTS

_CAST = "$input {} attr-dict `:` type($input) `to` type($result)"


def _parse_shapes(op_class: Any) -> None:
    definition = op_class.get_irdl_definition()
    for _, value in (*definition.operands, *definition.results):
        value.constr = OperandDef(container_of(value.constr.constraint.constr)).constr


for _op in INTEGER_CASTS:
    _parse_shapes(_op)
for _op in (arith.DivSIOp, arith.DivUIOp, arith.ShRSIOp, arith.ShRUIOp):
    add_property(_op, "isExact", UnitAttr)
    set_format(_op, "$lhs `,` $rhs (`exact` $isExact^)? attr-dict `:` type($result)")
for _op in (arith.ExtUIOp, arith.UIToFPOp):
    add_property(_op, "nonNeg", UnitAttr)
    set_format(_op, _CAST.format("(`nneg` $nonNeg^)?"))
for _op in (arith.ExtFOp, arith.TruncFOp):
    add_property(_op, "fastmath", arith.FastMathFlagsAttr)
    set_format(_op, _CAST.format("(`fastmath` `` $fastmath^)?"))
add_property(arith.TruncIOp, "overflowFlags", arith.IntegerOverflowAttr)
set_format(arith.TruncIOp, _CAST.format("(`overflow` `` $overflowFlags^)?"))
