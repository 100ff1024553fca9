"""What a stream keeps from run to run, and which of that are caches that stay in place."""

import math
import mmap
from collections.abc import Collection, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass
from itertools import accumulate
from typing import Any

import numpy as np

from lowerline.executables import is_plain
from lowerline.native import abi
from lowerline.native.runtime import jit
from lowerline.support.errors import RunError
from lowerline.support.ports import Port
from lowerline.support.streams import GrowingCache, StreamPlan

_LEAST_ROOM = 64
_LEAST_MAPPED, _MOVED_BYTES = 64 << 10, 16 << 20


@dataclass(slots=True)
class Carried:
    """A run that succeeds gives the next one. Any run may write to the room beyond the `lengths`,
    and to the `places` of scattered caches, which `roll_back` restores."""

    plan: StreamPlan
    buffers: list[Any]
    lengths: list[int]
    journals: list[np.ndarray]
    places: np.ndarray

    @classmethod
    def start(cls, plan: StreamPlan, values: Sequence[Any]) -> "Carried":
        """No run writes to these values: a growing cache has no room yet."""
        buffers, first = list(values), len(plan.growing)
        scattered = [x.copy() for x in values[first : first + plan.scattered]]
        buffers[first : first + plan.scattered] = scattered
        lengths = [x.shape[cache.axis] for x, cache in zip(values, plan.growing)]
        journals = [_untouched(x.shape, x.dtype) for x in scattered]
        places = np.zeros((sum(map(len, scattered)), 3), np.int64)
        return cls(plan, buffers, lengths, journals, places)

    def followed_by(self, buffers: list[Any], lengths: list[int]) -> "Carried":
        places = np.zeros(self.places.shape, np.int64) if self.journals else self.places
        return Carried(self.plan, buffers, lengths, self.journals, places)

    def arguments(self) -> list[np.ndarray]:
        """Those of `StreamPlan`, but for the flag."""
        sized = {n: np.empty((0, n), np.uint8) for n in set(self.lengths)}
        return [*map(sized.__getitem__, self.lengths), *self.journals, self.places]

    def copy_of(self, position: int) -> Any:
        self.roll_back()
        if position < len(self.lengths):
            return self.buffers[position][self._used(position)].copy()
        return deepcopy(self.buffers[position])

    def _used(self, position: int) -> tuple[slice, ...]:
        return *[slice(None)] * self.plan.growing[position].axis, slice(self.lengths[position])

    def roll_back(self) -> None:
        """Undo what a run has scattered. It may be interrupted, and done again."""
        if self.journals and self.places.any():
            places = iter(self.places.tolist())
            for cache, journal in zip(self.buffers[len(self.lengths) :], self.journals):
                for row, old, (axis, start, count) in zip(cache, journal, places):
                    if count:
                        row, old = (np.moveaxis(x, axis - 1, 0) for x in (row, old))
                        row[(start + np.arange(count)) % len(row)] = old[:count]
            self.places[...] = 0

    def make_room(self, added: int) -> bool:
        """Whether any cache lacked it. A few grow at a time, and only those are in memory twice."""
        shapes, size, has_grown = dict[int, list[int]](), 0, False
        for k, (cache, length) in enumerate(zip(self.plan.growing, self.lengths)):
            if (shape := list(self.buffers[k].shape))[cache.axis] < length + added:
                shape[cache.axis] = (length + added) * 5 // 4 + _LEAST_ROOM
                shapes[k], size = shape, size + math.prod(shape) * self.buffers[k].itemsize
            if shapes and (size >= _MOVED_BYTES or k == len(self.lengths) - 1):
                self._move(shapes)
                shapes, size, has_grown = {}, 0, True
        return has_grown

    def _move(self, shapes: Mapping[int, Sequence[int]]) -> None:
        """Into one allocation, for its huge pages: faults of small ones take a tenth of a step."""
        sizes = (math.prod(shape) * self.buffers[k].itemsize for k, shape in shapes.items())
        starts = [*accumulate((size + -size % abi.ALIGNMENT for size in sizes), initial=0)]
        try:
            memory = jit.aligned(starts[-1])
        except (MemoryError, ValueError) as error:
            raise RunError(f"cannot allocate a cache of {starts[-1]} bytes") from error
        for (k, shape), start in zip(shapes.items(), starts):
            new = np.ndarray(shape, self.buffers[k].dtype, memory, start)
            new[self._used(k)] = self.buffers[k][self._used(k)]
            self.buffers[k] = new


def _untouched(shape: Sequence[int], dtype: np.dtype) -> np.ndarray:
    """An array that takes memory only where it is written to. numpy's would get huge pages."""
    if (size := math.prod(shape) * dtype.itemsize) < _LEAST_MAPPED:
        return np.zeros(shape, dtype)
    try:
        memory = mmap.mmap(-1, size, access=mmap.ACCESS_COPY)
    except (OSError, OverflowError) as error:
        raise RunError(f"cannot allocate a cache of {size} bytes") from error
    return np.ndarray(shape, dtype, memory)


def as_growing(
    port: Port, output: Port, first: Any, fed: Collection[object]
) -> GrowingCache | None:
    """A guess, which only makes a difference in speed. `fed` are the sizes of the other inputs."""
    if port.shape is None or port.dtype is None or not is_plain(port):
        return None
    sizes, rank = port.shape, len(port.shape)
    after = output.shape if output.shape and len(output.shape) == rank else [None] * rank
    dynamic = [k for k in range(rank) if not isinstance(sizes[k], int)]
    changing = [k for k in dynamic if after[k] is None or after[k] != sizes[k]]
    if not (axes := [k for k in dynamic if not first.shape[k]] or changing):
        return None
    axis = rank - 2 if rank > 2 and rank - 2 in axes else axes[-1]

    def assumed(k: int) -> int | None:
        """Not the size of a batch, unless it is 1: each would have a variant of its own."""
        is_batch = k == 0 or (sizes[k] is not None and sizes[k] in fed)
        is_kept = k in dynamic and k not in axes and (first.shape[k] == 1 or not is_batch)
        return first.shape[k] if is_kept else None

    return GrowingCache(axis, tuple(map(assumed, range(rank))))
