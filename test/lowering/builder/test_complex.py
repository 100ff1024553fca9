"""Complex numbers in ONNX's files, whose ops only move them."""

import numpy as np
import onnx
import pytest
from models import load, normal, parse, run_node

import lowerline

Z = normal(2, 3) + 1j * normal(2, 3, seed=1)


@pytest.mark.parametrize("z", [Z, Z.astype(np.complex128)])
def test_inputs_weights_and_outputs(backend, z):
    y = run_node(backend, "Concat", z.T, -z.T, axis=0, constant=[1], dynamic=True)
    np.testing.assert_array_equal(y, np.concatenate([z.T, -z.T]), strict=True)


def test_weights_that_are_listed_as_pairs():
    model = parse("g () => (y) { y = Identity(w) }")
    model.graph.initializer.add(
        name="w", data_type=onnx.TensorProto.COMPLEX64, dims=[2], float_data=[1, 2, 3, 4]
    )
    assert lowerline.InferenceSession(model).run(None, {})[0].tolist() == [1 + 2j, 3 + 4j]


def test_branches_loops_and_sequences(backend):
    graph = """g (complex64[n, 3] z, seq(complex64[n, 3]) s, int64 count, bool c) => (y, t) {
        w = Loop<body = b (int64 i, bool go, complex64[n, 3] a) => (go, more) {
            more = Concat<axis = 0>(a, z) }>(count, c, z)
        y = If<then_branch = p () => (u) { u = Transpose(w) },
               else_branch = q () => (v) { v = Identity(z) }>(c)
        t = SequenceInsert(s, z) }"""
    feeds = {"z": Z, "s": [-Z], "count": np.array(2), "c": np.array(True)}
    y, t = load(graph, backend).run(None, feeds)
    np.testing.assert_array_equal(y, np.tile(Z, (3, 1)).T, strict=True)
    np.testing.assert_array_equal(t, np.stack([-Z, Z]), strict=True)


@pytest.mark.parametrize("stage", ["onnx", "linalg", "loops", "kernels", "vector"])
def test_each_stage_reads_back(tmp_path, stage):
    model = parse("g (complex64[n, 3] z) => (y) { y = Concat<axis = 0>(z, w) }", w=Z)
    module = lowerline.lower(lowerline.import_model(model), to=stage)
    (path := tmp_path / "model.mlir").write_text(str(module))
    (y,) = lowerline.InferenceSession(path).run(None, {"z": -Z})
    np.testing.assert_array_equal(y, np.concatenate([-Z, Z]), strict=True)


@pytest.mark.parametrize(("op", "count"), [("Less", 2), ("Max", 2), ("Floor", 1), ("ArgMax", 1)])
def test_they_have_no_order(op, count):
    with pytest.raises(lowerline.ModelError, match="complex"):
        run_node("interp", op, *[Z] * count)
