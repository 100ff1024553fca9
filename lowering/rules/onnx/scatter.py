"""Ops that write elements at given indices."""

from lowerline.lowering.builder import Builder, Expr, Tensor
from lowerline.lowering.builder.journal import Journaled
from lowerline.lowering.rules.common.arguments import one_of, shaped
from lowerline.lowering.rules.onnx.indexing import element_reader, tuple_reader
from lowerline.lowering.rules.registry import rule
from lowerline.support import dtypes
from lowerline.support.dtypes import F64, I64, NAMES, U64
from lowerline.support.errors import ModelError


def _scatter(
    b: Builder, x: Tensor, depth: int, rows: Tensor, updates: Tensor, reduction: str = "none"
) -> Tensor:
    """Combine `updates` into `x`. Each of `rows` is a row-major position in its first axes."""
    one_of("reduction", reduction, "none", "add", "mul", "max", "min", "mean")
    if updates.dtype != x.dtype:
        raise ModelError(f"cannot write {updates} into {x}")
    width = b.product(x.shape[depth:])
    target = b.view(x, [b.product(x.shape[:depth]), width])
    rows, updates = b.view(rows, [rows.size]), b.view(updates, [rows.size, width])
    if reduction == "mean":
        return b.view(_scatter_mean(b, target, rows, updates).cast(x.dtype), x.shape)
    combiner = "replace" if reduction == "none" else reduction
    return b.view(b.scatter(target, rows, updates, combiner), x.shape)


def _scatter_mean(b: Builder, x: Tensor, rows: Tensor, updates: Tensor) -> Tensor:
    """Terms are divided before they are added wherever their sum could overflow."""
    if not (is_float := dtypes.is_float(x.dtype)) and not dtypes.is_integer(x.dtype):
        raise ModelError(f"there is no mean of {NAMES[x.dtype]}")
    wide = F64 if is_float else U64 if x.dtype == U64 else I64
    x, updates = x.cast(wide), updates.cast(wide)
    ones = [b.full([size, 1], 1, wide) for size in (x.shape[0], rows.size)]
    counts = b.scatter(ones[0], rows, ones[1], "add")
    shares = b.compute([rows.size, 1], lambda i, _: counts[rows[i], 0])
    if is_float:
        total = b.scatter(x, rows, updates, "add")
        safe = b.scatter(x / counts, rows, updates / shares, "add")
        return b.select(abs(total) < float("inf"), total / counts, safe)
    rests = b.scatter(x % counts, rows, updates % shares, "add")
    return b.scatter(x // counts, rows, updates // shares, "add") + rests // counts


@rule("Scatter", "ScatterElements")
def scatter_elements(
    b: Builder,
    x: Tensor,
    indices: Tensor,
    updates: Tensor,
    *,
    axis: int = 0,
    reduction: str = "none",
) -> Tensor:
    shaped(b, updates, indices.shape, "the updates")
    place = element_reader(b, x, indices, axis)
    rows = b.compute(indices.shape, lambda *i: b.linearize(place(i), x.shape))
    return _scatter(b, x, x.rank, rows, updates, reduction)


@rule("ScatterND")
def scatter_nd(
    b: Builder, x: Tensor, indices: Tensor, updates: Tensor, *, reduction: str = "none"
) -> Tensor:
    depth = indices.rank - 1 + x.rank - updates.rank
    message = "indices of {} and updates of {} do not fit data of {}"
    fits = indices.rank > 0 and 0 <= depth <= x.rank and indices.shape[-1] == depth
    b.check(fits, message, indices.shape, updates.shape, x.shape)
    shaped(b, updates, [*indices.shape[:-1], *x.shape[depth:]], "the updates")
    place = tuple_reader(b, indices, x.shape[:depth])
    rows = b.compute(indices.shape[:-1], lambda *i: b.linearize(place(i), x.shape))
    return _scatter(b, x, depth, rows, updates, reduction)


@rule("TensorScatter")
def tensor_scatter(
    b: Builder,
    cache: Tensor,
    update: Tensor,
    starts: Tensor | None = None,
    *,
    axis: int = -2,
    mode: str = "linear",
) -> Tensor:
    if (axis := cache.axis(axis)) == 0:
        raise ModelError("the axis cannot be the batch axis")
    wanted = [None if k == axis else size for k, size in enumerate(cache.shape)]
    length, room = shaped(b, update, wanted, "the update")[axis], cache.shape[axis]
    b.check(length <= room, "an update of {} does not fit a cache of {}", update.shape, cache.shape)
    wraps = one_of("mode", mode, "linear", "circular") == "circular"
    if starts is None and not isinstance(cache, Journaled):
        return b.update(cache, update, [0] * cache.rank)
    starts = b.full(cache.shape[:1], 0, I64) if starts is None else starts
    shaped(b, starts, cache.shape[:1], "the write indices")
    if not wraps:
        b.check_range(starts, 0, room - length + 1)
    if isinstance(cache, Journaled):
        cache.save(axis, starts, length)
        update = b.rounded(update)

    def row(*i: Expr) -> Expr:
        at = starts[i[0]].cast(I64) + i[-1]
        return b.linearize([*i[:-1], at % room if wraps else at], cache.shape)

    return _scatter(b, cache, axis + 1, b.compute(update.shape[: axis + 1], row), update)
