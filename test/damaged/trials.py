"""Loads, compiles and runs files in a forked child, under a cap on memory and on time."""

import json
import math
import os
import re
import resource
import signal
import time
import traceback
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

import lowerline
from lowerline.tools.feeds import random_inputs

SPARE_BYTES = 1 << 30
CPU_SECONDS = 5
"""Then the child gets a Ctrl-C, and as long again to heed it."""
BLOCKED_SECONDS = 300
LONGEST_MESSAGE = 2000
GOOD = ("results", "error", "interrupted")
"""A file may mean an endless loop or a huge sum: "interrupted" is a run that Ctrl-C has ended."""

_COMPILER = re.compile(r"/(importers|passes|schedule|parser)/\w+\.py|/(pipeline|llvm)\.py")
_OURS = re.compile(r"/(api|support|dialects|importers|interp|lowering|native|tools)/[\w/]+\.py")
_VAGUE = re.compile(r"\b\w+(Error|Iteration)\(|(list|tuple|string) index out of range")


def run_model(path, backend):
    session = lowerline.InferenceSession(path, backend=backend, threads=1)
    ports = [
        replace(x, dtype=np.dtype(x.dtype or "f4"), shape=[2, 3] if x.shape is None else x.shape)
        for x in session.get_inputs()
    ]
    sizes = ([n if isinstance(n, int) else 2 for n in x.shape] for x in ports)
    if any(len(shape) > 32 or math.prod(n or 1 for n in shape) > 1 << 20 for shape in sizes):
        return session.prepare()
    session.run(None, random_inputs([x for x in ports if not x.containers]))


@dataclass
class Format:
    """A module of this folder called `*_format.py` lists these in its `FORMATS`.

    A case is a dict from file names to bytes, whose first file is the one that is loaded.
    """

    name: str
    seeds: Callable
    """Gives cases that run."""
    restructure: Callable
    """Takes a `random.Random` and a seed's files, and gives files with a damaged structure."""
    traps: Callable = list
    """Gives cases that are built to hurt, each after a pattern for the error that it must get."""
    use: Callable = run_model


def _outcome(use, path, backend):
    """The kind, a message, and where it arose."""
    try:
        use(path, backend)
    except BaseException as error:
        signal.setitimer(signal.ITIMER_PROF, 0)
        cause = error
        while cause.__cause__:
            cause = cause.__cause__
        frames = traceback.extract_tb(cause.__traceback__)
        last = ([x for x in frames if _OURS.search(x.filename)] or frames)[-1]
        where = f"{'/'.join(last.filename.split('/')[-2:])}:{last.lineno}"
        if isinstance(error, KeyboardInterrupt):
            compiles = any(_COMPILER.search(frame.filename) for frame in frames)
            return "hang" if compiles else "interrupted", "", where
        if not isinstance(error, lowerline.Error):
            return "traceback", repr(error)[:LONGEST_MESSAGE], where
        if len(message := str(error)) > LONGEST_MESSAGE or re.search("[\0-\b\v-\x1f]", message):
            return "unreadable", ascii(message[:200]), where
        return "vague" if _VAGUE.search(message) else "error", message, where
    return "results", "", ""


def _serve(use, jobs, pipe):
    """In the child. It ends after a Ctrl-C, which may have come anywhere."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
    with open("/proc/self/statm") as file:
        most = int(file.read().split()[0]) * resource.getpagesize() + SPARE_BYTES
    resource.setrlimit(resource.RLIMIT_AS, (most, most))
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.signal(signal.SIGPROF, lambda *_: signal.raise_signal(signal.SIGINT))
    for path, backend in jobs:
        end = math.ceil(time.process_time()) + 2 * CPU_SECONDS
        resource.setrlimit(resource.RLIMIT_CPU, (end, resource.getrlimit(resource.RLIMIT_CPU)[1]))
        signal.setitimer(signal.ITIMER_PROF, CPU_SECONDS)
        signal.alarm(BLOCKED_SECONDS)
        outcome = _outcome(use, path, backend)
        os.write(pipe, f"{json.dumps(outcome)}\n".encode())
        if outcome[0] in ("hang", "interrupted"):
            return


def trials(use, jobs):
    """The outcome for each path and backend. A child takes one after another, while it lives."""
    outcomes = []
    while len(outcomes) < len(jobs):
        reader, writer = os.pipe()
        if not (child := os.fork()):
            try:
                _serve(use, jobs[len(outcomes) :], writer)
                os._exit(0)
            finally:
                os._exit(1)
        os.close(writer)
        with open(reader, "rb") as pipe:
            outcomes += map(json.loads, pipe)
        if code := os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]):
            kind = "hang" if -code in (signal.SIGXCPU, signal.SIGALRM) else "signal"
            outcomes.append((kind, signal.strsignal(-code) if code < 0 else f"status {code}", ""))
    return outcomes
