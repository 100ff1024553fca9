"""Ops that make or rearrange a tensor without looking at its elements."""

from collections.abc import Callable, Sequence

from xdsl.dialects.builtin import i64
from xdsl.ir import Attribute

from lowerline.lowering.builder import Builder, Dim, Tensor
from lowerline.lowering.rules.common.arguments import bounded, ranked, shaped
from lowerline.lowering.rules.common.composing import output_count, tf
from lowerline.lowering.rules.common.interpolation import to_index
from lowerline.lowering.rules.common.padding import extended, padded, to_depth, to_space
from lowerline.lowering.rules.ov.common import choice, one_of, rule
from lowerline.support import dtypes
from lowerline.support.dtypes import F32, I64
from lowerline.support.types import dtype_of

_LENGTH, _AXES = "the length of the shape", "the axes"


@rule("ShapeOf")
def shape_of(b: Builder, x: Tensor, *, output_type: Attribute = i64) -> Tensor:
    return b.Shape(x).cast(dtype_of(output_type))


@rule("Range")
def range_(
    b: Builder, start: Tensor, stop: Tensor, step: Tensor, *, output_type: Attribute | None = None
) -> Tensor:
    dtype = start.dtype if output_type is None else dtype_of(output_type)
    wide = I64 if dtypes.is_integer(dtype) else dtypes.widened(dtype)
    bounds = [x.cast(wide) for x in (start, stop, step)]
    # OpenVINO counts the steps in float64 if it can fold the op, and else in float32.
    if wide != F32 or all(x.array is not None for x in bounds):
        return b.Range(*bounds).cast(dtype)
    first, last, delta = (x.item() for x in bounds)
    b.check(delta != 0, "the step cannot be 0")
    count = b.maximum(to_index(b, ((last - first) / delta).ceil()), 0)
    return b.compute([count], lambda i: first + i.cast(F32) * delta, dtype)


@rule("Eye", specializes=_LENGTH)
def eye(
    b: Builder,
    rows: Tensor,
    columns: Tensor,
    diagonal: Tensor,
    batch: Tensor | None = None,
    *,
    output_type: Attribute,
) -> Tensor:
    shape, shift = [*(b.dims(batch) or ()), rows.item(), columns.item()], diagonal.cast(I64).item()
    return b.compute(shape, lambda *i: i[-1] - i[-2] == shift, dtype_of(output_type))


@rule("RandomUniform", specializes=_LENGTH, random=True)
def random_uniform(
    b: Builder,
    shape: Tensor,
    low: Tensor,
    high: Tensor,
    *,
    output_type: Attribute,
    global_seed: int = 0,
    op_seed: int = 0,
    alignment: str = "tensorflow",
) -> Tensor:
    """The distribution is OpenVINO's; the numbers are those of our own generator."""
    dtype = dtype_of(output_type)
    real = dtypes.widened(dtype) if dtypes.is_float(dtype) else dtypes.F64
    unit = tf(b, "RandomUniform", shape, dtype=real, seed=global_seed, seed2=op_seed)
    start, stop = (b.cast(x.item(), real) for x in (low, high))
    b.check(start <= stop, "the range ends before it starts")
    y = unit * (stop - start) + start
    return (y if dtypes.is_float(dtype) else y.floor()).cast(dtype)


def _free_size(b: Builder, x: Tensor, sizes: Sequence[Dim], special_zero: bool) -> Dim | None:
    """What -1 stands for once the copied sizes cancel, which also tells it for an empty batch."""
    copied = [
        k
        for k, (size, old) in enumerate(zip(sizes, x.shape))
        if b.knows(size == old) or (special_zero and b.knows(size == 0))
    ]
    others = [size for k, size in enumerate(sizes) if k not in copied and not b.knows(size == -1)]
    if len(copied) + len(others) != len(sizes) - 1 or not all(b.knows(n > 0) for n in others):
        return None
    total = b.product([size for k, size in enumerate(x.shape) if k not in copied])
    known = b.product(others)
    b.check(total % known == 0, "cannot reshape {} ({} elements) to {}", x.shape, x.size, sizes)
    return total // known


@rule("Reshape", specializes=_LENGTH)
def reshape(b: Builder, x: Tensor, shape: Tensor, *, special_zero: bool = False) -> Tensor:
    if not b.knows(x.size > 0):
        sizes = b.dims(shape)
        if (free := _free_size(b, x, sizes, special_zero)) is not None:
            kept = [
                x.shape[k] if special_zero and b.knows(n == 0) else n for k, n in enumerate(sizes)
            ]
            return b.Reshape(x, [free if b.knows(n == -1) else n for n in kept], allowzero=1)
    return b.Reshape(x, shape, allowzero=int(not special_zero))


@rule("Squeeze", specializes=f"{_AXES}, and which of them have a size of 1")
def squeeze(
    b: Builder, x: Tensor, axes: Tensor | None = None, *, allow_axis_skip: bool = False
) -> Tensor:
    """An axis whose size is not 1 stays. An unknown size must be 1, unless it may be skipped."""
    if not (given := b.ints(axes)) or (x.rank == 0 and set(given) <= {0, -1}):
        return b.Squeeze(x)
    sizes = {axis: x.shape[axis] for axis in b.axes(x, given)}
    dropped = [
        axis
        for axis, size in sizes.items()
        if (b.value(size == 1) if allow_axis_skip or isinstance(size, int) else True)
    ]
    return b.Squeeze(x, dropped) if dropped else x


@rule("Unsqueeze", specializes=_AXES)
def unsqueeze(b: Builder, x: Tensor, axes: Tensor) -> Tensor:
    return b.Unsqueeze(x, sorted(set(b.ints(axes))))


@rule("Transpose", specializes=_AXES)
def transpose(b: Builder, x: Tensor, order: Tensor) -> Tensor:
    return b.Transpose(x, perm=b.ints(order) or None)


@rule("Broadcast", specializes=f"{_LENGTH}, and {_AXES}")
def broadcast(
    b: Builder, x: Tensor, shape: Tensor, axes: Tensor | None = None, *, mode: str = "numpy"
) -> Tensor:
    mode = one_of("mode", mode, "numpy", "bidirectional", "explicit", "none")
    if mode == "bidirectional":
        return b.Expand(x, shape)
    sizes = [b.size(size) for size in b.dims(shape)]
    if mode != "numpy":
        given = b.ints(axes) or []
        rises = given == [axis for axis in range(len(sizes)) if axis in given]
        b.check(rises and len(given) == x.rank, "the axes do not place {} in {}", x.shape, sizes)
        placed = dict(zip(given, x.shape))
        x = b.reshape(x, [placed.get(axis, 1) for axis in range(len(sizes))])
    return b.broadcast_to(x, sizes)


@rule("Tile", specializes="the number of repeats")
def tile(b: Builder, x: Tensor, repeats: Tensor) -> Tensor:
    counts = [b.maximum(count, 0) for count in b.dims(repeats)]
    x = b.reshape(x, [*[1] * (len(counts) - x.rank), *x.shape])
    return b.Tile(x, [*[1] * (x.rank - len(counts)), *counts])


@rule("Concat")
def concat(b: Builder, *pieces: Tensor, axis: int = 1) -> Tensor:
    return b.Concat(*pieces, axis=axis)


@rule("Split", specializes="the axis")
def split(b: Builder, x: Tensor, axis: Tensor, *, num_splits: int) -> list[Tensor]:
    return tf(b, "Split", axis, x, outputs=output_count(b, num_splits))


@rule("VariadicSplit", specializes="the axis")
def variadic_split(b: Builder, x: Tensor, axis: Tensor, lengths: Tensor) -> list[Tensor]:
    return tf(b, "SplitV", x, lengths, axis, outputs=len(b.node.outputs))


@rule("Pad")
def pad(
    b: Builder,
    x: Tensor,
    before: Tensor,
    after: Tensor,
    value: Tensor | None = None,
    *,
    pad_mode: str = "constant",
) -> Tensor:
    mode = one_of("pad_mode", pad_mode, "constant", "edge", "reflect", "symmetric")
    starts, ends = (_per_axis(b, x, amounts, "the pads") for amounts in (before, after))
    if mode == "constant":
        return padded(b, x, starts, ends, value)
    # What is added comes from the whole input, even from what the other end crops.
    more_before, more_after = ([b.size(b.maximum(n, 0)) for n in side] for side in (starts, ends))
    if mode == "symmetric":
        x = extended(b, x, more_before, more_after, mode)
    else:
        x = b.Pad(x, [*more_before, *more_after], mode=mode)
    return padded(b, x, [b.minimum(n, 0) for n in starts], [b.minimum(n, 0) for n in ends])


def _per_axis(b: Builder, x: Tensor, values: Tensor, name: str) -> list[Dim]:
    shaped(b, values, [x.rank], name)
    return b.dims(values)


def _batching(name: str) -> None:
    @rule(name, specializes="the block")
    def batching(b: Builder, x: Tensor, block: Tensor, before: Tensor, after: Tensor) -> Tensor:
        ranked(x, 1)
        steps, starts, ends = (_per_axis(b, x, z, "each list") for z in (block, before, after))
        whole = (steps[0] == 1) & (starts[0] == 0) & (ends[0] == 0)
        b.check(whole, "along the batch, the block must be 1 and the margins 0")
        margins = b.constant([*map(list, zip(starts, ends))], I64)
        return tf(b, f"{name}ND", x, steps[1:], b.slice(margins, 0, 1, x.rank - 1))


_batching("SpaceToBatch")
_batching("BatchToSpace")


def _blocking(name: str, move: Callable[[Builder, Tensor, int, str], Tensor]) -> None:
    @rule(name)
    def blocking(b: Builder, x: Tensor, *, mode: str, block_size: int = 1) -> Tensor:
        order = choice("mode", mode, {"blocks_first": "DCR", "depth_first": "CRD"})
        return move(b, x, block_size, order)


_blocking("DepthToSpace", to_space)
_blocking("SpaceToDepth", to_depth)


@rule("ShuffleChannels")
def shuffle_channels(b: Builder, x: Tensor, *, axis: int = 1, group: int = 1) -> Tensor:
    axis, group = x.axis(axis), bounded("group", group)
    parts = b.reshape(x, [*x.shape[:axis], group, x.shape[axis] // group, *x.shape[axis + 1 :]])
    return b.reshape(b.move_axis(parts, axis, axis + 1), x.shape)


@rule("Roll", specializes=_AXES)
def roll(b: Builder, x: Tensor, shift: Tensor, axes: Tensor) -> Tensor:
    return tf(b, "Roll", x, b.broadcast_to(shift, axes.shape or shift.shape), axes)


@rule("Reverse", specializes=_AXES)
def reverse(b: Builder, x: Tensor, axes: Tensor, *, mode: str = "index") -> Tensor:
    if one_of("mode", mode, "index", "mask") == "mask":
        return tf(b, "Reverse", x, axes)
    return tf(b, "ReverseV2", x, b.constant(sorted(set(b.ints(axes))), I64))


@rule("ReverseSequence")
def reverse_sequence(
    b: Builder, x: Tensor, lengths: Tensor, *, batch_axis: int = 0, seq_axis: int = 1
) -> Tensor:
    return tf(b, "ReverseSequence", x, lengths.cast(I64), batch_dim=batch_axis, seq_dim=seq_axis)
