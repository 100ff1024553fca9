"""The tests that kernels and main functions have in common.

Each memref has `Limits`, which are values that go with it through views, branches, loops and
launches. Positions wrap around as addresses do, so no overflow gets an access past its test.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any, NamedTuple

from xdsl.dialects import arith, func, memref, scf, vector
from xdsl.dialects.builtin import MemRefType, StringAttr, UnitAttr, VectorType, i1
from xdsl.ir import Block, Operation, OpResult, SSAValue, SSAValues

from lowerline.dialects import instrumentation, ll
from lowerline.lowering.cpu.inserter import Inserter, Term, folded
from lowerline.support.errors import ModelError
from lowerline.support.stack import recursive
from lowerline.support.types import INDEX, dtype_of, shape_of, vector_type

_READS = "reads outside a buffer"
_WRITES = "writes outside a buffer, or to one that is read-only"
_STEPS = "has a loop whose step is not positive, or overflows"
_MOST_STACK = 1 << 20  # bytes of one function's arrays; the schedules need a few thousand
_MOST_VECTORS = 4 << 20  # bytes of one function's vectors, any of which LLVM may put on the stack
_CARRIERS = {scf.ForOp, scf.WhileOp, scf.IfOp, scf.YieldOp, scf.ConditionOp}
_HAS_ITS_SIZES = memref.AllocOp | memref.AllocaOp | ll.ViewOp | ll.ConstantOp


class Limits(NamedTuple):
    offset: Term
    """Of the memref. This and the next two are in bytes from the start of the allocation."""
    readable: Term
    writable: Term
    slot: Term = 0
    """These two tell a main function whether it is still alive. Slot 0 is never freed."""
    generation: Term = 0


@dataclass(frozen=True)
class Access:
    buffer: SSAValue
    indices: Sequence[SSAValue]
    lanes: int
    writes: bool
    mask: SSAValue | None = None

    @property
    def fault(self) -> str:
        return _WRITES if self.writes else _READS


def access_of(op: Operation) -> Access | None:
    x = op.operands
    match op.name:
        case "memref.load" | "vector.load":
            return Access(x[0], x[1:], _lanes(op.results[0]), False)
        case "memref.store" | "vector.store":
            return Access(x[1], x[2:], _lanes(x[0]), True)
        case "vector.maskedload" | "vector.maskedstore" | "ll.gather":
            if len(shape_of(x[0].type)) != 1:
                raise ModelError(f"the native backend's {op.name} takes only a flat memref")
            return Access(x[0], x[1:2], _lanes(x[2]), not op.results, x[2])
        case _:
            return None


def _lanes(value: SSAValue) -> int:
    return value.type.element_count() if isinstance(value.type, VectorType) else 1


def element_size(buffer: SSAValue) -> int:
    return dtype_of(buffer.type).itemsize


def memrefs(values: Sequence[SSAValue]) -> list[SSAValue]:
    return [x for x in values if type(x.type) is MemRefType]


class FunctionChecker(Inserter):
    carried: int
    """How many of the limits it needs."""

    def __init__(self, function: func.FuncOp) -> None:
        super().__init__(function)
        self.limits: dict[SSAValue, Limits] = {}
        self._stack_bytes = self._vector_bytes = 0

    def require(self, condition: Term, fault: str) -> None:
        if condition is not True:
            self.create(ll.CheckOp, [condition], message=StringAttr(self.message(fault)))

    def message(self, fault: str) -> str:
        return f"the IR {fault}"

    def needs_poll(self, block: Block) -> bool:
        raise NotImplementedError

    def pass_on(self, op: Operation, count: int) -> None:
        """Give it the limits of its memrefs, as further operands."""
        if further := [x for buffer in memrefs(op.operands) for x in self.limits[buffer][:count]]:
            op.operands = [*op.operands, *map(self.value, further)]

    def receive(self, values: Sequence[SSAValue], new: Callable[[], SSAValue]) -> None:
        for buffer in memrefs(values):
            self.limits[buffer] = Limits(*(new() for _ in range(self.carried)))

    @recursive
    def block(self, block: Block) -> None:
        """One whose arguments come with their limits."""
        ops = list(block.ops)
        self.receive(block.args, lambda: block.insert_arg(INDEX, len(block.args)))
        if ops and self.needs_poll(block):
            self.anchor = ops[0]
            self.create(instrumentation.PollOp, [])
        self.check_all(ops)

    def check_all(self, ops: Sequence[Operation]) -> None:
        for op in ops:
            self.anchor = op
            self._count_stack(op)
            if type(op) in _CARRIERS:
                self._carry(op)
            elif access := access_of(op):
                self.check_access(op, access)
            elif op.regions or memrefs([*op.operands, *op.results]):
                self.check_op(op)

    def _carry(self, op: Operation) -> None:
        def new_result() -> SSAValue:
            op.results = SSAValues([*op.results, OpResult(INDEX, op, len(op.results))])
            return op.results[-1]

        if isinstance(op, scf.ForOp):
            self.check_loop(op)
        self.pass_on(op, self.carried)
        for block in (block for region in op.regions for block in region.blocks):
            self.block(block)
        self.receive(op.results, new_result)

    def check_op(self, op: Operation) -> None:
        """One that has to do with memrefs. What is not known here does not get through."""
        match op:
            case ll.ViewOp():
                source = self.limits[op.source]
                offset = self.add(source.offset, self.mul(op.offset, element_size(op.source)))
                limits = source._replace(offset=offset)
            case memref.CastOp():
                limits = self.limits[op.source]
            case arith.SelectOp():
                pairs = zip(self.limits[op.lhs], self.limits[op.rhs])
                limits = Limits(
                    *(a if a == b else self.apply("select", op.cond, a, b) for a, b in pairs)
                )
            case ll.ZerosOp():
                limits = Limits(0, ll.ZEROS * element_size(op.result), 0)
            case memref.AllocaOp():
                op.attributes[instrumentation.ZEROED] = UnitAttr()  # what it held is not to be read
                limits = Limits(0, size := self.bytes_of(op.memref), size)
            case memref.DimOp() | ll.PrefetchOp():
                return
            case _:
                raise ModelError(f"the native backend cannot compile {op.name}")
        self.limits[op.results[0]] = limits

    def _count_stack(self, op: Operation) -> None:
        kind: Any
        for kind in op.result_types:
            if type(kind) is VectorType:
                self._vector_bytes += kind.element_count() * dtype_of(kind).itemsize
            elif type(op) is memref.AllocaOp:
                count = _MOST_STACK + 1 if op.operands else kind.element_count()
                self._stack_bytes += count * dtype_of(kind).itemsize
        if self._stack_bytes > _MOST_STACK or self._vector_bytes > _MOST_VECTORS:
            problem = "that may take so much of the stack"
            raise ModelError(f"the native backend cannot compile a {op.name} {problem}")

    def size(self, buffer: SSAValue, axis: int) -> Term:
        """After a cast, a loop or a branch, the type need not tell the truth."""
        static = shape_of(buffer.type)[axis]
        if static is not None and isinstance(buffer.owner, _HAS_ITS_SIZES):
            return static
        return self.create(memref.DimOp, [buffer, axis], INDEX)[0]

    def sizes(self, buffer: SSAValue) -> list[Term]:
        return [self.size(buffer, axis) for axis in range(len(shape_of(buffer.type)))]

    def bytes_of(self, buffer: SSAValue) -> Term:
        """Of one that has been allocated, so that this does not overflow."""
        return reduce(self.mul, self.sizes(buffer), element_size(buffer))

    def check_loop(self, op: scf.ForOp) -> None:
        if folded(op.step) != 1:
            end, step, bits = op.ub, op.step, getattr(op.step.type, "bitwidth", 64)
            if step.type != INDEX:
                end, step = (self.apply("index_cast", x) for x in (end, step))
            fits = self.compare("sle", end, self.sub(2 ** (bits - 1) - 1, step))
            self.require(self.both(self.compare("slt", 0, step), fits), _STEPS)

    def check_access(self, op: Operation, access: Access) -> None:
        if isinstance(op, ll.GatherOp):
            return self.require(self._gathers_inside(access), access.fault)
        position: Term = access.indices[0] if access.indices else 0
        for axis, index in enumerate(access.indices[1:], 1):
            position = self.add(self.mul(position, self.size(access.buffer, axis)), index)
        offset = self.mul(position, element_size(access.buffer))
        self.require(self.is_inside(access, [offset], access.lanes), access.fault)

    def is_inside(self, access: Access, offsets: Sequence[Term], count: int) -> Term:
        """Whether `count` elements from each offset in bytes are, less those that the mask leaves
        out at either end."""
        size = element_size(access.buffer)
        if access.mask is None:
            return self._all_fit(access, offsets, count * size)
        begin, end = self._active_lanes(access.mask)
        lanes = [self.mul(x, size) for x in (begin, self.add(end, count - access.lanes - 1))]
        fits = self._all_fit(access, [self.add(x, lane) for x in offsets for lane in lanes], size)
        return self.binary("ori", fits, self.compare("eq", end, 0))

    def _gathers_inside(self, access: Access) -> Term:
        assert access.mask is not None
        indices, truths = (vector_type(x, access.lanes) for x in (INDEX, i1))
        size = element_size(access.buffer)
        scale, first, room = (
            self.create(vector.BroadcastOp, [x], indices)[0]
            for x in (size, self.limits[access.buffer].offset, self._room(access, size))
        )
        places = self.apply("muli", access.indices[0], scale, type=indices)
        places = self.apply("addi", places, first, type=indices)
        is_outside = self.apply("cmpi uge", places, room, type=truths)
        stray = self.apply("andi", is_outside, access.mask, type=truths)
        return self.compare("eq", self._active_lanes(stray)[1], 0)

    def _active_lanes(self, mask: SSAValue) -> Sequence[SSAValue]:
        return self.create(instrumentation.ActiveLanesOp, [mask], INDEX, INDEX)

    def _room(self, access: Access, size: int) -> Term:
        """The first place from which `size` bytes do not fit."""
        limits = self.limits[access.buffer]
        length = limits.writable if access.writes else limits.readable
        return self.binary("maxsi", self.sub(length, size - 1), 0)

    def _all_fit(self, access: Access, offsets: Sequence[Term], size: int) -> Term:
        first, room = self.limits[access.buffer].offset, self._room(access, size)
        return reduce(self.both, [self.compare("ult", self.add(first, x), room) for x in offsets])
