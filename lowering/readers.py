"""What each op of the linalg and loops stages means in the builder's terms."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from xdsl.dialects import arith, linalg, memref, scf, tensor
from xdsl.dialects.builtin import (
    FloatAttr,
    IntegerAttr,
)
from xdsl.ir import Operation

from lowerline.dialects import ll
from lowerline.dialects.affine import evaluate_affine, loop_sizes
from lowerline.dialects.scalar import reduction_step
from lowerline.lowering.builder import Dim, Expr, Tensor, scalars
from lowerline.lowering.builder.expr import const, index_for, var
from lowerline.lowering.kernel import Kernel
from lowerline.support.arrays import to_array
from lowerline.support.dtypes import BOOL, storage
from lowerline.support.errors import ModelError
from lowerline.support.types import INDEX, dtype_of, shape_of, with_dynamic

if TYPE_CHECKING:
    from lowerline.lowering.rebuild import Rebuilder

_CASTS = "extf truncf extsi extui trunci sitofp uitofp fptosi fptoui index_cast".split()


def _signless(x: Expr) -> Expr:
    return scalars.bitcast(x, storage(x.dtype))


def _unsigned(x: Expr) -> Expr:
    return x if x.dtype == BOOL else scalars.bitcast(x, np.dtype(f"u{x.dtype.itemsize}"))


def read_scalar(op: Operation, name: str, kind: str, operands: Sequence[Expr]) -> Expr:
    if name == "select":
        return scalars.select(operands[0], *map(_signless, operands[1:]))
    if kind == "u" and op.operands[0].type == INDEX and name in ("div", "fmod"):
        return scalars.apply("floordiv" if name == "div" else "mod", *operands)
    return _signless(scalars.apply(name, *map(_unsigned if kind == "u" else _signless, operands)))


_Reader = Callable[["Rebuilder", Any, Sequence[Any]], Sequence[Any]]
READERS: dict[type[Operation], _Reader] = {}


def _reads(*op_classes: type[Operation]) -> Callable[[_Reader], _Reader]:
    def register(reader: _Reader) -> _Reader:
        READERS.update(dict.fromkeys(op_classes, reader))
        return reader

    return register


@_reads(*(op for op in arith.Arith.operations if op.name.partition(".")[2] in _CASTS))
def _cast(r: Rebuilder, op: Operation, operands: Sequence[Any]) -> Sequence[Any]:
    x, dtype = _signless(operands[0]), dtype_of(op.results[0].type)
    if op.name == "arith.fptoui":
        return [_signless(x.cast(np.dtype(f"u{dtype.itemsize}")))]
    if dtype == BOOL:
        return [(x & 1) != 0]
    return [(_unsigned(x) if op.name in ("arith.extui", "arith.uitofp") else x).cast(dtype)]


@_reads(arith.BitcastOp)
def _bitcast(r: Rebuilder, op: Operation, operands: Sequence[Any]) -> Sequence[Any]:
    return [operands[0].bitcast(dtype_of(op.results[0].type))]


@_reads(arith.ConstantOp, ll.ConstantOp)
def _constant(r: Rebuilder, op: Any, operands: Sequence[Any]) -> Sequence[Any]:
    if isinstance(op.value, IntegerAttr | FloatAttr):
        return [const(op.value.value.data, dtype_of(op.result.type))]
    return [r.b.constant(to_array(op.value))]


@_reads(tensor.EmptyOp, memref.AllocOp)
def _empty(r: Rebuilder, op: Operation, operands: Sequence[Any]) -> Sequence[Any]:
    type = op.results[0].type
    return [r.b.empty(with_dynamic(type, operands), dtype_of(type))]


@_reads(memref.DeallocOp)
def _dealloc(r: Rebuilder, op: Operation, operands: Sequence[Any]) -> Sequence[Any]:
    if operands[0].is_emitted:
        r.b.create(memref.DeallocOp, [operands[0].value])
    return []


@_reads(tensor.DimOp, memref.DimOp)
def _dim(r: Rebuilder, op: Operation, operands: Sequence[Any]) -> Sequence[Any]:
    return [scalars.literal(operands[0].shape[operands[1]])]


@_reads(tensor.CastOp, memref.CastOp)
def _same(r: Rebuilder, op: Operation, operands: Sequence[Any]) -> Sequence[Any]:
    return operands


@_reads(tensor.ExtractOp, memref.LoadOp)
def _load(r: Rebuilder, op: Operation, operands: Sequence[Any]) -> Sequence[Any]:
    element = scalars.load(operands[0], operands[1:])
    if r.in_kernel:
        return [element]
    return [r.b.pin(element) if r.b.buffers else scalars.literal(r.b.scalar(element))]


@_reads(memref.StoreOp)
def _store(r: Rebuilder, op: Operation, operands: Sequence[Any]) -> Sequence[Any]:
    if r.in_kernel:
        raise ModelError("a parallel loop must have one store, at its end")
    r.b.store(operands[1], operands[2:], operands[0])
    return []


@_reads(tensor.FromElementsOp)
def _from_elements(r: Rebuilder, op: Operation, operands: Sequence[Any]) -> Sequence[Any]:
    type = op.results[0].type
    return [r.b.view(r.b.constant(operands, dtype_of(type)), with_dynamic(type, ()))]


@_reads(tensor.ReshapeOp)
def _reshape(r: Rebuilder, op: Operation, operands: Sequence[Any]) -> Sequence[Any]:
    return [r.reshape(op.results[0], operands[0], operands[1].items())]


@_reads(ll.ViewOp)
def _view(r: Rebuilder, op: ll.ViewOp, operands: Sequence[Any]) -> Sequence[Any]:
    if operands[1] != 0:
        raise ModelError("a view with an offset belongs in a kernel of the vector stage")
    return [r.b.view(operands[0], with_dynamic(op.result.type, operands[2:]))]


def _window(r: Rebuilder, op: tensor.InsertSliceOp | memref.SubviewOp) -> tuple[list[Dim], ...]:
    if op.strides or set(op.static_strides.get_values()) - {1}:
        raise ModelError(f"{op.name} is supported with strides of 1 only")
    return with_dynamic(op.static_offsets, (r[x] for x in op.offsets)), with_dynamic(
        op.static_sizes, (r[x] for x in op.sizes)
    )


@_reads(tensor.InsertSliceOp)
def _insert_slice(r: Rebuilder, op: tensor.InsertSliceOp, operands: Sequence[Any]) -> Sequence[Any]:
    offsets, sizes = _window(r, op)
    return [r.insert(operands[1], r.b.view(operands[0], sizes), offsets)]


@_reads(memref.SubviewOp)
def _subview(r: Rebuilder, op: memref.SubviewOp, operands: Sequence[Any]) -> Sequence[Any]:
    offsets, sizes = _window(r, op)
    axes = [var(0 if whole == 0 else size) for size, whole in zip(sizes, operands[0].shape)]
    indices = [axis + offset for axis, offset in zip(axes, offsets)]
    return [r.lazy(axes, scalars.load(operands[0], indices))]


def _assign(
    r: Rebuilder, loops: Sequence[Expr], target: Tensor, indices: Sequence[Expr], value: Expr
) -> Sequence[Any]:
    """A kernel that writes to a memref, or through a subview of one."""
    if not any(size == 0 for size in (*target.shape, *(loop.extent for loop in loops))):
        place = scalars.load(target, indices)
        if place.op != "load":
            raise ModelError("a constant cannot be written to")
        r.kernel(Kernel(loops, place.payload, place.args[1:], value))
    return []


@_reads(linalg.ops.FillOp, memref.CopyOp)
def _fill(r: Rebuilder, op: Operation, operands: Sequence[Any]) -> Sequence[Any]:
    source, target = operands
    axes = [var(size) for size in target.shape]
    indices = [index_for(axis) for axis in axes]
    value = source if isinstance(source, Expr) else scalars.load(source, indices)
    return [r.lazy(axes, value)] if op.results else _assign(r, axes, target, indices, value)


@_reads(linalg.ops.IndexOp)
def _index(r: Rebuilder, op: linalg.ops.IndexOp, operands: Sequence[Any]) -> Sequence[Any]:
    return [r.loop_index(op.dim.value.data)]


def _combined(kind: str, initial: Expr, loops: Sequence[Expr], term: Expr) -> Expr:
    total = scalars.reduce(kind, loops, term)
    return (
        total
        if initial is scalars.identity(kind, term.dtype)
        else scalars.apply(kind, initial, total)
    )


@_reads(linalg.ops.GenericOp)
def _generic(r: Rebuilder, op: linalg.ops.GenericOp, operands: Sequence[Any]) -> Sequence[Any]:
    loops = [var(size) for size in loop_sizes(op, [getattr(x, "shape", ()) for x in operands])]
    indices = [index_for(loop) for loop in loops]
    maps = [attribute.data.results for attribute in op.indexing_maps]
    places = [[scalars.literal(evaluate_affine(x, indices)) for x in map] for map in maps]
    block, first = op.body.block, len(op.inputs)
    arguments: list[Any] = [
        scalars.load(x, place) if isinstance(x, Tensor) and argument.first_use else x
        for x, place, argument in zip(operands, places, block.args)
    ]
    values = r.inside(loops, lambda: r.block(block, arguments))
    reduced = [x for x, kind in zip(loops, op.iterator_types) if kind.data.value != "parallel"]
    if reduced:
        steps = map(reduction_step, block.args[first:], list(block.ops)[-1].operands)
        starts = arguments[first:]
        values = [_combined(kind, x, reduced, r[term]) for (kind, term), x in zip(steps, starts)]
    if not op.results:
        parallel = [loop for loop in loops if loop not in set(reduced)]
        for target, place, value in zip(operands[first:], places[first:], values):
            _assign(r, parallel, target, place, value)
        return []
    results = []
    for old, output_map, value in zip(op.results, maps[first:], values):
        axes = [evaluate_affine(x, loops) for x in output_map]
        if len(axes) + len(reduced) != len(loops) or not set(axes) <= set(loops):
            raise ModelError("the map of a generic's result must permute its parallel loops")
        results.append(r.tensor(old, axes, value))
    return results


@_reads(scf.ParallelOp)
def _parallel(r: Rebuilder, op: scf.ParallelOp, operands: Sequence[Any]) -> Sequence[Any]:
    bounds = [[r[x] for x in values] for values in zip(op.lowerBound, op.upperBound, op.step)]
    loops = [var((end - start + step - 1) // step) for start, end, step in bounds]
    indices = [start + index_for(x) * step for x, (start, _, step) in zip(loops, bounds)]
    block = op.body.block
    *ops, last = block.ops
    if op.results:
        terms = r.inside(r._loops or (), lambda: r.block(block, indices))
        steps = [(x.block.args[0], list(x.ops)[-1].operands[0]) for x in last.regions]
        totals = [
            _combined(reduction_step(*step)[0], r[initial], loops, term)
            for step, initial, term in zip(steps, op.initVals, terms)
        ]
        return totals if r.in_kernel else [scalars.literal(r.b.scalar(x)) for x in totals]
    if not ops or not isinstance(store := ops.pop(), memref.StoreOp):
        raise ModelError("a parallel loop must have one store, at its end")

    def read() -> None:
        r.values.update(zip(block.args, indices))
        for inner in ops:
            r.values.update(zip(inner.results, r.op(inner, [r[x] for x in inner.operands])))

    r.inside(loops, read)
    value, target, *place = (r[x] for x in store.operands)
    return _assign(r, loops, target, place, value)


@_reads(scf.IfOp)
def _if(r: Rebuilder, op: scf.IfOp, operands: Sequence[Any]) -> Sequence[Any]:
    (condition,) = operands
    then, otherwise = (
        lambda region=region: r.block(region.block, ()) if region.blocks else []
        for region in op.regions
    )
    if not r.in_kernel:
        return r.b.cond(condition, then, otherwise)
    return [
        scalars.select(condition, scalars.masked(a, condition), scalars.masked(b, ~condition))
        for a, b in zip(then(), otherwise())
    ]


@_reads(scf.WhileOp)
def _while(r: Rebuilder, op: scf.WhileOp, operands: Sequence[Any]) -> Sequence[Any]:
    before, after = op.before_region.block, op.after_region.block
    if r.in_kernel or list(list(before.ops)[-1].operands[1:]) != list(before.args):
        raise ModelError("an scf.while must pass its arguments on unchanged, outside any kernel")
    shapes = [  # a size that starts static in a dynamic type is one that changes
        tuple(None if a is None and isinstance(n, int) else n for a, n in zip(shape_of(t), x.shape))
        if isinstance(x, Tensor)
        else None
        for t, x in zip(op.result_types, operands)
    ]
    test, step = (lambda *x: r.block(before, x)[0]), (lambda *x: r.block(after, x))
    return r.b.loop(test, step, operands, shapes)


@_reads(scf.ForOp)
def _for(r: Rebuilder, op: scf.ForOp, operands: Sequence[Any]) -> Sequence[Any]:
    start, end, step, *state = operands
    if r.in_kernel:
        raise ModelError("an scf.for inside a kernel is not supported; use scf.parallel")
    return r.b.loop(
        lambda i, *_: i < end,
        lambda i, *rest: [i + step, *r.block(op.body.block, [i, *rest])],
        [start, *state],
    )[1:]


@_reads(ll.CheckOp)
def _check(r: Rebuilder, op: ll.CheckOp, operands: Sequence[Any]) -> Sequence[Any]:
    if not r.b.knows(operands[0]):
        r.b.emit_check(operands[0], op.message.data, operands[1:], op.assumption is not None)
    return []


@_reads(ll.SortOp, ll.ScanOp, ll.ScatterOp)
def _structured(r: Rebuilder, op: Operation, operands: Sequence[Any]) -> Sequence[Any]:
    return [r.b.structured(type(op), operands, op.properties)]


@_reads(ll.HostOp)
def _host(r: Rebuilder, op: Operation, operands: Sequence[Any]) -> Sequence[Any]:
    new = r.b.create(ll.HostOp, [x.value for x in operands], op.result_types, op.properties)
    return [r.b.wrap(result) for result in new.results]
