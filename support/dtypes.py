"""Element types, as numpy dtypes.

Importing ml_dtypes takes longer than all else that a compile imports, so its types are known here
by their ONNX names, and become dtypes only once a model has one of them.
"""

from functools import cache
from importlib import import_module
from typing import Any

import numpy as np

from lowerline.support.elements import STRING as STRING
from lowerline.support.elements import TYPES, name_of
from lowerline.support.elements import named as named
from lowerline.support.elements import raw as raw
from lowerline.support.elements import storage as storage
from lowerline.support.errors import ModelError

BOOL = np.dtype(np.bool_)
I8, I16, I32, I64 = (np.dtype(f"i{size}") for size in (1, 2, 4, 8))
U8, U16, U32, U64 = (np.dtype(f"u{size}") for size in (1, 2, 4, 8))
F16, F32, F64 = (np.dtype(f"f{size}") for size in (2, 4, 8))
C64, C128 = (np.dtype(f"c{size}") for size in (8, 16))
HALVES = "float16", "bfloat16"
CODES = {name: code for code, (name, _) in TYPES.items()}
"""The `TensorProto.DataType` for each name."""


class _TypeNames(dict[np.dtype, str]):
    def __missing__(self, dtype: np.dtype) -> str:
        if (name := name_of(dtype)) is None:
            raise KeyError(dtype)
        return self.setdefault(dtype, name)


NAMES = _TypeNames()
"""ONNX's name of each type. It fills as it is asked."""


def find(name: str) -> np.dtype | None:
    return named(name) if name in CODES else None


@cache
def from_onnx(code: int | str) -> np.dtype:
    """The dtype for a `TensorProto.DataType`, or for its name."""
    name = code.lower() if isinstance(code, str) else TYPES.get(code, ("", ""))[0]
    if (dtype := find(name)) is None:
        raise ModelError(f"element type {code} is not supported")
    return dtype


def to_onnx(dtype: np.dtype) -> int:
    return CODES[NAMES[dtype]]


@cache
def is_float(dtype: np.dtype) -> bool:
    return dtype == F64 or "float" in (name_of(dtype) or "")


@cache
def is_integer(dtype: np.dtype) -> bool:
    return "int" in (name_of(dtype) or "")


@cache
def is_unsigned(dtype: np.dtype) -> bool:
    return "uint" in (name_of(dtype) or "")


def is_complex(dtype: np.dtype) -> bool:
    return dtype.kind == "c"


def complex_of(part: np.dtype) -> np.dtype:
    if part not in (F32, F64):
        raise ModelError(f"complex numbers are made of float or double, not of {NAMES[part]}")
    return C64 if part == F32 else C128


def part_of(dtype: np.dtype) -> np.dtype:
    """The type of a complex number's two parts."""
    return F32 if dtype == C64 else F64


def is_half(dtype: np.dtype) -> bool:
    return name_of(dtype) in HALVES


@cache
def is_narrow(dtype: np.dtype) -> bool:
    """Whether numpy and CPUs lack it: bfloat16, the floats of up to 8 bits, int4 and so on."""
    return dtype.type.__module__ == "ml_dtypes"


@cache
def widened(dtype: np.dtype) -> np.dtype:
    """The type that arithmetic on `dtype` is done in: narrow types are for storage only."""
    if is_float(dtype):
        return dtype if dtype == F64 else F32
    if is_integer(dtype) and is_narrow(dtype):
        return U8 if is_unsigned(dtype) else I8
    return dtype


def info(dtype: np.dtype) -> Any:
    """The `finfo` or `iinfo` of a type of numbers."""
    if not (is_float(dtype) or is_integer(dtype)):
        raise ModelError(f"expected numbers, not elements of type {NAMES[dtype]}")
    library = import_module("ml_dtypes") if is_narrow(dtype) else np
    return library.finfo(dtype) if is_float(dtype) else library.iinfo(dtype)


@cache
def bits(dtype: np.dtype) -> int:
    """The width of an element where a file packs them. In memory, each takes at least a byte."""
    return info(dtype).bits if is_narrow(dtype) else 8 * dtype.itemsize


@cache
def unsigned(dtype: np.dtype) -> np.dtype:
    """The unsigned integer type of the same width."""
    return from_onnx(f"uint{bits(dtype)}")


@cache
def integer_range(dtype: np.dtype) -> tuple[int, int]:
    return (0, 1) if dtype == BOOL else (int(info(dtype).min), int(info(dtype).max))
