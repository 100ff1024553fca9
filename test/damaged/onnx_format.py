"""ONNX: binary, with external data, and both kinds of text."""

import numpy as np
import onnx
from damaged.mutations import change_message, reworded
from damaged.trials import Format
from google.protobuf import text_format
from models import normal, parse
from onnx import helper, numpy_helper

HEAD = '<ir_version: 10, opset_import: ["": 21, "local": 1]>\n'
LOCAL = '<domain: "local", opset_import: ["": 21, "local": 1]>\n'
FUNCTIONS = f"""{HEAD}g (float[n, 3] x) => (y) {{ y = local.Twice<slope = 3.0>(x) }}
{LOCAL}Leak <slope: float = 0.5> (a) => (b) {{ b = LeakyRelu<alpha: float = @slope>(a) }}
{LOCAL}Twice <slope> (a) => (b) {{
    t = local.Leak<slope: float = @slope>(a)  b = local.Leak(t)
}}"""


def models():
    yield parse(
        """g (float[1, 2, 5, 5] x) => (float[1, 3, 2, 2] y) {
            c = Conv<pads = [1, 1, 1, 1], strides = [1, 1], group = 1>(x, w, b)
            y = MaxPool<kernel_shape = [2, 2], strides = [2, 2]>(c) }""",
        w=normal(3, 2, 3, 3),
        b=normal(3),
    )
    yield parse(
        """g (float[n, 6] x) => (y, i) {
            r = Reshape(x, s)  p = Gemm<transB = 1>(r, w)  y, i = TopK<axis = 1>(p, k) }""",
        s=np.int64([-1, 3]),
        w=normal(4, 3),
        k=np.int64([2]),
    )
    yield parse(
        """g (int64[2] i) => (y) {
            e = Gather<axis = 0>(t, i)  s = Slice(e, a, z, a)  p = Pad(s, q)
            u, v = Split<axis = 1, num_outputs = 2>(p)  y = Concat<axis = 0>(u, v) }""",
        t=normal(5, 4).astype(np.float16),
        a=np.int64([1]),
        z=np.int64([3]),
        q=np.int64([0, 1, 0, 1]),
    )
    yield parse(
        """g (float[3] x, bool c) => (y, all) {
            y, all = Loop(n, "", x) <body = b (int64 i, bool go, float[3] v) => (on, w, each) {
                on = Identity(go)  each = Neg(v)
                w = If(c) <then_branch = t () => (p) { p = Add(v, x) },
                           else_branch = e () => (q) { q = Abs(v) }> }> }""",
        n=np.array(3),
    )
    yield parse(
        """g (float[2, 4] x) => (y) {
            q = QuantizeLinear(x, s, z)  p = MatMulInteger(q, w, z)
            y = DequantizeLinear(p, s) }""",
        s=np.array(0.1, np.float32),
        z=np.array(3, np.uint8),
        w=np.arange(12, dtype=np.int8).reshape(4, 3),
    )
    yield parse(
        """g (float[2, 3] x) => (y, z) {
            s = Shape(x)  c = ConstantOfShape<value = float[1] {2}>(s)  e = Expand(c, big)
            t = Tile(x, twice)  l = SequenceConstruct(t, x)  y = SequenceAt(l, zero)
            r = Transpose<perm = [2, 0, 1]>(e)  z = Where(mask, r, r) }""",
        big=np.int64([2, 2, 3]),
        twice=np.int64([2, 1]),
        zero=np.array(0),
        mask=np.array([True, False]),
    )
    yield onnx.parser.parse_model(FUNCTIONS)
    sparse = parse("g (float[2, 2] x) => (y) { y = Mul(x, w) }")
    parts = map(numpy_helper.from_array, (normal(2), np.int64([[0, 1], [1, 0]])), "wi")
    sparse.graph.sparse_initializer.append(helper.make_sparse_tensor(*parts, [2, 2]))
    yield sparse


def binary(model):
    return {"m.onnx": model.SerializeToString()}


def external(model):
    data = b""
    for tensor in model.graph.initializer:
        fields = {"location": "w.bin", "offset": len(data), "length": len(tensor.raw_data)}
        data += tensor.raw_data
        tensor.ClearField("raw_data")
        tensor.data_location = tensor.EXTERNAL
        for key, value in fields.items():
            tensor.external_data.add(key=key, value=str(value))
    return binary(model) | {"w.bin": data}


def prototxt(model):
    return {"m.prototxt": text_format.MessageToString(model).encode()}


def onnxtxt(model):
    return {"m.onnxtxt": onnx.printer.to_text(model).encode()}


def change_binary(random, files):
    return files | binary(change_message(random, onnx.ModelProto.FromString(files["m.onnx"])))


def change_prototxt(random, files):
    return prototxt(
        change_message(random, text_format.Parse(files["m.prototxt"], onnx.ModelProto()))
    )


def change_onnxtxt(random, files):
    return {"m.onnxtxt": reworded(random, files["m.onnxtxt"])}


def doubling(depth, calls):
    """Each function calls the one before it."""
    text = f"{HEAD}g (float[3] x) => (y) {{ y = local.F{depth}(x) }}"
    text += f"{LOCAL}F0 (a) => (b) {{ b = Neg(a) }}"
    for k in range(depth):
        body = f"t = local.F{k}(a)  b = local.F{k}(t)" if calls == 2 else f"b = local.F{k}(a)"
        text += f"{LOCAL}F{k + 1} (a) => (b) {{ {body} }}"
    return {"m.onnxtxt": text.encode()}


def nested(depth):
    start = "y = If(c) <else_branch = e () => (c) {}, then_branch = t () => (y) {"
    return {"m.onnxtxt": f"{HEAD}g (bool c) => (y) {{ {start * depth} {'}>' * depth} }}".encode()}


def with_sizes(part, sizes):
    model = list(models())[-1]
    model.graph.initializer.append(numpy_helper.from_array(normal(2), "v"))
    if part == "input":
        model.graph.input[0].CopyFrom(helper.make_tensor_value_info("x", 1, sizes))
    else:
        getattr(model.graph, part)[0].dims[:] = sizes
    return binary(model)


def binary_traps():
    deep = onnx.ModelProto()
    type = deep.graph.input.add().type
    for _ in range(200):
        type = type.sequence_type.elem_type
    type.tensor_type.elem_type = 1
    wide = parse("g (float[3] x) => (y) { y = Split(x) }")
    wide.graph.node[0].output.extend([""] * 100_000)
    return [
        ("limit of 100 nested messages", binary(deep)),
        ("limit of 100,000 outputs", binary(wide)),
        ('"x" exceeds the limit of 32 dimensions', with_sizes("input", [1] * 33)),
        ('"x" exceeds the limit of .* elements', with_sizes("input", [2**62, 0, 2**62])),
        ('"v" exceeds the limit of .* elements', with_sizes("initializer", [2**32, 2**32])),
        ('"v" do not fit its shape', with_sizes("initializer", [2**40])),
        ("a size is negative", with_sizes("initializer", [-1])),
        ("of a sparse or repeated constant", with_sizes("sparse_initializer", [2**20, 2**20])),
        ("out of memory", with_sizes("sparse_initializer", [2**15, 2**15])),
        ("two nodes produce", binary(parse("g (float x) => (y) { y = Neg(x)  y = Abs(x) }"))),
    ]


def text_traps():
    def graph(text):
        return {"m.onnxtxt": f"{HEAD}g {text}".encode()}

    gathers = " ".join(f"t{k + 1} = Gather(t{k}, t{k})" for k in range(30))
    ones = "s = ConstantOfShape<value = int64[1] {1}>(n)  y = Expand(x, s)"
    hidden = f'{HEAD}# "\ng ({"seq(" * 100_000}'
    return [
        ("limit of 1,000,000 nodes", doubling(40, calls=2)),
        ("limit of 100 levels", doubling(2000, calls=1)),
        ("limit of 100 nested messages", nested(50)),
        ("limit of 256 levels of brackets", nested(20_000)),
        ("limit of 256 levels of brackets", {"m.onnxtxt": hidden.encode()}),
        ("out of range", graph(f"(float[{10**30}] x) => (x) {{}}")),
        ("there is no neg of bool", graph("(bool[2] x) => (y) { y = Neg(x) }")),
        ("limit of 32 dimensions", graph(f"(int64[1, 1] t0) => (t30) {{ {gathers} }}")),
        ("limit of 1,024 sizes", graph(f"(float x) => (y) <int64[1] n = {{99999}}> {{ {ones} }}")),
    ]


def prototxt_traps():
    return [("levels of brackets", {"m.prototxt": b"graph {" + b"node { attribute < g {" * 9000})]


FORMATS = [
    Format("onnx", lambda: [binary(x) for x in models()], change_binary, binary_traps),
    Format(
        "onnx-external",
        lambda: [external(x) for x in models() if x.graph.initializer],
        change_binary,
    ),
    Format("prototxt", lambda: [prototxt(x) for x in models()], change_prototxt, prototxt_traps),
    Format(
        "onnxtxt",
        lambda: [onnxtxt(x) for x in models() if not x.graph.sparse_initializer],
        change_onnxtxt,
        text_traps,
    ),
]
