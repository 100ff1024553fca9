import threading

import pytest

from lowerline.support import workers
from lowerline.support.workers import Workers


@pytest.fixture(params=[1, 4], autouse=True)
def cores(request, monkeypatch):
    monkeypatch.setattr(workers, "available_cores", lambda: request.param)
    return request.param


def test_each_job_runs_once_and_no_thread_is_left():
    before, done = threading.active_count(), []
    with Workers() as pool:
        jobs = [pool.submit(done.append, k) for k in range(100)]
        pool.drain()
        assert [job.result() for job in jobs] == [None] * 100
    assert sorted(done) == list(range(100))
    assert threading.active_count() == before


def test_all_cores_work_at_once(cores):
    barrier = threading.Barrier(cores, timeout=60)
    with Workers() as pool:
        jobs = [pool.submit(barrier.wait) for _ in range(cores)]
        pool.drain()
        assert {job.result() for job in jobs} == set(range(cores))


def test_an_error_reaches_the_caller():
    with pytest.raises(ZeroDivisionError), Workers() as pool:
        job = pool.submit(divmod, 1, 0)
        pool.drain()
        job.result()
