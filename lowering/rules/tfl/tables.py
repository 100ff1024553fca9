"""Functions of int16 codes, which LiteRT interpolates in a table of 512 intervals."""

from collections.abc import Callable
from typing import Any

import numpy as np

from lowerline.lowering.builder import Builder, Expr, Tensor
from lowerline.lowering.rules.common.fixed_point import rounded, saturated
from lowerline.lowering.rules.tfl.builtin import Function
from lowerline.lowering.rules.tfl.quantization import Output, Quantized, real
from lowerline.support.dtypes import I16, I32, I64, integer_range

_INTERVALS, _FRACTION = 512, 7  # a code's low bits are its place within an interval
_LOW, _HIGH = integer_range(I16)


def interpolation(
    b: Builder, function: Callable[[Tensor], Tensor], scale: Any, zero: int, out_scale: Any
) -> Callable[[Expr], Expr]:
    """From a code to that of `function`, whose zero point is 0. Both are held in an int32.

    The table is computed in the type of the scales.
    """
    dtype = np.asarray(scale).dtype
    first, last = np.array([_LOW - zero, _HIGH - zero], dtype) * scale
    lowest, highest = np.array([_LOW, _HIGH], dtype) * out_scale
    width, inverse = (last - first) / _INTERVALS, (1 << 16) / (highest - lowest)
    starts = first + np.arange(_INTERVALS + 1, dtype=dtype) * width
    edges, middles = (
        function(b.constant(np.array(points))) * float(inverse)
        for points in ([*starts[:-1], last], starts + width / 2)
    )

    def entry(i: Expr) -> Expr:
        """It takes half of the error that a straight line would have in the interval's middle."""
        sample = rounded(edges[i])
        error = rounded((edges.get([i + 1]) + sample) / 2) - rounded(middles[i])
        return saturated(sample - b.select(i < _INTERVALS, rounded(error / 2), 0), I16).cast(I32)

    table = b.compute(edges.shape, entry)

    def lookup(code: Expr) -> Expr:
        code = b.clamp(code, _LOW, _HIGH)
        at, place = ((code - _LOW) >> _FRACTION).cast(I64), code & (1 << _FRACTION) - 1
        rise = (table[at + 1] - table[at]) * place
        return table[at] + ((rise + (1 << _FRACTION - 1)) >> _FRACTION)

    return lookup


def tabulated(function: Function) -> Function:
    """The `integer` rule of an elementwise one. For 8 bits, LiteRT's table has every code."""

    def rule(b: Builder, x: Quantized, *, out: Output, **attributes: Any) -> Tensor:
        if x.codes.dtype != I16 or out.encoding.dtype != I16:
            return out.from_real(function(b, real(b, x), **attributes))
        encodings = x.scale, x.encoding.zero, out.scale
        lookup = interpolation(b, lambda v: function(b, v, **attributes), *encodings)
        return b.map(lambda v: out.code(lookup(v.cast(I32))), x.codes)

    return rule
