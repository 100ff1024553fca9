"""A translation whose code reads the clock around each launch. Ordinary code has none of this."""

import time
from collections.abc import Iterator, Sequence
from typing import Any, cast

import numpy as np
from xdsl.ir import Operation

from lowerline.dialects import ll
from lowerline.native.emit import llvm
from lowerline.native.emit.arithmetic import I32, I64, POINTER, Value
from lowerline.native.emit.checked_main import CheckedMain
from lowerline.native.emit.function import Parts

_COUNT, _CAPACITY, _ENTRIES = range(3)
_ENTRY_WORDS = 5  # the launch's number, and two timespecs


class LaunchLog:
    """What one call at a time has launched. Keep it for as long as the code that writes to it."""

    def __init__(self) -> None:
        self.launches: list[ll.LaunchOp] = []
        self.header = np.zeros(3, np.int64)
        self.clear()

    def main_class(self, checked: bool) -> type[llvm.Main]:
        base = _TimedCheckedMain if checked else _TimedMain
        return cast(Any, type("Timed", (base,), {"log": self}))

    def clear(self) -> None:
        """Make room for as many launches as the last call had. Any more go to one spare entry."""
        count = int(self.header[_COUNT])
        self._entries = np.full((count + 1, _ENTRY_WORDS), 0, np.int64)
        self.header[:] = 0, count, self._entries.ctypes.data

    def events(self) -> Iterator[tuple[Operation, int, int]]:
        """Each launch with its start and end in nanoseconds."""
        kept = self._entries[: min(self.header[_COUNT], self.header[_CAPACITY])]
        for number, *clock in kept.tolist():
            yield self.launches[number], clock[0] * 10**9 + clock[1], clock[2] * 10**9 + clock[3]


class _TimedMain(llvm.Main):
    log: LaunchLog

    def op(self, op: Operation, operands: Parts) -> Sequence[Parts]:
        if not isinstance(op, ll.LaunchOp):
            return super().op(op, operands)
        header = Value(POINTER, f"inttoptr (i64 {self.log.header.ctypes.data} to ptr)")
        count, capacity = self.read(I64, header, _COUNT), self.read(I64, header, _CAPACITY)
        self.write(header, _COUNT, [self.binary("add", count, 1)])
        position = self.binary(
            "mul", self.call(I64, "llvm.umin.i64", count, capacity), _ENTRY_WORDS
        )
        entry = self.offset(self.read(POINTER, header, _ENTRIES), I64, position)
        self.write(entry, 0, [I64.constant(len(self.log.launches))])
        self.log.launches.append(op)
        self._read_clock(self.offset(entry, I64, 1))
        results = super().op(op, operands)
        self._read_clock(self.offset(entry, I64, 3))
        return results

    def _read_clock(self, into: Value) -> None:
        self.call(I32, "clock_gettime", I32.constant(time.CLOCK_MONOTONIC), into)


class _TimedCheckedMain(_TimedMain, CheckedMain):
    pass
