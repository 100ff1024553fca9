"""TensorFlow's hashes of strings, and the crosses of features."""

import struct
from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any

import numpy as np

from lowerline.interp.host import host_function
from lowerline.lowering.builder import Builder, Dim, Expr, Tensor
from lowerline.lowering.rules.common.arguments import counted, one_of, shaped
from lowerline.lowering.rules.common.composing import Type, as_dtype, as_indices, tf
from lowerline.lowering.rules.common.strings import concatenated, each_string, on_host
from lowerline.lowering.rules.tf.common import rule
from lowerline.lowering.rules.tf.partitions import (
    Partition,
    from_lengths,
    from_row_ids,
    from_splits,
)
from lowerline.lowering.rules.tf.sparse import check_sparse, unpacked
from lowerline.support.dtypes import F64, I64, STRING, U8, U64
from lowerline.support.errors import ModelError
from lowerline.support.strings import encoded

_MURMUR, _MASK = 0xC6A4A7935BD1E995, (1 << 64) - 1
_MOST_CROSSES = 2.0**40
_Column = tuple[Tensor, Partition | None]
"""The values of a feature and their rows; a dense matrix has no partition."""


def _murmur(data: bytes) -> int:
    """MurmurHash64A, with TensorFlow's seed."""
    whole, total = len(data) // 8 * 8, 0xDECAFCAFFE ^ len(data) * _MURMUR & _MASK
    for (word,) in struct.iter_unpack("<Q", data[:whole]):
        word = word * _MURMUR & _MASK
        total = (total ^ (word ^ word >> 47) * _MURMUR) * _MURMUR & _MASK
    if rest := data[whole:]:
        total = (total ^ int.from_bytes(rest, "little")) * _MURMUR & _MASK
    total = (total ^ total >> 47) * _MURMUR & _MASK
    return total ^ total >> 47


@cache
def _farmhash() -> Callable[[Any], int]:
    try:
        from farmhash import Fingerprint64  # pyright: ignore[reportAttributeAccessIssue]
    except ImportError:
        raise ModelError("TensorFlow's fingerprints need a package: pip install cityhash") from None
    return Fingerprint64


@host_function
def hash_strings(x: np.ndarray, *, hash: str, key: Sequence[int] = ()) -> np.ndarray:
    if hash == "farmhash":
        hashes = map(_farmhash(), x.ravel().tolist())
    elif hash == "siphash":
        from siphashc import siphash  # pyright: ignore[reportAttributeAccessIssue]

        hashes = map(partial(siphash, struct.pack("<2q", *key)), encoded(x))
    else:
        hashes = map(_murmur, encoded(x))
    return np.fromiter(hashes, U64, x.size).reshape(x.shape)


def _hashed(b: Builder, x: Tensor, hash: str = "farmhash", **key: Sequence[int]) -> Tensor:
    return each_string(b, hash_strings, x, U64, hash=hash, **key)


def _bucket(hashes: Tensor, count: int) -> Tensor:
    if count < 1:
        raise ModelError("num_buckets must be positive")
    return (hashes % count).cast(I64)


@rule("StringToHashBucketFast", host=True)
def fast_bucket(b: Builder, x: Tensor, *, num_buckets: int) -> Tensor:
    return _bucket(_hashed(b, x), num_buckets)


@rule("StringToHashBucketStrong", host=True)
def strong_bucket(b: Builder, x: Tensor, *, num_buckets: int, key: Sequence[int]) -> Tensor:
    return _bucket(_hashed(b, x, "siphash", key=list(counted("key", key, 2))), num_buckets)


@rule("StringToHashBucket", host=True)
def bucket(b: Builder, x: Tensor, *, num_buckets: int) -> Tensor:
    return _bucket(_hashed(b, x, "murmur"), num_buckets)


@host_function
def hash_rows(x: np.ndarray) -> np.ndarray:
    return hash_strings(np.array([row.tobytes() for row in x], STRING), hash="farmhash")


@rule("Fingerprint", host=True)
def fingerprint(b: Builder, x: Tensor, method: Tensor) -> Tensor:
    """Of the bytes of each row. Several strings in a row stand for their own fingerprints."""
    one_of("the method", method.array.item() if method.array is not None else "?", "farmhash64")
    b.check(x.rank > 0, "the data must have a batch axis")
    rows = b.view(x, [x.shape[0], b.product(x.shape[1:])])
    parts = _hashed(b, rows) if x.dtype == STRING else rows
    (whole,) = on_host(b, hash_rows, [parts], [(U64, x.shape[:1])])
    is_single = rows.shape[1] == 1
    if x.dtype == STRING:
        whole = b.compute(x.shape[:1], lambda n: b.select(is_single, parts.get([n, 0]), whole[n]))
    return tf(b, "Bitcast", whole, type=U8)


def _mixed(first: Expr, second: Expr) -> Expr:
    """TensorFlow's fingerprint of two fingerprints."""

    def shifted(x: Expr) -> Expr:
        return x ^ x >> 47

    total = (first ^ _MURMUR ^ shifted(second * _MURMUR) * _MURMUR) * _MURMUR
    return shifted(shifted(total) * _MURMUR)


def _crossed(
    b: Builder, columns: Sequence[_Column], convert: Callable[[Tensor], Tensor]
) -> tuple[Partition, list[Tensor]]:
    """Each way to pick one value of each column within a row. The last column varies fastest."""
    b.check(len(columns) > 0, "there is nothing to cross")
    counts: list[Dim] = [rows.rows if rows else x.shape[0] for x, rows in columns]
    for count in counts:
        b.same(count, counts[0], "cannot cross batches of {} and {}", counts[0], count)

    def lengths(row: Expr, first: int = 0) -> list[Any]:
        return [rows.length(row) if rows else x.shape[1] for x, rows in columns[first:]]

    def crosses(row: Expr, dtype: np.dtype, first: int = 0) -> Expr:
        total = b.literal(1, dtype)
        for length in lengths(row, first):
            total = total * b.cast(length, dtype)
        return total

    most = b.sum(b.compute(counts[:1], lambda row: crosses(row, F64))).item()
    b.check(most < _MOST_CROSSES, "there are too many crosses")
    is_dense = not any(rows for _, rows in columns)
    size = b.product([counts[0], *(x.shape[1] for x, _ in columns)]) if is_dense else None
    result = from_lengths(b, b.compute(counts[:1], lambda row: crosses(row, I64)), size)

    def picked(k: int, x: Tensor, rows: Partition | None) -> Tensor:
        def element(i: Expr) -> Expr:
            row = result.row_ids[i]
            place = result.column(i) // crosses(row, I64, k + 1) % lengths(row)[k]
            return x[rows.splits[row] + place] if rows else x[row, place]

        return b.compute([result.size], element)

    return result, [picked(k, convert(x), rows) for k, (x, rows) in enumerate(columns)]


def _cross(
    b: Builder, columns: Sequence[_Column], hashed: bool, buckets: int, key: int
) -> tuple[Partition, Tensor]:
    if not hashed:
        rows, parts = _crossed(b, columns, lambda x: tf(b, "AsString", x))
        return rows, concatenated(b, parts, "_X_")

    def hashes(x: Tensor) -> Tensor:
        return _hashed(b, x) if x.dtype == STRING else as_indices(b, x).bitcast(U64)

    rows, parts = _crossed(b, columns, hashes)
    total = b.full([rows.size], key & _MASK, U64)
    for part in parts:
        total = b.map(_mixed, total, part)
    return rows, _bucket(total, buckets if buckets > 0 else _MASK >> 1)


def _sparse_columns(b: Builder, inputs: Sequence[Tensor]) -> list[_Column]:
    columns = []
    for indices, values, shape in unpacked(inputs):
        rows, _ = check_sparse(b, indices, values, shape, rank=2)
        columns.append(
            (values, from_row_ids(b, b.compute(values.shape, lambda i: indices[i, 0]), rows))
        )
    return columns


def _dense_columns(b: Builder, inputs: Sequence[Tensor]) -> list[_Column]:
    for x in inputs:
        shaped(b, x, [None, None], "a dense input")
    return [(x, None) for x in inputs]


@rule("SparseCross", host=True)
def sparse_cross(
    b: Builder, *inputs: Tensor, hashed_output: bool, num_buckets: int, hash_key: int, **types: Type
) -> list[Tensor]:
    end = sum(x.rank == 1 for x in inputs) // 2 * 3
    columns = _sparse_columns(b, inputs[:end]) + _dense_columns(b, inputs[end:])
    rows, values = _cross(b, columns, hashed_output, num_buckets, hash_key)
    return rows.sparse(values)


@rule("SparseCrossV2", host=True)
def sparse_cross_v2(b: Builder, *inputs: Tensor) -> list[Tensor]:
    """The last input is the separator."""
    if not inputs or (separator := inputs[-1].array) is None or separator.dtype != STRING:
        raise ModelError("the separator must be a constant string")
    end = sum(x.rank == 1 for x in inputs) // 2 * 3
    columns = _sparse_columns(b, inputs[:end]) + _dense_columns(b, inputs[end:-1])
    rows, parts = _crossed(b, columns, lambda x: tf(b, "AsString", x))
    shaped(b, inputs[-1], [], "the separator")
    return rows.sparse(concatenated(b, parts, separator.item()))


@rule("RaggedCross", host=True)
def ragged_cross(
    b: Builder,
    *inputs: Tensor,
    input_order: str,
    hashed_output: bool,
    num_buckets: int,
    hash_key: int,
    out_values_type: Type,
    out_row_splits_type: Type,
) -> tuple[Tensor, Tensor]:
    """`input_order` has an R, an S or a D for each ragged, sparse or dense column."""
    ragged, sparse, dense = (input_order.count(kind) for kind in "RSD")
    counted("input_order", input_order, ragged + sparse + dense)
    counted("the list of inputs", inputs, (end := 2 * ragged + 3 * sparse) + dense)
    kinds = {
        "R": (
            (x, from_splits(b, splits, *shaped(b, x, [None], "the values")))
            for x, splits in zip(inputs[:ragged], inputs[ragged:])
        ),
        "S": iter(_sparse_columns(b, inputs[2 * ragged : end])),
        "D": iter(_dense_columns(b, inputs[end:])),
    }
    columns = [next(kinds[kind]) for kind in input_order]
    rows, values = _cross(b, columns, hashed_output, num_buckets, hash_key)
    return values, rows.splits.cast(as_dtype(out_row_splits_type))
