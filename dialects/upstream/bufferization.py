"""The ops of `bufferization` that xDSL lacks."""

from collections.abc import Sequence
from typing import Self

from xdsl.dialects import bufferization
from xdsl.dialects.builtin import MemRefType, TensorType, UnitAttr, i1
from xdsl.ir import Operation, SSAValue
from xdsl.irdl import (
    AttrSizedOperandSegments,
    IRDLOperation,
    irdl_op_definition,
    operand_def,
    opt_prop_def,
    result_def,
    var_operand_def,
    var_result_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer

from lowerline.dialects.requirements import require
from lowerline.dialects.upstream.extension import extended
from lowerline.support.xdsl_fixes.bufferization import parse_conversion, verify_conversion
from lowerline.support.xdsl_fixes.syntax import print_values


@irdl_op_definition
class ToMemrefOp(IRDLOperation):
    """What `to_buffer` was called until MLIR 21."""

    name = "bufferization.to_memref"

    tensor = operand_def(TensorType)
    memref = result_def(MemRefType)
    read_only = opt_prop_def(UnitAttr)

    def verify_(self) -> None:
        verify_conversion(self)

    @classmethod
    def parse(cls, parser: Parser) -> Operation:  # pyright: ignore[reportIncompatibleMethodOverride]
        return parse_conversion(parser, cls, "read_only")

    def print(self, printer: Printer) -> None:
        printer.print_string(" ")
        printer.print_ssa_value(self.tensor)
        printer.print_string("" if self.read_only is None else " read_only")
        printer.print_op_attributes(self.attributes)
        printer.print_string(f" : {self.memref.type}")


@irdl_op_definition
class DeallocTensorOp(IRDLOperation):
    name = "bufferization.dealloc_tensor"

    tensor = operand_def(TensorType)

    assembly_format = "$tensor attr-dict `:` type($tensor)"


@irdl_op_definition
class DeallocOp(IRDLOperation):
    name = "bufferization.dealloc"

    memrefs = var_operand_def(MemRefType)
    conditions = var_operand_def(i1)
    retained = var_operand_def(MemRefType)
    updated_conditions = var_result_def(i1)

    irdl_options = (AttrSizedOperandSegments(as_property=True),)

    def verify_(self) -> None:
        require(len(self.memrefs) == len(self.conditions), "it needs a condition for each memref")
        require(len(self.retained) == len(self.results), "it needs a result for each retained one")

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        def buffers() -> Sequence[SSAValue]:
            start, bare = parser.pos, parser.Delimiter.NONE
            names = parser.parse_comma_separated_list(bare, parser.parse_unresolved_operand)
            parser.parse_punctuation(":")
            types = parser.parse_comma_separated_list(bare, parser.parse_type)
            parser.parse_punctuation(")")
            return parser.resolve_operands(names, types, start)

        memrefs, conditions, retained = (), (), ()
        if parser.parse_optional_punctuation("("):
            memrefs, _ = buffers(), parser.parse_keyword("if")
            conditions = parser.parse_comma_separated_list(
                parser.Delimiter.PAREN, lambda: parser.parse_operand(i1)
            )
        if parser.parse_optional_keyword("retain"):
            _, retained = parser.parse_punctuation("("), buffers()
        return cls.build(
            operands=[memrefs, conditions, retained],
            result_types=[[i1] * len(retained)],
            attributes=parser.parse_optional_attr_dict(),
        )

    def print(self, printer: Printer) -> None:
        def buffers(before: str, values: Sequence[SSAValue]) -> None:
            with printer.delimited(before, f" : {', '.join(str(x.type) for x in values)})"):
                printer.print_list(values, printer.print_ssa_value)

        if self.memrefs:
            buffers(" (", self.memrefs)
            print_values(printer, " if ", self.conditions)
        if self.retained:
            buffers(" retain (", self.retained)
        printer.print_op_attributes(self.attributes)


BUFFERIZATION = extended(bufferization.Bufferization, [ToMemrefOp, DeallocTensorOp, DeallocOp])
