"""A session's variables, whatever becomes of the session."""

import copy
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from exports import exported
from models import floats, load, parse
from tflite_files import summing

import lowerline


def add(session, x=1, at=0):
    return session.run(None, {"t0": floats(x, x), "t1": np.int32([at])})[0].item()


def test_only_a_run_that_succeeds_counts(backend):
    session = lowerline.InferenceSession(summing(), backend=backend)
    assert [port.name for port in (*session.get_inputs(), *session.get_outputs())] == [
        "t0",
        "t1",
        "t3",
    ]
    for total in (1, 2, 3):
        with pytest.raises(lowerline.RunError, match="out of range"):
            add(session, 100, at=2)
        assert add(session) == total
    with pytest.raises(lowerline.InputError, match='there is no input "t2"'):
        session.run(None, {"t0": floats(1, 1), "t1": np.int32([0]), "t2": floats(0, 0)})
    with pytest.raises(lowerline.InputError, match="too small"):
        session.run(None, {"t0": floats(1, 1), "t1": np.int32([0])}, out=[floats()])
    assert add(session) == 4
    session.reset()
    assert add(session) == 1


def test_a_result_is_not_the_variable(backend):
    session = lowerline.InferenceSession(summing(), backend=backend, outputs=["t2/next"])
    for total in (1, 2, 3):
        (y,) = session.run(None, {"t0": floats(1, 1), "t1": np.int32([0])})
        assert y.tolist() == [total, total]
        y[...] = 99


def test_runs_take_turns(backend):
    session = lowerline.InferenceSession(summing(), backend=backend)
    with ThreadPoolExecutor(4) as pool:
        assert sorted(pool.map(add, [session] * 200)) == list(range(1, 201))


def test_streams_and_pickles_have_variables_of_their_own(backend):
    session = lowerline.InferenceSession(summing(), backend=backend)
    add(session, 5)
    stream = session.stream()
    assert stream.state["t2"].tolist() == [0, 0] and add(stream, 2) == 2
    twins = pickle.loads(pickle.dumps(session)), copy.deepcopy(session), session
    assert [*map(add, twins)] == [6, 6, 6]
    assert [*map(add, (pickle.loads(pickle.dumps(stream)), copy.copy(stream), stream))] == [3, 3, 3]
    twins[0].reset()
    assert add(twins[0]) == 1


def test_the_cache_holds_the_first_contents(tmp_path, compiles):
    (path := tmp_path / "model.tflite").write_bytes(summing())
    for _ in range(2):
        session = lowerline.InferenceSession(path)
        assert [add(each) for each in (session, session, session.stream())] == [1, 2, 1]
        assert len(compiles) == 2


@pytest.mark.parametrize("stage", ["onnx", "linalg", "loops", "kernels", "vector"])
def test_saved_ir_keeps_its_variables(tmp_path, stage):
    seeded = parse("g (float[2] x) => (y) { y = RandomUniformLike<seed=1.0>(x) }")
    for source, feeds in [
        (summing(), {"t0": floats(1, 1), "t1": [0]}),
        (seeded, {"x": floats(0, 0)}),
    ]:
        (path := tmp_path / "model.mlir").write_text(
            str(lowerline.lower(lowerline.import_model(source), stage))
        )
        original, saved = (
            lowerline.InferenceSession(source, backend="interp"),
            lowerline.InferenceSession(path),
        )
        expected = [original.run(None, feeds) for _ in range(3)]
        assert expected[0][0][0] != expected[1][0][0]
        for each in (saved, saved.stream()):
            np.testing.assert_equal([each.run(None, feeds) for _ in range(3)], expected)


@pytest.mark.parametrize("stage", ["linalg", "loops"])
def test_an_upstream_export_takes_and_gives_the_variables(tmp_path, stage):
    (path := tmp_path / "model.tflite").write_bytes(summing())
    session = lowerline.InferenceSession(exported(path, stage, tmp_path), backend="interp")
    y, total = session.run(None, {"t0": floats(1, 2), "t1": [1], "t2": floats(10, 20)})
    assert (y.tolist(), total.tolist()) == ([22], [11, 22])


def test_seeded_numbers_go_on(backend):
    session = load("g (float[n] x) => (y) { y = RandomNormalLike<seed=1.0>(x) }", backend)
    feeds = {"x": np.zeros(50, np.float32)}
    drawn = [session.run(None, feeds)[0] for _ in range(4)]
    assert len(np.unique(drawn)) == 200
    stream = session.stream()
    stream.feed(feeds)
    session.reset()
    np.testing.assert_equal([*session.run(None, feeds), *stream.run(None, feeds)], drawn[:2])


@pytest.mark.parametrize("more", ["", ", half, no"])
def test_dropout_for_inference_has_no_state(more):
    weights = {"half": np.float32(0.5), "no": np.array(False)}
    graph = f"g (float[2] x) => (y) {{ y = Dropout<seed=1>(x{more}) }}"
    assert load(graph, weights=weights).stream().state == {}


def test_feeds_may_replace_defaults_beside_variables(backend):
    graph = (
        "g (float[2] x, float[2] k) => (y) { u = RandomUniformLike<seed=1.0>(x)  y = Mul(u, k) }"
    )
    session, x = load(graph, backend, {"k": floats(1, 1)}), floats(0, 0)
    for each in (session, session.stream()):
        assert each.run(None, {"x": x})[0].all() and not each.run(None, {"x": x, "k": x})[0].any()


@pytest.mark.parametrize(
    ("first", "name", "message"),
    [
        ("dense<1.0> : tensor<3xf32>", "v", "must have the shape 2"),
        ("dense<1> : tensor<2xi32>", "v", "must be a tensor.float"),
        ("dense<1.0> : tensor<2xf32>", "w", "does not fit the signature"),
    ],
)
def test_variables_that_do_not_fit_the_ir(tmp_path, first, name, message):
    (path := tmp_path / "model.mlir").write_text(f"""
        func.func @main(%v: tensor<2xf32>) -> tensor<2xf32> attributes {{
            ll.variables = [{first}], ll.outputs = [{{name = "{name}", type = tensor<2xf32>}}]
        }} {{ func.return %v : tensor<2xf32> }}""")
    with pytest.raises(lowerline.ModelError, match=message):
        lowerline.InferenceSession(path)
