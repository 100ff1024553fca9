"""Arithmetic on sizes is simplified as if it could not overflow. These checks make that so."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from lowerline.lowering.expr.nodes import Dim, Expr, walk
from lowerline.support.dtypes import F64
from lowerline.support.errors import require_possible

if TYPE_CHECKING:
    from lowerline.lowering.builder.core import Core

_MOST = 1 << 60  # a few such terms can still be added
_USUAL_FACTOR = 1 << 20  # smaller static factors count as this, so that many shapes share a check


def check_shape(b: Core, shape: Sequence[Dim]) -> None:
    """Neither a size nor the number of elements overflows."""
    static = [size for size in shape if isinstance(size, int)]
    dynamic = [size for size in shape if isinstance(size, Expr)]
    require_possible(static)
    check_sums(b, dynamic, _USUAL_FACTOR)
    _check_product(b, dynamic, math.prod(size or 1 for size in static), _USUAL_FACTOR)


def check_sums(b: Core, values: Iterable[Expr], least_factor: int = 1) -> None:
    """No term overflows, in whatever these values have computed from sizes."""
    for part in walk(values):
        if part.op == "poly" and not part.is_data:
            for factors, coefficient in part.payload:
                _check_product(b, factors, abs(coefficient), least_factor)


def _check_product(b: Core, factors: Sequence[Expr], scale: int, least_factor: int) -> None:
    if not b.subject or not factors or (len(factors) == scale == 1):  # only rules make new sizes
        return
    if scale * math.prod(max(-x.low, x.high) for x in factors) > _MOST:
        first, *rest = (abs(x).cast(F64) for x in sorted(factors, key=lambda x: x.serial))
        most = _MOST >> (max(scale, least_factor) - 1).bit_length()
        b.check(math.prod(rest, start=first) <= most, "the sizes are too large to multiply")
