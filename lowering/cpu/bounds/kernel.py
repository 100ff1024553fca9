"""Kernels that test their accesses, with few tests in their inner loops.

Accesses of one block that lie a constant distance apart share a test. Where their position is
linear in a loop's index, it is tested before the loop, for the first and the last iteration.
"""

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import reduce

from xdsl.dialects import arith, func, memref, scf
from xdsl.ir import Block, Operation, SSAValue

from lowerline.dialects import ll
from lowerline.lowering.cpu.bounds.function import Access, FunctionChecker, access_of, element_size
from lowerline.lowering.cpu.inserter import MOST, Term, folded, wrapped
from lowerline.support.errors import ModelError
from lowerline.support.types import INDEX

_MOST_UNPOLLED = 1 << 18  # iterations
_MOST_TERMS, _MOST_FACTORS = 16, 4
_WIDEST = 1 << 32  # elements that one test covers

_Polynomial = dict[tuple[SSAValue, ...], int]


@dataclass
class _AccessGroup:
    """Accesses at `terms` plus constants, which reach from `low` to just before `high`."""

    access: Access
    terms: _Polynomial
    offsets: dict[Operation, int]
    low: int
    high: int
    is_tested: bool = False


class KernelChecker(FunctionChecker):
    carried = 3

    def __init__(self, function: func.FuncOp) -> None:
        super().__init__(function)
        self._groups: dict[Operation, _AccessGroup] = {}
        self._repeats: dict[Block | None, int] = {}
        """How often a loop's body may run between polls. It polls itself if it is not here."""

    def check_op(self, op: Operation) -> None:
        if isinstance(op, memref.DimOp) and folded(op.index) == 0:
            raise ModelError("a kernel has no memref.dim: it does not know the sizes of memrefs")
        super().check_op(op)

    def block(self, block: Block) -> None:
        if not isinstance(block.parent_op(), scf.ForOp):
            self._group(block)
        super().block(block)

    def _group(self, block: Block) -> list[_AccessGroup]:
        groups: dict[object, _AccessGroup] = {}
        for op, access, position in _positions(block):
            terms = {factors: n for factors, n in position.items() if factors}
            at = position.get((), 0)
            key = access.buffer, access.writes, access.mask, frozenset(terms.items()), at // _WIDEST
            group = groups.setdefault(key, _AccessGroup(access, terms, {}, at, at))
            group.low, group.high = min(group.low, at), max(group.high, at + access.lanes)
            group.offsets[op], self._groups[op] = at, group
        return list(groups.values())

    def check_access(self, op: Operation, access: Access) -> None:
        if (group := self._groups.get(op)) is None:
            super().check_access(op, access)
        elif not group.is_tested:
            lowest = self.add(access.indices[0], group.low - group.offsets[op])
            offset = self.mul(lowest, element_size(access.buffer))
            self.require(self._covers(group, offset), access.fault)

    def _covers(self, group: _AccessGroup, *offsets: Term) -> Term:
        group.is_tested = True
        return self.is_inside(group.access, offsets, group.high - group.low)

    def check_loop(self, op: scf.ForOp) -> None:
        super().check_loop(op)
        body, index = op.body.block, op.body.block.args[0]
        groups = [x for x in self._group(body) if index.type == INDEX and _is_linear(x, body)]
        moves = any(x.terms.get((index,)) and not x.access.mask for x in groups)
        self._plan_polls(op, 1 if moves else _trips(op))  # a buffer ends any walk along it
        if not groups:
            return
        is_empty, distance = self.compare("sle", op.ub, op.lb), self._distance(op)
        fine: dict[str, Term] = {}
        reaches: dict[Term, Term] = {}
        for group in groups:
            first, slope = self._line(group, index, op.lb)
            if slope not in reaches:  # saturated, so that it cannot wrap around
                reaches[slope] = self.saturated_mul(slope, distance)
            ends, fault = (
                dict.fromkeys([first, self.add(first, reaches[slope])]),
                group.access.fault,
            )
            fine[fault] = self.both(fine.get(fault, True), self._covers(group, *ends))
        for fault, condition in fine.items():
            self.require(self.binary("ori", condition, is_empty), fault)

    def _distance(self, op: scf.ForOp) -> Term:
        """From a loop's first index to its last."""
        steps = self.binary("divui", self.sub(self.sub(op.ub, 1), op.lb), op.step)
        return self.binary("minui", self.mul(steps, op.step), MOST)

    def _line(self, group: _AccessGroup, index: SSAValue, start: SSAValue) -> tuple[Term, Term]:
        """The lowest offset in the first iteration, and how it grows with the index, in bytes."""
        first, slope, size = group.low, 0, element_size(group.access.buffer)
        for factors, coefficient in group.terms.items():
            term = reduce(self.mul, (x for x in factors if x is not index), coefficient)
            if index in factors:
                slope = self.add(slope, term)
            else:
                first = self.add(first, term)
        return self.mul(self.add(first, self.mul(slope, start)), size), self.mul(slope, size)

    def _plan_polls(self, op: scf.ForOp, trips: float) -> None:
        outer = op.parent_op()
        while outer is not None and not isinstance(outer, scf.ForOp):
            outer = outer.parent_op()
        repeats = trips * (self._repeats.get(outer.body.block, 1) if outer else 1)
        if repeats <= _MOST_UNPOLLED:
            self._repeats[op.body.block] = max(1, int(repeats))

    def needs_poll(self, block: Block) -> bool:
        if isinstance(loop := block.parent_op(), scf.WhileOp):
            return block is loop.after_region.block
        return isinstance(loop, scf.ForOp) and block not in self._repeats


def _positions(block: Block) -> Iterator[tuple[Operation, Access, _Polynomial]]:
    """Of the block's own accesses to flat memrefs."""
    known: dict[SSAValue, _Polynomial] = {}

    def polynomial(x: SSAValue) -> _Polynomial:
        return known.get(x) or ({(): n} if isinstance(n := folded(x), int) else {(x,): 1})

    for op in block.ops:
        if op.name in ("arith.addi", "arith.subi", "arith.muli"):
            if op.results[0].type == INDEX:
                known[op.results[0]] = _combined(op, *map(polynomial, op.operands))
        elif (access := access_of(op)) and len(access.indices) == 1:
            if not isinstance(op, ll.GatherOp):
                yield op, access, polynomial(access.indices[0])


def _trips(op: scf.ForOp) -> float:
    match folded(op.lb), folded(op.ub), folded(op.step):
        case int(start), int(end), int(step) if step:
            return (end - start) / step
        case _:
            return math.inf


def _combined(op: Operation, a: _Polynomial, b: _Polynomial) -> _Polynomial:
    """Empty if it would be long."""
    total = Counter[tuple[SSAValue, ...]]()
    if isinstance(op, arith.MuliOp):
        for left, m in a.items():
            total.update({left + right: m * n for right, n in b.items()})
    else:
        total.update(a)
        (total.subtract if isinstance(op, arith.SubiOp) else total.update)(b)
    is_short = len(total) <= _MOST_TERMS and max(map(len, total)) <= _MOST_FACTORS
    return {factors: wrapped(n) for factors, n in total.items()} if is_short else {}


def _is_linear(group: _AccessGroup, body: Block) -> bool:
    """Whether only the index changes the accesses from one iteration to the next, and evenly."""

    def changes(x: SSAValue | None) -> bool:
        return x is not None and (x.owner is body or x.owner.parent is body)

    index = body.args[0]
    return not any(map(changes, (group.access.buffer, group.access.mask))) and all(
        [*filter(changes, factors)] in ([], [index]) for factors in group.terms
    )
