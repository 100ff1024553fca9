"""Mends two of xDSL's passes on `scf.parallel`.

`scf-parallel-loop-tiling` fails on reductions, and skips work if a step is not 1.
`convert-scf-to-cf` leaves the op as it is, but with several blocks, which it cannot have.
"""

from typing import Any

from xdsl.context import Context
from xdsl.dialects import affine, arith, scf
from xdsl.dialects.builtin import AffineMapAttr, IndexType, ModuleOp
from xdsl.ir import Block, Region, SSAValue
from xdsl.ir.affine import AffineMap
from xdsl.pattern_rewriter import PatternRewriter
from xdsl.rewriter import InsertPoint, Rewriter
from xdsl.transforms.convert_scf_to_cf import ConvertScfToCf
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


def _serialize(op: scf.ParallelOp) -> None:
    """An `scf.for` for each axis, which carries the totals."""
    body, types = op.body.block, op.result_types
    blocks = [Block(arg_types=[IndexType(), *types]) for _ in op.step]
    *ops, last = body.ops
    blocks[-1].add_ops([body.detach_op(x) for x in ops])
    end, totals = InsertPoint.at_end(blocks[-1]), list[SSAValue]()
    for region, total, term in zip(last.regions, blocks[-1].args[1:], last.operands):
        Rewriter.inline_block(region.block, end, (total, term))
        totals += (returned := list(blocks[-1].ops)[-1]).operands
        Rewriter.erase_op(returned)
    loops: list[scf.ForOp] = []
    for k, block in reversed(list(enumerate(blocks))):
        body.args[k].replace_all_uses_with(block.args[0])
        block.add_ops([*loops, scf.YieldOp(*totals)])
        initial = blocks[k - 1].args[1:] if k else op.initVals
        loops = [scf.ForOp(op.lowerBound[k], op.upperBound[k], op.step[k], initial, block)]
        totals, loops[0].location = list(loops[0].results), op.location
    Rewriter.replace_op(op, loops)


_convert_the_rest = ConvertScfToCf.apply


def _convert(self: ConvertScfToCf, ctx: Context, op: ModuleOp) -> None:
    for loop in [x for x in op.walk() if isinstance(x, scf.ParallelOp)]:
        _serialize(loop)
    _convert_the_rest(self, ctx, op)


ConvertScfToCf.apply = _convert
ScfParallelLoopTilingPattern.match_and_rewrite = _tile  # pyright: ignore[reportAttributeAccessIssue]
