"""A main function that tests its accesses, and that its buffers are still alive.

Each buffer has a slot in a table, which holds a generation; freeing the buffer starts the next one.
Buffers that are allocated in loops take their slots from a free list. If leaks have emptied that,
they share the last slot, and stay until the run ends.
"""

from functools import reduce
from itertools import count

from xdsl.dialects import func, memref, scf
from xdsl.dialects.builtin import UnitAttr
from xdsl.ir import Block, Operation, Region, SSAValue

from lowerline.dialects import ll, signature
from lowerline.dialects.instrumentation import ZEROED
from lowerline.lowering.cpu.bounds.function import (
    Access,
    FunctionChecker,
    Limits,
    element_size,
    memrefs,
)
from lowerline.lowering.cpu.bounds.kernel import KernelChecker
from lowerline.lowering.cpu.inserter import Term
from lowerline.support.errors import ModelError
from lowerline.support.locations import subject_of
from lowerline.support.types import shape_of

_GENERATION, _SKIP = range(2)  # the columns; a free slot's successor is 1 + its skip further on
_SLOTS_FOR_LOOPS = 1024
_LARGEST = 1 << 62  # bytes that numpy can describe, counting empty axes as 1
_LOOP = scf.ForOp | scf.WhileOp


class MainChecker(FunctionChecker):
    carried = len(Limits._fields)

    def __init__(self, function: func.FuncOp) -> None:
        super().__init__(function)
        self._function, self._results = function, signature.result_allocations(function)
        self._own_slots, self._loops = count(1), 0
        self._freed: set[Term | None] = set()
        """The slots that the code so far may have freed; None stands for any."""

    def run(self) -> None:
        ops, everything = list(self._function.body.block.ops), list(self._function.walk())
        sites = (op for op in everything if isinstance(op, memref.AllocOp | ll.HostOp))
        first = 1 + sum(len(op.results) for op in sites)
        self._last = first + _SLOTS_FOR_LOOPS * any(isinstance(op, _LOOP) for op in everything)
        table = self.allocate(self._last + 1, 2)
        table.attributes[ZEROED], table.memref.name_hint = UnitAttr(), "lifetimes"
        self._table = table.memref
        self.store(first - 1, self._table, 0, _SKIP)  # slot 0 is also the head of the list
        for buffer in memrefs(self._function.args):
            self.limits[buffer] = Limits(0, self.bytes_of(buffer), 0)
        self.check_all(ops)

    def message(self, fault: str) -> str:
        return f"{subject_of(self.anchor)}the IR {fault}"

    def needs_poll(self, block: Block) -> bool:
        return isinstance(block.parent_op(), scf.ForOp)  # an scf.while polls in any main function

    def block(self, block: Block) -> None:
        self._loops += (is_loop := isinstance(block.parent_op(), _LOOP))
        super().block(block)
        self._loops -= is_loop

    def check_access(self, op: Operation, access: Access) -> None:
        self._check_alive(access.buffer)
        super().check_access(op, access)

    def check_op(self, op: Operation) -> None:
        match op:
            case ll.LaunchOp():
                for buffer in memrefs(op.operands):
                    self._check_alive(buffer)
                op.operands[1] = self.value(self.binary("maxsi", op.cost, 0))
                self.pass_on(op, KernelChecker.carried)
            case ll.ConstantOp():
                self.limits[op.result] = Limits(0, op.value.data.nbytes, 0)
            case memref.AllocOp():
                op.attributes[ZEROED] = UnitAttr()  # what it held is not to be read
                self._allocated(op)
            case ll.HostOp() | func.ReturnOp():
                for buffer in op.operands:
                    self._check_whole(buffer)
                self._allocated(op)
            case memref.DeallocOp():
                self._free(op)
            case memref.AllocaOp():
                raise ModelError("a memref.alloca belongs in a kernel")
            case _:
                super().check_op(op)

    def _check_whole(self, buffer: SSAValue) -> None:
        """Before Python gets to see it."""
        self._check_alive(buffer)
        sizes, limits = self.sizes(buffer), self.limits[buffer]
        filled = [self.binary("maxsi", size, 1) for size in sizes]
        room = self.sub(limits.readable, self.bytes_of(buffer))
        declared = zip(sizes, shape_of(buffer.type))
        tests = [
            *(self.compare("sle", 0, x) for x in (*sizes, limits.offset)),
            self.compare("slt", reduce(self.saturated_mul, filled, element_size(buffer)), _LARGEST),
            self.compare("sle", limits.offset, room),
            *(self.compare("eq", size, n) for size, n in declared if n is not None),
        ]
        self.require(reduce(self.both, tests), "gives sizes that do not fit their buffer or type")

    def _allocated(self, op: Operation) -> None:
        self.anchor = op.next_op or op
        for buffer in op.results:
            limits = Limits(0, size := self.bytes_of(buffer), size)
            if self._loops:
                slot = self._after(0)
                self._link(0, self.binary("minui", self._after(slot), self._last))
                generation = self.load(self._table, slot, _GENERATION)
                limits = limits._replace(slot=slot, generation=generation)
            elif op not in self._results:  # which may lie in the caller's array
                limits = limits._replace(slot=next(self._own_slots))
            self.limits[buffer] = limits

    def _after(self, slot: Term) -> Term:
        return self.add(self.add(slot, 1), self.load(self._table, slot, _SKIP))

    def _link(self, slot: Term, successor: Term) -> None:
        self.store(self.sub(successor, self.add(slot, 1)), self._table, slot, _SKIP)

    def _check_alive(self, buffer: SSAValue) -> None:
        *_, slot, generation = self.limits[buffer]
        is_safe = isinstance(slot, int) and not self._loops and self._freed.isdisjoint((slot, None))
        if slot != 0 and not is_safe:
            is_alive = self.compare("eq", self.load(self._table, slot, _GENERATION), generation)
            self.require(is_alive, "uses a buffer that it has freed")

    def _free(self, op: memref.DeallocOp) -> None:
        self._check_alive(op.memref)
        offset, _, _, slot, generation = self.limits[op.memref]
        is_ours = self.both(self.compare("eq", offset, 0), self.compare("slt", 0, slot))
        self.require(is_ours, "frees an input, a result, a constant or a part of a buffer")
        self._freed.add(slot if isinstance(slot, int) else None)
        if not isinstance(slot, int):
            has_own = self.value(self.compare("slt", slot, self._last))
            branch = self.insert(scf.IfOp(has_own, [], Region(Block())))
            op.detach()
            branch.true_region.block.add_ops([op, scf.YieldOp()])
            self._link(slot, self._after(0))
            self._link(0, slot)
        self.store(self.add(generation, 1), self._table, slot, _GENERATION)
