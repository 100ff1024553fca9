"""The index dialect, by the ops of arith that mean the same."""

from typing import Any

import numpy as np

from lowerline.dialects.upstream.index import BINARY
from lowerline.interp.ops.arith import scalar_function
from lowerline.interp.registry import Run, prepares
from lowerline.support.attributes import from_attribute
from lowerline.support.types import dtype_of

_SAME = BINARY | {"casts": "index_cast", "castu": "index_castui"}


@prepares("index.cmp", *(f"index.{name}" for name in _SAME))
def _arithmetic(op: Any) -> Run:
    name = _SAME.get(op.name.removeprefix("index.")) or f"cmpi {op.pred.data.value}"
    source, target = dtype_of(op.operand_types[0]), dtype_of(op.result_types[0])
    function = scalar_function(f"arith.{name}", source, [target])
    return lambda _, args: (function(*args)[0][()],)


@prepares("index.constant", "index.bool.constant", "index.sizeof")
def _constant(op: Any) -> Run:
    number = 64 if op.name == "index.sizeof" else from_attribute(op.value)
    return lambda _, args: (np.array(number, dtype_of(op.result.type))[()],)
