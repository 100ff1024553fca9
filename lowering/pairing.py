"""Matrix products with a third fewer multiplications, for CPUs whose adders would stand idle.

Winograd's identity for inner products trades two multiplications for one and two additions:

    a0 * b0 + a1 * b1  =  (a0 + b1) * (a1 + b0)  -  a0 * a1  -  b0 * b1

The last two terms are summed once for each row and column. Of every three products, two are paired
so and one is not, which keeps adders and multipliers equally busy.

The sums mix both operands, so each row and column is first scaled to about the same size, and
random signs keep the extra terms from piling up. The error is then a few millionths of the row's
largest result. That suits only results that depend on all inputs: sparse weights are left alone.
A guard fails on an infinity, which would make its row NaN.
"""

import math
from collections.abc import Callable, Sequence

import numpy as np

from lowerline.lowering.access import is_one_to_one
from lowerline.lowering.builder import Builder, Expr, Tensor, integers, scalars
from lowerline.lowering.builder.expr import TRUE, as_index, value, var
from lowerline.lowering.finite import assume_finite
from lowerline.support.dtypes import F32, F64, I64

_SAVED = 0.24  # of a product's time
_ROW_CYCLES, _VECTOR_CYCLES = 50, 5  # to prepare a row: once, and for each vector of it
_LEAST_RETURN, _LEAST_SAVED = 4, 250_000  # preparing also costs launches and traffic between cores
_FEW_ROWS = 32  # fewer wait for memory, not for arithmetic
_UNEVEN = 16  # rows of weights that differ more are evened out, and the data the other way
_DATA_SCALE = 2  # activations have long tails, so most lie well below their root mean square
_TINY = 1e-30

_PLACES = [value(I64) for _ in range(64)]

Pack = Callable[[Expr, Sequence[Expr]], Expr]
"""Turns a load of weights into one of panels that run through the given loops."""


def pays(loops: Sequence[Expr], reduction: Expr, x: Expr, w: Expr, lanes: int) -> bool:
    """Whether the sum is a plain product with constant weights, large enough to gain."""
    k, *others = reduction.payload[1]
    is_plain = {x, w} == set(reduction.args[0].args) and reduction.dtype == F32 and not others
    if not is_plain or w.payload.array is None or x.args[0] is not TRUE or w.args[0] is not TRUE:
        return False
    own = [loop for loop in loops if loop in w.leaves]
    if not all(isinstance(loop.extent, int) for loop in (k, *own)) or not w.leaves <= {k, *own}:
        return False
    sizes = [loop.extent for loop in loops if loop not in w.leaves]
    static = [size for size in sizes if isinstance(size, int)]  # the others may be a batch of 1
    depth, columns = (
        int(k.extent),
        int(integers.product(c.extent for c in own if c not in x.leaves)),
    )
    saved = _SAVED * depth * columns / (2 * lanes)
    spent = _ROW_CYCLES + _VECTOR_CYCLES * depth / lanes + columns / lanes
    rows = math.prod(static) if static or not sizes else math.inf
    is_tall = rows > _FEW_ROWS and rows * saved > _LEAST_SAVED
    return is_tall and saved > _LEAST_RETURN * spent and is_one_to_one(x, [*loops, k])


def _root_mean_square(array: np.ndarray, axis: int) -> np.ndarray:
    squares = np.einsum("...kn,...kn->..." + "nk"[axis], array, array) / array.shape[axis]
    return np.sqrt(squares)


def _is_dense(weights: np.ndarray, scaled: np.ndarray) -> bool:
    """No column skips inputs, and the weights are no small integers, whose sums would be exact."""
    skipped = np.count_nonzero(np.abs(scaled) < 1e-3, -2)
    live = np.count_nonzero(scaled.any(-1), -1)[..., None]
    sample = weights[..., :4, :] * 256
    is_sparse = (skipped - (scaled.shape[-2] - live) > live // 8) & scaled.any(-2)
    return not is_sparse.any() and bool((sample != np.rint(sample)).any())


def paired(
    b: Builder, loops: Sequence[Expr], reduction: Expr, x: Expr, w: Expr, pack: Pack
) -> Expr | None:
    """The sum with its products paired, unless the weights are not fit for that."""
    (k,), column = reduction.payload[1], loops[-1]
    batch = [loop for loop in loops[:-1] if loop in w.leaves]
    weights = b.define([*batch, k, column], w).array
    assert weights is not None
    depth, third = int(k.extent), -(-int(k.extent) // 3)
    shared = tuple(axis for axis, loop in enumerate(batch) if loop not in x.leaves)
    with np.errstate(all="ignore"):
        signs = np.random.default_rng(0).choice(np.array([-1, 1], F32), depth)
        by_depth = _root_mean_square(weights, -1).max(shared, keepdims=True)
        is_even = by_depth.max() < _UNEVEN * by_depth.min()
        by_depth = signs * (np.ones_like(by_depth) if is_even else by_depth)
        scaled = np.zeros((*weights.shape[:-2], 3 * third, weights.shape[-1]), F32)
        np.divide(
            weights, np.where(by_depth == 0, 1, by_depth)[..., None], out=scaled[..., :depth, :]
        )
        by_column = _root_mean_square(scaled, -2)
        scaled /= np.where(by_column == 0, 1, by_column)[..., None, :]
        largest = np.abs(weights).max()
    if not (1e-12 < largest < 1e12 and _is_dense(weights, scaled)):
        return None
    thirds = scaled.reshape(*scaled.shape[:-2], 3, third, -1)
    extras = np.einsum("...kn,...kn->...n", thirds[..., 0, :, :], thirds[..., 1, :, :], dtype=F64)

    rows = [loop for loop in loops if loop in x.leaves]
    at = [*(loop if loop in x.leaves else 0 for loop in batch), k]
    factors = b.constant(signs)[k] if is_even else b.constant(by_depth)[at]
    own = [*rows, k]  # several products often read one tensor, as attention's three do
    place = scalars.substitute(x, {loop: _PLACES[n] for n, loop in enumerate(own)})
    key = ("paired", place if is_even else factors, *(as_index(loop.extent) for loop in own))
    known = b.scopes[-1].emitted
    if key not in known:
        known[key] = _prepared(b, rows, k, x, factors, third)
    size, data, row_extras = known[key]
    step, part = var(third), var(3)
    panels = pack(b.constant(thirds)[[*batch, part, step, column]], [step, part])
    b0, b1, b2 = (scalars.substitute(panels, {part: n}) for n in range(3))
    a0, a1, a2 = (data[[*rows, step + n * third]] for n in range(3))
    total = scalars.reduce("add", [step], (a0 + b1) * (a1 + b0) + a2 * b2)
    total = total - row_extras[rows] - b.constant(extras, F32)[[*batch, column]]
    return total * b.constant(by_column)[[*batch, column]] * size[rows]


def _prepared(
    b: Builder, rows: Sequence[Expr], k: Expr, x: Expr, factors: Expr, third: int
) -> tuple[Tensor, Tensor, Tensor]:
    """Each row's size, the row over its size with zeros up to three thirds, and its extra terms."""
    wide = (x * factors).cast(F64)  # its squares cannot overflow
    squares = scalars.reduce("add", [k], wide * wide)
    size = (squares * (1 / (_DATA_SCALE**2 * int(k.extent)))).sqrt().cast(F32)
    size = b.define(rows, scalars.select(size == 0, 0, scalars.maximum(size, _TINY)))
    padded, step = var(3 * third), var(third)
    element = scalars.substitute(x * factors, {k: padded})
    element = scalars.masked(element, padded < k.extent)
    data = b.define([*rows, padded], element * (1 / scalars.maximum(size[rows], _TINY)))
    extras = scalars.reduce("add", [step], data[[*rows, step]] * data[[*rows, step + third]])
    prepared = size, data, b.define(rows, extras)
    numbers = scalars.select(size[rows].isnan(), 0, size[rows])  # a NaN fills its row in any case
    assume_finite(b, scalars.reduce("max", rows, numbers), 1 / _TINY)
    return prepared
