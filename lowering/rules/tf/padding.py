"""Padding, and the ops that trade space for batch or depth."""

from itertools import chain

from lowerline.lowering.builder import Builder, Dim, Tensor
from lowerline.lowering.rules.common.arguments import one_of, shaped
from lowerline.lowering.rules.common.composing import (
    from_onnx_layout,
    reshape,
    sizes,
    to_onnx_layout,
    transpose,
)
from lowerline.lowering.rules.common.padding import extended, padded
from lowerline.lowering.rules.tf.common import rule
from lowerline.support.dtypes import I64

_BLOCKS = "the number of blocked axes"


def _margins(b: Builder, pairs: Tensor, count: int) -> tuple[list[Dim], list[Dim]]:
    """The amounts before and after each of `count` axes."""
    shaped(b, pairs, [count, 2], "the margins")
    amounts = sizes(b, b.reshape(pairs, [2 * count]))
    for amount in amounts:
        b.check(amount >= 0, "a margin cannot be negative, as {} is", amount)
    return amounts[::2], amounts[1::2]


@rule("Pad", "PadV2")
def pad(b: Builder, x: Tensor, paddings: Tensor, value: Tensor | None = None) -> Tensor:
    return padded(b, x, *_margins(b, paddings, x.rank), value)


@rule("MirrorPad")
def mirror_pad(b: Builder, x: Tensor, paddings: Tensor, *, mode: str) -> Tensor:
    one_of("mode", mode, "REFLECT", "SYMMETRIC")
    before, after = _margins(b, paddings, x.rank)
    for size, widest in zip(x.shape, map(b.maximum, before, after)):
        fits = (widest == 0) | (widest <= size - (mode == "REFLECT"))
        b.check(fits, "cannot mirror {} elements of {}", widest, size)
    if mode == "REFLECT":
        return b.Pad(x, b.constant([*before, *after], I64), mode="reflect")
    return extended(b, x, before, after, "symmetric")


def _block(b: Builder, x: Tensor, block: Tensor) -> list[Dim]:
    steps = sizes(b, block)
    b.check(len(steps) < x.rank, "a block of {} does not fit an input of {}", steps, x.shape)
    for step in steps:
        b.check(step > 0, "a block cannot have a size of {}", step)
    return [b.size(step) for step in steps]


@rule("SpaceToBatchND", specializes=_BLOCKS)
def space_to_batch_nd(b: Builder, x: Tensor, block: Tensor, paddings: Tensor) -> Tensor:
    steps = _block(b, x, block)
    count, rest = len(steps), x.shape[len(steps) + 1 :]
    before, after = ([0, *ends, *[0] * len(rest)] for ends in _margins(b, paddings, count))
    x = padded(b, x, before, after)
    for size, step in zip(x.shape[1:], steps):
        b.check(size % step == 0, "a padded size of {} is no multiple of {}", size, step)
    outer = [size // step for size, step in zip(x.shape[1:], steps)]
    y = reshape(b, x, [x.shape[0], *chain(*zip(outer, steps)), *rest])
    end = 2 * count + 1
    y = transpose(b, y, [*range(2, end, 2), 0, *range(1, end, 2), *range(end, y.rank)])
    return reshape(b, y, [x.shape[0] * b.product(steps), *outer, *rest])


@rule("BatchToSpaceND", specializes=_BLOCKS)
def batch_to_space_nd(b: Builder, x: Tensor, block: Tensor, crops: Tensor) -> Tensor:
    steps = _block(b, x, block)
    count, rest, cells = len(steps), x.shape[len(steps) + 1 :], b.product(steps)
    b.check(x.shape[0] % cells == 0, "a batch of {} is no multiple of {}", x.shape[0], cells)
    batch = x.shape[0] // cells
    y = reshape(b, x, [*steps, batch, *x.shape[1:]])
    pairs = chain(*((count + 1 + axis, axis) for axis in range(count)))
    y = transpose(b, y, [count, *pairs, *range(2 * count + 1, y.rank)])
    y = reshape(b, y, [batch, *(size * step for size, step in zip(x.shape[1:], steps)), *rest])
    before, after = ([0, *ends, *[0] * len(rest)] for ends in _margins(b, crops, count))
    return padded(b, y, [-n for n in before], [-n for n in after])


@rule("SpaceToBatch")
def space_to_batch(b: Builder, x: Tensor, paddings: Tensor, *, block_size: int) -> Tensor:
    return space_to_batch_nd(b, x, b.constant([block_size] * 2), paddings)


@rule("BatchToSpace")
def batch_to_space(b: Builder, x: Tensor, crops: Tensor, *, block_size: int) -> Tensor:
    return batch_to_space_nd(b, x, b.constant([block_size] * 2), crops)


def _with_depth(name: str) -> None:
    @rule(name)
    def rearrange(b: Builder, x: Tensor, *, block_size: int, data_format: str = "NHWC") -> Tensor:
        y = b.op(name, to_onnx_layout(b, x, data_format), blocksize=block_size)
        return from_onnx_layout(b, y, data_format)


_with_depth("DepthToSpace")
_with_depth("SpaceToDepth")
