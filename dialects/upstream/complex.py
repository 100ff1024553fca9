"""The op of `complex` that xDSL lacks."""

from typing import ClassVar

from xdsl.dialects import complex
from xdsl.dialects.arith import FastMathFlagsAttr
from xdsl.dialects.builtin import ComplexType, IntegerType
from xdsl.irdl import (
    IRDLOperation,
    VarConstraint,
    base,
    irdl_op_definition,
    operand_def,
    opt_prop_def,
    result_def,
    traits_def,
)
from xdsl.traits import Pure

from lowerline.dialects.upstream.extension import extended
from lowerline.support.xdsl_fixes.arith import FASTMATH


@irdl_op_definition
class PowiOp(IRDLOperation):
    name = "complex.powi"

    T: ClassVar = VarConstraint("T", base(ComplexType))
    lhs = operand_def(T)
    rhs = operand_def(IntegerType)
    result = result_def(T)
    fastmath = opt_prop_def(FastMathFlagsAttr)

    traits = traits_def(Pure())
    assembly_format = f"$lhs `,` $rhs {FASTMATH} attr-dict `:` type($result) `,` type($rhs)"


COMPLEX = extended(complex.Complex, [PowiOp])
