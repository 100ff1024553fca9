import ml_dtypes
import numpy as np
import pytest
from models import normal, run_node

import lowerline


@pytest.mark.parametrize("mode", ["constant", "edge", "reflect", "wrap"])
def test_negative_pads_crop_first_and_others_may_exceed_the_size(backend, mode):
    x = normal(4, 5, 1)
    y = run_node(backend, "Pad", x, [-1, 9, 2, 7, -2, 0], mode=mode, dynamic=True)
    np.testing.assert_array_equal(y, np.pad(x[1:, :-2], [(0, 7), (9, 0), (2, 0)], mode))


@pytest.mark.parametrize(("opset", "name"), [(1, "paddings"), (2, "pads")])
def test_old_versions_take_attributes(backend, opset, name):
    y = run_node(backend, "Pad", np.array([1.0, 2.0]), opset=opset, value=7.0, **{name: [1, -1]})
    assert y.tolist() == [7, 1]


@pytest.mark.parametrize(
    ("value", "zero", "dtype"), [("a", "", object), (True, False, bool), (-3, 0, ml_dtypes.int4)]
)
def test_the_default_value_of_each_type(backend, value, zero, dtype):
    y = run_node(backend, "Pad", np.array([value], dtype), [1, 0], constant=[1])
    assert y.tolist() == [zero, value]


@pytest.mark.parametrize(
    ("pads", "mode", "message"),
    [
        ([-2, -1], "constant", "cannot be negative"),
        ([-2, 1], "edge", "nothing to copy"),
        ([-(2**63), 2**63 - 1], "wrap", "too large"),
    ],
)
def test_impossible_pads(backend, pads, mode, message):
    with pytest.raises(lowerline.Error, match=f'"node".*{message}'):
        run_node(backend, "Pad", normal(2), pads, mode=mode)


def test_the_first_tile_repeats_one_axis(backend):
    x = normal(2, 3)
    y = run_node(backend, "Tile", x, np.float32(2), np.float32(1), opset=1)
    np.testing.assert_array_equal(y, np.tile(x, (1, 2)))
