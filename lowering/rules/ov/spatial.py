"""Convolutions and pooling."""

from collections.abc import Sequence
from typing import Any, TypedDict, Unpack

from xdsl.dialects.builtin import i64
from xdsl.ir import Attribute

from lowerline.lowering.builder import Builder, Dim, Expr, Tensor
from lowerline.lowering.rules.onnx.arguments import by_axis, ranked, shaped, widen
from lowerline.lowering.rules.onnx.windows import per_axis, windows
from lowerline.lowering.rules.ov.common import choice, one_of, rule
from lowerline.lowering.rules.tf.padding import padded
from lowerline.support.errors import ModelError
from lowerline.support.types import dtype_of

_AUTO_PAD = {
    "explicit": "NOTSET",
    "notset": "NOTSET",
    "valid": "VALID",
    "same_upper": "SAME_UPPER",
    "same_lower": "SAME_LOWER",
}


class Geometry(TypedDict, total=False):
    strides: Sequence[int]
    dilations: Sequence[int]
    pads_begin: Sequence[int]
    pads_end: Sequence[int]
    auto_pad: str


def _as_onnx(geometry: Geometry) -> dict[str, Any]:
    auto_pad = choice("auto_pad", geometry.get("auto_pad", "explicit"), _AUTO_PAD)
    before, after = geometry.get("pads_begin", ()), geometry.get("pads_end", ())
    if auto_pad == "NOTSET" and len(before) != len(after):
        raise ModelError("pads_begin and pads_end differ in length")
    return {
        "auto_pad": auto_pad,
        "pads": [*before, *after] if auto_pad == "NOTSET" else [],
        "strides": geometry.get("strides", []),
        "dilations": geometry.get("dilations", []),
    }


def _merged(b: Builder, w: Tensor) -> tuple[Tensor, int]:
    """Grouped weights without their first axis, and its size."""
    groups, each, *rest = ranked(w, 3, "the weights")
    return b.reshape(w, [groups * each, *rest]), b.value(groups)


@rule("Convolution")
def convolution(b: Builder, x: Tensor, w: Tensor, **geometry: Unpack[Geometry]) -> Tensor:
    return b.Conv(x, w, **_as_onnx(geometry))


@rule("GroupConvolution", specializes="the number of groups")
def group_convolution(b: Builder, x: Tensor, w: Tensor, **geometry: Unpack[Geometry]) -> Tensor:
    w, group = _merged(b, w)
    return b.Conv(x, w, group=group, **_as_onnx(geometry))


def _backprop(name: str, grouped: bool) -> None:
    @rule(name, specializes="the number of groups")
    def backprop(
        b: Builder,
        x: Tensor,
        w: Tensor,
        output_shape: Tensor | None = None,
        *,
        output_padding: Sequence[int] = (),
        **geometry: Unpack[Geometry],
    ) -> Tensor:
        """The whole transposed convolution, cropped. Without a shape, SAME crops nothing."""
        w, group = _merged(b, w) if grouped else (w, 1)
        options = _as_onnx(geometry)
        auto_pad, pads = options.pop("auto_pad"), options.pop("pads")
        options |= {"group": group, "output_padding": output_padding}
        if output_shape is None:
            return b.ConvTranspose(x, w, pads=pads, **options)
        whole, rank = b.ConvTranspose(x, w, **options), x.rank - 2
        shaped(b, output_shape, [rank], "the output shape")
        spare = [full - b.size(size) for full, size in zip(whole.shape[2:], b.dims(output_shape))]
        if auto_pad.startswith("SAME"):
            starts = [b.maximum(n + (auto_pad == "SAME_UPPER"), 0) // 2 for n in spare]
        else:
            starts = per_axis(pads, 2 * rank, 0, "pads")[:rank]
        ends = [start - n for start, n in zip(starts, spare)]
        return padded(b, whole, [0, 0, *(-start for start in starts)], [0, 0, *ends])


_backprop("ConvolutionBackpropData", grouped=False)
_backprop("GroupConvolutionBackpropData", grouped=True)


def _pooling(kernel: Sequence[int], rounding_type: str, geometry: Geometry) -> dict[str, Any]:
    """Unlike ONNX, `ceil` keeps a last window that starts in the padding: pad, and round down."""
    rounding = one_of("rounding_type", rounding_type, "floor", "ceil", "ceil_torch")
    options, rank = _as_onnx(geometry), len(kernel)
    if rounding == "ceil" and not options["auto_pad"].startswith("SAME"):
        pads = per_axis(options["pads"], 2 * rank, 0, "pads")
        strides = per_axis(options["strides"], rank, 1, "strides")
        ends = [pad + stride - 1 for pad, stride in zip(pads[rank:], strides)]
        options |= {"auto_pad": "NOTSET", "pads": [*pads[:rank], *ends]}
    return options | {"kernel_shape": kernel, "ceil_mode": int(rounding == "ceil_torch")}


@rule("MaxPool")
def max_pool(
    b: Builder,
    x: Tensor,
    *,
    kernel: Sequence[int],
    rounding_type: str = "floor",
    index_element_type: Attribute = i64,
    axis: int = 0,
    **geometry: Unpack[Geometry],
) -> tuple[Tensor, Tensor | None]:
    """The indices count through the axes from `axis` on."""
    options = _pooling(kernel, rounding_type, geometry)
    if not b.wants(1):
        return b.MaxPool(x, **options), None
    y, indices = b.MaxPool(x, **options, outputs=2)
    return y, (indices % b.product(x.shape[x.axis(axis) :])).cast(dtype_of(index_element_type))


@rule("AvgPool")
def avg_pool(
    b: Builder,
    x: Tensor,
    *,
    kernel: Sequence[int],
    exclude_pad: bool = True,
    rounding_type: str = "floor",
    **geometry: Unpack[Geometry],
) -> Tensor:
    options = _pooling(kernel, rounding_type, geometry)
    if exclude_pad or not options["ceil_mode"]:
        return b.AveragePool(x, count_include_pad=int(not exclude_pad), **options)
    # Unlike ONNX, even the cells beyond the padding count.
    y = b.AveragePool(x, count_include_pad=1, **_pooling(kernel, "ceil", geometry))
    for axis, window in enumerate(windows(b, x, options.pop("kernel_shape"), **options), 2):
        y = b.slice(y, axis, 0, b.minimum(window.count, y.shape[axis]))
    return y


def _binned(b: Builder, x: Tensor, axis: int, count: Dim) -> Tensor:
    """Average `count` bins along one axis. They differ in width, so the widest sets the loop."""
    size = x.shape[axis]
    b.check((count > 0) & (size > 0), "cannot pool a size of {} to {}", size, count)
    even = b.knows(size % count == 0)
    widest = size // count if even else b.minimum((size + count - 1) // count + 1, size)

    def element(*i: Expr) -> Expr:
        start = i[axis] * widest if even else i[axis] * size // count
        width = widest if even else ((i[axis] + 1) * size + count - 1) // count - start

        def term(k: Expr) -> Expr:
            return b.select(k < width, x.get([*i[:axis], start + k, *i[axis + 1 :]]), 0)

        return b.fold("add", [widest], term) / b.cast(width, x.dtype)

    return b.compute([*x.shape[:axis], count, *x.shape[axis + 1 :]], element)


@rule("AdaptiveAvgPool")
def adaptive_avg_pool(b: Builder, x: Tensor, sizes: Tensor) -> Tensor:
    y = widen(x)
    for axis, count in by_axis(b, x, range(2, x.rank), b.dims(sizes), "the sizes").items():
        y = _binned(b, y, axis, b.size(count))
    return y.cast(x.dtype)
