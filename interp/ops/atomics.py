"""Atomic updates of memrefs, whose kinds are also the reductions of `affine.parallel`."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from xdsl.interpreter import Interpreter
from xdsl.ir import Attribute

from lowerline.interp import buffers
from lowerline.interp.ops.arith import scalar_function
from lowerline.interp.ops.func import forward
from lowerline.interp.registry import implements, prepares
from lowerline.support import dtypes
from lowerline.support.types import dtype_of
from lowerline.support.xdsl_fixes.arith import ATOMIC_KINDS, combiner_name

prepares("memref.atomic_yield")(forward)


def combiner(kind: Any, type: Attribute) -> Callable[[Any, Any], Any]:
    if (name := combiner_name(kind.value.data)) == "assign":
        return lambda total, term: term
    dtype = dtype_of(type)
    function = scalar_function(f"arith.{name}", dtype, [dtype])
    return lambda total, term: function(total, term)[0][()]


def neutral(kind: Any, type: Attribute) -> Any:
    dtype = dtype_of(type)
    low, high = (0, 0) if dtypes.is_float(dtype) else dtypes.integer_range(dtype)
    numbers = dict(mulf=1, muli=1, andi=-1, minu=-1, maxs=low, mins=high)
    numbers |= dict(maximumf=-np.inf, minimumf=np.inf, maxnumf=np.nan, minnumf=np.nan)
    return np.array(numbers.get(ATOMIC_KINDS[kind.value.data], 0)).astype(dtype)[()]


@implements("memref.atomic_rmw")
def _update(interpreter: Interpreter, op: Any, args: Sequence[Any]) -> Sequence[Any]:
    term, array, *indices = args
    old = buffers.read(array, indices)
    buffers.write(array, indices, combiner(op.kind, op.result.type)(old, term))
    return (old,)


@implements("memref.generic_atomic_rmw")
def _generic_update(interpreter: Interpreter, op: Any, args: Sequence[Any]) -> Sequence[Any]:
    old = buffers.read(args[0], args[1:])
    buffers.write(args[0], args[1:], *interpreter.run_ssacfg_region(op.regions[0], (old,)))
    return (old,)
