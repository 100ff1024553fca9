"""How any value is flattened to tensors and scalars, to cross a branch or a loop."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from lowerline.lowering.builder import Builder, Dim, Tensor
from lowerline.lowering.builder.containers import Maps, Maybe, Value
from lowerline.lowering.builder.control import Mismatch, Shape
from lowerline.lowering.builder.lists import Packed, Shapes, TensorList, merged, table_width
from lowerline.lowering.expr.nodes import Const
from lowerline.support.dtypes import BOOL, I32, I64, NAMES, STRING


class Kind:
    """The type of a value where control-flow paths join, and how it flattens into plain *parts*.

    A part is a tensor or a scalar, which `Control.cond` and `Control.loop` can carry.
    """

    def shapes(self) -> list[Shape]:
        """The shapes of the parts."""
        raise NotImplementedError

    def parts(self, b: Builder, x: Any) -> list[Any]:
        raise NotImplementedError

    def assemble(self, b: Builder, parts: Iterator[Any]) -> Any:
        raise NotImplementedError

    def blank(self, b: Builder) -> Any:
        """A placeholder of this kind, which nothing will read."""
        raise NotImplementedError


@dataclass(frozen=True, eq=False)
class Fixed(Kind):
    """The same value on every path, so it has no parts."""

    value: Any

    def shapes(self) -> list[Shape]:
        return []

    def parts(self, b: Builder, x: Any) -> list[Any]:
        return []

    def assemble(self, b: Builder, parts: Iterator[Any]) -> Any:
        return self.value


@dataclass(frozen=True)
class TensorKind(Kind):
    dtype: np.dtype
    shape: tuple[Dim | None, ...]

    def __str__(self) -> str:
        return f"a {NAMES[self.dtype]} tensor of rank {len(self.shape)}"

    @property
    def _is_scalar(self) -> bool:
        """Counters and flags travel as scalars, so that their arithmetic needs no kernels."""
        return not self.shape and self.dtype in (BOOL, I32, I64)

    def shapes(self) -> list[Shape]:
        return [None if self._is_scalar else self.shape]

    def parts(self, b: Builder, x: Tensor) -> list[Any]:
        return [x.item() if self._is_scalar else x]

    def assemble(self, b: Builder, parts: Iterator[Any]) -> Tensor:
        return b.constant(next(parts), self.dtype) if self._is_scalar else next(parts)

    def blank(self, b: Builder) -> Tensor:
        shape = [size if isinstance(size, int) else 0 for size in self.shape]
        zero = np.array("", STRING) if self.dtype == STRING else np.zeros((), self.dtype)
        return b.constant(np.broadcast_to(zero, shape))


@dataclass(frozen=True)
class ListKind(Kind):
    dtype: np.dtype
    items: Shapes

    def __str__(self) -> str:
        return f"a sequence of {NAMES[self.dtype]}"

    def shapes(self) -> list[Shape]:
        return [(None,), (None, table_width(self.items)), None, None]

    def parts(self, b: Builder, x: TensorList) -> list[Any]:
        return [x.packed.data, x.table(table_width(self.items)), x.length, x.packed.used]

    def assemble(self, b: Builder, parts: Iterator[Any]) -> TensorList:
        data, table, count, used = (next(parts) for _ in range(4))
        return TensorList(
            b, self.dtype, Packed(data, table, b.size(count), b.size(used)), self.items
        )

    def blank(self, b: Builder) -> TensorList:
        return TensorList(b, self.dtype, [])


@dataclass(frozen=True)
class MaybeKind(Kind):
    element: Kind
    is_absent: bool
    """Whether the value is absent on every path, so that the blank's type does not matter."""

    def __str__(self) -> str:
        return f"{self.element} (optional)"

    def shapes(self) -> list[Shape]:
        return [None, *self.element.shapes()]

    def parts(self, b: Builder, x: Any) -> list[Any]:
        x = x if isinstance(x, Maybe) else Maybe(b.literal(True), x)
        value = self.element.blank(b) if _is_absent(x) else x.value
        return [x.present, *self.element.parts(b, value)]

    def assemble(self, b: Builder, parts: Iterator[Any]) -> Maybe:
        present = b.literal(next(parts)) & (not self.is_absent)
        return Maybe(present, self.element.assemble(b, parts))


@dataclass(frozen=True)
class MapsKind(Kind):
    rank: int
    key: np.dtype
    dtype: np.dtype

    def __str__(self) -> str:
        return f"maps from {NAMES[self.key]} to {NAMES[self.dtype]}"

    def shapes(self) -> list[Shape]:
        return [(None,) * self.rank]

    def parts(self, b: Builder, x: Maps) -> list[Any]:
        return [x.handles]

    def assemble(self, b: Builder, parts: Iterator[Any]) -> Maps:
        return Maps(next(parts), self.key, self.dtype)

    def blank(self, b: Builder) -> Maps:
        return Maps(TensorKind(STRING, (None,) * self.rank).blank(b), self.key, self.dtype)


def _is_absent(x: Maybe) -> bool:
    return isinstance(x.present, Const) and not x.present


def kind_of(x: Value) -> Kind:
    match x:
        case Tensor():
            return TensorKind(x.dtype, x.shape)
        case TensorList():
            return ListKind(x.dtype, x.shapes)
        case Maybe():
            return _optional(kind_of(x.value), _is_absent(x))
        case Maps():
            return MapsKind(x.handles.rank, x.key, x.dtype)
    raise Mismatch("a value is missing")


def _optional(element: Kind, is_absent: bool) -> MaybeKind:
    """A blank has to be made on the other path, where only static sizes are sure to be known."""
    if isinstance(element, TensorKind):
        element = replace(element, shape=merged([element.shape])[0])
    return MaybeKind(element, is_absent)


def join(a: Kind, b: Kind, paths: str) -> Kind:
    """The least upper bound of two kinds."""
    match a, b:
        case Fixed(), _:
            return a
        case TensorKind(), TensorKind() if a.dtype == b.dtype and len(a.shape) == len(b.shape):
            return replace(a, shape=tuple(m if m == n else None for m, n in zip(a.shape, b.shape)))
        case ListKind(), ListKind() if a.dtype == b.dtype:
            return replace(a, items=merged([*a.items, *b.items]))
        case MapsKind(), MapsKind() if a == b:
            return a
        case (MaybeKind(), _) | (_, MaybeKind()):
            m, n = (x if isinstance(x, MaybeKind) else _optional(x, False) for x in (a, b))
            if m.is_absent != n.is_absent:
                return n if m.is_absent else m
            return m if m.is_absent else MaybeKind(join(m.element, n.element, paths), False)
    raise Mismatch(f"{paths} give {a} and {b}; a value's type and rank must be the same on all")


def flatten(b: Builder, kinds: Sequence[Kind], values: Sequence[Any]) -> list[Any]:
    return [part for kind, x in zip(kinds, values, strict=True) for part in kind.parts(b, x)]
