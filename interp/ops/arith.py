"""The arith and math ops, on scalars, vectors and tensors of any element type."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from xdsl.dialects import arith
from xdsl.dialects.builtin import FloatAttr, IntegerAttr, i1
from xdsl.interpreter import Interpreter
from xdsl.ir import Operation

from lowerline.dialects.scalar import mnemonic
from lowerline.interp.buffers import as_value, require_fit
from lowerline.interp.registry import Run, implements, prepares
from lowerline.interp.scalar import CASTS, FUNCTIONS, as_unsigned
from lowerline.support import dtypes
from lowerline.support.arrays import to_array
from lowerline.support.attributes import from_attribute
from lowerline.support.errors import RunError
from lowerline.support.types import dtype_of, shape_of


def _unordered(opposite: str) -> Callable[..., Any]:
    return lambda a, b: ~_function(f"arith.cmpf {opposite}")(a, b)


_OPPOSITES = dict(ueq="one", ugt="ole", uge="olt", ult="oge", ule="ogt", uno="ord", true="false")
_BEYOND_CORE: dict[str, Callable[..., Any]] = {
    "arith.cmpf false": lambda a, b: np.zeros(np.shape(a), bool),
    "arith.cmpf one": lambda a, b: (a < b) | (a > b),
    "arith.cmpf ord": lambda a, b: (a == a) & (b == b),
    **{f"arith.cmpf {name}": _unordered(opposite) for name, opposite in _OPPOSITES.items()},
    "arith.convertf": lambda x: x.astype(np.float32),
    "arith.index_castui": as_unsigned,
    "arith.maximumnumf": np.fmax,
    "arith.minimumnumf": np.fmin,
    "arith.remf": np.fmod,
    "math.cbrt": np.cbrt,
    "math.clampf": lambda x, low, high: np.maximum(np.minimum(x, high), low),
    "math.erfc": np.vectorize(math.erfc, [np.float64]),
    "math.fpowi": lambda x, n: np.power(x.astype(np.float64), n),
    "math.isfinite": np.isfinite,
    "math.isinf": np.isinf,
    "math.isnan": np.isnan,
    "math.round": lambda x: np.copysign(np.trunc(abs(x)) + (abs(x) % 1 >= 0.5), x),
    "math.rsqrt": lambda x: 1 / np.sqrt(x),
    "math.sincos": lambda x: (np.sin(x), np.cos(x)),
}
"""The ops that only upstream programs have. `normalize` writes them with those of `scalar.py`."""
_BY_LEAST_NORMAL: dict[str, Callable[..., Any]] = {
    "arith.flush_denormals": lambda least, x: np.where(abs(x) < least, x * 0, x),
    "math.isnormal": lambda least, x: np.isfinite(x) & (abs(x) >= least),
}


def _power(bits: int, base: int, exponent: int) -> int:
    return pow(base, abs(exponent), 1 << bits) if exponent >= 0 or abs(base) == 1 else 0


_ON_INTEGERS: dict[str, Callable[..., Any]] = {
    "arith.addui_extended": lambda bits, a, b: (a + b, a + b >> bits),
    "arith.subui_extended": lambda bits, a, b: (a - b, a < b),
    **dict.fromkeys(
        ("arith.mulsi_extended", "arith.mului_extended"), lambda bits, a, b: (a * b, a * b >> bits)
    ),
    **dict.fromkeys(
        ("arith.ceildivsi", "arith.ceildivui"), lambda bits, a, b: -(-a // b) if b else 0
    ),
    "math.ctlz": lambda bits, x: bits - (x % (1 << bits)).bit_length(),
    "math.cttz": lambda bits, x: (x & -x).bit_length() - 1 if x else bits,
    "math.ctpop": lambda bits, x: (x % (1 << bits)).bit_count(),
    "math.ipowi": _power,
}
"""More of them, as functions of the width and of Python's unbounded integers."""


def _function(name: str) -> Callable[..., Any]:
    if (function := FUNCTIONS.get(name) or _BEYOND_CORE.get(name)) is None:
        raise RunError(f"the interpreter cannot run {name}")
    return function


def _widened(x: Any, is_unsigned: bool) -> Any:
    """In a type that numpy computes in. As a signed integer, true is -1."""
    if x.dtype == np.bool_:
        return x.astype(np.int8) * np.int8(1 if is_unsigned else -1)
    if not dtypes.is_narrow(x.dtype):
        return x
    wide = np.float32 if dtypes.is_float(x.dtype) else np.int8
    return (as_unsigned(x) if is_unsigned else x).astype(wide)


def _narrowed(x: Any, dtype: np.dtype) -> Any:
    if x.dtype == dtype:
        return x
    return CASTS["arith.truncf" if dtypes.is_float(dtype) else "arith.trunci"](x, dtype)


def _exactly(function: Callable[..., Any], is_unsigned: bool, count: int, *args: Any) -> Any:
    args = tuple(map(as_unsigned, args)) if is_unsigned else args
    results: Any = np.frompyfunc(function, len(args), count)(*(x.astype(object) for x in args))
    wrapped = (x % 2**64 for x in (results if count > 1 else [results]))
    return tuple(np.array(x, np.uint64).view(np.int64) for x in wrapped)


def _cast(name: str, dtype: np.dtype, x: Any) -> Any:
    return CASTS[name](x, dtype)


def scalar_function(
    name: str, source: np.dtype, targets: Sequence[np.dtype]
) -> Callable[..., list[Any]]:
    """The op of this mnemonic, for a first operand and results of these types."""
    is_unsigned = "ui" in name.removesuffix("_extended")[-6:] or name.startswith("arith.cmpi u")
    if name in _ON_INTEGERS:
        exact = partial(_ON_INTEGERS[name], 1 if source == np.bool_ else dtypes.bits(source))
        function = partial(_exactly, exact, is_unsigned, len(targets))
    elif name in CASTS:
        is_small = targets[0] == np.bool_ or dtypes.is_narrow(targets[0])
        wide = dtypes.I8 if is_small and not dtypes.is_float(targets[0]) else targets[0]
        function = partial(_cast, name, wide)
    elif name in _BY_LEAST_NORMAL:
        function = partial(_BY_LEAST_NORMAL[name], float(dtypes.info(source).tiny))
    else:
        function = _function(name)

    def apply(*args: Any) -> list[Any]:
        results = function(*[_widened(x, is_unsigned) for x in args])
        return [*map(_narrowed, results if type(results) is tuple else (results,), targets)]

    return apply


@prepares("arith.*", "math.*", "ll.remf")
def _elementwise(op: Operation) -> Run:
    if "roundingmode" in op.properties and from_attribute(op.properties["roundingmode"]):
        raise RunError("the interpreter rounds only to_nearest_even")
    types = op.result_types
    source, targets = dtype_of(op.operand_types[0]), [*map(dtype_of, types)]
    function = scalar_function(mnemonic(op), source, targets)

    def run(interpreter: Interpreter, args: Sequence[Any]) -> Sequence[Any]:
        for x in args[1:] if args[0].ndim else ():
            require_fit(x, args[0].shape)
        return [*map(as_value, function(*args), types)]

    return run


@prepares("arith.select")
def _select(op: Operation) -> Run:
    if op.operand_types[0] != i1:
        return lambda _, args: (np.where(*[require_fit(x, args[0].shape) for x in args]),)
    return lambda _, args: (args[1] if args[0] else args[2],)


@prepares("arith.bitcast", "builtin.unrealized_conversion_cast")
def _bitcast(op: Operation) -> Run:
    return lambda _, args: [x.view(dtype_of(y)) for x, y in zip(args, op.result_types)]


@prepares("arith.constant")
def _constant(op: arith.ConstantOp) -> Run:
    if isinstance(op.value, IntegerAttr | FloatAttr):
        value = np.array(op.value.value.data).astype(dtype_of(op.result.type))[()]
    else:
        value = to_array(op.value)
    return lambda _, args: (value,)


@implements("ub.poison")
def _poison(interpreter: Interpreter, op: Operation, args: Sequence[Any]) -> Sequence[Any]:
    type = op.result_types[0]
    shape: Any = shape_of(type) if hasattr(type, "shape") else ()
    return (as_value(np.zeros([n or 0 for n in shape], dtype_of(type)), type),)
