"""Numbers, text and protobuf messages, as the files of several formats store them."""

from collections.abc import Generator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from google.protobuf.message import DecodeError, Message

from lowerline.support import dtypes, limits
from lowerline.support.errors import ModelError, shortened

QUOTED = r'"(?:[^"\\]|\\.)*+"?'
TOO_DEEP = "the model exceeds protobuf's limit of 100 nested messages, or about 30 subgraphs"
_Message = TypeVar("_Message", bound=Message)


def numbers(buffer: Any, dtype: np.dtype, packed: bool = True) -> np.ndarray:
    """All the whole elements in some bytes, as a view of them where that is possible.

    If they are `packed`, elements of 2, 4 or 6 bits share bytes, the first in the lowest bits.
    """
    data = np.frombuffer(buffer, np.uint8)
    if dtype == dtypes.BOOL and data.max(initial=0) > 1:  # compiled code relies on 0 and 1
        return data != 0
    bits = dtypes.bits(dtype) if packed else 8
    if bits == 6:
        digits = np.unpackbits(data, count=data.size * 8 // 6 * 6, bitorder="little")
        data = np.packbits(digits.reshape(-1, 6), 1, "little")
    elif bits < 8:
        data = data[:, None] >> np.arange(0, 8, bits, dtype=np.uint8)
        data &= 2**bits - 1
    whole = data.ravel()[: data.size - data.size % dtype.itemsize]
    return np.require(whole.view(dtype), requirements="A")


def binary_message(data: bytes, message: _Message, what: str) -> _Message:
    with decoding(what):
        message.ParseFromString(data)
    return message


@contextmanager
def decoding(what: str) -> Generator[None]:
    try:
        yield
    except DecodeError as error:
        if "depth" in str(error).lower():
            raise ModelError(TOO_DEEP) from error
        raise ModelError(f"not {what}, or a damaged or incomplete one") from error


def text_message(path: Path, message: _Message, what: str) -> _Message:
    from google.protobuf import text_format

    source = path.read_text("utf-8-sig")
    single_quoted = QUOTED.replace('"', "'")
    limits.check_brackets(source, "{<", "}>", rf"{QUOTED}|{single_quoted}|#[^\n]*")
    try:
        return text_format.Parse(source, message)
    except (text_format.ParseError, ValueError) as error:
        raise ModelError(f"not {what} in text form: {shortened(str(error), 300)}") from error
