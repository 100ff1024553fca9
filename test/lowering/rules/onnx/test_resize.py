from fractions import Fraction
from math import ceil, floor

import numpy as np
import pytest
from models import assert_matches_onnxruntime, floats, node_model, normal, parse, run_node

import lowerline

HALF = Fraction(1, 2)
ROUNDINGS = {
    "round_prefer_floor": lambda at: ceil(at - HALF),
    "round_prefer_ceil": lambda at: floor(at + HALF),
    "floor": floor,
    "ceil": ceil,
}


@pytest.mark.parametrize("rounding", ROUNDINGS)
def test_nearest_ties_are_exact_for_every_pair_of_sizes(backend, rounding):
    graph = f"""g (int32[n] x, int64[1] size) => (int32[m] y) {{
        y = Resize<nearest_mode = "{rounding}">(x, "", "", size)
    }}"""
    session = lowerline.InferenceSession(parse(graph), backend=backend)
    for n, m in [(20, 6), (26, 64), (14, 9), (49, 7), (7, 49), (2, 41), (3, 1)]:
        (y,) = session.run(None, {"x": np.arange(n, dtype=np.int32), "size": np.array([m])})
        exact = (ROUNDINGS[rounding]((i + HALF) * n / m - HALF) for i in range(m))
        assert y.tolist() == [min(max(at, 0), n - 1) for at in exact]


def test_a_float32_scale_stands_for_the_fraction_that_it_is_nearest_to(backend):
    x = np.arange(90).reshape(9, 10)
    options = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
    y = run_node(backend, "Resize", x, None, floats(1 / 3, 0.7), **options)
    assert y.tolist() == x[::3, [0, 1, 2, 4, 5, 7, 8]].tolist()


def test_coordinates_outside_the_image_are_clamped(backend):
    y = run_node(backend, "Resize", floats(4, 8), None, floats(4), mode="linear")
    assert y.tolist() == [4, 4, 4.5, 5.5, 6.5, 7.5, 8, 8]


def test_an_infinity_stays_in_its_channel(backend):
    x = floats([1, 3], [np.inf, np.inf])
    y = run_node(backend, "Resize", x, None, floats(1, 2), mode="linear")
    assert y.tolist() == [[1, 1.5, 2.5, 3], [np.inf] * 4]


def test_integers_round_and_saturate(backend):
    x = np.array([0, 0, 255, 255], np.uint8)
    y = run_node(backend, "Resize", x, None, floats(2), mode="cubic", constant=[2])
    np.testing.assert_array_equal(y, np.array([0, 0, 0, 58, 197, 255, 255, 255], "u1"), strict=True)


def test_sizes_win_over_scales(backend):
    assert run_node(backend, "Resize", floats(1, 2), None, floats(3), [4]).tolist() == [1, 1, 2, 2]


def test_antialiasing_with_dynamic_sizes(backend):
    inputs = [normal(1, 2, 11, 9), None, floats(1, 1, 0.3, 0.6)]
    options = {"mode": "cubic", "antialias": 1, "exclude_outside": 1, "constant": [2]}
    assert_matches_onnxruntime(backend, *node_model("Resize", inputs, dynamic=True, **options))


def test_old_versions(backend):
    x = floats(1, 2, 3, 4).reshape(1, 1, 1, 4)
    assert run_node(backend, "Resize", x, floats(1, 1, 1, 0.6), opset=10).ravel().tolist() == [1, 3]
    scales = {"height_scale": 1.0, "width_scale": 2.0}
    y = run_node(backend, "Upsample", x, opset=1, mode="bilinear", **scales)
    assert y.ravel().tolist() == [1, 1.5, 2, 2.5, 3, 3.5, 4, 4]
