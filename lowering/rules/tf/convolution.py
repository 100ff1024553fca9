"""Convolutions and pooling. They move the channels to where ONNX has them, and back."""

import math
from collections.abc import Sequence
from typing import Any

from lowerline.lowering.builder import Builder, Dim, Expr, Tensor
from lowerline.lowering.rules.common.arguments import counted, one_of, shaped
from lowerline.lowering.rules.common.composing import (
    Type,
    at_least,
    cast,
    channel_axis,
    finite_range,
    from_onnx_layout,
    reshape,
    sizes,
    to_onnx_layout,
    transpose,
)
from lowerline.lowering.rules.common.padding import padded
from lowerline.lowering.rules.common.windows import windows
from lowerline.lowering.rules.tf.common import rule
from lowerline.support.dtypes import I64
from lowerline.support.errors import ModelError

Ints = Sequence[int]
_GROUPS = "the number of groups"


def _split(values: Sequence[Any], data_format: str) -> tuple[Any, Any, list[Any]]:
    """One value for each axis, as those of the batch, the channels and the space."""
    if len(values) < 2:
        raise ModelError("the input must have axes for the batch and the channels")
    batch, *space = values
    return batch, space.pop(0 if channel_axis(data_format) == 1 else -1), space


def _spatial(values: Ints, rank: int, data_format: str, name: str, neutral: int = 1) -> list[int]:
    batch, channels, space = _split(counted(name, values, rank), data_format)
    if batch != neutral or channels != neutral:
        raise ModelError(f"{name} must be {neutral} for the batch and the channels")
    return space


def _geometry(
    rank: int,
    data_format: str,
    *,
    strides: Ints = (),
    padding: str = "",
    explicit_paddings: Ints = (),
    dilations: Ints = (),
) -> dict[str, Any]:
    """The attributes as ONNX has them."""
    one_of("padding", padding, "SAME", "VALID", "EXPLICIT")
    if any(n < 0 or (n and padding != "EXPLICIT") for n in explicit_paddings):
        raise ModelError(f"the explicit_paddings do not fit the padding {padding}, or are negative")
    geometry: dict[str, Any] = {"strides": _spatial(strides, rank, data_format, "strides")}
    if any(gap != 1 for gap in dilations):
        geometry["dilations"] = _spatial(dilations, rank, data_format, "dilations")
    if padding == "SAME":
        geometry["auto_pad"] = "SAME_UPPER"
    if padding == "EXPLICIT":
        ends = explicit_paddings[::2], explicit_paddings[1::2]
        geometry["pads"] = [n for end in ends for n in _spatial(end, rank, data_format, "pads", 0)]
    return geometry


def _groups(b: Builder, channels: Dim, depth: Dim) -> int:
    if b.assume(channels == depth, "a filter spans all {} channels", channels):
        return 1
    fits = (depth > 0) & (channels % b.literal(depth) == 0)
    b.check(fits, "filters over {} channels do not fit {} channels", depth, channels)
    return b.value(channels // depth)


def _onnx_filters(b: Builder, w: Tensor) -> Tensor:
    return transpose(b, w, [w.rank - 1, w.rank - 2, *range(w.rank - 2)])


def _as_groups(b: Builder, w: Tensor) -> Tensor:
    """Depthwise filters as those of a convolution with one group for each channel."""
    *kernel, channels, multiplier = shaped(b, w, [None] * 4, "the filter")
    return reshape(b, w, [*kernel, 1, channels * multiplier])


@rule("Conv2D", "Conv3D", specializes=_GROUPS)
def conv(b: Builder, x: Tensor, w: Tensor, *, data_format: str = "NHWC", **rest: Any) -> Tensor:
    shaped(b, w, [None] * x.rank, "the filter")
    x = to_onnx_layout(b, x, data_format)
    group = _groups(b, x.shape[1], w.shape[-2])
    y = b.Conv(x, _onnx_filters(b, w), group=group, **_geometry(x.rank, data_format, **rest))
    return from_onnx_layout(b, y, data_format)


@rule("Conv", specializes=_GROUPS)
def conv_nd(
    b: Builder, x: Tensor, w: Tensor, *, batch_dims: int = 1, groups: int = 1, **rest: Any
) -> Tensor:
    """The sizes tell the number of groups already."""
    b.check(0 <= batch_dims < x.rank, "batch_dims cannot be {} for {}", batch_dims, x.shape)
    batch = x.shape[:batch_dims]
    y = conv(b, reshape(b, x, [b.product(batch), *x.shape[batch_dims:]]), w, **rest)
    return reshape(b, y, [*batch, *y.shape[1:]])


@rule("DepthwiseConv2dNative", specializes="the number of channels")
def depthwise_conv(
    b: Builder, x: Tensor, w: Tensor, *, data_format: str = "NHWC", **rest: Any
) -> Tensor:
    filters, channels = _as_groups(b, w), x.shape[x.axis(channel_axis(data_format))]
    b.same(channels, w.shape[2], "filters of {} do not fit {} channels", w.shape, channels)
    return conv(b, x, filters, data_format=data_format, **rest)


@rule("Conv2DBackpropInput", "Conv3DBackpropInputV2", specializes=_GROUPS)
def conv_transpose(
    b: Builder, shape: Tensor, w: Tensor, x: Tensor, *, data_format: str = "NHWC", **rest: Any
) -> Tensor:
    """The transpose of the convolution that would take a tensor of `shape` to `x`."""
    shaped(b, w, [None] * x.rank, "the filter")
    x = to_onnx_layout(b, x, data_format)
    batch, channels, space = x.shape[0], w.shape[-2], [b.size(n) for n in sizes(b, shape)]
    if len(space) == x.rank:
        batch, channels, space = _split(space, data_format)
    geometry = _geometry(x.rank, data_format, **rest)
    axes = windows(b, b.empty([batch, channels, *space], x.dtype), w.shape[:-2], **geometry)
    expected = [batch, w.shape[-1], *(axis.count for axis in axes)]
    shaped(b, x, expected, "for these sizes, the input with its channels first")
    steps = {key: geometry[key] for key in ("strides", "dilations") if key in geometry}
    y = b.ConvTranspose(x, _onnx_filters(b, w), group=_groups(b, channels, w.shape[-2]), **steps)
    after = [axis.size + axis.before - full for axis, full in zip(axes, y.shape[2:])]
    y = padded(b, y, [0, 0, *(-axis.before for axis in axes)], [0, 0, *after])
    return from_onnx_layout(b, y, data_format)


@rule("DepthwiseConv2dNativeBackpropInput", specializes="the number of channels")
def depthwise_transpose(b: Builder, shape: Tensor, w: Tensor, x: Tensor, **rest: Any) -> Tensor:
    return conv_transpose(b, shape, _as_groups(b, w), x, **rest)


def _pool(
    b: Builder,
    onnx: str,
    x: Tensor,
    start: Any = None,
    *,
    ksize: Ints = (),
    data_format: str = "NHWC",
    **rest: Any,
) -> Tensor:
    """`start` is where the search for a maximum starts. The kernel that pools channels has none."""
    if len(ksize) == x.rank and _split(ksize, data_format)[:2] != (1, 1):
        # The batch and the channels count as space.
        rest["strides"] = [1, 1, *rest.get("strides", ())]
        y = _pool(b, onnx, b.Unsqueeze(x, [0, 1]), ksize=[1, 1, *ksize], data_format="NCHW", **rest)
        return b.Squeeze(y, [0, 1])
    x = to_onnx_layout(b, x, data_format)
    y = b.op(
        onnx,
        x if start is None else at_least(b, x, start),
        kernel_shape=_spatial(ksize, x.rank, data_format, "ksize"),
        **_geometry(x.rank, data_format, **rest),
    )
    return from_onnx_layout(b, y, data_format)


@rule("MaxPool")
def max_pool(b: Builder, x: Tensor, **attributes: Any) -> Tensor:
    return _pool(b, "MaxPool", x, finite_range(x.dtype)[0], **attributes)


@rule("MaxPool3D")
def max_pool_3d(b: Builder, x: Tensor, **attributes: Any) -> Tensor:
    return _pool(b, "MaxPool", x, -math.inf, **attributes)


@rule("MaxPoolV2", specializes="the window and the strides")
def max_pool_v2(b: Builder, x: Tensor, ksize: Tensor, strides: Tensor, **rest: Any) -> Tensor:
    return max_pool(b, x, ksize=b.ints(ksize), strides=b.ints(strides), **rest)


@rule("AvgPool", "AvgPool3D")
def avg_pool(b: Builder, x: Tensor, **attributes: Any) -> Tensor:
    return _pool(b, "AveragePool", x, **attributes)


@rule("MaxPoolWithArgmax")
def max_pool_with_argmax(
    b: Builder,
    x: Tensor,
    *,
    ksize: Ints,
    Targmax: Type = I64,
    include_batch_in_index: bool = False,
    **rest: Any,
) -> tuple[Tensor, Tensor]:
    """The search starts at a window's first element, so NaN wins there and nowhere else."""
    _, height, width, channels = shaped(b, x, [None] * 4, "the input")
    geometry, kernel = _geometry(4, "NHWC", **rest), _spatial(ksize, 4, "NHWC", "ksize")
    planes = at_least(b, to_onnx_layout(b, x), -math.inf)
    y, found = b.op("MaxPool", planes, outputs=2, kernel_shape=kernel, **geometry)
    axes, y = windows(b, planes, kernel, **geometry), from_onnx_layout(b, y)

    def corner(*position: Expr) -> list[Expr]:
        return [b.maximum(axis.index(i, 0), 0) for axis, i in zip(axes, position)]

    firsts = b.compute(y.shape, lambda n, i, j, c: x.get([n, *corner(i, j), c]))

    def position(n: Expr, i: Expr, j: Expr, c: Expr) -> Expr:
        pixel = found[n, c, i, j] - (n * channels + c) * height * width
        pixel = b.select(
            firsts[n, i, j, c].isnan(), b.linearize(corner(i, j), [height, width]), pixel
        )
        return (pixel + (n * height * width if include_batch_in_index else 0)) * channels + c

    return b.select(firsts.isnan(), firsts, y), cast(b, b.compute(y.shape, position), Targmax)


def _patches(b: Builder, x: Tensor, kernel: Sequence[Dim], **rest: Any) -> Tensor:
    """Axes: the batch, the window's position, the position in the window, the channels."""
    like = b.empty([x.shape[0], x.shape[-1], *x.shape[1:-1]], x.dtype)
    axes = windows(b, like, kernel, **_geometry(x.rank, "NHWC", **rest))

    def element(n: Expr, *i: Expr) -> Expr:
        at = [axis.index(*pair) for axis, *pair in zip(axes, i, i[len(axes) :])]
        return x.get([n, *at, i[-1]])

    return b.compute([x.shape[0], *(axis.count for axis in axes), *kernel, x.shape[-1]], element)


@rule("ExtractImagePatches", "ExtractVolumePatches")
def extract_patches(
    b: Builder, x: Tensor, *, ksizes: Ints, rates: Ints = (), **rest: Any
) -> Tensor:
    y = _patches(b, x, _spatial(ksizes, x.rank, "NHWC", "ksizes"), dilations=rates, **rest)
    return reshape(b, y, [*y.shape[: x.rank - 1], b.product(y.shape[x.rank - 1 :])])


@rule("Dilation2D")
def dilation(b: Builder, x: Tensor, w: Tensor, *, rates: Ints, **rest: Any) -> Tensor:
    channels = shaped(b, x, [None] * 4, "the input")[-1]
    kernel = shaped(b, w, [None, None, channels], "the filter")[:2]
    lowest, _ = finite_range(x.dtype)
    values = _patches(b, x, kernel, dilations=rates, **rest)
    inside = _patches(b, b.full(x.shape, True), kernel, dilations=rates, **rest)
    return b.max(b.select(inside, at_least(b, values + w, lowest), lowest), [3, 4])
