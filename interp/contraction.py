"""Sums of products, as matrix products."""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from lowerline.interp.grid import broadcast
from lowerline.interp.tape import call

LONGEST_SUM = 1536
"""Terms that a float32 product may add in turn: each costs up to 2^-24, and 1e-4 is promised."""

_EXACT_IN_FLOAT64 = 2**53
_CACHE_LINE = 64
_ROW_COST = 256  # of starting a row of a copy, in bytes that could be read meanwhile
_Axes = Sequence[tuple[int, int]]
"""Lengths and strides."""


def contract(a: Any, b: Any, summed: int) -> Any:
    """Sum `a * b` over the first `summed` axes, which both have in full. Ranks must be equal."""
    rest = range(summed, a.ndim)
    batch = [axis for axis in rest if (a.shape[axis] == 1) == (b.shape[axis] == 1)]
    rows = [axis for axis in rest if axis not in batch and b.shape[axis] == 1]
    columns = [axis for axis in rest if axis not in batch and a.shape[axis] == 1]
    shape = broadcast(a.shape, b.shape)
    depth = sorted(range(summed), key=lambda axis: -b.strides[axis])
    if rows[-1:] > columns[-1:]:  # the product's last axis is then the grid's
        a, b, rows, columns = b, a, columns, rows
    lead = [axis for axis in batch if shape[axis] > 1]
    left, right = call(_matrices, a, lead, rows, depth), call(_matrices, b, lead, depth, columns)
    product = call(_integer_product if a.dtype.kind == "i" else _float_product, left, right)
    order = batch + rows + columns
    product = call(np.ndarray.reshape, product, [shape[axis] for axis in order])
    return call(np.ndarray.transpose, product, np.argsort(order))


def _matrices(x: np.ndarray, lead: list[int], down: list[int], across: list[int]) -> np.ndarray:
    """A view if there is one that BLAS can read, else a copy that is quick to make."""
    order = [*lead, *down, *across]
    x = x.transpose(*order, *(i for i in range(x.ndim) if i not in order))
    x = x.reshape(x.shape[: len(order)])
    batch, middle = x.shape[: len(lead)], len(lead) + len(down)
    groups = range(len(lead), middle), range(middle, x.ndim)
    rows, columns = ([(x.shape[i], x.strides[i]) for i in g if x.shape[i] > 1] for g in groups)
    height, width = (math.prod(n for n, _ in group) for group in (rows, columns))
    if _is_one_axis(rows) and _is_one_axis(columns):
        view = x.reshape(*batch, height, width)
        small, large = sorted(zip(view.strides[-2:], (height, width)))
        if 1 in (height, width) or (small[0] == x.itemsize and large[0] >= small[0] * small[1]):
            return view
    if _copy_cost(columns) <= _copy_cost(rows):
        return x.copy().reshape(*batch, height, width)
    flipped = x.transpose(*range(len(lead)), *groups[1], *groups[0])
    return flipped.copy().reshape(*batch, width, height).mT


def _is_one_axis(axes: _Axes) -> bool:
    return all(outer == n * inner for (_, outer), (n, inner) in pairwise(axes))


def _copy_cost(axes: _Axes) -> float:
    """Roughly, for each element of a copy that runs along these axes."""
    if not axes:
        return math.inf
    length, stride = axes[-1]
    return min(abs(stride), _CACHE_LINE) + _ROW_COST / length


def _float_product(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """BLAS may add all terms in turn, so a deep product is the sum of its halves."""
    if a.shape[-1] <= LONGEST_SUM or a.dtype == np.float64:
        return a @ b
    half = a.shape[-1] // 2
    total = _float_product(a[..., :half], b[..., :half, :])
    total += _float_product(a[..., half:], b[..., half:, :])
    return total


def _integer_product(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """numpy multiplies integer matrices far slower than floats."""
    bound = math.prod(max(-int(x.min()), int(x.max())) for x in (a, b))
    if bound * a.shape[-1] >= _EXACT_IN_FLOAT64:
        return np.ascontiguousarray(a @ b)
    return (a.astype(np.float64) @ b.astype(np.float64)).astype(np.int64).astype(a.dtype, "C")
