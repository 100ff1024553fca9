"""The elements of string tensors. Each is a `str` if it is valid UTF-8, and otherwise `bytes`."""

import re
from collections.abc import Iterable, Sequence
from itertools import count
from typing import Any

import numpy as np

from lowerline.support.elements import STRING, name_of

String = str | bytes
_INTEGER = re.compile(rb"\s*[-+]?\d+\s*")
_FLOAT = re.compile(rb"(?i)\s*[-+]?((\d++\.?\d*|\.\d+)(e[-+]?\d+)?|inf(inity)?|nan)\s*")
_HEXADECIMAL = re.compile(rb"(?i)\s*[-+]?0x[0-9a-f]+\s*")


def as_string(data: bytes) -> String:
    try:
        return data.decode()
    except UnicodeDecodeError:
        return data


def as_bytes(string: String) -> bytes:
    return string.encode() if isinstance(string, str) else string


def from_bytes(items: Iterable[bytes], shape: Sequence[int] = (-1,)) -> np.ndarray:
    items = list(items)
    try:
        return np.fromiter(map(bytes.decode, items), STRING, len(items)).reshape(shape)
    except UnicodeDecodeError:
        return string_array(map(as_string, items), shape)


def encoded(array: np.ndarray) -> list[bytes]:
    """Its elements, in row-major order."""
    items = array.ravel().tolist()
    try:
        return list(map(str.encode, items))
    except TypeError:
        return list(map(as_bytes, items))


def string_array(items: Iterable[Any], shape: Sequence[int] = (-1,)) -> np.ndarray:
    return np.fromiter(items, STRING).reshape(shape)


def quoted(string: String) -> str:
    """For messages. What does not print, such as a byte-order mark, is escaped."""
    return f'"{repr(string[:80]).removeprefix("b")[1:-1]}"'


def parsed_numbers(items: Iterable[bytes], dtype: np.dtype, unit: str = "element") -> np.ndarray:
    """As TensorFlow reads them. A `ValueError` names the first that is no number of this type."""
    limits = None if dtype.kind == "f" else np.iinfo(dtype)

    def number(text: bytes, position: int) -> float:
        if limits is None and _FLOAT.fullmatch(text):
            return float(text)
        if limits is None and _HEXADECIMAL.fullmatch(text):
            return float.fromhex(text.decode())
        if limits and _INTEGER.fullmatch(text) and limits.min <= (whole := int(text)) <= limits.max:
            return whole
        raise ValueError(
            f"{unit} {position}: {quoted(as_string(text))} is not a valid {name_of(dtype)}"
        )

    with np.errstate(over="ignore"):
        return np.array(list(map(number, items, count(1))), dtype)
