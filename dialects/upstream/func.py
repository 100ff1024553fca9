"""Functions as values."""

from xdsl.dialects import func
from xdsl.dialects.builtin import FlatSymbolRefAttrConstr, FunctionType
from xdsl.irdl import (
    IRDLOperation,
    irdl_op_definition,
    operand_def,
    prop_def,
    result_def,
    traits_def,
    var_operand_def,
    var_result_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import Pure

import lowerline.support.xdsl_fixes.calls  # noqa: F401
from lowerline.dialects.requirements import require
from lowerline.dialects.upstream.extension import extended
from lowerline.support.xdsl_fixes.syntax import print_values


@irdl_op_definition
class ConstantOp(IRDLOperation):
    name = "func.constant"

    value = prop_def(FlatSymbolRefAttrConstr)
    result = result_def(FunctionType)

    traits = traits_def(Pure())
    assembly_format = "attr-dict $value `:` type($result)"


@irdl_op_definition
class CallIndirectOp(IRDLOperation):
    name = "func.call_indirect"

    callee = operand_def(FunctionType)
    arguments = var_operand_def()
    res = var_result_def()

    def verify_(self) -> None:
        type = FunctionType.from_lists(self.arguments.types, self.result_types)
        require(self.callee.type == type, f"it needs a function of the type {type}")

    @classmethod
    def parse(cls, parser: Parser) -> "CallIndirectOp":
        start, names = parser.pos, [parser.parse_unresolved_operand(), *parser.parse_op_args_list()]
        attributes = parser.parse_optional_attr_dict()
        parser.parse_punctuation(":")
        type = parser.parse_function_type()
        operands = parser.resolve_operands(names, [type, *type.inputs], start)
        return cls.create(operands=operands, result_types=type.outputs.data, attributes=attributes)

    def print(self, printer: Printer) -> None:
        printer.print_string(" ")
        printer.print_ssa_value(self.callee)
        print_values(printer, "", self.arguments)
        printer.print_op_attributes(self.attributes)
        printer.print_string(f" : {self.callee.type}")


FUNC = extended(func.Func, [ConstantOp, CallIndirectOp])
