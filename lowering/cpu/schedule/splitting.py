"""Splits kernels by a choice that they make, and loops whose index a kernel divides."""

from dataclasses import replace

from lowerline.lowering.builder import Expr
from lowerline.lowering.expr import traversal
from lowerline.lowering.expr.access import is_in_bounds
from lowerline.lowering.expr.nodes import Const, Opaque, Var, index_for
from lowerline.lowering.expr.opcodes import Op
from lowerline.lowering.expr.reductions import Reduce
from lowerline.lowering.expr.scalars import Select
from lowerline.lowering.expr.tensor import Load
from lowerline.lowering.expr.traversal import find, substitute_all, transform, walk
from lowerline.lowering.rewriting.kernel import Kernel


def unswitch(kernel: Kernel) -> list[Kernel]:
    """`select(usual | c, a, sum)` becomes `a`, which a second kernel overwrites where it must.

    `usual` is the same for all elements, so that while it holds, the second is not launched.
    """
    for choice in find(kernel.value, Select) if find(kernel.value, Reduce) else ():
        condition, cheap, costly = choice.args
        if condition.op is Op.OR and isinstance(costly, Reduce) and not find(cheap, Reduce):
            usual, local = condition.args
            if isinstance(usual, Opaque) and not choice.leaves - kernel.value.leaves:
                first, second = (
                    traversal.replace(kernel.value, {choice: x}) for x in choice.args[1:]
                )
                mask = ~usual & ~local
                return [replace(kernel, value=first), replace(kernel, value=second, mask=mask)]
    return [kernel]


def split_loops(kernel: Kernel) -> Kernel:
    """`i // 4` and `i % 4` become `j` and `k`, for `i = 4 * j + k`. The last loop stays whole."""
    given = kernel.mask
    while found := min(_divisions(kernel), key=lambda each: each[1], default=None):
        loop, divisor, offset = found
        outer, inner = Var((loop.extent + offset + divisor - 1) // divisor), Var(divisor)
        index = index_for(outer) * divisor + inner - offset
        exists = (index >= 0) & (index < loop.extent)
        value, mask, *indices = substitute_all(
            [kernel.value, kernel.mask, *kernel.indices], {loop: index}
        )
        loops = [x for each in kernel.loops for x in ((outer, inner) if each is loop else (each,))]
        kernel = replace(kernel, loops=loops, indices=indices, value=value, mask=mask & exists)

    def guard(part: Expr) -> Expr:
        if not isinstance(part, Load) or is_in_bounds(part):
            return part
        return part.tensor.load(part.args[1:], part.args[0] & kernel.mask)

    if kernel.mask is given:
        return kernel
    return replace(kernel, value=transform(kernel.value, guard, lambda part: part.has_loads))


def _divisions(kernel: Kernel) -> list[tuple[Expr, int, int]]:
    last, found = kernel.indices[-1].leaves if kernel.indices else (), []
    for part in walk([kernel.value]):
        if isinstance(part, Reduce):
            return []
        if (
            part.op in (Op.MOD, Op.FLOORDIV)
            and isinstance(part.args[1], Const)
            and part.args[1].low > 1
        ):
            for loop in kernel.loops:
                if (
                    loop in part.leaves
                    and loop not in last
                    and isinstance(rest := part.args[0] - loop, Const)
                ):
                    found.append((loop, part.args[1].low, rest.low % part.args[1].low))
    return found
