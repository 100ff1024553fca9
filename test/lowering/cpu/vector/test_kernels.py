import numpy as np
import pytest
from guard_pages import run_fenced
from models import assert_close, normal, parse

import lowerline


@pytest.mark.parametrize("optimize", [True, False])
def test_kernels_that_a_later_check_shows_to_be_empty(optimize):
    """The last product fixes N at 0 while the other kernels still wait to be scheduled."""
    graph = """g (float[M,N] x) => (float[] r, float[] y, float[] z) {
        r = Relu(x)
        t = Transpose(x)
        p = MatMul(x, t)
        y = Softmax(p)
        z = MatMul(x, w)
    }"""
    session = lowerline.InferenceSession(parse(graph, w=normal(0, 2)), optimize=optimize)
    expected = [normal(3, 0), np.full((3, 3), 1 / 3, np.float32), np.zeros((3, 2), np.float32)]
    assert_close(run_fenced(session, {"x": normal(3, 0)}), expected)
