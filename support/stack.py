"""Bounds the depth of a recursion on any one thread, whatever the process has set as its limit.

Subgraphs, regions and what rules call nest as deeply as a model does, and xDSL recurses over them
too. Python counts frames for each thread, so a call that finds the stack deep goes on in a new
thread, while this one waits. Ordinary models never get that far.
"""

import ctypes
import sys
import threading
from collections.abc import Callable
from contextvars import ContextVar, copy_context
from functools import partial, wraps
from typing import Any, ParamSpec, TypeVar

from lowerline.support import forks
from lowerline.support.errors import TOO_DEEP, ModelError

_FRAMES = 350  # of Python's usual 1,000: calls from C count twice, and the rest is for the callee
_MAX_THREADS = 120
_POLL_SECONDS = 0.02  # a thread that waits on a lock does not notice an interruption

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")
_waiting = ContextVar("waiting", default=0)
"""How many threads wait for this one."""


def recursive(function: Callable[_Arguments, _Result]) -> Callable[_Arguments, _Result]:
    """Decorate one function in each recursion, and any function that needs a deep stack."""

    @wraps(function)
    def with_room(*args: _Arguments.args, **kwargs: _Arguments.kwargs) -> _Result:
        try:
            sys._getframe(_FRAMES)
        except ValueError:
            pass
        else:
            return _in_new_thread(partial(function, *args, **kwargs))
        return function(*args, **kwargs)

    return with_room


def _in_new_thread(call: Callable[[], _Result]) -> _Result:
    if _waiting.get() == _MAX_THREADS:
        raise ModelError(TOO_DEEP)
    results: list[Any] = []
    errors: list[BaseException] = []
    done, context = threading.Event(), copy_context()
    context.run(_waiting.set, _waiting.get() + 1)
    context.run(forks.lend_compile_lock)

    def work() -> None:
        try:
            results.append(context.run(call))
        except BaseException as error:
            errors.append(error)
        finally:
            done.set()

    thread = threading.Thread(target=work, name="lowerline-stack", daemon=True)
    try:
        thread.start()
        while not done.wait(_POLL_SECONDS):
            pass
    except RuntimeError as error:
        raise ModelError(
            "it is nested too deeply for one thread, and no other can start"
        ) from error
    except BaseException:  # Ctrl-C, which reaches only the main thread
        if thread.ident is not None and not done.is_set():
            interrupt = ctypes.pythonapi.PyThreadState_SetAsyncExc
            interrupt(ctypes.c_ulong(thread.ident), ctypes.py_object(KeyboardInterrupt))
            thread.join()
        raise
    thread.join()
    if errors:
        raise errors.pop()
    return results[0]
