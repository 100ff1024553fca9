"""All of linalg. Every structured op is one of xDSL's `LinalgStructuredOperation`s.

    generic = generalized(op)       # any structured op, from linalg.fill to linalg.reduce
    conv = named_op("linalg.conv_2d_nchw_fchw", [x, w], [init], strides=[2, 2], dilations=[1, 1])
    TransposeOp.of(x, init, [1, 0]), BroadcastOp.of(x, init, [0])

Only `SoftmaxOp`, `PackOp` and `UnPackOp` are not structured.
"""

from collections.abc import Sequence
from typing import Any, ClassVar, Self

from xdsl.dialects import linalg
from xdsl.dialects.builtin import (
    AffineMapAttr,
    ArrayAttr,
    DenseArrayBase,
    DenseIntOrFPElementsAttr,
    IntegerAttr,
    ShapedType,
    TensorType,
    i64,
)
from xdsl.dialects.linalg.abstract_ops import LinalgStructuredOperation
from xdsl.dialects.linalg.attrs import IteratorTypeAttr
from xdsl.dialects.linalg.ops import FillOp, GenericOp, YieldOp
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue
from xdsl.ir.affine import AffineDimExpr, AffineMap
from xdsl.irdl import (
    IRDLOperation,
    SameVariadicOperandSize,
    irdl_op_definition,
    operand_def,
    prop_def,
    var_operand_def,
    var_result_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer

from lowerline.dialects.requirements import require
from lowerline.dialects.upstream import named, structured
from lowerline.dialects.upstream.extension import define, extended
from lowerline.dialects.upstream.named import parse_operands, print_operands, rank, tensor_types
from lowerline.dialects.upstream.packing import Pack, Unpack, have_equal_sizes
from lowerline.support.xdsl_fixes.verifiers import scalar_type


def generalized(op: LinalgStructuredOperation) -> GenericOp:
    """An equal `linalg.generic` on the same operands, which is in no block yet."""
    if isinstance(op, FillOp):  # xDSL's body does not convert the value
        body = structured.NAMED[op.name].body(_elements(op.operands))
    else:
        body = op.body.clone()
    maps, iterators = op.get_indexing_maps(), op.get_iterator_types()
    generic = GenericOp(op.inputs, op.outputs, body, maps, iterators, op.result_types)
    generic.location = op.location
    return generic


def named_op(
    name: str,
    inputs: Sequence[SSAValue],
    outputs: Sequence[SSAValue],
    **properties: Attribute | Sequence[int],
) -> named.NamedOp:
    """An op of `structured.NAMED` other than `linalg.fill`, with its results and its body."""
    attributes = {
        key: value
        if isinstance(value, Attribute)
        else DenseIntOrFPElementsAttr.from_list(TensorType(i64, [len(value)]), value)
        for key, value in properties.items()
    }
    return named.CLASSES[name].of(inputs, outputs, **attributes)


def _elements(values: Sequence[SSAValue]) -> list[Attribute]:
    return [scalar_type(value.type) for value in values]


def _projection(loops: int, kept: Sequence[int]) -> AffineMapAttr:
    return AffineMapAttr(AffineMap(loops, 0, tuple(map(AffineDimExpr, kept))))


def _without(loops: int, dropped: Sequence[int]) -> AffineMapAttr:
    is_valid = len(set(dropped) & set(range(loops))) == len(dropped)
    require(is_valid, f"its dimensions must differ, and be below {loops}")
    return _projection(loops, [loop for loop in range(loops) if loop not in dropped])


class _Axes(LinalgStructuredOperation):
    """`linalg.reduce { arith.addf } ins(...) outs(...) dimensions = [1]`, and the like."""

    AXES: ClassVar[str | None] = "dimensions"
    HAS_REGION: ClassVar[bool] = False

    @classmethod
    def _build(
        cls,
        inputs: Sequence[SSAValue],
        outputs: Sequence[SSAValue],
        axes: Sequence[int],
        body: Region | None = None,
    ) -> Self:
        if body is None:
            body = Region(block := Block(arg_types=_elements([*inputs, *outputs])))
            block.add_op(YieldOp(*block.args[:1]))
        return cls.create(
            operands=[*inputs, *outputs],
            result_types=tensor_types(outputs),
            properties={cls.AXES: DenseArrayBase.from_list(i64, axes)} if cls.AXES else {},
            regions=[body],
        )

    def get_iterator_types(self) -> ArrayAttr[IteratorTypeAttr]:
        return ArrayAttr(structured.iterator_types(self.get_indexing_maps().data[-1].data))

    def verify_(self) -> None:
        require(bool(self.outputs), "it needs an output")
        require(self.HAS_REGION or len(self.operands) == 2, "it takes one input and one output")
        named.verify_structure(self)

    @classmethod
    def _payload_operands(cls, arguments: Sequence[SSAValue]) -> Sequence[SSAValue]:
        return arguments

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        payload, flags = None, {}
        if cls.HAS_REGION and parser.parse_optional_punctuation("{"):
            payload = parser._get_op_by_name(parser.parse_identifier_or_str_literal())
            flags = parser.parse_optional_attr_dict()
            parser.parse_punctuation("}")
        inputs, outputs = parse_operands(parser, "ins"), parse_operands(parser, "outs")
        require(bool(outputs), "it needs an output")
        require(cls.AXES is None or len(inputs) == len(outputs), "it needs an output per input")
        axes, body = [], None
        if cls.AXES:
            parser.parse_keyword(cls.AXES)
            parser.parse_punctuation("=")
            axes = parser.parse_comma_separated_list(parser.Delimiter.SQUARE, parser.parse_integer)
        attributes = parser.parse_optional_attr_dict()
        if payload:
            body = Region(block := Block(arg_types=_elements([*inputs, *outputs])))
            operands = cls._payload_operands(block.args)
            op = payload.create(operands=operands, result_types=[block.args[-1].type])
            op.properties |= flags
            block.add_ops([op, YieldOp(op)])
        elif cls.HAS_REGION:
            body = parser.parse_region(
                parser.parse_comma_separated_list(parser.Delimiter.PAREN, lambda: _argument(parser))
            )
        op = cls._build(inputs, outputs, axes, body)
        op.attributes |= attributes
        return op

    def _payload(self) -> Operation | None:
        """The one op of a body that has the short form."""
        first, *rest = self.body.block.ops
        is_short = len(rest) == 1 and len(first.results) == 1 and not first.regions
        is_short = is_short and list(rest[0].operands) == list(first.results)
        operands = self._payload_operands(self.body.block.args)
        return first if is_short and list(first.operands) == list(operands) else None

    def print(self, printer: Printer) -> None:
        payload: Any = self._payload() if self.HAS_REGION else None
        if payload:
            known = payload.get_irdl_definition().properties
            flags = {k: v for k, v in payload.properties.items() if v != known[k].default_value}
            printer.print_string(f" {{ {payload.name}")
            printer.print_op_attributes(flags)
            printer.print_string(" }")
        print_operands(printer, "ins", self.inputs)
        print_operands(printer, "outs", self.outputs)
        if self.AXES:
            printer.print_string(f" {self.AXES} = {list(getattr(self, self.AXES).get_values())}")
        printer.print_op_attributes(self.attributes)
        if self.HAS_REGION and not payload:
            printer.print_string(" ")
            with printer.in_parens():
                printer.print_list(self.body.block.args, printer.print_block_argument)
            printer.print_string(" ")
            printer.print_region(self.body, print_entry_block_args=False)


def _argument(parser: Parser) -> Parser.Argument:
    argument = parser.parse_argument()
    argument.location = parser.parse_optional_location()
    return argument


@irdl_op_definition
class TransposeOp(_Axes):
    name = "linalg.transpose"
    AXES: ClassVar = "permutation"

    permutation = prop_def(DenseArrayBase.constr(i64))
    irdl_options = (SameVariadicOperandSize(),)

    @classmethod
    def of(cls, input: SSAValue, output: SSAValue, permutation: Sequence[int]) -> Self:
        return cls._build([input], [output], permutation)

    def get_indexing_maps(self) -> ArrayAttr[AffineMapAttr]:
        order, loops = self.permutation.get_values(), range(rank(self.outputs[0]))
        require(sorted(order) == list(loops), f"it needs a permutation of {len(loops)} axes")
        inverse = [order.index(axis) for axis in loops]
        return ArrayAttr(_projection(len(loops), each) for each in (inverse, loops))


@irdl_op_definition
class BroadcastOp(_Axes):
    name = "linalg.broadcast"

    dimensions = prop_def(DenseArrayBase.constr(i64))
    irdl_options = (SameVariadicOperandSize(),)

    @classmethod
    def of(cls, input: SSAValue, output: SSAValue, dimensions: Sequence[int]) -> Self:
        return cls._build([input], [output], dimensions)

    def get_indexing_maps(self) -> ArrayAttr[AffineMapAttr]:
        loops = rank(self.outputs[0])
        return ArrayAttr(_without(loops, each) for each in (self.dimensions.get_values(), ()))


@irdl_op_definition
class ReduceOp(_Axes):
    name = "linalg.reduce"
    HAS_REGION: ClassVar = True

    dimensions = prop_def(DenseArrayBase.constr(i64))
    irdl_options = (SameVariadicOperandSize(),)

    @classmethod
    def of(
        cls,
        inputs: Sequence[SSAValue],
        outputs: Sequence[SSAValue],
        dimensions: Sequence[int],
        body: Region,
    ) -> Self:
        return cls._build(inputs, outputs, dimensions, body)

    @classmethod
    def _payload_operands(cls, arguments: Sequence[SSAValue]) -> Sequence[SSAValue]:
        return [arguments[-1], *arguments[:-1]]

    def get_indexing_maps(self) -> ArrayAttr[AffineMapAttr]:
        loops, count = rank(self.inputs[0]), len(self.inputs)
        reduced = _without(loops, self.dimensions.get_values())
        return ArrayAttr([_without(loops, ())] * count + [reduced] * count)


@irdl_op_definition
class MapOp(_Axes):
    name = "linalg.map"
    AXES: ClassVar = None
    HAS_REGION: ClassVar = True

    inputs: Any = var_operand_def()  # again, since xDSL puts inherited operands last
    outputs: Any = operand_def(ShapedType)

    @classmethod
    def create(cls, **parts: Any) -> Self:  # pyright: ignore[reportIncompatibleMethodOverride]
        """Before MLIR 22, the body had no argument for the output."""
        op = super().create(**parts)
        for block in (block for region in op.regions for block in region.blocks):
            if len(block.args) == len(op.operands) - 1:
                block.insert_arg(scalar_type(op.operands[-1].type), len(block.args))
        return op

    @classmethod
    def _payload_operands(cls, arguments: Sequence[SSAValue]) -> Sequence[SSAValue]:
        return arguments[:-1]

    def get_indexing_maps(self) -> ArrayAttr[AffineMapAttr]:
        return ArrayAttr([_without(rank(self.outputs[0]), ())] * len(self.operands))


MapOp.outputs = property(lambda op: op.operands[-1:])  # a list, as in any structured op


@irdl_op_definition
class SoftmaxOp(IRDLOperation):
    name = "linalg.softmax"

    input = operand_def(ShapedType)
    output = operand_def(ShapedType)
    dimension = prop_def(IntegerAttr[i64])
    result = var_result_def(TensorType)

    assembly_format = (
        "attr-dict `dimension` `(` $dimension `)` `ins` `(` $input `:` type($input) `)` "
        "`outs` `(` $output `:` type($output) `)` (`->` type($result)^)?"
    )

    def verify_(self) -> None:
        shapes: Any = [x.get_shape() for x in self.operand_types if isinstance(x, ShapedType)]
        require(have_equal_sizes(*shapes), "its input and output must have one shape")
        require(0 <= self.dimension.value.data < rank(self.input), "there is no such dimension")
        fits = list(self.result_types) == tensor_types([self.output])
        require(fits, "its results must match its outputs")


PackOp, UnPackOp = define("linalg.pack", Pack), define("linalg.unpack", Unpack)
LINALG = extended(
    linalg.Linalg,
    [
        *named.CLASSES.values(),
        *(TransposeOp, BroadcastOp, ReduceOp, MapOp, SoftmaxOp, PackOp, UnPackOp),
    ],
    named.ATTRIBUTES,
)
