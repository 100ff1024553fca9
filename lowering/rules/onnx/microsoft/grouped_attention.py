"""GroupQueryAttention: a decoder's whole step from its projections to its result."""

import math
from collections.abc import Callable

from lowerline.lowering.builder import Builder, Dim, Expr, Tensor
from lowerline.lowering.expr.nodes import MAX_SIZE
from lowerline.lowering.rules.common.arguments import (
    bounded,
    check_flags,
    one_of,
    ranked,
    shaped,
)
from lowerline.lowering.rules.onnx.attention import (
    attend,
    checked_size,
    heads_first,
    merge_heads,
    score_scale,
    sees,
    soft_capped,
    ungrouped,
)
from lowerline.lowering.rules.onnx.microsoft.attention import check_bias, split_projections
from lowerline.lowering.rules.onnx.microsoft.caches import Coding, updated
from lowerline.lowering.rules.onnx.microsoft.fused import MICROSOFT
from lowerline.lowering.rules.registry import rule
from lowerline.support.dtypes import F32, I64
from lowerline.support.errors import ModelError


def _softmax_with_sinks(
    b: Builder, sinks: Tensor, key: Callable[[Expr, Expr], Expr], own: Tensor
) -> Callable[[Tensor], Tensor]:
    """Each head has one more score, whose value is zero.

    It joins that of one key, `key(row, query)`, whose score is `own`, and which passes on only its
    part of their weight. So no key is added, and the whole stays one `ll.attention`.
    """

    def merged(own: Expr, sink: Expr) -> Expr:
        top, gap = b.maximum(own, sink), abs(own - sink)
        return b.select(own == -math.inf, sink, top + (-gap).exp().log1p())

    sinks = b.reshape(sinks.cast(F32), [*own.shape[1:3], 1])
    both = b.map(merged, own, sinks)
    part = b.select(own == -math.inf, 0, b.Sigmoid(own - sinks))

    def at_key(x: Tensor, changed: Callable[..., Expr]) -> Tensor:
        def element(*i: Expr) -> Expr:
            return b.select(i[4] == key(i[0], i[3]), changed(x[i], i[:4]), x[i])

        return b.compute(x.shape, element)

    def softmax(scores: Tensor) -> Tensor:
        shares = b.Softmax(at_key(scores, lambda _, row: both[row]))
        return at_key(shares, lambda share, row: share * part[row])

    return softmax


def _new_places(
    b: Builder,
    last_keys: Tensor,
    query_lengths: Tensor | None,
    batch: Dim,
    queries: Dim,
    longest: Dim,
    is_prompt: Expr | bool,
) -> tuple[Tensor, Tensor]:
    """Where each row's new keys start in the cache, and where they end."""
    ends = b.reshape(last_keys, [batch]).cast(I64) + 1
    least = 0 if query_lengths is not None else b.select(is_prompt, 0, queries - 1)
    b.check_range(ends - 1, least, longest, "index of the last key")
    if query_lengths is None:
        return b.map(lambda end: b.select(is_prompt, 0, end - queries), ends), ends
    b.check_range(query_lengths, 0, queries + 1, "amount of queries")
    starts = ends - b.reshape(query_lengths, [batch]).cast(I64)
    b.check_range(starts, 0, longest + 1, "amount of cached keys")
    return starts, ends


@rule("GroupQueryAttention", domain=MICROSOFT, specializes="the width of the rotary caches")
def group_query_attention(
    b: Builder,
    query: Tensor,
    key: Tensor | None,
    value: Tensor | None,
    past_key: Tensor | None,
    past_value: Tensor | None,
    last_keys: Tensor,
    total_length: Tensor,
    cos: Tensor | None = None,
    sin: Tensor | None = None,
    positions: Tensor | None = None,
    attention_bias: Tensor | None = None,
    sinks: Tensor | None = None,
    k_scale: Tensor | None = None,
    v_scale: Tensor | None = None,
    q_norm: Tensor | None = None,
    k_norm: Tensor | None = None,
    query_lengths: Tensor | None = None,
    *,
    num_heads: int,
    kv_num_heads: int,
    scale: float = 0.0,
    softcap: float = 0.0,
    causal: int = 1,
    local_window_size: int = -1,
    do_rotary: int = 0,
    rotary_interleaved: int = 0,
    smooth_softmax: int = 0,
    qk_output: int = 0,
    qk_norm_epsilon: float = 1e-6,
    q_norm_epsilon: float | None = None,
    k_norm_epsilon: float | None = None,
    sliding_window_cache: int = 0,
    k_quant_type: str = "NONE",
    v_quant_type: str = "NONE",
    kv_cache_bit_width: int = 0,
) -> list[Tensor | None]:
    """Each row of the batch has its own length; its new keys follow its old ones in the cache.

    A layer that borrows another's cache has no new keys.
    """
    check_flags(causal=causal, do_rotary=do_rotary, sliding_window_cache=sliding_window_cache)
    one_of("qk_output", qk_output, 0, *([] if sliding_window_cache else [1, 2]))
    b.check((key is None) == (value is None), "the key and the value go together")
    b.check((past_key is None) == (past_value is None), "past_key and past_value go together")
    counts = [bounded("num_heads", num_heads), *[bounded("kv_num_heads", kv_num_heads)] * 2]
    b.check(num_heads % kv_num_heads == 0, "{} query heads cannot share {} key heads", *counts[:2])
    if key is None or value is None:
        sizes = [ranked(query, 3)[2] // sum(counts) * count for count in counts]
        parts = split_projections(b, query, sizes)
    else:
        parts = [query, key, value]
    q, k, v = (heads_first(b, x, count, "an input") for x, count in zip(parts, counts))
    (batch, _, queries, width), longest = q.shape, b.size(total_length.item())
    added = shaped(b, k, [batch, kv_num_heads, None, width], "the new keys")[2]
    b.check((added == queries) | (added == 0), "{} queries have {} new keys", queries, added)
    is_prompt = query_lengths is None and queries == longest  # whose short rows end in padding
    given = last_keys, query_lengths, batch, queries, longest
    starts, ends = b.once(("new keys", *given), lambda: _new_places(b, *given, is_prompt))

    def position(n: Expr, t: Expr) -> Expr:
        at = starts[n] + t
        if positions is not None:
            rows, columns = shaped(b, positions, [None, None], "position_ids")
            fits = is_prompt | ((rows == batch) & (columns >= queries))
            b.check(fits & (positions.size > 0), "position_ids of {} are too few", positions.shape)
            at = b.select(is_prompt, positions[0, 0].cast(I64) + t, positions.get([n, t]).cast(I64))
        return at if query_lengths is None else b.select(starts[n] + t < ends[n], at, 0)

    def prepared(x: Tensor, norm: Tensor | None, epsilon: float | None) -> Tensor:
        if norm is not None:
            x = b.RMSNormalization(x, norm, epsilon=epsilon or qk_norm_epsilon)
        if not do_rotary:
            return x
        if cos is None or sin is None:
            raise ModelError("do_rotary needs cos_cache and sin_cache")
        shape = batch, x.shape[2]
        at = b.once(("positions", starts, positions, shape), lambda: b.compute(shape, position))
        pairs = b.value(shaped(b, cos, [None, None], "a cache")[1])
        layout = {"interleaved": rotary_interleaved, "rotary_embedding_dim": 2 * pairs}
        return b.RotaryEmbedding(x, cos, sin, at, **layout)

    q, k = prepared(q, q_norm, q_norm_epsilon), prepared(k, k_norm, k_norm_epsilon)
    k_coding = Coding.of(b, k_quant_type, kv_cache_bit_width, k_scale, past_key, k)
    v_coding = Coding.of(b, v_quant_type, kv_cache_bit_width, v_scale, past_value, v)
    codings = k_coding, v_coding
    new = [coding.encoded(x) if coding else x for coding, x in zip(codings, (k, v))]
    past = [
        b.full([batch, kv_num_heads, 0, x.shape[3]], 0, x.dtype) if old is None else old
        for old, x in zip((past_key, past_value), new)
    ]
    slides = bounded("local_window_size", local_window_size) if sliding_window_cache else None
    caches = updated(b, past, new, starts, ends, longest, slides)
    k, v = (coding.steps(x) if coding else x for coding, x in zip(codings, caches.seen))
    q, keys, first = k_coding.scaled(q) if k_coding else q, k.shape[2], caches.first
    places = (starts, ends) if first is None else (starts - first, ends - first)

    def window(n: Expr, i: Expr) -> list[Dim]:
        start, end = (checked_size(b, x[n]) for x in places)
        begin = 0 if local_window_size < 0 else start + i + 1 - min(local_window_size, MAX_SIZE)
        return [begin, end, *[start + i + 1] * causal]

    def bias_of(given: Tensor) -> Tensor:
        check_bias(b, given, queries, b.maximum(longest, ranked(given, 4)[-1]))
        if first is None:
            return b.slice(given.cast(F32), 3, 0, keys)
        given = b.broadcast_to(given.cast(F32), [batch, *given.shape[1:]])
        shape, offsets = [*given.shape[:3], keys], first
        return b.compute(shape, lambda n, h, i, j: given.get([n, h, i, offsets[n] + j]))

    def own_key(n: Expr, i: Expr) -> Expr:
        """The last that a query sees, if it sees any."""
        start, end = (checked_size(b, x[n]) for x in places)
        return b.minimum(start + i, end - 1) if causal else end - 1

    def own_scores() -> Tensor:
        shape = [batch, kv_num_heads, num_heads // kv_num_heads, queries]
        mine = b.compute(
            [batch, kv_num_heads, 1, queries, width],
            lambda n, h, _, i, d: k[n, h, own_key(n, i), d],
        )
        dots = b.sum(b.view(q.cast(F32), [*shape, width]) * mine.cast(F32), -1)
        scores = soft_capped(b, dots * score_scale(b, scale or None, width).cast(F32), softcap)
        if bias is None:
            return scores
        whole = b.broadcast_to(bias, [batch, num_heads, queries, keys])
        terms = b.compute(whole.shape[:3], lambda n, h, i: whole[n, h, i, own_key(n, i)])
        return scores + b.view(terms, shape)

    bias, softmax = None if attention_bias is None else bias_of(attention_bias), None
    if sinks is not None or smooth_softmax == 1:
        sinks = b.full([num_heads], 0, F32) if sinks is None else sinks
        softmax = _softmax_with_sinks(b, sinks, own_key, own_scores())
    y, steps = attend(b, q, k, v, bias, window, scale or None, softcap, softmax)
    y = merge_heads(b, v_coding.scaled(ungrouped(b, y)) if v_coding else y).cast(query.dtype)
    if not qk_output:
        return [y, *caches.present, None]
    seen = b.compute([batch, 1, queries, keys], lambda n, _, i, j: sees(window, n, i, j))
    scores = ungrouped(b, steps[1 + qk_output]).cast(query.dtype)
    return [y, *caches.present, b.select(seen, scores, 0)]
