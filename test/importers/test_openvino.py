"""Reading OpenVINO IR. test/peers checks every op against OpenVINO itself."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from openvino_ir import constant, layer, parameter, result, write

import lowerline
from lowerline.lowering.rules import registry
from lowerline.support.mapped_files import mapped_file_of
from lowerline.tools import opt

X = np.float32([1, -2, 3])
WEIGHTS = np.float32([10, 20, 30]).tobytes()
TAIL = layer("Add", "y", "x", "w"), result("y")
ADD = parameter("x", "3"), constant("w", "3", 12), *TAIL


def load(path, backend="interp", **options):
    return lowerline.InferenceSession(path, backend=backend, **options)


@pytest.mark.parametrize("version", [10, 11])
def test_layers_in_any_order(tmp_path, backend, version):
    path = write(tmp_path, *reversed(ADD), weights=WEIGHTS, version=version)
    assert_array_equal(load(path, backend).run(None, {"x": X})[0], [11, 18, 33])


def test_shapes_and_names(tmp_path):
    path = write(
        tmp_path,
        parameter("a", "?,-1,1..8,2..,5", names="first\\,one,second"),
        parameter("b", "...", "dynamic", names="alias,b"),
        parameter("c", "", "i64"),
        layer("ReLU", "inner", "a"),
        layer("Negative", "outer", "inner", names="b"),
        result("outer", output_names="y"),
        result("b"),
    )
    inputs = [(x.name, x.shape, x.dtype) for x in load(path).get_inputs()]
    assert inputs == [("first,one", [None] * 4 + [5], "f4"), ("b", None, None), ("c", [], "i8")]
    assert [x.name for x in load(path).get_outputs()] == ["y", "b"]
    assert [x.name for x in load(path, outputs=["inner"]).get_outputs()] == ["inner"]


def many_names(folder, version=11):
    return write(
        folder,
        parameter("in", "?", names="17,input_ids"),
        constant("w", "3", 12),
        layer("Negative", "fold", "w", names="40,offset"),
        layer("Add", "add", "in", "fold", names="99,hidden"),
        layer("Negative", "out", "add", names="204,logits"),
        result("out", output_names="y,z"),
        weights=WEIGHTS,
        version=version,
    )


@pytest.mark.parametrize(
    "source", ["file", "cache", "pickle", "onnx", "linalg", "kernels", "vector"]
)
def test_inputs_and_outputs_answer_to_each_name(tmp_path, source):
    path = many_names(tmp_path)
    if source in ("onnx", "linalg", "kernels", "vector"):
        opt.main([str(path), "--lower-to", source, "-o", str(path := tmp_path / "saved.mlir")])
    if source == "cache":
        load(path, "native").prepare()
    session = load(path, "native")
    if source == "pickle":
        session = pickle.loads(pickle.dumps(session))
    for name in ("input_ids", "17", "input_ids"):
        assert_array_equal(session.run(["y", "z", "204", "logits"], {name: X}), [[9, 22, 27]] * 4)
    assert [x.name for x in (*session.get_inputs(), *session.get_outputs())] == ["17", "y"]
    with pytest.raises(lowerline.Error, match='the input "17" is fed under two names'):
        session.run(None, {"17": X, "input_ids": X})


def test_any_name_selects_and_reshapes(tmp_path):
    module = lowerline.import_model(many_names(tmp_path))
    session = load(module, outputs=["hidden", "logits", "input_ids"])
    session.set_input_shape("input_ids", [1, 3])
    assert [x.name for x in session.get_outputs()] == ["hidden", "logits", "input_ids"]
    results = session.run(["99", "y", "17"], {"input_ids": X[None]})
    assert_array_equal(results, [[[-9, -22, -27]], [[9, 22, 27]], [X]])


def test_any_name_in_opt_tool(tmp_path, capsys):
    saved = str(tmp_path / "typed.mlir")
    opt.main(
        [str(many_names(tmp_path)), "--shape", "input_ids=3", "-p", "infer-types", "-o", saved]
    )
    given = ["--input", "input_ids=[1, 2, 3]", "--random-inputs"]
    opt.main([saved, "--run", *given, "--fetch", "hidden", "--fetch", "offset"])
    assert capsys.readouterr().out.splitlines() == [
        "hidden: tensor<3xf32> = [-9.0, -18.0, -27.0]",
        "offset: tensor<3xf32> = [-10.0, -20.0, -30.0]",
    ]


def test_in_version_10_the_layers_name_inputs_and_outputs_too(tmp_path):
    assert_array_equal(load(many_names(tmp_path, 10)).run(["out"], {"in": X}), [[9, 22, 27]])


@pytest.mark.parametrize(
    ("type", "data", "expected"),
    [
        ("f16", np.float16([0.5, -2, 8]).tobytes(), [0.5, -2, 8]),
        ("u4", [0xF1, 0x07], [1, 15, 7]),
        ("i4", [0xF1, 0x08], [1, -1, -8]),
        ("boolean", [0, 255, 1], [0, 1, 1]),
    ],
)
def test_compressed_and_unaligned_weights(tmp_path, type, data, expected):
    stored = constant("stored", "3", len(data), 1, type)
    widened = layer("Convert", "w", "stored", destination_type="f32")
    path = write(tmp_path, ADD[0], stored, widened, *TAIL, weights=[0, *data])
    assert_array_equal(load(path).run(None, {"x": X})[0], X + expected)


def test_large_weights_are_mapped(tmp_path):
    module = lowerline.import_model(write(tmp_path, *ADD, weights=WEIGHTS.ljust(1 << 22)))
    (array,) = (op.value.data for op in module.walk() if op.name == "ll.constant")
    assert mapped_file_of(array).path == tmp_path.resolve() / "model.bin"


@pytest.mark.parametrize(
    ("second", "weights", "message"),
    [
        (ADD[1], None, r'layer "w" \(Const\): the weights file model.bin is missing'),
        (ADD[1], b"", "12 bytes at offset 0 lie outside model.bin"),
        (constant("w", "3", 12, offset=4), WEIGHTS, "at offset 4 lie outside"),
        (constant("w", "3", 12, offset=-12), WEIGHTS, "at offset -12 lie outside"),
        (constant("w", "3", 8), WEIGHTS, "8 bytes are too few for 3 of f32"),
        (constant("w", "-3", 12), WEIGHTS, '"-3" is not a size'),
        (constant("w", "3", 12, type="u3"), WEIGHTS, '"u3" is not supported'),
        (layer("Const", "w"), WEIGHTS, 'lacks the attribute "element_type"'),
        (layer("ReLU", "w", "y"), None, "depends on its own result"),
        (layer("ReLU", "w", "x", slope=1), None, 'layer "w" .*unknown attribute "slope"'),
        (layer("SoftMax", "w", "x", axis="last"), None, "layer \"w\" .*'last'"),
        (layer("Add", "w", "x"), None, 'layer "w" .*the input y is missing'),
    ],
)
def test_bad_layers(tmp_path, second, weights, message):
    with pytest.raises(lowerline.ModelError, match=message):
        load(write(tmp_path, ADD[0], second, *TAIL, weights=weights))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("</net>", "", "not well-formed XML"),
        ("net", "graph", "the root element is <graph>"),
        ('version="11"', 'version="7"', "IR version 7 is not supported"),
        ('from-layer="1"', 'from-layer="9"', "the edge from 9:0 to 2:2 joins no two ports"),
        ('to-port="2"', 'to-port="1"', 'no edge leads to port 2 of the layer "y"'),
        ('opset1" id="1"', 'opset1" id="0"', "two layers have the id 0"),
        ('"Result"', '"ReLU"', "the output y is missing"),
        ("<net ", '<!DOCTYPE net [<!ENTITY a "x">]><net ', "entities, are not allowed"),
        ("<net ", '<!DOCTYPE net SYSTEM "model.dtd"><net ', "entities, are not allowed"),
    ],
)
def test_bad_xml(tmp_path, old, new, message):
    path = write(tmp_path, *ADD, weights=WEIGHTS)
    path.write_text(path.read_text().replace(old, new))
    with pytest.raises(lowerline.ModelError, match=f"model.xml: .*{message}"):
        load(path)


def test_unknown_layers_are_refused_until_they_are_registered(tmp_path, monkeypatch):
    scale = layer("Stretch", "y", "x", factor=2.5, axes="0, 1", mode="up")
    path = write(tmp_path, ADD[0], scale, result("y"))
    with pytest.raises(lowerline.UnsupportedOpError, match=r'ov.Stretch \(node "y"\)'):
        load(path)
    monkeypatch.setitem(registry._rules, ("ov", "Stretch"), [])

    @lowerline.register_op("Stretch", "ov")
    def stretch(b, x, *, factor, axes, mode):
        assert (axes, mode) == ([0, 1], "up")
        return x * factor

    assert_array_equal(load(path).run(None, {"x": X})[0], 2.5 * X)


def legacy(tmp_path, precision, dictionary, indices, type="Gather", axis=0):
    return write(
        tmp_path,
        layer("Input", "d", dims=dictionary),
        layer("Input", "i", dims=indices, header={"precision": precision}),
        layer(type, "y", "d", "i", axis=axis),
        version=2,
    )


@pytest.mark.parametrize(
    ("precision", "indices"),
    [
        ("FP32", np.float32([2.9, -0.5, np.nan, 1e30])),
        ("FP32", np.float32([2, 0, -1, 3])),
        ("I32", np.int32([2, 0, -1, 2**31 - 1])),
        ("U16", np.uint16([2, 0, 3, 65535])),
        ("I16", np.int16([2, 0, -3, 3])),
        ("U8", np.uint8([2, 0, 3, 255])),
        ("I8", np.int8([2, 0, -128, -1])),
    ],
)
def test_version_2_gather_gives_zeros_out_of_range(tmp_path, backend, precision, indices):
    session = load(legacy(tmp_path, precision, [3], [4]), backend)
    assert session.run(None, {"d": X, "i": indices})[0].tolist() == [3, 1, 0, 0]


@pytest.mark.parametrize(("axis", "along"), [(0, 2), (1, 3), (-1, 3), (-2, 2)])
def test_version_2_axis_skips_leading_ones(tmp_path, axis, along):
    d, i = np.arange(6, dtype=np.float32).reshape(1, 1, 2, 3), np.int32([[1, 0, 1, 1]])
    (y,) = load(legacy(tmp_path, "I32", d.shape, i.shape, axis=axis)).run(None, {"d": d, "i": i})
    assert_array_equal(y, np.take(d, i[0], along), strict=True)


def test_version_2_layers_are_not_taken_for_todays(tmp_path):
    with pytest.raises(lowerline.UnsupportedOpError, match=r'ov.v2.Convolution \(node "y"\)'):
        load(legacy(tmp_path, "FP32", [3], [3], "Convolution"))
