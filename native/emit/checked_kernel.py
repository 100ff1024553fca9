"""Kernels that test their accesses, with few tests in their inner loops.

Accesses of one block that lie a constant distance apart share a test. Where their position is
linear in a loop's index, it is tested before the loop, for the first and the last iteration.
"""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from itertools import count

from xdsl.dialects import arith, memref, scf
from xdsl.dialects.builtin import IndexType
from xdsl.ir import Block, Operation, SSAValue

from lowerline.dialects import ll
from lowerline.native import abi
from lowerline.native.emit import bounds
from lowerline.native.emit.arithmetic import I1, I32, I64, POINTER, Unit, Value, type_of
from lowerline.native.emit.bounds import TRUE, ZERO, Access, Checked, access_of, wrapped
from lowerline.native.emit.function import Parts
from lowerline.native.emit.llvm import ARGUMENTS, THREAD, KernelFunction
from lowerline.support.attributes import from_attribute
from lowerline.support.errors import ModelError

FAULTS = (bounds.READS, bounds.WRITES, bounds.STEPS)
# The arguments start with these words. A status is 0, `abi.RAISED`, or a fault's number from 1.
STATUS, CONTEXT, OTHERS = range(3)

_BETWEEN_POLLS = 1 << 18  # iterations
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


class CheckedKernel(Checked, KernelFunction):
    def __init__(self, unit: Unit) -> None:
        super().__init__(unit)
        self._groups: dict[Operation, _AccessGroup] = {}
        self._exits: dict[int, str] = {}
        self._repeats: dict[Block | None, int] = {}
        """How often a loop's body may run between polls. It polls itself if it is not here."""
        self._fuel = self.stack(I64, 1)
        self.write(self._fuel, 0, [I64.constant(_BETWEEN_POLLS)])

    def receive(self, arguments: Sequence[SSAValue]) -> None:
        self._leave_if_stopped()
        words = count(OTHERS)
        for argument in arguments:
            self.values[argument] = [self.read(type_of(argument.type), ARGUMENTS, next(words))]
            if type_of(argument.type) == POINTER:
                limits = [self.read(I64, ARGUMENTS, next(words)) for _ in bounds.Limits._fields]
                self.values[argument] += [ZERO, *limits]

    def text(self, header: str) -> str:
        for status, label in self._exits.items():
            self.start(label)
            if status:  # a Ctrl-C, being negative, wins
                self.do(f"atomicrmw umax {ARGUMENTS}, i64 {status} monotonic")
            self.do("ret void")
        return super().text(header)

    def require(self, condition: Value, fault: str) -> None:
        self._leave_unless(condition, 1 + FAULTS.index(fault))

    def _leave_unless(self, condition: Value, status: int) -> None:
        if condition != TRUE:
            failed = self._exits.setdefault(status, f"exit{len(self._exits)}")
            self._branch(condition, fine := self.fresh("fine"), failed)
            self.start(fine)

    def _branch(self, condition: Value, usual: str, rare: str) -> None:
        weights = '!prof !{!"branch_weights", i32 1000000, i32 1}'
        self.do(f"br {condition}, label %{usual}, label %{rare}, {weights}")

    def op(self, op: Operation, operands: Parts) -> Sequence[Parts]:
        if isinstance(op, memref.DimOp):
            raise ModelError("a kernel has no memref.dim: it does not know the sizes of memrefs")
        return super().op(op, operands)

    # Tests

    def block(self, block: Block) -> Parts:
        if not isinstance(block.parent_op(), scf.ForOp):
            self._group(block)
        elif block not in self._repeats:
            self.end_of_iteration()
        return super().block(block)

    def _group(self, block: Block) -> list[_AccessGroup]:
        groups: dict[object, _AccessGroup] = {}
        for op, access, position in self._positions(block):
            terms = {factors: n for factors, n in position.items() if factors}
            at = position.get((), 0)
            key = access.buffer, access.writes, access.mask, frozenset(terms.items()), at // _WIDEST
            group = groups.setdefault(key, _AccessGroup(access, terms, {}, at, at))
            group.low, group.high = min(group.low, at), max(group.high, at + access.lanes)
            group.offsets[op], self._groups[op] = at, group
        return list(groups.values())

    def _positions(self, block: Block) -> Iterator[tuple[Operation, Access, _Polynomial]]:
        """Of the block's own accesses to flat memrefs."""
        known: dict[SSAValue, _Polynomial] = {}

        def polynomial(x: SSAValue) -> _Polynomial:
            return known.get(x) or ({(x,): 1} if (n := _number(x)) is None else {(): n})

        for op in block.ops:
            if isinstance(op, arith.AddiOp | arith.SubiOp | arith.MuliOp):
                if isinstance(op.result.type, IndexType):
                    known[op.result] = _combined(op, *map(polynomial, op.operands))
            elif (access := access_of(op)) and len(access.indices) == 1:
                if not isinstance(op, ll.GatherOp):
                    yield op, access, polynomial(access.indices[0])

    def check_access(self, op: Operation, access: Access) -> None:
        if (group := self._groups.get(op)) is None:
            super().check_access(op, access)
        elif not group.is_tested:
            back = I64.constant(group.low - group.offsets[op])
            lowest = self.plus(self.values[access.indices[0]][0], back)
            self.require(self._covers(group, self.times(lowest, access.size)), access.fault)

    def _covers(self, group: _AccessGroup, *offsets: Value) -> Value:
        group.is_tested = True
        return self.is_inside(group.access, list(offsets), group.high - group.low)

    def check_loop(self, op: scf.ForOp, start: Value, end: Value, step: Value) -> None:
        super().check_loop(op, start, end, step)
        body, index = op.body.block, op.body.block.args[0]
        groups = [x for x in self._group(body) if start.type == I64 and _is_linear(x, body)]
        moves = any(x.terms.get((index,)) and not x.access.mask for x in groups)
        self._plan_polls(op, 1 if moves else _trips(op))  # a buffer ends any walk along it
        if not groups:
            return
        is_empty, distance = self.binary("icmp sge", start, end), self._distance(start, end, step)
        fine = dict.fromkeys((x.access.fault for x in groups), TRUE)
        reaches = {ZERO: ZERO}
        for group in groups:
            first, slope = self._line(group, index, start)
            if slope not in reaches:  # saturated, so that it cannot wrap around
                arguments = slope, distance, I32.constant(0)
                reaches[slope] = self.call(I64, "llvm.smul.fix.sat.i64", *arguments)
            ends = dict.fromkeys([first, self.plus(first, reaches[slope])])
            fault = group.access.fault
            fine[fault] = self.both(fine[fault], self._covers(group, *ends))
        for fault, condition in fine.items():
            if condition != TRUE:
                self.require(self.binary("or", condition, is_empty), fault)

    def _distance(self, start: Value, end: Value, step: Value) -> Value:
        """From a loop's first index to its last."""
        room = self.binary("sub", self.plus(end, I64.constant(-1)), start)
        distance = self.binary("mul", self.compute("arith.divui", [room, step], I64), step)
        return self.call(I64, "llvm.umin.i64", distance, I64.constant(2**63 - 1))

    def _line(self, group: _AccessGroup, index: SSAValue, start: Value) -> tuple[Value, Value]:
        """The lowest offset in the first iteration, and how it grows with the index, in bytes."""
        first, slope = I64.constant(group.low), ZERO
        for factors, coefficient in group.terms.items():
            others = [self.values[x][0] for x in factors if x is not index] or [I64.constant(1)]
            term = self.times(reduce(partial(self.binary, "mul"), others), coefficient)
            if index in factors:
                slope = self.plus(slope, term)
            else:
                first = self.plus(first, term)
        if ZERO not in (start, slope):
            first = self.plus(first, self.binary("mul", slope, start))
        return self.times(first, group.access.size), self.times(slope, group.access.size)

    # Ctrl-C

    def _plan_polls(self, op: scf.ForOp, trips: float) -> None:
        outer = op.parent_op()
        while outer is not None and not isinstance(outer, scf.ForOp):
            outer = outer.parent_op()
        repeats = trips * (self._repeats.get(outer.body.block, 1) if outer else 1)
        if repeats <= _BETWEEN_POLLS:
            self._repeats[op.body.block] = max(1, int(repeats))

    def end_of_iteration(self) -> None:
        """Now and then, the calling thread lets Python see a Ctrl-C, and the others follow."""
        ask, look, call, done = map(self.fresh, ("ask", "look", "call", "polled"))
        self.write(self._fuel, 0, [fuel := self.binary("sub", self.read(I64, self._fuel, 0), 1)])
        self._branch(self.binary("icmp ne", fuel, 0), done, ask)
        self.start(ask)
        self.write(self._fuel, 0, [I64.constant(_BETWEEN_POLLS)])
        self._branch(self.binary("icmp ne", THREAD, 0), look, call)
        self.start(call)
        context = self.read(POINTER, ARGUMENTS, CONTEXT)
        self._leave_unless(
            self.call(I1, "ll_call_back", context, I64.constant(abi.POLL)), abi.RAISED
        )
        self.do(f"br label %{look}")
        self.start(look)
        self._leave_if_stopped()
        self.do(f"br label %{done}")
        self.start(done)

    def _leave_if_stopped(self) -> None:
        status = self.let(I64, f"load atomic i64, {ARGUMENTS} monotonic, align 8")
        self._leave_unless(self.binary("icmp eq", status, 0), 0)


def _number(x: SSAValue) -> int | None:
    if isinstance(x.owner, arith.ConstantOp) and isinstance(x.type, IndexType):
        return from_attribute(x.owner.value)
    return None


def _trips(op: scf.ForOp) -> float:
    start, end, step = map(_number, op.operands[:3])
    return math.inf if start is None or end is None or not step else (end - start) / step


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
