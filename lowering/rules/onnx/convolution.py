"""Convolutions."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import product
from operator import floordiv
from typing import Any

from lowerline.lowering.builder import Builder, Dim, Expr, Tensor
from lowerline.lowering.expr import scalars
from lowerline.lowering.expr.traversal import conjunction
from lowerline.lowering.rules.common.arguments import counted, shaped
from lowerline.lowering.rules.common.interpolation import interpolate
from lowerline.lowering.rules.common.quantization import as_factor
from lowerline.lowering.rules.common.windows import (
    check_window,
    explicit_pads,
    padded,
    per_axis,
    windows,
)
from lowerline.lowering.rules.registry import rule
from lowerline.support import dtypes
from lowerline.support.errors import ModelError

_GROUPS = "an input of {} and weights of {} do not make {} groups"
_MOST_AXES = 6  # each doubles the pixels that a deformed tap reads, or the kinds of phases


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
    *,
    group: int = 1,
    kernel_shape: Sequence[int] | None = None,
    **geometry: Any,
) -> Tensor:
    """A convolution without bias. Each element goes through `factor`, which may widen it."""
    kernel, (filters, depth) = _kernel(b, x, w, group, kernel_shape), w.shape[:2]
    b.same(x.shape[1], depth * group, _GROUPS, x.shape, w.shape, group)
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
    wide, x, w = dtypes.widened(x.dtype), as_factor(b, x), as_factor(b, w)
    return with_bias(b, convolve(b, x, w, lambda v: v.cast(wide), **attributes), bias, x.dtype)


@dataclass(frozen=True, eq=False)
class _Phases:
    """Along one axis of a transposed convolution, the phases that have equally many taps.

    A phase is known by its first tap. Its further ones follow at intervals of `period`.
    """

    stride: int
    gap: int
    first: Dim
    count: Dim
    taps: Dim

    @staticmethod
    def of(kernel: Dim, stride: int, gap: int) -> list["_Phases"]:
        period = stride // math.gcd(stride, gap)
        taps, longer = kernel // period, kernel % period
        both = (0, longer, taps + 1), (longer, period - longer, taps)
        return [_Phases(stride, gap, *x) for x in both if not (x[1] == 0 or x[2] == 0)]

    @property
    def period(self) -> int:
        return self.stride // math.gcd(self.stride, self.gap)

    def tap(self, phase: Expr, step: Expr) -> Expr:
        return self.first + phase + (self.taps - 1 - step) * self.period

    def lag(self, phase: Expr, step: Expr) -> Expr:
        """How many inputs that tap reaches back."""
        return self.tap(phase, step) * self.gap // self.stride

    def phase_at(self, output: Expr) -> tuple[Expr, Expr]:
        """An output's phase, and whether it is one of these."""
        unit, offset = self.stride // self.period, output % self.stride
        phase = offset // unit * pow(self.gap // unit, -1, self.period) % self.period - self.first
        return phase, (offset % unit == 0) & (phase >= 0) & (phase < self.count)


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

    So no zeros are multiplied, which would take time and spread NaN. One convolution computes all
    phases that have equally many taps, as further channels.
    """
    kernel, (channels, each) = _kernel(b, x, w, group, kernel_shape), w.shape[:2]
    rank, wide, x, w = len(kernel), dtypes.widened(x.dtype), as_factor(b, x), as_factor(b, w)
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
    reach = [(k - 1) * gap // stride for k, gap, stride in zip(kernel, gaps, strides)]
    lead = [(b.maximum(-start, 0) + s - 1) // s for start, s in zip(starts, strides)]
    # Negative pads add zeros.
    starts = [start + n * s for start, n, s in zip(starts, lead, strides)]
    counts = [(size + start + s - 1) // s for size, start, s in zip(sizes, starts, strides)]
    after = [b.maximum(count - size, 0) for count, size in zip(counts, x.shape[2:])]
    source = b.pad(x, [0, 0, *(n + more for n, more in zip(reach, lead))], [0, 0, *after])

    def convolved(axes: Sequence[_Phases]) -> Tensor:
        phases, taps = [axis.count for axis in axes], [axis.taps for axis in axes]

        def weight(g: Expr, *rest: Expr) -> Expr:
            f, c = rest[rank : rank + 2]
            return w[g * depth + c, f, *map(_Phases.tap, axes, rest[:rank], rest[rank + 2 :])]

        def total(n: Expr, g: Expr, *rest: Expr) -> Expr:
            def term(c: Expr, *steps: Expr) -> Expr:
                lags = map(_Phases.lag, axes, rest[rank:-1], steps)
                at = [i + most - lag for i, most, lag in zip(rest, reach, lags)]
                pixel, weight = source[n, g * depth + c, *at], phased[g, *rest[rank:], c, *steps]
                return pixel.cast(wide) * weight.cast(wide)

            return b.fold("add", [depth, *taps], term)

        phased = b.compute([group, *phases, each, depth, *taps], weight)
        return b.compute([x.shape[0], group, *counts, *phases, each], total)

    choices = list(map(_Phases.of, kernel, strides, gaps))
    uneven = sum(len(choice) > 1 for choice in choices)
    b.check(uneven <= _MOST_AXES, "strides must divide the kernel on all but {} axes", _MOST_AXES)
    parts = {axes: convolved(axes) for axes in product(*choices)}

    def element(n: Expr, f: Expr, *position: Expr) -> Expr:
        at, total = [i + start for i, start in zip(position, starts)], scalars.zero(wide)
        for axes, sums in parts.items():
            found = [axis.phase_at(i) for axis, i in zip(axes, at)]
            is_here = conjunction(is_one for _, is_one in found)
            place = [n, f // each, *map(floordiv, at, strides), *(p for p, _ in found), f % each]
            total = b.select(is_here, sums.load(place, is_here), total)
        return total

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
