"""The geometry of sliding windows, for convolutions and pooling. Spatial axes follow N and C."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from lowerline.lowering.builder import Builder, Dim, Expr, Tensor
from lowerline.lowering.expr.reductions import identity
from lowerline.lowering.rules.common.arguments import bounded, counted, one_of


def per_axis(values: Sequence[int] | None, count: int, default: int, name: str) -> list[int]:
    """Values whose default is 1 must be positive."""
    values = counted(name, values, count) if values else [default] * count
    return [bounded(name, value, default or None) for value in values]


def explicit_pads(auto_pad: str, pads: Sequence[int] | None, rank: int) -> list[int]:
    one_of("auto_pad", auto_pad or "NOTSET", "NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER")
    return per_axis(None if auto_pad == "VALID" else pads, 2 * rank, 0, "pads")


def check_window(b: Builder, kernel: Sequence[Dim]) -> None:
    for taps in kernel:
        b.check(taps > 0, "a window of {} is empty", kernel)
        if isinstance(taps, int):
            bounded("a window", taps)


@dataclass(frozen=True)
class Window:
    """Along one axis."""

    size: Dim
    """Of the input."""
    kernel: Dim
    stride: int
    dilation: int
    before: Dim
    after: Dim
    count: Dim
    """How many positions the window takes."""

    def padded_index(self, position: Dim, tap: Dim) -> Any:
        return position * self.stride + tap * self.dilation

    def index(self, position: Dim, tap: Dim) -> Any:
        """In the input; out of range in the padding."""
        return self.padded_index(position, tap) - self.before


def windows(
    b: Builder,
    x: Tensor,
    kernel: Sequence[Dim],
    *,
    auto_pad: str = "NOTSET",
    pads: Sequence[int] | None = None,
    strides: Sequence[int] | None = None,
    dilations: Sequence[int] | None = None,
    ceil_mode: int = 0,
) -> list[Window]:
    rank = len(kernel)
    if x.rank != rank + 2:
        b.check(False, "a window of {} does not fit an input of {}", kernel, x.shape)
    check_window(b, kernel)
    ends = explicit_pads(auto_pad, pads, rank)
    steps, gaps = per_axis(strides, rank, 1, "strides"), per_axis(dilations, rank, 1, "dilations")
    result = []
    for axis, (size, taps, stride, gap) in enumerate(zip(x.shape[2:], kernel, steps, gaps)):
        span, before, after = (taps - 1) * gap + 1, ends[axis], ends[rank + axis]
        if auto_pad.startswith("SAME"):
            count = (size + stride - 1) // stride
            total = b.maximum((count - 1) * stride + span - size, 0)
            before = (total + (auto_pad == "SAME_LOWER")) // 2
            after = total - before
        else:
            room = size + before + after - span
            count = (room + (stride - 1 if ceil_mode else 0)) // stride + 1
            if ceil_mode:  # a last window that starts in the padding is dropped
                count = b.minimum(count, (size + before + stride - 1) // stride)
            b.check(count >= 0, "a window of {} does not fit an input of {}", kernel, x.shape)
        result.append(Window(size, taps, stride, gap, b.resolve(before), b.resolve(after), count))
    return result


def padded(b: Builder, x: Tensor, geometry: Sequence[Window], value: Any = None) -> Tensor:
    """The input with room for every window."""
    after = [b.maximum(w.index(w.count - 1, w.kernel - 1) + 1 - w.size, 0) for w in geometry]
    return b.pad(x, [0, 0, *(w.before for w in geometry)], [0, 0, *after], value)


def trimmed_window(b: Builder, axis: Window) -> Window:
    """Without the taps that lie past the input at every position.

    Some exporters write global pooling as one huge window with `ceil_mode`.
    """
    reach = (axis.size + axis.before + axis.dilation - 1) // axis.dilation
    return replace(axis, kernel=b.maximum(reach, 1)) if b.knows(reach < axis.kernel) else axis


def pool(
    b: Builder,
    combiner: str,
    x: Tensor,
    axes: Sequence[Window],
    term: Callable[[Expr], Expr] = lambda v: v,
) -> Tensor:
    """Combine each window. The padding holds what changes nothing."""
    axes = [trimmed_window(b, axis) for axis in axes]
    source = padded(b, x, axes, identity(combiner, x.dtype))

    def element(n: Expr, c: Expr, *position: Expr) -> Expr:
        def tap(*taps: Expr) -> Expr:
            at = [axis.padded_index(*pair) for axis, *pair in zip(axes, position, taps)]
            return term(source[n, c, *at])

        return b.fold(combiner, [axis.kernel for axis in axes], tap)

    return b.compute([*x.shape[:2], *(axis.count for axis in axes)], element)
