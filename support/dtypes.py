"""Element types, as numpy dtypes."""

import ml_dtypes
import numpy as np

from lowerline.support.elements import STRING as STRING
from lowerline.support.elements import TYPES, named
from lowerline.support.elements import storage as storage
from lowerline.support.errors import ModelError

BOOL = np.dtype(np.bool_)
I8, I16, I32, I64 = (np.dtype(f"i{size}") for size in (1, 2, 4, 8))
U8, U16, U32, U64 = (np.dtype(f"u{size}") for size in (1, 2, 4, 8))
F16, F32, F64 = (np.dtype(f"f{size}") for size in (2, 4, 8))
BF16 = np.dtype(ml_dtypes.bfloat16)
HALVES = F16, BF16

_TYPES = {code: (name, named(name)) for code, (name, _) in TYPES.items()}
NAMES = {dtype: name for name, dtype in _TYPES.values()}
BY_NAME = {name: dtype for dtype, name in NAMES.items()}
ONNX_CODES = {dtype: code for code, (_, dtype) in _TYPES.items()}
_FLOATS = {dtype for dtype, name in NAMES.items() if "float" in name} | {F64}
_UNSIGNED = {dtype for dtype, name in NAMES.items() if name.startswith("uint")}
_INTEGERS = {dtype for dtype, name in NAMES.items() if "int" in name}
_WIDER = {dtype: F32 for dtype in _FLOATS - {F32, F64}} | {
    dtype: U8 if dtype in _UNSIGNED else I8 for dtype in _INTEGERS if dtype.kind not in "iu"
}


def from_onnx(code: int | str) -> np.dtype:
    """The dtype for a `TensorProto.DataType`, or for its name."""
    dtype = BY_NAME.get(code.lower()) if isinstance(code, str) else _TYPES.get(code, ("", None))[1]
    if dtype is None:
        raise ModelError(f"element type {code} is not supported")
    return dtype


def is_float(dtype: np.dtype) -> bool:
    return dtype in _FLOATS


def is_integer(dtype: np.dtype) -> bool:
    return dtype in _INTEGERS


def is_unsigned(dtype: np.dtype) -> bool:
    return dtype in _UNSIGNED


def widened(dtype: np.dtype) -> np.dtype:
    """The type that arithmetic on `dtype` is done in: narrow types are for storage only."""
    return _WIDER.get(dtype, dtype)


def integer_range(dtype: np.dtype) -> tuple[int, int]:
    if dtype == BOOL:
        return 0, 1
    info = ml_dtypes.iinfo(dtype)
    return int(info.min), int(info.max)
