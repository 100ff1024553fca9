"""Rules for the ops that rearrange tensors, and for those of `linalg` that are not structured."""

from collections.abc import Sequence
from typing import Any

from xdsl.dialects import arith, tensor
from xdsl.dialects.builtin import i64
from xdsl.ir import Operation

from lowerline.dialects import ll
from lowerline.lowering.builder import Dim, Expr, Tensor
from lowerline.lowering.expr.nodes import TRUE
from lowerline.lowering.upstream.site import Rules, Site, element_of
from lowerline.support.dtypes import I64
from lowerline.support.errors import ModelError
from lowerline.support.ports import format_shape
from lowerline.support.types import dtype_of, shape_of

RULES = rule = Rules()
WINDOW = "static_offsets", "static_sizes", "static_strides"


def kept_axes(sizes: Sequence[Dim], shape: Sequence[int | None]) -> list[int]:
    """Which of a slice's sizes are those of a type, which may leave out some that are 1."""
    kept: list[int] = []
    for axis, size in enumerate(sizes):
        is_unit = isinstance(size, int) and size == 1
        is_spare = len(sizes) - axis > len(shape) - len(kept)
        if len(kept) < len(shape) and not (is_unit and is_spare and shape[len(kept)] != 1):
            kept.append(axis)
        elif not is_unit:
            break
    else:
        return kept
    raise ModelError(f"a slice of {format_shape(sizes)} is no {format_shape(shape)}")


def window(b: Site, op: Any, whole: Sequence[Dim], part: Any) -> tuple[list[Any], ...]:
    """The offsets, sizes and strides of a slicing op, and the axes that its `part` keeps."""
    dynamic = [*op.offsets, *op.sizes, *op.strides]
    offsets, sizes, strides = b.mixed(op, dynamic, *WINDOW)
    sizes = [*map(b.size, sizes)]
    for first, size, stride, room in zip(offsets, sizes, strides, whole, strict=True):
        last = first + (size - 1) * stride
        fits = (size == 0) | ((first >= 0) & (first < room) & (last >= 0) & (last < room))
        message = "{} elements from {} on, in steps of {}, do not fit an axis of size {}"
        b.check(fits, message, size, first, stride, room)
    static = [size if size >= 0 else None for size in op.static_sizes.get_values()]
    return offsets, sizes, strides, kept_axes(static, shape_of(part.type))  # pyright: ignore


def sliced(indices: Sequence[Expr], offsets: Any, strides: Any, kept: Sequence[int]) -> list[Any]:
    """Where an element of a slice is in the whole."""
    at = dict(zip(kept, indices))
    return [
        first + at.get(k, 0) * stride for k, (first, stride) in enumerate(zip(offsets, strides))
    ]


def groups_of(op: Any) -> list[list[int]]:
    return [[axis.value.data for axis in group] for group in op.reassociation]


def reshaped(b: Site, op: Any, shape: Sequence[Dim]) -> list[Dim]:
    """The shape that a `collapse_shape`, an `expand_shape` or a `reshape` gives."""
    if op.name.endswith("collapse_shape"):
        return [b.product(shape[axis] for axis in group) for group in groups_of(op)]
    declared = shape_of(op.result_types[0])
    if op.name.endswith("reshape"):
        given = b[op.operands[1]]
        return [given[k].cast(I64) if n is None else n for k, n in enumerate(declared)]
    sizes = (
        list(declared)
        if None not in declared
        else b.mixed(op, op.operands[1:], "static_output_shape")[0]
    )
    for size, group in zip(shape, groups_of(op)):
        parts: Any = [sizes[axis] for axis in group]
        b.check(size == b.product(parts), "a size of {} cannot be split into {}", size, parts)
        # One open size follows from the others, which lets later passes see through the op.
        if len(open := [k for k in group if not isinstance(sizes[k], int)]) == 1:
            if known := b.product(sizes[k] for k in group if k not in open):  # pyright: ignore
                sizes[open[0]] = size // known
    return sizes  # pyright: ignore[reportReturnType]


@rule("tensor.collapse_shape expand_shape reshape")
def _reshape(b: Site, op: Any) -> Sequence[Any] | None:
    if op.name == "tensor.reshape" and element_of(op.shape) == i64:
        if isinstance(op.shape.owner, tensor.FromElementsOp | ll.ConstantOp | arith.ConstantOp):
            return None
    x = b[op.operands[0]]
    return [b.reshape(x, reshaped(b, op, x.shape))]


@rule("tensor.extract_slice")
def _extract_slice(b: Site, op: tensor.ExtractSliceOp) -> Sequence[Any]:
    x = b[op.source]
    offsets, sizes, strides, kept = window(b, op, x.shape, op.result)
    return [b.compute([sizes[k] for k in kept], lambda *i: x[sliced(i, offsets, strides, kept)])]


@rule("tensor.insert_slice")
def _insert_slice(b: Site, op: tensor.InsertSliceOp) -> Sequence[Any] | None:
    is_dense = set(op.static_strides.get_values()) <= {1}
    if is_dense and len(shape_of(op.source.type)) == len(shape_of(op.dest.type)):
        return None
    x, target = b[op.source], b[op.dest]
    offsets, sizes, strides, _ = window(b, op, target.shape, op.source)
    piece = b.reshape(x, sizes)
    if is_dense:
        return [b.insert(target, piece, offsets)]

    def element(*indices: Expr) -> Expr:
        place, inside = [], TRUE
        for index, first, size, stride in zip(indices, offsets, sizes, strides):
            place.append(k := (index - first) // stride)
            inside = inside & (first + k * stride == index) & (k >= 0) & (k < size)
        return b.select(inside, piece.load(place, inside), target[indices])

    return [b.compute(target.shape, element)]


@rule("tensor.insert")
def _insert(b: Site, op: tensor.InsertOp) -> Sequence[Any]:
    target = b[op.dest]
    piece = b.full([1] * target.rank, b[op.scalar])
    return [b.update(target, piece, [b[x] for x in op.indices])]


@rule("tensor.concat")
def _concat(b: Site, op: Any) -> Sequence[Any]:
    return [b.concat([b[x] for x in op.operands], op.dim.value.data)]


@rule("tensor.rank")
@rule("memref.rank")
def _rank(b: Site, op: Operation) -> Sequence[Any]:
    return [len(shape_of(op.operand_types[0]))]


@rule("tensor.dim")
@rule("memref.dim")
def _dim(b: Site, op: Any) -> Sequence[Any] | None:
    """Of an axis that is no constant."""
    if isinstance(op.index.owner, arith.ConstantOp):
        return None
    axis, shape = b[op.index], b.shape_of(op.source)
    b.check((axis >= 0) & (axis < len(shape)), "there is no axis {}", axis)
    return [sum(b.select(axis == k, size, 0) for k, size in enumerate(shape))]


@rule("tensor.bitcast")
def _bitcast(b: Site, op: Operation) -> Sequence[Any]:
    return [b[op.operands[0]].bitcast(dtype_of(op.result_types[0]))]


def _coordinates(b: Site, indices: Tensor, axes: Sequence[int], shape: Sequence[Dim]) -> Any:
    """For a gather or a scatter: from a place among the coordinates, to an index for each axis."""
    for k, axis in enumerate(axes):
        b.check_range(b.slice(indices, -1, k, 1), 0, shape[axis])
    return lambda at: {axis: indices[*at, k].cast(I64) for k, axis in enumerate(axes)}


@rule("tensor.gather")
def _gather(b: Site, op: Any) -> Sequence[Any]:
    (x, indices), axes = (b[v] for v in op.operands), op.gather_dims.get_values()
    coordinates, outer = _coordinates(b, indices, axes, x.shape), indices.rank - 1
    keeps_units = len(shape_of(op.result_types[0])) == outer + x.rank
    inner = [k for k in range(x.rank) if keeps_units or k not in axes]

    def element(*i: Expr) -> Expr:
        at = dict(zip(inner, i[outer:])) | coordinates(i[:outer])
        return x[[at[k] for k in range(x.rank)]]

    sizes = [1 if k in axes else x.shape[k] for k in inner]
    return [b.compute([*indices.shape[:-1], *sizes], element)]


@rule("tensor.scatter")
def _scatter(b: Site, op: Any) -> Sequence[Any]:
    (x, target, indices), axes = (b[v] for v in op.operands), op.scatter_dims.get_values()
    coordinates = _coordinates(b, indices, axes, target.shape)
    order = [*axes, *(k for k in range(target.rank) if k not in axes)]
    moved = b.transpose(target, order)
    outer, inner = moved.shape[: len(axes)], b.product(moved.shape[len(axes) :])
    rows = b.compute(indices.shape[:-1], lambda *i: b.linearize(coordinates(i).values(), outer))
    flat = b.scatter(b.view(moved, [b.product(outer), inner]), b.view(rows, [rows.size]), x)
    return [b.transpose(b.view(flat, moved.shape), [*map(order.index, range(target.rank))])]


@rule("linalg.softmax")
def _softmax(b: Site, op: Any) -> Sequence[Any]:
    x, axis = b[op.operands[0]], op.dimension.value.data
    e = (x - b.max(x, axis, keepdims=True)).exp()
    return [e / b.sum(e, axis, keepdims=True)]


def _tiles(b: Site, op: Any) -> dict[int, Dim]:
    (sizes,) = b.mixed(op, op.inner_tiles, "static_inner_tiles")
    for size in sizes:
        b.check(size > 0, "a tile cannot have the size {}", size)
    return dict(zip(op.inner_dims_pos.get_values(), sizes))


@rule("linalg.pack")
@rule("tensor.pack")
def _pack(b: Site, op: Any) -> Sequence[Any]:
    x, tiles = b[op.source], _tiles(b, op)

    def element(*i: Expr) -> Expr:
        outer, inner = dict(zip(op.outer_order(x.rank), i)), dict(zip(tiles, i[x.rank :]))
        place = [outer[k] * tiles.get(k, 1) + inner.get(k, 0) for k in range(x.rank)]
        return x.get(place, b[op.padding_value] if op.padding_value else None)

    return [b.compute(b[op.dest].shape, element)]


@rule("linalg.unpack")
@rule("tensor.unpack")
def _unpack(b: Site, op: Any) -> Sequence[Any]:
    x, tiles = b[op.source], _tiles(b, op)

    def element(*i: Expr) -> Expr:
        outer = [i[k] // tiles.get(k, 1) for k in op.outer_order(len(i))]
        return x[*outer, *(i[k] % size for k, size in tiles.items())]

    return [b.compute(b[op.dest].shape, element)]
