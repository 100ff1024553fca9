"""Changes the declaration of one of xDSL's ops."""

from functools import cache
from typing import Any

from xdsl.ir import Operation
from xdsl.parser import Parser
from xdsl.printer import Printer


def set_format(op_class: Any, assembly_format: str) -> None:
    """As `assembly_format` in the class would, but it is compiled on first use."""

    @cache
    def program() -> Any:
        from xdsl.irdl.declarative_assembly_format import FormatProgram

        return FormatProgram.from_str(assembly_format, op_class.get_irdl_definition())

    def parse(parser: Parser) -> Operation:
        return program().parse(parser, op_class)

    def print(self: Operation, printer: Printer) -> None:
        program().print(printer, self)

    op_class.parse, op_class.print = staticmethod(parse), print


def add_property(op_class: Any, name: str, type: Any) -> None:
    """An optional property, which passes that do not know of it may drop."""
    from xdsl.irdl import OptPropertyDef, irdl_to_attr_constraint

    definition = op_class.get_irdl_definition()
    definition.properties[name] = OptPropertyDef(irdl_to_attr_constraint(type))
    definition.accessor_names[name] = name, "property"
