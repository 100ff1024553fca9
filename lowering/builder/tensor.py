"""Tensors as rules see them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from xdsl.ir import SSAValue

from lowerline.lowering.builder.emitter import Scope
from lowerline.lowering.expr import integers, scalars
from lowerline.lowering.expr.nodes import TRUE, Dim, Expr, const
from lowerline.lowering.expr.operators import Arithmetic
from lowerline.support import dtypes
from lowerline.support.errors import ModelError
from lowerline.support.ports import format_shape

if TYPE_CHECKING:
    from lowerline.lowering.builder.core import Core

Formula = tuple[Sequence[Expr], Expr]
"""One var for each axis, and the element at those indices."""


class Tensor(Arithmetic):
    """A value with an element type and a static rank. Operators work elementwise and broadcast.

    Its IR may be put off until something asks for `value`.
    """

    def __init__(
        self,
        builder: Core,
        dtype: np.dtype,
        shape: Sequence[Dim],
        value: SSAValue | Callable[[], SSAValue],
        scope: Scope | None = None,
    ) -> None:
        self.builder, self.dtype = builder, dtype
        self.scope = scope or builder.scopes[-1]
        self._shape, self._value, self._facts = tuple(shape), value, -1
        self.array: np.ndarray | None = None
        """The contents, if it is a constant."""
        self.elements: np.ndarray | None = None
        """An array of expressions, if it is small and each element is known as a scalar."""
        self.formula: Formula | None = None
        """If set, loads evaluate this in place of reading memory."""
        self.base: Tensor | None = None
        """What it is a reshape of, which is itself none."""
        self.wide: Tensor | None = None
        """If set, its values before they are rounded to `dtype`. Loads read these."""
        self.stored: dict[np.dtype, Tensor] = {}
        """Of such a `wide`: the rounded values, where they can be had without reading it."""
        self.is_blank = False
        """Whether nothing has been written to it."""

    @property
    def shape(self) -> tuple[Dim, ...]:
        if self._facts != len(self.builder.facts):
            self._facts = len(self.builder.facts)
            self._shape = tuple(map(self.builder.resolve, self._shape))
        return self._shape

    @property
    def rank(self) -> int:
        return len(self._shape)

    @property
    def size(self) -> Dim:
        return integers.product(self.shape)

    @property
    def is_emitted(self) -> bool:
        return isinstance(self._value, SSAValue)

    @property
    def value(self) -> SSAValue:
        if not isinstance(self._value, SSAValue):
            location = self.builder.location
            with self.builder.inside(self.scope):
                self._value = self._value()
            self.builder.location = location
        return self._value

    def __repr__(self) -> str:
        return f"Tensor({format_shape(self.shape)}, {dtypes.NAMES[self.dtype]})"

    def __bool__(self) -> bool:
        raise TypeError("a tensor is neither true nor false: compare it with None, or use select")

    def axis(self, axis: int, extra: int = 0) -> int:
        """An axis counted from the front, of this tensor or of one with `extra` more axes."""
        rank = self.rank + extra
        if not -rank <= axis < rank:
            raise ModelError(f"axis {axis} is out of range for rank {rank}")
        return int(axis) % rank

    def _indices(self, key: Any) -> list[Expr]:
        key = key if isinstance(key, tuple | list) else (key,)
        if len(key) != self.rank:
            raise ModelError(
                f"expected a tensor of rank {len(key)}, not {format_shape(self.shape)}"
            )
        indices = [scalars.literal(index) for index in key]
        if not all(dtypes.is_integer(index.dtype) for index in indices):
            raise ModelError("indices must be integers")
        return [scalars.cast(index, dtypes.I64) for index in indices]

    def __getitem__(self, key: Any) -> Expr:
        """One element. The indices must be in range; those read from tensors are clamped to it."""
        indices, mask = self._indices(key), TRUE
        for axis, (index, size) in enumerate(zip(indices, self.shape)):
            if index.loads:
                indices[axis] = scalars.maximum(scalars.minimum(index, size - 1), 0)
            elif index.op == "const" and isinstance(size, int) and size:
                if not 0 <= index.payload < size:
                    raise ModelError(f"index {index} is out of range for a size of {size}")
        return scalars.load(self, indices, mask)

    def get(self, key: Any, default: Any = None) -> Expr:
        """One element, or `default` (zero, if not given) where the indices are out of range."""
        indices, inside = self._indices(key), TRUE
        for index, size in zip(indices, self.shape):
            inside = inside & (index >= 0) & (index < size)
        element = scalars.load(self, indices, inside)
        return element if default is None else scalars.select(inside, element, default)

    def peek(self, indices: Sequence[Expr]) -> Expr | None:
        """The element, if it can be had without reading memory."""
        if any(isinstance(size, int) and size == 0 for size in self._shape):
            return scalars.zero(self.dtype)
        if self.wide is not None:
            return scalars.narrowed(scalars.load(self.wide, indices), self.dtype)
        if self.formula:
            return scalars.substitute(self.formula[1], dict(zip(self.formula[0], indices)))
        known = self.elements if self.array is None else self.array
        if known is None or (self.array is not None and self.dtype == dtypes.STRING):
            return None
        position = []
        for index, size, stride in zip(indices, known.shape, known.strides):
            if size > 1 and stride and index.op != "const":
                return None
            position.append(min(max(index.payload, 0), size - 1) if index.op == "const" else 0)
        element = known[tuple(position)]
        return element if isinstance(element, Expr) else const(element, self.dtype)

    def items(self) -> list[Any]:
        """The elements as scalars, in row-major order: int64 sizes come as ints where known."""
        return self.builder.items(self)

    def item(self) -> Any:
        """The only element, as a scalar."""
        self.builder.check(self.size == 1, "expected one element, not {}", self.shape)
        return self.builder.scalar(self[[0] * self.rank])
