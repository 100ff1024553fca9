"""Ops that sort, search or tell values apart."""

from collections.abc import Sequence

from lowerline.lowering.builder import Builder, Expr, Tensor
from lowerline.lowering.rules.tf.common import (
    AXES,
    Type,
    as_dtype,
    cast,
    integer,
    of_rank,
    rule,
    same_shape,
)
from lowerline.support import dtypes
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
    (rows, _), places = of_rank(scores, 2, "the predictions").shape, integer(b, k)
    same_shape(b, targets.shape, [rows], "the numbers of targets and of rows")
    own = b.compute([rows, 1], lambda n, _: scores.get([n, targets[n]], float("nan")))
    finite = b.min((abs(scores) < float("inf")) & ~own.isnan(), 1)
    return finite & (b.sum((scores > own).cast(I64), 1) < places)


def _unique(b: Builder, x: Tensor, axis: int, out_idx: Type) -> tuple[Tensor, Tensor, Tensor]:
    values, _, positions, counts = b.op("Unique", x, outputs=4, sorted=0, axis=axis)
    return values, cast(b, positions, out_idx), cast(b, counts, out_idx)


@rule("Unique", "UniqueWithCounts", "UniqueV2", "UniqueWithCountsV2", specializes=AXES)
def unique(
    b: Builder, x: Tensor, axis: Tensor | None = None, *, out_idx: Type = I32
) -> tuple[Tensor, Tensor, Tensor]:
    if not (axes := b.ints(axis)):
        x, axes = of_rank(x, 1, "without an axis, the input"), [0]
    if len(axes) > 1:
        raise ModelError(f"expected one axis, not {len(axes)}")
    return _unique(b, x, axes[0], out_idx)


@rule("ListDiff")
def list_diff(b: Builder, x: Tensor, y: Tensor, *, out_idx: Type = I32) -> tuple[Tensor, Tensor]:
    """With `y` in front, the values that first occur after it are those that it lacks."""
    both = b.Concat(of_rank(y, 1, "a list"), of_rank(x, 1, "a list"), axis=0)
    _, firsts, groups = b.op("Unique", both, outputs=3)
    kept = b.compute(x.shape, lambda i: firsts[groups[i + y.size]] >= y.size)
    positions = b.Squeeze(b.NonZero(kept), [0])
    return b.Gather(x, positions), cast(b, positions, out_idx)


def _search(b: Builder, rows: Tensor, values: Tensor, after_equals: bool) -> Tensor:
    """By bisection: how many of each sorted row's elements come before each of its values."""
    length = rows.shape[1]
    steps = length.bit_length() if isinstance(length, int) else dtypes.I32.itemsize * 8
    counts = b.full(values.shape, 0)

    def refined(counts: Tensor, step: Expr) -> Tensor:
        def element(n: Expr, i: Expr) -> Expr:
            more = counts[n, i] + step
            last, value = rows.get([n, more - 1]), values[n, i]
            before = ~(value < last) if after_equals else last < value
            return b.select((more <= length) & before, more, counts[n, i])

        return b.compute(values.shape, element)

    return b.repeat(steps, lambda k, known: [refined(known, 1 << steps - 1 - k)], [counts])[0]


def _bound(name: str) -> None:
    @rule(name)
    def bound(b: Builder, rows: Tensor, values: Tensor, *, out_type: Type = I32) -> Tensor:
        counts = (of_rank(x, 2, "an input").shape[:1] for x in (rows, values))
        same_shape(b, next(counts), next(counts), "the numbers of rows")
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
