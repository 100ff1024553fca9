"""LSTM, GRU and plain recurrent layers, as single steps and over sequences."""

from collections.abc import Sequence
from typing import Any, TypedDict, Unpack

from lowerline.lowering.builder import Builder, Tensor
from lowerline.lowering.rules.common.arguments import shaped
from lowerline.lowering.rules.ov.common import one_of, rule
from lowerline.support.dtypes import I64

_GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}
_ACTIVATIONS = {"RNN": 1, "GRU": 2, "LSTM": 3}
"""How many of them each direction has."""


class CellOptions(TypedDict, total=False):
    hidden_size: int
    activations: Sequence[str]
    activations_alpha: Sequence[float]
    """Ignored, as the next is: none of the activations has a parameter."""
    activations_beta: Sequence[float]
    clip: float


def _sequence(
    b: Builder,
    op: str,
    x: Tensor,
    states: Sequence[Tensor],
    lengths: Tensor | None,
    weights: Sequence[Tensor],
    direction: str,
    cell: CellOptions,
    **options: Any,
) -> list[Tensor]:
    """The ONNX op, for which time comes before the batch and there are two biases."""
    w, r, bias = weights
    sides, _, hidden = shaped(b, r, [None] * 3, "R")
    rows, late = _GATES[op] * hidden, hidden if options.get("linear_before_reset") else 0
    shaped(b, w, [sides, rows, None], "W")
    shaped(b, r, [sides, rows, hidden], "R")
    shaped(b, bias, [sides, rows + late], "B")
    if op == "LSTM":  # from the gates f, i, c, o to i, o, f, c
        w, r, bias = (
            b.concat([b.slice(z, 1, gate * hidden, hidden) for gate in (1, 3, 0, 2)], 1)
            for z in weights
        )
    # A GRU that resets late has a fourth part: the last one of the second bias.
    rest = b.pad(b.slice(bias, 1, rows, late), [0, rows - late], [0, 0])
    bias = b.concat([b.slice(bias, 1, 0, rows), rest], 1)
    direction = one_of("direction", direction, "forward", "reverse", "bidirectional")
    if names := cell.get("activations", ())[: _ACTIVATIONS[op]]:
        names = [one_of("an activation", name, "relu", "sigmoid", "tanh") for name in names]
        directions = 2 if direction == "bidirectional" else 1
        options["activations"] = [name.capitalize() for name in names] * directions
    if clip := cell.get("clip"):
        b.check(clip > 0, "clip must be positive, not {}", clip)
        options["clip"] = clip
    inputs = [b.move_axis(x, 0, 1), w, r, bias, None if lengths is None else lengths.cast(I64)]
    inputs += [b.move_axis(state, 0, 1) for state in states]
    options |= {"direction": direction, "hidden_size": cell.get("hidden_size")}
    y, *last = b.op(op, *inputs, outputs=1 + len(states), **options)
    return [b.transpose(y, [2, 1, 0, 3]), *(b.move_axis(state, 0, 1) for state in last)]


def _step(
    b: Builder,
    op: str,
    x: Tensor,
    states: Sequence[Tensor],
    weights: Sequence[Tensor],
    cell: CellOptions,
    **options: Any,
) -> list[Tensor]:
    x, *states = (b.Unsqueeze(z, [1]) for z in (x, *states))
    weights = [b.Unsqueeze(z, [0]) for z in weights]
    results = _sequence(b, op, x, states, None, weights, "forward", cell, **options)
    return [b.Squeeze(state, [1]) for state in results[1:]]


@rule("LSTMSequence")
def lstm_sequence(
    b: Builder,
    x: Tensor,
    h: Tensor,
    c: Tensor,
    lengths: Tensor,
    w: Tensor,
    r: Tensor,
    bias: Tensor,
    *,
    direction: str,
    **cell: Unpack[CellOptions],
) -> list[Tensor]:
    return _sequence(b, "LSTM", x, [h, c], lengths, [w, r, bias], direction, cell)


@rule("GRUSequence")
def gru_sequence(
    b: Builder,
    x: Tensor,
    h: Tensor,
    lengths: Tensor,
    w: Tensor,
    r: Tensor,
    bias: Tensor,
    *,
    direction: str,
    linear_before_reset: bool = False,
    **cell: Unpack[CellOptions],
) -> list[Tensor]:
    late = {"linear_before_reset": linear_before_reset}
    return _sequence(b, "GRU", x, [h], lengths, [w, r, bias], direction, cell, **late)


@rule("RNNSequence")
def rnn_sequence(
    b: Builder,
    x: Tensor,
    h: Tensor,
    lengths: Tensor,
    w: Tensor,
    r: Tensor,
    bias: Tensor,
    *,
    direction: str,
    **cell: Unpack[CellOptions],
) -> list[Tensor]:
    return _sequence(b, "RNN", x, [h], lengths, [w, r, bias], direction, cell)


@rule("LSTMCell")
def lstm_cell(
    b: Builder,
    x: Tensor,
    h: Tensor,
    c: Tensor,
    w: Tensor,
    r: Tensor,
    bias: Tensor,
    **cell: Unpack[CellOptions],
) -> list[Tensor]:
    return _step(b, "LSTM", x, [h, c], [w, r, bias], cell)


@rule("GRUCell")
def gru_cell(
    b: Builder,
    x: Tensor,
    h: Tensor,
    w: Tensor,
    r: Tensor,
    bias: Tensor,
    *,
    linear_before_reset: bool = False,
    **cell: Unpack[CellOptions],
) -> Tensor:
    return _step(b, "GRU", x, [h], [w, r, bias], cell, linear_before_reset=linear_before_reset)[0]


@rule("RNNCell")
def rnn_cell(
    b: Builder,
    x: Tensor,
    h: Tensor,
    w: Tensor,
    r: Tensor,
    bias: Tensor,
    **cell: Unpack[CellOptions],
) -> Tensor:
    return _step(b, "RNN", x, [h], [w, r, bias], cell)[0]
