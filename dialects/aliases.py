"""Which memrefs of a function may share memory."""

from collections.abc import Sequence

from xdsl.dialects import func, memref, scf
from xdsl.dialects.builtin import MemRefType
from xdsl.ir import Block, BlockArgument, Operation, OpResult, Region, SSAValue

from lowerline.dialects import ll
from lowerline.dialects.schedule import KERNEL

CONTROL_FLOW = (scf.IfOp, scf.ForOp, scf.WhileOp)
_VIEWS = (memref.SubviewOp, memref.CastOp, ll.ViewOp)
_ALLOCATIONS = (memref.AllocOp, ll.ConstantOp, ll.HostOp)


def base(buffer: SSAValue) -> SSAValue:
    """The memref that it is a view of, or itself."""
    while type(view := buffer.owner) in _VIEWS:
        buffer = view.operands[0]  # pyright: ignore[reportAttributeAccessIssue]
    return buffer


def is_carried(buffer: SSAValue) -> bool:
    """Whether it is a result or a block argument of a loop or a branch."""
    return isinstance(_defining_op(buffer), CONTROL_FLOW)


def passes_on(loop: scf.WhileOp, k: int) -> bool:
    """Whether each of its regions yields its own argument at that position."""
    sides = ((x.block.args, _yielded(x)) for x in loop.regions)
    return all(k < min(len(given), len(kept)) and given[k] is kept[k] for given, kept in sides)


def buffers_in(op: Operation) -> list[SSAValue]:
    """The memrefs that the op and its regions use."""
    return [x for inner in op.walk() for x in inner.operands if type(x.type) is MemRefType]


class Aliases:
    """An alias analysis. It caches its answers, so the IR must not change."""

    def __init__(self) -> None:
        self._distinct: set[tuple[SSAValue, SSAValue]] = set()
        self._positions: dict[Operation, int] = {}

    def may_alias(self, first: SSAValue, second: SSAValue) -> bool:
        """For two memrefs that dominate one op.

        The later one is traced back through loops and branches. Two values that pass through the
        same one are traced together, so buffers that trade places in a loop stay distinct.
        """
        pending, seen = [(first, second)], set[tuple[SSAValue, SSAValue]]()
        while pending:
            a, b = map(base, pending.pop())
            if a is b:
                return True
            if all(map(_is_allocation, (a, b))) or (a, b) in seen or (a, b) in self._distinct:
                continue
            seen.add((a, b))
            earlier, later = sorted((a, b), key=self._order)
            if _is_allocation(later):
                continue
            if (sources := _sources(later)) is None:
                return True
            others = _sources(earlier) if earlier.owner is later.owner else None
            pending += zip(sources, others or [earlier] * len(sources))
        self._distinct |= seen
        return False

    def _order(self, value: SSAValue) -> tuple[int, int]:
        """A sort key that puts two values which dominate one op in order of definition."""
        owner = value.owner
        block = owner if isinstance(owner, Block) else owner.parent
        assert block is not None
        depth, parent = 0, block.parent_op()
        while parent is not None:
            depth, parent = depth + 1, parent.parent_op()
        if isinstance(owner, Block):
            return depth, -1
        if owner not in self._positions:
            self._positions |= {op: position for position, op in enumerate(block.ops)}
        return depth, self._positions[owner]


def _is_allocation(buffer: SSAValue) -> bool:
    return type(buffer.owner) in _ALLOCATIONS


def _defining_op(value: SSAValue) -> Operation | None:
    return value.owner.parent_op() if isinstance(value.owner, Block) else value.owner


def _yielded(region: Region) -> Sequence[SSAValue]:
    """The operands of its terminator, without a condition."""
    last = region.block.last_op
    assert last is not None
    return last.operands[isinstance(last, scf.ConditionOp) :]


def _sources(value: SSAValue) -> list[SSAValue] | None:
    """Its incoming value on each control-flow path, or None if they are unknown."""
    assert isinstance(value, BlockArgument | OpResult)
    owner, k = value.owner, value.index
    match op := _defining_op(value):
        case scf.IfOp():
            return [_yielded(region)[k] for region in op.regions]
        case scf.ForOp():
            k -= isinstance(owner, Block)
            return [op.iter_args[k], _yielded(op.body)[k]]
        case scf.WhileOp() if owner is op.before_region.block:
            return [op.arguments[k], _yielded(op.after_region)[k]]
        case scf.WhileOp():
            return [_yielded(op.before_region)[k]]
        case func.FuncOp() if op.sym_visibility is None or op.sym_visibility.data == "public":
            return []  # nothing writes to an input
        case func.FuncOp() if KERNEL in op.attributes:
            return []
        case _:
            return None
