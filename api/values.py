"""Between the caller's values and the plain arrays that lowered code takes and gives."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import accumulate
from typing import Any

import numpy as np

from lowerline.ort.value import OrtValue
from lowerline.support.elements import STRING, name_of, named
from lowerline.support.errors import InputError, RunError, require_allocatable
from lowerline.support.objects import Objects
from lowerline.support.ports import Port, format_shape, positions_of
from lowerline.support.strings import as_string, string_array

_MOST_ELEMENTS = 1 << 40
"""The most elements of a feed, ignoring sizes of 0: an empty one's other sizes could overflow."""


def checked_feeds(
    inputs: Sequence[Port], defaults: Sequence[Port], feeds: Mapping[str, Any]
) -> tuple[list[Port], list[Any]]:
    """The ports that this call feeds, and their values."""
    if not hasattr(feeds, "get"):
        raise InputError(
            f"the feeds must be a dict of inputs by name, not a {type(feeds).__name__}"
        )
    known = [*inputs, *defaults]
    fed = [known[k].name for k in positions_of(known, feeds, "input")]
    if len(set(fed)) < len(fed):
        raise InputError(f'the input "{max(fed, key=fed.count)}" is fed under two names')
    feeds = {name: feeds[given] for name, given in zip(fed, feeds)}
    ports = [*inputs, *(port for port in defaults if port.name in feeds)]
    for port in ports:
        if port.name not in feeds and port.containers[:1] != ("optional",):
            raise InputError(f'the input "{port.name}" is missing')
    return ports, [checked(port, feeds.get(port.name)) for port in ports]


def checked(port: Port, value: Any) -> Any:
    """The feed as its port wants it: an array, a list, a dict, or None if it is optional."""
    if isinstance(value, OrtValue):
        value = value.content
    if not port.containers:
        return _checked_array(port, value)
    container, _, key = port.containers[0].partition(":")
    if container == "optional":
        return None if value is None else checked(port.element, value)
    if container == "seq" and isinstance(value, list | tuple):
        return [checked(port.element, item) for item in value]
    if container == "map" and isinstance(value, Mapping):
        keys = _checked_array(Port(port.name, named(key), [None]), list(value))
        items = _checked_array(Port(port.name, port.dtype, [None]), list(value.values()))
        return dict(zip(keys.tolist(), items.tolist()))
    wanted = "list" if container == "seq" else "dict"
    raise InputError(f'the input "{port.name}" is a {port.type}, so it must be a {wanted}')


def _checked_array(port: Port, value: Any) -> np.ndarray:
    """The feed as an array of the port's type and shape. Python numbers and lists are converted."""
    try:
        # numpy's own types of strings drop the zeros that they end with.
        listed = port.dtype == STRING and isinstance(value, list | tuple | str | bytes)
        array = np.asarray(value, STRING if listed else None)
        array = array.view()  # whose shape no other thread can change
        if not isinstance(value, np.ndarray | np.generic) and port.dtype is not None:
            array = _from_python(value, array, port.dtype)
        if array.dtype.kind in "USOT":
            array = _strings(port, array)
    except (ValueError, TypeError, OverflowError, SystemError) as error:
        raise InputError(f'the input "{port.name}" is not a {port.type}: {error}') from error
    if not array.dtype.isnative:
        array = array.astype(array.dtype.newbyteorder("="))
    if not (name_of(array.dtype) if port.dtype is None else array.dtype == port.dtype):
        given = name_of(array.dtype) or array.dtype
        raise InputError(f'the input "{port.name}" must be a {port.type}, not a tensor({given})')
    if port.shape is not None and not _fits(array.shape, port.shape):
        raise InputError(
            f'the input "{port.name}" must have the shape {format_shape(port.shape)}, '
            f"not {format_shape(array.shape)}"
        )
    if not is_small(array):
        raise InputError(f'the input "{port.name}" is too large: {format_shape(array.shape)}')
    return array


def is_small(array: np.ndarray) -> bool:
    return (array.size or math.prod(filter(None, array.shape))) <= _MOST_ELEMENTS


def _strings(port: Port, array: np.ndarray) -> np.ndarray:
    texts = [as_string(x) if isinstance(x, bytes) else x for x in array.ravel().tolist()]
    if not all(issubclass(kind, str | bytes) for kind in set(map(type, texts))):
        raise InputError(f'the input "{port.name}" holds objects that are not strings')
    return string_array(texts, array.shape)


def _from_python(value: Any, array: np.ndarray, dtype: np.dtype) -> np.ndarray:
    if array.size and (dtype == STRING or array.dtype.kind in "US"):
        return array
    converted = np.array(value, dtype)  # `array` may hold the largest integers as floats
    if dtype.kind in "iub" and not np.array_equal(converted, array):
        raise ValueError("its values do not fit that type")
    return converted


def _fits(shape: Sequence[int | str | None], declared: Sequence[int | str | None]) -> bool:
    return len(shape) == len(declared) and all(
        not isinstance(wanted, int) or wanted == size for size, wanted in zip(shape, declared)
    )


def is_typed(port: Port) -> bool:
    return port.dtype is not None and port.shape is not None


def fits(output: Port, port: Port) -> bool:
    """Whether every value of an output is sure to pass as this input."""
    if port.containers or output.containers or output.shape is None or port.shape is None:
        return False
    return output.dtype == port.dtype and _fits(output.shape, port.shape)


def carried(port: Port, result: Any) -> Any:
    """A result, as the input that it feeds in the next run."""
    try:
        return contiguous(checked(port, result))
    except InputError as error:
        raise RunError(f"the run leaves a state that the next cannot take: {error}") from error


def contiguous(feed: Any) -> Any:
    return feed.copy() if type(feed) is np.ndarray and not feed.flags.c_contiguous else feed


def specialized(port: Port, value: Any) -> Port:
    """The port, with an unknown element type or rank taken from the feed."""
    if is_typed(port):
        return port
    if port.containers:  # ranks that vary or are unknown are resolved at run time
        items = [] if value is None else value if isinstance(value, list) else [value]
        ranks = {np.ndim(x) for x in items} if "seq" in port.containers or items else {0}
        dtype = port.dtype or next((getattr(x, "dtype", None) for x in items), None)
        shape = [None] * ranks.pop() if port.shape is None and len(ranks) == 1 else port.shape
        return replace(port, dtype=dtype, shape=shape)
    return replace(port, dtype=value.dtype, shape=port.shape or [None] * value.ndim)


def flatten(port: Port, value: Any, objects: Objects) -> list[np.ndarray]:
    """The arguments that stand for a checked feed, laid out by `builder/flattening.py`."""
    if not port.containers:
        return [interleaved(value) if port.is_complex else objects.to_storage(value)]
    if port.containers[0] == "optional":
        inner = port.element
        given = _blank(inner) if value is None else value
        return [np.array(value is not None), *flatten(inner, given, objects)]
    if port.containers[-1].startswith("map:"):
        return [objects.to_storage(np.array(value, STRING))]
    rank = max((x.ndim for x in value), default=len(port.shape or ()))
    offsets = accumulate((x.size for x in value), initial=0)
    table = [[at, x.ndim, *x.shape, *[1] * (rank - x.ndim)] for at, x in zip(offsets, value)]
    data = np.concatenate([np.empty(0, port.dtype), *(x.ravel() for x in value)])
    (data,) = flatten(port.element, data, objects)
    return [data, np.array(table, np.int64).reshape(len(value), 2 + rank)]


def interleaved(numbers: np.ndarray) -> np.ndarray:
    """Complex numbers as `Port.parts` has them."""
    return np.stack([np.real(numbers), np.imag(numbers)], -1)


def _blank(port: Port) -> Any:
    if port.containers:
        return [] if port.containers[0] == "seq" else {}
    shape = [size if isinstance(size, int) else 0 for size in port.shape or ()]
    return np.full(shape, "" if port.dtype == STRING else 0, port.dtype)


def unflatten(port: Port, results: Iterator[np.ndarray], objects: Objects) -> Any:
    """Take an output's value from the results."""
    assert port.dtype is not None
    if port.is_complex and not port.containers:
        return np.ascontiguousarray(next(results)).view(port.dtype)[..., 0]
    if not port.containers:
        return objects.from_storage(next(results), port.dtype)
    if port.containers[0] == "optional":
        present, value = next(results), unflatten(port.element, results, objects)
        return value if present else None
    if port.containers[-1].startswith("map:"):
        return objects.from_storage(next(results), STRING).tolist()
    data, items = unflatten(port.element, results, objects), []
    misfit = RunError(f'the IR gives a table that does not fit the sequence "{port.name}"')
    if (table := next(results)).ndim != 2 or table.shape[1] < 2:
        raise misfit
    for offset, rank, *sizes in table.tolist():
        shape = sizes[:rank] if rank >= 0 else [0]  # an item that was never set
        if min([offset, *shape]) < 0 or offset + math.prod(shape) > data.size:
            raise misfit
        require_allocatable(shape)
        item = data[offset : offset + math.prod(shape)].reshape(shape)
        items.append(item.copy())  # a view would keep the whole buffer alive
    return items


def updated_feeds(names: Sequence[str], ports: Sequence[Port], feeds: Sequence[Any]) -> list[Any]:
    """The feeds of these names, which a run is to write to. It works on copies of them."""
    by_name = {port.name: feed for port, feed in zip(ports, feeds)}
    for name in names:
        if not by_name[name].flags.writeable:
            raise InputError(f'the function writes to the input "{name}", which is read-only')
        for other, feed in by_name.items():
            if other != name and np.shares_memory(feed, by_name[name]):
                raise InputError(
                    f'the function writes to the input "{name}", which overlaps "{other}"'
                )
    return [by_name[name] for name in names]


def require_same_shapes(arrays: Sequence[np.ndarray], updates: Sequence[np.ndarray]) -> None:
    if [x.shape for x in arrays] != [x.shape for x in updates]:
        raise RunError("the IR gives another shape to an input that it updates")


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
