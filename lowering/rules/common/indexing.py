"""Negative indices, and gathers with batch axes."""

from collections.abc import Callable
from typing import Any

from lowerline.lowering.builder import Builder, Dim, Expr, Tensor
from lowerline.lowering.rules.common.arguments import shaped
from lowerline.support.dtypes import I64
from lowerline.support.errors import ModelError


def from_front(b: Builder, index: Dim, size: Dim) -> Expr:
    """Negative indices count from the end."""
    index = b.cast(index, I64)
    return b.select(index < 0, index + size, index)


def batch_rank(indices: Tensor, batch_dims: int) -> int:
    return batch_dims + indices.rank * (batch_dims < 0)


def gathered(
    b: Builder, x: Tensor, indices: Tensor, axis: int, batch: int, read: Callable[[list[Any]], Expr]
) -> Tensor:
    """A gather whose operands share their first `batch` axes. `read` loads at a place in `x`."""
    if not 0 <= batch <= min(axis, indices.rank):
        raise ModelError(f"batch_dims {batch} does not fit axis {axis} and rank {indices.rank}")
    shaped(b, indices, [*x.shape[:batch], *indices.shape[batch:]], "the indices")
    end = axis + indices.rank - batch
    return b.compute(
        [*x.shape[:axis], *indices.shape[batch:], *x.shape[axis + 1 :]],
        lambda *i: read([*i[:axis], indices[*i[:batch], *i[axis:end]], *i[end:]]),
    )
