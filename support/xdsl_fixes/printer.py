"""Prints a module as MLIR does: its maps as aliases before it, and its blobs after it."""

from io import StringIO
from typing import Any

from xdsl.dialects.builtin import (
    AffineMapAttr,
    AffineSetAttr,
    ArrayAttr,
    DenseIntOrFPElementsAttr,
    IntegerAttr,
    i1,
    i64,
)
from xdsl.ir import Attribute, Operation
from xdsl.ir.affine import AffineBinaryOpExpr, AffineBinaryOpKind, AffineConstantExpr, AffineExpr
from xdsl.printer import Printer

import lowerline.support.xdsl_fixes.resources  # noqa: F401

_ADD, _MUL = AffineBinaryOpKind.Add, AffineBinaryOpKind.Mul


def spelled(expr: AffineExpr, leaf: Any = str, is_operand: bool = False) -> str:
    """`d0 * 2 - d1`, where xDSL has `((d0 * 2) + (d1 * -1))`."""
    if not isinstance(expr, AffineBinaryOpExpr):
        return str(expr) if isinstance(expr, AffineConstantExpr) else leaf(expr)
    if expr.kind != _ADD:
        lhs, rhs = (spelled(side, leaf, True) for side in (expr.lhs, expr.rhs))
        text = (
            f"-{lhs}"
            if (expr.kind, rhs) == (_MUL, "-1")
            else f"{lhs} {expr.kind.get_token()} {rhs}"
        )
    else:
        sign, term = ("-", positive) if (positive := _negated(expr.rhs)) else ("+", expr.rhs)
        is_sum = isinstance(term, AffineBinaryOpExpr) and term.kind == _ADD
        text = f"{spelled(expr.lhs, leaf)} {sign} {spelled(term, leaf, is_sum)}"
    return f"({text})" if is_operand else text


def _negated(term: AffineExpr) -> AffineExpr | None:
    """The term without its sign, if that is a minus."""
    match term:
        case AffineConstantExpr(value) if value < 0:
            return -term
        case AffineBinaryOpExpr(kind, lhs, AffineConstantExpr(value)) if kind == _MUL and value < 0:
            return lhs if value == -1 else AffineBinaryOpExpr(_MUL, lhs, AffineConstantExpr(-value))
        case _:
            return None


def _definition(attribute: AffineMapAttr | AffineSetAttr) -> str:
    dims = ", ".join(f"d{k}" for k in range(attribute.data.num_dims))
    symbols = ", ".join(f"s{k}" for k in range(attribute.data.num_symbols))
    space = f"({dims})[{symbols}]" if symbols else f"({dims})"
    if isinstance(attribute, AffineMapAttr):
        return f"affine_map<{space} -> ({', '.join(map(spelled, attribute.data.results))})>"
    tests = (
        f"{spelled(x.lhs)} {x.kind.value} {spelled(x.rhs)}" for x in attribute.data.constraints
    )
    return f"affine_set<{space} : ({', '.join(tests)})>"


def _reassociation(attribute: Any) -> list[list[int]]:
    """If it is a list of lists of `i64`. MLIR prints those without their type."""
    is_nested = type(attribute) is ArrayAttr and all(type(x) is ArrayAttr for x in attribute)
    groups: Any = attribute.data if is_nested else ()
    are_axes = all(type(x) is IntegerAttr and x.type == i64 for group in groups for x in group)
    return [[x.value.data for x in group] for group in groups] if are_axes else []


class AliasPrinter(Printer):
    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        self._aliases: dict[str, dict[Any, str]] = {"map": {}, "set": {}}

    def print_attribute(self, attribute: Attribute) -> None:
        if groups := _reassociation(attribute):
            return self.print_string(str(groups))
        if not isinstance(attribute, AffineMapAttr | AffineSetAttr):
            return super().print_attribute(attribute)
        known = self._aliases[kind := attribute.name.removeprefix("affine_")]
        self.print_string(known.setdefault(attribute, f"#{kind}{len(known) or ''}"))

    def definitions(self) -> str:
        """Of the aliases that have been printed, a line for each."""
        aliases = (pair for known in self._aliases.values() for pair in known.items())
        return "".join(f"{name} = {_definition(attribute)}\n" for attribute, name in aliases)


def module_text(
    module: Operation, printer_class: type[AliasPrinter] = AliasPrinter, **options: bool
) -> str:
    """`options` are those of xDSL's `Printer`."""
    printer = printer_class(text := StringIO(), **options)
    printer.print_op(module)
    printer.print_metadata(())
    return printer.definitions() + text.getvalue()


def _is_splat(self: DenseIntOrFPElementsAttr[Any]) -> bool:
    """xDSL compares values, to which 0.0 and -0.0 are the same."""
    data = self.data.data
    return data == data[: len(data) // len(self)] * len(self)


_print_as_bytes = DenseIntOrFPElementsAttr.print_without_type


def _print_dense(self: DenseIntOrFPElementsAttr[Any], printer: Printer) -> None:
    """Versions of MLIR differ on the bytes of `i1`, and all read a list."""
    if self.get_element_type() != i1 or not len(self) or self.is_splat():
        return _print_as_bytes(self, printer)
    with printer.delimited("dense<", ">"):
        self._print_dense_list(self.get_values(), self.get_shape(), printer)


DenseIntOrFPElementsAttr.is_splat = _is_splat
DenseIntOrFPElementsAttr.print_without_type = _print_dense
