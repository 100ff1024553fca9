"""Takes the further steps of a tile whose weights were split, so that no pair saturates."""

from collections.abc import Sequence
from typing import cast

from xdsl.ir import SSAValue

from lowerline.lowering.builder import Expr
from lowerline.lowering.cpu.vector.dot import DotProduct
from lowerline.lowering.cpu.vector.reductions import KernelWriter, Vectors
from lowerline.lowering.expr import integers
from lowerline.lowering.expr.nodes import MAX_SIZE, Opaque, Var, as_index
from lowerline.lowering.expr.opcodes import Op
from lowerline.lowering.expr.tensor import Load
from lowerline.lowering.expr.traversal import substitute_all
from lowerline.support.dtypes import I64


def with_excess(
    w: KernelWriter, excess: Expr, loops: Sequence[Var], terms: Sequence[Expr], totals: Vectors
) -> Vectors:
    """For one vector of columns: its `Excess`, and each row's dot product and total."""
    start, end = (_index(w, x, MAX_SIZE) for x in excess.args[1:3])
    places, words = (cast(Load, x).tensor for x in excess.args[3:])
    extents, data = [k.extent for k in loops], [x.args[0] for x in terms]

    def step(k: Expr, *running: SSAValue) -> Vectors:
        place = _index(w, places.load([start + k]), as_index(integers.product(extents)).high - 1)
        rows = substitute_all(data, dict(zip(loops, integers.delinearize(place, extents))))
        weights = words.load([(start + k) * w.lanes + w.lane])
        products = [DotProduct("un", False, x, weights) for x in rows]
        return w.combine([Op.ADD] * len(rows), running, products)

    return w.count(end - start, step, totals)


def _index(w: KernelWriter, x: Expr, greatest: int) -> Expr:
    index = Opaque(I64, is_size=True)
    index.high = greatest
    return w.bind(index, w.index(x.cast(I64)))
