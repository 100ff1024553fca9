"""Ops that read an image at points or in regions that a tensor gives."""

from collections.abc import Sequence
from functools import reduce
from operator import add, mul

from lowerline.lowering.builder import Builder, Dim, Expr, Tensor
from lowerline.lowering.rules.common.arguments import counted, one_of, shape_from, shaped
from lowerline.lowering.rules.common.interpolation import (
    REACH,
    from_real,
    real,
    tap,
    tap_tables,
    to_index,
)
from lowerline.lowering.rules.common.padding import confined
from lowerline.lowering.rules.common.regions import aligned_regions, most_steps
from lowerline.lowering.rules.registry import rule
from lowerline.support.dtypes import I64
from lowerline.support.errors import ModelError


@rule("AffineGrid", specializes="the number of spatial axes")
def affine_grid(b: Builder, theta: Tensor, size: Tensor, *, align_corners: int = 0) -> Tensor:
    given = shape_from(b, size)
    b.check(len(given) > 2, "a size of {} has no spatial axes", given)
    batch, _, *sizes = given
    rank, wide = len(sizes), real(theta.dtype)
    shaped(b, theta, [batch, rank, rank + 1], "theta")

    def normalized(index: Expr, size: Dim) -> Expr:
        if align_corners:
            return b.cast(2 * index, wide) / b.cast(b.maximum(size - 1, 1), wide) - 1
        return b.cast(2 * index + 1, wide) / b.cast(size, wide) - 1

    def element(n: Expr, *i: Expr) -> Expr:
        point = [*reversed(list(map(normalized, i, sizes))), 1]
        return reduce(add, (theta[n, i[-1], k].cast(wide) * at for k, at in enumerate(point)))

    return b.compute([batch, *sizes, rank], element, theta.dtype)


@rule("GridSample")
def grid_sample(
    b: Builder,
    x: Tensor,
    grid: Tensor,
    *,
    mode: str = "linear",
    padding_mode: str = "zeros",
    align_corners: int = 0,
) -> Tensor:
    mode = one_of("mode", mode.removeprefix("bi"), "nearest", "linear", "cubic")
    one_of("padding_mode", padding_mode, "zeros", "border", "reflection")
    if (rank := x.rank - 2) < 1:
        raise ModelError(f"{x} has no spatial axes")
    shaped(b, grid, [x.shape[0], *[None] * rank, rank], "the grid")
    outside = "edge" if padding_mode == "border" else "reflect" if align_corners else "symmetric"

    points, wide = [x.shape[0], *grid.shape[1:-1]], real(x.dtype)

    counts = [2 * REACH[mode] if mode in REACH else 1] * rank

    def entry(*i: Expr) -> tuple[Expr, Expr]:
        """Which pixel one tap of a point reads, or -1, and its weight, for all channels."""
        position, inside, shares = b.literal(0, I64), b.literal(True), []
        for axis, (size, step) in enumerate(zip(x.shape[2:], i)):
            place = grid[*i[rank:], rank - 1 - axis].cast(real(grid.dtype)) + 1
            length = b.cast(size, place.dtype)
            at = place / 2 * (length - 1) if align_corners else (place * length - 1) / 2
            index, share = tap(b, mode, at, step)
            index = index if padding_mode == "zeros" else confined(b, outside, index, size)
            position, inside = position * size + index, inside & (index >= 0) & (index < size)
            shares.append(share.cast(wide))
        return b.select(inside, position, -1), reduce(mul, shares)

    positions, weights = tap_tables(b, [*counts, *points], entry)
    pixels = b.view(x, [*x.shape[:2], b.product(x.shape[2:])])

    def element(n: Expr, c: Expr, *i: Expr) -> Expr:
        def pixel(*steps: Dim) -> Expr:
            return pixels.get([n, c, positions[*steps, n, *i]])

        if mode == "nearest":
            return pixel(*[0] * rank)
        return b.fold("add", counts, lambda *t: pixel(*t).cast(wide) * weights[*t, n, *i])

    return from_real(b, b.compute([*x.shape[:2], *points[1:]], element), x.dtype)


@rule("RoiAlign")
def roi_align(
    b: Builder,
    x: Tensor,
    rois: Tensor,
    images: Tensor,
    *,
    mode: str = "avg",
    output_height: int = 1,
    output_width: int = 1,
    sampling_ratio: int = 0,
    spatial_scale: float = 1.0,
    coordinate_transformation_mode: str | None = None,
) -> Tensor:
    one_of("mode", mode, "avg", "max")
    transform = coordinate_transformation_mode or "output_" * (b.opset < 16) + "half_pixel"
    one_of("coordinate_transformation_mode", transform, "half_pixel", "output_half_pixel")
    bins, is_centered = (output_height, output_width), transform == "half_pixel"
    corners = rois.cast(real(x.dtype)) * spatial_scale - 0.5 * is_centered
    pooling = "avg" if mode == "avg" else "max of terms"
    return aligned_regions(b, x, corners, images, bins, sampling_ratio, pooling, not is_centered)


@rule("MaxRoiPool")
def max_roi_pool(
    b: Builder, x: Tensor, rois: Tensor, *, pooled_shape: Sequence[int], spatial_scale: float = 1.0
) -> Tensor:
    batch, channels, height, width = shaped(b, x, [None] * 4, "the input")
    count, wide = shaped(b, rois, [None, 5], "the regions")[0], real(x.dtype)
    down, across = counted("pooled_shape", pooled_shape, 2)
    images = b.compute([count], lambda r: to_index(b, rois[r, 0].cast(wide)))
    b.check_range(images, 0, batch)
    scaled = rois.cast(wide) * spatial_scale
    corners = (abs(scaled) + 0.5).floor().copysign(scaled)

    def bins(column: int, size: Dim, number: int) -> tuple[Tensor, Tensor]:
        """Along one axis: where each bin starts, and how long it is."""

        def edge(r: Expr, i: Expr, up: bool) -> Expr:
            start = corners[r, column]
            at = i.cast(wide) * (b.maximum(corners[r, column + 2] - start + 1, 1) / number)
            return b.clamp(to_index(b, start + (at.ceil() if up else at.floor())), 0, size)

        starts = b.compute([count, number], lambda r, i: edge(r, i, False))
        return starts, b.compute([count, number], lambda r, i: edge(r, i + 1, True), I64) - starts

    (tops, highs), (lefts, wides) = bins(2, height, down), bins(1, width, across)
    extents = [most_steps(b, highs), most_steps(b, wides)]

    def element(r: Expr, c: Expr, i: Expr, j: Expr) -> Expr:
        def term(s: Expr, t: Expr) -> Expr:
            pixel = x[images[r], c, tops[r, i] + s, lefts[r, j] + t]
            return b.select((s < highs[r, i]) & (t < wides[r, j]), pixel, float("-inf"))

        return b.select((highs[r, i] > 0) & (wides[r, j] > 0), b.fold("max", extents, term), 0)

    return b.compute([count, channels, *pooled_shape], element)
