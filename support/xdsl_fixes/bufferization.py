"""Conversions of memrefs that have layouts, and `to_tensor` as MLIR 19 prints it."""

from typing import Any

from xdsl.dialects import bufferization
from xdsl.dialects.builtin import MemRefType, TensorType, UnitAttr, UnrankedTensorType
from xdsl.ir import Attribute, Operation
from xdsl.irdl import ResultDef
from xdsl.parser import Parser
from xdsl.utils.exceptions import VerifyException

from lowerline.support.xdsl_fixes.formats import add_property, set_syntax


def parse_conversion(parser: Parser, op_class: Any, *flags: str) -> Operation:
    """Between a tensor and a memref. If there is only one type, it is the memref's."""
    name = parser.parse_unresolved_operand()
    properties = {flag: UnitAttr() for flag in flags if parser.parse_optional_keyword(flag)}
    attributes = parser.parse_optional_attr_dict()
    parser.parse_punctuation(":")
    source = parser.parse_type()
    if parser.parse_optional_keyword("to"):
        result = parser.parse_type()
    elif isinstance(source, MemRefType):
        types = source, TensorType(source.element_type, source.shape)
        source, result = types if op_class is bufferization.ToTensorOp else types[::-1]
    else:
        parser.raise_error("expected `to` and the type of the result")
    operands = [parser.resolve_operand(name, source)]
    return op_class.create(
        operands=operands, result_types=[result], properties=properties, attributes=attributes
    )


def _verify_tensor(self: Any, attr: Attribute, constraint_context: Any) -> None:
    """xDSL turns the tensor into a memref to compare them, which then can have no layout."""
    if not isinstance(attr, TensorType | UnrankedTensorType):
        raise VerifyException(f"expected a tensor, not {attr}")


def verify_conversion(self: Any) -> None:
    self.get_irdl_definition().verify(self)
    types = (*self.operand_types, *self.result_types)
    if len({(getattr(type, "shape", None), type.element_type) for type in types}) > 1:
        raise VerifyException("it keeps the shape and the element type")


bufferization.TensorFromMemRefConstraint.verify = _verify_tensor
for _op in (
    bufferization.ToTensorOp,
    bufferization.ToBufferOp,
    bufferization.MaterializeInDestinationOp,
    bufferization.CloneOp,
):
    _op.verify_ = verify_conversion
for _, _value in bufferization.CloneOp.get_irdl_definition().results:
    _value.constr = ResultDef(MemRefType).constr
add_property(bufferization.AllocTensorOp, "memory_space", Attribute)
set_syntax(
    bufferization.ToTensorOp,
    lambda parser: parse_conversion(parser, bufferization.ToTensorOp, "restrict", "writable"),
    bufferization.ToTensorOp.print,
)
