"""A kernel as LLVM text: `void kernel(begin, end, thread, arguments)`.

`arguments` points to its operands, packed in 64-bit words. If it can stop early, two more words
follow: a status that all its threads share, and the context. A status is 0, `abi.RAISED`, or the
number of a fault from 1.
"""

from collections.abc import Sequence
from typing import NamedTuple

from xdsl.dialects import func, scf

from lowerline.dialects import ll
from lowerline.native import abi
from lowerline.native.emit.arithmetic import I1, I64, POINTER, Unit, Value, type_of
from lowerline.native.emit.function import Function, Parts
from lowerline.support.errors import ModelError
from lowerline.support.xdsl_fixes import operands_of

_ARGUMENTS, _THREAD = Value(POINTER, "%arguments"), Value(I64, "%thread")
_BETWEEN_CALLS = 1 << 18  # polls


class Callee(NamedTuple):
    """What a launch must know of its kernel."""

    symbol: str
    can_stop: bool = False
    faults: Sequence[tuple[str, bool]] = ()


def callee_of(function: func.FuncOp, symbol: str) -> Callee:
    stops = [op for op in function.walk() if op.name in ("ll.check", "ll.poll")]
    faults = dict.fromkeys(fault_of(op) for op in stops if isinstance(op, ll.CheckOp))
    return Callee(symbol, bool(stops), list(faults))


def fault_of(op: ll.CheckOp) -> tuple[str, bool]:
    return op.message.data, op.assumption is not None


class KernelFunction(Function):
    def __init__(self, unit: Unit, function: func.FuncOp, callee: Callee) -> None:
        super().__init__(unit)
        self._block, self._callee = function.body.block, callee
        self._exits: dict[int, str] = {}

    def translate(self) -> str:
        fixed = [Value(I64, "%begin"), Value(I64, "%end"), _THREAD]
        self.values.update(zip(self._block.args, ([x] for x in fixed)))
        others = self._block.args[len(fixed) :]
        for position, argument in enumerate(others):
            first = self.read(type_of(argument.type), _ARGUMENTS, position)
            self.values[argument] = [first, I64.constant(0)] if first.type == POINTER else [first]
        if self._callee.can_stop:
            self._status, self._fuel = self.offset(_ARGUMENTS, I64, len(others)), self.stack(I64, 1)
            self.write(self._fuel, 0, [I64.constant(_BETWEEN_CALLS)])
            self._leave_if_stopped()
        self.block(self._block)
        self.do("ret void")
        for status, label in self._exits.items():
            self.start(label)
            if status:  # a Ctrl-C, being negative, wins
                self.do(f"atomicrmw umax {self._status}, i64 {status} monotonic")
            self.do("ret void")
        parameters = ", ".join(map(str, (*fixed, _ARGUMENTS)))
        return self.text(f"define void {self._callee.symbol}({parameters}) nounwind")

    def for_loop(self, op: scf.ForOp, start: Value, end: Value, step: Value) -> list[Parts]:
        """An innermost loop gets frozen copies of the addresses that it starts from. LLVM's
        strength reduction would otherwise spend a quarter of its time on how they came about."""
        ops = list(op.body.walk())
        used = () if scf.ForOp in map(type, ops) else (x for each in ops for x in operands_of(each))
        outer = {x: self.values[x] for x in used if x in self.values}
        for x, (first, *rest) in outer.items():
            if first.type in (I64, POINTER) and first.number is None:
                self.values[x] = [self.let(first.type, f"freeze {first}"), *rest]
        results = super().for_loop(op, start, end, step)
        self.values.update(outer)
        return results

    def check(self, op: ll.CheckOp, condition: Value, values: Parts) -> None:
        if values:
            raise ModelError("an ll.check in a kernel takes no values")
        self._leave_unless(condition, 1 + self._callee.faults.index(fault_of(op)))

    def poll(self) -> None:
        """Check for Ctrl-C. The calling thread asks Python, and the workers read its answer."""
        ask, look, call, done = map(self.fresh, ("ask", "look", "call", "polled"))
        self.write(self._fuel, 0, [fuel := self.binary("sub", self.read(I64, self._fuel, 0), 1)])
        self._branch(self.binary("icmp ne", fuel, 0), done, ask)
        self.start(ask)
        self.write(self._fuel, 0, [I64.constant(_BETWEEN_CALLS)])
        self._branch(self.binary("icmp ne", _THREAD, 0), look, call)
        self.start(call)
        context, request = self.read(POINTER, self._status, 1), I64.constant(abi.POLL)
        self._leave_unless(self.call(I1, "ll_call_back", context, request), abi.RAISED)
        self.do(f"br label %{look}")
        self.start(look)
        self._leave_if_stopped()
        self.do(f"br label %{done}")
        self.start(done)

    def _leave_if_stopped(self) -> None:
        status = self.let(I64, f"load atomic i64, {self._status} monotonic, align 8")
        self._leave_unless(self.binary("icmp eq", status, 0), 0)

    def _leave_unless(self, condition: Value, status: int) -> None:
        failed = self._exits.setdefault(status, f"exit{len(self._exits)}")
        self._branch(condition, fine := self.fresh("fine"), failed)
        self.start(fine)

    def _branch(self, condition: Value, usual: str, rare: str) -> None:
        weights = '!prof !{!"branch_weights", i32 1000000, i32 1}'
        self.do(f"br {condition}, label %{usual}, label %{rare}, {weights}")
