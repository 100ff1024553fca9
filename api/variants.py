"""Runs a model on the variant that fits the call, and compiles variants as they are needed.

Most models have one. Another is compiled when an input of unknown rank or type changes them, when
a guard on sizes fails, or for each value that a rule needs at compile time and a probe finds.
"""

import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from lowerline import values
from lowerline.executables import Executable, Shortcut, shortcut
from lowerline.support.elements import name_of
from lowerline.support.errors import AssumptionFailed
from lowerline.support.objects import Objects
from lowerline.support.ports import Port

_MOST_VARIANTS = 256


@dataclass(frozen=True)
class Interface:
    inputs: list[Port]
    outputs: list[Port]
    defaults: list[Port]
    """Constants that a feed may replace."""
    metadata: dict[str, Any]


@dataclass(frozen=True)
class Variant:
    inputs: Sequence[Port]
    general: bool = False
    answers: Sequence[tuple[str, np.ndarray]] = ()

    def key(self) -> str:
        answers = [(name, x.dtype.name, x.shape, x.tolist()) for name, x in self.answers]
        inputs = [(p.name, name_of(p.dtype), p.shape, p.containers) for p in self.inputs]
        return repr((inputs, self.general, answers))


@dataclass
class Variants:
    compile: Callable[[Variant], Executable]
    _compiled: dict[str, Executable] = field(default_factory=dict)
    _lock: threading.Lock = field(default_factory=threading.Lock)

    def __getitem__(self, variant: Variant) -> Executable:
        key = variant.key()
        if (executable := self._compiled.get(key)) is None:
            with self._lock:
                if len(self._compiled) >= _MOST_VARIANTS:
                    del self._compiled[next(iter(self._compiled))]
                executable = self._compiled.get(key) or self.compile(variant)
                self._compiled[key] = executable
        return executable

    def run(
        self, ports: Sequence[Port], feeds: Sequence[Any]
    ) -> tuple[list[Port], list[Any], Shortcut | None]:
        """The outputs and their values, for feeds that `values.checked` has passed."""
        variant = Variant([values.completed(*pair) for pair in zip(ports, feeds)])
        objects = Objects()
        pairs = zip(variant.inputs, feeds)
        arguments = [x for port, feed in pairs for x in values.flatten(port, feed, objects)]
        while True:
            executable = self[variant]
            try:
                results = iter(executable.run(arguments, objects))
            except AssumptionFailed:
                if variant.general:
                    raise
                variant = Variant(variant.inputs, general=True)
                continue
            outputs = [values.unflatten(port, results, objects) for port in executable.outputs]
            if executable.probe is None:
                again = None if variant.answers else shortcut(executable, ports, feeds)
                return executable.outputs, outputs, again
            variant = replace(variant, answers=[*variant.answers, (executable.probe, outputs[0])])
