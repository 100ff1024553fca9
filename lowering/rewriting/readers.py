"""What each op of the linalg and loops stages means in the builder's terms."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np
from xdsl.dialects import arith, linalg, memref, scf, tensor
from xdsl.dialects.builtin import FloatAttr, IntegerAttr, i64
from xdsl.ir import Operation

from lowerline.dialects import ll
from lowerline.lowering.builder import Dim, Expr, Tensor
from lowerline.lowering.expr import integers, scalars
from lowerline.lowering.expr.nodes import const, index_for, var
from lowerline.lowering.rewriting.loop_readers import read_generic, read_parallel, require_step
from lowerline.support.arrays import to_array
from lowerline.support.dtypes import BOOL, storage
from lowerline.support.errors import ModelError
from lowerline.support.types import INDEX, dtype_of, shape_of, with_dynamic

if TYPE_CHECKING:
    from lowerline.lowering.rewriting.rebuilder import Rebuilder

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
    if op.results[0].type == i64 and name in ("add", "sub", "mul"):
        return integers.wrapping(partial(scalars.apply, name), [*map(_signless, operands)])
    return _signless(scalars.apply(name, *map(_unsigned if kind == "u" else _signless, operands)))


_Reader = Callable[["Rebuilder", Any, Sequence[Any]], Sequence[Any]]
READERS: dict[type[Operation], _Reader] = {
    linalg.ops.GenericOp: read_generic,
    scf.ParallelOp: read_parallel,
}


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
    return [scalars.cast(_unsigned(x) if op.name in ("arith.extui", "arith.uitofp") else x, dtype)]


@_reads(arith.MaxnumfOp, arith.MinnumfOp)
def _extreme_number(r: Rebuilder, op: Operation, operands: Sequence[Any]) -> Sequence[Any]:
    """NaN only if both are."""
    a, b = operands
    extreme = scalars.maximum if isinstance(op, arith.MaxnumfOp) else scalars.minimum
    return [scalars.select(a.isnan(), b, scalars.select(b.isnan(), a, extreme(a, b)))]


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
    r.free(operands[0])
    return []


@_reads(tensor.DimOp, memref.DimOp)
def _dim(r: Rebuilder, op: Operation, operands: Sequence[Any]) -> Sequence[Any]:
    return [scalars.literal(operands[0].shape[operands[1]])]


@_reads(tensor.CastOp, memref.CastOp)
def _same(r: Rebuilder, op: Operation, operands: Sequence[Any]) -> Sequence[Any]:
    return operands


@_reads(tensor.ExtractOp, memref.LoadOp)
def _load(r: Rebuilder, op: Operation, operands: Sequence[Any]) -> Sequence[Any]:
    return [r.load(operands[0], operands[1:])]


@_reads(memref.StoreOp)
def _store(r: Rebuilder, op: Operation, operands: Sequence[Any]) -> Sequence[Any]:
    r.store(operands[1], operands[2:], operands[0])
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

    def refuse() -> NoReturn:
        raise ModelError("a memref.subview can only be read and written, not passed on")

    window = Tensor(r.b, operands[0].dtype, [axis.extent for axis in axes], refuse)
    window.formula = axes, scalars.load(operands[0], indices)
    return [window]


@_reads(linalg.ops.FillOp, memref.CopyOp)
def _fill(r: Rebuilder, op: Operation, operands: Sequence[Any]) -> Sequence[Any]:
    source, target = operands
    axes = [var(size) for size in target.shape]
    indices = [index_for(axis) for axis in axes]
    value = source if isinstance(source, Expr) else scalars.load(source, indices)
    if op.results:
        return [r.lazy(axes, value)]
    if isinstance(op, memref.CopyOp) and r.aliases.may_alias(*op.operands):
        staged = r.staged(axes, value)
        r.assign(axes, target, indices, scalars.load(staged, indices))
        r.free(staged)
    else:
        r.assign(axes, target, indices, value)
    return []


@_reads(linalg.ops.IndexOp)
def _index(r: Rebuilder, op: linalg.ops.IndexOp, operands: Sequence[Any]) -> Sequence[Any]:
    return [r.indices[op.parent_op()][op.dim.value.data]]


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
    if list(list(before.ops)[-1].operands[1:]) != list(before.args):
        raise ModelError("an scf.while must pass its arguments on unchanged")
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
    require_step(r, step)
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


@_reads(ll.SortOp, ll.ScanOp, ll.ScatterOp, ll.NonZeroOp)
def _structured(r: Rebuilder, op: Operation, operands: Sequence[Any]) -> Sequence[Any]:
    return [r.b.structured(type(op), operands, op.properties)]


@_reads(ll.HostOp)
def _host(r: Rebuilder, op: Operation, operands: Sequence[Any]) -> Sequence[Any]:
    new = r.b.create(ll.HostOp, [x.value for x in operands], op.result_types, op.properties)
    return [r.b.wrap(result) for result in new.results]
