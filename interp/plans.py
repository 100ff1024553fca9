"""Turns each block into a list of closures, so that an op is inspected once, not on each run."""

from collections.abc import Callable, Sequence
from importlib import import_module
from typing import Any

from xdsl.dialects.builtin import ModuleOp
from xdsl.interpreter import Interpreter, ReturnedValues
from xdsl.ir import Block, Operation
from xdsl.traits import IsTerminator

from lowerline.dialects.aliases import Aliases
from lowerline.interp import grid
from lowerline.interp.analysis import escaping_operands, is_constant, last_uses, parents
from lowerline.interp.registry import ACCELERATIONS, Run, definition_of
from lowerline.interp.tape import getter
from lowerline.support import plugins
from lowerline.support.errors import RunError
from lowerline.support.locations import blame_text
from lowerline.support.stack import recursive

HOT = 8
"""Runs after which tracing several ops together is likely to repay its time."""
_ACCESSING = ("linalg", "memref", "scf", "tensor")
_UNGUARDED_DEPTH = 16  # levels of regions that run without checking the depth of the stack

Step = tuple[Run, Callable[[dict[int, Any]], Sequence[Any]], list[int]]
"""An op's closure, a getter for its operands, and the ids of its results."""
Watch = Callable[[Operation], None]
"""Called after each op that is outside all parallel loops, for profiles."""


PlannedOp = tuple[Run, Callable[[dict[int, Any]], Sequence[Any]], list[int], list[int]]
"""A `Step`, followed by the ids of the values that are dead after it."""


class Plan:
    def __init__(self, block: Block) -> None:
        self.arguments = [id(x) for x in block.args]
        self.constants: dict[int, Any] = {}
        self.ops: list[tuple[Operation, PlannedOp]] = []
        self.steps: list[PlannedOp] = []
        self.cold_runs = 0
        """How many runs are left until `segments.py` merges its steps; 0 if it never will."""


class Plans:
    """Holds no state of a run, so that threads can share it. The module must not change."""

    def __init__(self, module: ModuleOp, watch: Watch | None = None, checks: bool = False) -> None:
        interpreter = Interpreter(module)
        for some in plugins.added("functions"):
            interpreter.register_implementations(some, override=True)
        self.module, self.implementations = module, interpreter._impls
        self.checks = checks
        """Whether a load out of range is an error. No access leaves its array either way."""
        self.aliases = Aliases()
        self._watch = watch
        self._steps: dict[int, Step] = {}
        self._plans: dict[int, Plan] = {}
        self._constants: dict[int, Any] = {}
        self._positions: dict[int, int] = {}

    def step(self, op: Operation) -> Step:
        if (step := self._steps.get(id(op))) is None:
            run = self._prepare(op)
            if op.regions and sum(1 for _ in parents(op)) > _UNGUARDED_DEPTH:
                run = recursive(run)
            if escaping := escaping_operands(op, self._position):
                run = _escaping(run, escaping)
            if self.checks and op.dialect_name() in _ACCESSING:
                run = _blaming(run, op)
            if self._watch and not op.has_trait(IsTerminator):
                run = _watched(run, op, self._watch)
            step = run, getter([id(x) for x in op.operands]), [id(x) for x in op.results]
            self._steps[id(op)] = step
        return step

    def plan(self, block: Block) -> Plan:
        if (plan := self._plans.get(id(block))) is None:
            plan = Plan(block)
            dying = last_uses(block, self._position)
            for op in block.ops:
                if op.results and is_constant(op.results[0]):
                    plan.constants[id(op.results[0])] = self._constant(op)
                else:
                    plan.ops.append((op, (*self.step(op), [id(x) for x in dying.get(op, ())])))
            plan.steps = [step for _, step in plan.ops]
            if not self._watch and sum(op.name == "linalg.generic" for op, _ in plan.ops) > 1:
                plan.cold_runs = HOT
            self._plans[id(block)] = plan
        return plan

    def warm(self, plan: Plan, machine: Any) -> None:
        """Count a run. If threads race, the steps are merged later, or twice to the same effect."""
        plan.cold_runs = left = max(plan.cold_runs - 1, 0)
        if not left:
            segmented = import_module("lowerline.interp.segments").segmented
            plan.steps = [*segmented(machine, plan.ops)]

    def _position(self, op: Operation) -> int:
        if id(op) not in self._positions and op.parent is not None:
            self._positions |= {id(each): k for k, each in enumerate(op.parent.ops)}
        return self._positions[id(op)]

    def _constant(self, op: Any) -> Any:
        if id(op) not in self._constants:
            operands = [self._constant(x.owner) for x in op.operands]
            self._constants[id(op)] = self._prepare(op)(None, operands)[0]
        return self._constants[id(op)]

    def _prepare(self, op: Operation) -> Run:
        if prepare := ACCELERATIONS.get(op.name) or definition_of(type(op)):
            return prepare(op)
        entry = self.implementations._impl_dict.get(type(op))

        def run(machine: Any, args: Sequence[Any]) -> Sequence[Any]:
            if entry is None:
                raise RunError(f"the interpreter cannot run {op.name}")
            results, end = entry[1](entry[0], machine, op, tuple(map(grid.dense, args)))
            return end.values if isinstance(end, ReturnedValues) else results

        return run


def _escaping(run: Run, operands: Sequence[int]) -> Run:
    def escape(machine: Any, args: Sequence[Any]) -> Sequence[Any]:
        for position in operands:
            machine.exclusive.pop(id(args[position]), None)
        return run(machine, args)

    return escape


def _blaming(run: Run, op: Operation) -> Run:
    def access(machine: Any, args: Sequence[Any]) -> Sequence[Any]:
        try:
            return run(machine, args)
        except RunError as error:
            blame_text(op, error)
            raise

    return access


def _watched(run: Run, op: Operation, watch: Watch) -> Run:
    def report(machine: Any, args: Sequence[Any]) -> Sequence[Any]:
        results = run(machine, args)
        if not machine.grid:
            watch(op)
        return results

    return report
