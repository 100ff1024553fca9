"""The ops of `arith` that xDSL lacks."""

from typing import ClassVar

from xdsl.dialects import arith
from xdsl.dialects.builtin import IndexType, IntegerType, UnitAttr
from xdsl.irdl import (
    IRDLOperation,
    VarConstraint,
    irdl_op_definition,
    operand_def,
    opt_prop_def,
    result_def,
    traits_def,
)
from xdsl.traits import Pure

from lowerline.dialects.requirements import require
from lowerline.dialects.upstream.extension import define, extended
from lowerline.support.xdsl_fixes.arith import FLOAT_FLAGS, ROUNDING, Rounding
from lowerline.support.xdsl_fixes.verifiers import mask_type, scalar_type


class _FloatBinary(arith.FloatingPointLikeBinaryOperation):
    traits = traits_def(Pure())


RemfOp = define("arith.remf", _FloatBinary)
MaximumnumfOp = define("arith.maximumnumf", _FloatBinary)
MinimumnumfOp = define("arith.minimumnumf", _FloatBinary)


@irdl_op_definition
class IndexCastUIOp(IRDLOperation):
    name = "arith.index_castui"

    input = operand_def(arith.signlessIntegerLike)
    result = result_def(arith.signlessIntegerLike)
    nonNeg = opt_prop_def(UnitAttr)

    traits = traits_def(Pure())
    assembly_format = "$input (`nneg` $nonNeg^)? attr-dict `:` type($input) `to` type($result)"

    def verify_(self) -> None:
        source, result = self.input.type, self.result.type
        kinds = {type(scalar_type(source)), type(scalar_type(result))}
        require(kinds == {IndexType, IntegerType}, "it casts between an index and an integer")
        require(mask_type(source) == mask_type(result), "it keeps the shape")


@irdl_op_definition
class ConvertFOp(IRDLOperation):
    """Between floats of one width, such as f16 and bf16."""

    name = "arith.convertf"

    input = operand_def(arith.floatingPointLike)
    result = result_def(arith.floatingPointLike)
    roundingmode = opt_prop_def(ROUNDING)
    fastmath = opt_prop_def(arith.FastMathFlagsAttr)

    traits = traits_def(Pure())
    assembly_format = f"$input {FLOAT_FLAGS} attr-dict `:` type($input) `to` type($result)"
    custom_directives = (Rounding,)

    def verify_(self) -> None:
        require(mask_type(self.input.type) == mask_type(self.result.type), "it keeps the shape")


@irdl_op_definition
class FlushDenormalsOp(IRDLOperation):
    name = "arith.flush_denormals"

    T: ClassVar = VarConstraint("T", arith.floatingPointLike)
    operand = operand_def(T)
    result = result_def(T)

    traits = traits_def(Pure())
    assembly_format = "$operand attr-dict `:` type($result)"


@irdl_op_definition
class SubUIExtendedOp(IRDLOperation):
    name = "arith.subui_extended"

    T: ClassVar = VarConstraint("T", arith.signlessIntegerLike)
    lhs = operand_def(T)
    rhs = operand_def(T)
    diff = result_def(T)
    borrow = result_def(arith.boolLike)

    traits = traits_def(Pure())
    assembly_format = "$lhs `,` $rhs attr-dict `:` type($diff) `,` type($borrow)"

    def verify_(self) -> None:
        require(self.borrow.type == mask_type(self.diff.type), "it has a borrow for each element")


ARITH = extended(
    arith.Arith,
    [
        *(RemfOp, MaximumnumfOp, MinimumnumfOp),
        *(IndexCastUIOp, ConvertFOp, FlushDenormalsOp, SubUIExtendedOp),
    ],
)
