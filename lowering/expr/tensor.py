"""Tensors as rules see them, and loads from them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import Any, Protocol, Self

import numpy as np
from xdsl.dialects.builtin import LocationAttr
from xdsl.ir import Block, SSAValue

from lowerline.lowering.expr import integers, scalars
from lowerline.lowering.expr.nodes import (
    FALSE,
    TRUE,
    Const,
    Dim,
    Expr,
    Var,
    const,
    interned,
    memoized,
)
from lowerline.lowering.expr.operators import Arithmetic
from lowerline.lowering.expr.traversal import HAS_LOADS, find, substitute, transform
from lowerline.support import dtypes
from lowerline.support.errors import ModelError
from lowerline.support.ports import format_shape

Formula = tuple[Sequence[Var], Expr]
"""A loop index for each axis, and the element at those indices."""


@dataclass(eq=False, slots=True)
class Scope:
    """A block under construction. The op that owns it joins its own block only afterwards."""

    block: Block
    depth: int
    floor: int
    """The outermost scope that a load may be hoisted to from here."""
    emitted: dict[Any, Any] = field(default_factory=dict)
    counters: Sequence[Expr] = ()
    """In the body of a loop, the integers that it carries: they tell its iterations apart."""


class Owner(Protocol):
    """What a tensor asks of the builder that made it."""

    scopes: list[Scope]
    facts: dict[Expr, Expr]
    location: LocationAttr

    def inside(self, scope: Scope) -> AbstractContextManager[Scope]: ...
    def resolve(self, x: Any) -> Any: ...
    def scalar(self, x: Expr) -> Any: ...
    def items(self, x: Tensor) -> list[Any]: ...
    def check(self, condition: Any, message: str, *values: Any) -> None: ...


class Tensor(Arithmetic):
    """A value with an element type and a static rank. Operators work elementwise and broadcast.

    Its IR may be deferred until something asks for `value`.
    """

    name: str | None = None
    """Of a constant: what its value is called in the IR."""
    origin: object = None
    """What its rule tells later ones of how it came about."""

    def __init__(
        self,
        builder: Owner,
        dtype: np.dtype,
        shape: Sequence[Dim],
        value: SSAValue | Callable[[], SSAValue],
        scope: Scope | None = None,
        array: np.ndarray | None = None,
    ) -> None:
        self.builder, self.dtype = builder, dtype
        self.scope = scope or builder.scopes[-1]
        self._shape, self._value, self._facts = tuple(shape), value, -1
        self._array = array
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
    def array(self) -> np.ndarray | None:
        """The contents, if they are known at compile time."""
        return self._array

    @property
    def is_constant(self) -> bool:
        """Whether it is stored as a constant."""
        return self._array is not None

    @property
    def shape(self) -> tuple[Dim, ...]:
        if self._facts != len(self.builder.facts):
            self._facts = len(self.builder.facts)
            self._shape = tuple(map(self.builder.resolve, self._shape))
        return self._shape

    @property
    def root(self) -> Tensor:
        """The tensor whose memory it has."""
        return self if self.base is None else self.base

    @property
    def rank(self) -> int:
        return len(self._shape)

    @property
    def size(self) -> Dim:
        return integers.product(self.shape)

    @property
    def is_emitted(self) -> bool:
        return not callable(self._value)

    @property
    def value(self) -> SSAValue:
        if callable(self._value):
            location = self.builder.location
            with self.builder.inside(self.scope):
                self._value = self._value()
            self.builder.location = location
        return self._value

    def __repr__(self) -> str:
        return f"Tensor({format_shape(self.shape)}, {dtypes.NAMES[self.dtype]})"

    def __bool__(self) -> bool:
        raise TypeError("a tensor is neither true nor false: compare it with None, or use select")

    def cast(self, dtype: np.dtype, *, saturate: bool = False) -> Self:
        is_same = dtype == self.dtype and self.wide is None
        return self if is_same else super().cast(dtype, saturate=saturate)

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
            if index.has_loads:
                indices[axis] = scalars.maximum(scalars.minimum(index, size - 1), 0)
            elif isinstance(index, Const) and isinstance(size, int) and size:
                if not 0 <= index.low < size:
                    raise ModelError(f"index {index} is out of range for a size of {size}")
        return self.load(indices, mask)

    def get(self, key: Any, default: Any = None) -> Expr:
        """One element, or `default` (zero, if not given) where the indices are out of range."""
        indices, inside = self._indices(key), TRUE
        for index, size in zip(indices, self.shape):
            inside = inside & (index >= 0) & (index < size)
        element = self.load(indices, inside)
        return element if default is None else scalars.select(inside, element, default)

    def load(self, indices: Sequence[Expr], mask: Expr = TRUE) -> Expr:
        """One element, at indices that are known to be in range wherever the mask is on."""
        if mask is FALSE:
            return scalars.zero(self.dtype)
        if (known := self._peek(indices)) is None:
            key = ("load", id(self), mask.serial, *[index.serial for index in indices])
            return interned(key, Load, self, (mask, *indices))
        if mask is TRUE:
            return known
        return scalars.select(mask, masked(known, mask), scalars.zero(self.dtype))

    def _peek(self, indices: Sequence[Expr]) -> Expr | None:
        """The element, if it can be had without reading memory."""
        for size in self._shape:
            if type(size) is int and not size:
                return scalars.zero(self.dtype)
        if self.wide is not None:
            return scalars.unrounded(self.wide.load(indices), self.dtype)
        if self.formula:
            return substitute(self.formula[1], dict(zip(self.formula[0], indices)))
        known = self.elements if self._array is None else self._array
        if known is None or (self._array is not None and self.dtype == dtypes.STRING):
            return None
        position = []
        for index, size, stride in zip(indices, known.shape, known.strides):
            if size > 1 and stride and not isinstance(index, Const):
                return None
            position.append(min(max(index.low, 0), size - 1) if isinstance(index, Const) else 0)
        element = known[tuple(position)]
        return element if isinstance(element, Expr) else const(element, self.dtype)

    def items(self) -> list[Any]:
        """The elements as scalars, in row-major order: int64 sizes come as ints where known."""
        return self.builder.items(self)

    def item(self) -> Any:
        """The only element, as a scalar."""
        self.builder.check(self.size == 1, "expected one element, not {}", self.shape)
        return self.builder.scalar(self[[0] * self.rank])


class Load(Expr):
    """An element of a tensor, or zero where the mask is off."""

    __slots__ = ("tensor",)
    reads_memory = True

    def __init__(self, tensor: Tensor, args: tuple[Expr, ...]) -> None:
        super().__init__(args, tensor.dtype)
        self.tensor = tensor

    @property
    def mask(self) -> Expr:
        return self.args[0]

    @property
    def indices(self) -> tuple[Expr, ...]:
        return self.args[1:]

    @property
    def position(self) -> Expr:
        """In row-major order."""
        if len(self.args) == 2:
            return self.args[1]
        return _position(self, self.tensor.shape)

    def rebuilt(self, args: Sequence[Expr]) -> Expr:
        return self.tensor.load(args[1:], args[0])

    def is_zero_unless(self, condition: Expr) -> bool:
        return self.mask is condition

    def guarded(self, mask: Expr) -> Expr:
        """With a further mask."""
        return self.tensor.load(self.indices, mask & self.mask)


@memoized
def _position(x: Load, shape: Sequence[Dim]) -> Expr:
    return integers.linearize(x.indices, shape)


def map_loads(
    x: Expr, change: Callable[[Load], Expr], done: dict[Expr, Expr] | None = None
) -> Expr:
    return transform(x, lambda part: change(part) if type(part) is Load else part, HAS_LOADS, done)


def masked(x: Expr, mask: Expr) -> Expr:
    """`x` with every load turned off where `mask` is false.

    Those that the mask itself makes stay as they are, or a chain of them would double in each pass.
    """
    if mask is TRUE:
        return x
    return map_loads(x, lambda part: part.guarded(mask), {own: own for own in find(mask, Load)})
