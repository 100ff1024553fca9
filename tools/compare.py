"""Compares a result with the expected one, and describes how it differs."""

from typing import Any

import numpy as np

from lowerline.support import dtypes
from lowerline.support.ports import format_shape

_TOLERANCE = 1e-3


def difference(actual: Any, expected: Any, tolerance: float | None) -> tuple[float, str]:
    """The error relative to the largest expected magnitude, and what is wrong if it is too much."""
    if isinstance(actual, dict) and isinstance(expected, dict) and list(actual) == list(expected):
        actual, expected = np.array([*actual.values()]), np.array([*expected.values()])
    if isinstance(actual, list) and isinstance(expected, list):
        if len(actual) != len(expected):
            return 0, f"has {len(actual)} items, not {len(expected)}"
        each = [difference(*pair, tolerance) for pair in zip(actual, expected)]
        return max(each, key=lambda found: (bool(found[1]), found[0]), default=(0, ""))
    if not isinstance(actual, np.ndarray) or not isinstance(expected, np.ndarray):
        return 0, "" if repr(actual) == repr(expected) else f"is {actual!r}, not {expected!r}"
    if actual.shape != expected.shape:
        return 0, f"has the shape {format_shape(actual.shape)}, not {format_shape(expected.shape)}"
    if actual.dtype != expected.dtype:
        return 0, f"has the type {actual.dtype}, not {expected.dtype}"
    if dtypes.is_complex(expected.dtype):
        actual, expected = (np.stack([z.real, z.imag], -1) for z in (actual, expected))
    errors = (actual != expected).astype(np.float64)
    is_float = dtypes.is_float(expected.dtype)
    if is_float and tolerance is None:
        tolerance = max(_TOLERANCE, 8 * float(dtypes.info(expected.dtype).eps))
    if tolerance and (is_float or dtypes.is_integer(expected.dtype)):
        a, e = actual.astype(np.float64), expected.astype(np.float64)
        with np.errstate(all="ignore"):
            gaps = abs(a - e) / (abs(e[np.isfinite(e)]).max(initial=0) or 1)
        same = (a == e) | (np.isnan(a) & np.isnan(e))
        errors = np.where(same, 0, np.where(np.isnan(gaps), np.inf, gaps))
    elif is_float:
        errors = errors * ~(np.isnan(actual) & np.isnan(expected))
    if not (wrong := int(np.sum(errors > (tolerance or 0)))):
        return float(np.max(errors, initial=0)), ""
    at = np.unravel_index(np.argmax(errors), expected.shape)
    worst = f"at {[int(i) for i in at]} it is {actual[at]!s}, not {expected[at]!s}"
    return float(np.max(errors)), f"departs in {wrong} of {expected.size} elements; {worst}"
