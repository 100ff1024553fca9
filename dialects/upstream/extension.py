"""What the files of this package build their dialects with."""

from abc import ABCMeta
from collections.abc import Iterable, Sequence
from typing import Any, ClassVar

from xdsl.dialects.builtin import DYNAMIC_INDEX, DenseArrayBase, IndexType, i64
from xdsl.dialects.utils import parse_dynamic_index_list_without_types, print_dynamic_index_list
from xdsl.ir import Attribute, Dialect, Operation, SSAValue
from xdsl.irdl import irdl_op_definition
from xdsl.parser import Parser
from xdsl.printer import Printer

from lowerline.dialects.requirements import require


def extended(
    base: Dialect, operations: Iterable[type[Operation]], attributes: Iterable[type[Attribute]] = ()
) -> Dialect:
    """One of xDSL's dialects with more ops. Ours take the place of those that have their names."""
    by_name = {op.name: op for op in (*base.operations, *operations)}
    return Dialect(
        base.name, [*by_name.values()], [*base.attributes, *attributes], base._interfaces
    )


def define(name: str, base: type[Operation], **members: Any) -> Any:
    """The op of this name in a family whose definition is `base`."""
    words = name.replace(".", "_").split("_")[1:]
    constants = {key: ClassVar for key in members if key.isupper()}
    members |= {"name": name, "__module__": base.__module__, "__annotations__": constants}
    op_class: Any = ABCMeta("".join(map(str.title, words)) + "Op", (base,), members)
    return irdl_op_definition(op_class)


def parse_mixed(
    parser: Parser, keyword: str = "", delimiter: Parser.Delimiter = Parser.Delimiter.PAREN
) -> tuple[list[SSAValue], DenseArrayBase]:
    """`(2, %n)`: the dynamic indices, and all of them with placeholders for those."""
    if keyword:
        parser.parse_characters(keyword)
    names, static = parse_dynamic_index_list_without_types(
        parser, DYNAMIC_INDEX, delimiter=delimiter
    )
    dynamic = parser.resolve_operands(names, [IndexType()] * len(names), parser.pos)
    return [*dynamic], DenseArrayBase.from_list(i64, static)


def print_mixed(
    printer: Printer,
    before: str,
    dynamic: Sequence[SSAValue],
    static: Any,
    delimiter: Parser.Delimiter = Parser.Delimiter.PAREN,
) -> None:
    printer.print_string(before)
    numbers = static.get_values()
    print_dynamic_index_list(printer, DYNAMIC_INDEX, dynamic, numbers, delimiter=delimiter)


def require_mixed(dynamic: Sequence[SSAValue], static: Any) -> None:
    fits = static.get_values().count(DYNAMIC_INDEX) == len(dynamic)
    require(fits, "it needs an operand for each dynamic number")
