"""The end of an SSD: its boxes are decoded against anchors, and suppressed."""

from typing import Any

import numpy as np

from lowerline.lowering.builder import Builder, Dim, Expr, Tensor
from lowerline.lowering.rules.common.arguments import bounded, shaped
from lowerline.lowering.rules.tfl.builtin import builtin
from lowerline.lowering.rules.tfl.quantization import Operand, Output, real
from lowerline.support.dtypes import F32, F64


def _corners(b: Builder, encodings: Tensor, anchors: Tensor, scales: list[float]) -> Tensor:
    """From offsets of the centres and logarithms of the sizes, first along y and then along x."""
    divisors, count = b.constant(np.array(scales, F32)), anchors.shape[0]
    sizes = b.slice(anchors, 1, 2, 2)
    b.check(~b.max(sizes < 0).item(), "an anchor has a negative size")

    def corner(_: Expr, n: Expr, end: Expr, axis: Expr) -> Expr:
        shift, growth = (
            encodings[0, n, k].cast(F64) / divisors[k].cast(F64) for k in (axis, axis + 2)
        )
        size = sizes[n, axis].cast(F64)
        centre = (shift * size + anchors[n, axis].cast(F64)).cast(F32)
        half = (0.5 * growth.exp() * size).cast(F32)
        return centre + b.select(end == 0, -half, half)

    return b.view(b.compute([1, count, 2, 2], corner), [1, count, 4])


@builtin("TFLite_Detection_PostProcess")
def detection_post_process(
    b: Builder,
    encodings: Operand,
    predictions: Operand,
    anchors: Operand,
    *,
    out: Output,
    num_classes: int,
    max_detections: int,
    max_classes_per_detection: int,
    nms_iou_threshold: float,
    y_scale: float,
    x_scale: float,
    h_scale: float,
    w_scale: float,
    nms_score_threshold: float = 0.0,
    detections_per_class: int = 100,
    use_regular_nms: bool = False,
    **hints: Any,
) -> list[Tensor]:
    """The boxes, their classes and scores, and how many were found. The other places hold zeros.

    Regular suppression goes class by class. Otherwise a box competes with its best score, and then
    takes one place for each of its best classes.
    """
    offsets, scores, priors = (real(b, x).cast(F32) for x in (encodings, predictions, anchors))
    _, count, width = shaped(b, offsets, [1, None, None], "the box encodings")
    b.check(width >= 4, "a box encoding must have at least 4 numbers, not {}", width)
    shaped(b, priors, [count, 4], "the anchors")
    columns = shaped(b, scores, [1, count, None], "the class predictions")[2]
    background = columns - bounded("num_classes", num_classes)
    message = "{} scores do not fit {} classes"
    b.check((background >= 0) & (background <= 1), message, columns, num_classes)
    each = bounded("max_classes_per_detection", max_classes_per_detection)
    places = bounded("max_detections", max_detections, 0) * each
    boxes = _corners(b, offsets, priors, [y_scale, x_scale, h_scale, w_scale])
    scores = b.compute([count, num_classes], lambda n, c: scores[0, n, background + c])

    def survivors(by_class: Tensor, most: Dim) -> Tensor:
        """Rows of (0, class, box). Unlike in ONNX, a score that equals the threshold counts."""
        below = np.nextafter(np.float32(nms_score_threshold), np.float32(-np.inf))
        limits = [most], np.float32(nms_iou_threshold), below
        return b.NonMaxSuppression(boxes, b.Unsqueeze(by_class, [0]), *limits)

    if use_regular_nms:
        most = min(bounded("detections_per_class", detections_per_class), max_detections)
        found = survivors(b.transpose(scores, [1, 0]), most)
        values = b.compute(found.shape[:1], lambda k: scores[found[k, 2], found[k, 1]])
        order = b.argsort(values, True, b.size(b.minimum(values.size, max_detections)))
        chosen = b.compute(order.shape, lambda k: found[order[k], 2])
        classes, each = b.compute([order.size, 1], lambda k, _: found[order[k], 1]), 1
    else:
        found = survivors(b.Unsqueeze(b.max(scores, 1), [0]), max_detections)
        chosen = b.compute(found.shape[:1], lambda k: found[k, 2])
        rows = b.compute([chosen.size, num_classes], lambda k, c: scores[chosen[k], c])
        classes = b.argsort(rows, True, min(each, num_classes))

    label = b.compute([1, places], lambda _, k: classes.get([k // each, k % each], -1))
    box = b.compute([1, places], lambda _, k: b.select(label[0, k] < 0, -1, chosen.get(k // each)))
    return [
        b.compute([1, places, 4], lambda _, k, c: boxes.get([0, box[0, k], c])),
        b.maximum(label, 0).cast(F32),
        b.compute([1, places], lambda *i: scores.get([box[i], label[i]])),
        b.constant([b.cast(chosen.size, F32)]),
    ]
