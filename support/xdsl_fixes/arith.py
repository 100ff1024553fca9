"""The flags that xDSL's arith ops lack, and casts of tensors in their custom syntax."""

from collections.abc import Sequence
from typing import Any

from xdsl.dialects import arith
from xdsl.dialects.builtin import (
    AnyFloat,
    IndexType,
    IntegerAttr,
    IntegerType,
    UnitAttr,
    container_of,
    i32,
    i64,
)
from xdsl.ir import Attribute
from xdsl.irdl import EqAttrConstraint, IRDLOperation, MessageConstraint, OperandDef, VarConstraint
from xdsl.irdl.declarative_assembly_format import (
    AttributeVariable,
    CustomDirective,
    ParsingState,
    PrintingState,
    irdl_custom_directive,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.utils.exceptions import VerifyException

from lowerline.support.xdsl_fixes.formats import add_property, set_format
from lowerline.support.xdsl_fixes.verifiers import INTEGER_CASTS, mask_type

_CAST = "$input {} attr-dict `:` type($input) `to` type($result)"
FASTMATH = "(`fastmath` `` $fastmath^)?"
FLOAT_FLAGS = f"custom<Rounding>($roundingmode) {FASTMATH}"
_MODES = ("to_nearest_even", "downward", "upward", "toward_zero", "to_nearest_away")
ROUNDING = MessageConstraint(
    EqAttrConstraint(IntegerAttr(0, i32)), "only the rounding mode to_nearest_even is supported"
)
ATOMIC_KINDS = (
    *("addf", "addi", "andi", "assign", "maximumf", "maxnumf", "maxs", "maxu"),
    *("minimumf", "minnumf", "mins", "minu", "mulf", "muli", "ori", "xori"),
)
"""The reductions of `affine.parallel` and `memref.atomic_rmw`, by their numbers."""


def combiner_name(kind: int) -> str:
    """The op of `arith` that a kind applies, or `assign`."""
    name = ATOMIC_KINDS[kind]
    return f"{name}i" if name[-1] in "su" else name


def verify_kind(number: int, type: Attribute) -> None:
    """This also catches most kinds of MLIR 19's generic syntax, which numbers them otherwise."""
    if not 0 <= number < len(ATOMIC_KINDS):
        raise VerifyException(f"there is no kind {number}")
    name = ATOMIC_KINDS[number]
    fitting = AnyFloat if name.endswith("f") else IntegerType | IndexType
    if name != "assign" and not isinstance(type, fitting):
        raise VerifyException(
            f"the kind {name} does not fit {type}\n"
            "  note: MLIR 19 numbers kinds differently, so give its IR in the custom syntax"
        )


def _keywords(name: str, choices: Sequence[str], width: IntegerType) -> Any:
    """A directive that spells a number as the word that it stands for."""

    class Keywords(CustomDirective):
        number: AttributeVariable

        def parse(self, parser: Parser, state: ParsingState) -> None:
            if word := parser.parse_optional_keyword_in(choices):
                self.number.set(state, IntegerAttr(choices.index(word), width))
            elif not self.number.is_optional:
                parser.raise_error(f"expected one of {', '.join(choices)}")

        def print(self, printer: Printer, state: PrintingState, op: IRDLOperation) -> None:
            if isinstance(number := self.number.get(op), IntegerAttr):
                state.print_whitespace(printer)
                printer.print_string(choices[number.value.data])

    Keywords.__name__ = name
    return irdl_custom_directive(Keywords)


Rounding = _keywords("Rounding", _MODES, i32)
AtomicKind = _keywords("AtomicKind", ATOMIC_KINDS, i64)


def _parse_shapes(op_class: Any) -> None:
    definition = op_class.get_irdl_definition()
    for _, value in (*definition.operands, *definition.results):
        value.constr = OperandDef(container_of(value.constr.constraint.constr)).constr


def _set_comparison(op_class: Any, predicates: Sequence[str], flags: str) -> None:
    """A comparison of vectors or tensors gives one, and may have attributes."""
    text = f"custom<Predicate>($predicate) `,` $lhs `,` $rhs {flags} attr-dict `:` type($lhs)"
    definition = op_class.get_irdl_definition()
    for _, operand in definition.operands:
        operand.constr = OperandDef(VarConstraint("T", operand.constr.constraint.constr)).constr
    set_format(op_class, text, _keywords("Predicate", predicates, i64))
    on_scalars = op_class.parse

    def parse(parser: Parser) -> IRDLOperation:
        op = on_scalars(parser)
        op.results[0]._type = mask_type(op.operands[0].type)
        return op

    op_class.parse = staticmethod(parse)


_set_comparison(arith.CmpiOp, arith.CMPI_COMPARISON_OPERATIONS, "")
_set_comparison(arith.CmpfOp, arith.CMPF_COMPARISON_OPERATIONS, FASTMATH)
for _op in INTEGER_CASTS:
    _parse_shapes(_op)
for _op in (arith.DivSIOp, arith.DivUIOp, arith.ShRSIOp, arith.ShRUIOp):
    add_property(_op, "isExact", UnitAttr)
    set_format(_op, "$lhs `,` $rhs (`exact` $isExact^)? attr-dict `:` type($result)")
for _op in (arith.ExtUIOp, arith.UIToFPOp):
    add_property(_op, "nonNeg", UnitAttr)
    set_format(_op, _CAST.format("(`nneg` $nonNeg^)?"))
for _op in (arith.ExtFOp, arith.TruncFOp):
    add_property(_op, "fastmath", arith.FastMathFlagsAttr)
for _op in (arith.AddfOp, arith.SubfOp, arith.MulfOp, arith.DivfOp):
    add_property(_op, "roundingmode", ROUNDING)
    set_format(_op, f"$lhs `,` $rhs {FLOAT_FLAGS} attr-dict `:` type($result)", Rounding)
add_property(arith.TruncFOp, "roundingmode", ROUNDING)
set_format(arith.TruncFOp, _CAST.format(FLOAT_FLAGS), Rounding)
set_format(arith.ExtFOp, _CAST.format(FASTMATH))
add_property(arith.TruncIOp, "overflowFlags", arith.IntegerOverflowAttr)
set_format(arith.TruncIOp, _CAST.format("(`overflow` `` $overflowFlags^)?"))
