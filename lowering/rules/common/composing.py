"""Types, sizes and layouts, for the rules of TensorFlow and of the formats that build on them."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from xdsl.ir import Attribute

from lowerline.lowering.builder import Builder, Dim, Expr, Tensor
from lowerline.lowering.expr import scalars
from lowerline.lowering.expr.opcodes import Op
from lowerline.lowering.expr.scalars import Cast
from lowerline.lowering.rules.common.arguments import shaped
from lowerline.support import dtypes
from lowerline.support.dtypes import I32, I64, NAMES
from lowerline.support.errors import ModelError
from lowerline.support.types import dtype_of

Type = Attribute | np.dtype
"""A type attribute: as the IR has it, or as a rule that composes the op gives it."""

AXES = "the axes"
RANK = "the length of the shape"


def like_onnx(name: str) -> Callable[..., Any]:
    """The rule of an op that is ONNX's."""
    return lambda b, *inputs, **attributes: b.op(name, *inputs, **attributes)


def tf(b: Builder, name: str, *inputs: Any, **attributes: Any) -> Any:
    """Compose an op of the tf dialect."""
    return b.op(name, *inputs, domain="tf", **attributes)


def output_count(b: Builder, declared: int | None) -> int:
    """For an op with an attribute that says how many outputs it has. 0 says nothing."""
    count = len(b.node.outputs)
    if declared and declared != count:
        raise ModelError(f"the op has {count} outputs, but declares {declared}")
    return count


def mixed_seed(seed: int = 0, seed2: int = 0) -> float | None:
    """ONNX's seed for TensorFlow's two. Zeros mean none."""
    return float((seed * 65599 + seed2) % (1 << 24)) if seed or seed2 else None


def as_dtype(type: Type) -> np.dtype:
    return dtype_of(type) if isinstance(type, Attribute) else np.dtype(type)


def finite_range(dtype: np.dtype) -> tuple[Any, Any]:
    """Where TensorFlow starts a maximum and a minimum: for floats, not at the infinities."""
    limits = dtypes.info(dtype)
    return limits.min, limits.max


def at_least(b: Builder, x: Tensor, start: Any) -> Tensor:
    """TensorFlow searches for a maximum with `x > best`, so NaN counts as where that starts."""
    if not dtypes.is_float(x.dtype):
        return x
    floor = b.constant(start, x.dtype)
    return b.Where(b.Greater(x, floor), x, floor)


def cast(b: Builder, x: Tensor, type: Type) -> Tensor:
    dtype = as_dtype(type)
    return x if x.dtype == dtype else b.Cast(x, to=dtypes.to_onnx(dtype), saturate=0)


def as_indices(b: Builder, x: Tensor) -> Tensor:
    """Integers of any type, as int64."""
    return cast(b, _of_integers(x), I64)


def _of_integers(x: Tensor) -> Tensor:
    if not dtypes.is_integer(x.dtype):
        raise ModelError(f"expected integers, not {NAMES[x.dtype]}")
    return x


def _widened(x: Expr) -> Expr:
    if x.dtype == I32 and not x.is_data:
        if isinstance(x, Cast) and x.args[0].dtype == I64:
            return x.args[0]
        if x.op and x.op in (Op.ADD, Op.SUB, Op.MUL, Op.DIV, Op.FLOORDIV, Op.MIN, Op.MAX):
            return scalars.apply(x.op, *map(_widened, x.args))
    return x.cast(I64)


def sizes(b: Builder, x: Tensor) -> list[Any]:
    """The elements of a vector or a scalar as sizes or offsets.

    TensorFlow computes with sizes in int32. Doing that arithmetic again in int64 brings back the
    sizes that it started from, so that later checks and reshapes can be decided at compile time.
    """
    if x.rank > 1:
        raise ModelError(f"expected a vector, not a tensor of rank {x.rank}")
    return [b.resolve(_widened(b.literal(item))) for item in _of_integers(x).items()]


def integer(b: Builder, x: Tensor) -> Any:
    """A tensor's only element as a size or an offset."""
    b.check(x.size == 1, "expected one element, not {}", x.shape)
    return sizes(b, b.reshape(x, []))[0]


def axis_of(b: Builder, x: Tensor) -> int:
    """A tensor's only element, at compile time."""
    return b.value(integer(b, x))


def reshape(b: Builder, x: Tensor, shape: Sequence[Dim]) -> Tensor:
    return b.Reshape(x, b.constant(list(shape), I64), allowzero=1)


def along(b: Builder, x: Tensor, axis: int, values: Tensor, name: str) -> Tensor:
    """One value for each index of an axis of `x`, ready to broadcast."""
    (count,) = shaped(b, values, [x.shape[x.axis(axis)]], name)
    trailing = x.rank - 1 - x.axis(axis)
    return reshape(b, values, [count, *[1] * trailing]) if trailing else values


def transpose(b: Builder, x: Tensor, order: Sequence[int]) -> Tensor:
    """Unlike the builder's, this is an op of the `onnx` stage, where changes of layout cancel."""
    return x if list(order) == list(range(x.rank)) else b.Transpose(x, perm=list(order))


def move_axis(b: Builder, x: Tensor, source: int, destination: int) -> Tensor:
    order = [axis for axis in range(x.rank) if axis != x.axis(source)]
    order.insert(x.axis(destination), x.axis(source))
    return transpose(b, x, order)


def channel_axis(data_format: str) -> int:
    if data_format in ("NHWC", "NDHWC", "CHANNELS_LAST"):
        return -1
    if data_format in ("NCHW", "NCDHW", "CHANNELS_FIRST"):
        return 1
    raise ModelError(f"the data_format {data_format} is not supported")


def to_onnx_layout(b: Builder, x: Tensor, data_format: str = "NHWC") -> Tensor:
    return move_axis(b, x, channel_axis(data_format), 1)


def from_onnx_layout(b: Builder, x: Tensor, data_format: str = "NHWC") -> Tensor:
    return move_axis(b, x, 1, channel_axis(data_format))
