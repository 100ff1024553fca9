"""Pooling over regions of interest."""

from functools import reduce
from operator import add

from lowerline.lowering.builder import Builder, Dim, Expr, Tensor
from lowerline.lowering.rules.common.arguments import shaped
from lowerline.lowering.rules.common.interpolation import real, tap, tap_tables, to_index


def most_steps(b: Builder, counts: Tensor) -> Dim:
    """Every region takes as many steps as the one that needs most, and masks the rest."""
    return b.size(b.maximum(b.max(counts).item(), 0))


def aligned_regions(
    b: Builder,
    x: Tensor,
    corners: Tensor,
    images: Tensor,
    grid: tuple[int, int],
    sampling_ratio: int,
    pooling: str,
    widens: bool,
) -> Tensor:
    """Each region as a `grid` of bins. The corners are in pixels, of the type `real(x.dtype)`.

    `pooling` is the "avg" or "max" of a bin's bilinear samples, or the "max of terms" that those
    add up. If it `widens`, a region spans at least one pixel.
    """
    batch, channels, height, width = shaped(b, x, [None] * 4, "the input")
    count, wide = shaped(b, corners, [None, 4], "the regions")[0], real(x.dtype)
    shaped(b, images, [count], "the batch indices")
    b.check_range(images, 0, batch)

    def samples(column: int, size: Dim, bins: int) -> tuple[Tensor, Tensor, Tensor]:
        """Along one axis: each region's samples per bin, and the two taps of each sample.

        Unless their number is given, samples lie at least half a pixel apart. So however large a
        bin is, only a run of them that is about twice as long as the image needs to be taken.
        """
        lengths = b.compute([count], lambda r: corners[r, column + 2] - corners[r, column])
        spans = (b.maximum(lengths, 1) if widens else lengths) / bins
        counts = b.map(lambda span: b.maximum(to_index(b, span.ceil()), 0), spans)
        counts = b.full([count], sampling_ratio) if sampling_ratio > 0 else counts
        steps = (
            sampling_ratio if sampling_ratio > 0 else b.minimum(most_steps(b, counts), 2 * size + 8)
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

        return counts, *tap_tables(b, [count, bins, 2 * b.size(steps)], entry)

    down, rows, row_shares = samples(1, height, grid[0])
    across, columns, column_shares = samples(0, width, grid[1])

    def element(r: Expr, c: Expr, i: Expr, j: Expr) -> Expr:
        def term(s: Dim, t: Dim) -> Expr:
            pixel = x.get([images[r], c, rows[r, i, s], columns[r, j, t]]).cast(wide)
            return row_shares[r, i, s] * column_shares[r, j, t] * pixel

        def highest(s: Expr, t: Expr) -> Expr:
            terms = [term(2 * s + u, 2 * t + v) for u in range(2) for v in range(2)]
            value = reduce(add if pooling == "max" else b.maximum, terms)
            return b.select((s < down[r]) & (t < across[r]), value, float("-inf"))

        taps, area = [rows.shape[2], columns.shape[2]], down[r].cast(wide) * across[r].cast(wide)
        if pooling == "avg":
            return b.select(area == 0, 0, b.fold("add", taps, term) / area)
        return b.select(area == 0, 0, b.fold("max", [n // 2 for n in taps], highest))

    return b.compute([count, channels, *grid], element, x.dtype)
