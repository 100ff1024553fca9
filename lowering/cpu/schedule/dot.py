"""Contractions of 8-bit integers, four products at a time."""

from collections.abc import Sequence
from dataclasses import replace

from lowerline.dialects import ll
from lowerline.lowering.builder import Tensor
from lowerline.lowering.cpu.schedule.nests import Nest
from lowerline.lowering.cpu.schedule.outline import Buffer
from lowerline.lowering.cpu.schedule.writer import Writer
from lowerline.lowering.expr import integers, reductions, traversal
from lowerline.lowering.expr.contraction import GROUP, byte_factors, contraction_in
from lowerline.lowering.expr.nodes import Expr
from lowerline.lowering.expr.opcodes import Op
from lowerline.lowering.expr.tensor import Load
from lowerline.lowering.expr.traversal import substitute, walk
from lowerline.support.dtypes import I32


class Dot(Expr):
    """The four products of the bytes of two words, summed. See `ll.dot`."""

    __slots__ = ("signs",)

    def __init__(self, signs: str, *words: Expr) -> None:
        super().__init__(words, I32)
        self.signs = signs

    def rebuilt(self, args: Sequence[Expr]) -> Expr:
        return Dot(self.signs, *args)


def in_words(w: Writer, nest: Nest) -> Nest:
    """Read groups of four bytes as words, where `pack-operands` has put them side by side."""
    if not (found := contraction_in(nest.value)) or not (factors := byte_factors(found[0])):
        return nest
    reduction, loads = found[0], found[1:]
    *outer, inner = reduction.loops
    starts = [substitute(load.args[1], {inner: 0}) for load in loads]
    if inner.extent != GROUP or not outer or any(inner in load.mask.leaves for load in loads):
        return nest
    if any(integers.stride(x.args[1], inner) != 1 for x in loads) or any(
        x % GROUP != 0 for x in starts
    ):
        return nest
    words = []
    for factor, load, start in zip(factors, loads, starts):
        word = _as_words(w, load.tensor).load([start // GROUP], load.mask)
        words.append(
            word ^ -0x7F7F7F80 if any(x.op is Op.XOR for x in walk([factor])) else word
        )  # 0x80 in each byte
    signs = "".join("u" if factor.dtype.kind == "u" else "s" for factor in factors)
    for factor in factors if "u" in signs else ():
        if isinstance(factor, Load) and factor.tensor.is_narrow:
            signs = signs.replace("s", "n")
    term = Dot(signs, *words)
    return replace(
        nest,
        value=traversal.replace(nest.value, {reduction: reductions.reduce(Op.ADD, outer, term)}),
    )


def _as_words(w: Writer, buffer: Buffer) -> Tensor:
    operands = [buffer.value, w.index(0), w.index(0)]
    view = w.create(ll.ViewOp, operands, [w.type_for(I32, [None])]).results[0]
    return Buffer(w, view, I32, buffer.shape[0] // GROUP, buffer.is_constant)
