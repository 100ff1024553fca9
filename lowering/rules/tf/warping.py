"""Images that are resampled by a filter, or through a projective map."""

import math
from collections.abc import Callable
from functools import partial

from lowerline.lowering.builder import Builder, Dim, Expr, Tensor
from lowerline.lowering.rules.common.arguments import one_of, shaped
from lowerline.lowering.rules.common.composing import cast, sizes
from lowerline.lowering.rules.common.interpolation import to_index, weight
from lowerline.lowering.rules.common.resize import filtered, target_size
from lowerline.lowering.rules.tf.common import rule
from lowerline.support.dtypes import F32

_LEAST_TOTAL = 1000 * 2.0**-126


def _lanczos(radius: int, b: Builder, x: Expr) -> Expr:
    angle = math.pi * x
    lobe = radius * angle.sin() * (angle / radius).sin() / (angle * angle)
    return b.select(x > radius, 0, b.select(x <= 1e-3, 1, lobe))


def _mitchell(b: Builder, x: Expr) -> Expr:
    near, far = (7 / 6 * x - 2) * x * x + 8 / 9, ((2 - 7 / 18 * x) * x - 10 / 3) * x + 16 / 9
    return b.select(x < 1, near, b.select(x < 2, far, 0))


_FILTERS: dict[str, tuple[float, Callable[[Builder, Expr], Expr]]] = {
    **{f"lanczos{radius}": (radius, partial(_lanczos, radius)) for radius in (1, 3, 5)},
    "gaussian": (1.5, lambda b, x: b.select(x < 1.5, (-2 * x * x).exp(), 0)),
    "box": (1, lambda b, x: ((x < 0.5).cast(F32) + (x <= 0.5).cast(F32)) / 2),
    "triangle": (1, lambda b, x: weight(b, "linear", x)),
    "keyscubic": (2, lambda b, x: weight(b, "cubic", x, -0.5)),
    "mitchellcubic": (2, _mitchell),
}
"""The radius of each, and its weight at a distance."""


@rule("ScaleAndTranslate")
def scale_and_translate(
    b: Builder,
    x: Tensor,
    size: Tensor,
    scales: Tensor,
    shifts: Tensor,
    *,
    kernel_type: str = "lanczos3",
    antialias: bool = True,
) -> Tensor:
    """A pixel whose centre comes from outside the image is 0."""
    radius, share = _FILTERS[one_of("kernel_type", str(kernel_type).lower(), *_FILTERS)]
    for pair in (scales, shifts):
        shaped(b, pair, [2], "the scale and the translation")
    b.check(b.min(scales > 0).item(), "the scale must be positive")

    def resize(x: Tensor, axis: int, new: Dim) -> Tensor:
        old, step = x.shape[axis], b.scalar(1 / scales[axis - 1].cast(F32))
        stretch = b.maximum(step, 1) if antialias else b.literal(1, F32)
        count = b.size(b.clamp(2 * to_index(b, (radius * stretch).ceil()) + 1, 1, old))
        at = b.compute(
            [new], lambda i: (i.cast(F32) + 0.5) * step - step * shifts[axis - 1].cast(F32)
        )
        first = b.map(
            lambda at: b.clamp(to_index(b, (at - radius * stretch - 0.5).ceil()), 0, old - 1), at
        )

        def raw(i: Expr, k: Expr) -> Expr:
            distance = abs(((first[i] + k).cast(F32) + 0.5 - at[i]) * (1 / stretch))
            inside = (at[i] >= 0) & (at[i] <= b.cast(old, F32)) & (first[i] + k < old)
            return b.select(inside, share(b, distance), 0)

        totals = b.sum(weights := b.compute([new, count], raw), 1, keepdims=True)
        weights = b.select(abs(totals) >= _LEAST_TOTAL, weights / totals, 0)
        taps = b.compute([new, count], lambda i, k: b.minimum(first[i] + k, old - 1))
        return filtered(b, x, axis, taps, weights)

    height, width = target_size(b, x, size)
    return resize(resize(cast(b, x, F32), 1, height), 2, width)


def _brought_inside(b: Builder, mode: str, at: Expr, size: Dim) -> Expr:
    """A coordinate, as a mode of filling moves it."""
    if mode == "CONSTANT":
        return at
    length = b.cast(size, F32)
    if mode == "REFLECT":
        near = at - 2 * length * (at / (2 * length)).trunc()
        below = b.select(near < -length, near + 2 * length, -near - 1)
        at = b.select(at < 0, below, b.select(near >= length, 2 * length - near - 1, near))
    elif mode == "WRAP":
        turns = (at / b.maximum(length - 1, 1)).trunc()
        at = at - length * b.select(at < 0, turns - 1, b.select(at > length - 1, turns, 0))
    return b.clamp(at, 0, length - 1)


@rule("ImageProjectiveTransformV2", "ImageProjectiveTransformV3")
def projective_transform(
    b: Builder,
    x: Tensor,
    transforms: Tensor,
    size: Tensor,
    fill: Tensor | None = None,
    *,
    interpolation: str,
    fill_mode: str = "CONSTANT",
) -> Tensor:
    """A transform is a 3x3 matrix without its last 1, and maps an output pixel to the input."""
    one_of("interpolation", interpolation, "NEAREST", "BILINEAR")
    one_of("fill_mode", fill_mode, "CONSTANT", "NEAREST", "REFLECT", "WRAP")
    count, height, width, channels = shaped(b, x, [None] * 4, "the images")
    given, _ = shaped(b, transforms, [None, 8], "the transforms")
    b.check((given == 1) | (given == count), "{} transforms do not fit {} images", given, count)
    shaped(b, size, [2], "the size")
    wanted = sizes(b, b.view(size, [2]))
    b.check((wanted[0] > 0) & (wanted[1] > 0), "cannot make images of {}", wanted)
    filler = b.literal(0, x.dtype) if fill is None else fill.cast(x.dtype).item()

    def coordinates(first: int, length: Dim) -> Tensor:
        def at(n: Expr, i: Expr, j: Expr) -> Expr:
            t = [transforms[b.minimum(n, given - 1), k].cast(F32) for k in range(8)]
            down, across = i.cast(F32), j.cast(F32)
            depth = t[6] * across + t[7] * down + 1
            source = (t[first] * across + t[first + 1] * down + t[first + 2]) / depth
            return b.select(depth == 0, -2, _brought_inside(b, fill_mode, source, length))

        return b.compute([count, *wanted], at)

    ys, xs = coordinates(3, height), coordinates(0, width)

    def sample(at: Expr, read: Callable[[Expr], Expr]) -> Expr:
        if interpolation == "NEAREST":
            away = b.select(abs(at - at.trunc()) >= 0.5, b.select(at < 0, -1, 1), 0)
            return read(to_index(b, at.trunc()) + away)
        low, high = (read(to_index(b, at) + k).cast(F32) for k in range(2))
        return (at.floor() + 1 - at) * low + (at - at.floor()) * high

    def element(n: Expr, i: Expr, j: Expr, c: Expr) -> Expr:
        def line(row: Expr) -> Expr:
            return sample(xs[n, i, j], lambda column: x.get([n, row, column, c], filler))

        return sample(ys[n, i, j], line)

    return b.compute([count, *wanted, channels], element, x.dtype)
