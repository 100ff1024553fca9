"""The com.microsoft ops against ONNX Runtime."""

import ml_dtypes
import numpy as np
import pytest
from contrib_ops import check, ints, models_of, run
from models import assert_close, integers, normal
from perturbed_onnx import assert_perturbations_are_safe

import lowerline

X, KEY, VALUE = (normal(2, 3, 32, seed=seed) for seed in range(3))
G, BETA, BIAS = (normal(32, seed=seed) for seed in range(3))
W, QKV_BIAS = normal(32, 96) / 4, normal(96)
PAST = [normal(2, 2, 4, 16, seed=seed) for seed in range(2)]
MASK, COS, SIN = ints([[1, 1, 0], [1, 1, 1]]), np.cos(normal(9, 8)), np.sin(normal(9, 8))
IDS, TABLES = ints([[4, 0, 2], [1, 1, 3]]), [normal(n, 32) for n in (5, 4, 2)]
POSITIONS = np.array([[5, 1, 2], [0, 8, 3]])
Q, GROUPS = normal(2, 3, 64), {"num_heads": 4, "kv_num_heads": 2, "outputs": 3}
PROMPT = [Q, KEY, VALUE, None, None, ints([2, 2]), ints(3)]
STEP = [Q[:, :1], KEY[:, :1], VALUE[:, :1], *PAST, ints([4, 2]), ints(5)]
CHUNK = [x[:1] for x in (Q, KEY, VALUE, *PAST)] + [ints([6]), ints(7)]
HEADS, NONE = {"num_heads": 2}, [None]


def n_bits(bits, *rest, **options):
    inputs = [normal(2, 3, 40), integers(np.uint8, 5, 3, 2 * bits), normal(5, 3), *rest]
    return "MatMulNBits", inputs, {"K": 40, "N": 5, "block_size": 16, "bits": bits, **options}


def rows_of(table, *rest, **options):
    indices = np.array([[1, -1, 2], [99, -99, 0]])
    return "GatherBlockQuantized", [table, indices, *rest], {"block_size": 16, **options}


def nibbles(dtype, *shape):
    return (integers(np.int8, *shape) >> 4).astype(dtype)


def grid(scale, zero, dtype=np.uint8):
    return np.float32(scale), dtype(zero)


CODES, SIGNED = integers(np.uint8, 2, 3, 5, 6), integers(np.int8, 2, 3, 5, 6)
BYTES, OUT = [CODES, *grid(0.0317, 120)], grid(0.0473, 99)
MATRIX, STEPS = integers(np.uint8, 6, 7), abs(normal(7)) / 200

CASES = {
    "quantized add": ("QLinearAdd", [*BYTES, CODES[0, 0], *grid(0.0191, 7), *OUT], {}),
    "quantized mul": (
        "QLinearMul",
        [SIGNED, *grid(0.0713, -3, np.int8)] * 2 + [*grid(0.3, 5, np.int8)],
        {},
    ),
    "quantized sigmoid": ("QLinearSigmoid", [*BYTES, *grid(1 / 256, 0)], {}),
    "quantized leak": ("QLinearLeakyRelu", [*BYTES, *OUT], {"alpha": 0.3}),
    "quantized softmax": ("QLinearSoftmax", [*BYTES, *grid(0.0047, 3)], {"opset_": 13}),
    "quantized old softmax": ("QLinearSoftmax", [*BYTES, *grid(0.001, 0)], {"opset_": 11}),
    "quantized mean": ("QLinearGlobalAveragePool", [*BYTES, *OUT], {"channels_last": 1}),
    "quantized pool": (
        "QLinearAveragePool",
        [*BYTES, *OUT],
        {"kernel_shape": [3, 2], "pads": [1, 0, 1, 1]},
    ),
    "quantized concat": ("QLinearConcat", [*OUT, *BYTES, CODES, *OUT], {"axis": 1}),
    "quantized gemm": (
        "QGemm",
        [CODES[0, 0], *BYTES[1:], MATRIX.T, STEPS, MATRIX[0], ints(np.arange(7) * 999), *OUT],
        {"transB": 1, "alpha": 0.7},
    ),
    "gemm to floats": ("QGemm", [MATRIX, *OUT, MATRIX, *BYTES[1:]], {"transA": 1}),
    "product to floats": (
        "MatMulIntegerToFloat",
        [CODES, MATRIX, OUT[0], STEPS, OUT[1], MATRIX[0], normal(7)],
        {},
    ),
    "dynamic product": ("DynamicQuantizeMatMul", [normal(2, 5, 6), MATRIX, STEPS, MATRIX[0]], {}),
    "to 16 bits": ("QuantizeLinear", [X, *grid(1e-4, 30000, np.uint16)], {}),
    "from bytes": ("DequantizeLinear", [MATRIX, STEPS, MATRIX[0]], {"axis": 1}),
    "gelu": ("Gelu", [X], {}),
    "bias gelu": ("BiasGelu", [X, BIAS], {}),
    "fast gelu": ("FastGelu", [X, BIAS], {}),
    "quick gelu": ("QuickGelu", [X], {}),
    "simplified": ("SimplifiedLayerNormalization", [X, G], {"outputs": 2, "epsilon": 0.1}),
    "skip": ("SkipLayerNormalization", [X, KEY, G, BETA, BIAS], {"outputs": 4}),
    "shared skip": ("SkipLayerNormalization", [X, KEY[0], G], {"epsilon": 0.1}),
    "skip simplified": ("SkipSimplifiedLayerNormalization", [X, KEY, G, BIAS], {"outputs": 4}),
    "embed": ("EmbedLayerNormalization", [IDS, MASK, *TABLES, G, BETA, MASK], {"outputs": 3}),
    "embed at positions": (
        "EmbedLayerNormalization",
        [IDS, None, *TABLES[:2], None, G, BETA, None, ints([[3, 0, 1]])],
        {"outputs": 2},
    ),
    "transposed": ("FusedMatMul", [X, normal(2, 5, 3)], {"transA": 1, "transB": 1, "alpha": 0.5}),
    "batch transposed": (
        "FusedMatMul",
        [normal(3, 2, 4, 5), normal(6, 2, 4, 5)],
        {"transBatchA": 1, "transBatchB": 1, "transB": 1},
    ),
    "2 bits": n_bits(2),
    "4 bits": n_bits(4, integers(np.uint8, 5, 2), None, normal(5), constant=(1, 2, 3)),
    "4 bits, real zeros": n_bits(4, normal(5, 3)),
    "8 bits": n_bits(8, integers(np.uint8, 5, 3), constant=(1, 2, 3)),
    "rows of 2 bits": rows_of(
        integers(np.uint8, 5, 20), normal(5, 5), integers(np.uint8, 5, 2), bits=2
    ),
    "rows of 4 bits": rows_of(integers(np.uint8, 5, 20), normal(5, 3), constant=(0, 2)),
    "rows of 8 bits": rows_of(
        integers(np.uint8, 5, 2, 20), normal(5, 2, 2), bits=8, quantize_axis=2
    ),
    "columns of int4": rows_of(
        nibbles(ml_dtypes.int4, 3, 20),
        normal(3, 2),
        nibbles(ml_dtypes.int4, 3, 2),
        gather_axis=1,
        constant=(0, 3),
    ),
    "rows of uint4": rows_of(
        nibbles(ml_dtypes.uint4, 20, 3), normal(2, 3), quantize_axis=0, constant=(0,)
    ),
    "rows of float8": rows_of(
        normal(5, 20).astype(ml_dtypes.float8_e4m3fn), normal(1, 1), block_size=0, constant=(0,)
    ),
    "rows of float4": rows_of(
        normal(5, 20).astype(ml_dtypes.float4_e2m1fn), normal(1, 2), constant=(0,)
    ),
    "rotary": ("RotaryEmbedding", [X, POSITIONS, COS, SIN], {"interleaved": 1}),
    "rotary offset": ("RotaryEmbedding", [PAST[0], np.array([3]), COS, SIN], {}),
    "rotary part": (
        "RotaryEmbedding",
        [X, POSITIONS, COS[:, :4], SIN[:, :4]],
        {"rotary_embedding_dim": 8, **HEADS},
    ),
    "lengths": ("Attention", [X, W, QKV_BIAS, ints([2, 0])], HEADS),
    "ends and starts": ("Attention", [X, W, QKV_BIAS, ints([2, 3, 0, 1])], {"scale": 0.1, **HEADS}),
    "narrow values": (
        "Attention",
        [X, W[:, :72], QKV_BIAS[:72], MASK, None, normal(1, 2, 3, 3)],
        {"qkv_hidden_sizes": [32, 32, 8], "mask_filter_value": -2.0, **HEADS},
    ),
    "past": (
        "Attention",
        [X, W, QKV_BIAS, None, np.stack(PAST)],
        {"unidirectional": 1, "outputs": 2, **HEADS},
    ),
    "heads": ("MultiHeadAttention", [X, KEY, VALUE, QKV_BIAS, MASK], HEADS),
    "cross": (
        "MultiHeadAttention",
        [X, *PAST, QKV_BIAS, ints(integers(np.uint8, 2, 3, 4) > 99)],
        HEADS,
    ),
    "heads with a past": (
        "MultiHeadAttention",
        [X, KEY, VALUE, None, None, normal(2, 1, 3, 7), *PAST],
        {"unidirectional": 1, "outputs": 3, **HEADS},
    ),
    "scores": (
        "MultiHeadAttention",
        [X, KEY, VALUE, None, None, normal(2, 1, 3, 7), *PAST],
        {"outputs": 4, **HEADS},
    ),
    "prompt": ("GroupQueryAttention", PROMPT, {"softcap": 2.0, "local_window_size": 2, **GROUPS}),
    "padded prompt": ("GroupQueryAttention", [*PROMPT[:5], ints([1, 2]), ints(3)], GROUPS),
    "both ways": ("GroupQueryAttention", PROMPT, {"causal": 0, **GROUPS}),
    "packed": (
        "GroupQueryAttention",
        [normal(2, 3, 128), *NONE * 4, *PROMPT[5:], COS, SIN],
        {"do_rotary": 1, "rotary_interleaved": 1, "smooth_softmax": 1, **GROUPS},
    ),
    "step": ("GroupQueryAttention", [*STEP, COS, SIN], {"do_rotary": 1, **GROUPS}),
    "step in a buffer": ("GroupQueryAttention", [*STEP[:5], ints([1, 2]), ints(3)], GROUPS),
    "prompt at positions": (
        "GroupQueryAttention",
        [*PROMPT, COS, SIN, POSITIONS],
        {"do_rotary": 1, **GROUPS},
    ),
    "chunk": (
        "GroupQueryAttention",
        [*CHUNK, COS, SIN, POSITIONS[:1], normal(1, 4, 3, 7), normal(4)],
        {"do_rotary": 1, "softcap": 3.0, **GROUPS},
    ),
    "weights": ("GroupQueryAttention", CHUNK, {**GROUPS, "outputs": 4, "qk_output": 2}),
    "products": ("GroupQueryAttention", CHUNK, {**GROUPS, "outputs": 4, "qk_output": 1}),
}
EVERYWHERE = ["embed", "4 bits", "rows of 4 bits", "ends and starts", "step"]


@pytest.mark.parametrize("case", CASES)
def test_with_dynamic_sizes(case):
    check("interp", CASES[case], dynamic=True)


@pytest.mark.parametrize("case", EVERYWHERE)
def test_on_every_backend(backend, case):
    check(backend, CASES[case], dynamic=False)


def test_perturbed_nodes_are_safe(request):
    assert_perturbations_are_safe(models_of(CASES), request.config)


def test_rows_that_name_their_blocks():
    """Against the definition, from which ONNX Runtime's result departs."""
    op, inputs, options = n_bits(4, integers(np.uint8, 5, 2), ints(np.arange(40) % 3))
    x, packed, scales, zeros, blocks = inputs
    codes, zeros = (
        np.float32(np.stack([a & 15, a >> 4], -1)).reshape(5, -1) for a in (packed, zeros)
    )
    weights = (codes[:, :40] - zeros[:, blocks]) * scales[:, blocks]
    assert_close(run(op, *inputs, **options), [x @ weights.T])


@pytest.mark.parametrize("dynamic", [False, True])
def test_empty_weights_leave_the_bias(dynamic):
    op, (x, packed, scales, *rest), options = n_bits(4, None, None, normal(5))
    check("interp", (op, [x, packed[:0], scales[:0], *rest], options), dynamic)


def test_half_precision():
    inputs = [x.astype(np.float16) for x in (X, W, QKV_BIAS)]
    (exact,) = run("Attention", *(x.astype(np.float32) for x in inputs), **HEADS)
    assert_close(run("Attention", *inputs, **HEADS), [exact.astype(np.float16)], 1e-3)


def test_packed_heads_are_like_separate_ones():
    packed = np.stack([x.reshape(2, 3, 2, 16) for x in (X, KEY, VALUE)], 3)
    expected = run("MultiHeadAttention", X, KEY, VALUE, **HEADS)
    assert_close(run("MultiHeadAttention", packed, **HEADS), expected)
    assert_close(run("MultiHeadAttention", X, packed[:, :, :, 1:], **HEADS), expected)


def test_a_shared_buffer_is_like_a_growing_cache():
    options = {"unidirectional": 1, "outputs": 2, **HEADS}
    y, present = run("Attention", X, W, QKV_BIAS, None, np.stack(PAST), **options)
    room = [(0, 0)] * 3 + [(0, 5), (0, 0)]
    inputs = [X, W, QKV_BIAS, None, np.pad(np.stack(PAST), room), None, ints([4])]
    shared = run("Attention", *inputs, past_present_share_buffer=1, **options)
    assert_close(shared, [y, np.pad(present, room)[:, :, :, :9]])


def test_norms_of_queries_and_keys():
    def normalized(x):
        heads = x.reshape(2, 3, -1, 16)
        return (heads / np.sqrt((heads**2).mean(-1, keepdims=True) + 1e-6) * G[:16]).reshape(
            x.shape
        )

    expected = run("GroupQueryAttention", normalized(Q), normalized(KEY), *PROMPT[2:], **GROUPS)
    assert_close(run("GroupQueryAttention", *PROMPT, *NONE * 7, G[:16], G[:16], **GROUPS), expected)


@pytest.mark.parametrize(
    ("op", "inputs", "options", "message"),
    [
        ("BiasGelu", [X, G[:3]], {}, "the bias must have the shape 32, not 3"),
        ("EmbedLayerNormalization", [-IDS, MASK, *TABLES, G, G], {}, "index of a word -4"),
        ("Attention", [X, W, QKV_BIAS, ints([1, 2, 3])], HEADS, "does not fit a batch of 2"),
        ("Attention", [X, W], {"qkv_hidden_sizes": [48, 48], **HEADS}, "must have 3 values"),
        ("Attention", [X, W], {"do_rotary": 1, **HEADS}, "do_rotary is not supported"),
        ("GroupQueryAttention", [*STEP[:5], ints([4, 5]), ints(5)], GROUPS, "last key 5"),
        ("GroupQueryAttention", [*STEP[:5], ints([7, 2]), ints(8)], GROUPS, "cached keys 7"),
        (*n_bits(4, integers(np.uint8, 5, 1)), "cannot reshape 5x1"),
    ],
)
def test_bad_input(op, inputs, options, message):
    with pytest.raises(lowerline.Error, match=message):
        run(op, *inputs, dynamic=True, **options)
