"""Matrix products."""

from collections.abc import Callable

from lowerline.lowering.builder import Builder, Expr, Tensor
from lowerline.lowering.rules.common.arguments import shaped
from lowerline.lowering.rules.common.quantization import as_factor
from lowerline.lowering.rules.registry import rule
from lowerline.support import dtypes
from lowerline.support.dtypes import I64
from lowerline.support.errors import ModelError


def product(
    b: Builder, x: Tensor, y: Tensor, factor: Callable[[Expr], Expr] = lambda v: v
) -> Tensor:
    """numpy's matmul. Each element goes through `factor`, which may widen it."""
    b.check(x.rank > 0 and y.rank > 0, "cannot multiply {} by {}", x.shape, y.shape)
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
    if x.dtype != y.dtype:
        raise ModelError(f"cannot multiply {x} by {y}")
    x, y = as_factor(b, x), as_factor(b, y)
    return product(b, x, y, lambda v: v.cast(dtypes.widened(v.dtype))).cast(x.dtype)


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
    b.check(y.rank == 2, "the second operand must be a matrix, not {}", y.shape)
    left, right = (
        b.move_axis(z, -1, -2) if flip and z.rank > 1 else z
        for z, flip in ((as_factor(b, x), transA), (as_factor(b, y), transB))
    )
    result = product(b, left, right, lambda v: v.cast(wide))
    if bias is None or not beta:
        return b.map(lambda v: (alpha * v.cast(scaled)).cast(x.dtype), result)
    return b.map(
        lambda v, c: (alpha * v.cast(scaled) + beta * c.cast(scaled)).cast(x.dtype),
        result,
        b.broadcast_to(bias, result.shape),
    )


@rule("GroupedMatMul")
def grouped_matmul(
    b: Builder,
    x: Tensor,
    w: Tensor,
    choices: Tensor,
    bias: Tensor | None = None,
    *,
    transB: int = 0,
) -> Tensor:
    """The choices are sorted by group, so that each group is one matrix product."""
    tokens, depth = shaped(b, x, [None, None], "the input")
    sizes = shaped(b, w, [None, None, depth] if transB else [None, depth, None], "the weights")
    groups, width, wide = sizes[0], sizes[1 if transB else 2], dtypes.widened(x.dtype)
    each = shaped(b, choices, [tokens, None], "the group indices")[1]
    b.check_range(choices, 0, groups, "index of a group")
    shaped(b, bias, [groups, width], "the bias")
    flat = b.view(choices.cast(I64), [tokens * each])
    order = b.argsort(flat)
    counts = b.scatter(b.full([groups], 0, I64), flat, b.full(flat.shape, 1, I64), "add")

    def group(g: Expr, start: Expr, result: Tensor) -> list[Expr | Tensor]:
        count = b.size(counts[g])
        rows = b.compute([count, depth], lambda r, k: x[order[start + r] // each, k])

        def element(r: Expr, n: Expr) -> Expr:
            def term(k: Expr) -> Expr:
                return rows[r, k].cast(wide) * (w[g, n, k] if transB else w[g, k, n]).cast(wide)

            total = b.fold("add", [depth], term)
            return total if bias is None else total + bias[g, n].cast(wide)

        piece = b.compute([count, width], element, x.dtype)
        return [start + count, b.update(result, piece, [start, 0])]

    _, grouped = b.repeat(groups, group, [0, b.empty([tokens * each, width], x.dtype)])
    place = b.argsort(order)
    return b.compute([tokens, each, width], lambda m, s, n: grouped[place[m * each + s], n])
