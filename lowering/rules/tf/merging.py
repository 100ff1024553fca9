"""Sparse ops that merge the entries with equal indices: counts, sums and maxima."""

from collections.abc import Sequence
from typing import Any

from lowerline.lowering.builder import Builder, Dim, Tensor
from lowerline.lowering.rules.common.arguments import one_of, shaped
from lowerline.lowering.rules.common.composing import AXES, RANK, as_indices
from lowerline.lowering.rules.tf.common import rule
from lowerline.lowering.rules.tf.partitions import from_splits
from lowerline.lowering.rules.tf.sparse import check_sparse, coordinates, indices_from, positions
from lowerline.support.dtypes import I64
from lowerline.support.errors import ModelError


def _totals(b: Builder, combiner: str, count: Dim, places: Tensor, values: Tensor) -> Tensor:
    """Where there are no values, it is 0."""
    start = b.full([count], 0, values.dtype)
    start = start if combiner == "add" else b.scatter(start, places, values)
    return b.scatter(start, places, values, combiner)


def _merged(b: Builder, combiner: str, indices: Tensor, values: Tensor) -> list[Tensor]:
    """The different indices in order, the total of each, and where each entry went."""
    distinct, _, places = b.Unique(indices, axis=0, outputs=3)
    return [distinct, _totals(b, combiner, distinct.shape[0], places, values), places]


def _kept_axes(b: Builder, axes: Tensor, rank: int) -> list[int]:
    if not all(-rank <= k < rank for k in b.ints(axes)):
        raise ModelError(f"the axes {b.ints(axes)} are out of range for rank {rank}")
    return [k for k in range(rank) if k not in {k % rank for k in b.ints(axes)}]


def _reduction(name: str, combiner: str, is_sparse: bool) -> None:
    @rule(f"SparseReduce{name}{'Sparse' * is_sparse}", specializes=f"{AXES}, and {RANK}")
    def reduction(
        b: Builder,
        indices: Tensor,
        values: Tensor,
        shape: Tensor,
        axes: Tensor,
        *,
        keep_dims: bool = False,
    ) -> Tensor | list[Tensor]:
        """Only the values that are present count."""
        kept = _kept_axes(b, axes, len(dense := check_sparse(b, indices, values, shape)))
        shown = range(len(dense)) if keep_dims else kept
        result = [dense[k] if k in kept else 1 for k in shown]
        own = indices_from(
            b, values.size, lambda i: [indices.get([i, k]) if k in kept else 0 for k in shown]
        )
        if is_sparse:
            return [*_merged(b, combiner, own, values)[:2], b.constant(result, I64)]
        places = positions(b, own, result)
        return b.view(_totals(b, combiner, b.product(result), places, values), result)


for _is_sparse in (False, True):
    _reduction("Sum", "add", _is_sparse)
    _reduction("Max", "max", _is_sparse)


@rule("SparseSoftmax", specializes=RANK)
def sparse_softmax(b: Builder, indices: Tensor, values: Tensor, shape: Tensor) -> Tensor:
    """Over the entries of each row. The results are in the order of their indices."""
    b.check((rank := len(check_sparse(b, indices, values, shape))) > 1, "the rank must be over 1")
    indices, values = b.op("SparseReorder", indices, values, shape, domain="tf", outputs=2)
    rows, largest, places = _merged(b, "max", b.slice(indices, 1, 0, rank - 1), values)
    powers = (values - b.Gather(largest, places)).exp()
    return powers / b.Gather(_totals(b, "add", rows.shape[0], places, powers), places)


@rule("SparseAdd", specializes=RANK)
def sparse_add(b: Builder, *inputs: Tensor) -> list[Tensor]:
    """The last input is a threshold. A sum of two entries that is smaller is left out."""
    b.check(len(inputs) == 7, "expected two sparse tensors and a threshold")
    first, second = (check_sparse(b, *x) for x in (inputs[:3], inputs[3:6]))  # pyright: ignore
    b.check(len(first) == len(second), "cannot add {} and {}", first, second)
    for m, n in zip(first, second):
        b.check(m == n, "cannot add {} and {}", first, second)
    indices, sums, places = _merged(b, "add", *(b.concat(inputs[k:6:3], 0) for k in (0, 1)))
    terms = _totals(b, "add", sums.size, places, b.full(places.shape, 1, I64))
    kept = b.nonzero((terms == 1) | (b.Abs(sums) >= inputs[6]))
    return [b.Gather(indices, kept), b.Gather(sums, kept), inputs[2]]


def _counted(
    b: Builder,
    ids: Tensor,
    batch: Sequence[Dim],
    values: Tensor,
    weights: Tensor,
    *,
    binary_output: bool,
    minlength: int = -1,
    maxlength: int = -1,
) -> list[Tensor]:
    """`batch` is the number of rows, if `ids` tell any apart. Empty weights count as ones."""
    x, weights = b.view(as_indices(b, values), [values.size]), b.view(weights, [weights.size])
    b.check((weights.size == 0) | (weights.size == x.size), "the weights do not fit the values")
    b.check(b.min(x >= 0).item(), "cannot count negative values")
    kept, columns = b.nonzero((x < maxlength) | (maxlength < 0)), [ids] * len(batch) + [x]
    own = indices_from(b, kept.size, lambda i: [each.get([kept.get([i])]) for each in columns])
    indices, totals, _ = _merged(b, "add", own, b.map(lambda i: weights.get([i], 1), kept))
    width = b.maximum(b.maximum(b.max(x).item(), 0) + 1, minlength) if maxlength < 0 else maxlength
    totals = b.full(totals.shape, 1, totals.dtype) if binary_output else totals
    return [indices, totals, b.constant([*batch, width], I64)]


@rule("DenseCountSparseOutput")
def dense_count(b: Builder, x: Tensor, weights: Tensor, **options: Any) -> list[Tensor]:
    one_of("the rank", x.rank, 1, 2)
    ids = b.view(b.compute(x.shape, lambda *i: i[0]), [x.size])
    return _counted(b, ids, x.shape[:-1], x, weights, **options)


@rule("SparseCountSparseOutput", specializes=RANK)
def sparse_count(
    b: Builder, indices: Tensor, values: Tensor, shape: Tensor, weights: Tensor, **options: Any
) -> list[Tensor]:
    positions(b, indices, dense := check_sparse(b, indices, values, shape))
    return _counted(b, coordinates(b, indices, 0), dense[:-1][:1], values, weights, **options)


@rule("RaggedCountSparseOutput")
def ragged_count(
    b: Builder, splits: Tensor, values: Tensor, weights: Tensor, **options: Any
) -> list[Tensor]:
    rows = from_splits(b, splits, *shaped(b, values, [None], "the values"))
    return _counted(b, rows.row_ids, [rows.rows], values, weights, **options)
