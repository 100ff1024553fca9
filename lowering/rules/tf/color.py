"""Hue, saturation and contrast. The channels are the last axis."""

from collections.abc import Callable, Sequence

from lowerline.lowering.builder import Builder, Expr, Tensor
from lowerline.lowering.rules.common.arguments import ranked, shaped, widen
from lowerline.lowering.rules.tf.common import rule

_Color = Sequence[Expr]


def _recolored(b: Builder, x: Tensor, change: Callable[..., _Color]) -> Tensor:
    shaped(b, x, [*ranked(x, 1)[:-1], 3], "an image of three channels")
    wide = widen(x)

    def element(*i: Expr) -> Expr:
        first, second, third = change(b, *(wide[*i[:-1], k] for k in range(3)))
        return b.select(i[-1] == 0, first, b.select(i[-1] == 1, second, third))

    return b.compute([*x.shape[:-1], 3], element, x.dtype)


def _hue(b: Builder, red: Expr, green: Expr, blue: Expr) -> _Color:
    """From 0 to 1; then the largest channel, and how far the smallest lies below it."""
    value = b.maximum(b.maximum(red, green), blue)
    chroma = value - b.minimum(b.minimum(red, green), blue)
    step = 1 / chroma / 6
    cool = b.select(green == value, step * (blue - red) + 2 / 6, step * (red - green) + 4 / 6)
    hue = b.select(chroma > 0, b.select(red == value, step * (green - blue), cool), 0)
    return b.select(hue < 0, hue + 1, hue), value, chroma


def _hsv(b: Builder, *rgb: Expr) -> _Color:
    hue, value, chroma = _hue(b, *rgb)
    return hue, b.select(value > 0, chroma / value, 0), value


def _rgb(b: Builder, hue: Expr, value: Expr, chroma: Expr) -> _Color:
    shares = abs(6 * hue - 3) - 1, 2 - abs(6 * hue - 2), 2 - abs(6 * hue - 4)
    return [value - chroma * (1 - b.clamp(share, 0, 1)) for share in shares]


@rule("RGBToHSV")
def rgb_to_hsv(b: Builder, x: Tensor) -> Tensor:
    return _recolored(b, x, _hsv)


@rule("HSVToRGB")
def hsv_to_rgb(b: Builder, x: Tensor) -> Tensor:
    return _recolored(b, x, lambda b, hue, share, value: _rgb(b, hue, value, share * value))


@rule("AdjustHue")
def adjust_hue(b: Builder, x: Tensor, delta: Tensor) -> Tensor:
    def turned(b: Builder, *rgb: Expr) -> _Color:
        hue, *rest = _hue(b, *rgb)
        hue += turn.cast(hue.dtype)
        return _rgb(b, hue - hue.floor(), *rest)

    turn = delta.item()
    return _recolored(b, x, turned)


@rule("AdjustSaturation")
def adjust_saturation(b: Builder, x: Tensor, scale: Tensor) -> Tensor:
    def scaled(b: Builder, *rgb: Expr) -> _Color:
        hue, share, value = _hsv(b, *rgb)
        return _rgb(b, hue, value, b.clamp(share * factor.cast(hue.dtype), 0, 1) * value)

    factor = scale.item()
    return _recolored(b, x, scaled)


@rule("AdjustContrastv2")
def adjust_contrast(b: Builder, x: Tensor, factor: Tensor) -> Tensor:
    ranked(x, 3)
    mean = b.mean(wide := widen(x), [-3, -2], keepdims=True)
    return ((wide - mean) * factor.item().cast(wide.dtype) + mean).cast(x.dtype)
