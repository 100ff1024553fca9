"""Stores float32 weights in 16 bits where that loses nothing.

A model that was trained in bfloat16 or float16 is often exported in float32, and the scales of its
quantized weights with it. A product of few rows takes as long as its weights take to read.
"""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from lowerline.lowering.builder import Builder, Expr, Tensor
from lowerline.lowering.cpu.heuristics.blocks import known_count
from lowerline.lowering.cpu.heuristics.tiles import MANY_WEIGHTS
from lowerline.lowering.expr.nodes import Var
from lowerline.lowering.expr.operands import contraction_in, is_weights
from lowerline.lowering.expr.tensor import Load, map_loads
from lowerline.lowering.expr.traversal import find, replace
from lowerline.support.dtypes import F32, HALVES, U32
from lowerline.support.elements import named

_MOST_ROWS = 16
_CHUNK = 1 << 14  # elements that are tested at a time; most tensors fail in the first


def with_narrow_weights(b: Builder, axes: Sequence[Var], body: Expr) -> Expr:
    if (total := contraction_in(body)) is None:
        return body

    def narrowed(load: Load) -> Expr:
        if load.dtype != F32 or load.leaves.isdisjoint(total.loops):
            return load
        stored = b.once(("narrow", load.tensor), partial(_narrowest, b, load.tensor))
        return stored.load(load.indices, load.mask).cast(F32)

    for factor in filter(is_weights, total.args):
        loops = [k.extent for k in (*axes, *total.loops) if k in factor.leaves]
        rows = [axis.extent for axis in axes if axis not in factor.leaves]
        is_large = known_count(loops) >= MANY_WEIGHTS and known_count(rows) <= _MOST_ROWS
        if is_large and all(x.tensor.array is not None for x in find(factor, Load)):
            return replace(body, {factor: map_loads(factor, narrowed)})
    return body


def _narrowest(b: Builder, x: Tensor) -> Tensor:
    assert (array := x.array) is not None
    for name in reversed(HALVES):  # bfloat16 is the quicker to widen
        chunks = np.nditer(array, ["external_loop", "buffered"], buffersize=_CHUNK)
        if all(_is_exact(chunk, name) for chunk in chunks):
            return b.constant(array.astype(named(name)))
    return x


@np.errstate(all="ignore")
def _is_exact(x: Any, name: str) -> bool:
    if name == "bfloat16":  # without its type, which takes most of a second to import
        return not np.any(x.view(U32) & 0xFFFF)
    return np.array_equal(x.astype(named(name)).astype(F32).view(U32), x.view(U32))
