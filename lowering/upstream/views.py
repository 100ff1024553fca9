"""Rules for the views of memrefs.

The core has two: a box in a memref, and the whole of one in another shape. Any other view is
folded into the ops that use it.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from xdsl.dialects import func, linalg, memref
from xdsl.dialects.builtin import (
    AffineMapAttr,
    ArrayAttr,
    DenseArrayBase,
    MemRefType,
    NoneAttr,
    StridedLayoutAttr,
    i64,
)
from xdsl.dialects.linalg.ops import GenericOp
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.ir.affine import AffineDimExpr, AffineExpr, AffineMap

from lowerline.dialects.affine import evaluate_affine, loop_sizes
from lowerline.dialects.aliases import is_carried
from lowerline.lowering.builder import Dim, Expr, Tensor
from lowerline.lowering.builder.emitter import segments
from lowerline.lowering.expr import integers
from lowerline.lowering.expr.nodes import ZERO, Const, Var, as_dim, as_index, index_for
from lowerline.lowering.upstream.site import (
    Rule,
    Site,
    element_of,
    replace,
    sweep,
    values_of,
)
from lowerline.lowering.upstream.splitting import CONTROL_FLOW, Splitting
from lowerline.lowering.upstream.tensors import WINDOW, reshaped, sliced, window
from lowerline.support.errors import ModelError
from lowerline.support.locations import at_op, op_error
from lowerline.support.types import INDEX, memref_type, shape_of, static_sizes, window_type

_RESHAPES = ("memref.collapse_shape", "memref.expand_shape", "memref.reshape")
_METADATA = "memref.extract_strided_metadata"
_CASTS = ("memref.cast", "memref.memory_space_cast", "memref.assume_alignment")
_VIEWS = (*_RESHAPES, *_CASTS, "memref.subview", "memref.transpose", "memref.reinterpret_cast")


@dataclass(frozen=True)
class _View:
    whole: Tensor
    shape: Sequence[Dim]
    place: Callable[[Sequence[Any]], Sequence[Any]]
    """From the indices of an element to those that it has in the whole."""

    def position(self, indices: Sequence[Any]) -> Expr:
        return integers.linearize(self.place(indices), self.whole.shape)


def _is_view(value: SSAValue) -> bool:
    return getattr(value.owner, "name", "") in _VIEWS


def _is_core(value: SSAValue) -> bool:
    """Whether it is a whole memref, or a box of the same rank whose axes run forwards."""
    if not _is_view(value):
        return True
    op: Any = value.owner
    if op.name == "memref.cast":
        return _is_whole(value)
    return (
        op.name == "memref.subview"
        and len(shape_of(value.type)) == len(shape_of(op.source.type))
        and min(op.static_strides.get_values(), default=1) > 0
        and _is_core(op.source)
    )


def _is_whole(value: SSAValue) -> bool:
    while isinstance(value.owner, memref.CastOp):
        value = value.owner.source
    return not _is_view(value)


def _view(b: Site, value: SSAValue) -> _View:
    if not _is_view(value):
        return _View(b[value], b[value].shape, list)
    op: Any = value.owner
    inner = _view(b, op.operands[0])
    if op.name in _CASTS:
        return inner
    with at_op(op):
        return _derived(b, op, inner)


def _derived(b: Site, op: Any, inner: _View) -> _View:
    if op.name in _RESHAPES:
        shape = [*map(b.size, reshaped(b, op, inner.shape))]
        b.same(
            b.product(shape), b.product(inner.shape), "cannot reshape {} to {}", inner.shape, shape
        )

        def place(indices: Sequence[Any]) -> Sequence[Any]:
            return inner.place(b.delinearize(b.linearize(indices, shape), inner.shape))

        return _View(inner.whole, shape, place)
    if op.name == "memref.transpose":
        order = [axis.position for axis in op.permutation.data.results]
        shape, back = [inner.shape[k] for k in order], [*map(order.index, range(len(order)))]
        return _View(inner.whole, shape, lambda i: inner.place([i[k] for k in back]))
    if op.name == "memref.subview":
        offsets, sizes, strides, kept = window(b, op, inner.shape, op.result)
        shape = [sizes[k] for k in kept]
        return _View(inner.whole, shape, lambda i: inner.place(sliced(i, offsets, strides, kept)))
    (offset,), shape, strides = b.mixed(op, op.operands[1:], *WINDOW)
    flat = b.view(inner.whole, [inner.whole.size])
    return _View(
        flat, [*map(b.size, shape)], lambda i: [offset + sum(k * n for k, n in zip(i, strides))]
    )


def _axes(view: _View) -> list[Expr]:
    return [index_for(Var(size)) for size in view.shape]


def _find(op: Operation) -> Rule | None:
    if op.name in _VIEWS:
        return None
    if op.name == _METADATA:
        return _metadata
    if isinstance(op, func.ReturnOp) or op.dialect_name() == "scf":
        return None if all(map(_is_whole, op.operands)) else _passed_on
    return None if all(map(_is_core, op.operands)) else _USERS.get(op.name, _passed_on)


def _whole(b: Site, op: Operation) -> Sequence[Any] | None:
    """A view of all the elements in their order is the memref in another shape."""
    if _is_core(op.results[0]):
        return None
    view = _view(b, op.results[0])
    if op.name in _RESHAPES:
        is_all = _is_whole(op.operands[0])
    else:
        axes = _axes(view)
        is_all = as_index(b.product(view.shape)) is as_index(view.whole.size)
        is_all = is_all and view.position(axes) is b.linearize(axes, view.shape)
    return [b.view(view.whole, view.shape)] if is_all else None


def _descriptor(b: Site, value: SSAValue) -> Sequence[SSAValue]:
    """The flat memref that it is a view of, and its offset, sizes and strides."""
    view = _view(b, value)
    axes = range(len(view.shape))
    offset = view.position([0] * len(axes))
    strides = [view.position([int(k == axis) for k in axes]) - offset for axis in axes]
    flat = b.shaped(b.view(view.whole, [view.whole.size]), [None])
    return [flat, *map(b.index, (offset, *view.shape, *strides))]


def _descriptor_types(value: SSAValue) -> Sequence[Attribute]:
    if not isinstance(value.type, MemRefType):
        return []
    return [memref_type(element_of(value), [None]), *[INDEX] * (1 + 2 * len(shape_of(value.type)))]


def reinterpreted(descriptor: Sequence[SSAValue], type: Attribute) -> Operation:
    counts = 1, *[len(shape_of(type))] * 2
    lists = (DenseArrayBase.from_list(i64, static_sizes([None] * n)) for n in counts)
    properties = dict(zip(WINDOW, lists)) | segments(1, *counts)
    return memref.ReinterpretCastOp.create(
        operands=descriptor, result_types=[type], properties=properties
    )


def _metadata(b: Site, op: Operation) -> Sequence[Any]:
    return _descriptor(b, op.operands[0])


def _free(b: Site, op: memref.DeallocOp) -> Sequence[Any]:
    return b.create(memref.DeallocOp, [_view(b, op.memref).whole.value]).results


def _passed_on(b: Site, op: Operation) -> None:
    if not isinstance(op, func.ReturnOp):
        raise ModelError("it takes whole memrefs, and not views of a part of one")
    for k, value in enumerate(op.operands):
        if not _is_whole(value):
            type = memref_type(element_of(value), shape_of(value.type))
            op.operands[k] = b.allocate(type, _view(b, value).shape)
            b.create(memref.CopyOp, [value, op.operands[k]])


def _dim(b: Site, op: memref.DimOp) -> Sequence[Any]:
    return [_view(b, op.source).shape[b[op.index]]]


def _access(b: Site, op: memref.LoadOp | memref.StoreOp) -> Sequence[Any]:
    view = _view(b, op.memref)
    place = map(b.index, view.place([b[x] for x in op.indices]))
    stored = [op.value] if isinstance(op, memref.StoreOp) else []
    return b.create(type(op), [*stored, view.whole.value, *place], op.result_types).results


def _copy(b: Site, op: Operation) -> Sequence[Any]:
    return b.generic(op.operands, 1, lambda x, _: [x])


def _box(b: Site, view: _View) -> tuple[SSAValue, list[int | None]] | None:
    """The view as a box, and for each axis of that, the view's own. Those of size 1 have none."""
    axes, offsets, sizes, strides, found = _axes(view), [], [], [], []
    for index in map(as_index, view.place(axes)):
        own = [k for k, axis in enumerate(axes) if axis in index.leaves]
        stride, offset = integers.coefficient(index, axes[own[0]]) if own else (as_index(1), index)
        is_linear = isinstance(stride, Const) and offset.leaves.isdisjoint(axes)
        if not is_linear or stride.low <= 0 or not set(own).isdisjoint(found):
            return None
        found.append(own[0] if own else None)
        offsets.append(as_dim(offset))
        sizes.append(view.shape[own[0]] if own else 1)
        strides.append(stride.low)
    if any(axis is not ZERO and k not in found for k, axis in enumerate(axes)):
        return None
    dynamic, properties = b.window(offsets, sizes, 1)
    properties["static_strides"] = DenseArrayBase.from_list(i64, strides)
    type = window_type(element_of(view.whole.value), sizes)
    return b.result(memref.SubviewOp, [view.whole.value, *dynamic], type, properties), found


def _generic(b: Site, op: GenericOp) -> Sequence[Any] | None:
    """On boxes if it can be, which keeps it a loop nest that runs in vectors."""
    operands, maps = list(op.operands), [x.data for x in op.indexing_maps]
    for k, value in enumerate(op.operands):
        if not _is_core(value):
            if (box := _box(b, _view(b, value))) is None:
                return _as_loops(b, op)
            operands[k], zero = box[0], AffineExpr.constant(0)
            results = (zero if axis is None else maps[k].results[axis] for axis in box[1])
            maps[k] = AffineMap(maps[k].num_dims, 0, tuple(results))
    sized = {x for map in maps for x in map.results if isinstance(x, AffineDimExpr)}
    if len(sized) < len(op.iterator_types):
        return _as_loops(b, op)
    op.operands, op.indexing_maps = operands, ArrayAttr(map(AffineMapAttr, maps))
    return None


def _as_loops(b: Site, op: GenericOp) -> Sequence[Any]:
    is_array = [isinstance(x.type, MemRefType) for x in op.operands]
    shapes = [_view(b, x).shape if each else () for x, each in zip(op.operands, is_array)]

    def body(indices: Sequence[SSAValue], _: object) -> Sequence[SSAValue]:
        places = [
            [b.index(evaluate_affine(x, [b[i] for i in indices])) for x in map.data.results]
            for map in op.indexing_maps
        ]
        for index in [x for x in op.walk() if isinstance(x, linalg.ops.IndexOp)]:
            replace(index, [indices[index.dim.value.data]])
        elements = [
            b.result(memref.LoadOp, [x, *place], element_of(x)) if each else x
            for x, each, place in zip(op.operands, is_array, places)
        ]
        results = b.inline(op.body.block, elements)
        for value, target, place in zip(results, op.outputs, places[len(op.inputs) :]):
            b.create(memref.StoreOp, [value, target, *place])
        return ()

    return b.loops([(0, size, 1) for size in loop_sizes(op, shapes)], (), body)


_USERS: dict[str, Rule] = {
    "memref.dim": _dim,
    "memref.dealloc": _free,
    "memref.load": _access,
    "memref.store": _access,
    "memref.copy": _copy,
    "linalg.fill": _copy,
    "linalg.generic": _generic,
}


def _may_be_row_major(type: MemRefType[Any]) -> bool:
    if not isinstance(type.layout, StridedLayoutAttr):
        return isinstance(type.layout, NoneAttr)
    dense: int | None = 1
    for size, stride in zip(shape_of(type)[::-1], type.layout.get_strides()[::-1]):
        if stride not in (None, dense):
            return False
        dense = None if size is None or dense is None else dense * size
    return type.layout.get_offset() in (None, 0)


def _drop_layouts(function: func.FuncOp) -> None:
    """Whole memrefs are in row-major order here. Only an op that reads strides can tell."""
    reads_strides = any(x.name in ("memref.reinterpret_cast", _METADATA) for x in function.walk())
    for value in values_of(function):
        if isinstance(type := value.type, MemRefType) and _is_whole(value):
            is_given = not _is_view(value) and not is_carried(value)
            if reads_strides and is_given and not _may_be_row_major(type):
                raise op_error(
                    function, f"it reads strides, so a {type} must be in row-major order"
                )
            value._type = memref_type(element_of(value), shape_of(type))


def fold_views(function: func.FuncOp) -> None:
    _drop_layouts(function)
    sweep(function, lambda op: _whole if op.name in _VIEWS else None)
    carriers = {op for op in function.walk() if op.name in CONTROL_FLOW}
    if not all(_is_whole(x) for op in carriers for x in op.operands):
        split = Splitting(_descriptor_types, _descriptor, reinterpreted)
        sweep(function, lambda op: split if op in carriers and split.applies_to(op) else None)
    sweep(function, _find)
    for op in [x for x in function.walk() if x.name in _VIEWS][::-1]:
        if not op.results[0].first_use:
            op.detach()
            op.erase()
