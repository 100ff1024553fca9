"""`enable_profiling`: a trace of a session's runs, with the events that ONNX Runtime writes."""

import json
import os
import threading
import time
import weakref
from collections.abc import Generator, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from datetime import datetime
from itertools import count
from typing import Any

from lowerline.ort.options import CPU
from lowerline.support.errors import InputError
from lowerline.timings import Event, TimedRun, clock, recording, span

_MOST_EVENTS = 1_000_000

_Record = tuple[str, int, int, int, list[TimedRun]]
"""What the session did, in which thread, its start and end, and the timed code that it ran."""


class Profiler:
    """The file is written at `end`, or else when the profiler is collected or the process exits."""

    def __init__(self, prefix: str, is_on: bool) -> None:
        self.start_time_ns, self._prefix = time.time_ns() if is_on else 0, prefix
        self._records: list[_Record] = []
        self._room, self._end = _MOST_EVENTS, None
        if is_on:
            stem = f"{os.fspath(prefix)}_{datetime.now():%Y-%m-%d_%H-%M-%S_%f}"[:-3]
            arguments = stem, os.getcwd(), os.getpid(), clock(), self._records
            self._end = weakref.finalize(self, _write_if_used, *arguments)

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy has a trace of its own."""
        return Profiler, (self._prefix, self._end is not None)

    def watching(self, name: str) -> AbstractContextManager[None]:
        return self._recording(name) if self._end and self._room > 0 else nullcontext()

    @contextmanager
    def _recording(self, name: str) -> Generator[None]:
        start = clock()
        with recording() as runs:
            yield
        self._room -= 1 + sum(len(run.events) for run in runs)
        self._records.append((name, threading.get_native_id(), start, clock(), runs))

    def end(self) -> str:
        """The file's name; nothing the second time."""
        end, self._end = self._end, None
        if not (pending := end and end.detach()):
            return ""
        try:
            return _write(*pending[2])
        except OSError as error:
            raise InputError(f"cannot write the profile: {error}") from error


def _write_if_used(stem: str, folder: str, process: int, zero: int, records: list[_Record]) -> None:
    """Not by a forked child, nor for a session that failed to load."""
    if records and process == os.getpid():
        with suppress(OSError):
            _write(stem, folder, process, zero, records)


def _write(stem: str, folder: str, process: int, zero: int, records: list[_Record]) -> str:
    lines = [json.dumps(x).encode() for record in list(records) for x in _spans(record, zero)]
    records.clear()
    for number in count():
        name = f"{stem}{f'_{number}' if number else ''}.json"
        with suppress(FileExistsError), open(path := os.path.join(folder, name), "xb") as file:
            file.write(b"[\n" + b",\n".join(lines) + b"\n]\n")
            return name if os.path.abspath(name) == os.path.abspath(path) else path
    raise AssertionError


def _spans(record: _Record, zero: int) -> Iterator[dict[str, Any]]:
    name, thread, start, end, runs = record
    where = {"pid": os.getpid(), "tid": thread}
    for run in runs:
        yield from (_kernel(event, run.start - zero) | where for event in run.events)
    yield span(name, "Session", start - zero, end - zero) | where


def _kernel(event: Event, offset: int) -> dict[str, Any]:
    (name, op), *others = event.nodes
    kind, times = op.rpartition(".")[2], (offset + event.start, offset + event.end)
    fused = [other for other, _ in others]
    return span(
        f"{name or kind}_kernel_time", "Node", *times, op_name=kind, provider=CPU, fused=fused
    )
