"""Mends `scf-parallel-loop-tiling`, which fails on reductions and skips work if a step is not 1."""

from typing import Any

from xdsl.dialects import affine, arith, scf
from xdsl.dialects.builtin import AffineMapAttr, IndexType
from xdsl.ir import Block, Region, SSAValue
from xdsl.ir.affine import AffineMap
from xdsl.pattern_rewriter import PatternRewriter
from xdsl.transforms.scf_parallel_loop_tiling import ScfParallelLoopTilingPattern

_TILE_END = AffineMapAttr(AffineMap.from_callable(lambda start, size, end: (start + size, end)))


def _is_tileable(op: object) -> bool:
    return isinstance(op, scf.ParallelOp) and not op.results


def _tile(self: ScfParallelLoopTilingPattern, op: Any, rewriter: PatternRewriter, /) -> None:
    """The innermost loops that do not reduce. A size of 0 leaves an axis whole."""
    if not _is_tileable(op) or any(map(_is_tileable, op.body.walk())):
        return
    sizes = dict(zip(range(len(op.step)), (*self.tile_sizes, *[1] * len(op.step))))
    if not (axes := [k for k, size in sizes.items() if size]):
        return
    counts = [
        rewriter.insert(arith.ConstantOp.from_int_and_width(sizes[k], IndexType())) for k in axes
    ]
    steps = [rewriter.insert(arith.MuliOp(op.step[k], count)) for k, count in zip(axes, counts)]
    tiles = Block(arg_types=[IndexType()] * len(axes))
    starts: list[SSAValue] = list(op.lowerBound)
    ends: list[SSAValue] = list(op.upperBound)
    for k, start, step in zip(axes, tiles.args, steps):
        tiles.add_op(end := affine.MinOp((start, step, ends[k]), _TILE_END))
        starts[k], ends[k] = start, end.result
    tiles.add_ops([scf.ParallelOp(starts, ends, op.step, op.detach_region(0)), scf.ReduceOp()])
    bounds = ([each[k] for k in axes] for each in (op.lowerBound, op.upperBound))
    rewriter.replace(op, scf.ParallelOp(*bounds, steps, Region(tiles)))  # pyright: ignore


ScfParallelLoopTilingPattern.match_and_rewrite = _tile  # pyright: ignore[reportAttributeAccessIssue]
