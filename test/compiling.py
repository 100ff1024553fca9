"""Runs models as the interface does not: for other CPUs, and against guard pages."""

import ctypes
import mmap
from dataclasses import replace
from io import StringIO

import numpy as np
from xdsl.printer import Printer

import lowerline
from lowerline.lowering import pipeline

_protect = ctypes.CDLL(None).mprotect
_protect.argtypes = ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int


def fenced(array, at_end=True):
    """A read-only copy that ends, or starts, at a page which cannot be read."""
    page = mmap.PAGESIZE
    size = -(-array.nbytes // page) * page
    memory = np.frombuffer(mmap.mmap(-1, size + 2 * page), np.uint8)
    start = page + (size - array.nbytes) * at_end
    copy = memory[start : start + array.nbytes].view(array.dtype).reshape(array.shape)
    copy[...] = array
    assert _protect(memory.ctypes.data, memory.size, 0) == 0
    assert _protect(memory.ctypes.data + page, size, mmap.PROT_READ) == 0
    return copy


def run_fenced(session, feeds):
    """An access just outside an input, or a write to one, ends the process."""
    first, second = (
        session.run(None, {name: fenced(x, at_end) for name, x in feeds.items()})
        for at_end in (False, True)
    )
    for a, b in zip(first, second):
        np.testing.assert_array_equal(a, b)
    return second


def scheduled(model, target):
    """The vector stage for a target. Its tiles and vectors are right on any CPU, if not fast."""
    module = lowerline.import_model(model)
    steps = pipeline.passes("onnx", "vector")
    steps = [replace(x, target=target) if hasattr(x, "target") else x for x in steps]
    pipeline.run_passes(module, steps)
    return module


def text_of(module):
    Printer(text := StringIO()).print_op(module)
    return text.getvalue()
