"""ONNX Runtime's attention ops. Each arranges heads, caches and masks as ONNX's Attention does."""

from collections.abc import Sequence
from typing import Any

from lowerline.lowering.builder import Builder, Dim, Expr, Tensor
from lowerline.lowering.rules.common.arguments import (
    check_flags,
    counted,
    ranked,
    shaped,
    widen,
)
from lowerline.lowering.rules.onnx.attention import (
    attend,
    heads_first,
    merge_heads,
    ungrouped,
)
from lowerline.lowering.rules.onnx.microsoft.fused import MICROSOFT, biased
from lowerline.lowering.rules.registry import rule
from lowerline.support.dtypes import F32, I64


def split_projections(b: Builder, x: Tensor, sizes: Sequence[Dim]) -> list[Tensor]:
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


def _of_beams(b: Builder, x: Tensor, sources: Tensor, past: Dim) -> Tensor:
    """Each row of the batch is a beam, which takes each past token from the beam that made it."""
    batch, beams, room = shaped(b, sources, [None] * 3, "cache_indirection")
    fits = (batch * beams == x.shape[0]) & (past <= room)
    b.check(fits, "cache_indirection of {} does not fit a cache of {}", sources.shape, x.shape)
    b.check_range(b.slice(sources, 2, 0, past), 0, beams, "index of a beam")

    def element(n: Expr, h: Expr, j: Expr, d: Expr) -> Expr:
        source = n // beams * beams + sources.get([n // beams, n % beams, j]).cast(I64)
        return x[b.select(j < past, source, n), h, j, d]

    return b.compute(x.shape, element)


def check_bias(b: Builder, bias: Tensor, queries: Dim, keys: Dim) -> None:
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
    b.check((past_key is None) == (past_value is None), "past_key and past_value go together")
    if key is None:
        parts = unpacked(query, 3)
    else:
        parts = [query, *(unpacked(key, 2) if value is None else [key, value])]
    if bias is not None:  # keys and values that come split into heads have theirs already
        sizes = [ranked(x, 3)[-1] * (num_heads if x.rank == 4 else 1) for x in parts]
        pairs = zip(parts, split_projections(b, bias, sizes))
        parts = [x if x.rank == 4 else biased(b, x, part) for x, part in pairs]
    q, new_k, new_v = (heads_first(b, x, num_heads, "an input") for x in parts)
    k, present_key = _appended(b, past_key, new_k, past_length)
    v, present_value = _appended(b, past_value, new_v, past_length)
    batch, queries, keys = q.shape[0], q.shape[2], k.shape[2]
    if cache_indirection is not None and past_key is not None:
        k, v = (_of_beams(b, x, cache_indirection, keys - new_k.shape[2]) for x in (k, v))
    terms = []
    if attention_bias is not None:
        check_bias(b, attention_bias, queries, keys)
        terms.append(attention_bias.cast(F32))
    if mask is not None:
        terms.append(_padding_bias(b, mask, [batch, queries, keys], mask_filter_value))

    def window(_: Expr, i: Expr) -> tuple[Dim, Dim]:
        return 0, b.select(queries == 1, keys, keys - new_k.shape[2] + i + 1)

    added = b.Sum(*terms) if terms else None
    y, scores = attend(b, q, k, v, added, window if unidirectional else None, scale or None)
    results = merge_heads(b, y), present_key, present_value, ungrouped(b, scores[2])
    return [x.cast(query.dtype) for x in results]


@rule("DecoderMaskedMultiHeadAttention", domain=MICROSOFT)
def decoder_masked_multi_head_attention(
    b: Builder,
    query: Tensor,
    key: Tensor | None = None,
    value: Tensor | None = None,
    mask: Tensor | None = None,
    attention_bias: Tensor | None = None,
    past_key: Tensor | None = None,
    past_value: Tensor | None = None,
    past_length: Tensor | None = None,
    beam_width: Tensor | None = None,
    cache_indirection: Tensor | None = None,
    bias: Tensor | None = None,
    *,
    past_present_share_buffer: int = 0,
    output_qk: int = 0,
    **attributes: Any,
) -> list[Tensor]:
    """MultiHeadAttention for one token, with its inputs in another order."""
    if key is None:
        query, key, value = split_projections(b, query, [ranked(query, 3)[2] // 3] * 3)
    if past_present_share_buffer and past_key is not None:
        b.check(past_length is not None, "a shared buffer needs past_sequence_length")
    caches = past_key, past_value, past_length if past_present_share_buffer else None
    inputs = query, key, value, bias, mask, attention_bias, *caches, cache_indirection
    return multi_head_attention(b, *inputs, **attributes)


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
    **attributes: Any,
) -> list[Tensor | None]:
    shaped(b, weights, [None, None], "the weights")
    projected = biased(b, b.MatMul(widen(x), widen(weights)), bias)
    results = attend_projected(b, projected, mask, past, attention_bias, past_length, **attributes)
    return [None if y is None else y.cast(x.dtype) for y in results]


def attend_projected(
    b: Builder,
    projected: Tensor,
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
    """The queries, keys and values lie side by side. One cache holds both keys and values."""
    b.check(not do_rotary, "do_rotary is not supported")
    parts = split_projections(b, projected, qkv_hidden_sizes or [ranked(projected, 3)[2] // 3] * 3)
    caches = [None, None]
    if past is not None:
        shaped(b, past, [2, *[None] * 4], "the past")
        caches = [b.view(b.slice(past, 0, i, 1), past.shape[1:]) for i in (0, 1)]
    if past_present_share_buffer:
        b.check(past_length is not None, "a shared buffer needs past_sequence_length")
    used = past_length if past_present_share_buffer else None
    inputs = [None, mask, attention_bias, *caches, used]
    y, *present = b.MultiHeadAttention(*parts, *inputs, domain=MICROSOFT, outputs=3, **attributes)
    return y, b.concat([b.view(t, [1, *t.shape]) for t in present], 0) if b.wants(1) else None
