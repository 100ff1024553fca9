"""What running on whole arrays could get wrong. Native code must agree."""

import numpy as np
import pytest
from models import assert_matches_onnxruntime, normal, parse, run_node

import lowerline
from lowerline.interp import plans


@pytest.mark.parametrize("dtype, bits", [(np.int32, 31), (np.int64, 29), (np.int64, 62)])
def test_products_of_integers_do_not_pass_through_floats(backend, dtype, bits):
    a, b = np.random.default_rng(0).integers(-(2**bits), 2**bits, (2, 21, 21), dtype)
    np.testing.assert_array_equal(run_node(backend, "MatMul", a, b), a @ b, strict=True)


def test_an_empty_product_is_zero(backend):
    y = run_node(backend, "MatMul", normal(3, 0), normal(0, 20), dynamic=True)
    np.testing.assert_array_equal(y, np.zeros((3, 20), np.float32), strict=True)


def test_more_loops_than_numpy_can_broadcast(backend):
    x = normal(2, 2).reshape(*[1] * 30, 2, 2)
    np.testing.assert_allclose(run_node(backend, "MatMul", x, x), x @ x, rtol=1e-6)


@pytest.mark.parametrize("axis", [0, 1])
def test_long_sums_do_not_drift(backend, axis):
    x = np.moveaxis(np.full((1_000_001, 3), 0.1, np.float32), 0, axis).copy()
    y = run_node(backend, "ReduceSum", x, [axis], constant=(1,), dynamic=True)
    np.testing.assert_allclose(y, 100_000.1, rtol=5e-6)


def test_an_update_leaves_what_others_still_read(backend):
    graph = """g (float[4,3] x, float[1,3] row) => (float[] a, float[] b, float[] c, float[] t) {
        a = Concat<axis = 0>(x, row)
        t = Transpose(a)
        b = ScatterND(a, first, row)
        c = ScatterND<reduction = "add">(b, first, row)
    }"""
    feeds = {"x": normal(4, 3), "row": normal(1, 3)}
    assert_matches_onnxruntime(backend, parse(graph, first=np.array([[0]])), feeds)


def test_hot_blocks_are_replayed_whole_for_each_shape():
    """Results are the caller's, though a tape gives views and keeps what depends on sizes alone."""
    graph = """g (float[n, 40] x, int64 count) => (y, all, flat, ones) {
        y, all = Loop(count, "", x) <body = b (int64 i, bool go, float[n, 40] v) => (on, t, r) {
            on = Identity(go)  row = Gather(w, i)  p = MatMul(v, w)  s = Add(p, row)
            t = Softmax(s)  r = Transpose(t) }>
        m = MatMul(y, w)  e = Softmax(m)  flat = Flatten<axis = 0>(e)
        shape = Shape(x)  ones = ConstantOfShape<value = float[1] {1}>(shape)
    }"""
    model = parse(graph, w=normal(40, 40))
    ours, native = (lowerline.InferenceSession(model, backend=x) for x in ("interp", "native"))
    for run in range(6 * plans.HOT):
        feeds = {"x": normal(1 + run % 2, 40) * run, "count": np.array(1 + run % 5)}
        for result, expected in zip(ours.run(None, feeds), native.run(None, feeds)):
            np.testing.assert_allclose(result, expected, 1e-3, 1e-5)
            result[...] = -1
    with pytest.raises(lowerline.RunError, match="Gather"):
        ours.run(None, feeds | {"count": np.array(41)})
