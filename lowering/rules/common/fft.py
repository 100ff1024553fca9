"""The fast Fourier transform, for every length.

A static length is split into a few wide radices. Each stage is then a product with one small
matrix, which runs at the speed of the register tiles and needs no shuffles.
"""

import math
from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np

from lowerline.lowering.builder import Builder, Dim, Expr, Tensor
from lowerline.support.dtypes import F64, complex_of, is_complex

_WIDEST_RADIX = 200  # beyond it, Bluestein's longer transforms cost less than one wide stage
_STAGE_COST = 32  # of its pass over the data, in units of the radix


def fft(
    b: Builder,
    x: Tensor,
    axis: int,
    length: Dim | None = None,
    *,
    inverse: bool = False,
    onesided: bool = False,
) -> Tensor:
    """Of real or complex numbers along an axis, which is cropped or padded with zeros to `length`.

    If `onesided`, the spectrum has only its first `length // 2 + 1` bins, and the inverse is real.
    """
    x = b.move_axis(x, axis, -1)
    length = x.shape[-1] if length is None else length
    bins = b.minimum(length // 2 + 1, length) if onesided else length
    x = b.slice(x, -1, 0, b.minimum(x.shape[-1], bins if inverse else length))
    if not inverse:
        return b.move_axis(_transform(b, x, length, b.resolve(bins), -1), -1, axis)

    def weight(k: Expr) -> Expr:
        """A bin of a one-sided spectrum also stands for its mirror image."""
        has_twin = (k > 0) & (2 * k < length) & onesided
        return (1 + has_twin.cast(F64)) / b.cast(length, F64)

    x = _scaled(b, x, b.compute([x.shape[-1]], weight, b.real(x).dtype))
    y = _transform(b, x, length, length, 1)
    return b.move_axis(b.real(y) if onesided else y, -1, axis)


def fftn(
    b: Builder,
    x: Tensor,
    axes: Sequence[int],
    lengths: Sequence[Dim | None],
    *,
    inverse: bool = False,
    onesided: bool = False,
) -> Tensor:
    """Along several axes. Only the last of them can be `onesided`."""
    steps = [(*pair, onesided and k == len(axes)) for k, pair in enumerate(zip(axes, lengths), 1)]
    for axis, length, is_halved in steps if inverse else steps[::-1]:
        x = fft(b, x, axis, length, inverse=inverse, onesided=is_halved)
    return x


def frames(b: Builder, x: Tensor, length: Dim, step: Dim, window: Tensor | None) -> Tensor:
    """The stretches of the last axis that start `step` apart and fit it, times the window."""
    count = b.maximum((x.shape[-1] - length) // step + 1, 0)
    cut = b.compute([*x.shape[:-1], count, length], lambda *i: x[*i[:-2], i[-2] * step + i[-1]])
    return cut if window is None else _scaled(b, cut, window.cast(b.real(x).dtype))


def _scaled(b: Builder, x: Tensor, factors: Tensor) -> Tensor:
    re = b.real(x) * factors
    return b.complex(re, b.imaginary(x) * factors) if is_complex(x.dtype) else re


def _transform(b: Builder, x: Tensor, length: Dim, count: Dim, sign: int) -> Tensor:
    """The first `count` sums of `x[..., n] * exp(sign * 2 pi i * n * k / length)`."""
    if not isinstance(length, int):
        (y,) = b.cond(
            (length & (length - 1)) == 0,
            lambda: [b.slice(_by_halves(b, x, length, sign), -1, 0, count)],
            lambda: [_bluestein(b, x, length, count, sign)],
        )
        return b.view(y, [*x.shape[:-1], count])
    if (radices := _radices(length, int(count) < length)) is None:
        return _bluestein(b, x, length, count, sign)
    return _staged(b, x, radices, int(count), sign)


@cache
def _radices(length: int, is_halved: bool) -> tuple[int, ...] | None:
    """The cheapest factors. Twiddles take whole vectors; the last stage may skip half the bins."""

    def cost(radices: tuple[int, ...]) -> float:
        *others, last = radices
        return _STAGE_COST * len(others) + sum(r + -r % 16 for r in others) + last / (1 + is_halved)

    options: list[tuple[int, ...]] = [(length,)] if length <= _WIDEST_RADIX else []
    for radix in range(min(length // 2, _WIDEST_RADIX), 1, -1):
        if length % radix == 0 and (rest := _radices(length // radix, is_halved)):
            options.append((radix, *rest))
    return min(options, key=cost, default=None)


def _cosine(b: Builder, turns: Expr, whole: Dim, lag: Any) -> Expr:
    """Of `turns / whole` circles less `lag` quarters, so a lag of 1 is the sine. Zeros are exact.

    With a lag of `c - d`, it is the entry of a rotation that takes part `d` to part `c`.
    """
    whole = b.maximum(whole, 1)
    quarters = (4 * turns - lag * whole) % (4 * whole)
    cosine = (quarters.cast(F64) / b.cast(whole, F64) * (math.pi / 2)).cos()
    return b.select(quarters % (2 * whole) == whole, 0, cosine)


def _root(b: Builder, turns: Expr, whole: Dim, dtype: np.dtype) -> Expr:
    return b.complex(*(_cosine(b, turns, whole, lag).cast(dtype) for lag in (0, 1)))


def _staged(b: Builder, x: Tensor, radices: Sequence[int], count: int, sign: int) -> Tensor:
    """Cooley and Tukey's algorithm. Each stage turns the top digit of a place into one of a bin.

    Between stages, the axes are: rows, earlier digits, place, part, and the newest digit.
    """
    *rows, size = x.shape
    left, dtype = math.prod(radices), b.real(x).dtype
    if left == 0:
        return b.full([*rows, 0], 0, complex_of(dtype))
    run = left // radices[0]
    used = -(-size // run) * run if isinstance(size, int) else left  # zeros need no products

    def sample(*i: Expr) -> Expr:
        z = x.get(i[:-2] + i[-1:])
        return b.select(i[-2] == 0, b.real(z), b.imaginary(z))

    planes = b.compute([*rows, parts := 1 + is_complex(x.dtype), used], sample)
    y = b.compute([*rows, used, parts, 1], lambda *i: planes[*i[:-3], i[-2], i[-3]])
    for radix in radices[:-1]:
        left //= radix
        y = _twiddled(b, _butterflies(b, y, radix, left, radix, sign), sign)
    kept = -(-count // math.prod(radices[:-1]))
    y = _butterflies(b, y, radices[-1], 1, kept, sign)

    def bin(*i: Expr) -> Expr:
        row, (top, *digits) = i[: len(rows)], i[len(rows) :]
        return b.complex(*(y[*row, 0, *digits[::-1], 0, c * kept + top] for c in range(2)))

    bins = b.compute([*rows, kept, *radices[-2::-1]], bin)
    return b.slice(b.view(bins, [*rows, kept * math.prod(radices[:-1])]), -1, 0, count)


def _butterflies(b: Builder, x: Tensor, radix: int, left: int, kept: int, sign: int) -> Tensor:
    """Transforms of `radix` places that lie `left` apart: `kept` real parts, then the imaginary."""
    *outer, places, parts, digit = x.shape

    def entry(d: Expr, q: Expr, column: Expr) -> Expr:
        return _cosine(b, sign * q * (column % kept), radix, column // kept - d)

    matrix = b.compute([parts, places // left, 2 * kept], entry, x.dtype)

    def element(*i: Expr) -> Expr:
        *row, k, j, column = i
        return b.fold(
            "add", matrix.shape[:2], lambda d, q: x[*row, q * left + j, d, k] * matrix[d, q, column]
        )

    return b.compute([*outer, digit, left, 2 * kept], element)


def _twiddled(b: Builder, x: Tensor, sign: int) -> Tensor:
    left, radix = x.shape[-2], x.shape[-1] // 2
    factors = b.compute(
        [left, 3, radix], lambda j, c, p: _cosine(b, sign * j * p, left * radix, c - 1), x.dtype
    )

    def element(*i: Expr) -> Expr:
        *row, j, c, p = i
        re, im = (x[*row, j, d * radix + p] * factors[j, c + 1 - d, p] for d in range(2))
        return re + im

    return b.compute([*x.shape[:-1], 2, radix], element)


def _by_halves(b: Builder, x: Tensor, length: Dim, sign: int) -> Tensor:
    """Stockham's algorithm, for a power of 2 that only a run can tell. The rows lie innermost."""
    rows, dtype = x.shape[:-1], b.real(x).dtype
    padded = b.compute([length, *rows], lambda n, *row: x.get([*row, n]))
    roots = b.compute([length // 2], lambda k: _root(b, sign * k, length, dtype))

    def merge(count: Expr, *parts: Tensor) -> list[Any]:
        """Each pair of transforms of length `done` becomes one."""
        done, left = b.size(count), b.size(length // (2 * count))
        inner = left * b.product(rows)
        z = b.complex(*(b.view(part, [done, 2, inner]) for part in parts))

        def element(p: Expr, k: Expr, j: Expr) -> Expr:
            odd = z[k, 1, j] * roots[k * left]
            return z[k, 0, j] + b.select(p == 0, odd, -odd)

        merged = b.view(b.compute([2, done, inner], element), padded.shape)
        return [2 * count, b.real(merged), b.imaginary(merged)]

    _, *parts = b.loop(lambda n, *_: n < length, merge, [1, b.real(padded), b.imaginary(padded)])
    return b.move_axis(b.complex(*(b.view(part, padded.shape) for part in parts)), 0, -1)


def _bluestein(b: Builder, x: Tensor, length: Dim, count: Dim, sign: int) -> Tensor:
    """The transform as a convolution with a chirp, which transforms of a power of 2 compute."""
    dtype = b.real(x).dtype
    if isinstance(length, int):
        room = 1 << (2 * length - 2).bit_length()
    else:
        room = b.size(b.loop(lambda n: n < 2 * length - 1, lambda n: [2 * n], [1])[0])

    def transform(z: Tensor, count: Dim, sign: int) -> Tensor:
        if isinstance(room, int):
            return _transform(b, z, room, count, sign)
        return b.slice(_by_halves(b, z, room, sign), -1, 0, count)

    chirp = b.compute([length], lambda n: _root(b, sign * n * n, 2 * length, dtype))
    mirrored = b.compute([room], lambda n: b.conjugate(chirp.get([b.minimum(n, room - n)])))
    response = transform(mirrored, room, -1) * (1 / b.cast(room, dtype)).cast(chirp.dtype)
    turned = b.compute(x.shape, lambda *i: x[i].cast(chirp.dtype) * chirp[i[-1]])
    convolved = transform(transform(turned, room, -1) * response, count, 1)
    return b.compute(convolved.shape, lambda *i: convolved[i] * chirp[i[-1]])
