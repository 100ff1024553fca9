import numpy as np
import pytest
from models import assert_matches_onnxruntime, node_model, normal, run_node
from numpy.testing import assert_allclose

import lowerline

ONE, ZERO = np.ones(1, np.float32), np.zeros(1, np.float32)


NORMALIZATIONS = [
    ("LayerNormalization", [ONE], {}),
    ("InstanceNormalization", [ONE, ZERO], {}),
    ("GroupNormalization", [ONE, ZERO], {"num_groups": 1}),
    ("BatchNormalization", [ONE, ZERO, ZERO, ONE], {"training_mode": 1}),
    ("MeanVarianceNormalization", [], {"axes": [2]}),
]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(("op", "inputs", "attributes"), NORMALIZATIONS)
def test_a_constant_row_gives_zero(backend, op, inputs, attributes, dtype):
    operands = (x.astype(dtype) for x in (np.full((1, 1, 777), 1013.3), *inputs))
    assert not run_node(backend, op, *operands, **attributes).any()


def test_the_mean_of_equal_numbers_is_that_number(backend):
    """Exporters spell a normalization out with it."""
    x = np.repeat(normal(50, 1), 777, 1)
    np.testing.assert_array_equal(run_node(backend, "ReduceMean", x, [1], constant=[1]), x[:, :1])


@pytest.mark.parametrize(("op", "inputs", "attributes"), NORMALIZATIONS)
def test_a_large_mean_does_not_cancel_the_variance(backend, op, inputs, attributes):
    signs = np.resize(np.float32([1, -1]), (1, 1, 64))
    assert_allclose(run_node(backend, op, 30_000 + signs, *inputs, **attributes), signs, 1e-4)


def test_float16_squares_do_not_overflow(backend):
    x = np.full((1, 64), 1000, np.float16)
    result = run_node(backend, "RMSNormalization", x, np.ones(64, np.float16), opset=23)
    np.testing.assert_array_equal(result, np.ones_like(x), strict=True)


def test_old_group_normalization_scales_groups(backend):
    x, scale, bias = (
        np.resize(np.float32([1, -1]), (1, 4, 1)),
        np.float32([2, 3]),
        np.float32([0, 9]),
    )
    result = run_node(backend, "GroupNormalization", x, scale, bias, num_groups=2, opset=18)
    assert_allclose(result.ravel(), [2, -2, 12, 6], 1e-4)


def test_batch_normalization_of_each_position(backend):
    inputs = [normal(2, 3, 4), *(abs(normal(3, 4, seed=k)) for k in range(4))]
    model, feeds = node_model("BatchNormalization", inputs, opset=7, spatial=0, dynamic=True)
    assert_matches_onnxruntime(backend, model, feeds)


def test_an_even_lrn_window_reaches_further_up(backend):
    x = np.float32([1, 2, 3]).reshape(1, 3, 1)
    result = run_node(backend, "LRN", x, size=2, alpha=2.0, beta=1.0, bias=0.0)
    assert_allclose(result.ravel(), [1 / 5, 2 / 13, 3 / 9], 1e-6)


def test_parameters_must_fit_the_channels(backend):
    with pytest.raises(lowerline.Error, match="the scale must have the shape 3, not 1"):
        run_node(backend, "InstanceNormalization", normal(1, 3, 4), ONE, ZERO, dynamic=True)
