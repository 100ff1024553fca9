"""The pass behind `--profile` on native code."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects import scf
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation
from xdsl.passes import ModulePass
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern

from lowerline.dialects import ll, signature
from lowerline.dialects.instrumentation import ClockOp
from lowerline.lowering.cpu.inserter import Inserter, require_vector_stage
from lowerline.lowering.rewriting.patterns import apply_patterns
from lowerline.support.types import INDEX, memref_type

_MOST_IN_LOOPS = 1 << 20


def launches_of(function: FuncOp) -> list[ll.LaunchOp]:
    """In the order of their numbers."""
    return [op for op in function.walk() if isinstance(op, ll.LaunchOp)]


class _TimeLaunch(RewritePattern):
    def __init__(self, function: FuncOp) -> None:
        self._numbers = {op: k for k, op in enumerate(launches_of(function))}
        has_loops = any(isinstance(op, scf.ForOp | scf.WhileOp) for op in function.walk())
        self._capacity = len(self._numbers) + _MOST_IN_LOOPS * has_loops
        self._code = code = Inserter(function)
        self._log = code.allocate(self._capacity + 1, 3).memref  # any more go to the last row
        self._count = code.allocate().memref
        code.store(0, self._count)

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: ll.LaunchOp, rewriter: PatternRewriter) -> None:
        assert op.next_op is not None
        code = self._code
        code.anchor = op
        (start,) = code.create(ClockOp, [], INDEX)
        code.anchor = op.next_op
        (end,) = code.create(ClockOp, [], INDEX)
        row = code.load(self._count)
        for column, x in enumerate((self._numbers[op], start, end)):
            code.store(x, self._log, row, column)
        code.store(code.binary("minui", code.add(row, 1), self._capacity), self._count)

    def give_log(self, terminator: Operation) -> None:
        code = self._code
        code.anchor = terminator
        filled = [self._log, 0, code.load(self._count)]
        (rows,) = code.create(ll.ViewOp, filled, memref_type(INDEX, [None, 3]))
        terminator.operands = [*terminator.operands, rows]


@dataclass(frozen=True)
class InsertTimers(ModulePass):
    """Read the clock around each launch, and give what it says as a further output, "timers".

        ll.launch @kernel(%x)   ->   %start = ll.clock
                                     ll.launch @kernel(%x)
                                     %end = ll.clock

    Each launch that runs adds a row: its number in the function, its start and its end.
    """

    name = "insert-timers"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        require_vector_stage(op, self.name)
        for function in signature.public_functions(op):
            outputs, pattern = signature.outputs_of(function), _TimeLaunch(function)
            apply_patterns(function, pattern)
            *_, terminator = function.body.block.ops
            pattern.give_log(terminator)
            function.update_function_type()
            timers = signature.port_of("timers", terminator.operand_types[-1])
            signature.set_ports(function, signature.OUTPUTS, [*outputs, timers])
