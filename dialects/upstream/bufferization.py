"""The ops of `bufferization` that xDSL lacks."""

from xdsl.dialects import bufferization
from xdsl.dialects.builtin import MemRefType, TensorType, UnitAttr
from xdsl.ir import Operation
from xdsl.irdl import (
    IRDLOperation,
    irdl_op_definition,
    operand_def,
    opt_prop_def,
    result_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer

from lowerline.dialects.upstream.extension import extended
from lowerline.support.xdsl_fixes.bufferization import parse_conversion, verify_conversion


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


BUFFERIZATION = extended(bufferization.Bufferization, [ToMemrefOp, DeallocTensorOp])
