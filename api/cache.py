"""The compile cache: one file for each entry, private to its user and bounded in size.

An entry is a digest of its name and content, the sizes of three parts, and those parts: JSON,
machine code and weights. A damaged entry is a miss, and so is any trouble with the folder: the
cache is disposable. Single kernels are entries too, with a suffix and limits of their own.
"""

import json
import os
import stat
import struct
import sys
import time
from collections.abc import Generator, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from functools import cache, partial
from pathlib import Path
from typing import IO, Any

import llvmlite
import numpy as np

from lowerline import dialects, importers, interp, lowering, native, support
from lowerline.digests import combined, digest, file_digest, written_digest
from lowerline.native.runtime import jit
from lowerline.support.target import find_target

_HEADER = struct.Struct("<64s3Q")
_MOST_BYTES, _MOST_ENTRIES = 8 << 30, 1000
_MOST_KERNEL_BYTES, _MOST_KERNELS = 128 << 20, 4000
_SUFFIX, _KERNEL, _TEMPORARY = ".lowerline", ".lowerline-kernel", ".lowerline-draft"
_ABANDONED_SECONDS = 3600  # after which its writer is taken to have been killed


@cache
def _environment() -> str:
    """Our own code, and all else that machine code depends on but the model."""
    packages = (dialects, importers, interp, lowering, native, support)
    files = [*_sources(os.path.dirname(__file__))]
    files += (x for package in packages for x in _sources(package.__path__[0], are_nested=True))
    versions = (llvmlite.__version__, np.__version__, sys.platform, find_target())
    return combined(repr(versions), digest(b"\0".join(map(_content, sorted(files)))))


def _sources(folder: str, are_nested: bool = False) -> Iterator[str]:
    for name in os.listdir(folder):
        if name.endswith(".py"):
            yield f"{folder}/{name}"
        elif are_nested and name.isidentifier() and name != "__pycache__":
            with suppress(NotADirectoryError):
                yield from _sources(f"{folder}/{name}", are_nested)


def _content(path: str) -> bytes:
    """Every warm start reads some hundreds of files, and `open` would double the time."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        return b"".join(iter(partial(os.read, descriptor, 1 << 16), b""))
    finally:
        os.close(descriptor)


def _name(key: str, suffix: str = _SUFFIX) -> str:
    return combined(_environment(), key) + suffix


def _checksum(name: str, text: bytes, code: bytes, weights_digest: str) -> bytes:
    return combined(name, digest(text), digest(code), weights_digest).encode()


def _is_private(descriptor: int) -> bool:
    """Code that someone else could have written must not run."""
    status = os.fstat(descriptor)
    return status.st_uid == os.geteuid() and not status.st_mode & 0o022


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


@contextmanager
def _folder(path: Path) -> Generator[int]:
    """A folder that only this user can write to. As a descriptor, it cannot be swapped."""
    with ExitStack() as stack:
        for folder, flags in ((path, 0), (path / f"user-{os.geteuid()}", os.O_NOFOLLOW)):
            folder.mkdir(0o700, parents=True, exist_ok=True)
            stack.callback(os.close, descriptor := os.open(folder, os.O_DIRECTORY | flags))
            if _is_private(descriptor):
                yield descriptor
                return
    raise PermissionError(path)


def _open(folder: int, name: str, mode: str) -> IO[bytes]:
    """Open without following a link or blocking on a pipe."""
    safe = os.O_NOFOLLOW | os.O_NONBLOCK
    return open(name, mode, opener=lambda x, flags: os.open(x, flags | safe, 0o600, dir_fd=folder))


def load(path: Path, key: str, suffix: str = _SUFFIX) -> tuple[Any, bytes, np.ndarray] | None:
    with (
        suppress(OSError, struct.error, MemoryError),
        _folder(path) as folder,
        _open(folder, name := _name(key, suffix), "rb") as file,
    ):
        status = os.fstat(descriptor := file.fileno())
        if not (stat.S_ISREG(status.st_mode) and _is_private(descriptor)):
            return None
        expected, *sizes = _HEADER.unpack(file.read(_HEADER.size))
        if _HEADER.size + sum(sizes) == status.st_size:
            text, code, weights = file.read(sizes[0]), file.read(sizes[1]), jit.aligned(sizes[2])
            found = file_digest(descriptor, sizes[2], file.tell(), weights.data)
            if _checksum(name, text, code, found) == expected:
                with suppress(OSError):
                    os.utime(descriptor)
                return json.loads(text), code, weights
    return None


def store(path: Path, key: str, description: Any, code: bytes = b"", weights: Any = b"") -> None:
    """Nothing is stored if `description` is not plain enough for JSON."""
    if len(weights) >= _MOST_BYTES:
        return
    with suppress(OSError, TypeError), _folder(path) as folder:
        try:
            _write(folder, _name(key), json.dumps(description).encode(), code, weights)
        finally:
            _evict(folder, _SUFFIX, _MOST_BYTES, _MOST_ENTRIES)


class KernelCache:
    """The object files of single functions, which models and their variants share."""

    def __init__(self, path: Path) -> None:
        self.path = path

    def load(self, key: str) -> bytes | None:
        return found[1] if (found := load(self.path, key, _KERNEL)) else None

    def store(self, codes: Mapping[str, bytes]) -> None:
        with suppress(OSError), _folder(self.path) as folder:
            try:
                for key, code in codes.items():
                    _write(folder, _name(key, _KERNEL), b"null", code, b"")
            finally:
                _evict(folder, _KERNEL, _MOST_KERNEL_BYTES, _MOST_KERNELS)


def _write(folder: int, name: str, text: bytes, code: bytes, weights: Any) -> None:
    temporary, start = os.urandom(8).hex() + _TEMPORARY, _HEADER.size + len(text) + len(code)
    try:
        with _open(folder, temporary, "xb") as file:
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
