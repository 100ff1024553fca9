"""Walks the rows of a matrix down the trees of a forest."""

from collections.abc import Callable

import numpy as np

from lowerline.lowering.builder import Builder, Dim, Expr, Tensor
from lowerline.lowering.rules.onnx.ml.forest import Forest, key_of
from lowerline.support.dtypes import I64, U64, unsigned

_BUNDLE = 10  # neighbouring trees that take equally many steps, and so can share a loop
_CHUNK_ELEMENTS, _LEAST_CHUNK = 1 << 20, 256
_SHORT_ROW = 32  # keys and payloads of a row that are too few to need chunks
_PICKING = 4  # the cost of a key whose feature is picked from a row, over that of one read in order

_Keys = Callable[[Expr, Expr], Expr]
"""By row and column."""


class _Columns:
    """The keys of a row: a plane has one for each feature, and then a 0.

    One plane is enough if, for each feature, some key takes the way of a missing value at all of
    its tests. Otherwise that is the least key in the first plane, and the greatest in a second.
    """

    def __init__(self, forest: Forest) -> None:
        features, places = np.unique(forest.features, return_inverse=True)
        span = int(features.max(initial=0)) + 1
        self.is_dense = span <= _PICKING * len(features)
        if self.is_dense:
            features, places = np.arange(span), forest.features
        self.features, is_high = np.append(features, 0), forest.missing_is_high
        self.missing = np.zeros((1, len(self.features)), forest.thresholds.dtype)
        np.maximum.at(self.missing[0], places[is_high], forest.thresholds[is_high] + 1)
        self.of_tests, self.zero = places, len(features)
        if ((self.missing[0, places] > forest.thresholds) != is_high).any():
            self.missing = np.vstack([self.missing & 0, ~(self.missing & 0)])
            self.of_tests = places + is_high * len(self.features)
        self.count = self.missing.size

    def picked(self, b: Builder, x: Tensor, first: Dim) -> _Keys:
        """Each key is computed where it is needed."""
        features = b.constant(np.tile(self.features, len(self.missing)))
        missing = b.constant(self.missing.ravel())

        def key(n: Expr, column: Expr) -> Expr:
            value = x.load([first + n, features.load([column])])
            return self._key(b, value, missing.load([column]), column == self.zero)

        return key

    def stored(self, b: Builder, x: Tensor, first: Dim, rows: Dim) -> _Keys:
        features, missing = b.constant(self.features), b.constant(self.missing)

        def key(n: Expr, plane: Expr, k: Expr) -> Expr:
            value = x.load([first + n, k if self.is_dense else features[k]], k < self.zero)
            return self._key(b, value, missing[plane, k], k >= self.zero)

        keys = b.view(b.compute([rows, *self.missing.shape], key), [rows, self.count])
        return lambda n, column: keys.load([n, column])

    @staticmethod
    def _key(b: Builder, value: Expr, missing: Expr, is_zero: Expr) -> Expr:
        known = key_of(value.bitcast(missing.dtype), b.select)
        return b.select(is_zero, 0, b.select(value.isnan(), missing, known))


class Walker:
    """Its table has two words for each node: a threshold, and a link. The roots come first.

    A link has the column of keys to test in its low bits, and above them the first of two children.
    A leaf is its own first child, and tests a key that is always 0. So it stays where it is, and
    holds its payload in the place of a threshold.
    """

    def __init__(self, b: Builder, forest: Forest, trees: np.ndarray, payloads: np.ndarray) -> None:
        """`trees` are those to walk; -1 is a tree of one leaf, whose payload is the last."""
        self.b, self.dtype, self.columns = b, payloads.dtype, _Columns(forest)
        bundles = -(-len(trees) // _BUNDLE)
        self.shape = bundles, -(-len(trees) // bundles)
        trees = np.pad(trees, (0, bundles * self.shape[1] - len(trees)), constant_values=-1)
        self.depths = np.append(forest.depths, 0)[trees].reshape(self.shape).max(1)
        roots = np.append(forest.roots, forest.tests + forest.leaves)[trees]
        vertices = np.concatenate([roots, forest.children.ravel()])
        is_leaf, self.bits = vertices >= forest.tests, self.columns.count.bit_length()
        children = np.where(is_leaf, np.arange(len(vertices)), len(roots) + 2 * vertices)
        columns = np.append(self.columns.of_tests, self.columns.zero)
        words = np.concatenate([forest.thresholds, payloads.view(unsigned(self.dtype))])
        is_wide = len(vertices) << self.bits > 1 << 32
        table = np.empty((len(vertices), 2), U64 if is_wide else words.dtype)
        table[:, 0] = words[vertices]
        table[:, 1] = (children << self.bits) + columns[np.minimum(vertices, forest.tests)]
        self.table = b.constant(table)

    def in_chunks(self, x: Tensor, width: int, combine: Callable[[Tensor], Tensor]) -> Tensor:
        """`combine` takes the payloads of some rows and all trees to `width` columns.

        The rows go a chunk at a time, so that memory does not grow with rows times trees.
        """
        b, rows, trees = self.b, x.shape[0], self.shape[0] * self.shape[1]
        cost = self.columns.count * (1 if self.columns.is_dense else _PICKING)
        stores = cost <= 2 * _PICKING * self.depths.sum() * self.shape[1]
        elements = trees + self.columns.count * stores
        size = max(_LEAST_CHUNK, _CHUNK_ELEMENTS >> int(elements).bit_length())

        def chunk(first: Dim, count: Dim) -> Tensor:
            columns = self.columns
            keys = columns.stored(b, x, first, count) if stores else columns.picked(b, x, first)
            return combine(b.view(self._payloads(keys, count), [count, trees]))

        def step(i: Expr, whole: Tensor) -> list[Tensor]:
            count = b.size(b.clamp(rows - i * size, 0, size))
            return [b.insert(whole, chunk(i * size, count), [i * size, 0])]

        if elements <= _SHORT_ROW or (isinstance(rows, int) and rows <= size):
            return chunk(0, rows)
        return b.repeat((rows + size - 1) // size, step, [b.empty([rows, width], x.dtype)])[0]

    def _payloads(self, keys: _Keys, rows: Dim) -> Tensor:
        """Every index is in range by construction, so no load needs clamping."""
        b, deepest, depths = self.b, int(self.depths.max()), self.b.constant(self.depths)

        def word(node: Expr, k: int) -> Expr:
            return self.table.load([node, b.literal(k)])

        def step(n: Expr, node: Expr) -> Expr:
            link = word(node, 1)
            key = keys(n, (link & (1 << self.bits) - 1).cast(I64)).cast(link.dtype)
            return ((link >> self.bits) + (key > word(node, 0)).cast(link.dtype)).cast(I64)

        def payload(n: Expr, bundle: Expr, k: Expr) -> Expr:
            is_even = self.depths.min() == deepest
            depth = deepest if is_even else b.minimum(depths[bundle], deepest)  # a known bound
            leaf = b.iterate(depth, bundle * self.shape[1] + k, lambda node: step(n, node))
            return word(leaf, 0).cast(unsigned(self.dtype)).bitcast(self.dtype)

        return b.compute([rows, *self.shape], payload)
