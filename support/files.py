"""Writing files so that a failure leaves the old one as it was."""

import os
from collections.abc import Generator
from contextlib import contextmanager
from pathlib import Path
from secrets import token_hex
from typing import IO, Any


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
