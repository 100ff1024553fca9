"""Ops that sort, search or tell values apart."""

from collections.abc import Sequence

from lowerline.lowering.builder import Builder, Tensor
from lowerline.lowering.rules.common.arguments import counted, shaped
from lowerline.lowering.rules.common.composing import AXES, Type, as_dtype, cast, integer
from lowerline.lowering.rules.common.tables import bisected
from lowerline.lowering.rules.tf.common import rule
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
    along = x.axis(axes[0] if axes else 0)
    if dtypes.is_float(x.dtype):  # ONNX takes all NaNs for one value; here each is its own
        groups = b.Unique(x, outputs=3, axis=along)[2]
        has_nan = b.max(x.isnan(), [k for k in range(x.rank) if k != along])
        keys = b.compute(groups.shape, lambda i: b.select(has_nan[i], -1 - i, groups[i]))
        _, firsts, places, counts = b.Unique(keys, outputs=4, sorted=0)
        values = b.Gather(x, firsts, axis=along)
    else:
        values, _, places, counts = b.Unique(x, outputs=4, sorted=0, axis=along)
    return values, cast(b, places, out_idx), cast(b, counts, out_idx)


@rule("ListDiff")
def list_diff(b: Builder, x: Tensor, y: Tensor, *, out_idx: Type = I32) -> tuple[Tensor, Tensor]:
    """With `y` in front, the values that first occur after it are those that it lacks."""
    shaped(b, x, [None], "a list")
    _, firsts, groups = b.Unique(b.Concat(y, x, axis=0), outputs=3)
    kept = b.compute(x.shape, lambda i: (firsts[groups[i + y.size]] >= y.size) | x[i].isnan())
    positions = b.Squeeze(b.NonZero(kept), [0])
    return b.Gather(x, positions), cast(b, positions, out_idx)


def _bound(name: str) -> None:
    @rule(name)
    def bound(b: Builder, rows: Tensor, values: Tensor, *, out_type: Type = I32) -> Tensor:
        count, _ = shaped(b, rows, [None, None], "the sorted rows")
        shaped(b, values, [count, None], "the values")
        return bisected(b, rows, values, name == "UpperBound").cast(as_dtype(out_type))


_bound("LowerBound")
_bound("UpperBound")


@rule("Bucketize")
def bucketize(b: Builder, x: Tensor, *, boundaries: Sequence[float]) -> Tensor:
    if list(boundaries) != sorted(boundaries):
        raise ModelError("the boundaries must be sorted")
    common = F64 if x.dtype == F64 else F32
    rows, values = b.constant([list(boundaries)], common), b.reshape(x.cast(common), [1, x.size])
    return b.reshape(bisected(b, rows, values, True), x.shape).cast(I32)
