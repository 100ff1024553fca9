"""float16 and bfloat16 stay float32 between the ops of ONNX and OpenVINO, and only of those."""

import re

import ml_dtypes
import numpy as np
import pytest
from models import parse
from numpy.testing import assert_array_equal

import lowerline

X = np.float16([[300, 1.001, 2.998], [-45.25, 0.0001, 65504]])
SQUARES = X.astype(np.float32) ** 2
with np.errstate(over="ignore"):
    ROUNDED = SQUARES.astype(np.float16)

PATHS = {
    "direct": "{} = Identity(s)",
    "reshaped": "a = Flatten<axis=0>(s)  shape = Shape(s)  {} = Reshape(a, shape)",
    "transposed": "a = Transpose(s)  {} = Transpose(a)",
    "joined": "a = Concat<axis=0>(s, x)  {} = Gather(a, rows)",
    "split": "a, b = Split<axis=1, num_outputs=2>(s)  {} = Concat<axis=1>(a, b)",
    "chosen": "a = Equal(x, x)  {} = Where(a, s, x)",
    "padded": "a = Pad(s, pads)  {} = Gather(a, rows)",
    "scattered": "a = Unsqueeze(rows, one)  {} = ScatterND(x, a, s)",
    "sorted": "a = Unsqueeze(s, last)  b, c = TopK(a, one)  {} = Squeeze(b, last)",
    "multiplied": "a = EyeLike(square)  {} = MatMul(s, a)",
    "cast_alike": "{} = CastLike(s, x)",
    "listed": "a = SequenceConstruct(x, s)  {} = SequenceAt(a, n)",
    "branched": """{} = If(yes) <then_branch = t () => (a) {{ a = Mul(x, x) }},
                                 else_branch = e () => (b) {{ b = Identity(x) }}>""",
    "carried": """{} = Loop(n, yes, x) <body = l (i, a, b) => (c, d) {{
                      c = Identity(a)  d = Mul(b, b) }}>""",
    "stacked": """a = Loop(n, yes) <body = l (i, b) => (c, d) {{ c = Identity(b)  d = Mul(x, x) }}>
                  {} = Gather(a, zero)""",
    "folded": "a = Mul(w, w)  b = Transpose(a)  c = Concat<axis=0>(b, b)  d = Transpose(c)"
    "  {}, e = Split<axis=1, num_outputs=2>(d)",
}
WEIGHTS = {
    "rows": np.int64([0, 1]),
    "pads": np.int64([0, 0, 1, 0]),
    "one": np.int64([1]),
    "last": np.int64([-1]),
    "zero": np.int64(0),
}


def read(text, folder):
    (path := folder / "model.mlir").write_text(text)
    return lowerline.import_model(path)


def as_saved(module, folder):
    return read(str(lowerline.lower(module, "onnx")), folder)


def run(model, feeds, backend="interp", **options):
    session = lowerline.InferenceSession(model, backend=backend, **options)
    return dict(zip((port.name for port in session.get_outputs()), session.run(None, feeds)))


def assert_paths_do_not_round(backend, dtype, prepare=lambda model: model, **options):
    """Each path leads from squares to their roots, and is a result too."""
    x, name = X.astype(dtype), np.dtype(dtype).name
    nodes = [
        re.sub(r"\b([a-ei]|shape)\b", rf"\1_{key}", text).format(key) + f" {key}_root = Sqrt({key})"
        for key, text in PATHS.items()
    ]
    outputs = ", ".join(f"{key}, {key}_root" for key in PATHS)
    graph = f"""g ({name}[m, 3] x, int64 n, bool yes) => ({outputs})
        {{ s = Mul(x, x)  {" ".join(nodes)} }}"""
    model = parse(graph, w=x, square=np.zeros((3, 3), dtype), **WEIGHTS)
    feeds = {"x": x, "n": np.array(1), "yes": np.array(True)}
    results = run(prepare(model), feeds, backend, **options)
    with np.errstate(over="ignore"):
        squares = (x.astype(np.float32) ** 2).astype(dtype)
    for key in PATHS:
        assert_array_equal(results[key], squares, key, strict=True)
        assert_array_equal(results[f"{key}_root"], abs(x), key, strict=True)


def test_values_stay_unrounded_on_every_path(backend):
    assert_paths_do_not_round(backend, np.float16, optimize=backend != "interp-loops")


def test_bfloat16_stays_unrounded_in_saved_ir(tmp_path):
    assert_paths_do_not_round(
        "interp", ml_dtypes.bfloat16, lambda x: as_saved(lowerline.import_model(x), tmp_path)
    )


def test_what_depends_on_the_type_rounds(backend):
    graph = """g (float16[2, 3] x) => (wide, cast, like, bits, is_inf, restored, drawn) {
        s = Mul(x, x)  wide = Cast<to=1>(s)
        a = Cast<to=10>(wide)  cast = Cast<to=1>(a)
        b = CastLike(wide, x)  like = Cast<to=1>(b)
        bits = BitCast<to=5>(s)  is_inf = IsInf(s)
        c = DequantizeLinear(codes, scale)  restored = Cast<to=1>(c)
        d = RandomNormalLike(x)  drawn = Cast<to=1>(d)
    }"""
    codes, scale = np.int8([77, -3]), np.float16(0.1)
    y = run(parse(graph, 26, codes=codes, scale=scale), {"x": X}, backend)
    assert_array_equal(y["wide"], SQUARES)
    assert_array_equal(y["cast"], ROUNDED)
    assert_array_equal(y["like"], ROUNDED)
    assert_array_equal(y["bits"], ROUNDED.view(np.int16))
    assert_array_equal(y["is_inf"], np.isinf(ROUNDED))
    assert_array_equal(y["restored"], codes * scale)
    assert_array_equal(y["drawn"], y["drawn"].astype(np.float16))


@pytest.mark.parametrize(
    "nodes",
    [
        "a = Gather(table, rows)  y = Mul(a, a)",
        "a = Pad(table, pads)  b = Transpose(a)  y = Flatten<axis=2>(b)",
        "s = Mul(x, x)  a = Concat<axis=0>(table, s)  y = Transpose(a)",
        "s = Mul(x, x)  a = Unsqueeze(rows, one)  y = ScatterND(table, a, s)",
    ],
)
def test_tables_and_caches_stay_narrow(nodes):
    model = parse(f"g (float16[1000, 3] table, float16[2, 3] x) => (y) {{ {nodes} }}", **WEIGHTS)
    text = str(lowerline.lower(lowerline.import_model(model), "linalg", optimize=False))
    assert "1000x3xf16" in text and not re.search(r"100\d(x\d)?xf32", text)


def test_a_registered_rule_sees_float16_and_its_own_casts_round(private_rules):
    seen = []

    @lowerline.register_op("Square", "test.halves")
    def square(b, x):
        seen.append(x.dtype)
        return x * x

    @lowerline.register_op("Coarsen", "test.halves")
    def coarsen(b, x):
        return x.cast(np.float16).cast(np.float32)

    graph = """g (float16[2, 3] x) => (y, z) {
        a = Add(x, x)  b = Sub(a, x)  s = test.halves.Square(b)  y = Sqrt(s)
        c = Cast<to=1>(s)  z = test.halves.Coarsen(c)
    }"""
    results = run(parse(graph), {"x": X})
    assert set(seen) == {X.dtype}
    assert_array_equal(results["y"], abs(X))
    assert_array_equal(results["z"], ROUNDED)


@pytest.mark.parametrize("saved", [False, True])
@pytest.mark.parametrize(
    "square, root, expected",
    [
        ("ov.Multiply(%x, %x)", "ov.Sqrt", abs(X)),
        ("ov.SquaredDifference(%x, %zero)", "ov.Sqrt", abs(X)),
        ("tf.Mul(%x, %x)", "tf.Sqrt", np.sqrt(ROUNDED)),
        ("tf.SquaredDifference(%x, %zero)", "tf.Sqrt", np.sqrt(ROUNDED)),
    ],
)
def test_each_format_rounds_as_its_engine_does(square, root, expected, saved, tmp_path):
    type = "tensor<2x3xf16>"
    text = f"""func.func @main(%x: {type}, %zero: {type}) -> {type} {{
        %s = {square} : ({type}, {type}) -> {type}
        %y = {root}(%s) : ({type}) -> {type}
        func.return %y : {type}
    }}"""
    module = as_saved(read(text, tmp_path), tmp_path) if saved else read(text, tmp_path)
    (y,) = run(module, {"x": X, "zero": np.zeros_like(X)}).values()
    assert_array_equal(y, expected, strict=True)
