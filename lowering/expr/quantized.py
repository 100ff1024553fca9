"""Recognizes a quantized number in a formula, however a format spells it."""

from __future__ import annotations

from dataclasses import dataclass

from lowerline.lowering.expr import scalars
from lowerline.lowering.expr.access import is_in_bounds
from lowerline.lowering.expr.nodes import TRUE, Const, Expr, as_index, memoized
from lowerline.lowering.expr.opcodes import Op
from lowerline.lowering.expr.scalars import Cast, Select
from lowerline.lowering.expr.tensor import Load, map_loads
from lowerline.lowering.expr.traversal import find
from lowerline.support.dtypes import F32, I32, integer_range, is_integer

Range = tuple[int, int]
"""The least and the greatest value."""

_MOST_STEPS = 1 << 16  # between a code and its zero point; a float32 holds these exactly


@dataclass(frozen=True, eq=False)
class QuantizedNumber:
    """`(code - zero) * scale`, and 0 where the mask is off."""

    code: Expr
    """A narrow integer."""
    load: Load
    """That the code comes from."""
    zero: Expr
    """An int32."""
    scale: Expr
    """A float32, or the int32 1."""
    mask: Expr

    @property
    def steps(self) -> Expr:
        """`code - zero`, as an int32."""
        return scalars.select(self.mask, self.code.cast(I32) - self.zero, 0)

    @property
    def bits(self) -> int:
        """That a code needs in memory: 2, 4, 8 or 16."""
        low, high = range_of(self.code)
        return next(n for n in (2, 4, 8, 16) if high - low < 1 << n)

    @property
    def padded_code(self) -> Expr | None:
        """With the zero point where the mask is off, if the code's type can hold that."""
        if self.mask is TRUE:
            return self.code
        if not fits(range_of(self.zero), integer_range(self.code.dtype)):
            return None
        return _filled(self.code, self.mask, self.zero.cast(self.code.dtype))

    def decode(self, code: Expr) -> Expr:
        return (code.cast(I32) - self.zero).cast(self.scale.dtype) * self.scale


@memoized
def quantized(x: Expr) -> QuantizedNumber | None:
    """Of a float32 or an int32 formula."""
    narrow = [y for y in find(x, Load) if is_integer(y.dtype) and y.dtype.itemsize <= 2]
    if x.dtype not in (F32, I32) or not narrow:
        return None
    load = max(narrow, key=lambda y: (len(y.leaves), as_index(y.tensor.size).high))
    mask, scale, zero = TRUE, scalars.literal(1, x.dtype), scalars.zero(I32)
    while x.args and x is not load:
        is_outer = zero is scalars.zero(I32)
        inner, *others = sorted(x.args, key=lambda arg: load not in set(find(arg, Load)))
        if any(load in set(find(other, Load)) for other in others):
            break
        if isinstance(x, Select) and is_outer and x.args[2] is scalars.zero(x.dtype):
            if inner is not x.args[1] or x.args[0].has_loads:
                break
            mask &= x.args[0]
        elif x.op is Op.MUL and x.dtype == F32 and is_outer:
            scale = scale * _unmasked(others[0])
        elif x.op is Op.SUB and x.dtype in (F32, I32) and inner is x.args[0]:
            if (more := _integer(_unmasked(others[0]))) is None:
                return None
            zero = more if is_outer else zero + more
        elif not _is_exact(x):
            break
        x = inner
    if not is_integer(x.dtype) or list(find(x, Load)) != [load]:
        return None
    found = QuantizedNumber(x, load, zero, scale, mask)
    is_narrow = x.dtype.itemsize <= 2 and magnitude(range_of(found.steps)) <= _MOST_STEPS
    return found if is_narrow else None


def _is_exact(x: Expr) -> bool:
    """Whether it is a conversion of an integer that changes no value."""
    if not isinstance(x, Cast) or not is_integer(x.args[0].dtype):
        return False
    return x.dtype == F32 or (x.dtype == I32 and x.args[0].dtype.itemsize < 4)


def _integer(x: Expr) -> Expr | None:
    """As an int32, if it is known to be a small integer."""
    if isinstance(x, Const):
        return (
            x.cast(I32)
            if abs(float(x.number)) <= _MOST_STEPS and float(x.number) % 1 == 0
            else None
        )
    x = x.args[0] if _is_exact(x) else x
    return x.cast(I32) if is_integer(x.dtype) and magnitude(range_of(x)) <= _MOST_STEPS else None


def _unmasked(x: Expr) -> Expr:
    """A scale or a zero point is the same in the padding."""
    return map_loads(x, lambda y: y.tensor.load(y.indices) if is_in_bounds(y) else y)


def _filled(code: Expr, mask: Expr, fill: Expr) -> Expr:
    """With the choice next to the load, where vector code turns it into a choice of pointers."""
    if isinstance(code, scalars.Bitcast):
        return _filled(code.args[0], mask, fill.bitcast(code.args[0].dtype)).bitcast(code.dtype)
    return scalars.select(mask, code, fill)


def range_of(x: Expr) -> Range:
    """Of an integer, by its type and by how it came about."""
    whole = found = integer_range(x.dtype)
    if isinstance(x, Const):
        found = int(x.number), int(x.number)
    elif isinstance(x, Cast | scalars.Bitcast) and is_integer(x.args[0].dtype):
        found = range_of(x.args[0])
    elif isinstance(x, Select):
        (a, b), (c, d) = map(range_of, x.args[1:])
        found = min(a, c), max(b, d)
    elif x.op in (Op.ADD, Op.SUB):
        (a, b), (c, d) = map(range_of, x.args)
        found = (a + c, b + d) if x.op is Op.ADD else (a - d, b - c)
    elif x.op is Op.AND and (ends := [b for a, b in map(range_of, x.args) if a >= 0]):
        found = 0, min(ends)
    return found if fits(found, whole) else whole


def fits(inner: Range, outer: Range) -> bool:
    return outer[0] <= inner[0] and inner[1] <= outer[1]


def magnitude(values: Range) -> int:
    return max(-values[0], values[1])
