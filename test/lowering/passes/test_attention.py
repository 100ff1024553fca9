"""Attention is one op, however it is spelt."""

import re

import numpy as np
import pytest
from compiling import kernel_ops
from models import assert_close, normal, onnxruntime_results, parse

import lowerline

KEYS = 10
SHAPES = {
    "q": "1, 4, Q, 8",
    "k": "1, 4, K, 8",
    "v": "1, 4, K, 8",
    "grouped_k": "1, 2, K, 8",
    "grouped_v": "1, 2, K, 8",
    "own_k": "1, 4, Q, 8",
    "own_v": "1, 4, Q, 8",
    "past_k": "1, 4, P, 8",
    "past_v": "1, 4, P, 8",
    "bias": "1, 1, Q, K",
    "keep": "1, 1, Q, K",
    "flat_q": "1, Q, 32",
    "flat_k": "1, K, 32",
    "flat_v": "1, K, 32",
    "new_k": "1, Q, 16",
    "new_v": "1, Q, 16",
    "cache_k": "1, 2, P, 8",
    "cache_v": "1, 2, P, 8",
}
SIZES = {"static": (6, False), "dynamic": (6, True), "one query": (1, False)}

TRANSPOSED = "kt = Transpose<perm = [0, 1, 3, 2]>(k)"
SCORES = f"{TRANSPOSED} dot = MatMul(q, kt) s = Mul(dot, scale)"
SOFTMAX = "p = Softmax(s) y = MatMul(p, v)"
MASKED = "p = Softmax(m) y = MatMul(p, v)"
FORMS = {
    "plain": f"{SCORES} {SOFTMAX}",
    "unscaled": f"{TRANSPOSED} s = MatMul(q, kt) {SOFTMAX}",
    "divided": f"{TRANSPOSED} dot = MatMul(q, kt) s = Div(dot, scale) {SOFTMAX}",
    "scaled first": f"{TRANSPOSED} a = Mul(q, scale) b = Div(kt, scale) s = MatMul(a, b) {SOFTMAX}",
    "added mask": f"{SCORES} m = Add(s, bias) {MASKED}",
    "boolean mask": f"{SCORES} m = Where(keep, s, never) {MASKED}",
    "causal": f"""{SCORES} shape = Shape<start = 2>(s) all = Expand(yes, shape)
        lower = Trilu<upper = 0>(all) m = Where(lower, s, never) {MASKED}""",
    "spelt softmax": f"""{SCORES} top = ReduceMax(s, last) d = Sub(s, top) e = Exp(d)
        total = ReduceSum(e, last) p = Div(e, total) y = MatMul(p, v)""",
    "safe softmax": f"""{SCORES} m = Where(keep, s, never) p = Softmax(m) nan = IsNaN(p)
        safe = Where(nan, zero, p) y = MatMul(safe, v)""",
    "PyTorch's softmax": f"""{SCORES} m = Where(keep, s, never) p = Softmax(m)
        wide = Cast<to = 11>(m) least = Cast<to = 11>(never) hidden = Equal(wide, least)
        blind = ReduceMin(hidden, last) safe = Where(blind, zero, p) y = MatMul(safe, v)""",
    "einsum": """s = Einsum<equation = "bhqd,bhkd->bhqk">(q, k) p = Softmax(s)
        y = Einsum<equation = "bhqk,bhkd->bhqd">(p, v)""",
    "op": "y = Attention(q, k, v)",
    "op, causal": "y = Attention<is_causal = 1>(q, k, v)",
    "op, added mask": "y = Attention(q, k, v, bias)",
    "op, boolean mask": "y = Attention(q, k, v, keep)",
    "op, softcap": "y = Attention<softcap = 2.0>(q, k, v)",
    "op, past": 'y, all_k, all_v = Attention<is_causal = 1>(q, own_k, own_v, "", past_k, past_v)',
    "op, grouped": "y = Attention(q, grouped_k, grouped_v)",
    "op, flat": "y = Attention<q_num_heads = 4, kv_num_heads = 4>(flat_q, flat_k, flat_v)",
    "MultiHeadAttention": """y = com.microsoft.MultiHeadAttention<num_heads = 4>
        (flat_q, flat_k, flat_v, "", "", bias)""",
    "Attention": """y = com.microsoft.Attention<num_heads = 4, unidirectional = 1>
        (flat_q, weights, offsets)""",
    "GroupQueryAttention": """y, all_k, all_v = com.microsoft.GroupQueryAttention
        <num_heads = 4, kv_num_heads = 2>(flat_q, new_k, new_v, cache_k, cache_v, ends, length)""",
}


def attention(nodes, sizes, outputs="y", dtype=np.float32):
    """A model with the inputs and constants that the nodes name, and its feeds."""
    queries, is_dynamic = SIZES[sizes]
    extents, words = {"Q": queries, "K": KEYS, "P": 3}, set(re.findall(r"\w+", nodes))
    inputs, feeds = [], {}
    for seed, name in enumerate(x for x in SHAPES if x in words):
        shape = [int(extents.get(size, size)) for size in SHAPES[name].split(", ")]
        x = normal(*shape, seed=seed).astype(dtype)
        feeds[name] = x > -1 if name == "keep" else x
        type = {"b": "bool", "f": "float16" if dtype == np.float16 else "float"}
        dims = f"[{SHAPES[name]}]" if is_dynamic else shape
        inputs.append(f"{type[feeds[name].dtype.kind]}{dims} {name}")
    constants = {
        "scale": dtype(0.35),
        "never": dtype(-np.inf),
        "zero": dtype(0),
        "yes": np.array(True),
        "last": np.array([-1]),
        "weights": normal(32, 96).astype(dtype) / 4,
        "offsets": normal(96).astype(dtype),
        "ends": np.array([queries + 2], np.int32),
        "length": np.int32(queries + 3),
    }
    graph = f"g ({', '.join(inputs)}) => ({outputs}) {{ {nodes} }}"
    return parse(graph, 23, **{k: x for k, x in constants.items() if k in words}), feeds


def count(model):
    return [op.name for op in kernel_ops(model)].count("ll.attention")


@pytest.mark.parametrize("sizes", SIZES)
@pytest.mark.parametrize("form", FORMS)
def test_each_form_is_one_op(form, sizes):
    has_one_key = (form, sizes) == ("Attention", "one query")  # so it reduces nothing
    assert count(attention(FORMS[form], sizes)[0]) == (not has_one_key)


@pytest.mark.parametrize("sizes", SIZES)
@pytest.mark.parametrize("form", FORMS)
def test_results(form, sizes):
    """The interpreters get the op too, by way of the kernels stage."""
    model, feeds = attention(FORMS[form], sizes)
    expected = onnxruntime_results(model, feeds)
    kernels = lowerline.lower(lowerline.import_model(model), "kernels")
    for backend in ("native", "interp", "interp-loops")[: 3 if sizes == "dynamic" else 1]:
        assert_close(
            lowerline.InferenceSession(kernels, backend=backend).run(None, feeds), expected
        )


@pytest.mark.parametrize("form", ["added mask", "spelt softmax", "safe softmax", "op, causal"])
def test_float16(form):
    model, feeds = attention(FORMS[form], "dynamic", dtype=np.float16)
    assert count(model) == 1
    results = lowerline.InferenceSession(model).run(None, feeds)
    assert_close(results, onnxruntime_results(model, feeds), 2e-3)


@pytest.mark.parametrize("needed", ["p", "s"])
def test_it_is_not_fused_if_the_weights_or_scores_are_needed(needed, backend):
    model, feeds = attention(FORMS["plain"], "dynamic", f"y, {needed}")
    assert count(model) == 0
    results = lowerline.InferenceSession(model, backend=backend).run(None, feeds)
    assert_close(results, onnxruntime_results(model, feeds))


@pytest.mark.parametrize(
    "form", ["boolean mask", "safe softmax", "PyTorch's softmax", "op, boolean mask"]
)
@pytest.mark.parametrize("queries, keys", [(0, 3), (3, 0), (1, 1), (3, 19)])
def test_empty_sizes_and_rows_that_are_all_masked(form, queries, keys):
    model, _ = attention(FORMS[form], "dynamic")
    feeds = {"q": normal(1, 4, queries, 8), "keep": normal(1, 1, queries, keys) > 0}
    feeds |= {name: normal(1, 4, keys, 8, seed=k) for k, name in enumerate("kv")}
    feeds["keep"][:, :, :1] = False
    expected = lowerline.InferenceSession(model, backend="interp", optimize=False).run(None, feeds)
    assert_close(lowerline.InferenceSession(model).run(None, feeds), expected)
