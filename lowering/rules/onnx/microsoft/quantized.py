"""The quantized ops of ONNX Runtime: each dequantizes, computes and quantizes."""

from functools import partial
from typing import Any

from lowerline.lowering.builder import Builder, Tensor
from lowerline.lowering.rules.onnx.microsoft.fused import MICROSOFT, biased
from lowerline.lowering.rules.registry import rule
from lowerline.support import dtypes
from lowerline.support.dtypes import F32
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
    values = _real(b, x, x_scale, x_zero)
    y = b.op(op, b.move_axis(values, -1, 1) if channels_last else values, **attributes)
    return _like(b, x, b.move_axis(y, 1, -1) if channels_last else y, scale, zero)


def _binary(
    op: str,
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
    result = b.op(op, _real(b, x, x_scale, x_zero), _real(b, y, y_scale, y_zero))
    return _like(b, x, result, scale, zero)


for _name in ("AveragePool", "GlobalAveragePool", "LeakyRelu", "Sigmoid"):
    rule(f"QLinear{_name}", domain=MICROSOFT)(partial(_unary, _name))
for _name in ("Add", "Mul"):
    rule(f"QLinear{_name}", domain=MICROSOFT)(partial(_binary, _name))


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
