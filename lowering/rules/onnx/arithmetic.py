"""Broadcasting arithmetic, comparisons and logic."""

import operator
from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any

import numpy as np

from lowerline.lowering.builder import Builder, Expr, Tensor
from lowerline.lowering.expr.scalars import integer_power
from lowerline.lowering.rules.common.arguments import check_divisor, one_of
from lowerline.lowering.rules.registry import rule
from lowerline.support import dtypes
from lowerline.support.dtypes import BOOL, F64, NAMES
from lowerline.support.errors import ModelError

_AT_ONCE = 16


def _aligned(b: Builder, x: Tensor, y: Tensor, axis: int | None) -> Tensor:
    """Before opset 7, `axis` says where in the first operand's shape the second's begins."""
    if axis is None:
        return y
    spare = x.rank - x.axis(axis) - y.rank
    b.check(spare >= 0, "{} does not fit in {} from axis {} on", y.shape, x.shape, axis)
    return b.view(y, [*y.shape, *[1] * spare])


def _binary(name: str, function: Callable[[Builder, Tensor, Tensor], Tensor]) -> None:
    @rule(name)
    def binary(
        b: Builder, x: Tensor, y: Tensor, *, axis: int | None = None, broadcast: int = 0
    ) -> Tensor:
        return function(b, x, _aligned(b, x, y, axis))


def _divide(b: Builder, x: Tensor, y: Tensor) -> Tensor:
    check_divisor(b, y)
    return x / y


def _power(b: Builder, x: Tensor, y: Tensor) -> Tensor:
    if dtypes.is_integer(x.dtype) and dtypes.is_integer(y.dtype):
        return b.map(integer_power, x, y)
    if dtypes.is_complex(x.dtype):
        return x**y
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


def _combined(
    b: Builder, function: Callable[[Any, Any], Any], inputs: Sequence[Tensor], divisor: int = 1
) -> Tensor:
    """From left to right, a few inputs to a formula. Only the result rounds to a narrow type."""
    dtype, wide = inputs[0].dtype, dtypes.widened(inputs[0].dtype)
    if other := [x for x in inputs if x.dtype != dtype]:
        raise ModelError(f"the element types differ: {NAMES[dtype]} and {NAMES[other[0].dtype]}")

    def partial(*values: Expr) -> Expr:
        return reduce(function, (v.cast(wide) for v in values))

    def whole(*values: Expr) -> Expr:
        return (partial(*values) / divisor if divisor > 1 else partial(*values)).cast(dtype)

    *groups, last = (inputs[k : k + _AT_ONCE] for k in range(0, len(inputs), _AT_ONCE))
    so_far: list[Tensor] = []
    for group in groups:
        so_far = [b.map(partial, *so_far, *group)]
    return b.map(whole, *so_far, *last)


@rule("Sum")
def sum_(b: Builder, first: Tensor, *rest: Tensor) -> Tensor:
    return _combined(b, operator.add, [first, *rest])


@rule("Mean")
def mean(b: Builder, first: Tensor, *rest: Tensor) -> Tensor:
    return _combined(b, operator.add, [first, *rest], 1 + len(rest))


@rule("Max")
def max_(b: Builder, first: Tensor, *rest: Tensor) -> Tensor:
    return _combined(b, b.maximum, [first, *rest])


@rule("Min")
def min_(b: Builder, first: Tensor, *rest: Tensor) -> Tensor:
    return _combined(b, b.minimum, [first, *rest])


@rule("Where")
def where(b: Builder, condition: Tensor, x: Tensor, y: Tensor) -> Tensor:
    return b.select(condition.cast(BOOL), x, y)
