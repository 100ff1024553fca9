"""Runs a model on the variant that fits the call, and compiles variants as they are needed.

Most models have one. Another is compiled when an input of unknown rank or type changes them, when
a guard fails, or for each value that a rule needs at compile time and a probe finds.
"""

import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from lowerline import values
from lowerline.executables import Executable, fast_path, is_plain
from lowerline.native.runtime.program import FastPath
from lowerline.support import forks, stopping
from lowerline.support.elements import name_of
from lowerline.support.errors import AssumptionFailed, ModelError, shortened
from lowerline.support.objects import Objects
from lowerline.support.ports import Port
from lowerline.support.streams import StreamPlan

_MIN_VARIANTS, _MAX_VARIANTS = 8, 256
"""The number of variants kept is between these: as many as fit in `_MAX_WEIGHT_BYTES`."""
_MAX_WEIGHT_BYTES = 1 << 30
"""Of those that variants do not share."""


@dataclass(frozen=True)
class Options:
    backend: str
    threads: int
    optimize: bool
    cpu: str
    precision: str
    tuned: str
    """The text of a file of schedules."""
    signature: str | None
    outputs: list[str] | None
    cache: bool | str
    """Whether to use the default folder, as it is in the process that compiles; or another one."""
    timed: bool = False
    """Whether runs report to `timings.recording`. Such code must not be cached."""


@dataclass(frozen=True)
class Interface:
    inputs: list[Port]
    outputs: list[Port]
    defaults: list[Port]
    """Constants that a feed may replace."""
    metadata: dict[str, Any]
    updates: Sequence[str] = ()
    """The inputs that a run writes to. Their new contents follow the `outputs`."""
    is_source: bool = True
    """Whether it has only source ops, so that a stream can have variants of its own."""
    switches: Sequence[list[str]] = ()
    scattered: Sequence[list[str]] = ()
    """Both have an input and an output in each item: see `lowering/passes/streams.py`."""
    variables: Sequence[Port] = ()
    """They are the last inputs of each variant, and its last outputs."""
    first: Sequence[np.ndarray] = ()
    """Their contents before any run."""

    def variant(self) -> "Variant":
        """The one for feeds of the declared types."""
        return Variant([*self.inputs, *self.variables])


@dataclass(frozen=True)
class Variant:
    inputs: Sequence[Port]
    general: bool = False
    """Whether to assume nothing about dynamic sizes."""
    answers: Sequence[tuple[str, np.ndarray]] = ()
    """The key and the result of each probe so far."""
    stream: StreamPlan | None = None

    @classmethod
    def for_feeds(cls, ports: Sequence[Port], feeds: Sequence[Any]) -> "Variant":
        return cls([values.specialized(*pair) for pair in zip(ports, feeds)])

    @cached_property
    def key(self) -> str:
        answers = [(name, x.dtype.name, x.shape, x.tolist()) for name, x in self.answers]
        inputs = [(p.name, name_of(p.dtype), p.shape, p.containers) for p in self.inputs]
        return repr((inputs, self.general, answers, self.stream))

    def peculiarities(self) -> list[str]:
        """Why it is not the first of its model, for the log."""
        answers = ", ".join(str(x.tolist()) for _, x in self.answers)
        return [
            *["for a stream"] * bool(self.stream),
            *["with no assumptions on its sizes"] * self.general,
            *[f"for the values {shortened(answers, 100)}"] * bool(answers),
        ]

    @cached_property
    def is_plain(self) -> bool:
        return all(map(is_plain, self.inputs))

    @cached_property
    def generalized(self) -> "Variant":
        return replace(self, general=True)


class Variants:
    def __init__(
        self, compile: Callable[[Variant], Executable], known: dict[str, Executable] | None = None
    ) -> None:
        self._compile, self._compiled, self._lock = compile, known or {}, threading.RLock()
        forks.watch(self)

    def after_fork(self) -> None:
        self._lock = threading.RLock()

    def __reduce__(self) -> tuple[Any, ...]:
        """Compiled variants are not pickled."""
        return Variants, (self._compile,)

    def __getitem__(self, variant: Variant) -> Executable:
        if executable := self._compiled.get(key := variant.key):
            return executable
        with self._lock, stopping.unstoppable():  # the next run needs this compile too
            self._compiled[key] = executable = self._compiled.get(key) or self._compile(variant)
            fitting = _MAX_WEIGHT_BYTES // max(executable.weight_bytes, 1)
            while len(self._compiled) > min(max(fitting, _MIN_VARIANTS), _MAX_VARIANTS):
                del self._compiled[next(iter(self._compiled))]
            return executable

    def prepare(self, variant: Variant) -> Executable:
        """Compile it, and all that its runs may lead to but for the answers of probes.

        A probe that asks a single question has both of its answers compiled, up to a limit.
        """
        first, pending, budget = self[variant], [variant], _MIN_VARIANTS - 1
        may_fall_back = False
        while pending and budget:
            with suppress(ModelError):  # it is for the run that needs that variant to fail
                executable = self[each := pending.pop(0)]
                if executable.assumes and not each.general and not may_fall_back:
                    pending.append(variant.generalized)
                    may_fall_back = True
                if executable.probe and (answers := _possible_answers(executable.outputs[0])):
                    asked = ([*each.answers, (executable.probe, x)] for x in answers)
                    pending += (replace(each, answers=x) for x in asked)
            budget -= 1
        return first

    def run(
        self, ports: Sequence[Port], feeds: Sequence[Any]
    ) -> tuple[list[Port], list[Any], FastPath | None]:
        """The outputs and their values, for feeds that `values.checked` has passed."""
        variant = Variant.for_feeds(ports, feeds)
        variant, executable, results = self.execute(variant, [*map(values.contiguous, feeds)])
        again = None if variant.answers else fast_path(executable, ports, feeds, results)
        return executable.outputs, results, again

    def execute(
        self,
        variant: Variant,
        feeds: Sequence[Any],
        more: Sequence[np.ndarray] = (),
        before: Callable[[], None] | None = None,
    ) -> tuple[Variant, Executable, list[Any]]:
        """What ran in the end, and its results. The feeds are checked and contiguous.

        A stream has `more` arguments, and something to do `before` each attempt.
        """
        first = variant
        while True:
            executable = self[variant]
            stopping.check()
            if before:
                before()
            try:
                if executable.direct and first.is_plain:
                    results = executable.direct([*feeds, *more])
                else:
                    results = _run(executable, variant.inputs, feeds, more)
            except AssumptionFailed:
                if variant.general:
                    raise
                variant = first.generalized
                continue
            if executable.probe is None:
                return variant, executable, results
            variant = replace(variant, answers=[*variant.answers, (executable.probe, results[0])])


def _possible_answers(port: Port) -> list[np.ndarray]:
    is_flag = port.dtype == bool and port.shape is not None and set(port.shape) <= {1}
    return [np.full([1] * len(port.shape or ()), x) for x in (False, True) if is_flag]


def _run(
    executable: Executable, ports: Sequence[Port], feeds: Sequence[Any], more: Sequence[np.ndarray]
) -> list[Any]:
    objects = Objects()
    arguments = [x for port, feed in zip(ports, feeds) for x in values.flatten(port, feed, objects)]
    results = iter(executable.run([*arguments, *map(objects.to_storage, more)], objects))
    return [values.unflatten(port, results, objects) for port in executable.outputs]
