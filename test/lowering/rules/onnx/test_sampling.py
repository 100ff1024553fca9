import numpy as np
import pytest
from models import assert_matches_onnxruntime, node_model, normal, run_node

import lowerline

REGIONS = np.float32([[0, 0, 7, 6], [-3, 2.5, 1.5, 3], [5, 4, 11, 12], [20, 20, 22, 22]])


@pytest.mark.parametrize(("mode", "padding"), [("cubic", "reflection"), ("linear", "border")])
def test_points_far_outside_the_image(backend, mode, padding):
    inputs = [normal(2, 2, 3, 4), 3 * normal(2, 3, 3, 2)]
    model = node_model("GridSample", inputs, mode=mode, padding_mode=padding, dynamic=True)
    assert_matches_onnxruntime(backend, *model)


def test_infinite_points_read_zeros(backend):
    grid = np.float32([[[np.inf], [-1e30], [0]]])
    assert run_node(backend, "GridSample", np.float32([[[2, 4]]]), grid).tolist() == [[[0, 0, 3]]]


@pytest.mark.parametrize("opset", [10, 16])
def test_each_region_has_its_own_number_of_samples(backend, opset):
    inputs = [normal(2, 2, 7, 8), REGIONS, [0, 1, 1, 0]]
    model = node_model("RoiAlign", inputs, output_height=2, output_width=3, opset=opset)
    assert_matches_onnxruntime(backend, *model)


def test_max_roi_pool(backend):
    inputs = [normal(2, 2, 7, 8), np.insert(REGIONS, 0, [0, 1, 1, 0], 1)]
    assert_matches_onnxruntime(backend, *node_model("MaxRoiPool", inputs, pooled_shape=[2, 3]))


def test_a_region_must_lie_in_an_image_of_the_batch(backend):
    with pytest.raises(lowerline.Error, match=r'"node".*index 1 is out of range \[0, 0\]'):
        run_node(backend, "RoiAlign", normal(1, 1, 2, 2), REGIONS[:1], [1], sampling_ratio=1)
