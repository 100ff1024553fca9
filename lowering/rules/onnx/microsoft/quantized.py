"""The quantized ops of ONNX Runtime: each dequantizes, computes and quantizes."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from lowerline.lowering.builder import Builder, Tensor
from lowerline.lowering.rules.common.arguments import counted, one_of, shaped
from lowerline.lowering.rules.common.quantization import Decoding
from lowerline.lowering.rules.onnx.microsoft.attention import attend_projected
from lowerline.lowering.rules.onnx.microsoft.fused import MICROSOFT, biased
from lowerline.lowering.rules.onnx.microsoft.images import in_layout
from lowerline.lowering.rules.onnx.quantization import to_codes
from lowerline.lowering.rules.onnx.recurrent import lstm
from lowerline.lowering.rules.registry import rule
from lowerline.support import dtypes
from lowerline.support.dtypes import F32, U32
from lowerline.support.errors import ModelError


def _real(b: Builder, x: Tensor, scale: Tensor, zero: Tensor | None) -> Tensor:
    return b.DequantizeLinear(x, b.reshape(scale, []), zero)


def _like(b: Builder, x: Tensor, y: Tensor, scale: Tensor, zero: Tensor | None) -> Tensor:
    """`y` in the type of the codes `x`."""
    return b.QuantizeLinear(y, b.reshape(scale, []), zero, output_dtype=dtypes.to_onnx(x.dtype))


def _unary(
    op: str,
    b: Builder,
    x: Tensor,
    x_scale: Tensor,
    x_zero: Tensor | None,
    scale: Tensor,
    zero: Tensor | None = None,
    *,
    channels_last: int = 0,
    **attributes: Any,
) -> Tensor:
    y = in_layout(b, _real(b, x, x_scale, x_zero), channels_last, partial(b.op, op, **attributes))
    return _like(b, x, y, scale, zero)


for _name in ("AveragePool", "GlobalAveragePool", "LeakyRelu", "ReduceMean", "Sigmoid"):
    rule(f"QLinear{_name}", domain=MICROSOFT)(partial(_unary, _name))


@dataclass(frozen=True, eq=False)
class _Codes:
    """With one scale and zero point. All three are float32."""

    codes: Tensor
    scale: Tensor
    zero: Tensor


def _sum(x: _Codes, y: _Codes, scale: Tensor, zero: Tensor) -> Tensor:
    """In ONNX Runtime's order, since the 1 that GELU adds makes every second sum a tie."""
    x, y = (y, x) if x.codes.size == 1 else (x, y)
    left, right = x.scale / scale, y.scale / scale
    return x.codes * left + (y.codes * right + (zero - (left * x.zero + right * y.zero)))


def _product(x: _Codes, y: _Codes, scale: Tensor, zero: Tensor) -> Tensor:
    return (x.codes - x.zero) * (y.codes - y.zero) * (x.scale * y.scale / scale) + zero


def _binary(
    function: Callable[[_Codes, _Codes, Tensor, Tensor], Tensor],
    b: Builder,
    x: Tensor,
    x_scale: Tensor,
    x_zero: Tensor | None,
    y: Tensor,
    y_scale: Tensor,
    y_zero: Tensor | None,
    scale: Tensor,
    zero: Tensor | None = None,
) -> Tensor:
    def number(given: Tensor | None) -> Tensor:
        return b.full([], 0, F32) if given is None else b.reshape(given.cast(F32), [])

    one_of("the type of the codes", dtypes.NAMES[x.dtype], "int8", "uint8")
    left = _Codes(x.cast(F32), number(x_scale), number(x_zero))
    right = _Codes(y.cast(F32), number(y_scale), number(y_zero))
    return to_codes(b, function(left, right, number(scale), number(zero)), None, x.dtype)


rule("QLinearAdd", domain=MICROSOFT)(partial(_binary, _sum))
rule("QLinearMul", domain=MICROSOFT)(partial(_binary, _product))


@rule("QLinearSoftmax", domain=MICROSOFT)
def qlinear_softmax(
    b: Builder,
    x: Tensor,
    x_scale: Tensor,
    x_zero: Tensor | None,
    scale: Tensor,
    zero: Tensor,
    *,
    opset: int,
    axis: int = -1,
) -> Tensor:
    """ONNX Runtime gives 1 a whole number of steps."""
    y = b.Softmax(_real(b, x, x_scale, x_zero), opset=opset, axis=axis)
    return _like(b, x, y, 1 / (1 / scale).floor(), zero)


@rule("QLinearConcat", domain=MICROSOFT)
def qlinear_concat(b: Builder, scale: Tensor, zero: Tensor, *inputs: Tensor, axis: int) -> Tensor:
    if not inputs or len(inputs) % 3:
        raise ModelError("each piece needs a scale and a zero point")
    pieces = (_real(b, *inputs[k : k + 3]) for k in range(0, len(inputs), 3))
    return _like(b, zero, b.Concat(*pieces, axis=axis), scale, zero)


@rule("QLinearWhere", domain=MICROSOFT)
def qlinear_where(
    b: Builder,
    condition: Tensor,
    x: Tensor,
    x_scale: Tensor,
    x_zero: Tensor,
    y: Tensor,
    y_scale: Tensor,
    y_zero: Tensor,
    scale: Tensor,
    zero: Tensor,
) -> Tensor:
    arms = _real(b, x, x_scale, x_zero), _real(b, y, y_scale, y_zero)
    return b.Where(condition, *(_like(b, x, arm, scale, zero) for arm in arms))


@rule("QLinearConv", domain=MICROSOFT)
def qlinear_conv(
    b: Builder, x: Tensor, *inputs: Tensor | None, channels_last: int = 0, **attributes: Any
) -> Tensor:
    return in_layout(b, x, channels_last, lambda z: b.QLinearConv(z, *inputs, **attributes))


@rule("MatMulInteger16", domain=MICROSOFT)
def matmul_integer_16(b: Builder, x: Tensor, y: Tensor) -> Tensor:
    sums = b.MatMulInteger(x, y)
    return sums.cast(U32) if dtypes.is_unsigned(x.dtype) and dtypes.is_unsigned(y.dtype) else sums


@rule("QGemm", domain=MICROSOFT)
def qgemm(
    b: Builder,
    x: Tensor,
    x_scale: Tensor,
    x_zero: Tensor,
    w: Tensor,
    w_scale: Tensor,
    w_zero: Tensor,
    bias: Tensor | None = None,
    scale: Tensor | None = None,
    zero: Tensor | None = None,
    *,
    alpha: float = 1.0,
    transA: int = 0,
    transB: int = 0,
) -> Tensor:
    """The bias counts steps of the sums. Without a scale, the result is of floats."""
    x, w = (b.move_axis(z, -1, -2) if flip else z for z, flip in ((x, transA), (w, transB)))
    sums = b.MatMulInteger(x, w, x_zero, w_zero)
    sums = sums if bias is None else sums + b.broadcast_to(bias, sums.shape)
    y = sums.cast(F32) * b.broadcast_to(alpha * x_scale * w_scale, sums.shape[-1:])
    return y if scale is None else _like(b, x if zero is None else zero, y, scale, zero)


@rule("MatMulIntegerToFloat", domain=MICROSOFT)
def matmul_integer_to_float(
    b: Builder,
    x: Tensor,
    w: Tensor,
    x_scale: Tensor,
    w_scale: Tensor,
    x_zero: Tensor | None = None,
    w_zero: Tensor | None = None,
    bias: Tensor | None = None,
) -> Tensor:
    sums = b.MatMulInteger(x, w, x_zero, w_zero).cast(F32)
    y = sums * (x_scale.cast(F32) * w_scale.cast(F32))
    return biased(b, y, bias).cast(x_scale.dtype)


@rule("DynamicQuantizeMatMul", domain=MICROSOFT)
def dynamic_quantize_matmul(
    b: Builder,
    x: Tensor,
    w: Tensor,
    w_scale: Tensor,
    w_zero: Tensor | None = None,
    bias: Tensor | None = None,
) -> Tensor:
    codes, scale, zero = b.DynamicQuantizeLinear(x, outputs=3)
    return matmul_integer_to_float(b, codes, w, scale, w_scale, zero, w_zero, bias)


@rule("DynamicQuantizeLSTM", domain=MICROSOFT)
def dynamic_quantize_lstm(
    b: Builder,
    x: Tensor,
    w: Tensor,
    r: Tensor,
    bias: Tensor | None,
    lengths: Tensor | None,
    initial_h: Tensor | None,
    initial_c: Tensor | None,
    peepholes: Tensor | None,
    w_scale: Tensor,
    w_zero: Tensor,
    r_scale: Tensor,
    r_zero: Tensor,
    **attributes: Any,
) -> list[Tensor | None]:
    """The whole input is quantized at once, and the hidden state anew in each step."""

    def weights(codes: Tensor, scale: Tensor, zero: Tensor) -> Tensor:
        sides, _, gates = shaped(b, codes, [None] * 3, "the weights")
        columns = [gates] * (scale.rank > 1)
        for each in (scale, zero):
            shaped(b, each, [sides, *columns], "the scales and zero points")
        scale, zero = (b.view(each, [sides, *(columns or [1]), 1]) for each in (scale, zero))
        return Decoding(b.transpose(codes, [0, 2, 1]), scale, zero).values(b)

    def rounded(data: Tensor) -> Tensor:
        return b.DequantizeLinear(*b.DynamicQuantizeLinear(data, outputs=3))

    matrices = weights(w, w_scale, w_zero), weights(r, r_scale, r_zero)
    rest = bias, lengths, initial_h, initial_c, peepholes
    return lstm(b, x, *matrices, *rest, as_factor=rounded, **attributes)


@rule("QAttention", domain=MICROSOFT)
def qattention(
    b: Builder,
    x: Tensor,
    w: Tensor,
    bias: Tensor,
    x_scale: Tensor,
    w_scale: Tensor,
    mask: Tensor | None = None,
    x_zero: Tensor | None = None,
    w_zero: Tensor | None = None,
    past: Tensor | None = None,
    **attributes: Any,
) -> tuple[Tensor, Tensor | None]:
    projected = matmul_integer_to_float(b, x, w, x_scale, w_scale, x_zero, w_zero, bias)
    return attend_projected(b, projected, mask, past, **attributes)


@rule("QEmbedLayerNormalization", domain=MICROSOFT)
def qembed_layer_normalization(
    b: Builder, ids: Tensor, segment_ids: Tensor | None, *inputs: Any, epsilon: float = 1e-12
) -> list[Tensor]:
    """Three tables, gamma and beta; the mask; then the scales of those five, and their zeros."""
    counted("the inputs after the ids", inputs, 16)
    words, positions, segments, gamma, beta = (
        None if codes is None else b.DequantizeLinear(codes, scale, zero)
        for codes, scale, zero in zip(inputs[:5], inputs[6:11], inputs[11:])
    )
    operands = ids, segment_ids, words, positions, segments, gamma, beta, inputs[5]
    return b.EmbedLayerNormalization(*operands, domain=MICROSOFT, outputs=2, epsilon=epsilon)


@rule("QuantizeLinear", domain=MICROSOFT)
def quantize_linear(
    b: Builder, x: Tensor, scale: Tensor, zero: Tensor | None = None, *, axis: int = 1
) -> Tensor:
    """Quantizers use these two for 4 and 16 bits, which ONNX has only from opset 21 on."""
    return b.QuantizeLinear(x, scale, zero, axis=axis)


@rule("DequantizeLinear", domain=MICROSOFT)
def dequantize_linear(
    b: Builder, x: Tensor, scale: Tensor, zero: Tensor | None = None, *, axis: int = 1
) -> Tensor:
    return b.DequantizeLinear(x, scale, zero, axis=axis)
