"""Convolutions, and the attributes of windows."""

from collections.abc import Sequence
from functools import partial
from typing import Any, TypedDict, Unpack

from lowerline.lowering.builder import Builder, Expr, Tensor
from lowerline.lowering.rules.common.arguments import of_length, ranked, shaped, widen
from lowerline.lowering.rules.common.padding import padded
from lowerline.lowering.rules.common.windows import Window, per_axis, windows
from lowerline.lowering.rules.ov.common import choice, rule, saturating
from lowerline.support.errors import ModelError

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


def as_onnx(geometry: Geometry) -> dict[str, Any]:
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
    return saturating(b, partial(b.Conv, **as_onnx(geometry)), x, w)


@rule("GroupConvolution", specializes="the number of groups")
def group_convolution(b: Builder, x: Tensor, w: Tensor, **geometry: Unpack[Geometry]) -> Tensor:
    w, group = _merged(b, w)
    return saturating(b, partial(b.Conv, group=group, **as_onnx(geometry)), x, w)


@rule("DeformableConvolution")
def deformable_convolution(
    b: Builder,
    x: Tensor,
    offsets: Tensor,
    w: Tensor,
    mask: Tensor | None = None,
    *,
    group: int = 1,
    deformable_group: int = 1,
    bilinear_interpolation_pad: bool = False,
    **geometry: Unpack[Geometry],
) -> Tensor:
    options, kernel = as_onnx(geometry), shaped(b, w, [None] * 4, "the weights")[2:]
    if not bilinear_interpolation_pad:
        offsets = _without_padding(b, offsets, windows(b, x, kernel, **options))
    options |= {"group": group, "offset_group": deformable_group}
    return b.DeformConv(x, w, offsets, None, mask, **options)


def _without_padding(b: Builder, offsets: Tensor, axes: Sequence[Window]) -> Tensor:
    """Offsets with which no sample mixes pixels and padding.

    One before the first pixel moves away from the image, and one just after the last moves onto it.
    """
    shape, offsets = shaped(b, offsets, [None] * 4, "the offsets"), widen(offsets)

    def element(n: Expr, c: Expr, *position: Expr) -> Expr:
        offset, moved = offsets[n, c, *position], []
        taps = c // 2 // axes[1].kernel % axes[0].kernel, c // 2 % axes[1].kernel
        for axis, i, tap in zip(axes, position, taps):
            start, size = (b.cast(k, offset.dtype) for k in (axis.index(i, tap), axis.size))
            is_inside = (start + offset >= 0) & (start + offset < size)
            moved.append(b.select(is_inside, b.minimum(offset, size - 1 - start), -2 - start))
        return b.select(c % 2 == 0, *moved)

    return b.compute(shape, element)


@rule("Col2Im")
def col2im(
    b: Builder, x: Tensor, output_size: Tensor, kernel_size: Tensor, **geometry: Unpack[Geometry]
) -> Tensor:
    """The batch axis is optional."""
    image, kernel = (of_length(b, size, 2, "a size") for size in (output_size, kernel_size))
    y = b.Col2Im(b.Unsqueeze(x, [0]) if x.rank == 2 else x, image, kernel, **as_onnx(geometry))
    return b.Squeeze(y, [0]) if x.rank == 2 else y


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
        options = as_onnx(geometry)
        auto_pad, pads = options.pop("auto_pad"), options.pop("pads")
        options |= {"group": group, "output_padding": output_padding}
        if output_shape is None:
            return saturating(b, partial(b.ConvTranspose, pads=pads, **options), x, w)
        whole, rank = saturating(b, partial(b.ConvTranspose, **options), x, w), x.rank - 2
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
