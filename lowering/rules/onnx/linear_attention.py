"""The layers of sequence models that carry a state of fixed size from one call to the next."""

from lowerline.lowering.builder import Builder, Expr, Tensor
from lowerline.lowering.rules.common.arguments import bounded, one_of, shaped, widen
from lowerline.lowering.rules.onnx.attention import score_scale, split_heads
from lowerline.lowering.rules.registry import rule
from lowerline.support import dtypes


@rule("CausalConvWithState")
def causal_conv_with_state(
    b: Builder,
    x: Tensor,
    w: Tensor,
    bias: Tensor | None = None,
    past: Tensor | None = None,
    *,
    activation: str = "none",
    dilation: int = 1,
) -> tuple[Tensor, Tensor]:
    one_of("activation", activation, "none", "silu", "swish")
    batch, channels, length = shaped(b, x, [None] * 3, "the input")
    taps, wide = shaped(b, w, [channels, 1, None], "the weights")[2], dtypes.widened(x.dtype)
    b.check((taps > 0) & (dilation > 0), "the kernel size and the dilation must be positive")
    history = b.size((taps - 1) * bounded("the dilation", dilation))
    if past is None:
        samples = b.pad(x, [0, 0, history], [0, 0, 0])
    else:
        shaped(b, past, [batch, channels, history], "past_state")
        samples = b.concat([past, x], 2)

    def element(n: Expr, c: Expr, t: Expr) -> Expr:
        def term(k: Expr) -> Expr:
            return samples[n, c, t + k * dilation].cast(wide) * w[c, 0, k].cast(wide)

        return b.fold("add", [taps], term)

    y = b.compute(x.shape, element)
    if bias is not None:
        shaped(b, bias, [channels], "the bias")
        y = y + b.view(bias.cast(wide), [channels, 1])
    y = y if activation == "none" else b.Swish(y)
    return y.cast(x.dtype), b.slice(samples, 2, length, history)


@rule("LinearAttention")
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
    v_num_heads: int = 0,
    update_rule: str = "gated_delta",
    scale: float = 0.0,
    chunk_size: int = 64,
) -> list[Tensor]:
    one_of("update_rule", update_rule, "linear", "gated", "delta", "gated_delta")
    for name, given, word in (("decay", decay, "gated"), ("beta", beta, "delta")):
        verb = "needs" if given is None else "takes no"
        b.check((given is not None) == (word in update_rule), f"{update_rule} {verb} {name}")
    heads, readers = v_num_heads or kv_num_heads, v_num_heads or q_num_heads
    q = split_heads(b, widen(query), q_num_heads, "a query")
    k = split_heads(b, widen(key), kv_num_heads, "a key")
    v = split_heads(b, widen(value), heads, "a value")
    fits = readers % kv_num_heads == 0 and (not v_num_heads or q_num_heads == kv_num_heads)
    b.check(
        fits, "{} query, {} key and {} value heads do not fit", q_num_heads, kv_num_heads, heads
    )
    (batch, length, _, depth), width = q.shape, v.shape[3]
    shaped(b, key, [batch, length, kv_num_heads * depth], "the keys")
    shaped(b, value, [batch, length, value.shape[2]], "the values")
    shape, state_type = [batch, heads, depth, width], (query if past is None else past).dtype
    shaped(b, past, shape, "past_state")
    q, k = repeated_heads(b, q, readers), repeated_heads(b, k, heads)
    q = b.view(q, [batch, length, heads, readers // heads, depth])
    if decay is not None:
        decay = b.broadcast_to(split_heads(b, widen(decay), heads, "a decay").exp(), k.shape)
    if beta is not None:
        beta = b.broadcast_to(widen(beta), [batch, length, heads])

    def step(t: Expr, state: Tensor, outputs: Tensor, *states: Tensor) -> list[Tensor]:
        def now(x: Tensor, *tail: int) -> Tensor:
            shape = [batch, *x.shape[2:]]
            return b.view(b.compute(shape, lambda n, *i: x[n, t, *i]), [*shape, *tail])

        def logged(log: Tensor, x: Tensor) -> Tensor:
            row = b.view(x.cast(log.dtype), [batch, 1, *log.shape[2:]])
            return b.update(log, row, [0, t, *[0] * (log.rank - 2)])

        state, change = state if decay is None else state * now(decay, 1), now(v)
        if beta is not None:
            change = now(beta, 1) * (change - b.Einsum(now(k), state, equation="bhk,bhkv->bhv"))
        state = state + now(k, 1) * b.view(change, [batch, heads, 1, width])
        read = b.Einsum(now(q), state, equation="bhgk,bhkv->bhgv")
        read = read * score_scale(b, scale or None, depth).cast(read.dtype)
        return [state, logged(outputs, read), *(logged(log, state) for log in states)]

    start = [
        b.full(shape, 0, q.dtype) if past is None else past.cast(q.dtype),
        b.empty([batch, length, readers * width], query.dtype),
        *([b.empty([batch, length, *shape[1:]], state_type)] if b.wants(2) else []),
    ]
    state, outputs, *states = b.repeat(length, step, start)
    return [outputs, state.cast(state_type), *states]


def repeated_heads(b: Builder, x: Tensor, heads: int) -> Tensor:
    """Each head as often in a row as it takes to have `heads` of them."""
    batch, length, given, depth = x.shape
    return b.compute(
        [batch, length, heads, depth], lambda n, t, h, d: x[n, t, h // (heads // given), d]
    )
