"""Quantized operands and results: a code `q` stands for `scale * (q - zero_point)`."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from lowerline.lowering.builder import Builder, Dim, Expr, Tensor
from lowerline.lowering.rules.common.arguments import bounded, ranked
from lowerline.lowering.rules.common.composing import finite_range
from lowerline.lowering.rules.common.fixed_point import (
    Multiplier,
    per_channel,
    rounded,
    saturated,
    scaled,
)
from lowerline.support import dtypes
from lowerline.support.dtypes import F32, F64, I32
from lowerline.support.errors import ModelError
from lowerline.support.types import dtype_of

RANGES = {
    "NONE": (-math.inf, math.inf),
    "RELU": (0.0, math.inf),
    "RELU6": (0.0, 6.0),
    "RELU_0_TO_1": (0.0, 1.0),
    "RELU_N1_TO_1": (-1.0, 1.0),
}
"""The activations that clamp."""


@dataclass(frozen=True)
class Encoding:
    """The arrays have one element, or one for each channel along `axis`, or for each block."""

    dtype: np.dtype
    scale: np.ndarray
    zero_point: np.ndarray
    axis: int = 0
    block_size: int = 0
    """If any: how many neighbours along the last axis share a scale, which may be negative."""

    @staticmethod
    def of(entry: Mapping[str, Any], dtype: np.dtype | None = None) -> "Encoding":
        """From an entry of `input_quantization`, or of `output_quantization`, which has a type."""
        if "scale" not in entry or not (dtype or "type" in entry):
            raise ModelError("a quantization needs a scale, and that of an output also a type")
        dtype = dtype or dtype_of(entry["type"])
        scale, zero_point = np.asarray(entry["scale"], F32), np.asarray(entry.get("zero_point", 0))
        if not dtypes.is_integer(dtype):
            raise ModelError(f"a quantized tensor cannot be of {dtypes.NAMES[dtype]}")
        block_size = bounded("block_size", entry.get("block_size", 0), 0)
        if not (np.isfinite(scale).all() and (block_size or ((scale >= 0).all() and scale.any()))):
            raise ModelError("a quantization scale must be positive")
        if zero_point.size not in (1, scale.size):
            raise ModelError(f"{zero_point.size} zero points do not fit {scale.size} scales")
        low, high = dtypes.integer_range(dtype)
        if not dtypes.is_integer(zero_point.dtype):
            raise ModelError("a zero point must be an integer")
        if int(zero_point.min()) < low - high or int(zero_point.max()) > high - low:
            raise ModelError(f"a zero point is far outside the range of {dtypes.NAMES[dtype]}")
        return Encoding(dtype, scale, zero_point, entry.get("axis", 0), block_size)

    @property
    def zero(self) -> int:
        """The zero point, where the op allows only one."""
        if self.zero_point.size != 1:
            raise ModelError("the op cannot take a zero point for each channel")
        return self.zero_point.item()

    @property
    def step(self) -> np.ndarray:
        """The scale, where the op allows only one."""
        if self.scale.size != 1 or self.block_size:
            unit = "block" if self.block_size else "channel"
            raise ModelError(f"the op cannot take a scale for each {unit}")
        return self.scale.reshape(())

    def check_channels(self, b: Builder, x: Tensor) -> int:
        """The axis of `x` that has a scale for each index."""
        axis = x.axis(self.axis if x.rank > 1 else 0)  # a bias may name its weights' axis
        count = self.scale.size
        b.same(x.shape[axis], count, "{} scales do not fit axis {} of {}", count, axis, x.shape)
        return axis

    def of_blocks(self, b: Builder, x: Tensor) -> list[Any]:
        """The scales and the zero points, with the axes of `x`. The latter may be one number."""
        *rows, depth = ranked(x, 1, "a tensor with blocks")
        shape = [*rows, (depth + self.block_size - 1) // self.block_size]
        count, message = self.scale.size, "{} scales do not fit blocks of {} in {}"
        b.same(b.product(shape), count, message, count, self.block_size, x.shape)
        zeros = per_channel(b, self.zero_point, I32)
        return [
            b.view(values, shape) if isinstance(values, Tensor) else values
            for values in (b.constant(self.scale), zeros)
        ]

    def spread(self, b: Builder, values: Any, shape: Sequence[Dim]) -> Any:
        """From one value for each block to one for each element."""
        if not isinstance(values, Tensor):
            return values
        return b.compute(shape, lambda *i: values[*i[:-1], i[-1] // self.block_size])

    def operands(self, b: Builder, x: Tensor) -> list[Any]:
        """The scale and the zero point, to broadcast with `x` in `b.map`."""
        if self.block_size:
            return [self.spread(b, values, x.shape) for values in self.of_blocks(b, x)]
        if self.scale.size == 1:
            return [self.scale.item(), self.zero]
        shape = [-1] + [1] * (x.rank - 1 - self.check_channels(b, x))
        pairs = (self.scale, F32), (self.zero_point, I32)
        return [per_channel(b, values.reshape(shape), dtype) for values, dtype in pairs]

    def same_as(self, other: "Encoding") -> bool:
        pairs = (self.scale, other.scale), (self.zero_point, other.zero_point)
        return self.dtype == other.dtype and all(np.array_equal(*pair) for pair in pairs)


@dataclass(frozen=True)
class Quantized:
    codes: Tensor
    encoding: Encoding

    @property
    def scale(self) -> np.ndarray:
        return self.encoding.step

    def centered(self, code: Expr) -> Expr:
        """A code less the zero point, as an int32."""
        return code.cast(I32) - self.encoding.zero


Operand = Tensor | Quantized


def ratio(*scales: Any) -> np.ndarray:
    """The product of some scales over the last one, in float64."""
    *factors, divisor = (np.asarray(scale, F64) for scale in scales)
    return np.asarray(math.prod(factors) / divisor)


def codes(x: Any) -> Any:
    """The tensor as it is stored."""
    return x.codes if isinstance(x, Quantized) else x


def with_codes(x: Operand, moved: Tensor) -> Operand:
    """`x` after its elements were rearranged."""
    return replace(x, codes=moved) if isinstance(x, Quantized) else moved


def real(b: Builder, x: Any) -> Any:
    """The numbers that a tensor stands for."""
    if not isinstance(x, Quantized):
        return x
    return decoded(b, x.codes, *x.encoding.operands(b, x.codes))


def decoded(b: Builder, codes: Tensor, scale: Any, zero: Any) -> Tensor:
    def element(v: Expr, scale: Any, zero: Any) -> Expr:
        return (v.cast(I32) - b.cast(zero, I32)).cast(F32) * scale

    return b.map(element, codes, scale, zero)


def _range(activation: str) -> tuple[float, float]:
    """Kernels that can only clip accept TANH, and do nothing for it."""
    if activation not in (*RANGES, "TANH"):
        raise ModelError(f"the activation {activation} is not supported")
    return RANGES.get(activation, RANGES["NONE"])


def activate(b: Builder, x: Tensor, activation: str) -> Tensor:
    if activation == "TANH":
        return b.Tanh(x)
    if activation in ("NONE", "RELU"):
        return x if activation == "NONE" else b.Relu(x)
    return _clip(b, x, activation)


def _clip(b: Builder, x: Tensor, activation: str) -> Tensor:
    low, high = _range(activation)
    if not dtypes.is_float(x.dtype) and high == -low == math.inf:
        return x
    least, most = finite_range(x.dtype)
    bounds = max(least, low), min(most, high)
    return b.Clip(x, *(b.constant(bound, x.dtype) for bound in bounds))


@dataclass(frozen=True)
class Output:
    """What becomes of an op's result: the fused activation, and then the encoding, if any."""

    b: Builder
    activation: str
    given: Encoding | None

    @property
    def encoding(self) -> Encoding:
        if self.given is None:
            raise ModelError("the inputs are quantized, but the output is not")
        return self.given

    @property
    def scale(self) -> np.ndarray:
        return self.encoding.step

    def from_real(self, y: Tensor) -> Tensor:
        return self._encoded(activate(self.b, y, self.activation))

    def clipped(self, y: Tensor) -> Tensor:
        """As most kernels end: even without an activation, infinities become the largest floats."""
        return self._encoded(_clip(self.b, y, self.activation))

    def _encoded(self, y: Tensor) -> Tensor:
        if (encoding := self.given) is None:
            return y
        b = self.b

        def code(v: Expr, scale: Any, zero: Any) -> Expr:
            steps = rounded(b.select(v.isnan(), 0, v).cast(F32) / scale) + b.cast(zero, F32)
            return saturated(steps, encoding.dtype)

        return b.map(code, y, *encoding.operands(b, y))

    def _bounds(self) -> tuple[int, int]:
        """Of the codes that the activation allows."""
        steps = np.array(_range(self.activation), F32) / self.scale.item()
        bounds = np.trunc(steps.astype(float) + np.copysign(0.5, steps)) + self.encoding.zero
        low, high = np.clip(bounds, *dtypes.integer_range(self.encoding.dtype))
        return int(low), int(high)

    def clamped(self, code: Expr) -> Expr:
        """An int32 within those bounds, in the output's type."""
        return self.b.clamp(code, *self._bounds()).cast(self.encoding.dtype)

    def code(self, steps: Expr) -> Expr:
        """The code that lies an int32 number of steps from zero."""
        return self.clamped(steps + self.encoding.zero)

    def scaled_code(self, x: Expr, *factor: Any) -> Expr:
        """From a wide integer that the fields of a `Multiplier` turn into steps."""
        return self.code(scaled(x, *factor, is_rectified=self._bounds()[0] >= self.encoding.zero))

    def requantized(self, x: Tensor, factor: Multiplier) -> Tensor:
        return self.b.map(self.scaled_code, x, *factor)
