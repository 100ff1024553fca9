"""Copies a model's constants into the one buffer that its code reads."""

import ctypes
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import suppress

import numpy as np

from lowerline.native import abi
from lowerline.native.runtime import jit
from lowerline.support.workers import Workers

_LEAST_JOB_BYTES, _MOST_JOB_BYTES = 64 << 10, 8 << 20
_TRIM_BYTES = 64 << 20

_Copies = Iterator[tuple[np.ndarray, np.ndarray]]
"""Each is a destination and its source."""


def copy_weights(
    layout: abi.Layout, constants: list[tuple[int, np.ndarray]], workers: Workers
) -> np.ndarray:
    """It empties the list, so that each array is freed once it is copied."""
    weights, untrimmed = jit.aligned(layout.weights), 0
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
    return weights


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
