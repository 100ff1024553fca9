"""Reductions and running totals along axes."""

from lowerline.lowering.builder import Builder, Expr, Tensor, scalars
from lowerline.lowering.rules.tf.common import AXES, Type, axis_of, cast, rule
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
        widens = name == "Mean" and dtypes.is_integer(x.dtype) and x.dtype.itemsize < 8
        source = cast(b, x, I64) if widens else x
        return cast(b, b.op(onnx, source, reduced, keepdims=int(keep_dims)), x.dtype)


def _position(name: str) -> None:
    @rule(name, specializes=AXES)
    def position(b: Builder, x: Tensor, axis: Tensor, *, output_type: Type = I64) -> Tensor:
        along = x.axis(axis_of(b, axis))
        b.check(x.shape[along] > 0, "axis {} of {} is empty", along, x.shape)
        return cast(b, b.op(name, x, axis=along, keepdims=0), output_type)


def _running(name: str, combiner: str) -> None:
    @rule(name, specializes=AXES)
    def running(
        b: Builder, x: Tensor, axis: Tensor, *, exclusive: bool = False, reverse: bool = False
    ) -> Tensor:
        along = x.axis(axis_of(b, axis))
        if combiner == "add":
            return b.CumSum(x, along, exclusive=int(exclusive), reverse=int(reverse))
        size = x.shape[along]
        neutral = scalars.identity("mul" if combiner == "mul" else "max", dtypes.widened(x.dtype))
        totals = b.scan(combiner, b.slice(x, along, size - 1, size, -1) if reverse else x, along)

        def element(*i: Expr) -> Expr:
            at = (size - 1 - i[along] if reverse else i[along]) - int(exclusive)
            return totals.get([*i[:along], at, *i[along + 1 :]], neutral.cast(x.dtype))

        return b.compute(x.shape, element)


for _name, _onnx in _ONNX.items():
    _reduction(_name, _onnx)
_position("ArgMax")
_position("ArgMin")
_running("Cumsum", "add")
_running("Cumprod", "mul")
_running("CumulativeLogsumexp", "logaddexp")


@rule("L2Loss")
def l2_loss(b: Builder, x: Tensor) -> Tensor:
    return b.Mul(b.ReduceSumSquare(x, keepdims=0), 0.5)
