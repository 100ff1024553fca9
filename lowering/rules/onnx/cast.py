"""Conversions between element types."""

import math
from typing import Any

import numpy as np

from lowerline.interp.host import host_function
from lowerline.lowering.builder import Builder, Tensor
from lowerline.lowering.expr.scalars import power_of_two
from lowerline.lowering.rules.common.arguments import one_of, widen
from lowerline.lowering.rules.registry import rule
from lowerline.support import dtypes
from lowerline.support.dtypes import F64, NAMES, STRING, U64
from lowerline.support.errors import ModelError, RunError


@host_function
def format_numbers(x: np.ndarray) -> np.ndarray:
    """Floats get the fewest digits that read back as the same number."""

    def text(number: Any) -> str:
        if x.dtype.kind != "f":
            return str(int(number))
        plain = np.format_float_positional(number, trim="-")
        return plain.replace("nan", "NaN").replace("inf", "INF")

    return np.array([text(number) for number in x.flat], STRING).reshape(x.shape)


@host_function
def parse_numbers(x: np.ndarray, *, whole: int) -> np.ndarray:
    """As float64, or as the low 64 bits of integers, which a float could not hold."""

    def number(text: str) -> float:
        try:
            if not whole:
                return float(text)
            return int(text if text.strip().lstrip("+-").isdigit() else float(text)) % (1 << 64)
        except (ValueError, OverflowError):
            kind = "an integer" if whole else "a number"
            raise RunError(f"cannot read {text!r} as {kind}") from None

    return np.array([number(text) for text in x.flat], U64 if whole else F64).reshape(x.shape)


def _convert(
    b: Builder, x: Tensor, dtype: np.dtype, *, saturate: int = 1, round_mode: str = "up"
) -> Tensor:
    if x.dtype == dtype:  # engines drop such a cast, so it does not round either
        return x
    if dtype == STRING:
        return b.host(format_numbers, [widen(b.rounded(x))], [(STRING, x.shape)])[0]
    if x.dtype == STRING:
        whole = dtypes.is_integer(dtype)
        x = b.host(parse_numbers, [x], [(U64 if whole else F64, x.shape)], whole=int(whole))[0]
    if NAMES[dtype] == "float8e8m0":
        one_of("round_mode", round_mode, "up", "down", "nearest")
        return b.map(power_of_two, x, bool(saturate), round_mode)
    if b.opset < 24 and NAMES[dtype].endswith("fnuz") and dtypes.is_float(x.dtype):
        # Until then, infinities did not saturate.
        x = b.map(lambda v: b.select(abs(v) == math.inf, math.nan, v), widen(x))
    return b.rounded(x.cast(dtype, saturate=bool(saturate)))


@rule("Cast")
def cast(b: Builder, x: Tensor, *, to: int | str, **rounding: Any) -> Tensor:
    return _convert(b, x, dtypes.from_onnx(to), **rounding)


@rule("CastLike")
def cast_like(b: Builder, x: Tensor, like: Tensor, **rounding: Any) -> Tensor:
    return _convert(b, x, like.dtype, **rounding)


@rule("BitCast")
def bit_cast(b: Builder, x: Tensor, *, to: int) -> Tensor:
    dtype = dtypes.from_onnx(to)
    if STRING in (x.dtype, dtype) or dtypes.bits(x.dtype) != dtypes.bits(dtype):
        raise ModelError(f"cannot read the bits of {NAMES[x.dtype]} as {NAMES[dtype]}")
    return x.bitcast(dtype)
