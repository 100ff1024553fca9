import numpy as np
import pytest
from models import run_node
from numpy.testing import assert_allclose, assert_array_equal

# Long enough to fill vectors and leave a remainder.
EDGES = np.resize(np.float32([np.nan, np.inf, -np.inf, 0, 1e-6, -1e-6, 88, 89, -110, 1e30, -3]), 71)


@pytest.mark.parametrize("op", ["Exp", "Expm1", "Tanh", "Log", "Log1p", "Sign", "Sinh"])
def test_functions_keep_infinities_and_nan(backend, op):
    with np.errstate(all="ignore"):
        expected = getattr(np, op.lower())(EDGES)
    assert_allclose(run_node(backend, op, EDGES, opset=29), expected, rtol=1e-6, atol=1e-37)


@pytest.mark.parametrize(("low", "high"), [(-1, 1), (2, 1), (np.nan, 1), (-1, np.nan)])
def test_clip_passes_nan_and_lets_the_upper_bound_win(backend, low, high):
    result = run_node(backend, "Clip", EDGES, np.float32(low), np.float32(high))
    assert_array_equal(result, np.minimum(np.maximum(EDGES, low), high))


def test_old_clip_of_integers_takes_bounds_outside_their_type(backend):
    result = run_node(backend, "Clip", np.int32([-5, 5]), opset=6, min=0.0, max=3e38)
    assert result.tolist() == [0, 5]


def test_image_scaler(backend):
    x = np.ones((1, 2, 1, 2), np.float32)
    result = run_node(backend, "ImageScaler", x, opset=7, scale=2.0, bias=[10.0, 20.0])
    assert result.ravel().tolist() == [12, 12, 22, 22]
