import numpy as np
import pytest
from models import assert_matches_onnxruntime, node_model, normal, parse, run_node

import lowerline


def row(*values, dtype=np.float32):
    return np.array([[values]], dtype)


@pytest.mark.parametrize("dynamic", [False, True])
def test_ceil_mode_drops_a_last_window_that_holds_no_input(backend, dynamic):
    window = {"kernel_shape": [2], "strides": [2], "pads": [1, 1], "ceil_mode": 1}
    y = run_node(backend, "MaxPool", row(-1, -2, -3), dynamic=dynamic, **window)
    assert y.tolist() == [[[-1, -2]]]


@pytest.mark.parametrize(("include", "expected"), [(0, [4.5, 9]), (1, [3, 9])])
def test_padding_is_averaged_only_on_request(backend, include, expected):
    window = {"kernel_shape": [3], "strides": [3], "pads": [1, 0], "ceil_mode": 1}
    y = run_node(backend, "AveragePool", row(3, 6, 9), count_include_pad=include, **window)
    assert y.tolist() == [[expected]]


def test_cells_beyond_the_padding_are_not_averaged_with_dilation_either(backend):
    window = {"kernel_shape": [5], "strides": [3], "dilations": [2], "pads": [0, 1], "ceil_mode": 1}
    model = node_model("AveragePool", [normal(1, 2, 31)], count_include_pad=1, **window)
    assert_matches_onnxruntime(backend, *model)


def test_a_zero_pad_is_not_the_padding_of_max_pool(backend):
    graph = """g (float[1, 1, 2] x) => (float[1, 1, 3] y) {
        padded = Pad(x, pads)
        y = MaxPool<kernel_shape = [2]>(padded)
    }"""
    model = parse(graph, pads=np.array([0, 0, 1, 0, 0, 1]))
    (y,) = lowerline.InferenceSession(model, backend=backend).run(None, {"x": row(-1, -2)})
    assert y.tolist() == [[[0, -1, 0]]]


def test_max_pool_passes_nan_and_never_points_into_the_padding(backend):
    x = row(-np.inf, 2, 2, np.nan, 1)
    y, at = run_node(backend, "MaxPool", x, kernel_shape=[2], pads=[1, 0], outputs=2)
    np.testing.assert_array_equal(y, row(-np.inf, 2, 2, np.nan, np.nan))
    assert at.tolist() == [[[0, 1, 1, 3, 3]]]


def test_indices_in_column_major_order_of_unsigned_values(backend):
    x = np.random.default_rng(0).integers(1, 256, (2, 2, 4, 5), np.uint8)
    options = {"kernel_shape": [2, 3], "pads": [1, 0, 0, 1], "storage_order": 1, "outputs": 2}
    assert_matches_onnxruntime(backend, *node_model("MaxPool", [x], dynamic=True, **options))


def test_float16_adds_up_in_float32(backend):
    y = run_node(backend, "AveragePool", row(6e4, 6e4, dtype=np.float16), kernel_shape=[2])
    np.testing.assert_array_equal(y, row(6e4, dtype=np.float16), strict=True)


def test_global_lp_pool(backend):
    assert_matches_onnxruntime(backend, *node_model("GlobalLpPool", [normal(2, 3, 4, 5)], p=3))


def test_unpooling_checks_its_indices(backend):
    with pytest.raises(lowerline.Error, match=r'"node".*index 2 is out of range \[0, 1\]'):
        run_node(backend, "MaxUnpool", row(1), row(2, dtype=np.int64), kernel_shape=[2])


@pytest.mark.parametrize(("op", "expected"), [("AveragePool", 1.5), ("MaxPool", 3)])
def test_a_huge_window_costs_no_more_than_its_input(backend, op, expected):
    x, huge = np.arange(4, dtype=np.float32).reshape(1, 1, 2, 2), [10**6] * 2
    assert run_node(backend, op, x, kernel_shape=huge, strides=huge, ceil_mode=1) == expected
