"""Softmax attention and rotary position embeddings."""

import math
from collections.abc import Callable, Sequence
from functools import reduce
from operator import and_

import numpy as np

from lowerline.lowering.builder import Builder, Dim, Expr, Tensor
from lowerline.lowering.expr.nodes import MAX_SIZE
from lowerline.lowering.rules.common.arguments import check_flags, one_of, ranked, shaped, widen
from lowerline.lowering.rules.registry import rule
from lowerline.support import dtypes
from lowerline.support.dtypes import BOOL, F64
from lowerline.support.errors import ModelError

_Graph = Callable[[Tensor], Sequence[Tensor]]
Window = Callable[[Expr, Expr], Sequence[Dim]]
"""For a row of the batch and a query: the first key that it sees, and any that end its view."""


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
    """From batch x heads x length x width to batch x length x features. Heads may be grouped."""
    batch, *heads, length, width = x.shape
    turned = b.transpose(x, [0, x.rank - 2, *range(1, x.rank - 2), x.rank - 1])
    return b.view(turned, [batch, length, b.product(heads) * width])


def ungrouped(b: Builder, x: Tensor) -> Tensor:
    batch, shared, group, *rest = x.shape
    return b.view(x, [batch, shared * group, *rest])


def _scores(b: Builder, q: Tensor, k: Tensor, v: Tensor, scale: float | None) -> Tensor:
    """Batch x key heads x group x queries x keys, so that the keys are never repeated."""
    b.check(q.rank == k.rank == v.rank == 4, "the queries, keys and values must have rank 4")
    (batch, heads, queries, width), shared = q.shape, k.shape[1]
    message = "{} query heads cannot share {} key heads"
    b.check((shared > 0) & (b.literal(heads) % shared == 0), message, heads, shared)
    shaped(b, k, [batch, shared, k.shape[2], width], "the keys")
    shaped(b, v, [*k.shape[:3], v.shape[3]], "the values")
    grouped = b.view(q, [batch, shared, b.literal(heads) // shared, queries, width])
    scores = b.Einsum(widen(grouped), k, equation="bhgld,bhsd->bhgls")  # which widens as it loads
    return scores * score_scale(b, scale, width).cast(scores.dtype)


def _weighted(b: Builder, weights: Tensor, v: Tensor) -> Tensor:
    return b.Einsum(weights.cast(dtypes.widened(v.dtype)), v, equation="bhgls,bhsd->bhgld")


def _bias(b: Builder, mask: Tensor, shape: Sequence[Dim], dtype: np.dtype) -> Tensor:
    """What a mask adds to scores of this shape, with rank 4."""
    keys = shape[3]
    mask = mask if mask.rank else b.broadcast_to(mask, [keys])
    b.check(mask.shape[-1] <= keys, "a mask of {} does not fit {} keys", mask.shape, keys)
    b.broadcast_to(mask, [*shape[:3], mask.shape[-1]])  # only to check that it can be
    added = b.select(mask, 0.0, -math.inf) if mask.dtype == BOOL else mask
    added = b.view(added.cast(dtype), [*[1] * (4 - mask.rank), *mask.shape])
    return b.pad(added, [0] * 4, [0, 0, 0, keys - mask.shape[-1]], -math.inf)


def checked_size(b: Builder, x: Expr) -> Expr:
    """The same number, which a check has shown to be a size. Vectors compare sizes in 32 bits."""
    return b.clamp(x, 0, MAX_SIZE)


def sees(window: Window, n: Expr, i: Expr, j: Expr) -> Expr:
    first, *ends = window(n, i)
    return reduce(and_, (j < end for end in ends), j >= first)


def _masked_softmax(
    b: Builder,
    scores: Tensor,
    mask: Tensor | None,
    window: Window | None,
    softmax: Callable[[Tensor], Tensor],
) -> tuple[Tensor, Tensor]:
    """The masked scores, and the weights. A query that sees no key gets zeros, and not NaN.

    A window stays a formula, since a tensor of it would be as large as a head's scores.
    """
    if mask is None and window is None:
        return scores, softmax(scores)
    batch, shared, group, queries, keys = scores.shape
    shape = [batch, shared * group, queries, keys]
    bias = b.full([1] * 4, 0, scores.dtype) if mask is None else _bias(b, mask, shape, scores.dtype)

    def at(x: Tensor, *indices: Expr) -> Expr:
        return x[b.broadcast_indices(x.shape, indices, shape)]

    def added(n: Expr, head: Expr, i: Expr, j: Expr) -> Expr:
        term = at(bias, n, head, i, j)
        return term if window is None else b.select(sees(window, n, i, j), term, -math.inf)

    def sees_nothing(n: Expr, head: Expr, i: Expr, _: Expr) -> Expr:
        if mask is not None or window is None:
            return b.fold("max", [keys], lambda j: added(n, head, i, j)) == -math.inf
        first, *ends = window(n, i)
        return b.maximum(first, 0) >= reduce(b.minimum, ends, b.maximum(keys, 1))

    def by_head(function: Callable[..., Expr], x: Tensor) -> Tensor:
        return b.compute(
            x.shape, lambda n, h, g, i, j: function(x[n, h, g, i, j], n, h * group + g, i, j)
        )

    rows = bias.shape[:3] if window is None else [batch, bias.shape[1], queries]
    blind = b.compute([*rows, 1], lambda *i: b.literal(sees_nothing(*i)))
    biased = by_head(lambda score, *i: score + added(*i), scores)
    return biased, by_head(lambda x, *i: b.select(at(blind, *i), 0, x), softmax(biased))


def soft_capped(b: Builder, scores: Tensor, cap: float) -> Tensor:
    return b.map(lambda s: (s / cap).tanh() * cap, scores) if cap > 0 else scores


def attend(
    b: Builder,
    q: Tensor,
    k: Tensor,
    v: Tensor,
    mask: Tensor | None,
    window: Window | None,
    scale: float | None,
    softcap: float = 0.0,
    softmax: Callable[[Tensor], Tensor] | None = None,
) -> tuple[Tensor, Sequence[Tensor]]:
    """The result; and the scores raw, capped, masked and as weights. All have grouped heads."""
    raw = _scores(b, q, k, v, scale)
    capped = soft_capped(b, raw, softcap)
    biased, weights = _masked_softmax(b, capped, mask, window, softmax or b.Softmax)
    return _weighted(b, weights, v).cast(q.dtype), (raw, capped, biased, weights)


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
    if lengths is not None:
        shaped(b, lengths, q.shape[:1], "nonpad_kv_seqlen")
        b.check_range(lengths, 0, k.shape[2] + 1, "amount of keys")
    sizes = left_window_size, 0 if is_causal else right_window_size
    left, right = (min(size, MAX_SIZE) for size in sizes)

    def window(n: Expr, i: Expr) -> list[Dim]:
        ends = [] if lengths is None else [checked_size(b, lengths[n])]
        own = i + (ends[0] - q.shape[2] if ends else past)
        return [0 if left < 0 else own - left, *ends, *[own + right + 1] * (right >= 0)]

    def softmax(x: Tensor) -> Tensor:
        return b.Softmax(x.cast(dtypes.from_onnx(softmax_precision)) if softmax_precision else x)

    has_window = lengths is not None or max(sizes) >= 0
    options = scale, softcap, softmax
    y, scores = attend(b, q, k, v, mask, window if has_window else None, *options)
    y = merge_heads(b, y) if query.rank == 3 else ungrouped(b, y)
    return y, k, v, ungrouped(b, scores[qk_matmul_output_mode]).cast(query.dtype)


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
        if graph is None:
            return x
        (result,) = graph(given := ungrouped(b, x))
        shaped(b, result, given.shape, f"the result of {name}")
        return b.view(result, x.shape)

    scores = _scores(b, q, k, v, scale)
    scores = scores.cast(dtypes.from_onnx(softmax_precision)) if softmax_precision else scores
    weights = modified(b.Softmax(modified(scores, score_mod, "score_mod")), prob_mod, "prob_mod")
    return ungrouped(b, _weighted(b, weights, v).cast(q.dtype))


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

    cos, sin = (
        b.once(("rotary", x, positions, outer[0], outer[time], half), lambda: per_token(x))
        for x in (cos_cache, sin_cache)
    )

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
