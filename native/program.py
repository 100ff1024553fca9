"""A compiled model, loaded and ready to call."""

import ctypes
import math
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from lowerline.native import abi, jit, library
from lowerline.support import forks
from lowerline.support.cores import available_cores
from lowerline.support.errors import RunError, failed_check, require_possible

Host = Callable[[dict[str, Any], Sequence[np.ndarray]], Sequence[np.ndarray]]
"""Runs a host op, given its description and its arguments."""

_TRIMMED_BYTES = 64 << 20


@dataclass(frozen=True)
class Image:
    """All that a compile produces."""

    code: bytes
    layout: abi.Layout
    weights: np.ndarray


def build(text: str, layout: abi.Layout, constants: list[tuple[int, np.ndarray]]) -> Image:
    """It empties the list, so that no more than one array need be in memory twice."""
    weights, copied = jit.aligned(layout.weights), 0
    while constants:
        offset, array = constants.pop()
        weights[offset : offset + array.nbytes].view(array.dtype).reshape(array.shape)[...] = array
        if (copied := copied + array.nbytes) > _TRIMMED_BYTES:
            copied = 0
            with suppress(AttributeError):  # only glibc has it, and would keep what was freed
                ctypes.CDLL(None).malloc_trim(0)
    return Image(jit.compile_object(text), layout, weights)


def _take_array(words: Iterator[int], dtype: np.dtype, rank: int) -> np.ndarray:
    """A view of memory that a context owns."""
    address, shape = next(words), [next(words) for _ in range(rank)]
    require_possible(shape)
    memory = (ctypes.c_char * (math.prod(shape) * dtype.itemsize)).from_address(address)
    return np.frombuffer(memoryview(memory), dtype).reshape(shape)


def _run_host(host: Host, words: np.ndarray, layout: abi.Layout, request: int) -> None:
    op = layout.hosts[request]
    given, answer = iter(words[abi.EXCHANGE :].tolist()), []
    arguments = [_take_array(given, np.dtype(name), rank) for name, rank in op["arguments"]]
    for result in host(op, arguments):
        if not (address := jit.runtime().alloc(words.ctypes.data, result.nbytes, None)):
            raise RunError(f"cannot allocate {result.nbytes} bytes")
        _take_array(iter([address, *result.shape]), result.dtype, result.ndim)[...] = result
        answer += [address, *result.shape]
    words[abi.EXCHANGE : abi.EXCHANGE + len(answer)] = answer


class _Context:
    """The memory of one call at a time."""

    def __init__(self, main: int, image: Image, threads: int) -> None:
        runtime, cores = jit.runtime(), min(available_cores(), library.MOST_THREADS)
        self.words = words = np.zeros(abi.EXCHANGE + image.layout.exchanged, np.int64)
        words[abi.MAIN], words[abi.WEIGHTS] = main, image.weights.ctypes.data
        words[abi.POOL], words[abi.THREADS] = runtime.pool, min(threads or cores, cores)
        words[abi.CALLBACK] = runtime.callback
        self.address = ctypes.c_void_p(words.ctypes.data)
        weakref.finalize(self, lambda: runtime.reset(words.ctypes.data, True)).atexit = False


class Program:
    """Any number of threads may call it at once."""

    def __init__(self, image: Image, threads: int, dtypes: Sequence[Any] | None = None) -> None:
        """With 0 `threads`, it uses all cores. `dtypes` are by default the storage types."""
        runtime = jit.runtime()
        self._image, self._threads = image, threads
        self._code, self._run = runtime.link(image.code, ("main",)), runtime.run
        self._contexts: list[_Context] = []
        names = [name for name, _ in image.layout.results]
        self._declared: list[tuple[tuple[int, ...], np.dtype]] = [
            (tuple(size or 0 for size in shape), np.dtype(dtype))
            for (_, shape), dtype in zip(image.layout.results, dtypes or names)
        ]
        self._expected = self._declared
        """Results are offered arrays of the shapes that they had last time."""
        self._shapes: list[tuple[int, ...]] = []
        forks.watch(self)

    def after_fork(self) -> None:
        """New contexts count the child's cores."""
        self._contexts.clear()

    def __call__(self, arguments: list[np.ndarray], host: Host | None = None) -> list[np.ndarray]:
        """Takes over the list, whose arrays must be contiguous and of the compiled types."""
        try:
            context = self._contexts.pop()
        except IndexError:
            context = _Context(self._code["main"], self._image, self._threads)
        if host:
            run_host = partial(_run_host, host, context.words, self._image.layout)
            context.words[abi.HOST] = id(run_host)
        count = len(arguments)
        try:
            for shape, dtype in self._expected:
                arguments.append(np.empty(shape, dtype))
            if status := self._run(context.address, arguments):
                return self._unusual(status, context, arguments[count:])
            return arguments[count:]
        except MemoryError:  # what an earlier run needed must not stand in the way of the next
            self._expected = self._declared
            jit.runtime().reset(context.address, True)
            raise
        finally:
            self._contexts.append(context)

    def _unusual(
        self, status: int, context: _Context, offered: list[np.ndarray]
    ) -> list[np.ndarray]:
        words = iter(context.words[abi.EXCHANGE :].tolist())
        if status == abi.NO_MEMORY:
            jit.runtime().reset(context.address, True)
            raise RunError(f"cannot allocate a tensor of {next(words) % 2**64} bytes")
        if status > 0:
            message, is_assumption = self._image.layout.checks[status - 1]
            raise failed_check(message, words, is_assumption)
        results = [_collected(words, array) for array in offered]
        shapes, self._shapes = self._shapes, [result.shape for result in results]
        self._expected = [
            (tuple(map(_with_room, result.shape, before)), result.dtype)
            for result, before in zip(results, shapes or self._shapes)
        ]
        return results


def _collected(words: Iterator[int], offered: np.ndarray) -> np.ndarray:
    """A result that the caller owns, and that keeps no much larger array alive."""
    address, shape = next(words), [next(words) for _ in range(offered.ndim)]
    size = math.prod(shape)
    if address == offered.ctypes.data and 0 < offered.size <= 2 * size:
        return offered.reshape(-1)[:size].reshape(shape)
    return _take_array(iter([address, *shape]), offered.dtype, offered.ndim).copy()


def _with_room(size: int, before: int) -> int:
    """A size that has grown will grow again, as a decoder's cache does."""
    return size + min(2 * max(0, size - before), size // 4 + 2)
