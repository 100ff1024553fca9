"""Builds scalar expressions: checks their types, folds constants and simplifies."""

from __future__ import annotations

import operator
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from lowerline.interp.scalar import CASTS, FUNCTIONS
from lowerline.lowering.expr import integers, narrow
from lowerline.lowering.expr.nodes import FALSE, TRUE, Expr, as_index, bottom_up, const, node
from lowerline.lowering.expr.opcodes import OPCODES, cast_opcode, kind
from lowerline.support import dtypes
from lowerline.support.dtypes import BOOL, F16, F32, F64, I32, I64, NAMES, STRING, storage, widened
from lowerline.support.errors import ModelError

if TYPE_CHECKING:
    from lowerline.lowering.builder.tensor import Tensor

_COMPARISONS = ("eq", "ne", "lt", "le")
_INT64 = {
    "add": integers.add,
    "sub": integers.subtract,
    "mul": integers.multiply,
    "floordiv": lambda a, b: integers.divide(a, b)[0],
    "mod": lambda a, b: integers.divide(a, b)[1],
    **{op: lambda a, b, op=op: integers.extreme(op, a, b) for op in ("min", "max")},
    **{op: lambda a, b, op=op: integers.compare(op, a, b) for op in _COMPARISONS},
}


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
        plain = {bool: BOOL, int: I64, float: F32}
        dtype = plain.get(type(number)) or np.asarray(number).dtype
    if isinstance(number, float | np.floating) and not dtypes.is_float(dtype):
        if not float(number).is_integer():
            raise ModelError(f"{number} is not a {NAMES[dtype]}")
        number = int(number)
    if widened(dtype) != dtype:
        return narrowed(const(number, widened(dtype)), dtype)
    return const(number, dtype)


def _unify(operands: Sequence[Any]) -> list[Expr]:
    types = [x.dtype for x in operands if isinstance(x, Expr)]
    if not types:
        types = [max((literal(x).dtype for x in operands), key=dtypes.is_float)]
    if any(dtype != types[0] for dtype in types[1:]):
        raise ModelError(f"the element types differ: {' and '.join(NAMES[t] for t in types)}")
    return [literal(x, types[0]) for x in operands]


def apply(op: str, *operands: Any) -> Any:
    """The operation of that name in `opcodes`, on scalars or elementwise on tensors."""
    if len(operands) == 2 and op in _INT64:
        a, b = operands
        if type(a) is int or (type(a) is Expr and a.dtype == I64):
            if type(b) is int or (type(b) is Expr and b.dtype == I64):
                return _INT64[op](as_index(a), as_index(b))
    if op in ("eq", "ne") and any(x is None or isinstance(x, str | tuple) for x in operands):
        return NotImplemented
    return elementwise(lambda *scalars: _apply(op, *_unify(scalars)), *operands)


def _apply(op: str, *args: Expr) -> Expr:
    dtype = args[0].dtype
    if dtype == STRING and op in ("eq", "ne"):
        return _apply(op, *(bitcast(x, I64) for x in args))
    if widened(dtype) != dtype:  # a narrow result is rounded only when it is stored or cast
        result = _apply(op, *(cast(x, widened(dtype)) for x in args))
        return result if result.dtype == BOOL else narrowed(result, dtype)
    if dtype == I64 and op in _INT64:
        return _INT64[op](*args)
    if (simpler := _rewritten(op, dtype, *args)) is not None:
        return simpler
    if (mnemonic := OPCODES.get((op, kind(dtype)))) is None:
        raise ModelError(f"there is no {op} of {NAMES[dtype]}")
    result_type = BOOL if op in _COMPARISONS else dtype
    if all(x.op == "const" for x in args):
        with np.errstate(all="ignore"):
            folded = FUNCTIONS[mnemonic](*map(_bits, args))
        return const(np.asarray(folded).view(result_type), result_type)
    return node(op, args, result_type)[0]


def _bits(x: Expr) -> np.ndarray:
    return np.asarray(x.payload, x.dtype).view(storage(x.dtype))


def _is(x: Expr, number: float) -> bool:
    return x.op == "const" and x.payload == number


def _rewritten(op: str, dtype: np.dtype, a: Expr, b: Expr = FALSE, *_: Expr) -> Expr | None:
    """Operations that have no op of their own, and identities that are exact."""
    is_float, unsigned = dtype.kind == "f", kind(dtype) == "u"
    match op:
        case "gt" | "ge":
            return _apply("lt" if op == "gt" else "le", b, a)
        case "isnan":
            return a != a if is_float else FALSE
        case "not" if dtype == BOOL and a.op in ("eq", "ne"):
            return _apply("ne" if a.op == "eq" else "eq", *a.args)
        case "not":
            return a ^ const(-1, dtype)
        case "neg" | "sub" if dtype == BOOL:
            raise ModelError(f"there is no {op} of bool")
        case "neg" if not is_float:
            return 0 - a
        case "abs" if unsigned or (dtype == I64 and a.low >= 0):
            return a
        case "floor" | "ceil" | "trunc" | "round" if not is_float:
            return a
        case "floordiv" if is_float or unsigned:
            return (a / b).floor()
        case "mod" if unsigned:
            return a.fmod(b)
        case "mod":
            rest = a.fmod(b)
            return select((rest != 0) & ((rest < 0) != (b < 0)), rest + b, rest)
        case "div" | "fmod" if dtype == I64 and a.low >= 0 and b.low >= 0:
            return a // b if op == "div" else a % b
        case "min" | "max" | "add" | "mul" if dtype == BOOL:
            return a & b if op in ("min", "mul") else a | b
        case "and" | "or" if dtype == BOOL:
            neutral, absorbing = (TRUE, FALSE) if op == "and" else (FALSE, TRUE)
            if a is absorbing or b is absorbing:
                return absorbing
            return b if a is neutral else a if b is neutral or a is b else None
        case "mul" if _is(a, 1):
            return b
        case "mul" | "div" | "pow" if _is(b, 1):
            return a
        case "add" | "sub" | "shl" | "shr" if not is_float and _is(b, 0):
            return a
        case "pow" if _is(b, 2) or _is(b, 3):
            return a * a if _is(b, 2) else a * a * a
    return None


def maximum(a: Any, b: Any) -> Any:
    """NaN if either is."""
    return apply("max", a, b)


def minimum(a: Any, b: Any) -> Any:
    return apply("min", a, b)


def clamp(x: Any, low: Any, high: Any) -> Any:
    """`high` wins if the bounds cross."""
    return minimum(maximum(x, low), high)


def select(condition: Any, a: Any, b: Any) -> Any:
    """Both arms are evaluated: guard a load with `Tensor.get`, not with this."""
    return elementwise(_select, condition, a, b)


def _select(condition: Any, *arms: Any) -> Expr:
    (a, b), condition = _unify(arms), literal(condition)
    if condition.dtype != BOOL:
        raise ModelError(f"a condition must be a bool, not {NAMES[condition.dtype]}")
    if condition.op == "const" or a is b:
        return a if condition is TRUE else b
    if a.op == "load" and a.args[0] is condition and b is const(0, b.dtype):
        return a
    if "narrow" in (a.op, b.op):
        wide = widened(a.dtype)
        return narrowed(_select(condition, cast(a, wide), cast(b, wide)), a.dtype)
    if a.dtype == I64:
        return integers.atom("select", (condition, a, b), min(a.low, b.low), max(a.high, b.high))
    return node("select", (condition, a, b), a.dtype)[0]


def narrowed(x: Expr, dtype: np.dtype, is_cast: bool = False) -> Expr:
    """`x` as a narrow type, not rounded yet. Arithmetic uses `x` itself, unless it `is_cast`."""
    return node("narrow", (x,), dtype, is_cast)[0]


def convert(x: Any, dtype: np.dtype, saturate: bool = False) -> Expr:
    """A rule's cast. If it is the last step of a formula, the builder decides when it rounds."""
    x = literal(x)
    if dtype not in dtypes.HALVES or x.dtype in (dtype, STRING):
        return cast(x, dtype, saturate)
    return narrowed(_before_rounding(x, dtype), dtype, is_cast=True)


def _before_rounding(x: Expr, dtype: np.dtype) -> Expr:
    """The float32 that rounds to the same narrow float as `x` itself does."""
    is_long = x.dtype.kind != "f" and x.dtype.itemsize > 2
    if x.dtype == F64 or (is_long and dtype == dtypes.BF16):
        return narrow.round_to_odd(cast(x, F64))
    return cast(x, F32)


def rounded(x: Expr) -> Expr:
    """Make a pending rounding to a narrow type happen."""
    return cast(x.args[0], x.dtype) if x.op == "narrow" else x


def cast(x: Any, dtype: np.dtype, saturate: bool = False) -> Expr:
    x = literal(x)
    source = x.dtype
    if source == dtype:
        return x
    if x.op == "narrow":
        return cast(rounded(x) if x.payload else x.args[0], dtype, saturate)
    if STRING in (source, dtype):
        raise ModelError(f"cannot cast {NAMES[source]} to {NAMES[dtype]}")
    if widened(source) != source and source != F16:
        return cast(narrow.decode(x), dtype, saturate)
    if widened(dtype) == F32 and F32 not in (source, dtype):
        return cast(_before_rounding(x, dtype), dtype, saturate)
    if source.kind == "f" and dtypes.is_integer(dtype) and widened(dtype) != dtype:
        low, high = dtypes.integer_range(dtype)
        x = select((x > low - 1) & (x < high + 1), x, 0)  # as ml_dtypes does
    if widened(dtype) != dtype and dtype != F16:
        return narrow.encode(cast(x, widened(dtype)), dtype, saturate)
    if source == F16 and dtype != F32:
        return cast(cast(x, F32), dtype)
    if dtype == BOOL:
        return x != 0
    if source.kind == "f" and dtype.kind != "f" and dtype.itemsize < 4:
        return cast(cast(x, I32), dtype)  # wraps, as numpy and ONNX Runtime do
    if source.kind == "f" and dtype == dtypes.U32:
        return cast(cast(x, I64), dtype)
    if storage(source) == storage(dtype):
        return bitcast(x, dtype)
    if x.op == "const":
        with np.errstate(all="ignore"):
            folded = CASTS[cast_opcode(source, dtype)](_bits(x), storage(dtype))
        return const(folded.view(dtype), dtype)
    if x.op == "cast" and x.args[0].dtype == dtype and _is_lossless(x):
        return x.args[0]
    if dtype == I64 and source.kind != "f":
        return integers.atom("cast", (x,), *dtypes.integer_range(source))
    return node("cast", (x,), dtype)[0]


def _is_lossless(conversion: Expr) -> bool:
    (x,), dtype = conversion.args, conversion.dtype
    if x.dtype == I64 and dtype in (I32, F64) and not x.is_data:  # exporters keep sizes in int32
        return dtype == F64 or (-(1 << 31) <= x.low and x.high < 1 << 31)
    return x.dtype.kind == dtype.kind and x.dtype.itemsize < dtype.itemsize


def bitcast(x: Expr, dtype: np.dtype) -> Expr:
    x = rounded(x)
    if x.op == "bitcast":
        x = x.args[0]
    if x.dtype == dtype:
        return x
    if storage(x.dtype).itemsize != storage(dtype).itemsize:
        raise ModelError(f"{NAMES[x.dtype]} and {NAMES[dtype]} differ in size")
    if BOOL in (x.dtype, dtype):
        return x != 0 if dtype == BOOL else bitcast(cast(x, dtypes.U8), dtype)
    if x.op == "const" and dtype != STRING:
        return const(_bits(x).view(dtype), dtype)
    return node("bitcast", (x,), dtype)[0]


def zero(dtype: np.dtype) -> Expr:
    """All bits clear: what a masked load gives. For strings, the empty one."""
    return bitcast(const(0, storage(dtype)), dtype)


def load(tensor: Tensor, indices: Sequence[Expr], mask: Expr = TRUE) -> Expr:
    if mask is FALSE:
        return zero(tensor.dtype)
    if (known := tensor.peek(indices)) is not None:
        return select(mask, masked(known, mask), zero(tensor.dtype))
    return node("load", (mask, *indices), tensor.dtype, tensor, id(tensor))[0]


def masked(x: Expr, mask: Expr) -> Expr:
    """`x` with every load turned off where `mask` is false."""
    if mask is TRUE:
        return x

    def guard(part: Expr) -> Expr:
        return load(part.payload, part.args[1:], mask & part.args[0]) if part.op == "load" else part

    return transform(x, guard, lambda part: part.loads)


def identity(combiner: str, dtype: np.dtype) -> Expr:
    """What a reduction of nothing gives."""
    if combiner in ("max", "min") and dtype != STRING:
        ends = (-np.inf, np.inf) if dtypes.is_float(dtype) else dtypes.integer_range(dtype)
        return const(ends[combiner == "min"], dtype)
    return const({"mul": 1, "and": -1}.get(combiner, 0), dtype)


def reduce(combiner: str, loops: Sequence[Expr], term: Expr) -> Expr:
    """`term` combined over all values of the vars `loops`."""
    dtype = term.dtype
    if widened(dtype) != dtype:
        return narrowed(reduce(combiner, loops, cast(term, widened(dtype))), dtype)
    if dtype == BOOL:
        combiner = {"max": "or", "add": "or", "min": "and", "mul": "and"}.get(combiner, combiner)
    elif dtype.kind == "u" and combiner in ("max", "min"):
        flip = identity("max", storage(dtype))
        return bitcast(reduce(combiner, loops, bitcast(term, flip.dtype) ^ flip) ^ flip, dtype)
    if any(loop.extent == 0 for loop in loops):
        return identity(combiner, dtype)
    single = {loop: const(0, I64) for loop in loops if loop.extent == 1}
    loops, term = [loop for loop in loops if loop not in single], substitute(term, single)
    if not loops:
        return term
    key = (combiner, *(loop.serial for loop in loops))
    made, new = node("reduce", (term,), dtype, (combiner, tuple(loops)), key)
    if new:
        extents = (as_index(loop.extent).leaves for loop in loops)
        made.leaves = made.leaves.difference(loops).union(*extents)
    return made


def rebuild(x: Expr, args: Sequence[Expr]) -> Expr:
    """The same operation on other arguments."""
    match x.op:
        case "poly" if x.is_data:
            return integers.wrapping(partial(integers.evaluated, x), args)
        case "poly":
            return integers.evaluated(x, *args)
        case "load":
            return load(x.payload, args[1:], args[0])
        case "reduce":
            return reduce(x.payload[0], x.payload[1], args[0])
        case "select":
            return _select(*args)
        case "cast":
            return cast(args[0], x.dtype)
        case "bitcast":
            return bitcast(args[0], x.dtype)
        case "narrow":
            return narrowed(args[0], x.dtype, x.payload)
    return _apply(x.op, *args)


def transform(
    x: Expr,
    change: Callable[[Expr], Expr],
    affects: Callable[[Expr], bool] = lambda _: True,
    done: dict[Expr, Expr] | None = None,
) -> Expr:
    """Rewrite bottom-up with `change`, skipping the parts that `affects` rules out."""
    results = {} if done is None else done
    for part in bottom_up(x, lambda part: part not in results and affects(part)):
        args = [results.get(arg, arg) for arg in part.args]
        same = all(map(operator.is_, args, part.args))
        results[part] = change(part if same else rebuild(part, args))
    return results.get(x, x)


def substitute(x: Expr, values: Mapping[Expr, Any]) -> Expr:
    """Put `values` in place of vars and run-time values."""
    return substitute_all([x], values)[0]


def substitute_all(expressions: Sequence[Expr], values: Mapping[Expr, Any]) -> list[Expr]:
    done = {key: literal(new, key.dtype) for key, new in values.items()}
    return [
        transform(x, lambda part: part, lambda part: not part.leaves.isdisjoint(values), done)
        for x in expressions
    ]


def replace(x: Expr, parts: Mapping[Expr, Expr]) -> Expr:
    """Put other expressions in place of any parts."""
    return transform(x, lambda part: part, done=dict(parts)) if parts else x
