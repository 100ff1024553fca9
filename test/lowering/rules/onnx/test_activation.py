import numpy as np
import pytest
from models import run_node
from numpy.testing import assert_allclose

import lowerline

X = np.resize(np.float32([np.nan, -200, -20, -1e-6, 0, 1e-6, 2, 20, 200, 1e30]), 67)


@pytest.mark.parametrize(
    ("op", "function"),
    [
        ("Relu", lambda x: np.maximum(x, 0)),
        ("Softplus", lambda x: np.logaddexp(x, 0)),
        ("Mish", lambda x: x * np.tanh(np.logaddexp(x, 0))),
        ("Sigmoid", lambda x: np.exp(-np.logaddexp(-x, 0))),
        ("Elu", lambda x: np.where(x > 0, x, np.expm1(x))),
        ("HardSwish", lambda x: x * np.clip(x / 6 + 0.5, 0, 1)),
    ],
)
def test_activations_pass_nan_and_neither_overflow_nor_cancel(backend, op, function):
    with np.errstate(all="ignore"):
        expected = function(X.astype(np.float64))
    assert_allclose(run_node(backend, op, X), expected, rtol=2e-6, atol=1e-37)


@pytest.mark.parametrize(("opset", "expected"), [(6, [-1, -1, -2, -2]), (7, [-1, -2, -1, -2])])
def test_old_prelu_has_a_slope_for_each_channel(backend, opset, expected):
    x = -np.ones((1, 2, 2), np.float32)
    assert (
        run_node(backend, "PRelu", x, np.float32([1, 2]), opset=opset).ravel().tolist() == expected
    )


def test_shrink_of_int64_is_exact(backend):
    x = np.array([2**60 + 2, 1, -5])
    assert run_node(backend, "Shrink", x, bias=1.0, lambd=1.5).tolist() == [2**60 + 1, 0, -4]


def test_a_gate_does_not_broadcast(backend):
    with pytest.raises(lowerline.Error, match="must have the shape 3, not 1"):
        run_node(backend, "SwiGLU", X[:3], X[:1], opset=28, dynamic=True)
