"""Fourier transforms. The two parts of a complex number lie along a last axis."""

from collections.abc import Callable

from lowerline.lowering.builder import Builder, Dim, Expr, Tensor
from lowerline.lowering.rules.common.arguments import by_axis, ranked, shaped, widen
from lowerline.lowering.rules.common.composing import AXES, integer
from lowerline.lowering.rules.common.fft import fft, fftn, frames
from lowerline.lowering.rules.ov.common import rule
from lowerline.support.errors import ModelError


def _numbers(b: Builder, x: Tensor) -> Tensor:
    shaped(b, x, [*ranked(x, 2)[:-1], 2], "a tensor of complex numbers")
    return b.deinterleaved(widen(x))


def _transform(name: str, inverse: bool, onesided: bool) -> None:
    @rule(name, specializes=AXES)
    def transform(b: Builder, x: Tensor, axes: Tensor, signal_size: Tensor | None = None) -> Tensor:
        """A size of -1 is that of the input, or of the signal whose half spectrum the input is."""
        z = widen(x) if onesided and not inverse else _numbers(b, x)
        if not (listed := b.ints(axes)):
            raise ModelError("there must be at least one axis")
        shaped(b, signal_size, [len(listed)], "signal_size")
        given = [-1] * len(listed) if signal_size is None else b.dims(signal_size)
        sizes, lengths = by_axis(b, z, listed, given, "signal_size"), list[Dim]()
        for axis, size in sizes.items():
            is_halved = onesided and inverse and len(lengths) == len(sizes) - 1
            own = 2 * (z.shape[axis] - 1) if is_halved else z.shape[axis]
            lengths.append(b.size(b.select(b.literal(size) == -1, own, size)))
        y = fftn(b, z, list(sizes), lengths, inverse=inverse, onesided=onesided)
        return (y if onesided and inverse else b.interleaved(y)).cast(x.dtype)


for _name in ("DFT", "IDFT", "RDFT", "IRDFT"):
    _transform(_name, inverse=_name.startswith("I"), onesided="R" in _name)


def _framing(b: Builder, window: Tensor, *given: Tensor) -> tuple[Tensor, Dim, Dim]:
    """The window in the middle of a frame, the frame's size, and the step between frames."""
    (length,), (size, step) = (
        shaped(b, window, [None], "the window"),
        (integer(b, x) for x in given),
    )
    b.check((size > 0) & (step > 0), "frame_size and frame_step must be positive")
    b.check(length <= size, "a window of {} does not fit a frame of {}", length, size)
    size, step = b.size(size), b.size(step)
    return b.compute([size], lambda k: widen(window).get(k - (size - length) // 2)), size, step


@rule("STFT")
def stft(
    b: Builder,
    signal: Tensor,
    window: Tensor,
    frame_size: Tensor,
    frame_step: Tensor,
    *,
    transpose_frames: bool = False,
) -> Tensor:
    window, size, step = _framing(b, window, frame_size, frame_step)
    samples = ranked(signal, 1, "the signal")[-1]
    b.check(size <= samples, "a frame of {} does not fit {} samples", size, samples)
    z = fft(b, frames(b, widen(signal), size, step, window), -1, onesided=True)
    return b.interleaved(b.move_axis(z, -1, -2) if transpose_frames else z).cast(signal.dtype)


@rule("ISTFT")
def istft(
    b: Builder,
    x: Tensor,
    window: Tensor,
    frame_size: Tensor,
    frame_step: Tensor,
    signal_length: Tensor | None = None,
    *,
    center: bool = False,
    normalized: bool = False,
) -> Tensor:
    """The windowed frames are added where they overlap, and divided by their squared windows."""
    window, size, step = _framing(b, window, frame_size, frame_step)
    *rows, _, count, _ = ranked(x, 3)
    shaped(b, x, [*rows, size // 2 + 1, count, 2], "the spectrum")
    pieces = fft(b, b.move_axis(_numbers(b, x), -1, -2), -1, size, inverse=True, onesided=True)
    window, margin = window.cast(pieces.dtype), size // 2 if center else 0
    whole = (count - 1) * step + size
    length = b.size(whole - 2 * margin if signal_length is None else integer(b, signal_length))

    def overlapped(at: Expr, value: Callable[[Expr, Expr], Expr]) -> Expr:
        def term(back: Expr) -> Expr:
            frame, k = (at + margin) // step - back, (at + margin) % step + back * step
            return b.select((frame >= 0) & (frame < count), value(frame, k) * window.get(k), 0)

        return b.fold("add", [(size + step - 1) // step], term)

    weights = b.compute([length], lambda at: overlapped(at, lambda _, k: window.get(k)))
    gain = b.cast(size, pieces.dtype).sqrt() if normalized else 1

    def sample(*i: Expr) -> Expr:
        total = overlapped(i[-1], lambda *place: pieces.get([*i[:-1], *place]))
        return b.select(weights[i[-1]] == 0, 0, total * gain / weights[i[-1]])

    return b.compute([*rows, length], sample, x.dtype)
