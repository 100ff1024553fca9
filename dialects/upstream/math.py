"""The ops of `math` that xDSL lacks."""

from typing import ClassVar, Self

from xdsl.dialects import math
from xdsl.dialects.arith import FastMathFlagsAttr, boolLike
from xdsl.irdl import (
    IRDLOperation,
    VarConstraint,
    irdl_op_definition,
    operand_def,
    prop_def,
    result_def,
    traits_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import Pure

from lowerline.dialects.requirements import require
from lowerline.dialects.upstream.extension import define, extended
from lowerline.support.xdsl_fixes.arith import FASTMATH
from lowerline.support.xdsl_fixes.verifiers import mask_type

_NO_FLAGS = FastMathFlagsAttr("none")


class _OnFloats(IRDLOperation):
    T: ClassVar = VarConstraint("T", math.floatingPointLike)
    operand = operand_def(T)
    fastmath = prop_def(FastMathFlagsAttr, default_value=_NO_FLAGS)

    traits = traits_def(Pure())


@irdl_op_definition
class ErfcOp(math.FloatingPointLikeUnaryMathOperation):
    name = "math.erfc"

    traits = traits_def(Pure())


@irdl_op_definition
class SincosOp(_OnFloats):
    name = "math.sincos"

    sin = result_def(_OnFloats.T)
    cos = result_def(_OnFloats.T)

    assembly_format = f"$operand {FASTMATH} attr-dict `:` type($operand)"


@irdl_op_definition
class ClampFOp(_OnFloats):
    name = "math.clampf"

    operand = operand_def(_OnFloats.T)  # again, since xDSL puts inherited operands last
    min = operand_def(_OnFloats.T)
    max = operand_def(_OnFloats.T)
    result = result_def(_OnFloats.T)

    assembly_format = (
        f"$operand `to` ` ` `[` $min `,` $max `]` {FASTMATH} attr-dict `:` type($result)"
    )


class _Classification(_OnFloats):
    result = result_def(boolLike)

    def verify_(self) -> None:
        require(self.result.type == mask_type(self.operand.type), "it keeps the shape")

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        name, flags = parser.parse_unresolved_operand(), _NO_FLAGS
        if parser.parse_optional_keyword("fastmath"):
            flags = FastMathFlagsAttr(FastMathFlagsAttr.parse_parameter(parser))
        attributes = parser.parse_optional_attr_dict()
        parser.parse_punctuation(":")
        operand = parser.resolve_operand(name, parser.parse_type())
        return cls.create(
            operands=[operand],
            result_types=[mask_type(operand.type)],
            properties={"fastmath": flags},
            attributes=attributes,
        )

    def print(self, printer: Printer) -> None:
        printer.print_string(" ")
        printer.print_ssa_value(self.operand)
        if self.fastmath != _NO_FLAGS:
            printer.print_string(" fastmath")
            self.fastmath.print_parameter(printer)
        printer.print_op_attributes(self.attributes)
        printer.print_string(f" : {self.operand.type}")


_CLASSES = [define(f"math.is{x}", _Classification) for x in ("finite", "inf", "nan", "normal")]
MATH = extended(math.Math, [ErfcOp, SincosOp, ClampFOp, *_CLASSES])
