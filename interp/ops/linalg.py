"""Structured ops. Each runs its body at every point of its loops, in order."""

from collections.abc import Sequence
from importlib import import_module
from typing import Any

import numpy as np
from xdsl.dialects.linalg.abstract_ops import LinalgStructuredOperation
from xdsl.interpreter import Interpreter
from xdsl.ir import Operation

from lowerline.dialects.affine import loop_sizes
from lowerline.interp import buffers
from lowerline.interp.ops.func import forward
from lowerline.interp.registry import Run, prepares, state_of
from lowerline.support.types import dtype_of

prepares("linalg.yield")(forward)


@prepares("linalg.index")
def index(op: Any) -> Run:
    loop = op.dim.value.data
    return lambda interpreter, args: (state_of(interpreter).loop_indices[loop],)


@prepares("linalg.fill")
def _fill(op: Operation) -> Run:
    dtype = dtype_of(op.operand_types[1])
    if dtype == dtype_of(op.operand_types[0]):
        return lambda _, args: buffers.filled(op, args[1], args[0])
    return structured(import_module("lowerline.dialects.upstream.linalg").generalized(op))


@prepares("linalg.generic")
def structured(op: LinalgStructuredOperation) -> Run:
    maps, body, first = [x.data for x in op.get_indexing_maps()], op.body, len(op.inputs)
    is_read = [x.first_use is not None for x in body.block.args]

    def run(interpreter: Interpreter, args: Sequence[Any]) -> Sequence[Any]:
        outputs = [x.copy() for x in args[first:]] if op.results else args[first:]
        operands, state = [*map(np.asarray, args[:first]), *outputs], state_of(interpreter)
        ranges, outer = map(range, loop_sizes(op, [x.shape for x in operands])), state.loop_indices
        for state.loop_indices in buffers.iterations([*ranges]):
            point = [*map(int, state.loop_indices)]
            places = [each.eval(point, ()) for each in maps]
            given = zip(operands, places, is_read)
            elements = tuple([buffers.read(x, at) if read else None for x, at, read in given])
            results = interpreter.run_ssacfg_region(body, elements)
            for output, at, result in zip(outputs, places[first:], results):
                buffers.write(output, at, result)
        state.loop_indices = outer
        return outputs if op.results else ()

    return run
