"""Parses IR, with each op's line, and within limits: xDSL would expand and recurse without any."""

import math
import re
from bisect import bisect_right
from collections.abc import Generator
from contextlib import contextmanager
from functools import cached_property
from typing import Any

from xdsl.context import Context
from xdsl.dialects.builtin import (
    UNKNOWN_LOC,
    FileLineColLoc,
    IntAttr,
    LocationAttr,
    ModuleOp,
    ShapedType,
    StringAttr,
)
from xdsl.ir import Operation, Region
from xdsl.parser import UnresolvedOperand
from xdsl.utils.exceptions import ParseError, UnregisteredConstructException, VerifyException

from lowerline.support import limits
from lowerline.support.errors import Error, ModelError, shortened
from lowerline.support.locations import Written, value_name, with_written
from lowerline.support.stack import recursive
from lowerline.support.xdsl_fixes.parser import UpstreamParser

SPLAT = limits.Limit(1 << 24, "elements of a dense<...> that are not spelled out")
AFFINE = limits.Limit(256, "operators")
ALIAS = limits.Limit(1 << 20, "characters added by the aliases that it uses")
_NESTED = limits.Limit(32, "levels of aliases")
_CALLS = limits.Limit(100, "levels of aliases")  # a location holds a whole stack of calls

_NO_BRACKETS = r'"(?:[^"\\\n]++|\\.)*+"?|//[^\n]*|->'
_AFFINE = re.compile(r"\baffine_(?:map|set)\s*<((?:->|>=|[^>])*+)")
_RESULTS = re.compile(r"%[^=]*+=\s*")
_NO_SYNTAX = re.compile(r"Operation (\S+) does not have a custom format\.")
_NAME = re.compile(r'"?([#!]?[\w$.]+)')


class _SharedNames(dict[str, Any]):
    def copy(self) -> "_SharedNames":
        """xDSL copies all names for each region, which takes quadratic time."""
        return self


class _Parser(UpstreamParser):
    def __init__(self, context: Context, text: str, source: str | None, first_line: int) -> None:
        self._source, self._first_line = source, first_line
        self._aliases: dict[str, tuple[int, int]] = {}
        """The length of each, once expanded, and its levels of aliases."""
        self._open_aliases = 0
        self._early_uses: dict[str, int] = {}
        super().__init__(context, text)
        self.ssa_values = _SharedNames()

    def parse_module(self, allow_implicit_module: bool = True) -> ModuleOp:
        limits.check_brackets(self.text, "([{<", ")]}>", _NO_BRACKETS)
        for found in _AFFINE.finditer(self.text):
            AFFINE.check(len(re.findall(r"[-+*]|div|mod", found[1])), "an affine map")
        try:
            return super().parse_module(allow_implicit_module)
        except ParseError as error:
            if error.msg.startswith("values used but not defined"):  # at the end of the file
                name = next(iter(self.forward_ssa_references))
                self.raise_error(f"%{name} is not defined", self._early_uses[name])
            if error.msg in ("Could not parse entire input!", " in block definition"):
                self.raise_error("expected an op", error.span.start)
            raise

    def resolve_operand(self, operand: UnresolvedOperand, type: Any) -> Any:
        name = operand.operand_name
        if name not in self.ssa_values and name not in self.forward_ssa_references:
            self._early_uses[name] = operand.span.start
        return super().resolve_operand(operand, type)

    @cached_property
    def _line_starts(self) -> list[int]:
        return [0, *(found.end() for found in re.finditer("\n", self.text))]

    def _place(self, offset: int) -> tuple[int, int]:
        index = bisect_right(self._line_starts, offset) - 1
        return self._first_line + index, offset - self._line_starts[index] + 1

    def parse_operation(self) -> Operation:
        """As in MLIR, an op without a `loc(...)` is located at its name."""
        results = _RESULTS.match(self.text, self.pos)
        start = results.end() if results else self.pos
        with self._errors_at(start):
            op = super().parse_operation()
        location, position = op.location, None
        if self._source:
            line, column = self._place(start)
            position = f"{self._source}:{line}:{column}"
            if location is UNKNOWN_LOC:
                location = FileLineColLoc(StringAttr(self._source), IntAttr(line), IntAttr(column))
        op.location = with_written(location, Written(op.name, value_name(op), position))
        return op

    def _get_op_by_name(self, name: str) -> type[Operation]:
        """xDSL reports an unknown name at the token after it."""
        return self.ctx.get_op(name, dialect_stack=self._parser_state.dialect_stack)

    @contextmanager
    def _errors_at(self, start: int) -> Generator[None]:
        """Constructors assert what their parsers do not test."""
        try:
            yield
        except ParseError as error:
            if found := _NO_SYNTAX.fullmatch(error.msg):
                self.raise_error(f"{found[1]}: it is not supported in this syntax", start)
            raise
        except (MemoryError, RecursionError):
            raise
        except UnregisteredConstructException as error:
            self.raise_error(str(error), start)
        except Exception as error:
            name = _NAME.match(self.text, start)
            is_clear = isinstance(error, Error | VerifyException | ValueError | NotImplementedError)
            problem = str(error) if is_clear else f"it is malformed ({shortened(repr(error), 300)})"
            self.raise_error(f"{name[1]}: {problem}" if name else problem, start)

    @recursive
    def parse_optional_region(self, *args: Any, **kwargs: Any) -> Region | None:
        count, region = len(self.ssa_values), super().parse_optional_region(*args, **kwargs)
        while len(self.ssa_values) > count:
            self.ssa_values.popitem()
        return region

    parse_optional_attribute = recursive(UpstreamParser.parse_optional_attribute)

    def before_splat(self, type: ShapedType) -> None:
        SPLAT.check(math.prod(type.get_shape()), str(type))

    def define_alias(self) -> None:
        name, start = self._current_token.text, self.pos
        self._open_aliases += 1
        with self._errors_at(start):
            _CALLS.check(self._open_aliases, "it")
            super().define_alias()
            text = self.text[start : self.pos]
            names = re.findall(r"[#!][\w$.-]+", text)
            used = [self._aliases[x] for x in names if x in self._aliases]
            added = sum(length for length, _ in used)
            depth = 1 + max((depth for _, depth in used), default=0)
            ALIAS.check(added, "it")
            is_location = isinstance(self.attribute_aliases[name], LocationAttr)
            (_CALLS if is_location else _NESTED).check(depth, "it")
        self._open_aliases -= 1
        self._aliases[name] = len(text) + added, depth


def parse_module(
    text: str, context: Context, source: str | None = None, first_line: int = 1
) -> ModuleOp:
    """`source` is the file that the text is in. Without one, ops get no positions."""
    try:
        return _Parser(context, text, source, first_line).parse_module()
    except ParseError as error:
        before: Any = error.span.input.content[: error.span.start]
        line, column = first_line + before.count("\n"), len(before) - before.rfind("\n")
        raise ModelError(f"{source or '<text>'}:{line}:{column}: {error.msg}") from error
