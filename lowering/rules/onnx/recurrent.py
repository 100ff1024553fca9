"""Recurrent layers. The input is projected for all steps at once, ahead of the loop."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from lowerline.lowering.builder import Builder, Dim, Expr, Tensor
from lowerline.lowering.builder.subgraphs import row
from lowerline.lowering.rules.common.arguments import one_of, shaped
from lowerline.lowering.rules.registry import rule
from lowerline.support import dtypes
from lowerline.support.errors import ModelError

_Activation = Callable[[Tensor], Tensor]
_BACKWARDS = {"forward": [False], "reverse": [True], "bidirectional": [False, True]}
_ACTIVATIONS: dict[str, dict[str, float]] = {
    **{name: {} for name in ("Relu", "Tanh", "Sigmoid", "Softsign", "Softplus")},
    "Affine": {"alpha": 1.0, "beta": 0.0},
    "ScaledTanh": {"alpha": 1.0, "beta": 1.0},
    "HardSigmoid": {"alpha": 0.2, "beta": 0.5},
    "LeakyRelu": {"alpha": 0.01},
    "ThresholdedRelu": {"alpha": 1.0},
    "Elu": {"alpha": 1.0},
}
"""The parameters that each takes, with their defaults."""


def _activation(b: Builder, given: str, parameters: dict[str, Iterator[float]]) -> _Activation:
    """Only the activations that have a parameter use up an entry of its list."""
    name = next((name for name in _ACTIVATIONS if name.lower() == given.lower()), None)
    if name is None:
        raise ModelError(f'there is no activation "{given}"')
    own = {key: next(parameters[key], default) for key, default in _ACTIVATIONS[name].items()}
    return partial(b.op, name, **own)


@dataclass(frozen=True)
class _Cell:
    """One direction of a layer. Gates lie side by side, each `width` wide."""

    b: Builder
    width: Dim
    recurrence: Tensor
    functions: Sequence[_Activation]
    clip: float | None
    as_factor: _Activation

    def gates(self, x: Tensor, first: int, count: int = 1) -> Tensor:
        return self.b.slice(x, -1, first * self.width, count * self.width)

    def recur(self, h: Tensor, first: int, count: int) -> Tensor:
        b, weights, h = self.b, self.recurrence, self.as_factor(h)
        return b.compute(
            [h.shape[0], count * self.width],
            lambda n, g: b.fold(
                "add", [self.width], lambda k: h[n, k] * weights[first * self.width + g, k]
            ),
        )

    def activate(self, function: int, x: Tensor) -> Tensor:
        clipped = x if self.clip is None else self.b.clamp(x, -self.clip, self.clip)
        return self.functions[function](clipped)


def _layer(
    b: Builder,
    step: Callable[..., Sequence[Tensor]],
    gates: int,
    default_activations: Sequence[str],
    inputs: tuple[Tensor, Tensor, Tensor, Tensor | None, Tensor | None],
    initial: Sequence[Tensor | None],
    *,
    hoisted_gates: int | None = None,
    as_factor: _Activation = lambda x: x,
    activation_alpha: Sequence[float] = (),
    activation_beta: Sequence[float] = (),
    activations: Sequence[str] = (),
    clip: float | None = None,
    direction: str = "forward",
    hidden_size: int | None = None,
    layout: int = 0,
    output_sequence: int = 0,
) -> list[Tensor | None]:
    """`step(cell, direction, projected, *state)` gives the next state, whose first part is output.

    The recurrence's bias joins the projection for the first `hoisted_gates`; by default, for all.
    The input and the state go through `as_factor` on their way into a product.
    """
    x, w, r, bias, lengths = inputs
    one_of("direction", direction, *_BACKWARDS)
    if x.rank != 3 or r.rank != 3:
        raise ModelError(f"X and R must have rank 3, not {x.rank} and {r.rank}")
    if layout:
        x, *initial = (z if z is None else b.transpose(z, [1, 0, 2]) for z in (x, *initial))
        assert x is not None
    (steps, batch, depth), width = x.shape, hidden_size or r.shape[2]
    sides, dtype, wide = len(_BACKWARDS[direction]), x.dtype, dtypes.widened(x.dtype)
    shaped(b, w, [sides, gates * width, depth], "W")
    shaped(b, r, [sides, gates * width, width], "R")
    shaped(b, bias, [sides, 2 * gates * width], "B")
    shaped(b, lengths, [batch], "sequence_lens")
    for state in initial:
        shaped(b, state, [sides, batch, width], "an initial state")
    if lengths is not None:
        b.check_range(lengths, 0, steps + 1, "sequence length")
        lengths = b.view(lengths.cast(dtypes.I64), [batch, 1])
    each = len(default_activations)
    names = activations or [*default_activations] * sides
    if len(names) < each * sides:
        raise ModelError(f"expected {each * sides} activations, not {len(names)}")
    parameters = {"alpha": iter(activation_alpha), "beta": iter(activation_beta)}
    functions = [_activation(b, name, parameters) for name in names]
    data = as_factor(x.cast(wide))

    def run(side: int, backwards: bool, y: Sequence[Tensor]) -> list[Tensor]:
        own = functions[each * side :][:each]
        cell = _Cell(b, width, row(b, r.cast(wide), side), own, clip, as_factor)
        projected = b.MatMul(data, b.transpose(row(b, w.cast(wide), side), [1, 0]))
        if bias is not None:
            both, hoisted = row(b, bias.cast(wide), side), hoisted_gates or gates
            recurrent = b.pad(cell.gates(both, gates, hoisted), [0], [(gates - hoisted) * width])
            projected += cell.gates(both, 0, gates) + recurrent

        def body(i: Expr, *carried: Tensor) -> list[Tensor]:
            t, old = steps - 1 - i if backwards else i, carried[: len(initial)]
            new = step(cell, side, row(b, projected, t), *old)
            h = new[0]
            if lengths is not None:  # a row waits out its padding, at whichever end that comes
                h = b.select(t < lengths, h, 0)
                new = [b.select(t < lengths, *pair) for pair in zip(new, old)]
            piece = b.view(h.cast(dtype), [1, 1, batch, width])
            return [*new, *(b.insert(z, piece, [t, side, 0, 0]) for z in carried[len(initial) :])]

        blank = b.full([batch, width], 0, wide)
        first = [blank if z is None else row(b, z.cast(wide), side) for z in initial]
        return b.repeat(steps, body, [*first, *y])

    y, ends = [b.empty([steps, sides, batch, width], dtype)] * b.wants(0), []
    for side, backwards in enumerate(_BACKWARDS[direction]):
        results = run(side, backwards, y)
        y, ends = results[len(initial) :], [*ends, results[: len(initial)]]
    last = [b.concat([b.view(z, [1, batch, width]) for z in part], 0) for part in zip(*ends)]
    last = [(z if lengths is None else b.select(lengths > 0, z, 0)).cast(dtype) for z in last]
    if layout:
        y, last = [b.move_axis(z, 2, 0) for z in y], [b.move_axis(z, 1, 0) for z in last]
    return [y[0] if y else None, *last]


@rule("RNN")
def rnn(
    b: Builder,
    x: Tensor,
    w: Tensor,
    r: Tensor,
    bias: Tensor | None = None,
    lengths: Tensor | None = None,
    initial: Tensor | None = None,
    **attributes: Any,
) -> list[Tensor | None]:
    def step(cell: _Cell, side: int, projected: Tensor, h: Tensor) -> list[Tensor]:
        return [cell.activate(0, projected + cell.recur(h, 0, 1))]

    return _layer(b, step, 1, ["Tanh"], (x, w, r, bias, lengths), [initial], **attributes)


@rule("GRU")
def gru(
    b: Builder,
    x: Tensor,
    w: Tensor,
    r: Tensor,
    bias: Tensor | None = None,
    lengths: Tensor | None = None,
    initial: Tensor | None = None,
    *,
    linear_before_reset: int = 0,
    **attributes: Any,
) -> list[Tensor | None]:
    def step(cell: _Cell, side: int, projected: Tensor, h: Tensor) -> list[Tensor]:
        recurrent = cell.recur(h, 0, 3 if linear_before_reset else 2)
        update, reset = (
            cell.activate(0, cell.gates(projected, k) + cell.gates(recurrent, k)) for k in (0, 1)
        )
        if not linear_before_reset:
            memory = cell.recur(reset * h, 2, 1)
        elif bias is None:
            memory = reset * cell.gates(recurrent, 2)
        else:
            own = cell.gates(row(b, bias, side), 5).cast(h.dtype)
            memory = reset * (cell.gates(recurrent, 2) + own)
        candidate = cell.activate(1, cell.gates(projected, 2) + memory)
        return [b.map(lambda z, new, old: (1 - z) * new + z * old, update, candidate, h)]

    inputs, hoisted = (x, w, r, bias, lengths), 2 if linear_before_reset else 3
    functions = ["Sigmoid", "Tanh"]
    return _layer(b, step, 3, functions, inputs, [initial], hoisted_gates=hoisted, **attributes)


@rule("LSTM")
def lstm(
    b: Builder,
    x: Tensor,
    w: Tensor,
    r: Tensor,
    bias: Tensor | None = None,
    lengths: Tensor | None = None,
    initial_h: Tensor | None = None,
    initial_c: Tensor | None = None,
    peepholes: Tensor | None = None,
    *,
    input_forget: int = 0,
    **attributes: Any,
) -> list[Tensor | None]:
    sides, _, width = shaped(b, r, [None] * 3, "R")
    shaped(b, peepholes, [sides, 3 * width], "P")

    def step(cell: _Cell, side: int, projected: Tensor, h: Tensor, c: Tensor) -> list[Tensor]:
        sums = projected + cell.recur(h, 0, 4)

        def gate(position: int, seen: Tensor) -> Tensor:
            total = cell.gates(sums, position)
            if peepholes is not None:
                total += cell.gates(row(b, peepholes, side), position).cast(c.dtype) * seen
            return cell.activate(0, total)

        admitted = gate(0, c)
        kept = 1 - admitted if input_forget else gate(2, c)
        c = kept * c + admitted * cell.activate(1, cell.gates(sums, 3))
        return [gate(1, c) * cell.functions[2](c), c]

    inputs, functions = (x, w, r, bias, lengths), ["Sigmoid", "Tanh", "Tanh"]
    return _layer(b, step, 4, functions, inputs, [initial_h, initial_c], **attributes)
