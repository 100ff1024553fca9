"""The arith and math ops on numpy arrays and scalars.

Integers are signless and held as signed. Division is total: by zero, it gives zero.
"""

import math
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from lowerline.support import dtypes

_ERF_STEPS = 4096  # table points for each unit of x
_ERF_END = 6  # where erf reaches 1 in float64


@cache
def _erf_series(dtype: np.dtype) -> list[np.ndarray]:
    """Taylor coefficients around each table point, in units of a step, highest order first."""
    x = np.arange(-_ERF_END * _ERF_STEPS, _ERF_END * _ERF_STEPS + 1) / _ERF_STEPS
    gauss = 2 / math.sqrt(math.pi) * np.exp(-x * x)
    series = [np.array([math.erf(point) for point in x.tolist()])]
    for order in range(4 if dtype == np.float64 else 1):
        hermite = np.polynomial.hermite.hermval(x, [0] * order + [1])
        scale = math.factorial(order + 1) * _ERF_STEPS ** (order + 1)
        series.append((-1) ** order * hermite * gauss / scale)
    return [coefficients.astype(dtype) for coefficients in reversed(series)]


def _erf(x: Any) -> Any:
    step = x.clip(-_ERF_END, _ERF_END).astype(np.promote_types(x.dtype, np.float32), copy=False)
    step *= _ERF_STEPS
    nearest = np.rint(step)
    step -= nearest
    nearest += _ERF_END * _ERF_STEPS
    point = nearest.astype(np.intp)
    highest, *lower = _erf_series(step.dtype)
    total = highest.take(point, mode="clip")
    for coefficients in lower:
        total *= step
        total += coefficients.take(point, mode="clip")
    return np.copysign(total, x).astype(x.dtype, copy=False)


def as_unsigned(x: Any) -> Any:
    x = np.asarray(x)
    return x.view(dtypes.unsigned(x.dtype)) if dtypes.is_integer(x.dtype) else x


def _unsigned(function: Callable[..., Any]) -> Callable[..., Any]:
    def apply(*operands: Any) -> Any:
        result = function(*map(as_unsigned, operands))
        return result.view(f"i{result.itemsize}") if result.dtype.kind == "u" else result

    return apply


def _truncating_divide(a: Any, b: Any) -> Any:
    return np.floor_divide(a - np.fmod(a, b), b)


_COMPARISONS = {"lt": np.less, "le": np.less_equal, "gt": np.greater, "ge": np.greater_equal}
_SAME_NAME = "ceil copysign cos cosh exp exp2 expm1 floor log log10 log1p log2 sin sinh sqrt tan"

FUNCTIONS: dict[str, Callable[..., Any]] = {
    **dict.fromkeys(("arith.addf", "arith.addi"), np.add),
    **dict.fromkeys(("arith.subf", "arith.subi"), np.subtract),
    **dict.fromkeys(("arith.mulf", "arith.muli"), np.multiply),
    **dict.fromkeys(("arith.maximumf", "arith.maxsi"), np.maximum),
    **dict.fromkeys(("arith.minimumf", "arith.minsi"), np.minimum),
    **dict.fromkeys(("arith.cmpi eq", "arith.cmpf oeq"), np.equal),
    **dict.fromkeys(("arith.cmpi ne", "arith.cmpf une"), np.not_equal),
    **dict.fromkeys(("math.absf", "math.absi"), np.abs),
    **dict.fromkeys(("arith.remsi", "ll.remf"), np.fmod),
    "arith.maxnumf": np.fmax,
    "arith.minnumf": np.fmin,
    "arith.divf": np.divide,
    "arith.negf": np.negative,
    "arith.divsi": _truncating_divide,
    "arith.floordivsi": np.floor_divide,
    "arith.divui": _unsigned(np.floor_divide),
    "arith.remui": _unsigned(np.remainder),
    "arith.maxui": _unsigned(np.maximum),
    "arith.minui": _unsigned(np.minimum),
    "arith.andi": np.bitwise_and,
    "arith.ori": np.bitwise_or,
    "arith.xori": np.bitwise_xor,
    "arith.shli": np.left_shift,
    "arith.shrsi": np.right_shift,
    "arith.shrui": _unsigned(np.right_shift),
    "arith.select": np.where,
    **{f"arith.cmpf o{name}": compare for name, compare in _COMPARISONS.items()},
    **{f"arith.cmpi s{name}": compare for name, compare in _COMPARISONS.items()},
    **{f"arith.cmpi u{name}": _unsigned(compare) for name, compare in _COMPARISONS.items()},
    **{f"math.{name}": getattr(np, name) for name in _SAME_NAME.split()},
    **{f"math.{name}": getattr(np, name) for name in "acos acosh asin asinh atan atanh".split()},
    "math.atan2": np.arctan2,
    "math.erf": _erf,
    "math.fma": lambda a, b, c: (np.float64(a) * b + c).astype(a.dtype),
    "math.powf": np.power,
    "math.roundeven": np.rint,
    "math.tanh": np.tanh,
    "math.trunc": np.trunc,
}


def _convert(x: Any, dtype: np.dtype) -> Any:
    return np.asarray(x).astype(dtype)


def _truncate_float(x: Any, dtype: np.dtype) -> Any:
    """From float32 to bfloat16, NaNs keep their payloads."""
    result = _convert(x, dtype)
    if dtypes.NAMES[dtype] == "bfloat16" and x.itemsize == 4 and (nans := np.isnan(x)).any():
        result.view(np.uint16)[nans] = np.asarray(x).view(np.uint32)[nans] >> 16 | 0x7FC0
    return result


CASTS: dict[str, Callable[[Any, np.dtype], Any]] = {
    **{f"arith.{name}": _convert for name in "extf extsi sitofp fptosi".split()},
    "arith.truncf": _truncate_float,
    "arith.trunci": lambda x, dtype: _convert(x & 1 if dtype == np.bool_ else x, dtype),
    "arith.extui": lambda x, dtype: as_unsigned(x).astype(dtype),
    "arith.uitofp": lambda x, dtype: as_unsigned(x).astype(dtype),
    "arith.fptoui": lambda x, dtype: _convert(x, np.dtype(f"u{dtype.itemsize}")).view(dtype),
    "arith.bitcast": lambda x, dtype: np.asarray(x).view(dtype),
    "arith.index_cast": lambda x, dtype: np.asarray(x).astype(dtype, copy=False),
}

COMBINERS: dict[str, np.ufunc] = {
    "add": np.add,
    "mul": np.multiply,
    "max": np.maximum,
    "min": np.minimum,
    "maxnum": np.fmax,
    "minnum": np.fmin,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "logaddexp": np.logaddexp,
}
"""What reductions, scans and scatters combine with."""
