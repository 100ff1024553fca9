"""Finds values among constant keys: numbers by binary search, strings by hashing."""

from collections.abc import Callable

import numpy as np

from lowerline.interp.host import host_function
from lowerline.lowering.builder import Builder, Expr, Tensor
from lowerline.support.dtypes import I64, NAMES, STRING
from lowerline.support.errors import ModelError

MISSING = -1


def searcher(b: Builder, keys: np.ndarray) -> Callable[[Expr], Expr]:
    """For formulas: the last position of a number in `keys`, or `MISSING`. NaN finds NaN."""
    nans = np.flatnonzero(keys != keys)
    order = np.argsort(keys, kind="stable")[: len(keys) - len(nans)]
    ordered, positions, count = b.constant(keys[order]), b.constant(order, I64), len(order)

    def position(value: Expr) -> Expr:
        at = b.literal(0)
        for bit in reversed(range(max(count - 1, 0).bit_length())):
            further = b.minimum(at + (1 << bit), count - 1)
            at = b.select(ordered[further] <= value, further, at)
        found = b.select((ordered[at] == value) & (count > 0), positions[at], MISSING)
        return b.select(value.isnan(), int(nans[-1]), found) if len(nans) else found

    return position


@host_function
def string_positions(x: np.ndarray, *, keys: np.ndarray) -> np.ndarray:
    positions = {key: position for position, key in enumerate(keys.tolist())}
    return np.array([positions.get(text, MISSING) for text in x.flat], I64).reshape(x.shape)


def positions_in(b: Builder, keys: np.ndarray, x: Tensor) -> Tensor:
    """The last position of each element in `keys`, or `MISSING`."""
    if (x.dtype == STRING) != (keys.dtype == STRING):
        raise ModelError(f"cannot look up {NAMES[x.dtype]} values among {NAMES[keys.dtype]} keys")
    if x.dtype == STRING:
        return b.view(b.host(string_positions, [x], [(I64, x.shape)], keys=keys)[0], x.shape)
    common = np.promote_types(keys.dtype, x.dtype)
    return b.map(searcher(b, keys.astype(common)), x.cast(common))


def translated(
    b: Builder, x: Tensor, keys: np.ndarray, values: np.ndarray, default: object
) -> Tensor:
    """Each element's value in the table of `keys` and `values`."""
    if len(keys) != len(values):
        raise ModelError(f"there are {len(keys)} keys, but {len(values)} values")
    table = b.constant(np.concatenate([np.array([default], values.dtype), values]))
    return b.map(lambda position: table[position - MISSING], positions_in(b, keys, x))
