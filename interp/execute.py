"""The ways into the interpreter: run a function, or fold one value."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue

import lowerline.interp.accelerations  # noqa: F401  (it registers them)
from lowerline.interp.analysis import captured
from lowerline.interp.buffers import read_only_memref
from lowerline.interp.machine import Machine
from lowerline.interp.plans import Plans, Watch
from lowerline.support.objects import Objects
from lowerline.support.types import dtype_of


def _untrusted(array: np.ndarray, argument: SSAValue) -> np.ndarray:
    """IR from outside may take narrow numbers as integers, as that of format version 1 does."""
    return read_only_memref(array.view(dtype_of(argument.type)), argument)


def interpreter(
    function: func.FuncOp, watch: Watch | None = None, checks: bool = False
) -> Callable[[Sequence[np.ndarray], Objects], Sequence[Any]]:
    """A callable for a function of the linalg or loops stage. Its results may alias anything."""
    module = function.parent_op()
    assert isinstance(module, ModuleOp)
    plans, body = Plans(module, watch, checks), function.body

    def run(inputs: Sequence[np.ndarray], objects: Objects) -> Sequence[Any]:
        with np.errstate(all="ignore"):
            arguments = tuple(map(_untrusted, inputs, function.args) if checks else inputs)
            return Machine(plans, objects).run_ssacfg_region(body, arguments)

    return run


def evaluate(value: SSAValue) -> np.ndarray:
    """Compute a tensor that depends on constants alone."""
    machine = Machine(Plans(ModuleOp([])), Objects())

    def run(op: Any) -> None:
        for operand in (*op.operands, *captured(op)):
            if id(operand) not in machine.values:
                run(operand.owner)
        machine.step(op)

    with np.errstate(all="ignore"):
        run(value.owner)
    return machine.values[id(value)]
