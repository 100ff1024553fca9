"""torch-mlir's scans, scatters and sorts, with any body."""

from collections.abc import Sequence
from functools import cmp_to_key
from typing import Any

import numpy as np
from xdsl.interpreter import Interpreter

from lowerline.interp import buffers
from lowerline.interp.ops.func import forward
from lowerline.interp.registry import implements, prepares

prepares("tm_tensor.yield")(forward)


@implements("tm_tensor.scan")
def _scan(interpreter: Interpreter, op: Any, args: Sequence[Any]) -> Sequence[Any]:
    axis, output, last = op.dimension.value.data, args[1].copy(), args[2].copy()
    source, totals = (np.moveaxis(x, axis, -1) for x in (args[0], output))
    lag = 0 if op.inclusive.value.data else 1
    for *row, k in np.ndindex(source.shape):
        if k:
            given = totals[*row, k - 1], source[*row, k - lag]
            (last[*row],) = (totals[*row, k],) = interpreter.run_ssacfg_region(op.body, given)
        else:
            totals[*row, 0] = last[*row] if lag else source[*row, 0]
    return output, last


@implements("tm_tensor.scatter")
def _scatter(interpreter: Interpreter, op: Any, args: Sequence[Any]) -> Sequence[Any]:
    updates, indices, target = *args[:2], args[2].copy()
    for n, *inside in np.ndindex(updates.shape):
        place = [*[0] * (target.ndim - len(inside)), *inside]
        for axis, index in zip(op.dimension_map.get_values(), indices[n]):
            place[axis] += int(index)
        given = updates[n, *inside], buffers.read(target, place)
        buffers.write(target, place, *interpreter.run_ssacfg_region(op.body, given))
    return (target,)


@implements("tm_tensor.sort")
def _sort(interpreter: Interpreter, op: Any, args: Sequence[Any]) -> Sequence[Any]:
    def compare(a: Sequence[Any], b: Sequence[Any]) -> int:
        """Python asks only whether `a` must come before `b`."""
        pairs = tuple(x for pair in zip(b, a) for x in pair)
        return 0 if interpreter.run_ssacfg_region(op.body, pairs)[0] else -1

    results = [x.copy() for x in args]
    views = [np.moveaxis(x, op.dimension.value.data, -1) for x in results]
    for row in np.ndindex(views[0].shape[:-1]):
        ordered = sorted(zip(*(x[row] for x in views)), key=cmp_to_key(compare))
        for x, elements in zip(views, zip(*ordered)):
            x[row] = elements
    return results
