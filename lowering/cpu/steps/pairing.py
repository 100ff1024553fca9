"""Splits signed bytes so that no pair of products overflows 16 bits.

x86 without VNNI multiplies bytes a third faster than halves, but it saturates the sum of each two
products. That takes two neighbouring weights of one sign that sum to more than 128, which is rare.
So the second of such a pair moves to a list of further steps, which each vector of columns has.
"""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from lowerline.lowering.builder import Expr, Tensor
from lowerline.lowering.cpu.kernels.integer_sums import WORD
from lowerline.lowering.cpu.kernels.products import Excess, Product
from lowerline.lowering.cpu.steps.constants import Derived
from lowerline.lowering.expr import integers
from lowerline.lowering.expr.nodes import ZERO, node
from lowerline.lowering.expr.tensor import Load
from lowerline.support.dtypes import BOOL, I8, I32

_LARGEST_PAIR = 128


def _saturating(weights: np.ndarray) -> np.ndarray:
    """For each pair along the last axis."""
    return abs(weights[..., ::2].astype(np.int16) + weights[..., 1::2]) > _LARGEST_PAIR


def share_of_excess(weights: np.ndarray, lanes: int) -> float:
    """How many steps are taken twice, of a matrix of columns and terms."""
    weights = np.pad(weights, [(0, -len(weights) % lanes), (0, -weights.shape[1] % WORD)])
    return float(
        _saturating(weights.reshape(len(weights) // lanes, lanes, -1, WORD)).any((1, 3)).mean()
    )


def paired(panels: Load, product: Product, lanes: int) -> Expr:
    """In place of a load from packed panels."""
    source, batch = panels.tensor, len(product.batch)
    shape, derived = [*map(int, source.shape)], partial(Derived, source.builder)
    count, steps = math.prod(shape[: batch + 1]), math.prod(shape[batch + 1 : -2])
    vectors = shape[-2] // lanes

    def moved(weights: np.ndarray) -> np.ndarray:
        excess = np.zeros(weights.shape, I8)
        np.multiply(weights[..., 1::2], _saturating(weights), excess[..., 1::2])
        return excess

    def words(excess: np.ndarray) -> np.ndarray:
        return excess.view(I32).reshape(count, steps, vectors, lanes).swapaxes(1, 2)

    def listed(most: int, compute: Callable[..., np.ndarray], *sources: Tensor) -> Tensor:
        """Of int32. It is only as long as a call's weights need, and never empty."""
        return derived(I32, [most + 1], sources, lambda *x: np.append(compute(*x), 0).astype(I32))

    excess = derived(I8, shape, [source], moved)
    found = derived(BOOL, [count, vectors, steps], [excess], lambda x: np.array(words(x).any(-1)))
    starts = listed(count * vectors + 1, lambda x: np.append(0, x.sum(-1).cumsum()), found)
    places = listed(int(found.size), lambda x: x.nonzero()[-1], found)
    further = listed(int(found.size) * lanes, lambda x, at: words(x)[at], excess, found)
    kept = derived(I8, shape, [source, excess], np.subtract).load(panels.indices)
    vector = integers.linearize(panels.indices[:batch], shape[:batch]) * shape[batch] * vectors
    ends = (starts.load([vector + product.column // lanes + k]) for k in (0, 1))
    return node(Excess, (kept, *ends, places.load([ZERO]), further.load([ZERO])), I8)
