"""Writes files atomically: under a temporary name, which is renamed once they are complete."""

import os
from collections.abc import Generator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from secrets import token_hex
from typing import IO, Any, Self


class AtomicFiles:
    """Several files, which replace their paths only if all of them are written without an error."""

    def __init__(self) -> None:
        self._targets: dict[Path, Path] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, failure: object, *_: object) -> None:
        try:
            for temporary, target in self._targets.items() if failure is None else ():
                os.replace(temporary, target)
        finally:
            for temporary in self._targets:
                with suppress(OSError):
                    temporary.unlink()

    @contextmanager
    def open(self, path: str | Path, mode: str = "wb") -> Generator[IO[Any]]:
        """An existing file keeps its permissions, and its owner if this process may set that."""
        opened = partial(open, mode=mode, encoding=None if "b" in mode else "utf-8")
        old = os.stat(path) if os.path.exists(path) else None
        try:
            if old and not os.path.isfile(path):  # a device or a pipe
                with opened(path) as file:
                    yield file
                return
            target = Path(os.path.realpath(path))
            self._targets[temporary := target.with_name(f".{token_hex(8)}.tmp")] = target
            with opened(temporary, opener=partial(os.open, mode=0o600 if old else 0o666)) as file:
                if old and hasattr(os, "chown"):  # Windows has neither owners nor modes
                    for owner in (-1, old.st_gid), (old.st_uid, -1):
                        with suppress(OSError):
                            os.chown(file.fileno(), *owner)
                    os.chmod(file.fileno(), old.st_mode & 0o777)
                yield file
        except OSError as error:
            error.filename = str(path)
            raise


@contextmanager
def atomic_open(path: str | Path, mode: str = "wb") -> Generator[IO[Any]]:
    """A single file, which replaces `path` once it is complete."""
    with AtomicFiles() as files, files.open(path, mode) as file:
        yield file
