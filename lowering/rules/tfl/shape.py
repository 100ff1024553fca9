"""Ops that make, rearrange or pad tensors."""

from collections.abc import Sequence

from lowerline.lowering.builder import Builder, Expr, Tensor
from lowerline.lowering.rules.onnx.arguments import shaped
from lowerline.lowering.rules.tf.common import sizes, tf
from lowerline.lowering.rules.tfl.builtin import builtin, like_tf, on_codes
from lowerline.lowering.rules.tfl.quantization import Operand, Output, Quantized, codes, real

_AS_TF = {
    "BATCH_TO_SPACE_ND": ("BatchToSpaceND", ""),
    "BROADCAST_ARGS": ("BroadcastArgs", "the lengths of the shapes"),
    "BROADCAST_TO": ("BroadcastTo", "the length of the shape"),
    "DEPTH_TO_SPACE": ("DepthToSpace", ""),
    "EXPAND_DIMS": ("ExpandDims", "the axis"),
    "FILL": ("Fill", "the length of the shape"),
    "MIRROR_PAD": ("MirrorPad", ""),
    "PACK": ("Pack", ""),
    "RANGE": ("Range", ""),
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


@on_codes("RESHAPE", specializes="the length of the shape")
def reshape(
    b: Builder, x: Tensor, shape: Tensor | None = None, *, new_shape: Sequence[int] = ()
) -> Tensor:
    """The option counts only where the input is no vector. In it, `[0]` stands for a scalar."""
    if shape is not None and shape.rank == 1:
        return tf(b, "Reshape", x, shape)
    return tf(b, "Reshape", x, [] if list(new_shape) == [0] else list(new_shape))


@builtin("CONCATENATION")
def concatenation(b: Builder, *pieces: Operand, out: Output, axis: int = 0) -> Tensor:
    """A piece with another encoding than the result's is encoded anew."""

    def encoded(x: Operand) -> Tensor:
        fits = isinstance(x, Quantized) and x.encoding.same_as(out.encoding)
        return codes(x) if fits and out.activation == "NONE" else out.from_real(real(b, x))

    return b.Concat(*map(encoded, pieces), axis=axis)


@on_codes("STRIDED_SLICE")
def strided_slice(
    b: Builder, x: Tensor, begin: Tensor, end: Tensor, strides: Tensor, **masks: int
) -> Tensor:
    if masks.pop("offset", False):
        shaped(b, end, begin.shape, "the offsets")
        end = b.Add(begin, end)
    return tf(b, "StridedSlice", x, begin, end, strides, **masks)


@builtin("PAD", "PADV2")
def pad(
    b: Builder, x: Operand, paddings: Tensor, value: Operand | None = None, *, out: Output
) -> Tensor:
    if value is None and isinstance(x, Quantized):
        value = b.constant(x.encoding.zero, x.codes.dtype)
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
