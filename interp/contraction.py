"""Sums of products, as matrix products."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from lowerline.interp.tape import call

_EXACT_IN_FLOAT64 = 2**53


def contract(a: Any, b: Any, summed: int) -> Any:
    """Sum `a * b` over the first `summed` axes, which both have in full. Ranks must be equal."""
    rest = range(summed, a.ndim)
    batch = [axis for axis in rest if (a.shape[axis] == 1) == (b.shape[axis] == 1)]
    rows = [axis for axis in rest if axis not in batch and b.shape[axis] == 1]
    columns = [axis for axis in rest if axis not in batch and a.shape[axis] == 1]
    shape = np.broadcast_shapes(a.shape, b.shape)
    depth = sorted(range(summed), key=lambda axis: -b.strides[axis])
    if rows[-1:] > columns[-1:]:  # the product's last axis is then the grid's
        a, b, rows, columns = b, a, columns, rows
    lead = [axis for axis in batch if shape[axis] > 1]
    left, right = call(_matrices, a, lead, rows, depth), call(_matrices, b, lead, depth, columns)
    product = call(_integer_product if a.dtype.kind == "i" else np.matmul, left, right)
    order = batch + rows + columns
    product = call(np.ndarray.reshape, product, [shape[axis] for axis in order])
    return call(np.ndarray.transpose, product, np.argsort(order))


def _matrices(x: np.ndarray, lead: list[int], down: list[int], across: list[int]) -> np.ndarray:
    """A view if there is one that BLAS can read, else a copy that is quick to make."""

    def stride(axes: Sequence[int]) -> float:
        return next((abs(x.strides[i]) for i in reversed(axes) if x.shape[i] > 1), math.inf)

    flipped = stride(down) < stride(across)
    groups = (across, down) if flipped else (down, across)
    order = [*lead, *groups[0], *groups[1]]
    shape = [*(x.shape[i] for i in lead), *(math.prod(x.shape[i] for i in g) for g in groups)]
    x = x.transpose(*order, *(i for i in range(x.ndim) if i not in order)).reshape(shape)
    if min(x.shape[-2:]) > 1 and not (
        x.strides[-1] == x.itemsize and x.strides[-2] >= x.shape[-1] * x.itemsize
    ):
        x = x.copy()
    return x.mT if flipped else x


def _integer_product(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """numpy multiplies integer matrices far slower than floats."""
    bound = math.prod(max(-int(x.min()), int(x.max())) for x in (a, b))
    if bound * a.shape[-1] >= _EXACT_IN_FLOAT64:
        return np.ascontiguousarray(a @ b)
    return (a.astype(np.float64) @ b.astype(np.float64)).astype(np.int64).astype(a.dtype, "C")
