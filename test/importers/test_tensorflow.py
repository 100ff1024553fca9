"""GraphDefs and SavedModels that are written here, without TensorFlow."""

import numpy as np
import pytest
from folders import write_files
from tensorflow_files import (
    checkpoint_index,
    checkpoint_messages,
    const,
    function,
    library,
    loop_around_a_branch,
    meta_graph,
    node,
    placeholder,
    saved_model_files,
    snappy,
)

import lowerline


@pytest.fixture
def load(tmp_path):
    def session(text, backend="interp", **options):
        (path := tmp_path / "graph.pbtxt").write_text(text)
        return lowerline.InferenceSession(path, backend=backend, **options)

    return session


def names(ports):
    return [port.name for port in ports]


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
    results = session.run([f"y{port}", "hidden:0"], {f"x{port}": np.float32([-1, 2])})
    assert [x.tolist() for x in results] == [[1, 0], [1, -2]]


def test_a_default_can_be_replaced(load):
    text = const("two", "float_val: 2") + node("gain", "PlaceholderWithDefault", "two")
    session = load(text + placeholder("x") + node("y", "Mul", "x", "gain"))
    assert session.run(None, {"x": np.float32(3)}) == [6]
    assert session.run(None, {"x": np.float32(3), "gain:0": np.float32(5)}) == [15]


@pytest.mark.parametrize(
    ("type", "values", "expected"),
    [
        ("DT_FLOAT", "float_val: [1, 2.5]", np.float32([1, 2.5, 2.5])),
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
    session = load(loop_around_a_branch("x", "y") + placeholder("x"), backend)
    assert [session.run(None, {"x": np.float32(x)}) for x in (-1, 3, 200)] == [[256], [6561], [200]]


def test_a_call_is_inlined(load):
    body = node("last", "Neg", "x", field="node_def")
    session = load(
        placeholder("x") + node("y", "f", "x") + library(function("f", body)), outputs=["y/last"]
    )
    assert session.run(None, {"x": np.float32(2)}) == [-2]


def test_an_assertion_that_is_waited_for_runs(load):
    text = placeholder("x") + placeholder("ok", "DT_BOOL") + node("check", "Assert", "ok")
    session = load(text + node("group", "NoOp", "^check") + node("y", "Neg", "x", "^group"))
    assert session.run(None, {"x": np.float32(2), "ok": np.array(True)}) == [-2]
    with pytest.raises(lowerline.Error, match='node "check" .*assertion failed'):
        session.run(None, {"x": np.float32(2), "ok": np.array(False)})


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
        (const("c", "", "DT_QINT8"), "unsupported op: tf.Const<qint8>"),
        (placeholder("x") + node("y", "Merge", "x", "x"), "unsupported op: tf.Merge"),
        (placeholder("x") + node("y", "Relu", "x", leak="f: 1"), "leak"),
        (
            placeholder("x")
            + node("y", "f", "x")
            + library(function("f", node("last", "f", "x", field="node_def"))),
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


WEIGHTS = np.float32([2, 3])


@pytest.fixture
def saved_model(tmp_path):
    write_files(tmp_path, saved_model_files(WEIGHTS))
    return tmp_path


@pytest.fixture
def served(tmp_path):
    """What the default signature makes of 4."""

    def run(graphs=None, index=None):
        write_files(tmp_path, saved_model_files(WEIGHTS, graphs, index))
        session = lowerline.InferenceSession(tmp_path, backend="interp")
        return session.run(None, {"in": np.float32(4)})[0].tolist()

    return run


def tagged(*sets):
    """Each graph gives its own position."""
    return "".join(
        meta_graph(const("product", f"float_val: {k}"), f"meta_info_def {{ tags: {x.split()} }}")
        for k, x in enumerate(sets)
    )


@pytest.mark.parametrize(
    ("sets", "chosen"),
    [
        (["train", "serve gpu"], 1),
        (["serve tpu", "eval", "serve", "serve gpu"], 2),
        (["train", ""], 1),
        (["own"], 0),
    ],
)
def test_the_graph_for_serving_runs(served, sets, chosen):
    assert served(tagged(*sets)) == chosen


@pytest.mark.parametrize("sets", [["gpu serve", "serve tpu"], ["eval", "train"]])
def test_a_choice_of_graphs_is_not_guessed(served, sets):
    listed = " and ".join(f"{{{x.replace(' ', ', ')}}}" for x in sets)
    with pytest.raises(lowerline.Error, match=f"cannot choose among the graphs tagged {listed}"):
        served(tagged(*sets))


def collection(key, name):
    return f'collection_def {{ key: "{key}" value {{ node_list {{ value: "{name}" }} }} }}'


INIT_OP = """signature_def {
    key: "__saved_model_init_op"
    value { outputs { key: "__saved_model_init_op" value { name: "clear" } } }
}"""


@pytest.mark.parametrize(
    ("more", "expected"),
    [
        ("", [8, 12]),
        (collection("legacy_init_op", "double"), [16, 24]),
        (
            collection("legacy_init_op", "double") + collection("saved_model_main_op", "clear"),
            [0, 0],
        ),
        (collection("saved_model_main_op", "double") + INIT_OP, [0, 0]),
    ],
)
def test_one_init_op_runs_after_the_default_saver(served, more, expected):
    nodes = (
        node("product", "Mul", "x", "read")
        + node("double", "AssignAddVariableOp", "k", "read")
        + node("clear", "AssignSubVariableOp", "k", "read")
    )
    assert served(meta_graph(nodes, more)) == expected


def test_a_compressed_index_of_slices(served):
    messages = checkpoint_messages(WEIGHTS, [(1, 1), (0, 1)])
    assert served(index=checkpoint_index(messages, snappy)) == [8, 12]
    with pytest.raises(lowerline.Error, match="index of the variables is damaged"):
        served(index=checkpoint_index(messages, lambda data: snappy(data)[:-1]))


@pytest.mark.parametrize(
    ("slices", "message"),
    [
        ([(0, 1)], "do not make up the whole"),
        ([(0, 1), (0, 1)], "do not make up the whole"),
        ([(1, 2)], "does not fit its shape"),
    ],
)
def test_damaged_slices(served, slices, message):
    with pytest.raises(lowerline.Error, match=message):
        served(index=checkpoint_index(checkpoint_messages(WEIGHTS, slices)))


@pytest.mark.parametrize(("signature", "expected"), [(None, [8, 12]), ("add", [6, 7])])
def test_signatures_and_variables(saved_model, backend, signature, expected):
    session = lowerline.InferenceSession(saved_model, backend=backend, signature=signature)
    assert session.run(["out"], {"in": np.float32(4)})[0].tolist() == expected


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


def vocabulary_graph(file):
    types = {"key_dtype": "type: DT_STRING", "value_dtype": "type: DT_INT64"}
    columns = {"key_index": "i: -2", "value_index": "i: -1"}
    return (
        placeholder("words", "DT_STRING", [-1])
        + node("table", "HashTableV2", **types)
        + const("file", f'string_val: "{file}"', "DT_STRING")
        + node("fill", "InitializeTableFromTextFileV2", "table", "file", **columns)
        + const("unknown", "int64_val: -1", "DT_INT64")
        + node("ids", "LookupTableFindV2", "table", "words", "unknown")
    )


def test_a_changed_vocabulary_is_not_taken_from_the_cache(load, tmp_path):
    cat, dog = b"cat\r\n\xff\n", b"dog\r\n\xff\n"
    for content, first in ((cat, 0), (cat, 0), (dog, -1)):
        (tmp_path / "words.txt").write_bytes(content)
        session = load(vocabulary_graph("words.txt"), "native")
        assert session.run(None, {"words": ["cat", b"\xff"]})[0].tolist() == [first, 1]


@pytest.mark.parametrize(
    ("file", "message"),
    [("../words.txt", "lies outside the model's folder"), ("words.txt", "is missing")],
)
def test_a_vocabulary_must_lie_in_the_folder(load, file, message):
    with pytest.raises(lowerline.Error, match=f'the vocabulary file "{file}" {message}'):
        load(vocabulary_graph(file))
