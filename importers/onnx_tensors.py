"""ONNX's tensors and types, as numpy arrays and ports."""

import math
import os
from copy import copy
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper

from lowerline.importers import stored
from lowerline.support import dtypes, limits
from lowerline.support.errors import ModelError
from lowerline.support.files import WeightFiles
from lowerline.support.ports import Port, format_shape


def port(name: str, type: onnx.TypeProto) -> Port:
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


def _size(dim: onnx.TensorShapeProto.Dimension) -> int | str | None:
    if dim.HasField("dim_value") and dim.dim_value >= 0:
        return dim.dim_value
    return dim.dim_param or None


def read_tensor(path: Path) -> np.ndarray:
    """From a file that holds one TensorProto."""
    tensor = stored.binary_message(path.read_bytes(), onnx.TensorProto(), "an ONNX tensor")
    return TensorReader(path).array(tensor)


class TensorReader:
    """Reads the tensors of one model, whose file is `path` if it has one."""

    def __init__(self, path: Path | None) -> None:
        self._files = path and WeightFiles(path)

    def array(self, tensor: onnx.TensorProto, declared: Port | None = None) -> np.ndarray:
        """If the data do not fill the tensor's dims, the shape of the `declared` input may do."""
        shape = list(tensor.dims)
        limits.check_shape([*map(abs, shape)], f'the tensor "{tensor.name}"')
        try:
            return self._array(tensor, dtypes.from_onnx(tensor.data_type), shape)
        except ValueError as error:
            sizes = [s for s in declared.shape or () if isinstance(s, int)] if declared else []
            if sizes and sizes != shape:
                reshaped = copy(tensor)
                reshaped.dims[:] = sizes
                return self.array(reshaped)
            what = f'the data of "{tensor.name}" do not fit its shape {format_shape(shape)}'
            raise ModelError(f"{what}: {error}") from error

    def _array(self, tensor: onnx.TensorProto, dtype: np.dtype, shape: list[int]) -> np.ndarray:
        if min(shape, default=0) < 0:
            raise ValueError("a size is negative")
        if dtype == dtypes.STRING:  # onnx's own reader loses the NULs at the end of a string
            return np.array([item.decode() for item in tensor.string_data], object).reshape(shape)
        if tensor.data_location == onnx.TensorProto.EXTERNAL:
            data = self._external(tensor, math.prod(shape) * dtype.itemsize)
            if stored.bits_of(dtype) >= 8:
                return stored.numbers(data, dtype).reshape(shape)
            raw, code = data.tobytes(), tensor.data_type
            tensor = onnx.TensorProto(data_type=code, dims=shape, raw_data=raw)
        array = numpy_helper.to_array(tensor)
        return stored.numbers(array, dtype).reshape(shape) if dtype == dtypes.BOOL else array

    def sparse_array(self, tensor: onnx.SparseTensorProto) -> np.ndarray:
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

    def _external(self, tensor: onnx.TensorProto, size: int) -> np.ndarray:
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


def _as_bytes(field: str | bytes) -> bytes:
    """As the file has it, whatever the locale. Protobuf gives bytes for what is not UTF-8."""
    return field.encode() if isinstance(field, str) else field
