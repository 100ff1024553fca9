"""The geometry of boxes, for every format's non-maximum suppression."""

import math
from collections.abc import Callable, Sequence
from typing import Any

from lowerline.lowering.builder import Builder, Dim, Expr, Tensor
from lowerline.lowering.rules.common.arguments import shaped
from lowerline.lowering.rules.common.composing import integer
from lowerline.lowering.rules.common.padding import padded
from lowerline.support.dtypes import F32, I32

Sides = list[tuple[Expr, Expr]]


def sides(b: Builder, box: list[Expr], centered: int = 0) -> Sides:
    """A box's lower and upper end along each axis."""
    if centered:
        return [(box[k] - box[k + 2] / 2, box[k] + box[k + 2] / 2) for k in range(2)]
    return [(b.minimum(box[k], box[k + 2]), b.maximum(box[k], box[k + 2])) for k in range(2)]


def overlap(b: Builder, *boxes: Sides) -> Expr:
    """The intersection over the union; NaN if both boxes are empty."""
    high, wide = (
        b.maximum(b.minimum(p[1], q[1]) - b.maximum(p[0], q[0]), 0) for p, q in zip(*boxes)
    )
    first, second = ((y[1] - y[0]) * (x[1] - x[0]) for y, x in boxes)
    return high * wide / (first + second - high * wide)


def box_limit(b: Builder, count: Tensor) -> Dim:
    return b.size(integer(b, count))


def check_boxes(b: Builder, boxes: Tensor, scores: Tensor) -> None:
    shaped(b, boxes, [*shaped(b, scores, [None], "the scores"), 4], "the boxes")


def finished_lists(b: Builder, limit: Dim, pad: bool, *lists: Tensor) -> list[Tensor]:
    """The lists, filled up with zeros if asked, and their length."""
    count = lists[0].shape[0]
    return [
        *(padded(b, x, [0], [limit - count]) if pad else x for x in lists),
        b.constant(count, I32),
    ]


def greedy_suppression(
    b: Builder,
    scores: Tensor,
    limit: Dim,
    threshold: Expr,
    rescore: Callable[[Expr, Expr, Expr], Expr],
) -> tuple[Tensor, Tensor]:
    """Take the best box, `rescore(score, box, taken)` the others, and go on while any is left."""
    room = b.minimum(limit, scores.size)

    def remaining(scores: Tensor) -> Tensor:
        return b.select(scores > threshold, scores, -math.inf)

    def take(count: Expr, scores: Tensor, indices: Tensor, values: Tensor) -> list[Any]:
        top = b.max(scores).item()
        positions = b.compute(scores.shape, lambda i: b.select(scores[i] == top, i, scores.size))
        taken = b.min(positions).item()
        rest = b.compute(
            scores.shape, lambda i: b.select(i == taken, -math.inf, rescore(scores[i], i, taken))
        )
        indices = b.update(indices, b.constant([b.cast(taken, I32)]), [count])
        return [count + 1, remaining(rest), indices, b.update(values, b.constant([top]), [count])]

    count, _, indices, values = b.loop(
        lambda count, scores, *_: (count < room) & (b.max(scores).item() > -math.inf),
        take,
        [0, remaining(scores), b.full([room], 0, I32), b.full([room], 0, F32)],
    )
    count = b.clamp(count, 0, room)
    return b.slice(indices, 0, 0, count), b.slice(values, 0, 0, count)


def soft_suppression(
    b: Builder,
    boxes: Tensor,
    scores: Tensor,
    count: Tensor,
    settings: Sequence[Tensor],
    removes: Callable[[Expr, Expr, Expr], Expr],
    pad: bool,
) -> list[Tensor]:
    """The indices, their scores, and how many there are.

    `settings` are the thresholds of the overlap and of the score, and sigma. If that is positive,
    an overlap lowers a box's score. A box goes where `removes(overlap, threshold, sigma)` holds.
    """
    check_boxes(b, boxes, scores)
    limit, corners = box_limit(b, count), boxes.cast(F32)
    most, least, sigma = (x.cast(F32).item() for x in settings)
    b.check((most >= 0) & (most <= 1), "iou_threshold must be between 0 and 1")
    b.check(sigma >= 0, "sigma cannot be negative")

    def rescore(score: Expr, *pair: Expr) -> Expr:
        both = (sides(b, [corners[n, k] for k in range(4)]) for n in pair)
        share = overlap(b, *both)
        share = b.select(share > 0, share, 0)  # of empty boxes, the share is NaN
        weight = b.select(sigma > 0, (-0.5 / sigma * share * share).exp(), 1)
        return b.select(removes(share, most, sigma), -math.inf, score * weight)

    indices, values = greedy_suppression(b, scores.cast(F32), limit, least, rescore)
    return finished_lists(b, limit, pad, indices, values.cast(scores.dtype))
