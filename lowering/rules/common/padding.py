"""Padding in every mode, and blocks that move between space and depth."""

from collections.abc import Callable, Sequence

from lowerline.lowering.builder import Builder, Dim, Expr, Tensor
from lowerline.lowering.rules.common.arguments import bounded, one_of, ranked
from lowerline.support.dtypes import I64


def confined(b: Builder, mode: str, index: Expr, size: Dim) -> Expr:
    """Where an index outside an axis reads: edge, wrap, reflect, or symmetric (edges repeat)."""
    if mode == "edge":
        return b.clamp(index, 0, size - 1)
    if mode == "wrap":
        return index % size
    last = 2 * size - (2 if mode == "reflect" else 1)
    if b.knows((index >= -last) & (index <= last)):  # the usual case needs no division
        folded = b.maximum(index, -index - (mode == "symmetric"))
    else:
        folded = index % b.maximum(last + (mode == "symmetric"), 1)
    return b.minimum(folded, last - folded)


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


def padded(
    b: Builder, x: Tensor, before: Sequence[Dim], after: Sequence[Dim], value: Tensor | None = None
) -> Tensor:
    """Negative amounts crop."""
    if all(b.knows(amount == 0) for amount in (*before, *after)):
        return x
    return b.Pad(x, b.constant([*before, *after], I64), value)
