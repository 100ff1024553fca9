"""Complex numbers, Fourier transforms, and the custom ops for audio."""

from typing import Any

from lowerline.lowering.builder import Builder, Tensor
from lowerline.lowering.rules.common.arguments import ranked, shaped
from lowerline.lowering.rules.common.composing import sizes, tf
from lowerline.lowering.rules.common.fft import fftn
from lowerline.lowering.rules.tfl.builtin import like_tf, on_codes
from lowerline.support import dtypes


def _part(name: str) -> Any:
    return lambda b, z: tf(b, name, z, Tout=dtypes.part_of(z.dtype))


for _ours, _theirs in {"COMPLEX_ABS": "ComplexAbs", "IMAG": "Imag", "REAL": "Real"}.items():
    on_codes(_ours)(_part(_theirs))

on_codes("AudioSpectrogram")(like_tf("AudioSpectrogram"))
on_codes("Mfcc")(like_tf("Mfcc"))


@on_codes("RFFT2D")
def rfft2d(b: Builder, x: Tensor, fft_length: Tensor) -> Tensor:
    """Unlike TensorFlow's, it pads an input that is too short."""
    ranked(x, 2)
    shaped(b, fft_length, [2], "fft_length")
    lengths = [b.size(length) for length in sizes(b, b.view(fft_length, [2]))]
    return fftn(b, x, [-2, -1], lengths, onesided=True)
