"""The fused activations, normalizations and products that ONNX Runtime's optimizers write."""

from typing import Any

from lowerline.lowering.builder import Builder, Tensor
from lowerline.lowering.rules.common.arguments import one_of, ranked, shaped, widen
from lowerline.lowering.rules.registry import rule
from lowerline.support.dtypes import I32

MICROSOFT = "com.microsoft"
_ACTIVATIONS = (
    *("Elu", "HardSigmoid", "LeakyRelu", "ParametricSoftplus", "Relu", "ScaledTanh", "Selu"),
    *("Sigmoid", "Softplus", "Softsign", "Tanh", "ThresholdedRelu"),
)


def biased(b: Builder, x: Tensor, bias: Tensor | None) -> Tensor:
    """`x` plus a vector along its last axis, not rounded to a narrow type."""
    if bias is None:
        return widen(x)
    shaped(b, bias, x.shape[-1:], "the bias")
    return widen(x) + widen(bias)


@rule("Gelu", "BiasGelu", domain=MICROSOFT)
def bias_gelu(b: Builder, x: Tensor, bias: Tensor | None = None) -> Tensor:
    return b.Gelu(biased(b, x, bias)).cast(x.dtype)


@rule("FastGelu", domain=MICROSOFT)
def fast_gelu(b: Builder, x: Tensor, bias: Tensor | None = None) -> Tensor:
    return b.Gelu(biased(b, x, bias), approximate="tanh").cast(x.dtype)


@rule("QuickGelu", domain=MICROSOFT)
def quick_gelu(b: Builder, x: Tensor, *, alpha: float = 1.702) -> Tensor:
    return b.Swish(x, alpha=alpha)


@rule("BiasSplitGelu", domain=MICROSOFT)
def bias_split_gelu(b: Builder, x: Tensor, bias: Tensor) -> Tensor:
    b.check(ranked(x, 1)[-1] % 2 == 0, "the last axis of {} has no halves", x.shape)
    linear, gate = b.Split(biased(b, x, bias), axis=-1, num_outputs=2, outputs=2)
    return b.GeGLU(gate, linear).cast(x.dtype)


@rule("ScaledSiLU", domain=MICROSOFT)
def scaled_silu(
    b: Builder, x: Tensor, scale: Tensor | None = None, *, alpha: float = 1.0
) -> Tensor:
    factor = alpha if scale is None else b.reshape(widen(scale), [])
    return b.Swish(widen(x) * factor).cast(x.dtype)


@rule("BiasAdd", domain=MICROSOFT)
def bias_add(b: Builder, x: Tensor, bias: Tensor, skip: Tensor) -> Tensor:
    return _with_skip(b, x, skip, bias).cast(x.dtype)


@rule("GatedAdd", domain=MICROSOFT)
def gated_add(
    b: Builder, x: Tensor, y: Tensor, gate: Tensor, weights: Tensor | None = None
) -> Tensor:
    gate = gate if weights is None else b.Sigmoid(b.MatMul(gate, weights))
    shaped(b, y, x.shape, "the gated input")
    shaped(b, gate, [*ranked(x, 1)[:-1], 1], "the gate")
    return x + y * gate


@rule("GatedRMSNorm", domain=MICROSOFT)
def gated_rms_norm(
    b: Builder,
    x: Tensor,
    scale: Tensor,
    gate: Tensor,
    *,
    activation: str = "silu",
    epsilon: float = 1e-5,
) -> Tensor:
    """Each run of features as long as `scale` is normalized by itself."""
    one_of("activation", activation, "silu", "swish", "sigmoid")
    (width,), (*outer, features) = shaped(b, scale, [None], "the scale"), ranked(x, 1)
    b.check(width > 0, "the scale is empty")
    shaped(b, gate, x.shape, "the gate")
    runs, gates = (b.reshape(widen(z), [*outer, features // width, width]) for z in (x, gate))
    gates = b.Sigmoid(gates) if activation == "sigmoid" else b.Swish(gates)
    y = b.RMSNormalization(runs, widen(scale), epsilon=epsilon) * gates
    return b.view(y, x.shape).cast(x.dtype)


def _layer_norm(
    b: Builder, x: Tensor, gamma: Tensor, beta: Tensor | None, epsilon: float
) -> list[Tensor]:
    shaped(b, gamma, x.shape[-1:], "gamma")
    shaped(b, beta, x.shape[-1:], "beta")
    return b.LayerNormalization(x, gamma, beta, epsilon=epsilon, outputs=3)


def _with_skip(b: Builder, x: Tensor, skip: Tensor, bias: Tensor | None) -> Tensor:
    return biased(b, widen(x) + b.broadcast_to(widen(skip), x.shape), bias)


@rule("SkipLayerNormalization", domain=MICROSOFT)
def skip_layer_normalization(
    b: Builder,
    x: Tensor,
    skip: Tensor,
    gamma: Tensor,
    beta: Tensor | None = None,
    bias: Tensor | None = None,
    *,
    epsilon: float = 1e-12,
) -> list[Tensor]:
    total = _with_skip(b, x, skip, bias)
    y, mean, inverse = _layer_norm(b, total, gamma, beta, epsilon)
    return [y.cast(x.dtype), mean, inverse, total.cast(x.dtype)]


@rule("SkipSimplifiedLayerNormalization", domain=MICROSOFT)
def skip_simplified_layer_normalization(
    b: Builder,
    x: Tensor,
    skip: Tensor,
    gamma: Tensor,
    bias: Tensor | None = None,
    *,
    epsilon: float = 1e-12,
) -> list[Tensor]:
    total = _with_skip(b, x, skip, bias)
    shaped(b, gamma, x.shape[-1:], "gamma")
    y, inverse = b.SimplifiedLayerNormalization(total, gamma, epsilon=epsilon, outputs=2)
    return [y.cast(x.dtype), b.full(inverse.shape, 0, inverse.dtype), inverse, total.cast(x.dtype)]


@rule("EmbedLayerNormalization", domain=MICROSOFT)
def embed_layer_normalization(
    b: Builder,
    ids: Tensor,
    segment_ids: Tensor | None,
    words: Tensor,
    positions: Tensor,
    segments: Tensor | None,
    gamma: Tensor,
    beta: Tensor,
    mask: Tensor | None = None,
    position_ids: Tensor | None = None,
    *,
    epsilon: float = 1e-12,
    mask_index_type: int = 1,
) -> list[Tensor]:
    batch, length = shaped(b, ids, [None, None], "the ids")
    width = shaped(b, words, [None, None], "the table of words")[1]

    def embedded(table: Tensor, rows: Tensor, what: str) -> Tensor:
        shaped(b, table, [None, width], f"the table of {what}s")
        b.check_range(rows, 0, table.shape[0], f"index of a {what}")
        return widen(b.Gather(table, b.broadcast_to(rows, ids.shape)))

    if position_ids is None:
        position_ids = b.compute([length], lambda t: t)
    total = embedded(words, ids, "word") + embedded(positions, position_ids, "position")
    b.check((segments is None) == (segment_ids is None), "segment ids and their table go together")
    if segments is not None and segment_ids is not None:
        total += embedded(segments, segment_ids, "segment")
    counts = b.full([batch], 0, I32)
    if mask is not None:
        shaped(b, mask, ids.shape, "the mask")
        counts = b.sum((mask == 1).cast(I32), 1)
    y = _layer_norm(b, total, gamma, beta, epsilon)[0]
    return [y.cast(words.dtype), counts, total.cast(words.dtype)]


@rule("FusedMatMul", "TransposeMatMul", domain=MICROSOFT)
def fused_matmul(
    b: Builder,
    x: Tensor,
    y: Tensor,
    *,
    alpha: float = 1.0,
    transA: int = 0,
    transB: int = 0,
    transBatchA: int = 0,
    transBatchB: int = 0,
) -> Tensor:
    def arranged(matrix: Tensor, transposed: int, rows_first: int) -> Tensor:
        matrix = b.move_axis(matrix, 0, -2) if rows_first else matrix
        return widen(b.move_axis(matrix, -1, -2) if transposed and matrix.rank > 1 else matrix)

    product = b.MatMul(arranged(x, transA, transBatchA), arranged(y, transB, transBatchB))
    return (product * alpha).cast(x.dtype)


@rule("GemmFastGelu", domain=MICROSOFT)
def gemm_fast_gelu(b: Builder, x: Tensor, w: Tensor, bias: Tensor | None = None) -> Tensor:
    return fast_gelu(b, b.MatMul(x, w), bias)


@rule("FusedGemm", domain=MICROSOFT)
def fused_gemm(b: Builder, *inputs: Tensor | None, activation: str, **attributes: Any) -> Tensor:
    """The activation's own attributes have "activation_" before their names."""
    one_of("activation", activation, *_ACTIVATIONS)
    names = [name for name in attributes if name.startswith("activation_")]
    own = {name.removeprefix("activation_"): attributes.pop(name) for name in names}
    return b.op(activation, b.Gemm(*inputs, **attributes), **own)
