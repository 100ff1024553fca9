"""The statistics that normalizations take."""

from collections.abc import Iterable, Sequence

from lowerline.lowering.builder import Builder, Expr, Tensor
from lowerline.lowering.rules.common.arguments import widen
from lowerline.support.dtypes import F64

_FIXED_REACH = 32  # a window that reaches further is cut down to its axis, and may become dynamic


def mean_square(b: Builder, x: Tensor, axes: Iterable[int]) -> Tensor:
    axes = set(b.axes(x, list(axes)))
    count = b.cast(b.product(x.shape[axis] for axis in axes), x.dtype)
    return b.sum(x**2, list(axes), keepdims=True) / count


def moments(b: Builder, x: Tensor, axes: Iterable[int]) -> tuple[Tensor, Tensor]:
    """The mean and the variance. In two passes, since E[x²] - E[x]² cancels."""
    mean = b.mean(x, axes := list(axes), keepdims=True)
    if x.dtype == F64:  # which has no wider type to make the mean of equal numbers exact
        mean = mean + b.mean(x - mean, axes, keepdims=True)
    return mean, mean_square(b, x - mean, axes)


def local_response(
    b: Builder, x: Tensor, axes: Sequence[int], size: int, alpha: float, beta: float, bias: float
) -> Tensor:
    """Each element over a power of the mean square of the `size` around it along each axis."""
    b.check(size > 0, "size must be positive, not {}", size)
    wide, axes = widen(x), sorted(set(b.axes(x, axes)))
    longest = [b.maximum(n, _FIXED_REACH) if k in axes else 0 for k, n in enumerate(x.shape)]
    before, after = ([b.minimum(half // 2, n) for n in longest] for half in (size - 1, size))
    squares = b.pad(wide**2, before, after)

    def element(*i: Expr) -> Expr:
        def term(*steps: Expr) -> Expr:
            return squares[[at + dict(zip(axes, steps)).get(k, 0) for k, at in enumerate(i)]]

        total = b.fold("add", [before[k] + 1 + after[k] for k in axes], term)
        base = bias + alpha / size ** len(axes) * total
        # Nearly every model has this exponent, and roots cost far less than a power.
        return wide[i] / (base.sqrt() * base.sqrt().sqrt() if beta == 0.75 else base**beta)

    return b.compute(x.shape, element, x.dtype)
