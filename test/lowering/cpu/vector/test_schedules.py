"""Models that are large enough to reach each schedule, against ONNX Runtime."""

from itertools import product

import numpy as np
import pytest
from compiling import kernels, scheduled, scheduling_for, text_of
from guard_pages import run_fenced
from models import assert_close, integers, node_model, normal, onnxruntime_results, parse

import lowerline
from lowerline.lowering.cpu.heuristics import winograd

OTHER_TARGETS = ["avx512", "avx2", "sse", "neon"]  # the host's is the only one that may need VNNI
SIGNS = list(product([np.int8, np.uint8], repeat=2))


def schedules(model, target):
    return text_of(kernels(model, target))


def run(model, target, *calls):
    session = lowerline.InferenceSession(model)
    with scheduling_for(target):
        return [run_fenced(session, feeds) for feeds in calls]


def check(model, *calls, target="host", reaches="", tolerance=2e-5):
    assert not reaches or reaches in schedules(model, target)
    for feeds, results in zip(calls, run(model, target, *calls)):
        assert_close(results, onnxruntime_results(model, feeds), tolerance)


@pytest.mark.parametrize("target", ["host", "avx2", "neon"])
def test_tiles_of_dynamic_sizes_with_every_remainder(target):
    model = parse("g (float[M,K] a, float[K,N] b) => (float[M,N] y) { y = MatMul(a, b) }")
    sizes = [
        *product(range(15), [3], [1, 65]),
        *product([7], [1, 5], range(0, 70, 3)),
        (50, 700, 99),
    ]
    check(model, *({"a": normal(m, k), "b": normal(k, n)} for m, k, n in sizes), target=target)


@pytest.mark.parametrize("m, k, n", [(1, 37, 1001), (13, 9, 67), (29, 600, 530), (200, 300, 1)])
@pytest.mark.parametrize("constant, transposed", [((), 0), ((), 1), ((1, 2), 1), ((0,), 0)])
def test_tiles_of_static_sizes(m, k, n, constant, transposed):
    operands = normal(m, k), normal(n, k) if transposed else normal(k, n), normal(n)
    check(*node_model("Gemm", operands, constant=constant, transB=transposed, beta=0.5))


@pytest.mark.parametrize("target", ["host", "sse"])
def test_panels_that_stream_past_blocks_of_rows(target):
    graph = "g (float[M,1100] x) => (float[M,210] y) { p = MatMul(x, w)\n y = Relu(p) }"
    calls = ({"x": normal(m, 1100)} for m in (0, 1, 2, 13, 59, 190))
    check(parse(graph, w=normal(1100, 210)), *calls, target=target, reaches="stream_bytes")


WINOGRAD = {
    "3x3": ((1, 32, 30, 27), (35, 32, 3, 3), {"pads": [1, 1, 1, 1]}),
    "uneven pads": ((2, 33, 17, 22), (32, 33, 3, 3), {"pads": [0, 2, 1, 0]}),
    "dilated": ((1, 32, 29, 33), (32, 32, 3, 3), {"pads": [2, 3, 2, 3], "dilations": [2, 3]}),
    "1-D": ((2, 64, 131), (70, 64, 3), {"pads": [1, 1]}),
    "1-D dilated": ((1, 64, 203), (64, 64, 5), {"pads": [6, 6], "dilations": [3]}),
    "one strided axis": ((1, 48, 21, 40), (48, 48, 3, 3), {"strides": [2, 1]}),
}


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize("case", WINOGRAD)
def test_winograd(monkeypatch, case, dynamic):
    monkeypatch.setattr(winograd, "_LEAST_GAIN", 100)
    shape, filters, attributes = WINOGRAD[case]
    operands = normal(*shape), normal(*filters), normal(filters[0])
    model, feeds = node_model("Conv", operands, constant=(1, 2), **attributes)
    calls = [feeds]
    if dynamic:
        for axis in (0, *range(2, len(shape))):
            model.graph.input[0].type.tensor_type.shape.dim[axis].dim_param = f"n{axis}"
        calls += [{"x0": normal(1, shape[1], *[n] * len(shape[2:]))} for n in range(3, 12)]
    check(model, *calls, reaches="<winograd", tolerance=5e-5)


CONVOLUTIONS = {
    "stem": ((1, 3, 45, 38), (24, 3, 7, 7), {"pads": [3] * 4, "strides": [2, 2]}),
    "strided": ((2, 20, 15, 13), (70, 20, 3, 3), {"pads": [1] * 4, "strides": [2, 2]}),
    "pointwise": ((2, 37, 9, 11), (50, 37, 1, 1), {}),
    "depthwise": ((1, 37, 14, 19), (37, 1, 3, 3), {"pads": [1] * 4, "group": 37}),
    "multiplier": ((1, 18, 13, 9), (36, 1, 5, 5), {"pads": [2] * 4, "group": 18}),
    "grouped": ((2, 48, 9, 10), (60, 16, 3, 3), {"pads": [1] * 4, "group": 3}),
}


@pytest.mark.parametrize(
    "case, target", list(zip([*CONVOLUTIONS] * 2, ["host"] * 6 + OTHER_TARGETS * 2))
)
def test_convolutions_that_read_another(case, target):
    """The first one changes the layout that the second one reads."""
    shape, filters, attributes = CONVOLUTIONS[case]
    settings = ", ".join(f"{name} = {value}" for name, value in attributes.items())
    graph = f"""g (float[N,5,{shape[2]},W] x) => (float[] y) {{
        first = Conv(x, v)
        second = Conv{f"<{settings}>" if settings else ""}(first, w)
        y = Relu(second)
    }}"""
    model = parse(graph, v=normal(shape[1], 5, 1, 1), w=normal(*filters))
    calls = [{"x": normal(shape[0], 5, shape[2], width)} for width in (shape[3], 1, 4)]
    check(model, *calls, target=target)


@pytest.mark.parametrize("target", ["host", "avx2"])
@pytest.mark.parametrize("first, second", SIGNS)
def test_products_of_bytes_are_exact(first, second, target):
    for depth, constant in ((72, (1, 2, 3)), (68, ()), (35, (1,))):
        a, b = integers(first, 19, depth), integers(second, depth, 70)
        a[0], a[1], b[:, 0], b[:, 1] = (f(x) for x in (a, b) for f in (np.min, np.max))
        zeros = integers(first, 1), integers(second, 70)
        model, feeds = node_model("MatMulInteger", [a, b, *zeros], constant=constant)
        [(y,)] = run(model, target, feeds)
        expected = (a.astype(np.int32) - zeros[0]) @ (b.astype(np.int32) - zeros[1])
        np.testing.assert_array_equal(y, expected, strict=True)


@pytest.mark.parametrize("first, second", SIGNS)
@pytest.mark.parametrize("zero", [0, 5])
def test_padded_convolutions_of_bytes_are_exact(first, second, zero):
    x, w = integers(first, 1, 32, 9, 7), integers(second, 20, 32, 3, 3)
    model, feeds = node_model("ConvInteger", [x, w, first(zero)], constant=(1, 2), pads=[1] * 4)
    padded = np.pad(x.astype(np.int32) - zero, [(0, 0), (0, 0), (1, 1), (1, 1)])
    windows = np.lib.stride_tricks.sliding_window_view(padded, (3, 3), (2, 3))
    (y,) = run_fenced(lowerline.InferenceSession(model), feeds)
    np.testing.assert_array_equal(y, np.einsum("nchwij,fcij->nfhw", windows, w), strict=True)


@pytest.mark.parametrize(
    "first, second, filters, target",
    [
        (*SIGNS[0], 20, "host"),
        (*SIGNS[2], 64, "host"),
        (*SIGNS[3], 5, "avx2"),
        (*SIGNS[1], 80, "host"),
    ],
)
def test_convolutions_with_zero_points_sum_four_bytes_at_a_time(first, second, filters, target):
    graph = f"""g ({first.__name__}[1,9,7,32] x) => (int32[] y) {{
        planes = Transpose<perm = [0, 3, 1, 2]>(x)
        y = ConvInteger<pads = [1, 1, 1, 1]>(planes, w, x_zero, w_zero)
    }}"""
    x, w = integers(first, 1, 9, 7, 32), integers(second, filters, 32, 3, 3)
    model = parse(graph, w=w, x_zero=first(5), w_zero=second(3))
    assert "ll.dot" in text_of(scheduled(model, target))
    padded = np.pad(x.astype(np.int32) - 5, [(0, 0), (1, 1), (1, 1), (0, 0)])
    windows = np.lib.stride_tricks.sliding_window_view(padded, (3, 3), (1, 2))
    expected = np.einsum("nhwcij,fcij->nfhw", windows, w.astype(np.int32) - 3)
    [(y,)] = run(model, target, {"x": x})
    np.testing.assert_array_equal(y, expected, strict=True)


@pytest.mark.parametrize("rows, target", [("N", "host"), (3001, "host"), ("N", "neon")])
def test_group_of_a_perceptron_and_a_normalization(rows, target):
    graph = f"""g (float[{rows},40] x) => (float[] y, float[] h) {{
        p = MatMul(x, v)
        h = Tanh(p)
        q = MatMul(h, w)
        s = Add(q, x)
        y = LayerNormalization(s, gain)
    }}"""
    model = parse(graph, v=normal(40, 100) / 6, w=normal(100, 40), gain=normal(40))
    calls = ({"x": normal(n, 40)} for n in ((1, 11, 13, 1207) if rows == "N" else [rows]))
    check(model, *calls, target=target, reaches="<group")


@pytest.mark.parametrize("length, target", [("T", "host"), (211, "host"), ("T", "avx2")])
def test_attention(length, target):
    graph = f"""g (float[2,{length},3,24] x) => (float[] y) {{
        q = Transpose<perm = [0, 2, 1, 3]>(x)
        k = Transpose<perm = [0, 2, 3, 1]>(x)
        scores = MatMul(q, k)
        shares = Softmax(scores)
        mixed = MatMul(shares, q)
        y = Transpose<perm = [0, 2, 1, 3]>(mixed)
    }}"""
    calls = ({"x": normal(2, n, 3, 24) / 2} for n in ((1, 13, 130) if length == "T" else [length]))
    check(parse(graph), *calls, target=target, reaches="ll.attention")


def test_group_whose_indices_depend_on_the_row():
    """Only the row's own place in a block moves, not what else is computed from its number."""
    graph = """g (float[N,40] x, int64[N,40] at) => (float[] y) {
        p = MatMul(x, w)
        y = GatherElements<axis = 1>(p, at)
    }"""
    at = np.random.default_rng(0).integers(0, 50, (700, 40))
    check(parse(graph, w=normal(40, 50)), {"x": normal(700, 40), "at": at}, reaches="<group")


def test_group_that_reads_a_diagonal():
    graph = """g (float[600,8] x) => (float[] y) {
        p = MatMul(x, w)
        d = Einsum<equation = "ii->i">(p)
        column = Unsqueeze(d, axis)
        y = Mul(p, column)
    }"""
    model = parse(graph, w=normal(8, 600), axis=np.array([1]))
    check(model, {"x": normal(600, 8)}, reaches="<group")


@pytest.mark.parametrize("width", [11, "W"])
def test_layouts_through_a_concatenation(width):
    graph = f"""g (float[2,19,9,{width}] x) => (float[] y, float[] all) {{
        a = Conv(x, u)
        b = Conv<pads = [1, 1, 1, 1]>(a, v)
        c = MaxPool<kernel_shape = [3, 3], pads = [1, 1, 1, 1]>(b)
        all = Concat<axis = 1>(a, x, c, a)
        y = Conv(all, w)
    }}"""
    model = parse(graph, u=normal(20, 19, 1, 1), v=normal(7, 20, 3, 3), w=normal(33, 66, 1, 1))
    check(model, {"x": normal(2, 19, 9, 11)})
