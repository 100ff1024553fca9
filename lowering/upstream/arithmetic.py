"""Rules for the ops of `arith` and `math` that the core lacks, or lacks on their types."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from xdsl.dialects import arith
from xdsl.dialects.builtin import f32, i1, i8
from xdsl.ir import Attribute, Operation, SSAValue

from lowerline.dialects import verifier
from lowerline.dialects.scalar import mnemonic
from lowerline.dialects.upstream import index
from lowerline.dialects.upstream.arith import IndexCastUIOp
from lowerline.lowering.builder import Expr
from lowerline.lowering.expr import scalars
from lowerline.lowering.expr.nodes import FALSE, TRUE, Const
from lowerline.lowering.expr.opcodes import Op
from lowerline.lowering.expr.scalars import integer_power, select
from lowerline.lowering.upstream.site import Rule, Rules, Site
from lowerline.support import dtypes
from lowerline.support.dtypes import BOOL, F64, I8, I64, U64
from lowerline.support.errors import ModelError
from lowerline.support.types import dtype_of, is_narrow_type

ON_INDICES = Rules()
_CASTS = (
    "extf truncf convertf extsi extui trunci sitofp uitofp fptosi fptoui index_cast index_castui"
)
_UNSIGNED_CASTS = ("arith.extui", "arith.uitofp", "arith.index_castui")
_ALWAYS_EXPANDED = ("arith.index_castui", "arith.convertf")


def find(op: Operation) -> Rule | None:
    if op.dialect_name() not in ("arith", "math") or not op.operands:
        return None
    if op.name.removeprefix("arith.") in _CASTS.split():
        return None if op.name not in _ALWAYS_EXPANDED and verifier.takes_types(op) else _cast
    if formula := _FORMULAS.get(mnemonic(op)):
        return lambda b, op: _results(formula(*(b[x] for x in op.operands)))
    is_narrow = any(x == i1 or is_narrow_type(x) for x in op.operand_types)
    return _widened if is_narrow and not verifier.takes_types(op) else None


@ON_INDICES(f"index.{' '.join(index.BINARY)} casts castu cmp")
def _as_arith(b: Site, op: Any) -> Sequence[Any]:
    name, type = op.name.removeprefix("index."), op.result_types[0]
    if name == "castu":
        return [b.result(IndexCastUIOp, op.operands, type)]
    name = f"cmpi {op.pred.data.value}" if name == "cmp" else index.BINARY.get(name, "index_cast")
    return [b.scalar_op(f"arith.{name}", op.operands, type)]


@ON_INDICES("index.constant bool.constant sizeof")
def _index_constant(b: Site, op: Any) -> Sequence[Any]:
    return [64 if op.name == "index.sizeof" else op.value.value.data]


def _results(x: Any) -> Sequence[Any]:
    return x if isinstance(x, tuple) else [x]


def _bits(dtype: np.dtype) -> int:
    return 1 if dtype == BOOL else dtypes.bits(dtype)


def _unsigned(x: Expr) -> Expr:
    return x if x.dtype == BOOL else x.bitcast(dtypes.unsigned(x.dtype))


def _signed(x: Expr) -> Expr:
    """The one bit of an `i1` is its sign."""
    return -x.cast(I8) if x.dtype == BOOL else x


def _like(x: Expr, dtype: np.dtype) -> Expr:
    """Rounded, or cut to its low bits."""
    return (x & 1) != 0 if dtype == BOOL else scalars.cast(x, dtype)


def _cast(b: Site, op: Any) -> Sequence[Any]:
    x, dtype = b[op.operands[0]], dtype_of(op.result_types[0])
    grows = _bits(x.dtype) < _bits(dtype)
    if op.name.startswith("arith.trunc" if grows else "arith.ext"):
        raise ModelError("its types are swapped")
    x = _unsigned(x) if op.name in _UNSIGNED_CASTS else _signed(x)
    if dtypes.NAMES[dtype] == "float8e8m0":
        raise ModelError(f"rounding to {op.result_types[0]} is not supported")
    if op.name in ("arith.fptosi", "arith.fptoui"):
        x = x.cast(U64 if op.name == "arith.fptoui" else I64)
    return [_like(x, dtype)]


def _widened(b: Site, op: Operation) -> Sequence[Any]:
    """The same op on a type that CPUs compute in."""
    name = mnemonic(op)
    extend = _unsigned if name.endswith("ui") or " u" in name else _signed

    def wide_type(type: Attribute) -> Attribute:
        return f32 if dtypes.is_float(dtype_of(type)) else i8

    def wide(value: SSAValue) -> SSAValue:
        x = b[value] if dtypes.is_float(b[value].dtype) else extend(b[value])
        return b.element(scalars.cast(x, dtype_of(wide_type(value.type))))

    (type,), operands = op.result_types, [*map(wide, op.operands)]
    if isinstance(op, arith.CmpiOp | arith.CmpfOp):
        return [b.result(op.__class__, operands, i1, op.properties)]
    result = b.result(op.__class__, operands, wide_type(type), op.properties)
    return [_like(b[result], dtype_of(type))]


# Integers


def _ceil_divide(a: Expr, b: Expr) -> Expr:
    rest = a.fmod(b)
    return a / b + ((rest != 0) & ((rest < 0) == (b < 0))).cast(a.dtype)


def _ones(x: Expr) -> Expr:
    """How many bits of a uint64 are set."""
    x = x - ((x >> 1) & 0x5555555555555555)
    x = (x & 0x3333333333333333) + ((x >> 2) & 0x3333333333333333)
    return (((x + (x >> 4)) & 0x0F0F0F0F0F0F0F0F) * 0x0101010101010101) >> 56


def _leading_zeros(x: Expr) -> Expr:
    smeared = _unsigned(x).cast(U64)
    for shift in (1, 2, 4, 8, 16, 32):
        smeared = smeared | (smeared >> shift)
    return _like(_bits(x.dtype) - _ones(smeared), x.dtype)


def _trailing_zeros(x: Expr) -> Expr:
    wide = _unsigned(x).cast(U64)
    return _like(scalars.minimum(_ones(~wide & (wide - 1)), _bits(x.dtype)), x.dtype)


def _add_with_carry(a: Expr, b: Expr) -> tuple[Expr, Expr]:
    total = _like(_unsigned(a).cast(U64) + _unsigned(b).cast(U64), a.dtype)
    return total, _unsigned(total).cast(U64) < _unsigned(a).cast(U64)


def _product(a: Expr, b: Expr, is_signed: bool) -> tuple[Expr, Expr]:
    """Its low and its high half."""
    x, y = (_unsigned(each).cast(U64) for each in (a, b))
    if _bits(a.dtype) < 64:
        high = (x * y) >> _bits(a.dtype)
    else:
        (x0, x1), (y0, y1) = ((each & 0xFFFFFFFF, each >> 32) for each in (x, y))
        middle = x1 * y0 + ((x0 * y0) >> 32)
        high = x1 * y1 + (middle >> 32) + ((x0 * y1 + (middle & 0xFFFFFFFF)) >> 32)
    if is_signed:
        high = high - select(_signed(a) < 0, y, 0) - select(_signed(b) < 0, x, 0)
    return _like(x * y, a.dtype), _like(high, a.dtype)


# Floats


def _power(x: Expr, n: Expr) -> Expr:
    """The sign is taken apart, since a float may not hold whether the exponent is odd."""
    if isinstance(n, Const) and abs(int(n)) < 1 << 11:
        return x ** int(n)
    n = _signed(n)
    size = (abs(x.cast(F64)) ** n.cast(F64)).cast(x.dtype)
    return select((n & 1) != 0, size.copysign(x), size)


def _round(x: Expr) -> Expr:
    """Ties go away from zero."""
    whole = x.trunc()
    return whole + (abs(x - whole) >= 0.5).cast(x.dtype).copysign(x)


def _cube_root(x: Expr) -> Expr:
    size = abs(x.cast(F64))
    root = size ** (1 / 3)
    better = root + (size / (root * root) - root) / 3  # a step of Newton's: 1 / 3 is inexact
    return select(better.isnan(), root, better).cast(x.dtype).copysign(x)


def _erfc(x: Expr) -> Expr:
    """In the tail, where `1 - erf` cancels, by Laplace's continued fraction."""
    fraction = wide = x.cast(F64)
    for k in range(32, 0, -1):
        fraction = wide + (k / 2) / fraction
    tail = (-wide * wide).exp() / (fraction * math.sqrt(math.pi))
    return select(wide > 3, tail, 1 - wide.erf()).cast(x.dtype)


def _is_normal(x: Expr) -> Expr:
    return (abs(x) >= float(dtypes.info(x.dtype).smallest_normal)) & (abs(x) < math.inf)


_FORMULAS: dict[str, Callable[..., Any]] = {
    "arith.ceildivsi": lambda a, b: _like(_ceil_divide(_signed(a), _signed(b)), a.dtype),
    "arith.ceildivui": lambda a, b: _like(
        _ceil_divide(_unsigned(a).cast(U64), _unsigned(b).cast(U64)), a.dtype
    ),
    "arith.addui_extended": _add_with_carry,
    "arith.subui_extended": lambda a, b: (
        _like(_signed(a) - _signed(b), a.dtype),
        _unsigned(a) < _unsigned(b),
    ),
    "arith.mulsi_extended": lambda a, b: _product(a, b, is_signed=True),
    "arith.mului_extended": lambda a, b: _product(a, b, is_signed=False),
    "arith.remf": lambda a, b: a.fmod(b),
    "arith.maximumnumf": partial(scalars.ignoring_nan, Op.MAX),
    "arith.minimumnumf": partial(scalars.ignoring_nan, Op.MIN),
    "arith.flush_denormals": lambda x: select(_is_normal(x) | (abs(x) > 1), x, x * 0),
    "arith.cmpf false": lambda a, b: FALSE,
    "arith.cmpf true": lambda a, b: TRUE,
    "arith.cmpf one": lambda a, b: (a < b) | (a > b),
    "arith.cmpf ueq": lambda a, b: ~((a < b) | (a > b)),
    "arith.cmpf ord": lambda a, b: ~(a.isnan() | b.isnan()),
    "arith.cmpf uno": lambda a, b: a.isnan() | b.isnan(),
    "arith.cmpf ugt": lambda a, b: ~(a <= b),
    "arith.cmpf uge": lambda a, b: ~(a < b),
    "arith.cmpf ult": lambda a, b: ~(a >= b),
    "arith.cmpf ule": lambda a, b: ~(a > b),
    "math.ctlz": _leading_zeros,
    "math.cttz": _trailing_zeros,
    "math.ctpop": lambda x: _like(_ones(_unsigned(x).cast(U64)), x.dtype),
    "math.ipowi": lambda x, n: _like(integer_power(_signed(x), _signed(n)), x.dtype),
    "math.fpowi": _power,
    "math.rsqrt": lambda x: 1 / x.sqrt(),
    "math.cbrt": _cube_root,
    "math.round": _round,
    "math.erfc": _erfc,
    "math.sincos": lambda x: (x.sin(), x.cos()),
    "math.clampf": scalars.clamp,
    "math.isnan": lambda x: x.isnan(),
    "math.isinf": lambda x: abs(x) == math.inf,
    "math.isfinite": lambda x: abs(x) < math.inf,
    "math.isnormal": _is_normal,
}
