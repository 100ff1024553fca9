"""GraphDefs and SavedModels that are written here, without TensorFlow."""

import numpy as np
import pytest
from google.protobuf import text_format

import lowerline
from lowerline.importers import tensorflow_protos as protos


def node(name, op, *inputs, field="node", **attributes):
    listed = "".join(f' input: "{x}"' for x in inputs)
    listed += "".join(f' attr {{ key: "{k}" value {{ {v} }} }}' for k, v in attributes.items())
    return f'{field} {{ name: "{name}" op: "{op}"{listed} }}\n'


def placeholder(name, type="DT_FLOAT"):
    return node(name, "Placeholder", dtype=f"type: {type}")


def const(name, values, type="DT_FLOAT", shape=(), after=()):
    sizes = " ".join(f"dim {{ size: {size} }}" for size in shape)
    tensor = f"tensor {{ dtype: {type} tensor_shape {{ {sizes} }} {values} }}"
    return node(name, "Const", *after, value=tensor)


@pytest.fixture
def load(tmp_path):
    def session(text, backend="interp", **options):
        (path := tmp_path / "graph.pbtxt").write_text(text)
        return lowerline.InferenceSession(path, backend, **options)

    return session


def names(ports):
    return [port.name for port in ports]


def f32(values):
    return np.array(values, np.float32)


TWO_HEADS = (
    placeholder("x")
    + placeholder("labels")
    + node("hidden", "Neg", "x")
    + node("y", "Relu", "hidden:0")
    + node("loss", "SquaredDifference", "hidden", "labels")
    + node("init", "NoOp")
)


def test_the_outputs_are_what_nothing_reads(load):
    session = load(TWO_HEADS)
    assert names(session.get_inputs()) == ["x", "labels"]
    assert names(session.get_outputs()) == ["y:0", "loss:0"]


@pytest.mark.parametrize("port", ["", ":0"])
def test_chosen_outputs_need_only_their_inputs_and_either_spelling(load, port):
    session = load(TWO_HEADS + node("save", "Mystery", "labels"), outputs=[f"hidden{port}", "y"])
    assert names(session.get_inputs()) == ["x"]
    session.set_input_shape(f"x{port}", [2])
    results = session.run([f"y{port}", "hidden:0"], {f"x{port}": f32([-1, 2])})
    assert [x.tolist() for x in results] == [[1, 0], [1, -2]]


def test_a_default_can_be_replaced(load):
    text = const("two", "float_val: 2") + node("gain", "PlaceholderWithDefault", "two")
    session = load(text + placeholder("x") + node("y", "Mul", "x", "gain"))
    assert session.run(None, {"x": f32(3)}) == [6]
    assert session.run(None, {"x": f32(3), "gain:0": f32(5)}) == [15]


@pytest.mark.parametrize(
    ("type", "values", "expected"),
    [
        ("DT_FLOAT", "float_val: [1, 2.5]", f32([1, 2.5, 2.5])),
        ("DT_INT8", "", np.zeros(3, np.int8)),
        ("DT_HALF", "half_val: 15360", np.ones(3, np.float16)),
        ("DT_UINT64", f"uint64_val: [1, {2**64 - 1}]", np.array([1, -1, -1]).astype(np.uint64)),
        ("DT_UINT8", r'tensor_content: "\001\002\377"', np.array([1, 2, 255], np.uint8)),
        ("DT_STRING", 'string_val: ["a", "b"]', np.array(["a", "b", "b"], object)),
    ],
)
def test_constants(load, type, values, expected):
    (actual,) = load(const("c", values, type, [3])).run(None, {})
    np.testing.assert_array_equal(actual, expected, strict=True)


def test_switches_and_merges_become_a_loop_around_a_branch(load, backend):
    """while x < 100: x = x * x if x > 1 else x + 1"""
    frame = {"frame_name": 's: "loop"'}
    text = (
        placeholder("x")
        + node("enter", "Enter", "x", **frame)
        + node("merge", "Merge", "enter", "next")
        + const("limit", "float_val: 100", after=["^merge"])
        + node("less", "Less", "merge", "limit")
        + node("again", "LoopCond", "less")
        + node("switch", "Switch", "merge", "again")
        + node("y", "Exit", "switch")
        + node("body", "Identity", "switch:1")
        + const("one", "float_val: 1", after=["^body"])
        + node("large", "Greater", "body", "one")
        + node("fork", "Switch", "body", "large")
        + node("square", "Square", "fork:1")
        + node("plus", "AddV2", "fork", "one")
        + node("join", "Merge", "square", "plus")
        + node("next", "NextIteration", "join")
    )
    session = load(text, backend)
    assert [session.run(None, {"x": f32(x)}) for x in (-1, 3, 200)] == [[256], [6561], [200]]


def function(name, body):
    ports = 'input_arg { name: "x" type: DT_FLOAT } output_arg { name: "y" type: DT_FLOAT }'
    result = 'ret { key: "y" value: "last:y:0" }'
    return f'library {{ function {{ signature {{ name: "{name}" {ports} }} {body} {result} }} }}'


def test_a_call_is_inlined(load):
    body = node("last", "Neg", "x", field="node_def")
    session = load(placeholder("x") + node("y", "f", "x") + function("f", body), outputs=["y/last"])
    assert session.run(None, {"x": f32(2)}) == [-2]


def test_an_assertion_that_is_waited_for_runs(load):
    text = placeholder("x") + placeholder("ok", "DT_BOOL") + node("check", "Assert", "ok")
    session = load(text + node("group", "NoOp", "^check") + node("y", "Neg", "x", "^group"))
    assert session.run(None, {"x": f32(2), "ok": np.array(True)}) == [-2]
    with pytest.raises(lowerline.Error, match='node "check" .*assertion failed'):
        session.run(None, {"x": f32(2), "ok": np.array(False)})


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "it has no nodes"),
        ("graph { }", "not a TensorFlow GraphDef in text form"),
        (node("y", "Neg", "x"), 'nothing produces the tensor "x"'),
        (placeholder("x") + node("y", "Neg", "x:1"), 'nothing produces the tensor "x:1"'),
        (placeholder("x") * 2, 'two nodes are called "x"'),
        (node("a", "Neg", "b") + node("b", "Neg", "a"), "depends on its own result"),
        (const("c", 'tensor_content: "abc"', shape=[1]), "3 bytes are no float tensor"),
        (const("c", "float_val: [1, 2]"), "2 values do not make a tensor"),
        (const("c", "", "DT_COMPLEX64"), "unsupported op: tf.Const<complex64>"),
        (placeholder("x") + node("y", "Merge", "x", "x"), "unsupported op: tf.Merge"),
        (placeholder("x") + node("y", "Relu", "x", leak="f: 1"), "leak"),
        (
            placeholder("x")
            + node("y", "f", "x")
            + function("f", node("last", "f", "x", field="node_def")),
            'the function "f" calls itself',
        ),
    ],
)
def test_bad_graphs(load, text, message):
    with pytest.raises(lowerline.Error, match=message):
        load(text)


def test_other_files(tmp_path):
    (tmp_path / "model.keras").touch()
    (tmp_path / "model.pb").write_bytes(b"\xff" * 9)
    messages = {"model.keras": r"\.export\(", "model.pb": "damaged", "": "has no saved_model.pb"}
    for name, message in messages.items():
        with pytest.raises(lowerline.Error, match=message):
            lowerline.import_model(tmp_path / name)


def table(entries):
    """A checkpoint's index of one block, for sizes below 128."""

    def block(pairs):
        rows = b"".join(bytes([0, len(key), len(value)]) + key + value for key, value in pairs)
        return rows + bytes([0, 0, 0, 0, 1, 0, 0, 0])

    data = block(entries)
    index = block([(b"~", bytes([0, len(data)]))])
    footer = bytes([0, 0, len(data) + 5, len(index)]).ljust(40, b"\0")
    return data + bytes(5) + index + bytes(5) + footer + bytes.fromhex("57fb808b247547db")


@pytest.fixture
def saved_model(tmp_path):
    def signature(name, output):
        def info(key, tensor):
            return f'{{ key: "{key}" value {{ name: "{tensor}:0" dtype: DT_FLOAT }} }}'

        ports = f"inputs {info('in', 'x')} outputs {info('out', output)}"
        return f'signature_def {{ key: "{name}" value {{ {ports} }} }}'

    graph = (
        placeholder("x")
        + node("w", "VarHandleOp")
        + node("read", "ReadVariableOp", "w")
        + node("product", "Mul", "x", "read")
        + node("sum", "AddV2", "x", "read")
        + const("keys", 'string_val: "k"', "DT_STRING", [1])
        + node("restore", "RestoreV2", "keys", "keys", "keys", dtypes="list { type: DT_FLOAT }")
        + node("assign", "AssignVariableOp", "w", "restore")
    )
    signatures = signature("serving_default", "product") + signature("add", "sum")
    text = f"meta_graphs {{ graph_def {{ {graph} }} {signatures} }}"
    model = text_format.Parse(text, protos.message("SavedModel")())
    (tmp_path / "saved_model.pb").write_bytes(model.SerializeToString())
    header = protos.message("BundleHeaderProto")(num_shards=1)
    entry = protos.message("BundleEntryProto")(
        dtype=1, shape={"dim": [{"size": 2}]}, offset=1, size=8
    )
    (folder := tmp_path / "variables").mkdir()
    index = table([(b"", header.SerializeToString()), (b"k", entry.SerializeToString())])
    (folder / "variables.index").write_bytes(index)
    (folder / "variables.data-00000-of-00001").write_bytes(b"?" + f32([2, 3]).tobytes())
    return tmp_path


@pytest.mark.parametrize(("signature", "expected"), [(None, [8, 12]), ("add", [6, 7])])
def test_signatures_and_variables(saved_model, backend, signature, expected):
    session = lowerline.InferenceSession(saved_model, backend, signature=signature)
    assert session.run(["out"], {"in": f32(4)})[0].tolist() == expected


@pytest.mark.parametrize(
    ("name", "message"), [("index", "is damaged"), ("data-00000-of-00001", "is cut short")]
)
def test_damaged_variables(saved_model, name, message):
    path = saved_model / "variables" / f"variables.{name}"
    path.write_bytes(path.read_bytes()[:-2])
    with pytest.raises(lowerline.Error, match=message):
        lowerline.import_model(saved_model)
    path.unlink()
    with pytest.raises(lowerline.Error, match=f"variables.{name} is missing"):
        lowerline.import_model(saved_model)
