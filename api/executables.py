"""Compiled variants of a model, ready to run."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from lowerline.interp.host import call_host
from lowerline.native.runtime.program import FastPath, Image, Program
from lowerline.support.elements import STRING
from lowerline.support.errors import RunError
from lowerline.support.objects import Objects
from lowerline.support.ports import Port


@dataclass(frozen=True)
class Executable:
    run: Callable[[Sequence[np.ndarray], Objects], list[np.ndarray]]
    """From arguments in their storage types to results that the caller owns."""
    outputs: list[Port]
    weight_bytes: int
    probe: str | None = None
    """If set, it is a probe with this key: its only result is a value that the compiler needs."""
    image: Image | None = None
    direct: Callable[[list[np.ndarray]], list[np.ndarray]] | None = None
    """Like `run`, for contiguous arrays, if all values are plain tensors of numbers."""
    assumes: bool = False
    """Whether a guard may fail, so that the general variant takes over."""


def is_plain(port: Port) -> bool:
    return not port.containers and port.dtype != STRING and not port.is_complex


def _call_host(objects: Objects, call: dict[str, Any], arrays: Sequence[np.ndarray]) -> Any:
    return call_host(call, objects, arrays)


def native_executable(
    image: Image, threads: int, outputs: list[Port], probe: str | None
) -> Executable:
    are_plain = all(map(is_plain, outputs))
    program = Program(image, threads, [port.dtype for port in outputs] if are_plain else None)

    def run(arguments: Sequence[np.ndarray], objects: Objects) -> list[np.ndarray]:
        return program([np.asarray(x, order="C") for x in arguments], partial(_call_host, objects))

    direct = program if are_plain and not image.layout.hosts else None
    assumes = any(is_assumption for _, is_assumption in image.layout.checks)
    return Executable(run, outputs, image.weights.data.nbytes, probe, image, direct, assumes)


def direct_call(
    run: Callable[[Sequence[np.ndarray], Objects], list[np.ndarray]], outputs: Sequence[Port]
) -> Callable[[list[np.ndarray]], list[np.ndarray]] | None:
    """`Executable.direct` for code that needs its arrays in their storage types."""
    dtypes: list[Any] = [port.dtype for port in outputs]

    def direct(arguments: list[np.ndarray]) -> list[np.ndarray]:
        objects = Objects()
        results = run([objects.to_storage(x) for x in arguments], objects)
        return [x.view(dtype) for x, dtype in zip(results, dtypes)]

    return direct if all(map(is_plain, outputs)) else None


def fast_path(
    executable: Executable, ports: Sequence[Port], feeds: Sequence[Any], results: Sequence[Any]
) -> FastPath | None:
    if (direct := executable.direct) is None or not all(map(is_plain, ports)):
        return None
    expected = [(port.name, x.dtype, x.shape) for port, x in zip(ports, feeds)]
    count, ndarray = len(expected), np.ndarray
    if any(dtype == STRING for _, dtype, _ in expected):
        return None

    def run(feeds: Mapping[str, Any]) -> list[np.ndarray] | None:
        arguments = []
        try:
            for name, dtype, shape in expected:
                if type(x := feeds.get(name)) is not ndarray:
                    return None
                x = x.view()  # whose shape no other thread can change
                if x.dtype is not dtype or x.shape != shape:
                    return None
                arguments.append(x if x.flags.c_contiguous else x.copy())
            return direct(arguments) if len(feeds) == count else None
        except (RunError, MemoryError, AttributeError):
            return None  # the slow path recovers, or gives the full message

    return direct.shortcut(expected, results, run) if isinstance(direct, Program) else run
