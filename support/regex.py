"""Regular expressions in RE2's syntax, which ONNX uses, on Python's engine."""

import re
import sys
import unicodedata
from functools import cache, lru_cache
from itertools import groupby

from lowerline.support.errors import ModelError

_POSIX = {
    "alnum": "0-9A-Za-z",
    "alpha": "A-Za-z",
    "ascii": r"\x00-\x7f",
    "blank": r"\t ",
    "cntrl": r"\x00-\x1f\x7f",
    "digit": "0-9",
    "graph": "!-~",
    "lower": "a-z",
    "print": " -~",
    "punct": r"!-/:-@\[-`{-~",
    "space": r"\t-\r ",
    "upper": "A-Z",
    "word": "0-9A-Za-z_",
    "xdigit": "0-9A-Fa-f",
}
_TOKEN = re.compile(
    r"\\Q(?P<quoted>.*?)(?:\\E|\Z)|\\[pP](?:\{(?P<category>\w+)\}|(?P<letter>\w))"
    r"|\\x\{(?P<code>[0-9A-Fa-f]+)\}|\[:(?P<posix>\w+):\]|\[\^?\]?|\(\?<(?=\w)|\\.|.",
    re.DOTALL,
)
_OUTSIDE_CLASSES = {r"\z": r"\Z", "(?<": "(?P<"}


@cache
def _category(name: str, wanted: bool) -> str:
    """The characters inside, or outside, a Unicode general category, as ranges."""
    runs = groupby(
        range(sys.maxunicode + 1), lambda code: unicodedata.category(chr(code)).startswith(name)
    )
    spans = [(inside, list(codes)) for inside, codes in runs]
    if len(spans) == 1:
        raise re.error(f"{name} is not a Unicode general category")
    return "".join(rf"\U{run[0]:08x}-\U{run[-1]:08x}" for inside, run in spans if inside == wanted)


def _translated(pattern: str) -> str:
    pieces, in_class = [], False
    for token in _TOKEN.finditer(pattern):
        text = token[0]
        if token["quoted"] is not None:
            text = re.escape(token["quoted"])
        elif token["code"]:
            text = rf"\U{int(token['code'], 16):08x}"
        elif name := token["category"] or token["letter"]:
            text = _category(name, text[1] == "p")
            text = text if in_class else f"[{text}]"
        elif token["posix"]:
            text = _POSIX.get(token["posix"], text) if in_class else text
        elif in_class:
            in_class = text[-1] != "]" or text[0] == "\\"
            text = f"\\{text}" if text[0] in "[&|~" else text
        else:
            in_class, text = text[0] == "[", _OUTSIDE_CLASSES.get(text, text)
        pieces.append(text)
    return "".join(pieces)


@lru_cache(maxsize=256)
def compile_re2(pattern: str) -> re.Pattern[str]:
    try:
        return re.compile(_translated(pattern), re.ASCII)  # as RE2's \d, \w and \b are
    except (re.error, OverflowError) as error:
        raise ModelError(f'cannot use the pattern "{pattern}": {error}') from error
