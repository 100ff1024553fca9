"""Ops that give one result for each string. TensorFlow's strings are bytes."""

import base64
import re
from collections.abc import Callable
from functools import lru_cache, partial
from itertools import repeat
from typing import Any

import numpy as np

from lowerline.interp.host import host_function
from lowerline.lowering.builder import Builder, Tensor
from lowerline.lowering.rules.common.arguments import one_of, shaped
from lowerline.lowering.rules.common.composing import AXES, Type, as_dtype, as_indices, integer
from lowerline.lowering.rules.common.strings import (
    concatenated,
    each_string,
    full_matches,
    of_strings,
    on_host,
    regex,
)
from lowerline.lowering.rules.tf.common import rule
from lowerline.lowering.rules.tf.elementwise import bitcast
from lowerline.support.dtypes import F32, I32, I64, NAMES, STRING, U8, named
from lowerline.support.errors import ModelError, RunError, require_allocatable
from lowerline.support.strings import (
    String,
    as_bytes,
    as_string,
    encoded,
    from_bytes,
    parsed_numbers,
    quoted,
)

_CHARACTER = re.compile(rb"(?s).[\x80-\xbf]*")
_FIRST_BYTE = re.compile(rb"[^\x80-\xbf]")
_CLASS = re.compile(rb"(?s)\[(\\.|\[:\w+:\]|[^\\\[\]])+\]")
_LITERAL = re.compile(rb"[^\\.+*?()|\[\]{}^$]+")
_UNITS = ("BYTE", "UTF8_CHAR")


@host_function
def change_case(x: np.ndarray, *, case: str, is_unicode: bool) -> np.ndarray:
    if not is_unicode:
        return from_bytes(map(getattr(bytes, case), encoded(x)), x.shape)
    # TensorFlow hands them to ICU as C strings.
    cut = (data.partition(b"\0")[0] for data in encoded(x))
    texts = (getattr(data.decode(errors="replace"), case)() for data in cut)
    return from_bytes(map(str.encode, texts), x.shape)


def _case(case: str) -> None:
    @rule(f"String{case.title()}", host=True)
    def change(b: Builder, x: Tensor, *, encoding: str = "") -> Tensor:
        """Without an encoding, only ASCII letters change."""
        one_of("encoding", encoding or "utf-8", "utf-8")
        return each_string(b, change_case, x, case=case, is_unicode=bool(encoding))


_case("lower")
_case("upper")


@host_function
def strip_strings(x: np.ndarray) -> np.ndarray:
    return from_bytes(map(bytes.strip, encoded(x)), x.shape)


@rule("StringStrip", host=True)
def string_strip(b: Builder, x: Tensor) -> Tensor:
    return each_string(b, strip_strings, x)


@host_function
def string_lengths(x: np.ndarray, *, unit: str) -> np.ndarray:
    items = encoded(x) if unit == "BYTE" else map(_FIRST_BYTE.findall, encoded(x))
    return np.fromiter(map(len, items), I32, x.size).reshape(x.shape)


@rule("StringLength", host=True)
def string_length(b: Builder, x: Tensor, *, unit: str = "BYTE") -> Tensor:
    return each_string(b, string_lengths, x, I32, unit=one_of("unit", unit, *_UNITS))


@host_function
def substrings(x: np.ndarray, starts: np.ndarray, counts: np.ndarray, *, unit: str) -> np.ndarray:
    def cut(data: bytes, start: int, count: int) -> bytes:
        parts = data if unit == "BYTE" else _CHARACTER.findall(data)
        if abs(start) > len(parts):
            raise RunError(f"position {start} is out of range for {quoted(as_string(data))}")
        kept = parts[start:][: None if count < 0 else count]
        return kept if isinstance(kept, bytes) else b"".join(kept)

    x, *bounds = np.broadcast_arrays(x, starts, counts)
    return from_bytes(map(cut, encoded(x), *(n.ravel().tolist() for n in bounds)), x.shape)


@rule("Substr", host=True)
def substr(b: Builder, x: Tensor, start: Tensor, count: Tensor, *, unit: str = "BYTE") -> Tensor:
    """A negative start counts from the end, and a negative count takes the rest."""
    shape = b.broadcast_shapes(x.shape, shaped(b, count, start.shape, "len"))
    inputs = [of_strings(x), as_indices(b, start), as_indices(b, count)]
    (cut,) = on_host(b, substrings, inputs, [(STRING, shape)], unit=one_of("unit", unit, *_UNITS))
    return b.view(cut, shape)


@rule("StringJoin", host=True)
def string_join(b: Builder, *parts: Tensor, separator: String = "") -> Tensor:
    """Only scalars broadcast."""
    b.check(len(parts) > 0, "there is nothing to join")
    whole = [x for x in parts if x.rank]
    for x in whole:
        shaped(b, x, whole[0].shape, "each input that is no scalar")
    return concatenated(b, parts, separator)


@host_function
def join_rows(x: np.ndarray, *, separator: String) -> np.ndarray:
    return from_bytes(map(as_bytes(separator).join, map(encoded, x)))


@rule("ReduceJoin", host=True, specializes=AXES)
def reduce_join(
    b: Builder, x: Tensor, axes: Tensor, *, keep_dims: bool = False, separator: String = ""
) -> Tensor:
    """The axis that is listed first is joined first."""
    if len(set(joined := b.axes(of_strings(x), b.ints(axes)))) < len(joined):
        raise ModelError(f"the axes {joined} are not all different")
    kept = [k for k in range(x.rank) if k not in joined]
    matrix = [b.product(x.shape[k] for k in group) for group in (kept, joined)]
    rows = b.view(b.transpose(x, kept + joined[::-1]), matrix)
    (y,) = on_host(b, join_rows, [rows], [(STRING, matrix[:1])], separator=separator)
    return b.view(
        y, [n if k in kept else 1 for k, n in enumerate(x.shape) if keep_dims or k in kept]
    )


@host_function
def join_segments(x: np.ndarray, ids: np.ndarray, count: np.ndarray, *, separator: String) -> Any:
    """For each column of `x`. A segment has no separator before its first byte."""
    require_allocatable([int(count), x.shape[1]])
    joined, between = np.full([int(count), x.shape[1]], b"", STRING), as_bytes(separator)
    for segment, row in zip(ids.tolist(), x):
        for k, (old, new) in enumerate(zip(joined[segment], encoded(row))):
            joined[segment, k] = old + between + new if old else new
    return from_bytes(joined.ravel().tolist(), joined.shape)


@rule("UnsortedSegmentJoin", host=True)
def segment_join(
    b: Builder, x: Tensor, ids: Tensor, count: Tensor, *, separator: String = ""
) -> Tensor:
    shaped(b, ids, of_strings(x).shape[: ids.rank], "the segment ids")
    b.check_range(ids, 0, segments := b.size(integer(b, count)))
    width = b.product(inner := x.shape[ids.rank :])
    inputs = b.view(x, [ids.size, width]), b.view(ids, [ids.size]), b.constant(segments, I64)
    (y,) = on_host(b, join_segments, inputs, [(STRING, [segments, width])], separator=separator)
    return b.view(y, [segments, *inner])


@rule("StaticRegexFullMatch", host=True)
def static_full_match(b: Builder, x: Tensor, *, pattern: String) -> Tensor:
    return full_matches(b, x, pattern)


@rule("RegexFullMatch", host=True)
def full_match(b: Builder, x: Tensor, pattern: Tensor) -> Tensor:
    return full_matches(b, x, one_string(b, pattern, "the pattern"))


def one_string(b: Builder, x: Tensor, name: str) -> Tensor:
    shaped(b, of_strings(x), [], name)
    return x


def _replaced(search: Any, parts: list[bytes | int], is_global: bool, data: bytes) -> bytes:
    """As in RE2, an empty match does not count where the one before has ended."""
    pieces, done, at = [], 0, 0
    while at <= len(data) and (match := search(data, at)):
        if pieces and match.end() == done:
            first = data[at : at + 4].decode(errors="surrogateescape")[:1]
            at += len(first.encode(errors="surrogateescape")) or 1
            continue
        pieces.append(data[done : match.start()])
        pieces += (part if isinstance(part, bytes) else match[part] or b"" for part in parts)
        done = at = match.end()
        if not is_global:
            break
    return b"".join([*pieces, data[done:]])


@lru_cache(maxsize=256)
def _replacer(pattern: String, rewrite: String, is_global: bool) -> Callable[[bytes], bytes]:
    """A call of RE2 for each match is slow, so the usual patterns use methods of `bytes`."""
    old, new = as_bytes(pattern), as_bytes(rewrite)
    compiled, parts = regex(old), re.split(rb"(?s)\\(.?)", new)
    for k, escaped in list(enumerate(parts))[1::2]:
        if escaped != b"\\" and not (escaped.isdigit() and int(escaped) <= compiled.groups):
            raise ModelError(f"the rewrite {quoted(rewrite)} does not fit {quoted(pattern)}")
        parts[k] = int(escaped) if escaped.isdigit() else escaped
    if len(parts) == 1 and _LITERAL.fullmatch(old):
        return lambda data: data.replace(old, new, -1 if is_global else 1)
    if len(parts) == 1 and len(new) <= 1 and is_global and _CLASS.fullmatch(old):
        members = bytes(k for k in range(128) if compiled.fullmatch(bytes([k])))
        if members and compiled.possiblematchrange(4)[1].isascii():
            table = bytes.maketrans(members, new * len(members)) if new else None
            return lambda data: data.translate(table, b"" if new else members)
    return partial(_replaced, compiled.search, parts, is_global)


@host_function
def replace_matches(x: np.ndarray, pattern: Any, rewrite: Any, *, is_global: bool) -> np.ndarray:
    replace = _replacer(pattern.item(), rewrite.item(), is_global)
    return from_bytes(map(replace, encoded(x)), x.shape)


@rule("RegexReplace", host=True)
def regex_replace(
    b: Builder, x: Tensor, pattern: Tensor, rewrite: Tensor, *, replace_global: bool = True
) -> Tensor:
    pattern, rewrite = one_string(b, pattern, "the pattern"), one_string(b, rewrite, "the rewrite")
    is_global = bool(replace_global)
    return each_string(b, replace_matches, x, pattern=pattern, rewrite=rewrite, is_global=is_global)


@rule("StaticRegexReplace", host=True)
def static_regex_replace(
    b: Builder, x: Tensor, *, pattern: String, rewrite: String, replace_global: bool = True
) -> Tensor:
    _replacer(pattern, rewrite, bool(replace_global))
    texts = (b.constant(np.array(text, STRING)) for text in (pattern, rewrite))
    return regex_replace(b, x, *texts, replace_global=replace_global)


@host_function
def read_numbers(x: np.ndarray, *, type: str) -> np.ndarray:
    try:
        return parsed_numbers(encoded(x), named(type)).reshape(x.shape)
    except ValueError as error:
        raise RunError(str(error)) from None


@rule("StringToNumber", host=True)
def string_to_number(b: Builder, x: Tensor, *, out_type: Type = F32) -> Tensor:
    if (dtype := as_dtype(out_type)).kind not in "fiu":
        raise ModelError(f"strings cannot be read as {NAMES[dtype]}")
    return each_string(b, read_numbers, x, dtype, type=NAMES[dtype])


@host_function
def to_base64(x: np.ndarray, *, pad: bool) -> np.ndarray:
    codes = map(base64.urlsafe_b64encode, encoded(x))
    return from_bytes(codes if pad else map(bytes.rstrip, codes, repeat(b"=")), x.shape)


@rule("EncodeBase64", host=True)
def encode_base64(b: Builder, x: Tensor, *, pad: bool = False) -> Tensor:
    return each_string(b, to_base64, x, pad=bool(pad))


@host_function
def from_base64(x: np.ndarray) -> np.ndarray:
    def decode(code: bytes) -> bytes:
        if not re.fullmatch(rb"([\w-]{4})*+([\w-]{2}(==)?|[\w-]{3}=?)?", code):
            raise RunError(f"{quoted(as_string(code))} is not URL-safe base64")
        return base64.urlsafe_b64decode(code + b"==")

    return from_bytes(map(decode, encoded(x)), x.shape)


@rule("DecodeBase64", host=True)
def decode_base64(b: Builder, x: Tensor) -> Tensor:
    return each_string(b, from_base64, x)


@host_function
def string_bytes(x: np.ndarray, length: np.ndarray | None = None) -> np.ndarray:
    """A row for each string."""
    items = encoded(x)
    if length is not None:
        require_allocatable([x.size, int(length)])
        items = [data[:length].ljust(length, b"\0") for data in items]
    elif len(lengths := set(map(len, items))) > 1:
        raise RunError(f"the strings must be equally long, not {min(lengths)} and {max(lengths)}")
    width = len(items[0]) if items else 0 if length is None else int(length)
    return np.frombuffer(b"".join(items), U8).reshape(x.size, width)


@rule("DecodeRaw", "DecodePaddedRaw", host=True)
def decode_raw(
    b: Builder,
    x: Tensor,
    length: Tensor | None = None,
    *,
    out_type: Type,
    little_endian: bool = True,
) -> Tensor:
    inputs, size = [of_strings(x)], (dtype := as_dtype(out_type)).itemsize
    if length is not None:
        b.check((fixed := integer(b, length)) > 0, "fixed_length must be positive")
        inputs.append(b.constant(fixed, I64))
    (rows,) = on_host(b, string_bytes, inputs, [(U8, [x.size, None])])
    width = rows.shape[1]
    b.check(width % size == 0, f"{{}} bytes are no whole number of {NAMES[dtype]} values", width)
    part = size // 2 if dtype.kind == "c" else size
    parts = b.view(rows, [x.size * (width // size) * (size // part), part])
    parts = parts if little_endian else b.slice(parts, 1, part - 1, part, -1)
    shape = [*x.shape, width // size]
    if size == 1:
        return b.view(parts, shape).cast(dtype)
    return bitcast(b, b.view(parts, [*shape, size]), type=dtype)
