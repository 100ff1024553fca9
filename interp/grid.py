"""Whole-array execution of loop nests: index grids, strided views and contractions.

Inside a parallel nest, each value is an array with one axis for each loop. Axes are numbered from
the right, outermost nest last, so that numpy broadcasts the values of outer nests by itself.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided

_EXACT_IN_FLOAT64 = 2**53


@dataclass(frozen=True)
class Linear:
    """The index `base + sum(step * position)`. Loading at such indices needs no copy."""

    base: int
    axes: dict[int, tuple[int, int]]
    """The step and the length along each (negative) axis."""

    def __array__(self, dtype: object = None, copy: object = None) -> np.ndarray:
        total = np.asarray(self.base, np.int64)
        for axis, (step, length) in self.axes.items():
            total = total + (np.arange(length) * step).reshape(-1, *[1] * (-axis - 1))
        return total

    def span(self) -> tuple[int, int]:
        reaches = [step * (length - 1) for step, length in self.axes.values()]
        low = sum(reach for reach in reaches if reach < 0)
        return self.base + low, self.base + sum(reaches) - low


def as_linear(index: Any) -> Linear | None:
    if isinstance(index, Linear):
        return index
    return Linear(int(index), {}) if np.ndim(index) == 0 else None


def dense(value: Any) -> Any:
    return np.asarray(value) if isinstance(value, Linear) else value


def add(a: Any, b: Any) -> Any:
    x, y = as_linear(a), as_linear(b)
    if x is None or y is None:
        return dense(a) + dense(b)
    both = {k: (step + x.axes.get(k, (0,))[0], length) for k, (step, length) in y.axes.items()}
    return Linear(x.base + y.base, x.axes | both)


def multiply(a: Any, b: Any) -> Any:
    x, y = as_linear(a), as_linear(b)
    if x is None or y is None or (x.axes and y.axes):
        return dense(a) * dense(b)
    x, factor = (x, y.base) if x.axes else (y, x.base)
    return Linear(x.base * factor, {k: (step * factor, n) for k, (step, n) in x.axes.items()})


def positions(ranges: Sequence[range], rank: int) -> list[Linear]:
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
            shape[axis] = length
            strides[axis] += step * stride
    start = array[(*[slice(None)] * kept, *(slice(i.base, None) for i in indices), ...)]
    return as_strided(start, (*array.shape[:kept], *shape), (*array.strides[:kept], *strides))


def load(array: np.ndarray, indices: Sequence[Any]) -> Any:
    """Elements out of range are arbitrary: only a lane that is masked off may ask for one."""
    if not array.size:
        return array.dtype.type(0)
    linear = {axis: x for axis, index in enumerate(indices) if (x := as_linear(index))}
    spans = {axis: index.span() for axis, index in linear.items()}
    margins = [
        (max(0, -spans[axis][0]), max(0, spans[axis][1] + 1 - size)) if axis in spans else (0, 0)
        for axis, size in enumerate(array.shape)
    ]
    if any(map(any, margins)):
        if math.prod(n + sum(m) for n, m in zip(array.shape, margins)) > 4 * array.size + 2**16:
            return _gather(array, indices)
        array = np.pad(array, margins)
        linear = {axis: add(index, margins[axis][0]) for axis, index in linear.items()}
    if len(linear) == array.ndim:
        return _view(array, list(linear.values()))[()]
    others = [axis for axis in range(array.ndim) if axis not in linear]
    view = _view(array.transpose(*others, *linear), list(linear.values()), len(others))
    picks = [np.clip(indices[axis], 0, array.shape[axis] - 1) for axis in others]
    return _pick(view, picks)


def _gather(array: np.ndarray, indices: Sequence[Any]) -> Any:
    return array[tuple(np.clip(dense(i), 0, n - 1) for i, n in zip(indices, array.shape))]


def _pick(view: np.ndarray, picks: Sequence[np.ndarray]) -> np.ndarray:
    """Index the leading axes. Where picks and view vary along different axes, rows copy whole."""
    outer, inner = np.broadcast_shapes(*(p.shape for p in picks)), view.shape[len(picks) :]
    rank = max(len(outer), len(inner))
    outer, inner = ((1,) * (rank - len(shape)) + shape for shape in (outer, inner))
    if any(m > 1 and n > 1 for m, n in zip(outer, inner)):
        return view[(*picks, *np.indices(view.shape[len(picks) :], sparse=True))]
    varying = [[axis for axis in range(rank) if shape[axis] != 1] for shape in (outer, inner)]
    rows = view[tuple(picks)].reshape(
        [*(n for n in outer if n != 1), *(n for n in inner if n != 1)]
    )
    rows = rows.transpose(np.argsort(varying[0] + varying[1]))
    return rows.reshape(np.broadcast_shapes(outer, inner))


def store(array: np.ndarray, indices: Sequence[Any], value: Any) -> None:
    value = np.asarray(value)
    linear = [x for index in indices if (x := as_linear(index))]
    spans = [index.span() for index in linear]
    if len(linear) == array.ndim and all(0 <= a and b < n for (a, b), n in zip(spans, array.shape)):
        _view(array, linear)[...] = value
    else:
        array[tuple(map(dense, indices))] = value


def contract(a: np.ndarray, b: np.ndarray, summed: int) -> np.ndarray:
    """Sum `a * b` over its first `summed` axes, as a matrix product. Ranks must be equal."""
    rest = range(summed, a.ndim)
    batch = [axis for axis in rest if (a.shape[axis] == 1) == (b.shape[axis] == 1)]
    rows = [axis for axis in rest if axis not in batch and b.shape[axis] == 1]
    columns = [axis for axis in rest if axis not in batch and a.shape[axis] == 1]
    shape = np.broadcast_shapes(a.shape, b.shape)
    depth = sorted(range(summed), key=lambda axis: -b.strides[axis])
    dtype = a.dtype
    if dtype.kind == "i":  # numpy multiplies integer matrices far slower than floats
        bound = math.prod(max(-int(x.min()), int(x.max())) for x in (a, b))
        if bound * math.prod(shape[:summed]) < _EXACT_IN_FLOAT64:
            a, b = a.astype(np.float64), b.astype(np.float64)

    def matrices(x: np.ndarray, own: list[int], other: list[int]) -> np.ndarray:
        x = np.broadcast_to(x, (*shape[:summed], *x.shape[summed:]))
        sizes = [math.prod(shape[axis] for axis in axes) for axes in (own, depth)]
        lead = [shape[axis] for axis in batch]
        if own and depth and x.strides[own[-1]] < x.strides[depth[-1]]:  # copy along the rows
            return x.transpose(*batch, *depth, *own, *other).reshape(*lead, *sizes[::-1]).mT
        return x.transpose(*batch, *own, *depth, *other).reshape(*lead, *sizes)

    product = matrices(a, rows, columns) @ matrices(b, columns, rows).mT
    if product.dtype != dtype:
        product = product.astype(np.int64).astype(dtype)
    order = batch + rows + columns
    return product.reshape([shape[axis] for axis in order]).transpose(np.argsort(order))
