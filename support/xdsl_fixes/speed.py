"""Quicker forms of what a compile does most: making, cloning, walking and freeing ops."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from operator import attrgetter
from typing import Any

from xdsl.dialects.builtin import UNKNOWN_LOC, LocationAttr
from xdsl.ir import (
    Attribute,
    Block,
    BlockArgument,
    Operation,
    OpResult,
    Region,
    SSAValue,
    SSAValues,
    Use,
)
from xdsl.ir.core import BlockOps
from xdsl.irdl import IRDLOperation
from xdsl.printer import Printer

from lowerline.support.stack import recursive

_NO_VALUES: Any = SSAValues()
_new = object.__new__
operands_of: Callable[[Operation], Sequence[SSAValue]] = attrgetter("_operands")
"""`op.operands` builds a view each time."""


def append_op(
    block: Block,
    op_class: type[Operation],
    operands: Sequence[SSAValue],
    result_types: Sequence[Attribute],
    properties: Mapping[str, Attribute],
    location: LocationAttr,
) -> Operation:
    """`block.add_op(op_class.create(...))`, at a third of the cost. Properties have no defaults."""
    op = _new(op_class)
    uses, results = [], []
    for operand in operands:
        use = _new(Use)
        use._operation, use._index = op, len(uses)
        use._prev_use, use._next_use = None, (first := operand.first_use)
        uses.append(use)
        operand.first_use = use
        if first is not None:
            first._prev_use = use
    for type in result_types:
        result = _new(OpResult)
        result.first_use, result._name, result._type = None, None, type
        result.op, result.index = op, len(results)
        results.append(result)
    op._operands, op._operand_uses = SSAValues(operands) if uses else _NO_VALUES, tuple(uses)
    op.results = SSAValues(results) if results else _NO_VALUES
    op.properties, op.attributes = {**properties}, {}
    op.location, op.regions, op.parent = location, (), block
    op._prev_op, op._next_op = (last := block._last_op), None
    if last is None:
        block._first_op = op
    else:
        last._next_op = op
    block._last_op = op
    return op


_clone_any = Operation.clone_without_regions


def _clone(
    self: Operation,
    value_mapper: dict[SSAValue, SSAValue] | None = None,
    block_mapper: dict[Block, Block] | None = None,
    **options: bool,
) -> Operation:
    """Most ops are cloned as part of a region, which gives them their operands afterwards."""
    if self.regions or self._successors or value_mapper is None or options != _PART_OF_REGION:
        return _clone_any(self, value_mapper, block_mapper, **options)
    op, results = object.__new__(type(self)), []
    for old in self.results:
        results.append(new := OpResult(old.type, op, old.index))
        value_mapper[old], new._name = new, old._name
    op.results, op.regions, op.location = SSAValues(results), (), self.location
    op.properties, op.attributes = self.properties.copy(), self.attributes.copy()
    op._operands, op._operand_uses = _NO_VALUES, ()
    op.parent = op._prev_op = op._next_op = None
    return op


_PART_OF_REGION = {"clone_name_hints": True, "clone_operands": False}


def release(op: Operation, *, is_isolated: bool = False) -> list[SSAValue]:
    """Free an op's regions at once, and give their values. The collector would take far longer.

    If the op `is_isolated`, no value outside it has to be told that its uses are gone.
    """
    values, regions = [], list(op.regions)
    op.regions = ()
    for region in regions:
        if (block := region.first_block) is None:
            continue
        values += block.args
        for inner in block.ops:
            values += inner.results
            regions += inner.regions
            if is_isolated:
                for use in inner._operand_uses:
                    use._prev_use = None
            else:
                for operand, use in zip(inner._operands, inner._operand_uses):
                    operand.remove_use(use)
            inner._operands = inner._operand_uses = inner.results = inner.regions = _NO_VALUES
            inner.parent = inner._prev_op = inner._next_op = None
        vars(block).clear()
        vars(region).clear()
    return values


_walk_recursively = Operation.walk


def _walk(
    self: Operation, *, reverse: bool = False, region_first: bool = False
) -> Iterator[Operation]:
    """xDSL nests three generators for each level of regions."""
    if reverse or region_first:
        return _walk_recursively(self, reverse=reverse, region_first=region_first)
    return _parents_first(self)


def _ops(self: BlockOps) -> Iterator[Operation]:
    """Like xDSL's iterator, it lets the caller remove the current op, but is much quicker."""
    following = self.block._first_op
    while (op := following) is not None:
        following = op._next_op
        yield op


def _parents_first(op: Operation) -> Iterator[Operation]:
    pending: list[Iterator[Operation]] = [iter([op])]
    while pending:
        for op in pending[-1]:
            yield op
            if op.regions:
                pending.append(x for each in op.regions for block in each.blocks for x in block.ops)
                break
        else:
            pending.pop()


def _init_block(
    self: Block, ops: Iterable[Operation] = (), *, arg_types: Iterable[Attribute] = ()
) -> None:
    """xDSL runs an import statement for each argument."""
    self._args = tuple([BlockArgument(x, self, k, UNKNOWN_LOC) for k, x in enumerate(arg_types)])
    self._first_op = self._last_op = None
    if ops:
        self.add_ops(ops)


def _value_at(self: SSAValues, key: int | slice) -> Any:
    found = tuple.__getitem__(self, key)
    return SSAValues(found) if type(key) is slice else found  # pyright: ignore[reportArgumentType]


Block.__init__, SSAValues.__getitem__ = _init_block, _value_at  # pyright: ignore
Operation.walk = _walk
Operation.clone_without_regions = _clone  # pyright: ignore[reportAttributeAccessIssue]
BlockOps.__iter__ = _ops  # pyright: ignore[reportAttributeAccessIssue]
for _class, _name, _field in (  # a getter in Python takes several times as long
    (SSAValue, "type", "_type"),
    (OpResult, "owner", "op"),
    (Use, "operation", "_operation"),
    (Operation, "next_op", "_next_op"),
    (Block, "last_op", "_last_op"),
    (Block, "args", "_args"),
):
    setattr(_class, _name, property(attrgetter(_field)))
for _class in (
    SSAValue,
    Operation,
    IRDLOperation,
    Block,
):  # xDSL spells out identity in Python, which is slow
    _class.__hash__, _class.__eq__ = object.__hash__, object.__eq__  # pyright: ignore
for _class, _method in (
    *((Region, name) for name in ("clone_into", "drop_all_references", "verify")),
    (Printer, "print_region"),
):
    setattr(_class, _method, recursive(getattr(_class, _method)))
