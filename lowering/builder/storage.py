"""Tensors and memrefs as SSA values: their types, sizes and allocation."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from xdsl.dialects import memref, tensor
from xdsl.dialects.builtin import MemRefType
from xdsl.ir import Attribute, Block, SSAValue

from lowerline.dialects import ll
from lowerline.lowering.builder.checks import Checks
from lowerline.lowering.builder.emitter import segments
from lowerline.lowering.expr.nodes import Dim, as_dim
from lowerline.lowering.expr.tensor import Tensor
from lowerline.support.attributes import dense_integers
from lowerline.support.errors import ModelError
from lowerline.support.types import (
    INDEX,
    dtype_of,
    memref_type,
    shape_of,
    static_sizes,
    storage_type,
    tensor_type,
    window_type,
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

    def reinterpreted(self, buffer: SSAValue, dtype: np.dtype, shape: Sequence[Dim]) -> SSAValue:
        """The same memory in another shape."""
        operands = [buffer, self.index(0), *self.dynamic_sizes(shape)]
        return self.result(ll.ViewOp, operands, self.type_for(dtype, shape))

    def window(
        self, offsets: Sequence[Dim], sizes: Sequence[Dim], arrays: int
    ) -> tuple[list[SSAValue], dict[str, Attribute]]:
        """The last operands and the properties of a slicing op that first takes so many arrays."""
        dynamic = self.dynamic_sizes(offsets), self.dynamic_sizes(sizes)
        return [*dynamic[0], *dynamic[1]], {
            "static_offsets": dense_integers(*static_sizes(offsets)),
            "static_sizes": dense_integers(*static_sizes(sizes)),
            "static_strides": dense_integers(*[1] * len(sizes)),
            **segments(*[1] * arrays, len(dynamic[0]), len(dynamic[1]), 0),
        }

    def subview(self, x: Tensor, offsets: Sequence[Dim], sizes: Sequence[Dim]) -> SSAValue:
        dynamic, properties = self.window(offsets, sizes, 1)
        type = window_type(storage_type(x.dtype), sizes)
        return self.result(memref.SubviewOp, [x.value, *dynamic], type, properties)

    def allocated(self, shape: Sequence[Dim], dtype: np.dtype) -> SSAValue:
        sizes, type = self.dynamic_sizes(shape), self.type_for(dtype, shape)
        if self.buffers:
            return self.result(memref.AllocOp, sizes, type, segments(len(sizes), 0))
        return self.result(tensor.EmptyOp, sizes, type)

    def empty(self, shape: Sequence[Dim], dtype: np.dtype) -> Tensor:
        """A tensor of arbitrary contents, to `update` piece by piece."""

        shape = [as_dim(size) for size in shape]
        self.check_shape(shape)
        made = Tensor(self, dtype, shape, lambda: self.allocated(shape, dtype))
        made.is_blank = True
        return made

    def items(self, x: Tensor) -> list[Any]:
        if not isinstance(x.size, int):
            raise ModelError("the number of elements must be known at compile time")
        return [self.scalar(x[index]) for index in np.ndindex(*map(int, x.shape))]
