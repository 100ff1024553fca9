"""Changes the operands and attributes of working ops, as a damaged model or feed would.

Nothing here knows a format: `perturbed` changes plain values, and `assert_no_faults` runs anything.
"""

import re
from unittest.mock import patch

import numpy as np
from damaged.trials import GOOD, trials

from lowerline.interp.execute import interpreter

_INTEGERS = [0, 1, 2, 3, 5, -1, -2, -3, -7, 2**31 - 1, 2**32, 2**40, 2**62, 2**63 - 1, -(2**63)]
_FLOATS = [0.0, -1.0, 0.3, 2.5, 1e-30, 1e12, -1e30, np.inf, np.nan]
_TYPES = ["bool", "uint8", "int32", "int64", "uint64", "float16", "float32", "float64", "object"]
_LONGEST_MESSAGE = 600
_UNCHECKED = re.compile("the IR (reads|writes|takes|asks)")  # the rule should have refused


def pick(rng, choices):
    return choices[rng.integers(len(choices))]


def _resized(x, axis, size):
    if not x.shape[axis]:
        shape = (*x.shape[:axis], size, *x.shape[axis + 1 :])
        return np.full(shape, "" if x.dtype == object else 0, x.dtype)
    return x.take(range(size), axis, mode="wrap")


def _other_size(rng, size):
    return pick(rng, [n for n in (0, 0, 1, size - 1, size + 1, 2 * size) if 0 <= n != size])


def _other_value(rng, value):
    if isinstance(value, list):
        if not value or rng.random() < 0.3:
            return pick(rng, [value[:-1], value[:1], value + (value[-1:] or [1]), value * 2])
        at = rng.integers(len(value))
        other = _other_value(rng, value[at])
        return pick(rng, [[*value[:at], other, *value[at + 1 :]]] * 3 + [[other] * len(value)])
    if isinstance(value, np.ndarray):
        return _other_array(rng, value)
    if isinstance(value, bool):
        return not value
    if isinstance(value, int):
        return pick(rng, [*_INTEGERS, *(n for n in (value - 1, value + 1) if abs(n) < 2**63)])
    if isinstance(value, float):
        return pick(rng, _FLOATS)
    return pick(rng, [value[:0], value[1:], value * 2]) if isinstance(value, str | bytes) else value


def _other_array(rng, x):
    change = pick(rng, ["size", "size", "rank", "type", *["value"] * (4 if x.size < 9 else 1)])
    if change == "size" and x.ndim:
        axis = rng.integers(x.ndim)
        return _resized(x, axis, _other_size(rng, x.shape[axis]))
    if change == "type":
        dtype = pick(rng, _TYPES)
        x = np.ones(x.shape) if x.dtype == object else x.real.astype(np.float64)
        return (x.astype(str) if dtype == "object" else x).astype(dtype)
    if change == "value" and x.size and x.dtype.kind in "iuf":
        x, at = x.copy(), pick(rng, [rng.integers(x.size), slice(None)])
        x.flat[at] = np.array(_other_value(rng, x.flat[0].item())).astype(x.dtype)
        return x
    lower = [x[0, ...], x[..., 0], x.ravel(), x.ravel()[0, ...]] if x.size and x.ndim else []
    return pick(rng, [x[None], x[..., None], np.stack([x, x]), *lower])


def perturbed(rng, operands, attributes, others=()):
    """The list of operands and the dict of attributes, with one thing changed.

    Operands that are no arrays stay, or become None. `others` has values for absent attributes.
    """
    operands, attributes = list(operands), dict(attributes)
    arrays = [i for i, x in enumerate(operands) if isinstance(x, np.ndarray)]
    sizes, known = [n for i in arrays for n in operands[i].shape], dict(others) | attributes
    choice = rng.random()
    with np.errstate(all="ignore"):
        if known and (choice < 0.35 or not arrays):
            name = pick(rng, sorted(known))
            attributes[name] = _other_value(rng, known[name])
            if rng.random() < 0.1:
                del attributes[name]
        elif sizes and choice > 0.8:  # a size changes wherever it occurs, so most ops stay valid
            old = pick(rng, sizes)
            new = _other_size(rng, old)
            for i in arrays:
                for axis in np.flatnonzero(np.equal(operands[i].shape, old)):
                    operands[i] = _resized(operands[i], axis, new)
        elif operands:
            i = rng.integers(len(operands))
            stays = i in arrays and rng.random() < 0.95
            operands[i] = _other_array(rng, operands[i]) if stays else None
    return operands, attributes


def assert_no_faults(run, jobs):
    """For each case and backend, `run` gives a result or a short error, and both happen."""
    # The interpreter checks every access, as it otherwise does only for lowered IR.
    with patch("lowerline.compiler.interpreter", lambda ir, checks: interpreter(ir, checks=True)):
        found = trials(run, jobs)
    faults = [
        f"{case} on {backend}: {kind} {where} {message}"
        for (case, backend), (kind, message, where) in zip(jobs, found, strict=True)
        if kind not in GOOD or len(message) > _LONGEST_MESSAGE or _UNCHECKED.search(message)
    ]
    assert not faults, "\n\n".join(faults)
    assert {"results", "error"} <= {kind for kind, *_ in found}
