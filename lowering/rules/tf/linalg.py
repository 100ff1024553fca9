"""Linear systems, inverses and factorizations of real matrices. They are computed in float64."""

import math
from typing import Any

from lowerline.lowering.builder import Builder, Expr, Tensor
from lowerline.lowering.rules.common.arguments import ranked, shaped
from lowerline.lowering.rules.common.elimination import signed_pivots, solved, squares
from lowerline.lowering.rules.tf.common import rule
from lowerline.support import dtypes
from lowerline.support.dtypes import F64, NAMES
from lowerline.support.errors import ModelError


def _real(x: Tensor) -> Tensor:
    if not dtypes.is_float(x.dtype):
        raise ModelError(f"the matrices must hold real floats, not {NAMES[x.dtype]}")
    ranked(x, 2, "a matrix")
    return x


def _squares(b: Builder, x: Tensor, adjoint: bool = False) -> Tensor:
    matrices = squares(b, _real(x))
    return b.transpose(matrices, [0, 2, 1]) if adjoint else matrices


def _sides(b: Builder, x: Tensor, y: Tensor) -> Tensor:
    """The right-hand sides for the matrices `x`, with one batch axis."""
    *batch, rows, columns = shaped(b, _real(y), [*x.shape[:-1], None], "the right-hand sides")
    return b.view(y.cast(F64), [b.product(batch), rows, columns])


def _solved(b: Builder, matrices: Tensor, sides: Tensor | None = None) -> Tensor:
    solution, is_singular = solved(b, matrices, sides)
    b.check(~is_singular, "a matrix is not invertible")
    return solution


@rule("MatrixDeterminant")
def determinant(b: Builder, x: Tensor) -> Tensor:
    return b.Det(_real(x))


@rule("LogMatrixDeterminant")
def log_determinant(b: Builder, x: Tensor) -> list[Tensor]:
    pivots = signed_pivots(b, _squares(b, x))
    results = b.reduce("mul", b.Sign(pivots), 1), b.sum(abs(pivots).log(), 1)
    return [b.view(y.cast(x.dtype), x.shape[:-2]) for y in results]


@rule("MatrixInverse")
def inverse(b: Builder, x: Tensor, *, adjoint: bool = False) -> Tensor:
    return b.view(_solved(b, _squares(b, x, adjoint)).cast(x.dtype), x.shape)


@rule("MatrixSolve")
def solve(b: Builder, x: Tensor, y: Tensor, *, adjoint: bool = False) -> Tensor:
    return b.view(_solved(b, _squares(b, x, adjoint), _sides(b, x, y)).cast(x.dtype), y.shape)


@rule("MatrixSolveLs")
def least_squares(b: Builder, x: Tensor, y: Tensor, ridge: Tensor, *, fast: bool = True) -> Tensor:
    """By the normal equations. With fewer rows than columns, it gives the shortest solution."""
    if not fast:
        raise ModelError("only fast=True is supported, which needs matrices of full rank")
    (*batch, rows, columns), sides = _real(x).shape, _sides(b, x, y)
    a = b.view(x.cast(F64), [b.product(batch), rows, columns])
    adjoint, weight = b.transpose(a, [0, 2, 1]), ridge.cast(F64).item()
    b.check(weight >= 0, "l2_regularizer cannot be negative")

    def regularized(gram: Tensor) -> Tensor:
        return b.compute(gram.shape, lambda n, i, j: gram[n, i, j] + b.select(i == j, weight, 0))

    (solution,) = b.cond(
        rows >= columns,
        lambda: [_solved(b, regularized(b.MatMul(adjoint, a)), b.MatMul(adjoint, sides))],
        lambda: [b.MatMul(adjoint, _solved(b, regularized(b.MatMul(a, adjoint)), sides))],
    )
    return b.reshape(solution.cast(x.dtype), [*batch, columns, y.shape[-1]])


@rule("MatrixTriangularSolve")
def triangular_solve(
    b: Builder, x: Tensor, y: Tensor, *, lower: bool = True, adjoint: bool = False
) -> Tensor:
    """The batch axes broadcast. Each step finds one row, and takes it out of those that remain."""
    batch = b.broadcast_shapes(_real(x).shape[:-2], _real(y).shape[:-2])
    x, y = (b.broadcast_to(z, [*batch, *z.shape[-2:]]) for z in (x, y))
    a, descends = _squares(b, x, adjoint), bool(lower) != bool(adjoint)
    size = a.shape[1]

    def substitute(step: Expr, sides: Tensor) -> list[Tensor]:
        k = step if descends else size - 1 - step

        def element(n: Expr, i: Expr, j: Expr) -> Expr:
            found, own = sides[n, k, j] / a[n, k, k], sides[n, i, j]
            remains = i > k if descends else i < k
            return b.select(i == k, found, b.select(remains, own - a[n, i, k] * found, own))

        return [b.compute(sides.shape, element)]

    return b.view(b.repeat(size, substitute, [_sides(b, x, y)])[0].cast(x.dtype), y.shape)


@rule("Cholesky")
def cholesky(b: Builder, x: Tensor) -> Tensor:
    """It reads the lower triangle, and gives NaN there unless the matrix is positive definite."""
    count, size, _ = (matrices := _squares(b, x)).shape

    def factor(k: Expr, a: Tensor) -> list[Any]:
        column = b.compute([count, size], lambda n, i: a[n, i, k] / a[n, k, k].sqrt())

        def element(n: Expr, i: Expr, j: Expr) -> Expr:
            rest = b.select(j > k, a[n, i, j] - column[n, i] * column[n, j], a[n, i, j])
            return b.select(j == k, column[n, i], rest)

        return [b.compute(a.shape, element)]

    (a,) = b.repeat(size, factor, [matrices])
    is_definite = b.min(b.compute([count, size], lambda n, i: a[n, i, i] > 0), 1)
    lower = b.compute(
        a.shape, lambda n, i, j: b.select(j > i, 0, b.select(is_definite[n], a[n, i, j], math.nan))
    )
    return b.view(lower.cast(x.dtype), x.shape)
