"""What the interpreter can tell about values from the IR alone."""

from collections.abc import Callable, Iterator, Sequence

from xdsl.dialects.builtin import MemRefType, TensorType
from xdsl.ir import Block, Operation, SSAValue

_CONSTANTS = ("arith.constant", "ll.constant", "tensor.empty", "linalg.fill")
_READERS = ("tensor.dim", "tensor.extract", "linalg.generic")  # see `Machine.detached`
_HAND_ON = ("tensor.insert_slice", "tensor.cast", "scf.yield", "scf.condition", "scf.while")
_PRIVATE_SOURCES = ("tensor.insert_slice", "tensor.cast", "scf.", "func.call")
_NO_ARITHMETIC = ("tensor.extract", "memref.load", "linalg.index", "arith.ext", "arith.index_cast")
Position = Callable[[Operation], int]
"""Of an op in its block. xDSL compares two ops by walking from one to the end."""


def is_constant(value: SSAValue) -> bool:
    """Whether it is the same in each run, and takes no memory of its own."""
    op = value.owner
    if not isinstance(op, Operation) or op.name not in _CONSTANTS:
        return False
    return all(getattr(x.owner, "name", "") != op.name and is_constant(x) for x in op.operands)


def parents(node: Block | Operation) -> Iterator[Operation]:
    """The ops around it, innermost first."""
    while (parent := node.parent_op()) is not None:
        yield (node := parent)


def captured(op: Operation) -> list[SSAValue]:
    """The values from outside that an op's regions use."""
    used = (x for region in op.regions for inner in region.walk() for x in inner.operands)
    return [x for x in dict.fromkeys(used) if not op.is_ancestor(x.owner)]


def last_uses(block: Block, position: Position) -> dict[Operation, list[SSAValue]]:
    """After which op each array that a block makes can go."""
    dying: dict[Operation, list[SSAValue]] = {}
    for op in block.ops:
        for result in op.results:
            if isinstance(result.type, TensorType | MemRefType) and not is_constant(result):
                users = [block.find_ancestor_op_in_block(use.operation) for use in result.uses]
                last = max((user for user in users if user), key=position, default=op)
                dying.setdefault(last, []).append(result)
    return dying


def is_left_to(value: SSAValue, op: Operation) -> bool:
    """Whether it is another op's only result, and nothing but one run of `op` reads it."""
    owner = value.owner
    if not isinstance(owner, Operation) or len(owner.results) > 1 or owner.parent is not op.parent:
        return False
    return all(op.is_ancestor(use.operation) for use in value.uses)


def shared_operands(op: Operation, position: Position) -> list[int]:
    """Which operands stop being private. They stay so while handed on to one op, once."""
    if op.name in _READERS:
        return []
    private = ((i, x) for i, x in enumerate(op.operands) if _can_be_private(x))
    return [i for i, x in private if not _is_handed_on(x, op, position)]


def _can_be_private(value: SSAValue) -> bool:
    owner = value.owner
    is_passed = isinstance(owner, Block) or owner.name.startswith(_PRIVATE_SOURCES)
    return is_passed and isinstance(value.type, TensorType)


def _is_handed_on(value: SSAValue, op: Operation, position: Position) -> bool:
    if op.name not in _HAND_ON or sum(operand is value for operand in op.operands) > 1:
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


def factors(term: SSAValue, ops: Sequence[Operation]) -> Sequence[SSAValue]:
    """The operands of a product of plain loads, which BLAS can sum without forming it."""
    if not ops or term.owner is not ops[-1] or ops[-1].name not in ("arith.mulf", "arith.muli"):
        return ()
    plain = all(
        op.name.startswith(_NO_ARITHMETIC) or op.results[0].type.name == "index" for op in ops[:-1]
    )
    return list(ops[-1].operands) if plain else ()
