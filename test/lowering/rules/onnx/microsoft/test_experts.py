"""MoE and QMoE against ONNX Runtime, and against their definitions where it has no CPU kernel."""

import ml_dtypes
import numpy as np
import pytest
from compiling import scheduled, text_of
from contrib_ops import check, model_of, models_of, run
from models import assert_close, assert_matches_onnxruntime, integers, normal
from perturbed_onnx import assert_perturbations_are_safe

import lowerline
from lowerline.dialects import ll

EXPERTS, HIDDEN, INNER = 4, 64, 32
X, LOGITS = normal(2, 3, HIDDEN), normal(6, EXPERTS)
LOGITS[0] = 1  # a tie
GLU = {"activation_type": "swiglu", "swiglu_fusion": 1, "k": 2}
CLIPPED = {"activation_alpha": 1.7, "activation_beta": 1.0, "swiglu_limit": 2.0, **GLU}
WEIGHTS = {"constant": range(2, 20)}


def shapes(options):
    return (EXPERTS, INNER * (1 + ("swiglu_fusion" in options)), HIDDEN), (EXPERTS, HIDDEN, INNER)


def plain(**options):
    up, down = shapes(options)
    weights = [normal(*up) / 4, normal(*up[:2]), normal(*down), normal(*down[:2])]
    return "MoE", [X, LOGITS, *weights], options


def quantized(bits, block=0, zeros=False, shares=None, **options):
    inputs, points = [X, LOGITS], []
    for *outer, rows in shapes(options):
        *first, last = scales = [*outer, rows // block] if block else outer
        codes = integers(np.uint8, *outer, rows * bits // 8)
        inputs += [codes, abs(normal(*scales)) / 2 ** (bits + 1), normal(*outer)]
        points.append(integers(np.uint8, *first, -(-last * bits // 8)) if zeros else None)
    options |= {"expert_weight_bits": bits} | ({"block_size": block} if block else {})
    return "QMoE", [*inputs, None, None, None, *points, None, shares], options


def float4(kind, block, scale_type):
    inputs = [X, LOGITS]
    for experts, columns, rows in shapes(GLU):
        scales = (abs(normal(experts, columns, rows // block)) / 8).astype(scale_type)
        inputs += [integers(np.uint8, experts, rows, columns // 2), scales, None]
    options = {"quant_type": kind, "block_size": block, "weights_prepacked": 1}
    return "QMoE", [*inputs, *[None] * 7, normal(4), normal(4, seed=1)], GLU | WEIGHTS | options


CASES = {
    "relu": plain(k=1),
    "gelu": plain(activation_type="gelu", k=3, normalize_routing_weights=1),
    "silu": plain(activation_type="silu", k=4),
    "swiglu": plain(**CLIPPED, **WEIGHTS),
    "columns of 4 bits": quantized(4, **CLIPPED),
    "columns of 8 bits": quantized(8, zeros=True, **GLU),
    "blocks of 2 bits": quantized(2, 16, **GLU),
    "blocks of 4 bits": quantized(4, 16, zeros=True, **GLU, **WEIGHTS),
    "blocks of 8 bits": quantized(8, 32, **GLU, **WEIGHTS),
    "data of 8 bits": quantized(4, 32, accuracy_level=4, **GLU, **WEIGHTS),
    "given shares": quantized(4, shares=abs(normal(6, 4, seed=1)), **GLU),
    "normalized shares": quantized(4, shares=abs(LOGITS), normalize_routing_weights=1, **GLU),
}


@pytest.mark.parametrize("case", CASES)
def test_with_dynamic_sizes(case):
    check("interp", CASES[case], dynamic=True)


@pytest.mark.parametrize("case", ["swiglu", "blocks of 4 bits", "data of 8 bits"])
def test_native(case):
    check("native", CASES[case], dynamic=True)


def test_as_loops():
    check("interp-loops", CASES["blocks of 4 bits"], dynamic=False)


def test_perturbed_nodes_are_safe(request):
    assert_perturbations_are_safe(models_of(CASES), request.config)


@pytest.mark.parametrize("case", ["swiglu", "data of 8 bits"])
def test_all_experts_are_packed_once_at_compile_time(case):
    op, inputs, options = CASES[case]
    module = scheduled(model_of(op, inputs, dynamic=True, **options)[0], "avx2")
    assert "_pack" not in text_of(module)
    stored = sum(x.value.data.nbytes for x in module.walk() if isinstance(x, ll.ConstantOp))
    assert stored < 1.5 * sum(x.nbytes for x in inputs[2:] if x is not None)


@pytest.mark.parametrize(
    "case",
    [
        quantized(3, 32, weights_prepacked=0, **GLU, **WEIGHTS),
        float4("fp4", 32, ml_dtypes.float8_e8m0fnu),
        float4("nvfp4", 16, ml_dtypes.float8_e4m3fn),
    ],
)
def test_formats_whose_data_onnxruntime_rounds_to_16_bits(case):
    op, (_, _, *weights), options = case
    inputs = [X, normal(6, EXPERTS), *weights]
    if "quant_type" not in options:
        inputs = [x if x is None or x.dtype == np.uint8 else np.float16(x) for x in inputs]
    assert_matches_onnxruntime("native", *model_of(op, inputs, **options), tolerance=2**-7)


def test_float4_packed_along_rows():
    op, inputs, options = float4("fp4", 32, ml_dtypes.float8_e8m0fnu)
    expected = run(op, *inputs, **options)
    for k, (experts, columns, rows) in zip((2, 5), shapes(GLU)):
        codes = np.stack([inputs[k] & 15, inputs[k] >> 4], -1).reshape(experts, columns, rows)
        inputs[k] = (codes[:, ::2] | codes[:, 1::2] << 4).swapaxes(1, 2)
    assert_close(run(op, *inputs, **options | {"weights_prepacked": 0}), expected)


def test_no_tokens():
    op, (_, _, *weights), options = CASES["swiglu"]
    assert run(op, X[:, :0], LOGITS[:0], *weights, dynamic=True, **options)[0].shape == (2, 0, 64)


def test_gates_in_other_places():
    op, (_, _, up, bias, *down), options = plain(**CLIPPED)
    expected = run(op, X, LOGITS, up, bias, *down, **options)
    gate, linear = ([up[:, k::2], bias[:, k::2]] for k in (0, 1))
    halves = [np.concatenate(pair, 1) for pair in zip(gate, linear)]
    assert_close(run(op, X, LOGITS, *halves, *down, **options | {"swiglu_fusion": 2}), expected)
    apart = options | {"swiglu_fusion": 0}
    assert_close(run(op, X, LOGITS, *gate, *down, *linear, **apart), expected)


def test_the_sparse_mixer_shares_only_among_close_experts():
    logits, bias = np.float32([[1, 2, 1.99, 0], [3, 1, 2, 0]]), np.eye(4, dtype=np.float32)
    nothing = np.zeros((4, 4, 4), np.float32)
    (y,) = run("MoE", logits, logits, nothing, None, nothing, bias, k=2, use_sparse_mixer=1)
    assert_close([y], [np.float32([[0, 1 / (1 + np.exp(-0.01)), 1, 0], [1, 0, 1, 0]])])


def test_float8_weights():
    codes = [normal(*shape).astype(ml_dtypes.float8_e4m3fn) for shape in shapes({})]
    scales = [normal(4, 1, 2), normal(4, 2, 1)]
    up, down = (
        np.float32(w) * s.repeat(32, 1).repeat(32, 2) for w, s in zip(codes, scales, strict=True)
    )
    inputs = [X, LOGITS, codes[0], scales[0], None, codes[1], scales[1]]
    results = run("QMoE", *inputs, quant_type="fp8", block_size=32, constant=(2, 5))
    assert_close(results, run("MoE", X, LOGITS, up, None, down))


@pytest.mark.parametrize(
    ("case", "message"),
    [
        (plain(k=5), "cannot choose 5 of 4 experts"),
        (plain(activation_type="swiglu"), "a gate needs swiglu_fusion"),
        (quantized(4, weights_prepacked=1), "laid out for a GPU"),
    ],
)
def test_bad_input(case, message):
    with pytest.raises(lowerline.Error, match=message):
        run(case[0], *case[1], **case[2])
