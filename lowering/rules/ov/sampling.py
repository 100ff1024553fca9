"""Interpolation, and the ops of detection models."""

from collections.abc import Sequence
from typing import Any

from xdsl.dialects.builtin import i64
from xdsl.ir import Attribute

from lowerline.lowering.builder import Builder, Tensor
from lowerline.lowering.rules.onnx.arguments import by_axis
from lowerline.lowering.rules.ov.common import NEWEST, choice, rule
from lowerline.lowering.rules.tf.padding import padded
from lowerline.support.dtypes import F32, I64
from lowerline.support.types import dtype_of

_BY_SIZES = {"sizes": True, "scales": False}
_PILLOW = {"antialias": 1, "exclude_outside": 1, "coordinate_transformation_mode": "half_pixel"}
_MODES: dict[str, dict[str, Any]] = {
    "nearest": {"mode": "nearest"},
    "linear": {"mode": "linear"},
    "linear_onnx": {"mode": "linear"},
    "cubic": {"mode": "cubic"},
    "bilinear_pillow": {"mode": "linear", **_PILLOW},
    "bicubic_pillow": {"mode": "cubic", **_PILLOW},
}


@rule("Interpolate", specializes="the axes; in the nearest mode `simple`, which of them shrink")
def interpolate(
    b: Builder,
    x: Tensor,
    target: Tensor,
    third: Tensor | None = None,
    fourth: Tensor | None = None,
    *,
    mode: str,
    shape_calculation_mode: str = "sizes",
    coordinate_transformation_mode: str = "half_pixel",
    nearest_mode: str = "round_prefer_floor",
    antialias: bool = False,
    cube_coeff: float = -0.75,
    pads_begin: Sequence[int] = (),
    pads_end: Sequence[int] = (),
    axes: Sequence[int] | None = None,
    align_corners: bool = False,
    version: int = NEWEST,
) -> Tensor:
    """Opset 1 takes sizes; opset 4 sizes, scales and axes; opset 11 one of the two, and axes."""
    by_sizes = choice("shape_calculation_mode", shape_calculation_mode, _BY_SIZES)
    if version < 4:
        coordinate_transformation_mode = "align_corners" if align_corners else "asymmetric"
        nearest_mode = "simple"
    elif version < 11:
        target, axes = target if by_sizes or third is None else third, b.ints(fourth)
    else:
        axes = b.ints(third)
    options = {
        "coordinate_transformation_mode": coordinate_transformation_mode.lower(),
        "nearest_mode": nearest_mode.lower(),
        "cubic_coeff_a": cube_coeff,
    } | choice("mode", mode, _MODES)
    if antialias and mode.lower() == "linear":
        options |= {"antialias": 1, "exclude_outside": 1}
    b.check(not any([*pads_begin[x.rank :], *pads_end[x.rank :]]), "there are too many pads")
    before, after = ([*pads, *[0] * x.rank][: x.rank] for pads in (pads_begin, pads_end))
    x = padded(b, x, before, after)
    axes, target = b.axes(x, axes), target.cast(I64 if by_sizes else F32)

    def resize(x: Tensor, amounts: Any, axes: Sequence[int]) -> Tensor:
        inputs = (None, amounts) if by_sizes else (amounts,)
        return b.Resize(x, None, *inputs, axes=axes, **options)

    if options["nearest_mode"] != "simple":
        return resize(x, target, axes)
    for axis, amount in by_axis(b, x, axes, target.items(), "the sizes or scales").items():
        shrinks = b.value(amount < (x.shape[axis] if by_sizes else 1))
        options["nearest_mode"] = "ceil" if shrinks else "floor"
        x = resize(x, b.constant([amount], target.dtype), [axis])
    return x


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
    return b.GridSample(x, grid, align_corners=align_corners, mode=mode, padding_mode=padding_mode)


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
    least = 0.0 if score_threshold is None else score_threshold
    chosen = b.NonMaxSuppression(
        boxes, scores, most, iou_threshold, least, center_point_box=centred
    )
    kept, count = b.GatherND(scores, chosen), chosen.shape[0]
    if sort_result_descending:
        order = b.argsort(kept, descending=True)
        chosen, kept = b.Gather(chosen, order), b.Gather(kept, order)
    rows = b.compute(
        [count, 3], lambda i, j: b.select(j < 2, chosen[i, j].cast(kept.dtype), kept[i])
    )
    dtype = dtype_of(output_type)
    return chosen.cast(dtype), rows, b.constant([count], dtype)
