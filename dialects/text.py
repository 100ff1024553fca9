"""Parses IR, within limits: xDSL's parser would expand and recurse as far as a text asks."""

import math
import re
from typing import Any

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Region
from xdsl.parser import Parser
from xdsl.utils.exceptions import ParseError

from lowerline.support import limits
from lowerline.support.errors import ModelError
from lowerline.support.stack import recursive

SPLAT = limits.Limit(1 << 24, "elements of a dense<...> that are not spelled out")
AFFINE = limits.Limit(256, "operators")
ALIAS = limits.Limit(1 << 20, "characters added by the aliases that it uses")
_NESTED = limits.Limit(32, "levels of aliases")

_NO_BRACKETS = r'"(?:[^"\\\n]++|\\.)*+"?|//[^\n]*|->'
_AFFINE = re.compile(r"\baffine_(?:map|set)\s*<((?:->|>=|[^>])*+)")


class _SharedNames(dict[str, Any]):
    def copy(self) -> "_SharedNames":
        """xDSL copies all names for each region, which takes quadratic time."""
        return self


class _Parser(Parser):
    def __init__(self, context: Context, text: str) -> None:
        super().__init__(context, text)
        self._text, self.ssa_values = text, _SharedNames()
        self._aliases: dict[str, tuple[int, int]] = {}
        """The length of each, once expanded, and its levels of aliases."""

    @recursive
    def parse_optional_region(self, *args: Any, **kwargs: Any) -> Region | None:
        count, region = len(self.ssa_values), super().parse_optional_region(*args, **kwargs)
        while len(self.ssa_values) > count:
            self.ssa_values.popitem()
        return region

    parse_optional_attribute = recursive(Parser.parse_optional_attribute)

    def _parse_dense_literal_type(self) -> Any:
        type = super()._parse_dense_literal_type()
        if (count := math.prod(type.get_shape())) > len(self._text):
            SPLAT.check(count, str(type))
        return type

    def _parse_alias_def(self) -> None:
        name, start = self._current_token.text, self.pos
        super()._parse_alias_def()
        text = self._text[start : self.pos]
        used = [self._aliases[x] for x in re.findall(r"[#!][\w$.-]+", text) if x in self._aliases]
        added = sum(length for length, _ in used)
        depth = 1 + max((depth for _, depth in used), default=0)
        ALIAS.check(added, name)
        _NESTED.check(depth, name)
        self._aliases[name] = len(text) + added, depth


def parse_module(text: str, context: Context, first_line: int = 1) -> ModuleOp:
    limits.check_brackets(text, "([{<", ")]}>", _NO_BRACKETS)
    for found in _AFFINE.finditer(text):
        AFFINE.check(len(re.findall(r"[-+*]|div|mod", found[1])), "an affine map")
    try:
        return _Parser(context, text).parse_module()
    except ParseError as error:
        start = error.span.start
        line, column = first_line + text.count("\n", 0, start), start - text.rfind("\n", 0, start)
        raise ModelError(f"line {line}, column {column}: {error.msg}") from error
