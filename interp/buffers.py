"""Shapes, slices and elements of arrays, with an error where numpy would wrap or clamp."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from xdsl.dialects.builtin import DYNAMIC_INDEX, MemRefType, ShapedType
from xdsl.ir import Attribute, Operation, SSAValue

from lowerline.support.errors import RunError, require_allocatable
from lowerline.support.ports import format_shape
from lowerline.support.types import shape_of


def as_value(x: Any, type: Attribute) -> Any:
    """An array for a shaped type, even of rank 0, and otherwise a scalar."""
    return np.asarray(x) if isinstance(type, ShapedType) else np.asarray(x)[()]


def sizes(static: Sequence[int | None], dynamic: Iterable[Any]) -> list[int]:
    given = iter(dynamic)
    if min(shape := [int(next(given)) if n is None else n for n in static], default=0) < 0:
        raise RunError(f"the IR asks for a tensor of the negative size {min(shape)}")
    require_allocatable(shape)
    return shape


def broadcast_to(value: Any, shape: Sequence[int]) -> np.ndarray:
    """Like `np.broadcast_to`, which takes several times as long."""
    array = np.asarray(value)
    if not array.ndim:
        return np.ndarray(shape, array.dtype, array, 0, (0,) * len(shape))
    return array.reshape(shape) if array.size == math.prod(shape) else np.broadcast_to(array, shape)


def reshaped(array: np.ndarray, shape: Sequence[int]) -> np.ndarray:
    if math.prod(shape) != array.size or min(shape, default=0) < 0:
        raise RunError(f"the IR gives {array.size} elements the shape {format_shape(shape)}")
    return array.reshape(shape)


def fits(shape: Sequence[int], static: Sequence[int | None]) -> bool:
    return len(shape) == len(static) and all(n in (None, m) for n, m in zip(static, shape))


def require_fit(array: np.ndarray, shape: Sequence[int | None]) -> np.ndarray:
    if array.shape != shape and not fits(array.shape, shape):
        given, wanted = format_shape(array.shape), format_shape(shape)
        raise RunError(f"the IR has the shape {given} where it needs {wanted}")
    return array


def require_range(low: int, high: int, size: int, verb: str) -> None:
    if low < 0 or high >= size:
        raise RunError(f"the IR {verb} at {low if low < 0 else high} along an axis of size {size}")


def read(array: np.ndarray, indices: Sequence[Any]) -> Any:
    return array[_position(array, indices, "reads")]


def write(array: np.ndarray, indices: Sequence[Any], value: Any) -> None:
    writable(array)[_position(array, indices, "writes")] = value


def _position(array: np.ndarray, indices: Sequence[Any], verb: str) -> tuple[int, ...]:
    for index, size in zip(position := tuple(map(int, indices)), array.shape, strict=True):
        require_range(index, index, size, verb)
    return position


def writable(array: np.ndarray) -> np.ndarray:
    if not array.flags.writeable:
        raise RunError("the IR writes to an input or a constant")
    return array


def read_only_memref(array: np.ndarray, value: SSAValue) -> np.ndarray:
    """Protect the array of a memref from stores. Tensors are never written to."""
    if isinstance(value.type, MemRefType):
        (array := array.view()).flags.writeable = False
    return array


def allocation(array: np.ndarray) -> tuple[np.ndarray, int]:
    """All the elements of the allocation that a memref is a view of, and its offset in them."""
    whole = array.base if isinstance(array.base, np.ndarray) else array
    start, first = (x.__array_interface__["data"][0] for x in (array, whole))
    flat = whole.reshape(-1).view(array.dtype)
    flat.flags.writeable &= array.flags.writeable
    return flat, (start - first) // array.itemsize


def filled(op: Operation, target: np.ndarray, result: Any) -> Sequence[Any]:
    """The results of a destination-passing op: a tensor, or none once its memref is filled."""
    if op.results:
        return (broadcast_to(result, target.shape),)
    writable(target)[...] = result
    return ()


def span(start: int, count: int, step: int, size: int) -> slice:
    if step == 1 and 0 <= start <= start + count <= size:
        return slice(start, start + count)
    if not count:
        return slice(0)
    last = start + (count - 1) * step
    if count < 0 or not (0 <= start < size and 0 <= last < size) or (count > 1 and not step):
        raise RunError(
            f"the IR takes {count} elements from {start} on, along an axis of size {size}"
        )
    return slice(start, last + 1, step or 1) if step >= 0 else slice(start, last - size - 1, step)


def box_of(op: Any) -> Callable[[Sequence[Any]], list[int]]:
    """From an op's dynamic offsets, sizes and strides to all of them, in one list."""
    lists = (op.static_offsets, op.static_sizes, op.static_strides)
    static = [n for some in lists for n in some.get_values()]
    places = [k for k, n in enumerate(static) if n == DYNAMIC_INDEX]

    def box(dynamic: Sequence[Any]) -> list[int]:
        numbers = static.copy()
        for place, number in zip(places, dynamic, strict=True):
            numbers[place] = int(number)
        return numbers

    return box


def slicer(op: Any, part: Attribute) -> Callable[[np.ndarray, Sequence[Any]], np.ndarray]:
    """From an array and an op's dynamic operands to a view. `part` may lack axes of size 1."""
    box, kept, rank = box_of(op), [*shape_of(part)], len(op.static_sizes)
    selection: list[Any] = []
    for size in op.static_sizes.get_values():
        is_dropped = size == 1 and kept[:1] != [1] and rank - len(selection) > len(kept)
        selection.append(0 if is_dropped else slice(None))
        kept = kept if is_dropped else kept[1:]
    reduced = (*selection, ...) if 0 in selection else None

    def view(array: np.ndarray, dynamic: Sequence[Any]) -> np.ndarray:
        numbers = box(dynamic)
        window = array[(*map(span, numbers, numbers[rank:], numbers[2 * rank :], array.shape), ...)]
        return window[reduced] if reduced else window

    return view


def inserter(op: Operation) -> Callable[[np.ndarray, np.ndarray, Sequence[Any]], np.ndarray]:
    """Writes the source of a `tensor.insert_slice` into a target, in place."""
    view = slicer(op, op.operand_types[0])

    def insert(source: np.ndarray, target: np.ndarray, dynamic: Sequence[Any]) -> np.ndarray:
        window = view(target, dynamic)
        window[...] = require_fit(source, window.shape)
        return target

    return insert


def loop_range(start: Any, end: Any, step: Any) -> range:
    if int(step) < 1:
        raise RunError("the IR has a loop whose step is not positive")
    return range(int(start), int(end), int(step))


def parallel_ranges(operands: Sequence[Any], rank: int) -> list[range]:
    """Those of an `scf.parallel`."""
    return [loop_range(*operands[k : 3 * rank : rank]) for k in range(rank)]


def iterations(ranges: Sequence[range]) -> Iterator[tuple[np.int64, ...]]:
    """The indices of each iteration of a nest, in order. `product` would list each range first."""
    for position in range(math.prod(map(len, ranges))):
        indices = []
        for each in reversed(ranges):
            position, index = divmod(position, len(each))
            indices.append(np.int64(each[index]))
        yield tuple(reversed(indices))
