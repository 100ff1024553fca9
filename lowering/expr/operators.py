"""The operators and math functions that scalars and tensors share."""

from collections.abc import Callable
from typing import Any, ClassVar, Self

import numpy as np

from lowerline.lowering.expr.opcodes import Op


def _unary(op: Op) -> Any:
    return lambda self: Arithmetic.apply(op, self)


def _binary(op: Op) -> Any:
    return lambda self, other: Arithmetic.apply(op, self, other)


def _reflected(op: Op) -> Any:
    return lambda self, other: Arithmetic.apply(op, other, self)


class Arithmetic:
    """Operands must have one element type; Python numbers take on the other operand's.

    On integers `/` truncates, `//` and `%` floor, and all three give 0 for a divisor of 0.
    """

    __slots__ = ()
    __array_ufunc__ = None  # numpy scalars on the left defer to us
    dtype: np.dtype

    # `scalars` sets these, since it needs the classes that inherit them.
    apply: ClassVar[Callable[..., Any]]
    convert: ClassVar[Callable[[Any, np.dtype, bool], Any]]
    reinterpret: ClassVar[Callable[[Any, np.dtype], Any]]

    __add__, __radd__ = _binary(Op.ADD), _reflected(Op.ADD)
    __sub__, __rsub__ = _binary(Op.SUB), _reflected(Op.SUB)
    __mul__, __rmul__ = _binary(Op.MUL), _reflected(Op.MUL)
    __truediv__, __rtruediv__ = _binary(Op.DIV), _reflected(Op.DIV)
    __floordiv__, __rfloordiv__ = _binary(Op.FLOORDIV), _reflected(Op.FLOORDIV)
    __mod__, __rmod__ = _binary(Op.MOD), _reflected(Op.MOD)
    __pow__, __rpow__ = _binary(Op.POW), _reflected(Op.POW)
    __and__, __rand__ = _binary(Op.AND), _reflected(Op.AND)
    __or__, __ror__ = _binary(Op.OR), _reflected(Op.OR)
    __xor__, __rxor__ = _binary(Op.XOR), _reflected(Op.XOR)
    __lshift__, __rlshift__ = _binary(Op.SHL), _reflected(Op.SHL)
    __rshift__, __rrshift__ = _binary(Op.SHR), _reflected(Op.SHR)
    __lt__, __gt__ = _binary(Op.LT), _reflected(Op.LT)
    __le__, __ge__ = _binary(Op.LE), _reflected(Op.LE)
    __eq__: Any = _binary(Op.EQ)
    __ne__: Any = _binary(Op.NE)
    __hash__ = object.__hash__
    __neg__, __abs__, __invert__ = _unary(Op.NEG), _unary(Op.ABS), _unary(Op.NOT)

    exp, expm1, log, log1p = map(_unary, (Op.EXP, Op.EXPM1, Op.LOG, Op.LOG1P))
    sqrt, erf, isnan = map(_unary, (Op.SQRT, Op.ERF, Op.ISNAN))
    sin, cos, tan, asin, acos, atan = map(
        _unary, (Op.SIN, Op.COS, Op.TAN, Op.ASIN, Op.ACOS, Op.ATAN)
    )
    sinh, cosh, tanh = map(_unary, (Op.SINH, Op.COSH, Op.TANH))
    asinh, acosh, atanh = map(_unary, (Op.ASINH, Op.ACOSH, Op.ATANH))
    floor, ceil, trunc = map(_unary, (Op.FLOOR, Op.CEIL, Op.TRUNC))
    round = _unary(Op.ROUND)
    """To the nearest integer, ties to even."""
    fmod = _binary(Op.FMOD)
    """The remainder with the dividend's sign."""
    atan2, copysign = _binary(Op.ATAN2), _binary(Op.COPYSIGN)

    def cast(self, dtype: np.dtype, *, saturate: bool = False) -> Self:
        """Convert as C does. With `saturate`, a narrow float stops at its largest value."""
        return Arithmetic.convert(self, np.dtype(dtype), saturate)

    def bitcast(self, dtype: np.dtype) -> Self:
        """The same bits as another type of the same size."""
        return Arithmetic.reinterpret(self, np.dtype(dtype))
