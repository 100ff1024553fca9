"""What the rules of TensorFlow's ops share: types, sizes and layouts."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from xdsl.ir import Attribute

from lowerline.lowering import registry
from lowerline.lowering.builder import Builder, Dim, Expr, Tensor, scalars
from lowerline.support import dtypes
from lowerline.support.dtypes import I32, I64, NAMES
from lowerline.support.errors import ModelError
from lowerline.support.types import dtype_of

rule = partial(registry.rule, domain="tf")

Type = Attribute | np.dtype
"""A type attribute: as the IR has it, or as a rule that composes the op gives it."""

AXES = "the axes"
RANK = "the length of the shape"


def as_dtype(type: Type) -> np.dtype:
    return dtype_of(type) if isinstance(type, Attribute) else np.dtype(type)


def cast(b: Builder, x: Tensor, type: Type) -> Tensor:
    dtype = as_dtype(type)
    return x if x.dtype == dtype else b.Cast(x, to=dtypes.ONNX_CODES[dtype], saturate=0)


def _widened(x: Expr) -> Expr:
    if x.dtype == I32 and not x.is_data:
        if x.op == "cast" and x.args[0].dtype == I64:
            return x.args[0]
        if x.op in ("add", "sub", "mul", "div", "floordiv", "min", "max"):
            return scalars.apply(x.op, *map(_widened, x.args))
    return x.cast(I64)


def sizes(b: Builder, x: Tensor) -> list[Any]:
    """A tensor's elements as sizes or offsets.

    TensorFlow computes with sizes in int32. Doing that arithmetic again in int64 brings back the
    sizes that it started from, so that later checks and reshapes can be decided at compile time.
    """
    if not dtypes.is_integer(x.dtype):
        raise ModelError(f"expected integers, not {NAMES[x.dtype]}")
    return [b.resolve(_widened(b.literal(item))) for item in x.items()]


def integer(b: Builder, x: Tensor) -> Any:
    """A tensor's only element as a size or an offset."""
    b.check(x.size == 1, "expected one element, not {}", x.shape)
    return sizes(b, b.reshape(x, []))[0]


def axis_of(b: Builder, x: Tensor) -> int:
    """A tensor's only element, at compile time."""
    return b.value(integer(b, x))


def of_rank(x: Tensor, rank: int, what: str) -> Tensor:
    if x.rank != rank:
        raise ModelError(f"{what} must have rank {rank}, not {x.rank}")
    return x


def same_shape(b: Builder, first: Sequence[Dim], second: Sequence[Dim], what: str) -> None:
    """For the ops that do not broadcast."""
    message = f"{what} differ: {{}} and {{}}"
    b.check(len(first) == len(second), message, first, second)
    for pair in zip(first, second):
        b.same(*pair, message, first, second)


def reshape(b: Builder, x: Tensor, shape: Sequence[Dim]) -> Tensor:
    return b.Reshape(x, b.constant(list(shape), I64), allowzero=1)


def transpose(b: Builder, x: Tensor, order: Sequence[int]) -> Tensor:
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


def to_onnx_layout(b: Builder, x: Tensor, data_format: str) -> Tensor:
    return move_axis(b, x, channel_axis(data_format), 1)


def from_onnx_layout(b: Builder, x: Tensor, data_format: str) -> Tensor:
    return move_axis(b, x, 1, channel_axis(data_format))
