"""The guard-page mode catches planted faults, in each kind of buffer."""

import faulthandler
import multiprocessing
import resource
import signal
from functools import cache

import pytest
from guard_pages import run_fenced
from models import normal, parse

import lowerline
from lowerline.dialects import ll
from lowerline.native.emit.arithmetic import I8, I64, POINTER, Value
from lowerline.native.emit.llvm import Main

MODEL = parse(
    """g (float[5,37] x) => (float[5,37] y) {
        p = MatMul(x, w)
        y = Softmax<axis = 0>(p)
    }""",
    w=normal(37, 37),
)


FEEDS = {"x": normal(5, 37)}


def byte_at(main, value, position):
    """Position -1 is just before the buffer, and 1 just after it."""
    buffer = main.values[value]
    offset = main.bytes_of(buffer, value) if position > 0 else position
    return main.offset(buffer[0], I8, offset)


def read(main, address):
    return main.let(I8, f"load volatile i8, {address}")


@cache
def _warm_up():
    """Loads, once, what each child will need."""
    run_fenced(lowerline.InferenceSession(MODEL, threads=1), FEEDS)


def ends(plant):
    """How a process ends in which `plant(main, op)` adds code after each op of the model."""

    def run():
        faulthandler.disable()
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        real = Main.body

        def body(main, block):
            results = real(main, block)
            for op in block.ops:
                plant(main, op)
            return results

        Main.body = body
        run_fenced(lowerline.InferenceSession(MODEL, threads=1), FEEDS)

    _warm_up()
    process = multiprocessing.get_context("fork").Process(target=run)
    process.start()
    process.join()
    return process.exitcode


KINDS = {
    "input": lambda main, op: main.function.args[:1],
    "weight": lambda main, op: op.results if isinstance(op, ll.ConstantOp) else (),
    "result": lambda main, op: main.results,
}


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("position, status", [(-1, -signal.SIGSEGV), (0, 0), (1, -signal.SIGSEGV)])
def test_a_read_of_one_byte(kind, position, status):
    def plant(main, op):
        for value in KINDS[kind](main, op):
            read(main, byte_at(main, value, position))

    assert ends(plant) == status


@pytest.mark.parametrize("kind", ["input", "weight"])
def test_a_write_to_what_is_only_to_be_read(kind):
    def plant(main, op):
        for value in KINDS[kind](main, op):
            main.do(f"store volatile i8 0, {byte_at(main, value, 0)}")

    assert ends(plant) == -signal.SIGSEGV


def test_a_read_of_an_intermediate_that_is_freed():
    def plant(main, op):
        if op.name == "memref.dealloc":
            read(main, byte_at(main, op.memref, 0))

    assert ends(plant) == -signal.SIGSEGV


def test_a_second_free():
    def plant(main, op):
        if op.name == "memref.dealloc":
            main.call(None, "ll_free", main.values[op.memref][0])

    assert ends(plant) == -signal.SIGABRT


def test_a_free_of_what_was_not_allocated():
    def plant(main, op):
        main.call(None, "ll_free", main.values[main.function.args[0]][0])

    assert ends(plant) == -signal.SIGABRT


def test_a_read_past_an_array_on_the_stack():
    assert (
        ends(lambda main, op: read(main, main.offset(main.stack(I64, 3), I64, 3)))
        == -signal.SIGSEGV
    )


def test_a_result_that_depends_on_uninitialized_memory():
    def plant(main, op):
        new = main.call(
            POINTER, "ll_alloc", Value(POINTER, "%context"), I64.constant(1), Value(POINTER, "null")
        )
        main.do(f"store {read(main, new)}, {byte_at(main, main.results[0], 0)}")

    assert ends(plant) == 1
