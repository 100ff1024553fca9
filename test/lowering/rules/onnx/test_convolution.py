import numpy as np
import pytest
from models import assert_close, assert_matches_onnxruntime, node_model, normal, run_node

import lowerline


@pytest.mark.parametrize("dynamic", [False, True])
def test_conv_transpose_with_stride_dilation_and_groups(backend, dynamic):
    inputs = [normal(2, 4, 3, 4), normal(4, 3, 3, 2), normal(6)]
    geometry = {"strides": [2, 3], "dilations": [2, 2], "pads": [1, 0, 2, 1]}
    options = {"group": 2, "output_padding": [1, 2], "dynamic": dynamic}
    assert_matches_onnxruntime(backend, *node_model("ConvTranspose", inputs, **geometry, **options))


def test_negative_pads_add_zeros_to_conv_transpose(backend):
    x, w = np.float32([[[1, 2]]]), np.float32([[[1, 10, 100]]])
    y = run_node(backend, "ConvTranspose", x, w, strides=[2], pads=[-3, -1])
    assert y.tolist() == [[[0, 0, 0, 1, 10, 102, 20, 200, 0]]]


def test_negative_pads_crop_the_input_of_conv(backend):
    x, w = np.float32([[[1, 2, 3, 4, 5]]]), np.float32([[[1, 10]]])
    assert run_node(backend, "Conv", x, w, pads=[-1, -1]).tolist() == [[[32, 43]]]


@pytest.mark.parametrize("op", ["Conv", "ConvTranspose"])
def test_no_channels_leave_the_bias(backend, op):
    w = normal(2, 0, 1) if op == "Conv" else normal(0, 2, 1)
    y = run_node(backend, op, normal(1, 0, 2), w, np.float32([3, 4]), dynamic=True)
    assert y.tolist() == [[[3, 3], [4, 4]]]


def test_float16_adds_up_in_float32(backend):
    ones = np.ones((1, 4096, 1), np.float16)
    assert_close([run_node(backend, "Conv", ones, ones)], [np.float16([[[4096]]])], 0)


def test_deform_conv_without_offsets_is_conv(backend):
    x, w, geometry = normal(2, 4, 7), normal(6, 2, 3), {"group": 2, "pads": [1, 0], "strides": [2]}
    y = run_node(backend, "DeformConv", x, w, np.zeros((2, 6, 3), "f4"), offset_group=2, **geometry)
    assert_close([y], [run_node(backend, "Conv", x, w, **geometry)])


@pytest.mark.parametrize("op", ["Conv", "ConvTranspose"])
def test_channels_are_checked_when_the_model_runs(backend, op):
    with pytest.raises(lowerline.Error, match='"node".*1x3x4 and weights of 2x2x1'):
        run_node(backend, op, normal(1, 3, 4), normal(2, 2, 1), dynamic=True)
