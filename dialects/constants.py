"""Reading and making the constants of the source dialects, for passes that rewrite a graph."""

import numpy as np
from xdsl.dialects import arith
from xdsl.dialects.builtin import DenseIntOrFPElementsAttr
from xdsl.ir import SSAValue

from lowerline.dialects import ll
from lowerline.dialects.signature import DEFAULT_OF
from lowerline.support.arrays import ArrayData, to_array


def value_of(value: SSAValue) -> np.ndarray | None:
    """A read-only view of a constant's elements. None for any other value, and for the default of
    an input, which a feed may replace."""
    op = value.owner
    if not isinstance(op, ll.ConstantOp | arith.ConstantOp) or DEFAULT_OF in op.attributes:
        return None
    if not isinstance(op.value, ArrayData | DenseIntOrFPElementsAttr):
        return None
    view = to_array(op.value).view()
    view.flags.writeable = False  # every variant of a model shares the array
    return view


make = ll.ConstantOp.of
