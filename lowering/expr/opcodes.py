"""The operations on scalars, and which arith or math op computes each."""

from enum import StrEnum
from functools import cache

import numpy as np

from lowerline.support import dtypes


class Op(StrEnum):
    ADD, SUB, MUL, DIV = "add", "sub", "mul", "div"
    FLOORDIV, MOD, FMOD, POW, FMA = "floordiv", "mod", "fmod", "pow", "fma"
    NEG, ABS, MAX, MIN, COPYSIGN = "neg", "abs", "max", "min", "copysign"
    AND, OR, XOR, NOT, SHL, SHR = "and", "or", "xor", "not", "shl", "shr"
    EQ, NE, LT, LE, GT, GE, ISNAN = "eq", "ne", "lt", "le", "gt", "ge", "isnan"
    FLOOR, CEIL, TRUNC, ROUND = "floor", "ceil", "trunc", "round"
    EXP, EXP2, EXPM1, SQRT, ERF = "exp", "exp2", "expm1", "sqrt", "erf"
    LOG, LOG2, LOG10, LOG1P = "log", "log2", "log10", "log1p"
    SIN, COS, TAN, ASIN, ACOS, ATAN = "sin", "cos", "tan", "asin", "acos", "atan"
    SINH, COSH, TANH, ATAN2 = "sinh", "cosh", "tanh", "atan2"
    ASINH, ACOSH, ATANH = "asinh", "acosh", "atanh"


COMPARISONS = frozenset((Op.EQ, Op.NE, Op.LT, Op.LE))
"""Those that formulas hold; the other two swap their operands."""

_MATH = "exp expm1 log log1p sqrt erf floor ceil trunc atan2 copysign fma exp2 log2 log10"
_TRIGONOMETRY = "sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh"

# For floats, signed integers, and unsigned integers or booleans.
_TABLE = {
    "add": "arith.addf arith.addi arith.addi",
    "sub": "arith.subf arith.subi arith.subi",
    "mul": "arith.mulf arith.muli arith.muli",
    "div": "arith.divf arith.divsi arith.divui",
    "floordiv": "- arith.floordivsi -",
    "fmod": "ll.remf arith.remsi arith.remui",
    "max": "arith.maximumf arith.maxsi arith.maxui",
    "min": "arith.minimumf arith.minsi arith.minui",
    "neg": "arith.negf - -",
    "abs": "math.absf math.absi -",
    "and": "- arith.andi arith.andi",
    "or": "- arith.ori arith.ori",
    "xor": "- arith.xori arith.xori",
    "shl": "- arith.shli arith.shli",
    "shr": "- arith.shrsi arith.shrui",
    "eq": "arith.cmpf:oeq arith.cmpi:eq arith.cmpi:eq",
    "ne": "arith.cmpf:une arith.cmpi:ne arith.cmpi:ne",
    "lt": "arith.cmpf:olt arith.cmpi:slt arith.cmpi:ult",
    "le": "arith.cmpf:ole arith.cmpi:sle arith.cmpi:ule",
    "gt": "arith.cmpf:ogt arith.cmpi:sgt arith.cmpi:ugt",
    "ge": "arith.cmpf:oge arith.cmpi:sge arith.cmpi:uge",
    "pow": "math.powf - -",
    "round": "math.roundeven - -",
    **{name: f"math.{name} - -" for name in f"{_MATH} {_TRIGONOMETRY}".split()},
}
OPCODES = {
    (Op(name), kind): mnemonic.replace(":", " ")
    for name, row in _TABLE.items()
    for kind, mnemonic in zip("fiu", row.split())
    if mnemonic != "-"
}
MEANINGS = {mnemonic: key for key, mnemonic in reversed(OPCODES.items())}
"""The operation and operand kind of each mnemonic; signed, where both kinds share an op."""


@cache
def kind(dtype: np.dtype) -> str:
    """Like `dtype.kind`, which tells nothing of the narrow types."""
    if dtype == dtypes.BOOL or dtypes.is_unsigned(dtype):
        return "u"
    return "f" if dtypes.is_float(dtype) else "i" if dtypes.is_integer(dtype) else dtype.kind


def cast_opcode(source: np.dtype, target: np.dtype) -> str:
    """The op that converts between types of different storage."""
    sign = "s" if kind(source) == "i" else "u"
    grows = source == dtypes.BOOL or dtypes.bits(target) > dtypes.bits(source)
    if kind(source) == "f":
        if kind(target) != "f":
            return "arith.fptosi" if kind(target) == "i" else "arith.fptoui"
        return "arith.extf" if grows else "arith.truncf"
    if kind(target) == "f":
        return f"arith.{sign}itofp"
    return f"arith.ext{sign}i" if grows else "arith.trunci"
