"""Shapes that change after a model is loaded, in every format."""

import numpy as np
import onnx
import openvino_ir as ir
import pytest
import tensorflow_files as tf
import tflite_files as tfl
from models import normal, parse
from numpy.testing import assert_array_equal

import lowerline

W = np.float32([1, 2, 3])


# Each of these writes `y = x + W`, where x has a shape in which -1 is dynamic, or has none.


def onnx_file(folder, shape):
    sizes = "" if shape is None else ", ".join(map(str, shape)).replace("-1", "?")
    model = parse(f"g (float[{sizes}] x) => (float[2, 3] y) {{ y = Add(x, w) }}", w=W)
    onnx.save(model, path := folder / "model.onnx")
    return path


def mlir_file(folder, shape):
    type = f"tensor<{'*' if shape is None else 'x'.join(map(str, shape)).replace('-1', '?')}xf32>"
    (path := folder / "model.mlir").write_text(f"""
        func.func @main(%x: {type}) -> {type} {{
          %w = ll.constant tensor<3xf32> = [1.0, 2.0, 3.0]
          %y = onnx.Add(%x, %w) : ({type}, tensor<3xf32>) -> {type}
          func.return %y : {type}
        }}""")
    return path


def tensorflow_file(folder, shape):
    x, w = tf.placeholder("x", shape=shape), tf.const("w", "float_val: [1, 2, 3]", shape=[3])
    (path := folder / "model.pbtxt").write_text(x + w + tf.node("y", "AddV2", "x", "w"))
    return path


def tflite_file(folder, shape, suffix="tflite", identifier=b"TFL3"):
    fields = {"name": "x", "shapeSignature": shape, "hasRank": shape is not None}
    x, y = tfl.result(shape=np.abs(shape or []).astype(int), fields=fields), tfl.result()
    y.fields = {"name": "y", "shape": [2, 3]}
    model = tfl.model(tfl.one_op("ADD", [x, tfl.const(W)], [y]))
    (path := folder / f"model.{suffix}").write_bytes(tfl.packed(model, identifier))
    return path


def circle_file(folder, shape):
    return tflite_file(folder, shape, "circle", b"CIR0")


def openvino_file(folder, shape):
    x = ir.parameter("x", "..." if shape is None else ",".join(map(str, shape)))
    y = ir.layer("Add", "y", "x", "w", dims=[2, 3])
    return ir.write(folder, x, ir.constant("w", "3", 12), y, ir.result("y"), weights=W.tobytes())


@pytest.fixture(
    params=[onnx_file, mlir_file, tensorflow_file, tflite_file, circle_file, openvino_file]
)
def load(request, tmp_path):
    def load(shape, backend="interp"):
        return lowerline.InferenceSession(request.param(tmp_path, shape), backend=backend)

    return load


def run(session, *shape, **options):
    (y,) = session.run(None, {"x": normal(*shape)}, **options)
    assert_array_equal(y, normal(*shape) + W, strict=True)
    return y


def shapes(session):
    return session.get_inputs()[0].shape, session.get_outputs()[0].shape


def test_a_shape_is_set_before_or_after_prepare_and_persists(load, backend):
    session = load([2, 3], backend)
    session.set_input_shape("x", [4, 1])
    session.prepare()
    assert shapes(session) == ([4, 1], [4, 3])
    first = run(session, 4, 1)
    session.set_input_shape("x", [2, 5, 3])
    for _ in range(2):
        run(session, 2, 5, 3)
    assert shapes(session) == ([2, 5, 3], [2, 5, 3])
    with pytest.raises(lowerline.InputError, match="must have the shape 2x5x3, not 2x3"):
        run(session, 2, 3)
    assert_array_equal(first, normal(4, 1) + W)


def test_scalar_empty_and_dynamic_shapes(load):
    session = load([2, 3])
    for shape, computed, fed in [
        ([], [3], ()),
        (np.array([0, 3]), [0, 3], (0, 3)),
        (("rows", -1, None, 3), ["rows", None, None, 3], (2, 1, 4, 3)),
    ]:
        session.set_input_shape("x", shape)
        session.prepare()
        assert session.get_outputs()[0].shape == computed
        run(session, *fed)


def test_an_unspecified_rank_is_that_of_each_feed(load):
    session = load(None)
    session.prepare()
    for shape in [(2, 3), (3,), (), (1, 2, 3), (5, 3)]:
        run(session, *shape)
        assert session.get_inputs()[0].shape is None
    session.set_input_shape("x", [4, 3])
    session.prepare()
    assert shapes(session) == ([4, 3], [4, 3])
    session.set_input_shape("x", None)
    run(session, 3)


CANNOT_BROADCAST = r'model\.(mlir:4:16|(?!mlir)\w+): node "y" .*2x4 with 3'


def test_a_shape_that_cannot_work_names_the_node(load):
    session = load([2, 3])
    session.set_input_shape("x", [2, 4])
    for action in (session.prepare, lambda: run(session, 2, 4)):
        with pytest.raises(lowerline.ModelError, match=CANNOT_BROADCAST):
            action()
    session.set_input_shape("x", [1, 3])
    run(session, 1, 3)


def test_a_feed_that_cannot_work_names_the_node(load, backend):
    session = load([-1, -1], backend)
    run(session, 2, 3)
    with pytest.raises(lowerline.RunError, match=CANNOT_BROADCAST):
        run(session, 2, 4)
    for shape in [(5, 3), (2, 1), (0, 3)]:
        run(session, *shape)


def test_results_of_any_size_go_into_one_buffer(load, backend):
    session, buffer = load([-1, 3], backend), np.full((2, 5), 7, np.float32)
    assert np.shares_memory(run(session, 2, 3, out=[buffer]), buffer)
    before = buffer.copy()
    with pytest.raises(lowerline.InputError, match='"y(:0)?" is too small: .* 10 .* 4x3 needs 12'):
        run(session, 4, 3, out=[buffer])
    assert_array_equal(buffer, before)
    assert_array_equal(run(session, 3, 3, out=[buffer]).ravel(), buffer.ravel()[:9])
    assert buffer[-1, -1] == 7


# What follows is the same for all formats.


def two_outputs(backend="interp"):
    graph = "g (float[n] x) => (float[n] y, int64[1, k] at) { y = Neg(x) at = NonZero(x) }"
    return lowerline.InferenceSession(parse(graph), backend=backend)


def test_buffers_follow_the_outputs_that_are_asked_for(backend):
    session, x, at = two_outputs(backend), np.float32([0, 5, 6]), np.zeros(2, np.int64)
    found, y = session.run(["at", "y"], {"x": x}, out=[at, None])
    assert (found.tolist(), at.tolist(), y.tolist()) == ([[1, 2]], [1, 2], [0, -5, -6])
    with pytest.raises(lowerline.InputError, match='"at" is too small'):
        session.run(None, {"x": x + 1}, out=[y, at])
    assert y.tolist() == [0, -5, -6]


def test_an_input_can_be_the_buffer(backend):
    x = np.float32([0, 5, 6])
    _, at = two_outputs(backend).run(None, {"x": x}, out=[x, None])
    assert (x.tolist(), at.tolist()) == ([0, -5, -6], [[1, 2]])


SHARED = np.zeros(8, np.int64)


@pytest.mark.parametrize(
    ("out", "message"),
    [
        ([None], "must have 2 buffers, not 1"),
        (np.zeros(2, np.float32), "must be a list"),
        ([[0.0] * 3, None], "must be a contiguous numpy array"),
        ([np.zeros(6, np.float32)[::2], None], "must be a contiguous numpy array"),
        ([np.frombuffer(bytes(12), np.float32), None], "that can be written to"),
        ([SHARED.view(np.float32), SHARED], '"y" and "at" overlap'),
    ],
)
def test_bad_buffers(out, message):
    with pytest.raises(lowerline.InputError, match=message):
        two_outputs().run(None, {"x": W}, out=out)


@pytest.mark.parametrize(
    ("name", "shape", "message"),
    [
        ("z", [3], 'there is no input "z"; the inputs are: x'),
        ("x", 3, "a shape is a list"),
        ("x", "2x3", "a shape is a list"),
        ("x", [2.5], "a shape is a list"),
        ("x", [[2, 3]], "a shape is a list"),
        ("x", [2**70], "too large"),
    ],
)
def test_a_bad_shape_changes_nothing(name, shape, message):
    session = two_outputs()
    with pytest.raises(lowerline.InputError, match=message):
        session.set_input_shape(name, shape)
    assert session.get_inputs()[0].shape == ["n"]


def test_reported_shapes_are_copies():
    session = two_outputs()
    session.get_inputs()[0].shape[0] = 7
    session.prepare()
    session.get_outputs()[0].shape[0] = 7
    session.run(None, {"x": W})
    assert shapes(session) == (["n"], ["n"])
