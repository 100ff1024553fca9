import numpy as np
import pytest
from models import assert_matches_onnxruntime, integers, node_model, normal, run_node
from numpy.testing import assert_array_equal

import lowerline


def test_ties_go_to_even_before_the_zero_point_and_then_saturate(backend):
    x = np.tile(np.float32([0.5, 1.5, 2.5, -0.5, -1.5, 1e20, -np.inf, 126.5, np.nan]), 5)
    result = run_node(backend, "QuantizeLinear", x, np.float32(1), np.int8(1))
    assert result.tolist() == [1, 3, 3, 1, -1, 127, -128, 127, -128] * 5


def test_requantizing_rounds_ties_to_even(backend):
    one, zero, x = np.float32(1), np.int8(0), np.int8([[1], [3], [-5]])
    inputs = [x, one, zero, np.int8([[1]]), one, zero, np.float32(2), np.int8(1)]
    assert run_node(backend, "QLinearMatMul", *inputs).ravel().tolist() == [1, 3, -1]


@pytest.mark.parametrize("left", [np.uint8(255), np.int8(-128)])
@pytest.mark.parametrize("right", [np.uint8(255), np.int8(-128)])
def test_products_of_bytes_do_not_saturate(backend, left, right):
    result = run_node(backend, "MatMulInteger", np.full((7, 515), left), np.full((515, 35), right))
    assert_array_equal(
        result, np.full((7, 35), 515 * int(left) * int(right), np.int32), strict=True
    )


@pytest.mark.parametrize("constant", [(), (1, 2, 3)])
def test_zero_points_of_rows_and_columns(backend, constant):
    x, y = integers(np.uint8, 2, 5, 67), integers(np.int8, 67, 19)
    rows, columns = integers(np.uint8, 5), integers(np.int8, 19)
    result = run_node(
        backend, "MatMulInteger", x, y, rows, columns, constant=constant, dynamic=True
    )
    assert_array_equal(result, (x.astype(int) - rows[:, None]) @ (y.astype(int) - columns))


def test_vectors_multiply_to_a_scalar(backend):
    x = np.uint8([3, 4])
    assert run_node(backend, "MatMulInteger", x, x, np.uint8(1), np.uint8(2)).tolist() == 8


def test_a_padded_convolution_with_a_scale_for_each_filter(backend):
    x = [integers(np.uint8, 1, 4, 7, 7), np.float32(0.02), np.uint8(120)]
    w = [integers(np.uint8, 6, 2, 3, 3), abs(normal(6)) / 100, np.full(6, 131, np.uint8)]
    inputs = [*x, *w, np.float32(0.1), np.uint8(99), integers(np.int16, 6).astype(np.int32)]
    model, feeds = node_model("QLinearConv", inputs, group=2, pads=[1, 1, 1, 1], dynamic=True)
    assert_matches_onnxruntime(backend, model, feeds)


@pytest.mark.parametrize(("group", "dynamic"), [(1, False), (2, True), (8, False)])
def test_an_integer_convolution_with_both_zero_points_is_exact(backend, group, dynamic):
    x, w = integers(np.uint8, 2, 8, 6, 7), integers(np.uint8, 16, 8 // group, 3, 2)
    geometry = {"pads": [2, 0, 1, 1], "strides": [1, 2], "dilations": [2, 1]}
    inputs = [x, w, np.uint8(120), np.uint8(131)]
    model, feeds = node_model("ConvInteger", inputs, group=group, dynamic=dynamic, **geometry)
    assert_matches_onnxruntime(backend, model, feeds, tolerance=0)


@pytest.mark.parametrize("x", [normal(1000), abs(normal(70)), np.zeros(3, np.float32)])
def test_dynamic_quantization_is_bit_exact(backend, x):
    model, feeds = node_model("DynamicQuantizeLinear", [x], outputs=3, dynamic=True)
    assert_matches_onnxruntime(backend, model, feeds, tolerance=0)


def test_scales_must_fit_the_blocks(backend):
    x, scale = integers(np.int8, 2, 5), normal(2, 2)
    with pytest.raises(lowerline.Error, match="must have the shape 2x3, not 2x2"):
        run_node(backend, "DequantizeLinear", x, scale, block_size=2, dynamic=True)
