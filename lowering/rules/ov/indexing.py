"""Ops that pick or replace elements."""

from collections.abc import Sequence
from typing import Any

from xdsl.dialects.builtin import i64
from xdsl.ir import Attribute

from lowerline.lowering.builder import Builder, Expr, Tensor
from lowerline.lowering.rules.common.arguments import shaped
from lowerline.lowering.rules.common.composing import as_indices, axis_of, integer, sizes, tf
from lowerline.lowering.rules.common.indexing import batch_rank, from_front, gathered
from lowerline.lowering.rules.ov.common import NEWEST, choice, one_of, rule
from lowerline.support import dtypes
from lowerline.support.dtypes import I64
from lowerline.support.errors import ModelError
from lowerline.support.types import dtype_of

_AXIS = "the axis"
_REDUCTIONS = {"none": "none", "sum": "add", "prod": "mul", "min": "min", "max": "max"}


@rule("Gather", specializes=_AXIS)
def gather(b: Builder, x: Tensor, indices: Tensor, axis: Tensor, *, batch_dims: int = 0) -> Tensor:
    """Where ONNX and TensorFlow refuse an index that is out of range, this gives zeros."""
    along = x.axis(axis_of(b, axis))

    def read(place: list[Any]) -> Expr:
        place[along] = from_front(b, place[along], x.shape[along])
        return x.get(place)

    return gathered(b, x, as_indices(b, indices), along, batch_rank(indices, batch_dims), read)


@rule("LegacyGather", specializes="which leading sizes are 1")
def legacy_gather(b: Builder, dictionary: Tensor, indices: Tensor, *, axis: int = 0) -> Tensor:
    """The Gather of IR version 2. Negative indices give zeros too, and floats are truncated.

    Its tensors were padded to a fixed rank with leading 1s, which therefore do not count.
    """

    def trimmed(x: Tensor) -> Tensor:
        while x.rank > 1 and b.value(x.shape[0] == 1):
            x = b.reshape(x, x.shape[1:])
        return x

    rank, dictionary, indices = dictionary.rank, trimmed(dictionary), trimmed(indices)
    along = dictionary.axis(axis)
    if dtypes.is_float(indices.dtype):  # what int64 cannot hold is out of range, as is NaN
        indices = b.select(abs(indices.cast(dtypes.F32)) < 2.0**62, indices, -1)
    y = gathered(b, dictionary, indices.cast(I64), along, 0, dictionary.get)
    return b.reshape(y, [*[1] * (rank - y.rank), *y.shape])


@rule("GatherElements")
def gather_elements(b: Builder, x: Tensor, indices: Tensor, *, axis: int) -> Tensor:
    return b.GatherElements(x, indices, axis=axis)


@rule("GatherND")
def gather_nd(
    b: Builder, x: Tensor, indices: Tensor, *, batch_dims: int = 0, version: int = NEWEST
) -> Tensor:
    y = b.GatherND(x, indices, batch_dims=batch_dims)
    if version < 8 and batch_dims > 1:  # the batch axes were merged
        return b.reshape(y, [b.product(y.shape[:batch_dims]), *y.shape[batch_dims:]])
    return y


@rule("Slice", specializes="the axes, and how many there are")
def slice_(
    b: Builder, x: Tensor, start: Tensor, stop: Tensor, step: Tensor, axes: Tensor | None = None
) -> Tensor:
    return b.Slice(x, start, stop, axes, step)


def _mask(name: str, bits: Sequence[int]) -> int:
    """As TensorFlow has it: a number, with the first flag as its lowest bit."""
    if not set(bits) <= {0, 1}:
        raise ModelError(f"{name} must hold only 0 and 1")
    return int("".join("01"[bit] for bit in reversed(bits)) or "0", 2)


@rule("StridedSlice", specializes="how many axes are listed")
def strided_slice(
    b: Builder,
    x: Tensor,
    begin: Tensor,
    end: Tensor,
    strides: Tensor | None = None,
    *,
    begin_mask: Sequence[int] = (),
    end_mask: Sequence[int] = (),
    new_axis_mask: Sequence[int] = (),
    shrink_axis_mask: Sequence[int] = (),
    ellipsis_mask: Sequence[int] = (),
) -> Tensor:
    lists = {
        "begin_mask": begin_mask,
        "end_mask": end_mask,
        "new_axis_mask": new_axis_mask,
        "shrink_axis_mask": shrink_axis_mask,
        "ellipsis_mask": ellipsis_mask,
    }
    masks = {name: _mask(name, bits) for name, bits in lists.items()}
    strides = b.full(begin.shape, 1, I64) if strides is None else strides
    shaped(b, strides, shaped(b, begin, [None], "begin"), "the strides")
    starts, steps = sizes(b, begin), sizes(b, strides)
    ellipsis, shrunk = masks["ellipsis_mask"], masks["shrink_axis_mask"]
    named = [k for k in range(len(steps)) if not (ellipsis | masks["new_axis_mask"]) >> k & 1]
    for position, k in enumerate(named if len(named) <= x.rank else ()):
        follows_ellipsis = ellipsis & ((1 << k) - 1)
        size = x.shape[position - len(named) if follows_ellipsis else position]
        if shrunk >> k & 1:
            steps[k] = 1
        elif not b.knows(steps[k] > 0):  # unlike in Python, it starts inside the axis
            starts[k] = b.maximum(starts[k], -size)
    return tf(b, "StridedSlice", x, b.constant(starts, I64), end, b.constant(steps, I64), **masks)


@rule("ScatterUpdate", specializes=_AXIS)
def scatter_update(b: Builder, x: Tensor, indices: Tensor, updates: Tensor, axis: Tensor) -> Tensor:
    along = x.axis(axis_of(b, axis))
    shaped(b, updates, [*x.shape[:along], *indices.shape, *x.shape[along + 1 :]], "the updates")
    shape = [*x.shape[:along], indices.size, *x.shape[along + 1 :]]
    rows = b.move_axis(b.reshape(updates, shape), along, 0)
    y = b.ScatterND(b.move_axis(x, along, 0), b.reshape(indices, [indices.size, 1]), rows)
    return b.move_axis(y, 0, along)


@rule("ScatterNDUpdate")
def scatter_nd_update(
    b: Builder, x: Tensor, indices: Tensor, updates: Tensor, *, reduction: str = "none"
) -> Tensor:
    combiner = choice("reduction", reduction, _REDUCTIONS | {"sub": "add"})
    if indices.rank == updates.rank == 1 and b.value(indices.size == x.rank):
        updates = b.reshape(updates, [])  # a single element may come as a vector
    if reduction.lower() == "sub":
        if x.dtype == dtypes.BOOL:  # an exclusive or
            return b.ScatterND(x.cast(I64), indices, updates.cast(I64), reduction="add") % 2 == 1
        updates = -updates
    return b.ScatterND(x, indices, updates, reduction=combiner)


@rule("ScatterElementsUpdate", specializes=_AXIS)
def scatter_elements_update(
    b: Builder,
    x: Tensor,
    indices: Tensor,
    updates: Tensor,
    axis: Tensor,
    *,
    reduction: str = "none",
    use_init_val: bool = True,
) -> Tensor:
    combiner = choice("reduction", reduction, _REDUCTIONS | {"mean": "add"})
    along = axis_of(b, axis)

    def scattered(x: Tensor, updates: Tensor, combiner: str) -> Tensor:
        return b.ScatterElements(x, indices, updates, axis=along, reduction=combiner)

    def filled(like: Tensor, value: int) -> Tensor:
        return b.full(like.shape, value, x.dtype)

    if not use_init_val and combiner != "none":  # start from what changes nothing
        neutral = filled(updates, combiner == "mul") if combiner in ("add", "mul") else updates
        x = scattered(x, neutral, "none")
    y = scattered(x, updates, combiner)
    if reduction.lower() != "mean":
        return y
    counts = b.maximum(scattered(filled(x, int(use_init_val)), filled(updates, 1), "add"), 1)
    return y / counts if dtypes.is_float(x.dtype) else y // counts


@rule("OneHot")
def one_hot(
    b: Builder,
    indices: Tensor,
    depth: Tensor,
    on: Tensor,
    off: Tensor,
    *,
    axis: int = -1,
    negative_indices_mode: str = "ignore_negative",
) -> Tensor:
    mode = one_of("negative_indices_mode", negative_indices_mode, "ignore_negative", "normalize")
    if mode == "normalize":
        classes = integer(b, depth)
        indices = b.map(lambda index: from_front(b, index, classes), as_indices(b, indices))
    return tf(b, "OneHot", indices, depth, on, off, axis=axis)


@rule("NonZero")
def non_zero(b: Builder, x: Tensor, *, output_type: Attribute = i64) -> Tensor:
    """A scalar counts as a vector."""
    return b.NonZero(x if x.rank else b.reshape(x, [1])).cast(dtype_of(output_type))
