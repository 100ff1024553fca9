"""Sequences and optionals."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from xdsl.ir import Attribute

from lowerline.dialects.signature import port_of
from lowerline.lowering.builder import Builder, Dim, Expr, Tensor
from lowerline.lowering.builder.containers import Maps, Maybe, Value
from lowerline.lowering.builder.kinds import ListKind, TensorKind
from lowerline.lowering.builder.lists import TensorList
from lowerline.lowering.builder.subgraphs import Step, Subgraph, iterate
from lowerline.lowering.rules.common.arguments import shaped
from lowerline.lowering.rules.registry import rule
from lowerline.support import dtypes
from lowerline.support.dtypes import I64
from lowerline.support.errors import ModelError
from lowerline.support.ports import Port

_RANK = "the rank, if the items differ in it"


def _list(x: Value) -> TensorList:
    if not isinstance(x, TensorList):
        raise ModelError("the input must be a sequence of tensors")
    return x


def _position(position: Tensor) -> Dim:
    return position.cast(I64).item()


@rule("SequenceEmpty")
def sequence_empty(b: Builder, *, dtype: int = 1) -> TensorList:
    return TensorList(b, dtypes.from_onnx(dtype), [])


@rule("SequenceConstruct")
def sequence_construct(b: Builder, first: Tensor, *rest: Tensor) -> TensorList:
    return TensorList(b, first.dtype, [first, *rest])


@rule("SequenceLength")
def sequence_length(b: Builder, items: Value) -> Tensor:
    return b.constant(items.handles.size if isinstance(items, Maps) else _list(items).length, I64)


@rule("SequenceAt", specializes=_RANK)
def sequence_at(b: Builder, items: Value, position: Tensor) -> Tensor:
    return _list(items).at(_position(position))


@rule("SequenceInsert")
def sequence_insert(b: Builder, items: Value, x: Tensor, at: Tensor | None = None) -> TensorList:
    return _list(items).inserted(x, None if at is None else _position(at))


@rule("SequenceErase")
def sequence_erase(b: Builder, items: Value, at: Tensor | None = None) -> TensorList:
    return _list(items).erased(-1 if at is None else _position(at))


@rule("SplitToSequence")
def split_to_sequence(
    b: Builder, x: Tensor, split: Tensor | None = None, *, axis: int = 0, keepdims: int = 1
) -> TensorList:
    axis = x.axis(axis)
    if split is None:
        kept = b.view(x, [*x.shape[: axis + 1], 1, *x.shape[axis + 1 :]])
        return TensorList.unstack(b, kept if keepdims else x, axis)
    if split.rank == 0:
        each, whole = b.size(split.item()), x.shape[axis]
        b.check(each > 0, "cannot split into pieces of length {}", each)
        count = (whole + each - 1) // each
        split = b.compute([count], lambda k: b.minimum(whole - k * each, each))
    shaped(b, split, [None], "the lengths")
    return TensorList.split(b, x, split, axis)


@rule("ConcatFromSequence", specializes=_RANK)
def concat_from_sequence(b: Builder, items: Value, *, axis: int, new_axis: int = 0) -> Tensor:
    items = _list(items)
    b.check(items.length > 0, "the sequence is empty")
    return items.stacked(axis) if new_axis else items.concatenated(axis)


@rule("SequenceMap")
def sequence_map(b: Builder, first: Value, *rest: Value, body: Subgraph) -> list[TensorList]:
    count = _list(first).length
    for x in rest:
        if isinstance(x, TensorList):
            b.same(count, x.length, "the sequences have {} and {} items", count, x.length)
    inputs = (first, *rest)

    def step(i: Expr, *lists: TensorList) -> Step:
        results = body(*(x.at(i) if isinstance(x, TensorList) else x for x in inputs))
        return Step([items.inserted(x) for items, x in zip(lists, results)])

    is_empty = any(isinstance(x, TensorList) and not x.shapes for x in inputs)
    try:
        types = _result_types(b, body, inputs)
    except ModelError:
        if not is_empty:
            raise
        types = [_list(first).dtype] * body.output_count  # nothing tells the items' rank
    empty = [TensorList(b, dtype, []) for dtype in types]
    return empty if is_empty else iterate(b, step, empty, count)[0]


def _result_types(b: Builder, body: Subgraph, inputs: Sequence[Value]) -> list[np.dtype]:
    """Build the body for items of any sizes, and throw it away."""

    def item(x: Value, declared: Port) -> Value:
        if not isinstance(x, TensorList):
            return x
        shape = x.shapes[0] if x.shapes else [None] if declared.shape is None else declared.shape
        type = b.type_for(x.dtype, shape)
        return b.wrap(trial.block.insert_arg(type, 0), x.dtype)

    with b.inside(b.new_scope(guarded=True)) as trial:
        types = [x.dtype for x in body(*map(item, inputs, body.inputs))]
    trial.block.drop_all_references()
    return types


@rule("Optional")
def optional(b: Builder, x: Value | None = None, *, type: Attribute | None = None) -> Maybe:
    if x is not None:
        return Maybe(b.literal(True), x)
    port = None if type is None else port_of("type", type)
    if port is None or port.dtype is None:
        raise ModelError("an empty optional needs a type")
    sizes: Any = tuple(port.shape or ())
    kind = ListKind(port.dtype, ()) if "seq" in port.containers else TensorKind(port.dtype, sizes)
    return Maybe(b.literal(False), kind.blank(b))


@rule("OptionalHasElement")
def optional_has_element(b: Builder, x: Value | None = None) -> Tensor:
    return b.constant(x.present if isinstance(x, Maybe) else x is not None)


@rule("OptionalGetElement")
def optional_get_element(b: Builder, x: Value) -> Value:
    return x.get(b) if isinstance(x, Maybe) else x
