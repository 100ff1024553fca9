"""Models and loads for the tests of long-running programs.

As a script, it prints what 8 threads making 10,000 runs come to on each backend.
"""

import mmap
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx
import pytest
from models import normal, parse

import lowerline

COUNTER = parse("""g (int64 trips) => (float y) {
    zero = Constant<value = float {0}>()
    y = Loop(trips, , zero) <body = b (int64 i, bool go, float a) => (bool on, float c) {
        on = Identity(go)
        c = Cos(a)
    }>
}""")
PROLOGUE = """
    import os, signal, time
    session, x = lowerline.InferenceSession(sys.argv[1]), np.ones((500, 256), "f")
    (expected,) = session.run(None, {"x": x})
"""


@pytest.fixture(scope="module")
def layer(tmp_path_factory):
    """A file for PROLOGUE, which is in the cache already. Its threads need scratch memory."""
    graph = "g (float[N,256] x) => (float[] y) { p = MatMul(x, w)\n y = Softmax(p) }"
    path = tmp_path_factory.mktemp("service") / "layer.onnx"
    onnx.save(parse(graph, w=normal(256, 1024) / 16), path)
    lowerline.InferenceSession(path).prepare()
    return path


def resident():
    return int(Path("/proc/self/statm").read_text().split()[1]) * mmap.PAGESIZE


def serve(backend, runs):
    """How many runs went wrong, and the memory after each fifth of them.

    The first runs race to compile. Sizes vary, some feeds need the variant that broadcasts, and
    some hold an index that is out of range.
    """
    graph = """g (int64[n] at, float[m, 64] shift) => (y) {
        rows = Gather(table, at) x = Add(rows, shift) p = MatMul(x, w) y = Softmax(p) }"""
    table, w = normal(100, 64), normal(64, 96) / 8
    session = lowerline.InferenceSession(parse(graph, table=table, w=w), backend=backend)

    def case(k):
        at, shift = np.arange(k, 4 * k) % 100, normal(3 * k if k % 4 else 1, 64)
        e = np.exp((table[at] + shift) @ w)
        if k % 10 == 9:
            at[k] = 1000 + k
        return {"at": at, "shift": shift}, e / e.sum(1, keepdims=True)

    def is_right(k):
        feeds, expected = cases[k]
        try:
            (y,) = session.run(None, feeds)
        except lowerline.RunError as error:
            return k % 10 == 9 and str(1000 + k) in str(error)
        return k % 10 != 9 and y.shape == expected.shape and np.allclose(y, expected, 1e-4, 1e-7)

    def client(seed):
        choices = np.random.default_rng(seed).integers(len(cases), size=runs // 40)
        return sum(not is_right(k) for k in choices)

    cases, wrong, memory = [case(k) for k in range(50)], 0, []
    with ThreadPoolExecutor(8) as pool:
        for first in range(0, 40, 8):
            wrong += sum(pool.map(client, range(first, first + 8)))
            memory.append(resident())
    return wrong, memory


if __name__ == "__main__":
    for name in ("native", "interp", "interp-loops"):
        count, sizes = serve(name, 10_000)
        print(f"{name}: {count} wrong; MB:", *(f"{size / 1e6:.1f}" for size in sizes))
