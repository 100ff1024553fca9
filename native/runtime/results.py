"""Memory for results, which is used again once the caller has let go of it.

`malloc` gives large blocks back to the system, and a page fault for each 4 KB of the next result
then takes longer than computing it: a third of a decoder's step, which returns its whole cache.
"""

import math
import sys
from collections import defaultdict, deque
from collections.abc import Sequence

import numpy as np

Result = tuple[tuple[int, ...], np.dtype]
"""A shape and an element type."""

_LEAST_BYTES, _MOST_BYTES = 16 << 10, 16 << 20  # of one result; a larger one gets huge pages
_LEAST_TOTAL = 256 << 10  # of all results; `malloc` keeps less
_GENERATIONS = 2  # a caller often holds a result while it asks for the next


def pays_to_recycle(results: Sequence[Result]) -> bool:
    return sum(_recycled_bytes(*result) for result in results) >= _LEAST_TOTAL


def _recycled_bytes(shape: tuple[int, ...], dtype: np.dtype) -> int:
    size = math.prod(shape) * dtype.itemsize
    return size if _LEAST_BYTES <= size <= _MOST_BYTES else 0


class ResultBuffers:
    """The last buffers of each result of one context. A result is a view of its buffer."""

    def __init__(self) -> None:
        self._buffers: dict[int, deque[np.ndarray]] = defaultdict(
            lambda: deque(maxlen=_GENERATIONS)
        )
        self.nbytes = 0

    def take(self, results: Sequence[Result]) -> list[np.ndarray]:
        arrays = [self._take(k, *result) for k, result in enumerate(results)]
        self.nbytes = sum(x.size for each in self._buffers.values() for x in each)
        return arrays

    def _take(self, position: int, shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
        if not (size := _recycled_bytes(shape, dtype)):
            self._buffers.pop(position, None)
            return np.empty(shape, dtype)
        buffers = self._buffers[position]
        for k in range(len(buffers)):
            if size <= buffers[k].size <= size + size // 4 and _references(buffers, k) == _UNUSED:
                return np.ndarray(shape, dtype, buffers[k])
        buffers.append(np.empty(size + size // 8, np.uint8))  # with room for a cache to grow
        return np.ndarray(shape, dtype, buffers[-1])


def _references(buffers: Sequence[np.ndarray], k: int) -> int:
    return sys.getrefcount(buffers[k])


_UNUSED = _references([np.empty(0)], 0)
