"""What a program that runs for a long time needs: threads, signals and steady memory."""

import gc
import sys
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

import numpy as np
import onnx
import pytest
from models import normal, parse
from processes import ctrl_c_after, run_script
from serving import COUNTER, PROLOGUE, layer, resident, serve  # noqa: F401

import lowerline
from lowerline import variants
from lowerline.native.runtime import contexts
from lowerline.tools import opt


@contextmanager
def switching_often():
    usual = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        yield
    finally:
        sys.setswitchinterval(usual)


@contextmanager
def meanwhile(action):
    """Another thread does this again and again."""
    done = threading.Event()

    def repeat():
        while not done.is_set():
            action()

    with switching_often(), ThreadPoolExecutor(1) as pool:
        repeating = pool.submit(repeat)
        try:
            yield
        finally:
            done.set()
        repeating.result()


def test_eight_threads_run_one_session_with_flat_memory(backend, request, monkeypatch):
    monkeypatch.setattr(contexts, "available_cores", lambda: 4)
    runs = 10_000 if backend == "native" or request.config.getoption("--full") else 600
    wrong, memory = serve(backend, runs)
    assert wrong == 0 and memory[-1] - memory[1] < 8 << 20


def test_the_pool_grows_while_others_run(layer):  # noqa: F811
    script = """
    from concurrent.futures import ThreadPoolExecutor
    from lowerline.native.runtime import contexts

    def all_right(threads):
        other = lowerline.InferenceSession(sys.argv[1], threads=threads)
        return all((other.run(None, {"x": x})[0] == expected).all() for _ in range(10))

    contexts.available_cores = lambda: 12
    print(all(ThreadPoolExecutor(4).map(all_right, [*range(1, 13), *range(12, 0, -1)])))
    """
    assert run_script(PROLOGUE + script, layer) == "True"


def test_a_shape_that_is_set_during_a_run_stays():
    """The run's first compile ends after the shape is set."""

    class Late(dict):
        def __getitem__(self, name):
            session.set_input_shape("x", [3])
            return super().__getitem__(name)

    session = lowerline.InferenceSession(
        parse("g (float[2] x) => (y) { y = Neg(x) }"), backend="interp"
    )
    session.run(None, Late(x=normal(2)))
    with pytest.raises(lowerline.InputError, match="must have the shape 3"):
        session.run(None, {"x": normal(2)})


def test_feeds_that_another_thread_changes_give_results_or_errors(backend):
    graph = """g (float[n, m] x, int64[k] at) => (rows, places) {
        rows = Gather(x, at) places = NonZero(at) }"""
    session = lowerline.InferenceSession(parse(graph), backend=backend)
    x, at, shapes = np.ones((4, 6), "f"), np.zeros(5000, int), [(24,), (4, 6), (2, 3, 4), (4, 6)]
    session.run(None, {"x": x, "at": at})

    def change():
        for shape, index in zip(shapes * 2, [0, 1, 0, 1, 0, 1, 2**40, 0]):
            x.shape, at[...] = shape, index

    with meanwhile(change):
        for _ in range(200):
            with suppress(lowerline.Error):
                assert (session.run(None, {"x": x, "at": at})[0] == 1).all()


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


def test_an_idle_session_takes_no_processor_time(layer):  # noqa: F811
    script = """
    time.sleep(0.3)
    start = time.process_time()
    time.sleep(0.5)
    print(time.process_time() - start)
    """
    assert float(run_script(PROLOGUE + script, layer)) < 0.02


def test_sessions_from_the_cache_leave_nothing_behind(layer):  # noqa: F811
    script = """
    def usage(sessions):
        for _ in range(sessions):
            lowerline.InferenceSession(sys.argv[1]).run(None, {"x": x})
        with open("/proc/self/statm") as memory, open("/proc/self/maps") as maps:
            counts = int(memory.read().split()[1]) * 4096, len(maps.readlines())
        return np.array([*counts, *(len(os.listdir(f"/proc/self/{x}")) for x in ("fd", "task"))])

    before = usage(20)
    print(*(usage(200) - before))
    """
    memory, mappings, files, threads = map(int, run_script(PROLOGUE + script, layer).split())
    assert memory < 1 << 20 and mappings < 20 and files == threads == 0


def test_models_that_were_compiled_leave_no_weights_behind(backend):
    def use(columns):
        graph = "g (float[n, 512] x) => (y) { p = MatMul(x, w) y = Relu(p) }"
        session = lowerline.InferenceSession(parse(graph, w=normal(512, columns)), backend=backend)
        session.run(None, {"x": normal(3, 512)})

    use(2048)
    tracemalloc.start()
    try:
        use(2049)
        gc.collect()
        assert tracemalloc.get_traced_memory()[0] < 512 * 2049 * 4 // 6  # Python's tables may grow
    finally:
        tracemalloc.stop()


def test_variants_with_large_weights_do_not_pile_up(backend, monkeypatch):
    monkeypatch.setattr(variants, "_MIN_VARIANTS", 2)
    monkeypatch.setattr(variants, "_MAX_WEIGHT_BYTES", 1000)
    graph = "g (float[] x) => (y) { y = Add(x, w) }"
    session = lowerline.InferenceSession(parse(graph, w=(w := normal(1000))), backend=backend)
    for rank in (1, 2, 3, 1):
        x = np.ones([1] * rank, "f")
        np.testing.assert_array_equal(session.run(None, {"x": x})[0], x + w, strict=True)
    assert len(session._variants._compiled) == 2


def test_an_item_of_a_sequence_keeps_no_other_alive(backend):
    graph = "g (float[n] a, float[m] b) => (y) { y = SequenceConstruct(a, b) }"
    session = lowerline.InferenceSession(parse(graph), backend=backend)
    (items,) = session.run(None, {"a": normal(3), "b": normal(1000)})
    assert [(x.size, x.base) for x in items] == [(3, None), (1000, None)]


def test_the_memory_of_one_huge_run_is_given_back():
    graph = """g (float[1] x, int64[1] n) => (y) {
        ones = Expand(x, n) counts = CumSum(ones, zero) y = ReduceMax(counts) }"""
    session = lowerline.InferenceSession(parse(graph, zero=np.array(0)))
    session.run(None, {"x": [1], "n": [3]})
    before = resident()
    assert session.run(None, {"x": [1], "n": [2**24]})[0] == 2**24
    assert resident() - before > 50 << 20
    for _ in range(101):
        assert session.run(None, {"x": [1], "n": [3]})[0] == 3
    assert resident() - before < 8 << 20


@pytest.mark.parametrize("later", ["same variant", "other variant", "other session"])
def test_the_memory_of_a_burst_is_given_back(later):
    """The blocks are small enough for malloc to keep them, once it has seen a larger one freed."""
    graph = """g (float[] x, int64[1] n) => (y) {
        ones = Expand(x, n) counts = CumSum(ones, last) y = ReduceMax<keepdims = 0>(counts) }"""
    session, other = (lowerline.InferenceSession(parse(graph, last=np.array(-1))) for _ in "ab")
    x, gate = np.ones(1, "f"), threading.Barrier(8)
    serves = other if later == "other session" else session
    small = {"x": x[None] if later == "other variant" else x, "n": [3]}
    session.run(None, {"x": x, "n": [3]})
    serves.run(None, small)
    np.empty(30 << 20, np.uint8)
    before = resident()

    def large(_):
        gate.wait()
        return session.run(None, {"x": x, "n": [3 << 20]})[0]

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(large, range(8))) == [3 << 20] * 8
    assert resident() - before > 20 << 20
    for _ in range(110):
        assert serves.run(None, small)[0] == 3
    assert resident() - before < 8 << 20


def test_workers_take_no_signals_and_end_with_the_last_session(layer):  # noqa: F811
    script = """
    def workers():
        return len(os.listdir("/proc/self/task")) - others

    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
    os.kill(os.getpid(), signal.SIGTERM)
    print(signal.sigwait([signal.SIGTERM]).name, workers())
    del session
    time.sleep(0.1)  # a thread that is joined is listed a moment longer
    print(workers())
    (y,) = lowerline.InferenceSession(sys.argv[1]).run(None, {"x": x})
    print((y == expected).all())
    """
    prologue = """
    import os
    from lowerline.native.runtime import contexts

    contexts.available_cores, others = lambda: 4, len(os.listdir("/proc/self/task"))
    """
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("OPENBLAS_NUM_THREADS", "1")  # its threads would take the signal
        output = run_script(prologue + PROLOGUE + script, layer)
    assert output.split() == ["SIGTERM", "3", "0", "True"]


def test_ctrl_c_ends_an_endless_loop(backend):
    session = lowerline.InferenceSession(COUNTER, backend=backend)
    session.prepare()
    with pytest.raises(KeyboardInterrupt), ctrl_c_after(0.05):
        session.run(None, {"trips": 2**62})
    assert session.run(None, {"trips": 1})[0] == 1


def test_ctrl_c_ends_opt_tool_quietly(backend, tmp_path, capfd):
    onnx.save(COUNTER, path := tmp_path / "counter.onnx")
    arguments = [str(path), "--run", "--backend", backend, "--input"]
    opt.main([*arguments, "trips=1"])
    with pytest.raises(SystemExit) as exit, ctrl_c_after(0.3):
        opt.main([*arguments, f"trips={2**62}"])
    assert exit.value.code == 130 and not capfd.readouterr().err


def test_ctrl_c_during_a_compile_leaves_the_session_usable(backend):
    model, x = parse("g (float[n, 9] x) => (y) { e = Softmax(x) y = ReduceSum(e) }"), normal(4, 9)
    lowerline.InferenceSession(model, backend="interp").prepare()
    session, limit = lowerline.InferenceSession(model, backend=backend), sys.getrecursionlimit()

    def interrupt(frame, event, argument):
        if frame.f_code.co_name == "apply" and not passes.pop():
            raise KeyboardInterrupt

    for finished in range(3):
        passes = [False, *[True] * finished]
        sys.settrace(interrupt)
        with pytest.raises(KeyboardInterrupt):
            session.prepare()
        assert gc.isenabled() and sys.getrecursionlimit() == limit
    with ThreadPoolExecutor(1) as pool:  # which would wait for any lock that was left held
        assert pool.submit(session.run, None, {"x": x}).result(60)[0] == pytest.approx(4)


def test_a_process_ends_while_its_daemon_threads_run(layer, tmp_path):  # noqa: F811
    onnx.save(COUNTER, path := tmp_path / "counter.onnx")
    lowerline.InferenceSession(path).prepare()
    script = """
    import threading

    def busy():
        while True:
            session.run(None, {"x": x})

    def endless():
        lowerline.InferenceSession(sys.argv[2]).run(None, {"trips": 2**62})

    for target in (busy, busy, endless, endless):
        threading.Thread(target=target, daemon=True).start()
    time.sleep(0.1)
    print("done")
    """
    assert run_script(PROLOGUE + script, layer, path) == "done"
