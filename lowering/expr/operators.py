"""The operators and math functions that scalars and tensors share."""

from typing import Any, Self

import numpy as np

from lowerline.lowering.expr import scalars


def _unary(name: str) -> Any:
    return lambda self: scalars.apply(name, self)


def _binary(name: str) -> Any:
    return lambda self, other: scalars.apply(name, self, other)


def _reflected(name: str) -> Any:
    return lambda self, other: scalars.apply(name, other, self)


class Arithmetic:
    """Operands must have one element type; Python numbers take on the other operand's.

    On integers `/` truncates, `//` and `%` floor, and all three give 0 for a divisor of 0.
    """

    __slots__ = ()
    __array_ufunc__ = None  # numpy scalars on the left defer to us
    dtype: np.dtype

    __add__, __radd__ = _binary("add"), _reflected("add")
    __sub__, __rsub__ = _binary("sub"), _reflected("sub")
    __mul__, __rmul__ = _binary("mul"), _reflected("mul")
    __truediv__, __rtruediv__ = _binary("div"), _reflected("div")
    __floordiv__, __rfloordiv__ = _binary("floordiv"), _reflected("floordiv")
    __mod__, __rmod__ = _binary("mod"), _reflected("mod")
    __pow__, __rpow__ = _binary("pow"), _reflected("pow")
    __and__, __rand__ = _binary("and"), _reflected("and")
    __or__, __ror__ = _binary("or"), _reflected("or")
    __xor__, __rxor__ = _binary("xor"), _reflected("xor")
    __lshift__, __rlshift__ = _binary("shl"), _reflected("shl")
    __rshift__, __rrshift__ = _binary("shr"), _reflected("shr")
    __lt__, __gt__ = _binary("lt"), _reflected("lt")
    __le__, __ge__ = _binary("le"), _reflected("le")
    __eq__: Any = _binary("eq")
    __ne__: Any = _binary("ne")
    __hash__ = object.__hash__
    __neg__, __abs__, __invert__ = _unary("neg"), _unary("abs"), _unary("not")

    exp, expm1, log, log1p = map(_unary, ("exp", "expm1", "log", "log1p"))
    sqrt, erf, isnan = map(_unary, ("sqrt", "erf", "isnan"))
    sin, cos, tan, asin, acos, atan = map(_unary, ("sin", "cos", "tan", "asin", "acos", "atan"))
    sinh, cosh, tanh = map(_unary, ("sinh", "cosh", "tanh"))
    asinh, acosh, atanh = map(_unary, ("asinh", "acosh", "atanh"))
    floor, ceil, trunc = map(_unary, ("floor", "ceil", "trunc"))
    round = _unary("round")
    """To the nearest integer, ties to even."""
    fmod = _binary("fmod")
    """The remainder with the dividend's sign."""
    atan2, copysign = _binary("atan2"), _binary("copysign")

    def cast(self, dtype: np.dtype, *, saturate: bool = False) -> Self:
        """Convert as C does. With `saturate`, a narrow float stops at its largest value."""
        return scalars.elementwise(lambda x: scalars.convert(x, np.dtype(dtype), saturate), self)

    def bitcast(self, dtype: np.dtype) -> Self:
        """The same bits as another type of the same size."""
        return scalars.elementwise(lambda x: scalars.bitcast(x, np.dtype(dtype)), self)
