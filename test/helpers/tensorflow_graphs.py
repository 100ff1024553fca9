"""Runs a graph in TensorFlow and in lowerline, for the tests that compare the two."""

import inspect
import os
import tempfile
from pathlib import Path

import numpy as np
import pytest

import lowerline
from lowerline.lowering.rewriting import selection
from lowerline.support.strings import as_string

os.environ["TF_ENABLE_ONEDNN_OPTS"] = "0"
os.environ["TF_CPP_MIN_LOG_LEVEL"] = "3"
tf = pytest.importorskip("tensorflow")


class Model:
    """The GraphDef of `function(*placeholders)`, and what TensorFlow makes of `feeds`."""

    def __init__(self, function, feeds, dynamic):
        self.feeds = {f"x{i}": np.asarray(x) for i, x in enumerate(feeds)}
        self.dynamic = dynamic
        try:
            self._build(function, dynamic)
        except ValueError:  # TensorFlow builds some ops for known sizes only
            self._build(function, dynamic=False)

    def _build(self, function, dynamic):
        with tf.Graph().as_default() as self.graph:
            inputs = [
                tf.compat.v1.placeholder(x.dtype, [None] * x.ndim if dynamic else x.shape, name)
                for name, x in self.feeds.items()
            ]
            self.outputs = [y.name for y in tf.nest.flatten(function(*inputs))]

    def expected(self):
        config = tf.compat.v1.ConfigProto(
            intra_op_parallelism_threads=1, inter_op_parallelism_threads=1
        )
        config.graph_options.rewrite_options.disable_meta_optimizer = True
        with tf.compat.v1.Session(graph=self.graph, config=config) as session:
            session.run(self.graph.get_collection(tf.compat.v1.GraphKeys.TABLE_INITIALIZERS))
            feeds = {f"{name}:0": x for name, x in self.feeds.items()}
            return [as_array(y) for y in session.run(self.outputs, feeds)]

    def saved(self, folder):
        proto = self.graph.as_graph_def()
        for node in proto.node[: len(self.feeds) * self.dynamic]:
            for size in node.attr["shape"].shape.dim:
                size.size = -1
        (path := Path(folder, "model.pb")).write_bytes(proto.SerializeToString())
        return path

    def module(self, folder):
        module = lowerline.import_model(self.saved(folder))
        selection.select_outputs(selection.select_function(module, None), self.outputs)
        return module

    def actual(self, backend):
        """For the backend in the middle, the model is legalized, printed and parsed first."""
        with tempfile.TemporaryDirectory() as folder:
            if backend == "interp-loops":
                path = Path(folder, "model.mlir")
                path.write_text(str(lowerline.lower(self.module(folder), to="onnx")))
            else:
                path = self.saved(folder)
            session = lowerline.InferenceSession(
                path, backend=backend, threads=1, outputs=self.outputs
            )
        return session.run(None, {x.name: self.feeds[x.name] for x in session.get_inputs()})


def node(op, inputs, attributes, outputs=None):
    """A function of the fed inputs, and their values. Arrays are fed; a tuple is a list input."""
    feeds = [x for x in tf.nest.flatten(inputs) if isinstance(x, np.ndarray)]

    def function(*placeholders):
        fed = iter(placeholders)

        def operand(x):
            if isinstance(x, tuple):
                return list(map(operand, x))
            return next(fed) if isinstance(x, np.ndarray) else x

        build = getattr(tf.raw_ops, op)
        named = dict(zip(inspect.signature(build).parameters, map(operand, inputs)))
        return tf.nest.flatten(build(**named, **attributes))[:outputs]

    return function, *feeds


def check(backend, function, *feeds, tolerance=1e-5):
    """Sizes are static on the first backend, and dynamic on the others."""
    model = Model(function, feeds, dynamic=backend != "interp")
    for actual, expected in zip(model.actual(backend), model.expected(), strict=True):
        assert_same(actual, expected, tolerance)
    return model


def assert_same(actual, expected, tolerance=1e-5):
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    if expected.dtype == object:
        assert actual.ravel().tolist() == [as_string(x) for x in expected.flat]
    elif expected.dtype.kind in "biu":
        np.testing.assert_array_equal(actual, expected)
    else:
        bound = tolerance if expected.dtype.itemsize > 2 else 1e-2
        actual, expected = (
            x.astype(complex if x.dtype.kind == "c" else float) for x in (actual, expected)
        )
        scale = min(np.abs(expected[np.isfinite(expected)]).max(initial=0), 10)
        np.testing.assert_allclose(actual, expected, rtol=bound, atol=bound * scale / 10)


def as_array(x):
    """TensorFlow gives a single string as bytes."""
    return np.array(x, object) if isinstance(x, bytes) else np.asarray(x)


def check_saved(backend, folder, feeds, signature="serving_default"):
    """A SavedModel, against what TensorFlow's own loader makes of it."""
    loaded = tf.saved_model.load(str(folder))
    expected = loaded.signatures[signature](**{k: tf.constant(x) for k, x in feeds.items()})
    session = lowerline.InferenceSession(folder, backend=backend, signature=signature)
    for actual, name in zip(session.run(None, feeds), sorted(expected), strict=True):
        assert_same(actual, as_array(expected[name].numpy()))


def check_refused(backend, message, function, *feeds):
    model = Model(function, feeds, dynamic=True)
    with pytest.raises(tf.errors.OpError):
        model.expected()
    with pytest.raises(lowerline.Error, match=message):
        model.actual(backend)
