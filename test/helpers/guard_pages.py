"""A test mode in which every buffer of native code touches a page that cannot be accessed.

Inputs, weights, intermediates, results and the calling thread's stack arrays each get a mapping of
their own, with no slack. Inputs and weights are read-only, new buffers hold poison, and freed ones
are unreadable. A stray access or a wrong free ends the process. `pytest --guard-pages=start` and
`=end` run any tests in this mode.
"""

import ctypes
import mmap
import os
import threading
from contextlib import contextmanager, suppress
from functools import cache
from itertools import pairwise
from unittest.mock import patch

import numpy as np

from lowerline import model
from lowerline.dialects import ll
from lowerline.native import generator
from lowerline.native.emit import llvm
from lowerline.native.emit.arithmetic import I64, POINTER, Value
from lowerline.native.emit.function import Function
from lowerline.native.runtime import jit
from lowerline.native.runtime.program import Program

# NaN or -1, and a huge number. They differ so that a result which depends on them does too.
POISON = {"start": 0xFF, "end": 0x7B}

# Code offers its weights and stack arrays to `ll_alloc` with these for a context. The real one
# hands back whatever it is offered, so the same code also runs outside the mode.
_WEIGHT, _STACK = 1, 2

_pointer, _word = ctypes.c_void_p, ctypes.c_int64
_KERNEL = ctypes.CFUNCTYPE(None, _word, _word, _word, _pointer)
_FUNCTIONS = {
    "ll_alloc": ctypes.CFUNCTYPE(_pointer, _pointer, ctypes.c_uint64, _pointer),
    "ll_free": ctypes.CFUNCTYPE(None, _pointer),
    "ll_launch": ctypes.CFUNCTYPE(ctypes.c_bool, _pointer, _pointer, _pointer, _word, _word),
}
_mprotect = ctypes.CDLL(None).mprotect
_mprotect.argtypes = _pointer, ctypes.c_size_t, ctypes.c_int


class _Buffer:
    is_freed = False

    def __init__(self, size, side):
        page = mmap.PAGESIZE
        self._length = -(-size // page) * page
        self._mapping = mmap.mmap(-1, self._length + 2 * page, mmap.MAP_PRIVATE)
        memory = np.frombuffer(self._mapping, np.uint8)
        self._first = memory.ctypes.data + page
        start = page + (self._length - size) * (side == "end")
        self.bytes, self.address = memory[start : start + size], memory.ctypes.data + start
        memory[page : page + self._length] = POISON[side]
        assert _mprotect(memory.ctypes.data, page, 0) == 0
        assert _mprotect(self._first + self._length, page, 0) == 0

    def protect(self, access):
        assert _mprotect(self._first, self._length, access) == 0

    def free(self):
        self.is_freed = True
        self.protect(0)
        self._mapping.madvise(mmap.MADV_DONTNEED)


def fenced(array, side, is_writable=False):
    """A copy whose start, or end, touches a guard page."""
    if not isinstance(array, np.ndarray) or array.dtype == object:
        return array
    buffer = _Buffer(array.nbytes, side)
    copy = buffer.bytes.view(array.dtype).reshape(array.shape)
    copy[...] = array
    buffer.protect(mmap.PROT_READ | mmap.PROT_WRITE * is_writable)
    return copy


class _Library(threading.local):
    """Stands in for the run-time library during a call, and passes other requests on."""

    side = buffers = None

    def __init__(self, real):
        self._real = real

    def ll_alloc(self, context, size, offered):
        if self.side is None:
            return self._real["ll_alloc"](context, size, offered)
        if context in (_WEIGHT, _STACK):
            if (key := (offered, size)) not in self.buffers:
                self.buffers[key] = buffer = _Buffer(size, self.side)
                if context == _WEIGHT:
                    ctypes.memmove(buffer.address, offered, size)
                    buffer.protect(mmap.PROT_READ)
            return self.buffers[key].address
        with suppress(OSError, OverflowError):
            buffer = _Buffer(size, self.side)
            self.buffers[buffer.address] = buffer
            return buffer.address

    def ll_free(self, address):
        if self.side is None:
            return self._real["ll_free"](address)
        if address not in self.buffers or self.buffers[address].is_freed:
            os.abort()  # an exception would not get out of a callback
        self.buffers[address].free()

    def ll_launch(self, context, kernel, arguments, tasks, cycles):
        """On one side, a kernel's tasks run in pieces from last to first, as threads might."""
        if self.side != "start":
            return self._real["ll_launch"](context, kernel, arguments, tasks, cycles)
        bounds = sorted({max(tasks, 0) * k // 5 for k in range(6)})
        for begin, end in reversed(list(pairwise(bounds))):
            _KERNEL(kernel)(begin, end, 0, arguments)
        return True


@cache
def _stand_ins():
    symbols = jit.runtime()._symbols
    library = _Library({name: type(symbols[name]) for name, type in _FUNCTIONS.items()})
    return library, {name: type(getattr(library, name)) for name, type in _FUNCTIONS.items()}


_sides, _recent = [], generator._MemoryCache()
_real_call, _real_op, _real_stack = Program.__call__, llvm.Main.op, Function.stack


def _call(program, arguments, *rest):
    if not _sides:  # an InferenceSession keeps this function
        return _real_call(program, arguments, *rest)
    state, side = vars(_stand_ins()[0]), _sides[-1]
    with patch.dict(state, side=side, buffers={}):
        written = dict(program._image.layout.in_place)
        copies = [fenced(x, side, k in written.values()) for k, x in enumerate(arguments)]
        try:
            results = _real_call(program, list(copies), *rest)
        finally:
            for k in written.values():
                if arguments[k].tobytes() != copies[k].tobytes():
                    arguments[k][...] = copies[k]
        return [arguments[written[k]] if k in written else x for k, x in enumerate(results)]


def _offer(code, kind, size, pointer):
    context = Value(POINTER, f"inttoptr (i64 {kind} to ptr)")
    return code.call(POINTER, "ll_alloc", context, I64.constant(size), pointer)


def _op(main, op, operands):
    results = _real_op(main, op, operands)
    if isinstance(op, ll.ConstantOp):
        results[0][0] = _offer(main, _WEIGHT, op.value.data.nbytes, results[0][0])
    return results


def _stack(function, type, count):
    with patch.object(function, "lines", function.prologue):
        return _offer(function, _STACK, type.bits // 8 * count, _real_stack(function, type, count))


@contextmanager
def guard_pages(side):
    """For the native code that is compiled inside, whenever it runs inside."""
    runtime, callbacks = jit.runtime(), _stand_ins()[1]
    addresses = {name: ctypes.cast(x, _pointer).value for name, x in callbacks.items()}
    with (
        patch.dict(runtime._symbols, addresses),
        patch.object(runtime, "alloc", callbacks["ll_alloc"]),
        patch.object(model, "_cache_folder", lambda _: None),  # keys would not tell the mode
        patch.object(generator, "_recent", _recent),
        patch.object(Program, "__call__", _call),
        patch.object(Program, "shortcut", lambda *arguments: arguments[-1]),
        patch.object(llvm.Main, "op", _op),
        patch.object(Function, "stack", _stack),
    ):
        _sides.append(side)
        try:
            yield
        finally:
            _sides.pop()


def run_fenced(session, feeds):
    """The results, which must be the same with guard pages on either side and with none.

    The InferenceSession must not have compiled anything outside the mode.
    """
    runs = []
    for side in POISON:
        with guard_pages(side):
            runs.append(session.run(None, {name: fenced(x, side) for name, x in feeds.items()}))
    results = session.run(None, feeds)
    np.testing.assert_equal(runs, [results, results])
    return results
