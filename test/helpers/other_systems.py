"""Makes this process look like Windows or macOS, as far as Python's own modules tell."""

import ctypes
import mmap
import os
import re
import signal
import sys
import time
from contextlib import suppress
from importlib import import_module
from pathlib import Path

ROOT = Path(__file__).parents[2]
FOLDERS = "api dialects importers interp lowering native support tools".split()
MACOS_LACKS = {
    os: r"sched_[gs]et.*|posix_fa.*|memfd_create|pipe2|eventfd.*|.*xattr|[gs]etres.id|fdatasync"
    r"|getrandom|O_(DIRECT|NOATIME|PATH|TMPFILE)|splice|copy_file_range|pidfd_open",
    mmap: r"MADV_.*(HUGE|DUMP|FORK).*|MAP_(POPULATE|STACK)",
    signal: r"SIGRT.*|SIGPWR|sigtimedwait|sigwaitinfo",
    time: r"CLOCK_(BOOTTIME|TAI)|pthread_getcpuclockid",
}
WINDOWS_LACKS = {
    os: r"fork.*|register_at_fork|[gs]ete?[ug]id|getgroups|uname|sysconf.*|p(read|write)v?|readv"
    r"|writev|[fl]?chown|fchmod|fchdir|f?statvfs|getloadavg|nice|mkfifo|killpg|sendfile|sched_.*"
    r"|O_(NONBLOCK|NOFOLLOW|DIRECTORY|CLOEXEC|D?SYNC|NOCTTY)|wait[34]|WNOHANG",
    mmap: r"(MADV|MAP|PROT)_.*",
    signal: r"SIG(?!ABRT|FPE|ILL|INT|SEGV|TERM|_DFL|_IGN).*|pthread_.*|[gs]etitimer|alarm|ITIMER.*",
    time: r"clock_.*|CLOCK_.*|tzset",
}


def import_libraries():
    """Those that lowerline uses. On the real system, they would take their own ways."""
    text = "".join(
        x.read_text("utf-8") for folder in FOLDERS for x in (ROOT / folder).rglob("*.py")
    )
    names = re.findall(r"(?m)^\s*(?:from|import) (?!lowerline)([\w.]+)", text)
    for name in {"llvmlite.binding", *names}:
        with suppress(ImportError):
            import_module(name)


def pretend(platform):
    import_libraries()
    for lacking in [MACOS_LACKS, WINDOWS_LACKS][: 2 if platform == "win32" else 1]:
        for module, pattern in lacking.items():
            for name in [name for name in vars(module) if re.fullmatch(pattern, name)]:
                delattr(module, name)
    if platform == "win32":
        sys.modules.update(dict.fromkeys(["fcntl", "grp", "pwd", "resource", "termios"]))
        chmod, library = os.chmod, ctypes.CDLL
        os.chmod = lambda path, mode: chmod(os.fspath(path), mode)  # takes no descriptor
        ctypes.CDLL = lambda name, *rest: library(os.fspath(name), *rest)  # takes no None
    sys.platform = platform
