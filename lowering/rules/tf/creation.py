"""Tensors made from attributes and sizes."""

import numpy as np

from lowerline.lowering.builder import Builder, Tensor
from lowerline.lowering.expr import scalars
from lowerline.lowering.expr.nodes import MAX_SIZE
from lowerline.lowering.rules.common.composing import (
    RANK,
    Type,
    as_dtype,
    as_indices,
    cast,
    integer,
    sizes,
)
from lowerline.lowering.rules.tf.common import rule
from lowerline.support import dtypes
from lowerline.support.dtypes import F64, I32, I64


@rule("Const")
def const(b: Builder, *, value: np.ndarray, dtype: Type | None = None) -> Tensor:
    return b.constant(value, None if dtype is None else as_dtype(dtype))


@rule("Shape", "VariableShape")
def shape(b: Builder, x: Tensor, *, out_type: Type = I32) -> Tensor:
    return cast(b, b.Shape(x), out_type)


@rule("ShapeN")
def shape_n(b: Builder, *inputs: Tensor, out_type: Type = I32) -> list[Tensor]:
    return [shape(b, x, out_type=out_type) for x in inputs]


@rule("Size")
def size(b: Builder, x: Tensor, *, out_type: Type = I32) -> Tensor:
    return cast(b, b.Size(x), out_type)


@rule("Rank")
def rank(b: Builder, x: Tensor) -> Tensor:
    return b.constant(x.rank, I32)


@rule("Fill", specializes=RANK)
def fill(b: Builder, shape: Tensor, value: Tensor) -> Tensor:
    return b.Expand(b.reshape(value, []), b.constant(sizes(b, shape), I64))


@rule("Empty", specializes=RANK)
def empty(b: Builder, shape: Tensor, *, dtype: Type, init: bool = False) -> Tensor:
    return b.full(sizes(b, shape), scalars.zero(as_dtype(dtype)))


@rule("ZerosLike")
def zeros_like(b: Builder, x: Tensor) -> Tensor:
    return b.full(x.shape, scalars.zero(x.dtype))


@rule("OnesLike")
def ones_like(b: Builder, x: Tensor) -> Tensor:
    return b.full(x.shape, 1, x.dtype)


@rule("Range")
def range_(b: Builder, start: Tensor, limit: Tensor, delta: Tensor) -> Tensor:
    """Unlike ONNX's, it refuses a step that leads away from the limit, and rounds every result."""
    bounds, is_float = [start, limit, delta], dtypes.is_float(start.dtype)
    if not is_float:
        bounds = [b.constant(integer(b, x), I64) for x in bounds]
    first, last, step = (x.item() for x in bounds)
    leads_there = b.select(step > 0, first <= last, first >= last)
    b.check(leads_there, "the step leads away from the limit")
    if not is_float:
        return cast(b, b.Range(*bounds), start.dtype)
    b.check(step != 0, "the step cannot be 0")
    steps = scalars.rounded(scalars.rounded(last - first) / step).cast(F64).ceil()
    b.check(steps <= MAX_SIZE, "the range has too many elements")
    return b.compute(
        [b.size(steps.cast(I64))],
        lambda i: first + scalars.rounded(i.cast(start.dtype) * step),
    )


@rule("LinSpace")
def lin_space(b: Builder, start: Tensor, stop: Tensor, num: Tensor) -> Tensor:
    count, first, last = integer(b, num), start.item(), stop.item()
    b.check(count > 0, "the number of values must be positive, not {}", count)
    step = (last - first) / b.cast(b.maximum(count - 1, 1), start.dtype)
    return b.compute(
        [count],
        lambda i: b.select(
            i == 0, first, b.select(i == count - 1, last, first + step * i.cast(start.dtype))
        ),
    )


@rule("OneHot")
def one_hot(
    b: Builder, indices: Tensor, depth: Tensor, on: Tensor, off: Tensor, *, axis: int = -1
) -> Tensor:
    """A negative index marks nothing, as in ONNX before opset 11."""
    values = b.concat([b.reshape(x, [1]) for x in (off, on)], 0)
    return b.OneHot(as_indices(b, indices), integer(b, depth), values, axis=axis, opset=9)
