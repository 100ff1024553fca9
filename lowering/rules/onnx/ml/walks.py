"""Walks the rows of a matrix down the trees of a forest."""

from collections.abc import Callable

import numpy as np

from lowerline.lowering.builder import Builder, Dim, Expr, Tensor
from lowerline.lowering.rules.onnx.ml.forest import Forest, key_of
from lowerline.support.dtypes import I32, I64, U64, unsigned

_BUNDLE = 8  # neighbouring trees that take equally many steps, and so can share a loop
_CHUNK_ELEMENTS, _LEAST_CHUNK = 1 << 19, 256


class Walker:
    """Its table has two words for each node: a threshold, and a link.

    A link has the column of keys to test in its low bits, and above them the first of two children.
    A leaf is its own first child, and tests column 0, whose keys are 0. So it stays where it is,
    and holds its payload in the place of a threshold. The roots come first.
    """

    def __init__(self, b: Builder, forest: Forest, trees: np.ndarray, payloads: np.ndarray) -> None:
        """`trees` are those to walk; -1 is a tree of one leaf, whose payload is the last."""
        self.b, self.dtype = b, payloads.dtype
        bundles = -(-len(trees) // _BUNDLE)
        self.shape = bundles, -(-len(trees) // bundles)
        trees = np.pad(trees, (0, bundles * self.shape[1] - len(trees)), constant_values=-1)
        self.depths = np.append(forest.depths(), 0)[trees].reshape(self.shape).max(1)
        roots = np.append(forest.roots, forest.tests + forest.leaves)[trees]
        vertices = np.concatenate([roots, forest.children.ravel()])

        codes, columns = np.unique(
            2 * forest.features + forest.missing_is_high, return_inverse=True
        )
        self.codes = np.append(0, codes).astype(I32 if codes.max(initial=0) < 1 << 31 else I64)
        """Of each column: twice its feature, and 1 if missing values take the greatest key."""
        self.bits = len(codes).bit_length()
        links = (len(roots) + 2 * np.arange(forest.tests) << self.bits) + columns + 1
        links = np.pad(links, (0, len(payloads)))[vertices]
        links = np.where(vertices < forest.tests, links, np.arange(len(vertices)) << self.bits)
        is_wide = len(vertices) << self.bits > 1 << 32
        table = np.empty((len(vertices), 2), U64 if is_wide else forest.thresholds.dtype)
        words = np.concatenate([forest.thresholds, payloads.view(unsigned(self.dtype))])
        table[:, 0], table[:, 1] = words[vertices], links
        self.table = b.constant(table)

    def in_chunks(self, x: Tensor, width: int, combine: Callable[[Tensor], Tensor]) -> Tensor:
        """`combine` takes the payloads of some rows and all trees to `width` columns.

        The rows go a chunk at a time, so that memory does not grow with rows times trees.
        """
        b, rows, trees = self.b, x.shape[0], self.shape[0] * self.shape[1]
        size = max(_LEAST_CHUNK, _CHUNK_ELEMENTS // (trees + len(self.codes)))

        def chunk(first: Dim, count: Dim) -> Tensor:
            return combine(b.view(self._payloads(x, first, count), [count, trees]))

        def step(i: Expr, whole: Tensor) -> list[Tensor]:
            count = b.size(b.clamp(rows - i * size, 0, size))
            return [b.insert(whole, chunk(i * size, count), [i * size, 0])]

        if isinstance(rows, int) and rows <= size:
            return chunk(0, rows)
        return b.repeat((rows + size - 1) // size, step, [b.empty([rows, width], x.dtype)])[0]

    def _payloads(self, x: Tensor, first: Dim, count: Dim) -> Tensor:
        """Every index is in range by construction, so no load needs clamping."""
        b, table, key = self.b, self.table, self._keys(x, first, count)
        is_even = self.depths.min() == self.depths.max()
        depths = b.constant(
            np.broadcast_to(self.depths[0], self.shape[0]) if is_even else self.depths
        )

        def word(node: Expr, k: int) -> Expr:
            return table.load([node, b.literal(k)])

        def step(n: Expr, node: Expr) -> Expr:
            link = word(node, 1)
            is_above = key(n, (link & (1 << self.bits) - 1).cast(I64)) > word(node, 0)
            return ((link >> self.bits) + is_above.cast(link.dtype)).cast(I64)

        def payload(n: Expr, bundle: Expr, k: Expr) -> Expr:
            depth = b.minimum(depths[bundle], int(self.depths.max()))
            leaf = b.iterate(depth, bundle * self.shape[1] + k, lambda node: step(n, node))
            return word(leaf, 0).cast(unsigned(self.dtype)).bitcast(self.dtype)

        return b.compute([count, *self.shape], payload)

    def _keys(self, x: Tensor, first: Dim, count: Dim) -> Callable[[Expr, Expr], Expr]:
        """By row and column. They are stored, unless the walks would read few of them."""
        b, codes, word = self.b, self.b.constant(self.codes), self.table.dtype

        def key(n: Expr, column: Expr) -> Expr:
            code = codes.load([column])
            value = x.load([first + n, (code >> 1).cast(I64)])
            known = key_of(value.bitcast(unsigned(x.dtype)), b.select)
            missing = 0 - (code & 1).cast(known.dtype)
            return b.select(column == 0, 0, b.select(value.isnan(), missing, known)).cast(word)

        if len(self.codes) > 2 * self.depths.sum() * self.shape[1]:
            return key
        stored = b.compute([count, len(self.codes)], key)
        return lambda n, column: stored.load([n, column])
