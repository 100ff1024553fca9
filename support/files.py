"""Reading files that may not be what they seem, and writing that is never left half done."""

import os
import re
from collections.abc import Generator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from secrets import token_hex
from typing import IO, Any, Self

import numpy as np

from lowerline.support.errors import ModelError
from lowerline.support.maps import mapped

_HEAD = 2048
_STAND_INS = {
    rb"version https://git-lfs": "a Git LFS pointer, not the data; fetch them with `git lfs pull`",
    rb"(<\?xml[^>]*>\s*|<!--.*?-->\s*)*+<(!doctype\s+)?(html|head|body|title|error)\b": (
        "a web page, not the data; download the raw file again"
    ),
}
_WORTH_MAPPING = 1 << 22
"""A map keeps its file open, and some models have a file for each of thousands of tensors."""


def refuse_stand_in(content: Path | bytes | memoryview, subject: str = "this") -> None:
    """Tell what a failed download leaves in place of a model, its weights or an input."""
    if isinstance(content, Path):
        if not content.is_file():
            return
        with content.open("rb") as file:
            content = file.read(_HEAD)
    head = bytes(content[:_HEAD]).removeprefix(b"\xef\xbb\xbf").lstrip()
    for pattern, what in _STAND_INS.items():
        if re.match(pattern, head, re.IGNORECASE | re.DOTALL):
            raise ModelError(f"{subject} is {what}")


def require_data(path: Path, subject: str) -> None:
    """Reading a device or a pipe might never end."""
    if not os.path.isfile(path):
        raise ModelError(f"{subject} is {'no regular file' if os.path.exists(path) else 'missing'}")
    refuse_stand_in(path, subject)


class WeightFiles:
    """The files that a model names. They must lie in its folder, wherever links lead."""

    def __init__(self, model: Path) -> None:
        self._folder, self._linked = model.parent.resolve(), model.resolve().parent
        self._named: dict[str, np.ndarray] = {}
        self._read: dict[Path, np.ndarray] = {}

    def read(self, name: str, subject: str) -> np.ndarray:
        """Its bytes."""
        if name not in self._named:
            if (path := self._find(name, subject)) not in self._read:
                require_data(path, subject)
                data = mapped(path)
                self._read[path] = data if data.size >= _WORTH_MAPPING else data.copy()
            self._named[name] = self._read[path]
        return self._named[name]

    def _find(self, name: str, subject: str) -> Path:
        if "\0" in name:
            raise ModelError(f"{subject} has no valid name")
        path = Path(os.path.realpath(self._folder / name))
        # At a loop of links, `realpath` gives up and leaves the links after it as they are.
        if Path(os.path.realpath(path)) != path or not self._may_read(Path(name), path):
            raise ModelError(f"{subject} lies outside the model's folder")
        return path

    def _may_read(self, name: Path, path: Path) -> bool:
        """A download cache links the model and its weights alike into one folder of blobs.

        Only a link leads there, and never to a folder above, such as the home where an archive was
        unpacked.
        """
        return path.is_relative_to(self._folder) or (
            path.is_relative_to(self._linked)
            and not (name.is_absolute() or ".." in name.parts)
            and not self._folder.is_relative_to(self._linked)
        )


class Drafts:
    """Files that take the places of their paths together, once all of them are complete."""

    def __init__(self) -> None:
        self._targets: dict[Path, Path] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, failure: object, *_: object) -> None:
        try:
            for draft, target in self._targets.items() if failure is None else ():
                os.replace(draft, target)
        finally:
            for draft in self._targets:
                with suppress(OSError):
                    draft.unlink()

    @contextmanager
    def open(self, path: str | Path, mode: str = "wb") -> Generator[IO[Any]]:
        """A file that exists keeps its permissions, and its owner if we may give files away."""
        opened = partial(open, mode=mode, encoding=None if "b" in mode else "utf-8")
        old = os.stat(path) if os.path.exists(path) else None
        try:
            if old and not os.path.isfile(path):  # a device or a pipe
                with opened(path) as file:
                    yield file
                return
            target = Path(os.path.realpath(path))
            self._targets[draft := target.with_name(f".{token_hex(8)}.tmp")] = target
            with opened(draft, opener=partial(os.open, mode=0o600 if old else 0o666)) as file:
                if old:
                    for owner in (-1, old.st_gid), (old.st_uid, -1):
                        with suppress(OSError):
                            os.chown(file.fileno(), *owner)
                    os.chmod(file.fileno(), old.st_mode & 0o777)
                yield file
        except OSError as error:
            error.filename = str(path)
            raise


@contextmanager
def replacing(path: str | Path, mode: str = "wb") -> Generator[IO[Any]]:
    """A file that takes the place of `path` once it is complete."""
    with Drafts() as drafts, drafts.open(path, mode) as file:
        yield file
