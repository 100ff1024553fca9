"""int64 arithmetic in a normal form: polynomials over whatever is not a sum or a product.

With the bounds of sizes and loop indices, this is what makes shape computations vanish, and
`(i * n + j) // n` come out as `i`.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from functools import reduce
from operator import attrgetter

from lowerline.lowering.expr.nodes import (
    FALSE,
    INT64_RANGE,
    MAX_SIZE,
    TRUE,
    ZERO,
    Apply,
    Const,
    Dim,
    Expr,
    Var,
    as_dim,
    as_index,
    integer,
    interned,
    memoized,
    node,
    serials,
)
from lowerline.lowering.expr.opcodes import Op
from lowerline.support.dtypes import BOOL, I64

Factors = tuple[Expr, ...]
Terms = dict[Factors, int]
"""The coefficient of each product."""

_HALF, _WHOLE = 1 << 63, 1 << 64
_SERIAL = attrgetter("serial")
_TALLEST_PROOF = 48  # it bounds the depth of a recursion
_MOST_TERMS, _HIGHEST_DEGREE = 256, 16  # larger products are not multiplied out


class Polynomial(Expr):
    """An int64 sum of products of its arguments, with no constant term. See `Offset`."""

    __slots__ = ("terms",)

    def __init__(self, rows: Sequence[tuple[object, int, Factors]]) -> None:
        self.terms: Terms = {}
        """In the order of their factors' serial numbers. Nothing may change it."""
        atoms: dict[Expr, None] = {}
        low = high = 0
        for _, coefficient, factors in rows:
            self.terms[factors] = least = most = coefficient
            for f in factors:
                atoms[f] = None
                if least >= 0 and f.low >= 0:
                    least, most = least * f.low, most * f.high
                else:
                    ends = (least * f.low, least * f.high, most * f.low, most * f.high)
                    least, most = min(ends), max(ends)
            low, high = low + least, high + most
        Expr.__init__(self, tuple(atoms), I64)
        _bound(self, low, high)

    def rebuilt(self, args: Sequence[Expr]) -> Expr:
        return wrapping(self._evaluated, args) if self.is_data else self._evaluated(*args)

    def _evaluated(self, *args: Expr) -> Expr:
        new, total, offset = dict(zip(self.args, args)), {}, 0
        for factors, coefficient in self.terms.items():
            term = new[factors[0]]
            for factor in factors[1:]:
                term = multiply(term, new[factor])
            offset += _accumulate(total, term, coefficient)
        return shifted(_linear(total), offset)

    def __repr__(self) -> str:
        return " + ".join("*".join(map(repr, (c, *m))) for m, c in self.terms.items())


class Offset(Expr):
    """Its argument plus a constant. Unrolled code has many addresses with one argument."""

    __slots__ = ("amount",)

    def __init__(self, base: Expr, amount: int) -> None:
        self.args, self.dtype, self.op, self.serial = (base,), I64, None, next(serials)
        self.leaves, self.height = base.leaves, base.height + 1
        self.has_loads, self.is_data, self.amount = base.has_loads, base.is_data, amount
        self.low, self.high = INT64_RANGE
        low, high = base.low + amount, base.high + amount
        if not base.is_data:  # a bound that was cut off at the end of the range stays there
            low = -_HALF if base.low == -_HALF else low
            high = _HALF - 1 if base.high == _HALF - 1 else high
        _bound(self, low, high)

    def rebuilt(self, args: Sequence[Expr]) -> Expr:
        if self.is_data:
            return wrapping(lambda base: shifted(base, self.amount), args)
        return shifted(args[0], self.amount)

    def label(self) -> tuple[str, ...]:
        return "offset", str(self.amount)

    def __repr__(self) -> str:
        return f"{self.args[0]!r} + {self.amount}"


SUMS = (Polynomial, Offset)


def _bound(x: Expr, low: int, high: int) -> None:
    if -_HALF <= low and high < _HALF:
        x.low, x.high = low, high
    elif not x.is_data:
        x.low, x.high = max(low, -_HALF), min(high, _HALF - 1)


class AsData(Expr):
    """A size or an index as an element of a tensor, so that arithmetic on it may overflow."""

    __slots__ = ()

    def rebuilt(self, args: Sequence[Expr]) -> Expr:
        return args[0]  # `wrapping` marks it again, if that is still needed


def terms(x: Expr) -> Terms:
    """Nothing may change the result."""
    if type(x) is Polynomial:
        return x.terms
    if type(x) is Offset:
        return {(): x.amount, **terms(x.args[0])}
    if type(x) is Const:
        return {(): x.low} if x.low else {}
    return {(x,): 1}


def _accumulate(total: Terms, x: Expr, scale: int) -> int:
    """Add `scale * x` to the terms, but for its constant, which is the result."""
    offset = 0
    if type(x) is Offset:
        offset, x = x.amount * scale, x.args[0]
    if type(x) is Polynomial:
        for factors, coefficient in x.terms.items():
            total[factors] = total.get(factors, 0) + coefficient * scale
    elif type(x) is Const:
        return x.low * scale
    else:
        total[x,] = total.get((x,), 0) + scale
    return offset


def polynomial(parts: Terms) -> Expr:
    return shifted(_linear(parts), parts.get((), 0))


def _linear(parts: Terms) -> Expr:
    """Without the constant term."""
    rows = []
    for factors, c in parts.items():
        if factors and (c := c if -_HALF <= c < _HALF else (c + _HALF) % _WHOLE - _HALF):
            key = (factors[0].serial,) if len(factors) == 1 else tuple(map(_SERIAL, factors))
            rows.append((key, c, factors))
    if len(rows) > 1:
        rows.sort()  # the first items all differ
    elif not rows:
        return ZERO
    elif rows[0][1] == 1 and len(rows[0][2]) == 1:
        return rows[0][2][0]
    flat: list[int | None] = []  # a tuple for each term would keep the collector busy
    for key, c, _ in rows:
        flat += (*key, c, None)
    return interned(tuple(flat), Polynomial, rows)


def shifted(x: Expr, amount: int) -> Expr:
    """`x + amount`"""
    if not amount:
        return x
    if type(x) is Const:
        return integer(x.low + amount)
    if type(x) is Offset:
        x, amount = x.args[0], x.amount + amount
    amount = (amount + _HALF) % _WHOLE - _HALF
    return interned((x.serial, amount), Offset, x, amount) if amount else x


def bounded(x: Expr, low: int, high: int) -> Expr:
    """A node that is no polynomial, with the bounds that its maker knows."""
    if low == high:
        return integer(low)
    x.low, x.high = max(low, -_HALF), min(high, _HALF - 1)
    return x


def _atom(op: Op, a: Expr, b: Expr, low: int, high: int) -> Expr:
    return bounded(node(Apply, (a, b), I64, op), low, high)


def wrapping(combine: Callable[..., Expr], operands: Sequence[Expr]) -> Expr:
    """Sums and products of tensors' elements, which may overflow even if they come from indices."""
    result = combine(*operands)
    if result.is_data or (INT64_RANGE[0] < result.low and result.high < INT64_RANGE[1]):
        return result
    marked = [bounded(node(AsData, (x,), I64), x.low, x.high) for x in operands]
    for x in marked:
        x.is_data = type(x) is AsData
    return combine(*marked)


def add(a: Expr, b: Expr, sign: int = 1) -> Expr:
    if type(b) is Const:
        return shifted(a, sign * b.low)
    offset = 0
    if type(a) is Offset:
        offset, a = a.amount, a.args[0]
    if type(b) is Offset:
        offset, b = offset + sign * b.amount, b.args[0]
    return shifted(_sum(a, b, sign), offset)


@memoized
def _sum(a: Expr, b: Expr, sign: int) -> Expr:
    total: Terms = {}
    offset = _accumulate(total, a, 1) + _accumulate(total, b, sign)
    return shifted(_linear(total), offset)


def subtract(a: Expr, b: Expr) -> Expr:
    return add(a, b, -1)


@memoized
def multiply(a: Expr, b: Expr) -> Expr:
    total: Terms = {}
    if type(a) is Const or type(b) is Const:
        offset = _accumulate(total, b, a.low) if type(a) is Const else _accumulate(total, a, b.low)
        return shifted(_linear(total), offset)
    left, right = terms(a), terms(b)
    degrees = [max(map(len, parts), default=0) for parts in (left, right)]
    if len(left) * len(right) > _MOST_TERMS or sum(degrees) > _HIGHEST_DEGREE:
        return _atom(Op.MUL, a, b, *INT64_RANGE)
    for m, c in left.items():
        for n, d in right.items():
            factors = tuple(sorted(m + n, key=_SERIAL)) if m and n else m + n
            total[factors] = total.get(factors, 0) + c * d
    return polynomial(total)


def product(sizes: Iterable[Dim]) -> Dim:
    static, dynamic = 1, None
    for size in sizes:
        if isinstance(size, Expr):
            dynamic = size if dynamic is None else dynamic * size
        else:
            static *= int(size)
    return static if dynamic is None else as_dim(dynamic if static == 1 else dynamic * static)


def _may_wrap(x: Expr) -> bool:
    return x.is_data and isinstance(x, SUMS) and (x.low, x.high) == INT64_RANGE


@memoized
def _ceiling(x: Expr) -> Expr:
    """An upper bound in terms of sizes, without loop indices where they can be removed."""
    if x.height > _TALLEST_PROOF:
        return x
    if isinstance(x, Var):
        return as_index(x.extent - 1)
    if isinstance(x, Offset) and not x.is_data:
        return shifted(_ceiling(x.args[0]), x.amount)
    if x.op in (Op.MOD, Op.FLOORDIV) and (divisor := x.args[-1]).low >= 0 and not divisor.is_data:
        if x.op is Op.MOD:
            return divisor - 1
        if x.args[0].low >= 0 and not x.is_data:
            quotient, rest = _split(_ceiling(x.args[0]) + 1, divisor)
            return quotient - 1 if rest == 0 else x
    if not isinstance(x, Polynomial) or x.is_data:
        return x
    total, offset = {}, 0
    for factors, coefficient in x.terms.items():
        grows = coefficient > 0 and all(factor.low >= 0 for factor in factors)
        term = reduce(multiply, map(_ceiling, factors) if grows else factors)
        offset += _accumulate(total, term, coefficient)
    return shifted(_linear(total), offset)


def _is_sum(x: Expr) -> bool:
    return all(c > 0 for factors, c in terms(x).items() if factors)


def _is_static(x: Expr) -> bool:
    return all(type(leaf.extent) is int for leaf in x.leaves if type(leaf) is Var)


@memoized
def at_most(a: Expr, b: Expr, margin: int = 0) -> bool:
    """Whether `a + margin <= b` is certain."""
    if a.high + margin <= b.low or (a is b and margin <= 0):
        return True
    if a.low + margin > b.high or _may_wrap(a) or _may_wrap(b):
        return False
    if a.op is Op.MIN and any(at_most(arg, b, margin) for arg in a.args if not arg.args[1:]):
        return True
    if a.high - b.low > INT64_RANGE[1] and (
        a.is_data or b.is_data or min(a.low, b.low) < -(1 << 62)
    ):
        return False
    if a.low - b.high < INT64_RANGE[0]:
        return False
    if (type(a) is Const and _is_sum(b)) or (type(b) is Const and _is_sum(a) and _is_static(a)):
        return False  # nothing can cancel, so the bounds have said it all
    excess = subtract(a, b)
    return excess.high <= -margin or _ceiling(excess).high <= -margin


@memoized
def compare(op: Op, a: Expr, b: Expr) -> Expr:
    if op in (Op.LT, Op.LE):
        if at_most(a, b, op == Op.LT):
            return TRUE
        if at_most(b, a, op == Op.LE):
            return FALSE
        return node(Apply, (a, b), BOOL, op)
    if a is b or at_most(a, b, 1) or at_most(b, a, 1):
        return TRUE if (a is b) == (op == Op.EQ) else FALSE
    return node(Apply, (a, b) if a.serial < b.serial else (b, a), BOOL, op)


@memoized
def extreme(op: Op, a: Expr, b: Expr) -> Expr:
    """`min` or `max`."""
    for small, large in ((a, b), (b, a)):
        if at_most(small, large):
            return small if op == Op.MIN else large
    for inner, other in ((a, b), (b, a)):
        if inner.op == op and any(arg is other for arg in inner.args):
            return inner
    pick = min if op == Op.MIN else max
    args = (a, b) if a.serial < b.serial else (b, a)
    made = _atom(op, *args, pick(a.low, b.low), pick(a.high, b.high))
    if (made.low, made.high) == (0, MAX_SIZE):
        made.is_data = False  # see Builder.size
    return made


def _without(factors: Factors, removed: Factors) -> Factors | None:
    rest = list(factors)
    for factor in removed:
        position = next((i for i, other in enumerate(rest) if other is factor), None)
        if position is None:
            return None
        del rest[position]
    return tuple(rest)


def _split(a: Expr, b: Expr) -> tuple[Expr, Expr]:
    """`a` as `quotient * b + rest`, with the visible multiples of `b` taken out of the rest."""
    best = ZERO, a
    if _may_wrap(a) or b.is_data or b.high <= 0:
        return best
    if type(b) is Const:
        pairs = [(m, divmod(c, b.low)) for m, c in terms(a).items() if not m or c % b.low == 0]
        if not any(whole for _, (whole, _) in pairs):
            return best
        rest = terms(a) | {m: left for m, (_, left) in pairs}
        return polynomial({m: whole for m, (whole, _) in pairs}), polynomial(rest)
    for lead, scale in terms(b).items():
        parts: Terms = {}
        for factors, coefficient in terms(a).items():
            if (others := _without(factors, lead)) is not None and coefficient % scale == 0:
                parts[others] = coefficient // scale
        quotient = polynomial(parts)
        left = subtract(a, multiply(quotient, b))
        if len(terms(left)) < len(terms(best[1])):
            best = quotient, left
    return best


@memoized
def divide(a: Expr, b: Expr) -> tuple[Expr, Expr]:
    """The floored quotient and remainder."""
    if isinstance(b, Const) and (isinstance(a, Const) or b.low in (0, 1)):
        if isinstance(a, Const) and b.low:
            return integer(a.low // b.low), integer(a.low % b.low)
        return (a if b.low else ZERO), ZERO
    quotient, rest = _split(a, b)
    if rest is ZERO or (rest.low >= 0 and at_most(rest, b, 1)):
        return quotient, rest
    if not isinstance(b, Const):
        quotient, rest = (ZERO, a) if rest.low < 0 or b.low < 0 else (quotient, rest)
        low, high = (0, rest.high) if min(rest.low, b.low) >= 0 else INT64_RANGE
        remainder = _atom(
            Op.MOD, rest, b, *((0, max(1, b.high - 1)) if b.low >= 0 else INT64_RANGE)
        )
        return quotient + _atom(Op.FLOORDIV, rest, b, low, high), remainder
    divisor = b.low
    if divisor < 0:
        return _atom(Op.FLOORDIV, a, b, *INT64_RANGE), _atom(Op.MOD, a, b, divisor + 1, 0)
    if rest.low // divisor == rest.high // divisor:
        return quotient + rest.low // divisor, rest - rest.low // divisor * divisor
    if not _may_wrap(rest):
        for unit in sorted(
            {math.gcd(c, divisor) for c in terms(rest).values()} - {1}, reverse=True
        ):
            large, small = _split(rest, integer(unit))
            if unit < divisor and small.low >= 0 and small.high < unit:
                inner, remainder = divide(large, integer(divisor // unit))
                return quotient + inner, remainder * unit + small
    remainder = _atom(Op.MOD, rest, b, 0, divisor - 1)
    if (
        rest.op is Op.FLOORDIV
        and isinstance(rest.args[1], Const)
        and 0 < rest.args[1].low < MAX_SIZE
    ):
        if divisor < 1 << 20:
            return quotient + divide(rest.args[0], rest.args[1] * divisor)[0], remainder
    whole = _atom(Op.FLOORDIV, rest, b, rest.low // divisor, rest.high // divisor)
    return quotient + whole, remainder


def recombined(address: Expr) -> Expr:
    """Undo a split into digits: `i // n * n + i % n` is `i`."""
    for remainder in [x for x in _atoms(address) if x.op is Op.MOD]:
        dividend, divisor = remainder.args
        factor, rest = coefficient(address, remainder)
        merged = rest + factor * (dividend - divide(dividend, divisor)[0] * divisor)
        if _digits(merged) < _digits(address):
            return recombined(merged)
    return address


def _digits(x: Expr) -> int:
    return sum(atom.op in (Op.MOD, Op.FLOORDIV) for atom in _atoms(x))


def _atoms(x: Expr) -> Sequence[Expr]:
    x = x.args[0] if type(x) is Offset else x
    return x.args if type(x) is Polynomial else (x,)


@memoized
def coefficient(x: Expr, factor: Expr) -> tuple[Expr, Expr]:
    """`x` as `coefficient * factor + rest`. Either may still hold the factor inside an atom."""
    with_it: Terms = {}
    rest: Terms = {}
    for factors, scale in terms(x).items():
        for position, other in enumerate(factors):
            if other is factor:
                with_it[factors[:position] + factors[position + 1 :]] = scale
                break
        else:
            rest[factors] = scale
    return polynomial(with_it), polynomial(rest)


@memoized
def stride(x: Expr, loop: Expr) -> Dim | None:
    """How much `x` grows with each step of a loop; None if that is not the same at every step."""
    if loop not in x.leaves:
        return 0
    if type(x) is Offset:
        return stride(x.args[0], loop)
    step: Terms = {}
    for factors, scale in terms(x).items():
        for position, factor in enumerate(factors):
            if loop in factor.leaves:
                others = factors[:position] + factors[position + 1 :]
                if factor is not loop or (others and any(loop in f.leaves for f in others)):
                    return None
                step[others] = scale
    return step[()] if len(step) == 1 and () in step else polynomial(step)


def linearize(indices: Iterable[Dim], shape: Iterable[Dim]) -> Expr:
    """The row-major position of an element."""
    total: Terms = {}
    offset, static, dynamic = 0, 1, None
    for index, size in reversed(list(zip(indices, shape))):
        index = as_index(index) if dynamic is None else multiply(as_index(index), dynamic)
        offset += _accumulate(total, index, static)
        if isinstance(size, Expr):
            dynamic = size if dynamic is None else multiply(dynamic, size)
        else:
            static *= int(size)
    return recombined(shifted(_linear(total), offset))


def delinearize(position: Dim, shape: Iterable[Dim]) -> list[Expr]:
    """The indices of the element at a row-major position."""
    sizes, indices, rest = list(shape), [], as_index(position)
    for size in reversed(sizes[1:]):
        rest, index = divide(rest, as_index(size))
        indices.append(index)
    return [rest, *reversed(indices)][: len(sizes)]
