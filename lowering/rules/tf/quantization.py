"""Simulated quantization: floats that are rounded to a grid, and stay floats."""

from typing import Any

from lowerline.lowering.builder import Builder, Expr, Tensor
from lowerline.lowering.rules.common.arguments import one_of
from lowerline.lowering.rules.common.composing import along, axis_of
from lowerline.lowering.rules.tf.common import rule
from lowerline.support.dtypes import F32
from lowerline.support.errors import ModelError


def _bound(b: Builder, x: Tensor, bound: Tensor, axis: int | None) -> Tensor:
    """A scalar, or one value for each index of an axis, ready to broadcast."""
    return b.reshape(bound, []) if axis is None else along(b, x, axis, bound, "a bound")


def _check_range(b: Builder, low: Tensor, high: Tensor) -> None:
    b.check(b.min(low <= high).item(), "the range ends before it starts")


def _fake_quant(
    b: Builder,
    x: Tensor,
    low: Tensor,
    high: Tensor,
    num_bits: int = 8,
    narrow_range: bool = False,
    divides: bool = False,
) -> Tensor:
    """The range is shifted so that 0 lies on the grid.

    One kernel `divides` by the step and the others multiply by its inverse, which decides ties.
    """
    if not 2 <= num_bits <= 16:
        raise ModelError(f"num_bits must be between 2 and 16, not {num_bits}")
    _check_range(b, low, high)
    first, last = 1 if narrow_range else 0, (1 << num_bits) - 1
    step, inverse = (high - low) / (last - first), (last - first) / (high - low)
    zero = (b.clamp(first - low / step, first, last) + 0.5).floor()

    def element(v: Expr, step: Expr, inverse: Expr, zero: Expr, unset: Expr) -> Expr:
        start, end = (first - zero) * step, (last - zero) * step
        offset = b.clamp(v, start, end) - start
        level = ((offset / step if divides else offset * inverse) + (first - zero) + 0.5).floor()
        return b.select(unset, 0, level * step)

    return b.map(element, x, step, inverse, zero, (low == 0) & (high == 0))


@rule("FakeQuantWithMinMaxArgs")
def fake_quant_args(
    b: Builder, x: Tensor, *, min: float = -6.0, max: float = 6.0, **grid: Any
) -> Tensor:
    if min >= max:
        raise ModelError(f"min must be less than max, but they are {min} and {max}")
    return _fake_quant(b, x, b.constant(min, F32), b.constant(max, F32), **grid)


@rule("FakeQuantWithMinMaxVars")
def fake_quant_vars(b: Builder, x: Tensor, low: Tensor, high: Tensor, **grid: Any) -> Tensor:
    return _fake_quant(
        b, x, _bound(b, x, low, None), _bound(b, x, high, None), divides=True, **grid
    )


@rule("FakeQuantWithMinMaxVarsPerChannel")
def fake_quant_channels(b: Builder, x: Tensor, low: Tensor, high: Tensor, **grid: Any) -> Tensor:
    return _fake_quant(b, x, _bound(b, x, low, -1), _bound(b, x, high, -1), **grid)


@rule("QuantizeAndDequantizeV2", "QuantizeAndDequantizeV4")
def quantize_and_dequantize(
    b: Builder,
    x: Tensor,
    low: Tensor,
    high: Tensor,
    *,
    signed_input: bool = True,
    num_bits: int = 8,
    range_given: bool = False,
    round_mode: str = "HALF_TO_EVEN",
    narrow_range: bool = False,
    axis: int = -1,
) -> Tensor:
    """The grid is symmetric about 0, and just wide enough for the range. An axis of -1 is none."""
    one_of("round_mode", round_mode, "HALF_TO_EVEN", "HALF_UP")
    if not 0 < num_bits < 62:
        raise ModelError(f"num_bits cannot be {num_bits}")
    if range_given:
        low, high = (_bound(b, x, end, None if axis == -1 else axis) for end in (low, high))
        _check_range(b, low, high)
    else:
        others = [k for k in range(x.rank) if axis == -1 or k != x.axis(axis)]
        low, high = b.min(x, others, keepdims=True), b.max(x, others, keepdims=True)
    last = float((1 << num_bits - bool(signed_input)) - 1)
    first = -(last + (not narrow_range)) if signed_input else 0.0
    scales = [
        b.select(n * end > 0, n / end, float("inf")) for n, end in ((first, low), (last, high))
    ]
    by_low = scales[0] < scales[1]
    step = b.select(by_low, low / first, high / last)
    if range_given:
        x = b.clamp(x, b.select(by_low, low, first * step), b.select(by_low, last * step, high))
    scaled = b.select(x == 0, 0, x * b.minimum(*scales))
    return (scaled.round() if round_mode == "HALF_TO_EVEN" else (scaled + 0.5).floor()) * step


@rule("QuantizeAndDequantizeV3", specializes="the number of bits")
def quantize_and_dequantize_v3(
    b: Builder,
    x: Tensor,
    low: Tensor,
    high: Tensor,
    bits: Tensor,
    *,
    range_given: bool = True,
    **rest: Any,
) -> Tensor:
    count = axis_of(b, bits)
    return quantize_and_dequantize(b, x, low, high, num_bits=count, range_given=range_given, **rest)
