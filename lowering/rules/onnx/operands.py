"""Checks of inputs and attributes that several families of rules need."""

from collections.abc import Sequence

from lowerline.lowering.builder import Builder, Dim, Tensor
from lowerline.support import dtypes
from lowerline.support.errors import ModelError


def check_shape(b: Builder, x: Tensor, shape: Sequence[Dim], what: str) -> None:
    message = what + " must have the shape {}, not {}"
    b.check(x.rank == len(shape), message, shape, x.shape)
    for size, wanted in zip(x.shape, shape):
        b.check(size == wanted, message, shape, x.shape)


def check_choice(name: str, given: object, *choices: object) -> None:
    if given not in choices:
        raise ModelError(f"{name} must be one of {', '.join(map(str, choices))}, not {given}")


def widen(x: Tensor) -> Tensor:
    """The tensor in the type that it is computed in, so that no step rounds to a narrow one."""
    return x.cast(dtypes.widened(x.dtype))
