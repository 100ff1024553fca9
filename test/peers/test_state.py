"""Models with state give what their own engines do, run after run."""

import numpy as np
import pytest
from models import assert_close, normal
from tensorflow_graphs import tf
from tflite_files import litert_runs

import lowerline

v1, raw = tf.compat.v1, tf.raw_ops
STEPS = [normal(1, 3, 4, seed=k) for k in range(100)]


def assert_follows(path, backend, steps, expected, **options):
    """Also after a reset, and in a stream."""
    session = lowerline.InferenceSession(path, backend=backend, **options)
    feeds = [{session.get_inputs()[0].name: x} for x in steps]
    for count in (len(steps), 2):
        for each, results in zip(feeds[:count], expected):
            assert_close(session.run(None, each), results)
        session.reset()
    stream = session.stream()
    stream.feed(feeds[0])
    assert_close(stream.run(None, feeds[1]), expected[1])


@pytest.fixture(scope="module")
def lstm(tmp_path_factory):
    keras, folder = pytest.importorskip("keras"), tmp_path_factory.mktemp("lstm")
    layers = keras.layers.LSTM(5, stateful=True, return_sequences=True), keras.layers.Dense(2)
    model = keras.Sequential([keras.Input(batch_shape=(1, 3, 4)), *layers])
    model.export(folder, verbose=False, input_signature=[tf.TensorSpec((1, 3, 4))])
    return model, folder


def tensorflow_runs(folder, steps, signature="serving_default"):
    function = (loaded := tf.saved_model.load(str(folder))).signatures[signature]
    (key,) = function.structured_input_signature[1]
    results = [[y.numpy() for _, y in sorted(function(**{key: x}).items())] for x in steps]
    del loaded  # which holds the variables until here
    return [[*map(np.asarray, each)] for each in results]


def test_a_keras_lstm_as_a_saved_model(backend, lstm):
    assert_follows(lstm[1], backend, STEPS, tensorflow_runs(lstm[1], STEPS))


def test_a_keras_lstm_as_tflite(backend, lstm):
    pytest.importorskip("ai_edge_litert")
    file = tf.lite.TFLiteConverter.from_saved_model(str(lstm[1])).convert()
    assert_follows(file, backend, STEPS, litert_runs(file, [{"x": x} for x in STEPS]))


def openvino_runs(ov, path, steps):
    compiled = ov.Core().compile_model(path, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})
    request = compiled.create_infer_request()
    return [[y.copy() for y in request.infer([x]).values()] for x in steps]


def test_a_keras_lstm_as_openvino_ir(backend, lstm, tmp_path):
    """OpenVINO's converter freezes variables, so the states are ports until they are paired."""
    ov, keras = pytest.importorskip("openvino"), pytest.importorskip("keras")
    from openvino.passes import MakeStateful, Manager

    inputs = [keras.Input(batch_shape=shape) for shape in [(1, 3, 4), (1, 5), (1, 5)]]
    layer = keras.layers.LSTM(5, return_sequences=True, return_state=True)
    y, *states = layer(inputs[0], initial_state=inputs[1:])
    layer.set_weights(lstm[0].layers[0].get_weights())
    plain = keras.Model(inputs, [lstm[0].layers[1](y), *states])
    specs = [tf.TensorSpec(x.shape, name=name) for x, name in zip(inputs, "abc")]
    plain.export(tmp_path / "plain", verbose=False, input_signature=[specs])
    model, manager = ov.convert_model(tmp_path / "plain"), Manager()
    pairs = [(model.input(x).node, model.output(f"output_{k}").node) for k, x in enumerate("bc", 1)]
    manager.register_pass(MakeStateful(pairs))
    manager.run_passes(model)
    ov.save_model(model, path := tmp_path / "lstm.xml", compress_to_fp16=False)
    expected = openvino_runs(ov, path, STEPS)
    assert_close(expected[-1], tensorflow_runs(lstm[1], STEPS)[-1], 1e-4)
    assert_follows(path, backend, STEPS, expected)


def test_openvino_variables_that_start_from_an_input(backend, tmp_path):
    ov = pytest.importorskip("openvino")
    from openvino import opset13 as ops
    from openvino.op.util import Variable, VariableInfo

    def variable(name, shape):
        info = VariableInfo()
        info.data_shape, info.data_type, info.variable_id = (
            ov.PartialShape(shape),
            ov.Type.f32,
            name,
        )
        return Variable(info)

    x = ops.parameter([-1, 4], np.float32, name="x")
    seen, total = variable("seen", [-1, 4]), variable("n", [4])
    grown = ops.concat([ops.read_value(x, seen), x], 0)
    before = ops.read_value(total)
    sinks = [ops.assign(grown, seen), ops.assign(before + ops.reduce_sum(x, 0), total)]
    model = ov.Model([ops.result(ops.relu(y)) for y in (grown, before)], sinks, [x])
    ov.save_model(model, path := tmp_path / "model.xml", compress_to_fp16=False)
    steps = [normal(n, 4) for n in (2, 1, 3, 1)]
    assert_follows(path, backend, steps, openvino_runs(ov, path, steps))


class Writer(tf.Module):
    def __init__(self):
        self.a, self.b = tf.Variable(normal(4, 3)), tf.Variable(normal(4, 3, seed=1))
        self.count, self.weights = tf.Variable(0), tf.Variable(normal(3))
        self.seen = tf.Variable(np.zeros((0, 3), np.float32), shape=[None, 3])
        self.anything = tf.Variable(1.0, shape=tf.TensorShape(None))

    def in_order(self, x):
        before = self.a.read_value()
        self.a.assign(self.b * x)
        between = self.a + 0
        self.b.assign_sub(before)
        self.a.assign_add(self.b)
        return before, between, self.a.read_value(), tf.gather(self.b, [1])

    def in_functions(self, x):
        @tf.function
        def bump(variable, by):
            old = variable * 1
            variable.assign_add(tf.broadcast_to(by, [4, 3]))
            return old

        return bump(self.a, x), bump(self.a, self.b), bump(self.b, self.a)

    def in_branches(self, x):
        if self.count.assign_add(1) % 2 == 0:
            self.a.assign(self.a * x)
        elif self.count > 2:
            self.b.assign_add(self.a)
        arms = [
            lambda: self.b.assign(-self.b),
            lambda: self.a + 1,
            lambda: self.a.assign_sub(self.b),
        ]
        return tf.switch_case(self.count % 3, arms), self.a + self.b

    def in_loops(self, x):
        for i in tf.range(3):
            self.a.assign(tf.tanh(self.a + x * self.weights))
            for _ in tf.range(i):
                if self.count.assign_add(1) % 3 == 0:
                    self.b.assign_add(self.a)
        return self.a + self.b, self.count + 0

    def in_a_condition(self, x):
        test = lambda y: self.count.assign_add(1) % 4 != 0  # noqa: E731
        (y,) = tf.while_loop(test, lambda y: [y + tf.cast(self.count, tf.float32)], [x])
        return y, self.count + 0

    def scatters(self, x):
        rows, handle = tf.IndexedSlices(tf.stack([x, x + 3, -x]), [2, 0, 2]), self.a.handle
        for name in ("add", "mul", "sub", "div", "max", "min"):
            getattr(self.a, f"scatter_{name}")(rows)
        raw.ResourceScatterUpdate(resource=handle, indices=[1], updates=x[0])
        self.b.scatter_nd_update([[0, 1], [3, 2]], x[:2])
        for name in ("add", "sub", "max", "min"):
            getattr(self.b, f"scatter_nd_{name}")([[len(name) % 2], [2]], tf.stack([x, x * x]))
        self.b[1::2, :2].assign(self.a[:2, 1:])
        return self.a + 0, self.b + 0

    def shapes(self, x):
        self.seen.assign(tf.concat([self.seen, x[None]], 0))
        before = tf.reshape(self.anything, [-1])
        self.anything.assign(self.seen)
        return self.seen + 0, before

    def chosen(self, x):
        handle = tf.cond(x[0] > 0, lambda: self.a.handle, lambda: self.b.handle)
        self.a.assign(self.a + x)
        return raw.ReadVariableOp(resource=handle, dtype=tf.float32)


SIGNATURES = "in_order in_functions in_branches in_loops in_a_condition scatters shapes".split()


@pytest.fixture(scope="module")
def writer(tmp_path_factory):
    module, folder = Writer(), tmp_path_factory.mktemp("writer")
    signatures = {
        name: tf.function(getattr(module, name), input_signature=[tf.TensorSpec([3])])
        for name in [*SIGNATURES, "chosen"]
    }
    tf.saved_model.save(module, str(folder), signatures)
    return folder


@pytest.mark.parametrize("name", SIGNATURES)
@pytest.mark.parametrize("backend", ["interp", "native"])
def test_writes(backend, writer, name):
    steps = [normal(3, seed=k) for k in range(6)]
    assert_follows(writer, backend, steps, tensorflow_runs(writer, steps, name), signature=name)


def test_a_variable_that_a_run_chooses_is_refused(writer):
    with pytest.raises(lowerline.UnsupportedOpError, match="a run chooses whether it uses"):
        lowerline.InferenceSession(writer, backend="interp", signature="chosen")


def test_only_variables_that_change_are_state(writer):
    stream = lowerline.InferenceSession(writer, backend="interp", signature="in_loops").stream()
    assert sorted(x.shape for x in stream.state.values()) == [(), (4, 3), (4, 3)]
