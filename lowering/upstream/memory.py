"""Rules for allocations and atomic updates."""

from collections.abc import Sequence
from typing import Any

from xdsl.dialects import memref
from xdsl.ir import Attribute, Operation

from lowerline.lowering.builder.emitter import segments
from lowerline.lowering.upstream.control import combine
from lowerline.lowering.upstream.site import Rules, Site, element_of
from lowerline.lowering.upstream.views import reinterpreted
from lowerline.support.errors import ModelError
from lowerline.support.types import dtype_of, memref_type, with_dynamic

RULES = rule = Rules()


@rule("memref.alloca")
def _alloca(b: Site, op: memref.AllocaOp) -> Sequence[Any]:
    """It is freed at the end of its block, unless a view or a branch may take it further."""
    buffer = b.result(
        memref.AllocOp, op.dynamic_sizes, op.memref.type, segments(len(op.dynamic_sizes), 0)
    )
    block: Any = op.parent
    if not any(x.type.name == "memref" for x in block.last_op.operands):
        block.insert_op_before(memref.DeallocOp.get(buffer), block.last_op)
    return [buffer]


@rule("memref.realloc")
def _realloc(b: Site, op: Operation) -> Sequence[Any]:
    old, type = op.operands[0], op.result_types[0]
    shape = with_dynamic(type, (b[x] for x in op.operands[1:]))
    new, kept = b.allocate(type, shape), [b.resolve(b.minimum(shape[0], b[old].shape[0]))]
    b.create(memref.CopyOp, [b.subview(b[x], [0], kept) for x in (old, new)])
    b.create(memref.DeallocOp, [old])
    return [new]


@rule("memref.atomic_rmw generic_atomic_rmw")
def _atomic(b: Site, op: Any) -> Sequence[Any]:
    """A loop with such an op runs its iterations in order. The result is the old element."""
    place = [op.memref, *op.indices]
    old = b.result(memref.LoadOp, place, element_of(op.memref))
    if op.regions:
        (new,) = b.inline(op.regions[0].block, [old])
    else:
        new = combine(b, op.kind.value.data, old, op.value)
    b.create(memref.StoreOp, [new, *place])
    return [old]


@rule("memref.distinct_objects")
def _distinct(b: Site, op: Operation) -> Sequence[Any]:
    return op.operands


@rule("memref.alloc")
def _arena(b: Site, op: memref.AllocOp) -> Sequence[Any] | None:
    """Bytes that are only viewed as elements of one type become those elements."""
    users = [use.operation for use in op.memref.uses if use.operation.name != "memref.dealloc"]
    elements = {element_of(x.results[0]) if x.name == "memref.view" else None for x in users}
    if len(elements) != 1 or (element := elements.pop()) in (None, element_of(op.memref)):
        return None
    (size,), width = with_dynamic(op.memref.type, map(b.__getitem__, op.operands)), _width(element)
    count = b.resolve(size // width)
    return [b.allocate(memref_type(element, [count]), [count])]


@rule("memref.view")
def _view(b: Site, op: memref.ViewOp) -> Sequence[Any]:
    if element_of(op.source) != element_of(op.result):
        raise ModelError("its bytes must come from an allocation that is viewed as one type only")
    shift, width = b[op.byte_shift], _width(element_of(op.result))
    b.check(shift % width == 0, "the offset {} is no multiple of an element's size", shift)
    shape = with_dynamic(op.result.type, map(b.__getitem__, op.sizes))
    strides = [b.product(shape[k + 1 :]) for k in range(len(shape))]
    descriptor = [op.source, *map(b.index, (shift // width, *shape, *strides))]
    return b.add(reinterpreted(descriptor, op.result.type)).results


def _width(element: Attribute) -> int:
    return dtype_of(element).itemsize
