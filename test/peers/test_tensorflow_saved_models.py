"""SavedModels, against what TensorFlow's own loader makes of them."""

import numpy as np
import pytest
from models import assert_close, normal
from tensorflow_graphs import tf

import lowerline
from lowerline.importers.tensorflow_checkpoint import Checkpoint

v1, raw = tf.compat.v1, tf.raw_ops
X = normal(4, 3)


class Tables(tf.Module):
    def __init__(self):
        self.first, self.second = (
            tf.Variable(X, name="same"),
            tf.Variable(-2 * X.astype(np.float16), name="same"),
        )
        self.words = tf.Variable(["a", "", "çé"])

    @tf.function(input_signature=[tf.TensorSpec([None], tf.int32)])
    def rows(self, ids):
        total = tf.zeros([3])
        for i in ids:
            total += tf.gather(self.first, i) + tf.cast(self.second[i], tf.float32)
        return {
            "total": total,
            "cells": self.first.gather_nd(ids[:, None]),
            "shape": raw.VariableShape(input=self.first.handle),
        }

    @tf.function(input_signature=[tf.TensorSpec([], tf.int32)])
    def word(self, i):
        return {"word": self.words[i]}


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    tables, path = Tables(), tmp_path_factory.mktemp("saved")
    signatures = {"serving_default": tables.rows, "word": tables.word}
    tf.saved_model.save(tables, str(path), signatures)
    return tables, path


def test_saved_model(backend, saved):
    tables, path = saved
    ids = np.int32([3, 0, 3])
    expected = [y.numpy() for _, y in sorted(tables.rows(ids).items())]
    assert_close(
        lowerline.InferenceSession(path, backend=backend).run(None, {"ids": ids}), expected
    )
    session = lowerline.InferenceSession(path / "saved_model.pb", backend=backend, signature="word")
    assert session.run(["word"], {"i": np.int32(2)})[0].item() == "çé"


def test_keras_recurrent_layers(backend, tmp_path):
    keras = pytest.importorskip("keras")
    layers = keras.layers
    model = keras.Sequential(
        [
            keras.Input([None], dtype="int32", name="ids"),
            layers.Embedding(9, 4, mask_zero=True, embeddings_initializer="he_normal"),
            layers.Bidirectional(layers.LSTM(3, return_sequences=True)),
            layers.GRU(2),
        ]
    )
    ids = np.int32([[3, 1, 8, 2], [5, 4, 0, 0]])
    expected = model(ids).numpy()
    model.export(str(tmp_path), verbose=False)
    assert_close(
        lowerline.InferenceSession(tmp_path, backend=backend).run(None, {"ids": ids}), [expected]
    )


def test_a_signature_that_cannot_run_does_not_give_way_to_another(tmp_path):
    signatures = {
        name: tf.function(lambda x: {"y": x}).get_concrete_function(tf.TensorSpec([], type))
        for name, type in {"serving_default": tf.qint8, "other": tf.float32}.items()
    }
    tf.saved_model.save(tf.Module(), str(tmp_path), signatures)
    with pytest.raises(lowerline.UnsupportedOpError, match='qint8> .node "x"'):
        lowerline.InferenceSession(tmp_path, backend="interp")
    session = lowerline.InferenceSession(tmp_path, backend="interp", signature="other")
    assert session.run(None, {"x": np.float32(2)}) == [2]


def test_variables_that_are_spread_over_shards(tmp_path):
    module = tf.Module()
    module.wide, module.deep = tf.Variable(normal(9000)), tf.Variable(normal(3, 70, 50))
    module.words = tf.Variable(["a" * 3000, "b", "c" * 3000, "d" * 3000])
    policy = tf.train.experimental.MaxShardSizePolicy(5000)
    read = tf.function(lambda: {k: getattr(module, k).value() for k in ("deep", "wide", "words")})
    options = tf.saved_model.SaveOptions(experimental_sharding_callback=policy)
    tf.saved_model.save(module, str(tmp_path), read.get_concrete_function(), options)
    assert len(list(tmp_path.glob("variables/*.data-*"))) > 10
    *numbers, words = lowerline.InferenceSession(tmp_path, backend="interp").run(None, {})
    np.testing.assert_equal(numbers, [module.deep.numpy(), module.wide.numpy()])
    assert [x.encode() for x in words] == module.words.numpy().tolist()


def test_slices_other_than_those_that_were_saved(tmp_path):
    key, prefix = b"a\0\xff", str(tmp_path / "variables/variables")
    slices = ["4 3 0,1:-", "4 3 1,3:0,2", "4 3 1,3:2,1"]
    parts = [X[:1], X[1:, :2], X[1:, 2:]]
    raw.SaveV2(prefix=prefix, tensor_names=[key] * 3, shape_and_slices=slices, tensors=parts)
    checkpoint = Checkpoint(tmp_path / "saved_model.pb")
    for wanted, expected in [("", X), ("4 3 0,2:1,2", X[:2, 1:]), *zip(slices, parts)]:
        np.testing.assert_array_equal(checkpoint.read(key, wanted.encode()), expected, strict=True)


@pytest.fixture(params=["resources", "references", "switches"])
def style(request):
    if request.param != "resources":
        v1.disable_resource_variables()
    if request.param == "switches":
        v1.disable_control_flow_v2()
    yield
    v1.enable_resource_variables()
    v1.enable_control_flow_v2()


def save_v1(folder, build):
    """`build` takes two variables, and gives the output and options for the meta graph."""
    with tf.Graph().as_default(), v1.Session() as session:
        y, options = build(v1.Variable(X, name="w"), v1.Variable(X * X, name="average"))
        session.run(v1.global_variables_initializer())
        builder, x = v1.saved_model.Builder(str(folder)), v1.placeholder(tf.float32, [])
        signature = v1.saved_model.predict_signature_def({"x": x}, {"y": x * y})
        signatures = {"serving_default": signature}
        builder.add_meta_graph_and_variables(session, ["serve"], signatures, **options)
        builder.save()


def local(value):
    return v1.Variable(value, collections=[v1.GraphKeys.LOCAL_VARIABLES])


def swapped_keys(w, average):
    return w - average, {"saver": v1.train.Saver({"w": average, "average": w}, sharded=True)}


def several_savers(w, average):
    v1.train.Saver({"average": w}, name="before")
    saver = v1.train.Saver()
    v1.train.Saver({"average": w, "absent": average}, name="unused")
    return w - average, {"saver": saver}


def reshaping_saver(w, average):
    return w - average, {"saver": v1.train.Saver(reshape=True)}


def partitioned(w, average):
    parts = [
        v1.get_variable(f"p{axis}", [5, 7], partitioner=v1.fixed_size_partitioner(3, axis))
        for axis in (0, 1)
    ]
    return tf.convert_to_tensor(parts[0]) + tf.convert_to_tensor(parts[1]), {}


def ordered_assignments(w, average):
    with tf.control_dependencies([v1.assign(w, average * 2)]):
        with tf.control_dependencies([v1.assign_add(w, X)]):
            last = v1.assign_sub(average, w.read_value())
    return w * average, {"main_op": tf.group(last)}


def legacy_init_op(w, average):
    v1.add_to_collection("legacy_init_op", tf.group(v1.assign(w, average)))
    return w, {}


def local_variables(w, average):
    drawn = v1.Variable(tf.random.truncated_normal([4, 3]))
    return local(drawn * w) + local(2.0), {"main_op": v1.local_variables_initializer()}


def shared_names(w, average):
    first, second = (
        raw.VarHandleOp(dtype=tf.float32, shape=[4, 3], shared_name="both") for _ in range(2)
    )

    @tf.function
    def assign(handle, x):
        raw.AssignAddVariableOp(resource=handle, value=x * 3)

    with tf.control_dependencies([raw.AssignVariableOp(resource=first, value=w)]):
        assign(first, raw.ReadVariableOp(resource=first, dtype=tf.float32))
    call = v1.get_default_graph().get_operations()[-1]
    return raw.ReadVariableOp(resource=second, dtype=tf.float32), {"main_op": call}


def unrelated_init_op(w, average):
    keys = tf.lookup.KeyValueTensorInitializer(["a"], [1])
    tf.lookup.StaticHashTable(keys, 0)
    scatter = v1.scatter_update(average, [0], X[:1])
    return w, {"main_op": tf.group(v1.tables_initializer(), scatter)}


@pytest.mark.parametrize(
    "build",
    [
        swapped_keys,
        several_savers,
        reshaping_saver,
        partitioned,
        ordered_assignments,
        legacy_init_op,
        local_variables,
        shared_names,
        unrelated_init_op,
    ],
)
def test_the_saver_and_the_init_op_run(tmp_path, style, build):
    save_v1(tmp_path, build)
    with tf.Graph().as_default(), v1.Session() as session:
        ports = v1.saved_model.load(session, ["serve"], str(tmp_path)).signature_def
        ports = ports["serving_default"]
        expected = session.run([ports.outputs["y"].name], {ports.inputs["x"].name: 2})
    session = lowerline.InferenceSession(tmp_path, backend="interp")
    assert_close(session.run(None, {"x": np.float32(2)}), expected)


def scatter_while_loading(w, average):
    return w, {"main_op": tf.group(v1.scatter_update(w, [0], X[:1]))}


def loop_while_loading(w, average):
    w = v1.Variable(X, use_resource=True)

    def body(i):
        with tf.control_dependencies([v1.assign_add(w, X)]):
            return [i + 1]

    return w, {"main_op": tf.group(tf.while_loop(lambda i: i < 3, body, [0]))}


def draw_while_loading(w, average):
    return local(tf.random.uniform([3]) + 1), {"main_op": v1.local_variables_initializer()}


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (scatter_while_loading, "ScatterUpdate<while loading>"),
        (loop_while_loading, "While<while loading>"),
        (draw_while_loading, "RandomUniform<while loading>"),
        (lambda w, average: (local(X), {}), "Variable<never initialized>"),
    ],
)
def test_no_write_is_ignored(tmp_path, style, build, message):
    save_v1(tmp_path, build)
    with pytest.raises(lowerline.UnsupportedOpError, match=message):
        lowerline.InferenceSession(tmp_path, backend="interp")


def write_behind_a_computation(w, average):
    with tf.control_dependencies([v1.assign_add(w, X) * 2, v1.assign_sub(average, X) * 2]):
        return tf.identity(w) + average, {}


def write_in_a_branch(w, average):
    arms = lambda: v1.assign_sub(w, X * X) + 0, lambda: v1.assign(w, average) * 2
    return tf.cond(tf.reduce_sum(w) > 0, *arms), {}


def write_in_a_loop(w, average):
    def body(i):
        with tf.control_dependencies([v1.assign_add(w, average)]):
            return [i + 1]

    with tf.control_dependencies(tf.nest.flatten(tf.while_loop(lambda i: i < 3, body, [0]))):
        return w.read_value() + 0, {}


def write_after_the_init_op(w, average):
    total = local(w * 2 + average)
    return v1.assign_add(total, w), {"main_op": v1.local_variables_initializer()}


def scatters(w, average):
    y = w
    for name in ("add", "sub", "mul", "div", "max", "min", "update"):
        with tf.control_dependencies([y + 0]):
            y = getattr(v1, f"scatter_{name}")(w, [len(name) % 4, 1], X[:2] + 4)
    for name in ("add", "sub", "update"):
        with tf.control_dependencies([y + 0]):
            y = getattr(v1, f"scatter_nd_{name}")(w, [[len(name) % 4]], X[:1])
    with tf.control_dependencies([y + 0]):
        return w[:1].assign(X[3:]), {}


@pytest.mark.parametrize(
    "build",
    [
        write_behind_a_computation,
        write_in_a_branch,
        write_in_a_loop,
        write_after_the_init_op,
        scatters,
    ],
)
def test_writes_last_from_run_to_run(tmp_path, style, build):
    if not v1.resource_variables_enabled() and build in (write_in_a_branch, write_in_a_loop):
        v1.disable_control_flow_v2()  # whose functions cannot take references
    save_v1(tmp_path, build)
    session = lowerline.InferenceSession(tmp_path, backend="interp")
    config = v1.ConfigProto(inter_op_parallelism_threads=1)
    config.graph_options.rewrite_options.disable_meta_optimizer = True
    with tf.Graph().as_default(), v1.Session(config=config) as theirs:
        ports = v1.saved_model.load(theirs, ["serve"], str(tmp_path)).signature_def
        ports = ports["serving_default"]
        for _ in range(4):
            expected = theirs.run([ports.outputs["y"].name], {ports.inputs["x"].name: 2})
            assert_close(session.run(None, {"x": np.float32(2)}), expected)
