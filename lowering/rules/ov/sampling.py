"""Sampling on a grid, and the ops of detection models."""

from xdsl.dialects.builtin import i64
from xdsl.ir import Attribute

from lowerline.lowering.builder import Builder, Tensor
from lowerline.lowering.rules.common.arguments import bounded
from lowerline.lowering.rules.common.composing import as_indices
from lowerline.lowering.rules.common.interpolation import from_real, real
from lowerline.lowering.rules.common.regions import aligned_regions
from lowerline.lowering.rules.ov.common import NEWEST, choice, one_of, rule
from lowerline.support import dtypes
from lowerline.support.dtypes import F32, I32, I64
from lowerline.support.types import dtype_of


@rule("GridSample")
def grid_sample(
    b: Builder,
    x: Tensor,
    grid: Tensor,
    *,
    align_corners: bool = False,
    mode: str = "bilinear",
    padding_mode: str = "zeros",
) -> Tensor:
    mode = choice("mode", mode, {"bilinear": "linear", "bicubic": "cubic", "nearest": "nearest"})
    options = {"align_corners": align_corners, "mode": mode, "padding_mode": padding_mode}
    if dtypes.is_float(x.dtype):
        return b.GridSample(x, grid, **options)
    y = b.GridSample(x.cast(real(x.dtype)), grid, **options)
    return from_real(b, y.trunc(), x.dtype)


@rule("ROIAlign")
def roi_align(
    b: Builder,
    x: Tensor,
    rois: Tensor,
    images: Tensor,
    *,
    pooled_h: int,
    pooled_w: int,
    sampling_ratio: int,
    spatial_scale: float,
    mode: str = "avg",
    aligned_mode: str = "asymmetric",
) -> Tensor:
    """Unlike in ONNX, a maximum is that of whole samples, and at least 0."""
    shifts = {"asymmetric": (0, 0), "half_pixel_for_nn": (0, 0.5), "half_pixel": (0.5, 0.5)}
    before, after = choice("aligned_mode", aligned_mode, shifts)
    corners = (rois.cast(real(x.dtype)) + before) * spatial_scale - after
    grid = bounded("pooled_h", pooled_h), bounded("pooled_w", pooled_w)
    ratio, mode = bounded("sampling_ratio", sampling_ratio, 0), one_of("mode", mode, "avg", "max")
    y = aligned_regions(b, x, corners, as_indices(b, images), grid, ratio, mode, not after)
    return y if mode == "avg" else b.maximum(y, 0)


@rule("NonMaxSuppression")
def non_max_suppression(
    b: Builder,
    boxes: Tensor,
    scores: Tensor,
    most: Tensor | None = None,
    iou_threshold: Tensor | None = None,
    score_threshold: Tensor | None = None,
    sigma: Tensor | None = None,
    *,
    box_encoding: str = "corner",
    sort_result_descending: bool = True,
    output_type: Attribute = i64,
    version: int = NEWEST,
) -> tuple[Tensor, Tensor, Tensor]:
    """The chosen (batch, class, box), the same with the score in the box's place, and how many."""
    b.check(version >= 5, "the padded results of opset {} are not supported", version)
    if sigma is not None:
        b.check(sigma.item() == 0, "soft suppression is not supported")
    centred = choice("box_encoding", box_encoding, {"corner": 0, "center": 1})
    boxes, scores = boxes.cast(F32), scores.cast(F32)  # each input may have its own float type
    least = 0.0 if score_threshold is None else score_threshold.cast(F32)
    # Unlike in ONNX, an overlap that equals the threshold suppresses; so with 0, any box does.
    limit = b.cast(0 if iou_threshold is None else iou_threshold.item(), F32)
    below = b.select(limit > 0, b.minimum((limit.bitcast(I32) - 1).bitcast(F32), 1), 0)
    rounds = 0 if most is None else most.cast(I64).item()
    rounds = b.select(limit > 0, rounds, b.minimum(rounds, 1))
    limits = b.constant([rounds], I64), b.constant([below], F32)
    chosen = b.NonMaxSuppression(boxes, scores, *limits, least, center_point_box=centred)
    kept, count = b.GatherND(scores, chosen), chosen.shape[0]
    if sort_result_descending:
        order = b.argsort(kept, descending=True)
        chosen, kept = b.Gather(chosen, order), b.Gather(kept, order)
    rows = b.compute([count, 3], lambda i, j: b.select(j < 2, chosen[i, j].cast(F32), kept[i]))
    dtype = dtype_of(output_type)
    return chosen.cast(dtype), rows, b.constant([count], dtype)
