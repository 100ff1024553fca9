"""What keeps a forked child usable, whatever the other threads of its parent were doing."""

# These two take locks of their own before a fork. Hooks run newest first, so importing them here
# lets a compile, which may need those locks, finish before they are taken.
import concurrent.futures.thread  # noqa: F401
import logging  # noqa: F401
import os
import threading
from contextlib import AbstractContextManager, ExitStack, nullcontext
from contextvars import ContextVar
from typing import Any, Protocol
from weakref import WeakSet

_compiling: Any = threading.RLock()
_is_lent = ContextVar("is_lent", default=False)


def compile_lock() -> AbstractContextManager[Any]:
    """Held while the compiler is imported or runs, since its tables belong to the whole process."""
    return nullcontext() if _is_lent.get() else _compiling


def lend_compile_lock() -> None:
    """If this thread holds the lock, let other threads in the current context run under it."""
    if _compiling._is_owned():
        _is_lent.set(True)


class _Watcher(Protocol):
    def after_fork(self) -> None: ...


_locks: list[AbstractContextManager[Any]] = []
_held = ExitStack()
_watchers: WeakSet[_Watcher] = WeakSet()


def wait_for(lock: AbstractContextManager[Any]) -> None:
    """Make each fork wait until this lock is free. Its holder must not wait for a compile."""
    _locks.append(lock)


def watch(watcher: _Watcher) -> None:
    """Call `after_fork` in each child, for as long as the watcher lives."""
    _watchers.add(watcher)


def _acquire() -> None:
    for lock in (compile_lock(), *_locks):
        _held.enter_context(lock)


def _release() -> None:
    _held.pop_all().close()  # another thread may fork as soon as the locks are free


def _start_child() -> None:
    _release()
    for watcher in list(_watchers):
        watcher.after_fork()


if hasattr(os, "register_at_fork"):  # Windows cannot fork
    os.register_at_fork(before=_acquire, after_in_parent=_release, after_in_child=_start_child)
