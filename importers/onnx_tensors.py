"""ONNX's tensors and types, as numpy arrays and ports."""

import math
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper

from lowerline.support import dtypes
from lowerline.support.errors import ModelError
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


def array(
    tensor: onnx.TensorProto, folder: Path | None, declared: Port | None = None
) -> np.ndarray:
    """The tensor's data. If they do not fill its dims, the shape of the `declared` input may."""
    dtype, shape = dtypes.from_onnx(tensor.data_type), list(tensor.dims)
    if tensor.data_location == onnx.TensorProto.EXTERNAL:
        data = _external(tensor, folder)
        if dtype.kind in "fiub":
            return _shaped(tensor.name, data.view(dtype), shape)
        tensor = onnx.TensorProto(data_type=tensor.data_type, dims=shape, raw_data=data.tobytes())
    try:
        return numpy_helper.to_array(tensor)
    except ValueError as error:
        sizes = [size for size in declared.shape or () if isinstance(size, int)] if declared else []
        if sizes and sizes != shape:
            tensor.dims[:] = sizes
            return array(tensor, folder)
        message = f'the data of "{tensor.name}" do not fit its shape {format_shape(shape)}: {error}'
        raise ModelError(message) from error


def sparse_array(tensor: onnx.SparseTensorProto, folder: Path | None) -> np.ndarray:
    values, indices = array(tensor.values, folder), array(tensor.indices, folder)
    dense = np.full(tuple(tensor.dims), "" if values.dtype == dtypes.STRING else 0, values.dtype)
    if indices.ndim == 1:
        dense.reshape(-1)[indices] = values
    else:
        dense[tuple(indices.T)] = values
    return dense


def _shaped(name: str, data: np.ndarray, shape: list[int]) -> np.ndarray:
    if data.size < math.prod(shape):
        raise ModelError(f'the external data of "{name}" are too short for {format_shape(shape)}')
    return np.require(data[: math.prod(shape)].reshape(shape), requirements="A")


def _external(tensor: onnx.TensorProto, folder: Path | None) -> np.ndarray:
    """Map the tensor's bytes, which must lie in the model's folder."""
    fields = {entry.key: entry.value for entry in tensor.external_data}
    where = f'the external data of "{tensor.name}" ({fields.get("location")})'
    if folder is None:
        raise ModelError(f"{where} cannot be found: give the model's path instead of its content")
    path = (folder / fields.get("location", "")).resolve()
    if not path.is_relative_to(folder.resolve()):
        raise ModelError(f"{where} lie outside the model's folder")
    if not path.is_file():
        raise ModelError(f"{where} are missing")
    data = np.asarray(np.memmap(path, np.uint8, "r")) if path.stat().st_size else np.empty(0, "u1")
    data = data[int(fields.get("offset", 0)) :]
    size = math.prod(tensor.dims) * dtypes.from_onnx(tensor.data_type).itemsize
    return data[: int(fields.get("length", size))]
