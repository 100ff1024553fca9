"""Memory-mapped files as arrays. If the file changes so does the array; if it shrinks, SIGBUS."""

import mmap
import os
from contextlib import suppress
from pathlib import Path

import numpy as np

from lowerline.support.errors import ModelError


class MappedFile(mmap.mmap):
    path: Path
    status: os.stat_result

    def require_unchanged(self) -> None:
        """Deleting or replacing the file is harmless: the mapping keeps the old one."""
        has_changed = self.size() != len(self)
        with suppress(OSError):
            if os.path.samestat(now := self.path.stat(), self.status):
                has_changed |= now.st_mtime_ns != self.status.st_mtime_ns
        if has_changed:
            raise ModelError(f"{self.path.name} has changed since it was loaded; load it again")


def mapped(path: Path) -> np.ndarray:
    """The bytes of a file."""
    with path.open("rb") as file:
        if not (status := os.fstat(file.fileno())).st_size:
            return np.empty(0, np.uint8)
        memory = MappedFile(file.fileno(), 0, access=mmap.ACCESS_READ)
    memory.path, memory.status = path.absolute(), status
    return np.frombuffer(memory, np.uint8)


def mapped_file_of(array: np.ndarray) -> MappedFile | None:
    """The mapped file that an array is a view of, if any."""
    owner: object = array
    while owner is not None and not isinstance(owner, MappedFile):
        owner = owner.obj if isinstance(owner, memoryview) else getattr(owner, "base", None)
    return owner
