"""Hashes of large buffers and files, taken in pieces so that threads can share the work."""

import os
from collections.abc import Callable
from typing import Any

from blake3 import blake3

from lowerline.support.workers import Workers

_LEAST_PIECE, _MOST_THREADS = 8 << 20, 4
_CACHED_CHUNK = 256 << 10  # is still in the CPU's cache when it is hashed


def digest(buffer: Any) -> str:
    view = memoryview(buffer)
    return _hashed(len(view), lambda at, count: view[at : at + count])


def combined(*texts: str) -> str:
    return blake3(repr(texts).encode()).hexdigest()


def file_digest(
    descriptor: int,
    size: int,
    start: int = 0,
    into: memoryview | None = None,
    meanwhile: Callable[[], object] | None = None,
) -> str:
    """The same as `digest` of these bytes. They can be read `into` memory on the way.

    If they are enough for several threads, this one first calls `meanwhile`.
    """

    def read(at: int, count: int) -> Any:
        if into is None:
            return os.pread(descriptor, count, start + at)
        if os.preadv(descriptor, [chunk := into[at : at + count]], start + at) < count:
            raise OSError("the file has shrunk")
        return chunk

    return _hashed(size, read, meanwhile)


def written_digest(descriptor: int, start: int, buffer: Any) -> str:
    """The same as `digest`. It writes the bytes on the way, so some threads hash while one does."""
    view = memoryview(buffer)

    def write(at: int, count: int) -> Any:
        if os.pwrite(descriptor, chunk := view[at : at + count], start + at) < count:
            raise OSError("the file cannot grow")
        return chunk

    return _hashed(len(view), write)


def _hashed(
    size: int, read: Callable[[int, int], Any], meanwhile: Callable[[], object] | None = None
) -> str:
    # Beside a thread that runs Python, each chunk waits up to 5 ms for the GIL.
    length = max(_LEAST_PIECE, -(-size // _MOST_THREADS))
    chunk = length if meanwhile else _CACHED_CHUNK

    def piece(first: int) -> str:
        hasher, end = blake3(), min(first + length, size)
        for at in range(first, end, chunk):
            hasher.update(read(at, min(chunk, end - at)))
        return hasher.hexdigest()

    starts = range(0, size, length)
    if len(starts) < 2:
        return combined(*map(piece, starts))
    with Workers(_MOST_THREADS) as workers:
        pieces = [workers.submit(piece, first) for first in starts]
        if meanwhile:
            meanwhile()
        workers.drain()
        return combined(*(x.result() for x in pieces))
