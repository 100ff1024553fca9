"""What the run-time library reads of a numpy array, which has no function to ask for it."""

import ctypes
from collections.abc import Sequence
from ctypes import c_int32, c_int64, c_void_p

import numpy as np

TEXT = """
; After Python's own header: the data, rank, sizes, strides, base, element type and flags.
%Array = type {i64, ptr, ptr, i32, ptr, ptr, ptr, ptr, i32}
"""


class _Fields(ctypes.Structure):
    """The same as `%Array`."""

    _fields_ = [
        *(("references", c_int64), ("type", c_void_p), ("data", c_void_p), ("rank", c_int32)),
        *((name, c_void_p) for name in ("sizes", "strides", "base", "dtype")),
        ("flags", c_int32),
    ]


def has_known_layout() -> bool:
    """Whether arrays are laid out so in this process. Free-threaded Python has a longer header."""
    whole = np.zeros((2, 3, 5), np.int16)
    is_large_enough = np.ndarray.__basicsize__ >= ctypes.sizeof(_Fields)
    return is_large_enough and all(map(_is_as_declared, (whole, whole[1, :, 1:])))


def _is_as_declared(array: np.ndarray) -> bool:
    read = _Fields.from_address(id(array))
    found = read.data, read.rank, read.base or id(None), read.dtype, read.flags & 1
    right = array.ctypes.data, array.ndim, id(array.base), id(array.dtype), array.flags.c_contiguous
    return found == right and (*(c_int64 * array.ndim).from_address(read.sizes),) == array.shape


def described(arrays: Sequence[np.ndarray]) -> np.ndarray:
    """The pairs of pointers that `main` takes, then the sizes; for any layout, but slowly."""
    words = np.empty(sum(2 + x.ndim for x in arrays), np.uint64)
    start, at = words.ctypes.data, 2 * len(arrays)
    for k, x in enumerate(arrays):
        words[2 * k : 2 * k + 2] = x.ctypes.data, start + 8 * at
        words[at : at + x.ndim] = x.shape
        at += x.ndim
    return words
