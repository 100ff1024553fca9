"""Runs a script in a Python of its own, and interrupts this one."""

import signal
import subprocess
import sys
from contextlib import contextmanager
from textwrap import dedent


def start_script(script, *arguments):
    """It has `sys`, `np` and `lowerline`."""
    source = f"import sys\nimport numpy as np\nimport lowerline\n{dedent(script)}"
    command = [sys.executable, "-c", source, *map(str, arguments)]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


def output_of(process):
    try:
        output, errors = process.communicate(timeout=120)
    finally:
        process.kill()
    assert process.returncode == 0, errors
    return output.strip()


def run_script(script, *arguments):
    return output_of(start_script(script, *arguments))


@contextmanager
def ctrl_c_after(seconds):
    """Of processor time. A job in the background ignores SIGINT itself."""
    usual = signal.signal(signal.SIGPROF, signal.default_int_handler)
    try:
        signal.setitimer(signal.ITIMER_PROF, seconds)
        yield
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
        signal.signal(signal.SIGPROF, usual)
