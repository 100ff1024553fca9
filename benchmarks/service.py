"""Throughput when threads outnumber cores, or a quota limits them. It takes half a minute.

    python benchmarks/service.py [SECONDS_FOR_EACH]

Each case is measured with one thread for each run, which no lack of cores can hurt, and with the
default. The cases with a quota need the right to make a cgroup below this process's own.
"""

import multiprocessing
import os
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial

import numpy as np
import onnx.parser
from onnx import numpy_helper

import lowerline
from lowerline.support import cores

SECONDS = float(sys.argv[1]) if sys.argv[1:] else 1.5
FEEDS = {"x0": np.ones((1, 32, 28, 28), np.float32)}
FORK = multiprocessing.get_context("fork")


def convolutions(layers=12):
    """Many short kernels, at each of which the threads must meet."""
    nodes = [
        f"c{k} = Conv<pads = [1, 1, 1, 1]>(x{k}, w) x{k + 1} = Tanh(c{k})" for k in range(layers)
    ]
    graph = f"g (float[1, 32, 28, 28] x0) => (x{layers}) {{ {' '.join(nodes)} }}"
    model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": 21]> {graph}')
    weights = np.random.default_rng(0).standard_normal((32, 32, 3, 3), np.float32) / 16
    model.graph.initializer.append(numpy_helper.from_array(weights, "w"))
    return model.SerializeToString()


def throughput(session, processes=1, callers=1, before=None, after=None):
    """Runs a second, in all. Each process calls `before` and `after` around starting its pool."""
    ready, counts = FORK.Barrier(processes), FORK.SimpleQueue()

    def call(end):
        count = 0
        while time.monotonic() < end:
            session.run(None, FEEDS)
            count += 1
        return count

    def process():
        for step in (before, partial(session.run, None, FEEDS), after, ready.wait):
            if step:
                step()
        with ThreadPoolExecutor(callers) as pool:
            counts.put(sum(pool.map(call, [time.monotonic() + SECONDS] * callers)))

    children = [FORK.Process(target=process) for _ in range(processes)]
    for child in children:
        child.start()
    for child in children:
        child.join()
    assert not any(child.exitcode for child in children)
    return sum(counts.get() for _ in children) / SECONDS


def pin():
    core = min(os.sched_getaffinity(0))
    for thread in os.listdir("/proc/self/task"):
        os.sched_setaffinity(int(thread), [core])


@contextmanager
def quota(share):
    """Gives the function with which a process enters a new cgroup."""
    owners = [(x, names[0]) for x, names in cores.cgroups() if (x / names[0]).exists()]
    if not owners:
        raise OSError("no cgroup of this process controls the CPU")
    parent, name = owners[0]
    (group := parent / f"lowerline-{os.getpid()}").mkdir()
    try:
        (group / name).write_text(str(int(share * 100_000)))  # of the default period
        yield lambda: (group / "cgroup.procs").write_text(str(os.getpid()))
    finally:
        group.rmdir()


def main():
    model, count = convolutions(), cores.available_cores()
    sessions = [lowerline.InferenceSession(model, threads=threads) for threads in (1, None)]
    for session in sessions:
        session.prepare()

    def row(case, **options):
        one, default = (throughput(session, **options) for session in sessions)
        print(f"| {case} | {one:,.0f} | {default:,.0f} | {default / one:.2f} |", flush=True)

    print(f"| Runs a second on {count} cores | `threads=1` | Default | Ratio |\n|---|---|---|---|")
    row("one process")
    row(f"{count} processes", processes=count)
    row(f"{4 * count} processes", processes=4 * count)
    row(f"{4 * count} threads that call `run`", callers=4 * count)
    row("pinned to one core once the pool has started", after=pin)
    try:
        with quota(0.5) as enter:
            row("a quota of half a core", before=enter)
            row("the same, set once the pool has started", after=enter)
    except OSError as error:
        print(f"No quota could be set: {error}")


if __name__ == "__main__":
    main()
