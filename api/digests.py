"""Hashes of large buffers and files, taken in pieces so that threads can share the work."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any

from blake3 import blake3

_PIECE, _CHUNK, _READERS = 8 << 20, 256 << 10, 4


def digest(buffer: Any) -> str:
    view = memoryview(buffer)
    return _hashed(len(view), lambda at, count: view[at : at + count])


def combined(*texts: str) -> str:
    return blake3(repr(texts).encode()).hexdigest()


def file_digest(descriptor: int, size: int, start: int = 0, into: memoryview | None = None) -> str:
    """The same as `digest` of these bytes. They can be read `into` memory on the way."""

    def read(at: int, count: int) -> Any:
        if into is None:
            return os.pread(descriptor, count, start + at)
        return into[at : at + os.preadv(descriptor, [into[at : at + count]], start + at)]

    return _hashed(size, read)


def written_digest(descriptor: int, start: int, buffer: Any) -> str:
    """The same as `digest`. It writes the bytes on the way, so some threads hash while one does."""
    view = memoryview(buffer)

    def write(at: int, count: int) -> Any:
        if os.pwrite(descriptor, chunk := view[at : at + count], start + at) < count:
            raise OSError("the file cannot grow")
        return chunk

    return _hashed(len(view), write)


def _hashed(size: int, read: Callable[[int, int], Any]) -> str:
    def piece(first: int) -> str:
        hasher = blake3()
        for at in range(first, min(first + _PIECE, size), _CHUNK):
            hasher.update(read(at, min(_CHUNK, size - at)))
        return hasher.hexdigest()

    starts = range(0, size, _PIECE)
    if size > _PIECE:  # no thread starts at a limit on them, or once the main one has ended
        with suppress(RuntimeError), ThreadPoolExecutor(_READERS) as pool:
            return combined(*pool.map(piece, starts))
    return combined(*map(piece, starts))
