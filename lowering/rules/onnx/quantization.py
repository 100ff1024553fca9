"""Linear quantization, and products of quantized tensors."""

from typing import Any

import numpy as np

from lowerline.lowering.builder import Builder, Expr, Tensor
from lowerline.lowering.expr.nodes import MAX_SIZE
from lowerline.lowering.rules.common.arguments import shaped, widen
from lowerline.lowering.rules.common.quantization import Decoding, centered, encoded, grid, on_grid
from lowerline.lowering.rules.onnx.convolution import convolve
from lowerline.lowering.rules.onnx.matmul import product
from lowerline.lowering.rules.registry import rule
from lowerline.support import dtypes
from lowerline.support.dtypes import F32, F64, I32, I64, NAMES, U8
from lowerline.support.errors import ModelError


def _spread(b: Builder, values: Tensor, x: Tensor, axis: int, block: int = 0) -> Tensor:
    """Scales or zero points of the tensor, of an axis or of blocks, made to broadcast to `x`."""
    if values.size == 1 and (not block or values.rank != x.rank):
        return b.view(values, [])
    if block:
        b.check(block > 0, "block_size must be positive, not {}", block)
        axis, shape, block = x.axis(axis), list(x.shape), min(block, MAX_SIZE)
        shape[axis] = (shape[axis] + block - 1) // block
        shaped(b, values, shape, "the scales and zero points of blocks")
        return b.compute(x.shape, lambda *i: values[*i[:axis], i[axis] // block, *i[axis + 1 :]])
    if axis >= x.rank and x.rank < 2:  # the default axis, which such a tensor lacks
        return b.reshape(values, [])
    b.check(values.rank == 1, "scales and zero points of {} need a block_size", values.shape)
    size = x.shape[x.axis(axis)]
    return b.view(b.broadcast_to(values, [size]), [size, *[1] * (x.rank - x.axis(axis) - 1)])


def to_codes(
    b: Builder, x: Tensor, zero: Tensor | None, dtype: np.dtype, saturate: bool = True
) -> Tensor:
    """Scaled values as `dtype`. Ties go to the even number before the zero point is added."""

    def element(v: Expr, zero: Expr | None) -> Expr:
        if dtypes.is_float(dtype):
            return (v if zero is None else v + zero.cast(v.dtype)).cast(dtype, saturate=saturate)
        whole = I64 if dtype.itemsize > 2 else I32
        v = v.cast(F64) if whole == I64 else v  # a float32 cannot hold such bounds
        offset = b.literal(0, whole) if zero is None else zero.cast(whole)
        low, high = ((end - offset).cast(v.dtype) for end in dtypes.integer_range(dtype))
        v = b.select(v > low, v, low)  # NaN too, whose conversion would differ between CPUs
        return (b.select(v < high, v, high).round().cast(whole) + offset).cast(dtype)

    return b.map(element, widen(x), zero)


def _precision(scale: Tensor, given: int) -> np.dtype:
    if given:
        return dtypes.from_onnx(given)
    return (
        F32
        if dtypes.NAMES[scale.dtype] == "float8e8m0"
        else F64
        if scale.dtype == I32
        else scale.dtype
    )


@rule("QuantizeLinear")
def quantize_linear(
    b: Builder,
    x: Tensor,
    scale: Tensor,
    zero: Tensor | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
    precision: int = 0,
    saturate: int = 1,
) -> Tensor:
    dtype = dtypes.from_onnx(output_dtype) if output_dtype else U8 if zero is None else zero.dtype
    if zero is not None:
        if zero.dtype != dtype:
            raise ModelError(f"a zero point of {NAMES[zero.dtype]} does not fit {NAMES[dtype]}")
        zero = _spread(b, zero, x, axis, block_size)
    real = _precision(scale, precision)

    def precise(z: Tensor) -> Tensor:
        return b.rounded(z.cast(real)) if precision else z.cast(real)

    def encode(z: Tensor) -> Tensor:
        if (source := on_grid(z)) and source[1] == grid(dtype, divisor, zero):
            return source[0].codes
        return to_codes(b, precise(precise(z) / divisor), zero, dtype, bool(saturate))

    divisor = _spread(b, precise(scale), x, axis, block_size)
    is_uniform = not divisor.rank and (zero is None or not zero.rank)
    return encoded(b, x, encode) if is_uniform else encode(x)


@rule("DequantizeLinear")
def dequantize_linear(
    b: Builder,
    x: Tensor,
    scale: Tensor,
    zero: Tensor | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
) -> Tensor:
    dtype = _precision(scale, output_dtype)
    zero = None if zero is None else _spread(b, zero, x, axis, block_size)
    scale = _spread(b, scale.cast(dtypes.widened(dtype)), x, axis, block_size)
    result = b.rounded((decoding := Decoding(x, scale, zero)).values(b).cast(dtype))
    result.origin = decoding
    return result


@rule("DynamicQuantizeLinear")
def dynamic_quantize_linear(b: Builder, x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    low, high = b.minimum(b.min(x), 0), b.maximum(b.max(x), 0)
    scale = b.select(low == high, 1, (high - low) / 255)
    zero = to_codes(b, -low / scale, None, U8)
    return to_codes(b, x / scale, zero, U8), scale, zero


def _of_lines(b: Builder, values: Tensor, x: Tensor, summed: int) -> Tensor:
    """Parameters of a matrix, of its rows (`summed` is -1) or of its columns (`summed` is -2)."""
    if values.size == 1:
        return b.view(values, [])
    shape = list(x.shape)
    shape[summed] = 1
    is_column = values.rank == 1 and summed == -1
    return b.broadcast_to(b.view(values, [values.size, 1]) if is_column else values, shape)


def _lines_centered(b: Builder, x: Tensor, zero: Tensor | None, summed: int) -> Tensor:
    zero = None if zero is None else _of_lines(b, zero, x, summed)
    return centered(b, x, zero, I32 if dtypes.is_integer(x.dtype) else F32)


def _matrices(b: Builder, x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
    b.check(x.rank > 0 and y.rank > 0, "cannot multiply {} by {}", x.shape, y.shape)
    return (
        x if x.rank > 1 else b.view(x, [1, x.size]),
        y if y.rank > 1 else b.view(y, [y.size, 1]),
    )


def _without_added_axes(b: Builder, result: Tensor, x: Tensor, y: Tensor) -> Tensor:
    kept = [size for size, z in zip(result.shape[-2:], (x, y)) if z.rank > 1]
    return b.view(result, [*result.shape[:-2], *kept])


@rule("MatMulInteger")
def matmul_integer(
    b: Builder, x: Tensor, y: Tensor, x_zero: Tensor | None = None, y_zero: Tensor | None = None
) -> Tensor:
    left, right = _matrices(b, x, y)
    total = product(b, _lines_centered(b, left, x_zero, -1), _lines_centered(b, right, y_zero, -2))
    return _without_added_axes(b, total, x, y)


@rule("QLinearMatMul")
def qlinear_matmul(
    b: Builder,
    x: Tensor,
    x_scale: Tensor,
    x_zero: Tensor,
    y: Tensor,
    y_scale: Tensor,
    y_zero: Tensor,
    scale: Tensor,
    zero: Tensor,
) -> Tensor:
    left, right = _matrices(b, x, y)
    factors = _lines_centered(b, left, x_zero, -1), _lines_centered(b, right, y_zero, -2)
    common = I32 if all(z.dtype == I32 for z in factors) else F32
    total = product(b, factors[0].cast(common), factors[1].cast(common)).cast(F32)
    step = _of_lines(b, widen(x_scale), left, -1) * _of_lines(b, widen(y_scale), right, -2)
    scaled = total * (step / _of_lines(b, widen(scale), total, -1))
    result = to_codes(b, scaled, _of_lines(b, zero, total, -1), zero.dtype)
    return _without_added_axes(b, result, x, y)


@rule("ConvInteger")
def conv_integer(
    b: Builder,
    x: Tensor,
    w: Tensor,
    x_zero: Tensor | None = None,
    w_zero: Tensor | None = None,
    **attributes: Any,
) -> Tensor:
    x, w = (
        centered(b, t, None if zero is None else _spread(b, zero, t, axis))
        for t, zero, axis in ((x, x_zero, 1), (w, w_zero, 0))
    )
    return convolve(b, x, w, lambda v: v, **attributes)


@rule("QLinearConv")
def qlinear_conv(
    b: Builder,
    x: Tensor,
    x_scale: Tensor,
    x_zero: Tensor,
    w: Tensor,
    w_scale: Tensor,
    w_zero: Tensor,
    scale: Tensor,
    zero: Tensor,
    bias: Tensor | None = None,
    **attributes: Any,
) -> Tensor:
    total = conv_integer(b, x, w, x_zero, w_zero, **attributes)
    total = total if bias is None else total + _spread(b, bias, total, 1)
    step = b.reshape(x_scale, []) * _spread(b, w_scale, total, 1) / b.reshape(scale, [])
    return to_codes(b, total.cast(step.dtype) * step, b.reshape(zero, []), zero.dtype)
