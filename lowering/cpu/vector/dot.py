"""Contractions of 8-bit integers, four products at a time."""

from collections.abc import Sequence

from lowerline.dialects import ll
from lowerline.dialects.schedule import ByteProducts
from lowerline.lowering.builder import Expr
from lowerline.lowering.cpu.kernels.products import WORD, Product, main_load
from lowerline.lowering.cpu.kernels.signature import Parameter
from lowerline.lowering.cpu.vector.writer import Writer
from lowerline.lowering.expr import integers
from lowerline.lowering.expr.nodes import Var
from lowerline.lowering.expr.opcodes import Op
from lowerline.lowering.expr.tensor import Load
from lowerline.lowering.expr.traversal import substitute, walk
from lowerline.support.dtypes import I32

_SIGN_BITS = -0x7F7F7F80  # 0x80 in each byte


class Dot(Expr):
    """The four products of the bytes of two words, summed. See `ll.dot`."""

    __slots__ = ("signs",)

    def __init__(self, signs: str, *words: Expr) -> None:
        super().__init__(words, I32)
        self.signs = signs

    def rebuilt(self, args: Sequence[Expr]) -> Expr:
        return Dot(self.signs, *args)


def in_words(w: Writer, product: Product, byte: Var, kind: ByteProducts) -> tuple[Dot, Load] | None:
    """The term for all four steps of the loop `byte`, and its load from the panel.

    None if the rows may not start at whole words.
    """
    loads, words, signs = [], [], ""
    for factor in (product.broadcast, product.panel):
        load = main_load(factor)
        start = substitute(load.position, {byte: 0})
        if integers.stride(load.position, byte) != 1 or start % WORD != 0:
            return None
        source = load.tensor
        view = Parameter(w, I32, [source.shape[0] // WORD], source.is_constant)
        with w.inside(w.scopes[0]):
            view.bind(
                w,
                w.result(
                    ll.ViewOp, [source.value, w.index(0), w.index(0)], w.type_for(I32, [None])
                ),
            )
        loads.append(word := view.load([start // WORD], load.mask))
        is_flipped = any(x.op is Op.XOR for x in walk([factor], lambda x: x is not load))
        words.append(word ^ _SIGN_BITS if is_flipped else word)
        signs += "u" if factor.args[0].dtype.kind == "u" else "s"
    assert isinstance(loads[1], Load)
    return Dot("un" if kind is ByteProducts.PAIRED else signs, *words), loads[1]
