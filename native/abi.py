"""How compiled code, the run-time library and Python talk to each other.

`main(context, arrays)` gets a (data, sizes) pair of pointers for each argument, and then for each
result an array that it may fill. The context is an array of 64-bit words, one context to a call.
"""

from dataclasses import dataclass, field
from typing import Any

ALIGNMENT = 64
ZERO_BYTES = 8 * ((1 << 14) + 64)
"""The size of the buffer behind `ll.zeros`: it fits the widest elements and a trailing vector."""

# The words of a context.
MAIN, WEIGHTS, POOL, THREADS, ACTIVE_THREADS, BLOCKS, BUDGET = range(7)
CALLBACK, THREAD_STATE, HOST, CHECK_VARIABLE, CHECK, HELD_BYTES, BORROWED, BINS = range(7, 15)
"""CHECK_VARIABLE is `stopping.CHECK`, and CHECK is its value in this call, or null for None.

BORROWED points to the addresses of other variants' weights.
"""
CLASSES = 368
"""The words from BINS on: see `memory`."""
EXCHANGE = BINS + CLASSES
"""From EXCHANGE on: a failed check's values, or the pointer and sizes of each of some arrays."""

WORKERS = 25
"""The word of the pool that says how many threads it has started."""

# What `main` returns. A positive status is the number of the check that failed.
DONE = 0
ELSEWHERE = -1
"""Success, but a result is not in its preallocated array; the context describes all results."""
NO_MEMORY = -2
RAISED = -3
"""A call back to Python raised an exception, which is still set."""

POLL = -1
"""The request to the callback that lets Python handle its signals, and calls the CHECK."""


@dataclass
class Layout:
    """What Python must know to call one compiled function."""

    results: list[tuple[str, list[int | None]]]
    checks: list[tuple[str, bool]] = field(default_factory=list)
    """The message of each check, and whether it guards an assumption."""
    hosts: list[dict[str, Any]] = field(default_factory=list)
    exchanged: int = 1
    """The number of context words from EXCHANGE on."""
    weights: int = 0
    """The size of the weights in bytes."""
    in_place: list[tuple[int, int]] = field(default_factory=list)
    """The results that are arguments, each with the position of that."""
