"""Infinities and NaN reach just the results that depend on them, whatever form a sum takes."""

import numpy as np
import pytest
from compiling import scheduled
from models import node_model, normal, onnxruntime_results

import lowerline

CONVOLUTION = "Conv", normal(1, 32, 30, 27), normal(32, 32, 3, 3) / 50
PRODUCT = "MatMul", normal(400, 200), normal(200, 680) / 50


def assert_right(session, model, feeds):
    (actual,), (expected,) = session.run(None, feeds), onnxruntime_results(model, feeds)
    np.testing.assert_allclose(actual, expected, 1e-5, 1e-4)
    return actual


@pytest.mark.parametrize("op, x, w", [CONVOLUTION, PRODUCT])
def test_data(op, x, w):
    model, feeds = node_model(op, [x, w], constant=[1])
    session = lowerline.InferenceSession(model)
    first = assert_right(session, model, feeds)
    for place, number in [(0, np.inf), (9999, -np.inf), (-1, np.nan), (5000, np.nan), (77, -3e38)]:
        (spoilt := x.copy()).flat[place] = number
        assert_right(session, model, {"x0": spoilt})
    np.testing.assert_array_equal(session.run(None, feeds)[0], first)


def test_a_number_that_marks_missing_data_leaves_the_rest_of_its_tile_accurate():
    op, x, w = CONVOLUTION
    (x := x.copy()).flat[9000] = 1e20
    model, feeds = node_model(op, [x, w], constant=[1])
    assert_right(lowerline.InferenceSession(model), model, feeds)


@pytest.mark.parametrize("op, x, w", [CONVOLUTION, PRODUCT])
def test_weights(op, x, w):
    (w := w.copy()).flat[1000] = np.inf
    model, feeds = node_model(op, [x, w], constant=[1])
    assert_right(lowerline.InferenceSession(model), model, feeds)


@pytest.mark.parametrize("op, x, w", [CONVOLUTION])
def test_scheduled_ir_cannot_fall_back_and_says_what_to_do(op, x, w):
    model, _ = node_model(op, [x, w], constant=[1])
    with pytest.raises(lowerline.RunError, match="assumes finite data.*--no-optimize"):
        lowerline.InferenceSession(scheduled(model, "host")).run(None, {"x0": x * np.inf})
