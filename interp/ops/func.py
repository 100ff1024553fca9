"""Calls and returns."""

from collections.abc import Sequence
from typing import Any

from xdsl.dialects import func
from xdsl.interpreter import Interpreter
from xdsl.ir import Operation

from lowerline.interp.registry import Run, implements, prepares


@implements("func.call")
def _call(interpreter: Interpreter, op: func.CallOp, args: Sequence[Any]) -> Sequence[Any]:
    callee, name = interpreter.get_op_for_symbol(op.callee), op.callee.string_value()
    if not callee.regions[0].blocks:
        return interpreter.call_external(name, callee, tuple(args))
    return interpreter.run_ssacfg_region(callee.regions[0], tuple(args), name)


@prepares("func.return")
def forward(op: Operation) -> Run:
    """An op that only passes its operands on."""
    return lambda _, args: args
