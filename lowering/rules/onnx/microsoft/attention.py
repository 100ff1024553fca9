"""ONNX Runtime's attention ops. Each arranges heads, caches and masks as ONNX's Attention does."""

import math
from collections.abc import Sequence
from typing import Any

from lowerline.lowering.builder import Builder, Dim, Expr, Tensor
from lowerline.lowering.builder.growing import Growing
from lowerline.lowering.expr.nodes import MAX_SIZE
from lowerline.lowering.rules.common.arguments import (
    bounded,
    check_flags,
    counted,
    one_of,
    ranked,
    shaped,
    widen,
)
from lowerline.lowering.rules.onnx.attention import (
    attend,
    checked_size,
    heads_first,
    merge_heads,
    sees,
    ungrouped,
)
from lowerline.lowering.rules.onnx.microsoft.fused import MICROSOFT, biased
from lowerline.lowering.rules.registry import rule
from lowerline.support.dtypes import F32, I64
from lowerline.support.errors import ModelError


def _refuse(**given: object) -> None:
    for name, value in given.items():
        if isinstance(value, Tensor) or value:
            raise ModelError(f"{name} is not supported")


def _split(b: Builder, x: Tensor, sizes: Sequence[Dim]) -> list[Tensor]:
    """Along the last axis, into the parts of the query, the key and the value."""
    sizes = [b.size(size) for size in counted("the hidden sizes", sizes, 3)]
    b.check(ranked(x, 1)[-1] == sum(sizes), "{} does not hold {} features", x.shape, sum(sizes))
    return [b.slice(x, -1, sum(sizes[:i]), size) for i, size in enumerate(sizes)]


def _padding_bias(b: Builder, mask: Tensor, shape: Sequence[Dim], hidden: float) -> Tensor:
    """`hidden` for each key that the mask hides. `shape` is batch x queries x keys."""
    batch, queries, keys = shape
    if mask.rank == 1:  # where each row ends, perhaps followed by where it starts
        (size,) = mask.shape
        fits = (size == batch) | (size == 2 * batch) | (size == 3 * batch + 2)
        b.check(fits, "a mask of {} does not fit a batch of {}", size, batch)

        def inside(n: Expr, _: Expr, j: Expr) -> Expr:
            start = b.select(size == 2 * batch, mask.get([batch + n]).cast(I64), 0)
            return (start <= j) & (j < mask[n].cast(I64))

        seen = b.compute([batch, 1, keys], inside)
    elif mask.rank == 2:
        seen = b.view(b.broadcast_to(mask > 0, [batch, keys]), [batch, 1, keys])
    else:
        shaped(b, mask, [batch, queries, keys], "the mask")
        seen = mask > 0
    return b.view(b.select(seen, b.literal(0, F32), hidden), [batch, 1, seen.shape[1], keys])


def _appended(
    b: Builder, past: Tensor | None, new: Tensor, used: Tensor | None
) -> tuple[Tensor, Tensor]:
    """What is attended to, and the next cache. With `used`, the cache is a buffer that full."""
    if past is None:
        return new, new
    new = new.cast(past.dtype)
    if used is None:
        present = b.concat([past, new], 2)
        return present, present
    shaped(b, past, [*new.shape[:2], None, new.shape[3]], "the cache")
    start = b.size(used.item())
    present = b.update(past, new, [0, 0, start, 0])
    return b.slice(present, 2, 0, start + new.shape[2]), present


def _check_bias(b: Builder, bias: Tensor, queries: Dim, keys: Dim) -> None:
    shaped(b, bias, [None, None, queries, keys], "the attention bias")


@rule("MultiHeadAttention", domain=MICROSOFT)
def multi_head_attention(
    b: Builder,
    query: Tensor,
    key: Tensor | None = None,
    value: Tensor | None = None,
    bias: Tensor | None = None,
    mask: Tensor | None = None,
    attention_bias: Tensor | None = None,
    past_key: Tensor | None = None,
    past_value: Tensor | None = None,
    past_length: Tensor | None = None,
    cache_indirection: Tensor | None = None,
    *,
    num_heads: int,
    scale: float = 0.0,
    mask_filter_value: float = -10000.0,
    unidirectional: int = 0,
) -> list[Tensor]:
    def unpacked(x: Tensor, count: int) -> list[Tensor]:
        shaped(b, x, [None, None, num_heads, count, None], "a packed input")
        shape = [*x.shape[:2], num_heads * x.shape[4]]
        return [b.view(b.slice(x, 3, i, 1), shape) for i in range(count)]

    check_flags(unidirectional=unidirectional)
    _refuse(cache_indirection=cache_indirection)
    b.check((past_key is None) == (past_value is None), "past_key and past_value go together")
    if key is None:
        parts = unpacked(query, 3)
    else:
        parts = [query, *(unpacked(key, 2) if value is None else [key, value])]
    if bias is not None:  # keys and values that come split into heads have theirs already
        sizes = [ranked(x, 3)[-1] * (num_heads if x.rank == 4 else 1) for x in parts]
        pairs = zip(parts, _split(b, bias, sizes))
        parts = [x if x.rank == 4 else biased(b, x, part) for x, part in pairs]
    q, new_k, new_v = (heads_first(b, x, num_heads, "an input") for x in parts)
    k, present_key = _appended(b, past_key, new_k, past_length)
    v, present_value = _appended(b, past_value, new_v, past_length)
    batch, queries, keys = q.shape[0], q.shape[2], k.shape[2]
    terms = []
    if attention_bias is not None:
        _check_bias(b, attention_bias, queries, keys)
        terms.append(attention_bias.cast(F32))
    if mask is not None:
        terms.append(_padding_bias(b, mask, [batch, queries, keys], mask_filter_value))

    def window(_: Expr, i: Expr) -> tuple[Dim, Dim]:
        return 0, b.select(queries == 1, keys, keys - new_k.shape[2] + i + 1)

    added = b.Sum(*terms) if terms else None
    y, scores = attend(b, q, k, v, added, window if unidirectional else None, scale or None)
    results = merge_heads(b, y), present_key, present_value, ungrouped(b, scores[2])
    return [x.cast(query.dtype) for x in results]


@rule("Attention", domain=MICROSOFT)
def attention(
    b: Builder,
    x: Tensor,
    weights: Tensor,
    bias: Tensor | None = None,
    mask: Tensor | None = None,
    past: Tensor | None = None,
    attention_bias: Tensor | None = None,
    past_length: Tensor | None = None,
    *,
    qkv_hidden_sizes: Sequence[int] = (),
    past_present_share_buffer: int = 0,
    do_rotary: int = 0,
    rotary_embedding_dim: int = 0,
    **attributes: Any,
) -> tuple[Tensor, Tensor | None]:
    _refuse(do_rotary=do_rotary)
    columns = shaped(b, weights, [None, None], "the weights")[1]
    projected = biased(b, b.MatMul(widen(x), widen(weights)), bias)
    parts = _split(b, projected, qkv_hidden_sizes or [columns // 3] * 3)
    caches = [None, None]
    if past is not None:
        shaped(b, past, [2, *[None] * 4], "the past")
        caches = [b.view(b.slice(past, 0, i, 1), past.shape[1:]) for i in (0, 1)]
    if past_present_share_buffer:
        b.check(past_length is not None, "a shared buffer needs past_sequence_length")
    used = past_length if past_present_share_buffer else None
    inputs = [None, mask, attention_bias, *caches, used]
    y, *present = b.MultiHeadAttention(*parts, *inputs, domain=MICROSOFT, outputs=3, **attributes)
    if not b.wants(1):
        return y.cast(x.dtype), None
    return y.cast(x.dtype), b.concat([b.view(t, [1, *t.shape]) for t in present], 0).cast(x.dtype)


@rule("RotaryEmbedding", domain=MICROSOFT)
def rotary_embedding(
    b: Builder,
    x: Tensor,
    positions: Tensor,
    cos: Tensor,
    sin: Tensor,
    *,
    num_heads: int = 0,
    rotary_embedding_dim: int = 0,
    interleaved: int = 0,
    is_packed_batching: int = 0,
    scale: float = 1.0,
) -> Tensor:
    """`scale` belongs to the making of the caches, and has no effect here."""
    if positions.rank < 2:  # only the first token's
        first = positions.item()
        positions = b.compute([1, ranked(x, 3)[-2]], lambda _, t: t + b.cast(first, I64))
    if x.rank == 3 and not num_heads:  # each head is as wide as the caches say
        b.check(not rotary_embedding_dim, "rotary_embedding_dim needs num_heads")
        width = 2 * shaped(b, cos, [None, None], "a cache")[1]
        b.check(width > 0, "a cache of {} is empty", cos.shape)
        heads = b.transpose(b.reshape(x, [*x.shape[:2], x.shape[2] // width, width]), [0, 2, 1, 3])
        return merge_heads(
            b, b.RotaryEmbedding(heads, cos, sin, positions, interleaved=interleaved)
        )
    layout = {"num_heads": num_heads, "rotary_embedding_dim": rotary_embedding_dim}
    return b.RotaryEmbedding(x, cos, sin, positions, interleaved=interleaved, **layout)


@rule("GroupQueryAttention", domain=MICROSOFT, specializes="the width of the rotary caches")
def group_query_attention(
    b: Builder,
    query: Tensor,
    key: Tensor | None,
    value: Tensor | None,
    past_key: Tensor | None,
    past_value: Tensor | None,
    last_keys: Tensor,
    longest: Tensor,
    cos: Tensor | None = None,
    sin: Tensor | None = None,
    positions: Tensor | None = None,
    attention_bias: Tensor | None = None,
    sinks: Tensor | None = None,
    k_scale: Tensor | None = None,
    v_scale: Tensor | None = None,
    q_norm: Tensor | None = None,
    k_norm: Tensor | None = None,
    query_seqlens: Tensor | None = None,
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
    """Each row of the batch has its own length; its new keys follow its old ones in the cache."""
    _refuse(k_scale=k_scale, v_scale=v_scale, query_seqlens=query_seqlens)
    _refuse(sliding_window_cache=sliding_window_cache)
    one_of("the cache's quantization", f"{k_quant_type}/{v_quant_type}", "NONE/NONE")
    check_flags(causal=causal, do_rotary=do_rotary)
    one_of("qk_output", qk_output, 0, 1, 2)
    b.check((key is None) == (value is None), "the key and the value go together")
    b.check((past_key is None) == (past_value is None), "past_key and past_value go together")
    counts = [bounded("num_heads", num_heads), *[bounded("kv_num_heads", kv_num_heads)] * 2]
    if key is None or value is None:
        parts = _split(b, query, [ranked(query, 3)[2] // sum(counts) * count for count in counts])
    else:
        parts = [query, key, value]
    q, k, v = (heads_first(b, x, count, "an input") for x, count in zip(parts, counts))
    (batch, _, queries, width), keys = q.shape, b.size(longest.item())
    last = b.reshape(last_keys, [batch]).cast(I64)
    is_prompt = queries == keys  # whose shorter rows are padded at the end
    b.check_range(last, b.select(is_prompt, 0, queries - 1), keys, "index of the last key")
    starts = b.map(lambda n: b.select(is_prompt, 0, n + 1 - queries), last)

    def position(n: Expr, t: Expr) -> Expr:
        if positions is None:
            return starts[n] + t
        rows, columns = shaped(b, positions, [None, None], "position_ids")
        fits = is_prompt | ((rows == batch) & (columns >= queries))
        b.check(fits & (positions.size > 0), "position_ids of {} are too few", positions.shape)
        return b.select(is_prompt, positions[0, 0].cast(I64) + t, positions.get([n, t]).cast(I64))

    def prepared(x: Tensor, norm: Tensor | None, epsilon: float | None) -> Tensor:
        if norm is not None:
            x = b.RMSNormalization(x, norm, epsilon=epsilon or qk_norm_epsilon)
        if not do_rotary:
            return x
        if cos is None or sin is None:
            raise ModelError("do_rotary needs cos_cache and sin_cache")
        at = b.compute([batch, queries], position)
        pairs = b.value(shaped(b, cos, [None, None], "a cache")[1])
        layout = {"interleaved": rotary_interleaved, "rotary_embedding_dim": 2 * pairs}
        return b.RotaryEmbedding(x, cos, sin, at, **layout)

    is_appended = False
    if isinstance(past_key, Growing):
        differences = b.map(lambda start: abs(start - past_key.shape[2]), starts)
        is_appended = (b.sum(differences).item() == 0) & (keys == past_key.shape[2] + queries)

    def cached(past: Tensor | None, new: Tensor) -> Tensor:
        shaped(b, new, [batch, kv_num_heads, queries, width], "the new keys and values")
        old = b.full([batch, kv_num_heads, 0, width], 0, new.dtype) if past is None else past
        shaped(b, old, [batch, kv_num_heads, None, width], "the cache")
        b.check_range(starts, 0, old.shape[2] + 1, "amount of cached keys")
        if isinstance(old, Growing) and b.assume(
            is_appended, "all rows' new keys follow the cache"
        ):
            return b.concat([old, new], 2)

        def element(n: Expr, h: Expr, j: Expr, d: Expr) -> Expr:
            token = b.minimum(b.maximum(j - starts[n], 0), queries - 1)
            added = new.load([n, h, token, d], b.literal(queries) > 0)
            rest = b.select(j < starts[n] + queries, added, 0)
            return b.select(j < starts[n], old.get([n, h, j, d]), rest)

        return b.compute([batch, kv_num_heads, b.maximum(keys, old.shape[2]), width], element)

    def window(n: Expr, i: Expr) -> list[Dim]:
        after = checked_size(b, starts[n]) + i + 1
        first = 0 if local_window_size < 0 else after - min(local_window_size, MAX_SIZE)
        return [first, checked_size(b, last[n]) + 1, *[after] * causal]

    q = prepared(q, q_norm, q_norm_epsilon)
    present = [cached(past_key, prepared(k, k_norm, k_norm_epsilon)), cached(past_value, v)]
    k, v = (b.slice(x, 2, 0, keys) for x in present)
    bias, has_sinks = None, sinks is not None or smooth_softmax == 1
    if attention_bias is not None:
        _check_bias(b, attention_bias, queries, b.maximum(keys, ranked(attention_bias, 4)[-1]))
        bias = b.slice(attention_bias.cast(F32), 3, 0, keys)
    seen = b.compute([batch, 1, queries, keys], lambda n, _, i, j: sees(window, n, i, j))
    if has_sinks:  # one more key, whose value is zero
        k, v = (b.pad(x, [0] * 4, [0, 0, 1, 0]) for x in (k, v))
        logits = b.full([1], 0, F32) if sinks is None else b.reshape(sinks, [num_heads, 1, 1])
        bias = b.select(seen, b.literal(0, F32) if bias is None else bias, -math.inf)
        pieces = ((bias, keys), (logits.cast(F32), 1))
        bias = b.concat([b.broadcast_to(x, [batch, num_heads, queries, n]) for x, n in pieces], 3)
    y, steps = attend(b, q, k, v, bias, None if has_sinks else window, scale or None, softcap)
    if not qk_output:
        return [merge_heads(b, y), *present, None]
    scores = b.slice(ungrouped(b, steps[1 + qk_output]).cast(query.dtype), 3, 0, keys)
    return [merge_heads(b, y), *present, b.select(seen, scores, 0)]
