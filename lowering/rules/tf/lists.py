"""TensorLists, and the TensorArrays of TensorFlow 1, whose "flow" value is the list here."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from lowerline.lowering.builder import Builder, Dim, Expr, Tensor
from lowerline.lowering.builder.lists import (
    RANK,
    SIZES,
    UNSET,
    Packed,
    TensorList,
    merged,
    table_width,
)
from lowerline.lowering.builder.subgraphs import Step, branch, iterate, row
from lowerline.lowering.expr import scalars
from lowerline.lowering.rules.common.arguments import ranked, shaped
from lowerline.lowering.rules.common.composing import Type, as_dtype, as_indices, integer, sizes
from lowerline.lowering.rules.tf.common import rule
from lowerline.support.dtypes import I32, I64
from lowerline.support.errors import ModelError

_Shape = Tensor | Sequence[int] | None
"""Of an item. A scalar or None stands for an unknown rank, and -1 for an unknown size."""


def _list(x: Any) -> TensorList:
    if not isinstance(x, TensorList):
        raise ModelError(f"expected a list of tensors, not {x}")
    return x


def _sizes(b: Builder, shape: _Shape) -> list[Any] | None:
    if isinstance(shape, Tensor):
        return sizes(b, shape) if shape.rank else None
    return None if shape is None else list(shape)


def _complete(b: Builder, items: TensorList, shape: _Shape) -> list[Dim] | None:
    """The shape of every item, if that is known without looking at any."""
    known = items.shapes[0] if len(items.shapes) == 1 else None
    if (given := _sizes(b, shape)) is None:
        return None if known is None or None in known else [size or 0 for size in known]
    found = [n if b.knows(n >= 0) else m for n, m in zip(given, known or [None] * len(given))]
    return None if any(size is None for size in found) else [b.size(size) for size in found]


def _unset(b: Builder, dtype: np.dtype, count: Dim, shape: _Shape) -> TensorList:
    given = _sizes(b, shape)
    shapes = () if given is None else merged([[None if n == -1 else n for n in given]])
    blank = TensorList.unset(b, dtype, b.size(count))
    return TensorList(
        b, dtype, replace(blank.packed, table=blank.table(table_width(shapes))), shapes
    )


def _position(b: Builder, items: TensorList, index: Tensor | Expr) -> Dim:
    at = integer(b, index) if isinstance(index, Tensor) else b.scalar(index)
    b.check(at >= 0, "position {} is out of range for a list of {} items", at, items.length)
    return at


def _resized(b: Builder, items: TensorList, count: Dim) -> TensorList:
    """New places are unset."""
    old, width = items.packed, table_width(items.shapes)
    table, blank = items.table(width), TensorList.unset(b, items.dtype, count).table(width)
    rows = b.compute(
        [count, width], lambda k, j: b.select(k < old.count, table.get([k, j]), blank[k, j])
    )
    return TensorList(b, items.dtype, Packed(old.data, rows, rows.shape[0], old.used), items.shapes)


def _item(b: Builder, items: TensorList, at: Dim, shape: _Shape) -> Tensor:
    """An item that was never set is zeros, if its shape is known."""
    if (complete := _complete(b, items, shape)) is None:
        return items.at(at)
    if not items.shapes:
        items = TensorList(b, items.dtype, items.packed, merged([complete]))
    zeros = b.full(complete, scalars.zero(items.dtype))
    return b.cond(items.is_set(at), lambda: [items.at(at)], lambda: [zeros])[0]


def _scattered(b: Builder, items: TensorList, x: Tensor, indices: Tensor) -> TensorList:
    """The list grows to hold every index."""
    (count,) = shaped(b, indices := as_indices(b, indices), ranked(x, 1)[:1], "the indices")
    needed = b.maximum(b.max(indices).item(), -1) + 1

    def step(k: Expr, items: TensorList) -> Step:
        return Step([items.replaced(_position(b, items, indices[k]), row(b, x, k))])

    start = _resized(b, items, b.size(b.maximum(needed, items.length)))
    return iterate(b, step, [start], count)[0][0]


def _gathered(b: Builder, items: TensorList, indices: Tensor, shape: _Shape) -> Tensor:
    shaped(b, indices, [None], "the indices")
    b.check_range(indices, 0, items.length)
    old, width = items.packed, table_width(items.shapes)
    table = items.table(width)
    rows = b.compute([indices.size, width], lambda k, j: table[indices[k], j])
    picked = TensorList(
        b, items.dtype, Packed(old.data, rows, indices.size, old.used), items.shapes
    )
    return picked.stacked(0, _complete(b, items, shape))


def _written(b: Builder, items: TensorList, index: Tensor, x: Tensor, grows: bool) -> TensorList:
    at = _position(b, items, index)
    if grows:  # a loop of no or one trip, so that a list with room is not copied
        longer = b.size(b.maximum(at + 1, items.length))
        trips = b.cast(at >= items.length, I64)
        (items,), _ = iterate(b, lambda _, old: Step([_resized(b, old, longer)]), [items], trips)
    return items.replaced(at, x)


@rule("TensorListReserve")
def reserve(b: Builder, shape: Tensor, count: Tensor, *, element_dtype: Type) -> TensorList:
    return _unset(b, as_dtype(element_dtype), integer(b, count), shape)


@rule("EmptyTensorList")
def empty(b: Builder, shape: Tensor, most: Tensor, *, element_dtype: Type) -> TensorList:
    return _unset(b, as_dtype(element_dtype), 0, shape)


@rule("TensorListFromTensor")
def from_tensor(b: Builder, x: Tensor, shape: Tensor) -> TensorList:
    return TensorList.unstack(b, x)


@rule("TensorListSplit")
def split(b: Builder, x: Tensor, shape: Tensor, lengths: Tensor) -> TensorList:
    return TensorList.split(b, x, lengths)


@rule("TensorListScatter", "TensorListScatterV2")
def scatter(
    b: Builder, x: Tensor, indices: Tensor, shape: Tensor, count: Tensor | None = None
) -> TensorList:
    length = 0 if count is None else b.maximum(integer(b, count), 0)
    return _scattered(b, _unset(b, x.dtype, length, shape), x, indices)


@rule("TensorListScatterIntoExistingList")
def scatter_into(b: Builder, items: Any, x: Tensor, indices: Tensor) -> TensorList:
    return _scattered(b, _list(items), x, indices)


@rule("TensorListLength")
def length(b: Builder, items: Any) -> Tensor:
    return b.constant(_list(items).length, I32)


@rule("TensorListResize")
def resize(b: Builder, items: Any, count: Tensor) -> TensorList:
    return _resized(b, _list(items), b.size(integer(b, count)))


@rule("TensorListGetItem")
def get_item(
    b: Builder, items: Any, index: Tensor, shape: _Shape, *, element_dtype: Type | None = None
) -> Tensor:
    return _item(b, _list(items), _position(b, items, index), shape)


@rule("TensorListSetItem")
def set_item(
    b: Builder, items: Any, index: Tensor, x: Tensor, *, resize_if_index_out_of_bounds: bool = False
) -> TensorList:
    return _written(b, _list(items), index, x, resize_if_index_out_of_bounds)


@rule("TensorListPushBack")
def push_back(b: Builder, items: Any, x: Tensor) -> TensorList:
    return _list(items).inserted(x)


@rule("TensorListPopBack")
def pop_back(
    b: Builder, items: Any, shape: Tensor, *, element_dtype: Type | None = None
) -> tuple[TensorList, Tensor]:
    last = _item(b, _list(items), -1, shape)
    return items.erased(), last


@rule("TensorListStack")
def stack(
    b: Builder,
    items: Any,
    shape: Tensor,
    *,
    element_dtype: Type | None = None,
    num_elements: int = -1,
) -> Tensor:
    if num_elements != -1:
        count = _list(items).length
        b.same(count, num_elements, "expected a list of {} items, not {}", num_elements, count)
        if items.items is None:
            items = TensorList(
                b, items.dtype, replace(items.packed, count=num_elements), items.shapes
            )
    return _list(items).stacked(0, None if items.items else _complete(b, items, shape))


@rule("TensorListGather")
def gather(
    b: Builder, items: Any, indices: Tensor, shape: Tensor, *, element_dtype: Type | None = None
) -> Tensor:
    return _gathered(b, _list(items), indices, shape)


@rule("TensorListConcatV2")
def concat(
    b: Builder,
    items: Any,
    shape: _Shape = None,
    leading: Tensor | None = None,
    *,
    element_dtype: Type | None = None,
) -> list[Tensor]:
    """An item that was never set is zeros, of the declared shape or of that of all the others."""
    count, table = _list(items).length, items.packed.table

    def unset(combiner: str) -> Expr:
        return b.fold(combiner, [count], lambda k: table[k, RANK] == UNSET)

    def filled() -> list[Tensor]:
        if (complete := _complete(b, items, shape)) is None:
            is_implied = ~unset("min") & (leading is None or leading.size == 0)
            b.check(is_implied, "an item of unknown shape has not been set")
        _, rows, *rest = ranked(stack := items.stacked(0, complete), 2, "the stack of the items")
        return [b.reshape(stack, [count * rows, *rest]), b.full([count], rows, I64)]

    def joined() -> list[Tensor]:
        return [items.concatenated(), b.compute([count], lambda k: table[k, SIZES])]

    return branch(b, items.items is None and unset("max"), filled, joined)


@rule("TensorArrayV3")
def array(
    b: Builder,
    count: Tensor,
    *,
    dtype: Type,
    element_shape: _Shape = None,
    dynamic_size: bool = False,
    **_: Any,
) -> tuple[Tensor, TensorList]:
    """The handle only tells whether the array may grow."""
    return b.constant(bool(dynamic_size)), _unset(
        b, as_dtype(dtype), integer(b, count), element_shape
    )


@rule("TensorArrayWriteV3")
def array_write(b: Builder, grows: Tensor, index: Tensor, x: Tensor, items: Any) -> TensorList:
    return _written(b, _list(items), index, x, not b.knows(~grows.item()))


@rule("TensorArrayReadV3")
def array_read(
    b: Builder, handle: Tensor, index: Tensor, items: Any, *, dtype: Type | None = None
) -> Tensor:
    return get_item(b, items, index, None)


@rule("TensorArrayScatterV3")
def array_scatter(b: Builder, handle: Tensor, indices: Tensor, x: Tensor, items: Any) -> TensorList:
    return _scattered(b, _list(items), x, indices)


@rule("TensorArrayGatherV3")
def array_gather(
    b: Builder,
    handle: Tensor,
    indices: Tensor,
    items: Any,
    *,
    dtype: Type | None = None,
    element_shape: _Shape = None,
) -> Tensor:
    return _gathered(b, _list(items), indices, element_shape)


@rule("TensorArrayConcatV3")
def array_concat(b: Builder, handle: Tensor, items: Any, **_: Any) -> list[Tensor]:
    return concat(b, items)


@rule("TensorArraySizeV3")
def array_size(b: Builder, handle: Tensor, items: Any) -> Tensor:
    return length(b, items)
