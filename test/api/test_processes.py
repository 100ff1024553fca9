"""An InferenceSession in children, and with fewer cores or threads than it would like."""

import pytest
from processes import run_script
from serving import PROLOGUE, layer  # noqa: F401

import lowerline

FORKING = """
    def is_right(session=session):
        return all((session.run(None, {"x": x})[0] == expected).all() for _ in range(3))

    def threads():
        return len(os.listdir("/proc/self/task"))

    def in_child(function):
        if not (child := os.fork()):
            signal.alarm(60)
            print(*function(), flush=True)
            os._exit(0)
        assert os.waitpid(child, 0)[1] == 0
"""


@pytest.fixture
def forking(layer):  # noqa: F811
    return lambda script: run_script(PROLOGUE + FORKING + script, layer).splitlines()


def test_a_child_starts_workers_when_it_needs_them_and_for_its_own_cores(forking):
    script = """
    def pinned():
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
        return is_right(), threads()

    from lowerline.support.cores import available_cores
    in_child(lambda: (threads(), is_right(), threads() == available_cores()))
    in_child(pinned)
    print(is_right())
    """
    assert forking(script) == ["1 True True", "True 1", "True"]


def test_a_fork_while_other_threads_run_and_compile(forking):
    script = """
    import gc, threading

    def compile(rows):
        other = lowerline.InferenceSession(sys.argv[1], backend="interp")
        other.set_input_shape("x", [rows, 256])
        return np.allclose(other.run(None, {"x": x[:rows]})[0], expected[:rows], 1e-4)

    def reshape():
        session.set_input_shape("x", ["other", 256])
        while is_right() and not done.is_set():
            lowerline.InferenceSession(sys.argv[1])
            compile(1)

    done, limit = threading.Event(), sys.getrecursionlimit()
    (thread := threading.Thread(target=reshape)).start()
    for pause in (0.1, 0.02, 0.02, 0.3):
        time.sleep(pause)
        in_child(lambda: (gc.isenabled(), sys.getrecursionlimit() == limit, is_right(), compile(2)))
    done.set()
    """
    assert forking(script) == ["True True True True"] * 4


def test_a_child_that_closes_its_descriptors_and_opens_other_files(forking):
    script = """
    import pickle, tempfile

    def daemon():
        first = lowerline.InferenceSession(sys.argv[1])
        is_right(first)
        os.closerange(3, 100)
        files = [tempfile.TemporaryFile() for _ in range(20)]
        time.sleep(0.05)
        results = is_right(), is_right(first), len(pickle.dumps(session)) > 2**20
        del first
        return *results, sum(os.fstat(file.fileno()).st_size for file in files)

    in_child(daemon)
    """
    assert forking(script) == ["True True True 0"]


def test_it_runs_alone_if_no_thread_can_start(forking):
    script = """
    import resource

    def limited():
        if os.geteuid() == 0:  # whom the limit does not bind
            os.setuid(65534)
        resource.setrlimit(resource.RLIMIT_NPROC, (0, 0))
        return is_right(), threads(), digests.digest(large) == hashed

    from lowerline import digests
    hashed = digests.digest(large := bytes(9 << 20))
    in_child(limited)
    """
    assert forking(script) == ["True 1 True"]


def test_pools_of_processes(forking):
    script = """
    import multiprocessing

    show = lambda error: print(type(error))
    for method in ("fork", "spawn"):
        with multiprocessing.get_context(method).Pool(1) as pool:
            print((pool.apply(session.run, (None, {"x": x}))[0] == expected).all())
            pool.apply_async(session.run, (None, {}), error_callback=show).wait()
    """
    assert forking(script) == ["True", str(lowerline.InputError)] * 2
