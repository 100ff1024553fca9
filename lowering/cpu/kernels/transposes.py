"""A nest that reads along one axis and writes along another."""

from __future__ import annotations

from dataclasses import dataclass

from lowerline.lowering.cpu.kernels.flat import coalesced
from lowerline.lowering.expr import integers
from lowerline.lowering.expr.nodes import TRUE, Var
from lowerline.lowering.expr.reductions import Reduce
from lowerline.lowering.expr.tensor import Load
from lowerline.lowering.expr.traversal import find
from lowerline.lowering.rewriting.nest import Nest
from lowerline.support.dtypes import BOOL


@dataclass(frozen=True, eq=False)
class Transpose:
    nest: Nest
    load: Load
    across: Var
    """The longest loop along which the load is contiguous."""

    @staticmethod
    def of(nest: Nest) -> Transpose | None:
        """For a flat nest."""
        if not nest.loops or nest.mask is not TRUE or find(nest.value, Reduce):
            return None
        if len(_strided(nest)) != 1 or integers.stride(nest.position, nest.loops[-1]) != 1:
            return None
        loops, (position, value) = coalesced(nest.loops, [nest.position, nest.value])
        (load,) = _strided(nest := Nest(loops, nest.target, [position], value))
        across = [x for x in loops[:-1] if integers.stride(load.position, x) == 1]
        if not across or load.dtype == BOOL or any(arg.has_loads for arg in load.args):
            return None
        return Transpose(nest, load, max(across[::-1], key=lambda x: x.high))


def _strided(nest: Nest) -> list[Load]:
    """Constants are left out, since they can be stored in any order."""
    loads = (x for x in find(nest.value, Load) if not x.tensor.is_constant)
    return [x for x in loads if integers.stride(x.position, nest.loops[-1]) not in (0, 1, -1)]
