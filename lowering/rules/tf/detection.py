"""Non-maximum suppression."""

import math

from lowerline.lowering.builder import Builder, Dim, Expr, Tensor
from lowerline.lowering.rules.common.arguments import shaped
from lowerline.lowering.rules.common.boxes import (
    box_limit,
    check_boxes,
    finished_lists,
    greedy_suppression,
    soft_suppression,
)
from lowerline.lowering.rules.common.composing import cast, reshape
from lowerline.lowering.rules.common.padding import padded
from lowerline.lowering.rules.tf.common import rule
from lowerline.support.dtypes import F32, I32, I64


def _selected(b: Builder, boxes: Tensor, scores: Tensor, limit: Dim, *thresholds: Tensor) -> Tensor:
    """For each list of boxes and scores along the first axis: rows of (list, 0, box)."""
    overlap, score = (reshape(b, cast(b, x, F32), [1]) for x in thresholds)
    boxes, scores = cast(b, boxes, F32), b.Unsqueeze(cast(b, scores, F32), [1])
    return b.NonMaxSuppression(boxes, scores, [limit], overlap, score)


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
    check_boxes(b, boxes, scores)
    limit = box_limit(b, max_output_size)
    overlap = b.constant(iou_threshold) if overlap is None else overlap
    score = b.constant(-math.inf) if score is None else score
    found = _selected(b, b.Unsqueeze(boxes, [0]), b.Unsqueeze(scores, [0]), limit, overlap, score)
    return finished_lists(
        b, limit, pad_to_max_output_size, cast(b, b.Gather(found, 2, axis=1), I32)
    )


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
    return finished_lists(b, box_limit(b, count), pad_to_max_output_size, indices, values)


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

    return greedy_suppression(b, scores, box_limit(b, max_output_size), least.item(), rescore)[0]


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
    each, total = box_limit(b, max_per_class), box_limit(b, max_total)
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
