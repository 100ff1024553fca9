"""Recurrent ops. After its outputs, each gives the states that it ends with."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from lowerline.dialects.variables import TFLITE_STATES
from lowerline.lowering.builder import Builder, Dim, Expr, Tensor
from lowerline.lowering.builder.subgraphs import Step, iterate, row
from lowerline.lowering.rules.common.arguments import one_of, shaped
from lowerline.lowering.rules.tfl.builtin import Decorator, Function, builtin
from lowerline.lowering.rules.tfl.matmul import project
from lowerline.lowering.rules.tfl.quantization import (
    Operand,
    Output,
    Quantized,
    activate,
    codes,
    real,
)
from lowerline.support.errors import ModelError

_NORM_EPSILON = 1e-8
_LSTM_WEIGHTS = 17  # inputs of one direction, without its states and normalization


@dataclass(frozen=True)
class _LayerOptions:
    """The options that all directions and steps of one op share."""

    b: Builder
    activation: str
    out: Output
    asymmetric_quantize_inputs: bool = False
    time_major: bool = False
    cell_clip: float = 0.0
    proj_clip: float = 0.0
    diagonal_recurrent_tensors: bool = False
    kernel_type: str = "FULL"
    merge_outputs: bool = False
    rank: int = 1

    def project(self, x: Operand, w: Operand, bias: Operand | None = None) -> Tensor:
        return project(self.b, x, w, bias, asymmetric=self.asymmetric_quantize_inputs)

    def require(self, x: Operand | None, shape: Sequence[Dim | None], name: str) -> Sequence[Dim]:
        """The shape of a parameter, which must be there and must not broadcast."""
        if x is None:
            raise ModelError(f"the op lacks {name}")
        return shaped(self.b, codes(x), shape, name)

    def stored(self, h: Tensor) -> Tensor:
        """What the next step reads of an output."""
        encoding = self.out.given
        return real(self.b, Quantized(self.out.from_real(h), encoding)) if encoding else h

    def drive(self, x: Any, w: Any, extra: Any = None, extra_weights: Any = None) -> Tensor:
        """What the input, and the auxiliary one, add to a gate: for all steps in one product."""
        b, y = self.b, self.project(x, w)
        if extra_weights is None:
            return y
        b.check(extra is not None, "there are weights for an auxiliary input, but no such input")
        shaped(b, more := self.project(extra, extra_weights), y.shape, "the auxiliary term")
        return y + more

    def unroll(
        self,
        cell: Callable[..., list[Tensor]],
        drives: Sequence[Tensor],
        state: Sequence[Tensor],
        backward: bool,
    ) -> list[Tensor]:
        """`state = cell(*drives[t], *state)`: the first state of every step, and the last states.

        A matrix is one step.
        """
        b, first, time = self.b, drives[0], 0 if self.time_major else 1
        b.check(first.rank in (2, 3), "the input must have rank 2 or 3, not {}", first.rank)
        batch = first.shape[1 - time if first.rank == 3 else 0]
        state = [b.broadcast_to(x, [batch, *x.shape[-1:]]) for x in state]
        if first.rank == 2:
            return [(last := cell(*drives, *state))[0], *last]
        drives = [b.move_axis(x, time, 0) for x in drives]
        length = first.shape[time]

        def step(i: Expr, *state: Tensor) -> Step:
            at = length - 1 - i if backward else i
            y, *others = cell(*(row(b, x, at) for x in drives), *state)
            return Step([self.stored(y), *others], [y])

        last, (y,) = iterate(b, step, state, length)
        y = b.slice(y, 0, length - 1, length, -1) if backward else y
        return [b.move_axis(y, 0, time), *last]

    def rnn(
        self,
        x: Operand,
        parameters: Sequence[Any],
        extra: Sequence[Any] = (),
        backward: bool = False,
    ) -> list[Tensor]:
        w, recurrent, bias, state = parameters
        units, _ = self.require(w, [None, None], "the weights")
        self.require(recurrent, [units, units], "the recurrent weights")

        def cell(drive: Tensor, h: Tensor) -> list[Tensor]:
            return [activate(self.b, drive + self.project(h, recurrent, bias), self.activation)]

        return self.unroll(cell, [self.drive(x, w, *extra)], [state], backward)

    def lstm(
        self,
        x: Operand,
        parameters: Sequence[Any],
        extra: Sequence[Any] = (),
        backward: bool = False,
    ) -> list[Tensor]:
        """The gates are input, forget, cell and output. Without the first, it is 1 - forget."""
        one_of("kernel_type", self.kernel_type, "FULL")
        b, p = self.b, [*parameters, *[None] * 4]
        weights, recurrent, biases, norms = p[0:4], p[4:8], p[11:15], p[19:23]
        peepholes, state = [*p[8:10], None, p[10]], p[17:19]
        projection, projection_bias = p[15:17]
        gates = range(weights[0] is None, 4)
        cells, _ = self.require(weights[1], [None, None], "the weights of a gate")
        back = [cells] if self.diagonal_recurrent_tensors else [cells, None]
        for k in gates:
            self.require(weights[k], [cells, None], "the weights of a gate")
            self.require(recurrent[k], back, "the recurrent weights of a gate")
        for vector in (z for z in (*peepholes, *biases, *norms) if z is not None):
            self.require(vector, [cells], "a peephole, a bias or a gain")
        width = cells
        if projection is not None:
            width, _ = self.require(projection, [None, cells], "the projection")
        for z, size in zip(state, (width, cells)):
            b.same(z.shape[-1], size, "a state of {} does not fit {} units", z.shape, size)
        auxiliary, *extra_weights = extra or [None] * 5
        drives = [self.drive(x, weights[k], auxiliary, extra_weights[k]) for k in gates]

        def cell(*values: Tensor) -> list[Tensor]:
            *rows, h, c = values

            def gate(k: int, c: Tensor) -> Tensor:
                y = rows[k - gates[0]]
                if self.diagonal_recurrent_tensors:
                    y += h * real(b, recurrent[k])
                else:
                    y += self.project(h, recurrent[k])
                y = y if peepholes[k] is None else y + c * real(b, peepholes[k])
                if norms[k] is not None:
                    y = b.LayerNormalization(y, norms[k], epsilon=_NORM_EPSILON)
                y = y if biases[k] is None else y + biases[k]
                return activate(b, y, self.activation) if k == 2 else b.Sigmoid(y)

            forget = gate(1, c)
            admit = gate(0, c) if 0 in gates else 1 - forget
            c = _clipped(b, forget * c + admit * gate(2, c), self.cell_clip)
            y = gate(3, c) * activate(b, c, self.activation)
            if projection is not None:
                y = _clipped(b, self.project(y, projection, projection_bias), self.proj_clip)
            return [y, c]

        return self.unroll(cell, drives, state, backward)

    def both_ways(
        self,
        run: Callable[..., list[Tensor]],
        x: Tensor,
        parameters: Sequence[Sequence[Any]],
        auxiliary: Sequence[Any],
    ) -> list[Tensor]:
        """An auxiliary input that has no weights is the input of the backward direction."""
        extra, *weights = auxiliary
        half = len(weights) // 2
        source = extra if extra is not None and all(w is None for w in weights) else x
        forward = run(x, parameters[0], [extra, *weights[:half]])
        backward = run(source, parameters[1], [extra, *weights[half:]], backward=True)
        both = [forward[0], backward[0]]
        both = [self.b.concat(both, -1)] if self.merge_outputs else both
        return [*both, *forward[1:], *backward[1:]]


def _clipped(b: Builder, x: Tensor, limit: float) -> Tensor:
    return b.Clip(x, -limit, limit) if limit > 0 else x


def _as_state(b: Builder, x: Tensor, before: Operand) -> Tensor:
    if isinstance(before, Quantized):
        x = Output(b, "NONE", before.encoding).from_real(x)
    return x if codes(before).rank == x.rank else b.reshape(x, codes(before).shape)


def _recurrent(*names: str) -> Decorator:
    """A rule that takes the options and the inputs. A full-integer op computes on real numbers."""

    def register(function: Function) -> Function:
        @builtin(*names)
        def _(b: Builder, *inputs: Any, out: Output, **options: Any) -> Any:
            states = [inputs[k] for k in TFLITE_STATES[names[0]] if k < len(inputs)]
            if isinstance(inputs[0], Quantized):
                inputs = tuple(real(b, x) for x in inputs)
            layer = _LayerOptions(b, out.activation, replace(out, activation="NONE"), **options)
            results = function(layer, *inputs)
            outputs, last = results[: -len(states)], results[-len(states) :]
            if not any(b.node.outputs[len(outputs) :]):
                last = []
            return [*map(layer.out.from_real, outputs), *map(partial(_as_state, b), last, states)]

        return function

    return register


@_recurrent("RNN", "UNIDIRECTIONAL_SEQUENCE_RNN")
def rnn(layer: _LayerOptions, x: Tensor, *parameters: Any) -> list[Tensor]:
    return layer.rnn(x, parameters)


@_recurrent("LSTM", "UNIDIRECTIONAL_SEQUENCE_LSTM")
def lstm(layer: _LayerOptions, x: Tensor, *parameters: Any) -> list[Tensor]:
    return layer.lstm(x, parameters)


@_recurrent("BIDIRECTIONAL_SEQUENCE_RNN")
def bidirectional_rnn(layer: _LayerOptions, x: Tensor, *given: Any) -> list[Tensor]:
    auxiliary = [*given[8:], *[None] * 3][:3]
    return layer.both_ways(layer.rnn, x, [given[:4], given[4:8]], auxiliary)


@_recurrent("BIDIRECTIONAL_SEQUENCE_LSTM")
def bidirectional_lstm(layer: _LayerOptions, x: Tensor, *given: Any) -> list[Tensor]:
    n = _LSTM_WEIGHTS
    rest = [*given[2 * n :], *[None] * 9]
    parameters = [[*given[:n], *rest[0:2]], [*given[n : 2 * n], *rest[2:4]]]
    return layer.both_ways(layer.lstm, x, parameters, rest[4:13])


@_recurrent("SVDF")
def svdf(
    layer: _LayerOptions,
    x: Tensor,
    features: Operand,
    times: Operand,
    bias: Tensor | None,
    state: Tensor,
) -> list[Tensor]:
    """Each filter weighs its last few activations, and each unit adds up `rank` filters."""
    b, rank = layer.b, layer.rank
    filters, memory = layer.require(times, [None, None], "the time weights")
    b.check(rank > 0 and filters % rank == 0, "{} filters do not have a rank of {}", filters, rank)
    if bias is not None:
        layer.require(bias, [filters // rank], "the bias")
    batch, _ = shaped(b, newest := layer.project(x, features), [None, filters], "the features")
    past = b.broadcast_to(b.Reshape(state, [-1, filters, memory]), [batch, filters, memory])
    history = b.concat([b.slice(past, 2, 1, memory - 1), b.reshape(newest, [batch, filters, 1])], 2)
    y = b.sum(b.Reshape(history * real(b, times), [0, filters // rank, -1]), 2)
    y = activate(b, y if bias is None else y + bias, layer.activation)
    return [y, b.reshape(history, [batch, filters * memory])]
