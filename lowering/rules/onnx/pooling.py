"""Pooling."""

from collections.abc import Callable, Sequence
from typing import Any

from lowerline.lowering.builder import Builder, Expr, Tensor, scalars
from lowerline.lowering.registry import rule
from lowerline.lowering.rules.onnx.windows import Window, padded, windows


def pool(
    b: Builder,
    combiner: str,
    x: Tensor,
    axes: Sequence[Window],
    term: Callable[[Expr], Expr] = lambda v: v,
) -> Tensor:
    """Combine each window. The padding holds what changes nothing."""
    source = padded(b, x, axes, scalars.identity(combiner, x.dtype))

    def element(n: Expr, c: Expr, *position: Expr) -> Expr:
        def tap(*taps: Expr) -> Expr:
            at = [axis.padded_index(*pair) for axis, *pair in zip(axes, position, taps)]
            return term(source[n, c, *at])

        return b.fold(combiner, [axis.kernel for axis in axes], tap)

    return b.compute([*x.shape[:2], *(axis.count for axis in axes)], element)


@rule("MaxPool")
def max_pool(b: Builder, x: Tensor, *, kernel_shape: Sequence[int], **geometry: Any) -> Tensor:
    return pool(b, "max", x, windows(b, x, kernel_shape, **geometry))


@rule("GlobalAveragePool")
def global_average_pool(b: Builder, x: Tensor) -> Tensor:
    return b.mean(x, range(2, x.rank), keepdims=True)
