"""The compile cache: one file for each entry, private to its user and bounded in size.

An entry is a digest of the rest, the sizes of three parts, and those parts: JSON, machine code and
weights. A damaged entry is a miss, and so is any trouble with the folder: the cache is disposable.
"""

import json
import os
import struct
import sys
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import IO, Any

import llvmlite
import numpy as np
from blake3 import blake3

import lowerline
from lowerline import dialects, importers, interp, lowering, native, support
from lowerline.native import jit
from lowerline.support.files import replacing

_HEADER = struct.Struct("<32s3Q")
_MOST_BYTES, _MOST_ENTRIES = 8 << 30, 1000
_SUFFIX = ".lowerline"


def digest(*parts: Any) -> str:
    """Of bytes, contiguous arrays and open files."""
    hasher = blake3()
    for part in parts:
        if hasattr(part, "readinto"):
            chunk = memoryview(bytearray(1 << 18))
            while count := part.readinto(chunk):
                hasher.update(chunk[:count])
        else:
            hasher.update(part)
    return hasher.hexdigest()


@cache
def _environment() -> str:
    """Our own code, and all else that machine code depends on but the model."""
    packages = (dialects, importers, interp, lowering, native, support)
    files = [file for x in packages for file in sorted(Path(x.__path__[0]).rglob("*.py"))]
    files += sorted(Path(lowerline.__path__[0]).glob("*.py"))
    versions = (llvmlite.__version__, np.__version__, sys.platform, jit.cpu_description())
    return digest(repr(versions).encode(), *(file.read_bytes() for file in files))


def _folder() -> Path:
    home = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"))
    return Path(os.environ.get("LOWERLINE_CACHE_DIR") or home / "lowerline")


def _path(key: str) -> Path:
    return _folder() / (digest(f"{_environment()} {key}".encode()) + _SUFFIX)


def _is_private(file: IO[bytes]) -> bool:
    """Code that someone else could have written must not run."""
    status = os.fstat(file.fileno())
    return status.st_uid == os.geteuid() and not status.st_mode & 0o022


def load(key: str) -> tuple[Any, bytes, np.ndarray] | None:
    with suppress(OSError, struct.error), _path(key).open("rb") as file:
        expected, *sizes = _HEADER.unpack(file.read(_HEADER.size))
        if _is_private(file) and _HEADER.size + sum(sizes) == os.fstat(file.fileno()).st_size:
            text, code, weights = file.read(sizes[0]), file.read(sizes[1]), jit.aligned(sizes[2])
            file.readinto(weights[: sizes[2]].data)
            if _checksum(text, code, weights[: sizes[2]]) == expected:
                with suppress(OSError):
                    os.utime(file.fileno())
                return json.loads(text), code, weights
    return None


def store(key: str, description: Any, code: bytes = b"", weights: np.ndarray | None = None) -> None:
    """Nothing is stored if `description` is not plain enough for JSON."""
    with suppress(OSError, TypeError):
        text, data = (
            json.dumps(description).encode(),
            np.empty(0, "u1") if weights is None else weights,
        )
        if data.nbytes < _MOST_BYTES:
            _folder().mkdir(0o700, parents=True, exist_ok=True)
            with replacing(_path(key)) as file:
                os.fchmod(file.fileno(), 0o600)
                file.write(
                    _HEADER.pack(_checksum(text, code, data), len(text), len(code), data.nbytes)
                )
                file.writelines([text, code, data.data])
            _evict()


def _checksum(text: bytes, code: bytes, weights: np.ndarray) -> bytes:
    return bytes.fromhex(digest(repr((len(text), len(code))).encode(), text, code, weights.data))


def _evict() -> None:
    """Keep the entries that were used last."""
    entries = [(entry.stat(), entry) for entry in _folder().glob(f"*{_SUFFIX}")]
    total = 0
    for count, (status, entry) in enumerate(sorted(entries, key=lambda pair: -pair[0].st_mtime)):
        total += status.st_size
        if total > _MOST_BYTES or count >= _MOST_ENTRIES:
            entry.unlink(missing_ok=True)
