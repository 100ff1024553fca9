"""Branches and loops.

A body sees only its parameters. `inputs` lists which of the op's inputs feeds each of them, and
`outputs` which of the body's results becomes each of the op's outputs.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypedDict, Unpack

from lowerline.lowering.builder import Builder, Dim, Expr, Tensor
from lowerline.lowering.builder.subgraphs import Step, Subgraph, branch, iterate
from lowerline.lowering.rules.common.arguments import bounded, counted
from lowerline.lowering.rules.ov.common import rule
from lowerline.support.dtypes import I64
from lowerline.support.errors import ModelError


def _picked(values: Sequence[Tensor], positions: Sequence[int]) -> list[Tensor]:
    if not all(0 <= position < len(values) for position in positions):
        raise ModelError("the port map names a port that does not exist")
    return [values[position] for position in positions]


@rule("If", specializes="the condition, if the branches differ in rank")
def if_(
    b: Builder,
    condition: Tensor,
    *operands: Tensor,
    then_body: Subgraph,
    else_body: Subgraph,
    then_inputs: Sequence[int],
    then_outputs: Sequence[int],
    else_inputs: Sequence[int],
    else_outputs: Sequence[int],
) -> list[Tensor]:
    def arm(body: Subgraph, inputs: Sequence[int], outputs: Sequence[int]) -> Callable[[], Any]:
        return lambda: _picked(body(*_picked([condition, *operands], inputs)), outputs)

    then = arm(then_body, then_inputs, then_outputs)
    return branch(b, condition, then, arm(else_body, else_inputs, else_outputs))


class PortMap(TypedDict, total=False):
    inputs: Sequence[int]
    """-1 stands for the number of the iteration."""
    outputs: Sequence[int]
    back_edges: Sequence[int]
    """For each parameter, the result that it takes after the first iteration, or -1."""
    slices: Sequence[int]
    """For each parameter that takes one part at a time: its position, and a `_Parts`."""
    concatenations: Sequence[int]
    """The same for the outputs that join the results of all iterations."""
    condition: int
    """The result that says whether to go on."""


@dataclass(frozen=True)
class _Parts:
    axis: int
    start: int
    end: int
    stride: int
    size: int

    def __post_init__(self) -> None:
        bounded("part_size", self.size)
        bounded("the length of a stride", abs(self.stride))
        for end in (self.start, self.end):
            bounded("start and end", end, None)

    def _bounds(self, x: Tensor) -> list[Dim]:
        """The bounds lie between elements, and -1 is after the last."""
        ends = (self.start, self.end) if self.stride > 0 else (self.end, self.start)
        return [n if n >= 0 else x.shape[x.axis(self.axis)] + 1 + n for n in ends]

    def count(self, b: Builder, x: Tensor) -> Dim:
        low, high = self._bounds(x)
        fits = (0 <= low) & (high <= x.shape[x.axis(self.axis)])
        b.check(fits, "cannot cut {} from {} to {}", x.shape, self.start, self.end)
        return b.maximum((high - low - self.size) // abs(self.stride) + 1, 0)

    def take(self, b: Builder, x: Tensor, i: Expr) -> Tensor:
        low, high = self._bounds(x)
        first = low if self.stride > 0 else high - self.size
        return b.slice(x, self.axis, first + i * self.stride, self.size)

    def join(self, b: Builder, stack: Tensor) -> Tensor:
        count, *shape = stack.shape
        stack = stack if self.stride > 0 else b.slice(stack, 0, count - 1, count, -1)
        axis = stack.axis(self.axis, -1)
        shape[axis] *= count
        return b.reshape(b.move_axis(stack, 0, axis), shape)


def _by_position(numbers: Sequence[int]) -> dict[int, _Parts]:
    if len(numbers) % 6:
        raise ModelError("each cut port takes six numbers")
    return {numbers[i]: _Parts(*numbers[i + 1 : i + 6]) for i in range(0, len(numbers), 6)}


def _loop(
    b: Builder,
    operands: Sequence[Tensor],
    body: Subgraph,
    ports: PortMap,
    count: Dim | None = None,
    start: Any = True,
) -> list[Tensor]:
    inputs, outputs = ports.get("inputs", ()), ports.get("outputs", ())
    counted("inputs", inputs, len(body.inputs))
    parameters = [k for k, port in enumerate(inputs) if port != -1]
    fed = dict(zip(parameters, _picked(operands, [inputs[k] for k in parameters])))
    back = {k: r for k, r in enumerate(ports.get("back_edges", ())) if r >= 0 and k in fed}
    slices, joins = (_by_position(ports.get(key, ())) for key in ("slices", "concatenations"))
    for k, parts in slices.items():
        b.check(k in fed, "the port map cuts a parameter that nothing feeds")
        available = parts.count(b, fed[k])
        count = available if count is None else b.minimum(count, available)
    # A last value that no back edge carries is the last of a stack.
    stacked = [r for k, r in enumerate(outputs) if k in joins or r not in back.values()]

    def step(i: Expr, *carried: Tensor) -> Step:
        def argument(k: int) -> Tensor:
            if k not in fed:
                port = body.inputs[k]
                return b.full([1] * len(port.shape or ()), i, port.dtype)
            if k in back:
                return carried[list(back).index(k)]
            return slices[k].take(b, fed[k], i) if k in slices else fed[k]

        results = body(*map(argument, range(len(inputs))))
        again = _picked(results, [ports["condition"]])[0] if "condition" in ports else True
        return Step(_picked(results, [*back.values()]), _picked(results, stacked), again)

    last, stacks = iterate(b, step, [fed[k] for k in back], count, start)

    def output(k: int, result: int) -> Tensor:
        if k not in joins and result in back.values():
            return last[list(back.values()).index(result)]
        stack = stacks[stacked.index(result)]
        return joins[k].join(b, stack) if k in joins else b.Gather(stack, -1)

    return [output(*pair) for pair in enumerate(outputs)]


@rule("Loop")
def loop(
    b: Builder,
    trips: Tensor,
    start: Tensor,
    *operands: Tensor,
    body: Subgraph,
    **ports: Unpack[PortMap],
) -> list[Tensor]:
    count = trips.cast(I64).item()
    count = None if b.knows(count < 0) else b.select(count < 0, 2**62, count)
    return _loop(b, [trips, start, *operands], body, ports, count, start)


@rule("TensorIterator")
def tensor_iterator(
    b: Builder, *operands: Tensor, body: Subgraph, **ports: Unpack[PortMap]
) -> list[Tensor]:
    return _loop(b, operands, body, ports, None if ports.get("slices") else 1)
