"""Paired products must be accurate, whatever the scales of data and weights."""

import numpy as np
import pytest
from models import normal, parse

import lowerline
from lowerline.lowering import pipeline
from lowerline.lowering.passes.pack import PackOperands

DEPTH, COLUMNS = 200, 680


def product(x, w):
    """The result with the weights packed for Zen 5, and whether its products were paired."""
    graph = f"g (float[N,{DEPTH}] x) => (float[N,{COLUMNS}] y) {{ y = MatMul(x, w) }}"
    module = lowerline.import_model(parse(graph, w=w))
    steps = pipeline.passes("onnx", "vector")
    position = next(k for k, step in enumerate(steps) if isinstance(step, PackOperands))
    pipeline.run_passes(module, [*steps[:position], PackOperands(target="zen5")])
    is_paired = "math.sqrt" in str(module)
    pipeline.run_passes(module, steps[position + 1 :])
    return lowerline.InferenceSession(module).run(None, {"x": x})[0], is_paired


def scales(count):
    return (10.0 ** np.linspace(-4, 4, count)).astype(np.float32)


X, W = normal(23, DEPTH), normal(DEPTH, COLUMNS)
OUTLIER = X * np.where(np.arange(DEPTH) == 7, 1e4, 1).astype(np.float32)
CASES = {
    "normal": (X, W),
    "positive": (np.abs(X) + 1, np.abs(W) + 1),
    "rows of all sizes": (X * scales(23)[:, None] ** 6, W),
    "columns of all sizes": (X, W * scales(COLUMNS)),
    "weights that undo the scales of the inputs": (X * scales(DEPTH), W / scales(DEPTH)[:, None]),
    "an outlier": (OUTLIER, W),
    "rows and columns of zeros": (X * (np.arange(23) % 2)[:, None], W * (np.arange(COLUMNS) % 3)),
}


@pytest.mark.parametrize("case", CASES)
def test_the_error_is_small_beside_the_terms(case):
    x, w = (array.astype(np.float32) for array in CASES[case])
    result, is_paired = product(x, w)
    x, w = x.astype(float), w.astype(float)
    assert is_paired
    assert (np.abs(result - x @ w) <= 2e-5 * (np.abs(x) @ np.abs(w))).all()


def test_outliers_that_are_paired_with_each_other():
    x = X.copy()
    x[:, [7, 7 + -(-DEPTH // 3)]] *= 1e4
    expected = x.astype(float) @ W
    assert (np.abs(product(x, W)[0] - expected) <= 1e-5 * np.abs(expected).max(1)[:, None]).all()


@pytest.mark.parametrize("w", [np.rint(W * 3), W * np.tri(DEPTH, COLUMNS, dtype=np.float32)])
def test_integer_and_sparse_weights_are_left_alone(w):
    assert not product(X, w)[1]


def test_a_nan_stays_in_its_row():
    x = X.copy()
    x[3, 5] = np.nan
    assert (np.isnan(product(x, W)[0]) == (np.arange(23) == 3)[:, None]).all()
