"""A model's variables as the function's last arguments and results.

An importer adds reads and writes in the order in which they run, on *handles*. `Threader` then puts
in place of each handle the value that its variable has there, through branches and loops.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, cast

import numpy as np
from xdsl.dialects.func import FuncOp
from xdsl.ir import Block, Operation, Region, SSAValue
from xdsl.rewriter import InsertPoint, Rewriter

from lowerline.dialects import ll, signature, variables
from lowerline.dialects.source import NAMES, SourceOp
from lowerline.support import limits
from lowerline.support.attributes import to_attribute
from lowerline.support.dtypes import STRING
from lowerline.support.errors import ModelError
from lowerline.support.ports import Port
from lowerline.support.stack import recursive

_COPIES = ("Identity", "IdentityN", "READ_VARIABLE")
_ASSIGNMENTS = ("Assign", "AssignVariableOp", "ASSIGN_VARIABLE")
_BRANCHES = ("Case", "If", "IF", "StatelessCase", "StatelessIf", "STABLEHLO_COMPOSITE")
_LOOPS = ("StatelessWhile", "While", "WHILE")
_UNTOUCHED = object()
"""Stands for the value of a variable that no run changes, and whose handle is that value."""


@dataclass(eq=False)
class Variable:
    name: str
    first: np.ndarray | SSAValue | None = None
    """What it starts from: contents, or a value in the function's own block."""
    types: list[Port] = field(default_factory=list)
    """What the file says that it may hold."""
    is_resource: bool = True
    """Whether a branch or a loop can pass its handle on. Otherwise that reads it."""

    def port(self) -> Port:
        """Wide enough for all of its types."""
        known = list(self.types)
        if (array := self.array) is not None:
            known.insert(0, Port("", array.dtype, list(array.shape)))
        if (dtype := next((x.dtype for x in known if x.dtype is not None), None)) is None:
            raise ModelError(f'the variable "{self.name}" has no element type')
        shapes = [x.shape for x in known if x.shape is not None]
        if len(shapes) < len(known) or len(set(map(len, shapes))) > 1:
            return Port(self.name, dtype, None)
        return Port(self.name, dtype, [x[0] if len(set(x)) == 1 else None for x in zip(*shapes)])

    @property
    def array(self) -> np.ndarray | None:
        if not isinstance(self.first, SSAValue):
            return self.first
        return op.value.data if isinstance(op := self.first.owner, ll.ConstantOp) else None


class KeptVariables:
    """The variables that a function keeps from run to run."""

    def __init__(self, function: FuncOp) -> None:
        self.function = function
        self._kept: dict[Variable, tuple[Port, np.ndarray, SSAValue]] = {}
        self._choices: list[Operation] = []

    def entry(self, variable: Variable) -> SSAValue:
        """Its value when a run starts. Without contents or a value, it starts from zeros."""
        port, array = variable.port(), variable.array
        argument = variables.new_argument(self.function, port)
        self._kept[variable] = port, _zeros(port) if array is None else array, argument
        if array is not None or not isinstance(first := variable.first, SSAValue):
            return argument
        arms = [Region(Block([ll.YieldOp.create(operands=[x])])) for x in (argument, first)]
        choice = _tf("If").create(result_types=[ll.UNKNOWN], regions=arms)
        at = InsertPoint.at_start if isinstance(first.owner, Block) else InsertPoint.after
        Rewriter.insert_op(choice, at(first.owner))  # pyright: ignore
        self._choices.append(choice)
        return choice.results[0]

    def finish(self, last: Callable[[Variable], SSAValue]) -> None:
        declared = [(*each, last(variable)) for variable, each in self._kept.items()]
        if self._choices:
            declared.append(counter := variables.run_counter(self.function, _tf("AddV2")))
            for choice in self._choices:
                choice.operands = [counter[2]]
        variables.declare(self.function, declared)
        for choice in self._choices:
            _sink(choice.regions[1].block, self.function.body.block)


def _tf(name: str) -> type[SourceOp]:
    from lowerline.dialects.tf import OPS  # which few models of other formats need

    return OPS["tf", name]


def _zeros(port: Port) -> np.ndarray:
    shape = [size if isinstance(size, int) else 0 for size in port.shape or ()]
    limits.check_shape(shape, f'the variable "{port.name}"', limits.EXPANDED)
    return np.broadcast_to(np.array("" if port.dtype == STRING else 0, port.dtype), shape)


def _sink(arm: Block, outer: Block) -> None:
    """Move the ops that only this arm needs into it, so that later runs skip them."""
    pending = list(arm.ops)
    while pending:
        for op in (x.owner for x in pending.pop().operands):
            if isinstance(op, SourceOp) and op.parent is outer:
                if all(arm.is_ancestor(use.operation) for x in op.results for use in x.uses):
                    op.detach()
                    Rewriter.insert_op(op, InsertPoint.at_start(arm))
                    pending.append(op)


def _kind(op: Operation) -> str:
    return op.op_type if isinstance(op, SourceOp) else ""


def _passed(op: Operation) -> Sequence[SSAValue]:
    """The operands that a branch or a loop gives to its subgraphs."""
    return op.operands[_kind(op) not in (*_LOOPS, "STABLEHLO_COMPOSITE") :]


def _last(block: Block) -> Operation:
    assert block.last_op is not None
    return block.last_op


class Threader:
    """`writes` tells the ops whose first result is the new value of their first operand.

    Where that result has a type, the variable must be able to hold it.
    """

    def __init__(
        self,
        function: FuncOp,
        handles: dict[SSAValue, Variable],
        writes: Callable[[str], object] = _ASSIGNMENTS.__contains__,
    ) -> None:
        self.function, self.handles, self.writes = function, handles, writes
        self.written: dict[Operation, dict[Variable, None]] = {}
        self.chosen: set[Variable] = set()
        """Those whose handles a branch or a loop chooses between."""
        self.held: dict[SSAValue, SSAValue] = {}
        """For a copy of a handle, the value that it now is a copy of."""
        self.obsolete: list[Operation] = []

    def run(self, start: Operation | None = None) -> None:
        """The ops before `start` give variables their first values."""
        block, known = self.function.body.block, dict.fromkeys(self.handles.values())
        for loop in [op for op in block.walk(reverse=True) if _kind(op) in _LOOPS]:
            if loop.regions and any(self.writes(_kind(op)) for op in loop.regions[0].walk()):
                _hoist_condition(loop, self.handles)
        ops = list(block.ops)
        prologue, ops = ops[: (count := ops.index(start) if start else 0)], ops[count:]
        self._trace(prologue)
        written, current = self._trace(ops), dict[Variable, object]((x, x.first) for x in known)
        self._thread(prologue, current)
        state = KeptVariables(self.function)
        for variable in known:
            variable.first = first = cast(Any, current[variable])
            if variable not in written and isinstance(first, SSAValue) and first in self.handles:
                current[variable] = _UNTOUCHED
                continue
            if variable in self.chosen:
                raise ModelError(f'a run chooses whether it uses the variable "{variable.name}"')
            is_drawn = bool(prologue) and variable.array is None  # perhaps; and only once
            if first is not None and (variable in written or is_drawn):
                current[variable], written[variable] = state.entry(variable), None
            elif isinstance(first, np.ndarray):
                Rewriter.insert_op(op := ll.ConstantOp.of(first), InsertPoint.at_start(block))
                current[variable] = op.result
        self.handles = {x: y for x, y in self.handles.items() if current[y] is not _UNTOUCHED}
        self._thread(ops, current)
        state.finish(lambda variable: self._value(variable, current))
        for op in [*self.obsolete, *(x for x in block.walk() if _kind(x) == "VAR_HANDLE")]:
            Rewriter.erase_op(op)

    @recursive
    def _trace(self, ops: Iterable[Operation]) -> dict[Variable, None]:
        """Find the copies of handles, and give the variables that these ops write to."""
        handles, written = self.handles, dict[Variable, None]()
        for op in ops:
            if (kind := _kind(op)) in _COPIES[:2]:
                handles |= {y: handles[x] for x, y in zip(op.operands, op.results) if x in handles}
            elif kind and self.writes(kind):
                if not op.operands or not op.results or op.operands[0] not in handles:
                    raise ModelError(f"cannot tell which variable {kind} writes to")
                self.written[op] = {(variable := handles[op.operands[0]]): None}
                if op.result_types[0] != ll.UNKNOWN:
                    variable.types.append(signature.port_of("", op.result_types[0]))
                if not variable.is_resource:
                    handles[op.results[0]] = variable
            elif kind == "READ_VARIABLE" and op.operands[0] not in handles:
                raise ModelError(f"cannot tell which variable {kind} reads")
            elif op.regions:
                self.written[op] = self._trace_subgraphs(op)
            written |= self.written.get(op, {})
        return written

    def _trace_subgraphs(self, op: Operation) -> dict[Variable, None]:
        def resources(values: Sequence[SSAValue]) -> list[Variable | None]:
            return [x if x and x.is_resource else None for x in map(self.handles.get, values)]

        blocks, written = [region.block for region in op.regions], dict[Variable, None]()
        given = resources(_passed(op)) if _kind(op) in (*_BRANCHES, *_LOOPS) else []
        for block in blocks:
            self.handles |= {x: variable for x, variable in zip(block.args, given) if variable}
            written |= self._trace(block.ops)
        paths = [resources(_last(block).operands) for block in blocks]
        for result, *found in zip(
            op.results, *([given, *paths[1:]] if _kind(op) in _LOOPS else paths)
        ):
            if len(set(found)) > 1:
                self.chosen.update(filter(None, found))
            elif found[0]:
                self.handles[result] = found[0]
        return written

    def _value(self, variable: Variable, current: dict[Variable, object]) -> SSAValue:
        if not isinstance(value := current[variable], SSAValue):
            raise ModelError(f'the variable "{variable.name}" is used before it has a value')
        return value

    @recursive
    def _thread(self, ops: Iterable[Operation], current: dict[Variable, object]) -> None:
        for op in ops:
            kind, written = _kind(op), self.written.get(op, {})
            before = list(op.operands)
            for k, x in enumerate(before):
                if (variable := self.handles.get(x)) and not (k == 0 and kind in _ASSIGNMENTS):
                    if self.held.get(x) is not (value := self._value(variable, current)):
                        op.operands[k] = value
                    if kind in _COPIES[:2]:  # it stays, since it may also wait for an assertion
                        self.held[op.results[k]] = value
            if op.regions:
                self._thread_subgraphs(op, list(written), current)
            elif written:
                value = op.results[0]
                if kind in _ASSIGNMENTS:
                    self._as_copy(op, value := op.operands[1])
                current.update(dict.fromkeys(written, value))
            elif kind == "READ_VARIABLE":
                self._as_copy(op, op.operands[0])

    def _as_copy(self, op: Operation, value: SSAValue) -> Operation:
        copy = _tf("Identity").create(
            operands=[value], result_types=[ll.UNKNOWN], location=op.location
        )
        return self._replace(op, copy)

    def _replace(self, old: Operation, new: Operation) -> Operation:
        assert isinstance(old, SourceOp)
        names = old.result_names()
        new.attributes[NAMES] = to_attribute(names + [""] * (len(new.results) - len(names)))
        Rewriter.insert_op(new, InsertPoint.before(old))
        for before, after in zip(old.results, new.results):
            after.name_hint = before.name_hint
            before.replace_all_uses_with(after)
            if before in self.handles:
                self.handles[after] = self.handles[before]
        self.obsolete.append(old)
        return new

    def _thread_subgraphs(
        self, op: Operation, written: Sequence[Variable], current: dict[Variable, object]
    ) -> None:
        is_loop = _kind(op) in _LOOPS
        for position, region in enumerate(op.regions):
            block, inner = region.block, dict(current)
            if is_loop:
                inner |= {x: block.insert_arg(ll.UNKNOWN, len(block.args)) for x in written}
            self._thread(list(block.ops), inner)
            if position or not is_loop:
                results = [*_last(block).operands, *(self._value(x, inner) for x in written)]
                for k, x in enumerate(block.args[: len(results)] if is_loop else ()):
                    results[k] = x if x in self.handles else results[k]  # so that it is not carried
                _last(block).operands = results
        if written:
            more = [self._value(x, current) for x in written] if is_loop else []
            new = self._replace(op, _extended(op, more, len(written)))
            current.update(zip(written, new.results[len(op.results) :]))


def _extended(op: Operation, operands: Sequence[SSAValue], results: int) -> Operation:
    """The same op, with further operands and results. It takes the subgraphs."""
    return type(op).create(
        operands=[*op.operands, *operands],
        result_types=[*op.result_types, *[ll.UNKNOWN] * results],
        properties=op.properties,
        attributes={key: x for key, x in op.attributes.items() if key != NAMES},
        regions=[op.detach_region(region) for region in op.regions],
        location=op.location,
    )


def _hoist_condition(loop: Operation, handles: dict[SSAValue, Variable]) -> None:
    """A condition that writes runs before the loop and at the end of its body, for a flag."""
    condition, body = (region.block for region in loop.regions)
    limits.NODES.check(3 * sum(1 for _ in loop.walk()), "the model")  # nesting multiplies them

    def flag(values: Sequence[SSAValue], before: Operation) -> SSAValue:
        copies: dict[SSAValue, SSAValue] = dict(zip(condition.args, values))
        *ops, last = [op.clone(copies) for op in condition.ops]
        handles.update({new: handles[x] for x, new in copies.items() if x in handles})
        Rewriter.insert_op(ops, InsertPoint.before(before))
        result = last.operands[0]
        last.drop_all_references()
        return result

    first, last = flag(loop.operands, loop), _last(body)
    last.operands = [*last.operands, flag(last.operands, last)]
    body.insert_arg(ll.UNKNOWN, len(body.args))
    test = Block(arg_types=body.arg_types)
    test.add_op(ll.YieldOp.create(operands=test.args[-1:]))
    loop.regions[0].erase_block(condition, safe_erase=False)
    loop.regions[0].add_block(test)
    new = _extended(loop, [first], 1)
    Rewriter.replace_op(loop, new, new.results[:-1])
