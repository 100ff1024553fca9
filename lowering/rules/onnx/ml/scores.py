"""What the models of ai.onnx.ml share: rows of features going in, scores and labels coming out."""

import math
from collections.abc import Sequence

import numpy as np

from lowerline.lowering.builder import Builder, Expr, Tensor
from lowerline.support.dtypes import F32, F64, I64, STRING
from lowerline.support.errors import ModelError

ML = "ai.onnx.ml"
TRANSFORMS = ("NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO", "PROBIT")


def feature_rows(b: Builder, x: Tensor, dtype: np.dtype = F32) -> Tensor:
    """A matrix with a row for each sample. A vector is one sample."""
    if x.rank not in (1, 2):
        raise ModelError(f"the features must have rank 1 or 2, not {x.rank}")
    return b.view(x, [b.product(x.shape[:-1]), x.shape[-1]]).cast(dtype)


def class_labels(integers: Sequence[int], strings: Sequence[str]) -> np.ndarray:
    if bool(integers) == bool(strings):
        raise ModelError("give the labels either as integers or as strings")
    return np.array(strings, STRING) if strings else np.array(integers, I64)


def best_label(b: Builder, scores: Tensor, labels: np.ndarray) -> Tensor:
    """That of each row's highest score; of the first, in a tie."""
    b.check(scores.shape[1] == len(labels), "{} scores for {} labels", scores.shape[1], len(labels))
    table = b.constant(labels)
    return b.map(lambda k: table[k], b.ArgMax(scores, axis=1, keepdims=0))


def both_classes(b: Builder, score: Tensor, total: int = 0) -> Tensor:
    """A binary model scores only its second class. The first gets what makes up the `total`."""
    return b.compute(
        [score.shape[0], 2], lambda n, k: b.select(k == 0, total - score[n, 0], score[n, 0])
    )


def transformed(b: Builder, scores: Tensor, transform: str) -> Tensor:
    match transform:
        case "NONE":
            return scores
        case "SOFTMAX":
            return b.Softmax(scores, axis=1)
        case "LOGISTIC":
            return b.Sigmoid(scores)
        case "SOFTMAX_ZERO":  # scores of zero stay zero
            powers = b.select(abs(scores) > 1e-7, (scores - b.max(scores, 1, True)).exp(), 0)
            total = b.sum(powers, 1, True)
            return b.select(total == 0, 0, powers / total)
        case "PROBIT":
            return b.map(lambda p: _probit(b, p.cast(F64)).cast(p.dtype), scores)
    raise ModelError(f'there is no post_transform "{transform}"')


def _probit(b: Builder, p: Expr) -> Expr:
    """The normal quantile: Winitzki's estimate of the inverse of erf, and two of Newton's steps."""
    y, a = 2 * p - 1, 0.147
    log = (4 * p * (1 - p)).log()
    middle = 2 / (math.pi * a) + log / 2
    x = estimate = ((middle * middle - log / a).sqrt() - middle).sqrt().copysign(y)
    for _ in range(2):
        x -= (x.erf() - y) * (math.sqrt(math.pi) / 2) * (x * x).exp()
    return math.sqrt(2) * b.select(abs(y) < 1 - 1e-12, x, estimate)
