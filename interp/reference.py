"""Plain execution as a reference for the other ways to run a function, where it is quick enough."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.linalg.abstract_ops import LinalgStructuredOperation
from xdsl.interpreter import Interpreter, PythonValues
from xdsl.ir import Attribute, Operation

from lowerline.dialects.affine import loop_sizes
from lowerline.interp import buffers
from lowerline.interp.plain import register_implementations
from lowerline.interp.registry import state_of
from lowerline.support.objects import Objects
from lowerline.support.types import dtype_of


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
    """What `execute.interpreter` accelerates. It may write to its inputs."""
    module = function.parent_op()
    assert isinstance(module, ModuleOp)

    def run(inputs: Sequence[np.ndarray], objects: Objects) -> list[np.ndarray]:
        interpreter = Interpreter(module, listeners=(_StepLimit(max_steps),))
        register_implementations(interpreter)
        state_of(interpreter).objects = objects
        values = tuple(map(_unflattened, inputs, (x.type for x in function.args)))
        return [*map(_flattened, interpreter.run_ssacfg_region(function.body, values))]

    return run


def _unflattened(array: np.ndarray, type: Attribute) -> Any:
    """Backends take arrays only, with signless integers and the parts of complex numbers."""
    value = array.view(dtype_of(type))
    return buffers.as_value(value[..., 0] if value.dtype.kind == "c" else value, type)


def _flattened(value: Any) -> np.ndarray:
    array = np.array(value, order="C")
    return array[..., None].view(f"f{array.itemsize // 2}") if array.dtype.kind == "c" else array
