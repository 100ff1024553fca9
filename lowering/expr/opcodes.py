"""Which arith or math op computes each operation, by the kind of its operands."""

import numpy as np

from lowerline.dialects import ll
from lowerline.support import dtypes


def _all(name: str) -> str:
    return f"{name} {name} {name}"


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
    "select": _all("arith.select"),
    **{f"dot_{signs}": "- ll.dot -" for signs in ll.SIGNS},  # only summed
    "pow": "math.powf - -",
    "round": "math.roundeven - -",
    **{name: f"math.{name} - -" for name in f"{_MATH} {_TRIGONOMETRY}".split()},
}
OPCODES = {
    (name, kind): mnemonic.replace(":", " ")
    for name, row in _TABLE.items()
    for kind, mnemonic in zip("fiu", row.split())
    if mnemonic != "-"
}
MEANINGS = {mnemonic: key for key, mnemonic in reversed(OPCODES.items())}
"""The operation and operand kind of each mnemonic; signed, where both kinds share an op."""


def kind(dtype: np.dtype) -> str:
    return "u" if dtype == dtypes.BOOL else dtype.kind


def cast_opcode(source: np.dtype, target: np.dtype) -> str:
    """The op that converts between plain types of different storage."""
    sign = "s" if kind(source) == "i" else "u"
    if source.kind == "f":
        if target.kind != "f":
            return "arith.fptosi" if target.kind == "i" else "arith.fptoui"
        return "arith.extf" if target.itemsize > source.itemsize else "arith.truncf"
    if target.kind == "f":
        return f"arith.{sign}itofp"
    grows = source == dtypes.BOOL or target.itemsize > source.itemsize
    return f"arith.ext{sign}i" if grows else "arith.trunci"
