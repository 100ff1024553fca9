"""The forms of a model that can be hashed without importing it, and imported later."""

import os
import stat
import weakref
from collections.abc import Callable, Generator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from lowerline.digests import combined, digest, file_digest
from lowerline.importers import READERS, SAVED_MODELS
from lowerline.support import plugins
from lowerline.support.errors import Error, ModelError
from lowerline.support.files import recording_weight_files

_SELF_CONTAINED = (".circle", ".onnx", ".tflite")  # unless they turn out to have external data
_MOST_READ = 0x7FFF_F000  # bytes that the system reads at once

_Model = TypeVar("_Model")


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
        self._descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)  # it might be a pipe
        self.path, self._status = path, os.fstat(self._descriptor)
        weakref.finalize(self, _close, self._descriptor, self._status)
        self.size = self._status.st_size
        self._digest: str | None = None
        if not stat.S_ISREG(self._status.st_mode):
            raise OSError(f"{path} is no regular file")

    @property
    def digest(self) -> str:
        """Of the content when it was first hashed or read."""
        self._digest = self._digest or file_digest(self._descriptor, self.size)
        return self._digest

    def is_in_place(self) -> bool:
        """Whether its path still leads to it, or is all that is left of it."""
        with suppress(OSError):
            if os.path.samestat(self.path.stat(), self._status):
                return True
        return not _is_open(self._descriptor, self._status)

    def read(self, meanwhile: Callable[[], object] | None = None) -> memoryview:
        """Into fresh memory. If other threads do the reading, this one calls `meanwhile`."""
        with suppress(OSError):
            if _is_open(self._descriptor, self._status):
                data = np.empty(self.size, np.uint8).data  # numpy asks for huge pages
                found = file_digest(self._descriptor, self.size, into=data, meanwhile=meanwhile)
            else:
                found = digest(data := memoryview(self.path.read_bytes()))
            if self._digest in (None, found) and len(data) == self.size:
                self._digest = found
                return data
        raise _changed()


def _changed() -> ModelError:
    return ModelError("the file has changed since it was loaded; load it again")


class Files:
    """A model's main file, and the files of weights that it names."""

    def __init__(self, given: Path, main: Path) -> None:
        self._given, self._path, self.main = given, given.absolute(), File(main.absolute())
        self.size = self.main.size
        self.weights: dict[str, str] | None = None
        """The digest of each by its name, once the names are known."""
        self._open: dict[str, File] = {}

    @property
    def main_digest(self) -> str:
        """With what else the reader goes by. The errors of IR from a file name that file."""
        path = self.main.path
        kind = path.name if path.name in SAVED_MODELS else path.suffix.lower()
        return combined(self.main.digest, str(path) if kind == ".mlir" else kind)

    @property
    def digest(self) -> str:
        assert self.weights is not None
        return combined(self.main_digest, repr(sorted(self.weights.items())))

    def is_public(self) -> bool:
        """Whether every user can read all of it."""
        files = [self.main.path, *(self.main.path.parent / name for name in self.weights or ())]
        with suppress(OSError):
            places = [x.resolve() for x in files]
            folders = {folder for x in places for folder in x.parents}
            are_readable = all(x.stat().st_mode & stat.S_IROTH for x in places)
            return are_readable and all(x.stat().st_mode & stat.S_IXOTH for x in folders)
        return False

    def open_weights(self, names: Sequence[str]) -> None:
        """Those that an earlier import of the same main file has read."""
        self._open = {name: File(self.main.path.parent / name) for name in names}
        self.weights = {name: file.digest for name, file in self._open.items()}

    def forget_weights(self) -> None:
        self._open, self.weights = {}, None

    def imported(
        self, read: Callable[[Bytes | Path], _Model], warm_up: Callable[[], object]
    ) -> _Model:
        """What `read` makes of just the content that the digest is of."""
        is_alone = self.main.path.suffix.lower() in _SELF_CONTAINED and not self.weights
        if is_alone and self.size <= _MOST_READ:
            data = Bytes(self.main.read(warm_up))
            with suppress(Error):  # retry by path, which finds external data and names the file
                model, self.weights = read(data), {}
                return model
            del data
        before = self.main.digest
        with self._restored() as path, recording_weight_files() as files:
            model = read(path)
            after = File(path / self.main.path.name if path.is_dir() else path).digest
        weights = {name: digest(x) for name, x in files.items()}
        if after != before or self.weights not in (None, weights):
            raise _changed()
        self.weights = weights
        return model

    @contextmanager
    def _restored(self) -> Generator[Path]:
        """Its path; or that of a copy, if a file has been deleted or replaced since."""
        files = {self.main.path.name: self.main, **self._open}
        if all(file.is_in_place() for file in files.values()):
            yield self._given if self._given.absolute() == self._path else self._path
            return
        from tempfile import TemporaryDirectory

        with TemporaryDirectory(ignore_cleanup_errors=True) as folder:
            for name, file in files.items():
                if not (copy := Path(folder, name).resolve()).is_relative_to(
                    Path(folder).resolve()
                ):
                    raise _changed()
                copy.parent.mkdir(parents=True, exist_ok=True)
                copy.write_bytes(file.read())
            yield Path(folder, self.main.path.name if self._path == self.main.path else "")


def _is_open(descriptor: int, status: os.stat_result) -> bool:
    """A daemon closes all descriptors, and their numbers go to other files."""
    with suppress(OSError):
        return os.path.samestat(os.fstat(descriptor), status)
    return False


def _close(descriptor: int, status: os.stat_result) -> None:
    if _is_open(descriptor, status):
        os.close(descriptor)


def opened(source: object) -> Bytes | Files | None:
    """None for what a plug-in's frontend reads, which may read anything else too."""
    if isinstance(source, bytes):
        return Bytes(source)
    if isinstance(source, str | os.PathLike):
        with suppress(OSError, ValueError):
            path = Path(source)
            inside = (x for name in SAVED_MODELS if (x := path / name).exists())
            main = next(inside, path) if path.is_dir() else path
            if main.suffix.lower() in READERS or not plugins.provided("all_frontends"):
                return Files(path, main) if main.is_file() else None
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

    @cached_property
    def digest(self) -> str:
        flat = map(_flat, self.arrays)
        parts = (repr(x.tolist()).encode() if x.dtype == object else x for x in flat)
        return combined(repr(self.added), digest(self.text), *map(digest, parts))


def _flat(array: np.ndarray) -> np.ndarray:
    """Numbers as bytes, which numpy can pickle out of band whatever their type."""
    return array.ravel() if array.dtype == object else array.ravel().view(np.uint8)
