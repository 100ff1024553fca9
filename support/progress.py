"""A one-line progress report for long compiles, on a terminal only."""

import sys
import time
from typing import Self

_QUIET_SECONDS = 1.0


class Progress:
    def __init__(self) -> None:
        self._start = time.monotonic()
        self._shown = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._shown:
            print("\r\033[K", end="", file=sys.stderr, flush=True)

    def step(self, what: str) -> None:
        elapsed = time.monotonic() - self._start
        if elapsed >= _QUIET_SECONDS and sys.stderr and sys.stderr.isatty():
            self._shown = True
            print(f"\r\033[Kcompiling: {what} ({elapsed:.0f} s)", end="", file=sys.stderr)
