"""An InferenceSession travels with its model, and compiles where it lands."""

import copy
import pickle
import platform
import shutil

import ml_dtypes
import numpy as np
import onnx
import openvino_ir as ov
import pytest
import tflite_files as tfl
from folders import write_files
from models import assert_close, normal, parse
from processes import run_script
from tensorflow_files import const, node, placeholder, saved_model_files

import lowerline
from lowerline.lowering.rules import registry

W, X = normal(50), normal(50, seed=1)
PRODUCT = "g (float[50] x) => (y) { y = Mul(x, w) }"


def landed(session):
    return pickle.loads(pickle.dumps(session))


def product(form, folder):
    """A model that multiplies its input by W."""
    model, path = parse(PRODUCT, w=W), folder / f"model.{form}"
    match form:
        case "ModelProto":
            return model
        case "bytes":
            return model.SerializeToString()
        case "ModuleOp":
            return lowerline.import_model(model)
        case "mlir":
            path.write_text(str(lowerline.lower(lowerline.import_model(model), "loops")))
        case "onnx" | "onnxtxt" | "prototxt":
            onnx.save(model, path)
        case "external.onnx":
            onnx.save(model, path, save_as_external_data=True, location="w", size_threshold=0)
        case "tflite" | "circle":
            inputs = [tfl.Tensor(X), tfl.const(W)]
            graph = tfl.one_op("MUL", inputs, [tfl.result(shape=[50])], tfl.options("Mul"))
            path.write_bytes(tfl.packed(tfl.model(graph), b"TFL3" if form == "tflite" else b"CIR0"))
        case "pbtxt":
            weights = const("w", f"float_val: {W.tolist()}", shape=[50])
            path.write_text(placeholder("x") + weights + node("y", "Mul", "x", "w"))
        case "xml":
            layers = [ov.parameter("x", "50"), ov.constant("w", "50", 200)]
            return ov.write(
                folder, *layers, ov.layer("Multiply", "y", "x", "w"), ov.result("y"), weights=W
            )
    return path


FORMS = "ModelProto bytes ModuleOp mlir onnx onnxtxt prototxt external.onnx tflite circle pbtxt xml"


@pytest.mark.parametrize("form", FORMS.split())
def test_every_kind_of_source_may_be_gone(form, tmp_path):
    source = product(form, tmp_path)
    first = lowerline.InferenceSession(source)
    (expected,) = first.run(None, feeds := {first.get_inputs()[0].name: X})
    assert_close([expected], [X * W])
    pickles = [pickle.dumps(x) for x in (first, lowerline.InferenceSession(source))]  # a cache hit
    shutil.rmtree(tmp_path)
    for data in pickles:
        assert b"\x7fELF" not in data
        np.testing.assert_array_equal(pickle.loads(data).run(None, feeds)[0], expected)


def test_a_signature_of_a_saved_model(tmp_path):
    write_files(saved_model := tmp_path / "model", saved_model_files(np.float32([2, 3])))
    data = pickle.dumps(lowerline.InferenceSession(saved_model, signature="add"))
    shutil.rmtree(saved_model)
    assert pickle.loads(data).run(["out"], {"in": np.float32(4)})[0].tolist() == [6, 7]


@pytest.mark.parametrize("travel", [landed, copy.deepcopy, lambda x: landed(landed(x))])
def test_options_shapes_and_defaults(backend, travel):
    model = parse("g (float[50] x, float[50] w) => (y) { t = Mul(x, w) y = Neg(t) }", w=W)
    model.producer_name = "me"
    session = lowerline.InferenceSession(model, backend=backend, outputs=["t"], optimize=False)
    session.set_input_shape("x", ["rows", 1])
    other, x = travel(session), X[:3, None]
    session.set_input_shape("x", [50])
    assert other.get_inputs()[0].shape == ["rows", 1]
    assert other.get_modelmeta().producer_name == "me"
    assert_close(other.run(None, {"x": x}), [x * W])
    assert_close(other.run(None, {"x": x, "w": X}), [x * X])


def test_strings_and_subgraphs():
    graph = """g (int64 at, bool first) => (y) { y = If(first) <
        then_branch = a () => (p) { p = Gather(words, at) },
        else_branch = b () => (q) { q = Constant<value = string {"none"}>() }> }"""
    words = np.array([f'wörd "{k}"' for k in range(40)], object)
    session = landed(lowerline.InferenceSession(parse(graph, words=words), backend="interp"))
    results = [session.run(None, {"at": 33, "first": first})[0] for first in (True, False)]
    assert results == ['wörd "33"', "none"]


@pytest.mark.parametrize("dtype", [np.float32, ml_dtypes.bfloat16])
def test_weights_travel_out_of_band(dtype):
    weights, buffers = normal(1000, 100).astype(dtype), []
    model = parse("g (int64 at) => (y) { y = Gather(w, at) }", w=weights)
    data = pickle.dumps(lowerline.InferenceSession(model), 5, buffer_callback=buffers.append)
    assert len(data) < 5000 and [x.raw().nbytes for x in buffers] == [weights.nbytes]
    unaligned = [memoryview(b"." + x.raw())[1:] for x in buffers]
    (y,) = pickle.loads(data, buffers=unaligned).run(None, {"at": 7})
    np.testing.assert_array_equal(y, weights[7], strict=True)


def test_a_chain_that_is_longer_than_the_stack_is_deep():
    nodes = " ".join(f"x{k + 1} = Neg(x{k})" for k in range(1001))
    session = lowerline.InferenceSession(
        parse(f"g (float x0) => (x1001) {{ {nodes} }}"), backend="interp"
    )
    assert landed(session).run(None, {"x0": 2})[0] == -2


@pytest.mark.parametrize("op, message", [("Double", "unsupported op"), ("Neg", "other rules")])
def test_a_registered_op_is_needed_on_both_sides(private_rules, op, message):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(registry, "_rules", {key: [*x] for key, x in registry._rules.items()})
        lowerline.register_op(op)(lambda b, x: x * 2)
        model = parse(f"g (float x) => (y) {{ y = {op}(x) }}")
        data = pickle.dumps(lowerline.InferenceSession(model))
    session = pickle.loads(data)
    with pytest.raises(lowerline.UnsupportedOpError, match=f"{message}.*{op}") as caught:
        session.prepare()
    assert repr(landed(caught.value)) == repr(caught.value)
    lowerline.register_op(op)(lambda b, x: x * 2)
    assert session.run(None, {"x": 4})[0] == 8


@pytest.mark.parametrize("name", [name for name in lowerline.__all__ if name.endswith("Error")])
def test_errors_pickle(name):
    error = getattr(lowerline, name)("what went wrong\n  note: what to do")
    assert (type(other := landed(error)), str(other)) == (type(error), str(error))


@pytest.mark.skipif(platform.machine() != "x86_64", reason="runs x86 code")
def test_it_compiles_once_for_the_cpu_where_it_lands(tmp_path):
    weights, x = normal(64, 64), normal(9, 64)
    model = parse("g (float[n, 64] x) => (y) { y = MatMul(x, w) }", w=weights)
    (session := lowerline.InferenceSession(model, cache=True)).run(None, {"x": x})
    landed(session).prepare()  # so the cache has code for this CPU
    (tmp_path / "job").write_bytes(pickle.dumps((session, x, x @ weights)))
    script = """
    import pathlib, pickle
    from llvmlite import binding
    from lowerline.native.runtime import objects

    features = binding.FeatureMap({"sse": True, "sse2": True})
    binding.get_host_cpu_name, binding.get_host_cpu_features = lambda: "x86-64", lambda: features
    compile = objects.compile_object
    objects.compile_object = lambda text, *rest: print(
        *[f"{n} lanes" for n in (4, 8, 16) if f"<{n} x float>" in text]
    ) or compile(text, *rest)
    session, x, expected = pickle.loads(pathlib.Path(sys.argv[1]).read_bytes())
    print(np.allclose(session.run(None, {"x": x})[0], expected, atol=1e-4), "xdsl" in sys.modules)
    """
    assert run_script(script, tmp_path / "job").split() == ["4", "lanes", "True", "True"]
    assert run_script(script, tmp_path / "job") == "True False"
