"""Background threads for work that releases the GIL: LLVM, hashing, file I/O and large copies."""

from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from typing import Any, Self, TypeVar

from lowerline.support.cores import available_cores

T = TypeVar("T")


class Workers:
    """A context whose threads end with it. They leave one core to the calling thread, which is on
    the critical path, and which joins in when it calls `drain`."""

    def __init__(self, most_threads: int | None = None) -> None:
        """`most_threads` includes the calling thread."""
        count = min(cores := available_cores(), most_threads or cores) - 1
        self._pool = ThreadPoolExecutor(count, "lowerline-worker") if count else None
        self._queue: deque[tuple[Callable[[], Any], Future[Any]]] = deque()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._queue.clear()
        if self._pool:
            try:
                self._pool.shutdown()
            except BaseException:  # a Ctrl-C; each thread has at most one job left
                self._pool.shutdown()
                raise

    def submit(self, job: Callable[..., T], *arguments: Any) -> Future[T]:
        """The result may not come until `drain` is called."""
        self._queue.append((partial(job, *arguments), future := Future[T]()))
        if self._pool:
            with suppress(RuntimeError):  # at a limit on threads, or once the main one has ended
                self._pool.submit(self.drain)
        return future

    def drain(self) -> None:
        """Run queued jobs on this thread until none is left. Others may still be running."""
        while True:
            try:
                job, future = self._queue.popleft()
            except IndexError:
                return
            try:
                future.set_result(job())
            except BaseException as error:
                future.set_exception(error)
                raise
