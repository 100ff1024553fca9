"""IR in its text form, at any stage."""

from pathlib import Path

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.parser import Parser
from xdsl.utils.exceptions import ParseError

from lowerline.dialects.context import new_context
from lowerline.support.errors import ModelError


def read(path: Path) -> ModuleOp:
    return parse(path.read_bytes(), new_context())


def parse(data: bytes, context: Context, first_line: int = 1) -> ModuleOp:
    text = data.decode("utf-8-sig")
    try:
        return Parser(context, text).parse_module()
    except ParseError as error:
        start = error.span.start
        line, column = first_line + text.count("\n", 0, start), start - text.rfind("\n", 0, start)
        raise ModelError(f"line {line}, column {column}: {error.msg}") from error
