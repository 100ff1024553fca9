"""Replays consecutive ops of a hot block as one tape, which spares small tensors most overhead.

A *static* value follows from constants, sizes and shapes, so it is the same in each replay.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from xdsl.dialects import linalg
from xdsl.dialects.builtin import ShapedType
from xdsl.ir import Operation, SSAValue

from lowerline.interp import plans
from lowerline.interp.analysis import captured, is_constant
from lowerline.interp.generic import GenericKernel
from lowerline.interp.machine import Machine
from lowerline.interp.plans import PlannedOp
from lowerline.interp.registry import ACCELERATIONS
from lowerline.interp.replay import LAYOUT, MAX_TAPES, Replayable, is_size
from lowerline.interp.tape import getter
from lowerline.support.errors import RunError

_STATIC_OPERANDS = {
    **dict.fromkeys(("tensor.empty", "tensor.from_elements", "ll.check"), slice(None)),
    **dict.fromkeys(("tensor.dim", "tensor.reshape"), slice(1, None)),
    "linalg.fill": slice(1),
}
"""The ops that can be traced if these of their operands are static."""
_Ops = list[tuple[Operation, PlannedOp]]


def segmented(m: Machine, ops: _Ops) -> Iterator[PlannedOp]:
    """The steps of a block, with one for each run of traceable ops that has several generics."""
    run: _Ops = []
    known: dict[SSAValue, bool] = {}
    """For each value that the run defines, whether it is static."""

    def is_static(x: SSAValue) -> bool:
        return is_constant(x) or (known[x] if x in known else is_size(x))

    for op, step in ops:
        if isinstance(op, linalg.ops.GenericOp):
            is_traceable = GenericKernel(op).can_trace(m)
        elif op.name in _STATIC_OPERANDS:
            is_traceable = all(map(is_static, op.operands[_STATIC_OPERANDS[op.name]]))
            is_traceable &= op.name != "linalg.fill" or bool(op.results)
        else:
            is_scalar = not any(isinstance(x, ShapedType) for x in op.operand_types)
            is_traceable = is_scalar and op.name.startswith("arith.") and op.name in ACCELERATIONS
        if is_traceable:
            run.append((op, step))
            stays = op.name == "tensor.dim" or all(map(is_static, op.operands))
            known |= dict.fromkeys(op.results, stays and op.name != "linalg.generic")
            continue
        if sum(each.name == "linalg.generic" for each, _ in run) > 1:
            yield _Segment(run), getter([]), [], []
        else:
            yield from (planned for _, planned in run)
        yield step
        run, known = [], {}


class _Segment(Replayable):
    """It runs op by op until it has often had inputs of one layout."""

    def __init__(self, run: _Ops) -> None:
        self.ops, self.steps = [op for op, _ in run], [step for _, step in run]
        inside, defined = {*self.ops}, {id(x): x for op in self.ops for x in op.results}
        used = (x for op in self.ops for x in (*op.operands, *captured(op)))
        super().__init__(x for x in used if id(x) not in defined)
        block = self.ops[0].parent
        assert block is not None
        self.results = [
            key
            for key, x in defined.items()
            if any(block.find_ancestor_op_in_block(use.operation) not in inside for use in x.uses)
        ]
        self.dying = [key for *_, dying in self.steps for key in dying if key not in defined]
        self.stale = dict.fromkeys(self.results, False)
        self.misses: Counter[Any] = Counter()

    def __call__(self, m: Machine, args: Sequence[Any]) -> Sequence[Any]:
        if m.check_stop:  # a tape cannot be stopped
            return m.run_steps(self.steps)
        values = m.values
        inputs = self.inputs(values)
        key = (*map(LAYOUT, inputs), *map(int, self.sizes(values)))
        known = self.tapes.get(key)
        if known is None and not self._has_become_hot(key):
            return m.run_steps(self.steps)
        try:
            results, is_fresh = (known[0](inputs), known[1]) if known else self.trace(m, key)
        except RunError:  # a tape has no effects, and does not know which op has failed
            return m.run_steps(self.steps)
        values.update(zip(self.results, results if is_fresh else map(m.unaliased, results)))
        m.fresh.update(self.stale)  # results may be views of one another
        for value in self.dying:
            del values[value]
        return ()

    def _has_become_hot(self, key: Any) -> bool:
        if key not in self.misses and len(self.misses) >= MAX_TAPES:
            self.misses = Counter()
        self.misses[key] += 1
        return self.misses[key] == plans.HOT

    def evaluate(self, m: Machine) -> Sequence[Any]:
        outside = {*self.dying}
        for op, (*_, dying) in zip(self.ops, self.steps):
            if isinstance(op, linalg.ops.GenericOp):
                m.set_values(zip(op.results, GenericKernel(op).evaluate(m)))
            else:
                m.step(op)
            for value in {*dying} - outside:
                del m.values[value]
        return [m.values[value] for value in self.results]
