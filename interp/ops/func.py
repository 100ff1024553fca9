"""Calls and returns."""

from collections.abc import Sequence
from typing import Any

from xdsl.dialects import func
from xdsl.interpreter import Interpreter
from xdsl.ir import Operation

from lowerline.interp.registry import Run, implements, prepares


@implements("func.constant")
def _constant(interpreter: Interpreter, op: Any, args: Sequence[Any]) -> Sequence[Any]:
    return (interpreter.get_op_for_symbol(op.value),)


@implements("func.call_indirect")
def _call_indirect(interpreter: Interpreter, op: Operation, args: Sequence[Any]) -> Sequence[Any]:
    callee, name = args[0], args[0].sym_name.data
    if not callee.body.blocks:
        return interpreter.call_external(name, callee, tuple(args[1:]))
    return interpreter.run_ssacfg_region(callee.body, tuple(args[1:]), name)


@implements("func.call")
def _call(interpreter: Interpreter, op: func.CallOp, args: Sequence[Any]) -> Sequence[Any]:
    return _call_indirect(interpreter, op, (interpreter.get_op_for_symbol(op.callee), *args))


@prepares("func.return")
def forward(op: Operation) -> Run:
    """An op that only passes its operands on."""
    return lambda _, args: args
