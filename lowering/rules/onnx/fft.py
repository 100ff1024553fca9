"""The fast Fourier transform, for every length.

Signals are float64 tensors of 2 x length x rows: real parts, then imaginary ones. With the rows
innermost, each stage is a batched matrix product.
"""

import math
from typing import Any

from lowerline.lowering.builder import Builder, Dim, Expr, Tensor
from lowerline.support.dtypes import F64

_WIDEST_RADIX = 8
_LARGEST_PRIME = 31  # beyond it, Bluestein's three transforms cost less than one wide stage


def fft(b: Builder, z: Tensor) -> Tensor:
    length = z.shape[1]
    if isinstance(length, int):
        return _staged(b, z) if _radices(length) is not None else _bluestein(b, z)
    is_power = (length & (length - 1)) == 0
    return b.cond(is_power, lambda: [_staged(b, z)], lambda: [_bluestein(b, z)])[0]


def conjugate(b: Builder, z: Tensor) -> Tensor:
    return b.compute(z.shape, lambda c, i, r: b.select(c == 0, z[c, i, r], -z[c, i, r]))


def _radices(length: int) -> list[int] | None:
    radices: list[int] = []
    for radix in (*range(_WIDEST_RADIX, 1, -1), *range(_WIDEST_RADIX + 1, _LARGEST_PRIME + 1)):
        while length > 1 and length % radix == 0:
            radices.append(radix)
            length //= radix
    return radices if length <= 1 else None


def _root(b: Builder, turns: Expr, whole: Dim, part: Expr) -> Expr:
    """The real part (0) or imaginary part (1) of exp(-2 pi i turns / whole). Zeros are exact."""
    quarters = (4 * turns + part * whole) % (4 * whole)
    cosine = (quarters.cast(F64) / b.cast(whole, F64) * (math.pi / 2)).cos()
    return b.select(quarters % (2 * whole) == whole, 0, cosine)


def _stage(b: Builder, z: Tensor, done: Dim, radix: int, left: Dim) -> Tensor:
    """Stockham's step: merge transforms of length `done`, `radix` at a time, into `left` ones."""
    inner = left * z.shape[2]
    parts = b.view(z, [2, done, radix, inner])
    roots = b.compute([2, done * radix], lambda part, turns: _root(b, turns, done * radix, part))

    def twiddle(k: Expr, c: Expr, p: Expr, d: Expr, q: Expr) -> Expr:
        """A complex factor as a 2x2 matrix, from part `d` to part `c`."""
        root = roots[(c + d) % 2, (p * done + k) * q % (done * radix)]
        return b.select(c < d, -root, root)

    twiddles = b.compute([done, 2, radix, 2, radix], twiddle)

    def element(c: Expr, p: Expr, k: Expr, j: Expr) -> Expr:
        return b.fold("add", [2, radix], lambda d, q: twiddles[k, c, p, d, q] * parts[d, k, q, j])

    return b.view(b.compute([2, radix, done, inner], element), z.shape)


def _staged(b: Builder, z: Tensor) -> Tensor:
    """For a length with small factors; if only a run can tell it, for a power of 2."""
    length, done = z.shape[1], 1
    if isinstance(length, int):
        for radix in _radices(length) or ():
            z = _stage(b, z, done, radix, length // (done * radix))
            done *= radix
        return z

    def double(done: Expr, z: Tensor) -> list[Any]:
        return [2 * done, _stage(b, z, b.size(done), 2, b.size(length // (2 * done)))]

    return b.loop(lambda done, _: done < length, double, [1, z])[1]


def _times(b: Builder, z: Tensor, factors: Tensor) -> Tensor:
    """The complex product with a single row, and as long as that."""

    def element(c: Expr, i: Expr, r: Expr) -> Expr:
        crossed = z[1 - c, i, r] * factors[1, i, 0]
        return z[c, i, r] * factors[0, i, 0] + b.select(c == 0, -crossed, crossed)

    return b.compute([2, factors.shape[1], z.shape[2]], element)


def _bluestein(b: Builder, z: Tensor) -> Tensor:
    """The transform as a convolution with a chirp, which transforms of a power of 2 compute."""
    length = z.shape[1]
    if isinstance(length, int):
        room = 1 << (2 * length - 2).bit_length()
    else:
        room = b.size(b.loop(lambda n: n < 2 * length - 1, lambda n: [2 * n], [1])[0])
    chirp = b.compute([2, length, 1], lambda c, i, _: _root(b, i * i, 2 * length, c))
    mirrored = b.compute([2, room, 1], lambda c, i, _: chirp.get([c, b.minimum(i, room - i), 0]))
    response = _staged(b, conjugate(b, mirrored)) / b.cast(room, F64)
    turned = _times(b, z, chirp)
    spectrum = _staged(b, b.compute([2, room, z.shape[2]], lambda *i: turned.get(i)))
    convolved = conjugate(b, _staged(b, conjugate(b, _times(b, spectrum, response))))
    return _times(b, convolved, chirp)
