"""Pooling, and the ops that undo it."""

from collections.abc import Callable, Sequence
from typing import Any

from lowerline.lowering.builder import Builder, Expr, Tensor
from lowerline.lowering.rules.common.arguments import ranked, shape_from, shaped, widen
from lowerline.lowering.rules.common.quantization import on_grid
from lowerline.lowering.rules.common.windows import Window, per_axis, pool, trimmed_window, windows
from lowerline.lowering.rules.registry import rule
from lowerline.support import dtypes
from lowerline.support.dtypes import I64
from lowerline.support.errors import ModelError


def _reaches_input(b: Builder, axis: Window) -> bool:
    """Whether no window lies wholly in the padding."""
    return axis.dilation == 1 and all(b.knows(n < axis.kernel) for n in (axis.before, axis.after))


@rule("MaxPool")
def max_pool(
    b: Builder, x: Tensor, *, kernel_shape: Sequence[int], storage_order: int = 0, **geometry: Any
) -> tuple[Tensor, Tensor | None]:
    axes = windows(b, x, kernel_shape, **geometry)
    if (found := on_grid(x)) and all(_reaches_input(b, axis) for axis in axes):
        y = found[0].of(b, pool(b, "max", found[0].codes, axes))
    else:
        y = pool(b, "max", x, axes)
    if not b.wants(1):
        return y, None
    sizes, area = x.shape[2:], b.product(x.shape[2:])

    def first(n: Expr, c: Expr, *position: Expr) -> Expr:
        def place(*taps: Expr) -> Expr:
            at = [axis.index(*pair) for axis, *pair in zip(axes, position, taps)]
            value = x.get([n, c, *at])
            wins = (value == y[n, c, *position]) | value.isnan()
            for index, size in zip(at, sizes):
                wins &= (index >= 0) & (index < size)
            return b.select(wins, b.linearize(at, sizes), area)

        return b.fold("min", [trimmed_window(b, axis).kernel for axis in axes], place)

    places = b.compute(y.shape, first)

    def flat(n: Expr, c: Expr, *position: Expr) -> Expr:
        place = found = places[n, c, *position]
        if storage_order:
            place = b.linearize(b.delinearize(found, sizes)[::-1], sizes[::-1])
        return b.select(found < area, (n * x.shape[1] + c) * area + place, -1)

    return y, b.compute(y.shape, flat)


@rule("AveragePool")
def average_pool(
    b: Builder, x: Tensor, *, kernel_shape: Sequence[int], count_include_pad: int = 0, **rest: Any
) -> Tensor:
    axes, wide = windows(b, x, kernel_shape, **rest), dtypes.widened(x.dtype)

    def cells(axis: Window, position: Expr) -> Any:
        """What `ceil_mode` adds beyond the padding never counts."""
        before, after = (axis.before, axis.after) if count_include_pad else (0, 0)
        if not rest.get("ceil_mode") and before == axis.before and after == axis.after:
            return axis.kernel
        start = axis.index(position, 0)
        first, end = (-((start - edge) // axis.dilation) for edge in (-before, axis.size + after))
        return b.maximum(b.minimum(end, axis.kernel) - b.maximum(first, 0), 1)

    counts = b.compute([a.count for a in axes], lambda *i: b.product(map(cells, axes, i)), wide)
    return (pool(b, "add", x.cast(wide), axes) / counts).cast(x.dtype)


def _norm(x: Tensor, p: float, total: Callable[[Tensor], Tensor]) -> Tensor:
    if not p > 0:
        raise ModelError(f"p must be positive, not {p}")
    sums = total(abs(widen(x)) ** p)
    return (sums.sqrt() if p == 2 else sums ** (1 / p)).cast(x.dtype)


@rule("LpPool")
def lp_pool(
    b: Builder, x: Tensor, *, kernel_shape: Sequence[int], p: float = 2, **geometry: Any
) -> Tensor:
    axes = windows(b, x, kernel_shape, **geometry)
    return _norm(x, p, lambda powers: pool(b, "add", powers, axes))


@rule("GlobalAveragePool")
def global_average_pool(b: Builder, x: Tensor) -> Tensor:
    return b.mean(x, range(2, x.rank), keepdims=True)


@rule("GlobalMaxPool")
def global_max_pool(b: Builder, x: Tensor) -> Tensor:
    return b.max(x, range(2, x.rank), keepdims=True)


@rule("GlobalLpPool")
def global_lp_pool(b: Builder, x: Tensor, *, p: float = 2) -> Tensor:
    return _norm(x, p, lambda powers: b.sum(powers, range(2, x.rank), keepdims=True))


@rule("MaxUnpool")
def max_unpool(
    b: Builder,
    x: Tensor,
    indices: Tensor,
    output_shape: Tensor | None = None,
    *,
    kernel_shape: Sequence[int],
    strides: Sequence[int] | None = None,
    pads: Sequence[int] | None = None,
) -> Tensor:
    rank = len(ranked(x, 3)) - 2
    shaped(b, indices, x.shape, "the indices")
    kernel = per_axis(kernel_shape, rank, 1, "kernel_shape")
    steps, ends = per_axis(strides, rank, 1, "strides"), per_axis(pads, 2 * rank, 0, "pads")
    shape = [*x.shape[:2]]
    for k, size in enumerate(x.shape[2:]):
        shape.append((size - 1) * steps[k] + kernel[k] - ends[k] - ends[rank + k])
    if output_shape is not None:
        shaped(b, output_shape, [x.rank], "the output shape")
        shape = [b.scalar(output_shape[k].cast(I64)) for k in range(x.rank)]
    zeros = b.full(shape, 0, x.dtype)
    b.check_range(indices, 0, zeros.size)
    target, rows, values = (b.view(each, [each.size]) for each in (zeros, indices, x))
    return b.view(b.scatter(target, rows, values), zeros.shape)


@rule("Col2Im", specializes="the number of spatial axes")
def col2im(b: Builder, x: Tensor, image: Tensor, block: Tensor, **geometry: Any) -> Tensor:
    """Each pixel adds up the windows that cover it."""
    sizes, kernel = shape_from(b, image), shape_from(b, block)
    batch, depth, _ = shaped(b, x, [None] * 3, "the input")
    area = b.literal(b.product(kernel))
    b.check((area > 0) & (depth % area == 0), "{} rows do not make blocks of {}", depth, kernel)
    shape = [batch, b.resolve(depth // area), *sizes]
    axes = windows(b, b.empty(shape, x.dtype), kernel, **geometry)
    counts = [axis.count for axis in axes]
    shaped(b, x, [None, None, b.product(counts)], "the input")
    blocks = b.view(x, [*shape[:2], *kernel, *counts])

    def element(n: Expr, c: Expr, *pixel: Expr) -> Expr:
        def term(*taps: Expr) -> Expr:
            gaps = [(i - a.index(0, t), a.stride) for a, i, t in zip(axes, pixel, taps)]
            return blocks.get([n, c, *taps, *(b.select(g % s == 0, g // s, -1) for g, s in gaps)])

        return b.fold("add", kernel, term)

    return b.compute(shape, element)
