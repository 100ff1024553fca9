"""Non-maximum suppression."""

import math
from collections.abc import Callable, Sequence
from typing import Any

from lowerline.lowering.builder import Builder, Dim, Expr, Tensor
from lowerline.lowering.rules.onnx import boxes as geometry
from lowerline.lowering.rules.onnx.arguments import shaped
from lowerline.lowering.rules.tf.common import cast, integer, reshape, rule
from lowerline.lowering.rules.tf.padding import padded
from lowerline.support.dtypes import F32, I32, I64


def _limit(b: Builder, count: Tensor) -> Dim:
    return b.size(integer(b, count))


def _check_boxes(b: Builder, boxes: Tensor, scores: Tensor) -> None:
    shaped(b, boxes, [*shaped(b, scores, [None], "the scores"), 4], "the boxes")


def _selected(b: Builder, boxes: Tensor, scores: Tensor, limit: Dim, *thresholds: Tensor) -> Tensor:
    """For each list of boxes and scores along the first axis: rows of (list, 0, box)."""
    overlap, score = (reshape(b, cast(b, x, F32), [1]) for x in thresholds)
    boxes, scores = cast(b, boxes, F32), b.Unsqueeze(cast(b, scores, F32), [1])
    return b.NonMaxSuppression(boxes, scores, [limit], overlap, score)


def _finished(b: Builder, limit: Dim, pad: bool, *lists: Tensor) -> list[Tensor]:
    """The lists, filled up with zeros if asked, and their length."""
    count = lists[0].shape[0]
    return [
        *(padded(b, x, [0], [limit - count]) if pad else x for x in lists),
        b.constant(count, I32),
    ]


@rule("NonMaxSuppression", "NonMaxSuppressionV2", "NonMaxSuppressionV3", "NonMaxSuppressionV4")
def suppress(
    b: Builder,
    boxes: Tensor,
    scores: Tensor,
    max_output_size: Tensor,
    overlap: Tensor | None = None,
    score: Tensor | None = None,
    *,
    iou_threshold: float = 0.5,
    pad_to_max_output_size: bool = False,
) -> list[Tensor]:
    _check_boxes(b, boxes, scores)
    limit = _limit(b, max_output_size)
    overlap = b.constant(iou_threshold) if overlap is None else overlap
    score = b.constant(-math.inf) if score is None else score
    found = _selected(b, b.Unsqueeze(boxes, [0]), b.Unsqueeze(scores, [0]), limit, overlap, score)
    return _finished(b, limit, pad_to_max_output_size, cast(b, b.Gather(found, 2, axis=1), I32))


def _greedy(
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
    _check_boxes(b, boxes, scores)
    limit, corners = _limit(b, count), boxes.cast(F32)
    most, least, sigma = (x.cast(F32).item() for x in settings)
    b.check((most >= 0) & (most <= 1), "iou_threshold must be between 0 and 1")
    b.check(sigma >= 0, "sigma cannot be negative")

    def rescore(score: Expr, *pair: Expr) -> Expr:
        sides = (geometry.sides(b, [corners[n, k] for k in range(4)]) for n in pair)
        share = geometry.overlap(b, *sides)
        overlap = b.select(share > 0, share, 0)  # of empty boxes, the share is NaN
        weight = b.select(sigma > 0, (-0.5 / sigma * overlap * overlap).exp(), 1)
        return b.select(removes(overlap, most, sigma), -math.inf, score * weight)

    indices, values = _greedy(b, scores.cast(F32), limit, least, rescore)
    return _finished(b, limit, pad, indices, values.cast(scores.dtype))


@rule("NonMaxSuppressionV5")
def suppress_softly(
    b: Builder,
    boxes: Tensor,
    scores: Tensor,
    count: Tensor,
    *settings: Tensor,
    pad_to_max_output_size: bool = False,
) -> list[Tensor]:
    """With a positive sigma, no overlap removes a box."""

    def removes(overlap: Expr, most: Expr, sigma: Expr) -> Expr:
        return (sigma == 0) & (overlap > most)

    if not b.knows(settings[2].item() == 0):
        return soft_suppression(b, boxes, scores, count, settings, removes, pad_to_max_output_size)
    indices = suppress(b, boxes, scores, count, *settings[:2])[0]
    values = b.Gather(scores, indices)
    return _finished(b, _limit(b, count), pad_to_max_output_size, indices, values)


@rule("NonMaxSuppressionWithOverlaps")
def suppress_by_overlaps(
    b: Builder,
    overlaps: Tensor,
    scores: Tensor,
    max_output_size: Tensor,
    most: Tensor,
    least: Tensor,
) -> Tensor:
    shaped(b, overlaps, shaped(b, scores, [None], "the scores") * 2, "the overlaps")
    limit = most.item()

    def rescore(score: Expr, box: Expr, taken: Expr) -> Expr:
        return b.select(overlaps[box, taken] > limit, -math.inf, score)

    return _greedy(b, scores, _limit(b, max_output_size), least.item(), rescore)[0]


@rule("CombinedNonMaxSuppression")
def suppress_by_class(
    b: Builder,
    boxes: Tensor,
    scores: Tensor,
    max_per_class: Tensor,
    max_total: Tensor,
    *thresholds: Tensor,
    pad_per_class: bool = False,
    clip_boxes: bool = True,
) -> list[Tensor]:
    """Suppresses within each class of each image, and keeps each image's best boxes."""
    batch, count, classes = shaped(b, scores, [None] * 3, "the scores")
    each, total = _limit(b, max_per_class), _limit(b, max_total)
    if pad_per_class:
        total = b.minimum(total, b.size(b.size(b.minimum(each, total)) * classes))
    shaped(b, boxes, [batch, count, None, 4], "the boxes")
    boxes = b.broadcast_to(boxes, [batch, count, classes, 4])
    boxes = reshape(b, b.Transpose(boxes, perm=[0, 2, 1, 3]), [batch * classes, count, 4])
    scores = reshape(b, b.Transpose(scores, perm=[0, 2, 1]), [batch * classes, count])
    found = _selected(b, boxes, scores, each, *thresholds)
    rows = b.compute(found.shape[:1], lambda k: found[k, 0] * count + found[k, 2])
    values = b.compute(rows.shape, lambda k: scores[found[k, 0], found[k, 2]])
    kept = b.scatter(b.full([scores.size], -math.inf), rows, values)
    kept = padded(
        b, reshape(b, kept, [batch, classes * count]), [0, 0], [0, total], b.constant(-math.inf)
    )
    best, places = b.op("TopK", kept, [total], outputs=2)
    valid = best > -math.inf

    def corner(n: Expr, k: Expr, c: Expr) -> Expr:
        value = boxes.get([n * classes + places[n, k] // count, places[n, k] % count, c])
        return b.select(valid[n, k], b.clamp(value, 0, 1) if clip_boxes else value, 0)

    return [
        b.compute([batch, total, 4], corner),
        b.select(valid, best, 0),
        b.select(valid, places // count, 0).cast(F32),
        b.sum(valid.cast(I64), 1).cast(I32),
    ]
