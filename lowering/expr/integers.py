"""int64 arithmetic in a normal form: polynomials over whatever is not a sum or a product.

With the bounds of sizes and loop indices, this is what makes shape computations vanish, and
`(i * n + j) // n` come out as `i`.
"""

import math
from collections.abc import Callable, Iterable, Sequence

from lowerline.lowering.expr.nodes import (
    FALSE,
    INT64_RANGE,
    MAX_SIZE,
    TRUE,
    Dim,
    Expr,
    as_dim,
    as_index,
    const,
    node,
    remembered,
)
from lowerline.support.dtypes import BOOL, I64
from lowerline.support.stack import recursive

Terms = dict[tuple[Expr, ...], int]
_HALF, _WHOLE = 1 << 63, 1 << 64
_MOST_TERMS, _HIGHEST_DEGREE = 256, 16  # larger products are not multiplied out


def terms(x: Expr) -> Terms:
    if x.op == "poly":
        return dict(x.payload)
    if x.op == "const":
        return {(): x.payload} if x.payload else {}
    return {(x,): 1}


def polynomial(parts: Terms) -> Expr:
    keyed = [
        (tuple([factor.serial for factor in m]), wrapped, m)
        for m, c in parts.items()
        if (wrapped := (c + _HALF) % _WHOLE - _HALF)
    ]
    keyed.sort()  # the first items all differ
    if not keyed or (len(keyed) == 1 and not keyed[0][0]):
        return const(keyed[0][1] if keyed else 0, I64)
    if len(keyed) == 1 and keyed[0][1] == 1 and len(keyed[0][2]) == 1:
        return keyed[0][2][0]
    atoms = tuple({factor: None for _, _, m in keyed for factor in m})
    payload = tuple([(m, c) for _, c, m in keyed])
    made, new = node("poly", atoms, I64, payload, tuple([t[:2] for t in keyed]))
    if new:
        low = high = 0
        for factors, coefficient in payload:
            least = most = coefficient
            for f in factors:
                ends = (least * f.low, least * f.high, most * f.low, most * f.high)
                least, most = min(ends), max(ends)
            low, high = low + least, high + most
        if not made.is_data or (INT64_RANGE[0] <= low and high <= INT64_RANGE[1]):
            made.low, made.high = max(low, INT64_RANGE[0]), min(high, INT64_RANGE[1])
    return made


def atom(op: str, args: tuple[Expr, ...], low: int, high: int) -> Expr:
    if low == high:
        return const(low, I64)
    made, _ = node(op, args, I64)
    made.low, made.high = max(low, INT64_RANGE[0]), min(high, INT64_RANGE[1])
    return made


def wrapping(combine: Callable[..., Expr], operands: Sequence[Expr]) -> Expr:
    """Sums and products of tensors' elements, which may overflow even if they come from indices.

    Such operands are marked as data, by a bitcast, since sizes are taken never to overflow.
    """
    result = combine(*operands)
    if result.is_data or (INT64_RANGE[0] < result.low and result.high < INT64_RANGE[1]):
        return result
    marked = [atom("bitcast", (x,), x.low, x.high) for x in operands]
    for x in marked:
        x.is_data = x.op != "const"
    return combine(*marked)


@remembered
def add(a: Expr, b: Expr, sign: int = 1) -> Expr:
    total = terms(a)
    for factors, coefficient in terms(b).items():
        total[factors] = total.get(factors, 0) + sign * coefficient
    return polynomial(total)


def subtract(a: Expr, b: Expr) -> Expr:
    return add(a, b, -1)


@remembered
def multiply(a: Expr, b: Expr) -> Expr:
    left, right = terms(a), terms(b)
    degrees = [max(map(len, parts), default=0) for parts in (left, right)]
    if all(degrees) and (len(left) * len(right) > _MOST_TERMS or sum(degrees) > _HIGHEST_DEGREE):
        return atom("mul", (a, b), *INT64_RANGE)
    total: Terms = {}
    for m, c in left.items():
        for n, d in right.items():
            factors = tuple(sorted(m + n, key=lambda f: f.serial)) if m and n else m + n
            total[factors] = total.get(factors, 0) + c * d
    return polynomial(total)


def evaluated(poly: Expr, *args: Expr) -> Expr:
    """The polynomial of other arguments."""
    new, total = dict(zip(poly.args, args)), {}
    for factors, coefficient in poly.payload:
        term = const(coefficient, I64)
        for factor in factors:
            term = multiply(term, new[factor])
        for key, scale in terms(term).items():
            total[key] = total.get(key, 0) + scale
    return polynomial(total)


def product(sizes: Iterable[Dim]) -> Dim:
    return as_dim(math.prod(sizes))


def _may_wrap(x: Expr) -> bool:
    return x.is_data and x.op == "poly" and (x.low, x.high) == INT64_RANGE


@remembered
@recursive
def _ceiling(x: Expr) -> Expr:
    """An upper bound in terms of sizes, without loop indices where they can be removed."""
    if x.op == "var":
        return as_index(x.extent - 1)
    if x.op == "mod" and x.args[1].low >= 0 and not x.args[1].is_data:
        return x.args[1] - 1
    if x.op == "floordiv" and x.args[0].low >= 0 and x.args[1].low >= 0 and not x.is_data:
        quotient, rest = _split(_ceiling(x.args[0]) + 1, x.args[1])
        return quotient - 1 if rest == 0 else x
    if x.op != "poly" or x.is_data:
        return x
    total = const(0, I64)
    for factors, coefficient in x.payload:
        grows = coefficient > 0 and all(factor.low >= 0 for factor in factors)
        total = total + math.prod(map(_ceiling, factors) if grows else factors, start=coefficient)
    return total


@remembered
def at_most(a: Expr, b: Expr, margin: int = 0) -> bool:
    """Whether `a + margin <= b` is certain."""
    if a.high + margin <= b.low or (a is b and margin <= 0):
        return True
    if a.low + margin > b.high or _may_wrap(a) or _may_wrap(b):
        return False
    if a.op == "min" and any(at_most(arg, b, margin) for arg in a.args if not arg.args[1:]):
        return True
    if a.high - b.low > INT64_RANGE[1] and (
        a.is_data or b.is_data or min(a.low, b.low) < -(1 << 62)
    ):
        return False
    if a.low - b.high < INT64_RANGE[0]:
        return False
    excess = subtract(a, b)
    return excess.high <= -margin or _ceiling(excess).high <= -margin


@remembered
def compare(op: str, a: Expr, b: Expr) -> Expr:
    if op in ("lt", "le"):
        if at_most(a, b, op == "lt"):
            return TRUE
        if at_most(b, a, op == "le"):
            return FALSE
        return node(op, (a, b), BOOL)[0]
    if a is b or at_most(a, b, 1) or at_most(b, a, 1):
        return TRUE if (a is b) == (op == "eq") else FALSE
    return node(op, (a, b) if a.serial < b.serial else (b, a), BOOL)[0]


@remembered
def extreme(op: str, a: Expr, b: Expr) -> Expr:
    """`min` or `max`."""
    for small, large in ((a, b), (b, a)):
        if at_most(small, large):
            return small if op == "min" else large
    for inner, other in ((a, b), (b, a)):
        if inner.op == op and any(arg is other for arg in inner.args):
            return inner
    pick = min if op == "min" else max
    args = (a, b) if a.serial < b.serial else (b, a)
    made = atom(op, args, pick(a.low, b.low), pick(a.high, b.high))
    if (made.low, made.high) == (0, MAX_SIZE):
        made.is_data = False  # see Builder.size
    return made


def _without(factors: tuple[Expr, ...], removed: tuple[Expr, ...]) -> tuple[Expr, ...] | None:
    rest = list(factors)
    for factor in removed:
        position = next((i for i, other in enumerate(rest) if other is factor), None)
        if position is None:
            return None
        del rest[position]
    return tuple(rest)


def _split(a: Expr, b: Expr) -> tuple[Expr, Expr]:
    """`a` as `quotient * b + rest`, with the visible multiples of `b` taken out of the rest."""
    best = const(0, I64), a
    if _may_wrap(a) or b.is_data or b.high <= 0:
        return best
    for lead, scale in terms(b).items():
        parts: Terms = {}
        for factors, coefficient in terms(a).items():
            if (rest := _without(factors, lead)) is not None:
                if coefficient % scale == 0 or (b.op == "const" and not factors):
                    parts[rest] = coefficient // scale
        quotient = polynomial(parts)
        rest = subtract(a, multiply(quotient, b))
        if b.op == "const" or len(terms(rest)) < len(terms(best[1])):
            best = quotient, rest
    return best


@remembered
def divide(a: Expr, b: Expr) -> tuple[Expr, Expr]:
    """The floored quotient and remainder."""
    zero = const(0, I64)
    if b.op == "const" and (a.op == "const" or b.payload in (0, 1)):
        if a.op == "const" and b.payload:
            return const(a.payload // b.payload, I64), const(a.payload % b.payload, I64)
        return (a if b.payload else zero), zero
    quotient, rest = _split(a, b)
    if rest is zero or (rest.low >= 0 and at_most(rest, b, 1)):
        return quotient, rest
    if b.op != "const":
        quotient, rest = (zero, a) if rest.low < 0 or b.low < 0 else (quotient, rest)
        low, high = (0, rest.high) if min(rest.low, b.low) >= 0 else INT64_RANGE
        remainder = atom(
            "mod", (rest, b), *((0, max(1, b.high - 1)) if b.low >= 0 else INT64_RANGE)
        )
        return quotient + atom("floordiv", (rest, b), low, high), remainder
    divisor = b.payload
    if divisor < 0:
        return atom("floordiv", (a, b), *INT64_RANGE), atom("mod", (a, b), divisor + 1, 0)
    if rest.low // divisor == rest.high // divisor:
        return quotient + rest.low // divisor, rest - rest.low // divisor * divisor
    if not _may_wrap(rest):
        for unit in sorted(
            {math.gcd(c, divisor) for c in terms(rest).values()} - {1}, reverse=True
        ):
            large, small = _split(rest, const(unit, I64))
            if unit < divisor and small.low >= 0 and small.high < unit:
                inner, remainder = divide(large, const(divisor // unit, I64))
                return quotient + inner, remainder * unit + small
    remainder = atom("mod", (rest, b), 0, divisor - 1)
    if rest.op == "floordiv" and rest.args[1].op == "const" and 0 < rest.args[1].low < MAX_SIZE:
        if divisor < 1 << 20:
            return quotient + divide(rest.args[0], rest.args[1] * divisor)[0], remainder
    whole = atom("floordiv", (rest, b), rest.low // divisor, rest.high // divisor)
    return quotient + whole, remainder


@remembered
def recombined(address: Expr) -> Expr:
    """Undo a split into digits: `i // n * n + i % n` is `i`."""
    for remainder in [x for x in (address, *address.args) if x.op == "mod"]:
        dividend, divisor = remainder.args
        factor, rest = coefficient(address, remainder)
        merged = rest + factor * (dividend - divide(dividend, divisor)[0] * divisor)
        if _digits(merged) < _digits(address):
            return recombined(merged)
    return address


def _digits(x: Expr) -> int:
    return sum(arg.op in ("mod", "floordiv") for arg in (x.args if x.op == "poly" else (x,)))


@remembered
def coefficient(x: Expr, factor: Expr) -> tuple[Expr, Expr]:
    """`x` as `coefficient * factor + rest`. Either may still hold the factor inside an atom."""
    with_it: Terms = {}
    rest: Terms = {}
    for factors, scale in terms(x).items():
        others = _without(factors, (factor,))
        (rest if others is None else with_it)[factors if others is None else others] = scale
    return polynomial(with_it), polynomial(rest)


@remembered
def stride(x: Expr, loop: Expr) -> Dim | None:
    """How much `x` grows with each step of a loop; None if that is not the same at every step."""
    if loop not in x.leaves:
        return 0
    step, rest = coefficient(x, loop)
    return None if loop in step.leaves or loop in rest.leaves else as_dim(step)


def linearize(indices: Iterable[Dim], shape: Iterable[Dim]) -> Expr:
    """The row-major position of an element."""
    total: Terms = {}
    step = const(1, I64)
    for index, size in reversed(list(zip(indices, shape))):
        for factors, scale in terms(multiply(as_index(index), step)).items():
            total[factors] = total.get(factors, 0) + scale
        step = multiply(step, as_index(size))
    return recombined(polynomial(total))


def delinearize(position: Dim, shape: Iterable[Dim]) -> list[Expr]:
    """The indices of the element at a row-major position."""
    sizes, indices, rest = list(shape), [], as_index(position)
    for size in reversed(sizes[1:]):
        rest, index = divide(rest, as_index(size))
        indices.append(index)
    return [rest, *reversed(indices)][: len(sizes)]
