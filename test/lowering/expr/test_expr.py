import pytest
from guard_pages import run_fenced
from models import assert_close, normal, parse

import lowerline


@pytest.mark.parametrize("optimize", [True, False])
def test_an_axis_of_at_most_one_element_may_be_empty(optimize):
    """Its index is not the constant 0: a sum would leave its loop, and read a missing row."""
    graph = """g (float[N,3,40] x) => (float[] sums, float[] product)
            <int64[1] zero = {0}, int64[1] one = {1}> {
        first = Slice(x, zero, one)
        sums = ReduceSum<keepdims = 0>(first, one)
        product = MatMul(first, w)
    }"""
    session = lowerline.InferenceSession(parse(graph, w=(w := normal(40, 9))), optimize=optimize)
    for x in (normal(0, 3, 40), normal(2, 3, 40)):
        assert_close(run_fenced(session, {"x": x}), [x[:1].sum(1), x[:1] @ w])
