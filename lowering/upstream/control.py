"""Rules for `scf`, `affine` and `cf.assert`."""

from collections.abc import Sequence
from functools import reduce
from itertools import islice
from typing import Any

from xdsl.dialects import arith, memref, scf, tensor
from xdsl.ir import Block, Operation, Region, SSAValue
from xdsl.ir.affine import AffineConstraintKind, AffineExpr, AffineMap

from lowerline.dialects.affine import evaluate_affine
from lowerline.lowering.builder import Dim
from lowerline.lowering.builder.emitter import segments
from lowerline.lowering.expr.nodes import TRUE
from lowerline.lowering.expr.opcodes import Op
from lowerline.lowering.expr.reductions import identity
from lowerline.lowering.upstream.calls import OPS
from lowerline.lowering.upstream.site import Rules, Shaped, Site
from lowerline.support.dtypes import unsigned
from lowerline.support.errors import ModelError
from lowerline.support.types import INDEX, dtype_of
from lowerline.support.xdsl_fixes.arith import combiner_name

RULES = rule = Rules()


@rule("cf.assert")
def _assert(b: Site, op: Any) -> Sequence[Any]:
    b.emit_check(b[op.arg], b.subject + op.msg.data.replace("{}", "{ }"), (), False)
    return []


@rule("ub.poison")
def _poison(b: Site, op: Operation) -> Sequence[Any]:
    return [*map(b.undefined, op.result_types)]


@rule("arith.select")
def _select(b: Site, op: arith.SelectOp) -> Sequence[Any] | None:
    """Of whole tensors or memrefs."""
    if isinstance(op.result.type, Shaped) and not isinstance(op.cond.type, Shaped):
        return b.branch(op.cond, lambda: [op.lhs], lambda: [op.rhs])
    return None


# scf


@rule("scf.execute_region")
@rule("memref.alloca_scope")
def _execute_region(b: Site, op: Operation) -> Sequence[Any]:
    return b.inline(op.regions[0].block)


@rule("scf.index_switch")
def _index_switch(b: Site, op: scf.IndexSwitchOp) -> Sequence[Any]:
    def search(cases: Sequence[tuple[int, Region]]) -> Sequence[SSAValue]:
        """By halves, so that many cases do not nest deeply."""
        if len(cases) == 1:
            return b.inline(cases[0][1].block)
        low, high = cases[: len(cases) // 2], cases[len(cases) // 2 :]
        return b.branch(b.emit(x < high[0][0]), lambda: search(low), lambda: search(high))

    x, numbers = b[op.arg], op.cases.get_values()
    if not numbers:
        return b.inline(op.default_region.block)
    is_listed = reduce(lambda either, n: either | (x == n), numbers, ~TRUE)
    cases = sorted(zip(numbers, op.case_regions), key=lambda case: case[0])
    return b.branch(
        b.emit(is_listed), lambda: search(cases), lambda: b.inline(op.default_region.block)
    )


@rule("scf.while")
def _while(b: Site, op: scf.WhileOp) -> Sequence[Any] | None:
    """A test that computes what it passes on runs once before the loop, and then at its end."""
    before, after = op.before_region.block, op.after_region.block
    if list(before.ops)[-1].operands[1:] == before.args:
        return None
    OPS.check(sum(1 for _ in before.walk()) << _depth_in_tests(op), "it")
    first = b.inline(op.before_region.clone().block, op.arguments)
    types = [x.type for x in first]
    test = b.block(types, lambda again, *rest: [again, again, *rest], scf.ConditionOp)
    step = b.block(types, lambda _, *rest: b.inline(before, b.inline(after, rest)))
    return b.create(scf.WhileOp, first, types, {}, [test, step]).results[1:]


def _depth_in_tests(op: Operation) -> int:
    """How deeply loops are nested in the test of this one. Each level doubles the code."""
    loops = [x for x in op.regions[0].walk() if isinstance(x, scf.WhileOp)]
    return max((sum(x.regions[0].is_ancestor(y) for x in loops) for y in loops), default=0)


def _parallel(
    b: Site, ranges: Sequence[Sequence[Dim]], body: Block, kinds: Sequence[int] = ()
) -> Sequence[SSAValue]:
    """An `scf.parallel` with this body, which reduces what it yields in these ways."""
    if not ranges:
        return b.inline(body)
    types, count = b.anchor.result_types, len(ranges)
    with b.inside(b.new_scope([INDEX] * count, guarded=True)) as scope:
        terms = b.inline(body, scope.block.args)
        combiners = [
            b.block([type] * 2, lambda *pair: [combine(b, how, *pair)], scf.ReduceReturnOp)
            for how, type in zip(kinds, types)
        ]
        b.create(scf.ReduceOp, terms, (), {}, combiners)
    bounds = [b.index(x) for column in zip(*ranges) for x in column]
    starts = [b.ssa(_neutral(how, type), type) for how, type in zip(kinds, types)]
    properties = segments(count, count, count, len(starts))
    return b.create(scf.ParallelOp, [*bounds, *starts], types, properties, [scope.block]).results


@rule("scf.forall")
def _forall(b: Site, op: Any) -> Sequence[Any]:
    lists = b.mixed(op, op.operands, "staticLowerBound", "staticUpperBound", "staticStep")
    ranges, body = list(zip(*lists)), op.regions[0].block
    if not op.results:
        return _parallel(b, ranges, body)
    insertions = list(body.last_op.regions[0].block.ops)
    places = [x.operands[1].index - len(ranges) for x in insertions]

    def step(indices: Sequence[SSAValue], shared: Sequence[SSAValue]) -> Sequence[SSAValue]:
        updated = list(shared)
        for old, new in zip(body.args, [*indices, *shared], strict=True):
            old.replace_all_uses_with(new)
        given = [list(x.operands) for x in insertions]
        b.inline(body, body.args)
        for insertion, (piece, _, *window), k in zip(insertions, given, places):
            operands, type = [piece, updated[k], *window], updated[k].type
            updated[k] = b.result(tensor.InsertSliceOp, operands, type, insertion.properties)
        return updated

    return b.loops(ranges, op.operands[-len(op.results) :], step)


_REDUCTIONS = {"add": Op.ADD, "and": Op.AND, "max": Op.MAX, "min": Op.MIN, "mul": Op.MUL}
"""By the start of an atomic kind's name, the reduction that has its neutral value, if not OR."""


def combine(b: Site, how: int, total: SSAValue, term: SSAValue) -> SSAValue:
    name = combiner_name(how)
    return term if name == "assign" else b.scalar_op(f"arith.{name}", [total, term], term.type)


def _neutral(how: int, type: Any) -> Any:
    name, dtype = combiner_name(how), dtype_of(type)
    if name == "assign":
        raise ModelError(f"{name} is no reduction")
    if name.endswith("numf"):
        return float("nan")
    combiner = _REDUCTIONS.get(name[:3], Op.OR)
    return identity(combiner, unsigned(dtype) if name.endswith("ui") else dtype)


# affine


def _evaluate(b: Site, exprs: Sequence[AffineExpr], dims: int, operands: Any) -> list[Any]:
    values = [b[x] for x in operands]
    return [b.literal(evaluate_affine(x, values[:dims], symbols=values[dims:])) for x in exprs]


def _apply(b: Site, map: AffineMap, operands: Sequence[SSAValue]) -> list[Any]:
    if len(operands) != map.num_dims + map.num_symbols:
        raise ModelError("it needs an operand for each dimension and symbol of its map")
    return _evaluate(b, map.results, map.num_dims, operands)


@rule("affine.apply min max")
def _extreme(b: Site, op: Any) -> Sequence[Any]:
    choose = b.minimum if op.name == "affine.min" else b.maximum
    return [reduce(choose, _apply(b, op.map.data, op.operands))]


@rule("affine.load store")
def _access(b: Site, op: Any) -> Sequence[Any]:
    indices = [*map(b.index, _apply(b, op.map.data, op.indices))] if op.map else op.indices
    if op.results:
        return [b.result(memref.LoadOp, [op.memref, *indices], op.result_types[0])]
    return b.create(memref.StoreOp, [op.value, op.memref, *indices]).results


@rule("affine.for")
def _for(b: Site, op: Any) -> Sequence[Any]:
    start = reduce(b.maximum, _apply(b, op.lowerBoundMap.data, op.lowerBoundOperands))
    end = reduce(b.minimum, _apply(b, op.upperBoundMap.data, op.upperBoundOperands))
    ranges = [(start, end, op.step.value.data)]
    return b.loops(ranges, op.inits, lambda i, state: b.inline(op.body.block, [*i, *state]))


@rule("affine.parallel")
def _affine_parallel(b: Site, op: Any) -> Sequence[Any]:
    lower, upper = op.lowerBoundsMap.data, op.upperBoundsMap.data
    split = lower.num_dims + lower.num_symbols
    starts = iter(_apply(b, lower, op.operands[:split]))
    ends = iter(_apply(b, upper, op.operands[split:]))
    groups = zip(op.lowerBoundsGroups.get_values(), op.upperBoundsGroups.get_values(), op.steps)
    ranges = [
        (reduce(b.maximum, islice(starts, m)), reduce(b.minimum, islice(ends, n)), step.value.data)
        for m, n, step in groups
    ]
    return _parallel(b, ranges, op.body.block, [x.value.data for x in op.reductions])


@rule("affine.if")
def _if(b: Site, op: Any) -> Sequence[Any]:
    holds, conditions = TRUE, op.condition.data
    for each in conditions.constraints:
        (x,) = _evaluate(b, [each.lhs - each.rhs], conditions.num_dims, op.operands)
        tests = {AffineConstraintKind.ge: x >= 0, AffineConstraintKind.le: x <= 0}
        holds = holds & tests.get(each.kind, x == 0)
    arms = [lambda x=x: b.inline(x.block) if x.blocks else [] for x in op.regions]
    return b.branch(b.emit(holds), *arms)


@rule("affine.delinearize_index")
def _delinearize(b: Site, op: Operation) -> Sequence[Any]:
    (basis,) = b.mixed(op, op.operands[1:], "static_basis")
    return b.delinearize(b[op.operands[0]], [1, *basis][-len(op.results) :])


@rule("affine.linearize_index")
def _linearize(b: Site, op: Any) -> Sequence[Any]:
    (basis,) = b.mixed(op, op.dynamic_basis, "static_basis")
    return [b.linearize([b[x] for x in op.multi_index], [1, *basis][-len(op.multi_index) :])]
