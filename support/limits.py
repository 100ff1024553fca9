"""How large and how deep a model may be. Real ones stay far below; past these, one is refused."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass

from lowerline.support.errors import ModelError


@dataclass(frozen=True)
class Limit:
    maximum: int
    unit: str

    def check(self, count: int, subject: str) -> None:
        if count > self.maximum:
            raise ModelError(f"{subject} exceeds the limit of {self.maximum:,} {self.unit}")


NODES = Limit(1_000_000, "nodes, with functions inlined")
"""A node counts once for each of its outputs."""
OUTPUTS = Limit(100_000, "outputs of one node")
NESTING = Limit(100, "levels of subgraphs and function calls")
BRACKETS = Limit(256, "levels of brackets")
"""In a model that is text. Parsers recurse, and onnx's does so on the C stack."""
RANK = Limit(32, "dimensions")
LIST = Limit(1024, "sizes or axes")
"""In a tensor whose elements a rule reads at compile time."""
BUILDS = Limit(1024, "attempts to type it; its loops and branches are nested too deeply")
"""Typing a loop builds its body two or three times, so nesting takes exponential time."""
ELEMENTS = Limit(1 << 48, "elements")
"""The most elements of a tensor; no address space holds more."""
EXPANDED = Limit(1 << 31, "elements of a sparse or repeated constant")
"""These can take far more memory than the file that holds them."""


def check_shape(shape: Sequence[object], subject: str, elements: Limit = ELEMENTS) -> None:
    """Sizes that are 0 or no integers count as 1: the others still multiply into strides."""
    RANK.check(len(shape), subject)
    sizes = [size for size in shape if isinstance(size, int)]
    if min(sizes, default=0) < 0:
        raise ModelError(f"{subject} has the negative size {min(sizes)}")
    elements.check(math.prod(size or 1 for size in sizes), subject)


def check_brackets(text: str, opening: str, closing: str, skipped: str) -> None:
    """`skipped` is a pattern for the language's strings and comments."""
    depth, steps = 0, dict.fromkeys(opening, 1) | dict.fromkeys(closing, -1)
    for found in re.finditer(f"{skipped}|[{re.escape(opening + closing)}]", text, re.DOTALL):
        depth += steps.get(found[0], 0)
        BRACKETS.check(depth, "the text")
