"""Checks and conversions of the attributes and inputs that ops of several families take."""

from collections.abc import Sequence
from typing import Any, TypeVar

from lowerline.lowering.builder import Builder, Dim, Tensor
from lowerline.support import dtypes, limits
from lowerline.support.dtypes import BOOL
from lowerline.support.errors import ModelError

_T = TypeVar("_T")
_LONGEST = 1 << 31  # so that the product of two such lengths does not overflow


def one_of(name: str, value: _T, *choices: _T) -> _T:
    if value not in choices:
        raise ModelError(f"{name} must be one of {', '.join(map(str, choices))}, not {value}")
    return value


def check_flags(**flags: int) -> None:
    """Engines disagree on whether other numbers than 0 and 1 are true."""
    for name, flag in flags.items():
        one_of(name, flag, 0, 1)


def bounded(name: str, length: int, least: int | None = 1) -> int:
    """An attribute that indices are computed from, such as a stride."""
    if least is not None and length < least:
        raise ModelError(f"{name} must be {'positive' if least == 1 else f'at least {least}'}")
    if abs(length) > _LONGEST:
        raise ModelError(f"{length} is too large for {name}")
    return length


def counted(name: str, values: Sequence[_T], *counts: int) -> Sequence[_T]:
    """A list that must have one of these lengths."""
    if len(values) not in counts:
        wanted = " or ".join(map(str, dict.fromkeys(counts)))
        raise ModelError(f"{name} must have {wanted} values, not {len(values)}")
    return values


def one_axis(b: Builder, given: Tensor) -> int:
    b.check(given.size == 1, "expected one axis, not {}", given.size)
    return b.ints(given)[0]


def by_axis(
    b: Builder, x: Tensor, axes: Sequence[int] | None, values: Sequence[Any], name: str
) -> dict[int, Any]:
    """Pair `values` with `axes`, by default all, which are then counted from the front."""
    axes = b.axes(x, axes)
    counted(name, values, len(axes))
    if len(set(axes)) < len(axes):
        raise ModelError(f"the axes {axes} are not all different")
    return dict(zip(axes, values))


def shaped(b: Builder, x: Tensor | None, shape: Sequence[Dim | None], name: str) -> tuple[Dim, ...]:
    """Check the shape of an input, unless it is absent, and give it. None stands for any size."""
    if x is None:
        return ()
    if x.rank != len(shape):
        raise ModelError(f"{name} must have rank {len(shape)}, not {x.rank}")
    wanted = [size if other is None else other for size, other in zip(x.shape, shape)]
    message = f"{name} must have the shape {{}}, not {{}}"
    return tuple(b.same(*pair, message, wanted, x.shape) for pair in zip(x.shape, wanted))


def ranked(x: Tensor, least: int, name: str = "the input") -> tuple[Dim, ...]:
    """The shape of an input that must have at least so many axes."""
    if x.rank < least:
        raise ModelError(f"{name} must have at least rank {least}, not {x.rank}")
    return x.shape


def shape_from(b: Builder, given: Tensor | Sequence[Dim]) -> list[Dim]:
    """The sizes that an input or an attribute lists."""
    sizes = b.dims(given)
    limits.RANK.check(len(sizes), "the shape")
    return [b.size(size) for size in sizes]


def of_length(b: Builder, x: _T, count: int | None, name: str) -> _T | Tensor:
    """A list whose length the node decides, so that reading it needs no compile for each length."""
    if not isinstance(x, Tensor) or isinstance(x.size, int) or count is None:
        return x
    b.check(x.size == count, f"{name} must have {count} values, not {{}}", x.size)
    return b.view(x, [count])


def widen(x: Tensor) -> Tensor:
    """The tensor in the type that it is computed in, so that no step rounds to a narrow one."""
    return x.cast(dtypes.widened(x.dtype))


def check_divisor(b: Builder, y: Tensor) -> None:
    if dtypes.is_integer(y.dtype):
        b.check(b.min(y.cast(BOOL)).item(), "integer division by zero")
