"""What lets quantized numbers stay codes from op to op: a tensor's `origin`."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from lowerline.lowering.builder import Builder, Tensor
from lowerline.support.dtypes import F32, I32, is_integer

Grid = tuple[np.dtype, float, float]
"""The type of the codes, a scale and a zero point."""

_USUAL_SCALES = 2.0**-100, 2.0**100  # with which decoding neither overflows nor underflows


@dataclass(frozen=True, eq=False)
class Decoding:
    """`(codes - zero) * scale`, in the type of the scale. The three broadcast."""

    codes: Tensor
    scale: Tensor
    zero: Tensor | None

    def values(self, b: Builder) -> Tensor:
        steps = I32 if is_integer(self.codes.dtype) else self.scale.dtype
        made = centered(b, self.codes, self.zero, steps).cast(self.scale.dtype) * self.scale
        made.origin = self
        return made

    def of(self, b: Builder, codes: Tensor) -> Tensor:
        """The values of other codes on the same grid."""
        return replace(self, codes=codes).values(b)


@dataclass(frozen=True, eq=False)
class _Concatenation:
    pieces: Sequence[Tensor]
    axis: int


def centered(b: Builder, x: Tensor, zero: Tensor | None, dtype: np.dtype = I32) -> Tensor:
    """The zero points stay narrow. Equal ones, as of symmetric weights, become one number."""
    if zero is None:
        return x.cast(dtype)
    known = zero.array if zero.is_constant else None
    if known is not None and known.size and (known == known.flat[0]).all():
        zero = b.constant(np.asarray(known.flat[0]))
    return b.map(lambda code, zero: code.cast(dtype) - zero.cast(dtype), x, zero)


def _number(x: Tensor | None) -> float | None:
    if x is None:
        return 0
    return None if x.rank or x.array is None else float(x.array)


def grid(dtype: np.dtype, scale: Tensor, zero: Tensor | None) -> Grid | None:
    """If it is known, and the values rise with the codes and give them back exactly."""
    step, offset, (least, most) = _number(scale), _number(zero), _USUAL_SCALES
    if step is None or offset is None or not least < step < most or scale.dtype != F32:
        return None
    return (dtype, step, offset) if is_integer(dtype) and dtype.itemsize <= 2 else None


def on_grid(x: Tensor) -> tuple[Decoding, Grid] | None:
    """How a float32 tensor was decoded, if by one `grid`."""
    if x.dtype != F32 or not isinstance(source := x.origin, Decoding):
        return None
    found = grid(source.codes.dtype, source.scale, source.zero)
    return found and (source, found)


def as_factor(b: Builder, x: Tensor) -> Tensor:
    """A product takes decoded numbers before they are rounded to a half, and so as integers."""
    is_rounded = isinstance(x.origin, Decoding) and x.origin.scale.dtype == F32 != x.dtype
    return b.defer(x.origin.values(b), x.dtype) if is_rounded else x  # pyright: ignore


def concatenated(b: Builder, pieces: Sequence[Tensor], axis: int) -> Tensor:
    made, found = b.concat(pieces, axis), [x for x in map(on_grid, pieces) if x]
    if len(found) == len(pieces) and len({each for _, each in found}) == 1:
        return found[0][0].of(b, b.concat([source.codes for source, _ in found], axis))
    if all(made is not piece for piece in pieces):
        made.origin = _Concatenation(pieces, axis)
    return made


def encoded(b: Builder, x: Tensor, encode: Callable[[Tensor], Tensor]) -> Tensor:
    """`encode(x)`, for a function of one element. A concatenation moves codes, and not floats."""
    if isinstance(source := x.origin, _Concatenation):
        return b.concat([*map(encode, source.pieces)], source.axis)
    return encode(x)
