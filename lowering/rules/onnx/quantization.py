"""Linear quantization, and products of quantized tensors."""

from typing import Any

import numpy as np

from lowerline.lowering.builder import Builder, Expr, Tensor
from lowerline.lowering.expr.nodes import MAX_SIZE
from lowerline.lowering.rules.common.arguments import shaped, widen
from lowerline.lowering.rules.onnx.convolution import convolve
from lowerline.lowering.rules.onnx.matmul import product
from lowerline.lowering.rules.registry import rule
from lowerline.support import dtypes
from lowerline.support.dtypes import F32, F64, I16, I32, NAMES, U8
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


def _quantized(
    b: Builder, x: Tensor, zero: Tensor | None, dtype: np.dtype, saturate: bool = True
) -> Tensor:
    """Scaled values as `dtype`. Ties go to the even number before the zero point is added."""

    def element(v: Expr, zero: Expr | None) -> Expr:
        v = v.round() if dtypes.is_integer(dtype) else v
        v = v if zero is None else v + zero.cast(v.dtype)
        if dtypes.is_float(dtype):
            return v.cast(dtype, saturate=saturate)
        low, high = dtypes.integer_range(dtype)
        v = v.cast(F64) if dtype.itemsize > 2 else v  # a float32 cannot hold such bounds
        v = b.select(v > low, v, low)  # NaN too, whose conversion would differ between CPUs
        return b.select(v < high, v, high).cast(dtype)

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


def _centered(x: Tensor, zero: Tensor | None, dtype: np.dtype) -> Tensor:
    return x.cast(dtype) if zero is None else x.cast(dtype) - zero.cast(dtype)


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
    dividend, divisor = (b.rounded(z.cast(real)) if precision else z.cast(real) for z in (x, scale))
    scaled = dividend / _spread(b, divisor, x, axis, block_size)
    scaled = b.rounded(scaled) if precision else scaled
    return _quantized(b, scaled, zero, dtype, bool(saturate))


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
    wide = dtypes.widened(dtype)
    zero = None if zero is None else _spread(b, zero, x, axis, block_size)
    steps = _centered(x, zero, I32 if dtypes.is_integer(x.dtype) else wide)
    values = steps.cast(wide) * _spread(b, scale.cast(wide), x, axis, block_size)
    return b.rounded(values.cast(dtype))


@rule("DynamicQuantizeLinear")
def dynamic_quantize_linear(b: Builder, x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    low, high = b.minimum(b.min(x), 0), b.maximum(b.max(x), 0)
    scale = b.select(low == high, 1, (high - low) / 255)
    zero = _quantized(b, -low / scale, None, U8)
    return _quantized(b, x / scale, zero, U8), scale, zero


def _is_zero(zero: Tensor) -> bool:
    return zero.array is not None and not zero.array.any()


def _of_lines(b: Builder, values: Tensor, x: Tensor, summed: int) -> Tensor:
    """Parameters of a matrix, of its rows (`summed` is -1) or of its columns (`summed` is -2)."""
    if values.size == 1:
        return b.view(values, [])
    shape = list(x.shape)
    shape[summed] = 1
    is_column = values.rank == 1 and summed == -1
    return b.broadcast_to(b.view(values, [values.size, 1]) if is_column else values, shape)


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
    """The bytes are multiplied as they are, and sums of rows and columns correct the result."""
    left, right = _matrices(b, x, y)
    total, rows = product(b, left, right, lambda v: v.cast(I32)), b.sum(left.cast(I32), -1, True)
    if x_zero is not None and not _is_zero(x_zero):
        zero = _of_lines(b, x_zero.cast(I32), left, -1)
        total = total - zero * b.sum(right.cast(I32), -2, keepdims=True)
        rows = rows - zero * b.cast(left.shape[-1], I32)
    if y_zero is not None and not _is_zero(y_zero):
        total = total - _of_lines(b, y_zero.cast(I32), right, -2) * rows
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
    if dtypes.is_integer(x.dtype) and dtypes.is_integer(y.dtype):
        total = matmul_integer(b, left, right, x_zero, y_zero).cast(F32)
    else:
        total = product(
            b,
            _centered(left, _of_lines(b, x_zero, left, -1), F32),
            _centered(right, _of_lines(b, y_zero, right, -2), F32),
        )
    step = _of_lines(b, widen(x_scale), left, -1) * _of_lines(b, widen(y_scale), right, -2)
    scaled = total * (step / _of_lines(b, widen(scale), total, -1))
    result = _quantized(b, scaled, _of_lines(b, zero, total, -1), zero.dtype)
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
    """The bytes are multiplied as they are, and sums of weights and windows correct the result.

    The padding stands for real zeros, so it holds the zero point.
    """
    x_zero, w_zero = (
        None if zero is None or _is_zero(zero) else _spread(b, zero, t, axis)
        for zero, t, axis in ((x_zero, x, 1), (w_zero, w, 0))
    )
    if x_zero is not None and x_zero.rank:  # no one value can fill the padding
        x, x_zero = _centered(x, x_zero, I16), None
    if w_zero is not None and w.shape[1:2] == (1,):  # the windows' sums would double the work
        w, w_zero = _centered(w, w_zero, I16), None
    fill = None if x_zero is None else b.cast(x_zero.item(), x.dtype)
    total = convolve(b, x, w, lambda v: v.cast(I32), fill, **attributes)
    if x_zero is not None:
        weights = b.sum(_centered(w, w_zero, I32), range(1, w.rank), keepdims=True)
        total = total - x_zero.cast(I32) * b.move_axis(weights, 0, 1)
    if w_zero is not None:
        zeros = b.move_axis(w_zero, 0, 1) if w_zero.rank else w_zero
        total = total - zeros.cast(I32) * _window_sums(b, x, w, fill, **attributes)
    return total


def _window_sums(
    b: Builder, x: Tensor, w: Tensor, fill: Expr | None, *, group: int = 1, **attributes: Any
) -> Tensor:
    """The convolution with weights that are all 1, which the filters of a group share."""
    (batch, _, *sizes), (filters, depth, *kernel) = x.shape, w.shape
    pixels = b.sum(b.view(x, [batch, group, depth, *sizes]).cast(I32), 2)
    fill = None if fill is None else fill.cast(I32) * b.cast(depth, I32)
    ones = b.full([group, 1, *kernel], 1, I32)
    sums = convolve(b, pixels, ones, lambda v: v, fill, group=group, **attributes)
    if group == 1:
        return sums
    each = filters // group
    return b.compute([batch, filters, *sums.shape[2:]], lambda n, f, *at: sums[n, f // each, *at])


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
    return _quantized(b, total.cast(step.dtype) * step, b.reshape(zero, []), zero.dtype)
