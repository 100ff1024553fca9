"""Quantized products in every form, on each kind of dot product, against float64."""

import re
from itertools import product
from random import Random

import ml_dtypes
import numpy as np
import pytest
from compiling import scheduling_for, text_of
from guard_pages import run_fenced
from models import integers, normal, parse

import lowerline

TARGETS = ["host", "avx2", "avx512-vnni", "sse", "neon", "neon-dotprod"]
NAMES = {np.int8: "int8", np.uint8: "uint8", np.int16: "int16", np.uint16: "uint16"}
NARROW = {ml_dtypes.int4: (-8, 8), ml_dtypes.uint4: (0, 16)}


def codes(random, dtype, *shape):
    """With runs of the least and the greatest, whose products would saturate."""
    low, end = NARROW.get(dtype) or (np.iinfo(dtype).min, np.iinfo(dtype).max + 1)
    numbers = np.random.default_rng(random.getrandbits(32)).integers(low, end, shape)
    if numbers.size > 64:
        numbers.flat[:32], numbers.flat[-32:] = low, end - 1
    return np.asarray(numbers).astype(dtype)


def schedules(model, cpu):
    return text_of(lowerline.lower(lowerline.import_model(model), "kernels", cpu=cpu))


def weight_bytes(model, cpu):
    ops = lowerline.lower(lowerline.import_model(model), "vector", cpu=cpu).walk()
    return sum(op.value.data.nbytes for op in ops if op.name == "ll.constant")


def run(model, cpu, feeds):
    with scheduling_for(cpu):
        return run_fenced(lowerline.InferenceSession(model), feeds)[0]


def convolved(x, w, stride, pad, group):
    x = np.pad(x, [(0, 0), (0, 0), (pad, pad), (pad, pad)])
    windows = np.lib.stride_tricks.sliding_window_view(x, w.shape[2:], (2, 3))
    windows = windows[:, :, ::stride, ::stride]
    windows = windows.reshape(len(x), group, -1, *windows.shape[2:])
    y = np.einsum("ngchwij,gfcij->ngfhw", windows, w.reshape(group, -1, *w.shape[1:]))
    return y.reshape(len(x), -1, *y.shape[3:])


def assert_sums(y, product, x, w):
    """Only the scales round: an error in one code of one term would show."""
    assert (abs(y - product(x, w)) <= 1e-6 * product(abs(x), abs(w))).all()


def seeds(request, few):
    return range(20 * few if request.config.getoption("--full") else few)


@pytest.mark.parametrize("cpu", TARGETS)
def test_random_products(cpu, request):
    for seed in seeds(request, 8):
        random = Random(f"{cpu}{seed}")
        data = random.choice([np.int8, np.uint8, np.uint8, np.int16])
        weights = random.choice([np.int8, np.uint8, *NARROW])
        rows, depth = random.choice([1, 5, 23]), random.choice([3, 32, 70, 128])
        columns, block = random.choice([3, 16, 53]), random.choice([0, 0, 16, 32, 64])
        shape = [-(-depth // block), columns] if block else random.choice([[], [columns]])
        x, q = codes(random, data, rows, depth), codes(random, weights, depth, columns)
        given = {"q": q, "s": np.float32(0.3), "t": normal(*shape)}
        given["z"] = codes(random, data) if random.random() < 0.7 else data(0)
        given["u"] = codes(random, weights, *shape) if seed % 2 else np.full(shape, 3, weights)
        inputs, feeds = f"{NAMES[data]}[{random.choice([rows, 'n'])}, {depth}] x", {"x": x}
        if random.random() < 0.3:
            inputs, feeds["z"] = f"{inputs}, {NAMES[data]} z", np.asarray(given.pop("z"))
        graph = f"""g ({inputs}) => (y) {{
            a = DequantizeLinear(x, s, z)
            b = DequantizeLinear<axis = {int(not block)}, block_size = {block}>(q, t, u)
            y = MatMul(a, b) }}"""
        y = run(parse(graph, 23, **given), cpu, feeds)
        scale, zero = (given[k].astype(float) for k in "tu")
        if block:
            scale, zero = (np.repeat(v, block, 0)[:depth] for v in (scale, zero))
        steps = x.astype(float) - float((given | feeds)["z"])
        assert_sums(y, np.matmul, steps * float(given["s"]), (q.astype(float) - zero) * scale)


@pytest.mark.parametrize("cpu", TARGETS)
def test_random_convolutions(cpu, request):
    for seed in seeds(request, 6):
        random = Random(f"{cpu}{seed}")
        data = random.choice([np.int8, np.uint8, np.int8, np.uint8, np.int16])
        weights = random.choice([np.int8, np.uint8])
        depth, group = random.choice([(1, 1), (3, 1), (18, 1), (32, 1), (1, 21), (1, 32), (6, 2)])
        filters = group * random.choice([1, 2] if depth == 1 < group else [4, 19])
        size, stride, pad = random.choice([1, 3]), random.choice([1, 2]), random.choice([0, 1])
        x = codes(random, data, 2, 7, 9, depth * group)
        q, t = codes(random, weights, filters, depth, size, size), normal(filters)
        u = codes(random, weights, filters) if seed % 2 else np.full(filters, 0, weights)
        z = codes(random, data) if random.random() < 0.7 else data(0)
        order = random.choice([[0, 3, 1, 2], [0, 1, 2, 3]])
        given = x if order[1] == 3 else x.transpose(0, 3, 1, 2).copy()
        settings = f"pads = {[pad] * 4}, strides = {[stride] * 2}, group = {group}"
        is_integer = random.random() < 0.3 and data != np.int16
        sizes = ["n", *given.shape[1:]]
        if seed % 3 == 0:
            sizes[2] = "m"
        ending = (
            f"y = ConvInteger<{settings}>(planes, q, z, u)"
            if is_integer
            else f"""a = DequantizeLinear(planes, s, z) b = DequantizeLinear<axis = 0>(q, t, u)
                y = Conv<{settings}>(a, b)"""
        )
        graph = f"""g ({NAMES[data]}[{", ".join(map(str, sizes))}] x) => (y) {{
            planes = Transpose<perm = {order}>(x) {ending} }}"""
        y = run(parse(graph, 23, q=q, s=np.float32(0.25), t=t, u=u, z=z), cpu, {"x": given})
        steps = x.transpose(0, 3, 1, 2).astype(float) - float(z)
        w = q.astype(float) - u.reshape(-1, 1, 1, 1)
        if is_integer:
            np.testing.assert_array_equal(y, convolved(steps, w, stride, pad, group))
        else:
            w *= t.reshape(-1, 1, 1, 1)
            assert_sums(y, lambda *xw: convolved(*xw, stride, pad, group), steps / 4, w)


@pytest.mark.parametrize(
    "data, weights, shape, kernel, outputs",
    [
        (np.uint8, np.int8, (2, 32, 21, 18), (3, 3), "[4, 4]"),
        (np.int8, np.uint8, (1, 33, 30, 31), (3, 3), "[4, 4]"),
        (np.uint8, np.int8, (1, 64, 130, 66), (3, 3), "[4, 4]"),
        (np.uint8, np.int8, (1, 512, 6, 6), (3, 3), "[2, 2]"),
        (np.int8, np.int8, (1, 96, 40, 9), (3, 1), "[4]"),
    ],
)
def test_winograd_convolutions_of_bytes_are_exact(data, weights, shape, kernel, outputs):
    random, name = Random(0), NAMES[data]
    graph = f"""g ({name}{list(shape)} x) => (y) {{
        y = ConvInteger<pads = [1, 1, 1, 1]>(x, q, z, u) }}"""
    x, q = codes(random, data, *shape), codes(random, weights, 64, shape[1], *kernel)
    x[:, :, :6, :6] = np.where(np.indices((6, 6)).sum(0) % 2, x.min(), x.max())
    z, u = x.min(), codes(random, weights, 64)
    model = parse(graph, q=q, z=z, u=u)
    assert f"outputs = {outputs}" in schedules(model, "avx2")
    expected = convolved(x - float(z), q - u.astype(float).reshape(-1, 1, 1, 1), 1, 1, 1)
    np.testing.assert_array_equal(run(model, "avx2", {"x": x}), expected)


@pytest.mark.parametrize("cpu", ["avx2", "sse4"])
@pytest.mark.parametrize("share", [0, 0.005, 0.5])
@pytest.mark.parametrize("data, group", [(np.uint8, 1), (np.int8, 2)])
def test_pairs_of_products_never_saturate(data, group, share, cpu):
    """Sums of two weights up to 128 fit. Of any larger one, a part is multiplied apart."""
    graph = f"""g ({NAMES[data]}[n, 9, 8, {22 * group}] x) => (y) {{
        planes = Transpose<perm = [0, 3, 1, 2]>(x)
        y = ConvInteger<pads = [1, 1, 1, 1], strides = [2, 2], group = {group}>(planes, q, z) }}"""
    q, x = integers(np.int8, 38, 22, 3, 3) // 2, codes(Random(0), data, 3, 9, 8, 22 * group)
    q[0], q[1], x[0] = 64, -64, x.max()
    large = np.random.default_rng(0).random(q.shape) < share
    q[large] = np.where(q[large] < 0, -128, 127)
    q[2, :2, 0, 0], q[-1, -2:, -1, -1] = (64, 64 + (share > 0)), -64 - (share > 0) * 64
    model = parse(graph, q=q, z=data(5))
    assert ("paired = 1" in schedules(model, cpu)) == (share < 0.5)
    expected = convolved(x.transpose(0, 3, 1, 2) - 5.0, q.astype(float), 2, 1, group)
    np.testing.assert_array_equal(run(model, cpu, {"x": x}), expected)


def test_sums_too_large_for_winograd_are_direct():
    graph = "g (uint8[1, 128, 20, 20] x) => (y) { y = ConvInteger(x, q) }"
    for weight, is_tiled in ((114, True), (115, False)):
        model = parse(graph, q=np.full((64, 128, 3, 3), weight, np.int8))
        assert ("winograd" in schedules(model, "avx2")) == is_tiled
        y = run(model, "avx2", {"x": np.full((1, 128, 20, 20), 255, np.uint8)})
        assert (y == 255 * weight * 128 * 9).all()


def test_depthwise_weights_are_widened_once_and_at_compile_time():
    w = integers(np.int8, 64, 1, 7, 7)
    graph = """g (uint8[1, 64, 9, 9] x) => (y) {
        a = DequantizeLinear(x, s) b = DequantizeLinear(w, s) y = Conv<group = 64>(a, b) }"""
    assert weight_bytes(parse(graph, w=w, s=np.float32(0.3)), "avx2") == 4 * w.size


def test_halves_are_read_in_place_with_their_padding():
    graph = """g (int16[1, 7, 9, 18] x) => (y) { planes = Transpose<perm = [0, 3, 1, 2]>(x)
        a = DequantizeLinear(planes, s) b = DequantizeLinear(q, s)
        y = Conv<pads = [1, 1, 1, 1]>(a, b) }"""
    x, q = integers(np.int16, 1, 7, 9, 18), integers(np.int8, 20, 18, 3, 3)
    model = parse(graph, q=q, s=np.float32(1))
    assert "dot = hh" in schedules(model, "avx2")
    planes = x.transpose(0, 3, 1, 2).astype(float)
    assert_sums(run(model, "avx2", {"x": x}), lambda *xw: convolved(*xw, 1, 1, 1), planes, q * 1.0)


def test_a_sum_that_would_overflow_an_int32_stays_in_floats():
    graph = """g (uint8[3, 70000] x) => (y) {
        a = DequantizeLinear(x, s) b = DequantizeLinear(q, s) y = MatMul(a, b) }"""
    model = parse(graph, q=np.full((70000, 8), -128, np.int8), s=np.float32(1))
    assert "dot =" not in schedules(model, "avx2")
    y = run(model, "host", {"x": np.full((3, 70000), 255, np.uint8)})
    np.testing.assert_allclose(y, np.full((3, 8), -128 * 255 * 70000), 1e-5)


@pytest.mark.parametrize("cpu", ["host", "avx512-vnni", "neon-dotprod"])
@pytest.mark.parametrize("rows", [1, 3000])
def test_activations_stay_bytes_from_layer_to_layer(cpu, rows):
    """With many rows the layers form a group, which copies and sums the rows that it makes."""
    graph = f"""g (uint8[{rows}, 64] x) => (y) {{
        w = DequantizeLinear(q, t, u) a = DequantizeLinear(x, s, z) p = MatMul(a, w) r = Relu(p)
        c = QuantizeLinear(r, one, z) b = DequantizeLinear(c, one, z) y = MatMul(b, w) }}"""
    x, q = integers(np.uint8, rows, 64), integers(np.uint8, 64, 64)
    numbers = {"s": np.float32(1 / 32), "t": np.float32(1 / 64), "one": np.float32(1)}
    model = parse(graph, q=q, u=np.uint8(120), z=np.uint8(7), **numbers)
    text = schedules(model, cpu)
    assert text.count("dot = ") == 2 and len(re.findall(r"memref.alloc.*xf32>", text)) == 1
    w = (q - 120.0) / 64
    hidden = np.clip(np.rint((x - 7.0) / 32 @ w), 0, 248)
    np.testing.assert_array_equal(run(model, cpu, {"x": x}), hidden @ w)


def blockwise(rows, depth, bits, block, zeros, level=4):
    """A MatMulNBits model, and its weights."""
    blocks, each = -(-depth // block), 8 // bits

    def packed(fields):
        fields = np.pad(fields, [(0, 0), (0, -fields.shape[1] % each)]).reshape(37, -1, each)
        return (fields << np.arange(each) * bits).sum(-1).astype(np.uint8)

    q, z = (integers(np.uint8, 37, n) >> 8 - bits for n in (blocks * block, blocks))
    q[0], z[0], q[1], z[1] = 2**bits - 1, 0, 0, 2**bits - 1
    scales = normal(37, blocks)
    graph = f"""g (float[{rows}, {depth}] x) => (y) {{ y = com.microsoft.MatMulNBits
        <K = {depth}, N = 37, bits = {bits}, block_size = {block}, accuracy_level = {level}>
        (x, q, s{", z" * zeros}) }}"""
    model = parse(graph, q=packed(q).reshape(37, blocks, -1), s=scales, z=packed(z))
    zero = z.astype(float).repeat(block, 1) if zeros else 2.0 ** (bits - 1)
    return model, ((q - zero) * scales.repeat(block, 1))[:, :depth].T


@pytest.mark.parametrize("cpu", ["host", "avx512-vnni", "sse", "neon-dotprod"])
def test_blocks_of_weights_with_rows_that_are_rounded_to_bytes(cpu, request):
    cases = [*product([1, "n"], [96, 136], [2, 4, 8], [16, 32, 128], [False, True])]
    for case in Random(cpu).sample(cases, min(len(cases), len(seeds(request, 4)))):
        (model, w), (rows, depth, _, block, _) = blockwise(*case), case
        assert "dot = " in schedules(model, cpu)
        x = integers(np.int8, 1 if rows == 1 else 11, depth).clip(-127).astype(np.float32)
        x[:, ::block], x[0] = 127, -127  # so that rounding changes nothing
        x *= 2.0 ** (np.arange(depth) // block)
        assert_sums(run(model, cpu, {"x": x}), np.matmul, x.astype(float), w)


@pytest.mark.parametrize("cpu", ["host", "avx512"])
@pytest.mark.parametrize(
    "bits, depth, block", [(2, 256, 16), (4, 300, 32), (4, 1664, 128), (8, 512, 32)]
)
def test_narrow_weights_beside_floats_stay_narrow(bits, depth, block, cpu):
    model, w = blockwise("n", depth, bits, block, bits < 8, level=0)
    assert ", stage" in schedules(model, cpu)
    assert weight_bytes(model, cpu) < 64 * depth * (bits / 8 + 6 / block) + 100
    session = lowerline.InferenceSession(model)
    for x in (normal(rows, depth) for rows in (1, 5, 200)):
        with scheduling_for(cpu):
            assert_sums(run_fenced(session, {"x": x})[0], np.matmul, x.astype(float), w)


@pytest.mark.parametrize("dtype", [*NARROW, np.int8, ml_dtypes.float8_e4m3fn])
@pytest.mark.parametrize("rows", [3, 40])
def test_dequantized_weights_beside_floats_stay_narrow(dtype, rows):
    graph = f"""g (float[{rows}, 256] x) => (y) {{
        w = DequantizeLinear<axis = 0, block_size = 64>(q, t) y = MatMul(x, w) }}"""
    q, t, x = (integers(np.int8, 256, 48) % 8).astype(dtype), normal(4, 48), normal(rows, 256)
    model = parse(graph, 23, q=q, t=t)
    assert weight_bytes(model, "avx2") <= q.size / (1 + (dtype in NARROW)) + t.nbytes
    w = q.astype(float) * t.repeat(64, 0)
    assert_sums(run(model, "avx2", {"x": x}), np.matmul, x.astype(float), w)


@pytest.mark.parametrize("backend", ["native", "interp"])
def test_only_level_4_rounds_the_rows_and_it_passes_on_what_is_not_finite(backend):
    x = normal(5, 64)
    x[1, 3], x[2, 40], x[3] = np.nan, np.inf, 0
    for level in (3, 4):
        model, w = blockwise(5, 64, 4, 32, True, level)
        (y,) = lowerline.InferenceSession(model, backend=backend).run(None, {"x": x})
        assert np.isnan(y[1]).all() and not np.isfinite(y[2]).any() and not y[3].any()
        error = abs(y[::4] - x[::4] @ w).max() / abs(y[::4]).max()
        assert 1e-4 < error < 2e-2 if level == 4 else error < 1e-6


@pytest.mark.parametrize(("stride", "group"), [(2, 1), (1, 1), (1, 64)])
def test_a_sum_that_is_quantized_again_takes_no_division(stride, group):
    graph = f"""g (uint8[1, 64, 14, 14] x) => (y) <float step = {{0.37}}, uint8 zero = {{99}}> {{
        data = DequantizeLinear(x, step, zero)
        weights = DequantizeLinear<axis = 0>(w, scales)
        sums = Conv<strides = [{stride}, {stride}], pads = [1, 1, 1, 1], group = {group}>(
            data, weights, bias)
        y = QuantizeLinear(sums, step, zero)
    }}"""
    random = Random(group)
    x, w = codes(random, np.uint8, 1, 64, 14, 14), codes(random, np.int8, 64, 64 // group, 3, 3)
    scales, bias = np.float32(abs(normal(64)) * group**0.5 / 3000), 9 * normal(64)
    model = parse(graph, w=w, scales=scales, bias=bias)
    assert "divf" not in text_of(
        lowerline.lower(lowerline.import_model(model), "vector", cpu="avx2")
    )
    sums = convolved(x - 99.0, w.astype(float), stride, 1, group)
    exact = sums * scales[:, None, None] + bias[:, None, None] / np.float32(0.37) + 99
    assert abs(run(model, "avx2", {"x": x}) - exact.clip(0, 255)).max() < 0.5001
