"""Every workaround for xDSL 0.75. Importing this module applies them."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from operator import attrgetter
from typing import Any, NoReturn

from xdsl.dialects import arith, scf, tensor
from xdsl.dialects.builtin import LocationAttr, VectorType, i1
from xdsl.dialects.linalg.ops import GenericOp
from xdsl.ir import Attribute, Block, Operation, OpResult, Region, SSAValue, SSAValues, Use
from xdsl.ir.core import BlockOps
from xdsl.irdl import IRDLOperation, OperandDef
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.utils.exceptions import VerifyException
from xdsl.utils.mlir_lexer import MLIRLexer, MLIRToken, MLIRTokenKind, StringLiteral

from lowerline.support.errors import IS_BRIEF
from lowerline.support.locations import describe, origin
from lowerline.support.stack import recursive

_NO_VALUES: Any = SSAValues()


def append_op(
    block: Block,
    op_class: type[Operation],
    operands: Sequence[SSAValue],
    result_types: Sequence[Attribute],
    properties: Mapping[str, Attribute],
    location: LocationAttr,
) -> Operation:
    """`block.add_op(op_class.create(...))`, at a third of the cost. Properties have no defaults."""
    op = object.__new__(op_class)
    uses, results = [], []
    for position, operand in enumerate(operands):
        uses.append(use := Use(op, position, None, first := operand.first_use))
        operand.first_use = use
        if first is not None:
            first._prev_use = use
    for position, type in enumerate(result_types):
        results.append(OpResult(type, op, position))
    op._operands, op._operand_uses = SSAValues(operands), tuple(uses)
    op.results, op.properties, op.attributes = SSAValues(results), dict(properties), {}
    op.location, op.regions, op.parent = location, (), block
    op._prev_op, op._next_op = (last := block._last_op), None
    if last is None:
        block._first_op = op
    else:
        last._next_op = op
    block._last_op = op
    return op


_clone_any = Operation.clone_without_regions


def _clone(
    self: Operation,
    value_mapper: dict[SSAValue, SSAValue] | None = None,
    block_mapper: dict[Block, Block] | None = None,
    **options: bool,
) -> Operation:
    """Most ops are cloned as part of a region, which gives them their operands afterwards."""
    if self.regions or self._successors or value_mapper is None or options != _PART_OF_REGION:
        return _clone_any(self, value_mapper, block_mapper, **options)
    op, results = object.__new__(type(self)), []
    for old in self.results:
        results.append(new := OpResult(old.type, op, old.index))
        value_mapper[old], new._name = new, old._name
    op.results, op.regions, op.location = SSAValues(results), (), self.location
    op.properties, op.attributes = self.properties.copy(), self.attributes.copy()
    op._operands, op._operand_uses = _NO_VALUES, ()
    op.parent = op._prev_op = op._next_op = None
    return op


_PART_OF_REGION = {"clone_name_hints": True, "clone_operands": False}
_NOT_IN_NAMES = re.compile(r"[^A-Za-z0-9_.]+")


def release(op: Operation, *, is_isolated: bool = False) -> list[SSAValue]:
    """Free an op's regions at once, and give their values. The collector would take far longer.

    If the op `is_isolated`, no value outside it has to be told that its uses are gone.
    """
    values, regions = [], list(op.regions)
    op.regions = ()
    for region in regions:
        if (block := region.first_block) is None:
            continue
        values += block.args
        for inner in block.ops:
            values += inner.results
            regions += inner.regions
            if is_isolated:
                for use in inner._operand_uses:
                    use._prev_use = None
            else:
                for operand, use in zip(inner._operands, inner._operand_uses):
                    operand.remove_use(use)
            inner._operands = inner._operand_uses = inner.results = inner.regions = _NO_VALUES
            inner.parent = inner._prev_op = inner._next_op = None
        vars(block).clear()
        vars(region).clear()
    return values


def hint(value: SSAValue, name: str) -> None:
    """Name a value after a tensor, as far as xDSL allows: it refuses `/a/b` and drops `_0`."""
    text = _NOT_IN_NAMES.sub("_", name).strip("_")
    stem, separator, number = text.rpartition("_")
    text = f"{stem}.{number}" if separator and number.isdigit() else text
    value._name = text if text[:1].isalpha() else f"v{text}"  # it needs no further check


_emit_error_with_module = Operation.emit_error


def _emit_error(self: Operation, message: str, underlying_error: Exception) -> NoReturn:
    """Name the op, where xDSL prints the whole module."""
    if not IS_BRIEF.get():
        _emit_error_with_module(self, message, underlying_error)
    raise VerifyException(f"{describe(*origin(self))}: {underlying_error}") from underlying_error


def _mask_type(type: Attribute) -> Attribute:
    return VectorType(i1, type.get_shape()) if isinstance(type, VectorType) else i1


def _allow_vectors(op_class: Any, is_cast: bool) -> None:
    """xDSL verifies casts, comparisons and selects on scalars only."""
    on_scalars, definition = op_class.verify_, op_class.get_irdl_definition()
    if is_cast:
        for _, value in (*definition.operands, *definition.results):
            scalar = value.constr.constraint.constr
            value.constr = OperandDef(scalar | VectorType.constr(scalar)).constr

    def verify(self: Operation) -> None:
        types = (*self.operand_types, *self.result_types)
        if not isinstance(types[0], VectorType):
            return on_scalars(self)
        if len({_mask_type(type) for type in types}) > 1:
            raise VerifyException("operands and result must have the same number of lanes")

    op_class.verify_ = verify


def _parse_comparisons(op_class: Any) -> None:
    """A comparison of vectors gives a vector."""
    on_scalars = op_class.parse

    def parse(parser: Parser) -> Operation:
        op = on_scalars(parser)
        op.results[0]._type = _mask_type(op.operands[0].type)
        return op

    op_class.parse = staticmethod(parse)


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


_parse_generic_of_one_result = GenericOp.parse


def _parse_generic(parser: Parser) -> GenericOp:
    """xDSL prints the types of several results in parentheses, where it cannot read them."""
    types: list[Attribute] = []

    def body_and_types() -> Region:
        del parser.parse_region
        body = parser.parse_region()
        if parser.parse_optional_punctuation("->"):
            in_parentheses = parser._current_token.kind == MLIRTokenKind.L_PAREN
            delimiter = parser.Delimiter.PAREN if in_parentheses else parser.Delimiter.NONE
            types.extend(parser.parse_comma_separated_list(delimiter, parser.parse_type))
        return body

    parser.parse_region = body_and_types  # pyright: ignore[reportAttributeAccessIssue]
    op = _parse_generic_of_one_result(parser)
    op.results = SSAValues(OpResult(type, op, k) for k, type in enumerate(types))
    return op


def _verify_reshape(self: tensor.ReshapeOp) -> None:
    """xDSL's own check refuses valid dynamic shapes."""
    self.get_irdl_definition().verify(self)


_walk_recursively = Operation.walk


def _walk(
    self: Operation, *, reverse: bool = False, region_first: bool = False
) -> Iterator[Operation]:
    """xDSL nests three generators for each level of regions."""
    if reverse or region_first:
        return _walk_recursively(self, reverse=reverse, region_first=region_first)
    return _parents_first(self)


def _ops(self: BlockOps) -> Iterator[Operation]:
    """Like xDSL's iterator, it lets the caller remove the current op, but is much quicker."""
    following = self.block._first_op
    while (op := following) is not None:
        following = op._next_op
        yield op


def _parents_first(op: Operation) -> Iterator[Operation]:
    pending: list[Iterator[Operation]] = [iter([op])]
    while pending:
        for op in pending[-1]:
            yield op
            if op.regions:
                pending.append(x for each in op.regions for block in each.blocks for x in block.ops)
                break
        else:
            pending.pop()


_lex_ascii_string = MLIRLexer._lex_string_literal


def _lex_string(self: MLIRLexer, start_pos: int) -> MLIRToken:
    """xDSL prints text that is not ASCII with escapes, and then takes it for bytes."""
    token = _lex_ascii_string(self, start_pos)
    if token.kind == MLIRTokenKind.BYTES_LIT:
        with suppress(UnicodeDecodeError):
            StringLiteral.from_span(token.span).bytes_contents.decode()
            return replace(token, kind=MLIRTokenKind.STRING_LIT)
    return token


MLIRLexer._lex_string_literal = _lex_string
# Without the possessive forms, a string that is cut off takes exponential time.
MLIRLexer._unescaped_characters_regex = re.compile(
    r'"(?:[^"\\\n\v\f]++|\\["nt\\]|\\[0-9A-Fa-f]{2})*+"'
)
Operation.emit_error = _emit_error
Operation.walk = _walk
Operation.clone_without_regions = _clone  # pyright: ignore[reportAttributeAccessIssue]
BlockOps.__iter__ = _ops  # pyright: ignore[reportAttributeAccessIssue]
for _class, _name, _field in (  # a getter in Python takes several times as long
    (SSAValue, "type", "_type"),
    (OpResult, "owner", "op"),
    (Use, "operation", "_operation"),
    (Operation, "next_op", "_next_op"),
    (Block, "last_op", "_last_op"),
    (Block, "args", "_args"),
):
    setattr(_class, _name, property(attrgetter(_field)))
for _class in (
    SSAValue,
    Operation,
    IRDLOperation,
    Block,
):  # xDSL spells out identity in Python, which is slow
    _class.__hash__, _class.__eq__ = object.__hash__, object.__eq__  # pyright: ignore
for _class, _method in (
    *((Region, name) for name in ("clone_into", "drop_all_references", "verify")),
    (Printer, "print_region"),
):
    setattr(_class, _method, recursive(getattr(_class, _method)))
arith.SelectOp.print = _print_select
arith.SelectOp.parse = staticmethod(_parse_select)  # pyright: ignore[reportAttributeAccessIssue]
GenericOp.parse = staticmethod(_parse_generic)  # pyright: ignore[reportAttributeAccessIssue]
scf.WhileOp.print = _print_while
tensor.ReshapeOp.verify_ = _verify_reshape
for _comparison in (arith.CmpfOp, arith.CmpiOp):
    _parse_comparisons(_comparison)
for _op in (arith.CmpfOp, arith.CmpiOp, arith.SelectOp):
    _allow_vectors(_op, is_cast=False)
for _op in (
    *(arith.FPToSIOp, arith.FPToUIOp, arith.SIToFPOp, arith.UIToFPOp),
    *(arith.ExtSIOp, arith.ExtUIOp, arith.TruncIOp, arith.IndexCastOp),
):
    _allow_vectors(_op, is_cast=True)
