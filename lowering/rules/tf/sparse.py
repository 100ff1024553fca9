"""Sparse tensors: a row of indices for each value, the values, and the dense shape."""

import operator
from collections.abc import Callable, Sequence
from typing import Any

from lowerline.lowering.builder import Builder, Dim, Expr, Tensor
from lowerline.lowering.rules.common.arguments import shaped
from lowerline.lowering.rules.common.composing import RANK, as_indices, integer, sizes, tf
from lowerline.lowering.rules.tf.common import rule
from lowerline.lowering.rules.tf.indexing import flat_rows
from lowerline.lowering.rules.tf.partitions import from_lengths, from_row_ids, from_splits
from lowerline.support.dtypes import BOOL, I64
from lowerline.support.errors import ModelError


def check_sparse(
    b: Builder, indices: Tensor, values: Tensor | None, shape: Tensor, rank: int | None = None
) -> list[Dim]:
    """Gives the dense shape."""
    (length,) = shaped(b, shape, [rank], "the dense shape")
    count, _ = shaped(b, indices, [None, length], "the indices")
    shaped(b, values, [count], "the values")
    if indices.dtype != I64:
        raise ModelError("the indices must be int64")
    return [b.size(size) for size in sizes(b, b.view(shape, [length]))]


def unpacked(inputs: Sequence[Tensor]) -> list[tuple[Tensor, Tensor, Tensor]]:
    """Sparse tensors from all their indices, then all their values, then all their shapes."""
    count = len(inputs) // 3
    return list(zip(inputs[:count], inputs[count : 2 * count], inputs[2 * count :]))


def positions(b: Builder, indices: Tensor, shape: Sequence[Dim]) -> Tensor:
    """In the dense tensor, in row-major order."""
    b.check_shape(shape)
    return flat_rows(b, shape, b.view(indices, [indices.shape[0], len(shape)]), "")[0]


def indices_from(b: Builder, count: Dim, each: Callable[[Expr], Sequence[Any]]) -> Tensor:
    def index(i: Expr, k: Expr) -> Expr:
        found = b.literal(0)
        for axis, coordinate in enumerate(each(i)):
            found = b.select(k == axis, coordinate, found)
        return found

    return b.compute([count, len(each(b.literal(0)))], index)


def coordinates(b: Builder, indices: Tensor, axis: int) -> Tensor:
    return b.compute(indices.shape[:1], lambda i: indices.get([i, axis]))


def _taken(b: Builder, order: Tensor, *tensors: Tensor) -> list[Tensor]:
    return [b.compute([order.size, *x.shape[1:]], lambda i, *k: x[order[i], *k]) for x in tensors]


@rule("SparseReshape", specializes=RANK)
def sparse_reshape(b: Builder, indices: Tensor, shape: Tensor, new: Tensor) -> list[Tensor]:
    old = check_sparse(b, indices, None, shape)
    shaped(b, new, [None], "the new shape")
    wanted, total = sizes(b, new), b.product(old)
    places = positions(b, indices, old)
    known = [b.size(b.select(n == -1, 1, n)) for n in wanted]
    b.check_shape(known)
    unknown = sum(b.cast(b.literal(n == -1), I64) for n in wanted)
    rest = total // b.maximum(b.product(known), 1)
    result = [b.size(b.select(n == -1, rest, n)) for n in wanted]
    fits = (unknown <= 1) & (b.product(result) == total)
    b.check(fits, "cannot reshape {} to {}", old, wanted)
    moved = indices_from(b, places.size, lambda i: b.delinearize(places.get([i]), result))
    return [moved, b.constant(result, I64)]


@rule("SparseReorder", specializes=RANK)
def sparse_reorder(b: Builder, indices: Tensor, values: Tensor, shape: Tensor) -> list[Tensor]:
    """One stable sort for each axis, since the dense tensor may have over 2^63 elements."""
    for axis in reversed(range(len(check_sparse(b, indices, values, shape)))):
        indices, values = _taken(b, b.argsort(coordinates(b, indices, axis)), indices, values)
    return [indices, values]


@rule("SparseSlice", specializes=RANK)
def sparse_slice(
    b: Builder, indices: Tensor, values: Tensor, shape: Tensor, start: Tensor, size: Tensor
) -> list[Tensor]:
    whole = check_sparse(b, indices, values, shape)
    for bounds in (start, size):
        shaped(b, bounds, [len(whole)], "start and size")
        b.check(b.min(bounds >= 0).item(), "start and size cannot be negative")
    moved = indices - start
    kept = b.nonzero(b.min((moved >= 0) & (moved < size), 1))
    return [*_taken(b, kept, moved, values), b.minimum(b.maximum(shape - start, 0), size)]


@rule("SparseConcat", specializes=RANK)
def sparse_concat(b: Builder, *inputs: Tensor, concat_dim: int) -> list[Tensor]:
    count = len(inputs) // 3
    b.check(count > 0 and len(inputs) == 3 * count, "expected indices, values and shapes")
    shapes = [check_sparse(b, *parts) for parts in unpacked(inputs)]
    if not -len(first := shapes[0]) <= concat_dim < len(first):
        raise ModelError(f"axis {concat_dim} is out of range for rank {len(first)}")
    axis, moved, offset = concat_dim % len(first), [], 0
    for indices, shape in zip(inputs, shapes):
        b.check(len(shape) == len(first), "cannot concatenate {} and {}", first, shape)
        for k in (k for k in range(len(first)) if k != axis):
            b.check(shape[k] == first[k], "cannot concatenate {} and {}", first, shape)
        moved.append(indices + b.constant([offset * (k == axis) for k in range(len(first))], I64))
        offset += shape[axis]
    shape = b.constant([*first[:axis], offset, *first[axis + 1 :]], I64)
    values = b.concat(inputs[count : 2 * count], 0)
    return [*sparse_reorder(b, b.concat(moved, 0), values, shape), shape]


def _filled(
    b: Builder, indices: Tensor, values: Tensor, rows: Dim, default: Tensor
) -> list[Tensor]:
    """Each empty row gets one entry. Then which rows were empty, and where each value went."""
    shaped(b, default, [], "the default")
    b.check(default.dtype == values.dtype, "the default must have the type of the values")
    ids = coordinates(b, indices, 0)
    old, order = from_row_ids(b, ids, rows, any_order=True), b.argsort(ids)
    is_empty = b.compute([rows], lambda r: old.length(r) == 0, BOOL)
    new = from_lengths(b, b.compute([rows], lambda r: b.maximum(old.length(r), 1)))
    row = new.row_ids
    sources = b.compute(
        [new.size],
        lambda i: b.select(is_empty[row[i]], -1, order.get([old.splits[row[i]] + new.column(i)])),
    )
    return [
        b.compute(
            [new.size, indices.shape[1]],
            lambda i, k: b.select(k == 0, row[i], indices.get([sources[i], k])),
        ),
        b.compute([new.size], lambda i: values.get([sources[i]], default[()])),
        is_empty,
        b.scatter(b.full(ids.shape, 0, I64), sources, b.compute([new.size], lambda i: i)),
    ]


@rule("SparseFillEmptyRows", specializes=RANK)
def fill_empty_rows(
    b: Builder, indices: Tensor, values: Tensor, shape: Tensor, default: Tensor
) -> list[Tensor]:
    dense = check_sparse(b, indices, values, shape)
    b.check(len(dense) > 0, "a scalar has no rows")
    return _filled(b, indices, values, dense[0], default)


@rule("RaggedFillEmptyRows")
def ragged_fill_empty_rows(
    b: Builder, ids: Tensor, values: Tensor, rows: Tensor, default: Tensor
) -> list[Tensor]:
    (count,) = shaped(b, values, shaped(b, ids, [None], "the row ids"), "the values")
    indices = b.view(as_indices(b, ids), [count, 1])
    indices, *rest = _filled(b, indices, values, b.size(integer(b, rows)), default)
    return [b.view(indices, indices.shape[:1]), *rest]


@rule("SparseTensorDenseMatMul")
def sparse_matmul(
    b: Builder,
    indices: Tensor,
    values: Tensor,
    shape: Tensor,
    y: Tensor,
    *,
    adjoint_a: bool = False,
    adjoint_b: bool = False,
) -> Tensor:
    indices, outer = as_indices(b, indices), int(bool(adjoint_a))
    dense = check_sparse(b, indices, values, shape, rank=2)
    shaped(b, y, [None, None], "the dense matrix")
    y = tf(b, "ConjugateTranspose", y, [1, 0]) if adjoint_b else y
    values = tf(b, "Conj", values) if adjoint_a else values
    _, width = shaped(b, y, [dense[1 - outer], None], "the dense factor")
    rows, inner = coordinates(b, indices, outer), coordinates(b, indices, 1 - outer)
    b.check_range(rows, 0, dense[outer])
    terms = b.Mul(b.view(values, [values.size, 1]), tf(b, "GatherV2", y, inner, 0))
    return b.scatter(b.full([dense[outer], width], 0, y.dtype), rows, terms, "add")


@rule("SparseTensorDenseAdd", specializes=RANK)
def sparse_add(b: Builder, indices: Tensor, values: Tensor, shape: Tensor, y: Tensor) -> Tensor:
    indices = as_indices(b, indices)
    shaped(b, y, check_sparse(b, indices, values, shape), "the dense tensor")
    return tf(b, "TensorScatterAdd", y, indices, values)


def _with_dense(name: str, function: Callable[[Tensor, Tensor], Tensor]) -> None:
    @rule(f"SparseDenseCwise{name}", specializes=RANK)
    def with_dense(b: Builder, indices: Tensor, values: Tensor, shape: Tensor, y: Tensor) -> Tensor:
        """Only the dense tensor broadcasts, and only the values result."""
        dense = check_sparse(b, indices, values, shape)
        b.check(y.rank <= len(dense), "cannot broadcast {} to {}", y.shape, dense)
        for size, whole in zip(y.shape[::-1], dense[::-1]):
            b.check((size == 1) | (size == whole), "cannot broadcast {} to {}", y.shape, dense)
        positions(b, indices, dense)
        axes = list(enumerate(y.shape, len(dense) - y.rank))
        picked = b.compute(
            values.shape, lambda i: y.get([b.minimum(indices[i, k], n - 1) for k, n in axes])
        )
        return function(values, picked)


_with_dense("Add", operator.add)
_with_dense("Mul", operator.mul)
_with_dense("Div", operator.truediv)


def _counts(
    b: Builder, ids: Tensor, rows: Dim, x: Tensor, size: Tensor, weights: Tensor, binary: bool
) -> Tensor:
    """Flat, with `size` bins for each row."""
    bins, x = b.size(integer(b, size)), as_indices(b, x)
    b.check_shape([rows, bins])
    b.check_range(ids, 0, rows, "row")
    places = b.select(x < 0, x, b.select(x < bins, ids * bins + x, rows * bins))
    return tf(b, "DenseBincount", places, rows * bins, weights, binary_output=binary)


@rule("SparseBincount", specializes=RANK)
def sparse_bincount(
    b: Builder,
    indices: Tensor,
    values: Tensor,
    shape: Tensor,
    size: Tensor,
    weights: Tensor,
    *,
    binary_output: bool = False,
) -> Tensor:
    if len(dense := check_sparse(b, indices, values, shape)) < 2:
        return tf(b, "DenseBincount", values, size, weights, binary_output=binary_output)
    counts = _counts(b, coordinates(b, indices, 0), dense[0], values, size, weights, binary_output)
    return b.reshape(counts, [dense[0], integer(b, size)])


@rule("RaggedBincount")
def ragged_bincount(
    b: Builder,
    splits: Tensor,
    values: Tensor,
    size: Tensor,
    weights: Tensor,
    *,
    binary_output: bool = False,
) -> Tensor:
    rows, flat = from_splits(b, splits, values.size), b.view(values, [values.size])
    counts = _counts(b, rows.row_ids, rows.rows, flat, size, weights, binary_output)
    return b.reshape(counts, [rows.rows, integer(b, size)])
