"""Gives a function in a source dialect variables, as `signature.VARIABLES` describes them."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from xdsl.dialects.builtin import ArrayAttr, FunctionType
from xdsl.dialects.func import FuncOp
from xdsl.ir import SSAValue

from lowerline.dialects import ll, signature
from lowerline.dialects.source import SourceOp
from lowerline.support.arrays import ArrayData
from lowerline.support.dtypes import I64
from lowerline.support.ports import Port, positions
from lowerline.support.xdsl_fixes import hint

RUNS = "@runs"
"""The variable that counts the runs so far: the position of seeded random ops."""

TFLITE_STATES = {
    **dict.fromkeys(["RNN", "UNIDIRECTIONAL_SEQUENCE_RNN", "SVDF"], (4,)),
    **dict.fromkeys(["LSTM", "UNIDIRECTIONAL_SEQUENCE_LSTM"], (18, 19)),
    "BIDIRECTIONAL_SEQUENCE_RNN": (4, 8),
    "BIDIRECTIONAL_SEQUENCE_LSTM": (35, 36, 37, 38),
}
"""The inputs that each op overwrites in LiteRT. In the IR, it gives them as further results."""

Declaration = tuple[Port, np.ndarray, SSAValue, SSAValue]
"""A variable's port, its first contents, the argument that it is and the value that it ends as."""


def new_argument(function: FuncOp, port: Port) -> SSAValue:
    """For `declare`, which must follow."""
    block = function.body.block
    hint(argument := block.insert_arg(signature.port_type(port), len(block.args)), port.name)
    return argument


def declare(function: FuncOp, variables: Sequence[Declaration]) -> None:
    """Their arguments are the last, in this order. A name that is taken gets a number."""
    if not variables:
        return
    block, count = function.body.block, len(function.args) - len(variables)
    inputs, outputs = signature.inputs_of(function)[:count], signature.outputs_of(function)
    taken, first = {*positions(inputs), *positions(outputs)}, signature.variables_of(function)
    for port, contents, _, _ in variables:
        while port.name in taken or f"{port.name}:0" in taken:
            port = replace(port, name=f"{port.name}#{len(inputs)}")
        taken.add(port.name)
        inputs.append(port)
        outputs.append(port)
        first.append(contents)
    last = list(block.ops)[-1]
    last.operands = [*last.operands, *(value for *_, value in variables)]
    function.function_type = FunctionType.from_lists(block.arg_types, last.operand_types)
    signature.set_ports(function, signature.INPUTS, inputs)
    signature.set_ports(function, signature.OUTPUTS, outputs)
    function.attributes[signature.VARIABLES] = ArrayAttr([*map(ArrayData, first)])


def run_counter(function: FuncOp, add: type[SourceOp]) -> Declaration:
    """`RUNS`, with its new argument. `add` is the op for a sum."""
    argument = new_argument(function, port := Port(RUNS, I64, []))
    one, block = ll.ConstantOp.of(np.array(1, I64)), function.body.block
    total = add.create(operands=[argument, one.result], result_types=[ll.UNKNOWN])
    assert block.last_op is not None
    block.insert_ops_before([one, total], block.last_op)
    return port, np.array(0, I64), argument, total.results[0]
