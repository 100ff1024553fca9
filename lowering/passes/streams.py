"""Converts a function for a stream, whose caches stay in place and whose outputs may be unwanted.

On tensors, the function stays pure: a cache's result is its buffer with further positions filled.
`ll.in_place` lets `bufferize` write those into the argument itself.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import accumulate
from typing import Any

from xdsl.dialects import func
from xdsl.ir import Block, Operation, SSAValue
from xdsl.rewriter import InsertPoint, Rewriter

from lowerline.dialects import ll, signature
from lowerline.dialects.source import SourceOp
from lowerline.lowering.builder import Builder, Tensor
from lowerline.lowering.builder.builder import NotConstant
from lowerline.lowering.builder.growing import Growing
from lowerline.lowering.builder.journal import Journaled, Places
from lowerline.lowering.expr.scalars import zero
from lowerline.lowering.rewriting import selection
from lowerline.lowering.rewriting.rebuilder import Rebuilder
from lowerline.lowering.rules import registry
from lowerline.support.attributes import from_attribute, to_attribute
from lowerline.support.dtypes import BOOL, I64, U8
from lowerline.support.errors import ModelError
from lowerline.support.ports import Port, positions
from lowerline.support.streams import StreamPlan
from lowerline.support.xdsl_fixes import operands_of

_MOST_EXTENSIONS = 16  # of one cache in one run


def _is_onnx(op: object, *names: str) -> bool:
    return isinstance(op, SourceOp) and op.domain == registry.ONNX and op.op_type in names


def _links(function: func.FuncOp, op_type: str) -> Iterator[tuple[SSAValue, str, str]]:
    """Each input that is the first operand of such an op, with its name and with that of an output
    that the op gives."""
    inputs: dict[SSAValue, Port] = dict(zip(function.args, signature.inputs_of(function)))
    for value, output in zip(signature.returned(function), signature.outputs_of(function)):
        while _is_onnx(op := value.owner, "Identity"):
            value = op.operands[0]  # pyright: ignore
        if _is_onnx(op, op_type) and (given := op.operands[0]) in inputs:  # pyright: ignore
            yield given, inputs[given].name, output.name


def switches_of(function: func.FuncOp) -> list[list[str]]:
    """The inputs that choose between branches, each with an output that those give."""
    return [[input, output] for _, input, output in _links(function, "If")]


def scattered_of(function: func.FuncOp) -> list[list[str]]:
    """The inputs whose elements only a TensorScatter reads, each with the output that it gives."""
    return [
        [input, output]
        for value, input, output in _links(function, "TensorScatter")
        if sum(not _is_onnx(use.operation, "Shape", "Size") for use in value.uses) == 1
    ]


def prepare_stream(function: func.FuncOp, plan: StreamPlan) -> None:
    """Keep the plan's outputs and branches, and note the rest of it for `StreamBody`.

    Until then it is a function like any other, whose variables are plain ports.
    """
    for key in (signature.VARIABLES, signature.OPEN):
        function.attributes.pop(key, None)
    places = positions(signature.inputs_of(function))
    for name, holds in plan.switches:
        _take_branches(function.args[places[name]], holds)
    selection.select_outputs(function, [*(output for _, output in plan.carried), *plan.optional])
    selection.prune(function)
    carried = [places[name] for name, _ in plan.carried]
    growing = [[cache.axis, cache.sizes, _MOST_EXTENSIONS] for cache in plan.growing]
    function.attributes[signature.STREAM] = to_attribute(
        {"carried": carried, "growing": growing, "scattered": plan.scattered, "branches": True}
    )


def _take_branches(condition: SSAValue, holds: bool) -> None:
    """A cache cannot stay in place through a branch, so each outcome has a variant of its own."""
    for op in [use.operation for use in condition.uses]:
        if isinstance(op, SourceOp) and _is_onnx(op, "If") and op.parent is condition.owner:
            arms = dict(zip(op.graph_names(), op.regions))
            arm = arms["then_branch" if holds else "else_branch"].block
            if not arm.args and (last := arm.last_op) and len(last.operands) == len(op.results):
                values = list(last.operands)
                Rewriter.erase_op(last)
                Rewriter.inline_block(arm, InsertPoint.before(op))
                for result, value in zip(op.results, values):
                    result.replace_all_uses_with(value)
                Rewriter.erase_op(op)


class Reconvert(BaseException):
    """The function's `ll.stream` has changed, so its conversion must start again."""


class StreamBody:
    """Converts a function that `prepare_stream` has marked, to the signature of `StreamPlan`."""

    def __init__(self, r: Rebuilder, may_branch: bool) -> None:
        """Only source ops `may_branch`: lowered ones rely on the checks among them."""
        self.may_branch = may_branch
        self.r, self.b, self.function = r, r.b, (function := r.function)
        self.facts = facts = from_attribute(function.attributes[signature.STREAM])
        self.inputs = inputs = signature.inputs_of(function)
        for k, (axis, _, _) in zip(facts["carried"], facts["growing"]):
            shape: Any = list(inputs[k].shape or ())
            inputs.append(Port("length", U8, [0, shape[axis]]))
            shape[axis] = None
            inputs[k] = replace(inputs[k], shape=shape)
        self.scattered = facts["carried"][len(facts["growing"]) :][: facts["scattered"]]
        journals, table = [inputs[k] for k in self.scattered], Port("places", I64, [None, 3])
        inputs += [*journals, table, Port("is_wanted", BOOL, [])]
        self.outputs = [Port("lengths", I64, None), table, *journals]
        self.outputs += signature.outputs_of(function)
        self.in_place: list[int] = []

    def results(self, arguments: Sequence[Any]) -> list[Any]:
        block, returned = self.function.body.block, signature.returned(self.function)
        *values, table, is_wanted = arguments
        places, count = Places(table), len(self.facts["carried"])
        self._wrap_caches(values, places)
        may_branch = self.facts["branches"] and self.may_branch
        later = _only_for_others(block, returned[:count]) if may_branch else []
        self.r.block(block, values, until=next(iter(later), None))
        given = [values[k] for k in self.facts["carried"]]
        state = self._state(given, [self.r[x] for x in returned[:count]], places)
        if later:
            return [*state, *self._if_wanted(is_wanted, later, returned[count:])]
        return [*state, *(self.r[x] for x in returned[count:])]

    def _wrap_caches(self, values: list[Any], places: Places) -> None:
        b, more = self.b, iter(values[len(self.function.args) :])
        for k, (axis, sizes, extensions) in zip(self.facts["carried"], self.facts["growing"]):
            for size, first in zip(values[k].shape, sizes):
                if first is not None:
                    b.assume(size == first, "a cache's size stays {}", first)
            values[k] = Growing(b, values[k], axis, next(more).shape[1], extensions)
        rows = accumulate([values[k].shape[0] for k in self.scattered], initial=0)
        for k, first_row in zip(self.scattered, rows):
            values[k] = Journaled(b, values[k], next(more), places, first_row)

    def _state(self, caches: Sequence[Any], carried: list[Any], places: Places) -> list[Any]:
        """The results that every run gives, from what stood for the carried values before it."""
        journals = [x.journal for x in caches if isinstance(x, Journaled)]
        lengths, is_settled = [], True
        self.in_place += range(1, first := 2 + len(journals))
        unshared = {name for name, _ in scattered_of(self.function)}  # a pass may have added reads
        for k, (given, x) in enumerate(zip(caches, carried)):
            is_kept = x is given
            if isinstance(given, Journaled):
                is_kept = given.is_saved and self.inputs[self.facts["carried"][k]].name in unshared
            elif isinstance(given, Growing):
                if not isinstance(x, Tensor) or (x.rank, x.dtype) != (given.rank, given.dtype):
                    raise ModelError(f"a stream cannot feed {given} from {x}")
                lengths.append(x.shape[given.along])
                used = next((n for n, y in enumerate(given.versions) if x is y), 0)
                if used + 1 < len(given.versions):  # or a later version would copy the buffer
                    self.facts["growing"][k][2], is_settled = used, False
                if is_kept := x is given.versions[used]:
                    carried[k] = given.versions[used].buffer
            if is_kept and all(isinstance(y, Tensor) for y in carried[: k + 1]):
                self.in_place.append(first + k)
        if not is_settled:
            raise self._reconvert()
        return [self.b.constant(lengths, I64), places.table, *journals, *carried]

    def _if_wanted(
        self, is_wanted: Tensor, ops: Sequence[Operation], outputs: Sequence[SSAValue]
    ) -> list[Any]:
        r, b, results = self.r, self.b, []

        def computed() -> list[Any]:
            for op in ops:
                b.location = op.location
                r.values.update(zip(op.results, r.op(op, [r[x] for x in operands_of(op)])))
            results[:] = [r[x] for x in outputs]
            if not all(isinstance(x, Tensor) for x in results):
                raise self._reconvert(branches=False)
            return [*map(b.rounded, results)]

        try:
            return b.cond(is_wanted.item(), computed, lambda: [_empty(b, x) for x in results])
        except NotConstant:  # no probe reaches into a branch
            raise self._reconvert(branches=False) from None

    def _reconvert(self, **changes: Any) -> Reconvert:
        self.function.attributes[signature.STREAM] = to_attribute(self.facts | changes)
        return Reconvert()


def _empty(b: Builder, like: Tensor) -> Tensor:
    return b.empty([0] * like.rank, like.dtype) if like.rank else b.full([], zero(like.dtype))


def _only_for_others(block: Block, needed: Sequence[SSAValue]) -> list[Operation]:
    """The ops that these values do not depend on, moved to the end of the block."""
    *ops, last = block.ops
    live, later = set(needed), []
    for op in reversed(ops):
        if isinstance(op, ll.ConstantOp | ll.NoneOp) or not live.isdisjoint(op.results):
            live.update(x for inner in op.walk() for x in inner.operands)
        else:
            later.append(op)
    for op in reversed(later):
        block.insert_op_before(block.detach_op(op), last)
    return later[::-1]
