"""Ops that rearrange a tensor without looking at its elements."""

from collections.abc import Sequence
from itertools import accumulate

from lowerline.lowering.builder import Builder, Dim, Tensor
from lowerline.lowering.rules.common.arguments import of_length, shape_from
from lowerline.lowering.rules.common.quantization import concatenated
from lowerline.lowering.rules.registry import rule
from lowerline.support import limits
from lowerline.support.dtypes import I64
from lowerline.support.errors import ModelError

_AXES = "the axes"


@rule("Reshape", specializes="the length of the shape")
def reshape(
    b: Builder,
    x: Tensor,
    target: Tensor | None = None,
    *,
    shape: Sequence[int] = (),
    allowzero: int = 0,
) -> Tensor:
    if target is not None and target.rank > 1:
        raise ModelError(f"the shape must be a vector, not of rank {target.rank}")
    given = b.dims(shape if target is None else target)
    limits.RANK.check(len(given), "the shape")
    sizes: list[Dim] = list(given)
    for axis, size in enumerate(given):
        if not allowzero and axis < x.rank and size != x.shape[axis]:
            usual = not b.literal(size).is_data and b.assume(size != 0, "no size is 0")
            sizes[axis] = size if usual else b.select(size == 0, x.shape[axis], size)
    free = [b.literal(size == -1) for size in sizes]
    b.check(sum(b.cast(is_free, I64) for is_free in free) <= 1, "only one size can be -1")
    known = b.product(b.select(is_free, 1, size) for is_free, size in zip(free, sizes))
    for is_free in free:
        fits = (known > 0) & (x.size % b.literal(known) == 0)
        b.check(~is_free | fits, "cannot reshape {} ({} elements) to {}", x.shape, x.size, given)
    rest = x.size // b.literal(known)
    return b.reshape(x, [b.select(is_free, rest, size) for is_free, size in zip(free, sizes)])


@rule("Flatten")
def flatten(b: Builder, x: Tensor, *, axis: int = 1) -> Tensor:
    axis = axis if axis == x.rank else x.axis(axis)
    return b.reshape(x, [b.product(x.shape[:axis]), b.product(x.shape[axis:])])


@rule("Squeeze", specializes=f"{_AXES}; without them, which sizes are 1")
def squeeze(
    b: Builder, x: Tensor, given: Tensor | None = None, *, axes: Sequence[int] | None = None
) -> Tensor:
    axes = b.ints(axes if given is None else given)
    if axes is None:
        return b.reshape(x, [size for size in x.shape if not b.value(size == 1)])
    dropped = b.axes(x, axes)
    for axis in dropped:
        b.check(x.shape[axis] == 1, "cannot squeeze axis {} of {}", axis, x.shape)
    return b.reshape(x, [size for axis, size in enumerate(x.shape) if axis not in dropped])


@rule("Unsqueeze", specializes=_AXES)
def unsqueeze(
    b: Builder, x: Tensor, given: Tensor | None = None, *, axes: Sequence[int] = ()
) -> Tensor:
    axes = b.ints(axes if given is None else given)
    added = {x.axis(axis, len(axes)) for axis in axes}
    if len(added) < len(axes):
        raise ModelError(f"the axes {axes} are not all different")
    sizes = iter(x.shape)
    return b.reshape(x, [1 if axis in added else next(sizes) for axis in range(x.rank + len(axes))])


@rule("Transpose")
def transpose(b: Builder, x: Tensor, *, perm: Sequence[int] | None = None) -> Tensor:
    return b.transpose(x, range(x.rank)[::-1] if perm is None else perm)


@rule("Expand", specializes="the length of the shape")
def expand(b: Builder, x: Tensor, shape: Tensor) -> Tensor:
    return b.broadcast_to(x, b.broadcast_shapes(x.shape, shape_from(b, shape)))


@rule("Concat")
def concat(b: Builder, first: Tensor, *rest: Tensor, axis: int = 1) -> Tensor:
    return concatenated(b, [first, *rest], axis)


@rule("Split")
def split(
    b: Builder,
    x: Tensor,
    given: Tensor | None = None,
    *,
    axis: int = 0,
    split: Sequence[int] | None = None,
    num_outputs: int | None = None,
) -> list[Tensor]:
    count, whole = len(b.node.outputs), x.shape[x.axis(axis)]
    sizes = b.dims(split if given is None else of_length(b, given, count, "split"))
    if (parts := len(sizes or ()) or num_outputs or count) != count:
        raise ModelError(f"cannot split into {parts} parts for {count} outputs")
    if sizes:
        sizes = [b.size(size) for size in sizes]
        *starts, total = accumulate(sizes, lambda a, z: b.scalar(b.literal(a + z)), initial=0)
        b.check(total == whole, "cannot split a size of {} into {}", whole, sizes)
    else:
        each = (whole + count - 1) // count
        starts = [i * each for i in range(count)]
        sizes = [b.clamp(whole - start, 0, each) for start in starts]
    return [b.slice(x, axis, start, size) for start, size in zip(starts, sizes)]
