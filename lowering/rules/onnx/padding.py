"""Ops that extend a tensor, or move its blocks."""

from collections.abc import Callable, Sequence
from typing import Any

from lowerline.lowering.builder import Builder, Dim, Expr, Tensor
from lowerline.lowering.builder.expr import MAX_SIZE
from lowerline.lowering.registry import rule
from lowerline.lowering.rules.onnx.arguments import (
    bounded,
    by_axis,
    counted,
    of_length,
    one_of,
    ranked,
    shaped,
)


def confined(b: Builder, mode: str, index: Expr, size: Dim) -> Expr:
    """Where an index outside an axis reads: edge, wrap, reflect, or symmetric (edges repeat)."""
    if mode == "edge":
        return b.clamp(index, 0, size - 1)
    if mode == "wrap":
        return index % size
    last = 2 * size - (2 if mode == "reflect" else 1)
    folded = index % b.maximum(last + (mode == "symmetric"), 1)
    return b.minimum(folded, last - folded)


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


def extended(
    b: Builder, x: Tensor, before: Sequence[Dim], after: Sequence[Dim], mode: str
) -> Tensor:
    """Padded with its own elements, in a mode of `confined`."""
    shape = [b.size(a + size + z) for a, size, z in zip(before, x.shape, after)]
    kept = [b.minimum(a, 0) + size + b.minimum(z, 0) for a, size, z in zip(before, x.shape, after)]
    for size, rest in zip(shape, kept):
        b.check((rest > 0) | (size == 0), f"mode {mode} finds nothing to copy in {{}}", x.shape)

    def source(axis: int, index: Expr) -> Expr:
        """Negative pads crop before the others copy."""
        index = index - b.maximum(before[axis], 0)
        if not b.knows((before[axis] <= 0) & (after[axis] <= 0)):
            index = confined(b, mode, index, kept[axis])
        return index - b.minimum(before[axis], 0)

    def columns(count: Dim, column: Callable[[Expr], Expr]) -> Tensor:
        def element(*i: Expr) -> Expr:
            return x[*(source(*pair) for pair in enumerate(i[:-1])), column(i[-1])]

        return b.compute([*shape[:-1], count], element)

    if not x.rank:
        return x
    last, left, right = x.rank - 1, before[-1], after[-1]
    if not b.knows((left >= 0) & (right >= 0)):
        return columns(shape[-1], lambda k: source(last, k))
    pieces = [  # the middle, which is most, is then a copy of whole vectors
        columns(left, lambda k: source(last, k)),
        columns(x.shape[-1], lambda k: k),
        columns(right, lambda k: source(last, left + x.shape[-1] + k)),
    ]
    return b.concat(pieces, last)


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


def _block_order(x: Tensor, blocksize: int, mode: str) -> list[int]:
    """Where the axes N, C, H, block row, W, block column... are while blocks lie in the depth."""
    bounded("blocksize", blocksize)
    rank, by_depth = len(ranked(x, 3)) - 2, one_of("mode", mode, "DCR", "CRD") == "DCR"
    channel, first = (rank + 1, 1) if by_depth else (1, 2)
    return [0, channel, *(axis for k in range(rank) for axis in (rank + 2 + k, first + k))]


def to_space(b: Builder, x: Tensor, blocksize: int, mode: str) -> Tensor:
    order, (n, c, *space) = _block_order(x, blocksize, mode), x.shape
    area = b.size(blocksize ** len(space))
    b.check(c % area == 0, "{} channels do not make blocks of {}", c, [blocksize] * len(space))
    sizes = dict(zip(order, [n, c // area, *(k for size in space for k in (size, blocksize))]))
    blocks = b.transpose(b.view(x, [sizes[axis] for axis in sorted(order)]), order)
    return b.view(blocks, [n, c // area, *(size * blocksize for size in space)])


def to_depth(b: Builder, x: Tensor, blocksize: int, mode: str) -> Tensor:
    order, (n, c, *space) = _block_order(x, blocksize, mode), x.shape
    area, counts = b.size(blocksize ** len(space)), [size // blocksize for size in space]
    message = "an image of {} does not make blocks of {}"
    for size in space:
        b.check(size % blocksize == 0, message, space, [blocksize] * len(space))
    blocks = b.view(x, [n, c, *(k for count in counts for k in (count, blocksize))])
    moved = b.transpose(blocks, [order.index(axis) for axis in sorted(order)])
    return b.view(moved, [n, c * area, *counts])


@rule("DepthToSpace")
def depth_to_space(b: Builder, x: Tensor, *, blocksize: int, mode: str = "DCR") -> Tensor:
    shaped(b, x, [None] * 4, "the input")
    return to_space(b, x, blocksize, mode)


@rule("SpaceToDepth")
def space_to_depth(b: Builder, x: Tensor, *, blocksize: int, mode: str = "DCR") -> Tensor:
    shaped(b, x, [None] * 4, "the input")
    return to_depth(b, x, blocksize, mode)
