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

from lowerline.dialects import instrumentation, ll, signature
from lowerline.native import abi
from lowerline.native.emit.arithmetic import I1, I8, I32, I64, POINTER, Unit, Value
from lowerline.native.emit.function import Parts
from lowerline.native.emit.kernel import Callee, KernelFunction, callee_of, fault_of
from lowerline.native.emit.parts import FRAME, SplitFunction
from lowerline.native.weights import Borrower
from lowerline.support import linux
from lowerline.support.dtypes import raw
from lowerline.support.locations import located, subject_of
from lowerline.support.target import Target
from lowerline.support.types import dtype_of, shape_of

CONTEXT, _ARRAYS = Value(POINTER, "%context"), Value(POINTER, "%arrays")
NULL = Value(POINTER, "null")


@dataclass
class Translation:
    text: str
    target: Target
    layout: abi.Layout
    constants: list[tuple[int, np.ndarray]] = field(default_factory=list)
    """Each constant, with its offset in the weights buffer."""


class Main(SplitFunction):
    """`i64 main(context, arrays)`: see `abi` for both."""

    def __init__(
        self, unit: Unit, function: func.FuncOp, callees: dict[str, Callee], borrower: Borrower
    ):
        super().__init__(unit, function.body.block, [CONTEXT, _ARRAYS])
        self.function, self._callees = function, callees
        self.results = signature.returned(function)
        self.layout = abi.Layout(
            [(raw(dtype_of(x.type)).name, list(shape_of(x.type))) for x in self.results]
        )
        self.constants: dict[int, tuple[int, np.ndarray]] = {}
        self._borrower, self._borrowed = borrower, dict[int, tuple[int, int] | None]()
        self.layout.in_place = signature.updated_arguments(function)
        self.preallocated = signature.result_allocations(function)
        self.weights = self.read(POINTER, CONTEXT, abi.WEIGHTS)
        self.shared.append(self.weights)
        launches = (op for op in function.walk() if isinstance(op, ll.LaunchOp))
        widest = max((len(op.arguments) for op in launches), default=0)
        self._words, self._verdict = self.stack(I64, widest + 2), self.stack(I64, 1)

    def translate(self) -> str:
        block, words = self.function.body.block, count(abi.EXCHANGE)
        if self.is_split:
            size = self.let(I64, "load i64, ptr @frame.bytes")
            self.do(f"{FRAME.name} = bitcast {self.allocate(size)} to ptr")

        def load_argument(argument: BlockArgument) -> None:
            self.values[argument] = self._array(argument.index, argument)

        def store_result(position: int) -> None:
            array, status = self.values[self.results[position]], self.read(I64, self._verdict, 0)
            preallocated = self._array(len(block.args) + position, self.results[position])
            for ours, theirs in zip(array, preallocated):
                is_same = self.binary("icmp eq", ours, theirs)
                status = self.select(is_same, status, I64.constant(abi.ELSEWHERE))
                self.write(CONTEXT, next(words), [ours])
            self.write(self._verdict, 0, [status])

        self.each(block.args, load_argument)
        self.body(block)
        self.write(self._verdict, 0, [I64.constant(abi.DONE)])
        self.each(range(len(self.results)), store_result)
        self.layout.exchanged = max(self.layout.exchanged, next(words) - abi.EXCHANGE)
        self.do(f"ret {self.read(I64, self._verdict, 0)}")
        if self.is_split:
            self.texts.append(f"@frame.bytes = private constant i64 {self.frame_bytes}")
        return "\n\n".join([self.text(f"define i64 @main({CONTEXT}, {_ARRAYS})"), *self.texts])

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

    def check(self, op: ll.CheckOp, condition: Value, values: Parts) -> None:
        message, guards = fault_of(op)
        self.layout.checks.append((located(op, message), guards))
        self.fail_unless(condition, len(self.layout.checks), values)

    def poll(self) -> None:
        self.fail_unless(self.call(I1, "ll_poll", CONTEXT), abi.RAISED)

    def end_of_iteration(self) -> None:
        self.poll()

    def op(self, op: Operation, operands: Parts) -> Sequence[Parts]:
        match op:
            case ll.ConstantOp():
                return [[self._address_of(op.value.data), *self.sizes(op.result.type, ())]]
            case memref.AllocOp():
                return [self.initialized(op, self._alloc(op, operands))]
            case memref.DeallocOp():
                self.call(None, "ll_free", operands[0])
            case ll.LaunchOp():
                self._launch(op, *operands)
            case ll.ThreadsOp():
                workers = self.read(I64, self.read(POINTER, CONTEXT, abi.POOL), abi.WORKERS)
                return [[self.binary("add", workers, 1)]]
            case instrumentation.ClockOp():
                clock = I32.constant(linux.CONSTANTS["CLOCK_MONOTONIC"])
                self.call(I32, "clock_gettime", clock, self._words)
                seconds, rest = (self.read(I64, self._words, k) for k in (0, 1))
                return [[self.binary("add", self.binary("mul", seconds, 10**9), rest)]]
            case ll.HostOp():
                return self._host(op)
            case _:
                return super().op(op, operands)
        return []

    def _address_of(self, array: np.ndarray) -> Value:
        if id(array) not in self._borrowed:
            self._borrowed[id(array)] = self._borrower.find(array)
        if found := self._borrowed[id(array)]:
            lender = self.read(POINTER, self.read(POINTER, CONTEXT, abi.BORROWED), found[0])
            return self.offset(lender, I8, found[1])
        if id(array) not in self.constants:
            self.constants[id(array)] = self.layout.weights, array
            self.layout.weights += -(-array.nbytes // abi.ALIGNMENT) * abi.ALIGNMENT
        return self.offset(self.weights, I8, self.constants[id(array)][0])

    def _launch(self, op: ll.LaunchOp, tasks: Value, cost: Value, *words: Value) -> None:
        symbol, can_stop, faults = self._callees[op.kernel_name]
        self.write(self._words, 0, [*words, I64.constant(0), CONTEXT] if can_stop else words)
        kernel = Value(POINTER, symbol)
        goes_on = self.call(I1, "ll_launch", CONTEXT, kernel, self._words, tasks, cost)
        self.fail_unless(goes_on, abi.RAISED)
        if can_stop:
            status = self.read(I64, self._words, len(words))
            check = self.binary("add", status, len(self.layout.checks))
            ours = self.select(self.binary("icmp sgt", status, 0), check, status)
            self.fail_unless(self.binary("icmp eq", status, 0), ours.name)
            subject = located(op, subject_of(op)) if faults else ""
            self.layout.checks += [(subject + message, guards) for message, guards in faults]

    def _alloc(self, op: memref.AllocOp, dynamic: Parts) -> Parts:
        """A result goes straight into the caller's preallocated array, if that is large enough."""
        buffer = [NULL, *self.sizes(op.memref.type, dynamic)]
        size, preallocated = self.bytes_of(buffer, op.memref), NULL
        if op in self.preallocated:
            position = self.preallocated[op]
            array = self._array(len(self.function.args) + position, self.results[position])
            fits = self.binary("icmp ule", size, self.bytes_of(array, self.results[position]))
            preallocated = self.select(fits, array[0], preallocated)
        return [self.allocate(size, preallocated), *buffer[1:]]

    def allocate(self, size: Value, preallocated: Value = NULL) -> Value:
        memory = self.call(POINTER, "ll_alloc", CONTEXT, size, preallocated)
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
            [part for x in op.operands for part in self.values[x]], sum(ranks) + len(ranks)
        )
        self._call_back(I64.constant(len(self.layout.hosts) - 1))
        words = iter(range(abi.EXCHANGE, abi.EXCHANGE + sum(ranks) + len(ranks)))
        return [
            [self.read(type, CONTEXT, next(words)) for type in (POINTER, *[I64] * rank)]
            for rank in ranks
        ]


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


def translate_kernel(function: func.FuncOp, callee: Callee, target: Target) -> str:
    """One kernel as an LLVM module of its own."""
    return _module(unit := Unit(target), [KernelFunction(unit, function, callee).translate()])


def translate_main(
    function: func.FuncOp, callees: dict[str, Callee], target: Target, borrower: Borrower
) -> Translation:
    """The main function alone, with its kernels only declared."""
    unit = Unit(target, {x.symbol: f"declare void {x.symbol}()" for x in callees.values()})
    main = Main(unit, function, callees, borrower)
    text = _module(unit, [main.translate()])
    return Translation(text, target, main.layout, list(main.constants.values()))


def translate(module: ModuleOp, target: Target) -> Translation:
    """Vector IR is right on any target, though fast only on the one that it was scheduled for."""
    unit, kernels, symbols = Unit(target), launched(module), kernel_symbols(module)
    callees = {name: callee_of(x, symbols[name]) for name, x in zip(symbols, kernels)}
    main = Main(unit, signature.entry_point(module), callees, Borrower())
    texts = [main.translate()]
    texts += [KernelFunction(unit, *x).translate() for x in zip(kernels, callees.values())]
    return Translation(_module(unit, texts), target, main.layout, list(main.constants.values()))


def kernel_symbols(module: ModuleOp) -> dict[str, str]:
    """The symbol that `translate` gives each kernel, by its name in the IR."""
    names = (kernel.sym_name.data for kernel in launched(module))
    return {name: _readable_symbol(name, k) for k, name in enumerate(names)}


def _readable_symbol(name: str, number: int) -> str:
    """The prefix keeps it apart from those of the run-time library and of C."""
    plain = re.sub(r"\W", "_", name, flags=re.ASCII)[:100]
    return f"@kernel.{name}" if plain == name else f"@kernel.{plain}.{number}"
