"""`precision="fast"`: how accurate it is, and what still holds."""

import pickle

import numpy as np
import onnx
import pytest
from compiling import scheduling_for, text_of
from guard_pages import run_fenced
from models import normal, parse

import lowerline

PRODUCT = "g (float[n, {}] x) => (y) {{ y = MatMul(x, w) }}"
CONVOLUTION = """g (float[1, 20, 21, 64] x) => (y) {{
    planes = Transpose<perm = [0, 3, 1, 2]>(x)
    y = Conv<pads = [1, 1, 1, 1], strides = {}>(planes, w) }}"""


def kernels(model, cpu="avx2", precision="fast"):
    module = lowerline.import_model(model)
    return text_of(lowerline.lower(module, "kernels", cpu=cpu, precision=precision))


def run(model, feeds, precision="fast", cpu="avx2"):
    with scheduling_for(cpu):
        return run_fenced(lowerline.InferenceSession(model, precision=precision), feeds)[0]


def assert_rounded(y, x, w):
    """The bound that the docs give."""
    x, w = x.astype(float), w.astype(float)
    norms = np.linalg.norm(x, axis=-1)[:, None] * np.linalg.norm(w, axis=0)
    assert (abs(y - x @ w) <= norms * np.sqrt(len(w)) / 30_000).all()


@pytest.mark.parametrize("cpu", ["avx2", "avx512-vnni"])
@pytest.mark.parametrize("depth", [97, 3000])
def test_no_sum_overflows_and_each_row_has_its_own_step(depth, cpu):
    x, w = normal(12, depth), normal(depth, 101)
    x[0], w[:, 0], w[:, 1] = 1, 1, -1  # the largest sums that there can be
    x[1], x[2], w[:, 2] = w[:, 3], 0, 0
    x[3, 1:], w[1:, 4] = 0, 0
    x[4:10] *= np.float32([1e-30, 1e-20, 1e-14, 1e14, 1e20, 1e30])[:, None]
    w[:, 5] *= 1e-5
    model = parse(PRODUCT.format(depth), w=w)
    assert "dot = hh" in kernels(model, cpu)
    y = run(model, {"x": x}, cpu=cpu)
    assert_rounded(y, x, w)
    assert 1e-6 < abs(y[10] - x[10] @ w).max() / abs(y[10]).max() < 1e-3


def test_nan_and_infinities_reach_their_own_results():
    x, w = normal(9, 128), normal(128, 96)
    w += np.sign(w) / 8
    x[1, 5], x[2, 7], x[3, 9], w[11, 13] = np.nan, np.inf, -np.inf, np.nan
    y = run(parse(PRODUCT.format(128), w=w), {"x": x})
    with np.errstate(invalid="ignore"):
        expected = x @ w
    odd = ~np.isfinite(expected)
    np.testing.assert_array_equal(y[odd], expected[odd])
    np.testing.assert_allclose(y[~odd], expected[~odd], atol=0.02)


@pytest.mark.parametrize("strides, reaches", [([2, 2], "dot = hh"), ([1, 1], "round,")])
def test_an_odd_pixel_spoils_no_other_window(strides, reaches):
    model, x = parse(CONVOLUTION.format(strides), w=normal(64, 64, 3, 3)), normal(1, 20, 21, 64)
    x[0, 3, 4, 5], x[0, 12, 13], x[0, 16:, :5] = np.nan, 1e9, 0
    assert reaches in kernels(model)
    y, expected = (run(model, {"x": x}, precision) for precision in ("fast", "full"))
    np.testing.assert_array_equal(np.isnan(y), np.isnan(expected))
    error, size = abs(y - expected).max(1), abs(expected).max(1)
    assert (error <= 5e-3 * size)[np.isfinite(size)].all() and np.nanmax(error / (size + 1)) > 1e-5


def test_two_operands_that_are_computed():
    model = parse("g (float[90, 70] x, float[70, 80] w) => (y) { y = MatMul(x, w) }")
    assert "dot = hh" in kernels(model)
    x, w = normal(90, 70), normal(70, 80)
    assert_rounded(run(model, {"x": x, "w": w}), x, w)


def test_products_of_one_input_share_its_codes():
    graph = "g (float[n, 128] x) => (y, z) { y = MatMul(x, v) z = MatMul(x, w) }"
    text = kernels(parse(graph, v=normal(128, 96), w=normal(128, 80)))
    assert text.count("dot = hh") == 2 and text.count("math.roundeven") == 1


def test_nothing_is_rounded_by_default_or_where_it_would_not_pay():
    model = parse(PRODUCT.format(128), w=normal(128, 96))
    assert "i16" not in kernels(model, precision="full") + kernels(model, "neon")
    assert "i16" not in kernels(parse(PRODUCT.format(128), w=normal(128, 8)))


def test_the_cache_and_a_pickle_keep_the_precision(tmp_path):
    onnx.save(parse(PRODUCT.format(128), w=normal(128, 96)), path := tmp_path / "m.onnx")
    feeds, results = {"x": normal(5, 128)}, []
    for precision in ("fast", "full", "fast"):
        session = lowerline.InferenceSession(path, precision=precision, cache=tmp_path / "cache")
        results += pickle.loads(pickle.dumps(session)).run(None, feeds)
    assert (results[0] == results[2]).all()
    assert (results[0] != results[1]).any() == ("dot = hh" in kernels(path, "host"))


def test_an_unknown_precision():
    with pytest.raises(lowerline.InputError, match='no precision "half"; choose full or fast'):
        lowerline.InferenceSession(parse(PRODUCT.format(2), w=normal(2, 2)), precision="half")
