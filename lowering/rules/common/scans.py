"""Running sums and products."""

import math

from lowerline.lowering.builder import Builder, Tensor

_NEUTRAL = {"add": 0, "mul": 1, "logaddexp": -math.inf}


def running(
    b: Builder, combiner: str, x: Tensor, axis: int, exclusive: int, reverse: int
) -> Tensor:
    """`Builder.scan`, perhaps without each element itself, or from the other end."""
    axis = x.axis(axis)
    size = x.shape[axis]

    def flipped(t: Tensor) -> Tensor:
        return b.slice(t, axis, size - 1, size, -1) if reverse else t

    total = b.scan(combiner, flipped(x), axis)
    if exclusive:
        step = [int(k == axis) for k in range(x.rank)]
        total = b.pad(total, step, [-n for n in step], _NEUTRAL[combiner])
    return flipped(total)
