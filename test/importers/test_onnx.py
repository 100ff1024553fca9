"""ONNX files as they really are."""

from pathlib import Path

import numpy as np
import onnx
import onnx.parser
import pytest
from google.protobuf import text_format
from models import parse
from numpy.testing import assert_allclose, assert_array_equal
from onnx import TensorProto, helper, numpy_helper

import lowerline

X = np.float32([1, -2, 3])
RELU = "g (float[3] x) => (float[3] y) { y = Relu(x) }"


def run(model, backend="interp", **feeds):
    results = lowerline.InferenceSession(model, backend=backend).run(None, feeds)
    return results[0] if len(results) == 1 else results


def test_nodes_become_ops_and_keep_their_names():
    module = lowerline.import_model(
        parse("g (float[3] a) => (float[3] y) { t = Add(a, a) y = Add(t, a) }")
    )
    assert [op.results[0].name_hint for op in module.walk() if op.name == "onnx.Add"] == ["t", "y"]


def test_names_that_are_no_identifiers(backend):
    model = parse('g (float[3] "x:0") => (float[3] "/a/b_0") { "/a/b_0" = Neg("x:0") }')
    session = lowerline.InferenceSession(model, backend=backend)
    assert_array_equal(session.run(["/a/b_0"], {"x:0": X})[0], -X)


def test_old_opsets_broadcast_along_an_axis(backend):
    graph = "g (float[3,2] x, float[3] b) => (y) { y = Add<broadcast=1, axis=0>(x, b) }"
    result = run(parse(graph, 6), backend, x=np.ones((3, 2), "f"), b=X)
    assert result.tolist() == [[2, 2], [-1, -1], [4, 4]]


def test_opset_1_has_consumed_inputs():
    graph = "g (float[3] x) => (y) { y = Sum<consumed_inputs=[0, 0]>(x, x) }"
    assert_array_equal(run(parse(graph, 1), x=X), 2 * X)


def test_op_newer_than_the_declared_opset():
    assert run(parse("g (float[3] x) => (y) { y = Sign(x) }", 4), x=X).tolist() == [1, -1, 1]


@pytest.mark.parametrize(
    "opset, node, expected",
    [
        (7, "Upsample<scales=[1.0, 1.0, 1.0, 2.0]>(x)", [1, 1, 2, 2]),
        (7, "ImageScaler<scale=2.0, bias=[1.0]>(x)", [3, 5]),
        (9, "Scatter<axis=3>(x, i, u)", [1, 9]),
    ],
)
def test_removed_ops(backend, opset, node, expected):
    one = np.ones((1, 1, 1, 1), np.int64)
    model = parse(
        f"g (float[1,1,1,2] x) => (y) {{ y = {node} }}", opset, i=one, u=one.astype("f") * 9
    )
    assert run(model, backend, x=np.float32([[[[1, 2]]]])).ravel().tolist() == expected


def test_missing_and_unused_opset_imports():
    model = parse(RELU)
    del model.opset_import[:]
    model.opset_import.append(helper.make_opsetid("org.unknown", 3))
    assert run(model, x=X).tolist() == [1, 0, 3]


def test_default_domain_spelled_out():
    model = parse("g (float[1,2,2] x) => (y) { y = ai.onnx.Softmax(x) }", 11)
    model.opset_import[0].domain = "ai.onnx"
    assert_allclose(run(model, x=np.ones((1, 2, 2), "f")), 0.25)  # opset 11 flattens


def test_computed_types_win_over_declared_ones(backend):
    model = parse("g (float[3] x) => (int32[7, 7] y) <double[9] t> { t = Neg(x) y = Neg(t) }")
    session = lowerline.InferenceSession(model, backend=backend)
    assert_array_equal(session.run(None, {"x": X})[0], X, strict=True)
    assert [(y.type, y.shape) for y in session.get_outputs()] == [("tensor(float)", [3])]


def test_input_without_a_shape_takes_any_rank(backend):
    model = parse("g (float[] x) => (y) { y = Neg(x) }")
    session = lowerline.InferenceSession(model, backend=backend)
    assert session.get_inputs()[0].shape is None
    for x in (X, X.reshape(3, 1), np.float32(2)):
        assert_array_equal(session.run(None, {"x": x})[0], -x, strict=True)


def test_no_nodes_at_all(backend):
    model = parse("g (float[3] x) => (x, w) {}", w=np.array([True, False]))
    x, w = run(model, backend, x=X)
    assert (x.tolist(), w.tolist()) == (X.tolist(), [True, False])


def test_initializer_that_is_an_input_is_a_default(backend):
    model = parse("g (float[3] x, float[3] w) => (y) { t = Neg(w) y = Sub(x, t) }", w=X)
    session = lowerline.InferenceSession(model, backend=backend)
    assert [port.name for port in session.get_inputs()] == ["x"]
    assert [port.name for port in session.get_overridable_initializers()] == ["w"]
    assert_array_equal(session.run(None, {"x": X, "w": 2 * X})[0], 3 * X)
    assert_array_equal(session.run(None, {"x": X})[0], 2 * X)


def test_initializer_is_a_constant_before_ir_version_4():
    model = parse("g (float[3] x, float[3] w) => (y) { y = Add(x, w) }", w=X)
    model.ir_version = 3
    with pytest.raises(lowerline.InputError, match='no input "w"'):
        run(model, x=X, w=X)


def test_initializer_whose_dims_disagree_with_its_data():
    model = parse("g (float[3] x, float[3] w) => (y) { y = Add(x, w) }", w=X)
    model.graph.initializer[0].dims[:] = [2]
    before = model.SerializeToString()
    assert_array_equal(run(model, x=X), 2 * X)
    assert model.SerializeToString() == before
    del model.graph.input[1]
    with pytest.raises(lowerline.ModelError, match='data of "w" do not fit its shape 2'):
        run(model, x=X)


def test_empty_names_are_absent_inputs_and_outputs(backend):
    graph = 'g (float[3] x) => (y) <float top = {2}> { t = Clip(x, "", top) y, "" = Dropout(t) }'
    assert run(parse(graph), backend, x=X).tolist() == [1, -2, 2]


@pytest.mark.parametrize("dtype", [np.int32, np.float32])
def test_other_types_where_the_schema_says_int64(backend, dtype):
    model = parse("g (float[3] x) => (y) { y = Reshape(x, s) }", s=np.array([-1, 1], dtype))
    assert run(model, backend, x=X).shape == (3, 1)


def test_sizes_win_over_scales():
    graph = 'g (float[3] x) => (y) { y = Resize(x, "", scales, sizes) }'
    model = parse(graph, 13, scales=np.float32([3]), sizes=np.int64([6]))
    assert_array_equal(run(model, x=X), X.repeat(2))


def test_cum_sum_without_its_axis():
    assert run(parse("g (float[3] x) => (y) { y = CumSum(x) }", 11), x=X).tolist() == [1, -1, 2]


@pytest.mark.parametrize("op, expected", [("Softmax", 1), ("LogSoftmax", 0), ("Hardmax", 1)])
def test_softmax_of_a_scalar(backend, op, expected):
    model = parse(f"g (float x) => (y) {{ y = {op}(x) }}", 7)
    assert_array_equal(run(model, backend, x=X[2]), np.float32(expected), strict=True)


def test_shrink_casts_its_attributes_to_the_type_of_its_input(backend):
    model = parse("g (int32[5] x) => (y) { y = Shrink<lambd=2.4, bias=1.5>(x) }")
    assert run(model, backend, x=np.int32([-4, -2, 0, 2, 3])).tolist() == [-3, 0, 0, 0, 2]


@pytest.mark.parametrize(
    "node, message",
    [
        ("Reshape(x, matrix)", "the shape must be a vector"),
        ("Reshape(x, lengths)", r"cannot reshape 2x2x2 \(8 elements\) to 1x2"),
        ("ReverseSequence<batch_axis=2>(x, lengths)", "0 or 1"),
        ("ReverseSequence<batch_axis=0, time_axis=0>(x, lengths)", "must differ"),
        ("Softmax<axis=3>(x)", "axis 3 is out of range"),
    ],
)
def test_nodes_that_mean_nothing(node, message):
    weights = {"matrix": np.int64([[2, 4]]), "lengths": np.int64([1, 2])}
    model = parse(f"g (float[2, 2, 2] x) => (y) {{ y = {node} }}", **weights)
    with pytest.raises(lowerline.ModelError, match=f'node "y" .*{message}'):
        lowerline.InferenceSession(model).prepare()


def test_attributes_without_a_type_field():
    model = parse("g (float[3] x) => (y) { y = LeakyRelu<alpha=0.5>(x) }", 1)
    model.graph.node[0].attribute[0].ClearField("type")
    assert run(model, x=X).tolist() == [1, -1, 3]


def test_nodes_out_of_order():
    assert_array_equal(run(parse("g (float[3] x) => (y) { y = Abs(t) t = Neg(x) }"), x=X), abs(X))


@pytest.mark.parametrize("indices", [[1, 2], [[0, 1], [1, 0]]])
def test_sparse_initializer(indices):
    model = parse("g () => (y) { y = Neg(w) }")
    parts = map(numpy_helper.from_array, (np.float32([5, 7]), np.int64(indices)), "wi")
    model.graph.sparse_initializer.append(helper.make_sparse_tensor(*parts, [2, 2]))
    assert run(model).tolist() == [[0, -5], [-7, 0]]
    model.graph.sparse_initializer[0].dims[:] = [1, 2]
    with pytest.raises(lowerline.ModelError, match='sparse tensor "w" is out of range'):
        run(model)


@pytest.mark.parametrize(
    "body, message",
    [
        ("y = Neg(t)", 'nothing produces the tensor "t"'),
        ("t = Neg(x)", 'nothing produces the tensor "y"'),
        ("y = Neg(t) t = Neg(y)", r'node "[ty]" depends on its own result'),
        ("y = Add(x)", r'node "y" \(onnx.Add\): the input B is missing'),
        ("y = Elu<alpah=1.0>(x)", r'node "y" \(onnx.Elu\): .*alpah'),
        ('y = Elu<alpha="big">(x)', r'node "y" \(onnx.Elu\): the attribute alpha must be a f'),
    ],
)
def test_malformed_graphs(body, message):
    with pytest.raises(lowerline.ModelError, match=message):
        lowerline.import_model(parse(f"g (float[3] x) => (y) {{ {body} }}"))


# Model-local functions

FUNCTIONS = """
<ir_version: 10, opset_import: ["": 21, "local": 1]>
g (float[3] x) => (y, z) {
    t = local.Leak(x)
    y = local.Twice<slope = 3.0>(x)
    z = Add(t, y)
}
<domain: "local", opset_import: ["": 21]>
Leak <slope: float = 0.5> (a, top) => (b) {
    t = LeakyRelu<alpha: float = @slope>(a)
    b = Clip(t, "", top)
}
<domain: "local", opset_import: ["": 21, "local": 1]>
Twice <slope> (a) => (b, unused) {
    t = local.Leak<slope: float = @slope>(a)
    b = local.Leak<slope: float = @slope>(t)
    unused = Neg(a)
}
"""


def test_functions_nest_and_take_attributes(backend):
    y, z = run(onnx.parser.parse_model(FUNCTIONS), backend, x=X)
    assert (y.tolist(), z.tolist()) == ([1, -18, 3], [2, -19, 6])


def test_names_inside_functions_do_not_hide_the_graphs():
    model = onnx.parser.parse_model(FUNCTIONS)
    session = lowerline.InferenceSession(model, backend="interp", outputs=["t", "y/t"])
    assert [x.tolist() for x in session.run(None, {"x": X})] == [[1, -1, 3], [1, -6, 3]]


def test_function_overloads():
    model = onnx.parser.parse_model(FUNCTIONS)
    overload = model.functions.add()
    overload.CopyFrom(model.functions[0])
    overload.overload = model.graph.node[0].overload = "steep"
    overload.attribute_proto[0].f = 10
    assert run(model, x=X)[1].tolist() == [2, -38, 6]


def test_a_subgraph_that_is_passed_on_refers_to_the_function_that_it_is_written_in():
    local = '<domain: "local", opset_import: ["": 21, "local": 1]>'
    model = onnx.parser.parse_model(f"""<ir_version: 10, opset_import: ["": 21, "local": 1]>
        g (bool c) => (y) {{ y = local.Outer<k = 1.0>(c) }}
        {local} Outer <k> (c) => (y) {{
            y = local.Inner(c) <k = 2.0, arm = a () => (v) {{
                v = Constant<value_float: float = @k>() }}>
        }}
        {local} Inner <k, arm> (c) => (y) {{
            y = If<then_branch: graph = @arm, else_branch: graph = @arm>(c)
        }}""")
    assert run(model, c=np.array(True)) == 1


def test_recursive_function():
    model = onnx.parser.parse_model(FUNCTIONS.replace("b = local.Leak", "b = local.Twice"))
    with pytest.raises(lowerline.ModelError, match='"Twice" calls itself'):
        lowerline.import_model(model)


# Text forms


@pytest.mark.parametrize("suffix", [".prototxt", ".PROTOTXT", ".onnxtxt", ".OnnxTxt", ".mlir"])
@pytest.mark.parametrize("start, newline", [("", "\n"), ("\ufeff", "\r\n")])
def test_text_as_editors_save_it(tmp_path, suffix, start, newline):
    model = parse(RELU)
    writers = {
        ".prototxt": text_format.MessageToString,
        ".onnxtxt": onnx.printer.to_text,
        ".mlir": lambda model: str(lowerline.import_model(model)),
    }
    path = tmp_path / f"modèle 1{suffix}"
    path.write_text(start + writers[suffix.lower()](model), "utf-8", newline=newline)
    assert run(path, x=X).tolist() == [1, 0, 3]


def test_binary_as_a_path_or_as_bytes(tmp_path):
    data, path = parse(RELU).SerializeToString(), tmp_path / "M.ONNX"
    path.write_bytes(data)
    for model in (path, str(path), data, memoryview(data)):
        assert run(model, x=X).tolist() == [1, 0, 3]


# External data


def external_model(folder, location, data=X, **fields):
    tensor = numpy_helper.from_array(data, "w")
    tensor.ClearField("raw_data")
    tensor.data_location = TensorProto.EXTERNAL
    for key, value in {"location": location, **fields}.items():
        tensor.external_data.add(key=key, value=str(value))
    model = parse("g () => (y) { y = Cast<to=1>(w) }")
    model.graph.initializer.append(tensor)
    folder.mkdir(exist_ok=True)
    (folder / "m.onnx").write_bytes(model.SerializeToString())
    return folder / "m.onnx"


@pytest.mark.parametrize("fields", [{"offset": 3}, {"offset": 3, "length": 12}])
def test_external_data_at_an_odd_offset(backend, tmp_path, fields):
    (tmp_path / "sub").mkdir()
    (tmp_path / "sub/w.bin").write_bytes(b"abc" + X.tobytes() + b"rest!")
    assert_array_equal(run(external_model(tmp_path, "sub/w.bin", **fields), backend), X)


@pytest.mark.parametrize("code", [TensorProto.BFLOAT16, TensorProto.INT4, TensorProto.FLOAT8E5M2])
def test_external_data_of_narrow_types(tmp_path, code):
    data = X.astype(helper.tensor_dtype_to_np_dtype(code))
    (tmp_path / "w.bin").write_bytes(numpy_helper.from_array(data).raw_data)
    assert_array_equal(run(external_model(tmp_path, "w.bin", data)), X)


def test_many_tensors_share_one_open_file(tmp_path):
    weights = {f"w{i}": X * i for i in range(300)}
    model = parse(f"g () => (y) {{ y = Sum({', '.join(weights)}) }}", **weights)
    onnx.save(model, tmp_path / "m.onnx", save_as_external_data=True, size_threshold=0)
    before = len(list(Path("/dev/fd").iterdir()))
    module = lowerline.import_model(tmp_path / "m.onnx")
    assert len(list(Path("/dev/fd").iterdir())) <= before + 1
    assert_array_equal(run(module), sum(weights.values()))


@pytest.mark.parametrize(
    "way", ["../w.bin", "sub/../../w.bin", "absolute", "up/w.bin", "loop/../up/w.bin"]
)
def test_external_data_cannot_leave_the_folder(tmp_path, way):
    outside = tmp_path / "w.bin"
    outside.write_bytes(X.tobytes())
    path = external_model(tmp_path / "model", outside if way == "absolute" else way)
    path.with_name("up").symlink_to(tmp_path)
    path.with_name("loop").symlink_to("loop")
    with pytest.raises(lowerline.ModelError, match="outside the model's folder"):
        run(path)


@pytest.mark.parametrize("way", ["../blobs/w.bin", "absolute"])
def test_only_a_link_leads_into_the_folder_of_a_linked_model(tmp_path, way):
    outside = tmp_path / "blobs/w.bin"
    blob = external_model(outside.parent, outside if way == "absolute" else way)
    outside.write_bytes(X.tobytes())
    (snapshot := tmp_path / "snapshot").mkdir()
    (snapshot / "m.onnx").symlink_to(blob)
    with pytest.raises(lowerline.ModelError, match="outside the model's folder"):
        run(snapshot / "m.onnx")


def test_a_file_for_each_tensor_keeps_none_open(tmp_path):
    weights = {f"w{i}": X * i for i in range(50)}
    model = parse(f"g () => (y) {{ y = Sum({', '.join(weights)}) }}", **weights)
    options = {"all_tensors_to_one_file": False, "size_threshold": 0}
    onnx.save(model, tmp_path / "m.onnx", save_as_external_data=True, **options)
    before = len(list(Path("/dev/fd").iterdir()))
    module = lowerline.import_model(tmp_path / "m.onnx")
    assert len(list(Path("/dev/fd").iterdir())) <= before
    assert_array_equal(run(module), sum(weights.values()))


def test_any_byte_but_zero_is_true(backend):
    model = parse("g (bool[3] x) => (y) { y = Xor(x, w) }", w=np.ones(3, bool))
    model.graph.initializer[0].raw_data = bytes([0, 2, 255])
    assert run(model, backend, x=np.ones(3, bool)).tolist() == [True, False, False]


def test_metadata_and_domains_that_are_not_utf_8(backend):
    model = parse(RELU)
    helper.set_model_props(model, {"caf?": "caf?"})
    model.opset_import.add(domain="caf?", version=1)
    session = lowerline.InferenceSession(
        model.SerializeToString().replace(b"f?", b"f\xe9"), backend=backend
    )
    assert session.get_modelmeta().custom_metadata_map == {"caf\\xe9": "caf\\xe9"}
    assert session.run(None, {"x": X})[0].tolist() == [1, 0, 3]


def test_strings_keep_their_nuls():
    assert run(parse("g () => (w) {}", w=np.array(["a\0"], object))).tolist() == ["a\0"]


@pytest.mark.parametrize(
    "content, fields, message",
    [
        (None, {}, '"w.bin" of "w" is missing'),
        (b"", {}, 'data of "w" do not fit'),
        (bytes(7), {}, 'data of "w" do not fit'),
        (bytes(12), {"offset": 4, "length": 12}, "too short: it has 12 bytes, not 16"),
        (bytes(1 << 22), {"offset": (1 << 22) - 4}, 'data of "w" do not fit'),
        (bytes(24), {"offset": -12}, "no valid offset"),
        (b"version https://git-lfs.github.com/spec/v1\n", {}, '"w.bin" of "w" is a Git LFS'),
    ],
    ids=lambda x: len(x) if isinstance(x, bytes) else None,
)
def test_bad_external_data(tmp_path, content, fields, message):
    if content is not None:
        (tmp_path / "w.bin").write_bytes(content)
    with pytest.raises(lowerline.ModelError, match=message):
        run(external_model(tmp_path, "w.bin", **fields))


def test_external_data_need_a_path(tmp_path):
    with pytest.raises(lowerline.ModelError, match="give the model's path"):
        run(external_model(tmp_path, "w.bin").read_bytes())
