"""The custom syntax and the properties that xDSL's memref ops lack."""

from typing import Any

from xdsl.dialect_interfaces.op_asm import OpAsmDialectInterface
from xdsl.dialects import memref
from xdsl.dialects.builtin import (
    DYNAMIC_INDEX,
    BoolAttr,
    Builtin,
    DenseIntOrFPElementsAttr,
    DenseResourceAttr,
    IntegerAttr,
    MemRefType,
    StringAttr,
    TensorType,
    UnitAttr,
)
from xdsl.ir import Attribute
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.utils.exceptions import VerifyException

from lowerline.support.xdsl_fixes.arith import AtomicKind, verify_kind
from lowerline.support.xdsl_fixes.formats import add_property, set_format, set_syntax


def _parse_elements(parser: Parser, type: TensorType[Any]) -> Attribute:
    if parser.parse_optional_keyword("uninitialized"):
        return UnitAttr()
    if parser.parse_optional_keyword("dense"):
        return parser.parse_dense_int_or_fp_elements_attr(type)
    parser.parse_keyword("dense_resource")
    store: Any = Builtin.get_interface(OpAsmDialectInterface)
    with parser.in_angle_brackets():
        handle = parser._parse_dialect_resource_handle("builtin", store)
    return DenseResourceAttr.from_params(handle, type)


def _parse_global(parser: Parser) -> memref.GlobalOp:
    properties: dict[str, Attribute] = {}
    if (visibility := parser.parse_optional_str_literal()) is not None:
        properties["sym_visibility"] = StringAttr(visibility)
    if parser.parse_optional_keyword("constant"):
        properties["constant"] = UnitAttr()
    properties["sym_name"] = parser.parse_symbol_name()
    parser.parse_punctuation(":")
    start, type = parser.pos, parser.parse_type()
    if not isinstance(type, MemRefType) or not type.has_static_shape():
        parser.raise_error(f"a global must be a memref of a static shape, not {type}", start)
    properties["type"] = type
    if parser.parse_optional_punctuation("="):
        elements = TensorType(type.element_type, type.shape)
        properties["initial_value"] = _parse_elements(parser, elements)
    if "alignment" in (attributes := parser.parse_optional_attr_dict()):
        properties["alignment"] = attributes.pop("alignment")
    return memref.GlobalOp.create(properties=properties, attributes=attributes)


def _print_global(self: memref.GlobalOp, printer: Printer) -> None:
    printer.print_string(f" {self.sym_visibility}" if self.sym_visibility is not None else "")
    printer.print_string(" constant " if self.constant is not None else " ")
    printer.print_symbol_name(self.sym_name)
    printer.print_string(" : ")
    printer.print_attribute(self.type)
    value: Any = self.initial_value
    if isinstance(value, UnitAttr):
        printer.print_string(" = uninitialized")
    elif value is not None:
        printer.print_string(" = ")
        value.print_without_type(printer)
    alignment = {} if self.alignment is None else {"alignment": self.alignment}
    printer.print_op_attributes(alignment | self.attributes)


def _verify_copy(self: memref.CopyOp) -> None:
    """A size may be static on one side only."""
    self.get_irdl_definition().verify(self)
    types: Any = self.operand_types
    source, target = (type.get_shape() for type in types)
    fits = all(a == b or DYNAMIC_INDEX in (a, b) for a, b in zip(source, target))
    if not fits or len(source) != len(target) or types[0].element_type != types[1].element_type:
        raise VerifyException(f"it cannot copy a {types[0]} to a {types[1]}")


memref.CopyOp.verify_ = _verify_copy
add_property(memref.GlobalOp, "sym_visibility", StringAttr)
add_property(
    memref.GlobalOp, "initial_value", UnitAttr | DenseIntOrFPElementsAttr | DenseResourceAttr
)
set_syntax(memref.GlobalOp, _parse_global, _print_global)
for _op in (memref.LoadOp, memref.StoreOp):
    add_property(_op, "alignment", IntegerAttr)
    add_property(_op, "invariant", BoolAttr)
    set_format(_op, _op.assembly_format or "")
set_format(memref.RankOp, "$source attr-dict `:` type($source)")
set_format(memref.MemorySpaceCastOp, "$source attr-dict `:` type($source) `to` type($dest)")
set_format(
    memref.ExtractAlignedPointerAsIndexOp,
    "$source `:` type($source) `->` type($aligned_pointer) attr-dict",
)
set_format(
    memref.AtomicRMWOp,
    "custom<AtomicKind>($kind) $value `,` $memref `[` $indices `]` attr-dict "
    "`:` `(` type($value) `,` type($memref) `)` `->` type($result)",
    AtomicKind,
)
memref.AtomicRMWOp.verify_ = lambda self: verify_kind(self.kind.value.data, self.result.type)
