"""The threads behind `run_async`, which last only while there is work."""

import logging
import threading
from collections import deque
from collections.abc import Callable
from typing import Any

from lowerline.support import forks
from lowerline.support.cores import available_cores
from lowerline.support.errors import InputError

_SPARE_THREADS = 4  # for callbacks that wait


class _Backlog:
    def __init__(self) -> None:
        self.after_fork()
        forks.watch(self)

    def after_fork(self) -> None:
        """The parent's jobs stay the parent's."""
        self._jobs: deque[Callable[[], object]] = deque()
        self._threads, self._lock = 0, threading.Lock()

    def submit(self, job: Callable[[], object]) -> None:
        with self._lock:
            if self._threads < available_cores() + _SPARE_THREADS:
                threading.Thread(target=self._work, name="lowerline run_async").start()
                self._threads += 1
            self._jobs.append(job)

    def _work(self) -> None:
        while True:
            with self._lock:
                if not self._jobs:
                    self._threads -= 1
                    return
                job = self._jobs.popleft()
            try:
                job()
            except BaseException:  # even `sys.exit` must not strand the other jobs
                logging.getLogger("lowerline").exception("the callback of run_async failed")


_BACKLOG = _Backlog()


def submit(
    run: Callable[[], list[Any]], callback: Callable[[list[Any], Any, str], object], data: Any
) -> None:
    def job() -> None:
        try:
            results, message = run(), ""
        except Exception as error:
            results, message = [], str(error) or repr(error)
        callback(results, data, message)

    if not callable(callback):
        raise InputError(f"the callback must be a function, not {callback!r}")
    _BACKLOG.submit(job)
