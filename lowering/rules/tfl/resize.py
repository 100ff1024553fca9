"""Resizing of images. Channels come last."""

from lowerline.lowering.builder import Builder, Dim, Expr, Tensor
from lowerline.lowering.rules.common.composing import tf
from lowerline.lowering.rules.common.fixed_point import rounded
from lowerline.lowering.rules.common.resize import coordinate_mode, target_size
from lowerline.lowering.rules.tfl.builtin import on_codes
from lowerline.support.dtypes import F32, F64, I64, is_float

_FRACTION = 10  # bits of a position, when signed integers are resized


def _ends(b: Builder, new: Dim, align_corners: bool) -> Expr:
    """What to take off both sizes before one is divided by the other."""
    return b.cast((new > 1) & bool(align_corners), I64)


def _centers(b: Builder, old: Dim, new: Dim, align_corners: bool, shift: float) -> Tensor:
    ends = _ends(b, new, align_corners)
    scale = b.cast(old - ends, F32) / b.cast(new - ends, F32)
    return b.compute([new], lambda i: (i.cast(F32) + shift) * scale)


@on_codes("RESIZE_NEAREST_NEIGHBOR")
def resize_nearest(b: Builder, x: Tensor, size: Tensor, **options: bool) -> Tensor:
    """Unlike TensorFlow's, it takes both options at once."""
    if not (options.get("align_corners") and options.get("half_pixel_centers")):
        return tf(b, "ResizeNearestNeighbor", x, size, **options)
    for axis, new in enumerate(target_size(b, x, size), 1):
        nearest = b.map(rounded, _centers(b, x.shape[axis], new, True, 0.5)).cast(I64)
        x = b.Gather(x, b.minimum(nearest, x.shape[axis] - 1), axis=axis)
    return x


@on_codes("RESIZE_BILINEAR")
def resize_bilinear(b: Builder, x: Tensor, size: Tensor, **options: bool) -> Tensor:
    mode, wanted = coordinate_mode(**options), target_size(b, x, size)
    resize = _in_fixed_point if x.dtype.kind == "i" else _in_floats
    return resize(b, x, wanted, mode == "align_corners", mode == "half_pixel")


def _in_floats(b: Builder, x: Tensor, wanted: list[Dim], aligned: bool, centered: bool) -> Tensor:
    """Each step is LiteRT's, since the rounding of float32 decides the ties of uint8."""
    shift, wide = 0.5 * centered, F64 if x.dtype == F64 else F32

    def neighbours(old: Dim, new: Dim) -> list[tuple[Tensor, Tensor]]:
        """The pixels before and after each position, with their weights."""
        at = _centers(b, old, new, aligned, shift) - shift
        low, high = (b.clamp(z.cast(I64), 0, old - 1) for z in (at.floor(), at.ceil()))
        fraction = (at - low.cast(F32)).cast(wide)
        return [(low, 1 - fraction), (high, fraction)]

    rows, columns = map(neighbours, x.shape[1:3], wanted)

    def element(n: Expr, i: Expr, j: Expr, c: Expr) -> Expr:
        first, *others = (
            x[n, row[i], column[j], c].cast(wide) * down[i] * across[j]
            for column, across in columns
            for row, down in rows
        )
        total = sum(others, first)
        return (total if is_float(x.dtype) else total + 0.5).cast(x.dtype)

    return b.compute([x.shape[0], *wanted, x.shape[3]], element)


def _in_fixed_point(
    b: Builder, x: Tensor, wanted: list[Dim], aligned: bool, centered: bool
) -> Tensor:
    one = 1 << _FRACTION

    def along(x: Tensor, axis: int, count: Dim) -> Tensor:
        old, ends = x.shape[axis], _ends(b, count, aligned)
        step = (one * (old - ends) + (count - ends) // 2) // (count - ends)

        def element(*i: Expr) -> Expr:
            position = i[axis] * step + ((step - one) // 2 if centered else 0)
            near = (b.clamp(position // one + k, 0, old - 1) for k in (0, 1))
            low, high = (x[*i[:axis], k, *i[axis + 1 :]].cast(I64) for k in near)
            return low * one + (high - low) * (position % one)

        return b.compute([*x.shape[:axis], count, *x.shape[axis + 1 :]], element)

    sums, half = along(along(x, 1, wanted[0]), 2, wanted[1]), one * one // 2
    return b.map(lambda v: ((v + b.select(v > 0, half, -half)) / (one * one)).cast(x.dtype), sums)
