"""Shows the errors of an IR file as mlir-opt does, and checks those that its comments expect."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from lowerline.support.errors import Error

_POSITION = r'([^"\n]+?):(\d+):(\d+)'
_LOCATED = re.compile(rf"{_POSITION}: (.*)", re.DOTALL)
_EXPECTED = re.compile(
    r"expected-(error|warning|remark|note)(-re)? *"
    r"(?:@ *([+-]\d+|above|below|unknown))? *\{\{(.*)\}\}"
)
_MALFORMED = re.compile(r"(?<=//) *(expected-(?:error|warning|remark|note))\b")
_WIDTH = 160  # of a line that is quoted


class Diagnostics(Error):
    """Errors in their final form, each of which starts with its position."""

    _longest = 100_000


@dataclass(frozen=True)
class _Expectation:
    kind: str
    text: str
    pattern: re.Pattern[str]
    line: int | None
    position: str
    """Of the comment."""


@dataclass(frozen=True)
class Chunk:
    """An IR file, or a part that `--split-input-file` has cut from it."""

    file: str
    first_line: int
    data: bytes

    def _lines(self) -> list[str]:
        return [line.decode("utf-8-sig", "replace") for line in self.data.splitlines()]

    def _places(self, message: str) -> Iterator[tuple[int, int]]:
        """The lines and columns in this file that a message names."""
        for found in re.finditer(
            rf"(?:^| at |: ){re.escape(self.file)}:(\d+):(\d+)(?=: )", message
        ):
            yield int(found[1]), int(found[2])

    def shown(self, error: Error) -> str | None:
        """An error that has a position, with the line that it is about."""
        if not is_located(message := str(error)):
            return None
        text, lines = formatted(message), self._lines()
        for line, column in self._places(message):
            if 0 <= (index := line - self.first_line) < len(lines):
                start = max(0, column - _WIDTH // 2) if column > _WIDTH else 0
                quoted = lines[index][start : start + _WIDTH].rstrip().replace("\t", " ")
                first, newline, notes = text.partition("\n")
                text = f"{first}\n{quoted}\n{'^':>{max(column - start, 1)}}{newline}{notes}"
                break
        return text

    def is_blank(self) -> bool:
        return re.fullmatch(rb"(?:\s++|//[^\r\n]*+)*+", self.data) is not None

    def has_expectations(self) -> bool:
        return b"expected-" in self.data and any(self._expectations())

    def _expectations(self) -> Iterator[_Expectation]:
        lines = self._lines()
        found = [_EXPECTED.search(line) for line in lines]
        code = [index for index, match in enumerate(found) if not match]
        for index in code:  # or else the test would pass whatever happens
            if match := _MALFORMED.search(lines[index]):
                position = f"{self.file}:{self.first_line + index}:{match.start(1) + 1}"
                raise Diagnostics(f"{position}: error: write {match[1]} @+1 {{{{text}}}}")
        for index, match in ((index, match) for index, match in enumerate(found) if match):
            kind, is_regex, where, text = match.groups()
            position = f"{self.file}:{self.first_line + index}:{match.start() + 1}"
            if where == "above":
                index = max((x for x in code if x < index), default=index)
            elif where == "below":
                index = min((x for x in code if x > index), default=index)
            elif where not in (None, "unknown"):
                index += int(where)
            pieces = re.split(r"\{\{(.*?)\}\}", text) if is_regex else [text]
            parts = (f"(?:{x})" if k % 2 else re.escape(x) for k, x in enumerate(pieces))
            try:
                pattern = re.compile("".join(parts))
            except re.error as error:
                raise Diagnostics(
                    f"{position}: error: invalid regular expression: {error}"
                ) from None
            line = None if where == "unknown" else self.first_line + index
            yield _Expectation(kind, text, pattern, line, position)

    def mismatches(self, error: Error | None) -> list[str]:
        """What differs between the comments and the outcome. An error may have no line."""
        missing, problems = list(self._expectations()), []
        if error is not None:
            message = str(error)
            lines = {line for line, _ in self._places(message)}
            candidates = (
                x for x in missing if x.kind == "error" and (x.line in lines or not lines)
            )
            if met := next((x for x in candidates if x.pattern.search(message)), None):
                missing.remove(met)
            else:
                problems.append(formatted(message, "unexpected error: "))
        return problems + [
            f'{x.position}: error: expected {x.kind} "{x.text}" was not produced' for x in missing
        ]


def is_located(message: str) -> bool:
    return _LOCATED.match(message) is not None


def formatted(message: str, prefix: str = "") -> str:
    """`m.mlir:3:8: error: ...`, or `error: ...` for a message without a position."""
    if found := _LOCATED.match(message):
        return f"{found[1]}:{found[2]}:{found[3]}: error: {prefix}{found[4]}"
    return f"error: {prefix}{message}"
