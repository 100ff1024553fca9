"""Matrix products."""

from collections.abc import Callable

from lowerline.lowering.builder import Builder, Expr, Tensor
from lowerline.lowering.registry import rule
from lowerline.support import dtypes


def product(
    b: Builder, x: Tensor, y: Tensor, factor: Callable[[Expr], Expr] = lambda v: v
) -> Tensor:
    """numpy's matmul. Each element goes through `factor`, which may widen it."""
    rows, columns = x.shape[-2:-1], y.shape[-1:] if y.rank > 1 else ()
    depth = b.same(x.shape[-1], y.shape[-2:][0], "cannot multiply {} by {}", x.shape, y.shape)
    batch = b.broadcast_shapes(x.shape[:-2], y.shape[:-2])

    def element(*i: Expr) -> Expr:
        left, right = (b.broadcast_indices(z.shape[:-2], i[: len(batch)], batch) for z in (x, y))
        row, column = i[len(batch) :][: len(rows)], i[len(batch) + len(rows) :]
        return b.fold(
            "add", [depth], lambda k: factor(x[*left, *row, k]) * factor(y[*right, k, *column])
        )

    return b.compute([*batch, *rows, *columns], element)


@rule("MatMul")
def matmul(b: Builder, x: Tensor, y: Tensor) -> Tensor:
    return product(b, x, y)


@rule("Gemm")
def gemm(
    b: Builder,
    x: Tensor,
    y: Tensor,
    bias: Tensor | None = None,
    *,
    alpha: float = 1.0,
    beta: float = 1.0,
    transA: int = 0,
    transB: int = 0,
    broadcast: int = 0,
) -> Tensor:
    wide = dtypes.widened(x.dtype)
    scaled = wide if dtypes.is_float(wide) or alpha % 1 == beta % 1 == 0 else dtypes.F64
    left, right = (b.transpose(z, [1, 0] if t else [0, 1]) for z, t in ((x, transA), (y, transB)))
    result = product(b, left, right, lambda v: v.cast(wide))
    if bias is None or not beta:
        return b.map(lambda v: (alpha * v.cast(scaled)).cast(x.dtype), result)
    return b.map(
        lambda v, c: (alpha * v.cast(scaled) + beta * c.cast(scaled)).cast(x.dtype),
        result,
        b.broadcast_to(bias, result.shape),
    )
