"""Matrix products."""

from collections.abc import Callable

from lowerline.lowering.builder import Builder, Dim, Expr, Tensor
from lowerline.lowering.rules.common.arguments import shaped
from lowerline.lowering.rules.common.quantization import as_factor
from lowerline.lowering.rules.registry import rule
from lowerline.support import dtypes
from lowerline.support.dtypes import I64
from lowerline.support.errors import ModelError

Layer = Callable[[Expr, Tensor], Tensor]
"""From the index of a group and some rows to their results."""
Weight = Callable[[Expr, Expr], Expr]
"""An element of a matrix, by its row and column."""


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


def by_group(
    b: Builder, x: Tensor, choices: Tensor, groups: Dim, width: Dim, layer: Layer
) -> Tensor:
    """Tokens x choices x `width`: what each chosen group's `layer` makes of each row of `x`.

    The choices are sorted, so that each group takes its rows at once, and the others take no time.
    """
    (tokens, each), flat = choices.shape, b.view(choices.cast(I64), [choices.size])
    order = b.argsort(flat)
    counts = b.scatter(b.full([groups], 0, I64), flat, b.full(flat.shape, 1, I64), "add")

    def run(start: Expr, result: Tensor) -> list[Expr | Tensor]:
        group = b.clamp(b.scalar(flat[order[start]]), 0, groups - 1)
        count = b.size(counts[group])
        rows = b.compute([count, x.shape[1]], lambda r, k: x[order[start + r] // each, k])
        return [start + count, b.update(result, layer(group, rows).cast(x.dtype), [start, 0])]

    empty = b.empty([flat.size, width], x.dtype)
    _, grouped = b.loop(lambda start, _: start < flat.size, run, [0, empty])
    place = b.argsort(order)
    return b.compute([tokens, each, width], lambda m, s, n: grouped[place[m * each + s], n])


def times_weights(b: Builder, x: Tensor, width: Dim, weight: Weight) -> Tensor:
    """A product with a matrix that is never made: the kernel reads and decodes `weight(k, n)`."""
    wide = dtypes.widened(x.dtype)

    def element(*i: Expr) -> Expr:
        return b.fold(
            "add", x.shape[-1:], lambda k: x[*i[:-1], k].cast(wide) * weight(k, i[-1]).cast(wide)
        )

    return b.compute([*x.shape[:-1], width], element)


def plus_bias_of(b: Builder, y: Tensor, biases: Tensor | None, group: Expr) -> Tensor:
    if biases is None:
        return y
    return b.compute(y.shape, lambda r, n: y[r, n] + biases[group, n].cast(y.dtype))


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
    tokens, depth = shaped(b, x, [None, None], "the input")
    sizes = shaped(b, w, [None, None, depth] if transB else [None, depth, None], "the weights")
    groups, width = sizes[0], sizes[1 if transB else 2]
    shaped(b, choices, [tokens, None], "the group indices")
    b.check_range(choices, 0, groups, "index of a group")
    shaped(b, bias, [groups, width], "the bias")

    def layer(g: Expr, rows: Tensor) -> Tensor:
        y = times_weights(b, rows, width, lambda k, n: w[g, n, k] if transB else w[g, k, n])
        return plus_bias_of(b, y, bias, g)

    return by_group(b, x, choices, groups, width, layer)
