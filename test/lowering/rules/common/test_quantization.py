"""Quantized models in each form reach the dot products, and pass bytes from kernel to kernel.

The scales are powers of two, so that any order of summing gives the same floats.
"""

import re

import numpy as np
import pytest
from compiling import parsed, text_of
from guard_pages import run_fenced
from models import integers, normal, parse
from onnx.reference import ReferenceEvaluator

import lowerline


def kernels(module):
    return text_of(lowerline.lower(module, "kernels", cpu="avx512-vnni"))


def float_buffers(text):
    return len(re.findall(r"memref.alloc.*xf\d+>", text))


def layers(lines, dtype, real="float"):
    """Each line `name = Op(...)` is quantized and dequantized, with a grid of its own."""
    body, numbers, float_type = [], {}, {"float": np.float32, "float16": np.float16}[real]
    for k, line in enumerate(["a = Identity(x)", *lines]):
        name, _, op = line.partition(" = ")
        numbers[f"{name}s"] = float_type(2.0 ** (k // 2 - 5))
        numbers[f"{name}z"] = dtype(np.iinfo(dtype).min + 100 + 7 * (k // 2))
        body.append(f"""{name}r = {op}  {name}q = QuantizeLinear({name}r, {name}s, {name}z)
            {name} = DequantizeLinear({name}q, {name}s, {name}z)""")
    graph = f"""g ({real}[n, 16, 6, 6] x) => (y) {{
        w = DequantizeLinear<axis = 0>(codes, steps)  line = DequantizeLinear(short, step)
        rounded = QuantizeLinear(floats, step, middle)  m = DequantizeLinear(rounded, step, middle)
        up = DequantizeLinear(codes, step)  {" ".join(body)}  y = Identity({name}q) }}"""
    weights = {
        "codes": integers(np.int8, 16, 16, 3, 3),
        "short": integers(np.int8, 16, 16, 3),
        "floats": normal(20, 576).astype(float_type) / 16,
        "steps": (2.0 ** -(9 + np.arange(16) % 2)).astype(float_type),
        **{"step": float_type(2**-9), "middle": np.uint8(120), "rows": np.array([0, 16, 36])},
        **{"pads": np.array([0, 0, 1, 1] * 2), "twice": np.float32([1, 1, 2, 2])},
    }
    return parse(graph, 21, **numbers, **weights), {"x": normal(2, 16, 6, 6).astype(float_type)}


POOL = "MaxPool<kernel_shape = [3, 3], pads = [1, 1, 1, 1]>"
FORMS = {  # the layers, and how many of them are products
    "pooling": ([f"b = {POOL}(a)", f"c = {POOL}(b)", "d = Conv(c, w)"], 1),
    "average": (["b = AveragePool<kernel_shape = [2, 2]>(a)", "c = Conv(b, w)"], 1),
    "padding": (["b = Pad(a, pads)", "c = Conv(b, w)"], 1),
    "resizing": (["b = Resize(a, , twice)", "c = Conv(b, w)"], 1),
    "one grid": (["b = Relu(a)", "c = Concat<axis = 2>(a, b)", "d = Conv(c, w)"], 1),
    "two grids": (["b = Abs(a)", "c = Neg(b)", "d = Concat<axis = 3>(a, c)", "e = Conv(d, w)"], 1),
    "one axis": (["b = Reshape(a, rows)", "c = Conv<pads = [1, 1]>(b, line)"], 1),
    "gemm": (["b = Flatten(a)", "c = Gemm<transB = 1>(b, m)"], 1),
    "computed": (
        ["b = Reshape(a, rows)", "c = Transpose<perm = [0, 2, 1]>(b)", "d = MatMul(b, c)"],
        1,
    ),
}


def check(model, feeds):
    expected = ReferenceEvaluator(model).run(None, feeds)
    np.testing.assert_array_equal(run_fenced(lowerline.InferenceSession(model), feeds), expected)
    return kernels(lowerline.import_model(model))


@pytest.mark.parametrize("form, dtype", [*zip(FORMS, [np.uint8, np.int8] * 5)])
def test_ops_between_quantizing_and_dequantizing(form, dtype):
    lines, products = FORMS[form]
    text = check(*layers(lines, dtype))
    assert text.count("dot = ") == products and not float_buffers(text)


@pytest.mark.parametrize("dtype", [np.int16, np.uint16, np.int8])
@pytest.mark.parametrize("op", ["Conv<pads = [1, 1, 1, 1]>", "ConvTranspose<strides = [2, 2]>"])
def test_wider_codes_and_transposed_convolutions(op, dtype):
    model, feeds = layers([f"b = {op}(a, up)"], dtype)
    assert "dot = " in check(model, feeds)


def test_a_product_takes_halves_before_they_are_rounded():
    half, full = (layers(["b = Conv(a, w)"], np.uint8, real) for real in ("float16", "float"))
    assert "dot = " in kernels(lowerline.import_model(half[0]))
    expected = ReferenceEvaluator(full[0]).run(None, {"x": half[1]["x"].astype(np.float32)})
    np.testing.assert_array_equal(lowerline.InferenceSession(half[0]).run(None, half[1]), expected)


def test_a_window_in_the_padding_has_no_code():
    graph = """g (uint8[1, 1, 1] x) => (y) {
        a = DequantizeLinear(x, s)  y = MaxPool<kernel_shape = [1], pads = [1, 0]>(a)
        b = DequantizeLinear(x, negative)  z = MaxPool<kernel_shape = [2], pads = [1, 0]>(b) }"""
    model = parse(graph.replace("(y)", "(y, z)"), s=np.float32(2), negative=np.float32(-2))
    y, z = lowerline.InferenceSession(model, backend="interp").run(None, {"x": np.uint8([[[3]]])})
    assert y.tolist() == [[[-np.inf, 6]]] and z.tolist() == [[[-6]]]


@pytest.mark.parametrize("given, cast", [(np.int16, 5), (np.int16, 2), (np.int8, 5)])
def test_codes_that_are_cast_and_padded(given, cast):
    graph = f"""g ({np.dtype(given)}[1, 3, 5, 16] x) => (y) {{
        codes = Cast<to = {cast}>(x)  planes = Transpose<perm = [0, 3, 1, 2]>(codes)
        a = DequantizeLinear(planes, s)  w = DequantizeLinear(q, s)
        y = Conv<pads = [1, 0, 1, 0]>(a, w) }}"""
    model = parse(graph, s=np.float32(1), q=integers(np.int8, 16, 16, 2, 1) >> 4)
    assert "dot = " in check(model, {"x": integers(given, 1, 3, 5, 16)})


def test_layers_that_differ_in_their_numbers_share_a_kernel(tmp_path):
    """Each product reads all of the one before, so that they form no group."""
    body, numbers = [], {"q": integers(np.uint8, 32, 32), "t": np.float32(2**-8)}
    for k, zero in enumerate([3, 200, 17, 130, 0, 9]):
        numbers |= {f"s{k}": np.float32(2.0 ** (k + 1)), f"z{k}": np.uint8(zero)}
        numbers[f"u{k}"] = np.uint8(120 + k)
        body.append(f"""a{k} = DequantizeLinear(x{k}, s{k}, z{k})
            w{k} = DequantizeLinear(q, t, u{k})  b{k} = Gemm<transA = 1>(a{k}, w{k})
            x{k + 1} = QuantizeLinear(b{k}, s{k + 1}, z{k + 1})""")
    graph = f"g (uint8[32, 32] x0) => (x5) {{ {' '.join(body[:-1])} }}"
    model, feeds = parse(graph, **numbers), {"x0": integers(np.uint8, 32, 32)}
    module = lowerline.lower(lowerline.import_model(model), "kernels", cpu="avx512-vnni")
    calls = re.findall(r"call @(\w+)", text := check(model, feeds))
    assert "%numbers" in text and (len(set(calls)), len(calls)) == (3, 5)  # a zero point of 0 stays
    assert text.count("dot = ") == text.count("ll.contraction")
    (path := tmp_path / "m.mlir").write_text(text_of(module))
    for backend in ("interp", "native"):
        results = lowerline.InferenceSession(path, backend=backend).run(None, feeds)
        np.testing.assert_array_equal(results, ReferenceEvaluator(model).run(None, feeds))


def openvino_layers(low):
    """As NNCF writes them: codes of weights, or floats that a FakeQuantize rounds."""
    image, weights, number = "tensor<1x16x4x4xf32>", "tensor<16x16x1x1xf32>", "tensor<f32>"
    channels = "tensor<16x1x1x1xf32>"

    def constant(name, type, values):
        return f"%{name} = ll.constant {type} = {np.ravel(values).tolist()}"

    def fake(name, x, type, ends, end_type, levels):
        return f"""%{name} = ov.FakeQuantize(%{x}, {ends}, {ends}) {{levels = {levels}}}
            : ({type}, {", ".join([end_type] * 4)}) -> {type}"""

    ranges = 127 * 2.0 ** -(6 + np.arange(16) % 3)
    return parsed(f"""func.func @main(%x: {image}) -> {image} {{
        {constant("low", number, low)} {constant("high", number, low + 255 / 32)}
        {constant("least", channels, -ranges)} {constant("most", channels, ranges)}
        {constant("floats", weights, normal(256))}
        {fake("w", "floats", weights, "%least, %most", channels, 255)}
        {fake("a", "x", image, "%low, %high", number, 256)}
        %b = ov.Convolution(%a, %w) : ({image}, {weights}) -> {image}
        {fake("c", "b", image, "%low, %high", number, 256)}
        %d, %places = ov.MaxPool(%c) {{kernel = [2, 2], pads_begin = [1, 1], pads_end = [0, 0]}}
            : ({image}) -> ({image}, tensor<1x16x4x4xi64>)
        %y = ov.Convolution(%d, %w) : ({image}, {weights}) -> {image}
        func.return %y : {image}
    }}"""), ranges[:, None] / 127


@pytest.mark.parametrize("low, has_zero", [(-4.0, True), (0.0, True), (-4 - 1 / 128, False)])
def test_fake_quantize_gives_codes_if_zero_is_a_level(low, has_zero, tmp_path):
    module, steps = openvino_layers(low)
    (path := tmp_path / "m.mlir").write_text(text_of(module))
    text = kernels(module)
    assert text.count("dot = us") == 2 * has_zero
    assert not has_zero or float_buffers(text) == 2  # the result, in both layouts

    def layer(x, pool):
        x = np.rint((x - low) * 32).clip(0, 255) / 32 + low
        if pool:
            x = np.pad(x, [(0, 0), (0, 0), (1, 0), (1, 0)], "edge")
            x = np.lib.stride_tricks.sliding_window_view(x, (2, 2), (2, 3)).max((4, 5))
        w = np.rint(normal(256).reshape(16, 16) / steps).clip(-127, 127) * steps
        return np.einsum("nchw,fc->nfhw", x, w)

    x = normal(1, 16, 4, 4)
    (y,) = lowerline.InferenceSession(path).run(None, {"x": x})
    expected = layer(layer(x.astype(float), False), True)
    np.testing.assert_allclose(y, expected, rtol=0, atol=0 if has_zero else 0.1)
