"""Unpacks FlatBuffers and FlexBuffers, in time that is linear in their size.

Both are made of offsets, any number of which may lead to the same table or string. Unpacking makes
a copy for each, so a few kilobytes could expand to terabytes. Real files share next to nothing.
"""

import struct
from collections.abc import Iterator, Mapping
from contextlib import suppress
from itertools import accumulate
from typing import Any

from circle_schema.v0_10 import circle
from flatbuffers import flexbuffers

from lowerline.support.errors import ModelError

_SHARING = 4
"""The factor by which a file may expand when it is unpacked."""
_OFFSET = 4
BLOCKWISE = circle.BlockwiseQuantization.BlockwiseQuantizationT
_TFLITE_BLOCKWISE, _BLOCK_SHAPE = 2, 10  # its number there, and the slot of a field that it adds
_PORTS = {"Inputs": None, "Outputs": None}
_NAMED = {"Name": None}
_MODEL = {
    "OperatorCodes": {"CustomCode": None},
    "Buffers": {},
    "Metadata": _NAMED,
    "SignatureDefs": {"SignatureKey": None, "Inputs": _NAMED, "Outputs": _NAMED},
    "Subgraphs": {
        **_NAMED,
        **_PORTS,
        "Operators": _PORTS,
        "Tensors": {**_NAMED, "Shape": None, "VariantTensors": {}, "Sparsity": {"DimMetadata": {}}},
    },
}
"""The fields that unpacking copies: tables and lists of them, or with None, strings and numbers."""


def _sizes(table: Any, fields: Mapping[str, Any]) -> Iterator[int]:
    """The least bytes that each part would take if it were not shared."""
    for field, inner in fields.items():
        if length := getattr(table, f"{field}Length", None):
            yield _OFFSET * (count := length())
            for index in range(count if inner else 0):
                yield from _sizes(getattr(table, field)(index), inner)
        elif part := getattr(table, field)():
            yield from _sizes(part, inner) if inner else [len(part)]


def _fits(sizes: Iterator[int], data: bytes | memoryview) -> bool:
    return all(total <= _SHARING * len(data) for total in accumulate(sizes))


def _renumber_details(model: Any, packed: Any) -> None:
    """TFLite and Circle have each added kinds of quantization, and numbered them differently."""
    for i, subgraph in enumerate(model.subgraphs or []):
        for j, tensor in enumerate(subgraph.tensors or []):
            if (given := tensor.quantization) is None or not given.detailsType:
                continue
            table = packed.Subgraphs(i).Tensors(j).Quantization().Details()
            is_known = given.detailsType == _TFLITE_BLOCKWISE and table
            if is_known and not table.Offset(_BLOCK_SHAPE):
                given.details = BLOCKWISE.InitFromBuf(table.Bytes, table.Pos)
            else:
                given.details = None


def unpack_model(data: bytes | memoryview) -> Any:
    problem = "not a TFLite or Circle model, or a damaged one"
    try:
        if not _fits(_sizes(circle.Model.Model.GetRootAs(data), _MODEL), data):
            raise ModelError(f"{problem}: its tables stand for over {_SHARING} times its size")
        model: Any = circle.Model.ModelT.InitFromPackedBuf(data)
        if data[4:8] != b"CIR0":
            _renumber_details(model, circle.Model.Model.GetRootAs(data))
        return model
    except (struct.error, TypeError, ValueError, IndexError):
        raise ModelError(problem) from None


def _flexible_sizes(value: Any) -> Iterator[int]:
    if value.IsMap:
        yield from (len(key.AsKeyBytes) + 1 for key in value.AsMap.Keys)
    if value.IsVector:  # a map is one too
        for item in value.AsMap.Values if value.IsMap else value.AsVector:
            yield 1
            yield from _flexible_sizes(item)
    elif value.IsString or value.IsBlob or value.IsKey or value.IsTypedVector:
        yield len(value.Value)


def unpack_map(data: bytes | memoryview) -> dict[str, Any] | None:
    """The entries of a FlexBuffers map, if the bytes are one."""
    with suppress(Exception):  # only parsing tells a FlexBuffer from other bytes
        if (root := flexbuffers.GetRoot(data)).IsMap and _fits(_flexible_sizes(root), data):
            return root.AsMap.Value
    return None


def unpack_strings(data: bytes) -> list[bytes]:
    """The first two items of a FlexBuffers vector of strings, if the bytes are one."""
    with suppress(Exception):
        items = flexbuffers.GetRoot(data).AsVector
        return [bytes(items[k].AsStringBytes) for k in range(2)]
    return []
