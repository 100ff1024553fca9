"""Packs the operand that a contraction reads as vectors."""

from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.dialects import func
from xdsl.ir import SSAValue

from lowerline.lowering.builder import Expr, Tensor
from lowerline.lowering.cpu.tiles import panel_vectors
from lowerline.lowering.expr import integers, reductions, scalars, traversal
from lowerline.lowering.expr.access import is_in_bounds, load_stride
from lowerline.lowering.expr.contraction import GROUP, byte_factors, contraction_in
from lowerline.lowering.expr.nodes import TRUE, Opaque, Var, as_index, index_for
from lowerline.lowering.expr.opcodes import Op
from lowerline.lowering.expr.reductions import Reduce
from lowerline.lowering.expr.tensor import Load, masked
from lowerline.lowering.expr.traversal import find, substitute, substitute_all
from lowerline.lowering.rewriting.rebuilder import Rebuilder, RebuildPass
from lowerline.support.dtypes import I8, I32, U8
from lowerline.support.target import HOST, Target, find_target

_FEW_ROWS = 16  # that do not pay for a copy of what can be read as it is
_LONG_ROW = 512  # elements; rows this far apart compete for the same sets of the cache


class _Packer(Rebuilder):
    def __init__(self, function: func.FuncOp, target: Target) -> None:
        super().__init__(function)
        self.target = target

    def tensor(self, old: SSAValue, axes: Sequence[Var], body: Expr) -> Tensor:
        loops = [axis for axis in axes if axis.extent != 1]
        given = set(find(body, Load))  # panels are in their best order already
        if loops and (found := contraction_in(body)):
            reduction, *loads = found
            other, panel = sorted(loads, key=lambda load: loops[-1] in load.leaves)
            if loops[-1] in panel.leaves - other.leaves and _gains(loops, reduction, panel, other):
                body = traversal.replace(
                    body, {reduction: self._packed(loops, reduction, panel, other)}
                )
        if (column := _vector_loop(loops, body)) is not None:
            strided = [
                x for x in find(body, Load) if x in given and _is_strided_constant(x, column)
            ]
            body = traversal.replace(body, {x: self._turned(x, column) for x in strided})
        return self.b.define(axes, body)

    def _turned(self, load: Expr, column: Expr) -> Expr:
        """The same load from a constant with the vectors' axis last, as depthwise weights need."""
        indices = load.indices
        order = sorted(range(len(indices)), key=lambda k: column in indices[k].leaves)
        turned = self.b.constant(load.tensor.array.transpose(order))
        return turned.load([indices[k] for k in order], load.mask)

    def _packed(self, loops: Sequence[Var], reduction: Expr, panel: Expr, other: Expr) -> Expr:
        """The sum, over panels of a tile's width, each in the order in which the tile reads it."""
        masked = other.mask.leaves
        *depth, last = sorted(
            reduction.loops, key=lambda k: (k not in masked, -load_stride(other, k))
        )
        factors = byte_factors(reduction)
        if (
            not factors
            or last.extent % GROUP != 0
            or last in masked
            or load_stride(other, last) != 1
        ):
            term = traversal.replace(
                reduction.args[0], {panel: self._panels(loops, panel, [*depth, last])}
            )
            return reductions.reduce(Op.ADD, [*depth, last], term)
        x, w = sorted(factors, key=lambda factor: loops[-1] in factor.leaves)
        depth, byte = [*depth, Var(last.extent // GROUP)], Var(GROUP)
        x, w = substitute_all([x, w], {last: index_for(depth[-1]) * GROUP + byte})
        loops_of_sum, correction = [*depth, byte], scalars.zero(I32)
        if self.target.has_dot and x.dtype == w.dtype:  # it takes one operand of each kind
            offset, kind = (-128, U8) if x.dtype == I8 else (128, I8)
            axes = [loop for loop in loops if loop in w.leaves]
            totals = self.b.define(axes, reductions.reduce(Op.ADD, loops_of_sum, w.cast(I32)))
            x, correction = (x.bitcast(I8) ^ -128).bitcast(kind), offset * totals[axes]
        term = x.cast(I32) * self._panels(loops, w, depth, [byte]).cast(I32)
        return reductions.reduce(Op.ADD, loops_of_sum, term) + correction

    def _panels(
        self,
        loops: Sequence[Var],
        element: Expr,
        depth: Sequence[Var],
        group: Sequence[Expr] = (),
    ) -> Expr:
        b, column = self.b, loops[-1]
        width = panel_vectors(self.target, column.extent, element.dtype) * self.target.lanes
        batch = [loop for loop in loops[:-1] if loop in element.leaves]
        number, offset = Var((column.extent + width - 1) // width), Var(width)
        at = index_for(number) * width + offset
        (load,) = find(element, Load)
        element = substitute(element, {column: at})
        if column.extent % width != 0:
            element = masked(element, at < column.extent)
        axes = [*batch, number, *depth, offset, *group]
        values = [
            *(as_index(x.extent) for x in axes),
            *(x for x in element.leaves if isinstance(x, Opaque)),
        ]
        outermost = max(load.tensor.scope.depth, *map(b.depth, values))
        with b.inside(b.scopes[outermost if is_in_bounds(load) else -1]):  # or behind its checks
            packed = b.define(axes, element)
        indices = [*batch, column // width, *depth, column % width, *group]
        return packed.load([index_for(i) if isinstance(i, Var) else i for i in indices])


def _vector_loop(loops: Sequence[Var], body: Expr) -> Expr | None:
    """The result's last loop, unless the data lie along a reduced loop instead."""
    data = [x for x in find(body, Load) if x.tensor.array is None]
    reduced = [loop for x in find(body, Reduce) for loop in x.loops]
    if loops and (
        not any(loops[-1] in x.leaves for x in data)
        or any(load_stride(x, loops[-1]) == 1 for x in data)
    ):
        return loops[-1]
    along = (
        loop for loop in reduced if loop.high >= 7 and any(load_stride(x, loop) == 1 for x in data)
    )
    return next(along, loops[-1] if loops else None)


def _is_strided_constant(load: Expr, column: Expr) -> bool:
    return (
        load.tensor.array is not None and load_stride(load, column) > 1 and column in set(load.args)
    )


def _gains(loops: Sequence[Var], reduction: Expr, panel: Expr, other: Expr) -> bool:
    rows = as_index(integers.product(loop.extent for loop in loops if loop not in panel.leaves))
    if panel.tensor.array is not None:
        return True
    if panel.mask is TRUE and load_stride(panel, loops[-1]) == 1:
        return rows.high > _FEW_ROWS and any(
            load_stride(panel, k) >= _LONG_ROW for k in reduction.loops
        )
    return rows.high > 2


@dataclass(frozen=True)
class PackOperands(RebuildPass):
    """Lay out a contraction's weights in the order in which register tiles read them.

        %w : tensor<384x1536xf32>   ->   %packed : tensor<24x384x64xf32>

    Constants are packed now; other operands when the model runs, if that pays.
    """

    name = "pack-operands"
    target: str = HOST

    def rebuilder(self, function: func.FuncOp) -> Rebuilder:
        return _Packer(function, find_target(self.target))
