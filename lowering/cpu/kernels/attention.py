"""Attention as its vector code sees it: the role of each loop, and what its regions allow."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from lowerline.lowering.builder import Dim, Expr
from lowerline.lowering.expr import integers, scalars
from lowerline.lowering.expr.attention import Attention, Placeholder, applied
from lowerline.lowering.expr.nodes import FALSE, TRUE, Const, Var, as_index
from lowerline.lowering.expr.opcodes import Op
from lowerline.lowering.expr.scalars import Cast, Select
from lowerline.lowering.expr.traversal import find, replace, walk
from lowerline.lowering.rewriting.nest import Nest
from lowerline.support.dtypes import BOOL, F32, F64, I64


@dataclass(frozen=True, eq=False)
class Heads:
    """A *head* is one set of keys and values. Its *rows* are all the queries that share them."""

    nest: Nest
    total: Attention
    batch: Sequence[Var]
    """The loops over heads."""
    rows: Sequence[Var]
    queries: Var
    """The longest of those, or a loop of one step."""
    column: Var
    """The loop along a value, or a loop of one step."""

    @staticmethod
    def of(nest: Nest) -> Heads | None:
        if not (found := find(nest.value, Attention)):
            return None
        total = found[0]
        shared, own = total.key.leaves | total.value.leaves, set(total.rows(nest.loops))
        columns = [x for x in nest.loops if x in shared and x not in own] or [Var(1)]
        batch = [x for x in nest.loops if x in shared and x is not columns[-1]]
        rows = [x for x in nest.loops if x not in shared]
        queries = max(rows[::-1] or [Var(1)], key=lambda x: x.high)
        return Heads(nest, total, batch, rows, queries, columns[-1])

    @property
    def keys(self) -> Var:
        return self.total.loops[0]

    @property
    def features(self) -> Var:
        return self.total.loops[1]

    @property
    def row_count(self) -> Dim:
        return integers.product(loop.extent for loop in self.rows)

    def has_linear_weights(self) -> bool:
        """Whether `weight` only keeps or clears whole rows, so that it can wait until the end.

        A softmax is NaN in all of a row or in none of it, so a test for NaN is one of these.
        """

        def is_linear(x: Expr) -> bool:
            if not isinstance(x, Select):
                return isinstance(x, Placeholder) or x is scalars.zero(x.dtype)
            condition, *arms = x.args
            tests_nan = condition.op in (Op.EQ, Op.NE) and len(set(condition.args)) == 1
            if tests_nan and isinstance(condition.args[0], Placeholder):
                return all(map(is_linear, arms))
            has_share = any(x.dtype != BOOL for x in find(condition, Placeholder))
            is_by_row = self.keys not in condition.leaves and not has_share
            return is_by_row and all(map(is_linear, arms))

        _, _, score, weight, _ = self.total.parts
        return score.dtype == weight.dtype in (F32, F64) and is_linear(weight)

    def can_skip(self) -> bool:
        """Whether `score` has a mask that can be shown to give some keys no weight."""
        _, key, score, weight, _ = self.total.parts
        return (
            self.keys in score.leaves
            and all(x.dtype in (F32, F64) for x in (key, score, weight))
            and applied(weight, scalars.zero(score.dtype)) is scalars.zero(weight.dtype)
            and _is_monotonic(score)
        )


@dataclass(frozen=True, eq=False)
class MaskEdge:
    """A diagonal or a column of a mask. The score is `beyond` unless `less < more`."""

    less: Expr
    more: Expr
    beyond: Expr
    """It is the same for all queries and keys."""
    is_end: bool
    """Whether the keys after it are beyond, and not those before."""
    grows: bool
    """Whether later queries have more keys on this side of it."""


def edges_of(score: Expr, queries: Var, keys: Var) -> list[MaskEdge]:
    """Those of causal masks, windows and lengths, which compare indices."""
    edges = []
    for test in walk([score], lambda x: keys in x.leaves):
        if test.op not in (Op.LT, Op.LE) or test.args[0].dtype != I64:
            continue
        a, b = test.args[0], test.args[1] + int(test.op is Op.LE)
        if not all(_is_unit(integers.stride(x, k)) for x in (a, b) for k in (queries, keys)):
            continue
        for outcome, less, more in ((FALSE, a, b), (TRUE, b, a + 1)):
            beyond = replace(score, {test: outcome})
            across, down = (as_index(integers.stride(more - less, k)).low for k in (keys, queries))
            if abs(across) == 1 and beyond.leaves.isdisjoint((queries, keys)):
                edges.append(MaskEdge(less, more, beyond, across < 0, down > 0))
    return edges


def _is_unit(step: Dim | None) -> bool:
    return isinstance(step, int) and abs(step) <= 1


def operands_of(region: Expr) -> list[Expr]:
    """The largest parts that do not depend on the region's argument."""
    parts = (x for part in walk([region], _varies) for x in part.args if not _varies(x))
    return list(dict.fromkeys(parts))


def _varies(x: Expr) -> bool:
    return bool(find(x, Placeholder))


def _is_monotonic(x: Expr) -> bool:
    """Whether its values at two ends bound all between them, unless one is NaN or infinity."""
    for part in walk([x], _varies):
        varies = [*map(_varies, part.args)]
        if isinstance(part, Select):
            holds = not varies[0]
        elif part.op is Op.TANH:  # which would hide a division by zero
            numbers = operands_of(part)
            holds = all(isinstance(n, Const) and 0 < abs(n.number) < 1e38 for n in numbers)
        elif part.op is Op.DIV:
            holds = not varies[1]
        else:
            is_plain = part.op in (Op.ADD, Op.SUB, Op.MUL, Op.NEG) or isinstance(part, Cast)
            holds = isinstance(part, Placeholder) or (is_plain and sum(varies) == 1)
        if not holds or part.dtype not in (F32, F64):
            return False
    return True
