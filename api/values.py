"""Between the caller's values and the plain arrays that lowered code takes and gives."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from lowerline.support.dtypes import NAMES, STRING
from lowerline.support.errors import InputError
from lowerline.support.objects import Objects
from lowerline.support.ports import Port, format_shape


def checked(port: Port, value: Any) -> Any:
    """The feed as an array of the port's type and shape. Python numbers and lists are converted."""
    try:
        array = np.asarray(value)
        if not isinstance(value, np.ndarray | np.generic) and port.dtype is not None:
            array = _from_python(array, port.dtype)
    except (ValueError, TypeError, OverflowError) as error:
        raise InputError(f'the input "{port.name}" is not a {port.type}: {error}') from error
    if array.dtype.kind in "USOT":
        texts = [x.decode() if isinstance(x, bytes) else x for x in array.ravel().tolist()]
        if not all(isinstance(text, str) for text in texts):
            raise InputError(f'the input "{port.name}" holds objects that are not strings')
        array = np.array(texts, STRING).reshape(array.shape)
    array = (
        array.astype(array.dtype.newbyteorder("="), copy=False)
        if not array.dtype.isnative
        else array
    )
    if array.dtype not in NAMES or (port.dtype is not None and array.dtype != port.dtype):
        given = NAMES.get(array.dtype, array.dtype)
        raise InputError(f'the input "{port.name}" must be a {port.type}, not a tensor({given})')
    if port.shape is not None and not _fits(array.shape, port.shape):
        raise InputError(
            f'the input "{port.name}" must have the shape {format_shape(port.shape)}, '
            f"not {format_shape(array.shape)}"
        )
    return array


def _from_python(array: np.ndarray, dtype: np.dtype) -> np.ndarray:
    if dtype == STRING or array.dtype.kind in "US":
        return array
    converted = array.astype(dtype)
    if dtype.kind in "iub" and not np.array_equal(converted, array):
        raise ValueError("its values do not fit that type")
    return converted


def _fits(shape: Sequence[int], declared: Sequence[int | str | None]) -> bool:
    return len(shape) == len(declared) and all(
        not isinstance(wanted, int) or wanted == size for size, wanted in zip(shape, declared)
    )


def completed(port: Port, value: Any) -> Port:
    """The port with what the model leaves open and code depends on: its element type and rank."""
    if port.dtype is not None and port.shape is not None:
        return port
    return replace(port, dtype=value.dtype, shape=port.shape or [None] * value.ndim)


def flatten(port: Port, value: Any, objects: Objects) -> list[np.ndarray]:
    """The arguments that stand for a checked feed."""
    return [objects.to_storage(value)]


def unflatten(port: Port, results: Iterator[np.ndarray], objects: Objects) -> Any:
    """Take an output's value from the results."""
    assert port.dtype is not None
    return objects.from_storage(next(results), port.dtype)


def buffer_view(name: str, result: Any, buffer: Any) -> Any:
    """The part of the caller's buffer that a result goes into."""
    if buffer is None:
        return result
    what = f'the buffer for the output "{name}"'
    if not isinstance(result, np.ndarray):
        raise InputError(f"{what} cannot be used: the output is not a tensor")
    if not (
        isinstance(buffer, np.ndarray) and buffer.flags.c_contiguous and buffer.flags.writeable
    ):
        raise InputError(f"{what} must be a contiguous numpy array that can be written to")
    if buffer.dtype != result.dtype:
        raise InputError(f"{what} holds {buffer.dtype}, but the output is {result.dtype}")
    if buffer.size < result.size:
        raise InputError(
            f"{what} is too small: it has {buffer.size} elements, "
            f"and {format_shape(result.shape)} needs {result.size}"
        )
    return buffer.reshape(-1)[: result.size].reshape(result.shape)
