"""The compile cache: one file for each entry, bounded in size.

An entry is a digest of its name and content, the sizes of three parts, and those parts: JSON,
machine code and weights. A damaged entry is a miss, and so is any trouble with the folder: the
cache is disposable. Single kernels are entries too, with a suffix and limits of their own.

Entries are private to their user, unless they are stored as public. Only a user's own are read,
and those of root.
"""

import errno
import json
import logging
import os
import stat
import struct
import sys
import time
from collections.abc import Generator, Mapping
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import IO, Any

import llvmlite
import numpy as np

from lowerline import dialects, importers, interp, lowering, native, support
from lowerline.digests import combined, digest, file_digest, written_digest
from lowerline.native.runtime import jit
from lowerline.support.fingerprints import digest_of_sources, sources_in
from lowerline.support.strings import string_array
from lowerline.support.target import find_target

_HEADER = struct.Struct("<64s3Q")
_MOST_BYTES, _MOST_ENTRIES = 8 << 30, 1000
_MOST_KERNEL_BYTES, _MOST_KERNELS = 128 << 20, 4000
_SUFFIX, _KERNEL, _TEMPORARY = ".lowerline", ".lowerline-kernel", ".lowerline-draft"
_ABANDONED_SECONDS = 3600  # after which its writer is taken to have been killed
_ROOT = 0
DAMAGED = "has a damaged entry"

Entry = tuple[Any, bytes, np.ndarray]

log = logging.getLogger("lowerline")


@cache
def _environment() -> str:
    """Our own code, and all else that machine code depends on but the model and the CPU."""
    packages = (dialects, importers, interp, lowering, native, support)
    files = [*sources_in(os.path.dirname(__file__), are_nested=False)]
    files += (x for package in packages for x in sources_in(package.__path__[0]))
    versions = llvmlite.__version__, np.__version__, sys.version, find_target().triple
    return combined(repr(versions), digest_of_sources(sorted(files)))


@cache
def _warn(path: Path, trouble: str) -> None:
    """Once in a process."""
    log.warning("lowerline's compile cache in %s %s", path, trouble)


def _name(key: str, suffix: str = _SUFFIX) -> str:
    return combined(_environment(), key) + suffix


def _checksum(name: str, text: bytes, code: bytes, weights_digest: str) -> bytes:
    return combined(name, digest(text), digest(code), weights_digest).encode()


def _is_trusted(status: os.stat_result, *others: int) -> bool:
    """Code that someone else could have written must not run."""
    return status.st_uid in (os.geteuid(), *others) and not status.st_mode & 0o022


def location(choice: bool | str) -> Path | None:
    """The folder that a session has chosen; for True the default one, if there is any."""
    if isinstance(choice, str):
        return _expanded(choice)
    if not choice:
        return None
    if (named := os.environ.get("LOWERLINE_CACHE_DIR")) is not None:
        return _expanded(named) if named else None
    base = os.environ.get("XDG_CACHE_HOME", "")  # which by its specification must be absolute
    return _expanded(f"{base if os.path.isabs(base) else '~/.cache'}/lowerline")


def _expanded(path: str) -> Path | None:
    """None if it is in a home folder that does not exist."""
    user, _, rest = path.partition("/")
    if not user.startswith("~"):
        return Path(path)
    home = os.environ.get("HOME") if user == "~" else None
    home = os.path.expanduser(user) if home is None else home
    return Path(home, rest.lstrip("/")) if os.path.isabs(home) and os.path.isdir(home) else None


def _places(path: Path) -> list[tuple[Path, int]]:
    """The folder, and the one for this user in case others can write to that; with open flags."""
    return [(path, os.O_DIRECTORY), (path / f"user-{os.geteuid()}", os.O_DIRECTORY | os.O_NOFOLLOW)]


@contextmanager
def _opened(path: Path, flags: int) -> Generator[int]:
    """As a descriptor, a folder cannot be swapped."""
    descriptor = os.open(path, flags)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


@contextmanager
def _own_folder(path: Path, is_public: bool = False) -> Generator[int]:
    """One that only this user can write to."""
    for folder, flags in _places(path):
        folder.mkdir(0o755 if is_public else 0o700, parents=True, exist_ok=True)
        with _opened(folder, flags) as descriptor:
            if _is_trusted(os.fstat(descriptor)):
                yield descriptor
                return
    raise PermissionError(errno.EACCES, "others can write to it")


def is_read_only(path: Path) -> bool:
    return os.path.isdir(path) and not any(os.access(x, os.W_OK) for x, _ in _places(path))


def _open(folder: int, name: str, mode: str, permissions: int = 0o600) -> IO[bytes]:
    """Open without following a link or blocking on a pipe."""
    safe = os.O_NOFOLLOW | os.O_NONBLOCK

    def opener(name: str, flags: int) -> int:
        return os.open(name, flags | safe, permissions, dir_fd=folder)

    return open(name, mode, opener=opener)


def _to_json(value: Any) -> Any:
    """Host ops have strings among their keywords, such as a table's vocabulary."""
    if isinstance(value, bytes):
        return {"ll.bytes": value.hex()}
    if isinstance(value, np.ndarray) and value.dtype == object:
        return {"ll.strings": [value.ravel().tolist(), value.shape]}
    raise TypeError(type(value))


def _from_json(fields: dict[str, Any]) -> Any:
    if "ll.bytes" in fields:
        return bytes.fromhex(fields["ll.bytes"])
    return string_array(*fields["ll.strings"]) if "ll.strings" in fields else fields


def load(path: Path, key: str, suffix: str = _SUFFIX) -> Entry | None:
    name, trouble = _name(key, suffix), None
    for place in _places(path):
        try:
            with _opened(*place) as folder, _open(folder, name, "rb") as file:
                if not all(_is_trusted(os.fstat(x), _ROOT) for x in (folder, file.fileno())):
                    trouble = "is not used, since a user other than you and root can write to it"
                elif entry := _read(file, name):
                    return entry
                else:
                    trouble = DAMAGED
        except (FileNotFoundError, NotADirectoryError):
            continue
        except (OSError, MemoryError) as error:
            trouble = f"cannot be read: {getattr(error, 'strerror', 'out of memory')}"
    if trouble:
        _warn(path, trouble)
    return None


def _read(file: IO[bytes], name: str) -> Entry | None:
    status = os.fstat(descriptor := file.fileno())
    if not stat.S_ISREG(status.st_mode) or status.st_size < _HEADER.size:
        return None
    expected, *sizes = _HEADER.unpack(file.read(_HEADER.size).ljust(_HEADER.size))
    if _HEADER.size + sum(sizes) != status.st_size:
        return None
    text, code, weights = file.read(sizes[0]), file.read(sizes[1]), jit.aligned(sizes[2])
    found = file_digest(descriptor, sizes[2], file.tell(), weights.data)
    if _checksum(name, text, code, found) != expected:
        return None
    with suppress(OSError):
        os.utime(descriptor)
    return json.loads(text, object_hook=_from_json), code, weights


def store(
    path: Path,
    key: str,
    description: Any,
    code: bytes = b"",
    weights: Any = b"",
    is_public: bool = False,
) -> None:
    """What root stores as public, others may read if the umask allows."""
    if len(weights) >= _MOST_BYTES:
        return _warn(path, f"takes no weights of {_MOST_BYTES >> 30} GB or more")
    is_public &= os.geteuid() == _ROOT
    with _reporting(path), _own_folder(path, is_public) as folder:
        try:
            text = json.dumps(description, default=_to_json).encode()
            _write(folder, _name(key), text, code, weights, is_public)
        finally:
            _evict(folder, _SUFFIX, _MOST_BYTES, _MOST_ENTRIES)


@contextmanager
def _reporting(path: Path) -> Generator[None]:
    try:
        yield
    except OSError as error:
        _warn(
            path, f"cannot be written to, so each start compiles again: {error.strerror or error}"
        )
    except TypeError:  # JSON's
        _warn(path, "cannot hold the arguments of an op that runs in Python")


class KernelCache:
    """The object files of single functions, which models and their variants share."""

    def __init__(self, path: Path, is_public: bool = False) -> None:
        self.path, self._is_public = path, is_public and os.geteuid() == _ROOT

    def load(self, key: str) -> bytes | None:
        return found[1] if (found := load(self.path, key, _KERNEL)) else None

    def store(self, codes: Mapping[str, bytes]) -> None:
        with _reporting(self.path), _own_folder(self.path, self._is_public) as folder:
            try:
                for key, code in codes.items():
                    _write(folder, _name(key, _KERNEL), b"null", code, b"", self._is_public)
            finally:
                _evict(folder, _KERNEL, _MOST_KERNEL_BYTES, _MOST_KERNELS)


def _write(folder: int, name: str, text: bytes, code: bytes, weights: Any, is_public: bool) -> None:
    temporary, start = os.urandom(8).hex() + _TEMPORARY, _HEADER.size + len(text) + len(code)
    try:
        with _open(folder, temporary, "xb", 0o644 if is_public else 0o600) as file:
            with suppress(OSError):  # ext4 then writes twice as fast
                os.posix_fallocate(file.fileno(), start, len(weights))
            checksum = _checksum(name, text, code, written_digest(file.fileno(), start, weights))
            header = _HEADER.pack(checksum, len(text), len(code), len(weights))
            file.writelines([header, text, code])
        os.replace(temporary, name, src_dir_fd=folder, dst_dir_fd=folder)
    finally:
        _remove(folder, temporary)


def _remove(folder: int, name: str) -> None:
    with suppress(OSError):  # another process may have been quicker
        os.unlink(name, dir_fd=folder)


def _evict(folder: int, suffix: str, most_bytes: int, most_entries: int) -> None:
    """Keep the entries that were used last, and no abandoned temporary file."""
    entries, total = [], 0
    for name in (x for x in os.listdir(folder) if x.endswith((suffix, _TEMPORARY))):
        with suppress(OSError):
            status = os.lstat(name, dir_fd=folder)
            if name.endswith(suffix):
                entries.append((status.st_mtime, status.st_size, name))
            elif status.st_mtime < time.time() - _ABANDONED_SECONDS:
                _remove(folder, name)
    for count, (_, size, name) in enumerate(sorted(entries, reverse=True)):
        total += size
        if total > most_bytes or count >= most_entries:
            _remove(folder, name)
