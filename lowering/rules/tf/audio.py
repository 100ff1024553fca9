"""WAV files, spectrograms and cepstra, as the speech commands models compute them."""

import io
import math
import wave
from typing import Any

import numpy as np

from lowerline.interp.host import host_function
from lowerline.lowering.builder import Builder, Expr, Tensor
from lowerline.lowering.rules.common.arguments import bounded, shaped
from lowerline.lowering.rules.common.composing import integer
from lowerline.lowering.rules.common.fft import fft, frames
from lowerline.lowering.rules.common.strings import of_strings, on_host
from lowerline.lowering.rules.tf.common import rule
from lowerline.support.dtypes import F32, F64, I16, I32, I64
from lowerline.support.errors import ModelError, RunError
from lowerline.support.strings import as_bytes

_LEAST_ENERGY = 1e-12


@host_function
def wav_samples(contents: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Samples x channels, and the sample rate."""
    try:
        with wave.open(io.BytesIO(as_bytes(contents.item())), "rb") as file:
            count, channels, rate = file.getnframes(), file.getnchannels(), file.getframerate()
            width, data = file.getsampwidth(), file.readframes(count)
    except (wave.Error, EOFError, RuntimeError) as error:
        raise RunError(f"the string is no WAV file: {str(error) or 'it is cut short'}") from error
    if width != 2 or len(data) != 2 * count * channels:
        raise RunError("the WAV file must be complete, and hold samples of 16 bits")
    return np.frombuffer(data, I16).reshape(count, channels), np.array(rate).astype(I32)


@rule("DecodeWav", host=True)
def decode_wav(
    b: Builder, contents: Tensor, *, desired_channels: int = -1, desired_samples: int = -1
) -> tuple[Tensor, Tensor]:
    """Further channels repeat the last one, and further samples are silent."""
    shaped(b, of_strings(contents), [], "the contents")
    codes, rate = on_host(b, wav_samples, [contents], [(I16, [None, None]), (I32, [])])
    desired = (
        bounded("desired_samples", desired_samples, -1),
        bounded("desired_channels", desired_channels, -1),
    )
    shape = [own if size == -1 else size for size, own in zip(desired, codes.shape)]
    kept = b.compute(shape, lambda k, c: codes.get([k, b.minimum(c, codes.shape[1] - 1)]))
    return kept.cast(F32) / 32768, rate


@rule("AudioSpectrogram")
def audio_spectrogram(
    b: Builder, x: Tensor, *, window_size: int, stride: int, magnitude_squared: bool = False
) -> Tensor:
    """From samples x channels to channels x frames x bins, in float64 as in TensorFlow."""
    shaped(b, x, [None, None], "the input")
    size, step = bounded("window_size", window_size, 2), bounded("stride", stride)
    hann = b.compute([size], lambda k: 0.5 - 0.5 * (k.cast(F64) * (2 * math.pi / size)).cos())
    cut = frames(b, b.transpose(x, [1, 0]).cast(F64), size, step, hann)
    z = fft(b, cut, -1, 1 << (size - 1).bit_length(), onesided=True)
    power = (b.real(z) * b.real(z) + b.imaginary(z) * b.imaginary(z)).cast(F32)
    return power if magnitude_squared else power.sqrt()


@rule("Mfcc")
def mfcc(
    b: Builder,
    power: Tensor,
    sample_rate: Tensor,
    *,
    lower_frequency_limit: float = 20.0,
    upper_frequency_limit: float = 4000.0,
    filterbank_channel_count: int = 40,
    dct_coefficient_count: int = 13,
) -> Tensor:
    """Triangles that are evenly spaced in mels sum the magnitudes; a DCT takes their logarithms."""
    bins = shaped(b, power, [None] * 3, "the spectrogram")[2]
    low, high, rate = lower_frequency_limit, upper_frequency_limit, integer(b, sample_rate)
    bands = bounded("filterbank_channel_count", filterbank_channel_count)
    if not 0 <= low < high:
        raise ModelError(f"there are no frequencies from {low} to {high}")
    if bounded("dct_coefficient_count", dct_coefficient_count) > bands:
        raise ModelError(f"{bands} channels do not give {dct_coefficient_count} coefficients")
    b.check((rate > 0) & (bins > 1), "{} bins do not fit a sample rate of {}", bins, rate)
    hertz = b.cast(rate, F64) / b.cast(2 * (bins - 1), F64)
    b.check(high / hertz < b.cast(bins, F64), "upper_frequency_limit is over half the sample rate")
    first, last = (1.5 + low / hertz).cast(I64), (high / hertz).cast(I64)

    def mel(frequency: Any) -> Expr:
        return (b.literal(frequency, F64) / 700).log1p()

    def triangle(k: Expr, band: Expr) -> Expr:
        place = (mel(k.cast(F64) * hertz) - mel(low)) / (mel(high) - mel(low)) * (bands + 1)
        height = b.maximum(1 - abs(place - (band + 1).cast(F64)), 0)
        return b.select((k >= first) & (k <= last), height, 0)

    def cosine(band: Expr, k: Expr) -> Expr:
        return math.sqrt(2 / bands) * ((k * (2 * band + 1)).cast(F64) * (math.pi / 2 / bands)).cos()

    energies = b.MatMul(power.cast(F64).sqrt(), b.compute([bins, bands], triangle))
    logarithms = b.maximum(energies, _LEAST_ENERGY).log()
    return b.MatMul(logarithms, b.compute([bands, dct_coefficient_count], cosine)).cast(F32)
