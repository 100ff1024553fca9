"""Blocks of keys, skipping and decoding give what the separate ops give, on all data."""

from functools import cache

import numpy as np
import pytest
from compiling import kernel_ops, scheduling_for
from guard_pages import run_fenced
from models import assert_close, assert_matches_onnxruntime, normal, parse

import lowerline
from lowerline.dialects.schedule import schedule_of

LOWEST = np.finfo(np.float32).min
SCORES = "kt = Transpose<perm = [0, 1, 3, 2]>(k) dot = MatMul(q, kt) s = Div(dot, three)"
FORMS = {
    "added": f"{SCORES} m = Add(s, bias) p = Softmax(m) y = MatMul(p, v)",
    "selected": f"""{SCORES} m = Where(keep, s, never) p = Softmax(m) nan = IsNaN(p)
        safe = Where(nan, zero, p) y = MatMul(safe, v)""",
    "guarded": f"""{SCORES} m = Add(s, bias) p = Softmax(m) hidden = Equal(m, never)
        blind = ReduceMin(hidden, last) safe = Where(blind, zero, p) y = MatMul(safe, v)""",
    "squared": f"""{SCORES} m = Add(s, bias) p = Softmax(m) square = Mul(p, p)
        y = MatMul(square, v)""",
    "window": """y = Attention<is_causal = 1, left_window_size = 70, softcap = 9.0>
        (q, k, v, "", "", "", lengths)""",
}
SIZES = [(1, 1), (2, 401), (5, 47), (35, 210), (150, 401)]


@cache
def sessions(form):
    heads = 1 if form == "window" else 2
    inputs = {
        "q": "float[1, 2, Q, 12]",
        "k": f"float[1, {heads}, K, 12]",
        "v": f"float[1, {heads}, K, 13]",
        "bias": "float[1, 1, Q, K]",
        "keep": "bool[1, 1, Q, K]",
        "lengths": "int64[1]",
    }
    declared = ", ".join(f"{x} {name}" for name, x in inputs.items())
    numbers = {"three": np.float32(3), "never": np.float32(-np.inf), "zero": np.float32(0)}
    model = parse(f"g ({declared}) => (y) {{ {FORMS[form]} }}", 25, last=np.array([-1]), **numbers)
    (op,) = (op for op in kernel_ops(model) if op.name == "ll.attention")
    schedule = schedule_of(op)
    assert schedule.skip and schedule.decode and bool(schedule.keys) == (form != "squared")
    reference = lowerline.InferenceSession(model, backend="interp", optimize=False)
    return lowerline.InferenceSession(model), reference, heads


def masks(queries, keys):
    i, j = np.ogrid[keys - queries : keys, :keys]
    yield j <= i
    yield (j <= i) & (j > i - 30)
    yield (j >= keys // 2) & (i >= 0)
    yield (j <= i) & (i % 7 != 3)  # some rows see nothing
    yield i // 50 == j // 50


def check(form, queries, keys, keep, hidden=-np.inf, change=lambda feeds: None):
    native, reference, heads = sessions(form)
    feeds = {
        "q": normal(1, 2, queries, 12),
        "k": normal(1, heads, keys, 12, seed=1),
        "v": normal(1, heads, keys, 13),
        "bias": np.where(keep, 0, hidden).astype(np.float32)[None, None],
        "keep": keep[None, None],
        "lengths": np.array([keys - keys // 5]),
    }
    change(feeds)
    assert_close(run_fenced(native, feeds), reference.run(None, feeds), 2e-5)


@pytest.mark.parametrize("form", FORMS)
def test_masks(form):
    for queries, keys in [*SIZES, (0, 9), (9, 0), (2, 0)]:
        for keep in masks(queries, keys):
            for hidden in (-np.inf, LOWEST) if form in ("added", "guarded", "squared") else [0]:
                check(form, queries, keys, keep, hidden)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("name", "qkv")
def test_numbers_that_outlast_a_mask(form, name):
    for queries, keys in (SIZES[1], SIZES[-1]):
        for number in (np.nan, np.inf, -np.inf):
            for place in (0, -1):

                def change(feeds):
                    feeds[name][0, 0, place, 5] = number

                check(form, queries, keys, [*masks(queries, keys)][1], LOWEST, change)


def test_a_score_that_outweighs_a_finite_mask():
    def change(feeds):
        feeds["k"][0, :, -1] = 1e5 * np.sign(feeds["q"][0, :, 0])

    for each in (change, lambda _: None):
        check("added", 37, 210, np.tri(37, 210, dtype=bool), -1e4, each)


def test_rows_whose_scores_are_all_as_low_as_the_mask():
    def change(feeds):
        feeds["q"][:] = 0
        feeds["bias"][..., :100] = -2999

    check("added", 37, 210, np.tri(37, 210, dtype=bool), -3000, change)


@pytest.mark.parametrize("queries", [1, 20])
def test_the_largest_values_do_not_overflow(queries):
    def change(feeds):
        feeds["v"][:] = 3e38

    check("added", queries, 401, np.ones((queries, 401), bool), change=change)


@pytest.mark.parametrize("form", ["added", "squared"])
@pytest.mark.parametrize("queries", [1, 5])
def test_long_rows_do_not_drift(form, queries):
    keys = 100_000
    feeds = {
        "q": np.zeros((1, 2, queries, 12), np.float32),
        "k": np.zeros((1, 2, keys, 12), np.float32),
        "v": np.full((1, 2, keys, 13), 0.7, np.float32),
        "bias": np.resize(np.float32([0, -0.3]), (1, 1, queries, keys)),
        "keep": np.ones((1, 1, queries, keys), bool),
        "lengths": np.array([0]),
    }
    weights = np.exp(feeds["bias"][0, 0, 0].astype(np.float64))
    expected = 0.7 * ((weights / weights.sum()) ** (2 if form == "squared" else 1)).sum()
    np.testing.assert_allclose(sessions(form)[0].run(None, feeds)[0], expected, rtol=1e-5)


@pytest.mark.parametrize(
    "target, type", [("avx512", "float"), ("sse", "double"), ("neon", "float16")]
)
def test_other_targets_and_types(target, type):
    graph = f"""g ({type}[1, 6, Q, D] q, {type}[1, 2, K, D] k) => (y) {{
        y = Attention<is_causal = 1>(q, k, k) }}"""
    model, dtype = parse(graph, 23), np.dtype({"float": "float32"}.get(type, type))
    native, reference = (lowerline.InferenceSession(model, backend=x) for x in ("native", "interp"))
    for queries, keys, width in ((1, 130, 7), (67, 300, 20), (9, 9, 1)):
        feeds = {"q": normal(1, 6, queries, width), "k": normal(1, 2, keys, width)}
        feeds = {name: x.astype(dtype) for name, x in feeds.items()}
        with scheduling_for(target):
            results = run_fenced(native, feeds)
        assert_close(results, reference.run(None, feeds), 20 * np.finfo(dtype).eps)


@pytest.mark.parametrize("op", ["Softmax", "LogSoftmax"])
def test_a_softmax_in_a_group_reaches_the_subnormals(op):
    model = parse(f"g (float[n, 300] x) => (y) {{ y = {op}(x) }}")
    x = np.tile(np.linspace(-120, 0, 300, dtype=np.float32), (5, 1))
    x[1, 0], x[2, 0], x[3, 0], x[4] = np.nan, np.inf, -np.inf, -np.inf
    native, reference = (
        lowerline.InferenceSession(model, backend=each) for each in ("native", "interp")
    )
    results = (session.run(None, {"x": x})[0] for session in (native, reference))
    np.testing.assert_allclose(*results, rtol=1e-6, atol=3e-45)


def test_only_a_term_of_a_maximum_is_taken_to_be_below_it():
    graph = """g (float[n, 40] x, float[n, 40] z) => (y) {
        m = ReduceMax(x, last) d = Sub(z, m) y = Exp(d) }"""
    model, feeds = parse(graph, last=np.array([1])), {"x": normal(9, 40), "z": normal(9, 40) + 80}
    assert_matches_onnxruntime("native", model, feeds)


@pytest.mark.parametrize("queries", [1, 3, 20])
@pytest.mark.parametrize("keys", [2, 3, 8, 9, 16])
def test_normalized_weights_of_keys_that_fit_one_vector(queries, keys):
    graph = f"""g (float[2, {queries}, 4] q, float[2, 4, {keys}] k, float[2, {keys}, 4] v) => (y) {{
        scores = MatMul(q, k)  p = Softmax(scores)  weights = Mul(p, half)  y = MatMul(weights, v)
    }}"""
    feeds = {"q": normal(2, queries, 4), "k": normal(2, 4, keys), "v": normal(2, keys, 4)}
    assert_matches_onnxruntime("native", parse(graph, half=np.array(0.5, np.float32)), feeds)
