"""Reductions, scans, sorting and selection."""

from functools import partial

from xdsl.dialects.builtin import i32

from lowerline.lowering.builder import Builder, Tensor
from lowerline.lowering.rules.tf.detection import soft_suppression
from lowerline.lowering.rules.tfl.builtin import like_tf, on_codes, on_reals
from lowerline.lowering.rules.tfl.fixed_point import divided, multiplier
from lowerline.lowering.rules.tfl.quantization import Output, Quantized

_AXES = "the axes"


def _integer_sum(
    is_mean: bool, b: Builder, x: Quantized, axes: Tensor, *, out: Output, keep_dims: bool = False
) -> Tensor:
    reduced = sorted(set(b.axes(x.codes, b.ints(axes))))
    factor = multiplier(b, x.scale.item() / out.scale.item())
    if is_mean:
        factor = divided(b, factor, b.product(x.codes.shape[axis] for axis in reduced))
    return out.requantized(b.sum(b.map(x.centered, x.codes), reduced, keep_dims), factor)


on_reals("SUM", integer=partial(_integer_sum, False), specializes=_AXES)(like_tf("Sum"))
on_reals("MEAN", integer=partial(_integer_sum, True), specializes=_AXES)(like_tf("Mean"))
on_reals("REDUCE_PROD", specializes=_AXES)(like_tf("Prod"))
on_reals("CUMSUM", specializes="the axis")(like_tf("Cumsum"))
on_reals("SEGMENT_SUM")(like_tf("SegmentSum"))
for _kind in ("All", "Any", "Max", "Min"):
    on_codes(f"REDUCE_{_kind.upper()}", specializes=_AXES)(like_tf(_kind))
for _kind in ("Max", "Min", "Prod", "Sum"):
    on_reals(f"UNSORTED_SEGMENT_{_kind.upper()}")(like_tf(f"UnsortedSegment{_kind}"))
on_codes("TOPK_V2")(like_tf("TopKV2"))
on_codes("UNIQUE")(like_tf("Unique"))
for _kind in ("Max", "Min"):
    _position = partial(like_tf(f"Arg{_kind}"), out_type=i32)
    on_codes(f"ARG_{_kind.upper()}", specializes="the axis")(_position)


@on_codes("NON_MAX_SUPPRESSION_V4", "NON_MAX_SUPPRESSION_V5")
def suppress(
    b: Builder, boxes: Tensor, scores: Tensor, count: Tensor, *settings: Tensor
) -> list[Tensor]:
    """Unlike TensorFlow's, this removes a box at the threshold itself, and with a sigma too."""
    given = [*settings, b.constant(0.0)][:3]
    indices, values, found = soft_suppression(
        b, boxes, scores, count, given, lambda overlap, most, _: overlap >= most, pad=True
    )
    return [indices, values, found] if len(settings) == 3 else [indices, found]
