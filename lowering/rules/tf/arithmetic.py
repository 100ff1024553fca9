"""Broadcasting arithmetic, comparisons and logic."""

from collections.abc import Callable

from lowerline.lowering.builder import Builder, Tensor
from lowerline.lowering.rules.common.arguments import check_divisor, shaped
from lowerline.lowering.rules.common.composing import along, channel_axis, like_onnx
from lowerline.lowering.rules.common.strings import concatenated
from lowerline.lowering.rules.common.tables import MISSING, positions_in
from lowerline.lowering.rules.common.words import Words
from lowerline.lowering.rules.tf.common import rule
from lowerline.support import dtypes
from lowerline.support.errors import ModelError

_ONNX = {
    "BitwiseAnd": "BitwiseAnd",
    "BitwiseOr": "BitwiseOr",
    "BitwiseXor": "BitwiseXor",
    "Div": "Div",
    "Greater": "Greater",
    "GreaterEqual": "GreaterOrEqual",
    "Less": "Less",
    "LessEqual": "LessOrEqual",
    "LogicalAnd": "And",
    "LogicalOr": "Or",
    "Maximum": "Max",
    "Minimum": "Min",
    "Mul": "Mul",
    "RealDiv": "Div",
    "SelectV2": "Where",
    "Sub": "Sub",
}


def _binary(name: str, function: Callable[[Builder, Tensor, Tensor], Tensor]) -> None:
    rule(name)(function)


def _unless_zero(b: Builder, test: Tensor, result: Tensor) -> Tensor:
    zero = b.constant(0, test.dtype)
    return b.Where(b.Equal(test, zero), zero, result)


def _shift_amount(b: Builder, y: Tensor) -> Tensor:
    return b.clamp(y, 0, 8 * y.dtype.itemsize - 1)


for _name, _onnx in _ONNX.items():
    rule(_name)(like_onnx(_onnx))
_binary("Atan2", lambda b, y, x: y.atan2(x))
_binary("DivNoNan", lambda b, x, y: _unless_zero(b, y, b.Div(x, y)))
_binary("MulNoNan", lambda b, x, y: _unless_zero(b, y, b.Mul(x, y)))
_binary("Xdivy", lambda b, x, y: _unless_zero(b, x, b.Div(x, y)))
_binary("Xlogy", lambda b, x, y: _unless_zero(b, x, b.Mul(x, b.Log(y))))
_binary("Xlog1py", lambda b, x, y: _unless_zero(b, x, b.Mul(x, y.log1p())))
_binary("LeftShift", lambda b, x, y: x << _shift_amount(b, y))
_binary("RightShift", lambda b, x, y: x >> _shift_amount(b, y))


@rule("Add", "AddV2")
def add(b: Builder, x: Tensor, y: Tensor) -> Tensor:
    return concatenated(b, [x, y]) if x.dtype == dtypes.STRING else b.Add(x, y)


@rule("SquaredDifference")
def squared_difference(b: Builder, x: Tensor, y: Tensor) -> Tensor:
    difference = b.Sub(x, y)
    return b.Mul(difference, b.conjugate(difference))


@rule("FloorDiv")
def floor_div(b: Builder, x: Tensor, y: Tensor) -> Tensor:
    """ONNX's Div truncates integers."""
    if dtypes.is_float(x.dtype):
        return b.Floor(b.Div(x, y))
    check_divisor(b, y)
    return x // y


@rule("TruncateDiv")
def truncate_div(b: Builder, x: Tensor, y: Tensor) -> Tensor:
    return b.Div(x, y).trunc()


@rule("FloorMod")
def floor_mod(b: Builder, x: Tensor, y: Tensor) -> Tensor:
    return x % y if dtypes.is_float(x.dtype) else b.Mod(x, y)


@rule("Mod", "TruncateMod")
def truncate_mod(b: Builder, x: Tensor, y: Tensor) -> Tensor:
    return b.Mod(x, y, fmod=1)


@rule("Pow")
def pow_(b: Builder, x: Tensor, y: Tensor) -> Tensor:
    if dtypes.is_integer(y.dtype):
        b.check(b.min(y >= 0).item(), "an integer cannot be raised to a negative power")
    return b.Pow(x, y)


@rule("Equal")
def equal(b: Builder, x: Tensor, y: Tensor, *, incompatible_shape_error: bool = True) -> Tensor:
    for m, n in zip(x.shape[::-1], y.shape[::-1]):
        if not incompatible_shape_error and b.knows((m != n) & (m != 1) & (n != 1)):
            return b.constant(False)
    if isinstance(x, Words) and y.array is not None and y.rank == 0:  # as with a mask token
        return positions_in(b, y.array.reshape(1), x) != MISSING
    return b.Equal(x, y)


@rule("NotEqual")
def not_equal(b: Builder, x: Tensor, y: Tensor, *, incompatible_shape_error: bool = True) -> Tensor:
    return b.Not(equal(b, x, y, incompatible_shape_error=incompatible_shape_error))


@rule("ApproximateEqual")
def approximate_equal(b: Builder, x: Tensor, y: Tensor, *, tolerance: float = 1e-5) -> Tensor:
    shaped(b, y, x.shape, "the second operand")
    return b.LessOrEqual(b.Abs(b.Sub(x, y)), tolerance)


@rule("AddN")
def add_n(b: Builder, first: Tensor, *rest: Tensor) -> Tensor:
    for x in rest:
        shaped(b, x, first.shape, "each input")
    return b.Sum(first, *rest)


@rule("BiasAdd", "BiasAddV1")
def bias_add(b: Builder, x: Tensor, bias: Tensor, *, data_format: str = "NHWC") -> Tensor:
    return b.Add(x, along(b, x, channel_axis(data_format), bias, "the bias"))


@rule("Select")
def select(b: Builder, condition: Tensor, x: Tensor, y: Tensor) -> Tensor:
    """A vector of conditions picks whole rows."""
    shaped(b, y, x.shape, "the second operand")
    if condition.rank not in (0, 1, x.rank):
        raise ModelError(f"a condition of rank {condition.rank} cannot pick from rank {x.rank}")
    shaped(b, condition, x.shape[: condition.rank], "the condition")
    if 0 < condition.rank < x.rank:
        condition = b.Unsqueeze(condition, list(range(1, x.rank)))
    return b.Where(condition, x, y)


@rule("ClipByValue")
def clip_by_value(b: Builder, x: Tensor, low: Tensor, high: Tensor) -> Tensor:
    """A bound that is NaN bounds nothing."""
    x = b.Where(b.Less(high, x), high, x)
    return b.Where(b.Less(x, low), low, x)
