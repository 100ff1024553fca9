"""Keeps functions and subgraphs from recursing, nesting or multiplying without bound."""

from collections.abc import Callable, Generator, Iterable
from contextlib import contextmanager
from typing import Any

from lowerline.support import limits
from lowerline.support.errors import ModelError


class CallLimits:
    """Enforces the limits on one file. A body is the format's object for a graph or a function.

    `contents` gives the number of a body's nodes, and the bodies that they call or hold.
    """

    def __init__(self, contents: Callable[[Any], tuple[int, Iterable[Any]]]) -> None:
        self._contents = contents
        self._sizes: dict[int, tuple[int, Any]] = {}  # holding the body keeps its id unique
        self._open: list[Any] = []
        self._nodes = 0

    @contextmanager
    def entering(self, body: Any, subject: str) -> Generator[None]:
        if any(body is other for other in self._open):
            raise ModelError(f"{subject} calls itself")
        limits.NESTING.check(len(self._open), "the model")
        self.check_inlined_size([body])
        self._open.append(body)
        yield
        self._open.pop()

    def check_inlined_size(self, bodies: Iterable[Any]) -> None:
        """Forty small functions can inline to 2**40 nodes, so count before building any."""
        limits.NODES.check(self._nodes + sum(self._size(body, 0) for body in bodies), "the model")

    def count_node(self, name: str, outputs: int) -> None:
        limits.OUTPUTS.check(outputs, f'node "{name}"')
        self._nodes += max(outputs, 1)
        limits.NODES.check(self._nodes, "the model")

    def _size(self, body: Any, depth: int) -> int:
        if id(body) not in self._sizes:
            limits.NESTING.check(depth, "the model")
            self._sizes[id(body)] = 0, body  # a cycle is reported by `entering`
            size, inner = self._contents(body)
            for each in inner:
                size += self._size(each, depth + 1)
            self._sizes[id(body)] = size, body
        return self._sizes[id(body)][0]
