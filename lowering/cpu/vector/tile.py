"""What a plug-in's microkernel sees of a contraction. docs/extending.md has an example."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial

from xdsl.ir import SSAValue

from lowerline.lowering.builder import Dim, Expr
from lowerline.lowering.cpu.vector.dot import DotProduct
from lowerline.lowering.cpu.vector.reductions import KernelWriter, Vectors
from lowerline.lowering.expr.nodes import Var, as_index
from lowerline.lowering.expr.opcodes import Op
from lowerline.lowering.expr.reductions import Reduce
from lowerline.lowering.expr.tensor import Load
from lowerline.lowering.expr.traversal import find, substitute, substitute_all
from lowerline.support import plugins
from lowerline.support.errors import ModelError

Sums = Sequence[Sequence[Expr]]
"""For each row of a tile, its vectors."""


class Tile:
    """`sums[row][vector] += lhs(row, k) * rhs(k, vector)`, for each k below `depth`.

    A convolution has further summed loops. Those are written around the microkernel.
    """

    def __init__(self, w: KernelWriter, terms: Sequence[Expr], loop: Var, vectors: int) -> None:
        self.rows, self.vectors, self.depth = len(terms) // vectors, vectors, loop.extent
        self._w, self._loop, self._term = w, loop, terms[0]
        self._factors = [sorted(x.args, key=lambda y: w.lane in y.leaves) for x in terms]

    def lhs(self, row: int, k: Dim) -> Expr:
        """One element, decoded; with a `dot` schedule, a word of them."""
        return substitute(self._factors[row * self.vectors][0], {self._loop: as_index(k)})

    def rhs(self, k: Dim, vector: int) -> Expr:
        return substitute(self._factors[vector][1], {self._loop: as_index(k)})

    def multiply_add(self, lhs: Expr, rhs: Expr, total: Expr) -> Expr:
        """A fused one, or the schedule's dot product. They run in the order of these calls."""
        w, product = self._w, self._term.rebuilt([lhs, rhs])
        (value,) = w.combine([Op.ADD], [w.emit(total)], [product])
        return w.pinned(value, total.dtype)

    def prefetch(self, x: Expr) -> None:
        """What it loads, which may lie beyond the depth."""
        for load in find(x, Load):
            self._w.prefetch(load.tensor, substitute(load.position, {self._w.lane: 0}))

    def loop(self, count: Dim, step: Callable[[Expr, Sums], Sums], sums: Sums) -> Sums:
        """`for i in range(count): sums = step(i, sums)`"""

        def body(i: Expr, *values: SSAValue) -> Vectors:
            return self.values(step(i, self.sums(values)))

        return self.sums(self._w.count(count, body, self.values(sums)))

    def sums(self, values: Vectors) -> Sums:
        flat = [self._w.pinned(x, self._term.dtype) for x in values]
        return [flat[k : k + self.vectors] for k in range(0, len(flat), self.vectors)]

    def values(self, sums: Sums) -> Vectors:
        try:
            is_whole = [len(row) for row in sums] == [self.vectors] * self.rows
        except TypeError:
            is_whole = False
        if not is_whole:
            raise ModelError(f"a microkernel must give {self.rows} rows of {self.vectors} sums")
        return [self._w.emit(x) for row in sums for x in row]


def by_microkernel(
    w: KernelWriter, name: str, loops: Sequence[Var], terms: Sequence[Expr], vectors: int
) -> Vectors:
    """Each term's sum."""
    known = {x.__name__: x for x in plugins.added("microkernels")}
    if name not in known:
        raise ModelError(f'no plug-in has the microkernel "{name}"')
    if not all(map(_is_product, terms)):
        raise ModelError(f'the microkernel "{name}" cannot take sums that are paired or in blocks')

    def step(loops: Sequence[Var], at: Mapping[Var, Expr], i: Expr, *totals: SSAValue) -> Vectors:
        return add(loops[1:], {**at, loops[0]: i}, totals)

    def add(loops: Sequence[Var], at: Mapping[Var, Expr], totals: Vectors) -> Vectors:
        if len(loops) > 1:
            return w.count(loops[0].extent, partial(step, loops, at), totals)
        tile = Tile(w, substitute_all(terms, at), loops[0], vectors)
        return tile.values(known[name](tile, tile.sums(totals)))

    return add(loops or [Var(1)], {}, w.identities([Op.ADD] * len(terms), terms))


def _is_product(term: Expr) -> bool:
    is_dot = isinstance(term, DotProduct) and "n" not in term.signs
    return (is_dot or term.op is Op.MUL) and len(term.args) == 2 and not find(term, Reduce)
