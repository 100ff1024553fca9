"""Plain execution as a reference for the other ways to run a function, where it is quick enough."""

import math
from collections.abc import Callable, Sequence

import numpy as np
from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.linalg.abstract_ops import LinalgStructuredOperation
from xdsl.interpreter import Interpreter, PythonValues
from xdsl.ir import Operation

from lowerline.dialects.affine import loop_sizes
from lowerline.interp import buffers
from lowerline.interp.plain import register_implementations
from lowerline.interp.registry import state_of
from lowerline.support.objects import Objects


class OutOfSteps(BaseException):
    """It is no `Exception`, since xDSL would print the whole module for one."""


class _StepLimit(Interpreter.Listener):
    def __init__(self, steps: int) -> None:
        self.left = steps

    def will_interpret_op(self, op: Operation, args: PythonValues) -> None:
        self.left -= 1
        if self.left < (_least_steps(op, args) if op.regions else 0):
            raise OutOfSteps


def _least_steps(op: Operation, args: PythonValues) -> int:
    """Those of an op's loops, so that a large model is given up before it has taken any time."""
    if isinstance(op, LinalgStructuredOperation) and op.name != "linalg.fill":
        return math.prod(loop_sizes(op, [*map(np.shape, args)])) * len(op.body.block.ops)
    return 0


def op_by_op(
    function: func.FuncOp, max_steps: int
) -> Callable[[Sequence[np.ndarray], Objects], list[np.ndarray]]:
    """What `execute.interpreter` accelerates. It writes to none of its inputs."""
    module = function.parent_op()
    assert isinstance(module, ModuleOp)

    def run(inputs: Sequence[np.ndarray], objects: Objects) -> list[np.ndarray]:
        interpreter = Interpreter(module, listeners=(_StepLimit(max_steps),))
        register_implementations(interpreter)
        state_of(interpreter).objects = objects
        pairs = zip(inputs, function.body.blocks[0].arg_types)
        values = (buffers.as_value(x.view(buffers.element_dtype(y)).copy(), y) for x, y in pairs)
        return [*map(np.array, interpreter.run_ssacfg_region(function.body, tuple(values)))]

    return run
