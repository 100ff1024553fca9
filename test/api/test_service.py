"""What a program that runs for a long time needs of the native backend."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest
from models import normal, parse
from processes import run_script

import lowerline

WEIGHTS = normal(256, 1024)
LAYER = parse("g (float[N,256] x) => (float[] y) { p = MatMul(x, w)\n y = Relu(p) }", w=WEIGHTS)
COUNTER = parse("""g (int64 trips) => (float y) {
    zero = Constant<value = float {0}>()
    y = Loop(trips, , zero) <body = b (int64 i, bool go, float a) => (bool on, float c) {
        on = Identity(go)
        c = Cos(a)
    }>
}""")
PROLOGUE = """
    import gc, os, signal, time
    session, x = lowerline.InferenceSession(sys.argv[1]), np.ones((500, 256), "f")
    (expected,) = session.run(None, {"x": x})
"""


@pytest.fixture(scope="module")
def layer(tmp_path_factory):
    """The file, which is in the cache already."""
    onnx.save(LAYER, path := tmp_path_factory.mktemp("service") / "layer.onnx")
    lowerline.InferenceSession(path).prepare()
    return path


def test_one_session_serves_many_threads(layer):
    session = lowerline.InferenceSession(layer)

    def call(number):
        x = normal(number % 7 * 20, 256, seed=number)
        (y,) = session.run(None, {"x": x})
        return x, y

    with ThreadPoolExecutor(6) as pool:
        for x, y in list(pool.map(call, range(100))):
            np.testing.assert_allclose(y, np.maximum(x @ WEIGHTS, 0), atol=2e-4)


def test_a_failed_check_gives_its_values_and_leaves_the_session_usable(backend):
    graph = "g (float[N] x, int64[M] at) => (float[M] y) { [pick] y = Gather(x, at) }"
    session, x = lowerline.InferenceSession(parse(graph), backend=backend), normal(5)
    for _ in range(2):
        with pytest.raises(lowerline.Error, match=r'"pick".*\b77\b'):
            session.run(None, {"x": x, "at": np.array([0, 77])})
        np.testing.assert_array_equal(
            session.run(None, {"x": x, "at": np.array([4, 0])})[0], x[::-4]
        )


@pytest.mark.parametrize("shape", [[2**25, 2**25], [2**31, 2**31], [2**32, 2**32], [2**62, 4]])
def test_an_impossible_allocation_is_an_error(backend, shape):
    graph = "g (float[1] x, int64[2] shape) => (float[] y) { y = Expand(x, shape) }"
    session = lowerline.InferenceSession(parse(graph), backend=backend)
    with pytest.raises(lowerline.Error):
        session.run(None, {"x": normal(1), "shape": np.array(shape)})
    assert session.run(None, {"x": normal(1), "shape": np.array([2, 3])})[0].shape == (2, 3)
    for x in ({}, {"x": normal(1)}):
        inputs = "" if x else "float[1] x"
        fixed = parse(
            f"g ({inputs}) => (float[] y) {{ y = Expand(x, to) }}", to=np.array(shape), **x
        )
        with pytest.raises(lowerline.Error):
            lowerline.InferenceSession(fixed, backend=backend).run(
                None, {} if x else {"x": normal(1)}
            )


def test_a_forked_child_can_run_the_session(layer):
    script = """
    if not (child := os.fork()):
        signal.alarm(60)
        os._exit(int(any((session.run(None, {"x": x})[0] != expected).any() for _ in range(5))))
    print(os.waitpid(child, 0)[1], (session.run(None, {"x": x})[0] == expected).all())
    """
    assert run_script(PROLOGUE + script, layer) == "0 True"


def test_an_idle_session_takes_no_processor_time(layer):
    script = """
    time.sleep(0.3)
    start = time.process_time()
    time.sleep(0.5)
    print(time.process_time() - start)
    """
    assert float(run_script(PROLOGUE + script, layer)) < 0.02


def test_sessions_leave_nothing_behind(layer):
    script = """
    def usage(sessions):
        for _ in range(sessions):
            lowerline.InferenceSession(sys.argv[1]).run(None, {"x": x})
        gc.collect()
        with open("/proc/self/statm") as memory, open("/proc/self/maps") as maps:
            counts = int(memory.read().split()[1]) * 4096, len(maps.readlines())
        return np.array([*counts, *(len(os.listdir(f"/proc/self/{x}")) for x in ("fd", "task"))])

    before = usage(20)
    print(*(usage(100) - before))
    """
    memory, mappings, files, threads = map(int, run_script(PROLOGUE + script, layer).split())
    assert memory < 20 << 20 and mappings < 20 and files == threads == 0


def test_ctrl_c_ends_an_endless_loop(tmp_path):
    onnx.save(COUNTER, tmp_path / "counter.onnx")
    script = """
    import os, signal, threading
    for backend in ("native", "interp"):
        session = lowerline.InferenceSession(sys.argv[1], backend=backend)
        session.prepare()
        signal.signal(signal.SIGINT, signal.default_int_handler)
        try:
            threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()
            session.run(None, {"trips": np.array(2**62)})
        except KeyboardInterrupt:
            print(session.run(None, {"trips": np.array(1)})[0])
    """
    assert run_script(script, tmp_path / "counter.onnx").split() == ["1.0", "1.0"]
