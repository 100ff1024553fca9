"""The buffer of constants that a variant's code reads, and that later variants borrow from."""

import ctypes
import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass, field

import numpy as np

from lowerline.native import abi
from lowerline.native.runtime import jit
from lowerline.support.workers import Workers

_LEAST_JOB_BYTES, _MOST_JOB_BYTES = 64 << 10, 8 << 20
_TRIM_BYTES = 64 << 20
_LEAST_LENT, _HEAD = 4 << 10, 32  # bytes of a constant; and those by which it is looked up

_Copies = Iterator[tuple[np.ndarray, np.ndarray]]
"""Each is a destination and its source."""


@dataclass(frozen=True, eq=False)
class Weights:
    data: np.ndarray
    places: Sequence[Sequence[int]]
    """The offset and the size of each constant that is worth lending."""
    name: str = field(default_factory=lambda: os.urandom(16).hex())
    """By which the compile cache knows it."""


class Borrower:
    """Finds constants in the weights of other variants."""

    def __init__(self, lenders: Sequence[Weights] = ()) -> None:
        self.borrowed: list[Weights] = []
        self._known: dict[tuple[int, bytes], list[tuple[Weights, int]]] = defaultdict(list)
        for weights in lenders:
            for offset, size in weights.places:
                head = weights.data[offset : offset + _HEAD].tobytes()
                self._known[size, head].append((weights, offset))

    def find(self, array: np.ndarray) -> tuple[int, int] | None:
        """Which of the `borrowed` weights has the same bytes, and at what offset."""
        if not self._known or array.nbytes < _LEAST_LENT:
            return None
        bits = array.view(f"u{array.itemsize}")
        for weights, offset in self._known[array.nbytes, bits.flat[:_HEAD].tobytes()[:_HEAD]]:
            if np.array_equal(np.ndarray(bits.shape, bits.dtype, weights.data, offset), bits):
                self.borrowed += [weights] * (weights not in self.borrowed)
                return self.borrowed.index(weights), offset
        return None


def copy_weights(
    layout: abi.Layout, constants: list[tuple[int, np.ndarray]], workers: Workers
) -> Weights:
    """It empties the list, so that each array is freed once it is copied."""
    weights, untrimmed = jit.aligned(layout.weights), 0
    places = [(offset, x.nbytes) for offset, x in constants if x.nbytes >= _LEAST_LENT]
    jobs: list[Future[None]] = []
    for destination, source in _copies(weights, constants):
        if source.nbytes < _LEAST_JOB_BYTES:
            destination[...] = source
        else:
            jobs.append(workers.submit(np.copyto, destination, source))
        if (untrimmed := untrimmed + source.nbytes) > _TRIM_BYTES:
            untrimmed = 0
            jobs.append(workers.submit(_trim_heap))
    workers.drain()
    for job in jobs:
        job.result()
    return Weights(weights, places)


def _copies(weights: np.ndarray, constants: list[tuple[int, np.ndarray]]) -> _Copies:
    while constants:
        offset, array = constants.pop()
        place = weights[offset : offset + array.nbytes]
        yield from _split(place.view(array.dtype).reshape(array.shape), array)


def _split(destination: np.ndarray, source: np.ndarray) -> _Copies:
    """Into slices of at most `_MOST_JOB_BYTES`, so that threads can share one large array."""
    if source.nbytes <= _MOST_JOB_BYTES:
        yield destination, source
    elif len(source) == 1:
        yield from _split(destination[0], source[0])
    else:
        half = len(source) // 2
        yield from _split(destination[:half], source[:half])
        yield from _split(destination[half:], source[half:])


def _trim_heap() -> None:
    with suppress(AttributeError):  # only glibc has it, and would keep what was freed
        ctypes.CDLL(None).malloc_trim(0)
