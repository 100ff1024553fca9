import numpy as np
import pytest
from models import normal, run_node
from numpy.testing import assert_allclose

MEANINGS = {
    "Softmax": lambda x: np.exp(x) / np.exp(x).sum(-1, keepdims=True),
    "LogSoftmax": lambda x: x - np.log(np.exp(x).sum(-1, keepdims=True)),
    "Hardmax": lambda x: x == x.max(-1, keepdims=True),
}


@pytest.mark.parametrize("op", MEANINGS)
@pytest.mark.parametrize(("opset", "row"), [(11, 12), (13, 4)])
def test_old_versions_flatten_at_axis_1(backend, op, opset, row):
    x = normal(2, 3, 4)
    expected = MEANINGS[op](x.reshape(-1, row)).reshape(x.shape)
    assert_allclose(run_node(backend, op, x, opset=opset, dynamic=True), expected, atol=2e-6)


@pytest.mark.parametrize(
    ("op", "expected"),
    [
        ("Softmax", [0.5, 0, 0.5, 0]),
        ("LogSoftmax", [-np.log(2), -2e4 - np.log(2), -np.log(2), -np.inf]),
        ("Hardmax", [1, 0, 0, 0]),
    ],
)
def test_large_values_and_ties(backend, op, expected):
    assert_allclose(run_node(backend, op, np.float32([1e4, -1e4, 1e4, -np.inf])), expected, 1e-6)


def test_a_log_probability_near_zero_keeps_its_digits(backend):
    assert_allclose(
        run_node(backend, "LogSoftmax", np.float32([0, -30])), [-np.exp(-30), -30], 1e-6
    )
