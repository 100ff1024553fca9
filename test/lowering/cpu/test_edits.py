"""Kernels that are edited by hand give the right result, or an error that says why not."""

import re
from functools import cache
from random import Random

import numpy as np
import onnx
import pytest
from compiling import text_of
from models import assert_close, integers, normal, parse

import lowerline
from lowerline.dialects.schedule import SETTINGS, Dot, Strategy
from lowerline.tools import opt

MODELS = {
    "product": (
        "g (float[n, 19] x) => (y) { p = MatMul(x, w) y = Relu(p) }",
        {"w": normal(19, 37)},
        normal(23, 19),
    ),
    "product with a polynomial": (
        "g (float[n, 19] x) => (y) { p = MatMul(x, w) y = Tanh(p) }",
        {"w": normal(19, 51) / 8},
        normal(23, 19),
    ),
    "narrow product": (
        "g (float[7, 20] x) => (y) { w = DequantizeLinear(q, s) y = MatMul(x, w) }",
        {"q": integers(np.int8, 20, 21), "s": normal(21)},
        normal(7, 20),
    ),
    "bytes": (
        "g (uint8[n, 24] x) => (y) { y = MatMulInteger(x, w) }",
        {"w": integers(np.int8, 24, 19) >> 1},
        integers(np.uint8, 9, 24),
    ),
    "quantized convolution": (
        """g (uint8[1, 6, n, 7] x) => (y) {
            real = DequantizeLinear(x, s, z) w = DequantizeLinear<axis = 0>(q, t, u)
            y = Conv<pads = [1, 1, 1, 1]>(real, w) }""",
        {
            **{"s": np.float32(0.5), "z": np.uint8(9), "t": normal(11)},
            **{"q": integers(np.int8, 11, 6, 3, 3), "u": integers(np.int8, 11)},
        },
        integers(np.uint8, 1, 6, 5, 7),
    ),
    "convolution of bytes": (
        "g (uint8[1, 32, 22, 21] x) => (y) { y = ConvInteger<pads = [1, 1, 1, 1]>(x, w) }",
        {"w": integers(np.int8, 32, 32, 3, 3)},
        integers(np.uint8, 1, 32, 22, 21),
    ),
    "convolution": (
        "g (float[1, 32, 22, 21] x) => (y) { y = Conv<pads = [1, 1, 1, 1]>(x, w) }",
        {"w": normal(32, 32, 3, 3)},
        normal(1, 32, 22, 21),
    ),
    "depthwise": (
        """g (float[1, 11, n, 9] x) => (y) {
            c = Conv<group = 11>(x, w) y = MaxPool<kernel_shape = [2, 2]>(c) }""",
        {"w": normal(11, 1, 3, 3)},
        normal(1, 11, 8, 9),
    ),
    "attention": (
        "g (float[1, 2, n, 9] x) => (y) { y = Attention<is_causal = 1>(x, x, x) }",
        {},
        normal(1, 2, 27, 9),
    ),
    "softmax": ("g (float[n, 3, 21] x) => (y) { y = Softmax(x) }", {}, normal(14, 3, 21)),
    "transpose and scan": (
        "g (float[n, 19] x) => (y) { t = Transpose(x) y = CumSum(t, axis) }",
        {"axis": np.array(1)},
        normal(35, 19),
    ),
}
COUNTS = [0, 1, 2, 3, 5, 12, 64, 5000]
VALUES = {
    "lanes": [0, 2, 3, 4, 8, 16],
    "tile": [[1, 8], [3, 16], [7, 8], [2, 48], [2, 4], [0, 8], [4], [99, 64]],
    "decode_tile": [[1, 8], [3, 16], [2, 4], [5, 48], []],
    "tails": [[], [1], [2, 1], [1, 2], [0], [5, 3]],
    "outputs": [[2, 2], [4, 4], [2, 4], [3, 3], [4], []],
    "pack": ["true", "false"],
    "prefetch": ["true", "false"],
    "stage": ["true", "false"],
    "widen": ["true", "false"],
    "round": ["false"],  # it changes results, and has tests of its own
    "dot": list(Dot),
    "paired": [0, 1, 1, 2, 8],
    "rows": [0, 1, 2, 3],
    **dict.fromkeys(
        ("product", "direct"),
        ("<scalar, lanes = 4>", "<reduction, lanes = 8, pack>", "<transpose, lanes = 8>")
        + tuple(f"<{x}, lanes = 4, tile = [2, 8]>" for x in ("parallel", "contraction")),
    ),
}
NESTED, LISTED = r"<[^<>]*>", r"\[[^]]*\]"
SCHEDULE = re.compile(rf"(?:(?<=#ll\.schedule)|(?<== ))(?=(<(\w+)((?:[^<>]|{NESTED})*)>))")
SETTING = re.compile(rf", (\w+)(?: = ({NESTED}|{LISTED}|\w+))?")


@cache
def case(name):
    """The text of the kernels stage, the feeds and the right results."""
    graph, weights, x = MODELS[name]
    model = parse(graph, 23, **weights)
    kernels = lowerline.lower(lowerline.import_model(model), "kernels", cpu="avx2")
    return (
        text_of(kernels),
        {"x": x},
        lowerline.InferenceSession(model, backend="interp").run(None, {"x": x}),
    )


def run(text, feeds, folder):
    (path := folder / "edited.mlir").write_text(text)
    return lowerline.InferenceSession(path, cache=False).run(None, feeds)


def edited(random, text):
    """With one schedule deleted, or given another strategy or setting."""
    if random.random() < 0.1:
        deleted = random.choice([*re.finditer(r"(, )?schedule = #ll[^}]*", text)])
        return text[: deleted.start()] + text[deleted.end() :]
    found = random.choice([*SCHEDULE.finditer(text)])
    strategy, settings = found[2], {k: x or "true" for k, x in SETTING.findall(found[3])}
    if random.random() < 0.3:
        strategy, settings = random.choice([*Strategy]), {"tile": [2, 16], **settings}
    known = SETTINGS[strategy].removesuffix("microkernel").split()  # which needs a plug-in
    name = random.choice(known)
    settings[name] = random.choice(VALUES.get(name, COUNTS))
    words = "".join(f", {name} = {x}" for name, x in settings.items() if name in known)
    return f"{text[: found.start(1)]}<{strategy}{words}>{text[found.end(1) :]}"


@pytest.mark.parametrize("name", MODELS)
def test_random_edits_of_schedules(name, tmp_path, request):
    """Each edit that is possible stays, so the schedules wander ever further."""
    (text, feeds, expected), random, kept = case(name), Random(name), 0
    for _ in range(300 if request.config.getoption("--full") else 10):
        new = edited(random, text) if "#ll.schedule" in text else case(name)[0]
        try:
            results = run(new, feeds, tmp_path)
        except lowerline.ModelError as error:
            assert re.search("is impossible: |schedule cannot have", str(error))
        else:
            assert_close(results, expected, 1e-4)
            text, kept = new, kept + 1
    assert kept


def test_a_tile_changes_the_code_and_not_the_result(tmp_path):
    text, feeds, _ = case("product")
    other = re.sub(r"tile = .*?, pack", "tile = [2, 8], pack", text)
    results, products = [], []
    for each in (text, other):
        results += run(each, feeds, tmp_path)
        vector = lowerline.lower(lowerline.import_model(tmp_path / "edited.mlir"), "vector")
        products.append(text_of(vector).count("vector.fma"))
    np.testing.assert_array_equal(*results)
    assert products[0] > products[1]


KERNELS = """builtin.module attributes {ll.target = "avx2", ll.stage = "kernels"} {
  func.func @main(%x: memref<4xf32>) -> memref<4xf32> attributes {ll.lowered} {
    %w = ll.constant memref<4xf32> = [1.0, 2.0, 3.0, 4.0]
    %y = memref.alloc() : memref<4xf32>
    %n = arith.constant 4 : index
    func.call @add(%y, %x, %w, %n) : (memref<4xf32>, memref<4xf32>, memref<4xf32>, index) -> ()
    func.return %y : memref<4xf32>
  }
  func.func private @add(%out: memref<4xf32>, %a: memref<4xf32>, %b: memref<4xf32> {ll.constant},
      %size: index {ll.range = [1, 4]}) attributes {ll.kernel} {
    %zero = arith.constant 0 : index
    %one = arith.constant 1 : index
    "scf.parallel"(%zero, %size, %one) <{operandSegmentSizes = array<i32: 1, 1, 1, 0>}> ({
    ^bb0(%i: index):
      %left = memref.load %a[%i] : memref<4xf32>
      %right = memref.load %b[%i] : memref<4xf32>
      %sum = arith.addf %left, %right : f32
      memref.store %sum, %out[%i] : memref<4xf32>
      scf.reduce
    }) : (index, index, index) -> ()
    func.return
  }
}"""
CALL = f"func.call @add(%out, %a, %b, %size) : ({'memref<4xf32>, ' * 3}index) -> ()"
FEEDS = {"x": np.ones(4, np.float32)}


def test_a_kernel_that_is_written_by_hand(tmp_path):
    assert run(KERNELS, FEEDS, tmp_path)[0].tolist() == [2, 3, 4, 5]


@pytest.mark.parametrize(
    "old, new, message",
    [
        ("(%y, %x, %w,", "(%y, %x, %x,", "argument 2 of @add is marked ll.constant, but gets none"),
        ("(%y, %x, %w,", "(%y, %y, %w,", "writes to argument 0, which may overlap argument 1"),
        ("(%y, %x, %w,", "(%w, %x, %w,", "writes to argument 0, a constant"),
        ("(%y, %x, %w,", "(%x, %y, %w,", "writes"),
        ("ll.range = [1, 4]", "ll.constant", "needs a memref"),
        ("[1, 4]", "[4, 1]", r"must be \[least, greatest\]"),
        ("[1, 4]", "[1]", r"must be \[least, greatest\]"),
        ("[1, 4]", '"ab"', r"must be \[least, greatest\]"),
        ("[1, 4]", "[1, 2]", "passes 4 to a kernel, outside its ll.range"),
        ("{ll.constant}", "{ll.range = [0, 1]}", "of an integer"),
        ('"kernels"', '"tiles"', 'll.stage must be "kernels"'),
        ('ll.target = "avx2", ', "", "kernels need an ll.target"),
        (', ll.stage = "kernels"', "", "ll.stage"),
        ('"avx2"', '"z80"', 'there is no CPU "z80"'),
        ('"avx2"', "3", "ll.target"),
        ("private @add", "@add", "must be private"),
        ("    func.return\n", f"{CALL} func.return\n", "cannot call a function"),
        ("load %a[%i]", "load %out[%zero]", "whose iterations are independent"),
        ("%out[%i]", "%out[%zero]", "whose iterations are independent"),
        ("%a[%i]", "%a[%size]", "outside a buffer"),
        ("{ll.kernel}", "{ll.kernel, schedule = 3}", "must be an #ll.schedule"),
    ],
)
def test_broken_promises_are_errors(old, new, message, tmp_path):
    assert old in KERNELS
    with pytest.raises(lowerline.Error, match=message):
        run(KERNELS.replace(old, new), FEEDS, tmp_path)


def test_kernels_that_take_flags_of_broadcasts_parse_back(tmp_path):
    """A flag is an `i64` in the caller, and an `index` in the kernel."""
    graph = "g (float[a, 3] x, float[b, 3] z) => (y) { y = Add(x, z) }"
    onnx.save(parse(graph), source := tmp_path / "add.onnx")
    passes, saved = "convert-onnx-to-linalg{general=true}", tmp_path / "saved.mlir"
    opt.main([str(source), "-p", passes, "--lower-to", "kernels", "-o", str(saved)])
    x, z = normal(1, 3), normal(5, 3)
    assert_close(run(saved.read_text(), {"x": x, "z": z}, tmp_path), [x + z])
