"""The tensors of a TFLite or Circle file: types, contents and quantization."""

import math
from typing import Any

import numpy as np

from lowerline.importers import stored
from lowerline.importers.tflite_options import enum_names
from lowerline.support import dtypes, limits
from lowerline.support.errors import ModelError
from lowerline.support.ports import Port, format_shape

# TFLite has added these since Circle, whose own types are negative, took its schema.
_TYPES = enum_names("TensorType") | {19: "INT2", 20: "UINT4", 21: "FLOAT8E4M3FN", 22: "FLOAT8E5M2"}
_RENAMED = {"float32": "float", "float64": "double"}
_DENSE = 0


def dtype(tensor: Any) -> np.dtype | None:
    """None for the types that lowerline lacks."""
    name = _TYPES.get(tensor.type, "").lower()
    return dtypes.find(_RENAMED.get(name, name))


def known_dtype(name: str, tensor: Any) -> np.dtype:
    if (found := dtype(tensor)) is None:
        kind = _TYPES.get(tensor.type, tensor.type)
        raise ModelError(f'the tensor "{name}" has the type {kind}, which is not supported')
    return found


def integers(vector: Any) -> list[int]:
    """A vector of the file, which may be absent."""
    return [] if vector is None else vector.tolist()


def port(name: str, tensor: Any) -> Port:
    """Writers store no sizes both for a scalar and for an unknown rank; few say which it is."""
    sizes = integers(tensor.shapeSignature) or integers(tensor.shape)
    shape = [size if size >= 0 else None for size in sizes]
    return Port(name, dtype(tensor), [*shape] if shape or tensor.hasRank else None)


def quantization(name: str, tensor: Any, wide: bool = False) -> dict[str, Any]:
    """What the tensor's integers stand for; empty if they stand for themselves.

    The scales of integers over 16 bits are left out unless `wide` asks for them: most kernels take
    those for plain integers, or for biases, whose scales follow from the other operands'.
    """
    given, element = tensor.quantization, dtype(tensor)
    if given is None or element is None or not dtypes.is_integer(element):
        return {}
    if element.itemsize > 2 and not wide:
        return {}
    if given.detailsType:
        raise ModelError(f'the tensor "{name}" has a kind of quantization that is not supported')
    if given.scale is None or not np.any(given.scale):
        return {}
    zero_points = np.array(integers(given.zeroPoint) or [0])
    zero_point = int(zero_points[0]) if (zero_points == zero_points[0]).all() else zero_points
    if len(given.scale) == 1:
        return {"scale": float(given.scale[0]), "zero_point": zero_point}
    return {"scale": given.scale, "zero_point": zero_point, "axis": given.quantizedDimension}


def blocks(name: str, size: int, scales: Any, zero_points: Any) -> dict[str, Any]:
    """As `quantization`, for a scale that each `size` elements along the last axis share."""
    if scales is None or zero_points is None or size < 1:
        raise ModelError(f'the blocks of the tensor "{name}" need a size and constant scales')
    return {"scale": scales.ravel(), "zero_point": zero_points.ravel(), "block_size": size}


def array(name: str, tensor: Any, data: np.ndarray) -> np.ndarray:
    """The contents of a constant, from the bytes of its buffer."""
    element, shape = known_dtype(name, tensor), integers(tensor.shape)
    most = limits.EXPANDED if tensor.sparsity else limits.ELEMENTS
    limits.check_shape(shape, f'the tensor "{name}"', most)
    try:
        flat = _strings(data) if element == dtypes.STRING else stored.numbers(data, element)
        if tensor.sparsity and tensor.sparsity.dimMetadata:
            return _densified(flat, shape, tensor.sparsity)
        if not shape and len(data) > element.itemsize and len(flat) > 1:
            return flat
        return flat[: math.prod(shape)].reshape(shape)
    except (ValueError, IndexError) as error:
        described = f'"{name}" ({format_shape(shape)}, {dtypes.NAMES[element]})'
        raise ModelError(f"the data of the tensor {described} do not fit it: {error}") from None


def initial_state(name: str, tensor: Any) -> np.ndarray:
    """Zeros, for a variable."""
    shape, zero = integers(tensor.shape), quantization(name, tensor).get("zero_point", 0)
    limits.check_shape(shape, f'the tensor "{name}"', limits.EXPANDED)
    return np.broadcast_to(np.array(zero, known_dtype(name, tensor)), shape)


def _strings(data: np.ndarray) -> np.ndarray:
    """A count, the offset of each string and of the end, and then the text."""
    count = int(data[:4].view("<u4")[0]) if len(data) else 0
    ends = data[4 : 4 * count + 8].view("<u4")
    if (ends[1:] < ends[:-1]).any() or ends.max(initial=0) > len(data):
        raise ValueError("the strings overlap or are cut short")
    texts = [data[start:stop].tobytes() for start, stop in zip(ends, ends[1:])]
    return np.array([text.decode(errors="surrogateescape") for text in texts], object)


def _densified(values: np.ndarray, shape: list[int], sparsity: Any) -> np.ndarray:
    """The values are the leaves of a tree with one level for each axis, and for each block axis.

    A node has either all children, or those that a CSR row lists.
    """
    order, blocked = integers(sparsity.traversalOrder), integers(sparsity.blockMap)
    axes = range(len(shape) + len(blocked))
    if sorted(order) != list(axes) or len(order) != len(sparsity.dimMetadata):
        raise ValueError("there must be one level for each axis")
    limits.RANK.check(len(blocked), "a sparse tensor's block")
    levels = dict(zip(order, sparsity.dimMetadata))
    paths = np.zeros((0, 1), np.int64)  # a row for each level so far, a column for each node
    for level in levels.values():
        if level.format == _DENSE:
            if not 0 <= max(paths.shape[1], 1) * level.denseSize <= math.prod(shape):
                raise ValueError("a dense level is too large")
            counts = np.full(paths.shape[1], level.denseSize)
            children = np.tile(np.arange(level.denseSize), paths.shape[1])
        elif level.arraySegments and level.arrayIndices:
            counts = np.diff(np.array(integers(level.arraySegments.values), np.int64))
            children = np.array(integers(level.arrayIndices.values), np.int64)
        else:
            raise ValueError("a sparse level lacks its indices")
        if counts.sum() != len(children):
            raise ValueError("the segments do not match the indices")
        paths = np.vstack([np.repeat(paths, counts, axis=1), children])
    indices = [paths[order.index(axis)] for axis in range(len(shape))]
    for inner, axis in enumerate(blocked, len(shape)):
        indices[axis] = indices[axis] * levels[inner].denseSize + paths[order.index(inner)]
    dense = np.zeros(shape, values.dtype)
    if len(values) < paths.shape[1]:
        raise ValueError("there are fewer values than indices")
    dense.flat[np.ravel_multi_index(indices, shape)] = values
    return dense
