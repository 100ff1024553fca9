"""Large results reuse memory, but only that which the caller has let go of."""

import numpy as np
from models import parse

import lowerline

NEGATE = "g (float[N] x) => (float[N] y) { y = Neg(x) }"


def negation(size):
    session = lowerline.InferenceSession(parse(NEGATE))

    def run(number, size=size):
        return session.run(None, {"x": np.full(size, number, np.float32)})[0]

    run(0)  # which tells it the result's size
    return run


def test_a_result_that_is_dropped_gives_its_memory_to_the_next():
    run = negation(100_000)
    addresses = set()
    for number in range(8):
        result = run(number)
        addresses.add(result.ctypes.data)
        assert (result == -number).all()
    assert len(addresses) == 2


def test_whatever_refers_to_a_result_keeps_it_intact():
    run = negation(100_000)
    holders = [
        lambda x: x,
        lambda x: x[::2],
        memoryview,
        np.from_dlpack,
        lambda x: x.view(np.float32),
    ]
    kept = [hold(run(number)) for number, hold in enumerate(holders)]
    for _ in range(4):
        run(99)
    assert [set(np.asarray(x).tolist()) for x in kept] == [{-k} for k in range(len(holders))]


def test_what_a_caller_does_to_a_result_does_not_reach_the_next():
    run = negation(100_000)
    result = run(1)
    result.flags.writeable = False
    del result
    assert run(2).flags.writeable


def test_a_small_result_keeps_no_large_buffer_alive():
    run = negation(1_000_000)
    run(1)
    for _ in range(3):
        result = run(2, 50_000)
        assert (result if result.base is None else result.base).nbytes < 2 * result.nbytes
