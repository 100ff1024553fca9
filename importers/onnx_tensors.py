"""ONNX's tensors and types, as numpy arrays and ports."""

import math
from copy import copy
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper

from lowerline.support import dtypes
from lowerline.support.errors import ModelError
from lowerline.support.files import mapped_beside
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
            return Port(name, dtype, shape)
    element = port(name, inner)
    return replace(element, containers=(container, *element.containers))


def _size(dim: onnx.TensorShapeProto.Dimension) -> int | str | None:
    if dim.HasField("dim_value") and dim.dim_value >= 0:
        return dim.dim_value
    return dim.dim_param or None


class Tensors:
    """Reads the tensors of one model, whose file is `path` if it has one."""

    def __init__(self, path: Path | None) -> None:
        self._path = path
        self._files: dict[str, np.ndarray] = {}  # a map keeps its file open, so one for each

    def array(self, tensor: onnx.TensorProto, declared: Port | None = None) -> np.ndarray:
        """If the data do not fill the tensor's dims, the shape of the `declared` input may do."""
        dtype, shape = dtypes.from_onnx(tensor.data_type), list(tensor.dims)
        if tensor.data_location == onnx.TensorProto.EXTERNAL:
            data = self._external(tensor)
            if dtype.kind in "fiub" and data.size == math.prod(shape) * dtype.itemsize:
                return np.require(data.view(dtype).reshape(shape), requirements="A")
            raw, code = data.tobytes(), tensor.data_type
            tensor = onnx.TensorProto(name=tensor.name, data_type=code, dims=shape, raw_data=raw)
        try:
            return numpy_helper.to_array(tensor)
        except ValueError as error:
            sizes = [s for s in declared.shape or () if isinstance(s, int)] if declared else []
            if sizes and sizes != shape:
                reshaped = copy(tensor)
                reshaped.dims[:] = sizes
                return self.array(reshaped)
            what = f'the data of "{tensor.name}" do not fit its shape {format_shape(shape)}'
            raise ModelError(f"{what}: {error}") from error

    def sparse_array(self, tensor: onnx.SparseTensorProto) -> np.ndarray:
        values, indices = self.array(tensor.values), self.array(tensor.indices)
        shape = tuple(tensor.dims)
        dense = np.full(shape, "" if values.dtype == dtypes.STRING else 0, values.dtype)
        limits = dense.size if indices.ndim == 1 else np.array(shape)
        if ((indices < 0) | (indices >= limits)).any():
            raise ModelError(
                f'an index of the sparse tensor "{tensor.values.name}" is out of range'
            )
        if indices.ndim == 1:
            dense.reshape(-1)[indices] = values
        else:
            dense[tuple(indices.T)] = values
        return dense

    def _external(self, tensor: onnx.TensorProto) -> np.ndarray:
        fields = {entry.key: entry.value for entry in tensor.external_data}
        location = fields.get("location", "")
        where = f'the external data file "{location}" of "{tensor.name}"'
        data = self._file(location, where)
        size = math.prod(tensor.dims) * dtypes.from_onnx(tensor.data_type).itemsize
        offset, length = fields.get("offset", "0"), fields.get("length", str(size))
        if not (offset.isdecimal() and length.isdecimal()):
            raise ModelError(f"{where} has no valid offset and length: {offset}, {length}")
        end = int(offset) + int(length)
        if end > data.size and "length" in fields:
            raise ModelError(f"{where} is too short: it has {data.size} bytes, not {end}")
        return data[int(offset) : end][:size]

    def _file(self, location: str, where: str) -> np.ndarray:
        if self._path is None:
            raise ModelError(f"{where} cannot be found: give the model's path, not its content")
        if location not in self._files:
            self._files[location] = mapped_beside(self._path, location, where)
        return self._files[location]
