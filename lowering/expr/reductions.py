"""Expressions with loops: those that combine a term, and those whose steps build on each other."""

from collections.abc import Callable, Sequence

import numpy as np

from lowerline.lowering.expr import complex, integers, scalars
from lowerline.lowering.expr.nodes import ZERO, Complex, Expr, Var, as_index, const, interned, node
from lowerline.lowering.expr.opcodes import Op
from lowerline.lowering.expr.traversal import substitute, substitute_all
from lowerline.support import dtypes
from lowerline.support.dtypes import BOOL, I64, STRING, storage, widened
from lowerline.support.errors import ModelError

_ON_BOOLEANS = {Op.MAX: Op.OR, Op.ADD: Op.OR, Op.MIN: Op.AND, Op.MUL: Op.AND}


class Reduce(Expr):
    """`term`, combined over all values of `loops`."""

    __slots__ = ("combiner", "loops")
    reads_memory = True  # a loop is no freer to move than a load is

    def __init__(self, combiner: Op, loops: Sequence[Var], *args: Expr) -> None:
        super().__init__(args, args[0].dtype)
        self.combiner, self.loops = combiner, tuple(loops)
        extents = (as_index(loop.extent).leaves for loop in loops)
        self.leaves = self.leaves.difference(loops).union(*extents)

    @property
    def term(self) -> Expr:
        return self.args[0]

    def rebuilt(self, args: Sequence[Expr]) -> Expr:
        return self.over(self.loops, args)

    def label(self) -> tuple[str, ...]:
        return *super().label(), self.combiner.value

    def over(self, loops: Sequence[Var], args: Sequence[Expr]) -> Expr:
        """The same kind of reduction, over other loops."""
        return reduce(self.combiner, loops, *args)

    def unrolled(self) -> Expr:
        """For loops of static extents."""
        indices = np.ndindex(*(int(loop.extent) for loop in self.loops))
        total, *terms = (substitute(self.term, dict(zip(self.loops, index))) for index in indices)
        for term in terms:
            total = scalars.apply(self.combiner, total, term)
        return total


class Contraction(Reduce):
    """The sum of the products of its two arguments. `dialects/contractions.py` recognizes it."""

    __slots__ = ()

    @property
    def term(self) -> Expr:
        return self.args[0] * self.args[1]

    def over(self, loops: Sequence[Var], args: Sequence[Expr]) -> Expr:
        return contraction(loops, *args)


def identity(combiner: str, dtype: np.dtype) -> Expr:
    """What a reduction of nothing gives."""
    if combiner in (Op.MAX, Op.MIN) and dtype != STRING:
        ends = (-np.inf, np.inf) if dtypes.is_float(dtype) else dtypes.integer_range(dtype)
        return const(ends[combiner == Op.MIN], dtype)
    if dtypes.is_complex(dtype):
        return scalars.literal(combiner == Op.MUL, dtype)
    return const(1 if combiner == Op.MUL else -1 if combiner == Op.AND else 0, dtype)


def contraction(loops: Sequence[Var], lhs: Expr, rhs: Expr) -> Expr:
    """A plain sum, for the types that no register tile holds."""
    if lhs.dtype == I64:
        return reduce(Op.ADD, loops, integers.wrapping(integers.multiply, [lhs, rhs]))
    long = [loop for loop in loops if loop.extent != 1]
    is_plain = lhs.dtype != BOOL and widened(lhs.dtype) == lhs.dtype
    if not long or not is_plain or any(loop.extent == 0 for loop in loops):
        return reduce(Op.ADD, loops, lhs * rhs)
    if len(long) < len(loops):
        lhs, rhs = substitute_all([lhs, rhs], {x: ZERO for x in loops if x.extent == 1})
    key = (Contraction, lhs.serial, rhs.serial, *[loop.serial for loop in long])
    return interned(key, Contraction, Op.ADD, long, lhs, rhs)


def reduce(combiner: Op, loops: Sequence[Var], term: Expr) -> Expr:
    dtype = term.dtype
    if isinstance(term, Complex):
        return _of_complex(combiner, loops, term)
    if widened(dtype) != dtype:
        total = reduce(combiner, loops, scalars.cast(term, widened(dtype)))
        return scalars.unrounded(total, dtype)
    if dtype == BOOL:
        combiner = _ON_BOOLEANS.get(combiner, combiner)
    elif dtype.kind == "u" and combiner in (Op.MAX, Op.MIN):
        flip = identity(Op.MAX, storage(dtype))
        return (reduce(combiner, loops, term.bitcast(flip.dtype) ^ flip) ^ flip).bitcast(dtype)
    if any(loop.extent == 0 for loop in loops):
        return identity(combiner, dtype)
    single = {loop: ZERO for loop in loops if loop.extent == 1}
    loops, term = [loop for loop in loops if loop not in single], substitute(term, single)
    if not loops:
        return term
    key = (Reduce, combiner, term.serial, *[loop.serial for loop in loops])
    return interned(key, Reduce, combiner, loops, term)


def _of_complex(combiner: Op, loops: Sequence[Var], term: Complex) -> Expr:
    def total(part: Expr) -> Expr:
        """The products that a complex product consists of are summed apart, as contractions."""
        if part.op and part.op in (Op.ADD, Op.SUB) and all(x.op is Op.MUL for x in part.args):
            return scalars.apply(part.op, *map(total, part.args))
        return reduce(Op.ADD, loops, part)

    if combiner == Op.MUL:
        return complex.product(term, lambda combiner, x: reduce(combiner, loops, x))
    if combiner != Op.ADD:
        raise ModelError(f"there is no {combiner} of complex numbers")
    return Complex(*map(total, term.args))


class IterationState(Expr):
    """The int64 that an iteration carries. Like an element of a tensor, it may be any number."""

    __slots__ = ()
    reads_memory = True

    def __init__(self) -> None:
        super().__init__((), I64)
        self.leaves = frozenset([self])


class Iteration(Expr):
    """`state = start`, and then `count` times `state = step`. `dialects/nests.py` recognizes it."""

    __slots__ = ("count", "start", "step", "state")
    reads_memory = True

    def __init__(self, args: tuple[Expr, ...], *_: object) -> None:
        super().__init__(args, I64)
        self.count, self.start, self.step, self.state = args
        self.leaves = self.leaves - {self.state}

    def rebuilt(self, args: Sequence[Expr]) -> Expr:
        return args[1] if args[0].high < 1 else node(Iteration, tuple(args), I64)


def iteration(count: Expr, start: Expr, step: Callable[[Expr], Expr]) -> Expr:
    if count.high < 1:
        return start
    return node(Iteration, (count, start, step(state := IterationState()), state), I64)
