"""Reductions and running totals along axes."""

from lowerline.lowering.builder import Builder, Tensor
from lowerline.lowering.rules.common.composing import (
    AXES,
    Type,
    at_least,
    axis_of,
    cast,
    finite_range,
)
from lowerline.lowering.rules.common.scans import running
from lowerline.lowering.rules.tf.common import rule
from lowerline.support import dtypes
from lowerline.support.dtypes import I64

_ONNX = {
    "All": "ReduceMin",
    "Any": "ReduceMax",
    "EuclideanNorm": "ReduceL2",
    "Max": "ReduceMax",
    "Mean": "ReduceMean",
    "Min": "ReduceMin",
    "Prod": "ReduceProd",
    "Sum": "ReduceSum",
}


def _reduction(name: str, onnx: str) -> None:
    @rule(name, specializes=AXES)
    def reduction(b: Builder, x: Tensor, axes: Tensor, *, keep_dims: bool = False) -> Tensor:
        if not (reduced := sorted(set(b.axes(x, b.ints(axes))))):
            return b.Abs(x) if name == "EuclideanNorm" else x
        if name == "EuclideanNorm" and dtypes.is_integer(x.dtype):  # the squares wrap around
            return b.Sqrt(b.ReduceSumSquare(x, reduced, keepdims=int(keep_dims)))
        return b.op(onnx, x, reduced, keepdims=int(keep_dims))


def _position(name: str) -> None:
    @rule(name, specializes=AXES)
    def position(b: Builder, x: Tensor, axis: Tensor, *, output_type: Type = I64) -> Tensor:
        along = x.axis(axis_of(b, axis))
        b.check(x.shape[along] > 0, "axis {} of {} is empty", along, x.shape)
        search = name
        if dtypes.is_float(x.dtype):
            x = at_least(b, x if name == "ArgMax" else b.Neg(x), finite_range(x.dtype)[0])
            search = "ArgMax"
        return cast(b, b.op(search, x, axis=along, keepdims=0), output_type)


def _cumulative(name: str, onnx: str | None) -> None:
    @rule(name, specializes=AXES)
    def cumulative(
        b: Builder, x: Tensor, axis: Tensor, *, exclusive: bool = False, reverse: bool = False
    ) -> Tensor:
        along = axis_of(b, axis)
        if onnx is None:
            return running(b, "logaddexp", x, along, exclusive, reverse)
        return b.op(onnx, x, along, exclusive=int(exclusive), reverse=int(reverse))


for _name, _onnx in _ONNX.items():
    _reduction(_name, _onnx)
_position("ArgMax")
_position("ArgMin")
_cumulative("Cumsum", "CumSum")
_cumulative("Cumprod", "CumProd")
_cumulative("CumulativeLogsumexp", None)


@rule("L2Loss")
def l2_loss(b: Builder, x: Tensor) -> Tensor:
    return b.Mul(b.ReduceSumSquare(x, keepdims=0), 0.5)
