"""The vector code of float32 functions, against float64."""

import math

import numpy as np
import pytest
from models import run_node

SPECIAL = [0.0, -0.0, np.inf, -np.inf, np.nan, 1.0, 1e-45, 88.72, 88.73, -103.9, -104.1]
FUNCTIONS = {
    "Exp": (np.exp, 2),
    "Log": (np.log, 2),
    "Tanh": (np.tanh, 8),
    "Sigmoid": (lambda x: np.where(x < -88.722839, 0, 1 / (1 + np.exp(-x))), 4),  # exp overflows
    "Erf": (np.vectorize(math.erf), 8),
}


@pytest.mark.parametrize("op", FUNCTIONS)
def test_error_in_units_of_the_last_place(op):
    function, most = FUNCTIONS[op]
    every_exponent = np.arange(0, 0x7F80_0000, 50_021, np.int32).view(np.float32)
    spread = np.linspace(-10, 10, 100_001)
    x = np.concatenate([every_exponent, -every_exponent, spread, SPECIAL], dtype=np.float32)
    y = run_node("native", op, x)
    with np.errstate(all="ignore"):
        exact = function(x.astype(np.float64))
        rounded = exact.astype(np.float32)
    finite = np.isfinite(rounded)
    np.testing.assert_array_equal(y[~finite], rounded[~finite])
    np.testing.assert_array_equal(np.signbit(y[finite]), np.signbit(rounded[finite]))
    assert (abs(y[finite] - exact[finite]) / np.spacing(abs(rounded[finite]))).max() <= most


@pytest.mark.parametrize("op", ["Tanh", "Erf", "Sigmoid"])
def test_bounded_functions_stay_in_their_bounds(op):
    assert run_node("native", op, np.linspace(3, 20, 1_000_001, dtype=np.float32)).max() == 1


@pytest.mark.parametrize("op", ["ReduceMax", "ReduceMin"])
def test_nan_passes_through_every_lane(op):
    x = np.where(np.eye(83), np.nan, 1).astype(np.float32)
    for axis in (0, 1):
        assert np.isnan(run_node("native", op, x, [axis], constant=(1,))).all()


def test_the_tail_of_gelu_keeps_its_digits():
    x = np.linspace(-5.5, -2.5, 200, dtype=np.float32)
    exact = np.array([math.erf(v) for v in x / np.float32(math.sqrt(2))])
    assert np.abs(run_node("native", "Erf", x / np.float32(math.sqrt(2))) - exact).max() < 4.5e-8


def test_gelu_is_within_a_few_units_in_the_last_place_of_its_argument():
    tiny = np.geomspace(1e-30, 1, 1000)
    x = np.concatenate([np.linspace(-10, 10, 20_001), tiny, -tiny, [1e30]], dtype=np.float32)
    exact = [0.5 * v * math.erfc(-v / math.sqrt(2)) for v in x.tolist()]
    y = run_node("native", "Gelu", np.append(x, np.float32([-1e30, np.nan])))
    assert (abs(y[:-2] - exact) <= 3e-7 * abs(x)).all() and y[-2] == 0 and np.isnan(y[-1])
