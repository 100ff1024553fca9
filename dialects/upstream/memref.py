"""The ops of `memref` that xDSL lacks."""

from collections.abc import Sequence
from typing import Any, ClassVar, Self

from xdsl.dialects import memref
from xdsl.dialects.builtin import (
    DYNAMIC_INDEX,
    AffineMapAttr,
    BoolAttr,
    IndexType,
    IntegerAttr,
    IntegerType,
    MemRefType,
    i32,
)
from xdsl.ir import Attribute, SSAValue
from xdsl.ir.affine import AffineDimExpr
from xdsl.irdl import (
    AnyAttr,
    IRDLOperation,
    ParsePropInAttrDict,
    RangeOf,
    RangeVarConstraint,
    VarConstraint,
    base,
    irdl_op_definition,
    operand_def,
    opt_operand_def,
    opt_prop_def,
    prop_def,
    region_def,
    result_def,
    traits_def,
    var_operand_def,
    var_result_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import HasParent, IsTerminator, NoMemoryEffect

import lowerline.support.xdsl_fixes.memref  # noqa: F401
from lowerline.dialects.requirements import require
from lowerline.dialects.upstream.extension import extended

_ELEMENT = VarConstraint("T", AnyAttr())
_BUFFER = MemRefType.constr(_ELEMENT)


def _shape(value: SSAValue[Any]) -> tuple[int, ...]:
    return value.type.get_shape()


@irdl_op_definition
class ReallocOp(IRDLOperation):
    name = "memref.realloc"

    source = operand_def(_BUFFER)
    size = opt_operand_def(IndexType)
    alignment = opt_prop_def(IntegerAttr)
    result = result_def(_BUFFER)

    irdl_options = (ParsePropInAttrDict(),)
    assembly_format = "$source (`(` $size^ `)`)? attr-dict `:` type($source) `to` type($result)"

    def verify_(self) -> None:
        require(len(_shape(self.source)) == len(_shape(self.result)) == 1, "it takes one axis")
        is_dynamic = _shape(self.result) == (DYNAMIC_INDEX,)
        require(is_dynamic == (self.size is not None), "it needs an operand for a dynamic size")


@irdl_op_definition
class ReshapeOp(IRDLOperation):
    name = "memref.reshape"

    source = operand_def(_BUFFER)
    shape = operand_def(MemRefType.constr(base(IndexType) | base(IntegerType)))
    result = result_def(_BUFFER)

    assembly_format = "$source `(` $shape `)` attr-dict `:` functional-type(operands, results)"

    def verify_(self) -> None:
        require(_shape(self.shape) == (len(_shape(self.result)),), "it needs each size")


@irdl_op_definition
class TransposeOp(IRDLOperation):
    name = "memref.transpose"

    source = operand_def(_BUFFER)
    permutation = prop_def(AffineMapAttr)
    result = result_def(_BUFFER)

    traits = traits_def(NoMemoryEffect())

    def verify_(self) -> None:
        results, shape = self.permutation.data.results, _shape(self.source)
        order = [x.position if isinstance(x, AffineDimExpr) else -1 for x in results]
        require(sorted(order) == list(range(len(shape))), "it needs a permutation of the axes")
        require(_shape(self.result) == tuple(shape[x] for x in order), "its result has other sizes")

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        name, map = parser.parse_unresolved_operand(), parser.parse_affine_map()
        attributes = parser.parse_optional_attr_dict()
        parser.parse_punctuation(":")
        source = parser.resolve_operand(name, parser.parse_type())
        parser.parse_keyword("to")
        return cls.create(
            operands=[source],
            result_types=[parser.parse_type()],
            properties={"permutation": AffineMapAttr(map)},
            attributes=attributes,
        )

    def print(self, printer: Printer) -> None:
        printer.print_string(" ")
        printer.print_ssa_value(self.source)
        printer.print_string(f" {self.permutation.data}")
        printer.print_op_attributes(self.attributes)
        printer.print_string(f" : {self.source.type} to {self.result.type}")


@irdl_op_definition
class DistinctObjectsOp(IRDLOperation):
    name = "memref.distinct_objects"

    T: ClassVar = RangeVarConstraint("T", RangeOf(base(MemRefType)))
    buffers = var_operand_def(T)
    res = var_result_def(T)

    traits = traits_def(NoMemoryEffect())
    assembly_format = "$buffers attr-dict `:` type($buffers)"


@irdl_op_definition
class GenericAtomicRMWOp(IRDLOperation):
    name = "memref.generic_atomic_rmw"

    memref = operand_def(_BUFFER)
    indices = var_operand_def(IndexType)
    result = result_def(_ELEMENT)
    atomic_body = region_def("single_block")

    assembly_format = "$memref `[` $indices `]` `:` type($memref) $atomic_body attr-dict"

    def verify_(self) -> None:
        require(len(self.indices) == len(_shape(self.memref)), "it needs an index for each axis")
        block, types = self.atomic_body.block, self.result_types
        ends = isinstance(block.last_op, AtomicYieldOp) and block.last_op.operand_types == types
        require(ends and block.arg_types == types, "its region must take and yield an element")


@irdl_op_definition
class AtomicYieldOp(IRDLOperation):
    name = "memref.atomic_yield"

    result = operand_def()

    traits = traits_def(IsTerminator(), HasParent(GenericAtomicRMWOp))
    assembly_format = "$result attr-dict `:` type($result)"


class Prefetch(IRDLOperation):
    """`%buffer[%i], read, locality<3>, data : memref<8xf32>`"""

    memref = operand_def(MemRefType)
    indices = var_operand_def(IndexType)
    isWrite = prop_def(BoolAttr)
    localityHint = prop_def(IntegerAttr[i32])
    isDataCache = prop_def(BoolAttr)

    @classmethod
    def parse_indices(cls, parser: Parser) -> tuple[dict[str, Attribute], Sequence[SSAValue]]:
        return {}, parser.parse_comma_separated_list(
            parser.Delimiter.SQUARE, lambda: parser.parse_operand(IndexType())
        )

    def print_indices(self, printer: Printer) -> None:
        with printer.in_square_brackets():
            printer.print_list(self.indices, printer.print_ssa_value)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        def word(*choices: str) -> BoolAttr:
            parser.parse_punctuation(",")
            return BoolAttr.from_bool(parser.parse_keyword_in(choices) == choices[0])

        name, (properties, indices) = parser.parse_unresolved_operand(), cls.parse_indices(parser)
        properties["isWrite"], _ = word("write", "read"), word("locality")
        with parser.in_angle_brackets():
            properties["localityHint"] = IntegerAttr(parser.parse_integer(), i32)
        properties["isDataCache"], attributes = (
            word("data", "instr"),
            parser.parse_optional_attr_dict(),
        )
        parser.parse_punctuation(":")
        operands = [parser.resolve_operand(name, parser.parse_type()), *indices]
        return cls.create(operands=operands, properties=properties, attributes=attributes)

    def print(self, printer: Printer) -> None:
        printer.print_string(" ")
        printer.print_ssa_value(self.memref)
        self.print_indices(printer)
        access = "write" if self.isWrite.value.data else "read"
        cache = "data" if self.isDataCache.value.data else "instr"
        printer.print_string(f", {access}, locality<{self.localityHint.value.data}>, {cache}")
        printer.print_op_attributes(self.attributes)
        printer.print_string(f" : {self.memref.type}")


@irdl_op_definition
class PrefetchOp(Prefetch):
    name = "memref.prefetch"


MEMREF = extended(
    memref.MemRef,
    [
        *(ReallocOp, ReshapeOp, TransposeOp, DistinctObjectsOp),
        *(GenericAtomicRMWOp, AtomicYieldOp, PrefetchOp),
    ],
)
