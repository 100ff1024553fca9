"""Native code is for Linux, whatever system writes it. These numbers hold on x86-64 and Arm64."""

import os
import sys

from lowerline.support.errors import InputError

CONSTANTS = {
    **{"SIGILL": 4, "SIGBUS": 7, "SIGFPE": 8, "SIGSEGV": 11, "SIG_SETMASK": 2},
    **{"PROT_READ": 1, "MAP_PRIVATE": 2, "MADV_DONTNEED": 4},
    **{"SEEK_END": 2, "SC_NPROCESSORS_ONLN": 84, "CLOCK_MONOTONIC": 1},
}


def require_native() -> None:
    """Refuse to load native code in a process that cannot run it."""
    if sys.platform != "linux":
        here = sys.platform
    elif (machine := os.uname().machine) not in ("x86_64", "aarch64"):
        here = machine
    elif sys.maxsize < 1 << 32 or sys.implementation.name != "cpython":
        here = "this Python"
    else:
        return
    raise InputError(
        f"the native backend needs 64-bit CPython on Linux, on x86-64 or Arm, and not {here}\n"
        '  note: the interpreter runs anywhere; choose backend="interp", or --backend interp'
    )
