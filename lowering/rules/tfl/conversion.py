"""Conversions between types and between encodings."""

from typing import Any

import numpy as np

from lowerline.lowering.builder import Builder, Expr, Tensor
from lowerline.lowering.rules.common.composing import tf
from lowerline.lowering.rules.common.fixed_point import multiplier, rounded, saturated
from lowerline.lowering.rules.tfl.builtin import builtin, on_codes, on_reals
from lowerline.lowering.rules.tfl.quantization import Operand, Output, Quantized, ratio, real
from lowerline.support import dtypes
from lowerline.support.dtypes import F32
from lowerline.support.errors import ModelError
from lowerline.support.types import dtype_of


@builtin("QUANTIZE")
def quantize(b: Builder, x: Operand, *, out: Output) -> Tensor:
    if out.given is None:
        raise ModelError("the output is not quantized")
    if not isinstance(x, Quantized):
        return out.from_real(x)
    return out.requantized(b.map(x.centered, x.codes), multiplier(b, ratio(x.scale, out.scale)))


@builtin("DEQUANTIZE")
def dequantize(b: Builder, x: Operand, *, out: Output) -> Tensor:
    if not dtypes.is_float((y := real(b, x)).dtype):
        raise ModelError("the input is neither quantized nor of floats")
    return y.cast(F32)


@on_reals("FAKE_QUANT")
def fake_quant(
    b: Builder,
    x: Tensor,
    *,
    min: float = -6.0,
    max: float = 6.0,
    num_bits: int = 8,
    narrow_range: bool = False,
) -> Tensor:
    """Unlike TensorFlow's, it counts steps from the range's start, which is also where NaN goes."""
    if not np.float32(min) < np.float32(max):
        raise ModelError(f"min must be less than max, but they are {min} and {max}")
    if not 2 <= num_bits <= 16:
        raise ModelError(f"num_bits must be between 2 and 16, not {num_bits}")
    first, last = int(narrow_range), (1 << num_bits) - 1
    step = (b.literal(max, F32) - min) / (last - first)
    zero = rounded(b.clamp(first - min / step, first, last))
    start, end = (first - zero) * step, (last - zero) * step

    def element(v: Expr) -> Expr:
        inside = b.minimum(b.select(v > start, v, start), end)
        return rounded((inside - start) * (1 / step)) * step + start

    return b.map(element, x)


@on_codes("DENSIFY")
def densify(b: Builder, x: Tensor) -> Tensor:
    """The importer expands sparse constants."""
    return x


@on_codes("CAST")
def cast(b: Builder, x: Tensor, *, out_type: Any) -> Tensor:
    """Floats saturate in an integer type. The way to a short float leads through float32."""
    dtype = dtype_of(out_type)
    if dtypes.is_float(x.dtype) and dtypes.is_integer(dtype):
        return b.map(lambda v: saturated(v, dtype), x)
    if dtypes.widened(dtype) == F32 != dtypes.widened(x.dtype):
        x = tf(b, "Cast", x, DstT=F32)
    return tf(b, "Cast", x, DstT=dtype)


@on_codes("BITCAST")
def bitcast(b: Builder, x: Tensor, *, out_type: Any) -> Tensor:
    return tf(b, "Bitcast", x, type=out_type)
