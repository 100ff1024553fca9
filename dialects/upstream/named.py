"""The classes of the linalg ops whose region is implied. `structured.py` declares them."""

from collections.abc import Mapping, Sequence
from enum import StrEnum
from typing import Any, ClassVar, Self

from xdsl.dialects.builtin import (
    AffineMapAttr,
    ArrayAttr,
    DenseIntElementsAttr,
    ShapedType,
    TensorType,
)
from xdsl.dialects.linalg.abstract_ops import LinalgStructuredOperation, NamedOperation
from xdsl.dialects.linalg.attrs import IteratorTypeAttr
from xdsl.dialects.linalg.ops import YieldOp
from xdsl.ir import Attribute, Data, Region, SSAValue
from xdsl.ir.affine import AffineDimExpr, AffineMap
from xdsl.irdl import irdl_attr_definition, irdl_op_definition, opt_prop_def, prop_def
from xdsl.parser import AttrParser, Parser
from xdsl.printer import Printer

from lowerline.dialects.requirements import require
from lowerline.dialects.upstream import bodies, structured
from lowerline.dialects.upstream.extension import define
from lowerline.dialects.upstream.structured import NamedOpDef
from lowerline.support.xdsl_fixes.syntax import parse_result_types, print_result_types
from lowerline.support.xdsl_fixes.verifiers import scalar_type


class _Keyword(Data[str]):
    choices: ClassVar[Sequence[str]]

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> str:
        with parser.in_angle_brackets():
            return parser.parse_str_enum(StrEnum("Choice", [*cls.choices])).value  # pyright: ignore

    def print_parameter(self, printer: Printer) -> None:
        printer.print_string(f"<{self.data}>")


@irdl_attr_definition
class TypeFnAttr(_Keyword):
    name = "linalg.type_fn"
    choices = ("cast_signed", "cast_unsigned")


@irdl_attr_definition
class UnaryFnAttr(_Keyword):
    name = "linalg.unary_fn"
    choices = bodies.UNARY


@irdl_attr_definition
class BinaryFnAttr(_Keyword):
    name = "linalg.binary_fn"
    choices = bodies.BINARY


@irdl_attr_definition
class ElementwiseKindAttr(_Keyword):
    name = "linalg.elementwise_kind"
    choices = tuple(bodies.ARITY)


def parse_operands(parser: Parser, keyword: str) -> Sequence[SSAValue]:
    """`ins(%a, %b : f32, f32)`, or nothing."""
    if not parser.parse_optional_keyword(keyword):
        return ()
    with parser.in_parens():
        start = parser.pos
        names = parser.parse_optional_undelimited_comma_separated_list(
            parser.parse_optional_unresolved_operand, parser.parse_unresolved_operand
        )
        if not names:
            return ()
        parser.parse_punctuation(":")
        types = parser.parse_comma_separated_list(parser.Delimiter.NONE, parser.parse_type)
        return parser.resolve_operands(names, types, start)


def print_operands(printer: Printer, keyword: str, values: Sequence[SSAValue]) -> None:
    if values:
        printer.print_string(f" {keyword}")
        with printer.in_parens():
            printer.print_list(values, printer.print_ssa_value)
            printer.print_string(" : ")
            printer.print_list((value.type for value in values), printer.print_attribute)


def rank(value: SSAValue) -> int:
    return value.type.get_num_dims() if isinstance(value.type, ShapedType) else 0


def tensor_types(outputs: Sequence[SSAValue]) -> list[Attribute]:
    """The results of an op with these outputs: a memref is written in place."""
    return [x.type for x in outputs if isinstance(x.type, TensorType)]


def verify_structure(op: LinalgStructuredOperation) -> None:
    LinalgStructuredOperation.verify_(op)
    require(list(op.result_types) == tensor_types(op.outputs), "its results must match its outputs")
    last, elements = op.body.block.last_op, [scalar_type(x.type) for x in op.outputs]
    yields = isinstance(last, YieldOp) and list(last.operand_types) == elements
    require(yields, f"it must compute ({', '.join(map(str, elements))}), as its outputs hold")


class NamedOp(NamedOperation):
    """`linalg.matmul indexing_maps = [...] {...} ins(...) outs(...) -> ...`"""

    DECLARATION: ClassVar[NamedOpDef]

    @classmethod
    def declaration(cls, properties: Mapping[str, Any]) -> NamedOpDef:
        return cls.DECLARATION

    @classmethod
    def of(
        cls, inputs: Sequence[SSAValue], outputs: Sequence[SSAValue], **properties: Attribute
    ) -> Self:
        cls._verify_operands(properties, inputs, outputs)
        body = cls.get_hidden_region(inputs, outputs, **properties)
        return cls.build(
            operands=[inputs, outputs],
            result_types=[tensor_types(outputs)],
            properties=properties,
            regions=[body],
        )

    @classmethod
    def get_hidden_region(
        cls, inputs: Sequence[SSAValue], outputs: Sequence[SSAValue], **properties: Attribute
    ) -> Region:
        types = [scalar_type(x.type) for x in (*inputs, *outputs)]
        is_unsigned = properties.get("cast") == TypeFnAttr("cast_unsigned")
        return cls.declaration(properties).body(types, is_unsigned)

    def get_default_indexing_maps(self) -> Sequence[AffineMap]:
        given: Any = self.properties
        steps = (given[x].get_values() if x in given else () for x in ("strides", "dilations"))
        return self.declaration(given).indexing_maps(*steps, rank=rank(self.outputs[0]))

    def get_indexing_maps(self) -> ArrayAttr[AffineMapAttr]:
        given: Any = self.properties.get("indexing_maps")
        return super().get_indexing_maps() if given is None else given

    def get_iterator_types(self) -> ArrayAttr[IteratorTypeAttr]:
        return ArrayAttr(structured.iterator_types(self.get_indexing_maps().data[-1].data))

    @classmethod
    def _verify_operands(
        cls, properties: Mapping[str, Any], inputs: Sequence[SSAValue], outputs: Sequence[SSAValue]
    ) -> None:
        count = len(cls.declaration(properties).operands) - 1
        fits = (len(inputs), len(outputs)) == (count, 1)
        require(fits, f"it takes {count} input{'s' * (count > 1)} and one output")

    def verify_(self) -> None:
        given: Any = self.properties
        self._verify_operands(given, self.inputs, self.outputs)
        count = len(self.declaration(given).window)
        for name in given.keys() & ("strides", "dilations"):
            steps = given[name].get_values()
            problem = f"its {name} must be {count} positive number{'s' * (count > 1)}"
            require(len(steps) == count and min(steps) > 0, problem)
        if "indexing_maps" in given:
            require(len(given["indexing_maps"]) == len(self.operands), "it needs a map per operand")
        verify_structure(self)

    @classmethod
    def _parse_head(cls, parser: Parser) -> dict[str, Attribute]:
        if not parser.parse_optional_keyword("indexing_maps"):
            return {}
        parser.parse_punctuation("=")
        return {"indexing_maps": parser.parse_attribute()}

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        attributes = cls._parse_head(parser) | parser.parse_optional_properties_dict()
        attributes |= parser.parse_optional_attr_dict()
        inputs, outputs = parse_operands(parser, "ins"), parse_operands(parser, "outs")
        if parser.parse_optional_keyword("attrs"):  # as xDSL prints some
            parser.parse_punctuation("=")
        attributes |= parser.parse_optional_attr_dict()
        attributes.pop("operandSegmentSizes", None)
        attributes.pop("linalg.memoized_indexing_maps", None)
        known = cls.get_irdl_definition().properties
        op = cls.of(inputs, outputs, **{x: attributes.pop(x) for x in known if x in attributes})
        op.attributes |= attributes
        given = parse_result_types(parser)
        require(given == list(op.result_types), "its results must match its outputs")
        return op

    def _print_head(self, printer: Printer) -> None:
        maps = self.get_indexing_maps()
        if [each.data for each in maps] != self.get_default_indexing_maps():
            printer.print_string(" indexing_maps = ")
            printer.print_attribute(maps)

    def print(self, printer: Printer) -> None:
        self._print_head(printer)
        attributes = dict(sorted((self.properties | self.attributes).items()))
        hidden = ("operandSegmentSizes", "indexing_maps", "kind", "linalg.memoized_indexing_maps")
        printer.print_op_attributes({k: v for k, v in attributes.items() if k not in hidden})
        print_operands(printer, "ins", self.inputs)
        print_operands(printer, "outs", self.outputs)
        print_result_types(printer, self.result_types)


@irdl_op_definition
class ContractOp(NamedOp):
    """A sum of products with any maps."""

    name = "linalg.contract"
    DECLARATION: ClassVar = structured.NAMED["linalg.matmul"]

    indexing_maps = prop_def(ArrayAttr[AffineMapAttr])
    cast = opt_prop_def(TypeFnAttr)

    def get_default_indexing_maps(self) -> Sequence[AffineMap]:
        return ()

    def verify_(self) -> None:
        results = (x for each in self.indexing_maps for x in each.data.results)
        require(all(isinstance(x, AffineDimExpr) for x in results), "its maps may only name loops")
        super().verify_()


@irdl_op_definition
class ElementwiseOp(NamedOp):
    """`linalg.elementwise <add> ...`, which MLIR 21 spells `kind=#linalg.elementwise_kind<add>`."""

    name = "linalg.elementwise"

    kind = prop_def(ElementwiseKindAttr)
    indexing_maps = opt_prop_def(ArrayAttr[AffineMapAttr])

    @classmethod
    def declaration(cls, properties: Mapping[str, Any]) -> NamedOpDef:
        require(isinstance(properties["kind"], ElementwiseKindAttr), "it needs a kind")
        return structured.elementwise(properties["kind"].data)

    @classmethod
    def _parse_head(cls, parser: Parser) -> dict[str, Attribute]:
        if parser.parse_optional_keyword("kind"):
            parser.parse_punctuation("=")
        kind = parser.parse_optional_attribute()
        kind = kind or ElementwiseKindAttr(ElementwiseKindAttr.parse_parameter(parser))
        return {"kind": kind} | super()._parse_head(parser)

    def _print_head(self, printer: Printer) -> None:
        printer.print_string(f" <{self.kind.data}>")
        super()._print_head(printer)


class _Elemwise(NamedOp):
    """What `linalg.elementwise` replaced. It casts its inputs, which may be scalars."""

    DEFAULT: ClassVar[_Keyword]

    cast = opt_prop_def(TypeFnAttr)

    @classmethod
    def declaration(cls, properties: Mapping[str, Any]) -> NamedOpDef:
        function = properties.get("fun", cls.DEFAULT)
        require(isinstance(function, type(cls.DEFAULT)), f"it needs a #{cls.DEFAULT.name}")
        return structured.elementwise(function.data, casts=True)

    def get_default_indexing_maps(self) -> Sequence[AffineMap]:
        whole = AffineMap.identity(loops := rank(self.outputs[0]))
        return [whole if rank(x) else AffineMap(loops, 0, ()) for x in self.operands]


_PROPERTIES: dict[str, Any] = {
    "strides": DenseIntElementsAttr,
    "dilations": DenseIntElementsAttr,
    "cast": TypeFnAttr,
    "indexing_maps": ArrayAttr[AffineMapAttr],
}


def _declared(name: str, declaration: NamedOpDef) -> type[NamedOp]:
    properties = {key: opt_prop_def(_PROPERTIES[key]) for key in declaration.properties}
    return define(name, NamedOp, DECLARATION=declaration, **properties)


CLASSES: dict[str, type[NamedOp]] = {
    op.name: op
    for op in (
        *(_declared(*entry) for entry in structured.NAMED.items() if entry[0] != "linalg.fill"),
        *(
            define(f"linalg.elemwise_{name}", _Elemwise, DEFAULT=fun, fun=opt_prop_def(type(fun)))
            for name, fun in (("unary", UnaryFnAttr("exp")), ("binary", BinaryFnAttr("add")))
        ),
        ContractOp,
        ElementwiseOp,
    )
}
"""All but `linalg.fill`, which our own passes make, and so is xDSL's."""
ATTRIBUTES = (TypeFnAttr, UnaryFnAttr, BinaryFnAttr, ElementwiseKindAttr)
