"""Whole models, converted from ONNX by OpenVINO, against OpenVINO's own results."""

import numpy as np
import onnx
import pytest
from models import assert_close, normal, parse
from zoo import zoo_model

import lowerline

ov = pytest.importorskip("openvino")

CONVOLUTIONAL = """g (float[n, 3, h, w] x) => (float[n, 5] y) {
    a = Conv <strides = [2, 2], pads = [1, 1, 1, 1]> (x, stem)
    b = HardSwish(a)
    c = Conv <group = 8, pads = [1, 1, 1, 1]> (b, depthwise)
    d = Add(b, c)
    e = MaxPool <kernel_shape = [2, 2], strides = [2, 2], ceil_mode = 1> (d)
    f = GlobalAveragePool(e)
    g = Flatten(f)
    y = Gemm <transB = 1> (g, head)
}"""
TRANSFORMER = """g (float[n, t, 8] x) => (float[n, t, 8] y) {
    a = LayerNormalization(x, gain, gain)
    q = MatMul(a, project)
    k = Transpose <perm = [0, 2, 1]> (a)
    scores = MatMul(q, k)
    weights = Softmax(scores)
    mixed = MatMul(weights, a)
    b = Gelu(mixed)
    y = Add(x, b)
}"""
LOOP = """g (float[n] x) => (float[n] y, float[k, n] steps) {
    y, steps = Loop (trips, , x) <body = body (int64 i, bool go, float[n] v) => (
        bool again, float[n] next, float[n] step
    ) {
        again = Identity(go)
        next = Tanh(v)
        step = Mul(next, x)
    }>
}"""
WEIGHTS = {
    "stem": normal(8, 3, 3, 3),
    "depthwise": normal(8, 1, 3, 3),
    "head": normal(5, 8),
    "gain": normal(8),
    "project": normal(8, 8),
    "trips": np.array(3),
}


def check(source, folder, backend, all_feeds, tolerance, compress=False):
    ov.save_model(ov.convert_model(source), path := folder / "model.xml", compress)
    theirs = ov.Core().compile_model(path, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})
    ours = lowerline.InferenceSession(path, backend=backend)
    for feeds in all_feeds:
        assert_close(ours.run(None, feeds), list(theirs(feeds).values()), tolerance)


@pytest.mark.parametrize("compress", [False, True])
@pytest.mark.parametrize(
    ("graph", "shapes"),
    [
        pytest.param(CONVOLUTIONAL, [(1, 3, 16, 16), (3, 3, 9, 14)], id="convolutional"),
        pytest.param(TRANSFORMER, [(1, 5, 8), (2, 1, 8)], id="transformer"),
        pytest.param(LOOP, [(4,), (1,)], id="loop"),
    ],
)
def test_small_models(tmp_path, backend, graph, shapes, compress):
    onnx.save(parse(graph, **WEIGHTS), source := tmp_path / "model.onnx")
    check(source, tmp_path, backend, [{"x": normal(*shape)} for shape in shapes], 1e-5, compress)


@pytest.mark.parametrize("backend", ["interp", "native"])
@pytest.mark.parametrize("name", ["resnet18", "mobilenetv2", "minilm"])
def test_benchmark_models(tmp_path, backend, name):
    source = zoo_model(name)
    all_feeds = [dict(np.load(path)) for path in sorted(source.parent.glob(f"{name}.*.npz"))]
    check(source, tmp_path, backend, all_feeds, 1e-4)
