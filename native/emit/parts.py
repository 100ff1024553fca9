"""Splits a long function into parts, since LLVM's time is superlinear in a function's length.

A part is an LLVM function that returns 0, or else a status to return at once. A value that another
part uses is spilled to a shared frame where it is defined, and reloaded at each of those uses.
"""

from collections import UserDict
from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

from xdsl.ir import Block, Operation, SSAValue

from lowerline.native.emit.arithmetic import I64, POINTER, Type, Unit, Value
from lowerline.native.emit.function import Function, Parts
from lowerline.support.stack import recursive

FRAME = Value(POINTER, "%frame")
LONGEST = 1000
"""The most ops, arguments or results in one part."""

_Item = TypeVar("_Item")


def _words(type: Type) -> int:
    return max(1, type.lanes)  # no element is wider than a word


class _Values(UserDict[SSAValue, Parts]):
    def __init__(self, code: "SplitFunction") -> None:
        super().__init__()
        self._code, self.words = code, 0
        self._stored: dict[SSAValue, tuple[object, dict[int, int]]] = {}
        """For each spilled value: the part that defines it, and its slots in the frame."""

    def __setitem__(self, value: SSAValue, pieces: Parts) -> None:
        code, places = self._code, {}
        self.data[value] = pieces
        if any(code.part_of.get(use.operation) is not code.part for use in value.uses):
            for k, piece in enumerate(pieces):
                if piece.name.startswith("%"):
                    places[k], self.words = self.words, self.words + _words(piece.type)
                    code.do(f"store {piece}, {code.offset(FRAME, I64, places[k])}, align 8")
            self._stored[value] = code.part, places

    def __getitem__(self, value: SSAValue) -> Parts:
        code, pieces = self._code, list(self.data[value])
        owner, places = self._stored.get(value, (code.part, {}))
        for k, word in places.items() if owner is not code.part else ():
            type, address = pieces[k].type, code.offset(FRAME, I64, word)
            pieces[k] = code.let(type, f"load {type}, {address}, align 8")
        return pieces


class SplitFunction(Function):
    def __init__(self, unit: Unit, block: Block, shared: Sequence[Value]) -> None:
        """Every part gets the `shared` values, and all memory on the stack."""
        super().__init__(unit)
        self.shared, self.texts = list(shared), []
        self.part: object = self
        self.part_of: dict[Operation, object] = {}
        """The part of each op. The outermost terminator has none: `each` reads its operands."""
        self._runs: dict[Block, list[list[Operation]]] = {}
        self._plan(block, self)
        last = list(block.ops)[-1]
        del self.part_of[last]
        self.is_split = bool(self._runs) or max(len(block.args), len(last.operands)) > LONGEST
        if self.is_split:
            self.values = self._frame = _Values(self)
            self.shared.append(FRAME)

    @property
    def frame_bytes(self) -> int:
        return 8 * self._frame.words

    @recursive
    def _plan(self, block: Block, owner: object) -> None:
        *ops, last = block.ops
        sizes = [sum(1 for _ in op.walk()) for op in ops]
        self.part_of[last] = owner
        if sum(sizes) <= LONGEST:
            self.part_of.update((inner, owner) for op in ops for inner in op.walk())
            return
        self._runs[block] = list(_runs(ops, sizes))
        for run in self._runs[block]:
            for op in run:
                self.part_of[op] = run
                for inner in (inner for region in op.regions for inner in region.blocks):
                    self._plan(inner, run)

    def stack(self, type: Type, count: int) -> Value:
        self.shared.append(memory := super().stack(type, count))
        return memory

    def body(self, block: Block) -> None:
        if block not in self._runs:
            return super().body(block)
        for run in self._runs[block]:
            self._call_part(run, self.translate_op)

    def each(self, items: Sequence[_Item], write: Callable[[_Item], None]) -> None:
        """Write code for each of some arguments or results."""
        if not self.is_split:
            for item in items:
                write(item)
        else:
            for run in _runs(items, [1] * len(items)):
                self._call_part(run, write)

    def _call_part(self, run: Sequence[_Item], write: Callable[[_Item], None]) -> None:
        outer = self.lines, self.prologue, self.label, self.part
        self.lines, self.prologue, self.label, self.part = [], [], "entry", run
        for item in run:
            write(item)
        self.do("ret i64 0")
        call = f"i64 {self.fresh('@part')}({', '.join(map(str, self.shared))})"
        self.texts.append(self.text(f"define internal {call}"))
        self.lines, self.prologue, self.label, self.part = outer
        status = self.let(I64, f"call {call}")
        self.fail_unless(self.binary("icmp eq", status, 0), status.name)

    def fail_unless(self, condition: Value, status: int | str) -> None:
        raise NotImplementedError


def _runs(items: Sequence[_Item], sizes: Sequence[int]) -> Iterator[list[_Item]]:
    run, total = [], 0
    for item, size in zip(items, sizes):
        if run and total + size > LONGEST:
            yield run
            run, total = [], 0
        run.append(item)
        total += size
    if run:
        yield run
