"""Convolutions and pooling. Channels come last."""

import struct
from collections.abc import Sequence
from functools import partial
from typing import Any

from lowerline.lowering.builder import Builder, Dim, Expr, Tensor
from lowerline.lowering.rules.common.arguments import bounded, one_of, shaped
from lowerline.lowering.rules.common.composing import (
    from_onnx_layout,
    sizes,
    tf,
    to_onnx_layout,
    transpose,
)
from lowerline.lowering.rules.common.windows import pool, windows
from lowerline.lowering.rules.tfl.builtin import builtin, on_reals
from lowerline.lowering.rules.tfl.quantization import (
    Operand,
    Output,
    Quantized,
    codes,
    real,
    with_codes,
)
from lowerline.lowering.rules.tfl.reduction import contenders
from lowerline.lowering.rules.tfl.weighted import WeightedSum, weighted
from lowerline.support.dtypes import I32, I64, is_float
from lowerline.support.errors import ModelError

_PADDINGS = {"SAME": "SAME_UPPER", "VALID": "VALID"}
_DEPTHWISE = [3, 0, 1, 2]


def _geometry(axes: str, padding: str = "SAME", **options: int) -> dict[str, Any]:
    """ONNX's attributes for the options of the spatial `axes`, which are letters."""
    one_of("padding", padding, *_PADDINGS)
    strides = [options.get(f"stride_{axis}", 1) for axis in axes]
    dilations = [options.get(f"dilation_{axis}_factor", 1) for axis in axes]
    return {"auto_pad": _PADDINGS[padding], "strides": strides, "dilations": dilations}


def _filters(b: Builder, w: Tensor, order: Sequence[int]) -> Tensor:
    shaped(b, w, [None] * len(order), "the weights")
    return transpose(b, w, order)


def _images(b: Builder, x: Tensor, rank: int = 4) -> Tensor:
    """In ONNX's layout."""
    shaped(b, x, [None] * rank, "the input")
    return to_onnx_layout(b, x)


def _convolution(
    order: Sequence[int],
    b: Builder,
    x: Operand,
    w: Operand,
    bias: Operand | None = None,
    *,
    out: Output,
    **options: Any,
) -> Tensor:
    """`order` puts the axes of the weights as ONNX has them. Their depth decides the groups."""
    source, filters = _images(b, codes(x), len(order)), _filters(b, codes(w), order)
    group = max(1, b.value(source.shape[1] // b.maximum(filters.shape[1], 1)))
    geometry = _geometry("dhw"[2 - len(order) :], **options)

    wide, narrow = (partial(op, group=group, **geometry) for op in (b.Conv, b.ConvInteger))
    product = WeightedSum(wide, narrow, channels=1)
    by_channel = isinstance(w, Quantized) and len(set(w.encoding.scale.flat)) > 1
    asymmetric = by_channel or order == _DEPTHWISE  # LiteRT's choice, for a dynamic range
    x, w = with_codes(x, source), with_codes(w, filters)
    return from_onnx_layout(b, weighted(b, product, x, w, bias, out, asymmetric))


_ORDERS = {"CONV_2D": [0, 3, 1, 2], "CONV_3D": [4, 3, 0, 1, 2], "DEPTHWISE_CONV_2D": _DEPTHWISE}
for _name, _order in _ORDERS.items():
    builtin(_name, specializes="the number of groups")(partial(_convolution, _order))


def _transposed_convolution(
    op: str,
    order: Sequence[int],
    b: Builder,
    shape: Tensor,
    w: Operand,
    x: Operand,
    bias: Operand | None = None,
    *,
    out: Output,
    padding: str = "SAME",
    quantized_bias_type: str = "",
    **options: int,
) -> Tensor:
    """`order` puts the axes of the weights as TensorFlow has them."""
    geometry = _geometry("dhw"[2 - len(order) :], padding, **options)
    steps = {key: [1, *geometry[key], 1] for key in ("strides", "dilations")}
    shaped(b, shape, [len(order)], "the output shape")
    batch = shaped(b, codes(x), [None] * len(order), "the input")[0]
    wanted = [batch, *sizes(b, shape)[1:]]  # the stored batch size goes stale
    if bias is None and quantized_bias_type == "INT32":  # the sums have the bias's type
        bias = b.full(codes(w).shape[:1], 0, I32)

    def product(x: Tensor, w: Tensor) -> Tensor:
        return tf(b, op, wanted, _filters(b, w, order), x, padding=padding, **steps)

    return weighted(b, WeightedSum(product), x, w, bias, out, asymmetric=True)


builtin("TRANSPOSE_CONV")(partial(_transposed_convolution, "Conv2DBackpropInput", [1, 2, 0, 3]))
builtin("CONV_3D_TRANSPOSE")(partial(_transposed_convolution, "Conv3DBackpropInputV2", range(5)))


@on_reals("Convolution2DTransposeBias")
def convolution_2d_transpose_bias(
    b: Builder, x: Tensor, w: Tensor, bias: Tensor, *, custom_options: bytes | str = b""
) -> Tensor:
    """MediaPipe's. It has no output shape, and its options are a C struct."""
    if isinstance(custom_options, str):  # as printed IR gives back bytes that are valid text
        custom_options = custom_options.encode()
    if len(custom_options) < 12:
        raise ModelError("the options must hold the padding and two strides")
    code, *strides = struct.unpack_from("<3i", custom_options)
    is_same, strides = one_of("the padding", code, 1, 2) == 1, strides[::-1]
    batch, *image, _ = shaped(b, x, [None] * 4, "the input")
    channels, *kernel, _ = shaped(b, w, [None] * 4, "the weights")

    def length(size: Dim, taps: Dim, stride: int) -> Dim:
        last = (size - 1) % bounded("a stride", stride)
        return b.size(stride * (size - 1) + (b.minimum(taps, last + 1) if is_same else taps))

    shape = b.constant([batch, *map(length, image, kernel, strides), channels], I64)
    options: dict[str, Any] = dict(zip(("stride_h", "stride_w"), strides))
    options |= {"padding": "SAME" if is_same else "VALID"}
    return b.op("TRANSPOSE_CONV", shape, w, x, bias, domain="tfl", **options)


def _kernel(options: dict[str, Any]) -> list[int]:
    return [options.get("filter_height", 0), options.get("filter_width", 0)]


def _pool(op: str, b: Builder, x: Tensor, **options: Any) -> Tensor:
    return b.op(op, x, kernel_shape=_kernel(options), **_geometry("hw", **options))


def _pooled(b: Builder, y: Tensor, out: Output) -> Tensor:
    """Codes keep their meaning, whatever the output's scale."""
    if is_float(y.dtype) or out.given is None:
        return from_onnx_layout(b, out.clipped(y))
    return from_onnx_layout(b, b.map(lambda v: out.clamped(v.cast(I32)), y))


@builtin("MAX_POOL_2D")
def max_pool_2d(b: Builder, x: Operand, *, out: Output, **options: Any) -> Tensor:
    source = _images(b, codes(x) if out.given else real(b, x))
    return _pooled(b, _pool("MaxPool", b, contenders(b, "Max", source), **options), out)


@builtin("AVERAGE_POOL_2D")
def average_pool_2d(b: Builder, x: Operand, *, out: Output, **options: Any) -> Tensor:
    source = _images(b, codes(x) if out.given else real(b, x))
    if is_float(source.dtype):
        return _pooled(b, _pool("AveragePool", b, source, **options), out)
    axes = windows(b, source, _kernel(options), **_geometry("hw", **options))
    counts = pool(b, "add", b.full([1, 1, *source.shape[2:]], 1, I32), axes)

    def average(total: Expr, count: Expr) -> Expr:
        return ((total + b.select(total > 0, count / 2, -count / 2)) / count).cast(source.dtype)

    return _pooled(b, b.map(average, pool(b, "add", source.cast(I32), axes), counts), out)


@builtin("L2_POOL_2D")
def l2_pool_2d(b: Builder, x: Operand, *, out: Output, **options: Any) -> Tensor:
    source = _images(b, real(b, x))
    return _pooled(b, b.Sqrt(_pool("AveragePool", b, b.Mul(source, source), **options)), out)
