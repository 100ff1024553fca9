"""Ops whose results have as many elements as the data decide."""

from typing import Any

import numpy as np

from lowerline.interp.host import host_function
from lowerline.lowering.builder import Builder, Dim, Expr, Tensor, scalars
from lowerline.lowering.builder.expr import MAX_SIZE
from lowerline.lowering.registry import rule
from lowerline.lowering.rules.onnx.arguments import check_flags, shaped
from lowerline.lowering.rules.onnx.boxes import Sides, overlap, sides
from lowerline.support.dtypes import BOOL, I64, STRING


def _positions(b: Builder, mask: Tensor) -> Tensor:
    """The row-major positions of the elements that are true."""
    flat = b.view(mask, [mask.size])
    ranks = b.scan("add", flat.cast(I64), 0)
    found = b.full([b.clamp(b.scalar(ranks.get(mask.size - 1)), 0, MAX_SIZE)], 0, I64)
    return b.scatter(found, b.select(flat, ranks - 1, -1), _iota(b, mask.size))


def _coordinates(b: Builder, mask: Tensor) -> Tensor:
    """For each element that is true, a column of its indices."""
    found = _positions(b, mask)
    steps = b.constant([b.product(mask.shape[k + 1 :]) for k in range(mask.rank)], I64)
    sizes = b.constant(list(mask.shape), I64)
    return b.compute([mask.rank, found.size], lambda k, i: found[i] // steps[k] % sizes[k])


def _iota(b: Builder, count: Dim) -> Tensor:
    return b.compute([count], lambda i: i)


def _take(b: Builder, x: Tensor, indices: Tensor, axis: int = 0) -> Tensor:
    """A Gather by a vector of indices that are known to be in range."""
    shape = [*x.shape[:axis], indices.size, *x.shape[axis + 1 :]]
    return b.compute(shape, lambda *i: x[*i[:axis], indices[i[axis]], *i[axis + 1 :]])


def _along(b: Builder, x: Tensor, axis: int | None) -> tuple[Tensor, int]:
    """Without an axis, an op works on all elements in a row."""
    return (b.view(x, [x.size]), 0) if axis is None else (x, x.axis(axis))


@rule("NonZero")
def non_zero(b: Builder, x: Tensor) -> Tensor:
    return _coordinates(b, b.map(lambda v: v != scalars.zero(x.dtype), x))


@rule("Compress")
def compress(b: Builder, x: Tensor, condition: Tensor, *, axis: int | None = None) -> Tensor:
    x, axis = _along(b, x, axis)
    shaped(b, condition, [None], "the condition")
    found = _positions(b, condition.cast(BOOL))
    b.check_range(found, 0, x.shape[axis])
    return _take(b, x, found, axis)


@host_function
def string_ranks(strings: np.ndarray) -> np.ndarray:
    return np.unique(strings, return_inverse=True)[1].astype(I64)


def _ranks(b: Builder, x: Tensor) -> Tensor:
    """For each element, how many different values are smaller. All NaNs are one, the largest."""
    flat = b.view(x, [x.size])
    if x.dtype == STRING:
        return b.view(b.host(string_ranks, [flat], [(I64, flat.shape)])[0], x.shape)
    order = b.argsort(flat)
    ordered = _take(b, flat, order)

    def rises(i: Expr) -> Expr:
        previous = ordered[b.maximum(i - 1, 0)]
        return (ordered[i] != previous) & ~previous.isnan()

    ranks = b.scan("add", b.compute(flat.shape, rises, I64), 0)
    return b.view(b.scatter(b.full(flat.shape, 0, I64), order, ranks), x.shape)


def _row_ranks(b: Builder, x: Tensor) -> Tensor:
    """`_ranks` of a matrix's rows in dictionary order. Each round merges pairs of columns."""
    rows, ranks = x.shape[0], _ranks(b, x)

    def merged(ranks: Tensor) -> list[Tensor]:
        shape = [rows, (ranks.shape[1] + 1) // 2]
        pairs = b.compute(shape, lambda i, j: ranks[i, 2 * j] * x.size + ranks.get([i, 2 * j + 1]))
        return [_ranks(b, pairs)]

    if x.shape[1] != 1:
        (ranks,) = b.loop(lambda ranks: ranks.shape[1] > 1, merged, [ranks])
    return b.compute([rows], lambda i: ranks.get([i, 0]))


@rule("Unique")
def unique(b: Builder, x: Tensor, *, axis: int | None = None, sorted: int = 1) -> list[Tensor]:
    check_flags(sorted=sorted)
    x, axis = _along(b, x, axis)
    size, width = x.shape[axis], b.product([*x.shape[:axis], *x.shape[axis + 1 :]])
    inverse = _row_ranks(b, b.view(b.move_axis(x, axis, 0), [size, width]))
    count = b.size(b.maximum(b.max(inverse).item(), -1) + 1)
    first = b.scatter(b.full([count], size, I64), inverse, _iota(b, size), "min")
    if not sorted:
        inverse = _take(b, _ranks(b, first), inverse)
        first = _take(b, first, b.argsort(first))
    counts = b.scatter(b.full([count], 0, I64), inverse, b.full([size], 1, I64), "add")
    return [_take(b, x, first, axis), first, inverse, counts]


@rule("NonMaxSuppression")
def non_max_suppression(
    b: Builder,
    boxes: Tensor,
    scores: Tensor,
    most: Tensor | None = None,
    iou_threshold: Tensor | None = None,
    score_threshold: Tensor | None = None,
    *,
    center_point_box: int = 0,
) -> Tensor:
    """Each round keeps the best box left in every image and class, and drops what overlaps it."""
    check_flags(center_point_box=center_point_box)
    batch, _, count = shaped(b, scores, [None] * 3, "the scores")
    shaped(b, boxes, [batch, count, 4], "the boxes")
    rounds = 0 if most is None else most.cast(I64).item()
    limit = b.literal(0, boxes.dtype) if iou_threshold is None else iou_threshold.item()
    b.check((limit >= 0) & (limit <= 1), "iou_threshold must be between 0 and 1")
    rounds = b.size(b.clamp(rounds, 0, count))

    def among_best(candidates: Dim) -> list[Tensor]:
        """The best boxes in order, and which of them are kept."""
        shape = [*scores.shape[:2], b.size(b.minimum(candidates, count))]
        order, alive = b.argsort(scores, True, shape[2]), b.full(shape, True)
        if score_threshold is not None:
            lowest = score_threshold.item()
            alive = b.compute(shape, lambda n, c, k: scores[n, c, order[n, c, k]] > lowest)
        ranked = [b.compute(shape, lambda *i: boxes[i[0], order[i], j]) for j in range(4)]

        def box(*i: Expr) -> Sides:
            return sides(b, [coordinate[i] for coordinate in ranked], center_point_box)

        def keep_best(done: Expr, alive: Tensor, kept: Tensor) -> list[Any]:
            best = b.min(b.compute(shape, lambda *i: b.select(alive[i], i[2], count)), 2)

            def survives(n: Expr, c: Expr, k: Expr) -> Expr:
                overlaps = overlap(b, box(n, c, best[n, c]), box(n, c, k)) > limit
                return alive[n, c, k] & (k != best[n, c]) & ~overlaps

            chosen = b.compute(shape, lambda *i: kept[i] | (i[2] == best[i[:2]]))
            return [done + 1, b.compute(shape, survives), chosen]

        state = [0, alive, b.full(shape, False)]
        *_, kept = b.loop(lambda i, alive, _: (i < rounds) & b.max(alive).item(), keep_best, state)
        return [order, kept]

    def wants_more(order: Tensor, kept: Tensor) -> Expr:
        return (kept.shape[2] < count) & (b.min(b.sum(kept.cast(I64), 2)).item() < rounds)

    # Worse boxes never suppress better ones, so the best few often settle the result.
    order, kept = b.loop(
        wants_more,
        lambda _, kept: among_best(b.maximum(4 * kept.shape[2], 2 * rounds)),
        [b.full([*scores.shape[:2], 0], start) for start in (0, False)],
    )
    found = _coordinates(b, kept)
    return b.compute(
        [found.shape[1], 3],
        lambda i, k: b.select(k == 2, order[[found[j, i] for j in range(3)]], found[k, i]),
    )
