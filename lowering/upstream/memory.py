"""Rules for allocations and atomic updates."""

from collections.abc import Sequence
from typing import Any

from xdsl.dialects import memref
from xdsl.ir import Operation

from lowerline.lowering.builder.emitter import segments
from lowerline.lowering.upstream.control import combine
from lowerline.lowering.upstream.site import Rules, Site, element_of
from lowerline.support.types import with_dynamic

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
