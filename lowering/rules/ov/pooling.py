"""Pooling."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Unpack

from xdsl.dialects.builtin import i64
from xdsl.ir import Attribute

from lowerline.lowering.builder import Builder, Dim, Expr, Tensor
from lowerline.lowering.rules.common.arguments import by_axis, widen
from lowerline.lowering.rules.common.composing import finite_range
from lowerline.lowering.rules.common.interpolation import from_real, real
from lowerline.lowering.rules.common.quantization import on_grid
from lowerline.lowering.rules.common.windows import Window, windows
from lowerline.lowering.rules.ov.common import one_of, rule
from lowerline.lowering.rules.ov.spatial import Geometry, as_onnx
from lowerline.support import dtypes
from lowerline.support.types import dtype_of


@dataclass(frozen=True)
class _Pooling:
    axes: list[Window]
    """As OpenVINO places them."""
    options: dict[str, Any]
    """For an ONNX op that has at least those of the windows that hold any input."""
    may_be_empty: bool

    def completed(self, b: Builder, y: Tensor, empty: Any) -> Tensor:
        """OpenVINO's windows, from the ONNX op's. Those without input give `empty`."""
        shape = [*y.shape[:2], *(axis.count for axis in self.axes)]
        if not self.may_be_empty and all(b.knows(m == n) for m, n in zip(shape, y.shape)):
            return y

        def element(*i: Expr) -> Expr:
            value = y.get(i)
            for axis, position in zip(self.axes, i[2:]):
                value = b.select(_holds_input(b, axis, position), value, empty)
            return value

        return b.compute(shape, element)


def _holds_input(b: Builder, axis: Window, position: Dim) -> Any:
    first = b.maximum(-(axis.index(position, 0) // axis.dilation), 0)
    return (first < axis.kernel) & (axis.index(position, first) < axis.size)


def _may_be_empty(b: Builder, axis: Window, rounding: str) -> bool:
    if axis.dilation > 1 and not b.knows(axis.dilation <= axis.size):
        return True
    span = (axis.kernel - 1) * axis.dilation + 1
    overhang = axis.after + (axis.stride - 1) * (rounding == "ceil")
    ends_inside = b.knows(overhang < span) or b.knows(_holds_input(b, axis, axis.count - 1))
    return not (b.knows(axis.before < span) and ends_inside)


def _pooling(
    b: Builder, x: Tensor, kernel: Sequence[int], rounding_type: str, geometry: Geometry
) -> _Pooling:
    """Unlike ONNX, `ceil` keeps a last window that starts in the padding, or beyond it."""
    rounding = one_of("rounding_type", rounding_type, "floor", "ceil", "ceil_torch")
    options = as_onnx(geometry)
    axes = windows(b, x, kernel, **options, ceil_mode=int(rounding != "floor"))
    if rounding != "floor" and not options["auto_pad"].startswith("SAME"):
        ends = [axis.after + axis.stride - 1 for axis in axes]  # pad, and round down
        options |= {"auto_pad": "NOTSET", "pads": [*(axis.before for axis in axes), *ends]}
    if rounding == "ceil":
        rooms = [a.size + a.after - a.index(0, a.kernel - 1) - 1 for a in axes]
        axes = [replace(a, count=b.size(1 - (-room // a.stride))) for a, room in zip(axes, rooms)]
    may_be_empty = any(_may_be_empty(b, axis, rounding) for axis in axes)
    return _Pooling(axes, options | {"kernel_shape": kernel}, may_be_empty)


@rule("MaxPool")
def max_pool(
    b: Builder,
    x: Tensor,
    *,
    kernel: Sequence[int],
    rounding_type: str = "floor",
    index_element_type: Attribute = i64,
    axis: int = 0,
    **geometry: Unpack[Geometry],
) -> tuple[Tensor, Tensor | None]:
    """Each window starts from the lowest finite number, at its channel's first index, and takes
    only what is greater: so never NaN. The indices count through the axes from `axis` on.
    """
    pooling = _pooling(b, x, kernel, rounding_type, geometry)
    dtype, is_float = x.dtype, dtypes.is_float(x.dtype)
    x = widen(x) if is_float else x  # a float16 may hold more than its type's range between ops
    lowest = b.literal(finite_range(x.dtype)[0], x.dtype)
    numbers = b.Where(b.Greater(x, lowest), x, lowest) if is_float and not on_grid(x) else x
    if not b.wants(1):
        return pooling.completed(b, b.MaxPool(numbers, **pooling.options), lowest).cast(dtype), None
    y, found = b.MaxPool(numbers, **pooling.options, outputs=2)
    y, area = pooling.completed(b, y, lowest), b.product(x.shape[2:])

    def index(*i: Expr) -> Expr:
        flat = b.select(y[i] > lowest, found.get(i), (i[0] * x.shape[1] + i[1]) * area)
        return flat % b.product(x.shape[x.axis(axis) :])

    return y.cast(dtype), b.compute(y.shape, index, dtype_of(index_element_type))


@rule("AvgPool")
def avg_pool(
    b: Builder,
    x: Tensor,
    *,
    kernel: Sequence[int],
    exclude_pad: bool = True,
    rounding_type: str = "floor",
    **geometry: Unpack[Geometry],
) -> Tensor:
    """If padding counts and any axis has some, the divisor is the whole window, even beyond it."""
    pooling = _pooling(b, x, kernel, rounding_type, geometry)
    padding = sum(axis.before + axis.after for axis in pooling.axes)
    whole = b.literal(False if exclude_pad else padding > 0)
    counts = not b.knows(~whole)  # where SAME turns out to pad nothing, no window overhangs
    y = b.AveragePool(x.cast(real(x.dtype)), count_include_pad=int(counts), **pooling.options)
    empty = b.select(whole, b.literal(0, y.dtype), math.nan)
    return from_real(b, pooling.completed(b, y, empty), x.dtype)


def _binned(b: Builder, x: Tensor, axis: int, count: Dim) -> Tensor:
    """Average `count` bins along one axis. They differ in width, so the widest sets the loop."""
    size = x.shape[axis]
    b.check((count > 0) & (size > 0), "cannot pool a size of {} to {}", size, count)
    even = b.knows(size % count == 0)
    widest = size // count if even else b.minimum((size + count - 1) // count + 1, size)

    def element(*i: Expr) -> Expr:
        start = i[axis] * widest if even else i[axis] * size // count
        width = widest if even else ((i[axis] + 1) * size + count - 1) // count - start

        def term(k: Expr) -> Expr:
            return b.select(k < width, x.get([*i[:axis], start + k, *i[axis + 1 :]]), 0)

        return b.fold("add", [widest], term) / b.cast(width, x.dtype)

    return b.compute([*x.shape[:axis], count, *x.shape[axis + 1 :]], element)


@rule("AdaptiveAvgPool")
def adaptive_avg_pool(b: Builder, x: Tensor, sizes: Tensor) -> Tensor:
    y = x.cast(real(x.dtype))
    for axis, count in by_axis(b, x, range(2, x.rank), b.dims(sizes), "the sizes").items():
        y = _binned(b, y, axis, b.size(count))
    return from_real(b, y, x.dtype)
