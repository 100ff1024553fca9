"""Ops whose results have as many elements as the data decide."""

from typing import Any

import numpy as np

from lowerline.interp.host import host_function
from lowerline.lowering.builder import Builder, Dim, Expr, Tensor
from lowerline.lowering.expr import scalars
from lowerline.lowering.rules.common.arguments import check_flags, shaped
from lowerline.lowering.rules.common.boxes import Sides, overlap, sides
from lowerline.lowering.rules.registry import rule
from lowerline.support.dtypes import BOOL, I64, STRING
from lowerline.support.strings import encoded, string_array


def _coordinates(b: Builder, mask: Tensor) -> Tensor:
    """For each element that is true, a column of its indices."""
    found = b.nonzero(mask)
    steps = b.constant([b.product(mask.shape[k + 1 :]) for k in range(mask.rank)], I64)
    sizes = b.constant(list(mask.shape), I64)
    return b.compute([mask.rank, found.size], lambda k, i: found[i] // steps[k] % sizes[k])


def _take(b: Builder, x: Tensor, indices: Tensor, axis: int = 0) -> Tensor:
    """A Gather by a vector of indices that are known to be in range."""
    shape = [*x.shape[:axis], indices.size, *x.shape[axis + 1 :]]
    return b.compute(shape, lambda *i: x[*i[:axis], indices[i[axis]], *i[axis + 1 :]])


def _along(b: Builder, x: Tensor, axis: int | None) -> tuple[Tensor, int]:
    """Without an axis, an op works on all elements in a row."""
    return (b.view(x, [x.size]), 0) if axis is None else (x, x.axis(axis))


@rule("NonZero")
def non_zero(b: Builder, x: Tensor) -> Tensor:
    return _coordinates(b, x if x.dtype == BOOL else b.map(lambda v: v != scalars.zero(x.dtype), x))


@rule("Compress")
def compress(b: Builder, x: Tensor, condition: Tensor, *, axis: int | None = None) -> Tensor:
    x, axis = _along(b, x, axis)
    shaped(b, condition, [None], "the condition")
    found = b.nonzero(condition.cast(BOOL))
    b.check_range(found, 0, x.shape[axis])
    return _take(b, x, found, axis)


@host_function
def string_ranks(strings: np.ndarray) -> np.ndarray:
    return np.unique(string_array(encoded(strings)), return_inverse=True)[1].astype(I64)


def _runs(b: Builder, x: Tensor) -> tuple[Tensor, Tensor]:
    """The order that sorts a vector, and whether a run of equal values begins at each place of it.

    All NaNs are one value, the largest.
    """
    order = b.argsort(x)
    ordered = _take(b, x, order)

    def begins(i: Expr) -> Expr:
        previous = ordered[b.maximum(i - 1, 0)]
        return (i == 0) | ((ordered[i] != previous) & ~previous.isnan())

    return order, b.compute(x.shape, begins)


def _run_numbers(b: Builder, order: Tensor, begins: Tensor) -> Tensor:
    """For each element, the run that it is in."""
    numbers = b.scan("add", b.compute(order.shape, lambda i: begins[i] & (i > 0), I64), 0)
    return b.scatter(b.full(order.shape, 0, I64), order, numbers)


def _ranks(b: Builder, x: Tensor) -> Tensor:
    """For each element, how many different values are smaller."""
    flat = b.view(x, [x.size])
    if x.dtype == STRING:
        return b.view(b.host(string_ranks, [flat], [(I64, flat.shape)])[0], x.shape)
    return b.view(_run_numbers(b, *_runs(b, flat)), x.shape)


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
    rows = b.view(b.move_axis(x, axis, 0), [size, width])
    are_numbers = b.knows(width == 1) and x.dtype != STRING
    order, begins = _runs(b, b.view(rows, [size]) if are_numbers else _row_ranks(b, rows))
    starts, inverse = b.nonzero(begins), _run_numbers(b, order, begins)
    first = _take(b, order, starts)
    counts = b.compute(starts.shape, lambda k: starts.get([k + 1], b.cast(size, I64)) - starts[k])
    if not sorted:
        inverse, by_first = _take(b, _ranks(b, first), inverse), b.argsort(first)
        first, counts = _take(b, first, by_first), _take(b, counts, by_first)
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
    if (lowest := None if score_threshold is None else score_threshold.item()) is not None:
        passing = b.sum(
            b.map(lambda score: ~(score <= lowest), scores).cast(I64), 2
        )  # NaN sorts first
        count = b.size(b.clamp(b.max(passing).item(), 0, count))
    rounds = b.size(b.clamp(rounds, 0, count))

    def among_best(candidates: Dim) -> list[Tensor]:
        """The best boxes in order, and which of them are kept."""
        shape = [*scores.shape[:2], b.size(b.minimum(candidates, count))]
        order, alive = b.argsort(scores, True, shape[2]), b.full(shape, True)
        if lowest is not None:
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
