"""ONNX Runtime's forms of the layers that carry a state of fixed size.

With a `state_window`, the state has a first axis: the states after each of the last so many
tokens, and zeros where the input is shorter. Only the last is read.
"""

from typing import Any

from lowerline.lowering.builder import Builder, Dim, Tensor
from lowerline.lowering.builder.subgraphs import row
from lowerline.lowering.rules.common.arguments import bounded, one_of, ranked, shaped, widen
from lowerline.lowering.rules.onnx.attention import split_heads
from lowerline.lowering.rules.onnx.linear_attention import repeated_heads
from lowerline.lowering.rules.onnx.microsoft.fused import MICROSOFT, biased
from lowerline.lowering.rules.registry import rule


def _latest(b: Builder, past: Tensor | None, window: int) -> Tensor | None:
    if past is None or not bounded("state_window", window, 0):
        return past
    b.check(ranked(past, 1)[0] == window, "a state of {} has no window of {}", past.shape, window)
    return row(b, past, window - 1)


def _in_window(b: Builder, states: Tensor, window: int) -> Tensor:
    margins = [window - states.shape[0], *[0] * (states.rank - 1)]
    return b.pad(states, margins, [0] * states.rank)


@rule("CausalConvWithState", domain=MICROSOFT)
def causal_conv_with_state(
    b: Builder,
    x: Tensor,
    w: Tensor,
    bias: Tensor | None = None,
    past: Tensor | None = None,
    *,
    ndim: int = 1,
    channels_last: int = 0,
    state_window: int = 0,
    activation: str = "none",
    dilation: int = 1,
) -> tuple[Tensor, Tensor]:
    def channels_first(z: Tensor) -> Tensor:
        batch, length, *channels = ranked(z, 3)
        flat = b.view(z, [batch, length, b.product(channels)])
        return b.transpose(flat, [0, 2, 1]) if channels_last else z

    def as_given(z: Tensor) -> Tensor:
        if not channels_last:
            return z
        return b.view(b.move_axis(z, -1, -2), [*z.shape[:-2], z.shape[-1], *x.shape[2:]])

    one_of("ndim", ndim, 1)
    new, past = channels_first(x), _latest(b, past, state_window)
    past = None if past is None else channels_first(past)
    options = {"activation": activation, "dilation": dilation}
    y, state = b.CausalConvWithState(new, w, bias, past, outputs=2, **options)
    if state_window:
        count = b.minimum(new.shape[2], bounded("state_window", state_window))
        samples = b.concat([b.full(state.shape, 0, x.dtype) if past is None else past, new], 2)
        first = new.shape[2] - count + 1
        states = b.compute([count, *state.shape], lambda j, n, c, t: samples[n, c, first + j + t])
        state = _in_window(b, states, state_window)
    return as_given(y), as_given(state)


@rule("LinearAttention", domain=MICROSOFT)
def linear_attention(
    b: Builder,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    past: Tensor | None = None,
    decay: Tensor | None = None,
    beta: Tensor | None = None,
    *,
    q_num_heads: int,
    kv_num_heads: int,
    state_window: int = 0,
    **attributes: Any,
) -> list[Tensor]:
    """Several heads of the state may share one head of the queries, or of the keys."""
    q = split_heads(b, query, q_num_heads, "a query")
    (batch, length, _, depth), readers = q.shape, max(q_num_heads, kv_num_heads)
    b.check(depth > 0, "the queries of {} are empty", query.shape)
    k = b.reshape(key, [batch, length, ranked(key, 3)[2] // depth, depth])

    def repeated(x: Tensor, heads: int) -> Tensor:
        fits = (x.shape[2] > 0) & (b.literal(bounded("kv_num_heads", heads)) % x.shape[2] == 0)
        b.check(fits, "{} heads cannot share {}", heads, x.shape[2])
        return b.view(repeated_heads(b, x, heads), [batch, length, heads * depth])

    inputs = [repeated(q, readers), repeated(k, kv_num_heads), value, decay, beta]
    attributes |= {"q_num_heads": readers, "kv_num_heads": kv_num_heads}

    def tokens(start: Dim, count: Dim, state: Tensor | None, outputs: int) -> list[Tensor]:
        for x in (x for x in inputs if x is not None):
            shaped(b, x, [None, length, None], "an input")
        parts = [None if x is None else b.slice(x, 1, start, count) for x in inputs]
        return b.LinearAttention(*parts[:3], state, *parts[3:], outputs=outputs, **attributes)

    if not state_window:
        return tokens(0, length, past, 2)
    count = b.minimum(length, bounded("state_window", state_window))
    early, state = tokens(0, length - count, _latest(b, past, state_window), 2)
    late, _, states = tokens(length - count, count, state, 3)
    return [b.concat([early, late], 1), _in_window(b, b.move_axis(states, 1, 0), state_window)]


@rule("LinearAttentionGate", domain=MICROSOFT)
def linear_attention_gate(
    b: Builder, x: Tensor, bias: Tensor, scale: Tensor, rate: Tensor | None = None
) -> tuple[Tensor, Tensor | None]:
    shaped(b, scale, x.shape[-1:], "decay_scale")
    shaped(b, rate, x.shape, "the rate")
    decay = widen(scale) * b.Softplus(biased(b, x, bias))
    return decay.cast(x.dtype), None if rate is None else b.Sigmoid(rate)
