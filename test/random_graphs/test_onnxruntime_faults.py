"""The right values where ONNX Runtime 1.32 has others, so that the random graphs keep away.

Each test says what the specification, `onnx.defs.get_schema(op).doc`, asks for.
"""

import numpy as np
import pytest
from models import parse, run_node
from numpy.testing import assert_array_equal

import lowerline


def test_an_empty_product_of_bytes_is_zero(backend):
    """It is to behave like numpy.matmul. ONNX Runtime leaves the result uninitialized."""
    a, b = np.ones((3, 0), np.uint8), np.ones((0, 4), np.uint8)
    assert_array_equal(
        run_node(backend, "MatMulInteger", a, b), np.zeros((3, 4), "i4"), strict=True
    )


def test_the_maximum_of_a_window_of_negative_infinities(backend):
    """It is the max of the window's values. ONNX Runtime gives -3.4e38, which is none of them."""
    x = np.float32([[[1, 2, -np.inf, -np.inf]]])
    y = run_node(backend, "MaxPool", x, kernel_shape=[2], strides=[2])
    assert y.tolist() == [[[2, -np.inf]]]


@pytest.mark.parametrize("op", ["ReduceSum", "ReduceL1"])
def test_a_sum_of_large_integers_is_exact(backend, op):
    """It is the sum of the elements, which fits here. ONNX Runtime rounds it to 2**62."""
    assert run_node(backend, op, np.int64([2**62 + 1, 2])).tolist() == [2**62 + 3]


def test_a_sum_of_large_squares_is_exact(backend):
    """It is the sum of the squares. ONNX Runtime loses the last 1, as float64 would."""
    y = run_node(backend, "ReduceSumSquare", np.int64([2**30, 1]))
    assert y.tolist() == [2**60 + 1]


def test_an_empty_item_must_fit_the_others(backend):
    """Items must have the same shape but for the axis. ONNX Runtime skips an empty one."""
    model = parse("""g (float[A,B] x, float[C,D] empty) => (float[] y) {
        items = SequenceConstruct(x, empty)
        y = ConcatFromSequence<axis = 1>(items)
    }""")
    feeds = {"x": np.ones((3, 2), np.float32), "empty": np.ones((2, 0), np.float32)}
    with pytest.raises(lowerline.Error, match="ConcatFromSequence"):
        lowerline.InferenceSession(model, backend=backend).run(None, feeds)
