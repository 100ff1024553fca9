"""Contractions of narrow integers, a word of each factor at a time."""

from collections.abc import Sequence

import numpy as np

from lowerline.dialects import ll
from lowerline.dialects.schedule import Schedule
from lowerline.lowering.builder import Expr
from lowerline.lowering.cpu.kernels.integer_sums import WORD
from lowerline.lowering.cpu.kernels.products import Excess, Product, main_load
from lowerline.lowering.cpu.kernels.signature import Parameter
from lowerline.lowering.cpu.vector.writer import Writer
from lowerline.lowering.expr import integers, reductions, scalars
from lowerline.lowering.expr.nodes import Var
from lowerline.lowering.expr.opcodes import Op
from lowerline.lowering.expr.scalars import Bitcast, Cast, Select
from lowerline.lowering.expr.tensor import Load
from lowerline.lowering.expr.traversal import substitute
from lowerline.support.dtypes import I16, I32, unsigned


class DotProduct(Expr):
    """The products of the integers in two words, summed. See `ll.dot`."""

    __slots__ = ("is_paired", "signs")

    def __init__(self, signs: str, is_paired: bool, *words: Expr) -> None:
        super().__init__(words, I32)
        self.signs, self.is_paired = signs, is_paired

    def rebuilt(self, args: Sequence[Expr]) -> Expr:
        return DotProduct(self.signs, self.is_paired, *args)


class Widened(Expr):
    """The two signed bytes of an int16, as the halves of a word."""

    __slots__ = ()

    def __init__(self, pair: Expr) -> None:
        super().__init__((pair,), I32)

    def rebuilt(self, args: Sequence[Expr]) -> Expr:
        return Widened(*args)


def in_words(w: Writer, product: Product, schedule: Schedule) -> tuple[Expr, Load] | None:
    """The contraction without its innermost loop, and its load from the panel.

    None if the rows may not start at whole words.
    """
    (*loops, place), words = product.total.loops, []
    for factor in (product.broadcast, product.panel):
        load = main_load(factor)
        is_whole = substitute(load.position, {place: 0}) % place.extent == 0
        if load.dtype != I32 and not (is_whole and integers.stride(load.position, place) == 1):
            return None
        words.append(_word(w, factor.args[0], place))
    signs = "un" if schedule.paired == 1 else str(schedule.dot)
    total = reductions.reduce(Op.ADD, loops, DotProduct(signs, schedule.paired > 1, *words))
    if schedule.paired > 1:
        total = DotProduct("hh", False, total, _repeated(scalars.literal(1, I16)))
    return total, main_load(words[1])


def _word(w: Writer, x: Expr, place: Var) -> Expr:
    """The values of `x` at all places, side by side. A shift is always followed by a mask."""
    if place not in x.leaves:
        return _repeated(x)
    if isinstance(x, Load):
        load = _viewed(w, x, place)
        return load if load.dtype == I32 else Widened(load)
    if isinstance(x, Cast):  # of a field of a word
        assert (word := main_load(x)).dtype == I32
        return word
    if isinstance(x, Excess):
        return _word(w, x.args[0], place)
    if isinstance(x, Select):
        return scalars.select(x.args[0], *(_word(w, arm, place) for arm in x.args[1:]))
    if x.op is Op.SHR:
        return _word(w, x.args[0], place) >> x.args[1].cast(I32)
    words = [_word(w, arg, place) for arg in x.args]
    return words[0] if isinstance(x, Bitcast) else x.rebuilt(words)


def _repeated(x: Expr) -> Expr:
    ones = 0x0101_0101 if x.dtype.itemsize == 1 else 0x0001_0001
    return x.bitcast(unsigned(x.dtype)).cast(I32) * ones


def _viewed(w: Writer, x: Load, place: Var) -> Expr:
    source, count = x.tensor, int(place.extent)
    dtype = np.dtype(f"i{min(WORD, count * x.dtype.itemsize)}")
    view = Parameter(w, dtype, [source.shape[0] // count], source.is_constant)
    with w.inside(w.scopes[0]):
        operands = [source.value, w.index(0), w.index(0)]
        view.bind(w, w.result(ll.ViewOp, operands, w.type_for(dtype, [None])))
    return view.load([substitute(x.position, {place: 0}) // count], x.mask)
