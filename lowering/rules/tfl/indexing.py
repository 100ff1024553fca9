"""Gathers, scatters and selections."""

from dataclasses import replace
from typing import Any

import numpy as np

from lowerline.lowering.builder import Builder, Tensor
from lowerline.lowering.rules.common.arguments import counted, ranked, shaped
from lowerline.lowering.rules.common.composing import as_indices, sizes, tf
from lowerline.lowering.rules.common.tables import looked_up
from lowerline.lowering.rules.tfl.builtin import builtin, like_tf, on_codes
from lowerline.lowering.rules.tfl.quantization import (
    Operand,
    Output,
    Quantized,
    codes,
    decoded,
    real,
)
from lowerline.support.dtypes import F32, I8, I32, I64, U8, is_float
from lowerline.support.types import dtype_of

_AS_TF = {
    "GATHER_ND": "GatherNd",
    "MATRIX_DIAG": "MatrixDiag",
    "MATRIX_SET_DIAG": "MatrixSetDiag",
    "SCATTER_ND": "ScatterNd",
    "SELECT_V2": "SelectV2",
    "SPARSE_TO_DENSE": "SparseToDense",
    "WHERE": "Where",
}
for _ours, _theirs in _AS_TF.items():
    on_codes(_ours)(like_tf(_theirs))


@on_codes("SELECT")
def select(b: Builder, condition: Tensor, x: Tensor, y: Tensor) -> Tensor:
    """Single elements may come in any rank."""
    if x.rank == y.rank >= condition.rank:
        return tf(b, "Select", condition, x, y)
    for z in (condition, x, y):
        b.check(z.size == 1, "cannot pick from {} and {} by {}", x.shape, y.shape, condition.shape)
    return b.Where(condition, x, y)


@on_codes("ONE_HOT")
def one_hot(b: Builder, indices: Tensor, *others: Tensor, axis: int = -1) -> Tensor:
    """Only the low 32 bits of an index count."""
    return tf(b, "OneHot", as_indices(b, indices).cast(I32), *others, axis=axis)


@on_codes("GATHER")
def gather(b: Builder, x: Tensor, indices: Tensor, *, axis: int = 0, batch_dims: int = 0) -> Tensor:
    return tf(b, "GatherV2", x, indices, axis, batch_dims=batch_dims)


@builtin("EMBEDDING_LOOKUP")
def embedding_lookup(
    b: Builder, indices: Tensor, table: Operand, *, out: Output, out_type: Any = None
) -> Tensor:
    dtype = F32 if out_type is None else dtype_of(out_type)
    if out.given or not isinstance(table, Quantized) or not is_float(dtype):
        return gather(b, codes(table), indices)
    if table.codes.dtype == U8 and not np.any(table.encoding.zero_point):
        table = replace(table, codes=table.codes.bitcast(I8))  # as old files keep int8 weights
    return _decoded_rows(b, indices, table).cast(dtype)


def _decoded_rows(b: Builder, indices: Tensor, table: Quantized) -> Tensor:
    """Only the rows that are looked up are decoded."""
    rows = gather(b, table.codes, indices)
    if (encoding := table.encoding).block_size:
        ranked(table.codes, 2, "the table")
        blocks = encoding.of_blocks(b, table.codes)
        blocks = [gather(b, x, indices) if isinstance(x, Tensor) else x for x in blocks]
        return decoded(b, rows, *(encoding.spread(b, x, rows.shape) for x in blocks))
    if table.encoding.scale.size == 1:
        return real(b, Quantized(rows, table.encoding))
    if table.encoding.axis or np.any(table.encoding.zero_point):
        return gather(b, real(b, table), indices)
    table.encoding.check_channels(b, table.codes)
    scales = gather(b, b.constant(table.encoding.scale), indices)
    return b.compute(rows.shape, lambda *i: rows[i].cast(F32) * scales[i[: scales.rank]])


@on_codes("HASHTABLE_LOOKUP")
def hashtable_lookup(
    b: Builder, lookups: Tensor, keys: Tensor, values: Tensor
) -> tuple[Tensor, Tensor]:
    """The row of each key, or zeros; and whether there was one. The keys are sorted."""
    (count,) = shaped(b, keys, ranked(values, 1, "the values")[:1], "the keys")
    shape = [*shaped(b, lookups, [None], "the lookups"), *values.shape[1:]]
    places = tf(b, "LowerBound", *(b.Unsqueeze(x, [0]) for x in (keys, lookups)), out_type=I64)
    rows = b.Squeeze(places, [0])
    hits = b.map(lambda row, key: (row < count) & (keys.get(row) == key), rows, lookups)
    found = b.compute(shape, lambda n, *i: values.get([b.select(hits[n], rows[n], -1), *i]))
    return found, hits.cast(U8)


@on_codes("HASHTABLE_FIND")
def hashtable_find(b: Builder, keys: Tensor, values: Tensor, x: Tensor, default: Tensor) -> Tensor:
    """Only the first default counts."""
    b.check(default.size > 0, "there is no default value")
    return looked_up(b, keys, values, x, b.compute([], lambda: default[[0] * default.rank]))


@on_codes("HASHTABLE_SIZE")
def hashtable_size(b: Builder, keys: Tensor, values: Tensor) -> Tensor:
    return b.constant([keys.size], I64)


@on_codes("DYNAMIC_UPDATE_SLICE")
def dynamic_update_slice(b: Builder, x: Tensor, update: Tensor, start: Tensor) -> Tensor:
    """The start moves as far as it must for the update to fit."""
    starts = counted("the start", sizes(b, start), x.rank)
    shaped(b, update, [None] * x.rank, "the update")
    room = [b.maximum(whole - size, 0) for whole, size in zip(x.shape, update.shape)]
    return b.update(x, update, [b.size(b.clamp(i, 0, most)) for i, most in zip(starts, room)])
