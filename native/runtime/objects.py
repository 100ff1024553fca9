"""LLVM text to object files, on any number of threads at once.

llvmlite holds one lock during each call into LLVM. Threads that have their own contexts and target
machines need none, so they call LLVM directly. They still share its options, one of which we
change: whoever else calls llvmlite first waits for them, and finds that option as it was.
"""

import ctypes
import threading
from collections import defaultdict
from collections.abc import Callable, Generator
from contextlib import ExitStack, contextmanager
from ctypes import byref, c_char_p, c_int, c_size_t, c_void_p
from functools import cache
from typing import Any

from llvmlite import binding

from lowerline.support import forks
from lowerline.support.target import find_target

_llvmlite: Any = binding.ffi.lib
llvm_lock = _llvmlite._lock
forks.wait_for(llvm_lock)


def _function(name: str, *types: Any, is_slow: bool = False) -> Callable[..., Any]:
    """Only a slow function releases the GIL, which takes 5 ms to get back from a busy thread."""
    prototype = ctypes.CFUNCTYPE if is_slow else ctypes.PYFUNCTYPE
    return prototype(*types)((f"LLVMPY_{name}", _llvmlite._lib))


_set_option = _function("SetCommandLine", None, c_char_p, c_char_p)
_new_context = _function("ContextCreate", c_void_p)
_free_context = _function("ContextDispose", None, c_void_p)
_parse = _function("ParseAssembly", c_void_p, c_void_p, c_char_p, c_void_p, is_slow=True)
_is_broken = _function("VerifyModule", c_int, c_void_p, c_void_p)
_emit = _function(
    "TargetMachineEmitToMemory", c_void_p, c_void_p, c_void_p, c_int, c_void_p, is_slow=True
)
_start_of = _function("GetBufferStart", c_void_p, c_void_p)
_size_of = _function("GetBufferSize", c_size_t, c_void_p)
_free_buffer = _function("DisposeMemoryBuffer", None, c_void_p)
_free_string = _function("DisposeString", None, c_void_p)


class _MachineScheduler:
    """It is off for our code: LLVM's scheduler hoists a tile's broadcasts until its sums spill."""

    def __init__(self) -> None:
        self._is_on = True
        self._threads: set[int] = set()
        """The threads that need it off."""
        self._changed = threading.Condition(llvm_lock._lock)
        with self._changed:
            binding.ffi.register_lock_callback(self._restore, lambda: None)

    @contextmanager
    def off(self) -> Generator[None]:
        try:
            with self._changed:
                self._threads.add(threading.get_ident())
                self._switch(False)
            yield
        finally:
            with self._changed:
                self._threads.discard(threading.get_ident())
                self._changed.notify_all()

    def _restore(self) -> None:
        """Called by whoever has just taken llvmlite's lock."""
        try:
            if not self._is_on and threading.get_ident() not in self._threads:
                self._changed.wait_for(lambda: not self._threads)
                self._switch(True)
        except BaseException:  # after a Ctrl-C here, llvmlite would keep its lock
            self._changed.release()
            raise

    def _switch(self, is_on: bool) -> None:
        if is_on != self._is_on:
            self._is_on = is_on
            _set_option(b"lowerline", b"-enable-misched=" + (b"true" if is_on else b"false"))


_scheduler = _MachineScheduler()
_idle_machines: defaultdict[tuple[str, int], list[binding.TargetMachine]] = defaultdict(list)


@cache
def _architecture(triple: str) -> binding.Target:
    if triple == find_target().triple:
        binding.initialize_native_target()
        binding.initialize_native_asmprinter()
        binding.initialize_native_asmparser()
    else:
        binding.initialize_all_targets()
        binding.initialize_all_asmprinters()
    return binding.Target.from_triple(triple)


@contextmanager
def target_machine(triple: str, level: int) -> Generator[binding.TargetMachine]:
    """For the architecture's baseline. A function that may use more says so in its attributes."""
    idle = _idle_machines[triple, level]
    try:
        machine = idle.pop()
    except IndexError:
        architecture = _architecture(triple)
        machine = architecture.create_target_machine(opt=level, reloc="pic", codemodel="small")
    yield machine
    idle.append(machine)


def compile_object(text: str, triple: str, level: int = 2, is_binary: bool = True) -> bytes:
    """Code generation only: the schedules have done what LLVM's optimizer would."""
    with _scheduler.off(), target_machine(triple, level) as machine, ExitStack() as stack:
        stack.callback(_free_context, context := _new_context())  # and with it, the module
        stack.callback(_free_string, message := c_char_p())
        module = _parse(context, text.encode(), byref(message))
        if module and not _is_broken(module, byref(message)):
            _free_string(message)
            message.value = None
            if buffer := _emit(machine, module, is_binary, byref(message)):
                stack.callback(_free_buffer, buffer)
                return ctypes.string_at(_start_of(buffer), _size_of(buffer))
        raise RuntimeError(f"LLVM: {(message.value or b'').decode(errors='replace')}")
