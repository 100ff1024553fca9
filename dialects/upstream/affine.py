"""The ops of `affine` that xDSL lacks."""

from collections.abc import Sequence
from typing import Self

from xdsl.dialects import affine
from xdsl.dialects.builtin import AffineMapAttr, DenseArrayBase, IndexType, UnitAttr, i64
from xdsl.ir import Attribute, SSAValue
from xdsl.irdl import (
    AttrSizedOperandSegments,
    IRDLOperation,
    irdl_op_definition,
    operand_def,
    opt_prop_def,
    prop_def,
    result_def,
    traits_def,
    var_operand_def,
    var_result_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import Pure

from lowerline.dialects.requirements import require
from lowerline.dialects.upstream.extension import extended, parse_mixed, print_mixed, require_mixed
from lowerline.dialects.upstream.memref import Prefetch
from lowerline.support.xdsl_fixes.affine import (
    parse_applied,
    print_applied,
    print_indices,
    verify_applied,
)


@irdl_op_definition
class MaxOp(IRDLOperation):
    name = "affine.max"

    arguments = var_operand_def(IndexType)
    map = prop_def(AffineMapAttr)
    result = result_def(IndexType)

    traits = traits_def(Pure())

    def verify_(self) -> None:
        verify_applied(self.map, self.arguments)
        require(self.map.data.results, "its map needs a result")

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        map, operands = parse_applied(parser, AffineMapAttr)
        return cls.create(
            operands=operands,
            result_types=[IndexType()],
            properties={"map": map},
            attributes=parser.parse_optional_attr_dict(),
        )

    def print(self, printer: Printer) -> None:
        print_applied(printer, self.map, self.arguments)
        printer.print_op_attributes(self.attributes)


def _require_basis(op: "DelinearizeIndexOp | LinearizeIndexOp") -> None:
    require_mixed(op.dynamic_basis, op.static_basis)
    has_sizes = op.multi_index and len(op.multi_index) - len(op.static_basis) in (0, 1)
    require(has_sizes, "its basis needs a size for each index, but perhaps the first")


@irdl_op_definition
class DelinearizeIndexOp(IRDLOperation):
    name = "affine.delinearize_index"

    linear_index = operand_def(IndexType)
    dynamic_basis = var_operand_def(IndexType)
    static_basis = prop_def(DenseArrayBase.constr(i64))
    multi_index = var_result_def(IndexType)

    traits = traits_def(Pure())

    def verify_(self) -> None:
        _require_basis(self)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        index, (dynamic, static) = parser.parse_operand(IndexType()), parse_mixed(parser, "into")
        attributes = parser.parse_optional_attr_dict()
        parser.parse_punctuation(":")
        return cls.create(
            operands=[index, *dynamic],
            result_types=parser.parse_comma_separated_list(
                parser.Delimiter.NONE, parser.parse_type
            ),
            properties={"static_basis": static},
            attributes=attributes,
        )

    def print(self, printer: Printer) -> None:
        printer.print_string(" ")
        printer.print_ssa_value(self.linear_index)
        print_mixed(printer, " into ", self.dynamic_basis, self.static_basis)
        printer.print_op_attributes(self.attributes)
        printer.print_string(f" : {', '.join(map(str, self.result_types))}")


@irdl_op_definition
class LinearizeIndexOp(IRDLOperation):
    name = "affine.linearize_index"

    multi_index = var_operand_def(IndexType)
    dynamic_basis = var_operand_def(IndexType)
    static_basis = prop_def(DenseArrayBase.constr(i64))
    disjoint = opt_prop_def(UnitAttr)
    linear_index = result_def(IndexType)

    irdl_options = (AttrSizedOperandSegments(as_property=True),)
    traits = traits_def(Pure())

    def verify_(self) -> None:
        _require_basis(self)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        disjoint = UnitAttr() if parser.parse_optional_keyword("disjoint") else None
        indices = parser.parse_comma_separated_list(
            parser.Delimiter.SQUARE, lambda: parser.parse_operand(IndexType())
        )
        (dynamic, static), attributes = parse_mixed(parser, "by"), parser.parse_optional_attr_dict()
        parser.parse_punctuation(":")
        return cls.build(
            operands=[indices, dynamic],
            result_types=[parser.parse_type()],
            properties={"static_basis": static, "disjoint": disjoint},
            attributes=attributes,
        )

    def print(self, printer: Printer) -> None:
        with printer.delimited(" [" if self.disjoint is None else " disjoint [", "]"):
            printer.print_list(self.multi_index, printer.print_ssa_value)
        print_mixed(printer, " by ", self.dynamic_basis, self.static_basis)
        printer.print_op_attributes(self.attributes)
        printer.print_string(" : index")


@irdl_op_definition
class PrefetchOp(Prefetch):
    name = "affine.prefetch"

    map = prop_def(AffineMapAttr)

    def verify_(self) -> None:
        verify_applied(self.map, self.indices)

    @classmethod
    def parse_indices(cls, parser: Parser) -> tuple[dict[str, Attribute], Sequence[SSAValue]]:
        map, indices = parser.parse_affine_map_of_ssa_ids()
        return {"map": AffineMapAttr(map)}, indices

    def print_indices(self, printer: Printer) -> None:
        print_indices(printer, self.map.data, self.indices)


AFFINE = extended(affine.Affine, [MaxOp, DelinearizeIndexOp, LinearizeIndexOp, PrefetchOp])
