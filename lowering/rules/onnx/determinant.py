"""Determinants, by Gaussian elimination with partial pivoting."""

from lowerline.lowering.builder import Builder, Expr, Tensor
from lowerline.lowering.rules.onnx.reduction import position_of
from lowerline.lowering.rules.registry import rule
from lowerline.support.dtypes import F64


@rule("Det")
def det(b: Builder, x: Tensor) -> Tensor:
    message = "expected square matrices, not {}"
    b.check(x.rank >= 2, message, x.shape)
    size = b.same(x.shape[-1], x.shape[-2], message, x.shape)
    count = b.product(x.shape[:-2])

    def eliminate(k: Expr, a: Tensor, total: Tensor) -> list[Tensor]:
        """Rows up to `k` are spent, so of the two rows that swap only row `k` has to move."""
        column = b.compute([count, size], lambda n, i: b.select(i < k, -1, abs(a[n, i, k])))
        best = b.view(position_of(b, "max", column, 1), [count])
        row = b.compute([count, size], lambda n, j: a[n, best[n], j])

        def element(n: Expr, i: Expr, j: Expr) -> Expr:
            own, first = (b.select(i == best[n], a[n, k, c], a[n, i, c]) for c in (j, k))
            return own - b.select(first == 0, 0, first / row[n, k]) * row[n, j]

        pivot = b.compute([count], lambda n: b.select(best[n] == k, row[n, k], -row[n, k]))
        return [b.compute([count, size, size], element), total * pivot]

    # In float32, the running product could overflow where the determinant does not.
    state = [b.view(x.cast(F64), [count, size, size]), b.full([count], 1, F64)]
    return b.view(b.repeat(size, eliminate, state)[1].cast(x.dtype), x.shape[:-2])
