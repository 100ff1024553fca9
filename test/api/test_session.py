"""`InferenceSession` as a caller sees it, and the faults that belong to no single op."""

import numpy as np
import pytest
from models import load, normal, parse
from numpy.testing import assert_allclose, assert_array_equal
from onnx import helper

import lowerline

ADD = "g (float[n, 3] a, float[n, 3] b) => (float[n, 3] y) { t = Add(a, b) y = Neg(t) }"
ONES = np.ones((2, 3), np.float32)
FEEDS = {"a": ONES, "b": ONES}


def test_public_names():
    assert all(getattr(lowerline, name) for name in lowerline.__all__)
    for error in ("InputError", "ModelError", "RunError", "UnsupportedOpError"):
        assert issubclass(getattr(lowerline, error), lowerline.Error)
    assert not hasattr(lowerline, "nothing")


def test_interface_of_onnx_runtime():
    model = parse(ADD)
    model.producer_name = "me"
    helper.set_model_props(model, {"labels": "cat, dog"})
    session = lowerline.InferenceSession(model, providers=["CPUExecutionProvider"])
    ports = [(x.name, x.type, x.shape, x.dtype) for x in session.get_inputs()]
    assert ports == [(name, "tensor(float)", ["n", 3], np.float32) for name in "ab"]
    meta = session.get_modelmeta()
    assert (meta.producer_name, meta.custom_metadata_map) == ("me", {"labels": "cat, dog"})
    assert_array_equal(session.run(["y"], FEEDS)[0], -2 * ONES)


def test_intermediate_outputs_in_the_order_asked_for(backend):
    session = load(ADD, backend, outputs=["y", "t"])
    assert [y[0, 0] for y in session.run(None, FEEDS)] == [-2, 2]
    assert [y[0, 0] for y in session.run(["t", "y"], FEEDS)] == [2, -2]


def test_calls_that_ask_for_different_outputs(backend):
    model = parse("g (float[1] x) => (a, b) { a = Neg(x) b = Add(x, x) }")
    session, names = lowerline.InferenceSession(model, backend=backend), []
    right = {"a": -1, "b": 2}
    for asked in ("b", "b", "a", "", "ba", "ba", "", "bb", "bb"):
        names[:] = asked  # the same list each time
        results = session.run(names, {"x": np.float32([1])})
        assert [x.item() for x in results] == [right[name] for name in asked or "ab"]
    assert session.run(right.keys(), {"x": np.float32([1])}) == [-1, 2]


def test_without_optimizing(backend):
    assert_array_equal(load(ADD, backend, optimize=False).run(None, FEEDS)[0], -2 * ONES)


@pytest.mark.parametrize(
    "options, message",
    [
        ({"backend": "gpu"}, 'no backend "gpu"'),
        ({"threads": -1}, "threads"),
        ({"providers": [3]}, "a provider is a name"),
        ({"outputs": ["z"]}, 'no tensor "z"'),
        ({"signature": "serve"}, 'no signature "serve"'),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(lowerline.InputError, match=message):
        load(ADD, **options)


@pytest.mark.parametrize(
    "feeds, message",
    [
        ({"a": ONES}, 'input "b" is missing'),
        (FEEDS | {"c": ONES}, 'no input "c"; the inputs are: a, b'),
        (FEEDS | {"b": ONES.astype(float)}, r'"b" must be a tensor\(float\), not a tensor\(double'),
        (FEEDS | {"b": ONES.T}, '"b" must have the shape nx3, not 3x2'),
        (FEEDS | {"b": ONES[0]}, '"b" must have the shape nx3, not 3'),
        (FEEDS | {"b": [[1, 2, 3], [4]]}, 'input "b" is not a tensor'),
        (FEEDS | {"b": None}, 'input "b"'),
        (
            FEEDS | {"b": np.array([b"\xff"])},
            r'"b" must be a tensor\(float\), not a tensor\(string',
        ),
        (FEEDS | {"b": np.broadcast_to(ONES[0], (2**58, 3))}, 'input "b" is too large'),
        ([ONES, ONES], "must be a dict"),
    ],
)
def test_bad_feeds(feeds, message):
    (session := load(ADD)).run(None, FEEDS)
    with pytest.raises(lowerline.InputError, match=message):
        session.run(None, feeds)


def test_an_empty_feed_whose_sizes_would_overflow(backend):
    session = load(
        "g (float[n, m] x) => (y) { y = Concat<axis=0>(x, x, x, x, x, x, x, x) }", backend
    )
    assert session.run(None, {"x": np.empty((2**40, 0), "f")})[0].shape == (2**43, 0)
    with pytest.raises(lowerline.InputError, match="too large"):
        session.run(None, {"x": np.empty((2**60, 0), "f")})


def test_every_byte_but_zero_is_true(backend):
    graph = (
        "g (bool[n] a, bool[n] b) => (same, number) { same = Equal(a, b) number = Cast<to=2>(a) }"
    )
    a, b = np.uint8([[0, 1, 2, 255, 0], [0, 2, 1, 128, 4]]).view(bool)
    results = load(graph, backend).run(None, {"a": a, "b": b})
    assert [x.view(np.uint8).tolist() for x in results] == [[1, 1, 1, 1, 0], [0, 1, 1, 1, 0]]


def test_failed_run_leaves_the_session_usable(backend):
    session = load(ADD, backend)
    with pytest.raises(lowerline.RunError, match=r'node "t" \(onnx.Add\): .*2x3 with 4x3'):
        session.run(None, {"a": ONES, "b": normal(4, 3)})
    assert_array_equal(session.run(None, FEEDS)[0], -2 * ONES)


def test_set_input_shape_and_prepare(backend):
    session = load(ADD, backend)
    session.set_input_shape("a", [5, 2, 3])
    session.set_input_shape("b", [3])
    session.prepare()
    assert [x.shape for x in session.get_inputs()] == [[5, 2, 3], [3]]
    assert session.get_outputs()[0].shape == [5, 2, 3]
    session.set_input_shape("b", [4])
    with pytest.raises(lowerline.ModelError, match="cannot broadcast 5x2x3 with 4"):
        session.prepare()


def test_results_go_into_the_callers_buffers(backend):
    session, buffer = load(ADD, backend), np.zeros(8, np.float32)
    (result,) = session.run(None, FEEDS, out=[buffer])
    assert result.shape == (2, 3) and np.shares_memory(result, buffer)
    assert buffer.tolist() == [-2] * 6 + [0] * 2
    for bad, message in [(buffer[:5], "too small"), (np.zeros(8), "holds float64")]:
        with pytest.raises(lowerline.InputError, match=message):
            session.run(None, FEEDS, out=[bad])


def test_one_compile_serves_all_sizes(backend, compiles):
    graph = """g (float[batch, length, 4] x) => (y) <int64[3] heads = {0, -1, 2}> {
        h = MatMul(x, w) r = Reshape(h, heads) y = Softmax<axis=1>(r) }"""
    w = normal(4, 6)
    session = load(graph, backend, {"w": w})
    for batch, length in [(2, 5), (1, 1), (3, 37), (1, 64)]:
        x = normal(batch, length, 4)
        e = np.exp((x @ w).reshape(batch, -1, 2))
        assert_allclose(session.run(None, {"x": x})[0], e / e.sum(1, keepdims=True), 1e-4)
    assert len(compiles) == 1


def test_reduction_of_a_constant_over_a_dynamic_size(backend):
    graph = """g (float[n] x, float total) => (y) {
        s = Shape(x) ones = ConstantOfShape<value = float[1] {1}>(s)
        count = ReduceSum<keepdims=0>(ones) y = Div(total, count) }"""
    feeds = {"x": normal(50), "total": np.float32(200)}
    assert load(graph, backend).run(None, feeds)[0] == 4


def test_dynamic_size_of_one_broadcasts(backend, compiles):
    session = load(ADD, backend)
    for rows_a, rows_b in [(4, 4), (1, 4), (5, 1), (1, 0), (2, 2)]:
        a, b = normal(rows_a, 3), normal(rows_b, 3, seed=1)
        assert_array_equal(session.run(None, {"a": a, "b": b})[0], -(a + b), strict=True)
    assert len(compiles) == 2


def test_compiled_code_is_not_shared_between_different_weights_or_values(backend):
    graph = "g (float[2, 3] a, int64[1] axis) => (y) { t = Mul(a, w) y = ReduceSum(t, axis) }"
    for w in (normal(3), normal(3, seed=1)):
        session = load(graph, backend, {"w": w})
        for axis in (0, 1, 0):
            (y,) = session.run(None, {"a": ONES, "axis": np.int64([axis])})
            assert_allclose(y, (ONES * w).sum(axis, keepdims=True), 1e-5, strict=True)


def test_caller_owns_every_result(backend):
    graph = """g (float[2, 3] a) => (y, twin, view, a, w) {
        y = Add(a, w) twin = Identity(y) view = Flatten<axis=0>(a) }"""
    session, a = load(graph, backend, {"w": 2 * ONES}), ONES.copy()
    first = session.run(None, {"a": a})
    session.run(None, {"a": 7 * ONES})
    for result, expected in zip(first, [3, 3, 1, 1, 2], strict=True):
        assert_array_equal(result, expected)
        result[...] = -1
    assert_array_equal(a, ONES)
    assert [x.max() for x in session.run(None, {"a": a})] == [3, 3, 1, 1, 2]


def test_inputs_and_constants_are_never_written(backend):
    graph = """g (float[2, 3] a) => (y, z) <int64[1, 1] at = {1}> {
        row = ReduceSum(a, axis) y = ScatterND(a, at, row) z = ScatterND(w, at, y0)
        y0 = Add(row, row) }"""
    session, a = load(graph, backend, {"w": 5 * ONES, "axis": np.int64([0])}), ONES.copy()
    for _ in range(2):
        y, z = session.run(None, {"a": a})
        assert (y[:, 0].tolist(), z[:, 0].tolist()) == ([1, 2], [5, 4])
    assert_array_equal(a, ONES)


def test_inputs_in_any_memory_layout(backend):
    w, x = normal(40, 24), normal(40, 40)
    graph = "g (float[n, 40] x) => (y, z) { y = MatMul(x, w) z = Relu(x) }"
    session = load(graph, backend, {"w": w})
    read_only = np.frombuffer(x.tobytes(), np.float32).reshape(x.shape)
    unaligned = np.frombuffer(b"." + x.tobytes(), np.float32, offset=1).reshape(x.shape)
    repeated = np.broadcast_to(x[0], x.shape)
    for view in (x.T, x[::-1, ::-1], x[::3], read_only, unaligned, repeated, x.astype(">f4")):
        y, z = session.run(None, {"x": view})
        assert_allclose(y, view @ w, atol=1e-4)
        assert_array_equal(z, np.maximum(view, 0))


def test_folding_leaves_a_shared_constant_alone(backend):
    graph = """g (float[1, 2, 4, 4] x) => (scaled, plain, w) {
        c = Conv(x, w) scaled = BatchNormalization<epsilon=0.0>(c, three, zero, zero, one)
        negated = Neg(w) plain = Conv(x, negated) }"""
    w, x, one = normal(2, 2, 1, 1), normal(1, 2, 4, 4), np.ones(2, np.float32)
    session = load(graph, backend, {"w": w, "one": one, "zero": 0 * one, "three": 3 * one})
    scaled, plain, kept = session.run(None, {"x": x})
    expected = np.einsum("nchw,oc->nohw", x, w[:, :, 0, 0])
    assert_allclose(scaled, 3 * expected, atol=1e-5)
    assert_allclose(plain, -expected, atol=1e-5)
    assert_array_equal(kept, w)


@pytest.mark.parametrize("stage", ["onnx", "linalg", "loops"])
def test_lowering_copies_the_module_and_its_result_runs(backend, stage):
    module = lowerline.import_model(parse(ADD))
    before, lowered = str(module), lowerline.lower(module, to=stage)
    assert_array_equal(
        lowerline.InferenceSession(lowered, backend=backend).run(None, FEEDS)[0], -2 * ONES
    )
    assert str(module) == before
