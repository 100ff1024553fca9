"""Gradient: reverse-mode differentiation of a subgraph."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from xdsl.ir import SSAValue

from lowerline.dialects.source import SourceOp
from lowerline.lowering.builder import Builder, Dim, Tensor
from lowerline.lowering.builder.subgraphs import Subgraph
from lowerline.lowering.rules.onnx.training import TRAINING
from lowerline.lowering.rules.registry import ONNX, rule
from lowerline.support import dtypes
from lowerline.support.errors import ModelError


def _swapped(b: Builder, x: Tensor, swap: int = 1) -> Tensor:
    return b.move_axis(x, -1, -2) if swap else x


def _matmul(b: Builder, g: Tensor, _: Tensor, x: Tensor, w: Tensor) -> list[Tensor]:
    return [b.MatMul(g, _swapped(b, w)), b.MatMul(_swapped(b, x), g)]


def _gemm(
    b: Builder, g: Tensor, y: Tensor, x: Tensor, w: Tensor, *_: Tensor, **attributes: Any
) -> list[Tensor]:
    swaps = attributes.get("transA", 0), attributes.get("transB", 0)
    factors = (_swapped(b, z, swap) for z, swap in zip((x, w), swaps))
    slopes = _matmul(b, g * attributes.get("alpha", 1.0), y, *factors)
    return [
        *(_swapped(b, z, swap) for z, swap in zip(slopes, swaps)),
        g * attributes.get("beta", 1.0),
    ]


def _sum(
    b: Builder, g: Tensor, y: Tensor, x: Tensor, given: Tensor | None = None, **attributes: Any
) -> list[Tensor]:
    axes = b.ints(attributes.get("axes") if given is None else given)
    axes = b.axes(x, axes or ([] if attributes.get("noop_with_empty_axes") else None))
    kept = b.view(g, [1 if axis in axes else size for axis, size in enumerate(x.shape)])
    return [b.broadcast_to(kept, x.shape)]


def _mean(b: Builder, g: Tensor, y: Tensor, x: Tensor, *axes: Tensor, **rest: Any) -> list[Tensor]:
    return _sum(b, g / b.cast(x.size // b.maximum(y.size, 1), g.dtype), y, x, *axes, **rest)


def _transpose(b: Builder, g: Tensor, *_: Tensor, perm: Sequence[int] = ()) -> list[Tensor]:
    return [b.transpose(g, np.argsort(perm or range(g.rank, 0, -1)).tolist())]


def _reshape(b: Builder, g: Tensor, y: Tensor, x: Tensor, *_: Tensor, **__: Any) -> list[Tensor]:
    return [b.view(g, x.shape)]


# From the gradient of an op's result, that result and the op's inputs, to the inputs' gradients.
_BACKWARD: dict[str, Callable[..., Sequence[Tensor]]] = {
    "Add": lambda b, g, y, u, v: [g, g],
    "Sub": lambda b, g, y, u, v: [g, -g],
    "Mul": lambda b, g, y, u, v: [g * v, g * u],
    "Div": lambda b, g, y, u, v: [g / v, -g * y / v],
    "Pow": lambda b, g, y, u, v: [
        g * v.cast(u.dtype) * u ** (v.cast(u.dtype) - 1),
        g * y * u.log(),
    ],
    "Sum": lambda b, g, y, *inputs: [g] * len(inputs),
    "Neg": lambda b, g, y, x: [-g],
    "Abs": lambda b, g, y, x: [g * b.Sign(x)],
    "Exp": lambda b, g, y, x: [g * y],
    "Log": lambda b, g, y, x: [g / x],
    "Sqrt": lambda b, g, y, x: [g / (2 * y)],
    "Sin": lambda b, g, y, x: [g * x.cos()],
    "Cos": lambda b, g, y, x: [-g * x.sin()],
    "Tanh": lambda b, g, y, x: [g * (1 - y * y)],
    "Sigmoid": lambda b, g, y, x: [g * y * (1 - y)],
    "Relu": lambda b, g, y, x: [b.select(x > 0, g, 0)],
    "MatMul": _matmul,
    "Gemm": _gemm,
    "ReduceSum": _sum,
    "ReduceMean": _mean,
    "Transpose": _transpose,
    **dict.fromkeys(("Identity", "Reshape", "Flatten", "Squeeze", "Unsqueeze"), _reshape),
}


def _unbroadcast(b: Builder, g: Tensor, x: Tensor) -> Tensor:
    """Sum over the axes along which `x` was repeated."""

    def summed(g: Tensor, axis: int, size: Dim) -> Tensor:
        total, shape = b.sum(g, axis, keepdims=True), [*g.shape[:axis], size, *g.shape[axis + 1 :]]
        return b.compute(shape, lambda *i: b.select(size == 1, total.get(i), g.get(i)))

    g = b.sum(g, range(g.rank - x.rank))
    for axis, size in enumerate(x.shape):
        g = g if b.knows(size == g.shape[axis]) else summed(g, axis, size)
    return g.cast(x.dtype)


@rule("Gradient", domain=TRAINING)
def gradient(
    b: Builder, *inputs: Tensor, graph: Subgraph, xs: Sequence[str], y: str, zs: Sequence[str] = ()
) -> list[Tensor]:
    """Of the sum of the elements of `y`."""
    (result,) = graph(*inputs)
    values, block = graph.converter.values, graph.region.block
    *ops, last = block.ops
    varying: set[SSAValue] = set(block.args[: len(xs)])
    for op in ops:
        if any(x in varying for inner in op.walk() for x in inner.operands):
            varying.update(x for x in op.results if _is_real(values[x]))
    slopes = {last.operands[0]: b.full(result.shape, 1, result.dtype)}
    for op in reversed(ops):
        if not isinstance(op, SourceOp) or not any(
            x in slopes and x in varying for x in op.results
        ):
            continue
        if op.domain != ONNX or op.op_type not in _BACKWARD:
            raise ModelError(f"cannot differentiate {op.op_type}")
        given = [slopes[op.results[0]], *(values[x] for x in (op.results[0], *op.operands))]
        for x, slope in zip(op.operands, _BACKWARD[op.op_type](b, *given, **op.keywords())):
            if x in varying:
                slope = _unbroadcast(b, slope, values[x])
                slopes[x] = slopes[x] + slope if x in slopes else slope
    return [
        slopes.get(x, b.full(t.shape, 0, t.dtype)) for x, t in zip(block.args, inputs[: len(xs)])
    ]


def _is_real(x: Any) -> bool:
    """Sequences count, so that a path through one is refused rather than taken for constant."""
    return not isinstance(x, Tensor) or dtypes.is_float(x.dtype)
