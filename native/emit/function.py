"""The ops that kernels and the main function have in common, as LLVM text."""

from collections.abc import MutableMapping, Sequence
from typing import Any, cast

from xdsl.dialects import arith, memref, scf, vector
from xdsl.dialects.builtin import DenseIntOrFPElementsAttr, MemRefType
from xdsl.ir import Attribute, Block, Operation, SSAValue

from lowerline.dialects import instrumentation, ll
from lowerline.dialects.scalar import mnemonic
from lowerline.native.emit import narrow
from lowerline.native.emit.arithmetic import (
    I1,
    I8,
    I32,
    I64,
    POINTER,
    Code,
    Type,
    Unit,
    Value,
    type_of,
)
from lowerline.native.emit.dot import dot
from lowerline.support.dtypes import is_narrow
from lowerline.support.errors import ModelError
from lowerline.support.locations import blame_text
from lowerline.support.stack import recursive
from lowerline.support.types import dtype_of, shape_of, with_dynamic
from lowerline.support.xdsl_fixes import operands_of

Parts = list[Value]
"""The LLVM values of one SSA value: one for a scalar or vector; a memref's pointer and sizes."""

_NOT_FLAT = "on a memref that is not flat"
_REDUCTIONS = {"maximumf": "arith.maximumf", "minimumf": "arith.minimumf"}
_REDUCTIONS |= {"maxsi": "arith.maxsi", "minsi": "arith.minsi"}


def stored(type: Attribute) -> Type:
    """How the elements of a memref lie in memory: booleans are bytes."""
    element = type_of(cast(MemRefType, type).element_type)
    return element.of("i8") if element == I1 else element


class Function(Code):
    def __init__(self, unit: Unit) -> None:
        super().__init__(unit)
        self.values: MutableMapping[SSAValue, Parts] = {}
        self.prologue: list[str] = []
        self.label = "entry"

    def text(self, header: str) -> str:
        return "\n".join([f"{header} #0 {{", "entry:", *self.prologue, *self.lines, "}"])

    def start(self, label: str) -> None:
        self.lines.append(f"{label}:")
        self.label = label

    def stack(self, type: Type, count: int) -> Value:
        """An `alloca` in the entry block, so that one inside a loop does not grow the stack."""
        name = self.fresh()
        self.prologue.append(f"  {name} = alloca {type}, i64 {max(1, count)}, align 64")
        return Value(POINTER, name)

    def offset(self, pointer: Value, type: Type, position: Value | int) -> Value:
        if position == 0:
            return pointer
        position = I64.constant(position) if isinstance(position, int) else position
        return self.let(position.type.of("ptr"), f"getelementptr {type}, {pointer}, {position}")

    def read(self, type: Type, words: Value, position: int) -> Value:
        return self.let(type, f"load {type}, {self.offset(words, I64, position)}")

    def write(self, words: Value, position: int, parts: Sequence[Value]) -> None:
        for k, part in enumerate(parts, position):
            self.do(f"store {part}, {self.offset(words, I64, k)}")

    def sizes(self, type: Attribute, dynamic: Sequence[Value]) -> Parts:
        return [I64.constant(n) if isinstance(n, int) else n for n in with_dynamic(type, dynamic)]

    @recursive
    def block(self, block: Block) -> Parts:
        """Translate all but the terminator, and give the parts of its operands."""
        self.body(block)
        return self.parts(cast(Operation, block.last_op).operands)

    def body(self, block: Block) -> None:
        for op in list(block.ops)[:-1]:
            try:
                self.translate_op(op)
            except ModelError as error:
                blame_text(op, error)
                raise

    def translate_op(self, op: Operation) -> None:
        values = self.values
        operands = [values[x][0] for x in operands_of(op)]
        for result, parts in zip(op.results, self.op(op, operands)):
            if parts[0].type != type_of(result.type):
                raise ModelError(f"the result of {op.name} does not have the type of its operands")
            values[result] = parts

    def parts(self, values: Sequence[SSAValue]) -> Parts:
        return [part for value in values for part in self.values[value]]

    def part_types(self, type: Attribute) -> list[Type]:
        rank = len(shape_of(type)) if isinstance(type, MemRefType) else 0
        return [type_of(type), *[I64] * rank]

    def op(self, op: Operation, operands: Parts) -> Sequence[Parts]:
        type: Any = op.results[0].type if op.results else None
        if narrow.is_conversion(op):
            return [[narrow.convert(self, op, operands[0])]]
        if op.name.startswith(("arith.", "math.", "ll.remf", "vector.fma")):
            return [self._arithmetic(op, operands, type_of(type))]
        match op:  # the commonest first, since each test of an op's class is slow
            case vector.BroadcastOp():
                return [[self.broadcast(operands[0], type_of(type).lanes)]]
            case memref.LoadOp() | vector.LoadOp():
                element = Type(stored(op.operands[0].type).element, type_of(type).lanes)
                address = self._address(op.operands[0], operands[1:])
                return [
                    [self._loaded(self.let(element, f"load {element}, {address}, align 1"), type)]
                ]
            case memref.StoreOp() | vector.StoreOp():
                address = self._address(op.operands[1], operands[2:])
                self.do(f"store {self._storable(operands[0])}, {address}, align 1")
            case vector.MaskedLoadOp() | ll.GatherOp():
                _refuse_if(len(self.values[op.operands[0]]) != 2, op, _NOT_FLAT)
                element = Type(stored(op.operands[0].type).element, type_of(type).lanes)
                address = self._address(op.operands[0], operands[1:2])
                pointers = f"v{element.lanes}p0" if address.type.lanes else "p0"
                name = f"llvm.masked.{'gather' if address.type.lanes else 'load'}.{element.suffix}"
                arguments = (address, operands[2], element.constant(0))
                x = self._loaded(self.call(element, f"{name}.{pointers}", *arguments), type)
                is_zero = isinstance(op, ll.GatherOp) or operands[3].number == 0
                return [[x if is_zero else self.select(operands[2], x, operands[3])]]
            case vector.MaskedStoreOp():
                _refuse_if(len(op.indices) != 1, op, _NOT_FLAT)
                value, address = self._storable(operands[3]), self._address(op.base, operands[1:2])
                self.call(
                    None, f"llvm.masked.store.{value.type.suffix}.p0", value, address, operands[2]
                )
            case vector.CreateMaskOp():
                return [[self._mask(operands[0], type_of(type).lanes)]]
            case vector.ShuffleOp():
                _refuse_if(min(lanes := op.mask.get_values()) < 0, op, "with undefined lanes")
                return [[self.shuffle(operands[0], operands[1], list(lanes))]]
            case vector.BitcastOp():
                return [[self.convert("bitcast", operands[0], type_of(type))]]
            case vector.ReductionOp():
                is_odd = op.acc is not None or operands[0].type.lanes.bit_count() > 1
                _refuse_if(is_odd, op, "with an accumulator, or whose lanes are no power of two")
                return [[self._reduce(op.kind.data.value, operands[0])]]
            case ll.DotOp():
                return [[dot(self, op.signs.data, 16 if op.paired else 32, *operands)]]
            case ll.PrefetchOp():
                address = self._address(op.source, operands[1:])
                how = op.write is not None, 3 if op.near else 2, 1  # the locality, and: data
                self.call(None, "llvm.prefetch.p0", address, *map(I32.constant, how))
            case ll.ZerosOp():
                self.unit.declarations["ll_zeros"] = "@ll_zeros = external global i8, align 64"
                return [[Value(POINTER, "@ll_zeros"), I64.constant(ll.ZEROS)]]
            case memref.AllocaOp():
                buffer = [self.stack(stored(type), type.element_count()), *self.sizes(type, ())]
                return [self.initialized(op, buffer)]
            case ll.ViewOp():
                start = self.offset(operands[0], stored(op.source.type), operands[1])
                return [[start, *self.sizes(type, operands[2:])]]
            case memref.CastOp():
                return [self.values[op.source]]
            case memref.DimOp():
                if (axis := operands[1].number) not in range(len(shape_of(op.source.type))):
                    raise ModelError("the axis of a memref.dim must be a constant below the rank")
                return [[self.values[op.source][1 + int(axis or 0)]]]
            case ll.CheckOp():
                self.check(op, operands[0], operands[1:])
            case instrumentation.PollOp():
                self.poll()
            case instrumentation.MulSatOp():
                return [[self.call(I64, "llvm.smul.fix.sat.i64", *operands, I32.constant(0))]]
            case instrumentation.ActiveLanesOp():
                below, above = (self._unset_lanes(end, operands[0]) for end in ("cttz", "ctlz"))
                return [[below], [self.binary("sub", I64.constant(operands[0].type.lanes), above)]]
            case scf.IfOp():
                return self._if(op, operands[0])
            case scf.ForOp():
                return self.for_loop(op, *operands[:3])
            case scf.WhileOp():
                return self._while(op)
            case _:
                raise ModelError(f"the native backend cannot compile {op.name}")
        return []

    def check(self, op: ll.CheckOp, condition: Value, values: Parts) -> None:
        raise NotImplementedError

    def poll(self) -> None:
        raise NotImplementedError

    def bytes_of(self, buffer: Parts, like: SSAValue) -> Value:
        """The size of a buffer in bytes, saturating. Sizes count as unsigned."""
        size = I64.constant(stored(like.type).bits // 8)
        for factor in sorted(buffer[1:], key=lambda x: x.number is None):
            if size.number is not None and factor.number is not None:
                size = I64.constant(min(size.number * (factor.number % 2**64), 1 << 62))
            else:
                size = self.call(I64, "llvm.umul.fix.sat.i64", size, factor, I32.constant(0))
        return size

    def initialized(self, allocation: Operation, buffer: Parts) -> Parts:
        if instrumentation.ZEROED in allocation.attributes:
            size = self.bytes_of(buffer, allocation.results[0])
            self.call(None, "llvm.memset.p0.i64", buffer[0], I8.constant(0), size, I1.constant(0))
        return buffer

    def _arithmetic(self, op: Operation, operands: Parts, type: Type) -> Parts:
        if not operands and isinstance(op, arith.ConstantOp):
            return [_constant(op)]
        if type == POINTER and isinstance(op, arith.SelectOp):
            pairs = zip(self.values[op.lhs], self.values[op.rhs])
            return [a if a == b else self.select(operands[0], a, b) for a, b in pairs]
        return [self.compute(mnemonic(op), operands, type)]

    def _address(self, buffer: SSAValue, indices: Parts) -> Value:
        position = indices[0] if indices else I64.constant(0)
        for index, size in zip(indices[1:], self.values[buffer][2:]):
            position = self.binary("add", self.binary("mul", position, size), index)
        return self.offset(self.values[buffer][0], stored(buffer.type), position)

    def _loaded(self, x: Value, type: Attribute) -> Value:
        return self.binary("icmp ne", x, 0) if type_of(type).element == "i1" else x

    def _storable(self, x: Value) -> Value:
        return self.convert("zext", x, x.type.of("i8")) if x.type.element == "i1" else x

    def _mask(self, count: Value, lanes: int) -> Value:
        for bound, op in ((0, "arith.maxsi"), (lanes, "arith.minsi")):
            count = self.compute(op, [count, I64.constant(bound)], I64)
        steps = Value(Type("i32", lanes), f"<{', '.join(f'i32 {k}' for k in range(lanes))}>")
        return self.binary(
            "icmp slt", steps, self.broadcast(self.convert("trunc", count, I32), lanes)
        )

    def _unset_lanes(self, end: str, mask: Value) -> Value:
        bits = self.convert("bitcast", mask, Type(f"i{mask.type.lanes}"))
        count = self.call(bits.type, f"llvm.{end}.{bits.type}", bits, I1.constant(0))
        if bits.type == I64:
            return count
        return self.convert("zext" if bits.type.bits < 64 else "trunc", count, I64)

    def _reduce(self, kind: str, x: Value) -> Value:
        op = _REDUCTIONS.get(kind) or f"arith.{kind}{'i' if x.type.element[0] == 'i' else 'f'}"
        while (half := x.type.lanes // 2) > 0:
            low, high = (self.shuffle(x, x, list(range(k, k + half))) for k in (0, half))
            x = self.compute(op, [low, high], low.type)
        return self.let(Type(x.type.element), f"extractelement {x}, i32 0")

    # Control flow

    def _join(self, values: Sequence[SSAValue]) -> tuple[int, Parts]:
        """Names for values that several paths define, and where their phis will go."""
        line = len(self.lines)
        self.lines.append("")
        for value in values:
            self.values[value] = [Value(type, self.fresh()) for type in self.part_types(value.type)]
        return line, self.parts(values)

    def _phis(self, join: tuple[int, Parts], paths: Sequence[tuple[str, Parts]]) -> None:
        line, parts = join
        self.lines[line] = "\n".join(
            f"  {part.name} = phi {part.type} "
            + ", ".join(f"[{given[k].name}, %{label}]" for label, given in paths)
            for k, part in enumerate(parts)
        )

    def _if(self, op: scf.IfOp, condition: Value) -> list[Parts]:
        then, otherwise, end = (self.fresh(name) for name in ("then", "else", "end"))
        self.do(f"br {condition}, label %{then}, label %{otherwise}")
        paths = []
        for label, region in zip((then, otherwise), op.regions):
            self.start(label)
            results = self.block(region.block) if region.blocks else []
            paths.append((self.label, results))
            self.do(f"br label %{end}")
        self.start(end)
        self._phis(self._join(op.results), paths)
        return [self.values[result] for result in op.results]

    def for_loop(self, op: scf.ForOp, start: Value, end: Value, step: Value) -> list[Parts]:
        body, done = self.fresh("for"), self.fresh("done")
        entry, initial = self.label, self.parts(op.iter_args)
        if len(initial) >= self.unit.target.registers // 2 and all(x.number == 0 for x in initial):
            self._vacate_vector_registers()
        self.do(f"br {self.binary('icmp slt', start, end)}, label %{body}, label %{done}")
        self.start(body)
        join = self._join(op.body.block.args)
        results = self.block(op.body.block)
        following = self.binary("add nsw", join[1][0], step)
        self.do(f"br {self.binary('icmp slt', following, end)}, label %{body}, label %{done}")
        self._phis(join, [(entry, [start, *initial]), (latch := self.label, [following, *results])])
        self.start(done)
        self._phis(self._join(op.results), [(entry, initial), (latch, results)])
        return [self.values[result] for result in op.results]

    def _vacate_vector_registers(self) -> None:
        """Clobber the vector registers before a register tile. Otherwise LLVM would rather spill
        the accumulators than an epilogue's constants."""
        stem = "xmm" if self.unit.target.is_x86 else "v"
        names = ",".join(f"~{{{stem}{k}}}" for k in range(self.unit.target.registers))
        self.do(f'call void asm sideeffect "", "{names}"()')

    def _while(self, op: scf.WhileOp) -> list[Parts]:
        test, body, done = (self.fresh(name) for name in ("while", "do", "done"))
        entry, before, after = self.label, op.before_region.block, op.after_region.block
        initial = self.parts(op.arguments)
        self.do(f"br label %{test}")
        self.start(test)
        join = self._join(before.args)
        again = self.block(before)[0]
        passed = [self.values[x] for x in list(before.ops)[-1].operands[1:]]
        self.do(f"br {again}, label %{body}, label %{done}")
        self.start(body)
        self.values.update(zip(after.args, passed))
        results = self.block(after)
        self.end_of_iteration()
        self.do(f"br label %{test}")
        self._phis(join, [(entry, initial), (self.label, results)])
        self.start(done)
        return passed

    def end_of_iteration(self) -> None:
        """Called in each scf.while, which may never end."""


def _refuse_if(is_odd: bool, op: Operation, problem: str) -> None:
    """Reject what MLIR allows but this translation would miscompile."""
    if is_odd:
        raise ModelError(f"the native backend cannot compile a {op.name} {problem}")


def _constant(op: arith.ConstantOp) -> Value:
    type = type_of(op.result.type)
    attribute: Any = op.value
    is_dense = isinstance(attribute, DenseIntOrFPElementsAttr)
    numbers: Any = attribute.get_values() if is_dense else [attribute.value.data]
    if type.element in ("i8", "i16") and is_narrow(dtype := dtype_of(op.result.type)):
        numbers = [narrow.code_of(number, dtype) for number in numbers]
    if not is_dense:
        return type.constant(numbers[0])
    lanes = (Type(type.element).constant(number) for number in numbers)
    return Value(type, f"<{', '.join(map(str, lanes))}>")
