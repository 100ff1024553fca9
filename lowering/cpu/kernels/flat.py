"""Loop nests on flat buffers: the form that vector code is written from."""

from collections.abc import Sequence

from lowerline.lowering.builder import Dim, Expr, Tensor
from lowerline.lowering.cpu.kernels.signature import Parameter
from lowerline.lowering.expr import integers
from lowerline.lowering.expr.integers import Polynomial
from lowerline.lowering.expr.nodes import Opaque, Var
from lowerline.lowering.expr.reductions import Iteration, Reduce
from lowerline.lowering.expr.tensor import Load, map_loads
from lowerline.lowering.expr.traversal import HAS_LOADS, find, substitute_all, walk
from lowerline.lowering.rewriting.nest import Nest
from lowerline.support.dtypes import I64

_LONG_WALK, _WALK_STEP = 16, 2  # steps that a walk is taken to have at most; the cost of one


class Flattener:
    def __init__(self) -> None:
        self.flat: dict[Tensor, Parameter] = {}
        self._done: dict[Expr, Expr] = {}

    def buffer(self, x: Tensor, size: Dim | None = None) -> Parameter:
        """With a `size`, its memory holds another number of elements than its shape says."""
        if x not in self.flat:
            size = x.size if size is None else size
            size = size if isinstance(size, int) else Opaque(I64, is_size=True)
            self.flat[x] = Parameter(x.builder, x.dtype, [size], x.is_constant)
        return self.flat[x]

    def nest(self, nest: Nest) -> Nest:
        value, mask = (map_loads(x, self._load, self._done) for x in (nest.value, nest.mask))
        return Nest(nest.loops, self.buffer(nest.target), [nest.position], value, mask)

    def _load(self, x: Load) -> Expr:
        return self.buffer(x.tensor).load([x.position], x.mask)


def coalesced(loops: Sequence[Var], parts: Sequence[Expr]) -> tuple[list[Var], list[Expr]]:
    """Merge neighbouring loops wherever `parts` use them only as one position."""
    loops, parts = list(loops), list(parts)
    for k in reversed(range(len(loops) - 1)):
        outer, inner = loops[k : k + 2]
        if _move_together(outer, inner, parts):
            both = Var(outer.extent * inner.extent)
            parts = substitute_all(parts, {outer: 0, inner: both})
            loops[k : k + 2] = [both]
    return loops, parts


def _move_together(outer: Var, inner: Var, parts: Sequence[Expr]) -> bool:
    """In parts whose first is the likeliest to say no."""
    pair = frozenset((outer, inner))
    for roots in (parts[:1], parts[1:]):
        for part in walk(roots, lambda x: not pair.isdisjoint(x.leaves)):
            if isinstance(part, Polynomial):
                step = integers.coefficient(part, inner)[0]
                if integers.coefficient(part, outer)[0] != step * inner.extent:
                    return False
                if not step.leaves.isdisjoint(pair):
                    return False
            elif not pair.isdisjoint(part.args):
                return False
    return pair.isdisjoint(parts)


def cost(x: Expr) -> Dim:
    """Roughly how many operations one element takes."""
    totals = find(x, Reduce)
    steps = (
        integers.product(k.extent for y in totals if total in set(find(y, Reduce)) for k in y.loops)
        for total in totals
    )
    walks = sum(min(each.count.high, _LONG_WALK) * _WALK_STEP for each in find(x, Iteration))
    return sum(
        steps, walks + 1 + sum(not isinstance(part, Reduce) for part in walk([x], HAS_LOADS))
    )


def contiguity(loop: Var, x: Expr) -> int:
    """How many loads a vector along `loop` serves well, less those that it must gather.

    Constants count only where there is nothing else, since they can be stored in any order.
    """
    loads = [load for load in find(x, Load) if not load.tensor.is_constant] or find(x, Load)
    steps = [integers.stride(load.position, loop) for load in loads]
    return sum(1 if step == 1 else 0 if step in (0, 2) else -2 for step in steps)


def by_contiguity(loops: Sequence[Var], x: Expr) -> list[Var]:
    """The loops, with those last along which most loads of `x` are contiguous."""
    return sorted(loops, key=lambda loop: contiguity(loop, x))
