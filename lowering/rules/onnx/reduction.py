"""Reductions along axes."""

import math
from collections.abc import Callable, Sequence

from lowerline.lowering.builder import Builder, Expr, Tensor
from lowerline.lowering.rules.common.arguments import check_flags, one_axis, widen
from lowerline.lowering.rules.common.scans import running
from lowerline.lowering.rules.registry import rule
from lowerline.support import dtypes
from lowerline.support.dtypes import F64, I64, U64

_Reduction = Callable[[Builder, Tensor, Sequence[int], bool], Tensor]


def _reduction(name: str, function: _Reduction) -> None:
    @rule(name, specializes="the axes")
    def reduction(
        b: Builder,
        x: Tensor,
        given: Tensor | None = None,
        *,
        axes: Sequence[int] | None = None,
        keepdims: int = 1,
        noop_with_empty_axes: int = 0,
    ) -> Tensor:
        check_flags(keepdims=keepdims, noop_with_empty_axes=noop_with_empty_axes)
        axes = b.ints(axes if given is None else given) or ([] if noop_with_empty_axes else None)
        return function(b, x, b.axes(x, axes), bool(keepdims)).cast(x.dtype)


def _real(x: Tensor) -> Tensor:
    x = abs(x) if dtypes.is_complex(x.dtype) else x
    return widen(x) if dtypes.is_float(x.dtype) else x.cast(F64)


def _mean(b: Builder, x: Tensor, axes: Sequence[int], keep: bool) -> Tensor:
    if dtypes.is_integer(x.dtype):  # the sum may not fit where the mean does
        x = x.cast(U64 if dtypes.is_unsigned(x.dtype) else I64)
    return b.mean(x, axes, keep)


def log_sum_exp_shifted(b: Builder, x: Tensor, axes: Sequence[int], keep: bool) -> Tensor:
    """For values whose largest is 0. Its 1 stays out of the sum, where it swallows small terms."""
    rest = b.sum(b.map(lambda v: b.select(v == 0, 0, v.exp()), x), axes, keep)
    ties = b.sum((x == 0).cast(x.dtype), axes, keep) - 1
    return (rest + ties).log1p()


def _log_sum_exp(b: Builder, x: Tensor, axes: Sequence[int], keep: bool) -> Tensor:
    x = _real(x)
    shift = b.map(lambda top: b.select(abs(top) < math.inf, top, 0), b.max(x, axes, True))
    log = log_sum_exp_shifted(b, x - shift, axes, keep)
    return log + b.view(shift, log.shape)


_REDUCTIONS: dict[str, _Reduction] = {
    "ReduceSum": Builder.sum,
    "ReduceMean": _mean,
    "ReduceMax": Builder.max,
    "ReduceMin": Builder.min,
    "ReduceProd": lambda b, x, *over: b.reduce("mul", x, *over),
    "ReduceL1": lambda b, x, *over: b.sum(abs(widen(x)), *over),
    "ReduceL2": lambda b, x, *over: b.sum(_real(x) ** 2, *over).sqrt(),
    "ReduceSumSquare": lambda b, x, *over: b.sum(widen(x) ** 2, *over),
    "ReduceLogSum": lambda b, x, *over: b.sum(_real(x), *over).log(),
    "ReduceLogSumExp": _log_sum_exp,
}
for _name, _function in _REDUCTIONS.items():
    _reduction(_name, _function)


def position_of(b: Builder, combiner: str, x: Tensor, axis: int, last: bool = False) -> Tensor:
    """Where the max or min of an axis is, which stays as one of size 1. A NaN beats any number."""
    extreme, size = b.reduce(combiner, x, axis, keepdims=True), x.shape[axis]

    def candidate(*i: Expr) -> Expr:
        found = (x[i] == extreme[*i[:axis], 0, *i[axis + 1 :]]) | x[i].isnan()
        return b.select(found, i[axis], 0 if last else size)

    return b.reduce("max" if last else "min", b.compute(x.shape, candidate), axis, keepdims=True)


def _arg(name: str, combiner: str) -> None:
    @rule(name)
    def arg(
        b: Builder, x: Tensor, *, axis: int = 0, keepdims: int = 1, select_last_index: int = 0
    ) -> Tensor:
        check_flags(keepdims=keepdims, select_last_index=select_last_index)
        axis = x.axis(axis)
        rest = [*x.shape[:axis], *x.shape[axis + 1 :]]
        b.check((x.shape[axis] > 0) | (b.product(rest) == 0), "axis {} is empty", axis)
        position = position_of(b, combiner, x, axis, bool(select_last_index))
        return position if keepdims else b.view(position, rest)


_arg("ArgMax", "max")
_arg("ArgMin", "min")


@rule("TopK")
def top_k(
    b: Builder,
    x: Tensor,
    given: Tensor | None = None,
    *,
    k: int | None = None,
    axis: int = -1,
    largest: int = 1,
    sorted: int = 1,
) -> tuple[Tensor, Tensor]:
    check_flags(largest=largest)
    rows = b.move_axis(x, axis, -1)
    b.check(k is not None or given is not None, "k is missing")
    count = b.size(k if given is None else given.item())
    b.check(count <= rows.shape[-1], "k is {}, but the axis has {} elements", count, rows.shape[-1])
    if largest and count == 1:
        order = position_of(b, "max", rows, x.rank - 1)
    else:
        order = b.argsort(rows, bool(largest), count)
    values = b.compute(order.shape, lambda *i: rows[*i[:-1], order[i]])
    return b.move_axis(values, -1, axis), b.move_axis(order, -1, axis)


def _cumulative(name: str, combiner: str) -> None:
    @rule(name, specializes="the axis")
    def cumulative(
        b: Builder, x: Tensor, given: Tensor | None = None, *, exclusive: int = 0, reverse: int = 0
    ) -> Tensor:
        check_flags(exclusive=exclusive, reverse=reverse)
        axis = 0 if given is None else one_axis(b, given)
        return running(b, combiner, x, axis, exclusive, reverse)


_cumulative("CumSum", "add")
_cumulative("CumProd", "mul")


@rule("LogCumSumExp")
def log_cum_sum_exp(b: Builder, x: Tensor, *, axis: int = 0) -> Tensor:
    return b.scan("logaddexp", _real(x), axis).cast(x.dtype)
