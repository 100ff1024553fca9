"""Fourier transforms, window functions and mel filters."""

import math
from collections.abc import Sequence

from lowerline.lowering.builder import Builder, Dim, Expr, Tensor
from lowerline.lowering.rules.common.arguments import one_axis, shaped
from lowerline.lowering.rules.common.fft import fft, frames
from lowerline.lowering.rules.common.interpolation import to_index
from lowerline.lowering.rules.registry import rule
from lowerline.support import dtypes
from lowerline.support.dtypes import F64, I64
from lowerline.support.errors import ModelError


def _numbers(b: Builder, x: Tensor) -> Tensor:
    """The real or complex numbers whose parts are along the last axis, in float64."""
    message = "the last size of {} must be 1 for real numbers or 2 for complex ones"
    b.check((x.shape[-1] == 1) | (x.shape[-1] == 2), message, x.shape)
    z = b.deinterleaved(x.cast(F64))
    return b.real(z) if b.knows(x.shape[-1] == 1) else z


def _parts(b: Builder, z: Tensor) -> Tensor:
    return b.interleaved(z) if dtypes.is_complex(z.dtype) else b.view(z, [*z.shape, 1])


@rule("DFT", specializes="the axis")
def dft(
    b: Builder,
    x: Tensor,
    dft_length: Tensor | None = None,
    given: Tensor | None = None,
    *,
    axis: int = 1,
    inverse: int = 0,
    onesided: int = 0,
) -> Tensor:
    if b.opset >= 20:
        axis = -2 if given is None else one_axis(b, given)
    if (axis := x.axis(axis)) == x.rank - 1:
        raise ModelError("the last axis holds real and imaginary parts, and cannot be transformed")
    length = 2 * (x.shape[axis] - 1) if inverse and onesided else x.shape[axis]
    length = length if dft_length is None else dft_length.cast(I64).item()
    b.check(length > 0, "the length must be positive, not {}", length)
    z = fft(b, _numbers(b, x), axis, b.size(length), inverse=inverse != 0, onesided=onesided != 0)
    return _parts(b, z).cast(x.dtype)


@rule("STFT")
def stft(
    b: Builder,
    x: Tensor,
    frame_step: Tensor,
    window: Tensor | None = None,
    frame_length: Tensor | None = None,
    *,
    onesided: int = 1,
) -> Tensor:
    x = b.view(x, [*x.shape, 1]) if x.rank == 2 else x  # PyTorch exports real signals so
    _, size, _ = shaped(b, x, [None] * 3, "the signal")
    length = None if frame_length is None else b.size(frame_length.item())
    if window is not None:
        (length,) = shaped(b, window, [length], "the window")
    length, step = size if length is None else length, b.size(frame_step.item())
    b.check((length > 0) & (length <= size), "a frame of {} does not fit {} samples", length, size)
    b.check(step > 0, "frame_step must be positive")
    z = frames(b, _numbers(b, x), length, step, window)
    y = _parts(b, fft(b, z, -1, onesided=onesided != 0))
    return (y if dtypes.is_complex(z.dtype) else _above_the_cut(b, y, length)).cast(x.dtype)


def _above_the_cut(b: Builder, y: Tensor, length: Dim) -> Tensor:
    """Gives a negative first bin a positive imaginary part, far below the real part's last digit.

    PyTorch exports a phase so that an exact zero gives -pi, where it computed pi itself. Unless the
    length is a power of 2, ONNX Runtime's rounding hides that, and Kokoro's voice depends on it.
    """
    is_rounded = (length & (length - 1)) != 0

    def element(*i: Expr) -> Expr:
        *frame, bin, part = i
        real = y[*frame, 0, 0]
        return b.select((bin == 0) & (part == 1) & (real < 0) & is_rounded, real * -(2**-60), y[i])

    return b.compute(y.shape, element)


def _cosine_sum(
    b: Builder, size: Tensor, terms: Sequence[float], periodic: int = 1, output_datatype: int = 1
) -> Tensor:
    """The window that is the sum of `terms[k]` times a cosine of `k` periods."""
    count = b.size(size.item())
    step = math.tau / b.cast(b.maximum(count - (not periodic), 1), F64)
    return b.compute(
        [count],
        lambda i: sum(term * (k * step * i.cast(F64)).cos() for k, term in enumerate(terms)),
        dtypes.from_onnx(output_datatype),
    )


@rule("HannWindow")
def hann_window(b: Builder, size: Tensor, **form: int) -> Tensor:
    return _cosine_sum(b, size, [0.5, -0.5], **form)


@rule("BlackmanWindow")
def blackman_window(b: Builder, size: Tensor, **form: int) -> Tensor:
    return _cosine_sum(b, size, [0.42, -0.5, 0.08], **form)


@rule("HammingWindow")
def fixed_hamming_window(b: Builder, size: Tensor, **form: int) -> Tensor:
    return _cosine_sum(b, size, [25 / 46, -21 / 46], **form)


@rule("HammingWindow", since=29)
def hamming_window(
    b: Builder, size: Tensor, *, alpha: float = 0.54, beta: float = 0.46, **form: int
) -> Tensor:
    return _cosine_sum(b, size, [alpha, -beta], **form)


@rule("MelWeightMatrix")
def mel_weight_matrix(
    b: Builder,
    bands: Tensor,
    dft_length: Tensor,
    sample_rate: Tensor,
    lower_edge: Tensor,
    upper_edge: Tensor,
    *,
    output_datatype: int = 1,
) -> Tensor:
    """Triangles between bins that are evenly spaced in mels, that is in log(1 + hertz / 700)."""
    count, length, rate = b.size(bands.item()), b.size(dft_length.item()), sample_rate.item()
    b.check(rate > 0, "the sample rate must be positive, not {}", rate)
    low, high = ((edge.cast(F64).item() / 700).log1p() for edge in (lower_edge, upper_edge))

    def corner(i: Expr) -> Expr:
        hertz = 700 * (low + i.cast(F64) * (high - low) / b.cast(count + 2, F64)).expm1()
        return to_index(b, b.cast(length + 1, F64) * hertz / b.cast(rate, F64))

    corners = b.compute([count + 2], corner, F64)

    def element(bin: Expr, band: Expr) -> Expr:
        at, (left, peak, right) = bin.cast(F64), (corners[band + k] for k in range(3))
        slope = b.select(at < peak, (at - left) / (peak - left), (right - at) / (right - peak))
        return b.select(at == peak, 1, b.maximum(slope, 0))

    return b.compute([length // 2 + 1, count], element, dtypes.from_onnx(output_datatype))
