"""Resizing and cropping of images. Coordinates are computed in float32, as TensorFlow does."""

from collections.abc import Callable
from functools import reduce
from operator import add

import numpy as np

from lowerline.lowering.builder import Builder, Dim, Expr, Tensor
from lowerline.lowering.rules.common.arguments import one_of, shaped
from lowerline.lowering.rules.common.composing import cast
from lowerline.lowering.rules.common.interpolation import weight
from lowerline.lowering.rules.common.resize import coordinate_mode, filtered, target_size
from lowerline.lowering.rules.tf.common import rule
from lowerline.support.dtypes import F32, I64


def _shift(mode: str) -> float:
    return 0.5 if mode == "half_pixel" else 0.0


def _scale(b: Builder, old: Dim, new: Dim, mode: str) -> Expr:
    ends = b.cast((b.literal(old) > 1) & (new > 1), I64) if mode == "align_corners" else 0
    return b.cast(old - ends, F32) / b.cast(new - ends, F32)


def _coordinates(b: Builder, old: Dim, new: Dim, mode: str) -> Tensor:
    shift, scale = _shift(mode), _scale(b, old, new, mode)
    return b.compute([new], lambda i: (i.cast(F32) + shift) * scale - shift)


def _separably(
    b: Builder, x: Tensor, size: Tensor, resize: Callable[[Tensor, int, Dim], Tensor]
) -> Tensor:
    height, width = target_size(b, x, size)
    return resize(resize(x, 2, width), 1, height)


@rule("ResizeNearestNeighbor")
def resize_nearest(
    b: Builder,
    x: Tensor,
    size: Tensor,
    *,
    align_corners: bool = False,
    half_pixel_centers: bool = False,
) -> Tensor:
    """ONNX's Resize breaks ties exactly; here the rounding of float32 decides them."""
    mode = coordinate_mode(align_corners, half_pixel_centers)

    def resize(x: Tensor, axis: int, new: Dim) -> Tensor:
        def source(i: Expr) -> Expr:
            at = (i.cast(F32) + _shift(mode)) * _scale(b, x.shape[axis], new, mode)
            whole = at.floor()
            nearest = whole.cast(I64) + (bool(align_corners) & (at - whole >= 0.5)).cast(I64)
            return b.minimum(nearest, x.shape[axis] - 1)

        picks = b.compute([new], source)
        if picks.array is not None and isinstance(old := x.shape[axis], int) and new % old == 0:
            times = int(new) // old  # plain repetition needs no table
            if np.array_equal(picks.array, np.arange(int(new)) // times):
                shape = [*x.shape[:axis], new, *x.shape[axis + 1 :]]
                return b.compute(shape, lambda *i: x[*i[:axis], i[axis] // times, *i[axis + 1 :]])
        return b.Gather(x, picks, axis=axis)

    return _separably(b, x, size, resize)


@rule("ResizeBilinear")
def resize_bilinear(
    b: Builder,
    x: Tensor,
    size: Tensor,
    *,
    align_corners: bool = False,
    half_pixel_centers: bool = False,
) -> Tensor:
    mode, wanted = coordinate_mode(align_corners, half_pixel_centers), target_size(b, x, size)
    stays = (b.literal(wanted[0]) == x.shape[1]) & (wanted[1] == x.shape[2])

    def resize(x: Tensor, axis: int, new: Dim) -> Tensor:
        at = _coordinates(b, x.shape[axis], new, mode)
        fractions = at - at.floor()
        ends = [b.clamp(end.cast(I64), 0, x.shape[axis] - 1) for end in (at.floor(), at.ceil())]

        def element(*i: Expr) -> Expr:
            low, high = (x[*i[:axis], end[i[axis]], *i[axis + 1 :]] for end in ends)
            return b.select(stays, low, low + (high - low) * fractions[i[axis]])

        return b.compute([*x.shape[:axis], new, *x.shape[axis + 1 :]], element)

    return _separably(b, cast(b, x, F32), size, resize)


def _taps(b: Builder, first: Tensor, count: Dim, size: Dim) -> Tensor:
    """For each new pixel, the old ones that start at its `first`, with the edges repeated."""
    return b.compute([first.size, count], lambda i, k: b.clamp(first[i] + k, 0, size - 1))


@rule("ResizeBicubic")
def resize_bicubic(
    b: Builder,
    x: Tensor,
    size: Tensor,
    *,
    align_corners: bool = False,
    half_pixel_centers: bool = False,
) -> Tensor:
    """TensorFlow looks its weights up in a table, so positions are rounded to 1/1024 of a pixel."""
    mode = coordinate_mode(align_corners, half_pixel_centers)

    def resize(x: Tensor, axis: int, new: Dim) -> Tensor:
        old = x.shape[axis]
        at = _coordinates(b, old, new, mode)
        first = at.floor().cast(I64) - 1

        def share(i: Expr, k: Expr) -> Expr:
            distance = ((at[i] - at[i].floor()) * 1024).round() / 1024 + 1 - k.cast(F32)
            if not half_pixel_centers:
                return weight(b, "cubic", distance, -0.75)
            inside = (first[i] + k >= 0) & (first[i] + k < old)
            return b.select(inside, weight(b, "cubic", distance, -0.5), 0)

        weights = b.compute([new, 4], share)
        weights, taps = weights / b.sum(weights, 1, keepdims=True), _taps(b, first, 4, old)

        def element(*i: Expr) -> Expr:
            """Unlike in ONNX, NaN spreads through a weight of 0 too."""
            pixels = (x[*i[:axis], taps[i[axis], k], *i[axis + 1 :]] for k in range(4))
            return reduce(add, (weights[i[axis], k] * pixel for k, pixel in enumerate(pixels)))

        return b.compute([*x.shape[:axis], new, *x.shape[axis + 1 :]], element)

    return _separably(b, cast(b, x, F32), size, resize)


@rule("ResizeArea")
def resize_area(b: Builder, x: Tensor, size: Tensor, *, align_corners: bool = False) -> Tensor:
    def resize(x: Tensor, axis: int, new: Dim) -> Tensor:
        scale = _scale(b, x.shape[axis], new, coordinate_mode(align_corners))
        first = b.compute([new], lambda i: (i.cast(F32) * scale).floor(), I64)

        def share(i: Expr, k: Expr) -> Expr:
            pixel = (first[i] + k).cast(F32)
            start, end = i.cast(F32) * scale, (i + 1).cast(F32) * scale
            return b.maximum(b.minimum(end, pixel + 1) - b.maximum(start, pixel), 0) / scale

        weights = b.compute([new, scale.ceil().cast(I64) + 1], share)
        return filtered(b, x, axis, _taps(b, first, weights.shape[1], x.shape[axis]), weights)

    return _separably(b, cast(b, x, F32), size, resize)


@rule("CropAndResize")
def crop_and_resize(
    b: Builder,
    x: Tensor,
    boxes: Tensor,
    images: Tensor,
    size: Tensor,
    *,
    method: str = "bilinear",
    extrapolation_value: float = 0.0,
) -> Tensor:
    one_of("method", method, "bilinear", "nearest")
    wanted, (count,) = target_size(b, x, size), shaped(b, images, [None], "box_ind")
    shaped(b, boxes, [count, 4], "the boxes")
    b.check_range(images, 0, x.shape[0], "image")
    lasts = [b.cast(old - 1, F32) for old in x.shape[1:3]]

    def coordinates(axis: int) -> Tensor:
        def at(n: Expr, i: Expr) -> Expr:
            start, end, last = boxes[n, axis], boxes[n, axis + 2], lasts[axis]
            step = (end - start) * last / b.cast(wanted[axis] - 1, F32)
            spread = start * last + i.cast(F32) * step
            return b.select(wanted[axis] > 1, spread, 0.5 * (start + end) * last)

        return b.compute([count, wanted[axis]], at)

    ys, xs = coordinates(0), coordinates(1)

    def sample(at: Expr, read: Callable[[Expr], Expr]) -> Expr:
        low, fraction = at.floor().cast(I64), at - at.floor()
        if method == "nearest":
            return read(low + (fraction >= 0.5).cast(I64))
        return read(low) + (read(at.ceil().cast(I64)) - read(low)) * fraction

    def element(n: Expr, i: Expr, j: Expr, c: Expr) -> Expr:
        down, across = ys[n, i], xs[n, j]

        def pixel(row: Expr, column: Expr) -> Expr:
            return x.get([images[n], row, column, c]).cast(F32)

        value = sample(down, lambda row: sample(across, lambda column: pixel(row, column)))
        inside = (down >= 0) & (down <= lasts[0]) & (across >= 0) & (across <= lasts[1])
        return b.select(inside, value, extrapolation_value)

    return b.compute([count, *wanted, x.shape[3]], element)
