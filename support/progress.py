"""A one-line progress report for long compiles, on a terminal only."""

import sys
import threading
import time
from typing import Self

QUIET_SECONDS = 1.0
_TICK_SECONDS = 0.25
_ERASE = "\r\033[K"


class Progress:
    """Shows the current step and the time so far. A thread keeps it going during a long step."""

    def __init__(self) -> None:
        self._start = time.monotonic()
        self._what = "starting"
        self._done = threading.Event()
        self._ticker: threading.Thread | None = None

    def __enter__(self) -> Self:
        if sys.stderr and sys.stderr.isatty():
            self._ticker = threading.Thread(target=self._tick, daemon=True)
            self._ticker.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._done.set()
        if self._ticker:
            self._ticker.join()

    def step(self, what: str) -> None:
        self._what = what

    def _tick(self) -> None:
        if self._done.wait(QUIET_SECONDS):
            return
        while not self._done.is_set():
            line = f"{_ERASE}compiling: {self._what} ({time.monotonic() - self._start:.0f} s)"
            print(line, end="", file=sys.stderr, flush=True)
            self._done.wait(_TICK_SECONDS)
        print(_ERASE, end="", file=sys.stderr, flush=True)
