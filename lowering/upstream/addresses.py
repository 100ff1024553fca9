"""Rules for the ops by which upstream's deallocation passes tell buffers apart.

An address is a serial number here: each allocation gets the next one, and views share it.
"""

from collections.abc import Sequence
from typing import Any

from xdsl.dialects import builtin, func, memref
from xdsl.dialects.builtin import MemRefType
from xdsl.ir import Attribute, Operation, SSAValue

from lowerline.lowering.expr.nodes import TRUE
from lowerline.lowering.upstream.site import Rules, Site, replace, sweep
from lowerline.lowering.upstream.splitting import CONTROL_FLOW, Splitting
from lowerline.support.types import INDEX, memref_type

RULES = rule = Rules()
_AddressOp = memref.ExtractAlignedPointerAsIndexOp
_PairOp = builtin.UnrealizedConversionCastOp
"""A memref that comes out of a loop or a branch, with its address."""


def _address(b: Site, buffer: SSAValue) -> SSAValue:
    return b.result(_AddressOp, [buffer], INDEX)


@rule("bufferization.dealloc")
def _dealloc(b: Site, op: Any) -> Sequence[Any]:
    """Free each owned buffer once, unless it is retained. Tell which retained ones are owned."""
    owned = [(b[_address(b, x)], b[owns]) for x, owns in zip(op.memrefs, op.conditions)]
    retained = [b[_address(b, x)] for x in op.retained]

    def is_among(address: Any, others: Sequence[tuple[Any, Any]]) -> Any:
        found = ~TRUE
        for other, counts in others:
            found = found | (counts & (address == other))
        return found

    for k, (buffer, (address, owns)) in enumerate(zip(op.memrefs, owned)):
        is_spared = is_among(address, [*owned[:k], *((x, TRUE) for x in retained)])
        frees = b.emit(owns & ~is_spared)
        b.branch(frees, lambda x=buffer: b.create(memref.DeallocOp, [x]).results, list)
    return [is_among(address, owned) for address in retained]


def _pair_types(value: SSAValue) -> Sequence[Attribute]:
    return [value.type, INDEX] if isinstance(value.type, MemRefType) else []


def number_buffers(function: func.FuncOp) -> None:
    if not any(isinstance(op, _AddressOp) for op in function.walk()):
        return
    pairs: set[Operation] = set()

    def join(parts: Sequence[SSAValue], type: Attribute) -> Operation:
        pairs.add(pair := _PairOp.get(parts, [type]))
        return pair

    carriers = {op for op in function.walk() if op.name in CONTROL_FLOW}
    split = Splitting(_pair_types, lambda b, x: [x, _address(b, x)], join)
    sweep(function, lambda op: split if op in carriers and split.applies_to(op) else None)

    b = Site(next(iter(function.body.ops)))
    counter = b.fill(b.ssa(0, INDEX), b.allocate(memref_type(INDEX, ()), ()))
    known = {x: _next(b, counter) for x in function.args if _pair_types(x)}
    b.finish(None)
    for op in [x for x in function.walk() if isinstance(x, _AddressOp)]:
        buffer: Any = op.source
        while buffer not in known:
            if (owner := buffer.owner) in pairs:
                known[buffer] = owner.operands[1]
            elif owner.operands and _pair_types(owner.operands[0]):
                buffer = owner.operands[0]
            else:
                known[buffer] = _next(b := Site(owner), counter)
                b.finish(None)
        replace(op, [known[buffer]])
    for pair in pairs:
        replace(pair, pair.operands[:1])


def _next(b: Site, counter: SSAValue) -> SSAValue:
    number = b.index(b[b.result(memref.LoadOp, [counter], INDEX)] + 1)
    b.create(memref.StoreOp, [number, counter])
    return number
