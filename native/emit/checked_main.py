"""A main function that tests its accesses, and that its buffers are still alive.

After its limits, a memref carries a ticket and the number that was on it when it was allocated.
Freeing the buffer changes the number. Tickets are reused, but never freed during a call.
"""

from collections.abc import Sequence

from xdsl.dialects import func, memref, scf
from xdsl.dialects.builtin import MemRefType
from xdsl.ir import Block, Operation, SSAValue

from lowerline.dialects import ll
from lowerline.native.emit.arithmetic import I64, POINTER, Unit, Value
from lowerline.native.emit.bounds import TRUE, ZERO, Access, Checked, Limits
from lowerline.native.emit.checked_kernel import FAULTS, OTHERS, STATUS, CheckedKernel
from lowerline.native.emit.function import Parts
from lowerline.native.emit.llvm import CONTEXT, NULL, Main
from lowerline.support.errors import ModelError
from lowerline.support.locations import describe, origin
from lowerline.support.types import shape_of

_LASTING = Value(POINTER, "@lasting")
_NUMBER, _NEXT_SPARE, _TICKET_WORDS = range(3)
_LARGEST = 1 << 62  # bytes that numpy can describe, counting empty axes as 1


class CheckedMain(Checked, Main):
    kernel_class = CheckedKernel

    def __init__(self, unit: Unit, function: func.FuncOp, names: dict[str, str]):
        super().__init__(unit, function, names)
        self.arguments = self.stack(I64, OTHERS + self.widest * (1 + len(Limits._fields)))
        self._spare = self.stack(I64, 1)
        self.write(self._spare, 0, [NULL])
        self._current: Operation = function
        unit.declarations["lasting"] = "@lasting = internal constant i64 0"

    def _status(self, fault: str) -> int:
        node = describe(*origin(self._current)).replace("{}", "{ }")
        self.layout.checks.append((f"{node}: the IR {fault}", False))
        return len(self.layout.checks)

    def require(self, condition: Value, fault: str) -> None:
        if condition != TRUE:
            self.fail_unless(condition, self._status(fault))

    def lasting(self, readable: Value, writable: Value) -> Parts:
        return [*super().lasting(readable, writable), _LASTING, ZERO]

    def argument(self, position: int, like: SSAValue) -> Parts:
        array = super().argument(position, like)
        return [*array, *self.lasting(self._bytes(array, like), ZERO)]

    def block(self, block: Block) -> Parts:
        if isinstance(block.parent_op(), scf.ForOp):
            self.end_of_iteration()
        return super().block(block)

    def result(self, value: SSAValue) -> Parts:
        self._current = self.function.body.block.last_op or self.function
        self._check_whole(value)
        return super().result(value)

    def op(self, op: Operation, operands: Parts) -> Sequence[Parts]:
        self._current = op
        match op:
            case memref.AllocaOp():
                raise ModelError("a memref.alloca belongs in a kernel")
            case memref.DeallocOp():
                self._release(op.memref)
            case ll.HostOp():
                for argument in op.operands:
                    self._check_whole(argument)
        results = super().op(op, operands)
        if isinstance(op, ll.ConstantOp):
            return [[*results[0], *self.lasting(I64.constant(op.value.data.nbytes), ZERO)]]
        if isinstance(op, memref.AllocOp):
            self.cleared(results[0][0], self._bytes(results[0], op.memref))
        if isinstance(op, memref.AllocOp | ll.HostOp):
            return [
                [*x, *self._allocated(op, self._bytes(x, like))]
                for x, like in zip(results, op.results)
            ]
        return results

    def check_access(self, op: Operation, access: Access) -> None:
        self._check_alive(access.buffer)
        super().check_access(op, access)

    def launch(self, op: ll.LaunchOp, tasks: Value, cost: Value, *words: Value) -> None:
        given = [ZERO, CONTEXT]
        for argument, word in zip(op.arguments, words):
            given.append(word)
            if isinstance(argument.type, MemRefType):
                self._check_alive(argument)
                given += self.limits(argument)
        super().launch(op, tasks, self.call(I64, "llvm.smax.i64", cost, ZERO), *given)
        status = self.read(I64, self.arguments, STATUS)
        first, *_ = map(self._status, FAULTS)
        is_fault = self.binary("icmp sgt", status, 0)
        ours = self.select(is_fault, self.binary("add", status, first - 1), status)
        self.fail_unless(self.binary("icmp eq", status, 0), ours.name)

    def _check_whole(self, buffer: SSAValue) -> None:
        """Before Python gets to see it."""
        self._check_alive(buffer)
        (pointer, *sizes), limits = self.array(buffer), self.limits(buffer)
        filled = [self.call(I64, "llvm.umax.i64", size, I64.constant(1)) for size in sizes]
        is_sane = self.binary("icmp ult", self._bytes([pointer, *filled], buffer), _LARGEST)
        end = self.call(
            I64, "llvm.uadd.sat.i64", limits.pointer, self._bytes([pointer, *sizes], buffer)
        )
        fits = self.binary("icmp ule", end, limits.readable)
        for size, wanted in zip(sizes, shape_of(buffer.type)):
            if wanted not in (None, size.number):
                fits = self.both(fits, self.binary("icmp eq", size, wanted))
        self.require(self.both(is_sane, fits), "gives sizes that do not fit their buffer or type")

    # Tickets

    def _allocated(self, op: Operation, size: Value) -> Parts:
        if self.is_offered(op):  # a result, which may lie in the caller's array
            return self.lasting(size, size)
        spare = self.read(POINTER, self._spare, 0)
        wanted, before = I64.constant(8 * _TICKET_WORDS), self.label
        new, done = self.fresh("ticket"), self.fresh("ticketed")
        self.do(f"br {self.binary('icmp eq', spare, NULL)}, label %{new}, label %{done}")
        self.start(new)
        made = self.allocate(wanted)
        self.write(made, _NUMBER, [ZERO, NULL])
        self.do(f"br label %{done}")
        paths = f"[{spare.name}, %{before}], [{made.name}, %{self.label}]"
        self.start(done)
        ticket = self.let(POINTER, f"phi ptr {paths}")
        self.write(self._spare, 0, [self.read(POINTER, ticket, _NEXT_SPARE)])
        return [ZERO, size, size, ticket, self.read(I64, ticket, _NUMBER)]

    def _check_alive(self, buffer: SSAValue) -> None:
        ticket, number = self.values[buffer][-2:]
        if ticket != _LASTING:
            is_alive = self.binary("icmp eq", self.read(I64, ticket, _NUMBER), number)
            self.require(is_alive, "uses a buffer that it has freed")

    def _release(self, buffer: SSAValue) -> None:
        self._check_alive(buffer)
        ticket, number = self.values[buffer][-2:]
        is_whole = self.binary("icmp eq", self.limits(buffer).pointer, 0)
        is_ours = self.both(is_whole, self.binary("icmp ne", ticket, _LASTING))
        self.require(is_ours, "frees an input, a result, a constant or a part of a buffer")
        self.write(
            ticket, _NUMBER, [self.binary("add", number, 1), self.read(POINTER, self._spare, 0)]
        )
        self.write(self._spare, 0, [ticket])
