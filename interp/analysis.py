"""Static analyses for the interpreter: constants, liveness, and who may overwrite an array.

An array is *exclusive* while a single SSA value refers to it, so that `tensor.insert_slice` may
update it in place. It stays so while it is *moved*: passed on once, by its last use.
"""

from collections.abc import Callable, Iterator

from xdsl.dialects.builtin import MemRefType, TensorType
from xdsl.ir import Block, Operation, SSAValue

_CONSTANTS = ("arith.constant", "ll.constant", "tensor.empty", "linalg.fill")
_READERS = ("tensor.dim", "tensor.extract", "linalg.generic")  # see `Machine.unaliased`
_MOVING_OPS = ("tensor.insert_slice", "tensor.cast", "scf.yield", "scf.condition", "scf.while")
_EXCLUSIVE_SOURCES = ("tensor.insert_slice", "tensor.cast", "scf.")
Position = Callable[[Operation], int]
"""The index of an op in its block. xDSL's own comparison of two ops takes linear time."""


def is_constant(value: SSAValue) -> bool:
    """Whether it is the same in each run, and takes no memory of its own."""
    op = value.owner
    if not isinstance(op, Operation) or op.name not in _CONSTANTS:
        return False
    return all(getattr(x.owner, "name", "") != op.name and is_constant(x) for x in op.operands)


def parents(node: Block | Operation) -> Iterator[Operation]:
    """The enclosing ops, innermost first."""
    while (parent := node.parent_op()) is not None:
        yield (node := parent)


def captured(op: Operation) -> list[SSAValue]:
    """The values from outside that an op's regions use."""
    used = (x for region in op.regions for inner in region.walk() for x in inner.operands)
    return [x for x in dict.fromkeys(used) if not op.is_ancestor(x.owner)]


def last_uses(block: Block, position: Position) -> dict[Operation, list[SSAValue]]:
    """For each op, the arrays defined in this block that are dead after it."""
    dying: dict[Operation, list[SSAValue]] = {}
    for op in block.ops:
        for result in op.results:
            if isinstance(result.type, TensorType | MemRefType) and not is_constant(result):
                users = [block.find_ancestor_op_in_block(use.operation) for use in result.uses]
                last = max((user for user in users if user), key=position, default=op)
                dying.setdefault(last, []).append(result)
    return dying


def is_donated_to(value: SSAValue, op: Operation) -> bool:
    """Whether `op` may reuse its memory: it is a neighbour's only result, and has no other user."""
    owner = value.owner
    if not isinstance(owner, Operation) or len(owner.results) > 1 or owner.parent is not op.parent:
        return False
    return all(op.is_ancestor(use.operation) for use in value.uses)


def escaping_operands(op: Operation, position: Position) -> list[int]:
    """The positions of the operands that are no longer exclusive once this op has run."""
    if op.name in _READERS:
        return []
    candidates = ((i, x) for i, x in enumerate(op.operands) if _may_be_exclusive(x))
    return [i for i, x in candidates if not _is_moved(x, op, position)]


def _may_be_exclusive(value: SSAValue) -> bool:
    owner = value.owner
    is_forwarded = isinstance(owner, Block) or owner.name.startswith(_EXCLUSIVE_SOURCES)
    return is_forwarded and isinstance(value.type, TensorType)


def _is_moved(value: SSAValue, op: Operation, position: Position) -> bool:
    if op.name not in _MOVING_OPS or sum(operand is value for operand in op.operands) > 1:
        return False
    block = value.owner if isinstance(value.owner, Block) else value.owner.parent
    outer = op
    while outer.parent is not block:  # branches run once; loops would use the value again
        if (outer := outer.parent_op()) is None or outer.name != "scf.if":
            return False
    for use in value.uses:
        user = block and block.find_ancestor_op_in_block(use.operation)
        if user is outer and use.operation is not op:
            if _follows(op, use.operation, position):
                return False
        elif user is not None and position(outer) < position(user):
            return False
    return True


def _follows(first: Operation | None, second: Operation, position: Position) -> bool:
    """Whether `second` can run after or inside `first`, when both lie in one op."""
    while first is not None and first.parent is not None:
        if (sibling := first.parent.find_ancestor_op_in_block(second)) is not None:
            nested = sibling is first and first.name != "scf.if"
            return nested or position(first) < position(sibling)
        first = first.parent_op()
    return False
