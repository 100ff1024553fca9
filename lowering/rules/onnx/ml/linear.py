"""Linear models and support vector machines."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from lowerline.lowering.builder import Builder, Expr, Tensor
from lowerline.lowering.rules.common.arguments import counted
from lowerline.lowering.rules.onnx.ml.scores import (
    ML,
    best_label,
    both_classes,
    class_labels,
    feature_rows,
    transformed,
)
from lowerline.lowering.rules.registry import rule
from lowerline.support.dtypes import F32, F64, I64
from lowerline.support.errors import ModelError

_MOST_SWEEPS = 100  # as libsvm


def _matrix(values: Sequence[float], rows: int, what: str) -> np.ndarray:
    if not 0 < rows <= len(values) or len(values) % rows:
        raise ModelError(f"cannot divide {len(values)} {what} into {rows} rows")
    return np.array(values, F32).reshape(rows, -1)


def _affine(b: Builder, x: Tensor, weights: np.ndarray, offsets: Sequence[float]) -> Tensor:
    """`weights` has a row for each score."""
    wanted = weights.shape[1]
    counted("the intercepts", offsets, len(weights), 1, 0)
    b.check(x.shape[1] == wanted, "expected {} features, not {}", wanted, x.shape[1])
    scores = b.MatMul(x, np.ascontiguousarray(weights.T, x.dtype))
    return scores + b.constant(np.array(offsets, x.dtype)) if len(offsets) else scores


@rule("LinearRegressor", domain=ML)
def linear_regressor(
    b: Builder,
    x: Tensor,
    *,
    coefficients: Sequence[float],
    intercepts: Sequence[float] = (),
    post_transform: str = "NONE",
    targets: int = 1,
) -> Tensor:
    weights = _matrix(coefficients, targets, "coefficients")
    return transformed(b, _affine(b, feature_rows(b, x), weights, intercepts), post_transform)


@rule("LinearClassifier", domain=ML)
def linear_classifier(
    b: Builder,
    x: Tensor,
    *,
    coefficients: Sequence[float],
    classlabels_ints: Sequence[int] = (),
    classlabels_strings: Sequence[str] = (),
    intercepts: Sequence[float] = (),
    multi_class: int = 0,
    post_transform: str = "NONE",
) -> tuple[Tensor, Tensor]:
    labels = class_labels(classlabels_ints, classlabels_strings)
    weights = _matrix(coefficients, len(intercepts) or len(labels), "coefficients")
    scores = _affine(b, feature_rows(b, x), weights, intercepts)
    if len(weights) == 1 and len(labels) == 2:
        scores = both_classes(b, scores)
    return best_label(b, scores, labels), transformed(b, scores, post_transform)


def _kernel(
    b: Builder,
    x: Tensor,
    count: int,
    *,
    support_vectors: Sequence[float] = (),
    kernel_type: str = "LINEAR",
    kernel_params: Sequence[float] = (0.0, 0.0, 0.0),
) -> Tensor:
    """Each sample against each support vector."""
    vectors = _matrix(support_vectors, count, "values")
    gamma, constant, degree = counted("kernel_params", kernel_params, 3)
    products = _affine(b, x, vectors, ())
    match kernel_type:
        case "LINEAR":
            return products
        case "POLY":
            return (gamma * products + constant) ** degree
        case "SIGMOID":
            return (gamma * products + constant).tanh()
        case "RBF":  # from the differences, since expanding the square cancels
            columns, depth = b.constant(np.ascontiguousarray(vectors.T)), vectors.shape[1]
            distances = b.compute(
                products.shape,
                lambda n, v: b.fold("add", [depth], lambda k: (x[n, k] - columns[k, v]) ** 2),
            )
            return (-gamma * distances).exp()
    raise ModelError(f'there is no kernel_type "{kernel_type}"')


@rule("SVMRegressor", domain=ML)
def svm_regressor(
    b: Builder,
    x: Tensor,
    *,
    coefficients: Sequence[float],
    rho: Sequence[float],
    n_supports: int = 0,
    one_class: int = 0,
    post_transform: str = "NONE",
    **kernel: Any,
) -> Tensor:
    x = feature_rows(b, x)
    x = _kernel(b, x, n_supports, **kernel) if n_supports else x
    scores = _affine(b, x, _matrix(coefficients, 1, "coefficients"), rho[:1])
    return transformed(b, b.select(scores > 0, 1.0, -1.0) if one_class else scores, post_transform)


@rule("SVMClassifier", domain=ML)
def svm_classifier(
    b: Builder,
    x: Tensor,
    *,
    coefficients: Sequence[float],
    rho: Sequence[float],
    classlabels_ints: Sequence[int] = (),
    classlabels_strings: Sequence[str] = (),
    post_transform: str = "NONE",
    prob_a: Sequence[float] = (),
    prob_b: Sequence[float] = (),
    vectors_per_class: Sequence[int] = (),
    **kernel: Any,
) -> tuple[Tensor, Tensor]:
    """Each pair of classes has a decision, which is positive for the first, and a vote."""
    x, labels = feature_rows(b, x), class_labels(classlabels_ints, classlabels_strings)
    classes = len(labels)
    if not sum(vectors_per_class):
        scores = _affine(b, x, _matrix(coefficients, classes, "coefficients"), rho[:1])
        return best_label(b, scores, labels), transformed(b, scores, post_transform)
    pairs = len(counted("rho", rho, classes * (classes - 1) // 2))
    dual = _matrix(coefficients, classes - 1, "coefficients")
    counted("vectors_per_class", vectors_per_class, classes)
    if min(vectors_per_class) < 0 or sum(vectors_per_class) != dual.shape[1]:
        raise ModelError(f"vectors_per_class must add up to the {dual.shape[1]} support vectors")
    owners = np.repeat(np.arange(classes), vectors_per_class)
    first, second = np.triu_indices(classes, 1)
    weights = dual[second - 1] * (owners == first[:, None])
    weights += dual[first] * (owners == second[:, None])
    kernels = _kernel(b, x, len(owners), **kernel).cast(F64)  # large terms of both signs cancel
    scores = _affine(b, kernels, weights, rho).cast(F32)
    won = _by_class(b, (scores > 0).cast(I64), classes)
    label = best_label(b, b.sum(won, 2), labels)
    if prob_a:
        given = counted("prob_a", prob_a, pairs), counted("prob_b", prob_b, pairs)
        slope, shift = (b.constant(np.array(values, F32)) for values in given)
        chances = b.clamp(b.Sigmoid(-(scores * slope + shift)), 1e-7, 1 - 1e-7)
        scores = _coupled(b, _by_class(b, chances, classes))
    elif classes == 2:
        scores = both_classes(b, scores)
    return label, transformed(b, scores, post_transform)


def _by_class(b: Builder, wins: Tensor, classes: int) -> Tensor:
    """From how far the first class of each pair wins, how far `i` wins over `j`, as a matrix."""
    pairs = np.zeros((classes, classes), I64)
    pairs[np.triu_indices(classes, 1)] = range(classes * (classes - 1) // 2)
    table = b.constant(pairs + pairs.T)

    def element(n: Expr, i: Expr, j: Expr) -> Expr:
        win = wins[n, table[i, j]]
        return b.select(i < j, win, b.select(i == j, 0, 1 - win))

    return b.compute([wins.shape[0], classes, classes], element)


def _coupled(b: Builder, r: Tensor) -> Tensor:
    """Class probabilities from pairwise ones: Wu, Lin and Weng's second method.

    It minimizes p'Qp one class at a time. Each row stops where libsvm would, to give its numbers.
    """
    rows, classes = r.shape[0], int(r.shape[1])
    diagonal = b.sum(r * r, 1)
    q = b.compute(
        r.shape, lambda n, i, j: b.select(i == j, diagonal[n, i], -r[n, i, j] * r[n, j, i])
    )

    def unsettled(p: Tensor, qp: Tensor) -> Tensor:
        return b.max(abs(qp - b.sum(p * qp, 1, True)), 1) >= 0.005 / classes

    def sweep(count: Expr, p: Tensor, qp: Tensor, moves: Tensor) -> list[Any]:
        def step(i: Expr, p: Tensor, qp: Tensor) -> list[Tensor]:
            value = b.sum(p * qp, 1)
            change = b.select(
                moves, b.compute([rows], lambda n: (value[n] - qp[n, i]) / q[n, i, i]), 0
            )
            return [
                b.compute(
                    p.shape,
                    lambda n, j: (p[n, j] + b.select(j == i, change[n], 0)) / (1 + change[n]),
                ),
                b.compute(
                    p.shape, lambda n, j: (qp[n, j] + change[n] * q[n, i, j]) / (1 + change[n])
                ),
            ]

        p, qp = b.repeat(classes, step, [p, qp])
        return [count + 1, p, qp, moves & unsettled(p, qp)]

    even = b.full([rows, classes], 1 / classes)
    slope = b.mean(q, 2)
    return b.loop(
        lambda count, p, qp, moves: (count < _MOST_SWEEPS) & b.max(moves).item(),
        sweep,
        [0, even, slope, unsettled(even, slope)],
    )[1]
