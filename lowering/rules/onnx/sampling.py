"""Ops that read an image at points or in regions that a tensor gives."""

from collections.abc import Callable, Sequence
from functools import reduce
from operator import add, mul

from lowerline.lowering.builder import Builder, Dim, Expr, Tensor
from lowerline.lowering.rules.common.arguments import counted, one_of, shape_from, shaped
from lowerline.lowering.rules.common.interpolation import REACH, from_real, real, tap, to_index
from lowerline.lowering.rules.common.padding import confined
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


def _tables(
    b: Builder, shape: Sequence[Dim], entry: Callable[..., tuple[Expr, Expr]]
) -> tuple[Tensor, Tensor]:
    """One tensor of indices and one of weights, from a formula that gives both."""
    return b.compute(shape, lambda *i: entry(*i)[0]), b.compute(shape, lambda *i: entry(*i)[1])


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

    positions, weights = _tables(b, [*counts, *points], entry)
    pixels = b.view(x, [*x.shape[:2], b.product(x.shape[2:])])

    def element(n: Expr, c: Expr, *i: Expr) -> Expr:
        def pixel(*steps: Dim) -> Expr:
            return pixels.get([n, c, positions[*steps, n, *i]])

        if mode == "nearest":
            return pixel(*[0] * rank)
        return b.fold("add", counts, lambda *t: pixel(*t).cast(wide) * weights[*t, n, *i])

    return from_real(b, b.compute([*x.shape[:2], *points[1:]], element), x.dtype)


def _largest(b: Builder, counts: Tensor) -> Dim:
    """Every region takes as many steps as the one that needs most, and masks the rest."""
    return b.size(b.maximum(b.max(counts).item(), 0))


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
    batch, channels, height, width = shaped(b, x, [None] * 4, "the input")
    count, wide = shaped(b, rois, [None, 4], "the regions")[0], real(x.dtype)
    shaped(b, images, [count], "the batch indices")
    b.check_range(images, 0, batch)
    corners = rois.cast(wide) * spatial_scale - 0.5 * (transform == "half_pixel")

    def samples(column: int, size: Dim, bins: int) -> tuple[Tensor, Tensor, Tensor]:
        """Along one axis: each region's samples per bin, and the two taps of each sample.

        Unless their number is given, samples lie at least half a pixel apart. So however large a
        bin is, only a run of them that is about twice as long as the image needs to be taken.
        """
        lengths = b.compute([count], lambda r: corners[r, column + 2] - corners[r, column])
        spans = (lengths if transform == "half_pixel" else b.maximum(lengths, 1)) / bins
        counts = b.map(lambda span: b.maximum(to_index(b, span.ceil()), 0), spans)
        counts = b.full([count], sampling_ratio) if sampling_ratio > 0 else counts
        steps = (
            sampling_ratio if sampling_ratio > 0 else b.minimum(_largest(b, counts), 2 * size + 8)
        )
        last = b.cast(size - 1, wide)

        def entry(r: Expr, i: Expr, t: Expr) -> tuple[Expr, Expr]:
            start, sample = corners[r, column] + i.cast(wide) * spans[r], t // 2
            if sampling_ratio <= 0:
                outside = to_index(b, (-1 - start) / spans[r] * counts[r].cast(wide)) - 1
                sample += b.maximum(b.minimum(outside, counts[r] - steps), 0)
            at = start + (b.cast(sample, wide) + 0.5) * spans[r] / counts[r].cast(wide)
            index, share = tap(b, "linear", b.clamp(at, 0, last), t % 2)
            used = (at >= -1) & (at <= last + 1) & (t // 2 < counts[r])
            return b.select(used, index, -1), b.select(used, share, 0)

        return counts, *_tables(b, [count, bins, 2 * b.size(steps)], entry)

    down, rows, row_shares = samples(1, height, output_height)
    across, columns, column_shares = samples(0, width, output_width)

    def element(r: Expr, c: Expr, i: Expr, j: Expr) -> Expr:
        def term(s: Expr, t: Expr) -> Expr:
            pixel = x.get([images[r], c, rows[r, i, s], columns[r, j, t]]).cast(wide)
            value = row_shares[r, i, s] * column_shares[r, j, t] * pixel
            if mode == "avg":
                return value
            return b.select((s < 2 * down[r]) & (t < 2 * across[r]), value, float("-inf"))

        total = b.fold("add" if mode == "avg" else "max", [rows.shape[2], columns.shape[2]], term)
        area = down[r].cast(wide) * across[r].cast(wide)
        return b.select(area == 0, 0, total / area if mode == "avg" else total)

    return b.compute([count, channels, output_height, output_width], element, x.dtype)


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
    extents = [_largest(b, highs), _largest(b, wides)]

    def element(r: Expr, c: Expr, i: Expr, j: Expr) -> Expr:
        def term(s: Expr, t: Expr) -> Expr:
            pixel = x[images[r], c, tops[r, i] + s, lefts[r, j] + t]
            return b.select((s < highs[r, i]) & (t < wides[r, j]), pixel, float("-inf"))

        return b.select((highs[r, i] > 0) & (wides[r, j] > 0), b.fold("max", extents, term), 0)

    return b.compute([count, channels, *pooled_shape], element)
