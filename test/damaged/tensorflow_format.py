"""TensorFlow: GraphDefs, binary and text, and SavedModels."""

from functools import partial

from damaged.mutations import change_message, reworded
from damaged.trials import Format
from google.protobuf import text_format
from models import normal
from tensorflow_files import (
    checkpoint_index,
    checkpoint_messages,
    const,
    function,
    library,
    loop_around_a_branch,
    meta_graph,
    node,
    parsed,
    placeholder,
    saved_model_files,
    snappy,
)

from lowerline.importers import tensorflow_protos as protos

inner = partial(node, field="node_def")
WEIGHTS = normal(3)
SLICES = [(0, 2), (2, 1)]
FLOATS = "list { type: DT_FLOAT }"


def fed(name, *shape, type="DT_FLOAT"):
    return placeholder(name, type, shape)


def ints(name, *values):
    return const(name, f"int_val: {list(values)}", "DT_INT32", [len(values)])


def call(name, callee, x, field="node"):
    f = f'func {{ name: "{callee}" }}'
    return node(name, "PartitionedCall", x, field=field, f=f, Tin=FLOATS, Tout=FLOATS)


def graphs():
    window = {"strides": "list { i: [1, 2, 2, 1] }", "padding": 's: "SAME"'}
    yield (
        fed("x", 1, 5, 5, 2)
        + const("w", "float_val: [1, 2, 3]", shape=[3, 3, 2, 2])
        + node("conv", "Conv2D", "x", "w", **window)
        + node("y", "MaxPool", "conv", ksize="list { i: [1, 2, 2, 1] }", **window)
    )
    yield (
        fed("x", -1, 6)
        + ints("shape", -1, 3)
        + node("rows", "Reshape", "x", "shape")
        + const("w", f'tensor_content: "{"abc?" * 6}"', shape=[2, 3])
        + node("product", "MatMul", "rows", "w", transpose_b="b: true")
        + node("parts", "Unpack", "product", num="i: 2", axis="i: 1")
        + node("y", "Pack", "parts:1", "parts", N="i: 2")
    )
    yield (
        fed("i", 2, type="DT_INT32")
        + const("table", "half_val: [15360, 0]", "DT_HALF", [4, 3])
        + const("axis", "int_val: 0", "DT_INT32")
        + node("rows", "GatherV2", "table", "i", "axis")
        + ints("one", 1, 1)
        + node("default", "PlaceholderWithDefault", "one")
        + node("tiled", "Tile", "rows", "default")
        + node("wide", "Cast", "tiled", DstT="type: DT_FLOAT")
        + node("y", "FakeQuantWithMinMaxArgs", "wide", min="f: -1", max="f: 1", num_bits="i: 8")
    )
    yield fed("x") + loop_around_a_branch("x", "y") + "versions { producer: 27 }"
    limit = const("limit", "float_val: 9").replace("node", "node_def")
    yield (
        fed("x")
        + call("first", "grow", "x")
        + node(
            "y",
            "While",
            "first",
            T=FLOATS,
            cond='func { name: "on" }',
            body='func { name: "grow" }',
        )
        + library(
            function("grow", inner("last", "Exp", "x")),
            function("on", limit + inner("less", "Less", "x", "limit:output:0"), "less:z:0"),
        )
        + "versions { producer: 27 }"
    )


def binary(graph):
    return {"m.pb": graph.SerializeToString(deterministic=True)}


def text(graph):
    return {"m.pbtxt": text_format.MessageToString(graph).encode()}


def change_binary(random, files):
    return binary(change_message(random, protos.parse("GraphDef", files["m.pb"])))


def change_text(random, files):
    if random.random() < 0.5:
        return {"m.pbtxt": reworded(random, files["m.pbtxt"])}
    return text(change_message(random, parsed("GraphDef", files["m.pbtxt"])))


def saved_models():
    body = inner("last", "Neg", "x")
    called = (
        node("p", "Mul", "x", "read") + call("product", "f", "p") + library(function("f", body))
    )
    doubled = node("init", "AssignAddVariableOp", "k", "read")
    init_op = 'collection_def { key: "legacy_init_op" value { node_list { value: "init" } } }'
    graphs = meta_graph(), meta_graph(called), meta_graph(doubled + called, init_op)
    writes = (
        doubled + node("new", "ReadVariableOp", "k", "^init") + node("product", "Mul", "x", "new")
    )
    index = checkpoint_index(checkpoint_messages(WEIGHTS, SLICES), snappy)
    return [
        saved_model_files(WEIGHTS, *pair)
        for pair in zip((*graphs, meta_graph(writes)), (None, None, index, None))
    ]


def change_saved_model(random, files):
    if random.random() < 0.6:
        model = change_message(random, protos.parse("SavedModel", files["saved_model.pb"]))
        return files | {"saved_model.pb": model.SerializeToString(deterministic=True)}
    messages = checkpoint_messages(WEIGHTS, SLICES if random.random() < 0.5 else ())
    change_message(random, messages[random.choice([*messages, b"k"])])
    return files | {"variables/variables.index": checkpoint_index(messages)}


def doubling(depth, calls):
    """Each function calls the one before it."""
    functions = [function("f0", inner("last", "Neg", "x"))]
    for k in range(depth):
        first = inner("t", f"f{k}" if calls == 2 else "Neg", "x")
        functions.append(function(f"f{k + 1}", first + inner("last", f"f{k}", "t:y:0")))
    return node("product", f"f{depth}", "x") + library(*functions)


def traps():
    forks = "".join(
        node(f"p{k}", "Neg", "x") + node(f"s{k + 1}", "Switch", f"s{k}", f"p{k}")
        for k in range(200)
    )
    cases = [
        ("limit of 1,000,000 nodes", doubling(40, calls=2)),
        ("limit of 100 levels", doubling(200, calls=1)),
        ("limit of 100 levels", node("s0", "Neg", "x") + forks),
        ("limit of 100,000 outputs", node("y", "Unpack", "x", num=f"i: {2**40}")),
        ("negative number of outputs", node("y", "Unpack", "x", num="i: -1")),
        ("repeated constant", const("c", "float_val: [1, 2]", shape=[2**20, 2**20])),
        ("out of memory", const("c", "float_val: [1, 2]", shape=[2**30])),
        ("negative size -2", const("c", "float_val: 1", shape=[-2, -2])),
        ("too few inputs", node("y", "Switch", "x")),
        ("depends on its own result", node("y", "Switch", "y", "x")),
    ]
    return [(pattern, {"m.pbtxt": (fed("x") + graph).encode()}) for pattern, graph in cases]


def saved_model_traps():
    calls = doubling(40, calls=2)
    restoring = meta_graph(calls, 'saver_def { restore_op_name: "product" }')
    huge = checkpoint_index(checkpoint_messages(WEIGHTS), lambda _: b"\xff\xff\xff\xff\x0f")
    return [
        ("limit of 1,000,000 nodes", saved_model_files(WEIGHTS, meta_graph(calls))),
        ("limit of 1,000,000 nodes", saved_model_files(WEIGHTS, restoring)),
        ("index of the variables is damaged", saved_model_files(WEIGHTS, index=huge)),
    ]


FORMATS = [
    Format("pb", lambda: [binary(parsed("GraphDef", x)) for x in graphs()], change_binary),
    Format("pbtxt", lambda: [text(parsed("GraphDef", x)) for x in graphs()], change_text, traps),
    Format("saved-model", saved_models, change_saved_model, saved_model_traps),
]
