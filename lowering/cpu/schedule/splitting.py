"""Splits kernels by a choice that they make, and loops whose index a kernel divides."""

from dataclasses import replace

from lowerline.lowering.builder import Expr
from lowerline.lowering.expr import scalars
from lowerline.lowering.expr.access import is_in_bounds
from lowerline.lowering.expr.nodes import find, index_for, var, walk
from lowerline.lowering.rewriting.kernel import Kernel


def unswitch(kernel: Kernel) -> list[Kernel]:
    """`select(usual | c, a, sum)` becomes `a`, which a second kernel overwrites where it must.

    `usual` is the same for all elements, so that while it holds, the second is not launched.
    """
    for choice in find(kernel.value, "select") if find(kernel.value, "reduce") else ():
        condition, cheap, costly = choice.args
        if condition.op == "or" and costly.op == "reduce" and not find(cheap, "reduce"):
            usual, local = condition.args
            if usual.op == "value" and not choice.leaves - kernel.value.leaves:
                first, second = (
                    scalars.replace(kernel.value, {choice: x}) for x in choice.args[1:]
                )
                mask = ~usual & ~local
                return [replace(kernel, value=first), replace(kernel, value=second, mask=mask)]
    return [kernel]


def split_loops(kernel: Kernel) -> Kernel:
    """`i // 4` and `i % 4` become `j` and `k`, for `i = 4 * j + k`. The last loop stays whole."""
    given = kernel.mask
    while found := min(_divisions(kernel), key=lambda each: each[1], default=None):
        loop, divisor, offset = found
        outer, inner = var((loop.extent + offset + divisor - 1) // divisor), var(divisor)
        index = index_for(outer) * divisor + inner - offset
        exists = (index >= 0) & (index < loop.extent)
        value, mask, *indices = scalars.substitute_all(
            [kernel.value, kernel.mask, *kernel.indices], {loop: index}
        )
        loops = [x for each in kernel.loops for x in ((outer, inner) if each is loop else (each,))]
        kernel = replace(kernel, loops=loops, indices=indices, value=value, mask=mask & exists)

    def guard(part: Expr) -> Expr:
        if part.op != "load" or is_in_bounds(part):
            return part
        return scalars.load(part.payload, part.args[1:], part.args[0] & kernel.mask)

    if kernel.mask is given:
        return kernel
    return replace(kernel, value=scalars.transform(kernel.value, guard, lambda part: part.loads))


def _divisions(kernel: Kernel) -> list[tuple[Expr, int, int]]:
    last, found = kernel.indices[-1].leaves if kernel.indices else (), []
    for part in walk([kernel.value]):
        if part.op == "reduce":
            return []
        if part.op in ("mod", "floordiv") and part.args[1].op == "const" and part.args[1].low > 1:
            for loop in kernel.loops:
                if (
                    loop in part.leaves
                    and loop not in last
                    and (rest := part.args[0] - loop).op == "const"
                ):
                    found.append((loop, part.args[1].low, rest.low % part.args[1].low))
    return found
