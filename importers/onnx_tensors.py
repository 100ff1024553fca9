"""ONNX's tensors and types, as numpy arrays and ports."""

import math
import os
from dataclasses import replace
from pathlib import Path

import numpy as np

from lowerline.importers import stored
from lowerline.importers.onnx_protos import RawData, protos
from lowerline.support import dtypes, limits
from lowerline.support.errors import ModelError
from lowerline.support.files import WeightFiles
from lowerline.support.ports import Port, format_shape

_FIELDS = {
    "float": "float_data",
    "double": "double_data",
    "complex64": "float_data",
    "complex128": "double_data",
    "int64": "int64_data",
    "uint32": "uint64_data",
    "uint64": "uint64_data",
}
"""The TensorProto field that holds each type's numbers. All other types use `int32_data`."""


def port(name: str, type: protos.TypeProto) -> Port:
    match type.WhichOneof("value"):
        case "sequence_type":
            container, inner = "seq", type.sequence_type.elem_type
        case "optional_type":
            container, inner = "optional", type.optional_type.elem_type
        case "map_type":
            key = dtypes.NAMES[dtypes.from_onnx(type.map_type.key_type)]
            container, inner = f"map:{key}", type.map_type.value_type
        case kind:
            tensor = type.sparse_tensor_type if kind == "sparse_tensor_type" else type.tensor_type
            dtype = dtypes.from_onnx(tensor.elem_type) if tensor.elem_type else None
            shape = [_size(dim) for dim in tensor.shape.dim] if tensor.HasField("shape") else None
            if garbled := [x for x in (name, *(shape or ())) if isinstance(x, bytes)]:
                raise ModelError(f"the name {garbled[0]!r} is not UTF-8")
            return Port(name, dtype, shape)
    element = port(name, inner)
    return replace(element, containers=(container, *element.containers))


def _size(dim: protos.TensorShapeProto.Dimension) -> int | str | None:
    if dim.HasField("dim_value") and dim.dim_value >= 0:
        return dim.dim_value
    return dim.dim_param or None


def read_tensor(path: Path) -> np.ndarray:
    """From a file that holds one TensorProto."""
    tensor = stored.binary_message(path.read_bytes(), protos.TensorProto(), "an ONNX tensor")
    return TensorReader(path).array(tensor)


class TensorReader:
    """Reads the tensors of one model, whose file is `path` if it has one."""

    def __init__(self, path: Path | None, raw_data: RawData = ()) -> None:
        self._files = path and WeightFiles(path)
        self._raw_data = {id(pair[0]): pair for pair in raw_data}  # holding it keeps ids unique

    def array(self, tensor: protos.TensorProto, declared: Port | None = None) -> np.ndarray:
        """If the data do not fill the tensor's dims, the shape of the `declared` input may do."""
        shape = list(tensor.dims)
        sizes = [s for s in declared.shape or () if isinstance(s, int)] if declared else []
        while True:
            limits.check_shape([*map(abs, shape)], f'the tensor "{tensor.name}"')
            try:
                return self._array(tensor, dtypes.from_onnx(tensor.data_type), shape)
            except ValueError as error:
                if not sizes or sizes == shape:
                    what = f'the data of "{tensor.name}" do not fit its shape {format_shape(shape)}'
                    raise ModelError(f"{what}: {error}") from error
                shape = sizes

    def _array(self, tensor: protos.TensorProto, dtype: np.dtype, shape: list[int]) -> np.ndarray:
        if min(shape, default=0) < 0:
            raise ValueError("a size is negative")
        if tensor.HasField("segment"):
            raise ValueError("segments are not supported")
        if dtype == dtypes.STRING:  # onnx's own reader loses the NULs at the end of a string
            return np.array([item.decode() for item in tensor.string_data], object).reshape(shape)
        if tensor.data_location == protos.TensorProto.EXTERNAL:
            data = self._external(tensor, math.prod(shape) * dtype.itemsize)
        elif tensor.HasField("raw_data"):
            data = np.frombuffer(tensor.raw_data, np.uint8)
        elif id(tensor) in self._raw_data:
            data = self._raw_data[id(tensor)][1]
        else:
            data = _listed(tensor, dtype)
        if dtypes.bits(dtype) < 8:
            return _unpacked(data, dtype, shape)
        if data.size % dtype.itemsize:
            raise ValueError("buffer size must be a multiple of element size")
        return stored.numbers(data, dtype).reshape(shape)

    def sparse_array(self, tensor: protos.SparseTensorProto) -> np.ndarray:
        values, indices = self.array(tensor.values), self.array(tensor.indices)
        shape, subject = tuple(tensor.dims), f'the sparse tensor "{tensor.values.name}"'
        limits.check_shape(shape, subject, limits.EXPANDED)
        fitting = (values.size,), (values.size, len(shape))
        if values.ndim != 1 or indices.dtype.kind not in "iu" or indices.shape not in fitting:
            raise ModelError(f"{subject} needs one integer index for each of its values")
        dense = np.zeros(shape, values.dtype)
        if values.dtype == dtypes.STRING:
            dense.fill("")
        ends = dense.size if indices.ndim == 1 else np.array(shape)
        if ((indices < 0) | (indices >= ends)).any():
            raise ModelError(f"an index of {subject} is out of range")
        if indices.ndim == 1:
            dense.reshape(-1)[indices] = values
        else:
            dense[tuple(indices.T)] = values
        return dense

    def _external(self, tensor: protos.TensorProto, size: int) -> np.ndarray:
        fields = {entry.key: entry.value for entry in tensor.external_data}
        location = fields.get("location", "")
        where = f'the external data file "{location}" of "{tensor.name}"'
        if self._files is None:
            raise ModelError(f"{where} cannot be found: give the model's path, not its content")
        data = self._files.read(os.fsdecode(_as_bytes(location)), where)
        offset, length = fields.get("offset", "0"), fields.get("length", str(size))
        if not all(_as_bytes(number).isdigit() for number in (offset, length)):
            raise ModelError(f"{where} has no valid offset and length: {offset}, {length}")
        end = int(offset) + int(length)
        if end > data.size and "length" in fields:
            raise ModelError(f"{where} is too short: it has {data.size} bytes, not {end}")
        return data[int(offset) : end][:size]


def _listed(tensor: protos.TensorProto, dtype: np.dtype) -> np.ndarray:
    """The numbers in the field for the tensor's type, as `raw_data` would hold them."""
    if field := _FIELDS.get(dtypes.NAMES[dtype]):
        dtype = dtypes.part_of(dtype) if dtypes.is_complex(dtype) else dtype
        wide = dtypes.U64 if dtype == dtypes.U32 else dtype
        return np.array(getattr(tensor, field), wide).astype(dtype, copy=False).view(np.uint8)
    data = np.array(tensor.int32_data, np.int32).astype(f"u{dtype.itemsize}").view(np.uint8)
    if dtypes.bits(dtype) == 6:  # the only types that are packed in `raw_data` alone
        return np.packbits(np.unpackbits(data[:, None], 1, 6, "little"), bitorder="little")
    return data


def _unpacked(data: np.ndarray, dtype: np.dtype, shape: list[int]) -> np.ndarray:
    """The last byte may have bits to spare."""
    count, bits = math.prod(shape), dtypes.bits(dtype)
    if data.size < (size := -(-count * bits // 8)):
        raise ValueError(f"they take {data.size} bytes, not {size}")
    return stored.numbers(data[:size], dtype)[:count].reshape(shape)


def _as_bytes(field: str | bytes) -> bytes:
    """A string's bytes, whatever the locale. Protobuf gives bytes for what is not UTF-8."""
    return field.encode() if isinstance(field, str) else field
