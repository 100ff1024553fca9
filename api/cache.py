"""The compile cache: one file for each entry, private to its user and bounded in size.

An entry is a digest of the rest, the sizes of three parts, and those parts: JSON, machine code and
weights. A damaged entry is a miss, and so is any trouble with the folder: the cache is disposable.
"""

import json
import os
import struct
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache
from io import BytesIO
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
_PIECE, _CHUNK, _READERS = 8 << 20, 256 << 10, 4
_SUFFIX = ".lowerline"


def digest(*parts: Any) -> str:
    """Of bytes and other buffers, and of open files."""
    return blake3(b"".join(piece for part in parts for piece in _digests(part))).hexdigest()


def _digests(part: Any, start: int = 0, into: memoryview | None = None) -> list[bytes]:
    """One for each piece, so that threads can share the work. A file can be read `into` memory."""
    part = part.getvalue() if isinstance(part, BytesIO) else part
    is_file = hasattr(part, "fileno")
    size = os.fstat(part.fileno()).st_size - start if is_file else memoryview(part).nbytes

    def piece(first: int) -> bytes:
        hasher, spare = blake3(), memoryview(bytearray(min(size, _CHUNK) * (is_file and not into)))
        for at in range(first, min(first + _PIECE, size), _CHUNK):
            count = min(_CHUNK, size - at)
            if is_file:
                data = into[at : at + count] if into else spare[:count]
                data = data[: os.preadv(part.fileno(), [data], start + at)]
            else:
                data = memoryview(part)[at : at + count]
            hasher.update(data)
        return hasher.digest()

    if size <= _PIECE:
        return [piece(0)]
    with ThreadPoolExecutor(_READERS) as pool:
        return list(pool.map(piece, range(0, size, _PIECE)))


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
            pieces = _digests(file, _HEADER.size + len(text) + len(code), weights[: sizes[2]].data)
            if _checksum(text, code, pieces) == expected:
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
                    _HEADER.pack(
                        _checksum(text, code, _digests(data.data)),
                        len(text),
                        len(code),
                        data.nbytes,
                    )
                )
                file.writelines([text, code, data.data])
            _evict()


def _checksum(text: bytes, code: bytes, weights: list[bytes]) -> bytes:
    return bytes.fromhex(digest(text, code, b"".join(weights)))


def _evict() -> None:
    """Keep the entries that were used last."""
    entries = [(entry.stat(), entry) for entry in _folder().glob(f"*{_SUFFIX}")]
    total = 0
    for count, (status, entry) in enumerate(sorted(entries, key=lambda pair: -pair[0].st_mtime)):
        total += status.st_size
        if total > _MOST_BYTES or count >= _MOST_ENTRIES:
            entry.unlink(missing_ok=True)
