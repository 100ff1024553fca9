"""A contraction of quantized numbers, as a sum of products of their codes."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from lowerline.dialects.schedule import Dot
from lowerline.interp.contraction import LONGEST_SUM
from lowerline.lowering.builder import Dim, Expr
from lowerline.lowering.cpu.kernels.splitting import split_sum
from lowerline.lowering.expr import integers, scalars
from lowerline.lowering.expr.nodes import Const, Var, as_index
from lowerline.lowering.expr.quantized import (
    QuantizedNumber,
    Range,
    fits,
    magnitude,
    quantized,
    range_of,
)
from lowerline.support.dtypes import I8, I16, I32, U8, integer_range

WORD = 4
"""Bytes of each factor that one lane of a dot product takes."""
TYPES = {"s": I8, "u": U8, "h": I16}
"""By the letters of a `Dot`."""


@dataclass(frozen=True, eq=False)
class IntegerSum:
    """The sum over `blocks` of `x.scale * w.scale` times the sum over `depth` of their steps."""

    x: QuantizedNumber
    w: QuantizedNumber
    blocks: Sequence[Var]
    """The loops that a scale or a zero point depends on."""
    depth: Sequence[Var]

    @staticmethod
    def of(loops: Sequence[Var], data: Expr, weights: Expr) -> IntegerSum | None:
        """None too if a sum of floats would overflow as a sum of int32."""
        if not (x := quantized(data)) or not (w := quantized(weights)):
            return None
        loops, parts = split_sum(loops, [data, weights], [x.scale, x.zero, w.scale, w.zero])
        if not (x := quantized(parts[0])) or not (w := quantized(parts[1])):
            return None
        varying = x.scale.leaves | x.zero.leaves | w.scale.leaves | w.zero.leaves
        blocks, depth = ([k for k in loops if (k in varying) == b] for b in (True, False))
        found, count = IntegerSum(x, w, blocks, depth), integers.product(k.extent for k in blocks)
        is_safe = found.largest(x.steps, w.steps) < 1 << 31 and as_index(count).high <= LONGEST_SUM
        return found if depth and (data.dtype == I32 or is_safe) else None

    @property
    def terms(self) -> Dim:
        """Of one block."""
        return integers.product(k.extent for k in self.depth)

    def largest(self, x: Expr, w: Expr) -> int:
        """A bound on one block's sum of such products."""
        return as_index(self.terms).high * magnitude(range_of(x)) * magnitude(range_of(w))

    def offsets(self, dot: Dot) -> tuple[Expr, Expr] | None:
        """What to add to each factor's code, and to its zero point, for it to fit the dot product.

        Halves are copies, so they lose their zero point. Packed weights do so where they fit.
        """
        x, w, (data, weights) = self.x, self.w, (TYPES[sign] for sign in dot)
        first = _offset(x, data, centers=data == I16)
        if self.w.bits < 8 and dot is not Dot.HALVES:
            second = scalars.literal(-range_of(w.code)[0], I32)
        else:
            narrowest = I8 if self.w.bits <= 8 and dot is Dot.HALVES else weights
            second = _offset(w, narrowest, centers=isinstance(w.zero, Const))
        return None if first is None or second is None else (first, second)

    def most_paired(self, dot: Dot) -> int:
        """How many steps, of two products each, surely sum to an int16."""
        if dot not in (Dot.UNSIGNED_SIGNED, Dot.SIGNED_UNSIGNED) or self.w.bits >= 8:
            return 0
        largest = magnitude(integer_range(TYPES[dot[0]])) * ((1 << self.w.bits) - 1)
        return integer_range(I16)[1] // (2 * largest)


def _offset(x: QuantizedNumber, dtype: np.dtype, centers: bool) -> Expr | None:
    room, codes = integer_range(dtype), range_of(x.code)
    if centers and fits(range_of(x.steps), room):
        return -x.zero
    if (padded := x.padded_code) is None or _width(codes := range_of(padded)) > _width(room):
        return None
    return scalars.literal(0 if fits(codes, room) else room[0] - codes[0], I32)


def _width(values: Range) -> int:
    return values[1] - values[0]
