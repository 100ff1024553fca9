"""Vector-stage IR to LLVM text: a plain translation, with no optimization of its own."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import count
from typing import Any

import numpy as np
from xdsl.dialects import func, memref
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import BlockArgument, Operation, SSAValue

from lowerline.dialects import ll, signature
from lowerline.native import abi
from lowerline.native.emit.arithmetic import I1, I8, I32, I64, POINTER, Unit, Value, type_of
from lowerline.native.emit.function import Function, Parts, stored
from lowerline.native.emit.parts import FRAME, Divided
from lowerline.support.dtypes import raw
from lowerline.support.target import Target
from lowerline.support.types import dtype_of, shape_of

CONTEXT, _ARRAYS = Value(POINTER, "%context"), Value(POINTER, "%arrays")
NULL = Value(POINTER, "null")
ARGUMENTS, THREAD = Value(POINTER, "%arguments"), Value(I64, "%thread")


@dataclass
class Translation:
    text: str
    target: Target
    layout: abi.Layout
    constants: list[tuple[int, np.ndarray]] = field(default_factory=list)
    """Each with its offset in the block of weights."""


class KernelFunction(Function):
    """`void kernel(begin, end, thread, arguments)`, with the rest of its arguments in words."""

    def translate(self, function: func.FuncOp, name: str) -> str:
        block, fixed = function.body.block, [Value(I64, "%begin"), Value(I64, "%end"), THREAD]
        self.values.update(zip(block.args, ([x] for x in fixed)))
        self.receive(block.args[len(fixed) :])
        self.block(block)
        self.do("ret void")
        parameters = ", ".join(map(str, (*fixed, ARGUMENTS)))
        return self.text(f"define void {name}({parameters}) nounwind")

    def receive(self, arguments: Sequence[SSAValue]) -> None:
        for position, argument in enumerate(arguments):
            first = self.read(type_of(argument.type), ARGUMENTS, position)
            self.values[argument] = [first, I64.constant(0)] if first.type == POINTER else [first]


class Main(Divided):
    """`i64 main(context, arrays)`: see `abi` for both."""

    kernel_class = KernelFunction

    def __init__(self, unit: Unit, function: func.FuncOp, names: dict[str, str]):
        super().__init__(unit, function.body.block, [CONTEXT, _ARRAYS])
        self.function, self.names = function, names
        self.results = signature.returned(function)
        self.layout = abi.Layout(
            [(raw(dtype_of(x.type)).name, list(shape_of(x.type))) for x in self.results]
        )
        self.constants: dict[int, tuple[int, np.ndarray]] = {}
        self.offered = {_allocation(x): k for k, x in enumerate(self.results)}
        self.weights = self.read(POINTER, CONTEXT, abi.WEIGHTS)
        self.shared.append(self.weights)
        launches = (op for op in function.walk() if isinstance(op, ll.LaunchOp))
        self.widest = max((len(op.arguments) for op in launches), default=0)
        self.arguments, self._verdict = self.stack(I64, self.widest), self.stack(I64, 1)

    def translate(self) -> str:
        block, words = self.function.body.block, count(abi.EXCHANGE)
        if self.is_divided:
            size = self.let(I64, "load i64, ptr @frame.bytes")
            self.do(f"{FRAME.name} = bitcast {self.allocate(size)} to ptr")

        def receive(argument: BlockArgument) -> None:
            self.values[argument] = self.argument(argument.index, argument)

        def deliver(position: int) -> None:
            array, status = self.result(self.results[position]), self.read(I64, self._verdict, 0)
            offered = self._array(len(block.args) + position, self.results[position])
            for ours, theirs in zip(array, offered):
                is_same = self.binary("icmp eq", ours, theirs)
                status = self.select(is_same, status, I64.constant(abi.ELSEWHERE))
                self.write(CONTEXT, next(words), [ours])
            self.write(self._verdict, 0, [status])

        self.each(block.args, receive)
        self.body(block)
        self.write(self._verdict, 0, [I64.constant(abi.DONE)])
        self.each(range(len(self.results)), deliver)
        self.layout.exchanged = max(self.layout.exchanged, next(words) - abi.EXCHANGE)
        self.do(f"ret {self.read(I64, self._verdict, 0)}")
        if self.is_divided:
            self.texts.append(f"@frame.bytes = private constant i64 {self.frame_bytes}")
        return "\n\n".join([self.text(f"define i64 @main({CONTEXT}, {_ARRAYS})"), *self.texts])

    def result(self, value: SSAValue) -> Parts:
        return self.array(value)

    def argument(self, position: int, like: SSAValue) -> Parts:
        return self._array(position, like)

    def _array(self, position: int, like: SSAValue) -> Parts:
        pointer, sizes = (self.read(POINTER, _ARRAYS, 2 * position + k) for k in (0, 1))
        dynamic = [self.read(I64, sizes, k) for k, n in enumerate(shape_of(like.type)) if n is None]
        return [pointer, *self.sizes(like.type, dynamic)]

    def _exchange(self, parts: Parts, answer: int = 0) -> None:
        """Leave values in the context for Python."""
        self.layout.exchanged = max(self.layout.exchanged, len(parts), answer)
        self.write(CONTEXT, abi.EXCHANGE, parts)

    def fail_unless(self, condition: Value, status: int | str, parts: Sequence[Value] = ()) -> None:
        fine, failed = self.fresh("fine"), self.fresh("failed")
        self.do(f"br {condition}, label %{fine}, label %{failed}")
        self.start(failed)
        self._exchange([x if x.type.bits == 64 else self.convert("sext", x, I64) for x in parts])
        self.do(f"ret i64 {status}")
        self.start(fine)

    def _call_back(self, request: Value) -> None:
        succeeded = self.call(I1, "ll_call_back", CONTEXT, request)
        self.fail_unless(succeeded, abi.RAISED)

    def end_of_iteration(self) -> None:
        self.fail_unless(self.call(I1, "ll_poll", CONTEXT), abi.RAISED)

    def _bytes(self, buffer: Parts, like: SSAValue) -> Value:
        size = I64.constant(stored(like.type).bits // 8)
        for factor in buffer[1:]:
            if size.number is not None and factor.number is not None:
                size = I64.constant(min(size.number * factor.number, 1 << 62))
            else:
                size = self.call(I64, "llvm.umul.fix.sat.i64", size, factor, I32.constant(0))
        return size

    def op(self, op: Operation, operands: Parts) -> Sequence[Parts]:
        match op:
            case ll.ConstantOp():
                array = op.value.data
                if id(array) not in self.constants:
                    self.constants[id(array)] = self.layout.weights, array
                    self.layout.weights += -(-array.nbytes // abi.ALIGNMENT) * abi.ALIGNMENT
                start = self.offset(self.weights, I8, self.constants[id(array)][0])
                return [[start, *self.sizes(op.result.type, ())]]
            case memref.AllocOp():
                return [self._alloc(op, operands)]
            case memref.DeallocOp():
                self.call(None, "ll_free", operands[0])
            case ll.CheckOp():
                self.layout.checks.append((op.message.data, op.assumption is not None))
                self.fail_unless(operands[0], len(self.layout.checks), operands[1:])
            case ll.LaunchOp():
                self.launch(op, *operands)
            case ll.ThreadsOp():
                workers = self.read(I64, self.read(POINTER, CONTEXT, abi.POOL), abi.WORKERS)
                return [[self.binary("add", workers, 1)]]
            case ll.HostOp():
                return self._host(op)
            case _:
                return super().op(op, operands)
        return []

    def launch(self, op: ll.LaunchOp, tasks: Value, cost: Value, *words: Value) -> None:
        self.write(self.arguments, 0, words)
        kernel = Value(POINTER, self.names[op.kernel_name])
        self.call(None, "ll_launch", CONTEXT, kernel, self.arguments, tasks, cost)

    def is_offered(self, op: Operation) -> bool:
        return op in self.offered and op.parent is self.function.body.block

    def _alloc(self, op: memref.AllocOp, dynamic: Parts) -> Parts:
        """A result goes straight into the array that the caller offers, if that is large enough."""
        buffer = [NULL, *self.sizes(op.memref.type, dynamic)]
        size, offered = self._bytes(buffer, op.memref), NULL
        if self.is_offered(op):
            position = self.offered[op]
            array = self._array(len(self.function.args) + position, self.results[position])
            fits = self.binary("icmp ule", size, self._bytes(array, self.results[position]))
            offered = self.select(fits, array[0], offered)
        return [self.allocate(size, offered), *buffer[1:]]

    def allocate(self, size: Value, offered: Value = NULL) -> Value:
        memory = self.call(POINTER, "ll_alloc", CONTEXT, size, offered)
        self.fail_unless(self.binary("icmp ne", memory, NULL), abi.NO_MEMORY, [size])
        return memory

    def _host(self, op: ll.HostOp) -> list[Parts]:
        call: dict[str, Any] = op.call()
        call["arguments"] = [
            (raw(dtype_of(x.type)).name, len(shape_of(x.type))) for x in op.operands
        ]
        self.layout.hosts.append(call)
        ranks = [len(shape_of(type)) for type in op.result_types]
        self._exchange(
            [part for x in op.operands for part in self.array(x)], sum(ranks) + len(ranks)
        )
        self._call_back(I64.constant(len(self.layout.hosts) - 1))
        words = iter(range(abi.EXCHANGE, abi.EXCHANGE + sum(ranks) + len(ranks)))
        return [
            [self.read(type, CONTEXT, next(words)) for type in (POINTER, *[I64] * rank)]
            for rank in ranks
        ]


def _allocation(value: SSAValue) -> object:
    while isinstance(value.owner, ll.ViewOp | memref.CastOp):
        value = value.owner.operands[0]
    return value.owner


def _attributes(target: Target) -> str:
    values = {
        "target-cpu": "x86-64" if target.is_x86 else "generic",
        "target-features": ",".join(f"+{name}" for name in target.features),
        "tune-cpu": target.tuning,
    }
    return "attributes #0 = { " + " ".join(f'"{key}"="{x}"' for key, x in values.items()) + " }"


def _module(unit: Unit, texts: Sequence[str]) -> str:
    header = [f'target triple = "{unit.target.triple}"', *unit.declarations.values()]
    return "\n\n".join(["\n".join(header), *texts, _attributes(unit.target)]) + "\n"


def launched(module: ModuleOp) -> list[func.FuncOp]:
    ops = signature.entry_point(module).walk()
    names = {op.kernel_name for op in ops if isinstance(op, ll.LaunchOp)}
    return [op for op in module.ops if isinstance(op, func.FuncOp) and op.sym_name.data in names]


def translate_kernel(
    function: func.FuncOp, symbol: str, target: Target, kernel_class: type[KernelFunction]
) -> str:
    """As an LLVM module of its own."""
    return _module(unit := Unit(target), [kernel_class(unit).translate(function, symbol)])


def translate_main(
    function: func.FuncOp, symbols: dict[str, str], target: Target, main_class: type[Main]
) -> Translation:
    """Without its kernels, which have these symbols."""
    unit = Unit(target, {symbol: f"declare void {symbol}()" for symbol in symbols.values()})
    main = main_class(unit, function, symbols)
    text = _module(unit, [main.translate()])
    return Translation(text, target, main.layout, list(main.constants.values()))


def translate(module: ModuleOp, target: Target, main_class: type[Main] = Main) -> Translation:
    """Vector IR is right on any target, though fast only on the one that it was scheduled for."""
    unit, symbols = Unit(target), kernel_symbols(module)
    main = main_class(unit, signature.entry_point(module), symbols)
    kernels = zip(launched(module), symbols.values())
    texts = [main.translate(), *(main.kernel_class(unit).translate(*x) for x in kernels)]
    return Translation(_module(unit, texts), target, main.layout, list(main.constants.values()))


def kernel_symbols(module: ModuleOp) -> dict[str, str]:
    """By their names in the IR, what `translate` calls the kernels."""
    names = (kernel.sym_name.data for kernel in launched(module))
    return {name: _readable_symbol(name, k) for k, name in enumerate(names)}


def _readable_symbol(name: str, number: int) -> str:
    """The prefix keeps it apart from those of the run-time library and of C."""
    plain = re.sub(r"\W", "_", name, flags=re.ASCII)[:100]
    return f"@kernel.{name}" if plain == name else f"@kernel.{plain}.{number}"
