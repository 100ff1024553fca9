"""Tensors made from attributes and sizes."""

from typing import Any

import numpy as np

from lowerline.lowering.builder import Builder, Tensor
from lowerline.lowering.registry import rule
from lowerline.support import dtypes
from lowerline.support.dtypes import F32, F64, I64, STRING
from lowerline.support.errors import ModelError


@rule("Constant")
def constant(b: Builder, **attributes: Any) -> Tensor:
    if len(attributes) != 1:
        raise ModelError("expected exactly one attribute")
    ((name, value),) = attributes.items()
    types = {"value_float": F32, "value_int": I64, "value_string": STRING}
    return b.constant(np.asarray(value, types.get(name.removesuffix("s"))))


@rule("ConstantOfShape")
def constant_of_shape(b: Builder, shape: Tensor, *, value: np.ndarray | None = None) -> Tensor:
    return b.full(b.dims(shape), b.constant(np.zeros(1, F32) if value is None else value).item())


@rule("Shape")
def shape(b: Builder, x: Tensor, *, start: int = 0, end: int | None = None) -> Tensor:
    return b.constant(list(x.shape[start:end]), I64)


@rule("Size")
def size(b: Builder, x: Tensor) -> Tensor:
    return b.constant(x.size, I64)


@rule("Range")
def range_(b: Builder, *bounds: Tensor, stash_type: int = 1) -> Tensor:
    dtype = bounds[0].dtype
    wide = I64 if dtypes.is_integer(dtype) else dtypes.widened(dtype)
    start, limit, step = (b.cast(x.item(), wide) for x in bounds)
    b.check(step != 0, "the step cannot be 0")
    if wide == I64:
        count = -((start - limit) // step)
    else:
        count = ((limit.cast(F64) - start.cast(F64)) / step.cast(F64)).ceil().cast(I64)
    return b.compute([b.maximum(count, 0)], lambda i: start + i.cast(wide) * step, dtype)
