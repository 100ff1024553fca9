"""Attention as one expression, and the steps that compute it."""

from collections.abc import Callable, Sequence

import numpy as np

from lowerline.lowering.expr.nodes import Expr, Var, index_for, interned, node
from lowerline.lowering.expr.opcodes import Op
from lowerline.lowering.expr.reductions import Reduce, contraction, reduce
from lowerline.lowering.expr.tensor import Tensor
from lowerline.lowering.expr.traversal import replace


class Placeholder(Expr):
    """Stands for an argument of a region. No two of those have the same type."""

    __slots__ = ()
    reads_memory = True  # it changes from one iteration to the next


def placeholder(dtype: np.dtype) -> Placeholder:
    return node(Placeholder, (), dtype)


def applied(function: Expr, *arguments: Expr) -> Expr:
    return replace(function, {placeholder(x.dtype): x for x in arguments})


class Attention(Reduce):
    """The sum of `weight(softmax(score(query . key))) * value`. See `ll.attention`."""

    __slots__ = ()

    @property
    def key(self) -> Expr:
        return self.args[3]

    @property
    def value(self) -> Expr:
        return self.args[0]

    @property
    def parts(self) -> tuple[Expr, ...]:
        """The query, key, score, weight and value."""
        value, weight, score, key, query = self.args
        return query, key, score, weight, value

    def over(self, loops: Sequence[Var], args: Sequence[Expr]) -> Expr:
        return attention(loops, *args[::-1])

    def rows(self, axes: Sequence[Var]) -> list[Var]:
        """The axes that each have their own softmax. Those that share their keys come last."""
        own = [axis for axis in axes if any(axis in part.leaves for part in self.args[1:])]
        return sorted(own, key=lambda axis: axis not in self.key.leaves)

    def expanded(
        self, axes: Sequence[Var], define: Callable[[Sequence[Var], Expr], Tensor]
    ) -> Expr:
        """As a contraction, once `define` has made the scores and each step of their softmax."""
        (query, key, score, weight, value), (keys, features) = self.parts, self.loops
        rows = self.rows(axes)

        def stored(loops: Sequence[Var], element: Expr) -> Expr:
            return define(loops, element).load([*map(index_for, loops)])

        dot = contraction([features], query, key)
        scores = stored([*rows, keys], applied(score, dot))
        top = stored(rows, reduce(Op.MAX, [keys], scores))
        powers = stored([*rows, keys], (scores - top).exp())
        share = powers * stored(rows, 1 / reduce(Op.ADD, [keys], powers))
        weights = stored([*rows, keys], applied(weight, share, top == -np.inf))
        return contraction([keys], weights, value)


def attention(loops: Sequence[Var], *parts: Expr) -> Attention:
    """From the loops over the keys and the features, and `Attention.parts`."""
    key = (Attention, *[x.serial for x in (*loops, *parts)])
    return interned(key, Attention, Op.ADD, loops, *parts[::-1])
