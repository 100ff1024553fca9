"""Ops that make, rearrange or pad tensors."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from lowerline.lowering.builder import Builder, Expr, Tensor
from lowerline.lowering.builder.subgraphs import Step, iterate
from lowerline.lowering.rules.common.arguments import shaped
from lowerline.lowering.rules.common.composing import sizes, tf
from lowerline.lowering.rules.common.fixed_point import rounded, saturated
from lowerline.lowering.rules.common.interpolation import to_index
from lowerline.lowering.rules.tfl.builtin import builtin, like_tf, on_codes
from lowerline.lowering.rules.tfl.quantization import Operand, Output, Quantized, codes, real
from lowerline.support.dtypes import F32, I16, I32, is_float

_AS_TF = {
    "BATCH_TO_SPACE_ND": ("BatchToSpaceND", ""),
    "BROADCAST_ARGS": ("BroadcastArgs", "the lengths of the shapes"),
    "BROADCAST_TO": ("BroadcastTo", "the length of the shape"),
    "DEPTH_TO_SPACE": ("DepthToSpace", ""),
    "EXPAND_DIMS": ("ExpandDims", "the axis"),
    "FILL": ("Fill", "the length of the shape"),
    "MIRROR_PAD": ("MirrorPad", ""),
    "PACK": ("Pack", ""),
    "RANK": ("Rank", ""),
    "REVERSE_SEQUENCE": ("ReverseSequence", ""),
    "REVERSE_V2": ("ReverseV2", "the axes"),
    "SHAPE": ("Shape", ""),
    "SLICE": ("Slice", ""),
    "SPACE_TO_DEPTH": ("SpaceToDepth", ""),
    "SPLIT": ("Split", "the axis"),
    "SPLIT_V": ("SplitV", "the axis"),
    "SQUEEZE": ("Squeeze", "without axes, which sizes are 1"),
    "TILE": ("Tile", ""),
    "TRANSPOSE": ("Transpose", "the permutation"),
    "UNPACK": ("Unpack", ""),
}
for _ours, (_theirs, _values) in _AS_TF.items():
    on_codes(_ours, specializes=_values)(like_tf(_theirs, num_splits="num_split"))


@on_codes("RANGE")
def range_(b: Builder, *bounds: Tensor) -> Tensor:
    """Floats are counted in their own precision, and each is the last one plus the step."""
    if not is_float(bounds[0].dtype):
        return tf(b, "Range", *bounds)
    start, limit, step = (x.item() for x in bounds)
    b.check(step != 0, "the step cannot be 0")
    leads_there = b.select(step > 0, start <= limit, start >= limit)
    b.check(leads_there, "the step leads away from the limit")
    count = b.size(to_index(b, ((limit - start) / step).ceil()))
    _, (y,) = iterate(b, lambda _, v: Step([v + step], [v]), [b.constant(start)], count)
    return y


@on_codes("RESHAPE", specializes="the length of the shape")
def reshape(
    b: Builder, x: Tensor, shape: Tensor | None = None, *, new_shape: Sequence[int] = ()
) -> Tensor:
    """The option counts only where the input is no int32 vector. In it, `[0]` means a scalar."""
    if shape is not None and shape.rank == 1 and (shape.dtype == I32 or not new_shape):
        return tf(b, "Reshape", x, shape)
    return tf(b, "Reshape", x, [] if list(new_shape) == [0] else list(new_shape))


@builtin("CONCATENATION")
def concatenation(b: Builder, *pieces: Operand, out: Output, axis: int = 0) -> Tensor:
    """A piece with another encoding than the result's is encoded anew, unless it is of int16."""
    b.check(all(x is not None for x in pieces), "an input is missing")

    def encoded(x: Operand) -> Tensor:
        if not isinstance(x, Quantized) or out.activation != "NONE":
            return out.from_real(real(b, x))
        if x.encoding.same_as(out.encoding) or x.codes.dtype == out.encoding.dtype == I16:
            return x.codes
        factor = x.scale * (1 / out.scale)
        shift = np.float32(-x.encoding.zero) * factor
        steps = b.map(lambda v: rounded(v.cast(F32) * float(factor) + float(shift)), x.codes)
        return b.map(lambda v: saturated(v + out.encoding.zero, out.encoding.dtype), steps)

    return b.Concat(*map(encoded, pieces), axis=axis)


@on_codes("STRIDED_SLICE")
def strided_slice(
    b: Builder, x: Tensor, *bounds: Tensor, offset: bool = False, **masks: int
) -> Tensor:
    """An index, and a start that an `offset` counts from, are first brought inside the axis."""
    ellipsis, added, shrunk, unbounded = (
        masks.get(f"{name}_mask", 0) for name in ("ellipsis", "new_axis", "shrink_axis", "begin")
    )
    if not offset and not shrunk:
        return tf(b, "StridedSlice", x, *bounds, **masks)
    for vector in bounds[1:]:
        shaped(b, vector, shaped(b, bounds[0], [None], "begin"), "end and strides")
    starts, stops, steps = (sizes(b, vector) for vector in bounds)
    named = [k for k in range(len(starts)) if not (ellipsis | added) >> k & 1]
    for axis, k in enumerate(named[: x.rank]):
        size: Any = x.shape[axis - len(named) if ellipsis & (1 << k) - 1 else axis]
        start = b.select(starts[k] < 0, starts[k] + size, starts[k])
        if unbounded >> k & 1:
            start = b.select(steps[k] > 0, 0, size - 1)
        if shrunk >> k & 1:
            starts[k] = b.maximum(start, 0)
        elif offset:
            start = b.select(steps[k] > 0, b.clamp(start, 0, size), b.clamp(start, -1, size - 1))
            # A place before the axis must not count from its end.
            ends = start, start + stops[k]
            starts[k], stops[k] = (b.select(end < 0, -size - 1, end) for end in ends)
    return tf(b, "StridedSlice", x, starts, stops, steps, **masks)


@builtin("PAD", "PADV2")
def pad(
    b: Builder, x: Operand, paddings: Tensor, value: Operand | None = None, *, out: Output
) -> Tensor:
    if value is None and isinstance(x, Quantized):
        value = b.constant((out.given or x.encoding).zero, x.codes.dtype)
    if value is None:
        return tf(b, "Pad", x, paddings)
    return tf(b, "PadV2", codes(x), paddings, b.reshape(codes(value), []))


@builtin("SPACE_TO_BATCH_ND")
def space_to_batch(b: Builder, x: Operand, *sizes: Tensor, out: Output) -> Tensor:
    if not isinstance(x, Quantized):
        return tf(b, "SpaceToBatchND", x, *sizes)
    zero = x.encoding.zero  # the padding must come out as this; codes that wrap around come back
    return tf(b, "SpaceToBatchND", x.codes - zero, *sizes) + zero


@on_codes("DILATE")
def dilate(b: Builder, x: Tensor, dilations: Tensor, value: Tensor) -> Tensor:
    """Put `dilation - 1` copies of the value between neighbours."""
    shaped(b, dilations, [x.rank], "the dilations")
    gaps = [b.size(gap) for gap in sizes(b, dilations)]
    for gap in gaps:
        b.check(gap > 0, "a dilation must be positive")
    filler = value.item()

    def element(*at: Expr) -> Expr:
        result = x[[i // gap for i, gap in zip(at, gaps)]]
        for i, gap in zip(at, gaps):
            result = b.select(i % gap == 0, result, filler)
        return result

    shape = [b.maximum(b.size(n * gap) - gap + 1, 0) for n, gap in zip(x.shape, gaps)]
    return b.compute(shape, element)
