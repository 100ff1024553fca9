"""`linalg.pack` and `linalg.unpack`, which were in `tensor` until MLIR 21."""

from collections.abc import Sequence
from typing import Any, Self

from xdsl.dialects.builtin import (
    DYNAMIC_INDEX,
    DenseArrayBase,
    IndexType,
    ShapedType,
    TensorType,
    i64,
)
from xdsl.ir import SSAValue
from xdsl.irdl import (
    AttrSizedOperandSegments,
    IRDLOperation,
    operand_def,
    opt_operand_def,
    opt_prop_def,
    prop_def,
    var_operand_def,
    var_result_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer

from lowerline.dialects.requirements import require
from lowerline.dialects.upstream.extension import parse_mixed, print_mixed
from lowerline.support.xdsl_fixes.verifiers import scalar_type


def have_equal_sizes(first: Sequence[int], second: Sequence[int]) -> bool:
    """As far as static sizes tell."""
    pairs = zip(first, second)
    return len(first) == len(second) and all(a == b or DYNAMIC_INDEX in (a, b) for a, b in pairs)


class _Tiles(IRDLOperation):
    """A packed shape has the counts of tiles, permuted by `outer_order`, then a tile's sizes."""

    outer_dims_perm = opt_prop_def(DenseArrayBase.constr(i64))
    inner_dims_pos = prop_def(DenseArrayBase.constr(i64))
    static_inner_tiles = prop_def(DenseArrayBase.constr(i64))
    result = var_result_def(TensorType)

    def outer_order(self, rank: int) -> Sequence[int]:
        return (self.outer_dims_perm.get_values() if self.outer_dims_perm else ()) or range(rank)

    def _verify(self, plain: SSAValue[Any], packed: SSAValue[Any], tiles: int) -> None:
        sizes, axes = list(plain.type.get_shape()), self.inner_dims_pos.get_values()
        static, order = self.static_inner_tiles.get_values(), self.outer_order(len(sizes))
        require(sorted(order) == list(range(len(sizes))), "outer_dims_perm is no permutation")
        is_valid = len(set(axes) & set(order)) == len(axes) == len(static)
        require(is_valid, "it needs a different axis for each size of a tile")
        require(static.count(DYNAMIC_INDEX) == tiles, "it needs an operand for each dynamic size")
        for axis, tile in zip(axes, static):
            require(tile > 0 or tile == DYNAMIC_INDEX, "the sizes of a tile must be positive")
            is_dynamic = DYNAMIC_INDEX in (tile, sizes[axis])
            sizes[axis] = DYNAMIC_INDEX if is_dynamic else -(-sizes[axis] // tile)
        fits = have_equal_sizes([*(sizes[x] for x in order), *static], packed.type.get_shape())
        require(fits, f"these tiles of {plain.type} do not make {packed.type}")
        require(scalar_type(plain.type) == scalar_type(packed.type), "it keeps the element type")
        tensors = [x for x in self.operand_types[1:2] if isinstance(x, TensorType)]
        require(list(self.result_types) == tensors, "its result must match its destination")

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        def integers() -> DenseArrayBase:
            parser.parse_punctuation("=")
            items = parser.parse_comma_separated_list(parser.Delimiter.SQUARE, parser.parse_integer)
            return DenseArrayBase.from_list(i64, items)

        source, padding, properties = parser.parse_unresolved_operand(), [], {}
        is_pack = issubclass(cls, Pack)
        if is_pack and parser.parse_optional_keyword("padding_value"):
            with parser.in_parens():
                value = parser.parse_unresolved_operand()
                parser.parse_punctuation(":")
                padding = [parser.resolve_operand(value, parser.parse_type())]
        if parser.parse_optional_keyword("outer_dims_perm"):
            properties["outer_dims_perm"] = integers()
        parser.parse_keyword("inner_dims_pos")
        properties["inner_dims_pos"] = integers()
        parser.parse_keyword("inner_tiles")
        tiles, properties["static_inner_tiles"] = parse_mixed(parser, "=", Parser.Delimiter.SQUARE)
        parser.parse_keyword("into")
        dest, attributes = parser.parse_unresolved_operand(), parser.parse_optional_attr_dict()
        parser.parse_punctuation(":")
        source = parser.resolve_operand(source, parser.parse_type())
        parser.parse_punctuation("->")
        dest = parser.resolve_operand(dest, parser.parse_type())
        return cls.build(
            operands=[source, dest, padding, tiles] if is_pack else [source, dest, tiles],
            result_types=[[dest.type] if isinstance(dest.type, TensorType) else []],
            properties=properties,
            attributes=attributes,
        )

    def print(self: Any, printer: Printer) -> None:
        printer.print_string(" ")
        printer.print_ssa_value(self.source)
        if padding := getattr(self, "padding_value", None):
            printer.print_string(" padding_value(")
            printer.print_ssa_value(padding)
            printer.print_string(f" : {padding.type})")
        if self.outer_dims_perm:
            printer.print_string(f" outer_dims_perm = {list(self.outer_dims_perm.get_values())}")
        printer.print_string(f" inner_dims_pos = {list(self.inner_dims_pos.get_values())}")
        tiles = self.inner_tiles, self.static_inner_tiles
        print_mixed(printer, " inner_tiles = ", *tiles, Parser.Delimiter.SQUARE)
        printer.print_string(" into ")
        printer.print_ssa_value(self.dest)
        shown = {k: v for k, v in self.attributes.items() if k != "operandSegmentSizes"}
        printer.print_op_attributes(shown)
        printer.print_string(f" : {self.source.type} -> {self.dest.type}")


class Pack(_Tiles):
    source = operand_def(ShapedType)
    dest = operand_def(ShapedType)
    padding_value = opt_operand_def()
    inner_tiles = var_operand_def(IndexType)
    irdl_options = (AttrSizedOperandSegments(as_property=True),)

    def verify_(self) -> None:
        self._verify(self.source, self.dest, len(self.inner_tiles))
        source: Any = self.source.type
        if self.padding_value:
            fits = self.padding_value.type == source.element_type
            return require(fits, "its padding must have the elements' type")
        for axis, tile in zip(
            self.inner_dims_pos.get_values(), self.static_inner_tiles.get_values()
        ):
            size = source.get_shape()[axis]
            divides = DYNAMIC_INDEX in (size, tile) or size % tile == 0
            require(divides, f"it needs a padding_value, since {tile} does not divide {size}")


class Unpack(_Tiles):
    source = operand_def(ShapedType)
    dest = operand_def(ShapedType)
    inner_tiles = var_operand_def(IndexType)

    def verify_(self) -> None:
        self._verify(self.dest, self.source, len(self.inner_tiles))
