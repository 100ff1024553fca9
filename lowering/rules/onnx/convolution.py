"""Convolutions."""

from collections.abc import Callable, Sequence
from operator import floordiv, mod
from typing import Any

from lowerline.lowering.builder import Builder, Dim, Expr, Tensor
from lowerline.lowering.registry import rule
from lowerline.lowering.rules.onnx.arguments import counted, shaped
from lowerline.lowering.rules.onnx.interpolation import interpolate
from lowerline.lowering.rules.onnx.windows import (
    check_window,
    explicit_pads,
    padded,
    per_axis,
    windows,
)
from lowerline.support import dtypes
from lowerline.support.errors import ModelError

_GROUPS = "an input of {} and weights of {} do not make {} groups"
_MOST_AXES = 6  # a deformed tap reads 2 pixels along each, and all are in one formula


def _kernel(
    b: Builder, x: Tensor, w: Tensor, group: int, kernel_shape: Sequence[int] | None
) -> list[Dim]:
    """Check what holds for the weights of every kind of convolution, and give their window."""
    if x.dtype != w.dtype and dtypes.is_float(x.dtype):
        raise ModelError(f"weights {w} do not have the type of the input {x}")
    b.check(x.rank == w.rank >= 2, "weights of {} do not fit an input of {}", w.shape, x.shape)
    b.check(group > 0 and w.shape[0] % group == 0, _GROUPS, x.shape, w.shape, group)
    if kernel_shape:
        message = "weights of {} do not have the kernel_shape {}"
        for pair in zip(w.shape[2:], per_axis(kernel_shape, w.rank - 2, 1, "kernel_shape")):
            b.same(*pair, message, w.shape, kernel_shape)
        return list(kernel_shape)
    return list(w.shape[2:])


def convolve(
    b: Builder,
    x: Tensor,
    w: Tensor,
    factor: Callable[[Expr], Expr],
    fill: Expr | None = None,
    *,
    group: int = 1,
    kernel_shape: Sequence[int] | None = None,
    **geometry: Any,
) -> Tensor:
    """A convolution without bias. Each element goes through `factor`, which may widen it.

    The padding holds `fill`, by default zero.
    """
    kernel, (filters, depth) = _kernel(b, x, w, group, kernel_shape), w.shape[:2]
    b.same(x.shape[1], depth * group, _GROUPS, x.shape, w.shape, group)
    axes = windows(b, x, kernel, **geometry)
    source, each = padded(b, x, axes, fill), b.resolve(filters // group)

    def element(n: Expr, g: Any, f: Any, *position: Expr) -> Expr:
        def term(c: Expr, *taps: Expr) -> Expr:
            at = [axis.padded_index(*pair) for axis, *pair in zip(axes, position, taps)]
            return factor(source[n, g * depth + c, *at]) * factor(w[g * each + f, c, *taps])

        return b.fold("add", [depth, *kernel], term)

    counts = [axis.count for axis in axes]
    shape = [x.shape[0], filters, *counts]
    if group == 1:
        return b.compute(shape, lambda n, f, *position: element(n, 0, f, *position))
    if each == 1:
        return b.compute(shape, lambda n, g, *position: element(n, g, 0, *position))
    return b.reshape(b.compute([x.shape[0], group, each, *counts], element), shape)


def with_bias(b: Builder, y: Tensor, bias: Tensor | None, dtype: Any) -> Tensor:
    """Add one value to each channel, and cast."""
    if bias is None:
        return y.cast(dtype)
    b.same(bias.size, y.shape[1], "a bias of {} does not fit {} channels", bias.shape, y.shape[1])
    flat = b.reshape(bias, [bias.size])
    return b.compute(y.shape, lambda *i: y[i] + flat[i[1]].cast(y.dtype), dtype)


@rule("Conv")
def conv(b: Builder, x: Tensor, w: Tensor, bias: Tensor | None = None, **attributes: Any) -> Tensor:
    wide = dtypes.widened(x.dtype)
    return with_bias(b, convolve(b, x, w, lambda v: v.cast(wide), **attributes), bias, x.dtype)


@rule("ConvTranspose")
def conv_transpose(
    b: Builder,
    x: Tensor,
    w: Tensor,
    bias: Tensor | None = None,
    *,
    group: int = 1,
    auto_pad: str = "NOTSET",
    kernel_shape: Sequence[int] | None = None,
    output_shape: Sequence[int] | None = None,
    **geometry: Sequence[int],
) -> Tensor:
    """With a stride of s, the outputs fall into s phases, and each is an ordinary convolution.

    So no zeros are multiplied: one convolution computes all phases as further channels.
    """
    kernel, (channels, each) = _kernel(b, x, w, group, kernel_shape), w.shape[:2]
    rank, wide = len(kernel), dtypes.widened(x.dtype)
    strides = per_axis(geometry.pop("strides", None), rank, 1, "strides")
    gaps = per_axis(geometry.pop("dilations", None), rank, 1, "dilations")
    extra = per_axis(geometry.pop("output_padding", None), rank, 0, "output_padding")
    pads = explicit_pads(auto_pad, geometry.pop("pads", None), rank)
    check_window(b, kernel)
    if output_shape:
        counted("output_shape", output_shape, rank, x.rank)
    depth = b.same(x.shape[1], channels, _GROUPS, x.shape, w.shape, group) // group
    sizes: list[Dim] = []
    starts: list[Dim] = []
    for axis, size in enumerate(x.shape[2:]):
        full = (size - 1) * strides[axis] + (kernel[axis] - 1) * gaps[axis] + 1 + extra[axis]
        if output_shape or auto_pad.startswith("SAME"):
            sizes.append(output_shape[axis - rank] if output_shape else size * strides[axis])
            starts.append(b.maximum(full - sizes[-1] + (auto_pad != "SAME_UPPER"), 0) // 2)
        else:
            sizes.append(full - pads[axis] - pads[rank + axis])
            starts.append(pads[axis])
    sizes = [b.size(size) for size in sizes]
    taps = [((k - 1) * gap) // stride + 1 for k, gap, stride in zip(kernel, gaps, strides)]

    def weight(g: Expr, *rest: Expr) -> Expr:
        phases, (f, c), steps = rest[:rank], rest[rank : rank + 2], rest[rank + 2 :]
        reach = [p + (n - 1 - t) * s for p, n, t, s in zip(phases, taps, steps, strides)]
        element = w.get([g * depth + c, f, *(r // gap for r, gap in zip(reach, gaps))])
        for r, gap in zip(reach, gaps):
            element = b.select(r % gap == 0, element, 0)
        return element

    phased = b.compute([group, *strides, each, depth, *taps], weight)
    lead = [(b.maximum(-start, 0) + s - 1) // s for start, s in zip(starts, strides)]
    # Negative pads add zeros.
    starts = [start + n * s for start, n, s in zip(starts, lead, strides)]
    counts = [(size + start + s - 1) // s for size, start, s in zip(sizes, starts, strides)]
    after = [b.maximum(count - size, 0) for count, size in zip(counts, x.shape[2:])]
    source = b.pad(x, [0, 0, *(n - 1 + more for n, more in zip(taps, lead))], [0, 0, *after])

    def total(n: Expr, g: Expr, *rest: Expr) -> Expr:
        position, filter = rest[:rank], rest[rank:]
        return b.fold(
            "add",
            [depth, *taps],
            lambda c, *t: (
                source[n, g * depth + c, *map(sum, zip(position, t))].cast(wide)
                * phased[g, *filter, c, *t].cast(wide)
            ),
        )

    sums = b.compute([x.shape[0], group, *counts, *strides, each], total)

    def element(n: Expr, f: Expr, *position: Expr) -> Expr:
        at = [i + start for i, start in zip(position, starts)]
        places, phases = ([op(i, s) for i, s in zip(at, strides)] for op in (floordiv, mod))
        return sums[n, f // each, *places, *phases, f % each]

    return with_bias(b, b.compute([x.shape[0], group * each, *sizes], element), bias, x.dtype)


@rule("DeformConv")
def deform_conv(
    b: Builder,
    x: Tensor,
    w: Tensor,
    offsets: Tensor,
    bias: Tensor | None = None,
    mask: Tensor | None = None,
    *,
    group: int = 1,
    offset_group: int = 1,
    kernel_shape: Sequence[int] | None = None,
    **geometry: Any,
) -> Tensor:
    """Sample what each tap sees into channels of its own; a pointwise convolution does the rest."""
    kernel, wide = _kernel(b, x, w, group, kernel_shape), dtypes.widened(x.dtype)
    batch, channels = x.shape[:2]
    b.same(channels, w.shape[1] * group, _GROUPS, x.shape, w.shape, group)
    divides = offset_group > 0 and channels % offset_group == 0
    b.check(divides, "{} channels do not make {} offset groups", channels, offset_group)
    b.check(len(kernel) <= _MOST_AXES, "there can be {} spatial axes at most", _MOST_AXES)
    axes = windows(b, x, kernel, **geometry)
    area, each = b.product(kernel), channels // offset_group
    counts, rank = [axis.count for axis in axes], len(axes)
    shaped(b, offsets, [batch, offset_group * area * rank, *counts], "the offsets")
    shaped(b, mask, [batch, offset_group * area, *counts], "the mask")

    def sample(n: Expr, g: Expr, c: Expr, *rest: Expr) -> Expr:
        taps, position = rest[:rank], rest[rank:]
        row = g * area + b.linearize(taps, kernel)
        point = [
            b.cast(axis.index(i, t), wide) + offsets[n, row * rank + k, *position].cast(wide)
            for k, (axis, i, t) in enumerate(zip(axes, position, taps))
        ]
        value = interpolate(b, x, [n, g * each + c], point)
        return value if mask is None else value * mask[n, row, *position].cast(wide)

    samples = b.compute([batch, offset_group, each, *kernel, *counts], sample)
    columns = b.view(samples, [batch, channels * area, *counts])
    weights = b.view(w.cast(wide), [w.shape[0], w.shape[1] * area, *[1] * rank])
    return with_bias(b, convolve(b, columns, weights, lambda v: v, group=group), bias, x.dtype)
