"""A one-line progress report for long work, on a terminal only."""

import shutil
import sys
import threading
import time
from typing import ClassVar, Self

QUIET_SECONDS = 1.0
_TICK_SECONDS = 0.25
_ERASE = "\r\033[K"
_BAR = 24


class Progress:
    """Shows the current step and the time so far; as a bar, if there is a `budget` of seconds.

    A thread keeps it going during a long step. One that starts while another is shown stays silent.
    """

    _shown: ClassVar["Progress | None"] = None

    def __init__(self, activity: str = "compiling", budget: float | None = None) -> None:
        self._start, self._activity, self._budget = time.monotonic(), activity, budget
        self._what = "starting"
        self._done = threading.Event()
        self._ticker: threading.Thread | None = None

    def __enter__(self) -> Self:
        if sys.stderr and sys.stderr.isatty() and not Progress._shown:
            Progress._shown, self._ticker = self, threading.Thread(target=self._tick, daemon=True)
            self._ticker.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._done.set()
        if self._ticker:
            Progress._shown = None
            self._ticker.join()

    def step(self, what: str) -> None:
        self._what = what

    def _line(self) -> str:
        seconds = time.monotonic() - self._start
        if self._budget is None:
            return f"{self._activity}: {self._what} ({seconds:.0f} s)"
        bar = "#" * round(_BAR * min(seconds / self._budget, 1))
        return f"{self._activity} [{bar:{_BAR}}] {seconds:.0f}/{self._budget:.0f} s: {self._what}"

    def _tick(self) -> None:
        if self._done.wait(QUIET_SECONDS):
            return
        while not self._done.is_set():
            line = self._line()[: shutil.get_terminal_size().columns - 1]
            print(_ERASE + line, end="", file=sys.stderr, flush=True)
            self._done.wait(_TICK_SECONDS)
        print(_ERASE, end="", file=sys.stderr, flush=True)
