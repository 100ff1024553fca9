"""The forms of scf's ops that MLIR reads and xDSL does not, such as `-> f32` for `-> (f32)`."""

from typing import Any

from xdsl.dialects import scf
from xdsl.dialects.builtin import IndexType, UnitAttr, i1
from xdsl.dialects.utils import parse_assignment
from xdsl.ir import Region
from xdsl.parser import Parser
from xdsl.printer import Printer

from lowerline.support.xdsl_fixes.formats import add_property, set_syntax
from lowerline.support.xdsl_fixes.syntax import (
    parse_carried,
    parse_result_types,
    print_result_types,
    terminated,
)


def parse_branches(parser: Parser, terminator: Any) -> list[Region]:
    """`{...} else {...}`"""
    then = terminated(parser.parse_region(), terminator())
    if not parser.parse_optional_keyword("else"):
        return [then, Region()]
    return [then, terminated(parser.parse_region(), terminator())]


def _parse_if(parser: Parser) -> scf.IfOp:
    condition, types = parser.parse_operand(i1), parse_result_types(parser)
    then, otherwise = parse_branches(parser, scf.YieldOp)
    return scf.IfOp(condition, types, then, otherwise, parser.parse_optional_attr_dict())


def _parse_for(parser: Parser) -> scf.ForOp:
    if parser.parse_optional_keyword("unsigned"):
        raise NotImplementedError("unsigned bounds are not supported")
    variable, bounds = parser.parse_argument(expect_type=False), []
    for keyword in ("=", "to", "step"):
        parser.parse_characters(keyword)
        bounds.append(parser.parse_unresolved_operand())
    arguments, initial = parse_carried(parser, "iter_args")
    type = parser.parse_type() if parser.parse_optional_punctuation(":") else IndexType()
    lower, upper, step = (parser.resolve_operand(bound, type) for bound in bounds)
    body = terminated(parser.parse_region([variable.resolve(type), *arguments]), scf.YieldOp())
    op = scf.ForOp(lower, upper, step, initial, body)
    op.attributes |= parser.parse_optional_attr_dict()
    return op


def _parse_while(parser: Parser) -> scf.WhileOp:
    pairs = parser.parse_optional_comma_separated_list(
        parser.Delimiter.PAREN, lambda: parse_assignment(parser)
    )
    parser.parse_punctuation(":")
    start, type = parser.pos, parser.parse_function_type()
    initial = parser.resolve_operands([value for _, value in pairs or ()], type.inputs.data, start)
    before = parser.parse_region(
        [name.resolve(x.type) for (name, _), x in zip(pairs or (), initial)]
    )
    parser.parse_keyword("do")
    op = scf.WhileOp(initial, type.outputs.data, before, parser.parse_region())
    if (attributes := parser.parse_optional_attr_dict_with_keyword()) is not None:
        op.attributes |= attributes.data
    return op


def _parse_region(parser: Parser) -> scf.ExecuteRegionOp:
    types, no_inline = parse_result_types(parser), parser.parse_optional_keyword("no_inline")
    op = scf.ExecuteRegionOp(types, terminated(parser.parse_region(), scf.YieldOp()))
    op.properties |= {"no_inline": UnitAttr()} if no_inline else {}
    op.attributes |= parser.parse_optional_attr_dict()
    return op


def _print_region(self: scf.ExecuteRegionOp, printer: Printer) -> None:
    """Without results, xDSL leaves out the terminators, branches too."""
    print_result_types(printer, self.result_types)
    printer.print_string(" no_inline " if "no_inline" in self.properties else " ")
    printer.print_region(self.region)
    printer.print_op_attributes(self.attributes)


_parse_terminated_switch = scf.IndexSwitchOp.parse


def _parse_switch(parser: Parser) -> scf.IndexSwitchOp:
    op = _parse_terminated_switch(parser)
    for region in op.regions:
        terminated(region, scf.YieldOp())
    return op


add_property(scf.ExecuteRegionOp, "no_inline", UnitAttr)
set_syntax(scf.IfOp, _parse_if, scf.IfOp.print)
set_syntax(scf.ForOp, _parse_for, scf.ForOp.print)
set_syntax(scf.WhileOp, _parse_while, scf.WhileOp.print)
set_syntax(scf.ExecuteRegionOp, _parse_region, _print_region)
set_syntax(scf.IndexSwitchOp, _parse_switch, scf.IndexSwitchOp.print)
