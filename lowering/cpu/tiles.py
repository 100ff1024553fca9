"""The width of register tiles, which packing and scheduling must agree on."""

import numpy as np

from lowerline.lowering.expr.nodes import Dim
from lowerline.support.target import Target


def panel_vectors(target: Target, columns: Dim, dtype: np.dtype) -> int:
    """How many vectors wide a register tile is: as wide as fits, unless that wastes columns."""
    widest = max(1, target.registers // 8 * 4 // max(4, dtype.itemsize))
    if not isinstance(columns, int):
        return widest
    needed = -(-columns // target.lanes)
    return min(range(widest, 0, -1), key=lambda n: -(-needed // n) * n * (1 + 0.15 / n**2))
