"""IR in its text form, at any stage."""

from io import BytesIO, TextIOWrapper
from pathlib import Path

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp

from lowerline.dialects.context import new_context
from lowerline.dialects.text import parse_module
from lowerline.support.errors import ModelError


def read(path: Path) -> ModuleOp:
    return parse(path.read_bytes(), new_context(), str(path))


def parse(data: bytes, context: Context, source: str | None = None, line: int = 1) -> ModuleOp:
    if data.startswith(b"ML\xefR"):
        raise ModelError("this is MLIR's bytecode; mlir-opt prints it as text, which is read")
    return parse_module(TextIOWrapper(BytesIO(data), "utf-8-sig").read(), context, source, line)
