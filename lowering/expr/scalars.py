"""Builds scalar expressions: checks their types, folds constants and simplifies."""

from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any

import numpy as np

from lowerline.interp.scalar import CASTS, FUNCTIONS
from lowerline.lowering.expr import integers
from lowerline.lowering.expr.nodes import (
    FALSE,
    TRUE,
    Apply,
    Complex,
    Const,
    Expr,
    const,
    integer,
    interned,
    node,
)
from lowerline.lowering.expr.opcodes import COMPARISONS, OPCODES, Op, cast_opcode, kind
from lowerline.lowering.expr.operators import Arithmetic
from lowerline.support import dtypes
from lowerline.support.dtypes import (
    BOOL,
    F16,
    F32,
    F64,
    I32,
    I64,
    NAMES,
    STRING,
    U8,
    U32,
    U64,
    storage,
    widened,
)
from lowerline.support.errors import ModelError

_INT64: dict[Op, Callable[[Expr, Expr], Expr]] = {
    Op.ADD: integers.add,
    Op.SUB: integers.subtract,
    Op.MUL: integers.multiply,
    Op.FLOORDIV: lambda a, b: integers.divide(a, b)[0],
    Op.MOD: lambda a, b: integers.divide(a, b)[1],
    **{op: partial(integers.extreme, op) for op in (Op.MIN, Op.MAX)},
    **{op: partial(integers.compare, op) for op in COMPARISONS},
}
_REWRITTEN = frozenset(
    (Op.GT, Op.GE, Op.NEG, Op.ABS, Op.FLOORDIV, Op.FLOOR, Op.CEIL, Op.TRUNC, Op.ROUND)
)
_SPECIAL = frozenset((0, 1, 2, 3))  # the only constants that `_rewritten` looks for
_PYTHON_TYPES = {bool: BOOL, int: I64, float: F32}


class Select(Expr):
    """Its arguments are a condition and two arms."""

    __slots__ = ()

    def rebuilt(self, args: Sequence[Expr]) -> Expr:
        return _select(*args)


class Cast(Expr):
    """One conversion op. A narrow type converts only to and from its `widened` type."""

    __slots__ = ()

    def rebuilt(self, args: Sequence[Expr]) -> Expr:
        return cast(args[0], self.dtype)


class Bitcast(Expr):
    __slots__ = ()

    def rebuilt(self, args: Sequence[Expr]) -> Expr:
        return bitcast(args[0], self.dtype)


class Unrounded(Expr):
    """A number of a narrow type that is still held in the wider type of its argument."""

    __slots__ = ("is_cast",)

    def __init__(self, wide: Expr, dtype: np.dtype, is_cast: bool) -> None:
        super().__init__((wide,), dtype)
        self.is_cast = is_cast
        """Whether a cast asked for the rounding, so that arithmetic must not skip it."""

    def rebuilt(self, args: Sequence[Expr]) -> Expr:
        return unrounded(args[0], self.dtype, self.is_cast)

    def label(self) -> tuple[str, ...]:
        return *super().label(), str(self.is_cast)


def elementwise(function: Callable[..., Expr], *operands: Any) -> Any:
    """Call a function of scalars; if some operands are tensors, on each of their elements."""
    for operand in operands:
        if hasattr(operand, "builder"):
            return operand.builder.map(function, *operands)
    return function(*operands)


def literal(number: Any, dtype: np.dtype | None = None) -> Expr:
    """A Python or numpy number as an expression; by default a float is a float32."""
    if isinstance(number, Expr):
        return number
    if dtype is None:
        if type(number) is int:
            return integer(number)
        dtype = _PYTHON_TYPES.get(type(number)) or np.asarray(number).dtype
    if dtypes.is_complex(dtype):
        return Complex(*(const(x, dtypes.part_of(dtype)) for x in (number.real, number.imag)))
    if isinstance(number, float | np.floating) and not dtypes.is_float(dtype):
        if not float(number).is_integer():
            raise ModelError(f"{number} is not a {NAMES[dtype]}")
        number = int(number)
    if widened(dtype) != dtype:
        return unrounded(const(number, widened(dtype)), dtype)
    return const(number, dtype)


def _unify(operands: Sequence[Any]) -> list[Expr]:
    types = [x.dtype for x in operands if isinstance(x, Expr)]
    if not types:
        types = [max((literal(x).dtype for x in operands), key=dtypes.is_float)]
    if any(dtype != types[0] for dtype in types[1:]):
        raise ModelError(f"the element types differ: {' and '.join(NAMES[t] for t in types)}")
    return [literal(x, types[0]) for x in operands]


def apply(op: Op, *operands: Any) -> Any:
    """On scalars, or elementwise on tensors."""
    if len(operands) == 2 and (on_integers := _INT64.get(op)):
        a, b = operands
        if type(a) is int or (isinstance(a, Expr) and a.dtype is I64):
            if type(b) is int or (isinstance(b, Expr) and b.dtype is I64):
                a, b = (
                    (a if type(a) is not int else integer(a)),
                    (b if type(b) is not int else integer(b)),
                )
                return on_integers(a, b)  # pyright: ignore[reportArgumentType]
    for x in operands:
        if not isinstance(x, Expr) or x.dtype != operands[0].dtype:
            break
    else:
        return _apply(op, *operands)
    if op in (Op.EQ, Op.NE) and any(x is None or isinstance(x, str | tuple) for x in operands):
        return NotImplemented
    return elementwise(lambda *scalars: _apply(op, *_unify(scalars)), *operands)


@cache
def _plain_result(op: Op, dtype: np.dtype) -> np.dtype | None:
    """The type of the result, if the operation is one op that only constants can simplify."""
    if dtype in (BOOL, I64, STRING) or widened(dtype) != dtype or op in _REWRITTEN:
        return None
    return None if (op, kind(dtype)) not in OPCODES else BOOL if op in COMPARISONS else dtype


def _is_plain(args: Sequence[Expr]) -> bool:
    constants = [x.number for x in args if type(x) is Const]
    return len(constants) < len(args) and (len(args) > 2 or _SPECIAL.isdisjoint(constants))


def _apply(op: Op, *args: Expr) -> Expr:
    dtype = args[0].dtype
    if (result_type := _plain_result(op, dtype)) is not None and _is_plain(args):
        return node(Apply, args, result_type, op)
    if dtypes.is_complex(dtype):
        if op not in Complex.formulas:
            raise ModelError(f"there is no {op} of {NAMES[dtype]}")
        return Complex.formulas[op](*args)
    if dtype == STRING and op in (Op.EQ, Op.NE):
        return _apply(op, *(bitcast(x, I64) for x in args))
    if widened(dtype) != dtype:  # a narrow result is rounded only when it is stored or cast
        result = _apply(op, *(cast(x, widened(dtype)) for x in args))
        return result if result.dtype == BOOL else unrounded(result, dtype)
    if dtype == I64 and op in _INT64:
        return _INT64[op](*args)
    if (simpler := _rewritten(op, dtype, *args)) is not None:
        return simpler
    if (mnemonic := OPCODES.get((op, kind(dtype)))) is None:
        raise ModelError(f"there is no {op} of {NAMES[dtype]}")
    result_type = BOOL if op in COMPARISONS else dtype
    if len(numbers := [x for x in args if isinstance(x, Const)]) == len(args):
        with np.errstate(all="ignore"):
            folded = FUNCTIONS[mnemonic](*map(_bits, numbers))
        return const(np.asarray(folded).view(result_type), result_type)
    return node(Apply, args, result_type, op)


def _bits(x: Const) -> np.ndarray:
    return np.asarray(x.number, x.dtype).view(storage(x.dtype))


def _is(x: Expr, number: float) -> bool:
    return isinstance(x, Const) and x.number == number


def _rewritten(op: Op, dtype: np.dtype, a: Expr, b: Expr = FALSE, *_: Expr) -> Expr | None:
    """Operations that have no op of their own, and identities that are exact."""
    is_float, unsigned = dtype.kind == "f", kind(dtype) == "u"
    match op:
        case Op.GT | Op.GE:
            return _apply(Op.LT if op == Op.GT else Op.LE, b, a)
        case Op.ISNAN:
            return a != a if is_float else FALSE
        case Op.NOT if dtype == BOOL and a.op in (Op.EQ, Op.NE):
            return _apply(Op.NE if a.op is Op.EQ else Op.EQ, *a.args)
        case Op.NOT:
            return a ^ const(-1, dtype)
        case Op.NEG | Op.SUB if dtype == BOOL:
            raise ModelError(f"there is no {op} of bool")
        case Op.NEG if not is_float:
            return 0 - a
        case Op.ABS if unsigned or (dtype == I64 and a.low >= 0):
            return a
        case Op.FLOOR | Op.CEIL | Op.TRUNC | Op.ROUND if not is_float:
            return a
        case Op.FLOORDIV if is_float or unsigned:
            return (a / b).floor()
        case Op.MOD if unsigned:
            return a.fmod(b)
        case Op.MOD:
            rest = a.fmod(b)
            return select((rest != 0) & ((rest < 0) != (b < 0)), rest + b, rest)
        case Op.DIV | Op.FMOD if dtype == I64 and a.low >= 0 and b.low >= 0:
            return a // b if op == Op.DIV else a % b
        case Op.MIN | Op.MAX | Op.ADD | Op.MUL if dtype == BOOL:
            return a & b if op in (Op.MIN, Op.MUL) else a | b
        case Op.AND | Op.OR if dtype == BOOL:
            neutral, absorbing = (TRUE, FALSE) if op == Op.AND else (FALSE, TRUE)
            if a is absorbing or b is absorbing:
                return absorbing
            return b if a is neutral else a if b is neutral or a is b else None
        case Op.MUL if _is(a, 1):
            return b
        case Op.MUL | Op.DIV | Op.POW if _is(b, 1):
            return a
        case Op.ADD | Op.SUB | Op.SHL | Op.SHR if not is_float and _is(b, 0):
            return a
        case Op.POW if _is(b, 2) or _is(b, 3):
            return a * a if _is(b, 2) else a * a * a
    return None


def maximum(a: Any, b: Any) -> Any:
    """NaN if either is."""
    return apply(Op.MAX, a, b)


def minimum(a: Any, b: Any) -> Any:
    return apply(Op.MIN, a, b)


def ignoring_nan(extreme: Op, a: Expr, b: Expr) -> Expr:
    """The maximum or the minimum, which is NaN only if both are."""
    return select(a.isnan(), b, select(b.isnan(), a, apply(extreme, a, b)))


def clamp(x: Any, low: Any, high: Any) -> Any:
    """`high` wins if the bounds cross."""
    return minimum(maximum(x, low), high)


def select(condition: Any, a: Any, b: Any) -> Any:
    """Both arms are evaluated: guard a load with `Tensor.get`, not with this."""
    return elementwise(_select, condition, a, b)


def _select(condition: Any, *arms: Any) -> Expr:
    a, b = arms
    if not (isinstance(a, Expr) and isinstance(b, Expr) and a.dtype == b.dtype):
        a, b = _unify(arms)
    condition = literal(condition)
    if condition.dtype != BOOL:
        raise ModelError(f"a condition must be a bool, not {NAMES[condition.dtype]}")
    if isinstance(condition, Const) or a is b:
        return a if condition is TRUE else b
    if isinstance(a, Complex):
        return Complex(*(_select(condition, *pair) for pair in zip(a.args, b.args)))
    if a.is_zero_unless(condition) and b is zero(b.dtype):
        return a
    if Unrounded in (type(a), type(b)):
        wide = widened(a.dtype)
        return unrounded(_select(condition, cast(a, wide), cast(b, wide)), a.dtype)
    made = node(Select, (condition, a, b), a.dtype)
    return integers.bounded(made, min(a.low, b.low), max(a.high, b.high))


def integer_power(base: Expr, exponent: Expr) -> Expr:
    """By squaring, since a float64 cannot hold every int64. Negative powers truncate."""
    result, square, bits = literal(1, base.dtype), base, exponent.cast(I64)
    for bit in range(min(64, 8 * exponent.dtype.itemsize)):
        result = select((bits >> bit) & 1 != 0, result * square, result)
        square = square * square
    if exponent.dtype == U64:
        return result
    return select((bits < 0) & (abs(base) != 1), 0, result)


def unrounded(x: Expr, dtype: np.dtype, is_cast: bool = False) -> Expr:
    return interned((Unrounded, dtype, is_cast, x.serial), Unrounded, x, dtype, is_cast)


def convert(x: Any, dtype: np.dtype, saturate: bool = False) -> Expr:
    """A rule's cast. If it is the last step of a formula, the builder decides when it rounds."""
    x = literal(x)
    if not dtypes.is_half(dtype) or x.dtype in (dtype, STRING):
        return cast(x, dtype, saturate)
    return unrounded(_before_rounding(x, dtype), dtype, is_cast=True)


def _before_rounding(x: Expr, dtype: np.dtype) -> Expr:
    """The float32 that rounds to the same narrow float as `x` itself does."""
    is_long = x.dtype.kind != "f" and x.dtype.itemsize > 2
    if x.dtype == F64 or (is_long and NAMES[dtype] == "bfloat16"):
        return _round_to_odd(cast(x, F64))
    return cast(x, F32)


def _round_to_odd(x: Expr) -> Expr:
    """A float64 as a float32 whose last bit tells if it is inexact. That can be rounded again."""
    near = x.cast(F32)
    size, bits = abs(near.cast(F64)), near.bitcast(I32)
    inwards = select(size > abs(x), bits - 1, bits)
    return (inwards | (size != abs(x)).cast(I32)).bitcast(F32)


def power_of_two(x: Expr, saturate: bool, rounding: str) -> Expr:
    """The float8e8m0 of a number's magnitude, rounded up, down or to the nearest, ties up."""
    size, (least, most) = abs(x.cast(F64)), (2.0**-127, 2.0**127)
    size = clamp(size, least, most) if saturate else size
    carry = {"up": (1 << 52) - 1, "nearest": 1 << 51, "down": 0}[rounding]
    code = ((size.bitcast(I64) + carry) >> 52) - (1023 - 127)
    code = select((size >= least) & (size <= most), code, 255)
    return code.cast(U8).bitcast(dtypes.named("float8e8m0"))


def rounded(x: Expr) -> Expr:
    """Make a pending rounding to a narrow type happen."""
    return cast(x.args[0], x.dtype) if isinstance(x, Unrounded) else x


def cast(x: Any, dtype: np.dtype, saturate: bool = False) -> Expr:
    x = literal(x)
    source = x.dtype
    if source == dtype:
        return x
    if isinstance(x, Unrounded):
        return cast(rounded(x) if x.is_cast else x.args[0], dtype, saturate)
    if dtypes.is_complex(dtype) and source != STRING:
        parts = x.args if isinstance(x, Complex) else (x, 0)
        return Complex(*(cast(part, dtypes.part_of(dtype)) for part in parts))
    if STRING in (source, dtype) or dtypes.is_complex(source):
        raise ModelError(f"cannot cast {NAMES[source]} to {NAMES[dtype]}")
    if dtypes.is_narrow(source):
        return cast(_cast(x, widened(source)), dtype, saturate)
    if widened(dtype) == F32 and F32 not in (source, dtype):
        return cast(_before_rounding(x, dtype), dtype, saturate)
    if source.kind == "f" and dtypes.is_integer(dtype) and widened(dtype) != dtype:
        low, high = dtypes.integer_range(dtype)
        x = select((x > low - 1) & (x < high + 1), x, 0)  # as ml_dtypes does
    if dtypes.is_narrow(dtype):
        return _narrowed(cast(x, widened(dtype)), dtype, saturate)
    if source == F16 and dtype != F32:
        return cast(cast(x, F32), dtype)
    if dtype == BOOL:
        return x != 0
    if source.kind == "f" and dtype.kind != "f" and dtype.itemsize < 4:
        return cast(cast(x, I32), dtype)  # wraps, as numpy and ONNX Runtime do
    if source.kind == "f" and dtype == U32:
        return cast(cast(x, I64), dtype)
    if storage(source) == storage(dtype):
        return bitcast(x, dtype)
    if isinstance(x, Cast) and x.args[0].dtype == dtype and _is_lossless(x):
        return x.args[0]
    return _cast(x, dtype)


def _narrowed(x: Expr, dtype: np.dtype, saturate: bool) -> Expr:
    if NAMES[dtype] == "float8e8m0":
        return power_of_two(x, saturate, "nearest")
    if saturate and dtypes.bits(dtype) == 8:  # the floats of fewer bits always do
        largest = float(dtypes.info(dtype).max)
        x = clamp(x, -largest, largest)
    return _cast(x, dtype)


def _cast(x: Expr, dtype: np.dtype) -> Expr:
    source = x.dtype
    if isinstance(x, Const):
        with np.errstate(all="ignore"):
            folded = CASTS[cast_opcode(source, dtype)](_bits(x), storage(dtype))
        return const(folded.view(dtype), dtype)
    if dtype == I64 and source.kind != "f":
        return integers.bounded(node(Cast, (x,), I64), *dtypes.integer_range(source))
    return node(Cast, (x,), dtype)


def _is_lossless(conversion: Expr) -> bool:
    (x,), dtype = conversion.args, conversion.dtype
    if x.dtype == I64 and dtype in (I32, F64) and not x.is_data:  # exporters keep sizes in int32
        return dtype == F64 or (-(1 << 31) <= x.low and x.high < 1 << 31)
    return x.dtype.kind == dtype.kind and x.dtype.itemsize < dtype.itemsize


def bitcast(x: Expr, dtype: np.dtype) -> Expr:
    x = rounded(x)
    if isinstance(x, Bitcast | integers.AsData):
        x = x.args[0]
    if x.dtype == dtype:
        return x
    if storage(x.dtype).itemsize != storage(dtype).itemsize:
        raise ModelError(f"{NAMES[x.dtype]} and {NAMES[dtype]} differ in size")
    if isinstance(x, Complex):
        low, high = (part.bitcast(U32).cast(U64) for part in x.args)
        return bitcast(low | (high << 32), dtype)
    if dtypes.is_complex(dtype):
        return Complex(*((x.bitcast(U64) >> shift).cast(U32).bitcast(F32) for shift in (0, 32)))
    if BOOL in (x.dtype, dtype):
        return x != 0 if dtype == BOOL else bitcast(cast(x, dtypes.U8), dtype)
    if dtypes.bits(x.dtype) != dtypes.bits(dtype):  # the spare bits of a byte are clear
        return bitcast(cast(bitcast(x, dtypes.unsigned(x.dtype)), dtypes.unsigned(dtype)), dtype)
    if isinstance(x, Const) and dtype != STRING:
        return const(_bits(x).view(dtype), dtype)
    return node(Bitcast, (x,), dtype)


@cache
def zero(dtype: np.dtype) -> Expr:
    """All bits clear: what a masked load gives. For strings, the empty one."""
    if dtypes.is_complex(dtype):
        return literal(0, dtype)
    return bitcast(const(np.zeros((), storage(dtype)), storage(dtype)), dtype)


Arithmetic.apply = apply
Arithmetic.convert = lambda x, dtype, saturate: elementwise(convert, x, dtype, saturate)
Arithmetic.reinterpret = lambda x, dtype: elementwise(bitcast, x, dtype)
