"""Code that tests its own accesses, for IR that was not lowered by this compile.

After its pointer and sizes, each memref carries its `Limits`, through views, branches, loops and
launches. Positions wrap around as addresses do, so no overflow gets an access past its test.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from xdsl.dialects import memref, scf, vector
from xdsl.dialects.builtin import MemRefType, VectorType
from xdsl.ir import Attribute, Operation, SSAValue

from lowerline.dialects import ll
from lowerline.native.emit.arithmetic import I1, I8, I64, Type, Value, type_of
from lowerline.native.emit.function import Function, Parts, stored
from lowerline.support.errors import ModelError
from lowerline.support.types import shape_of

READS = "reads outside a buffer"
WRITES = "writes outside a buffer, or to one that is read-only"
STEPS = "has a loop whose step is not positive, or overflows"

ZERO, TRUE = I64.constant(0), I1.constant(1)
_MOST_STACK = 1 << 20  # bytes of one function's arrays; the schedules need a few thousand
_MOST_VECTORS = 4 << 20  # bytes of one function's vectors, any of which LLVM may put on the stack


class Limits(NamedTuple):
    """In bytes from the start of the allocation."""

    pointer: Value
    readable: Value
    writable: Value


@dataclass(frozen=True)
class Access:
    buffer: SSAValue
    indices: Sequence[SSAValue]
    lanes: int
    writes: bool
    mask: SSAValue | None = None

    @property
    def size(self) -> int:
        """Of an element, in bytes."""
        return stored(self.buffer.type).bits // 8

    @property
    def fault(self) -> str:
        return WRITES if self.writes else READS


def access_of(op: Operation) -> Access | None:
    x = op.operands
    match op:
        case memref.LoadOp() | vector.LoadOp():
            return Access(x[0], x[1:], _lanes(op.results[0]), False)
        case memref.StoreOp() | vector.StoreOp():
            return Access(x[1], x[2:], _lanes(x[0]), True)
        case vector.MaskedLoadOp() | vector.MaskedStoreOp() | ll.GatherOp():
            return Access(x[0], x[1:2], _lanes(x[2]), not op.results, x[2])
    return None


def _lanes(value: SSAValue) -> int:
    return type_of(value.type).lanes or 1


def wrapped(number: int) -> int:
    return (number + 2**63) % 2**64 - 2**63


class Checked(Function):
    _stack_bytes = _vector_bytes = 0

    def require(self, condition: Value, fault: str) -> None:
        """End the run unless the condition holds."""
        raise NotImplementedError

    def lasting(self, readable: Value, writable: Value) -> Parts:
        """The further parts of a whole allocation that is never freed."""
        return [ZERO, readable, writable]

    def part_types(self, type: Attribute) -> list[Type]:
        further = self.lasting(ZERO, ZERO) if isinstance(type, MemRefType) else []
        return [*super().part_types(type), *(x.type for x in further)]

    def further(self, buffer: SSAValue) -> Parts:
        return self.values[buffer][1 + len(shape_of(buffer.type)) :]

    def limits(self, buffer: SSAValue) -> Limits:
        return Limits(*self.further(buffer)[:3])

    def op(self, op: Operation, operands: Parts) -> Sequence[Parts]:
        types = [type_of(x.type) for x in op.results]
        self._refuse_odd(op)
        if access := access_of(op):
            self.check_access(op, access)
        elif isinstance(op, scf.ForOp):
            self.check_loop(op, *operands[:3])
        results = super().op(op, operands)
        if [parts[0].type for parts in results] != types:
            raise ModelError(f"the result of {op.name} does not have the type of its operands")
        type: Any = op.results[0].type if op.results else None
        match op:
            case ll.ViewOp():
                pointer, *rest = self.further(op.source)
                size = stored(op.source.type).bits // 8
                return [[*results[0], self.plus(pointer, self.times(operands[1], size)), *rest]]
            case ll.ZerosOp() | memref.AllocaOp():
                count = ll.ZEROS if isinstance(op, ll.ZerosOp) else type.element_count()
                size = I64.constant(count * stored(type).bits // 8)
                writable = ZERO if isinstance(op, ll.ZerosOp) else self.cleared(results[0][0], size)
                return [[*results[0], *self.lasting(size, writable)]]
            case _:
                pass
        return results

    def cleared(self, memory: Value, size: Value) -> Value:
        """Gives the size. What the memory held before is not for the IR to read."""
        self.call(None, "llvm.memset.p0.i64", memory, I8.constant(0), size, I1.constant(0))
        return size

    def _refuse_odd(self, op: Operation) -> None:
        """What MLIR allows, but the plain translation would get wrong."""
        for type in op.result_types:
            if isinstance(type, VectorType):
                self._vector_bytes += type_of(type).lanes * type_of(type).bits // 8
            elif isinstance(op, memref.AllocaOp) and isinstance(type, MemRefType):
                count = _MOST_STACK + 1 if op.operands else type.element_count()
                self._stack_bytes += count * stored(type).bits // 8
        problem = None
        if self._stack_bytes > _MOST_STACK or self._vector_bytes > _MOST_VECTORS:
            problem = "that may take so much of the stack"
        match op:
            case vector.MaskedLoadOp() | vector.MaskedStoreOp() if len(op.indices) != 1:
                problem = "on a memref that is not flat"
            case vector.ShuffleOp() if min(op.mask.get_values()) < 0:
                problem = "with undefined lanes"
            case vector.ReductionOp() if op.acc or _lanes(op.vector).bit_count() > 1:
                problem = "with an accumulator, or of lanes that are not a power of two"
        if problem:
            raise ModelError(f"the native backend cannot compile a {op.name} {problem}")

    def check_loop(self, op: scf.ForOp, start: Value, end: Value, step: Value) -> None:
        if step.number != 1:
            self.require(self.binary("icmp sgt", step, 0), STEPS)
            room = self.binary("sub", end.type.constant(2 ** (end.type.bits - 1) - 1), step)
            self.require(self.binary("icmp sle", end, room), STEPS)

    def check_access(self, op: Operation, access: Access) -> None:
        position = self.position(access.buffer, [self.values[x][0] for x in access.indices])
        offset = self.times(position, access.size)
        self.require(self.is_inside(access, [offset], access.lanes), access.fault)

    def is_inside(self, access: Access, offsets: Parts, count: int) -> Value:
        """Whether `count` elements from each offset in bytes are, less those that the mask leaves
        out at either end. A vector of offsets is a gather's."""
        limits, size = self.limits(access.buffer), access.size
        mask = access.mask and self.values[access.mask][0]
        first, length = limits.pointer, limits.writable if access.writes else limits.readable
        if mask and (lanes := offsets[0].type.lanes):
            first, room = (self.broadcast(x, lanes) for x in (first, self._room(length, size)))
            places = self.binary("add", offsets[0], first)
            stray = self.binary("and", self.binary("icmp uge", places, room), mask)
            return self.binary("icmp eq", self.convert("bitcast", stray, Type(f"i{lanes}")), 0)
        if not mask:
            return self._all_below(offsets, first, self._room(length, count * size))
        bits = self.convert("bitcast", mask, Type(f"i{mask.type.lanes}"))
        below, above = (self._zeros_at(end, bits) for end in ("cttz", "ctlz"))
        last = self.plus(I64.constant(wrapped(count - 1)), self.times(above, -1))
        lanes = [self.times(lane, size) for lane in (below, last)]
        ends = [self.plus(offset, lane) for offset in offsets for lane in lanes]
        fits = self._all_below(ends, first, self._room(length, size))
        return self.binary("or", fits, self.binary("icmp eq", bits, 0))

    def _zeros_at(self, end: str, bits: Value) -> Value:
        count = self.call(bits.type, f"llvm.{end}.{bits.type}", bits, I1.constant(0))
        if bits.type == I64:
            return count
        return self.convert("zext" if bits.type.bits < 64 else "trunc", count, I64)

    def _room(self, length: Value, size: int) -> Value:
        """The first place from which `size` bytes do not fit."""
        if length.number is not None:
            return I64.constant(max(0, length.number - size + 1))
        return self.call(I64, "llvm.usub.sat.i64", length, I64.constant(size - 1))

    def _all_below(self, offsets: Parts, first: Value, room: Value) -> Value:
        result = TRUE
        for offset in offsets:
            place = self.plus(first, offset)
            if place.number is None or room.number is None or not 0 <= place.number < room.number:
                result = self.both(result, self.binary("icmp ult", place, room))
        return result

    # These fold constants, as LLVM does not across blocks.

    def both(self, a: Value, b: Value) -> Value:
        return b if a == TRUE else a if b == TRUE else self.binary("and", a, b)

    def plus(self, a: Value, b: Value) -> Value:
        if a.number is not None and b.number is not None:
            return I64.constant(wrapped(int(a.number + b.number)))
        return b if a == ZERO else a if b == ZERO else self.binary("add", a, b)

    def times(self, a: Value, factor: int) -> Value:
        if a.number is not None:
            return a.type.constant(wrapped(int(a.number) * factor))
        return a if factor == 1 else self.binary("mul", a, factor)
