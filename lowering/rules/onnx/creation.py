"""Tensors made from attributes and sizes."""

from typing import Any

import numpy as np

from lowerline.lowering.builder import Builder, Expr, Tensor
from lowerline.lowering.expr.nodes import INT64_RANGE
from lowerline.lowering.rules.common.arguments import shape_from, shaped
from lowerline.lowering.rules.common.indexing import from_front
from lowerline.lowering.rules.common.interpolation import to_index
from lowerline.lowering.rules.registry import rule
from lowerline.support import dtypes
from lowerline.support.dtypes import F32, F64, I64, STRING, U64
from lowerline.support.errors import ModelError


@rule("Constant")
def constant(b: Builder, **attributes: Any) -> Tensor:
    if len(attributes) != 1:
        raise ModelError("expected exactly one attribute")
    ((name, value),) = attributes.items()
    types = {"value_float": F32, "value_int": I64, "value_string": STRING}
    return b.constant(np.asarray(value, types.get(name.removesuffix("s"))))


@rule("ConstantOfShape", specializes="the length of the shape")
def constant_of_shape(b: Builder, shape: Tensor, *, value: np.ndarray | None = None) -> Tensor:
    return b.full(
        shape_from(b, shape), b.constant(np.zeros(1, F32) if value is None else value).item()
    )


@rule("Shape")
def shape(b: Builder, x: Tensor, *, start: int = 0, end: int | None = None) -> Tensor:
    return b.constant(list(x.shape[start:end]), I64)


@rule("Size")
def size(b: Builder, x: Tensor) -> Tensor:
    return b.constant(x.size, I64)


def _steps(b: Builder, start: Expr, limit: Expr, step: Expr) -> Expr:
    """How many it takes to reach the limit, which may be further away than an int64 can tell."""
    if max(limit.high - start.low, start.high - limit.low) <= INT64_RANGE[1]:
        return -((start - limit) // step)
    low, high = b.select(step > 0, start, limit), b.select(step > 0, limit, start)
    count = (high.cast(U64) - low.cast(U64) - 1) // abs(step).cast(U64) + 1
    return b.select(low < high, b.minimum(count, INT64_RANGE[1]).cast(I64), 0)


@rule("Range")
def range_(b: Builder, first: Tensor, end: Tensor, delta: Tensor, *, stash_type: int = 1) -> Tensor:
    dtype = first.dtype
    wide = I64 if dtypes.is_integer(dtype) else dtypes.widened(dtype)
    if wide == F32 != dtype and dtypes.from_onnx(stash_type) == F64:
        wide = F64
    start, limit, step = (b.cast(x.item(), wide) for x in (first, end, delta))
    b.check(step != 0, "the step cannot be 0")
    if wide == I64:
        count = _steps(b, start, limit, step)
    else:
        count = to_index(b, ((limit.cast(F64) - start.cast(F64)) / step.cast(F64)).ceil())
    return b.compute([b.maximum(count, 0)], lambda i: start + i.cast(wide) * step, dtype)


@rule("EyeLike")
def eye_like(b: Builder, x: Tensor, *, k: int = 0, dtype: int | None = None) -> Tensor:
    sizes = shaped(b, x, [None, None], "the input")
    return b.compute(sizes, lambda i, j: j - i == k, dtypes.from_onnx(dtype) if dtype else x.dtype)


@rule("OneHot")
def one_hot(b: Builder, x: Tensor, depth: Tensor, values: Tensor, *, axis: int = -1) -> Tensor:
    axis, classes = x.axis(axis, 1), b.size(depth.item())
    b.check(values.size == 2, "expected an off and an on value, not {}", values.shape)
    pair = b.view(values, [2])

    def element(*i: Expr) -> Expr:
        index = x[*i[:axis], *i[axis + 1 :]].cast(I64)
        if b.opset >= 11 and not dtypes.is_unsigned(x.dtype):
            index = from_front(b, index, classes)
        return b.select(index == i[axis], pair[1], pair[0])

    return b.compute([*x.shape[:axis], classes, *x.shape[axis:]], element)
