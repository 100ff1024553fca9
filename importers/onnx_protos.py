"""ONNX's protobuf messages, without the `onnx` package, whose import takes most of a second."""

import sys
from collections.abc import Iterator, Sequence
from importlib.machinery import PathFinder
from importlib.util import find_spec, module_from_spec
from types import ModuleType
from typing import TYPE_CHECKING, Any

import numpy as np
from google.protobuf.message import DecodeError

from lowerline.importers import stored

_GRAPH, _INITIALIZER, _RAW_DATA = 7, 5, 9  # the numbers of these fields
_VARINT, _DELIMITED = 0, 2
_FIXED_SIZES = {1: 8, 5: 4}
_ALIGNMENT = 8
_BYTES_PER_FIELD = 512
"""Where fields are smaller than this on average, protobuf is faster than a scan in Python."""


def _generated_module() -> ModuleType:
    """Load it outside `sys.modules`, so that a later `import onnx` is not affected."""
    name = "onnx.onnx_ml_pb2"
    package = None if "onnx" in sys.modules else find_spec("onnx")
    spec = package and PathFinder.find_spec(name, package.submodule_search_locations)
    if not (spec and spec.loader):
        from onnx import onnx_ml_pb2

        return onnx_ml_pb2
    spec.loader.exec_module(module := module_from_spec(spec))
    return module


if TYPE_CHECKING:
    from onnx import onnx_ml_pb2 as protos
else:
    protos = _generated_module()

RawData = Sequence[tuple[protos.TensorProto, np.ndarray]]
"""Initializers, each with the `raw_data` that was left out of it."""


def parse_model(data: bytes | memoryview) -> tuple[protos.ModelProto, RawData]:
    """Parse a model. Protobuf would copy the weights twice, so it gets only the bytes around them.

    If `data` is writable, the weights are aligned in place, which destroys the encoding.
    """
    model, raw_data, data = protos.ModelProto(), [], memoryview(data)
    with stored.decoding("an ONNX model"):
        for graph in _merge_around(model, data, _GRAPH):
            for place in _merge_around(model.graph, data[graph], _INITIALIZER):
                tensor, initializer = model.graph.initializer.add(), data[graph][place]
                for content in _merge_around(tensor, initializer, _RAW_DATA):
                    raw_data.append((tensor, _aligned(np.asarray(initializer), content)))
    return model, raw_data


def _aligned(data: np.ndarray, place: slice) -> np.ndarray:
    """`data[place]`, shifted down in place to align it, which is faster than fresh memory."""
    shift = data[place].ctypes.data % _ALIGNMENT
    if not data.flags.writeable or shift > place.start:
        return data[place].copy()
    moved = data[place.start - shift : place.stop - shift]
    if shift:
        moved.data[:] = data[place].data
    return moved


def _merge_around(message: Any, data: memoryview, number: int) -> Iterator[slice]:
    """Merge the fields into `message` in order, but yield the places of those with this number."""
    merged = position = 0
    for _ in range(len(data) // _BYTES_PER_FIELD):
        if (start := position) >= len(data):
            break
        tag, position = _varint(data, position)
        if (wire_type := tag & 7) in _FIXED_SIZES:
            position += _FIXED_SIZES[wire_type]
        elif wire_type in (_VARINT, _DELIMITED):
            size, position = _varint(data, position)
            position += size if wire_type == _DELIMITED else 0
            if tag == number << 3 | _DELIMITED and position <= len(data):
                message.MergeFromString(bytes(data[merged:start]))
                yield slice(position - size, position)
                merged = position
        else:  # a group, or damage: protobuf can tell
            break
    message.MergeFromString(bytes(data[merged:]))


def _varint(data: memoryview, start: int) -> tuple[int, int]:
    """The value of the varint at `start`, and the position after it."""
    value = 0
    for count, byte in enumerate(data[start : start + 10]):
        value |= (byte & 0x7F) << 7 * count
        if byte < 0x80:
            return value, start + count + 1
    raise DecodeError("a number does not end")
