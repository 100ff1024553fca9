"""Gathers, scatters and selections."""

import numpy as np

from lowerline.lowering.builder import Builder, Tensor
from lowerline.lowering.rules.onnx.arguments import counted, ranked, shaped
from lowerline.lowering.rules.tf.common import sizes, tf
from lowerline.lowering.rules.tfl.builtin import builtin, like_tf, on_codes
from lowerline.lowering.rules.tfl.quantization import Operand, Output, Quantized, codes, real
from lowerline.support.dtypes import F32, I64, U8

_AS_TF = {
    "GATHER_ND": "GatherNd",
    "MATRIX_DIAG": "MatrixDiag",
    "MATRIX_SET_DIAG": "MatrixSetDiag",
    "ONE_HOT": "OneHot",
    "SCATTER_ND": "ScatterNd",
    "SELECT": "Select",
    "SELECT_V2": "SelectV2",
    "SPARSE_TO_DENSE": "SparseToDense",
    "WHERE": "Where",
}
for _ours, _theirs in _AS_TF.items():
    on_codes(_ours)(like_tf(_theirs))


@on_codes("GATHER")
def gather(b: Builder, x: Tensor, indices: Tensor, *, axis: int = 0, batch_dims: int = 0) -> Tensor:
    return tf(b, "GatherV2", x, indices, axis, batch_dims=batch_dims)


@builtin("EMBEDDING_LOOKUP")
def embedding_lookup(b: Builder, indices: Tensor, table: Operand, *, out: Output) -> Tensor:
    """For a float result from a quantized table, only the rows that are looked up are decoded."""
    rows = gather(b, codes(table), indices)
    if out.given or not isinstance(table, Quantized):
        return rows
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


@on_codes("DYNAMIC_UPDATE_SLICE")
def dynamic_update_slice(b: Builder, x: Tensor, update: Tensor, start: Tensor) -> Tensor:
    """The start moves as far as it must for the update to fit."""
    starts = counted("the start", sizes(b, start), x.rank)
    shaped(b, update, [None] * x.rank, "the update")
    room = [b.maximum(whole - size, 0) for whole, size in zip(x.shape, update.shape)]
    return b.update(x, update, [b.size(b.clamp(i, 0, most)) for i, most in zip(starts, room)])
