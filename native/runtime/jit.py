"""Loads machine code into this process, and holds what all compiled models share."""

import ctypes
import os
import weakref
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from llvmlite import binding

from lowerline.native import abi
from lowerline.native.runtime import arrays, library, objects, pool
from lowerline.native.runtime.shortcut import Shortcut
from lowerline.support import forks
from lowerline.support.target import find_target

_new_function = ctypes.PYFUNCTYPE(
    ctypes.py_object, ctypes.c_void_p, ctypes.py_object, ctypes.c_void_p
)(("PyCFunction_NewEx", ctypes.pythonapi))


def aligned(size: int) -> np.ndarray:
    """Zeroed bytes that start on a cache line, with three more lines after them."""
    memory = np.zeros(size + 4 * abi.ALIGNMENT, np.uint8)
    return memory[-memory.ctypes.data % abi.ALIGNMENT :]


class Runtime:
    """What all models of this process share."""

    def __init__(self, code: bytes) -> None:
        self._symbols: dict[str, int] = {}
        self._library = self.link(code, library.EXPORTS)
        self._symbols = {name: self._library[name] for name in library.EXPORTS}
        word, pointer = ctypes.c_int64, ctypes.c_void_p
        self.alloc = ctypes.PYFUNCTYPE(pointer, pointer, word, pointer)(self._symbols["ll_alloc"])
        self.reset = ctypes.PYFUNCTYPE(None, pointer, ctypes.c_bool)(self._symbols["ll_reset"])
        self._stop = ctypes.CFUNCTYPE(None, pointer)(self._symbols["ll_stop"])
        self._call = ctypes.PYFUNCTYPE(word, pointer, pointer)(self._symbols["ll_call_unlocked"])
        self._reads_arrays = arrays.has_known_layout()
        self._users: set[int] = set()
        self._process = os.getpid()
        self.callback: int = self._symbols["ll_ask_python"]
        self._slots = aligned(pool.MOST_THREADS * pool.SLOT_WORDS * 8)
        self.pool: int = self._slots.ctypes.data
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(self))  # workers outlive the interpreter
        forks.watch(self)

    def link(self, code: bytes, exports: tuple[str, ...]) -> Any:
        """Load an object file. The code stays for as long as the result does."""
        builder = binding.JITLibraryBuilder().add_object_img(code).add_current_process()
        for name, address in self._symbols.items():
            builder.import_symbol(name, address)
        for name in exports:
            builder.export_symbol(name)
        # A linker never forgets a library, so each has its own, which goes with it.
        with (
            objects.target_machine(find_target().triple, 1) as machine,
            binding.create_lljit_compiler(machine, use_jit_link=True) as linker,
        ):
            return builder.link(linker, "lowerline")

    def runner(self, context: int) -> Callable[[list[np.ndarray]], int]:
        """Runs the context's model on its arguments and preallocated results; gives the status."""
        if not self._reads_arrays:
            return lambda given: self._call(context, arrays.described(given).ctypes)
        return _new_function(self._symbols["ll_run"], context, None)

    def shortcut(self, fields: Shortcut) -> Callable[[Any], Any]:
        if not self._reads_arrays:
            return fields.otherwise
        return _new_function(self._symbols["ll_shortcut"], fields, None)

    def keep_workers_for(self, user: object) -> None:
        """The workers end when the last user is collected."""
        self._users.add(id(user))
        weakref.finalize(user, self._leave, id(user)).atexit = False

    def _leave(self, user: int) -> None:
        self._users.discard(user)
        if not self._users and self._process == os.getpid():  # a fork frees other threads' objects
            self._stop(self.pool)

    def after_fork(self) -> None:
        """A child has none of its parent's workers. Its first run starts its own."""
        self._slots[:], self._process = 0, os.getpid()


@cache
def library_code() -> bytes:
    host = find_target()
    text = f'target triple = "{host.triple}"\n{library.library_text(host)}'
    return objects.compile_object(text, host.triple, 1)


_runtimes: list[Runtime] = []


def runtime(code: Callable[[], bytes] = library_code) -> Runtime:
    """The singleton. The first caller may supply the library's code from a cache."""
    if not _runtimes:  # the lock may be held for the length of a compile
        with objects.llvm_lock:
            _runtimes[:] = _runtimes or [Runtime(code())]
    return _runtimes[0]
