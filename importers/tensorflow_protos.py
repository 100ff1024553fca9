"""TensorFlow's protobuf messages, and the tensors, types and attributes in them.

The messages live in a pool of their own, so TensorFlow may be loaded too, but need not be.
"""

import base64
import math
import zlib
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory, text_format
from google.protobuf.message import DecodeError

from lowerline.importers import tensorflow_schemas
from lowerline.support import dtypes
from lowerline.support.errors import ModelError
from lowerline.support.files import refuse_stand_in

_RENAMED = {"half": "float16", "float8_e4m3fn": "float8e4m3fn", "float8_e5m2": "float8e5m2"}
_FIELDS = ("float", "double", "int", "int64", "uint32", "uint64", "bool", "string", "half")


class UnsupportedType(ModelError):
    def __init__(self, name: str) -> None:
        super().__init__(f"element type {name} is not supported")
        self.name = name


def _unpacked(text: str) -> bytes:
    return zlib.decompress(base64.b64decode(text))


@cache
def _pool() -> Any:
    pool = descriptor_pool.DescriptorPool()
    files = descriptor_pb2.FileDescriptorSet  # pyright: ignore[reportAttributeAccessIssue]
    for file in files.FromString(_unpacked(tensorflow_schemas.MESSAGES)).file:
        pool.Add(file)
    return pool


def message(name: str) -> Any:
    """The class of a message."""
    return message_factory.GetMessageClass(_pool().FindMessageTypeByName(f"tensorflow.{name}"))


def load(name: str, path: Path) -> Any:
    """A file's message, from its binary or its text form."""
    refuse_stand_in(path, path.name)
    try:
        if path.suffix.lower() == ".pbtxt":
            return text_format.Parse(path.read_text("utf-8-sig"), message(name)())
        return message(name).FromString(path.read_bytes())
    except text_format.ParseError as error:
        raise ModelError(f"not a TensorFlow {name} in text form: {error}") from error
    except (DecodeError, UnicodeDecodeError) as error:
        raise ModelError(f"not a TensorFlow {name}, or a damaged one") from error


@cache
def signatures() -> dict[str, Any]:
    """The OpDef of each of TensorFlow's ops."""
    return {
        op.name: op for op in message("OpList").FromString(_unpacked(tensorflow_schemas.OPS)).op
    }


@cache
def dtype(code: int) -> np.dtype:
    value = _pool().FindEnumTypeByName("tensorflow.DataType").values_by_number.get(code)
    name = value.name.lower().removeprefix("dt_").removesuffix("_ref") if value else str(code)
    if (found := dtypes.BY_NAME.get(_RENAMED.get(name, name))) is None:
        raise UnsupportedType(name)
    return found


def shape(proto: Any) -> list[int] | None:
    """With -1 for an unknown size; None for an unknown rank."""
    return None if proto.unknown_rank else [size.size for size in proto.dim]


def text(data: bytes) -> str | bytes:
    try:
        return data.decode()
    except UnicodeDecodeError:
        return data


def from_bytes(data: Any, type: np.dtype, sizes: list[int]) -> np.ndarray:
    if (
        type == dtypes.STRING
        or min(sizes, default=0) < 0
        or len(data) != math.prod(sizes) * type.itemsize
    ):
        raise ModelError(f"{len(data)} bytes are no {dtypes.NAMES[type]} tensor of shape {sizes}")
    return np.require(np.frombuffer(data, type).reshape(sizes), requirements="A")


def array(proto: Any) -> np.ndarray:
    """A list of values that is too short ends in copies of its last one."""
    type, sizes = dtype(proto.dtype), shape(proto.tensor_shape) or []
    if data := proto.tensor_content or proto.float8_val:
        return from_bytes(data, type, sizes)
    listed = next(filter(None, (getattr(proto, f"{field}_val") for field in _FIELDS)), ())
    if type == dtypes.STRING:
        values = np.array([text(item) for item in listed] or [""], object)
    elif proto.half_val:
        values = np.array(listed, np.uint16).view(type)
    else:
        values = (
            np.array(listed or [0]).astype(type)
            if type != dtypes.U64
            else np.array(listed or [0], type)
        )
    count = math.prod(sizes)
    if min(sizes, default=0) < 0 or len(listed) > count:
        raise ModelError(f"{len(listed)} values do not make a tensor of shape {sizes}")
    if len(values) == 1:
        return np.broadcast_to(values[0, ...], sizes)
    return np.pad(values, (0, count - len(values)), "edge").reshape(sizes)


def value(attribute: Any) -> Any:
    """An AttrValue as numbers, strings, dtypes, shapes, arrays and lists of them."""
    readers = {"s": text, "type": dtype, "shape": shape, "tensor": array, "func": lambda f: f.name}

    def read(field: str, item: Any) -> Any:
        return readers[field](item) if field in readers else item

    if (field := attribute.WhichOneof("value")) not in ("list", None):
        return read(field, getattr(attribute, field))
    return [read(f.name, item) for f, items in attribute.list.ListFields() for item in items]
