"""Convolutions."""

from collections.abc import Callable, Sequence
from operator import floordiv, mod
from typing import Any

from lowerline.lowering.builder import Builder, Dim, Expr, Tensor
from lowerline.lowering.registry import rule
from lowerline.lowering.rules.onnx.windows import padded, per_axis, windows
from lowerline.support import dtypes


def convolve(
    b: Builder,
    x: Tensor,
    w: Tensor,
    factor: Callable[[Expr], Expr],
    *,
    group: int = 1,
    kernel_shape: Sequence[int] | None = None,
    **geometry: Any,
) -> Tensor:
    """A convolution without bias. Each element goes through `factor`, which may widen it."""
    filters, depth, *kernel = w.shape
    message = "an input of {} and weights of {} do not make {} groups"
    b.same(x.shape[1], depth * group, message, x.shape, w.shape, group)
    b.check(filters % group == 0, message, x.shape, w.shape, group)
    if kernel_shape:
        message = "weights of {} do not have the kernel_shape {}"
        pairs = zip(kernel, per_axis(kernel_shape, len(kernel), 1, "kernel_shape"))
        kernel = [b.same(*pair, message, w.shape, kernel_shape) for pair in pairs]
    axes = windows(b, x, kernel, **geometry)
    source, each = padded(b, x, axes), b.resolve(filters // group)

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
    channels, each, *kernel = w.shape
    rank, wide = len(kernel), dtypes.widened(x.dtype)
    strides = per_axis(geometry.pop("strides", None), rank, 1, "strides")
    gaps = per_axis(geometry.pop("dilations", None), rank, 1, "dilations")
    extra = per_axis(geometry.pop("output_padding", None), rank, 0, "output_padding")
    pads = per_axis(geometry.pop("pads", None), 2 * rank, 0, "pads")
    message = "an input of {} and weights of {} do not make {} groups"
    b.check(x.rank == w.rank and channels % group == 0, message, x.shape, w.shape, group)
    depth = b.same(x.shape[1], channels, message, x.shape, w.shape, group) // group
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
    taps = [((k - 1) * gap) // stride + 1 for k, gap, stride in zip(kernel, gaps, strides)]

    def weight(g: Expr, *rest: Expr) -> Expr:
        phases, (f, c), steps = rest[:rank], rest[rank : rank + 2], rest[rank + 2 :]
        reach = [p + (n - 1 - t) * s for p, n, t, s in zip(phases, taps, steps, strides)]
        element = w.get([g * depth + c, f, *(r // gap for r, gap in zip(reach, gaps))])
        for r, gap in zip(reach, gaps):
            element = b.select(r % gap == 0, element, 0)
        return element

    phased = b.compute([group, *strides, each, depth, *taps], weight)
    counts = [(size + start + s - 1) // s for size, start, s in zip(sizes, starts, strides)]
    after = [b.maximum(count - size, 0) for count, size in zip(counts, x.shape[2:])]
    source = b.pad(x, [0, 0, *(n - 1 for n in taps)], [0, 0, *after])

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
