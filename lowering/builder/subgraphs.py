"""Branches and loops over any values, for the control-flow ops of every format."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any, Protocol

from xdsl.ir import Block, Region, SSAValue

from lowerline.dialects import signature
from lowerline.dialects.source import SourceOp
from lowerline.lowering.builder import Builder, Dim, Expr, Tensor
from lowerline.lowering.builder.builder import NotConstant
from lowerline.lowering.builder.control import Mismatch
from lowerline.lowering.builder.kinds import Fixed, Kind, TensorKind, flatten, join, kind_of
from lowerline.lowering.builder.lists import with_rows
from lowerline.lowering.expr.nodes import Const
from lowerline.support import limits
from lowerline.support.dtypes import BOOL
from lowerline.support.errors import ModelError
from lowerline.support.ports import Port

_Arm = Callable[[], Sequence[Any]]


class RegionConverter(Protocol):
    """What lowers the ops of a region: the pass that runs the rules."""

    b: Builder
    values: dict[SSAValue, Any]
    builds: Counter[Region]

    def block(self, block: Block, arguments: Sequence[Any]) -> list[Any]: ...


@dataclass(frozen=True)
class Subgraph:
    """A graph attribute, as a rule gets it. Calling it lowers it in the current scope."""

    converter: RegionConverter
    region: Region

    @property
    def inputs(self) -> list[Port]:
        """As declared."""
        return [signature.port_of(x.name_hint or "", x.type) for x in self.region.block.args]

    @property
    def output_count(self) -> int:
        return len(list(self.region.ops)[-1].operands)

    def forwards(self, input: int, output: int) -> bool:
        """Whether the subgraph returns that input unchanged as that output."""
        value = list(self.region.ops)[-1].operands[output]
        while isinstance(value.owner, SourceOp) and value.owner.op_type == "Identity":
            value = value.owner.operands[0]
        return value is self.region.block.args[input]

    def __call__(self, *values: Any) -> list[Any]:
        if len(values) != len(self.inputs):
            raise ModelError(f"a subgraph takes {len(self.inputs)} inputs, not {len(values)}")
        self.converter.builds[self.region] += 1
        limits.BUILDS.check(self.converter.builds[self.region], "a subgraph")
        b = self.converter.b
        location = b.location
        try:
            return self.converter.block(self.region.block, values)
        finally:
            b.location = location


def truth(b: Builder, condition: Any) -> Expr:
    """A scalar condition, from a scalar or a tensor of one element."""
    scalar = condition.item() if isinstance(condition, Tensor) else condition
    return b.scalar(b.cast(scalar, BOOL))


@dataclass
class _ArmFailed(BaseException):
    """One arm of a branch cannot be lowered: its rules reject its shapes."""

    arm: int
    error: ModelError


def branch(b: Builder, condition: Any, then: _Arm, otherwise: _Arm) -> list[Any]:
    """The values of `then()` if `condition` holds, and else those of `otherwise()`.

    An arm that cannot be built fails only if it is taken. If the arms differ in rank, or one needs
    a value at compile time, the model is compiled for each outcome of the condition.
    """
    arms, holds = (then, otherwise), truth(b, condition)
    if isinstance(holds, Const):
        return list(arms[not holds]())
    try:
        return _both_arms(b, holds, arms)
    except _ArmFailed as failed:
        taken = ~holds if failed.arm else holds
        guard = b.has_assumed and not b.general  # the failure may be due to an assumption
        b.check(~taken, "{}", failed.error, assumption=guard)
        return list(arms[1 - failed.arm]())
    except (Mismatch, NotConstant) as error:
        is_outside = isinstance(condition, Tensor) and not condition.scope.depth
        try:
            outcome = b.value(condition if is_outside else holds)
        except NotConstant:
            raise NotConstant(f"{error}, unless the condition is known before any loop") from None
        return list(arms[not outcome]())


def _both_arms(b: Builder, holds: Expr, arms: Sequence[_Arm]) -> list[Any]:
    built: list[Sequence[Any]] = []
    kinds: list[Kind] = []

    def build(arm: int) -> Sequence[Any]:
        try:
            built.append(arms[arm]())
        except NotConstant:
            raise
        except ModelError as error:
            raise _ArmFailed(arm, error) from error
        return built[-1]

    def parts(values: Sequence[Any]) -> list[Any]:
        if len(built[0]) != len(built[1]):
            raise ModelError(f"the branches give {len(built[0])} and {len(built[1])} values")
        kinds[:] = [
            Fixed(x) if x is y else join(kind_of(x), kind_of(y), "the branches")
            for x, y in zip(*built)
        ]
        return flatten(b, kinds, values)

    results = iter(b.cond(holds, lambda: build(0), lambda: build(1), parts))
    return [kind.assemble(b, results) for kind in kinds]


def row(b: Builder, x: Tensor, at: Dim) -> Tensor:
    """`x[at]`, which must exist."""
    return b.compute(x.shape[1:], lambda *i: x[at, *i])


@dataclass(frozen=True)
class Step:
    """What one iteration gives."""

    state: Sequence[Any]
    rows: Sequence[Tensor] = ()
    """Tensors to collect: those of all iterations are stacked along a new first axis."""
    again: Any = True


@dataclass(frozen=True)
class _LoopSignature:
    """The types that a loop carries. They are widened until they reach a fixed point."""

    state: tuple[Kind, ...]
    rows: tuple[TensorKind, ...] = ()
    is_counted: bool = True
    """Whether only the trip count ends the loop."""


@dataclass
class _NeedsWidening(BaseException):
    needed: _LoopSignature


def iterate(
    b: Builder,
    body: Callable[..., Step],
    state: Sequence[Any],
    count: Dim | None = None,
    start: Any = True,
    fixed: Collection[int] = (),
) -> tuple[list[Any], list[Tensor]]:
    """Run `body(i, *state)` up to `count` times, if `start` holds and while each step says so.

    Gives the last state and the stacked rows. The values at the positions `fixed` never change.
    The body is built more than once, so it must have no other effect.
    """
    kinds = tuple(Fixed(x) if i in fixed else kind_of(x) for i, x in enumerate(state))
    types, start = _LoopSignature(kinds, (), count is not None), truth(b, start)
    while True:
        try:
            return _loop(b, types, body, state, count, start)
        except _NeedsWidening as widening:
            types = widening.needed


def _loop(
    b: Builder,
    types: _LoopSignature,
    body: Callable[..., Step],
    state: Sequence[Any],
    count: Dim | None,
    start: Expr,
) -> tuple[list[Any], list[Tensor]]:
    trips = None
    if count is not None and types.is_counted and types.rows:
        trips = b.size(b.select(start, b.maximum(count, 0), 0))
    buffers, shapes = [], [shape for kind in types.state for shape in kind.shapes()]
    for row in types.rows:
        capacity = None if any(size is None for size in row.shape) else trips
        shapes.append((capacity, *row.shape))
        buffers.append(
            b.empty([0 if size is None else size for size in (capacity, *row.shape)], row.dtype)
        )

    def should_continue(i: Expr, again: Expr, *_: Any) -> Any:
        return again if count is None else again & (i < count)

    def step(i: Expr, _: Expr, *carried: Any) -> list[Any]:
        parts = iter(carried)
        made = body(i, *[kind.assemble(b, parts) for kind in types.state])
        again = truth(b, made.again)
        if (needed := _widened(b, types, made, again)) != types:
            raise _NeedsWidening(needed)
        filled = [_appended(b, buffer, i, row, trips) for buffer, row in zip(parts, made.rows)]
        return [i + 1, again, *flatten(b, types.state, made.state), *filled]

    initial = [0, start, *flatten(b, types.state, state), *buffers]
    done, _, *last = b.loop(should_continue, step, initial, [None, None, *shapes])
    parts = iter(last)
    values = [kind.assemble(b, parts) for kind in types.state]
    return values, [b.slice(buffer, 0, 0, done if trips is None else trips) for buffer in parts]


def _widened(b: Builder, types: _LoopSignature, step: Step, again: Expr) -> _LoopSignature:
    """The least signature that also holds what this step gives."""
    if len(step.state) != len(types.state):
        raise ModelError(f"the body gives {len(step.state)} values for {len(types.state)}")
    paths = "the iterations"
    state = tuple(join(kind, kind_of(x), paths) for kind, x in zip(types.state, step.state))
    rows = []
    for position, row in enumerate(step.rows):
        if not isinstance(row, Tensor):
            raise ModelError(f"only tensors can be stacked, not {kind_of(row)}")
        outside = (n if b.depth(b.literal(n)) < len(b.scopes) - 1 else None for n in row.shape)
        kind = TensorKind(row.dtype, tuple(outside))
        rows.append(join(types.rows[position], kind, paths) if types.rows else kind)
    is_counted = types.is_counted and (not rows or b.knows(again))
    return replace(types, state=state, rows=tuple(rows), is_counted=is_counted)


def _appended(b: Builder, buffer: Tensor, i: Expr, row: Tensor, trips: Dim | None) -> Tensor:
    message = "an iteration gives {} to stack on {}"
    for size, before in zip(row.shape, buffer.shape[1:]):
        b.check((i == 0) | (size == before), message, row.shape, buffer.shape[1:])
    row = b.view(row, [1, *row.shape])
    if trips is not None and buffer.shape[0] == trips:
        return b.insert(buffer, row, [i, *[0] * (row.rank - 1)])
    return with_rows(b, buffer, row, i, 0 if trips is None else trips)


def while_loop(b: Builder, condition: Subgraph, body: Subgraph, state: Sequence[Any]) -> list[Any]:
    """`while condition(*state): state = body(*state)`. Loop-invariant state is not carried."""

    def step(_: Expr, *values: Any) -> Step:
        results = body(*values)
        return Step(results, again=condition(*results)[0])

    count = min(len(body.inputs), body.output_count)
    fixed = [i for i in range(count) if body.forwards(i, i)]
    return iterate(b, step, state, start=condition(*state)[0], fixed=fixed)[0]
