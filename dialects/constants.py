"""Reading and making the constants of the source dialects, for passes that rewrite a graph."""

import numpy as np
from xdsl.dialects import arith
from xdsl.dialects.builtin import DenseIntOrFPElementsAttr
from xdsl.ir import SSAValue

from lowerline.dialects import ll
from lowerline.dialects.signature import DEFAULT_OF
from lowerline.support.arrays import ArrayData, to_array
from lowerline.support.types import element_type, tensor_type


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


def make(array: np.ndarray | np.generic) -> ll.ConstantOp:
    """An op that is in no block yet, with the array's type and shape. The array is not copied."""
    array = np.asarray(array)
    type = tensor_type(element_type(array.dtype), array.shape)
    return ll.ConstantOp.create(result_types=[type], properties={"value": ArrayData(array)})
