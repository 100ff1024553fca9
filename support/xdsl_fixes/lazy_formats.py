"""Imports the dialects that every compile needs, and parses their assembly formats on first use.

xDSL parses each as its op is defined, which takes a tenth of our start-up.
"""

from copy import copy
from functools import cached_property
from importlib import import_module
from typing import Any

from xdsl.irdl.declarative_assembly_format import FormatProgram

_DIALECTS = "arith", "cf", "func", "linalg", "math", "memref", "scf", "tensor", "vector"
_parse_now = FormatProgram.from_str


class _LazyFormat:
    def __init__(self, text: str, definition: Any) -> None:
        """A format must name each property, so it must not see those that patches add later."""
        self._arguments = text, copy(definition)
        self._arguments[1].properties = dict(definition.properties)

    @cached_property
    def _program(self) -> FormatProgram:
        return _parse_now(*self._arguments)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._program, name)


FormatProgram.from_str = _LazyFormat  # pyright: ignore[reportAttributeAccessIssue]
try:
    for _name in _DIALECTS:
        import_module(f"xdsl.dialects.{_name}")
finally:  # the formats of other ops may be wrong, and their authors should hear of it at once
    FormatProgram.from_str = staticmethod(_parse_now)
