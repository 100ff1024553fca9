"""Lookup tables: numbers are found by binary search, and strings by hashing on the host.

A table is two tensors, its keys and their values. It is quickest where they are constants.
"""

import weakref
from collections.abc import Callable
from itertools import repeat
from typing import Any

import numpy as np

from lowerline.interp.host import host_function
from lowerline.lowering.builder import Builder, Expr, Tensor
from lowerline.lowering.rules.common.arguments import ranked, shaped
from lowerline.lowering.rules.common.strings import each_string, on_host
from lowerline.lowering.rules.common.words import Vocabulary, Words
from lowerline.support.dtypes import I64, NAMES, STRING
from lowerline.support.errors import ModelError

MISSING = -1
_indices: dict[int, dict[object, int]] = {}
"""For each living array of keys, by its identity, the position of each key."""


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


def bisected(b: Builder, rows: Tensor, values: Tensor, after_equals: bool) -> Tensor:
    """How many of each sorted row's elements come before each of its values.

    It probes the places that C++'s bisection does, which matters in a row that holds NaN.
    """

    def halved(widest: Expr, starts: Tensor, ends: Tensor) -> list[Any]:
        middles = starts + (ends - starts) // 2
        probes = b.compute(values.shape, lambda n, i: rows.get([n, middles[n, i]]))
        precedes = (starts < ends) & (~(values < probes) if after_equals else probes < values)
        return [
            widest // 2,
            b.select(precedes, middles + 1, starts),
            b.select(precedes, ends, middles),
        ]

    bounds = (b.full(values.shape, end, I64) for end in (0, rows.shape[1]))
    return b.loop(lambda widest, *_: widest > 0, halved, [rows.shape[1], *bounds])[1]


def _index(keys: np.ndarray) -> dict[object, int]:
    if id(keys) not in _indices:
        _indices[id(keys)] = dict(zip(keys.tolist(), range(keys.size)))
        weakref.finalize(keys, _indices.pop, id(keys), None)
    return _indices[id(keys)]


@host_function
def string_positions(x: np.ndarray, keys: np.ndarray) -> np.ndarray:
    positions = map(_index(keys).get, x.ravel().tolist(), repeat(MISSING))
    return np.fromiter(positions, I64, x.size).reshape(x.shape)


@host_function
def strings_at(positions: np.ndarray, *, values: np.ndarray) -> np.ndarray:
    return values[positions, ...]


def positions_in(b: Builder, keys: np.ndarray, x: Tensor) -> Tensor:
    """The last position of each element in `keys`, or `MISSING`."""
    if (x.dtype == STRING) != (keys.dtype == STRING):
        raise ModelError(f"cannot look up {NAMES[x.dtype]} values among {NAMES[keys.dtype]} keys")
    if isinstance(x, Words) and not (vocabulary := Vocabulary(keys)).has_collision:
        return vocabulary.find(b, x, searcher(b, vocabulary.hashes), MISSING)
    if x.dtype == STRING:
        return each_string(b, string_positions, x, I64, keys=keys)
    common = np.promote_types(keys.dtype, x.dtype)
    return b.map(searcher(b, keys.astype(common)), x.cast(common))


def _positions(b: Builder, keys: Tensor, x: Tensor) -> Tensor:
    """`positions_in`, for keys that a run may compute."""
    if keys.array is not None:
        return positions_in(b, keys.array, x)
    if keys.dtype == STRING:
        return b.view(b.host(string_positions, [x, keys], [(I64, x.shape)])[0], x.shape)
    order = b.argsort(keys)
    ordered = b.compute([1, keys.size], lambda _, k: keys[order[k]])
    last = b.view(bisected(b, ordered, b.view(x, [1, x.size]), True), x.shape) - 1
    return b.map(
        lambda at, key: b.select((at >= 0) & (ordered.get([0, at]) == key), order.get(at), MISSING),
        last,
        x,
    )


def _values_at(b: Builder, values: Tensor, positions: Tensor, default: Tensor) -> Tensor:
    shape, rank = [*positions.shape, *values.shape[1:]], positions.rank
    if values.dtype == STRING and values.array is not None and values.array.size:
        # As a tensor, the whole vocabulary would get handles in each run.
        (found,) = on_host(b, strings_at, [positions], [(STRING, shape)], values=values.array)
    else:
        found = b.compute(shape, lambda *i: values.get([positions[i[:rank]], *i[rank:]]))
    is_found = b.view(positions != MISSING, [*positions.shape, *[1] * (values.rank - 1)])
    return b.select(is_found, found, b.broadcast_to(default, shape))


def looked_up(b: Builder, keys: Tensor, values: Tensor, x: Tensor, default: Tensor) -> Tensor:
    """For each element of `x`, the row of `values` for the last equal key, or else `default`."""
    shaped(b, keys, ranked(values, 1, "the values")[:1], "for these values, the keys")
    for what, given, own in (("keys", x, keys), ("values", default, values)):
        if given.dtype != own.dtype:
            raise ModelError(f"the table has {NAMES[own.dtype]} {what}, not {NAMES[given.dtype]}")
    return _values_at(b, values, _positions(b, keys, x), default)


def table_size(b: Builder, keys: Tensor) -> Tensor:
    """The number of different keys."""
    (count,), last = shaped(b, keys, [None], "the keys"), _positions(b, keys, keys)
    return b.sum(b.compute([count], lambda k: last[k] == k, I64))


def translated(
    b: Builder, x: Tensor, keys: np.ndarray, values: np.ndarray, default: object
) -> Tensor:
    """Each element's value in a table that attributes hold."""
    if len(keys) != len(values):
        raise ModelError(f"there are {len(keys)} keys, but {len(values)} values")
    fallback = b.constant(np.array(default, values.dtype))
    return _values_at(b, b.constant(values), positions_in(b, keys, x), fallback)
