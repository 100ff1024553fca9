"""Ops that look inside strings and encoded files, and so run on the host."""

import io
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from lowerline.interp.host import host_function
from lowerline.lowering.builder import Builder, Tensor
from lowerline.lowering.rules.common.arguments import one_of, shaped
from lowerline.lowering.rules.common.strings import concatenated, full_matches, of_strings, regex
from lowerline.lowering.rules.registry import rule
from lowerline.support.dtypes import I64, NAMES, STRING, U8
from lowerline.support.errors import ModelError, RunError
from lowerline.support.strings import quoted

_CASES = {"NONE": str, "LOWER": str.lower, "UPPER": str.upper}
_CHANNELS = {"RGB": 3, "BGR": 3, "Grayscale": 1}
_IMAGE_FORMATS = ("BMP", "JPEG", "JPEG2000", "TIFF", "PNG", "WEBP", "PPM")
_MOST_PIXELS = 1 << 27  # a file of a few bytes can declare any number


def _call(
    b: Builder,
    function: Any,
    inputs: Sequence[Tensor],
    outputs: Sequence[tuple[np.dtype, Sequence[Any]]],
    **keywords: Any,
) -> list[Tensor]:
    return b.host(function, [*map(of_strings, inputs)], outputs, **keywords)


def _texts(x: np.ndarray) -> list[str]:
    """ONNX's strings are text, where TensorFlow's may be any bytes."""
    texts = x.ravel().tolist()
    for data in (text for text in texts if isinstance(text, bytes)):
        raise RunError(f"the string {quoted(data)} is not UTF-8")
    return texts


def _padded(rows: Sequence[Sequence[str]], shape: Sequence[int], filler: str) -> np.ndarray:
    """Rows of any lengths, along a new last axis."""
    table = np.full((len(rows), max(map(len, rows), default=0)), filler, STRING)
    for line, row in zip(table, rows):
        line[: len(row)] = row
    return table.reshape(*shape, table.shape[1])


@rule("StringConcat", host=True)
def string_concat(b: Builder, x: Tensor, y: Tensor) -> Tensor:
    return concatenated(b, [x, y])


@host_function
def split_strings(x: np.ndarray, *, delimiter: str, most: int) -> tuple[np.ndarray, np.ndarray]:
    rows = [text.split(delimiter or None, most) for text in _texts(x)]
    if not delimiter:  # the rest of a string that was split often enough keeps its last blanks
        rows = [[*row[:-1], *map(str.rstrip, row[-1:])] for row in rows]
    return _padded(rows, x.shape, ""), np.array(list(map(len, rows)), I64).reshape(x.shape)


@rule("StringSplit", host=True)
def string_split(b: Builder, x: Tensor, *, delimiter: str = "", maxsplit: int = -1) -> list[Tensor]:
    outputs = [(STRING, [*x.shape, None]), (I64, x.shape)]
    return _call(b, split_strings, [x], outputs, delimiter=delimiter, most=maxsplit)


@host_function
def normalize_strings(x: np.ndarray, *, case: str, exact: bool, stop: list[str]) -> np.ndarray:
    key = str if exact else str.lower
    dropped = set(map(key, stop))
    kept = [_CASES[case](text) for text in _texts(x) if key(text) not in dropped]
    return np.array(kept or [""], STRING).reshape(*x.shape[:-1], -1)


@rule("StringNormalizer", host=True)
def string_normalizer(
    b: Builder,
    x: Tensor,
    *,
    case_change_action: str = "NONE",
    is_case_sensitive: int = 0,
    locale: str = "",
    stopwords: Sequence[str] = (),
) -> list[Tensor]:
    """Case follows Unicode, whatever the locale."""
    one_of("case_change_action", case_change_action, *_CASES)
    is_row = x.rank in (1, 2) and b.product(x.shape[:-1]) == 1
    b.check(is_row, "the input must be a vector or one row, not {}", x.shape)
    options = {"case": case_change_action, "exact": bool(is_case_sensitive), "stop": stopwords}
    return _call(b, normalize_strings, [x], [(STRING, [*[1] * (x.rank - 1), None])], **options)


@rule("RegexFullMatch", host=True)
def regex_full_match(b: Builder, x: Tensor, *, pattern: str = "") -> Tensor:
    return full_matches(b, x, pattern)


_regex = partial(regex, longest=True)


@host_function
def tokenize_strings(
    x: np.ndarray, *, token: str, separators: list[str], shortest: int, mark: bool, filler: str
) -> np.ndarray:
    def tokens(text: str) -> list[str]:
        pieces = [found[0] for found in _regex(token).finditer(text)] if token else [text]
        for separator in map(_regex, separators):
            pieces = [part for x in pieces for part in separator.split(x)[:: separator.groups + 1]]
        return [piece for piece in pieces if len(piece) >= shortest]

    rows = [tokens(text) for text in _texts(x)]
    if mark and any(rows):
        rows = [["\x02", *row, "\x03"] for row in rows]
    return _padded(rows, x.shape, filler)


@rule("Tokenizer", domain="com.microsoft", host=True)
def tokenizer(
    b: Builder,
    x: Tensor,
    *,
    mark: int,
    mincharnum: int,
    pad_value: str,
    separators: Sequence[str] = (),
    tokenexp: str = "",
) -> list[Tensor]:
    """The first step of scikit-learn's text vectorizers, once converted."""
    if bool(separators) == bool(tokenexp):
        raise ModelError("give either separators or tokenexp")
    for pattern in (*separators, tokenexp):
        _regex(pattern)
    if tokenexp == "." or list(separators) == [""]:  # each character, a line break too
        tokenexp, separators = "(?s).", ()
    options = {"shortest": max(mincharnum, 1), "mark": bool(mark), "filler": pad_value}
    outputs = [(STRING, [*x.shape, None])]
    return _call(
        b, tokenize_strings, [x], outputs, token=tokenexp, separators=separators, **options
    )


@host_function
def decode_image(data: np.ndarray, *, pixels: str) -> np.ndarray:
    from PIL import Image

    try:
        with Image.open(io.BytesIO(data.tobytes()), formats=_IMAGE_FORMATS) as image:
            if image.width * image.height > _MOST_PIXELS:
                raise Image.DecompressionBombError
            if image.mode.startswith("I"):  # 16 bits, which converting would clip
                image = Image.fromarray((np.asarray(image) >> 8).astype(U8))
            array = np.asarray(image.convert("L" if pixels == "Grayscale" else "RGB"))
    except Image.DecompressionBombError:
        raise RunError(f"an image may have at most {_MOST_PIXELS} pixels") from None
    except MemoryError:
        raise
    except Exception:  # each of Pillow's decoders has its own for a damaged file
        return np.empty((0, 0, _CHANNELS[pixels]), U8)
    return array[..., ::-1] if pixels == "BGR" else np.atleast_3d(array)


@rule("ImageDecoder", host=True)
def image_decoder(b: Builder, data: Tensor, *, pixel_format: str = "RGB") -> list[Tensor]:
    """What cannot be decoded gives an empty image."""
    one_of("pixel_format", pixel_format, *_CHANNELS)
    if data.dtype != U8:
        raise ModelError(f"the input must hold bytes, not {NAMES[data.dtype]}")
    shaped(b, data, [None], "the input")
    shape = [None, None, _CHANNELS[pixel_format]]
    return b.host(decode_image, [data], [(U8, shape)], pixels=pixel_format)
