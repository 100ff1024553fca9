"""LLVM text to machine code in this process, and the pool of worker threads."""

import _thread
import ctypes
import os
import threading
from collections.abc import Callable
from functools import cache
from itertools import count
from typing import Any

import numpy as np
from llvmlite import binding

from lowerline.native import abi, library

_names = count()
_lock = threading.RLock()


@cache
def _machine(level: int) -> binding.TargetMachine:
    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    binding.initialize_native_asmparser()
    return binding.Target.from_triple(binding.get_process_triple()).create_target_machine(
        binding.get_host_cpu_name(),
        binding.get_host_cpu_features().flatten(),
        opt=level,
        reloc="pic",
        codemodel="small",
    )


def cpu_description() -> str:
    return f"{binding.get_host_cpu_name()} {binding.get_host_cpu_features().flatten()}"


def compile_object(text: str, level: int = 2) -> bytes:
    """Code generation only: the schedules have done what LLVM's optimizer would."""
    machine = _machine(level)
    with binding.create_context() as context, binding.parse_assembly(text, context) as module:
        module.triple, module.data_layout = machine.triple, str(machine.target_data)
        module.verify()
        with _lock:  # LLVM's scheduler hoists a tile's broadcasts until its sums spill
            binding.set_option("lowerline", "-enable-misched=false")
            try:
                return machine.emit_object(module)
            finally:
                binding.set_option("lowerline", "-enable-misched=true")


def aligned(size: int) -> np.ndarray:
    """Zeroed bytes that start on a cache line, with room to read a vector past their end."""
    memory = np.zeros(size + 4 * abi.ALIGNMENT, np.uint8)
    return memory[-memory.ctypes.data % abi.ALIGNMENT :]


class Runtime:
    """What all models of this process share."""

    def __init__(self, code: bytes) -> None:
        self._linker = binding.create_lljit_compiler(_machine(1), use_jit_link=True)
        self._symbols: dict[str, int] = {}
        self._library = self.link(code, library.EXPORTS)
        self._symbols = {name: self._library[name] for name in library.EXPORTS}
        word, pointer = ctypes.c_int64, ctypes.c_void_p
        self.run = ctypes.PYFUNCTYPE(word, pointer, ctypes.py_object)(self._symbols["ll_run"])
        self.alloc = ctypes.PYFUNCTYPE(pointer, pointer, word, pointer)(self._symbols["ll_alloc"])
        self.reset = ctypes.PYFUNCTYPE(None, pointer, ctypes.c_bool)(self._symbols["ll_reset"])
        self._worker = ctypes.CFUNCTYPE(None, pointer, word)(self._symbols["ll_worker"])
        size = library.MOST_THREADS * library.SLOT_WORDS * 8
        self._slots = aligned(size)[:size].view(np.int64).reshape(library.MOST_THREADS, -1)
        self._threads = 1
        self.pool: int = self._slots.ctypes.data
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(self))  # workers outlive the interpreter
        os.register_at_fork(after_in_child=self._after_fork)

    def link(self, code: bytes, exports: tuple[str, ...]) -> Any:
        """Load an object file. The code stays for as long as the result does."""
        builder = binding.JITLibraryBuilder().add_object_img(code).add_current_process()
        for name, address in self._symbols.items():
            builder.import_symbol(name, address)
        for name in exports:
            builder.export_symbol(name)
        return builder.link(self._linker, f"lowerline{next(_names)}")

    def start_workers(self, threads: int) -> None:
        with _lock:
            for number in range(self._threads, threads):
                self._slots[number, library.PIPE :].view(np.int32)[:2] = os.pipe()
                self._slots[0, abi.WORKERS] = number
                _thread.start_new_thread(self._worker, (self.pool, number))
                self._threads = number + 1

    def _after_fork(self) -> None:
        """A child has none of its parent's threads."""
        global _lock
        _lock = threading.RLock()
        for slot in self._slots[1 : self._threads]:
            for end in slot[library.PIPE :].view(np.int32)[:2]:
                os.close(end)
        self._slots[:] = 0
        threads, self._threads = self._threads, 1
        self.start_workers(threads)


def is_x86() -> bool:
    return binding.get_process_triple().startswith("x86")


@cache
def library_code() -> bytes:
    return compile_object(library.library_text(is_x86()), 1)


_runtimes: list[Runtime] = []


def runtime(code: Callable[[], bytes] = library_code) -> Runtime:
    """The only one. The first caller may know a quicker way to the library's code."""
    with _lock:
        if not _runtimes:
            _runtimes.append(Runtime(code()))
        return _runtimes[0]
