"""The names and storage of element types: all that running a compiled model needs of them.

Importing ml_dtypes takes longer than the rest of a warm start, so here it waits until it is needed.
"""

from functools import cache
from importlib import import_module

import numpy as np

STRING = np.dtype(object)
"""Strings and other Python objects. Compiled code sees 64-bit handles to them."""

TYPES = {
    1: ("float", "float32"),
    2: ("uint8", "uint8"),
    3: ("int8", "int8"),
    4: ("uint16", "uint16"),
    5: ("int16", "int16"),
    6: ("int32", "int32"),
    7: ("int64", "int64"),
    8: ("string", "object"),
    9: ("bool", "bool"),
    10: ("float16", "float16"),
    11: ("double", "float64"),
    12: ("uint32", "uint32"),
    13: ("uint64", "uint64"),
    14: ("complex64", "complex64"),
    15: ("complex128", "complex128"),
    16: ("bfloat16", "bfloat16"),
    17: ("float8e4m3fn", "float8_e4m3fn"),
    18: ("float8e4m3fnuz", "float8_e4m3fnuz"),
    19: ("float8e5m2", "float8_e5m2"),
    20: ("float8e5m2fnuz", "float8_e5m2fnuz"),
    21: ("uint4", "uint4"),
    22: ("int4", "int4"),
    23: ("float4e2m1", "float4_e2m1fn"),
    24: ("float8e8m0", "float8_e8m0fnu"),
    25: ("uint2", "uint2"),
    26: ("int2", "int2"),
    27: ("float6e2m3", "float6_e2m3fn"),
    28: ("float6e3m2", "float6_e3m2fn"),
}
"""For each of ONNX's codes, its name of the type and numpy's."""
NF4 = [
    *(-1.0, -0.6961928, -0.52507305, -0.3949175, -0.28444138, -0.18477343, -0.091050036, 0.0),
    *(0.0795803, 0.1609302, 0.2461123, 0.33791524, 0.44070983, 0.562617, 0.72295684, 1.0),
]
"""What the 16 codes of a "normal float" stand for: quantiles of the normal distribution."""
_NUMPY_NAMES = dict(TYPES.values())
_ONNX_NAMES = {theirs: ours for ours, theirs in _NUMPY_NAMES.items()}


@cache
def name_of(dtype: np.dtype | None) -> str | None:
    """ONNX's name of the type, if it has one."""
    return None if dtype is None else _ONNX_NAMES.get(dtype.name)


@cache
def named(name: str) -> np.dtype:
    if _NUMPY_NAMES[name] not in np.sctypeDict:
        import_module("ml_dtypes")
    return np.dtype(_NUMPY_NAMES[name])


@cache
def storage(dtype: np.dtype) -> np.dtype:
    """The type that holds `dtype` from the linalg stage on: integers are signless."""
    return np.dtype(np.int64 if dtype == STRING else dtype.name.removeprefix("u"))


@cache
def raw(dtype: np.dtype) -> np.dtype:
    """The type of numpy's own that holds the same bytes, as machine code takes and gives them."""
    if dtype.name in ("bool", "float16", "float32", "float64") or dtype.kind == "c":
        return dtype
    return np.dtype(np.int64 if dtype == STRING else f"i{dtype.itemsize}")
