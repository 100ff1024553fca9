"""Later runs of a session reuse what the first one planned, and must not reuse its values."""

import math
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from models import assert_close, normal, onnxruntime_results, parse, run_node

import lowerline

GRAPHS = {
    "padded windows": """
        a = Conv<pads = [1, 1, 1, 1], group = 4>(x, depthwise)
        b = Relu(a)
        y = Conv<pads = [0, 2, 1, 0], strides = [2, 2]>(b, full)""",
    "a product with two readers": """
        a = MatMul(x, square)
        b = Softmax(a)
        c = MatMul(b, square)
        y = Add(a, c)""",
    "a view of the input": """
        a = Transpose<perm = [1, 0, 2, 3]>(x)
        b = Reshape(a, flat)
        y = Exp(b)""",
    "a carried constant": """
        y = Loop(three, , square) <body = body(int64 i, bool go, float[6, 6] s)
                => (bool again, float[6, 6] t) {
            again = Identity(go)
            column = Gather<axis = 1>(x, i)
            mean = ReduceMean<keepdims = 0>(column, first)
            product = MatMul(s, mean)
            t = Tanh(product)
        }>""",
}


def model_of(name):
    weights = {"depthwise": normal(4, 1, 3, 3), "full": normal(5, 4, 3, 3), "square": normal(6, 6)}
    weights |= {"flat": np.array([-1]), "three": np.array(3), "first": np.array([0])}
    return parse(f"g(float[n, 4, 6, 6] x) => (y) {{ {GRAPHS[name]} }}", **weights)


@pytest.mark.parametrize("name", GRAPHS)
def test_each_run_follows_its_own_input(backend, name):
    session = lowerline.InferenceSession(model := model_of(name), backend=backend)
    inputs = [normal(n, 4, 6, 6, seed=k) for k, n in enumerate((1, 400) * 3)]
    inputs += [normal(6, 6, 4, 400, seed=k).T for k in range(2)]
    before = [x.copy() for x in inputs]
    results = [session.run(None, {"x": x}) for x in inputs]
    np.testing.assert_equal(inputs, before)
    for x, result in zip(before, results):
        assert_close(result, onnxruntime_results(model, {"x": x}), 1e-4)


def test_threads_share_plans_but_no_temporaries():
    session = lowerline.InferenceSession(model := model_of("padded windows"), backend="interp")
    feeds = [{"x": normal(400 + i % 2, 4, 6, 6, seed=i)} for i in range(24)]
    with ThreadPoolExecutor(4) as pool:
        for feed, result in zip(feeds, pool.map(lambda feed: session.run(None, feed), feeds)):
            assert_close(result, onnxruntime_results(model, feed))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_erf_is_right_to_the_last_places(dtype):
    x = np.concatenate([np.linspace(-7, 7, 20_001), np.geomspace(1e-30, 1, 999)]).astype(dtype)
    x = np.append(x, np.array([np.inf, -np.inf, np.nan], dtype))
    expected = [math.erf(point) for point in x.tolist()]
    np.testing.assert_allclose(run_node("interp", "Erf", x), expected, 2 * np.finfo(dtype).eps)


def test_results_that_grow_and_shrink_stay_the_callers_own(backend):
    model = parse("g (float[N,3] x) => (float[M,3] y) { y = Concat <axis = 0> (x, x) }")
    session = lowerline.InferenceSession(model, backend=backend)
    inputs = [normal(rows, 3) for rows in (4, 5, 6, 7, 8, 8, 40, 39, 1, 0, 2)]
    results = [session.run(None, {"x": x})[0] for x in inputs]
    for x, y in zip(inputs, results):
        np.testing.assert_array_equal(y, np.concatenate([x, x]), strict=True)
        assert y.flags.c_contiguous and y.flags.writeable
