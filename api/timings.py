"""What timed code reports of its runs, and the Trace Event format."""

import time
from collections.abc import Generator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from lowerline.dialects.schedule import Schedule

clock = time.perf_counter_ns
"""On Linux, it is the monotonic clock that native code reads."""


@dataclass(frozen=True)
class Event:
    """One kernel, with its times in nanoseconds since the start of the run."""

    nodes: Sequence[tuple[str, str]]
    """The name and the op of each. It counts under the first."""
    start: int
    end: int
    kernel: str = ""
    """Its name at the stage `kernels`, if native code was made from that stage."""
    schedules: Sequence["Schedule"] = ()
    """That of the kernel's function, if it is a group, and those of its ops."""


@dataclass(frozen=True)
class TimedRun:
    start: int
    nanoseconds: int
    events: list[Event]


RECORDED: ContextVar[list[TimedRun] | None] = ContextVar("recorded", default=None)


@contextmanager
def recording() -> Generator[list[TimedRun]]:
    """The runs of timed code in this context, probes too."""
    token = RECORDED.set(runs := [])
    try:
        yield runs
    finally:
        RECORDED.reset(token)


def span(name: str, kind: str, start: int, end: int, **args: Any) -> dict[str, Any]:
    """The format's times are microseconds."""
    times = {"ts": start / 1e3, "dur": (end - start) / 1e3}
    return {"name": name, "cat": kind, "ph": "X", "pid": 1, "tid": 1, **times, "args": args}
