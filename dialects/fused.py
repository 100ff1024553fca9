"""The ops that say what a kernel is: a reduction of some kind, with its consumer as an epilogue.

    %y = ll.contraction outs(%empty : tensor<4x8xf32>) reduces [16]
      lhs(%a = %x at affine_map<(d0, d1, d2) -> (d0, d2)> : tensor<4x16xf32>) { ll.yield %a : f32 }
      rhs(%b = %w at affine_map<(d0, d1, d2) -> (d2, d1)> : tensor<16x8xbf16>) {
        %wide = arith.extf %b : bf16 to f32
        ll.yield %wide : f32
      }
      epilogue(%sum : f32) { ... }

The loops are the output's axes, and then those that `reduces` gives the extents of. Each region
gets the results that it builds on, and then an element of each of its operands. It reads anything
else by `ll.index` and a load. On memrefs, all is read before the output is written.
"""

from collections.abc import Iterator, Sequence
from typing import Any, ClassVar, Self

from xdsl.dialects.builtin import (
    DYNAMIC_INDEX,
    AffineMapAttr,
    ArrayAttr,
    DenseArrayBase,
    IndexType,
    IntegerAttr,
    MemRefType,
    StringAttr,
    TensorType,
    i1,
    i64,
)
from xdsl.ir import Attribute, Block, SSAValue
from xdsl.irdl import (
    IRDLOperation,
    irdl_op_definition,
    prop_def,
    result_def,
    traits_def,
    var_operand_def,
    var_region_def,
    var_result_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import Pure

from lowerline.dialects.requirements import require
from lowerline.support.attributes import dense_integers
from lowerline.support.types import INDEX, shape_of, with_dynamic
from lowerline.support.unverified import unverified

COMBINERS = ("add", "mul", "max", "min", "and", "or")
Operand = tuple[SSAValue, AffineMapAttr]


class FusedOp(IRDLOperation):
    """Its operands are those of each region in turn, the dynamic extents, and the output."""

    arguments = var_operand_def()
    outputs = var_result_def()
    parts = var_region_def()
    indexing_maps = prop_def(ArrayAttr[AffineMapAttr])
    operand_counts = prop_def(DenseArrayBase.constr(i64))
    extents = prop_def(DenseArrayBase.constr(i64))

    PARTS: ClassVar[Sequence[str]]

    @property
    def output(self) -> SSAValue:
        return self.operands[-1]

    def reduced_extents(self) -> list[int | SSAValue]:
        return with_dynamic(self.extents, self.operands[len(self.indexing_maps) : -1])

    def blocks(self) -> Iterator[tuple[Block, list[Operand]]]:
        """Each region's block, with the operands whose elements are its last arguments."""
        operands = zip(self.operands, self.indexing_maps)
        for region, count in zip(self.regions, self.operand_counts.get_values()):
            yield region.block, [next(operands) for _ in range(int(count))]

    def verify_flow(self, takes: Sequence[Sequence[Any]], gives: Sequence[Sequence[Any]]) -> None:
        """Given the types of the results that each region builds on, and of its own."""
        raise NotImplementedError

    def verify_(self) -> None:
        counts, extents = self.operand_counts.get_values(), self.extents.get_values()
        parts, mapped = len(self.PARTS), len(self.indexing_maps)
        require(len(self.regions) == len(counts) == parts, f"it needs {parts} regions")
        require(all(len(x.blocks) == 1 for x in self.regions), "a region must have one block")
        require(min(counts) >= 0 and sum(counts) == mapped, "it needs a map for each operand")
        require(all(n >= 0 or n == DYNAMIC_INDEX for n in extents), "an extent is negative")
        dynamic = [INDEX] * extents.count(DYNAMIC_INDEX)
        fits = len(self.operands) > mapped and list(self.operand_types[mapped:-1]) == dynamic
        require(fits, "it needs an index for each dynamic extent, and an output")
        output: Any = self.output.type
        require(isinstance(output, TensorType | MemRefType), "its output must have a rank")
        results = [output] if isinstance(output, TensorType) else []
        require(list(self.result_types) == results, "its result must be like its output")
        loops, takes, gives = len(shape_of(output)) + len(extents), [], []
        for name, (block, operands) in zip(self.PARTS, self.blocks()):
            first = len(block.args) - len(operands)
            elements = tuple(_element(x, map, loops) for x, map in operands)
            require(block.arg_types[max(first, 0) :] == elements, f"{name} has other arguments")
            last = block.last_op
            require(last is not None and last.name == "ll.yield", f"{name} must end in ll.yield")
            takes.append(list(block.arg_types[:first]))
            gives.append(list(last.operand_types if last else ()))
        require(gives[-1] == [output.element_type], "its epilogue must give an output element")
        self.verify_flow(takes, gives)

    def print(self, printer: Printer) -> None:
        def typed(x: SSAValue, map: Attribute | None = None) -> None:
            printer.print_ssa_value(x)
            if map:
                printer.print_string(" at ")
                printer.print_attribute(map)
            printer.print_string(f" : {x.type}")

        def extent(x: int | SSAValue) -> None:
            printer.print_int(x) if isinstance(x, int) else printer.print_operand(x)

        def argument(pair: tuple[SSAValue, Operand | None]) -> None:
            value, source = pair
            if source is None:
                return typed(value)
            printer.print_ssa_value(value)
            printer.print_string(" = ")
            typed(*source)

        if "combiners" in self.properties:
            printer.print_string(f" {self.properties['combiners']}")
        printer.print_string(" outs(")
        typed(self.output)
        printer.print_string(") reduces ")
        with printer.in_square_brackets():
            printer.print_list(self.reduced_extents(), extent)
        printer.print_op_attributes(self.attributes)
        with printer.indented():
            for name, region, (block, operands) in zip(self.PARTS, self.regions, self.blocks()):
                printer.print_string(f"\n{name}")
                sources = [*[None] * (len(block.args) - len(operands)), *operands]
                with printer.in_parens():
                    printer.print_list(zip(block.args, sources), argument)
                printer.print_string(" ")
                printer.print_region(region, print_entry_block_args=False)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        operands: list[SSAValue] = []
        maps: list[Attribute] = []

        def typed(is_mapped: bool = False) -> SSAValue:
            name = parser.parse_unresolved_operand()
            if is_mapped:
                parser.parse_optional_keyword("at")  # `%x #map` would name a result of %x
                maps.append(parser.parse_attribute())
            parser.parse_punctuation(":")
            return parser.resolve_operand(name, parser.parse_type())

        def extent() -> int | SSAValue:
            name = parser.parse_optional_unresolved_operand()
            return parser.parse_integer() if name is None else parser.resolve_operand(name, INDEX)

        def argument() -> Parser.Argument:
            name = parser.parse_argument(expect_type=False)
            if parser.parse_optional_punctuation(":"):
                return name.resolve(parser.parse_type())
            parser.parse_punctuation("=")
            operands.append(x := typed(is_mapped=True))
            return name.resolve(getattr(x.type, "element_type", x.type))

        properties = {"combiners": parser.parse_attribute()} if cls is ReductionOp else {}
        parser.parse_keyword("outs")
        with parser.in_parens():
            output = typed()
        parser.parse_keyword("reduces")
        extents = parser.parse_comma_separated_list(parser.Delimiter.SQUARE, extent)
        attributes, regions, counts = parser.parse_optional_attr_dict(), [], []
        for name in cls.PARTS:
            parser.parse_keyword(name)
            arguments = parser.parse_comma_separated_list(parser.Delimiter.PAREN, argument)
            counts.append(len(operands) - sum(counts))
            regions.append(parser.parse_region(arguments))
        return cls.create(
            operands=[*operands, *(x for x in extents if not isinstance(x, int)), output],
            result_types=[output.type] if isinstance(output.type, TensorType) else [],
            properties=properties | loop_properties(maps, counts, extents),
            attributes=attributes,
            regions=regions,
        )


def loop_properties(
    maps: Sequence[Attribute], counts: Sequence[int], extents: Sequence[object]
) -> dict[str, Attribute]:
    static = [n if isinstance(n, int) else DYNAMIC_INDEX for n in extents]
    return {
        "indexing_maps": unverified(ArrayAttr, data=tuple(maps)),
        "operand_counts": dense_integers(*counts),
        "extents": dense_integers(*static),
    }


def _element(x: SSAValue, map: AffineMapAttr, loops: int) -> Attribute:
    type: Any = x.type
    require(isinstance(type, TensorType | MemRefType), "an operand must have a rank")
    fits = (map.data.num_dims, len(map.data.results)) == (loops, len(shape_of(type)))
    require(fits, f"a map must lead from the {loops} loops to the axes of its operand")
    return type.element_type


@irdl_op_definition
class ContractionOp(FusedOp):
    """The sum of `lhs * rhs`. Each of the two regions decodes one factor from its stored form."""

    name = "ll.contraction"
    PARTS: ClassVar = "lhs", "rhs", "epilogue"

    def verify_flow(self, takes: Sequence[Sequence[Any]], gives: Sequence[Sequence[Any]]) -> None:
        fits = len(gives[0]) == 1 and gives[0] == gives[1] and takes == [[], [], gives[0]]
        require(fits, "its factors and their sum must have one type")


@irdl_op_definition
class ReductionOp(FusedOp):
    """Reductions over the same loops: an accumulator for each combiner, and a term for each."""

    name = "ll.reduction"
    combiners = prop_def(ArrayAttr[StringAttr])
    PARTS: ClassVar = "terms", "epilogue"

    def verify_flow(self, takes: Sequence[Sequence[Any]], gives: Sequence[Sequence[Any]]) -> None:
        is_known = all(x.data in COMBINERS for x in self.combiners)
        require(is_known, f"a combiner must be one of {', '.join(COMBINERS)}")
        fits = len(gives[0]) == len(self.combiners) and takes == [[], gives[0]]
        require(fits, "it needs a term and a total for each combiner")


@irdl_op_definition
class AttentionOp(FusedOp):
    """The sum of `weight(softmax(score(query . key))) * value` over the keys.

    It reduces two loops: the keys, and the features that `query . key` sums over. `score` scales
    and masks; `weight` usually gives its first argument. Its second tells whether all scores of the
    row are minus infinity, which makes the first NaN.
    """

    name = "ll.attention"
    PARTS: ClassVar = "query", "key", "score", "weight", "value", "epilogue"

    def verify_flow(self, takes: Sequence[Sequence[Any]], gives: Sequence[Sequence[Any]]) -> None:
        require(len(self.extents) == 2, "it reduces the keys and their features")
        query, key, score, weight, value, _ = gives
        fits = (query, weight, takes) == (key, value, [[], [], key, [*score, i1], [], value])
        require(fits and all(len(x) == 1 for x in gives), "the types of its regions do not fit")


@irdl_op_definition
class IndexOp(IRDLOperation):
    """The index of a loop of the op around it."""

    name = "ll.index"
    dim = prop_def(IntegerAttr[i64])
    result = result_def(IndexType)
    traits = traits_def(Pure())
    assembly_format = "$dim attr-dict"

    def verify_(self) -> None:
        parent = self.parent_op()
        require(isinstance(parent, FusedOp), "it belongs in a contraction or the like")
        assert isinstance(parent, FusedOp)
        loops = len(shape_of(parent.output.type)) + len(parent.extents)
        require(0 <= self.dim.value.data < loops, "there is no such loop")
