"""Reads the files of a model, which may be missing, special, or the leftovers of a download."""

import os
import re
from collections.abc import Generator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path

import numpy as np

from lowerline.support.errors import InputError, ModelError
from lowerline.support.mapped_files import mapped

_HEAD = 2048
_PLACEHOLDERS = {
    rb"version https://git-lfs": "a Git LFS pointer, not the data; fetch them with `git lfs pull`",
    rb"(<\?xml[^>]*>\s*|<!--.*?-->\s*)*+<(!doctype\s+)?(html|head|body|title|error)\b": (
        "a web page, not the data; download the raw file again"
    ),
}
_WORTH_MAPPING = 1 << 22
"""Smaller files are copied: a mapping keeps its file open, and a model may have thousands."""


def refuse_placeholder(content: Path | bytes | memoryview, subject: str = "this") -> None:
    """Recognize what a failed download leaves in place of a model, its weights or an input."""
    if isinstance(content, Path):
        if not content.is_file():
            return
        with content.open("rb") as file:
            content = file.read(_HEAD)
    head = bytes(content[:_HEAD]).removeprefix(b"\xef\xbb\xbf").lstrip()
    for pattern, what in _PLACEHOLDERS.items():
        if re.match(pattern, head, re.IGNORECASE | re.DOTALL):
            raise ModelError(f"{subject} is {what}")


def require_regular_file(path: Path, subject: str) -> None:
    """Reading a device or a pipe might never end."""
    if not os.path.isfile(path):
        raise ModelError(f"{subject} is {'no regular file' if os.path.exists(path) else 'missing'}")
    refuse_placeholder(path, subject)


def schedules_text(path: str | os.PathLike[str] | None) -> str:
    """Of a file that `opt-tool --tune` wrote; without a file, it is empty."""
    if path is None:
        return ""
    subject = f'the file of schedules "{os.fspath(path)}"'
    try:
        require_regular_file(Path(path), subject)
        text = Path(path).read_text("utf-8-sig")
    except (ModelError, OSError) as error:
        raise InputError(str(error)) from error
    except UnicodeDecodeError as error:
        raise InputError(f"{subject} is not UTF-8 text") from error
    if not text:
        raise InputError(f"{subject} is empty")
    return text


_recorded: ContextVar[dict[str, np.ndarray] | None] = ContextVar("weight files", default=None)


@contextmanager
def recording_weight_files() -> Generator[dict[str, np.ndarray]]:
    """The bytes of each that an importer reads meanwhile, by its name in the model's folder."""
    token = _recorded.set(files := {})
    try:
        yield files
    finally:
        _recorded.reset(token)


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
                require_regular_file(path, subject)
                data = mapped(path)
                self._read[path] = data if data.size >= _WORTH_MAPPING else data.copy()
            self._named[name] = self._read[path]
            if (recorded := _recorded.get()) is not None:
                recorded[name] = self._read[path]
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
