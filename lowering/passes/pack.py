"""Packs the operand that a contraction reads as vectors."""

from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.dialects import func
from xdsl.ir import SSAValue

from lowerline.lowering.builder import Expr, Tensor, integers, scalars
from lowerline.lowering.builder.expr import TRUE, as_index, index_for, var
from lowerline.lowering.contraction import contraction_in, panel_vectors
from lowerline.lowering.passes.layouts import pace
from lowerline.lowering.rebuild import Rebuilder, RebuildPass
from lowerline.support.target import Target, find_target

_FEW_ROWS = 16  # that do not pay for a copy of what can be read as it is
_LONG_ROW = 512  # elements; rows this far apart compete for the same sets of the cache


class _Packer(Rebuilder):
    def __init__(self, function: func.FuncOp, target: Target) -> None:
        super().__init__(function)
        self.target = target

    def tensor(self, old: SSAValue, axes: Sequence[Expr], body: Expr) -> Tensor:
        loops = [axis for axis in axes if axis.extent != 1]
        if loops and (found := contraction_in(body)):
            reduction, *loads = found
            other, panel = sorted(loads, key=lambda load: loops[-1] in load.leaves)
            if loops[-1] in panel.leaves - other.leaves and _gains(loops, reduction, panel, other):
                body = scalars.replace(body, {panel: self._packed(loops, reduction, panel, other)})
        return self.b.define(axes, body)

    def _packed(self, loops: Sequence[Expr], reduction: Expr, panel: Expr, other: Expr) -> Expr:
        """A load from panels of a tile's width, each in the order in which the tile reads it."""
        b, column = self.b, loops[-1]
        width = panel_vectors(self.target, column.extent, reduction.dtype) * self.target.lanes
        batch = [loop for loop in loops[:-1] if loop in panel.leaves]
        depth = sorted(
            reduction.payload[1], key=lambda k: (k not in other.args[0].leaves, -pace(other, k))
        )
        number, offset = var((column.extent + width - 1) // width), var(width)
        at = index_for(number) * width + offset
        element = scalars.substitute(panel, {column: at})
        element = scalars.masked(
            element, TRUE if column.extent % width == 0 else at < column.extent
        )
        axes = [*batch, number, *depth, offset]
        sizes = [as_index(axis.extent) for axis in axes]
        values = [*sizes, *(x for x in element.leaves if x.op == "value")]
        outermost = max(panel.payload.scope.depth, *map(b.depth, values))
        with b.inside(b.scopes[outermost]):
            packed = b.define(axes, element)
        return scalars.load(packed, [*batch, column // width, *depth, column % width])


def _gains(loops: Sequence[Expr], reduction: Expr, panel: Expr, other: Expr) -> bool:
    rows = as_index(integers.product(loop.extent for loop in loops if loop not in panel.leaves))
    if panel.payload.array is not None:
        return True
    if panel.args[0] is TRUE and pace(panel, loops[-1]) == 1:
        return rows.high > _FEW_ROWS and any(
            pace(panel, k) >= _LONG_ROW for k in reduction.payload[1]
        )
    return rows.high > 2


@dataclass(frozen=True)
class PackOperands(RebuildPass):
    """Lay out a contraction's weights in the order in which register tiles read them.

        %w : tensor<384x1536xf32>   ->   %packed : tensor<24x384x64xf32>

    Constants are packed now; other operands when the model runs, if that pays.
    """

    name = "pack-operands"
    target: str = "host"

    def rebuilder(self, function: func.FuncOp) -> Rebuilder:
        return _Packer(function, find_target(self.target))
