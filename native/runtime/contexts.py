"""Per-call state: each running call has a context, which owns its memory and is reused later.

A context releases the blocks that its own calls no longer need (see `memory`). But after a burst of
concurrent calls, or once another variant or model has taken over, it may get no more calls. So the
calls of the whole process are counted, and contexts that stay idle through many are dropped.
"""

import weakref
from contextlib import suppress
from itertools import count
from operator import attrgetter

import numpy as np

from lowerline.native import abi
from lowerline.native.runtime import jit, memory, pool
from lowerline.native.runtime.results import ResultBuffers
from lowerline.native.runtime.shortcut import SMALL_BYTES
from lowerline.support import forks, stopping
from lowerline.support.cores import available_cores

_SPARE_BYTES = 16 << 20  # that idle contexts may keep in all, so that small models can alternate
_CALLS_PER_SWEEP = 10


class Context:
    """The state of one call. Its blocks are freed with it."""

    def __init__(self, words: np.ndarray) -> None:
        self.words, self.address = words, words.ctypes.data
        self.run = jit.runtime().runner(self.address)
        self.held = words[abi.HELD_BYTES :].data  # which is quicker to read than an array
        self.results, self.last_call = ResultBuffers(), 0
        reset = jit.runtime().reset
        weakref.finalize(self, lambda: reset(words.ctypes.data, True)).atexit = False


_calls = count()
_watched: dict[Context, list[Context]] = {}
"""Each large context, with its program's idle list. Whoever removes it from that list owns it."""


class Contexts:
    """The pool of contexts of one program."""

    def __init__(
        self, main: int, weights: list[np.ndarray], layout: abi.Layout, threads: int
    ) -> None:
        """The program's own weights come before those that it borrows."""
        self._addresses = np.array([x.ctypes.data for x in weights], np.int64)
        self._main, self._weights, self._layout, self._threads = main, weights, layout, threads
        self._idle: list[Context] = []
        self.take = self._idle.pop
        """Takes an idle context, or raises IndexError if all are in use."""
        self.shared = self.take, self._idle, _watched
        """What a `Shortcut` needs to take a context and put it back."""
        weakref.finalize(self, _drop_all, self._idle).atexit = False
        forks.watch(self)

    def after_fork(self) -> None:
        """New contexts count the child's cores."""
        _drop_all(self._idle)

    def put_back(self, context: Context) -> None:
        self._idle.append(context)
        if context.held[0] + context.results.nbytes > SMALL_BYTES:
            _watched[context] = self._idle
        if _watched:
            context.last_call = now = next(_calls)
            if not now % _CALLS_PER_SWEEP:
                _sweep(now)

    def new(self) -> Context:
        runtime, cores = jit.runtime(), min(available_cores(), pool.MOST_THREADS)
        words = np.zeros(abi.EXCHANGE + self._layout.exchanged, np.int64)
        words[abi.MAIN], words[abi.WEIGHTS] = self._main, self._addresses[0]
        words[abi.BORROWED] = self._addresses.ctypes.data + self._addresses.itemsize
        words[abi.POOL], words[abi.THREADS] = runtime.pool, min(self._threads or cores, cores)
        words[abi.CALLBACK], words[abi.CHECK_VARIABLE] = runtime.callback, id(stopping.CHECK)
        return Context(words)


def _sweep(now: int) -> None:
    unused, kept = [x for x in list(_watched) if now - x.last_call >= memory.IDLE_CALLS], 0
    for context in sorted(unused, key=attrgetter("last_call"), reverse=True):
        if (kept := kept + context.held[0] + context.results.nbytes) > _SPARE_BYTES:
            with suppress(KeyError, ValueError):  # another thread has dropped or taken it
                _watched.pop(context).remove(context)


def _drop_all(idle: list[Context]) -> None:
    for context in list(idle):
        _watched.pop(context, None)
    idle.clear()
