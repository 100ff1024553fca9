"""Reductions along axes."""

from collections.abc import Callable, Sequence

from lowerline.lowering.builder import Builder, Tensor
from lowerline.lowering.registry import rule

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
        axes = b.ints(axes if given is None else given) or ([] if noop_with_empty_axes else None)
        return function(b, x, b.axes(x, axes), bool(keepdims))


_reduction("ReduceSum", Builder.sum)
_reduction("ReduceMean", Builder.mean)
_reduction("ReduceMax", Builder.max)
_reduction("ReduceMin", Builder.min)
