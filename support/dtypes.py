"""Element types, as numpy dtypes."""

import ml_dtypes
import numpy as np

from lowerline.support.errors import ModelError

BOOL = np.dtype(np.bool_)
I8, I16, I32, I64 = (np.dtype(f"i{size}") for size in (1, 2, 4, 8))
U8, U16, U32, U64 = (np.dtype(f"u{size}") for size in (1, 2, 4, 8))
F16, F32, F64 = (np.dtype(f"f{size}") for size in (2, 4, 8))
BF16 = np.dtype(ml_dtypes.bfloat16)
STRING = np.dtype(object)
"""Strings and other Python objects. Compiled code sees 64-bit handles to them."""

# ONNX's code and name of each type.
_TYPES: dict[int, tuple[str, np.dtype]] = {
    1: ("float", F32),
    2: ("uint8", U8),
    3: ("int8", I8),
    4: ("uint16", U16),
    5: ("int16", I16),
    6: ("int32", I32),
    7: ("int64", I64),
    8: ("string", STRING),
    9: ("bool", BOOL),
    10: ("float16", F16),
    11: ("double", F64),
    12: ("uint32", U32),
    13: ("uint64", U64),
    16: ("bfloat16", BF16),
    17: ("float8e4m3fn", np.dtype(ml_dtypes.float8_e4m3fn)),
    18: ("float8e4m3fnuz", np.dtype(ml_dtypes.float8_e4m3fnuz)),
    19: ("float8e5m2", np.dtype(ml_dtypes.float8_e5m2)),
    20: ("float8e5m2fnuz", np.dtype(ml_dtypes.float8_e5m2fnuz)),
    21: ("uint4", np.dtype(ml_dtypes.uint4)),
    22: ("int4", np.dtype(ml_dtypes.int4)),
    23: ("float4e2m1", np.dtype(ml_dtypes.float4_e2m1fn)),
    24: ("float8e8m0", np.dtype(ml_dtypes.float8_e8m0fnu)),
    25: ("uint2", np.dtype(ml_dtypes.uint2)),
    26: ("int2", np.dtype(ml_dtypes.int2)),
    27: ("float6e2m3", np.dtype(ml_dtypes.float6_e2m3fn)),
    28: ("float6e3m2", np.dtype(ml_dtypes.float6_e3m2fn)),
}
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


def storage(dtype: np.dtype) -> np.dtype:
    """The type that holds `dtype` from the linalg stage on: a plain float or signless integer."""
    if dtype in (BOOL, F16, F32, F64):
        return dtype
    return I64 if dtype == STRING else np.dtype(f"i{dtype.itemsize}")


def integer_range(dtype: np.dtype) -> tuple[int, int]:
    if dtype == BOOL:
        return 0, 1
    info = ml_dtypes.iinfo(dtype)
    return int(info.min), int(info.max)
