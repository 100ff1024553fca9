"""Comparisons, and the larger or smaller of two."""

from functools import partial

from lowerline.lowering.builder import Builder, Tensor
from lowerline.lowering.rules.common.fixed_point import multiplier, scaled
from lowerline.lowering.rules.tfl.builtin import builtin, on_codes
from lowerline.lowering.rules.tfl.quantization import Operand, Output, Quantized, real
from lowerline.support.dtypes import I16, is_float

_AS_ONNX = {
    "EQUAL": "Equal",
    "GREATER": "Greater",
    "GREATER_EQUAL": "GreaterOrEqual",
    "LESS": "Less",
    "LESS_EQUAL": "LessOrEqual",
}
_FRACTION, _INT16_FRACTION = 8, 15  # bits


def _fixed_point(b: Builder, x: Quantized, unit: float, fraction: int) -> Tensor:
    factor = multiplier(b, x.scale / unit)
    return b.map(lambda v: scaled(x.centered(v) << fraction, *factor), x.codes)


def _compare(name: str, b: Builder, x: Operand, y: Operand, *, out: Output) -> Tensor:
    """Bytes are rounded to 1/256 first, and int16 values to a small part of the larger step."""
    if isinstance(x, Quantized) and isinstance(y, Quantized):
        if x.codes.dtype == I16:
            unit = 2 * max(x.scale.item(), y.scale.item())
            return b.op(name, *(_fixed_point(b, z, unit, _INT16_FRACTION) for z in (x, y)))
        if x.scale < 1 and y.scale < 1:  # with larger steps, LiteRT's shift is undefined
            return b.op(name, *(_fixed_point(b, z, 1, _FRACTION) for z in (x, y)))
    return b.op(name, real(b, x), real(b, y))


for _ours, _theirs in _AS_ONNX.items():
    builtin(_ours)(partial(_compare, _theirs))


@builtin("NOT_EQUAL")
def not_equal(b: Builder, x: Operand, y: Operand, *, out: Output) -> Tensor:
    return b.Not(_compare("Equal", b, x, y, out=out))


@on_codes("MAXIMUM")
def maximum(b: Builder, x: Tensor, y: Tensor) -> Tensor:
    """The second operand, if either is NaN."""
    return b.Where(b.Greater(x, y), x, y) if is_float(x.dtype) else b.Max(x, y)


@on_codes("MINIMUM")
def minimum(b: Builder, x: Tensor, y: Tensor) -> Tensor:
    return b.Where(b.Less(x, y), x, y) if is_float(x.dtype) else b.Min(x, y)
