"""Ops that rearrange a tensor without looking at its elements."""

from collections.abc import Sequence

from lowerline.lowering.builder import Builder, Dim, Expr, Tensor
from lowerline.lowering.builder.containers import Value
from lowerline.lowering.rules.common.arguments import shaped
from lowerline.lowering.rules.common.composing import (
    AXES,
    RANK,
    as_indices,
    axis_of,
    output_count,
    reshape,
    sizes,
    transpose,
)
from lowerline.lowering.rules.tf.common import rule
from lowerline.support.dtypes import I64


@rule("Identity", "Snapshot", "StopGradient", "DeepCopy", "GuaranteeConst")
def identity(b: Builder, x: Value) -> Value:
    """Lists pass through too."""
    return x


@rule("PreventGradient")
def prevent_gradient(b: Builder, x: Value, *, message: str = "") -> Value:
    return x


@rule("IdentityN")
def identity_n(b: Builder, *inputs: Value) -> Sequence[Value]:
    return inputs


@rule("PlaceholderWithDefault", "EnsureShape")
def ensure_shape(b: Builder, x: Value, *, shape: Sequence[int] | None = None) -> Value:
    if shape is not None and isinstance(x, Tensor):
        message, wanted = "expected a shape of {}, not {}", [n if n >= 0 else "?" for n in shape]
        b.check(len(shape) == x.rank, message, wanted, x.shape)
        for size, declared in zip(x.shape, shape):
            b.check(declared < 0 or size == declared, message, wanted, x.shape)
    return x


@rule("Reshape", specializes=RANK)
def reshape_(b: Builder, x: Tensor, shape: Tensor) -> Tensor:
    """Beside a size of 0, a -1 stands for what it would if every 0 were 1."""
    given = [b.literal(size) for size in sizes(b, shape)]
    if all(b.knows(size != -1) for size in given):
        return reshape(b, x, given)
    known = b.literal(b.product(b.select(size == -1, 1, size) for size in given))
    if b.knows(known != 0):
        return reshape(b, x, given)
    old, new = (b.product(b.maximum(size, 1) for size in each) for each in (x.shape, given))
    rest = old // b.literal(new)
    if not b.knows(rest * known == x.size):
        # As a choice at run time, the size would be lost to the algebra of later ops.
        usual = not known.is_data and b.assume(known != 0, "a reshaped tensor is not empty")
        rest = -1 if usual else b.select(known == 0, rest, -1)
    return reshape(b, x, [b.select(size == -1, rest, size) for size in given])


@rule("ExpandDims", specializes=AXES)
def expand_dims(b: Builder, x: Tensor, axis: Tensor) -> Tensor:
    return b.Unsqueeze(x, [axis_of(b, axis)])


@rule("Squeeze", specializes="which sizes are 1, if no axes are given")
def squeeze(b: Builder, x: Tensor, *, squeeze_dims: Sequence[int] = ()) -> Tensor:
    return b.Squeeze(x, sorted(set(b.axes(x, squeeze_dims))) or None)


@rule("Transpose", specializes=AXES)
def transpose_(b: Builder, x: Tensor, order: Tensor) -> Tensor:
    return transpose(b, x, b.axes(x, b.ints(order)))


@rule("ConjugateTranspose", specializes=AXES)
def conjugate_transpose(b: Builder, x: Tensor, order: Tensor) -> Tensor:
    return b.conjugate(transpose_(b, x, order))


@rule("InvertPermutation")
def invert_permutation(b: Builder, x: Tensor) -> Tensor:
    (count,) = shaped(b, x, [None], "a permutation")
    inverse = b.scatter(b.full([count], -1), as_indices(b, x), b.compute([count], lambda i: i))
    b.check(b.min(inverse >= 0).item(), "the input is not a permutation")
    return inverse.cast(x.dtype)


@rule("BroadcastTo", specializes=RANK)
def broadcast_to(b: Builder, x: Tensor, shape: Tensor) -> Tensor:
    """Unlike ONNX's Expand, it never stretches a size of 1 in `shape`."""
    wanted = sizes(b, shape)
    result = b.Expand(x, b.constant(wanted, I64))
    b.check(result.rank == len(wanted), "cannot broadcast {} to {}", x.shape, wanted)
    for pair in zip(result.shape, wanted):
        b.same(*pair, "cannot broadcast {} to {}", x.shape, wanted)
    return result


@rule("BroadcastArgs", specializes=RANK)
def broadcast_args(b: Builder, first: Tensor, second: Tensor) -> Tensor:
    shapes = ([b.size(size) for size in sizes(b, x)] for x in (first, second))
    return b.constant(list(b.broadcast_shapes(*shapes)), first.dtype)


@rule("Tile")
def tile(b: Builder, x: Tensor, multiples: Tensor) -> Tensor:
    b.same(multiples.size, x.rank, "expected {} multiples, not {}", x.rank, multiples.size)
    return b.Tile(x, b.constant(sizes(b, multiples), I64))


@rule("ConcatV2", specializes=AXES)
def concat_v2(b: Builder, *inputs: Tensor) -> Tensor:
    b.check(len(inputs) > 1, "there is nothing to concatenate")
    *pieces, axis = inputs
    return b.Concat(*pieces, axis=axis_of(b, axis))


@rule("Concat", specializes=AXES)
def concat(b: Builder, axis: Tensor, *pieces: Tensor) -> Tensor:
    return concat_v2(b, *pieces, axis)


@rule("Pack")
def pack(b: Builder, *pieces: Tensor, axis: int = 0) -> Tensor:
    return b.Concat(*(b.Unsqueeze(x, [axis]) for x in pieces), axis=axis)


def _split(b: Builder, x: Tensor, axis: int, lengths: Sequence[Dim]) -> list[Tensor]:
    pieces = b.op("Split", x, list(lengths), outputs=len(lengths), axis=axis)
    return pieces if len(lengths) != 1 else [pieces]


@rule("Unpack")
def unpack(b: Builder, x: Tensor, *, num: int | None = None, axis: int = 0) -> list[Tensor]:
    count, size = output_count(b, num), x.shape[x.axis(axis)]
    b.same(size, count, "cannot unpack a size of {} into {} tensors", size, count)
    return [b.Gather(x, position, axis=axis) for position in range(count)]


@rule("Split", specializes=AXES)
def split(b: Builder, axis: Tensor, x: Tensor, *, num_split: int | None = None) -> list[Tensor]:
    along, count = x.axis(axis_of(b, axis)), output_count(b, num_split)
    size = x.shape[along]
    b.check(size % count == 0, "cannot split a size of {} into {} equal parts", size, count)
    return _split(b, x, along, [size // count] * count)


@rule("SplitV", specializes=AXES)
def split_v(
    b: Builder, x: Tensor, lengths: Tensor, axis: Tensor, *, num_split: int | None = None
) -> list[Tensor]:
    along, count = x.axis(axis_of(b, axis)), output_count(b, num_split)
    b.same(lengths.size, count, "expected {} sizes, not {}", count, lengths.size)
    given = sizes(b, lengths)
    b.check(sum(b.cast(n == -1, I64) for n in given) <= 1, "only one size can be -1")
    rest = x.shape[along] - 1 - sum(given)
    return _split(b, x, along, [b.select(n == -1, rest, n) for n in given])


def _reversed(b: Builder, x: Tensor, axes: Sequence[int]) -> Tensor:
    count = len(axes)
    return b.Slice(x, [-1] * count, [-(1 << 63)] * count, list(axes), [-1] * count) if axes else x


@rule("ReverseV2", specializes=AXES)
def reverse_v2(b: Builder, x: Tensor, axis: Tensor) -> Tensor:
    return _reversed(b, x, b.ints(axis))


@rule("Reverse", specializes=AXES)
def reverse(b: Builder, x: Tensor, flags: Tensor) -> Tensor:
    b.same(flags.size, x.rank, "expected {} flags, not {}", x.rank, flags.size)
    return _reversed(b, x, [axis for axis, flag in enumerate(b.ints(flags)) if flag])


@rule("ReverseSequence")
def reverse_sequence(
    b: Builder, x: Tensor, lengths: Tensor, *, seq_dim: int, batch_dim: int = 0
) -> Tensor:
    front = b.axes(x, [batch_dim, seq_dim])
    order = front + [axis for axis in range(x.rank) if axis not in front]
    y = b.ReverseSequence(transpose(b, x, order), as_indices(b, lengths), batch_axis=0, time_axis=1)
    return transpose(b, y, [order.index(axis) for axis in range(x.rank)])


@rule("Roll", specializes=AXES)
def roll(b: Builder, x: Tensor, shift: Tensor, axis: Tensor) -> Tensor:
    b.same(shift.size, axis.size, "there are {} shifts for {} axes", shift.size, axis.size)
    totals: list[Dim] = [0] * x.rank
    for along, amount in zip(b.axes(x, b.ints(axis)), sizes(b, shift)):
        totals[along] += b.literal(amount) % x.shape[along]

    def element(*i: Expr) -> Expr:
        return x[[k if by == 0 else (k - by) % n for k, by, n in zip(i, totals, x.shape)]]

    return b.compute(x.shape, element)
