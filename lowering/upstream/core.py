"""Rules for the core's own ops: they check sizes, and make a generic a formula where they can."""

from collections.abc import Iterable, Sequence
from typing import Any

from xdsl.dialects import linalg, memref, tensor
from xdsl.dialects.builtin import TensorType, i1
from xdsl.dialects.linalg.ops import GenericOp
from xdsl.ir import Block, Operation, SSAValue
from xdsl.ir.affine import AffineDimExpr, AffineExpr, AffineMap

from lowerline.dialects import ll, nests
from lowerline.dialects.affine import loop_sizes
from lowerline.lowering.expr.nodes import TRUE
from lowerline.lowering.upstream.site import Rules, Site
from lowerline.lowering.upstream.tensors import window
from lowerline.support.types import shape_of, tensor_type

UNDEFINED, RULES = Rules(), Rules()
"""`UNDEFINED` settles what upstream leaves open. Each check also tells later passes a fact."""


@UNDEFINED("linalg.generic")
def _check_operands(b: Site, op: GenericOp) -> None:
    shapes = [b.shape_of(x) for x in op.operands]
    sizes = loop_sizes(op, shapes)
    for map, shape in zip(op.indexing_maps, shapes):
        for axis, size in zip(map.data.results, shape):
            if isinstance(axis, AffineDimExpr):
                message = "its operands give the loop d{} the sizes {} and {}"
                b.same(
                    size, sizes[axis.position], message, axis.position, size, sizes[axis.position]
                )


@UNDEFINED("tensor.cast")
def _check_cast(b: Site, op: tensor.CastOp) -> None:
    if all(isinstance(x, TensorType) for x in (op.source.type, op.dest.type)):
        shape = b.shape_of(op.source)
        for size, declared in zip(shape, shape_of(op.dest.type)):
            if declared is not None:
                b.same(size, declared, f"a tensor of {{}} is no {op.dest.type}", shape)


@UNDEFINED("tensor.insert_slice")
def _check_insertion(b: Site, op: tensor.InsertSliceOp) -> None:
    (_, sizes, _, _), shape = window(b, op, b.shape_of(op.dest), op.source), b.shape_of(op.source)
    for size, given in zip(sizes, shape):
        b.same(size, given, "a tensor of {} is no slice of {}", shape, sizes)


@UNDEFINED("memref.subview")
def _check_subview(b: Site, op: memref.SubviewOp) -> None:
    _, _, strides, _ = window(b, op, b.shape_of(op.source), op.result)
    for stride in strides:
        b.check(stride > 0, "a stride that only a run can tell must be positive, not {}", stride)


@UNDEFINED("tensor.extract")
def _speculate(b: Site, op: tensor.ExtractOp) -> Sequence[Any] | None:
    """A read that only selects use may be out of range, as in torch-mlir's grid samples."""
    uses = op.result.uses
    if op.result.first_use and all(x.operation.name == "arith.select" and x.index for x in uses):
        return [b[op.tensor].get([b[x] for x in op.indices])]
    return None


def _needed(block: Block, values: Iterable[SSAValue]) -> tuple[list[Operation], set[SSAValue]]:
    """The ops of a block that compute these values, and all the values that they use."""
    used, ops = set(values), []
    for op in reversed(block.ops):
        if not used.isdisjoint(op.results):
            ops.append(op)
            used.update(x for inner in op.walk() for x in inner.operands)
    return ops[::-1], used


@RULES("linalg.generic")
def _simplify(b: Site, op: GenericOp) -> Sequence[Any] | None:
    block = op.body.block
    checks = [x for x in block.ops if isinstance(x, ll.CheckOp)]
    if not op.results or not (checks or op.results[1:]):
        return None
    if not all(nests.is_pure(x) or x in checks for x in block.walk()):
        return None
    _, used = _needed(block, (x for check in checks for x in check.operands))
    if any(x.values for x in checks) or not used.isdisjoint(block.args[len(op.inputs) :]):
        return None
    for check in checks:
        _hoist(b, op, check)
        block.erase_op(check)
    return _without_unused_results(b, op)


def _hoist(b: Site, op: GenericOp, check: ll.CheckOp) -> None:
    """Test before the op that the condition holds at all of the indices that it depends on."""
    ops, used = _needed(op.body.block, [check.condition])
    read = [x.index for x in op.body.block.args if x in used]
    maps = [op.indexing_maps.data[k].data for k in read]
    indices = [x for each in ops for x in each.walk() if isinstance(x, linalg.ops.IndexOp)]
    loops = sorted({x.dim.value.data for x in indices}.union(*(x.used_dims() for x in maps)))
    sizes = loop_sizes(op, [b.shape_of(x) for x in op.operands])
    renamed = [AffineExpr.dimension(loops.index(k) if k in loops else 0) for k in range(len(sizes))]
    maps = [x.replace_dims_and_symbols(renamed, (), len(loops), 0) for x in maps]
    shape = [sizes[k] for k in loops]

    def body(*elements: SSAValue) -> list[SSAValue]:
        copies: dict[SSAValue, SSAValue] = {
            op.body.block.args[k]: x for k, x in zip(read, elements)
        }
        for each in ops:
            b.scopes[-1].block.add_op(each.clone(copies))
        for index in indices:
            copy: Any = copies[index.result].owner
            copy.dim = type(index.dim)(loops.index(index.dim.value.data), index.dim.type)
        holds = copies.get(check.condition, check.condition)
        return [b.scalar_op("arith.andi", [elements[-1], holds], i1)]

    start = b.fill(b.emit(TRUE), b.allocate(tensor_type(i1, ()), ()))
    sizer = b.allocate(tensor_type(i1, shape), shape)
    maps += [AffineMap.identity(len(loops)), AffineMap(len(loops), 0, ())]
    (total,) = b.generic([*(op.operands[k] for k in read), sizer, start], 1, body, maps)
    holds = b[total].item()
    for size in sizes:
        holds = holds | (size == 0)
    b.emit_check(holds, check.message.data, (), check.assumption is not None)


def _without_unused_results(b: Site, op: GenericOp) -> Sequence[Any] | None:
    """A maximum whose position nothing reads is then a plain reduction."""
    block, first = op.body.block, len(op.inputs)
    yielded = list(block.ops)[-1].operands
    kept = [k for k, x in enumerate(op.results) if x.first_use]
    while True:
        ops, used = _needed(block, [yielded[k] for k in kept])
        if not (
            more := [
                k for k in range(len(yielded)) if block.args[first + k] in used and k not in kept
            ]
        ):
            break
        kept = sorted(kept + more)
    if len(kept) in (0, len(yielded)):
        return None
    # The others become inputs, since they may give loops their sizes.
    outputs = [first + k for k in kept]
    order = [k for k in range(len(op.operands)) if k not in outputs] + outputs

    def body(*elements: SSAValue) -> list[SSAValue]:
        copies: dict[SSAValue, SSAValue] = {block.args[k]: x for k, x in zip(order, elements)}
        b.scopes[-1].block.add_ops([x.clone(copies) for x in ops])
        return [copies.get(yielded[k], yielded[k]) for k in kept]

    maps = [op.indexing_maps.data[k].data for k in order]
    results = dict(zip(kept, b.generic([op.operands[k] for k in order], len(kept), body, maps)))
    return [results.get(k, unused) for k, unused in enumerate(op.outputs)]
