"""Valid IR that xDSL's verifiers refuse, and how they report an error."""

import math
from functools import lru_cache
from typing import Any, NoReturn

from xdsl.dialects import arith, tensor
from xdsl.dialects.builtin import DYNAMIC_INDEX, ShapedType, TensorType, VectorType, i1
from xdsl.dialects.linalg.abstract_ops import LinalgStructuredOperation, NamedOperation
from xdsl.dialects.linalg.ops import FillOp, IndexOp
from xdsl.ir import Attribute, Block, Operation
from xdsl.irdl import traits_def
from xdsl.traits import HasParent, NoTerminator
from xdsl.utils.exceptions import VerifyException

from lowerline.support.errors import IS_BRIEF, Error
from lowerline.support.locations import named, op_error

_emit_error_with_module = Operation.emit_error


def _emit_error(self: Operation, message: str, underlying_error: Exception) -> NoReturn:
    """Name the op, where xDSL prints the whole module."""
    if isinstance(underlying_error, Error) and underlying_error.names_op:
        raise underlying_error
    if not IS_BRIEF.get():
        _emit_error_with_module(self, message, underlying_error)
    raise VerifyException(f"{named(self)}: {underlying_error}") from underlying_error


def verify(module: Operation) -> None:
    """`module.verify()` names no op for a misplaced terminator, or if a verifier crashes."""
    try:
        module.verify()
    except (MemoryError, RecursionError):
        raise
    except Exception:
        for op in module.walk(region_first=True):
            _verify_alone(op)
        raise


def _verify_alone(op: Operation) -> None:
    try:
        ends = (block.last_op for region in op.regions for block in region.blocks)
        if None in ends and not op.has_trait(NoTerminator):
            raise VerifyException("each of its blocks must end in a terminator")
        op.verify(verify_nested_ops=False)
    except (MemoryError, RecursionError):
        raise
    except Exception as error:
        cause = error.__cause__ if isinstance(error, VerifyException) and IS_BRIEF.get() else None
        raise op_error(op, str(cause or error) or "it is malformed") from error


def mask_type(type: Attribute) -> Attribute:
    """What comparing two values of this type gives."""
    if isinstance(type, TensorType):
        return TensorType(i1, type.shape, type.encoding)
    return VectorType(i1, type.get_shape()) if isinstance(type, VectorType) else i1


def scalar_type(type: Attribute) -> Attribute:
    return getattr(type, "element_type", type) if isinstance(type, ShapedType) else type


def allow_shapes(op_class: Any) -> None:
    """xDSL verifies casts, comparisons and selects on scalars only."""
    on_scalars = op_class.verify_

    @lru_cache(256)
    def verify_elements(
        operands: tuple[Attribute, ...], results: tuple[Attribute, ...], **properties: Attribute
    ) -> None:
        scalars = Block(arg_types=map(scalar_type, operands)).args
        types = [scalar_type(type) for type in results]
        on_scalars(op_class.create(operands=scalars, result_types=types, properties=properties))

    def verify(self: Operation) -> None:
        types = (*self.operand_types, *self.result_types)
        if not types or not isinstance(types[0], VectorType | TensorType):
            return on_scalars(self)
        if len({mask_type(type) for type in types}) > 1:
            unit = "number of lanes" if isinstance(types[0], VectorType) else "shape"
            raise VerifyException(f"operands and result must have the same {unit}")
        verify_elements(tuple(self.operand_types), tuple(self.result_types), **self.properties)

    op_class.verify_ = verify


def _verify_definition(self: Any) -> None:
    self.get_irdl_definition().verify(self)


def _verify_pad(self: tensor.PadOp) -> None:
    """A result may have a static size where the padding is dynamic, and the other way round."""
    _verify_definition(self)
    source: Any = self.source.type
    lows, highs = self.static_low.get_values(), self.static_high.get_values()
    lists = source.get_shape(), lows, highs, self.result.type.get_shape()
    if {len(each) for each in lists} != {len(self.region.block.args)}:
        raise VerifyException("it needs two paddings and an index in its region for each axis")
    if (lows.count(DYNAMIC_INDEX), highs.count(DYNAMIC_INDEX)) != (len(self.low), len(self.high)):
        raise VerifyException("it needs an operand for each dynamic padding")
    for axis, (*parts, size) in enumerate(zip(*lists)):
        if DYNAMIC_INDEX not in (*parts, size) and sum(parts) != size:
            raise VerifyException(f"axis {axis} is padded to {sum(parts)}, not {size}")


def _verify_expand(self: tensor.ExpandShapeOp) -> None:
    """A scalar has no axis to group the result's under, and a size may be static on one side."""
    _verify_definition(self)
    source: Any = self.src.type
    sizes, shape = source.get_shape(), self.result.type.get_shape()
    groups = [[axis.value.data for axis in group] for group in self.reassociation]
    if not sizes and not groups:
        sizes, groups = (1,), [[*range(len(shape))]]
    if len(groups) != len(sizes) or sum(map(len, groups)) != len(shape):
        raise VerifyException("it needs a group of the result's axes for each of the source's")
    static = self.static_output_shape.get_values()
    if (len(static), static.count(DYNAMIC_INDEX)) != (len(shape), len(self.dynamic_output_shape)):
        raise VerifyException("its output_shape needs a size for each axis")
    remaining = iter(shape)
    for size, group in zip(sizes, groups):
        parts = [next(remaining) for _ in group]
        if DYNAMIC_INDEX not in (size, *parts) and math.prod(parts) != size:
            raise VerifyException(f"it cannot expand a size of {size} into {parts}")


def _verify_fill(self: FillOp) -> None:
    """An index or a complex number can fill a tensor too."""
    _verify_definition(self)
    if (len(self.inputs), len(self.outputs)) != (1, 1):
        raise VerifyException("it takes one value and one output")
    if isinstance(type := self.inputs[0].type, ShapedType):
        raise VerifyException(f"its value must be a scalar, not {type}")


def _body_types(operands: Any) -> list[Any]:
    return [scalar_type(operand.type) for operand in operands]


Operation.emit_error = _emit_error
tensor.ReshapeOp.verify_ = _verify_definition  # xDSL's own check refuses valid dynamic shapes
tensor.ExpandShapeOp.verify_ = _verify_expand
tensor.PadOp.verify_ = _verify_pad
FillOp.verify_ = _verify_fill
NamedOperation.body_arg_types = staticmethod(_body_types)  # pyright: ignore
IndexOp.traits = IndexOp.get_irdl_definition().traits = traits_def(
    HasParent(LinalgStructuredOperation)
)
INTEGER_CASTS = (
    *(arith.FPToSIOp, arith.FPToUIOp, arith.SIToFPOp, arith.UIToFPOp),
    *(arith.ExtSIOp, arith.ExtUIOp, arith.TruncIOp, arith.IndexCastOp),
)
for _op in (arith.CmpfOp, arith.CmpiOp, arith.SelectOp, *INTEGER_CASTS):
    allow_shapes(_op)
