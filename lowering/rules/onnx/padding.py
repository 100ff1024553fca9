"""Ops that extend a tensor, or move its blocks."""

from collections.abc import Sequence
from typing import Any

from lowerline.lowering.builder import Builder, Dim, Tensor
from lowerline.lowering.expr.nodes import MAX_SIZE
from lowerline.lowering.rules.common.arguments import by_axis, counted, of_length, one_of, shaped
from lowerline.lowering.rules.common.padding import extended, to_depth, to_space
from lowerline.lowering.rules.registry import rule


@rule("Pad", specializes="the axes")
def pad(
    b: Builder,
    x: Tensor,
    amounts: Tensor | None = None,
    fill: Tensor | None = None,
    axes: Tensor | None = None,
    *,
    mode: str = "constant",
    pads: Sequence[int] = (),
    paddings: Sequence[int] = (),
    value: Any = None,
) -> Tensor:
    one_of("mode", mode, "constant", "edge", "reflect", "wrap")
    chosen = b.ints(axes)
    count = x.rank if chosen is None else len(chosen)
    ends = b.dims(
        (pads or paddings) if amounts is None else of_length(b, amounts, 2 * count, "pads")
    )
    for end in counted("pads", ends, 2 * count):
        b.check((end >= -MAX_SIZE) & (end <= MAX_SIZE), "a pad of {} is too large", end)
    before, after = (
        [by_axis(b, x, chosen, half, "pads").get(axis, 0) for axis in range(x.rank)]
        for half in (ends[:count], ends[count:])
    )
    if mode != "constant":
        return extended(b, x, before, after, mode)
    if fill is not None:  # an empty one stands for an absent one
        b.check(fill.size <= 1, "expected one element, not {}", fill.shape)
        value = b.scalar(fill.get([0] * fill.rank))
    return b.pad(x, before, after, None if value is None else b.cast(value, x.dtype))


@rule("CenterCropPad")
def center_crop_pad(
    b: Builder, x: Tensor, shape: Tensor, *, axes: Sequence[int] | None = None
) -> Tensor:
    shape = of_length(b, shape, len(b.axes(x, axes)), "the shape")
    given = by_axis(b, x, axes, b.dims(shape), "the shape")
    growth = [b.literal(b.size(given.get(k, size)) - size) for k, size in enumerate(x.shape)]
    return b.pad(x, [n / 2 for n in growth], [n - n / 2 for n in growth])


def _tiled(b: Builder, x: Tensor, repeats: dict[int, Dim]) -> Tensor:
    times = [b.size(repeats.get(axis, 1)) for axis in range(x.rank)]
    shape = [b.size(n * size) for n, size in zip(times, x.shape)]
    apart = [size for pair in zip(times, x.shape) for size in pair]
    return b.view(b.compute(apart, lambda *i: x[i[1::2]]), shape)


@rule("Tile", specializes="the axis, before opset 6")
def tile_one_axis(b: Builder, x: Tensor, repeats: Tensor, axis: Tensor | None = None) -> Tensor:
    axes = b.axes(x, b.ints(axis))
    times = b.dims(of_length(b, repeats, len(axes), "repeats"))
    return _tiled(b, x, by_axis(b, x, axes, times, "repeats"))


@rule("Tile", since=6)
def tile(b: Builder, x: Tensor, repeats: Tensor) -> Tensor:
    return tile_one_axis(b, x, repeats)


@rule("DepthToSpace")
def depth_to_space(b: Builder, x: Tensor, *, blocksize: int, mode: str = "DCR") -> Tensor:
    shaped(b, x, [None] * 4, "the input")
    return to_space(b, x, blocksize, mode)


@rule("SpaceToDepth")
def space_to_depth(b: Builder, x: Tensor, *, blocksize: int, mode: str = "DCR") -> Tensor:
    shaped(b, x, [None] * 4, "the input")
    return to_depth(b, x, blocksize, mode)
