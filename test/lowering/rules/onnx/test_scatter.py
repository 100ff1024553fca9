import numpy as np
import pytest
from models import normal, run_node

import lowerline


@pytest.mark.parametrize(
    ("op", "inputs", "message"),
    [
        ("ScatterElements", ([[2]], normal(1, 1)), r"index 2 is out of range \[-2, 1\]"),
        ("ScatterElements", ([[0]], normal(1, 2)), "the updates must have the shape 1x1, not 1x2"),
        ("ScatterND", ([[0, 3]], normal(1)), r"index \[0, 3\] is out of range for sizes of 2x3"),
    ],
)
def test_bad_indices_are_errors_that_name_the_node(backend, op, inputs, message):
    with pytest.raises(lowerline.Error, match=f'"node".*{message}'):
        run_node(backend, op, normal(2, 3), *inputs, dynamic=True)


def test_a_linear_cache_cannot_overflow(backend):
    with pytest.raises(lowerline.Error, match=r'"node".*index 3 is out of range \[0, 2\]'):
        run_node(backend, "TensorScatter", normal(1, 4, 1), normal(1, 2, 1), [3], opset=24)


def test_the_input_is_not_written_to(backend):
    x = np.zeros(3, np.float32)
    assert run_node(backend, "ScatterND", x, [[-1]], np.float32([5])).tolist() == [0, 0, 5]
    assert not x.any()


@pytest.mark.parametrize("large", [np.int64(2**63 - 1), np.uint64(2**64 - 1), np.float64(1.5e308)])
def test_a_mean_does_not_overflow(backend, large):
    x = np.array([large])
    assert run_node(backend, "ScatterElements", x, [0], x, reduction="mean", opset=29) == large
