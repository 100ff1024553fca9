"""Complex numbers and Fourier transforms."""

from collections.abc import Sequence

from lowerline.lowering.builder import Builder, Dim, Tensor
from lowerline.lowering.expr import complex
from lowerline.lowering.rules.common.arguments import by_axis, ranked, shaped
from lowerline.lowering.rules.common.composing import Type, as_dtype, sizes
from lowerline.lowering.rules.common.fft import fftn
from lowerline.lowering.rules.tf.common import rule
from lowerline.support import dtypes
from lowerline.support.dtypes import C64, F32, NAMES
from lowerline.support.errors import ModelError


def _complex(x: Tensor) -> Tensor:
    if not dtypes.is_complex(x.dtype):
        raise ModelError(f"expected complex numbers, not {NAMES[x.dtype]}")
    return x


@rule("Complex")
def complex_(b: Builder, re: Tensor, im: Tensor, *, Tout: Type = C64) -> Tensor:
    return b.complex(re, im).cast(as_dtype(Tout))


@rule("Real")
def real(b: Builder, z: Tensor, *, Tout: Type = F32) -> Tensor:
    return b.real(_complex(z)).cast(as_dtype(Tout))


@rule("Imag")
def imag(b: Builder, z: Tensor, *, Tout: Type = F32) -> Tensor:
    return b.imaginary(_complex(z)).cast(as_dtype(Tout))


@rule("ComplexAbs")
def complex_abs(b: Builder, z: Tensor, *, Tout: Type = F32) -> Tensor:
    return abs(_complex(z)).cast(as_dtype(Tout))


@rule("Angle")
def angle(b: Builder, z: Tensor, *, Tout: Type = F32) -> Tensor:
    return b.map(complex.angle, _complex(z)).cast(as_dtype(Tout))


@rule("Conj")
def conj(b: Builder, z: Tensor) -> Tensor:
    return b.conjugate(z)


def _lengths(b: Builder, given: Tensor, count: int) -> list[Dim]:
    shaped(b, given, [count], "fft_length")
    return [b.size(length) for length in sizes(b, b.view(given, [count]))]


def _of_reals(
    b: Builder, x: Tensor, axes: Sequence[int], given: Tensor, type: Type, inverse: bool
) -> Tensor:
    """The input may be longer than it needs to be. Only an empty one may be shorter."""
    lengths, dtype = _lengths(b, given, len(axes)), as_dtype(type)
    if inverse:
        x = _complex(x).cast(dtypes.complex_of(dtype))
    elif dtypes.complex_of(x.dtype) != dtype:
        raise ModelError(f"the spectrum of {NAMES[x.dtype]} cannot be {NAMES[dtype]}")
    for axis, length in by_axis(b, x, axes, lengths, "fft_length").items():
        least = length // 2 + 1 if inverse and axis == x.axis(axes[-1]) else length
        message = f"axis {axis} of {{}} must have at least {{}} elements"
        b.check((x.shape[axis] >= least) | (x.shape[axis] == 0), message, x.shape, least)
    return fftn(b, x, axes, lengths, inverse=inverse, onesided=True)


def _transforms(suffix: str, rank: int) -> None:
    """The four ops along the last `rank` axes."""

    def axes(x: Tensor) -> range:
        return range(len(ranked(x, rank)) - rank, x.rank)

    @rule(f"FFT{suffix}")
    def forward(b: Builder, z: Tensor) -> Tensor:
        return fftn(b, _complex(z), axes(z), [None] * rank)

    @rule(f"IFFT{suffix}")
    def inverse(b: Builder, z: Tensor) -> Tensor:
        return fftn(b, _complex(z), axes(z), [None] * rank, inverse=True)

    @rule(f"RFFT{suffix}")
    def from_reals(b: Builder, x: Tensor, fft_length: Tensor, *, Tcomplex: Type = C64) -> Tensor:
        return _of_reals(b, x, axes(x), fft_length, Tcomplex, inverse=False)

    @rule(f"IRFFT{suffix}")
    def to_reals(b: Builder, z: Tensor, fft_length: Tensor, *, Treal: Type = F32) -> Tensor:
        return _of_reals(b, z, axes(z), fft_length, Treal, inverse=True)


for _rank, _suffix in enumerate(("", "2D", "3D"), 1):
    _transforms(_suffix, _rank)
