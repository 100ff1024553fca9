"""A compiled model, loaded and ready to call."""

import ctypes
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import accumulate
from typing import Any

import numpy as np

from lowerline.native import abi
from lowerline.native.runtime import jit
from lowerline.native.runtime.contexts import Context, Contexts
from lowerline.native.runtime.results import Result, ResultBuffers, pays_to_recycle
from lowerline.native.runtime.shortcut import Shortcut
from lowerline.native.weights import Weights
from lowerline.support.errors import RunError, failed_check, require_allocatable

Host = Callable[[dict[str, Any], Sequence[np.ndarray]], Sequence[np.ndarray]]
"""Runs a host op, given its description and its arguments."""
Feed = tuple[str, np.dtype, tuple[int, ...]]
"""A name, an element type and a shape."""
FastPath = Callable[[Mapping[str, Any]], list[np.ndarray] | None]
"""Runs feeds with the types and shapes of the last call, unchecked; gives None for others."""


@dataclass(frozen=True)
class Image:
    """All that a compile produces."""

    code: bytes
    layout: abi.Layout
    weights: Weights
    borrowed: Sequence[Weights] = ()


def _take_array(words: Iterator[int], dtype: np.dtype, rank: int) -> np.ndarray:
    """A view of memory that a context owns."""
    address, shape = next(words), [next(words) for _ in range(rank)]
    require_allocatable(shape)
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


class Program:
    """Any number of threads may call it at once."""

    def __init__(self, image: Image, threads: int, dtypes: Sequence[Any] | None = None) -> None:
        """With 0 `threads`, it uses all cores. `dtypes` are by default the storage types."""
        runtime = jit.runtime()
        runtime.keep_workers_for(self)
        self._image = image
        self._code = runtime.link(image.code, ("main",))
        weights = [x.data for x in (image.weights, *image.borrowed)]
        self._contexts = Contexts(self._code["main"], weights, image.layout, threads)
        results, in_place = image.layout.results, dict(image.layout.in_place)
        dtypes = dtypes or [name for name, _ in results]
        words = [*accumulate((1 + len(shape) for _, shape in results), initial=abi.EXCHANGE)]
        self._made = {k: slice(*words[k : k + 2]) for k in range(len(results)) if k not in in_place}
        """The results that are no arguments, and the words of a context that describe each."""
        sources = in_place | {k: n for n, k in enumerate(self._made, -len(self._made))}
        self._sources = [sources[k] for k in range(len(results))] if in_place else None
        """Where each result is, in a list of the arguments and then those."""
        self._declared: list[Result] = [
            (tuple(size or 0 for size in results[k][1]), np.dtype(dtypes[k])) for k in self._made
        ]
        self._expect(self._declared)
        self._shapes: list[tuple[int, ...]] = []

    def _expect(self, results: list[Result]) -> None:
        """Results are preallocated with these shapes: those that they had last time."""
        self._expected, self._recycles = results, pays_to_recycle(results)

    def __call__(self, arguments: list[np.ndarray], host: Host | None = None) -> list[np.ndarray]:
        """Appends to the list, whose arrays must be contiguous and of the compiled types."""
        try:
            context = self._contexts.take()
        except IndexError:
            context = self._contexts.new()
        if host:
            run_host = partial(_run_host, host, context.words, self._image.layout)
            context.words[abi.HOST] = id(run_host)
        count = len(arguments)
        try:
            if self._recycles or context.results.nbytes:
                arguments += context.results.take(self._expected)
            else:
                for shape, dtype in self._expected:
                    arguments.append(np.empty(shape, dtype))
            if self._sources:
                arguments[count:] = [*map(arguments.__getitem__, self._sources)]
            if status := context.run(arguments):
                return self._slow_path(status, context, arguments[count:])
            return arguments[count:]
        except MemoryError:  # what an earlier run needed must not stand in the way of the next
            self._expect(self._declared)
            jit.runtime().reset(context.address, True)
            raise
        finally:
            self._contexts.put_back(context)

    def shortcut(
        self, feeds: Sequence[Feed], results: Sequence[np.ndarray], otherwise: FastPath
    ) -> FastPath:
        """A quicker way to call it again, for a model without host ops that gave these results."""
        inputs = tuple((name, dtype, np.array(shape, np.int64)) for name, dtype, shape in feeds)
        outputs = tuple((x.shape, x.dtype) for x in results)
        if pays_to_recycle(outputs):
            return otherwise
        fields = Shortcut(inputs, outputs, *self._contexts.shared, self._finish, otherwise)
        return jit.runtime().shortcut(fields)

    def _finish(
        self, context: Context, status: int, results: list[np.ndarray]
    ) -> list[np.ndarray] | None:
        try:
            if context.results.nbytes:  # from larger calls
                context.results = ResultBuffers()
            return self._slow_path(status, context, results) if status else results
        except (RunError, MemoryError):
            return None
        finally:
            self._contexts.put_back(context)

    def _slow_path(
        self, status: int, context: Context, preallocated: list[np.ndarray]
    ) -> list[np.ndarray]:
        words = context.words
        if status == abi.NO_MEMORY:
            jit.runtime().reset(context.address, True)
            raise RunError(f"cannot allocate a tensor of {int(words[abi.EXCHANGE]) % 2**64} bytes")
        if status > 0:
            message, is_assumption = self._image.layout.checks[status - 1]
            raise failed_check(message, words[abi.EXCHANGE :].tolist(), is_assumption)
        results = list(preallocated)
        for k, own in self._made.items():
            results[k] = _owned_result(iter(words[own].tolist()), results[k])
        made = [results[k] for k in self._made]
        shapes, self._shapes = self._shapes, [result.shape for result in made]
        pairs = zip(made, shapes or self._shapes)
        self._expect(
            [(tuple(map(_with_headroom, x.shape, before)), x.dtype) for x, before in pairs]
        )
        return results


def _owned_result(words: Iterator[int], preallocated: np.ndarray) -> np.ndarray:
    """A result that the caller owns, and that keeps no much larger array alive."""
    address, shape = next(words), [next(words) for _ in range(preallocated.ndim)]
    size = math.prod(shape)
    if address == preallocated.ctypes.data and 0 < preallocated.size <= 2 * size:
        return preallocated.reshape(-1)[:size].reshape(shape)
    return _take_array(iter([address, *shape]), preallocated.dtype, preallocated.ndim).copy()


def _with_headroom(size: int, before: int) -> int:
    """A size that has grown will grow again, as a decoder's cache does."""
    return size + min(2 * max(0, size - before), size // 4 + 2)
