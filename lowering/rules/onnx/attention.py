"""Softmax attention and rotary position embeddings."""

import math
from collections.abc import Callable, Sequence
from typing import Any

from lowerline.lowering.builder import Builder, Dim, Expr, Tensor
from lowerline.lowering.rules.common.arguments import check_flags, one_of, ranked, shaped, widen
from lowerline.lowering.rules.registry import rule
from lowerline.support import dtypes
from lowerline.support.dtypes import BOOL, F64
from lowerline.support.errors import ModelError

_Graph = Callable[[Tensor], Sequence[Tensor]]


def split_heads(b: Builder, x: Tensor, heads: int | None, what: str) -> Tensor:
    """From batch x length x features to batch x length x heads x width."""
    b.check(x.rank == 3, "expected {} of rank 3, not {}", what, x.shape)
    if heads is None or heads < 1:
        raise ModelError(f"{what} of rank 3 needs a positive number of heads")
    b.check(x.shape[2] % heads == 0, "{} of {} cannot have {} heads", what, x.shape, heads)
    return b.view(x, [*x.shape[:2], heads, x.shape[2] // heads])


def score_scale(b: Builder, scale: float | None, width: Dim) -> Expr:
    return 1 / b.cast(width, F64).sqrt() if scale is None else b.literal(scale, F64)


def heads_first(b: Builder, x: Tensor, heads: int | None, what: str) -> Tensor:
    return x if x.rank == 4 else b.transpose(split_heads(b, x, heads, what), [0, 2, 1, 3])


def merge_heads(b: Builder, x: Tensor) -> Tensor:
    """From batch x heads x length x width to batch x length x features."""
    batch, heads, length, width = x.shape
    return b.view(b.transpose(x, [0, 2, 1, 3]), [batch, length, heads * width])


def _check_heads(b: Builder, q: Tensor, k: Tensor, v: Tensor) -> None:
    b.check(q.rank == k.rank == v.rank == 4, "the queries, keys and values must have rank 4")
    heads, shared = q.shape[1], k.shape[1]
    message = "{} query heads cannot share {} key heads"
    b.check((shared > 0) & (b.literal(heads) % shared == 0), message, heads, shared)
    shaped(b, k, [q.shape[0], shared, k.shape[2], q.shape[3]], "the keys")
    shaped(b, v, [*k.shape[:3], v.shape[3]], "the values")


def _shared_product(b: Builder, x: Tensor, y: Tensor, equation: str) -> Tensor:
    """The heads of `x` that share a head of `y` become further rows, so `y` is never repeated."""
    batch, heads, length, width = x.shape
    rows = b.view(x, [batch, y.shape[1], b.literal(heads) // y.shape[1] * length, width])
    result = b.Einsum(rows, y, equation=equation)
    return b.view(result, [batch, heads, length, result.shape[3]])


def _scores(b: Builder, q: Tensor, k: Tensor, scale: float | None) -> Tensor:
    scores = _shared_product(b, widen(q), widen(k), "bhld,bhsd->bhls")
    return scores * score_scale(b, scale, q.shape[3]).cast(scores.dtype)


def _weighted(b: Builder, weights: Tensor, v: Tensor) -> Tensor:
    v = widen(v)
    return _shared_product(b, weights.cast(v.dtype), v, "bhls,bhsd->bhld")


def _bias(
    b: Builder,
    scores: Tensor,
    mask: Tensor | None,
    lengths: Tensor | None,
    past: Dim,
    window: tuple[int, int],
) -> Tensor | None:
    """What is added to the scores: minus infinity where a query may not see a key."""
    (batch, _, queries, keys), (left, right), bias = scores.shape, window, None
    if mask is not None:
        mask = mask if mask.rank else b.broadcast_to(mask, [keys])
        b.check(mask.shape[-1] <= keys, "a mask of {} does not fit {} keys", mask.shape, keys)
        b.broadcast_to(mask, [*scores.shape[:3], mask.shape[-1]])  # only to check that it can be
        added = b.select(mask, 0.0, -math.inf) if mask.dtype == BOOL else mask
        after = [*[0] * (mask.rank - 1), keys - mask.shape[-1]]
        bias = b.pad(added.cast(scores.dtype), [0] * mask.rank, after, -math.inf)
    if lengths is None and left < 0 and right < 0:
        return bias
    if lengths is not None:
        shaped(b, lengths, [batch], "nonpad_kv_seqlen")
        b.check_range(lengths, 0, keys + 1, "amount of keys")

    def visible(n: Expr, _: Expr, i: Expr, j: Expr) -> Any:
        ahead = j - i - (past if lengths is None else lengths[n] - queries)
        inside = ((-ahead <= left) | (left < 0)) & ((ahead <= right) | (right < 0))
        return inside if lengths is None else inside & (j < lengths[n])

    allowed = b.compute([1 if lengths is None else batch, 1, queries, keys], visible)
    return b.select(allowed, b.literal(0, scores.dtype) if bias is None else bias, -math.inf)


@rule("Attention")
def attention(
    b: Builder,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: Tensor | None = None,
    past_key: Tensor | None = None,
    past_value: Tensor | None = None,
    lengths: Tensor | None = None,
    *,
    is_causal: int = 0,
    q_num_heads: int | None = None,
    kv_num_heads: int | None = None,
    qk_matmul_output_mode: int = 0,
    scale: float | None = None,
    softcap: float = 0.0,
    softmax_precision: int | None = None,
    left_window_size: int = -1,
    right_window_size: int = -1,
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    check_flags(is_causal=is_causal)
    one_of("qk_matmul_output_mode", qk_matmul_output_mode, 0, 1, 2, 3)
    b.check(min(left_window_size, right_window_size) >= -1, "a window size must be -1 or more")
    b.check((past_key is None) == (past_value is None), "past_key and past_value go together")
    q, past = heads_first(b, query, q_num_heads, "a query"), 0
    k = heads_first(b, key, kv_num_heads, "a key")
    v = heads_first(b, value, kv_num_heads, "a value")
    if past_key is not None and past_value is not None:
        b.check(lengths is None, "nonpad_kv_seqlen cannot be combined with past_key")
        k, v, past = b.concat([past_key, k], 2), b.concat([past_value, v], 2), past_key.shape[2]
    _check_heads(b, q, k, v)
    raw = _scores(b, q, k, scale)
    capped = b.map(lambda s: (s / softcap).tanh() * softcap, raw) if softcap > 0 else raw
    window = left_window_size, 0 if is_causal else right_window_size
    bias = _bias(b, raw, mask, lengths, past, window)
    biased = capped if bias is None else capped + bias
    precise = biased.cast(dtypes.from_onnx(softmax_precision)) if softmax_precision else biased
    weights = b.Softmax(precise)
    if bias is not None:  # a query that sees no key gives zeros, not NaN
        weights = b.select(b.max(bias, -1, keepdims=True) == -math.inf, 0, weights)
    y = _weighted(b, weights, v).cast(query.dtype)
    if query.rank == 3:
        y = merge_heads(b, y)
    return y, k, v, (raw, capped, biased, weights)[qk_matmul_output_mode].cast(query.dtype)


@rule("FlexAttention", domain="ai.onnx.preview")
def flex_attention(
    b: Builder,
    q: Tensor,
    k: Tensor,
    v: Tensor,
    *,
    scale: float | None = None,
    softmax_precision: int | None = None,
    score_mod: _Graph | None = None,
    prob_mod: _Graph | None = None,
) -> Tensor:
    def modified(x: Tensor, graph: _Graph | None, name: str) -> Tensor:
        (result,) = [x] if graph is None else graph(x)
        shaped(b, result, x.shape, f"the result of {name}")
        return result

    _check_heads(b, q, k, v)
    scores = _scores(b, q, k, scale)
    scores = scores.cast(dtypes.from_onnx(softmax_precision)) if softmax_precision else scores
    weights = modified(b.Softmax(modified(scores, score_mod, "score_mod")), prob_mod, "prob_mod")
    return _weighted(b, weights, v).cast(q.dtype)


@rule("RotaryEmbedding")
def rotary_embedding(
    b: Builder,
    x: Tensor,
    cos_cache: Tensor,
    sin_cache: Tensor,
    positions: Tensor | None = None,
    *,
    interleaved: int = 0,
    num_heads: int | None = None,
    rotary_embedding_dim: int = 0,
) -> Tensor:
    check_flags(interleaved=interleaved)
    heads = x if x.rank == 4 else split_heads(b, x, num_heads, "an input")
    (*outer, width), time = heads.shape, 2 if x.rank == 4 else 1
    turned = rotary_embedding_dim or width
    fits = (turned % 2 == 0) & (turned <= width)
    b.check(fits, "cannot rotate {} of {} features in pairs", turned, width)
    half = b.size(turned // 2)

    def per_token(cache: Tensor) -> Tensor:
        fits = ranked(cache, 1, "a cache")[-1] == half
        b.check(fits, "a cache of {} does not fit {} pairs", cache.shape, half)
        if positions is None:
            return b.broadcast_to(cache, [outer[0], outer[time], half])
        b.check_range(positions, 0, cache.shape[0], "index of a position")
        at = b.broadcast_to(positions, [outer[0], outer[time]])
        return b.compute([*at.shape, half], lambda n, t, p: cache[at[n, t], p])

    cos, sin = per_token(cos_cache), per_token(sin_cache)

    def element(*i: Expr) -> Expr:
        pair, second = i[3:] if interleaved else i[:2:-1]
        real, imaginary = (
            heads[*i[:3], 2 * pair + k if interleaved else pair + k * half] for k in (0, 1)
        )
        c, s = cos[i[0], i[time], pair], sin[i[0], i[time], pair]
        return b.select(second == 0, c * real - s * imaginary, s * real + c * imaginary)

    y = b.compute([*outer, *((half, 2) if interleaved else (2, half))], element)
    rest = b.slice(heads, 3, turned, width - turned)
    return b.view(b.concat([b.view(y, [*outer, turned]), rest], 3), x.shape)
