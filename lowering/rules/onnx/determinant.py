"""Determinants and inverses, by Gaussian elimination with partial pivoting."""

from lowerline.lowering.builder import Builder, Expr, Tensor
from lowerline.lowering.rules.onnx.reduction import position_of
from lowerline.lowering.rules.registry import rule
from lowerline.support.dtypes import F64


def _squares(b: Builder, x: Tensor) -> Tensor:
    """With one batch axis. In float32, a running product could overflow where the last does not."""
    message = "expected square matrices, not {}"
    b.check(x.rank >= 2, message, x.shape)
    size = b.same(x.shape[-1], x.shape[-2], message, x.shape)
    return b.view(x.cast(F64), [b.product(x.shape[:-2]), size, size])


def _pivots(b: Builder, a: Tensor, k: Expr) -> tuple[Tensor, Tensor]:
    """Of the rows from `k` on, the index of the one that is largest in column `k`, and that row."""
    count, size, width = a.shape
    column = b.compute([count, size], lambda n, i: b.select(i < k, -1, abs(a[n, i, k])))
    best = b.view(position_of(b, "max", column, 1), [count])
    return best, b.compute([count, width], lambda n, j: a[n, best[n], j])


@rule("Det")
def det(b: Builder, x: Tensor) -> Tensor:
    count, size, _ = (squares := _squares(b, x)).shape

    def eliminate(k: Expr, a: Tensor, total: Tensor) -> list[Tensor]:
        """Rows up to `k` are spent, so of the two rows that swap only row `k` has to move."""
        best, row = _pivots(b, a, k)

        def element(n: Expr, i: Expr, j: Expr) -> Expr:
            own, first = (b.select(i == best[n], a[n, k, c], a[n, i, c]) for c in (j, k))
            return own - b.select(first == 0, 0, first / row[n, k]) * row[n, j]

        pivot = b.compute([count], lambda n: b.select(best[n] == k, row[n, k], -row[n, k]))
        return [b.compute([count, size, size], element), total * pivot]

    state = [squares, b.full([count], 1, F64)]
    return b.view(b.repeat(size, eliminate, state)[1].cast(x.dtype), x.shape[:-2])


@rule("Inverse", domain="com.microsoft")
def inverse(b: Builder, x: Tensor) -> Tensor:
    """The steps that make a matrix the identity make the identity beside it the inverse."""
    count, size, _ = (squares := _squares(b, x)).shape

    def eliminate(k: Expr, a: Tensor) -> list[Tensor]:
        best, row = _pivots(b, a, k)

        def element(n: Expr, i: Expr, j: Expr) -> Expr:
            own, first = (b.select(i == best[n], a[n, k, c], a[n, i, c]) for c in (j, k))
            unit = row[n, j] / row[n, k]
            return b.select(i == k, unit, own - first * unit)

        return [b.compute(a.shape, element)]

    identity = b.compute([count, size, size], lambda _, i, j: i == j, F64)
    (both,) = b.repeat(size, eliminate, [b.concat([squares, identity], 2)])
    return b.view(b.slice(both, 2, size, size).cast(x.dtype), x.shape)
