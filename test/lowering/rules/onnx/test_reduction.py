import ml_dtypes
import numpy as np
import pytest
from models import run_node
from numpy.testing import assert_allclose, assert_array_equal

import lowerline


@pytest.mark.parametrize(("shape", "axes"), [((3_000_000,), [0]), ((1_000_000, 3), [0])])
def test_a_long_sum_does_not_drift(backend, shape, axes):
    result = run_node(backend, "ReduceMean", np.full(shape, 0.1, np.float32), axes, constant=[1])
    assert_allclose(result, 0.1, rtol=1e-5)


def test_a_long_running_sum_does_not_drift(backend):
    result = run_node(backend, "CumSum", np.full(500_000, 0.1, np.float32), 0, constant=[1])
    assert_allclose(result[-1], 50_000, rtol=1e-6)


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
@pytest.mark.parametrize(
    ("op", "value", "expected"),
    [("ReduceSum", 1, 4096), ("ReduceMean", 512, 512), ("ReduceL2", 512, 32768)],
)
def test_narrow_floats_accumulate_in_float32(backend, dtype, op, value, expected):
    result = run_node(backend, op, np.full(4096, value, dtype))
    assert_array_equal(result, np.array([expected], dtype), strict=True)


def test_log_sum_exp_is_shifted(backend):
    inf = np.inf
    x = np.float32([[1000, 1000], [-1000, -inf], [-inf, -inf], [inf, 0], [np.nan, 0]])
    expected = [1000 + np.log(2), -1000, -inf, inf, np.nan]
    assert_allclose(run_node(backend, "ReduceLogSumExp", x, [1], keepdims=0), expected, 1e-6)
    running = run_node(backend, "LogCumSumExp", x, axis=1, opset=29)
    assert_allclose(running[:, 1], expected, 1e-6)


@pytest.mark.parametrize("op", ["ReduceMax", "ReduceMin"])
@pytest.mark.parametrize("axis", [0, 1])
def test_nan_wins_in_every_lane(backend, op, axis):
    x = np.where(np.eye(67), np.nan, 1).astype(np.float32)
    assert np.isnan(run_node(backend, op, x, [axis], constant=[1])).all()


@pytest.mark.parametrize(
    ("op", "x", "expected"),
    [
        ("ReduceSum", np.int64([2**62, 1, 2]), 2**62 + 3),
        ("ReduceMax", np.uint64([1, 2**63 + 1, 5]), 2**63 + 1),
        ("ReduceMin", np.uint8([200, 3, 255]), 3),
        ("ReduceMean", np.int32([2**31 - 1, 2**31 - 3]), 2**31 - 2),
        ("ReduceProd", np.int64([3**20, 3**19]), 3**39),
    ],
)
def test_integers_are_exact(backend, op, x, expected):
    assert run_node(backend, op, x).tolist() == [expected]


@pytest.mark.parametrize(
    ("op", "expected"), [("ReduceSum", 0), ("ReduceProd", 1), ("ReduceLogSumExp", -np.inf)]
)
def test_an_axis_that_turns_out_to_be_empty(backend, op, expected):
    result = run_node(backend, op, np.zeros((2, 0), np.float32), [1], constant=[1], dynamic=True)
    assert result.tolist() == [[expected]] * 2


@pytest.mark.parametrize(
    ("op", "last", "expected"),
    [("ArgMax", 0, 1), ("ArgMax", 1, 61), ("ArgMin", 0, 0), ("ArgMin", 1, 63)],
)
def test_ties_among_unsigned_extremes(backend, op, last, expected):
    x = np.resize(np.uint8([0, 200, 100]), 64)
    assert run_node(backend, op, x, select_last_index=last).tolist() == [expected]


def test_arg_max_finds_the_first_nan(backend):
    assert run_node(backend, "ArgMax", np.float32([1, np.nan, np.inf, np.nan])).tolist() == [1]


@pytest.mark.parametrize(
    ("largest", "k", "expected"), [(1, 4, [1, 3, 2, 0]), (0, 4, [0, 4, 2, 1]), (1, 1, [1])]
)
@pytest.mark.parametrize("x", [np.uint64([0, 2**63, 5, 2**63, 0]), np.int8([-128, 9, 0, 9, -128])])
def test_top_k_is_stable_and_never_negates(backend, x, largest, k, expected):
    values, indices = run_node(backend, "TopK", x, [k], outputs=2, constant=[1], largest=largest)
    assert indices.tolist() == expected
    assert_array_equal(values, x[expected], strict=True)


def test_impossible_selections_are_errors(backend):
    with pytest.raises(lowerline.Error, match="k is 3, but the axis has 2"):
        run_node(backend, "TopK", np.float32([1, 2]), [3], outputs=2)
    with pytest.raises(lowerline.Error, match="axis 0 is empty"):
        run_node(backend, "ArgMax", np.float32([]), dynamic=True)
