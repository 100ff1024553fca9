"""Counts n-grams. Tokens become numbers first, and each longer prefix is one more search."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from lowerline.lowering.builder import Builder, Dim, Expr, Tensor
from lowerline.lowering.rules.common.arguments import bounded, counted, one_of
from lowerline.lowering.rules.common.tables import MISSING, positions_in, translated
from lowerline.lowering.rules.onnx.ml.scores import feature_rows
from lowerline.lowering.rules.registry import rule
from lowerline.support.dtypes import F32, I64, STRING
from lowerline.support.errors import ModelError


def _matches(b: Builder, tokens: Tensor, grams: np.ndarray, step: Dim, radix: int) -> Tensor:
    """Which row of `grams` starts at each token, if any. Its tokens lie `step` apart."""
    known, found = np.zeros(len(grams), I64), b.full(tokens.shape, 0)
    for position, column in enumerate(grams.T):
        keys = known * radix + column

        def extended(n: Expr, i: Expr, found: Tensor = found, ahead: Dim = position * step) -> Expr:
            prefix, token = found[n, i], tokens.get([n, i + ahead], MISSING)
            return b.select((prefix < 0) | (token < 0), MISSING, prefix * radix + token)

        if position < grams.shape[1] - 1:
            keys, known = np.unique(keys, return_inverse=True)
        found = positions_in(b, keys, b.compute(tokens.shape, extended))
    return found


@rule("TfIdfVectorizer")
def tf_idf_vectorizer(
    b: Builder,
    x: Tensor,
    *,
    max_gram_length: int,
    max_skip_count: int,
    min_gram_length: int,
    mode: str,
    ngram_counts: Sequence[int],
    ngram_indexes: Sequence[int],
    pool_int64s: Sequence[int] = (),
    pool_strings: Sequence[str] = (),
    weights: Sequence[float] = (),
) -> Tensor:
    one_of("mode", mode, "TF", "IDF", "TFIDF")
    pool = np.array(pool_strings, STRING) if pool_strings else np.array(pool_int64s, I64)
    vocabulary, pool = np.unique(pool, return_inverse=True)
    bounded("max_gram_length", max_gram_length, bounded("min_gram_length", min_gram_length))
    b.check(max_skip_count >= 0, "max_skip_count cannot be negative")
    sizes = list(enumerate((end - start for start, end in pairwise([*ngram_counts, len(pool)])), 1))
    if min(ngram_counts, default=0) < 0 or any(size < 0 or size % n for n, size in sizes):
        raise ModelError("ngram_counts must divide the pool into n-grams of rising lengths")
    groups = [part.reshape(-1, n) for n, part in enumerate(np.split(pool, ngram_counts)[1:], 1)]
    columns = np.array(ngram_indexes, I64)
    if sum(map(len, groups)) != len(columns) or columns.min(initial=0) < 0:
        raise ModelError("ngram_indexes must give a place to each n-gram of the pool")
    width = b.size(int(columns.max(initial=-1)) + 1)
    tokens = positions_in(b, vocabulary, feature_rows(b, x, x.dtype))
    counts = b.full([tokens.shape[0] * width], 0, F32)
    for grams, own in zip(groups, np.split(columns, np.cumsum([len(g) for g in groups]))):
        length, places = grams.shape[1], b.constant(own)

        def with_matches(skip: Dim, counts: Tensor) -> list[Tensor]:
            cells = _cells(b, _matches(b, tokens, grams, skip + 1, len(vocabulary)), places, width)
            ones = b.full([tokens.size], 1, F32)
            return [b.scatter(counts, b.view(cells, [tokens.size]), ones, "add")]

        if len(grams) and min_gram_length <= length <= max_gram_length:
            (counts,) = with_matches(0, counts)
            if length > 1 and max_skip_count:
                skips = b.minimum(max_skip_count, x.shape[-1])
                (counts,) = b.repeat(skips, lambda k, counts: with_matches(k + 1, counts), [counts])
    result = b.view(counts, [*x.shape[:-1], width])
    if mode == "TF":
        return result
    result = b.minimum(result, 1) if mode == "IDF" else result
    if not weights:
        return result
    given = np.array(counted("weights", weights, len(columns)), F32)
    return result * translated(b, b.compute([width], lambda k: k), columns, given, 1)


def _cells(b: Builder, found: Tensor, places: Tensor, width: Dim) -> Tensor:
    """Where each match counts in the flat result. Scattering skips the others."""
    return b.compute(
        found.shape, lambda n, i: b.select(found[n, i] < 0, -1, n * width + places.get(found[n, i]))
    )
