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
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

from lowerline.importers import stored, tensorflow_schemas
from lowerline.support import dtypes, limits
from lowerline.support.errors import ModelError
from lowerline.support.files import require_regular_file
from lowerline.support.ports import Port, Shape
from lowerline.support.strings import as_string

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
    require_regular_file(path, path.name)
    if path.suffix.lower() == ".pbtxt":
        return stored.text_message(path, message(name)(), f"a TensorFlow {name}")
    return parse(name, path.read_bytes())


def parse(name: str, data: bytes) -> Any:
    return stored.binary_message(data, message(name)(), f"a TensorFlow {name}")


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
    if (found := dtypes.find(_RENAMED.get(name, name))) is None:
        raise UnsupportedType(name)
    return found


def shape(proto: Any) -> list[int] | None:
    """With -1 for an unknown size; None for an unknown rank."""
    return None if proto.unknown_rank else [size.size for size in proto.dim]


def port(name: str, type: int, shape: list[int] | None) -> Port:
    sizes: Shape = [None if size < 0 else size for size in shape or ()]
    return Port(name, dtype(type), None if shape is None else sizes)


def sizes_of(proto: Any, subject: str, most: limits.Limit = limits.ELEMENTS) -> list[int]:
    """The shape of a constant."""
    sizes = shape(proto) or []
    limits.check_shape(sizes, subject, most)
    return sizes


def from_bytes(data: Any, type: np.dtype, sizes: list[int]) -> np.ndarray:
    if type == dtypes.STRING or len(data) != math.prod(sizes) * type.itemsize:
        raise ModelError(f"{len(data)} bytes are no {dtypes.NAMES[type]} tensor of shape {sizes}")
    return stored.numbers(data, type, packed=False).reshape(sizes)


def array(proto: Any) -> np.ndarray:
    """A TensorProto as an array. A list of values that is too short repeats its last one."""
    type = dtype(proto.dtype)
    if data := proto.tensor_content or proto.float8_val:
        return from_bytes(data, type, sizes_of(proto.tensor_shape, "a constant"))
    sizes = sizes_of(proto.tensor_shape, "a constant", limits.EXPANDED)
    listed = next(filter(None, (getattr(proto, f"{field}_val") for field in _FIELDS)), ())
    if dtypes.is_complex(type) and (parts := proto.scomplex_val or proto.dcomplex_val):
        listed = [complex(*pair) for pair in zip(parts[::2], parts[1::2], strict=True)]
    texts, halves = type == dtypes.STRING, dtypes.is_float(type) and type.itemsize == 2
    if (listed and bool(proto.string_val) != texts) or (proto.half_val and not halves):
        raise ModelError(f"the values of a {dtypes.NAMES[type]} constant have another type")
    if texts:
        values = np.array([as_string(item) for item in proto.string_val] or [""], object)
    elif proto.half_val:
        values = np.array(proto.half_val).astype(np.uint16).view(type)
    else:
        values = np.array(listed or [0], np.uint64 if listed is proto.uint64_val else None)
        values = values.astype(type)
    if len(listed) > max(count := math.prod(sizes), 1):
        raise ModelError(f"{len(listed)} values do not make a tensor of shape {sizes}")
    if len(values) == 1:
        return np.broadcast_to(values[0, ...], sizes)
    return np.pad(values, (0, count - len(values)), "edge").reshape(sizes)


def value(attribute: Any) -> Any:
    """An AttrValue as numbers, strings, dtypes, shapes, arrays and lists of them."""
    readers = {"s": as_string, "type": dtype, "shape": shape, "tensor": array}
    readers["func"] = lambda function: function.name

    def read(field: str, item: Any) -> Any:
        return readers[field](item) if field in readers else item

    if (field := attribute.WhichOneof("value")) not in ("list", None):
        return read(field, getattr(attribute, field))
    return [read(f.name, item) for f, items in attribute.list.ListFields() for item in items]
