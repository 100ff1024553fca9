"""The forms of a model that can be hashed without importing it, and imported later."""

import os
import weakref
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from lowerline.digests import combined, digest, file_digest
from lowerline.support.errors import ModelError

_SELF_CONTAINED = (".circle", ".onnx", ".tflite")  # unless they turn out to have external data
_MOST_READ = 0x7FFF_F000  # bytes that the system reads at once


class Bytes:
    def __init__(self, data: bytes | memoryview) -> None:
        """If `data` is writable, the importer may keep and change it."""
        self.data, self.size = data, len(data)

    @cached_property
    def digest(self) -> str:
        return digest(self.data)


class File:
    """It stays open, so that it can still be read once it is deleted or replaced."""

    def __init__(self, path: Path) -> None:
        self._descriptor = os.open(path, os.O_RDONLY)
        self._path, self._status = path.absolute(), os.fstat(self._descriptor)
        weakref.finalize(self, _close, self._descriptor, self._status)
        self.size = self._status.st_size
        self._digest: str | None = None

    @property
    def digest(self) -> str:
        """Of the content when it was first hashed or read."""
        self._digest = self._digest or file_digest(self._descriptor, self.size)
        return self._digest

    def read(self, meanwhile: Callable[[], object]) -> Bytes:
        """Into fresh memory. If other threads do the reading, this one calls `meanwhile`."""
        with suppress(OSError):
            if _is_open(self._descriptor, self._status):
                data = np.empty(self.size, np.uint8).data  # numpy asks for huge pages
                found = file_digest(self._descriptor, self.size, into=data, meanwhile=meanwhile)
            else:
                found = digest(data := memoryview(self._path.read_bytes()))
            if self._digest in (None, found) and len(data) == self.size:
                self._digest = found
                return Bytes(data)
        raise ModelError("the file has changed since it was loaded; load it again")


def _is_open(descriptor: int, status: os.stat_result) -> bool:
    """A daemon closes all descriptors, and their numbers go to other files."""
    with suppress(OSError):
        return os.path.samestat(os.fstat(descriptor), status)
    return False


def _close(descriptor: int, status: os.stat_result) -> None:
    if _is_open(descriptor, status):
        os.close(descriptor)


def opened(source: object) -> Bytes | File | None:
    if isinstance(source, bytes):
        return Bytes(source)
    if isinstance(source, str | os.PathLike) and Path(source).suffix.lower() in _SELF_CONTAINED:
        with suppress(OSError):
            if (path := Path(source)).is_file() and path.stat().st_size <= _MOST_READ:
                return File(path)
    return None


@dataclass(frozen=True)
class Snapshot:
    """An imported model as plain data, which is what a pickle holds."""

    text: bytes
    """The IR, with a number in place of each large array."""
    arrays: list[np.ndarray]
    added: list[tuple[str, str]]
    """The domain and name of each op that has its meaning from `register_op`."""

    def __reduce__(self) -> tuple[Any, ...]:
        return Snapshot, (self.text, [*map(_flat, self.arrays)], self.added)

    @property
    def digest(self) -> str:
        flat = map(_flat, self.arrays)
        parts = (repr(x.tolist()).encode() if x.dtype == object else x for x in flat)
        return combined(repr(self.added), digest(self.text), *map(digest, parts))


def _flat(array: np.ndarray) -> np.ndarray:
    """Numbers as bytes, which numpy can pickle out of band whatever their type."""
    return array.ravel() if array.dtype == object else array.ravel().view(np.uint8)
