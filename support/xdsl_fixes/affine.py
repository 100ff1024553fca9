"""The custom syntax of `affine.if` and `affine.parallel`, and of `symbol(%n)` in an access."""

from collections.abc import Callable, Sequence
from itertools import islice
from typing import Any

from xdsl.dialects import affine
from xdsl.dialects.builtin import (
    AffineMapAttr,
    AffineSetAttr,
    ArrayAttr,
    DenseIntOrFPElementsAttr,
    IndexType,
    IntegerAttr,
    TensorType,
    i32,
    i64,
)
from xdsl.ir import SSAValue
from xdsl.ir.affine import AffineDimExpr, AffineExpr, AffineMap
from xdsl.parser import Parser
from xdsl.parser.affine_parser import AffineParser
from xdsl.printer import Printer
from xdsl.utils.exceptions import VerifyException

from lowerline.support.xdsl_fixes.arith import ATOMIC_KINDS, verify_kind
from lowerline.support.xdsl_fixes.formats import add_property, set_syntax
from lowerline.support.xdsl_fixes.printer import spelled
from lowerline.support.xdsl_fixes.scf import parse_branches
from lowerline.support.xdsl_fixes.syntax import (
    parse_induction_variables,
    parse_result_types,
    print_result_types,
    print_values,
    terminated,
)


class _InlineMap:
    """Reads expressions of values, such as `%i + symbol(%n)`, as the results of one map."""

    def __init__(self, parser: Parser) -> None:
        self.parser, self.results = parser, list[AffineExpr]()
        self.dims, self.symbols = dict[SSAValue, int](), dict[SSAValue, int]()

    def _parse_value(self) -> AffineExpr | None:
        if self.parser.parse_optional_keyword("symbol"):
            with self.parser.in_parens():
                value = self.parser.parse_operand(IndexType())
            return AffineExpr.symbol(self.symbols.setdefault(value, len(self.symbols)))
        if (value := self.parser.parse_optional_operand(IndexType())) is None:
            return None
        return AffineExpr.dimension(self.dims.setdefault(value, len(self.dims)))

    def parse_result(self) -> None:
        expressions = AffineParser(self.parser._parser_state)
        self.results.append(expressions._parse_affine_expr(self._parse_value))

    def finished(self) -> tuple[AffineMap, Any]:
        map = AffineMap(len(self.dims), len(self.symbols), tuple(self.results))
        return map, [*self.dims, *self.symbols]


def _parse_indices(parser: Parser) -> tuple[AffineMap, Any]:
    parser.parse_comma_separated_list(
        parser.Delimiter.SQUARE, (map := _InlineMap(parser)).parse_result
    )
    return map.finished()


def _spell(printer: Printer, map: AffineMap, operands: Sequence[SSAValue]) -> list[str]:
    def name(leaf: Any) -> str:
        is_dim = isinstance(leaf, AffineDimExpr)
        value = operands[leaf.position + (0 if is_dim else map.num_dims)]
        return ("%{}" if is_dim else "symbol(%{})").format(_name(printer, value))

    return [spelled(result, name) for result in map.results]


def _name(printer: Printer, value: SSAValue) -> str:
    """The printer names a value only as it prints it."""
    printer.print_string = lambda *_, **__: None
    try:
        return printer.print_ssa_value(value)
    finally:
        del printer.print_string


def print_indices(printer: Printer, map: AffineMap, operands: Sequence[SSAValue]) -> None:
    printer.print_string(f"[{', '.join(_spell(printer, map, operands))}]")


def parse_applied(parser: Parser, kind: Any) -> tuple[Any, list[SSAValue]]:
    """`#map(%i)[%n]`"""
    start, attribute = parser.pos, parser.parse_attribute()
    if not isinstance(attribute, kind):
        parser.raise_error(f"expected an {kind.name}", start)
    dims, symbols = (
        parser.parse_optional_comma_separated_list(x, lambda: parser.parse_operand(IndexType()))
        or []
        for x in (parser.Delimiter.PAREN, parser.Delimiter.SQUARE)
    )
    return attribute, [*dims, *symbols]


def print_applied(printer: Printer, attribute: Any, operands: Sequence[SSAValue]) -> None:
    printer.print_string(" ")
    printer.print_attribute(attribute)
    print_values(printer, "", operands[: attribute.data.num_dims])
    if symbols := operands[attribute.data.num_dims :]:
        with printer.in_square_brackets():
            printer.print_list(symbols, printer.print_ssa_value)


def verify_applied(attribute: Any, operands: Sequence[SSAValue]) -> None:
    if len(operands) != attribute.data.num_dims + attribute.data.num_symbols:
        raise VerifyException("it needs an operand for each dimension and symbol")


def _parse_if(parser: Parser) -> affine.IfOp:
    (condition, operands), types = parse_applied(parser, AffineSetAttr), parse_result_types(parser)
    return affine.IfOp.create(
        operands=operands,
        result_types=types,
        properties={"condition": condition},
        regions=parse_branches(parser, affine.YieldOp.get),
        attributes=parser.parse_optional_attr_dict(),
    )


def _print_if(self: affine.IfOp, printer: Printer) -> None:
    print_applied(printer, self.condition, self.args)
    print_result_types(printer, self.result_types)
    for keyword, region in zip((" ", " else "), self.regions):
        if region.blocks:
            printer.print_string(keyword)
            printer.print_region(region, print_block_terminators=bool(self.results))
    printer.print_op_attributes(self.attributes)


def _verify_if(self: affine.IfOp) -> None:
    self.get_irdl_definition().verify(self)
    verify_applied(self.condition, self.args)
    for region in self.regions:
        _verify_yield(self, region)


def _verify_yield(op: Any, region: Any) -> None:
    last = region.block.last_op if region.blocks else affine.YieldOp.get()
    if not isinstance(last, affine.YieldOp) or last.operand_types != op.result_types:
        raise VerifyException("each region must yield the types of its results")


def _parse_bounds(parser: Parser, extreme: str) -> tuple[AffineMap, Any, Any]:
    """`(0, max(%i, 1))`"""
    map = _InlineMap(parser)

    def group() -> int:
        if parser.parse_optional_keyword(extreme):
            return len(parser.parse_comma_separated_list(parser.Delimiter.PAREN, map.parse_result))
        map.parse_result()
        return 1

    sizes = parser.parse_comma_separated_list(parser.Delimiter.PAREN, group)
    return *map.finished(), DenseIntOrFPElementsAttr.from_list(TensorType(i32, [len(sizes)]), sizes)


def _parse_parallel(parser: Parser) -> affine.ParallelOp:
    def listed(keyword: str, item: Callable[[], int]) -> list[int]:
        is_given = parser.parse_optional_keyword(keyword)
        return parser.parse_comma_separated_list(parser.Delimiter.PAREN, item) if is_given else []

    def kind() -> int:
        if (name := parser.parse_str_literal()) not in ATOMIC_KINDS:
            parser.raise_error(f"there is no reduction {name}")
        return ATOMIC_KINDS.index(name)

    variables, operands, properties = parse_induction_variables(parser), [], {}
    for keyword, side, extreme in (("=", "lower", "max"), ("to", "upper", "min")):
        parser.parse_characters(keyword)
        map, values, properties[f"{side}BoundsGroups"] = _parse_bounds(parser, extreme)
        properties[f"{side}BoundsMap"] = AffineMapAttr(map)
        operands += values
    steps = listed("step", parser.parse_integer) or [1] * len(variables)
    for name, numbers in (("steps", steps), ("reductions", listed("reduce", kind))):
        properties[name] = ArrayAttr(IntegerAttr(number, i64) for number in numbers)
    return affine.ParallelOp.create(
        operands=operands,
        properties=properties,
        result_types=parse_result_types(parser),
        regions=[terminated(parser.parse_region(variables), affine.YieldOp.get())],
        attributes=parser.parse_optional_attr_dict(),
    )


def _bounds(op: affine.ParallelOp) -> list[tuple[AffineMapAttr, Any, Sequence[SSAValue]]]:
    split = op.lowerBoundsMap.data.num_dims + op.lowerBoundsMap.data.num_symbols
    return [
        (op.lowerBoundsMap, op.lowerBoundsGroups.get_values(), op.operands[:split]),
        (op.upperBoundsMap, op.upperBoundsGroups.get_values(), op.operands[split:]),
    ]


def _print_parallel(self: Any, printer: Printer) -> None:
    print_values(printer, " ", self.body.block.args)
    for (map, sizes, operands), keyword, extreme in zip(_bounds(self), ("=", "to"), ("max", "min")):
        results = iter(_spell(printer, map.data, operands))
        groups = (
            f"{extreme}({', '.join(islice(results, n))})" if n > 1 else next(results) for n in sizes
        )
        printer.print_string(f" {keyword} ({', '.join(groups)})")
    if any(step.value.data != 1 for step in self.steps):
        printer.print_string(f" step ({', '.join(str(x.value.data) for x in self.steps)})")
    if kinds := [f'"{ATOMIC_KINDS[x.value.data]}"' for x in self.reductions]:
        printer.print_string(f" reduce ({', '.join(kinds)})")
    print_result_types(printer, self.result_types, bare=False)
    printer.print_string(" ")
    printer.print_region(self.body, False, False, print_block_terminators=bool(self.results))
    printer.print_op_attributes(self.attributes)


def _verify_parallel(self: Any) -> None:
    """xDSL wants an operand for each result, and strings for the reductions."""
    self.get_irdl_definition().verify(self)
    loops = self.body.block.arg_types
    for map, sizes, operands in _bounds(self):
        verify_applied(map, operands)
        if (len(sizes), sum(sizes)) != (len(loops), len(map.data.results)) or min(
            sizes, default=1
        ) < 1:
            raise VerifyException("it needs two bounds for each loop")
    if set(loops) - {IndexType()} or [x.value.data > 0 for x in self.steps] != [True] * len(loops):
        raise VerifyException("it needs an index and a positive step for each loop")
    if len(self.reductions) != len(self.results):
        raise VerifyException("it needs a reduction for each result")
    for kind, type in zip(self.reductions, self.result_types):
        verify_kind(kind.value.data, type)
    _verify_yield(self, self.body)


Parser.parse_affine_map_of_ssa_ids = _parse_indices  # pyright: ignore[reportAttributeAccessIssue]
affine._print_affine_map_of_ssa_ids = print_indices
add_property(affine.ParallelOp, "reductions", ArrayAttr[IntegerAttr])
set_syntax(affine.IfOp, _parse_if, _print_if)
set_syntax(affine.ParallelOp, _parse_parallel, _print_parallel)
affine.IfOp.verify_, affine.ParallelOp.verify_ = _verify_if, _verify_parallel
