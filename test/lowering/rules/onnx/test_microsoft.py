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
TOKEN, BEAMS = [x[:, :1] for x in (X, KEY, VALUE)], ints([[[1, 0, 1, 0], [1, 1, 0, 0]]])
HEADS = {"num_heads": 2}


def n_bits(bits, *rest, **options):
    inputs = [normal(2, 3, 40), integers(np.uint8, 5, 3, 2 * bits), normal(5, 3), *rest]
    return "MatMulNBits", inputs, {"K": 40, "N": 5, "block_size": 16, "bits": bits, **options}


def rows_of(table, *rest, **options):
    indices = np.array([[1, -1, 2], [99, -99, 0]])
    return "GatherBlockQuantized", [table, indices, *rest], {"block_size": 16, **options}


def nibbles(dtype, *shape):
    return (integers(np.int8, *shape) >> 4).astype(dtype)


def quantized_lstm(sides, columns, **options):
    weights = [integers(np.uint8, sides, depth, 16) for depth in (6, 4)]
    steps = [abs(normal(sides, *columns)) / 200, np.full((sides, *columns), 128, np.uint8)]
    state = [normal(sides, 32), None, normal(sides, 2, 4), None, normal(sides, 12)]
    inputs = [normal(3, 2, 6), *weights, *state, *steps * 2]
    return "DynamicQuantizeLSTM", inputs, {"hidden_size": 4, "outputs": 3, **options}


def bits_and_bytes(**options):
    inputs = [normal(2, 7), integers(np.uint8, 18), normal(3)]
    return "MatMulBnb4", inputs, {"K": 7, "N": 5, "block_size": 16, **options}


def grid(scale, zero, dtype=np.uint8):
    return np.float32(scale), dtype(zero)


CODES, SIGNED = integers(np.uint8, 2, 3, 5, 6), integers(np.int8, 2, 3, 5, 6)
BYTES, OUT = [CODES, *grid(0.0317, 120)], grid(0.0473, 99)
MATRIX, STEPS = integers(np.uint8, 6, 7), abs(normal(7)) / 200

CASES = {
    "quantized add": ("QLinearAdd", [*BYTES, CODES[0, 0], *grid(0.0191, 7), *OUT], {}),
    "quantized add of ties": (
        "QLinearAdd",
        [CODES, *grid(2 / 255, 128), np.uint8(255), *grid(1 / 255, 0), *grid(2 / 255, 0)],
        {},
    ),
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
    "quantized choice": ("QLinearWhere", [SIGNED[0] > 0, *BYTES, CODES[1], *OUT, *OUT], {}),
    "quantized convolution": (
        "QLinearConv",
        [*BYTES, integers(np.uint8, 7, 6, 2, 2), STEPS / 9, np.uint8(128), *OUT, ints(range(7))],
        {"channels_last": 1, "pads": [1, 0, 0, 1]},
    ),
    "product of 16 bits": (
        "MatMulInteger16",
        [integers(np.int16, 3, 4), integers(np.int16, 4, 2)],
        {},
    ),
    "dynamic lstm": quantized_lstm(1, [], constant=(1, 2, 8, 9, 10, 11)),
    "dynamic lstm by columns": quantized_lstm(2, [16], direction="bidirectional"),
    "quantized attention": (
        "QAttention",
        [integers(np.uint8, 2, 3, 8), integers(np.uint8, 8, 96), QKV_BIAS, np.float32(0.01)]
        + [abs(QKV_BIAS) / 99, None, np.uint8(120), np.uint8(130), np.stack(PAST)],
        {"unidirectional": 1, "outputs": 2, **HEADS},
    ),
    "quantized embedding": (
        "QEmbedLayerNormalization",
        [IDS, MASK, *(integers(np.uint8, *x.shape) for x in (*TABLES, G, G)), MASK]
        + [*abs(normal(5)), *integers(np.uint8, 5)],
        {"outputs": 2},
    ),
    "fp4": bits_and_bytes(quant_type=0, constant=(1, 2)),
    "nf4": bits_and_bytes(quant_type=1),
    "gemm with a leak": (
        "FusedGemm",
        [X[0], W.T, QKV_BIAS],
        {"activation": "LeakyRelu", "activation_alpha": 0.3, "transB": 1, "beta": 0.5},
    ),
    "gemm with selu": (
        "FusedGemm",
        [X[0], W],
        {"activation": "Selu", "activation_alpha": 0.3, "activation_gamma": 2.0},
    ),
    "old product": ("TransposeMatMul", [X, KEY], {"transB": 1, "alpha": 0.5}),
    "gated add": ("GatedAdd", [X, KEY, VALUE[..., :1]], {}),
    "gated norm": ("GatedRMSNorm", [X, G[:8], KEY], {}),
    "norm with a sigmoid": ("GatedRMSNorm", [X, G, KEY], {"activation": "sigmoid", "epsilon": 0.1}),
    "scaled silu": ("ScaledSiLU", [X, np.float32(0.3)], {}),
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
    "rotary part of wide caches": (
        "RotaryEmbedding",
        [X, POSITIONS, COS, SIN],
        {"rotary_embedding_dim": 8, **HEADS},
    ),
    "rotary sections": (
        "MRotaryEmbedding",
        [X, integers(np.int64, 3, 2, 3) % 9, COS, SIN],
        {"mrope_section": [4, 3, 1], "scale": 2.0, **HEADS},
    ),
    "rotary sections in turn": (
        "MRotaryEmbedding",
        [PAST[0], integers(np.int64, 3, 2, 4) % 9, COS[:, :6], SIN[:, :6]],
        {"mrope_section": [3, 2, 1], "mrope_layout": 1, "rotary_embedding_dim": 12, **HEADS},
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
    "beams": (
        "MultiHeadAttention",
        [*TOKEN, None, None, None, *PAST, ints([3]), BEAMS],
        {"outputs": 3, **HEADS},
    ),
    "one token": (
        "DecoderMaskedMultiHeadAttention",
        [*TOKEN, None, None, *PAST, ints([3]), ints([2]), BEAMS, QKV_BIAS],
        {"outputs": 3, "past_present_share_buffer": 1, **HEADS},
    ),
    "one token across": ("DecoderMaskedMultiHeadAttention", [TOKEN[0], *PAST], HEADS),
}
EVERYWHERE = ["embed", "4 bits", "rows of 4 bits", "ends and starts", "dynamic lstm"]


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


def test_fusions_for_gpus_are_like_their_parts():
    assert_close(run("BiasAdd", X, BIAS, KEY), [X + BIAS + KEY])
    assert_close(run("GemmFastGelu", X, W, QKV_BIAS), run("FastGelu", X @ W, QKV_BIAS))
    linear, gate = np.split(X + BIAS, 2, -1)
    assert_close(run("BiasSplitGelu", X, BIAS), [linear * run("Gelu", gate)[0]])


def test_quantized_mean_along_axes():
    (y,) = run("QLinearReduceMean", *BYTES, *OUT, axes=[2, 3], keepdims=1)
    assert_close([y], run("QLinearGlobalAveragePool", *BYTES, *OUT))


def test_a_table_of_weights_that_is_not_transposed():
    """Against the definition: ONNX Runtime transposes them in any case."""
    op, (_, *weights), options = bits_and_bytes(quant_type=1)
    (matrix,) = run(op, np.eye(7, dtype=np.float32), *weights, **options)
    assert_close(run(op, normal(2, 5), *weights, transB=0, **options), [normal(2, 5) @ matrix.T])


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


@pytest.mark.parametrize(
    ("op", "inputs", "options", "message"),
    [
        ("BiasGelu", [X, G[:3]], {}, "the bias must have the shape 32, not 3"),
        ("EmbedLayerNormalization", [-IDS, MASK, *TABLES, G, G], {}, "index of a word -4"),
        ("Attention", [X, W, QKV_BIAS, ints([1, 2, 3])], HEADS, "does not fit a batch of 2"),
        ("Attention", [X, W], {"qkv_hidden_sizes": [48, 48], **HEADS}, "must have 3 values"),
        ("Attention", [X, W], {"do_rotary": 1, **HEADS}, "do_rotary is not supported"),
        (*n_bits(4, integers(np.uint8, 5, 1)), "cannot reshape 5x1"),
    ],
)
def test_bad_input(op, inputs, options, message):
    with pytest.raises(lowerline.Error, match=message):
        run(op, *inputs, dynamic=True, **options)
