"""Changes the declaration of one of xDSL's ops."""

from functools import cache
from typing import Any

from xdsl.ir import Operation
from xdsl.irdl import OptPropertyDef, irdl_to_attr_constraint
from xdsl.irdl.declarative_assembly_format import FormatProgram
from xdsl.irdl.operations import OptionalPropertyAccessor
from xdsl.parser import Parser
from xdsl.printer import Printer


def set_syntax(op_class: Any, parse: Any, print: Any) -> None:
    op_class.parse, op_class.print = staticmethod(parse), print


def set_format(op_class: Any, assembly_format: str, *directives: Any) -> None:
    """As `assembly_format` in the class would, but it is compiled on first use."""

    @cache
    def program() -> Any:
        definition = op_class.get_irdl_definition()
        definition.custom_directives |= {each.__name__: each for each in directives}
        return FormatProgram.from_str(assembly_format, definition)

    def parse(parser: Parser) -> Operation:
        return program().parse(parser, op_class)

    def print(self: Operation, printer: Printer) -> None:
        program().print(printer, self)

    set_syntax(op_class, parse, print)


def add_property(op_class: Any, name: str, type: Any) -> None:
    """An optional property. It takes the place of any that has its name."""
    definition = op_class.get_irdl_definition()
    definition.properties[name] = OptPropertyDef(irdl_to_attr_constraint(type))
    definition.accessor_names[name] = name, "property"
    setattr(op_class, name, OptionalPropertyAccessor(name, None))
