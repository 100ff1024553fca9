"""Tensors and memrefs as SSA values: their types, sizes and allocation."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from xdsl.dialects import memref, tensor
from xdsl.dialects.builtin import MemRefType
from xdsl.ir import Attribute, Block, SSAValue

from lowerline.lowering.builder.checks import Checks
from lowerline.lowering.builder.emitter import segments
from lowerline.lowering.expr.nodes import Dim, as_dim
from lowerline.lowering.expr.tensor import Tensor
from lowerline.support.errors import ModelError
from lowerline.support.types import (
    INDEX,
    dtype_of,
    memref_type,
    shape_of,
    storage_type,
    tensor_type,
)


class Storage(Checks):
    def __init__(self, block: Block, *, buffers: bool = False) -> None:
        super().__init__(block)
        self.buffers = buffers
        """Whether tensors are memrefs."""

    def type_for(self, dtype: np.dtype, shape: Sequence[object]) -> Attribute:
        return (memref_type if self.buffers else tensor_type)(storage_type(dtype), shape)

    def wrap(
        self, value: SSAValue, dtype: np.dtype | None = None, shape: Sequence[Dim | None] = ()
    ) -> Tensor:
        """A tensor for an SSA value. Sizes that `shape` does not give are read from the value."""
        sizes = list(shape or shape_of(value.type))
        op_class = memref.DimOp if isinstance(value.type, MemRefType) else tensor.DimOp
        for axis in (axis for axis, size in enumerate(sizes) if size is None):
            size = self.create(op_class, [value, self.index(axis)], [INDEX]).results[0]
            sizes[axis] = self.pinned(size, is_size=True)
        return Tensor(self, dtype or dtype_of(value.type), sizes, value)  # pyright: ignore

    def shaped(self, x: Tensor, shape: Sequence[object]) -> SSAValue:
        """The tensor's value, in the type that has this shape."""
        if x.value.type == (type := self.type_for(x.dtype, shape)):
            return x.value
        op_class = memref.CastOp if self.buffers else tensor.CastOp
        return self.create(op_class, [x.value], [type]).results[0]

    def dynamic_sizes(self, shape: Sequence[Dim]) -> list[SSAValue]:
        return [self.index(size) for size in shape if not isinstance(size, int)]

    def empty(self, shape: Sequence[Dim], dtype: np.dtype) -> Tensor:
        """A tensor of arbitrary contents, to `update` piece by piece."""

        def emit() -> SSAValue:
            sizes, type = self.dynamic_sizes(shape), self.type_for(dtype, shape)
            if self.buffers:
                return self.create(memref.AllocOp, sizes, [type], segments(len(sizes), 0)).results[
                    0
                ]
            return self.create(tensor.EmptyOp, sizes, [type]).results[0]

        shape = [as_dim(size) for size in shape]
        self.check_shape(shape)
        made = Tensor(self, dtype, shape, emit)
        made.is_blank = True
        return made

    def items(self, x: Tensor) -> list[Any]:
        if not isinstance(x.size, int):
            raise ModelError("the number of elements must be known at compile time")
        return [self.scalar(x[index]) for index in np.ndindex(*map(int, x.shape))]
