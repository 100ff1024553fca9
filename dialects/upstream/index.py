"""The `index` dialect: arithmetic on indices, whatever their width."""

from enum import auto

from xdsl.dialects.builtin import BoolAttr, IndexType, IntegerAttr, IntegerType, i1
from xdsl.dialects.utils import EnumAttribute
from xdsl.ir import Dialect, SpacedOpaqueSyntaxAttribute
from xdsl.irdl import (
    IRDLOperation,
    irdl_attr_definition,
    irdl_op_definition,
    operand_def,
    prop_def,
    result_def,
    traits_def,
)
from xdsl.traits import NoMemoryEffect
from xdsl.utils.str_enum import StrEnum

from lowerline.dialects.requirements import require
from lowerline.dialects.upstream.extension import define

BINARY = {
    **{name: f"{name}i" for name in ("add", "sub", "mul", "shl", "and", "or", "xor")},
    **{
        name + sign: f"{name}{sign}i"
        for name in ("div", "ceildiv", "rem", "max", "min", "shr")
        for sign in "su"
    },
    "floordivs": "floordivsi",
}
"""The op of `arith` that each is the same as."""

IndexPredicate = StrEnum(
    "IndexPredicate", {x: auto() for x in "eq ne slt sle sgt sge ult ule ugt uge".split()}
)


@irdl_attr_definition
class PredicateAttr(EnumAttribute[IndexPredicate], SpacedOpaqueSyntaxAttribute):
    name = "index.cmp_predicate"


class _OnIndices(IRDLOperation):
    traits = traits_def(NoMemoryEffect())


class _Binary(_OnIndices):
    lhs = operand_def(IndexType)
    rhs = operand_def(IndexType)
    result = result_def(IndexType)

    assembly_format = "$lhs `,` $rhs attr-dict"


class _IndexCast(_OnIndices):
    input = operand_def(IndexType | IntegerType)
    output = result_def(IndexType | IntegerType)

    assembly_format = "$input attr-dict `:` type($input) `to` type($output)"

    def verify_(self) -> None:
        differ = type(self.input.type) is not type(self.output.type)
        require(differ, "it casts between an index and an integer")


@irdl_op_definition
class CmpOp(_OnIndices):
    name = "index.cmp"

    pred = prop_def(PredicateAttr)
    lhs = operand_def(IndexType)
    rhs = operand_def(IndexType)
    result = result_def(i1)

    assembly_format = "$pred `(` $lhs `,` $rhs `)` attr-dict"


@irdl_op_definition
class ConstantOp(_OnIndices):
    name = "index.constant"

    value = prop_def(IntegerAttr.constr(IndexType()))
    result = result_def(IndexType)

    assembly_format = "attr-dict $value"


@irdl_op_definition
class BoolConstantOp(_OnIndices):
    name = "index.bool.constant"

    value = prop_def(BoolAttr)
    result = result_def(i1)

    assembly_format = "attr-dict $value"


@irdl_op_definition
class SizeOfOp(_OnIndices):
    name = "index.sizeof"

    result = result_def(IndexType)

    assembly_format = "attr-dict"


INDEX = Dialect(
    "index",
    [
        *(define(f"index.{name}", _Binary) for name in BINARY),
        *(define(f"index.cast{sign}", _IndexCast) for sign in "su"),
        *(CmpOp, ConstantOp, BoolConstantOp, SizeOfOp),
    ],
    [PredicateAttr],
)
