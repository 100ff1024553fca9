"""Branches between blocks, and assertions."""

from collections.abc import Sequence
from typing import Any

from xdsl.dialects import cf
from xdsl.interpreter import Interpreter, Successor
from xdsl.ir import Block, Operation, SSAValue

from lowerline.interp.registry import implements
from lowerline.support.errors import RunError


def _jump(
    interpreter: Interpreter, op: Operation, target: Block, operands: Sequence[SSAValue]
) -> Successor:
    """xDSL opens a scope for each block that it enters, so a loop would take quadratic time.

    The values of this block move to the scope of the entry block instead.
    """
    successor, block = Successor(target, interpreter.get_values(operands)), op.parent
    if block is not None and block.prev_block is not None:
        defined = [*block.args, *(x for each in block.ops for x in each.results)]
        values = interpreter.get_values(defined)
        interpreter.pop_scope()
        interpreter.set_values(zip(defined, values))
    return successor


@implements("cf.br")
def _branch(interpreter: Interpreter, op: cf.BranchOp, args: Sequence[Any]) -> Successor:
    return _jump(interpreter, op, op.successor, op.operands)


@implements("cf.cond_br")
def _conditional(
    interpreter: Interpreter, op: cf.ConditionalBranchOp, args: Sequence[Any]
) -> Successor:
    if args[0]:
        return _jump(interpreter, op, op.then_block, op.then_arguments)
    return _jump(interpreter, op, op.else_block, op.else_arguments)


@implements("cf.switch")
def _switch(interpreter: Interpreter, op: cf.SwitchOp, args: Sequence[Any]) -> Successor:
    cases = op.case_values.get_values() if op.case_values else ()
    for case, block, operands in zip(cases, op.case_blocks, op.case_operand):
        if bool(case) == args[0] if args[0].dtype == bool else case == int(args[0]):
            return _jump(interpreter, op, block, operands)
    return _jump(interpreter, op, op.default_block, op.default_operands)


@implements("cf.assert")
def _assert(interpreter: Interpreter, op: cf.AssertOp, args: Sequence[Any]) -> Sequence[Any]:
    if not args[0]:
        raise RunError(op.msg.data)
    return ()
