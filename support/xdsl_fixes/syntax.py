"""Custom syntax that xDSL lacks or cannot read back, for the ops that our own passes make."""

import re
from collections.abc import Sequence

from xdsl.dialects import arith, memref, scf
from xdsl.dialects.builtin import IndexType, ModuleOp, i1
from xdsl.dialects.linalg.ops import GenericOp
from xdsl.dialects.utils import parse_assignment
from xdsl.ir import Attribute, Block, Operation, OpResult, Region, SSAValue, SSAValues
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.utils.mlir_lexer import MLIRTokenKind

from lowerline.support.xdsl_fixes.formats import set_format, set_syntax

_NOT_IN_NAMES = re.compile(r"[^A-Za-z0-9_.]+")


def hint(value: SSAValue, name: str) -> None:
    """Name a value after a tensor, as far as xDSL allows: it refuses `/a/b` and drops `_0`."""
    text = _NOT_IN_NAMES.sub("_", name).strip("_")
    stem, separator, number = text.rpartition("_")
    text = f"{stem}.{number}" if separator and number.isdigit() else text
    value._name = text if text[:1].isalpha() else f"v{text}"  # it needs no further check


def parse_result_types(parser: Parser) -> list[Attribute]:
    """Nothing, `-> f32` or `-> (f32, f32)`."""
    if not parser.parse_optional_punctuation("->"):
        return []
    in_parentheses = parser._current_token.kind == MLIRTokenKind.L_PAREN
    delimiter = parser.Delimiter.PAREN if in_parentheses else parser.Delimiter.NONE
    return [*parser.parse_comma_separated_list(delimiter, parser.parse_type)]


def print_result_types(printer: Printer, types: Sequence[Attribute], bare: bool = True) -> None:
    if types:
        bare = bare and len(types) == 1
        printer.print_string(" -> " if bare else " -> (")
        printer.print_list(types, printer.print_attribute)
        printer.print_string("" if bare else ")")


def parse_induction_variables(parser: Parser) -> list[Parser.Argument]:
    """`(%i, %j)`"""
    return parser.parse_comma_separated_list(
        parser.Delimiter.PAREN,
        lambda: parser.parse_argument(expect_type=False).resolve(IndexType()),
    )


def parse_carried(parser: Parser, keyword: str) -> tuple[list[Parser.Argument], Sequence[SSAValue]]:
    """`iter_args(%sum = %zero) -> f32`, or nothing: the body's arguments and their first values."""
    start, pairs = parser.pos, []
    if parser.parse_optional_keyword(keyword):
        delimiter = parser.Delimiter.PAREN
        pairs = parser.parse_comma_separated_list(delimiter, lambda: parse_assignment(parser))
    types = parse_result_types(parser)
    initial = parser.resolve_operands([value for _, value in pairs], types, start)
    return [name.resolve(type) for (name, _), type in zip(pairs, types)], initial


def print_values(printer: Printer, before: str, values: Sequence[SSAValue]) -> None:
    printer.print_string(before)
    with printer.in_parens():
        printer.print_list(values, printer.print_ssa_value)


def terminated(region: Region, terminator: Operation) -> Region:
    """Add the terminator that custom syntax leaves out."""
    if not region.blocks:
        region.add_block(Block())
    if len(region.blocks) == 1 and not isinstance(region.block.last_op, type(terminator)):
        region.block.add_op(terminator)
    return region


def _print_select(self: arith.SelectOp, printer: Printer) -> None:
    printer.print_string(" ")
    printer.print_list(self.operands, printer.print_operand)
    printer.print_string(" : ")
    if self.cond.type != i1:
        printer.print_string(f"{self.cond.type}, ")
    printer.print_attribute(self.result.type)


def _parse_select(parser: Parser) -> arith.SelectOp:
    start = parser.pos
    names = parser.parse_comma_separated_list(
        parser.Delimiter.NONE, parser.parse_unresolved_operand
    )
    parser.parse_punctuation(":")
    types = parser.parse_comma_separated_list(parser.Delimiter.NONE, parser.parse_type)
    mask = types[0] if len(types) > 1 else i1
    operands = parser.resolve_operands(names, [mask, types[-1], types[-1]], start)
    return arith.SelectOp.create(operands=operands, result_types=types[-1:])


_print_while_with_location = scf.WhileOp.print


def _print_while(self: scf.WhileOp, printer: Printer) -> None:
    """xDSL prints a location after the loop's type, where it cannot read one."""
    usual = printer.print_operation_type

    def only_the_type(op: Operation) -> None:
        printer.print_function_type(op.operand_types, op.result_types)
        printer.print_operation_type = usual

    printer.print_operation_type = only_the_type
    _print_while_with_location(self, printer)


def _parse_parallel(parser: Parser) -> scf.ParallelOp:
    def indices(keyword: str) -> list[SSAValue]:
        parser.parse_characters(keyword)
        return parser.parse_comma_separated_list(
            parser.Delimiter.PAREN, lambda: parser.parse_operand(IndexType())
        )

    variables = parse_induction_variables(parser)
    lower, upper, steps = indices("="), indices("to"), indices("step")
    start = parser.pos
    names = parser.parse_op_args_list() if parser.parse_optional_keyword("init") else []
    initial = parser.resolve_operands(names, parse_result_types(parser), start)
    body = terminated(parser.parse_region(variables), scf.ReduceOp())
    op = scf.ParallelOp(lower, upper, steps, body, initial)
    op.attributes |= parser.parse_optional_attr_dict()
    return op


def _print_parallel(self: scf.ParallelOp, printer: Printer) -> None:
    print_values(printer, " ", self.body.block.args)
    print_values(printer, " = ", self.lowerBound)
    print_values(printer, " to ", self.upperBound)
    print_values(printer, " step ", self.step)
    if self.initVals:
        print_values(printer, " init ", self.initVals)
    print_result_types(printer, self.result_types)
    printer.print_string(" ")
    printer.print_region(self.body, print_entry_block_args=False)
    printer.print_op_attributes(self.attributes)


_parse_generic_of_one_result = GenericOp.parse


def _parse_generic(parser: Parser) -> GenericOp:
    """xDSL prints the types of several results in parentheses, where it cannot read them."""
    types: list[Attribute] = []

    def body_and_types() -> Region:
        del parser.parse_region
        body = parser.parse_region()
        types.extend(parse_result_types(parser))
        return body

    parser.parse_region = body_and_types  # pyright: ignore[reportAttributeAccessIssue]
    op = _parse_generic_of_one_result(parser)
    op.results = SSAValues(OpResult(type, op, k) for k, type in enumerate(types))
    return op


def _module_text(self: ModuleOp) -> str:
    from lowerline.support.xdsl_fixes.printer import module_text

    return module_text(self)


ModuleOp.__str__ = _module_text
set_format(
    memref.CopyOp, "$source `,` $destination attr-dict `:` type($source) `to` type($destination)"
)
set_format(memref.CastOp, "$source attr-dict `:` type($source) `to` type($dest)")
set_syntax(arith.SelectOp, _parse_select, _print_select)
set_syntax(scf.ParallelOp, _parse_parallel, _print_parallel)
set_syntax(GenericOp, _parse_generic, GenericOp.print)
scf.WhileOp.print = _print_while
