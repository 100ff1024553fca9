"""The variables of a session: a function's last inputs, which its last outputs replace."""

import threading
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from lowerline import values
from lowerline.native.runtime.program import FastPath
from lowerline.support import forks
from lowerline.support.ports import Port
from lowerline.variants import Interface, Variants


class Variables:
    """Runs take turns on them, and only one that succeeds changes them."""

    def __init__(self, interface: Interface, state: Sequence[np.ndarray] | None = None) -> None:
        self._interface, self._state = interface, state or interface.first
        self._names, self._lock = [port.name for port in interface.variables], threading.Lock()
        forks.watch(self)

    def after_fork(self) -> None:
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        return Variables, (self._interface, self._state)

    def reset(self) -> None:
        with self._lock:
            self._state = self._interface.first

    def run(
        self,
        variants: Variants,
        ports: Sequence[Port],
        feeds: Sequence[Any],
        deliver: Callable[[list[Any]], list[Any]] = list,
    ) -> tuple[list[Port], list[Any], FastPath | None]:
        """`Variants.run`, for the ports and feeds of a caller. The run fails if `deliver` does."""
        if not (own := self._interface.variables):
            outputs, results, again = variants.run(ports, feeds)
            return outputs, deliver(results), again
        with self._lock:
            outputs, results, again = variants.run([*ports, *own], [*feeds, *self._state])
            state = [*map(values.carried, own, results[-len(own) :])]
            results, self._state = deliver(results[: -len(own)]), state
        is_safe = again is not None and all(map(values.fits, outputs[-len(own) :], own))
        fast_path = self._in_turn(again, len(ports)) if again and is_safe else None
        return outputs[: -len(own)], results, fast_path

    def _in_turn(self, again: FastPath, fed: int) -> FastPath:
        def run(feeds: Mapping[str, Any]) -> list[np.ndarray] | None:
            if type(feeds) is not dict or len(feeds) != fed:
                return None
            with self._lock:
                if (results := again(feeds | dict(zip(self._names, self._state)))) is not None:
                    self._state = results[-len(self._names) :]
                    del results[-len(self._names) :]
            return results

        return run
