"""Vector-stage IR to LLVM text: a plain translation, with no optimization of its own."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from xdsl.dialects import func, memref
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue

from lowerline.dialects import ll, signature
from lowerline.native import abi
from lowerline.native.arithmetic import I1, I8, I32, I64, POINTER, Unit, Value, type_of
from lowerline.native.function import Function, Parts, stored
from lowerline.support.attributes import from_attribute
from lowerline.support.target import find_target
from lowerline.support.types import dtype_of, shape_of

_CONTEXT, _ARRAYS = Value(POINTER, "%context"), Value(POINTER, "%arrays")


@dataclass
class Translation:
    text: str
    layout: abi.Layout
    constants: list[tuple[int, np.ndarray]] = field(default_factory=list)
    """Each with its offset in the block of weights."""


class Main(Function):
    """`i64 main(context, arrays)`: see `abi` for both."""

    def __init__(self, unit: Unit, function: func.FuncOp, names: dict[str, str]):
        super().__init__(unit)
        self.function, self.names = function, names
        self.results = signature.returned(function)
        self.layout = abi.Layout(
            [(dtype_of(x.type).name, list(shape_of(x.type))) for x in self.results]
        )
        self.constants: dict[int, tuple[int, np.ndarray]] = {}
        self.offered = {_allocation(x): k for k, x in enumerate(self.results)}
        self.weights = self.read(POINTER, _CONTEXT, abi.WEIGHTS)
        widest = max((len(op.operands) for op in function.walk()), default=0)
        self.arguments = self.stack(I64, widest)

    def translate(self) -> str:
        block = self.function.body.block
        for position, argument in enumerate(block.args):
            self.values[argument] = self._array(position, argument)
        self.block(block)
        status = I64.constant(0)
        for position, result in enumerate(self.results):
            offered = self._array(len(block.args) + position, result)
            for ours, theirs in zip(self.values[result], offered):
                status = self.select(
                    self.binary("icmp eq", ours, theirs), status, I64.constant(abi.ELSEWHERE)
                )
        self._exchange(self.parts(self.results))
        self.do(f"ret {status}")
        return self.text(f"define i64 @main({_CONTEXT}, {_ARRAYS})")

    def _array(self, position: int, like: SSAValue) -> Parts:
        pointer, sizes = (self.read(POINTER, _ARRAYS, 2 * position + k) for k in (0, 1))
        dynamic = [self.read(I64, sizes, k) for k, n in enumerate(shape_of(like.type)) if n is None]
        return [pointer, *self.sizes(like.type, dynamic)]

    def _exchange(self, parts: Parts, answer: int = 0) -> None:
        """Leave values in the context for Python."""
        self.layout.exchanged = max(self.layout.exchanged, len(parts), answer)
        self.write(_CONTEXT, abi.EXCHANGE, parts)

    def _fail_unless(self, condition: Value, status: int, parts: Sequence[Value] = ()) -> None:
        fine, failed = self.fresh("fine"), self.fresh("failed")
        self.do(f"br {condition}, label %{fine}, label %{failed}")
        self.start(failed)
        self._exchange([x if x.type.bits == 64 else self.convert("sext", x, I64) for x in parts])
        self.do(f"ret i64 {status}")
        self.start(fine)

    def _call_back(self, request: Value) -> None:
        succeeded = self.call(I1, "ll_call_back", _CONTEXT, request)
        self._fail_unless(succeeded, abi.RAISED)

    def end_of_iteration(self) -> None:
        self._fail_unless(self.call(I1, "ll_poll", _CONTEXT), abi.RAISED)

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
                self._fail_unless(operands[0], len(self.layout.checks), operands[1:])
            case ll.LaunchOp():
                kernel = Value(POINTER, self.names[op.kernel.root_reference.data])
                self.write(self.arguments, 0, operands[2:])
                self.call(None, "ll_launch", _CONTEXT, kernel, self.arguments, *operands[:2])
            case ll.ThreadsOp():
                workers = self.read(I64, self.read(POINTER, _CONTEXT, abi.POOL), abi.WORKERS)
                return [[self.binary("add", workers, 1)]]
            case ll.HostOp():
                return self._host(op)
            case _:
                return super().op(op, operands)
        return []

    def _alloc(self, op: memref.AllocOp, dynamic: Parts) -> Parts:
        """A result goes straight into the array that the caller offers, if that is large enough."""
        buffer = [Value(POINTER, "null"), *self.sizes(op.memref.type, dynamic)]
        size, offered = self._bytes(buffer, op.memref), buffer[0]
        if op in self.offered and op.parent is self.function.body.block:
            position = self.offered[op]
            array = self._array(len(self.function.args) + position, self.results[position])
            fits = self.binary("icmp ule", size, self._bytes(array, op.memref))
            offered = self.select(fits, array[0], offered)
        buffer[0] = self.call(POINTER, "ll_alloc", _CONTEXT, size, offered)
        self._fail_unless(
            self.binary("icmp ne", buffer[0], Value(POINTER, "null")), abi.NO_MEMORY, [size]
        )
        return buffer

    def _host(self, op: ll.HostOp) -> list[Parts]:
        call: dict[str, Any] = op.call()
        call["arguments"] = [(dtype_of(x.type).name, len(shape_of(x.type))) for x in op.operands]
        self.layout.hosts.append(call)
        ranks = [len(shape_of(type)) for type in op.result_types]
        self._exchange(self.parts(op.operands), sum(ranks) + len(ranks))
        self._call_back(I64.constant(len(self.layout.hosts) - 1))
        words = iter(range(abi.EXCHANGE, abi.EXCHANGE + sum(ranks) + len(ranks)))
        return [
            [self.read(type, _CONTEXT, next(words)) for type in (POINTER, *[I64] * rank)]
            for rank in ranks
        ]


def _allocation(value: SSAValue) -> object:
    while isinstance(value.owner, ll.ViewOp | memref.CastOp):
        value = value.owner.operands[0]
    return value.owner


def _kernel(unit: Unit, function: func.FuncOp, name: str) -> str:
    code, arguments = Function(unit), Value(POINTER, "%arguments")
    begin, end, thread, *rest = function.body.block.args
    code.values |= {begin: [Value(I64, "%begin")], end: [Value(I64, "%end")]}
    code.values[thread] = [Value(I64, "%thread")]
    for position, argument in enumerate(rest):
        first = code.read(type_of(argument.type), arguments, position)
        code.values[argument] = [first, I64.constant(0)] if first.type == POINTER else [first]
    code.block(function.body.block)
    code.do("ret void")
    return code.text(
        f"define internal void {name}(i64 %begin, i64 %end, i64 %thread, {arguments}) nounwind"
    )


def translate(module: ModuleOp, make_main: Callable[..., Main] = Main) -> Translation:
    target = find_target(from_attribute(module.attributes[signature.TARGET]))
    entry, unit = signature.entry_point(module), Unit(target)
    kernels = [op for op in module.ops if isinstance(op, func.FuncOp) and op.sym_visibility]
    names = {kernel.sym_name.data: f"@kernel{k}" for k, kernel in enumerate(kernels)}
    main = make_main(unit, entry, names)
    functions = [
        main.translate(),
        *(_kernel(unit, k, names[k.sym_name.data]) for k in kernels),
    ]
    header = [f'target triple = "{target.triple}"', *unit.declarations.values()]
    text = "\n\n".join(["\n".join(header), *functions]) + "\n"
    return Translation(text, main.layout, list(main.constants.values()))
