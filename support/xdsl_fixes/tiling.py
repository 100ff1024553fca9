"""Mends the tiling of linalg ops, which fails on dynamic sizes and slices some maps wrongly."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from xdsl.dialects.builtin import DYNAMIC_INDEX
from xdsl.dialects.linalg.transforms import tiling
from xdsl.ir import SSAValue
from xdsl.ir.affine import AffineBinaryOpExpr, AffineBinaryOpKind, AffineConstantExpr, AffineExpr


def _with_sizes(build: Callable[..., SSAValue], whole: int) -> Callable[..., SSAValue]:
    """An axis that is not tiled keeps the size that it has in the argument at `whole`."""

    def sized(rewriter: Any, point: Any, *arguments: Any) -> SSAValue:
        *others, window = arguments
        sizes = (
            tiling._build_loop_range(rewriter, point, others[whole], axis)
            if size == DYNAMIC_INDEX
            else size
            for axis, size in enumerate(window.sizes)
        )
        return build(rewriter, point, *others, replace(window, sizes=tuple(sizes)))

    return sized


def _is_increasing(index: AffineExpr) -> bool:
    """Whether it is a sum of loops with factors that are not negative."""
    if isinstance(index, AffineBinaryOpExpr):
        is_linear = index.kind in (AffineBinaryOpKind.Add, AffineBinaryOpKind.Mul)
        return is_linear and _is_increasing(index.lhs) and _is_increasing(index.rhs)
    return not isinstance(index, AffineConstantExpr) or index.value >= 0


_verify_operands = tiling._verify_is_tileable


def _verify_is_tileable(op: Any, sizes: Sequence[Any], tiled: Sequence[int]) -> tuple[int, ...]:
    """A tile applies the op's own maps to its slices, which is right for such sums only."""
    ranges = _verify_operands(op, sizes, tiled)
    for index in (x for map in op.get_indexing_maps() for x in map.data.results):
        if not (loops := index.used_dims()).isdisjoint(tiled):
            if not _is_increasing(index) or any(ranges[k] < 0 for k in loops.difference(tiled)):
                raise ValueError(f"an operand that is indexed by {index} cannot be tiled so")
    return ranges


tiling._build_tiled_slice = _with_sizes(tiling._build_tiled_slice, 0)
tiling._build_tiled_insert = _with_sizes(tiling._build_tiled_insert, 1)
tiling._verify_is_tileable = _verify_is_tileable
