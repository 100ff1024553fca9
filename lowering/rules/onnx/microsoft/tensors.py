"""What converters wrote for want of an ONNX op: some have become one since."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from lowerline.interp.host import host_function
from lowerline.lowering.builder import Builder, Expr, Tensor
from lowerline.lowering.rules.common.arguments import bounded, counted, one_axis, one_of, shaped
from lowerline.lowering.rules.onnx.microsoft.fused import MICROSOFT
from lowerline.lowering.rules.registry import rule
from lowerline.support.dtypes import I32, NAMES, STRING, U32, U64, widened


def _as_in_onnx(op: str, b: Builder, *inputs: Tensor | None, **attributes: Any) -> Tensor:
    return b.op(op, *inputs, **attributes)


for _name in ("GridSample", "Pad", "Trilu"):
    rule(_name, domain=MICROSOFT)(partial(_as_in_onnx, _name))
rule("GatherND", domain=MICROSOFT, specializes="the last size of the indices")(
    partial(_as_in_onnx, "GatherND")
)
rule("DynamicSlice", specializes="the axes")(partial(_as_in_onnx, "Slice"))


@rule("Range", domain=MICROSOFT)
def range_(b: Builder, start: Tensor, limit: Tensor, delta: Tensor | None = None) -> Tensor:
    return b.Range(start, limit, b.full([], 1, start.dtype) if delta is None else delta)


@rule("ExpandDims", domain=MICROSOFT, specializes="the axis")
def expand_dims(b: Builder, x: Tensor, axis: Tensor) -> Tensor:
    return b.Unsqueeze(x, [one_axis(b, axis)])


@rule("Unique", domain=MICROSOFT)
def unique(b: Builder, x: Tensor) -> list[Tensor]:
    shaped(b, x, [None], "the input")
    values, _, places, counts = b.Unique(x, sorted=0, outputs=4)
    return [values, places, counts]


@rule("Crop")
def crop(b: Builder, x: Tensor, *, border: Sequence[int], scale: Sequence[int] = ()) -> Tensor:
    """`border` is left, top, right and bottom. A `scale` is the height and width to keep."""
    left, top, right, bottom = (bounded("border", n, 0) for n in counted("border", border, 4))
    _, _, height, width = shaped(b, x, [None] * 4, "the input")
    sizes = counted("scale", scale, 0, 2) or (height - top - bottom, width - left - right)
    rows, columns = map(b.size, sizes)
    fits = (top + rows <= height) & (left + columns <= width)
    b.check(fits, "the crop does not fit in {}", x.shape)
    return b.slice(b.slice(x, 2, top, rows), 3, left, columns)


@rule("UnfoldTensor", domain=MICROSOFT)
def unfold_tensor(b: Builder, x: Tensor, *, size: int, dim: int = -1, step: int = 1) -> Tensor:
    axis, shape = x.axis(dim), list(x.shape)
    b.check(bounded("size", size) <= shape[axis], "no window of {} fits {}", size, shape[axis])
    shape[axis] = (shape[axis] - size) // bounded("step", step) + 1
    return b.compute(
        [*shape, size], lambda *i: x[*i[:axis], i[axis] * step + i[-1], *i[axis + 1 : -1]]
    )


@rule("CDist", domain=MICROSOFT)
def cdist(b: Builder, x: Tensor, y: Tensor, *, metric: str = "sqeuclidean") -> Tensor:
    """By differences: ONNX Runtime's sum of squares and products cancels for close points."""
    one_of("metric", metric, "sqeuclidean", "euclidean")
    rows, depth = shaped(b, x, [None, None], "the first points")
    columns, wide = shaped(b, y, [None, depth], "the second points")[0], widened(x.dtype)
    across = b.transpose(y, [1, 0])

    def element(m: Expr, n: Expr) -> Expr:
        total = b.fold(
            "add", [depth], lambda k: (x[m, k].cast(wide) - across[k, n].cast(wide)) ** 2
        )
        return total.sqrt() if metric == "euclidean" else total

    return b.compute([rows, columns], element, x.dtype)


def _murmur(state: Any, words: Sequence[Any], length: int) -> Any:
    """MurmurHash3_x86_32 of `length` bytes, on uint32 scalars of the builder or of numpy."""

    def rotated(x: Any, bits: int) -> Any:
        return x << bits | x >> 32 - bits

    for k, word in enumerate(words):
        state ^= rotated(word * 0xCC9E2D51, 15) * 0x1B873593
        if k < length // 4:
            state = rotated(state, 13) * 5 + 0xE6546B64
    state ^= length
    state = (state ^ state >> 16) * 0x85EBCA6B
    state = (state ^ state >> 13) * 0xC2B2AE35
    return state ^ state >> 16


@host_function
def murmur_strings(x: np.ndarray, *, seed: int) -> np.ndarray:
    def hashed(data: bytes) -> Any:
        words = np.frombuffer(data + bytes(-len(data) % 4), "<u4")
        return _murmur(np.uint32(seed), [*words], len(data))

    with np.errstate(over="ignore"):
        return np.array([hashed(text.encode()) for text in x.flat], U32).reshape(x.shape)


@rule("MurmurHash3", domain=MICROSOFT, host=True)
def murmur_hash(b: Builder, x: Tensor, *, seed: int = 0, positive: int = 1) -> Tensor:
    """Only strings go to the host."""

    def hashed(key: Expr) -> Expr:
        if key.dtype.itemsize == 4:
            return _murmur(b.literal(seed, U32), [key.bitcast(U32)], 4)
        bits = key.bitcast(U64)
        return _murmur(b.literal(seed, U32), [bits.cast(U32), (bits >> 32).cast(U32)], 8)

    seed %= 1 << 32
    if x.dtype == STRING:
        (y,) = b.host(murmur_strings, [x], [(U32, x.shape)], seed=seed)
    else:
        b.check(x.dtype.itemsize >= 4, "cannot hash {}", NAMES[x.dtype])
        y = b.map(hashed, x)
    return y if positive else y.cast(I32)
