"""ONNX Runtime's rotary position embeddings."""

from collections.abc import Sequence
from typing import Any

from lowerline.lowering.builder import Builder, Expr, Tensor
from lowerline.lowering.rules.common.arguments import bounded, counted, one_of, ranked, shaped
from lowerline.lowering.rules.onnx.attention import merge_heads
from lowerline.lowering.rules.onnx.microsoft.fused import MICROSOFT
from lowerline.lowering.rules.registry import rule
from lowerline.support.dtypes import I64


def _narrowed(b: Builder, cache: Tensor, pairs: int) -> Tensor:
    """ONNX Runtime reads a wider cache as rows of `pairs` all the same, one after the other."""
    rows, width = shaped(b, cache, [None, None], "a cache")
    b.check(pairs <= width, "a cache of {} does not fit {} pairs", cache.shape, pairs)
    if b.knows(width == pairs):
        return cache
    return b.view(b.slice(b.view(cache, [cache.size]), 0, 0, rows * pairs), [rows, pairs])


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
    if pairs := bounded("rotary_embedding_dim", rotary_embedding_dim, 0) // 2:
        cos, sin = _narrowed(b, cos, pairs), _narrowed(b, sin, pairs)
    layout = {"num_heads": num_heads, "rotary_embedding_dim": rotary_embedding_dim}
    return b.RotaryEmbedding(x, cos, sin, positions, interleaved=interleaved, **layout)


@rule("MRotaryEmbedding", domain=MICROSOFT)
def multimodal_rotary_embedding(
    b: Builder,
    x: Tensor,
    positions: Tensor,
    cos: Tensor,
    sin: Tensor,
    *,
    mrope_section: Sequence[int],
    mrope_layout: int = 0,
    is_packed_batching: int = 0,
    scale: float = 1.0,
    **layout: Any,
) -> Tensor:
    """A token has a time, a row and a column. Each pair of features turns by one of the three."""
    sections = [bounded("a section", n, 0) for n in counted("mrope_section", mrope_section, 3)]
    _, batch, length = shaped(b, positions, [3, None, None], "position_ids")
    is_interleaved = one_of("mrope_layout", mrope_layout, 0, 1)

    def coordinate(pair: Expr) -> Expr:
        if not is_interleaved:
            return b.select(pair < sections[0], 0, b.select(pair < sum(sections[:2]), 1, 2))
        count = b.select(pair % 3 == 1, sections[1], sections[2])
        return b.select(pair < 3 * count, pair % 3, 0)

    def per_token(cache: Tensor) -> Tensor:
        rows, pairs = shaped(b, cache, [None, sum(sections)], "a cache")
        b.check_range(positions, 0, rows, "index of a position")
        return b.compute(
            [batch, length, pairs], lambda n, t, p: cache[positions[coordinate(p), n, t], p] * scale
        )

    return b.RotaryEmbedding(x, per_token(cos), per_token(sin), **layout)
