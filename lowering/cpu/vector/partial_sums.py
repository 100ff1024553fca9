"""Sums the terms of a low tile in several parts at once.

Its few sums would wait for the latency of a multiply-add, and memory is quicker in several streams.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import partial, reduce

from lowerline.lowering.builder import Expr
from lowerline.lowering.cpu.vector.reductions import KernelWriter, Vectors
from lowerline.lowering.expr.nodes import Var
from lowerline.lowering.expr.opcodes import OPCODES, Op, kind
from lowerline.lowering.expr.reductions import Reduce
from lowerline.lowering.expr.traversal import find, substitute, substitute_all

_MOST_PARTS, _SHORTEST_PART = 4, 8


def sum_in_parts(
    w: KernelWriter,
    loops: Sequence[Var],
    terms: Sequence[Expr],
    most: int,
    each_step: Callable[[Mapping[Var, Expr]], None] | None,
) -> Vectors:
    """Each term's sum. One loop is cut into at `most` so many equal parts, if any can be."""
    cuts = (
        (loop, parts)
        for parts in range(min(most, _MOST_PARTS), 1, -1)
        for loop in loops
        if isinstance(n := loop.extent, int) and n % parts == 0 and n >= parts * _SHORTEST_PART
    )
    places, count = [dict[Var, Expr]()], len(terms)
    if not find(terms[0], Reduce) and (cut := next(cuts, None)):
        loop, parts = cut
        step = Var(loop.extent // parts)
        places = [{loop: k * step.extent + step} for k in range(parts)]
        loops = [step if x is loop else x for x in loops]

    def in_each_part(indices: Mapping[Var, Expr]) -> None:
        if each_step:
            for place in places:
                each_step({**indices, **{k: substitute(i, indices) for k, i in place.items()}})

    terms = [x for place in places for x in substitute_all(terms, place)]
    adds = [Op.ADD] * len(terms)
    totals = w.accumulate(adds, loops, terms, w.identities(adds, terms), in_each_part)
    add = partial(w.scalar_op, OPCODES[Op.ADD, kind(terms[0].dtype)])
    return [reduce(lambda a, b: add([a, b], a.type), totals[k::count]) for k in range(count)]
