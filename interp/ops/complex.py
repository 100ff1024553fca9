"""The complex dialect, on numpy's complex scalars."""

from collections.abc import Callable
from typing import Any

import numpy as np
from xdsl.ir import Operation

from lowerline.interp.registry import Run, prepares
from lowerline.support.attributes import from_attribute
from lowerline.support.types import dtype_of

_SAME_NAME = "abs add angle conj cos exp expm1 log log1p sign sin sqrt tan tanh"
_FUNCTIONS: dict[str, Callable[..., Any]] = {
    **{name: getattr(np, name) for name in _SAME_NAME.split()},
    **dict(create=complex, re=np.real, im=np.imag, eq=np.equal, neq=np.not_equal),
    **dict(sub=np.subtract, mul=np.multiply, div=np.divide, neg=np.negative),
    **dict.fromkeys(("pow", "powi"), np.power),
    "atan2": lambda y, x: -1j * np.log((x + 1j * y) / np.sqrt(x * x + y * y)),
    "rsqrt": lambda x: 1 / np.sqrt(x),
}


@prepares(*(f"complex.{name}" for name in _FUNCTIONS))
def _arithmetic(op: Operation) -> Run:
    function, dtype = _FUNCTIONS[op.name.partition(".")[2]], dtype_of(op.result_types[0])
    return lambda _, args: (dtype.type(function(*args)),)


@prepares("complex.constant")
def _constant(op: Operation) -> Run:
    value = complex(*from_attribute(op.properties["value"]))
    return lambda _, args: (dtype_of(op.result_types[0]).type(value),)


@prepares("complex.bitcast")
def _bitcast(op: Operation) -> Run:
    return lambda _, args: (args[0].view(dtype_of(op.result_types[0])),)
