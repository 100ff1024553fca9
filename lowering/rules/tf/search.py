"""Ops that sort, search or tell values apart."""

from collections.abc import Sequence
from typing import Any

from lowerline.lowering.builder import Builder, Expr, Tensor
from lowerline.lowering.rules.onnx.arguments import counted, shaped
from lowerline.lowering.rules.tf.common import (
    AXES,
    Type,
    as_dtype,
    cast,
    integer,
    rule,
)
from lowerline.support.dtypes import F32, F64, I32, I64
from lowerline.support.errors import ModelError


@rule("TopKV2")
def top_k_v2(
    b: Builder, x: Tensor, k: Tensor, *, sorted: bool = True, index_type: Type = I32
) -> tuple[Tensor, Tensor]:
    values, indices = b.op("TopK", x, [integer(b, k)], outputs=2)
    return values, cast(b, indices, index_type)


@rule("TopK")
def top_k(b: Builder, x: Tensor, *, k: int, sorted: bool = True) -> tuple[Tensor, Tensor]:
    return top_k_v2(b, x, b.constant(k))


@rule("InTopKV2")
def in_top_k(b: Builder, scores: Tensor, targets: Tensor, k: Tensor) -> Tensor:
    (rows, _), places = shaped(b, scores, [None, None], "the predictions"), integer(b, k)
    shaped(b, targets, [rows], "the targets")
    own = b.compute([rows, 1], lambda n, _: scores.get([n, targets[n]], float("nan")))
    finite = b.min((abs(scores) < float("inf")) & ~own.isnan(), 1)
    return finite & (b.sum((scores > own).cast(I64), 1) < places)


@rule("Unique", "UniqueWithCounts", "UniqueV2", "UniqueWithCountsV2", specializes=AXES)
def unique(
    b: Builder, x: Tensor, axis: Tensor | None = None, *, out_idx: Type = I32
) -> tuple[Tensor, Tensor, Tensor]:
    if not (axes := counted("axis", b.ints(axis) or [], 0, 1)):
        shaped(b, x, [None], "without an axis, the input")
    values, _, places, counts = b.Unique(x, outputs=4, sorted=0, axis=axes[0] if axes else 0)
    return values, cast(b, places, out_idx), cast(b, counts, out_idx)


@rule("ListDiff")
def list_diff(b: Builder, x: Tensor, y: Tensor, *, out_idx: Type = I32) -> tuple[Tensor, Tensor]:
    """With `y` in front, the values that first occur after it are those that it lacks."""
    shaped(b, x, [None], "a list")
    _, firsts, groups = b.Unique(b.Concat(y, x, axis=0), outputs=3)
    kept = b.compute(x.shape, lambda i: firsts[groups[i + y.size]] >= y.size)
    positions = b.Squeeze(b.NonZero(kept), [0])
    return b.Gather(x, positions), cast(b, positions, out_idx)


def _search(b: Builder, rows: Tensor, values: Tensor, after_equals: bool) -> Tensor:
    """By bisection: how many of each sorted row's elements come before each of its values."""

    def halved(doubt: Expr, counts: Tensor) -> list[Any]:
        """Each answer is between its count and `doubt` more."""

        def element(n: Expr, i: Expr) -> Expr:
            more = counts[n, i] + (doubt + 1) // 2
            last, value = rows.get([n, more - 1]), values[n, i]
            return b.select(~(value < last) if after_equals else last < value, more, counts[n, i])

        return [doubt // 2, b.compute(values.shape, element)]

    return b.loop(lambda doubt, _: doubt > 0, halved, [rows.shape[1], b.full(values.shape, 0)])[1]


def _bound(name: str) -> None:
    @rule(name)
    def bound(b: Builder, rows: Tensor, values: Tensor, *, out_type: Type = I32) -> Tensor:
        count, _ = shaped(b, rows, [None, None], "the sorted rows")
        shaped(b, values, [count, None], "the values")
        return _search(b, rows, values, name == "UpperBound").cast(as_dtype(out_type))


_bound("LowerBound")
_bound("UpperBound")


@rule("Bucketize")
def bucketize(b: Builder, x: Tensor, *, boundaries: Sequence[float]) -> Tensor:
    if list(boundaries) != sorted(boundaries):
        raise ModelError("the boundaries must be sorted")
    common = F64 if x.dtype == F64 else F32
    rows, values = b.constant([list(boundaries)], common), b.reshape(x.cast(common), [1, x.size])
    return b.reshape(_search(b, rows, values, True), x.shape).cast(I32)
