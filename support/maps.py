"""Files as arrays. Such an array changes with its file, and kills its reader if that shrinks."""

import mmap
import os
from contextlib import suppress
from pathlib import Path

import numpy as np

from lowerline.support.errors import ModelError


class Map(mmap.mmap):
    path: Path
    status: os.stat_result

    def require_unchanged(self) -> None:
        """A file that was deleted, or that another took the place of, stays as it was mapped."""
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
        memory = Map(file.fileno(), 0, access=mmap.ACCESS_READ)
    memory.path, memory.status = path.absolute(), status
    return np.frombuffer(memory, np.uint8)


def map_of(array: np.ndarray) -> Map | None:
    """The mapped file that an array is a view of, if any."""
    owner: object = array
    while owner is not None and not isinstance(owner, Map):
        owner = owner.obj if isinstance(owner, memoryview) else getattr(owner, "base", None)
    return owner
