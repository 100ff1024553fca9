"""Determinants and linear systems, by Gaussian elimination with partial pivoting."""

from typing import Any

from lowerline.lowering.builder import Builder, Expr, Tensor
from lowerline.support.dtypes import F64


def squares(b: Builder, x: Tensor) -> Tensor:
    """With one batch axis. In float32, a running product could overflow where the last does not."""
    message = "expected square matrices, not {}"
    b.check(x.rank >= 2, message, x.shape)
    size = b.same(x.shape[-1], x.shape[-2], message, x.shape)
    return b.view(x.cast(F64), [b.product(x.shape[:-2]), size, size])


def _pivots(b: Builder, a: Tensor, k: Expr) -> tuple[Tensor, Tensor]:
    """Of the rows from `k` on, the index of the one that is largest in column `k`, and that row."""
    count, size, width = a.shape
    column = b.compute([count, size + 1], lambda n, i: b.select(i < k, -1, abs(a.get([n, i, k]))))
    best = b.ArgMax(column, axis=1, keepdims=0)  # the extra row never wins, but ArgMax needs one
    return best, b.compute([count, width], lambda n, j: a[n, best[n], j])


def signed_pivots(b: Builder, matrices: Tensor) -> Tensor:
    """For each of `squares`, the factors of its determinant."""
    count, size, _ = matrices.shape

    def eliminate(k: Expr, a: Tensor, found: Tensor) -> list[Tensor]:
        """Rows up to `k` are spent, so of the two rows that swap only row `k` has to move."""
        best, row = _pivots(b, a, k)

        def element(n: Expr, i: Expr, j: Expr) -> Expr:
            own, first = (b.select(i == best[n], a[n, k, c], a[n, i, c]) for c in (j, k))
            return own - b.select(first == 0, 0, first / row[n, k]) * row[n, j]

        def pivot(n: Expr, i: Expr) -> Expr:
            return b.select(i == k, b.select(best[n] == k, row[n, k], -row[n, k]), found[n, i])

        return [b.compute([count, size, size], element), b.compute([count, size], pivot)]

    return b.repeat(size, eliminate, [matrices, b.full([count, size], 1, F64)])[1]


def solved(b: Builder, matrices: Tensor, sides: Tensor | None = None) -> tuple[Tensor, Expr]:
    """For each of `squares`, the solution or else the inverse; and whether any is singular.

    The steps that make a matrix the identity make the right-hand side beside it the solution.
    """
    count, size, _ = matrices.shape

    def eliminate(k: Expr, a: Tensor, is_singular: Expr) -> list[Any]:
        best, row = _pivots(b, a, k)

        def element(n: Expr, i: Expr, j: Expr) -> Expr:
            own, first = (b.select(i == best[n], a[n, k, c], a[n, i, c]) for c in (j, k))
            unit = row[n, j] / row[n, k]
            return b.select(i == k, unit, own - first * unit)

        is_zero = b.max(b.compute([count], lambda n: row[n, k] == 0)).item()
        return [b.compute(a.shape, element), is_singular | is_zero]

    if sides is None:
        sides = b.compute([count, size, size], lambda _, i, j: i == j, F64)
    both, is_singular = b.repeat(size, eliminate, [b.concat([matrices, sides], 2), False])
    return b.slice(both, 2, size, sides.shape[2]), is_singular
