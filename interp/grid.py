"""Whole-array execution of loop nests: index grids, strided views and padding.

Inside a parallel nest, each value is an array with one axis for each loop. Axes are numbered from
the right, outermost nest last, so that numpy broadcasts the values of outer nests by itself.
"""

import math
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from typing import Any

import numpy as np

from lowerline.interp.buffers import require_range, writable
from lowerline.interp.tape import Traced, as_strided, call
from lowerline.support.errors import RunError

Box = dict[int, tuple[int, int, int]]
"""Part of a grid: the start, the stop and the full length along each axis that it cuts."""


@dataclass(frozen=True)
class Linear:
    """The index `base + sum(step * position)`. Loading at such indices needs no copy."""

    base: int
    axes: dict[int, tuple[int, int]]
    """The step and the length along each (negative) axis."""

    def __array__(self, dtype: object = None, copy: object = None) -> np.ndarray:
        total = np.asarray(_wrapped(self.base), np.int64)
        for axis, (step, length) in self.axes.items():
            total = total + (np.arange(length) * _wrapped(step)).reshape(-1, *[1] * (-axis - 1))
        return total

    def span(self) -> tuple[int, int]:
        """The lowest and the highest index."""
        reaches = [step * (length - 1) for step, length in self.axes.values()]
        low = sum(reach for reach in reaches if reach < 0)
        return self.base + low, self.base + sum(reaches) - low


def _wrapped(number: int) -> int:
    """As int64 arithmetic overflows."""
    return (number + 2**63) % 2**64 - 2**63


@dataclass(frozen=True)
class Padded:
    """A value that is constant outside a box, so that only the inside has to be computed."""

    box: Box
    inside: Any
    outside: Any


def as_linear(index: Any) -> Linear | None:
    if isinstance(index, Linear):
        return index
    return Linear(int(index), {}) if type(index) is not Traced and is_uniform(index) else None


def dense(value: Any) -> Any:
    """Materialize a `Linear` or `Padded` value as an array."""
    if isinstance(value, Padded):
        return call(_pad, value.box, value.inside, value.outside)
    return np.asarray(value) if isinstance(value, Linear) else value


def _pad(box: Box, inside: Any, outside: Any) -> np.ndarray:
    rank = max(inside.ndim, -min(box))
    shape = [1] * (rank - inside.ndim) + list(inside.shape)
    for axis, (_, _, length) in box.items():
        shape[axis] = length
    whole = rest = np.empty(shape, inside.dtype)
    for axis, (start, stop, _) in box.items():
        after = (slice(None),) * (-axis - 1)
        rest[(..., slice(start), *after)] = rest[(..., slice(stop, None), *after)] = outside
        rest = rest[(..., slice(start, stop), *after)]
    rest[...] = inside
    return whole


def true_box(mask: Any) -> Box | None:
    """The lanes where the mask is true, if it is not traced and they form a non-empty box."""
    if not isinstance(mask, np.ndarray) or not mask.ndim:
        return None
    box, volume = {}, 1
    for axis in range(-mask.ndim, 0):
        hits = np.flatnonzero(mask.any(tuple(i for i in range(-mask.ndim, 0) if i != axis)))
        if not hits.size:
            return None
        start, stop = int(hits[0]), int(hits[-1]) + 1
        volume *= stop - start
        if stop - start < mask.shape[axis]:
            box[axis] = start, stop, mask.shape[axis]
    return box if volume == np.count_nonzero(mask) else None


def restrict(value: Any, box: Box) -> Any:
    """The value on the grid that just covers the box."""
    if isinstance(value, Padded) and value.box == box:
        return value.inside
    if isinstance(value, Linear):
        base, axes = value.base, dict(value.axes)
        for axis in box.keys() & axes:
            (start, stop, _), step = box[axis], axes[axis][0]
            base, axes[axis] = base + start * step, (step, stop - start)
        return Linear(base, axes)
    shape = np.shape(value := dense(value))
    cuts = [
        slice(*box[axis][:2]) if axis in box and shape[axis] > 1 else slice(None)
        for axis in range(-len(shape), 0)
    ]
    return call(operator.getitem, value, tuple(cuts)) if cuts else value


def elementwise(function: Callable[..., Any], args: Sequence[Any]) -> Any:
    boxes = [x.box for x in args if isinstance(x, Padded)]
    if boxes and all(x.box == boxes[0] if isinstance(x, Padded) else is_uniform(x) for x in args):
        inside = call(function, *(restrict(x, boxes[0]) for x in args))
        outside = call(function, *(x.outside if isinstance(x, Padded) else x for x in args))
        return Padded(boxes[0], inside, outside)
    return call(function, *map(dense, args))


def is_uniform(value: Any) -> bool:
    """Whether all lanes share one scalar."""
    return not isinstance(value, Linear | Padded) and np.ndim(value) == 0


def broadcast(*shapes: Sequence[int]) -> tuple[int, ...]:
    """Like `np.broadcast_shapes`, which stops at 32 axes."""
    axes = zip_longest(*map(reversed, shapes), fillvalue=1)
    return tuple(max(sizes) if all(sizes) else 0 for sizes in axes)[::-1]


def add(a: Any, b: Any) -> Any:
    x, y = as_linear(a), as_linear(b)
    if x is None or y is None:
        return elementwise(np.add, (a, b))
    both = {k: (step + x.axes.get(k, (0,))[0], length) for k, (step, length) in y.axes.items()}
    return Linear(x.base + y.base, x.axes | both)


def multiply(a: Any, b: Any) -> Any:
    x, y = as_linear(a), as_linear(b)
    if x is None or y is None or (x.axes and y.axes):
        return elementwise(np.multiply, (a, b))
    x, factor = (x, y.base) if x.axes else (y, x.base)
    return Linear(x.base * factor, {k: (step * factor, n) for k, (step, n) in x.axes.items()})


def loop_indices(ranges: Sequence[range], rank: int) -> list[Linear]:
    """The indices of a nest that lies inside a grid of `rank` axes."""
    first = -rank - len(ranges)
    return [
        Linear(r.start, {first + i: (r.step, len(r))} if len(r) > 1 else {})
        for i, r in enumerate(ranges)
    ]


def _view(array: np.ndarray, indices: Sequence[Linear], kept: int = 0) -> np.ndarray:
    """A view that keeps the first `kept` axes, and has the grid's axes in place of the others."""
    rank = -min((axis for index in indices for axis in index.axes), default=0)
    shape, strides = [1] * rank, [0] * rank
    for index, stride in zip(indices, array.strides[kept:]):
        for axis, (step, length) in index.axes.items():
            if shape[axis] not in (1, length):  # else the spans would not tell what is reached
                raise RunError("the IR uses the index of a loop outside that loop")
            shape[axis] = length
            strides[axis] += step * stride
    start = array[(*[slice(None)] * kept, *(slice(i.base, None) for i in indices), ...)]
    return as_strided(start, (*array.shape[:kept], *shape), (*array.strides[:kept], *strides))


def bounds_checked(array: Any, indices: Sequence[Any], verb: str) -> list[Any]:
    """The indices, or an error if any is out of range."""
    checked = []
    for index, size in zip(indices, array.shape, strict=True):
        if linear := as_linear(index):
            require_range(*linear.span(), size, verb)
        checked.append(index if linear else call(_in_range, dense(index), size, verb))
    return checked


def _in_range(index: Any, size: int, verb: str) -> Any:
    require_range(index.min(), index.max(), size, verb)
    return index.copy()  # a tape would take the index itself for a view, and skip the call


def load(array: Any, indices: Sequence[Any]) -> Any:
    """Elements out of range are arbitrary: only a lane that is masked off may ask for one."""
    if not array.size:
        return array.dtype.type(0)
    if type(array) is np.ndarray and all(isinstance(i, int | np.integer) for i in indices):
        return _row(array, *indices)
    linear = {axis: x for axis, index in enumerate(indices) if (x := as_linear(index))}
    if np.ndarray in map(type, indices) and not any(x.axes for x in linear.values()):
        if len(linear) < len(indices):  # there are no rows to copy whole
            return call(_gather, array, *map(dense, indices))
    spans = {axis: index.span() for axis, index in linear.items()}
    margins = [
        (max(0, -spans[axis][0]), max(0, spans[axis][1] + 1 - size)) if axis in spans else (0, 0)
        for axis, size in enumerate(array.shape)
    ]
    if any(map(any, margins)):
        if math.prod(n + sum(m) for n, m in zip(array.shape, margins)) > 4 * array.size + 2**16:
            return call(_gather, array, *map(dense, indices))
        array = call(np.pad, array, margins)
        linear = {axis: add(index, margins[axis][0]) for axis, index in linear.items()}
    others = [axis for axis in range(array.ndim) if axis not in linear]
    if not others:
        view = call(_view, array, list(linear.values()))
        return view[()] if type(view) is np.ndarray else view
    array = call(np.transpose, array, (*others, *linear))
    view = call(_view, array, list(linear.values()), len(others))
    picks = [dense(indices[axis]) for axis in others]
    return call(_row if all(map(is_uniform, picks)) else _gather_leading, view, *picks)


def _row(array: np.ndarray, *indices: Any) -> Any:
    for index in map(int, indices):
        array = array[index if 0 <= index < len(array) else 0]
    return array if indices else array[()]


def _clamped(array: np.ndarray, indices: Sequence[Any]) -> tuple[Any, ...]:
    return tuple(np.minimum(np.maximum(i, 0), n - 1) for i, n in zip(indices, array.shape))


def _gather(array: np.ndarray, *indices: Any) -> Any:
    return array[_clamped(array, indices)]


def _gather_leading(view: np.ndarray, *indices: Any) -> np.ndarray:
    """Index the leading axes. Where picks and view vary along different axes, rows copy whole."""
    picks = _clamped(view, indices)
    outer, inner = broadcast(*(p.shape for p in picks)), view.shape[len(picks) :]
    rank = max(len(outer), len(inner))
    outer, inner = ((1,) * (rank - len(shape)) + shape for shape in (outer, inner))
    if any(m > 1 and n > 1 for m, n in zip(outer, inner)):
        return view[(*picks, *np.indices(view.shape[len(picks) :], sparse=True))]
    varying = [[axis for axis in range(rank) if shape[axis] != 1] for shape in (outer, inner)]
    rows = view[tuple(picks)].reshape(
        [*(n for n in outer if n != 1), *(n for n in inner if n != 1)]
    )
    rows = rows.transpose(np.argsort(varying[0] + varying[1]))
    return rows.reshape(broadcast(outer, inner))


def store(array: np.ndarray, indices: Sequence[Any], value: Any) -> None:
    value, indices = dense(value), bounds_checked(writable(array), indices, "writes")
    if len(linear := [x for index in indices if (x := as_linear(index))]) == array.ndim:
        _view(array, linear)[...] = value
    else:
        array[tuple(map(dense, indices))] = value
