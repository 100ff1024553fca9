"""Reading files that may not be what they seem, and writing that is never left half done."""

import os
import re
from collections.abc import Generator
from contextlib import contextmanager
from pathlib import Path
from secrets import token_hex
from typing import IO, Any

import numpy as np

from lowerline.support.errors import ModelError

_HEAD = 512
_STAND_INS = {
    rb"version https://git-lfs": "a Git LFS pointer, not the data; fetch them with `git lfs pull`",
    rb"(<\?xml[^>]*>\s*)?<(!doctype\s+)?html\b": (
        "a web page, not a model; download the raw file again"
    ),
}


def refuse_stand_in(content: Path | bytes, subject: str = "this") -> None:
    """Tell what a failed download leaves in place of a model or its weights."""
    if isinstance(content, Path):
        if not content.is_file():
            return
        with content.open("rb") as file:
            content = file.read(_HEAD)
    head = content[:_HEAD].removeprefix(b"\xef\xbb\xbf").lstrip()
    for pattern, what in _STAND_INS.items():
        if re.match(pattern, head, re.IGNORECASE):
            raise ModelError(f"{subject} is {what}")


def mapped_beside(model: Path, name: str, subject: str) -> np.ndarray:
    """The bytes of a file of weights that a model names. It must lie in the model's folder."""
    path = (model.parent / name).resolve()
    # A download cache links the model and its weights alike into one folder of blobs.
    if not any(map(path.is_relative_to, (model.parent.resolve(), model.resolve().parent))):
        raise ModelError(f"{subject} lies outside the model's folder")
    if not path.is_file():
        raise ModelError(f"{subject} is missing")
    refuse_stand_in(path, subject)
    return np.asarray(np.memmap(path, np.uint8, "r") if path.stat().st_size else [], np.uint8)


@contextmanager
def replacing(path: str | Path, mode: str = "wb") -> Generator[IO[Any]]:
    """A file that takes the place of `path` once it is complete."""
    target, encoding = Path(path).resolve(), None if "b" in mode else "utf-8"
    if target.exists() and not target.is_file():  # a device or a pipe
        with open(path, mode, encoding=encoding) as file:
            yield file
        return
    draft = target.with_name(f".{token_hex(8)}.tmp")
    try:
        with open(draft, mode, encoding=encoding) as file:
            yield file
        os.replace(draft, target)
    except OSError as error:
        error.filename = str(path)
        raise
    finally:
        draft.unlink(missing_ok=True)
