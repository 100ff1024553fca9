"""Broadcasting arithmetic, comparisons and products."""

import math
from collections.abc import Callable
from typing import TypedDict, Unpack

from lowerline.lowering.builder import Builder, Tensor
from lowerline.lowering.rules.common.arguments import shaped
from lowerline.lowering.rules.common.composing import move_axis, tf
from lowerline.lowering.rules.ov.common import one_of, rule, saturating
from lowerline.support import dtypes


class Broadcasting(TypedDict, total=False):
    auto_broadcast: str
    auto_broadcast_axis: int


def _aligned(
    b: Builder, x: Tensor, y: Tensor, auto_broadcast: str = "numpy", auto_broadcast_axis: int = -1
) -> Tensor:
    """The second operand, such that numpy's broadcasting does what the attributes ask for."""
    mode = one_of("auto_broadcast", auto_broadcast, "none", "explicit", "numpy", "pdpd")
    if mode == "pdpd" and auto_broadcast_axis >= 0:
        b.check(auto_broadcast_axis <= x.rank, "{} has no axis {}", x.shape, auto_broadcast_axis)
        shape = [*y.shape, *[1] * x.rank][: x.rank - auto_broadcast_axis]
        return b.broadcast_to(b.reshape(y, shape), x.shape)
    if mode in ("none", "explicit"):
        shaped(b, y, x.shape, "without broadcasting, each operand")
    return y


def _binary(name: str, function: Callable[[Builder, Tensor, Tensor], Tensor]) -> None:
    @rule(name)
    def binary(b: Builder, x: Tensor, y: Tensor, **broadcasting: Unpack[Broadcasting]) -> Tensor:
        return function(b, x, _aligned(b, x, y, **broadcasting))


_AS_IN_ONNX = {
    **{name: name for name in "Add BitwiseAnd BitwiseOr BitwiseXor Equal Greater Less".split()},
    "GreaterEqual": "GreaterOrEqual",
    "LessEqual": "LessOrEqual",
    "LogicalAnd": "And",
    "LogicalOr": "Or",
    "LogicalXor": "Xor",
    "Maximum": "Max",
    "Minimum": "Min",
    "Multiply": "Mul",
    "Power": "Pow",
    "Subtract": "Sub",
}
for _name, _onnx in _AS_IN_ONNX.items():
    _binary(_name, lambda b, x, y, onnx=_onnx: b.op(onnx, x, y))
for _name in ("NotEqual", "SquaredDifference"):
    _binary(_name, lambda b, x, y, name=_name: tf(b, name, x, y))
_binary("BitwiseLeftShift", lambda b, x, y: b.BitShift(x, y, direction="LEFT"))
_binary("BitwiseRightShift", lambda b, x, y: b.BitShift(x, y, direction="RIGHT"))


def _mod(b: Builder, x: Tensor, y: Tensor) -> Tensor:
    """Of floats, the quotient is rounded first: 1 mod 0.1 is 0, where C's fmod gives nearly 0.1."""
    if not dtypes.is_float(x.dtype):
        return b.Mod(x, y, fmod=1)
    return b.map(lambda u, v: u - (u / v).trunc() * v, x, y)


def _floor_mod(b: Builder, x: Tensor, y: Tensor) -> Tensor:
    rest = tf(b, "FloorMod", x, y)
    return b.Where(abs(y) == math.inf, math.nan, rest) if dtypes.is_float(x.dtype) else rest


_binary("Mod", _mod)
_binary("FloorMod", _floor_mod)


@rule("Divide")
def divide(
    b: Builder,
    x: Tensor,
    y: Tensor,
    *,
    m_pythondiv: bool = True,
    **broadcasting: Unpack[Broadcasting],
) -> Tensor:
    y = _aligned(b, x, y, **broadcasting)
    floors = m_pythondiv and dtypes.is_integer(x.dtype)
    return tf(b, "FloorDiv", x, y) if floors else b.Div(x, y)


@rule("Select")
def select(
    b: Builder, condition: Tensor, x: Tensor, y: Tensor, **broadcasting: Unpack[Broadcasting]
) -> Tensor:
    condition, y = (_aligned(b, x, z, **broadcasting) for z in (condition, y))
    return b.Where(condition, x, y)


def _swapped(b: Builder, x: Tensor) -> Tensor:
    return move_axis(b, x, -1, -2) if x.rank > 1 else x


@rule("MatMul")
def matmul(
    b: Builder, x: Tensor, y: Tensor, *, transpose_a: bool = False, transpose_b: bool = False
) -> Tensor:
    x, y = _swapped(b, x) if transpose_a else x, _swapped(b, y) if transpose_b else y
    return saturating(b, b.MatMul, x, y)


@rule("Einsum")
def einsum(b: Builder, *operands: Tensor, equation: str) -> Tensor:
    return b.Einsum(*operands, equation=equation)


@rule("ScaledDotProductAttention")
def attention(
    b: Builder,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: Tensor | None = None,
    scale: Tensor | None = None,
    sink: Tensor | None = None,
    *,
    causal: bool = False,
) -> Tensor:
    wide = dtypes.widened(query.dtype)
    factor = 1 / b.cast(query.shape[-1], wide).sqrt() if scale is None else scale.item()
    scores = b.Mul(b.MatMul(query.cast(wide), _swapped(b, key.cast(wide))), b.cast(factor, wide))
    if causal:  # then the mask is ignored
        mask = b.compute(scores.shape[-2:], lambda row, column: column <= row)
    if mask is not None and mask.dtype == dtypes.BOOL:
        scores = b.Where(mask, scores, float("-inf"))
    elif mask is not None:
        scores = b.Add(scores, mask.cast(wide))
    if sink is None:
        weights = b.Softmax(scores)
    else:  # one more score, for a value of zero
        column = b.broadcast_to(sink.cast(wide), [*scores.shape[:-1], 1])
        weights = b.slice(b.Softmax(b.concat([scores, column], -1)), -1, 0, scores.shape[-1])
    return b.MatMul(weights, value.cast(wide)).cast(query.dtype)
