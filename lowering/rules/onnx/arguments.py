"""Checks and conversions of the attributes and inputs that ops of several families take."""

from collections.abc import Sequence
from typing import Any, TypeVar

from lowerline.lowering.builder import Builder, Dim, Tensor
from lowerline.support import dtypes
from lowerline.support.errors import ModelError

_T = TypeVar("_T")


def one_of(name: str, value: _T, *choices: _T) -> _T:
    if value not in choices:
        raise ModelError(f"{name} must be one of {', '.join(map(str, choices))}, not {value}")
    return value


def by_axis(
    b: Builder, x: Tensor, axes: Sequence[int] | None, values: Sequence[Any], name: str
) -> dict[int, Any]:
    """Pair `values` with `axes`, by default all, which are then counted from the front."""
    axes = b.axes(x, axes)
    if len(values) != len(axes):
        raise ModelError(f"{name} must have {len(axes)} values, not {len(values)}")
    if len(set(axes)) < len(axes):
        raise ModelError(f"the axes {axes} are not all different")
    return dict(zip(axes, values))


def shaped(b: Builder, x: Tensor, shape: Sequence[Dim | None], name: str) -> tuple[Dim, ...]:
    """Check the shape of an input, and give it. None stands for any size."""
    if x.rank != len(shape):
        raise ModelError(f"{name} must have rank {len(shape)}, not {x.rank}")
    wanted = [size if other is None else other for size, other in zip(x.shape, shape)]
    message = f"{name} must have the shape {{}}, not {{}}"
    return tuple(b.same(*pair, message, wanted, x.shape) for pair in zip(x.shape, wanted))


def of_length(b: Builder, x: Tensor, count: int, name: str) -> Tensor:
    """A list whose length the node decides, so that reading it needs no compile for each length."""
    if isinstance(x.size, int):
        return x
    b.check(x.size == count, f"{name} must have {count} values, not {{}}", x.size)
    return b.view(x, [count])


def widen(x: Tensor) -> Tensor:
    """The tensor in the type that it is computed in, so that no step rounds to a narrow one."""
    return x.cast(dtypes.widened(x.dtype))
