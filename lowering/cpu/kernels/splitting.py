"""Splits the loops whose index a nest divides."""

from collections.abc import Container, Sequence
from dataclasses import replace

from lowerline.lowering.builder import Expr
from lowerline.lowering.expr.access import is_in_bounds
from lowerline.lowering.expr.nodes import Const, Var, index_for
from lowerline.lowering.expr.opcodes import Op
from lowerline.lowering.expr.reductions import Reduce
from lowerline.lowering.expr.tensor import map_loads
from lowerline.lowering.expr.traversal import find, substitute_all, walk
from lowerline.lowering.rewriting.nest import Nest


def split_loops(nest: Nest, kept: Container[Var] = frozenset()) -> Nest:
    """`i // 4` and `i % 4` become `j` and `k`, for `i = 4 * j + k`. The last loop stays whole."""
    given = nest.mask
    while not find(nest.value, Reduce):
        candidates = [loop for loop in nest.loops[:-1] if loop not in kept]
        if not (found := smallest_division(candidates, nest.value)):
            break
        loop, divisor, offset = found
        outer, inner = Var((loop.extent + offset + divisor - 1) // divisor), Var(divisor)
        index = index_for(outer) * divisor + inner - offset
        exists = (index >= 0) & (index < loop.extent)
        value, mask, *indices = substitute_all(
            [nest.value, nest.mask, *nest.indices], {loop: index}
        )
        loops = [x for each in nest.loops for x in ((outer, inner) if each is loop else (each,))]
        loops = [x for x in loops if x.extent != 1]
        nest = Nest(loops, nest.target, indices, value, mask & exists)
    if nest.mask is given:
        return nest
    guarded = map_loads(nest.value, lambda x: x if is_in_bounds(x) else x.guarded(nest.mask))
    return replace(nest, value=guarded)


def split_sum(
    loops: Sequence[Var], factors: Sequence[Expr], divided: Sequence[Expr]
) -> tuple[list[Var], list[Expr]]:
    """Split the loops of a sum that `divided` divide evenly, as the scales of blocks do."""
    loops, parts, count = list(loops), [*factors, *divided], len(factors)
    while found := [x for part in parts[count:] if (x := smallest_division(loops, part))]:
        loop, divisor, offset = min(found, key=lambda each: each[1])
        if offset or loop.extent % divisor != 0:
            break
        pair = Var(loop.extent // divisor), Var(divisor)
        parts = substitute_all(parts, {loop: index_for(pair[0]) * divisor + pair[1]})
        loops = [k for each in loops for k in (pair if each is loop else [each]) if k.extent != 1]
    return loops, parts[:count]


def smallest_division(loops: Sequence[Var], x: Expr) -> tuple[Var, int, int] | None:
    """A loop, divisor and offset for which `x` divides `loop + offset` by the divisor."""
    found = []
    for part in walk([x], lambda part: not part.leaves.isdisjoint(loops)):
        if part.op in (Op.MOD, Op.FLOORDIV) and isinstance(divisor := part.args[1], Const):
            for loop in loops if divisor.low > 1 else ():
                if loop in part.leaves and isinstance(rest := part.args[0] - loop, Const):
                    found.append((loop, divisor.low, rest.low % divisor.low))
    return min(found, key=lambda each: each[1], default=None)
