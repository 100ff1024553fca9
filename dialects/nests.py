"""Which loops of a `linalg.generic` or an `scf.parallel` may run in any order.

Either op means its loops in order, with memory read and written at each step. Whatever reorders
them asks here first: neither `iterator_types` nor the name `parallel` is taken on trust.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import islice

from xdsl.dialects import arith, memref, scf
from xdsl.dialects.builtin import IntegerAttr, MemRefType, i64
from xdsl.dialects.linalg.ops import GenericOp
from xdsl.ir import Block, Operation, SSAValue
from xdsl.ir.affine import AffineDimExpr, AffineExpr, AffineMap

from lowerline.dialects.aliases import Aliases
from lowerline.dialects.contractions import factors_of
from lowerline.support.types import shape_of

COMBINERS = {
    **dict.fromkeys(("arith.addf", "arith.addi"), "add"),
    **dict.fromkeys(("arith.mulf", "arith.muli"), "mul"),
    **dict.fromkeys(("arith.maximumf", "arith.maxsi"), "max"),
    **dict.fromkeys(("arith.minimumf", "arith.minsi"), "min"),
    "arith.maxnumf": "maxnum",
    "arith.minnumf": "minnum",
    "arith.andi": "and",
    "arith.ori": "or",
}
_WITHOUT_EFFECT = (
    *("arith.", "math.", "ll.remf", "ll.dot", "linalg.index", "linalg.yield"),
    *("tensor.extract", "tensor.dim", "memref.load", "memref.dim"),
    *("scf.if", "scf.yield", "scf.parallel", "scf.reduce"),
)


@dataclass(frozen=True)
class Reduction:
    """`total = combiner(total, term)`, where nothing else sees the total."""

    combiner: str
    term: SSAValue
    factors: Sequence[SSAValue] = ()
    """The two operands of the term, if the reduction is a contraction."""


@dataclass(frozen=True)
class LoopKinds:
    """The loops of a generic, by their positions."""

    parallel: Sequence[int]
    """Each index of these has elements of its own in every output."""
    reduced: Sequence[int]
    """The others, if every output is a plain reduction over them."""
    sequential: Sequence[int]
    """The others, if not."""
    reductions: Sequence[Reduction] = ()
    """One for each output, if there are `reduced` loops."""
    is_scalar: bool = False
    """Whether the body must run on one element at a time."""


def nest_of(op: GenericOp, aliases: Aliases) -> LoopKinds:
    loops, block, first = range(len(op.iterator_types)), op.body.block, len(op.inputs)
    maps = [attribute.data.results for attribute in op.indexing_maps.data[first:]]
    owning = [*map(_with_own_axis, maps)]
    parallel = [k for k in loops if maps and all(k in some for some in owning)]
    others = [k for k in loops if k not in parallel]
    is_formula = _is_formula(op, reduces=bool(others))
    if not is_formula or (not op.results and _reads_what_it_writes(op, bool(others), aliases)):
        return LoopKinds((), (), loops, is_scalar=True)
    if not others:
        return LoopKinds(parallel, (), ())
    found = [*filter(None, map(_reduction, block.args[first:], _yielded(block)))]
    stays = all(axis.used_dims().isdisjoint(others) for map in maps for axis in map)
    if stays and found and len(found) == len(maps):
        return LoopKinds(parallel, others, (), _classified(found, op))
    return LoopKinds(parallel, (), others, is_scalar=not parallel)


def overwrites(op: GenericOp) -> bool:
    """Whether nothing of what its outputs hold before is read, or stays."""
    first, loops = len(op.inputs), len(op.iterator_types)
    maps = (attribute.data.results for attribute in op.indexing_maps.data[first:])
    return not any(x.first_use for x in op.body.block.args[first:]) and all(
        len(map) == len(_with_own_axis(map)) == loops for map in maps
    )


def reductions_of(op: scf.ParallelOp) -> list[Reduction] | None:
    """Those of a loop that only reduces, if all are plain."""
    found = _plain_reductions(op) if op.results and _is_formula(op, reduces=True) else None
    return found and _classified(found, op)


def final_store(op: scf.ParallelOp) -> memref.StoreOp | None:
    """The store that ends the body, if it is all that the loop does."""
    last = op.body.block.last_op
    store = last and last.prev_op
    is_all = not op.results and isinstance(store, memref.StoreOp) and _is_formula(op, store)
    return store if is_all and isinstance(store, memref.StoreOp) else None


def only_store(op: scf.ParallelOp, aliases: Aliases) -> memref.StoreOp | None:
    """The `final_store`, if no iteration sees another's."""
    if (store := final_store(op)) is None:
        return None
    for index, *bounds in zip(op.body.block.args, op.lowerBound, op.upperBound):
        is_single = [*map(_number, bounds)] == [0, 1]
        if not is_single and not any(_follows(x, index, op) for x in store.indices):
            return None
    for load in op.walk():
        if isinstance(load, memref.LoadOp) and tuple(load.operands) != tuple(store.operands[1:]):
            if aliases.may_alias(load.memref, store.memref):
                return None
    return store


def is_iteration(op: Operation) -> bool:
    """Whether it is a loop that applies one function to an i64 a number of times."""
    if not isinstance(op, scf.ForOp) or op.result_types != (i64,):
        return False
    index = op.body.block.args[0]
    is_plain = index.type.name == "index" and not index.first_use
    return is_plain and (_number(op.lb), _number(op.step)) == (0, 1)


def is_pure(op: Operation) -> bool:
    """Whether it only computes, apart from what its regions do."""
    return op.name.startswith(_WITHOUT_EFFECT)


def _yielded(block: Block) -> Sequence[SSAValue]:
    return block.last_op.operands if block.last_op else ()


def _with_own_axis(map: Sequence[AffineExpr]) -> set[int]:
    """The loops that index one axis alone, and have no part in any other."""
    alone = [x.position for x in map if type(x) is AffineDimExpr]
    uses = alone + [k for x in map if type(x) is not AffineDimExpr for k in x.used_dims()]
    return {loop for loop in alone if uses.count(loop) == 1}


def _reduction(total: SSAValue, result: SSAValue) -> Reduction | None:
    step = result.owner
    if not isinstance(step, Operation) or step.name not in COMBINERS:
        return None
    if total.get_user_of_unique_use() is not step or not result.has_one_use():
        return None
    left, right = step.operands
    return Reduction(COMBINERS[step.name], right if left is total else left)


def _classified(found: list[Reduction], loop: Operation) -> list[Reduction]:
    (first, *others) = found
    is_sum = first.combiner == "add" and not others
    return [replace(first, factors=factors_of(first.term, loop))] if is_sum else found


def _plain_reductions(op: scf.ParallelOp) -> list[Reduction] | None:
    found, last = [], op.body.block.last_op
    assert last is not None
    for term, region in zip(last.operands, last.regions):
        total, given = region.block.args
        step = _reduction(total, *_yielded(region.block))
        if step is None or step.term is not given:
            return None
        found.append(Reduction(step.combiner, term))
    return found or None


def _is_formula(
    op: GenericOp | scf.ParallelOp, but: Operation | None = None, reduces: bool = False
) -> bool:
    """Whether the body only computes scalars.

    It may have reductions that are alike at each of its indices, or else iterations.
    """
    iterates = False
    for inner in islice(op.walk(), 1, None):
        if type(inner) is scf.ForOp:
            if not is_iteration(inner) or isinstance(inner.parent_op(), scf.IfOp):
                return False
            iterates = True
        elif not inner.name.startswith(_WITHOUT_EFFECT) and inner is not but:
            return False
        if inner.name in ("arith.constant", "arith.select", "scf.if", "scf.parallel"):
            if not inner.results or any(x.type.name in ("tensor", "memref") for x in inner.results):
                return False
        if type(inner) is scf.ParallelOp:
            bounds = (*inner.lowerBound, *inner.upperBound, *inner.step)
            if not _plain_reductions(inner) or not all(_is_invariant(x, op) for x in bounds):
                return False
            reduces = True
    return not (iterates and reduces)


def _reads_what_it_writes(op: GenericOp, repeats: bool, aliases: Aliases) -> bool:
    """Other than through the argument of the output itself, or an input that is the same element.

    If a loop `repeats` the outputs' elements, even such an input sees what a step has written.
    """
    first, maps = len(op.inputs), op.indexing_maps.data
    loaded = [x.memref for x in op.walk() if type(x) is memref.LoadOp]
    for written in range(first, len(op.operands)):
        target = op.operands[written]
        for k, x in enumerate(op.operands[:written]):
            is_same = k < first and x is target and not repeats
            is_same = is_same and _agree(maps[k].data, maps[written].data, shape_of(x.type))
            if not is_same and type(x.type) is MemRefType and aliases.may_alias(x, target):
                return True
        if any(aliases.may_alias(x, target) for x in loaded):
            return True
    return False


def _agree(first: AffineMap, second: AffineMap, shape: Sequence[int | None]) -> bool:
    """Whether they give the same element. An axis of size 1 has only one."""
    return all(a == b or size == 1 for a, b, size in zip(first.results, second.results, shape))


def _number(value: SSAValue) -> int | None:
    op = value.owner
    if isinstance(op, arith.ConstantOp) and isinstance(op.value, IntegerAttr):
        return op.value.value.data
    return None


def _is_invariant(value: SSAValue, loop: Operation) -> bool:
    return _number(value) is not None or not loop.is_ancestor(value.owner)


def _follows(value: SSAValue, index: SSAValue, loop: Operation) -> bool:
    """Whether it is the index, scaled and moved by what the loop does not change."""
    while value is not index:
        op = value.owner
        if isinstance(op, arith.IndexCastOp) and i64 in (op.input.type, op.result.type):
            value = op.input
            continue
        if not isinstance(op, arith.AddiOp | arith.SubiOp | arith.MuliOp):
            return False
        value, other = op.operands[:: -1 if _is_invariant(op.lhs, loop) else 1]
        if not (_number(other) if isinstance(op, arith.MuliOp) else _is_invariant(other, loop)):
            return False
    return True
