"""Sums of products with weights, in each of TFLite's three number formats.

Float: both are floats. Dynamic range: the weights are integers, and each row of the float input is
quantized when the model runs. Full integer: the sums are rescaled in fixed point.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from lowerline.lowering.builder import Builder, Dim, Expr, Tensor
from lowerline.lowering.rules.common.fixed_point import multiplier, per_channel, rounded
from lowerline.lowering.rules.tfl.builtin import quantized
from lowerline.lowering.rules.tfl.quantization import Operand, Output, Quantized, codes, ratio
from lowerline.support import dtypes
from lowerline.support.dtypes import F32, F64, I8, I16, I32, I64, U8
from lowerline.support.errors import ModelError

_FAR = 1 << 30  # more steps than any output has
_MOST_TERMS = 1 << 14  # whose sum fits an int32, if each is a byte times a byte's steps


@dataclass(frozen=True)
class WeightedSum:
    """A bilinear op."""

    of: Callable[[Tensor, Tensor], Tensor]
    """Takes two tensors of one type."""
    of_bytes: Callable[[Tensor, Tensor, Tensor, Tensor], Tensor] | None = None
    """ONNX's op for two 8-bit tensors and their zero points, if it has one."""
    channels: int = -1
    """The result's axis that biases and scales run along."""
    filters: int = 0
    """The same axis of the weights."""
    by_row: bool = False
    """Whether each row of the input has its own dynamic range, and not each item of the batch."""
    rounds_once: bool = False
    """Whether LiteRT rescales the sums in float64, and not in fixed point."""
    clips: bool = True
    """Whether a float result is `Output.clipped`."""

    def shape_for(self, b: Builder, y: Tensor, count: Dim, message: str) -> list[Any]:
        """The shape in which `count` values, one for each channel, broadcast with a result."""
        axis = y.axis(self.channels)
        count = b.same(count, y.shape[axis], message, count, y.shape[axis])
        return [count] + [1] * (y.rank - 1 - axis)

    def biased(self, b: Builder, y: Tensor, bias: Tensor | None) -> Tensor:
        if bias is None:
            return y
        shape = self.shape_for(b, y, bias.size, "a bias of {} does not fit {} channels")
        return b.Add(y, _like(b.reshape(bias, shape), y))

    def scales(self, b: Builder, y: Tensor, w: Quantized) -> np.ndarray:
        """Those of the weights, to broadcast with a result."""
        if (scale := w.encoding.scale).size == 1 or w.encoding.block_size:
            return w.scale
        return scale.reshape(self.shape_for(b, y, scale.size, "{} scales do not fit {} channels"))


def _like(parameter: Tensor, x: Tensor) -> Tensor:
    """In the type of `x`. Between integers and floats that would take a scale."""
    if dtypes.is_float(parameter.dtype) != dtypes.is_float(x.dtype):
        names = (dtypes.NAMES[z.dtype] for z in (parameter, x))
        raise ModelError("weights or a bias of {} do not fit values of {}".format(*names))
    return parameter.cast(x.dtype)


def weighted(
    b: Builder,
    product: WeightedSum,
    x: Operand,
    w: Operand,
    bias: Operand | None,
    out: Output,
    asymmetric: bool = False,
) -> Tensor:
    """`asymmetric` gives a dynamic range a zero point."""
    if isinstance(x, Quantized):
        return _integer(b, product, x, quantized(w), codes(bias), out)
    if isinstance(w, Quantized):
        y = _dynamic_range(b, product, x, w, asymmetric)
    else:
        y = product.of(x, _like(w, x))
    y = product.biased(b, y, codes(bias))
    return out.clipped(y) if product.clips else out.from_real(y)


def _integer(
    b: Builder, product: WeightedSum, x: Quantized, w: Quantized, bias: Tensor | None, out: Output
) -> Tensor:
    stored = dtypes.widened(w.codes.dtype)
    # Of signed weights, only a matrix with one scale has a zero point.
    if stored != U8 and not (product.by_row and w.encoding.scale.size == 1):
        w = replace(w, encoding=replace(w.encoding, zero_point=np.array(0)))
    of_bytes, zeros = stored.itemsize == 1, _zero_points(b, product, w)
    steps = b.map(lambda v, zero: v.cast(I32) - zero, w.codes, zeros)
    if product.of_bytes and of_bytes and x.codes.dtype.itemsize == 1:
        both = (
            b.constant(x.encoding.zero, x.codes.dtype),
            b.constant(w.encoding.zero_point.tolist(), stored),
        )
        sums = product.of_bytes(x.codes, w.codes.cast(stored), *both)
    elif x.codes.dtype.itemsize == 1 or (of_bytes and bias is not None and bias.dtype == I32):
        sums = product.of(b.map(x.centered, x.codes), steps)
    else:
        sums = _long_sums(b, product, x, steps, of_bytes)
    sums, scales = product.biased(b, sums, bias), product.scales(b, sums, w)
    if out.given is None and out.activation == "NONE":
        return sums
    factor = ratio(x.scale, scales, out.scale)
    if not (product.rounds_once and of_bytes):
        return out.requantized(sums, multiplier(b, factor, sums.dtype))

    def code(total: Expr, factor: Any) -> Expr:
        return out.code(b.clamp(rounded(total.cast(F64) * factor), -_FAR, _FAR).cast(I32))

    return b.map(code, sums, per_channel(b, factor, F64))


def _zero_points(b: Builder, product: WeightedSum, w: Quantized) -> Any:
    """To broadcast with the weights. Circle's uint8 weights have one for each channel."""
    if w.encoding.zero_point.size == 1:
        return w.encoding.zero
    return replace(w.encoding, axis=product.filters).operands(b, w.codes)[1]


def _long_sums(
    b: Builder, product: WeightedSum, x: Quantized, weights: Tensor, of_bytes: bool
) -> Tensor:
    """In int64. The sums for each byte of an int16 fit an int32, and so take dot products."""
    sums = product.of(b.map(x.centered, x.codes).cast(I64), weights.cast(I64))
    is_short = b.knows(weights.size <= _MOST_TERMS * sums.shape[product.channels])
    if x.codes.dtype != I16 or x.encoding.zero or not of_bytes or not is_short:
        return sums
    parts = (x.codes >> 8).cast(I8), x.codes.cast(U8)
    high, low = (product.of(part.cast(I32), weights).cast(I64) for part in parts)
    return high * 256 + low


def _dynamic_range(
    b: Builder, product: WeightedSum, x: Tensor, w: Quantized, asymmetric: bool
) -> Tensor:
    axes = [-1] if product.by_row else range(1, x.rank)
    data, scale, zero = (asymmetric_codes if asymmetric else _symmetric)(b, x, axes)
    # Old files keep symmetric int8 weights in tensors of uint8.
    weights = w.codes.bitcast(I8) if w.codes.dtype == U8 else w.codes
    steps = b.map(lambda v, z: v.cast(I32) - z.cast(I32), data, zero)
    sums = product.of(steps, weights.cast(I32)).cast(F32)
    scales = per_channel(b, product.scales(b, sums, w), F32)
    return b.map(lambda v, s, t: v * (s * t), sums, scale, scales)


def _byte(steps: Expr, least: int) -> Expr:
    """NaN becomes the least."""
    above = Builder.select(steps > least, steps, least)
    return rounded(Builder.minimum(above, 127)).cast(I8)


def _symmetric(b: Builder, x: Tensor, axes: Any) -> tuple[Tensor, Tensor, Tensor]:
    """The codes, the scales and the zero points."""
    largest = b.max(abs(x), axes, keepdims=True)
    largest = b.map(lambda v: b.select(v > 0, v, 127), largest)
    data = b.map(lambda v, inverse: _byte(v * inverse, -127), x, 127 / largest)
    return data, largest / 127, b.constant(0, I8)


def asymmetric_codes(b: Builder, x: Tensor, axes: Any) -> tuple[Tensor, Tensor, Tensor]:
    def step(low: Expr, high: Expr) -> Expr:
        return b.select(low < high, (high - low) / 255, 1)

    low = b.minimum(b.min(x, axes, keepdims=True), 0).cast(F64)
    scale = b.map(step, low, b.maximum(b.max(x, axes, keepdims=True), 0).cast(F64))
    zero = b.map(lambda v, s: _byte(-128 - v / s, -128), low, scale)
    scale = scale.cast(F32)
    data = b.map(lambda v, z, r: _byte(z.cast(F32) + v * r, -128), x, zero, 1 / scale)
    return data, scale, zero
