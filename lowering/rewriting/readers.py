"""What each op of the linalg and loops stages means in the builder's terms."""

from collections.abc import Sequence
from functools import partial
from typing import Any, NoReturn

from xdsl.dialects import arith, func, linalg, memref, scf, tensor
from xdsl.dialects.builtin import FloatAttr, IntegerAttr, i64
from xdsl.ir import Operation
from xdsl.traits import SymbolTable

from lowerline.dialects import fused, ll, nests, signature
from lowerline.dialects.scalar import definition, mnemonic
from lowerline.lowering.builder import Dim, Expr, Tensor
from lowerline.lowering.expr import integers, scalars
from lowerline.lowering.expr.nodes import Var, const, index_for
from lowerline.lowering.expr.opcodes import MEANINGS, Op
from lowerline.lowering.expr.reductions import iteration
from lowerline.lowering.expr.tensor import masked
from lowerline.lowering.rewriting.loop_readers import require_step
from lowerline.lowering.rewriting.rebuilder import Rebuilder, reads
from lowerline.support.arrays import to_array
from lowerline.support.dtypes import BOOL, I64, storage, unsigned
from lowerline.support.errors import ModelError
from lowerline.support.types import INDEX, dtype_of, shape_of, with_dynamic

_CASTS = "extf truncf extsi extui trunci sitofp uitofp fptosi fptoui index_cast".split()
_ON_SIZES = {Op.DIV: Op.FLOORDIV, Op.FMOD: Op.MOD}


def _signless(x: Expr) -> Expr:
    return x if x.dtype == I64 else scalars.bitcast(x, storage(x.dtype))


def _unsigned(x: Expr) -> Expr:
    return x if x.dtype == BOOL else scalars.bitcast(x, unsigned(x.dtype))


def _are_sizes(r: Rebuilder, operands: Sequence[Expr]) -> bool:
    """Our own code divides indices as unsigned numbers only if they are never negative."""
    is_ours = signature.LOWERED in r.function.attributes or not signature.is_public(r.function)
    return is_ours or all(x.low >= 0 for x in operands)


@reads(*{definition(name)[0] for name in MEANINGS})
def _scalar(r: Rebuilder, op: Operation, operands: Sequence[Any]) -> Sequence[Any]:
    if (meaning := MEANINGS.get(mnemonic(op))) is None:
        raise ModelError(f"{mnemonic(op)} is not supported here")
    (operation, kind), (result,) = meaning, op.results
    if kind == "f":
        x = scalars.apply(operation, *operands)
    elif (
        kind == "u" and operation in _ON_SIZES and result.type == INDEX and _are_sizes(r, operands)
    ):
        x = scalars.apply(_ON_SIZES[operation], *operands)
    elif operation in (Op.ADD, Op.SUB, Op.MUL) and result.type == i64:
        x = integers.wrapping(partial(scalars.apply, operation), [*map(_signless, operands)])
    else:
        x = _signless(
            scalars.apply(operation, *map(_unsigned if kind == "u" else _signless, operands))
        )
    return [x if r.in_formula else r.b.shallow(x)]


@reads(arith.SelectOp)
def _select(r: Rebuilder, op: Operation, operands: Sequence[Any]) -> Sequence[Any]:
    x = scalars.select(operands[0], *map(_signless, operands[1:]))
    return [x if r.in_formula else r.b.shallow(x)]


@reads(*(op for op in arith.Arith.operations if op.name.partition(".")[2] in _CASTS))
def _cast(r: Rebuilder, op: Operation, operands: Sequence[Any]) -> Sequence[Any]:
    x, dtype = _signless(operands[0]), dtype_of(op.results[0].type)
    if op.name == "arith.fptoui":
        return [_signless(x.cast(unsigned(dtype)))]
    if dtype == BOOL:
        return [(x & 1) != 0]
    return [scalars.cast(_unsigned(x) if op.name in ("arith.extui", "arith.uitofp") else x, dtype)]


@reads(arith.MaxnumfOp, arith.MinnumfOp)
def _extreme_number(r: Rebuilder, op: Operation, operands: Sequence[Any]) -> Sequence[Any]:
    return [scalars.ignoring_nan(Op.MAX if isinstance(op, arith.MaxnumfOp) else Op.MIN, *operands)]


@reads(arith.BitcastOp)
def _bitcast(r: Rebuilder, op: Operation, operands: Sequence[Any]) -> Sequence[Any]:
    return [operands[0].bitcast(dtype_of(op.results[0].type))]


@reads(arith.ConstantOp, ll.ConstantOp)
def _constant(r: Rebuilder, op: Any, operands: Sequence[Any]) -> Sequence[Any]:
    if isinstance(op.value, IntegerAttr | FloatAttr):
        return [const(op.value.value.data, dtype_of(op.result.type))]
    return [r.b.constant(to_array(op.value), name=op.result.name_hint)]


@reads(tensor.EmptyOp, memref.AllocOp)
def _empty(r: Rebuilder, op: Operation, operands: Sequence[Any]) -> Sequence[Any]:
    type = op.results[0].type
    return [r.b.empty(with_dynamic(type, operands), dtype_of(type))]


@reads(memref.DeallocOp)
def _dealloc(r: Rebuilder, op: Operation, operands: Sequence[Any]) -> Sequence[Any]:
    r.free(operands[0])
    return []


@reads(tensor.DimOp, memref.DimOp)
def _dim(r: Rebuilder, op: Operation, operands: Sequence[Any]) -> Sequence[Any]:
    return [scalars.literal(operands[0].shape[operands[1]])]


@reads(tensor.CastOp, memref.CastOp)
def _same(r: Rebuilder, op: Operation, operands: Sequence[Any]) -> Sequence[Any]:
    return operands


@reads(tensor.ExtractOp, memref.LoadOp)
def _load(r: Rebuilder, op: Operation, operands: Sequence[Any]) -> Sequence[Any]:
    return [r.load(operands[0], operands[1:])]


@reads(memref.StoreOp)
def _store(r: Rebuilder, op: Operation, operands: Sequence[Any]) -> Sequence[Any]:
    r.store(operands[1], operands[2:], operands[0])
    return []


@reads(tensor.FromElementsOp)
def _from_elements(r: Rebuilder, op: Operation, operands: Sequence[Any]) -> Sequence[Any]:
    type = op.results[0].type
    return [r.b.view(r.b.constant(operands, dtype_of(type)), with_dynamic(type, ()))]


@reads(tensor.ReshapeOp)
def _reshape(r: Rebuilder, op: Operation, operands: Sequence[Any]) -> Sequence[Any]:
    return [r.reshape(op.results[0], operands[0], operands[1].items())]


@reads(ll.ViewOp)
def _view(r: Rebuilder, op: ll.ViewOp, operands: Sequence[Any]) -> Sequence[Any]:
    if operands[1] != 0:
        raise ModelError("a view with an offset belongs in a kernel of the vector stage")
    return [r.b.view(operands[0], with_dynamic(op.result.type, operands[2:]))]


def _window(r: Rebuilder, op: tensor.InsertSliceOp | memref.SubviewOp) -> tuple[list[Dim], ...]:
    lists = (op.static_offsets, op.static_sizes, op.static_strides)
    dynamic = (r[x] for x in (*op.offsets, *op.sizes, *op.strides))
    return tuple(with_dynamic(static, dynamic) for static in lists)


@reads(tensor.InsertSliceOp)
def _insert_slice(r: Rebuilder, op: tensor.InsertSliceOp, operands: Sequence[Any]) -> Sequence[Any]:
    offsets, sizes, strides = _window(r, op)
    if any(stride != 1 for stride in strides):
        raise ModelError(f"{op.name} is supported with strides of 1 only")
    return [r.insert(operands[1], r.b.view(operands[0], sizes), offsets)]


@reads(memref.SubviewOp)
def _subview(r: Rebuilder, op: memref.SubviewOp, operands: Sequence[Any]) -> Sequence[Any]:
    offsets, sizes, strides = _window(r, op)
    axes = [Var(0 if whole == 0 else size) for size, whole in zip(sizes, operands[0].shape)]
    indices = [axis * stride + offset for axis, stride, offset in zip(axes, strides, offsets)]

    def refuse() -> NoReturn:
        raise ModelError("a memref.subview can only be read and written, not passed on")

    window = Tensor(r.b, operands[0].dtype, [axis.extent for axis in axes], refuse)
    window.formula = axes, operands[0].load(indices)
    return [window]


@reads(linalg.ops.FillOp, memref.CopyOp)
def _fill(r: Rebuilder, op: Operation, operands: Sequence[Any]) -> Sequence[Any]:
    source, target = operands
    axes = [Var(size) for size in target.shape]
    indices = [index_for(axis) for axis in axes]
    value = source if isinstance(source, Expr) else source.load(indices)
    if op.results:
        return [r.lazy(axes, value)]
    if isinstance(op, memref.CopyOp) and r.aliases.may_alias(*op.operands):
        staged = r.staged(axes, value)
        r.assign(axes, target, indices, staged.load(indices))
        r.free(staged)
    else:
        r.assign(axes, target, indices, value)
    return []


@reads(linalg.ops.IndexOp, fused.IndexOp)
def _index(r: Rebuilder, op: Any, operands: Sequence[Any]) -> Sequence[Any]:
    return [r.indices[op.parent_op()][op.dim.value.data]]


@reads(scf.IfOp)
def _if(r: Rebuilder, op: scf.IfOp, operands: Sequence[Any]) -> Sequence[Any]:
    (condition,) = operands
    then, otherwise = (
        lambda region=region: r.block(region.block, ()) if region.blocks else []
        for region in op.regions
    )
    if not r.in_formula:
        return r.b.cond(condition, then, otherwise)
    return [
        scalars.select(condition, masked(a, condition), masked(b, ~condition))
        for a, b in zip(then(), otherwise())
    ]


@reads(scf.WhileOp)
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


@reads(scf.ForOp)
def _for(r: Rebuilder, op: scf.ForOp, operands: Sequence[Any]) -> Sequence[Any]:
    start, end, step, *state = operands
    if r.in_formula and nests.is_iteration(op):
        return [iteration(end, state[0], lambda x: r.block(op.body.block, [start, x])[0])]
    require_step(r, step)
    return r.b.loop(
        lambda i, *_: i < end,
        lambda i, *rest: [i + step, *r.block(op.body.block, [i, *rest])],
        [start, *state],
    )[1:]


@reads(func.CallOp)
def _call(r: Rebuilder, op: func.CallOp, operands: Sequence[Any]) -> Sequence[Any]:
    """It is inlined."""
    callee = SymbolTable.lookup_symbol(r.function, op.callee)
    assert isinstance(callee, func.FuncOp)
    return r.block(callee.body.block, operands)


@reads(ll.CheckOp)
def _check(r: Rebuilder, op: ll.CheckOp, operands: Sequence[Any]) -> Sequence[Any]:
    if not r.b.knows(operands[0]):
        r.b.emit_check(operands[0], op.message.data, operands[1:], op.assumption is not None)
    return []


@reads(ll.SortOp, ll.ScanOp, ll.ScatterOp, ll.NonZeroOp)
def _structured(r: Rebuilder, op: Operation, operands: Sequence[Any]) -> Sequence[Any]:
    return [r.b.structured(type(op), operands, op.properties)]


@reads(ll.HostOp)
def _host(r: Rebuilder, op: Operation, operands: Sequence[Any]) -> Sequence[Any]:
    new = r.b.create(ll.HostOp, [x.value for x in operands], op.result_types, op.properties)
    return [r.b.wrap(result) for result in new.results]
