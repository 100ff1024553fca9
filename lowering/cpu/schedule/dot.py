"""Contractions of 8-bit integers, four products at a time."""

from dataclasses import replace

from lowerline.dialects import ll
from lowerline.lowering.builder import Tensor
from lowerline.lowering.cpu.schedule.nests import Nest
from lowerline.lowering.cpu.schedule.outline import Buffer
from lowerline.lowering.cpu.schedule.writer import Writer
from lowerline.lowering.expr import integers, scalars
from lowerline.lowering.expr.contraction import GROUP, byte_factors, contraction_in
from lowerline.lowering.expr.nodes import find
from lowerline.support.dtypes import I32


def in_words(w: Writer, nest: Nest) -> Nest:
    """Read groups of four bytes as words, where `pack-operands` has put them side by side."""
    if not (found := contraction_in(nest.value)) or not (factors := byte_factors(found[0])):
        return nest
    reduction, loads = found[0], found[1:]
    *outer, inner = reduction.payload[1]
    starts = [scalars.substitute(load.args[1], {inner: 0}) for load in loads]
    if inner.extent != GROUP or not outer or any(inner in load.args[0].leaves for load in loads):
        return nest
    if any(integers.stride(x.args[1], inner) != 1 for x in loads) or any(
        x % GROUP != 0 for x in starts
    ):
        return nest
    words = []
    for factor, load, start in zip(factors, loads, starts):
        word = scalars.load(_as_words(w, load.payload), [start // GROUP], load.args[0])
        words.append(word ^ -0x7F7F7F80 if find(factor, "xor") else word)  # 0x80 in each byte
    signs = "".join("u" if factor.dtype.kind == "u" else "s" for factor in factors)
    for factor in factors if "u" in signs else ():
        if factor.op == "load" and factor.payload.is_narrow:
            signs = signs.replace("s", "n")
    term = scalars.apply(f"dot_{signs}", *words)
    return replace(
        nest, value=scalars.replace(nest.value, {reduction: scalars.reduce("add", outer, term)})
    )


def _as_words(w: Writer, buffer: Buffer) -> Tensor:
    operands = [buffer.value, w.index(0), w.index(0)]
    view = w.create(ll.ViewOp, operands, [w.type_for(I32, [None])]).results[0]
    return Buffer(w, view, I32, buffer.shape[0] // GROUP, buffer.is_constant)
