"""Types that CPUs lack: bfloat16, the 8-, 6- and 4-bit floats, and the 4- and 2-bit integers.

LLVM sees each as an i16 or i8 that holds its code, so a conversion is arithmetic on bits.
"""

import math

import numpy as np
from xdsl.ir import Operation

from lowerline.dialects.scalar import NARROW_CASTS
from lowerline.native.emit.arithmetic import Code, Value, type_of
from lowerline.support import dtypes
from lowerline.support.dtypes import NAMES
from lowerline.support.types import dtype_of


def code_of(number: float, dtype: np.dtype) -> int:
    """The bit pattern that the type gives a number, such as infinity, that it may not represent."""
    with np.errstate(all="ignore"):
        return int(np.array(number).astype(dtype).view(dtypes.raw(dtype)))


def is_conversion(op: Operation) -> bool:
    return type(op) in NARROW_CASTS and any(map(dtypes.is_narrow, _types(op)))


def _types(op: Operation) -> tuple[np.dtype, np.dtype]:
    return dtype_of(op.operands[0].type), dtype_of(op.results[0].type)


def convert(code: Code, op: Operation, x: Value) -> Value:
    """The verifier has made sure that the other type is float32, int8 or of the same width."""
    (source, target), type = _types(op), type_of(op.results[0].type)
    match op.name:
        case "arith.extf":
            return _extend_float(code, code.convert("zext", x, x.type.of("i32")), source)
        case "arith.truncf":
            return code.convert("trunc", _truncate_float(code, x, target), type)
        case "arith.extsi":
            spare = 8 - dtypes.bits(source)
            return code.binary("ashr", code.binary("shl", x, spare), spare)
        case "arith.extui" | "arith.trunci":
            return code.binary("and", x, (1 << min(map(dtypes.bits, (source, target)))) - 1)
    return code.convert("bitcast", x, type)


def _where(code: Code, comparison: str, x: Value, limit: int, a: Value, b: Value) -> Value:
    return code.select(code.binary(f"icmp {comparison}", x, limit), a, b)


def _extend_float(code: Code, bits: Value, dtype: np.dtype) -> Value:
    floats, info = bits.type.of("float"), dtypes.info(dtype)

    def meaning(special: int) -> Value:
        return floats.constant(float(np.array(special, np.uint8).view(dtype)))

    if NAMES[dtype] == "bfloat16":
        return code.convert("bitcast", code.binary("shl", bits, 16), floats)
    if NAMES[dtype] == "float8e8m0":
        power = code.convert("bitcast", code.binary("shl", bits, 23), floats)
        power = _where(code, "eq", bits, 0, meaning(0), power)
        return _where(code, "eq", bits, 255, floats.constant(math.nan), power)
    sign = 1 << (info.bits - 1)
    size = code.binary("and", bits, sign - 1)
    normal = code.binary("shl", size, 23 - info.nmant)
    normal = code.convert("bitcast", code.binary("add", normal, (126 + info.minexp) << 23), floats)
    small = code.binary("fmul", code.convert("sitofp", size, floats), meaning(1))
    number = _where(code, "slt", size, 1 << info.nmant, small, normal)
    for special in range(code_of(float(info.max), dtype) + 1, sign):
        number = _where(code, "eq", size, special, meaning(special), number)
    number = _where(code, "sgt", bits, sign, code.let(floats, f"fneg {number}"), number)
    return _where(code, "eq", bits, sign, meaning(sign), number)  # -0, or NaN in the fnuz types


def _truncate_float(code: Code, x: Value, dtype: np.dtype) -> Value:
    """Round to the nearest value, ties to even."""
    integers, info = x.type.of("i32"), dtypes.info(dtype)
    bits, is_nan = code.convert("bitcast", x, integers), code.binary("fcmp uno", x, x)
    cut = 23 - info.nmant

    def rounded(bits: Value) -> Value:
        is_odd = code.binary("and", code.binary("lshr", bits, cut), 1)
        carry = code.binary("add", is_odd, (1 << (cut - 1)) - 1)
        return code.binary("lshr", code.binary("add", bits, carry), cut)

    def constant(number: float) -> Value:
        return integers.constant(code_of(number, dtype))

    if NAMES[dtype] == "bfloat16":
        quiet = code.binary("or", code.binary("lshr", bits, cut), 0x7FC0)
        return code.select(is_nan, quiet, rounded(bits))
    size = code.compute("math.absf", [x], x.type)
    steps = code.binary("fmul", size, x.type.constant(1 / float(info.smallest_subnormal)))
    small = code.convert("fptosi", code.compute("math.roundeven", [steps], x.type), integers)
    normal = rounded(code.convert("bitcast", size, integers))
    normal = code.binary("sub", normal, (126 + info.minexp) << info.nmant)
    is_small = code.binary("fcmp olt", size, x.type.constant(float(info.smallest_normal)))
    result = code.select(is_small, small, normal)
    result = _where(
        code, "sgt", result, code_of(float(info.max), dtype), constant(math.inf), result
    )
    negative = code.binary("or", result, 1 << (info.bits - 1))
    negative = _where(code, "eq", result, 0, constant(-0.0), negative)
    nan = _where(code, "slt", bits, 0, constant(-math.nan), constant(math.nan))
    return code.select(is_nan, nan, _where(code, "slt", bits, 0, negative, result))
