"""Broadcasting arithmetic, comparisons and logic."""

import operator
from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np

from lowerline.lowering.builder import Builder, Expr, Tensor
from lowerline.lowering.registry import rule
from lowerline.lowering.rules.onnx.arguments import one_of
from lowerline.support import dtypes
from lowerline.support.dtypes import BOOL, F64, I64, U64


def _aligned(b: Builder, x: Tensor, y: Tensor, axis: int | None) -> Tensor:
    """Before opset 7, `axis` says where in the first operand's shape the second's begins."""
    if axis is None:
        return y
    return b.reshape(y, [*y.shape, *[1] * (x.rank - x.axis(axis) - y.rank)])


def _binary(name: str, function: Callable[[Builder, Tensor, Tensor], Tensor]) -> None:
    @rule(name)
    def binary(
        b: Builder, x: Tensor, y: Tensor, *, axis: int | None = None, broadcast: int = 0
    ) -> Tensor:
        return function(b, x, _aligned(b, x, y, axis))


def check_divisor(b: Builder, y: Tensor) -> None:
    if dtypes.is_integer(y.dtype):
        b.check(b.min(y.cast(BOOL)).item(), "integer division by zero")


def _divide(b: Builder, x: Tensor, y: Tensor) -> Tensor:
    check_divisor(b, y)
    return x / y


def _integer_power(b: Builder, base: Expr, exponent: Expr) -> Expr:
    """By squaring, since a float64 cannot hold every int64. Negative powers truncate."""
    result, square, bits = b.literal(1, base.dtype), base, exponent.cast(I64)
    for bit in range(min(64, 8 * exponent.dtype.itemsize)):
        result = b.select((bits >> bit) & 1 != 0, result * square, result)
        square = square * square
    if exponent.dtype == U64:
        return result
    return b.select((bits < 0) & (abs(base) != 1), 0, result)


def _power(b: Builder, x: Tensor, y: Tensor) -> Tensor:
    if dtypes.is_integer(x.dtype) and dtypes.is_integer(y.dtype):
        return b.map(lambda u, v: _integer_power(b, u, v), x, y)
    dtype = dtypes.widened(x.dtype)
    # An exponent that gets rounded may lose its parity, and the result its sign.
    fits = np.can_cast(dtypes.widened(y.dtype), dtype) or (
        y.array is not None and np.array_equal(y.array.astype(dtype), y.array)
    )
    dtype = dtype if fits and dtypes.is_float(dtype) else F64
    return b.map(lambda u, v: (u.cast(dtype) ** v.cast(dtype)).cast(x.dtype), x, y)


_OPERATORS: dict[str, Callable[[Any, Any], Any]] = {
    "Add": operator.add,
    "Sub": operator.sub,
    "Mul": operator.mul,
    "And": operator.and_,
    "Or": operator.or_,
    "Xor": operator.xor,
    "BitwiseAnd": operator.and_,
    "BitwiseOr": operator.or_,
    "BitwiseXor": operator.xor,
    "Equal": operator.eq,
    "Less": operator.lt,
    "LessOrEqual": operator.le,
    "Greater": operator.gt,
    "GreaterOrEqual": operator.ge,
}
for _name, _operator in _OPERATORS.items():
    _binary(_name, lambda b, x, y, apply=_operator: apply(x, y))
_binary("Div", _divide)
_binary("Pow", _power)


@rule("Mod")
def mod(b: Builder, x: Tensor, y: Tensor, *, fmod: int = 0) -> Tensor:
    one_of("fmod", fmod, 0, 1)
    check_divisor(b, y)
    if fmod:
        return x.fmod(y)
    return b.map(lambda u, v: (u % v).copysign(v), x, y) if dtypes.is_float(x.dtype) else x % y


@rule("BitShift")
def bit_shift(b: Builder, x: Tensor, y: Tensor, *, direction: str) -> Tensor:
    one_of("direction", direction, "LEFT", "RIGHT")
    last = 8 * x.dtype.itemsize - 1

    def element(v: Expr, amount: Expr) -> Expr:
        inside = (amount >= 0) & (amount <= last)
        amount = b.select(inside, amount, last)  # a CPU would take it modulo the width
        if direction == "RIGHT" and not dtypes.is_unsigned(x.dtype):
            return v >> amount
        return b.select(inside, v << amount if direction == "LEFT" else v >> amount, 0)

    return b.map(element, x, y)


@rule("Sum")
def sum_(b: Builder, *inputs: Tensor) -> Tensor:
    return b.map(lambda *values: reduce(operator.add, values), *inputs)


@rule("Mean")
def mean(b: Builder, *inputs: Tensor) -> Tensor:
    return b.map(lambda *values: reduce(operator.add, values) / len(values), *inputs)


@rule("Max")
def max_(b: Builder, *inputs: Tensor) -> Tensor:
    return b.map(lambda *values: reduce(b.maximum, values), *inputs)


@rule("Min")
def min_(b: Builder, *inputs: Tensor) -> Tensor:
    return b.map(lambda *values: reduce(b.minimum, values), *inputs)


@rule("Where")
def where(b: Builder, condition: Tensor, x: Tensor, y: Tensor) -> Tensor:
    return b.select(condition.cast(BOOL), x, y)
