"""Ops that take strings apart into rows of tokens or of code points, and put them together."""

import codecs
import re
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import chain, pairwise, repeat
from typing import Any

import numpy as np

from lowerline.interp.host import host_function
from lowerline.lowering.builder import Builder, Tensor
from lowerline.lowering.rules.common.arguments import bounded, one_of, shaped
from lowerline.lowering.rules.common.composing import Type, as_dtype, as_indices
from lowerline.lowering.rules.common.strings import of_strings, on_host
from lowerline.lowering.rules.common.words import Words
from lowerline.lowering.rules.tf.common import rule
from lowerline.lowering.rules.tf.partitions import from_lengths, from_splits
from lowerline.lowering.rules.tf.strings import one_string
from lowerline.support.dtypes import I32, I64, STRING
from lowerline.support.errors import ModelError, RunError, require_allocatable
from lowerline.support.strings import String, as_bytes, as_string, encoded, from_bytes, quoted

_REPLACEMENT = 0xFFFD
_CODECS = ("utf-8", "utf-16-be", "utf-16-le", "utf-32-be", "utf-32-le", "iso8859-1", "ascii")


def _flattened(rows: Sequence[Sequence[bytes]]) -> tuple[np.ndarray, np.ndarray]:
    """All tokens, and how many each row has."""
    return from_bytes(chain.from_iterable(rows)), np.fromiter(map(len, rows), I64, len(rows))


@host_function
def split_at_separator(x: np.ndarray, separator: Any, *, most: int) -> tuple[np.ndarray, ...]:
    at = as_bytes(separator.item()) or None
    if most == 0:
        return _flattened([[data] for data in encoded(x)])
    rows = list(map(bytes.split, encoded(x), repeat(at), repeat(most)))
    if most > 0 and not at:  # the rest counts even if it is empty
        rows = [row + [b""] * (len(row) == most) for row in rows]
    return _flattened(rows)


@host_function
def split_at_bytes(x: np.ndarray, separator: Any, *, skip_empty: bool) -> tuple[np.ndarray, ...]:
    if not (members := as_bytes(separator.item())):
        return _flattened([re.findall(rb"(?s).", data) for data in encoded(x)])
    table = bytes.maketrans(members, members[:1] * len(members))
    rows = [data.translate(table).split(members[:1]) if data else [] for data in encoded(x)]
    return _flattened([list(filter(None, row)) for row in rows] if skip_empty else rows)


def _split(b: Builder, function: Any, x: Tensor, separator: Tensor, **options: Any) -> list[Tensor]:
    outputs = [(STRING, [None]), (I64, x.shape)]
    return on_host(b, function, [x], outputs, separator=separator, **options)


def _check_split(b: Builder, x: Tensor, separator: Tensor) -> None:
    shaped(b, of_strings(x), [None], "the input")
    one_string(b, separator, "the separator")


@rule("StringSplitV2", host=True)
def string_split_v2(b: Builder, x: Tensor, sep: Tensor, *, maxsplit: int = -1) -> list[Tensor]:
    """Without a separator, at each run of ASCII blanks."""
    _check_split(b, x, sep)
    split = partial(_split, b, split_at_separator, x, sep, most=maxsplit)
    if x.array is None and maxsplit < 0 and sep.array is not None and not sep.array.item():
        tokens = Words(b, x, lambda: split()[0])
        lengths = b.view(tokens.counts, x.shape)
    else:
        tokens, lengths = split()
    return from_lengths(b, lengths, tokens.size).sparse(tokens)


@rule("StringSplit", host=True)
def string_split(b: Builder, x: Tensor, at: Tensor, *, skip_empty: bool = True) -> list[Tensor]:
    """At each of these bytes, or into bytes if there are none."""
    _check_split(b, x, at)
    tokens, lengths = _split(b, split_at_bytes, x, at, skip_empty=bool(skip_empty))
    return from_lengths(b, lengths, tokens.size).sparse(tokens)


@host_function
def join_ngrams(
    x: np.ndarray,
    splits: np.ndarray,
    *,
    texts: list[String],
    widths: list[int],
    pad: int,
    short: bool,
) -> tuple[np.ndarray, ...]:
    tokens, (separator, left, right) = encoded(x), map(as_bytes, texts)

    def padded(row: list[bytes], count: int) -> list[bytes]:
        require_allocatable([count, count])
        return [left] * count + row + [right] * count

    def ngrams(row: list[bytes]) -> list[bytes]:
        found: list[bytes] = []
        for width in widths:
            whole = padded(row, width - 1 if pad < 0 else min(pad, width - 1))
            if width <= len(whole):
                found += map(separator.join, zip(*(whole[k:] for k in range(width))))
        return [separator.join(padded(row, pad))] if short and row and not found else found

    rows = (tokens[start:end] for start, end in pairwise(splits.tolist()))
    return _flattened([ngrams(row) if tokens else [] for row in rows])


@rule("StringNGrams", host=True)
def string_ngrams(
    b: Builder,
    x: Tensor,
    splits: Tensor,
    *,
    separator: String,
    ngram_widths: Sequence[int],
    left_pad: String,
    right_pad: String,
    pad_width: int,
    preserve_short_sequences: bool,
) -> tuple[Tensor, Tensor]:
    rows = from_splits(b, splits, *shaped(b, of_strings(x), [None], "the data"))
    ngrams, lengths = on_host(
        b,
        join_ngrams,
        [x, rows.splits],
        [(STRING, [None]), (I64, [rows.rows])],
        texts=[separator, left_pad, right_pad],
        widths=[bounded("ngram_widths", width) for width in ngram_widths],
        pad=bounded("pad_width", pad_width, None),
        short=bool(preserve_short_sequences),
    )
    return ngrams, from_lengths(b, lengths, ngrams.size).splits.cast(splits.dtype)


def _codec(encoding: str) -> str:
    try:
        name = codecs.lookup(encoding).name
    except (LookupError, TypeError, ValueError):
        name = encoding
    return one_of("the encoding", name, *_CODECS)


def _errors(errors: str, replacement_char: int) -> dict[str, Any]:
    if not _is_character(replacement_char):
        raise ModelError(f"replacement_char {replacement_char} is no Unicode character")
    errors = one_of("errors", errors, "strict", "replace", "ignore")
    return {"errors": errors, "replacement": replacement_char}


def _is_character(code: int) -> bool:
    return 0 <= code < 0xD800 or 0xE000 <= code <= 0x10FFFF


def _characters(
    data: bytes, codec: str, errors: str, replacement: int, controls: bool
) -> Iterator[tuple[int, int]]:
    """Each code point and its offset. With `controls`, control characters count as errors."""
    at = 0
    for character in data.decode(codec, "replace"):
        code, size = ord(character), len(character.encode(codec, "replace"))
        is_bad = controls and code < 32
        if code == _REPLACEMENT:
            try:
                data[at : at + 4].decode(codec)
            except UnicodeDecodeError as error:
                size, is_bad = (size, False) if error.start else (error.end, True)
        if is_bad and errors == "strict":
            raise RunError(f"{quoted(as_string(data))} is not valid {codec}")
        if not (is_bad and errors == "ignore"):
            yield replacement if is_bad else code, at
        at += size


def _encoded(codes: Sequence[int], codec: str, errors: str, replacement: int) -> bytes:
    if not all(map(_is_character, codes)):
        if errors == "strict":
            raise RunError("a code point is no Unicode character")
        codes = [k for k in codes if _is_character(k) or errors == "replace"]
        codes = [k if _is_character(k) else replacement for k in codes]
    return "".join(map(chr, codes)).encode(codec)


@host_function
def decode_characters(x: np.ndarray, **options: Any) -> tuple[np.ndarray, ...]:
    rows = [list(_characters(data, **options)) for data in encoded(x)]
    codes, offsets = np.array(list(chain.from_iterable(rows)), I64).reshape(-1, 2).T
    return np.array(list(map(len, rows)), I64), codes.astype(I32), offsets


@rule("UnicodeDecode", "UnicodeDecodeWithOffsets", host=True)
def unicode_decode(
    b: Builder,
    x: Tensor,
    *,
    input_encoding: str,
    errors: str = "replace",
    replacement_char: int = _REPLACEMENT,
    replace_control_characters: bool = False,
    Tsplits: Type = I64,
) -> tuple[Tensor, Tensor, Tensor]:
    options = _errors(errors, replacement_char) | {"controls": bool(replace_control_characters)}
    outputs = [(I64, [of_strings(x).size]), (I32, [None]), (I64, [None])]
    lengths, codes, offsets = on_host(
        b, decode_characters, [x], outputs, codec=_codec(input_encoding), **options
    )
    splits = from_lengths(b, lengths, codes.size).splits
    return splits.cast(as_dtype(Tsplits)), codes, b.reshape(offsets, codes.shape)


@host_function
def encode_characters(x: np.ndarray, splits: np.ndarray, **options: Any) -> np.ndarray:
    codes = x.tolist()
    return from_bytes(_encoded(codes[a:z], **options) for a, z in pairwise(splits.tolist()))


@rule("UnicodeEncode", host=True)
def unicode_encode(
    b: Builder,
    codes: Tensor,
    splits: Tensor,
    *,
    output_encoding: str,
    errors: str = "replace",
    replacement_char: int = _REPLACEMENT,
) -> Tensor:
    rows = from_splits(b, splits, *shaped(b, codes, [None], "the code points"))
    options = _errors(errors, replacement_char) | {"codec": _codec(output_encoding)}
    inputs, outputs = [as_indices(b, codes), rows.splits], [(STRING, [rows.rows])]
    return b.view(on_host(b, encode_characters, inputs, outputs, **options)[0], [rows.rows])


@rule("UnicodeTranscode", host=True)
def unicode_transcode(b: Builder, x: Tensor, *, output_encoding: str, **options: Any) -> Tensor:
    splits, codes, _ = unicode_decode(b, x, **options)
    return b.view(unicode_encode(b, codes, splits, output_encoding=output_encoding), x.shape)
