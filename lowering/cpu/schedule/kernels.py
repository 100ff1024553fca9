"""Writes the body of a kernel function: one loop nest, or a group of them."""

from collections.abc import Container, Iterator, Mapping, Sequence
from dataclasses import replace

from lowerline.lowering.builder import Dim, Expr, Tensor
from lowerline.lowering.cpu.schedule.approximations import approximated
from lowerline.lowering.cpu.schedule.contraction import Contraction
from lowerline.lowering.cpu.schedule.dot import in_words
from lowerline.lowering.cpu.schedule.elementwise import Elementwise
from lowerline.lowering.cpu.schedule.nests import Nest, cost
from lowerline.lowering.cpu.schedule.reductions import KernelWriter
from lowerline.lowering.cpu.schedule.transposing import Transposing
from lowerline.lowering.expr import integers, scalars
from lowerline.lowering.expr.contraction import tile_loads
from lowerline.lowering.expr.nodes import Var, as_dim, as_index
from lowerline.lowering.expr.tensor import Load
from lowerline.lowering.expr.traversal import find, substitute_all, transform


def write_nest(w: KernelWriter, nest: Nest) -> Dim:
    """Give the number of tasks."""
    if any(loop.extent == 0 for loop in nest.loops):  # as a later check on sizes has shown
        return 0
    nest = replace(nest, value=approximated(nest.value))
    special = Contraction.match(w, in_words(w, nest)) or Transposing.match(w, nest)
    return (special or Elementwise(w, nest)).write()


def write_group(
    w: KernelWriter,
    nests: Sequence[Nest],
    rows: Sequence[Sequence[Expr]],
    block: Dim,
    private: Container[Tensor],
) -> Dim:
    """A task takes a block of rows through all nests. `private` buffers have a block per thread."""
    *outer, extent = (loop.extent for loop in rows[0])
    shape = [*outer, (extent + block - 1) // block]
    with w.tasks(integers.product(shape)) as task:
        *indices, number = integers.delinearize(task, shape)
        first = number * block
        count = block if extent % block == 0 else scalars.clamp(extent - first, 1, block)
        place = [_opaque(w, x) for x in (*indices, first)]
        count = _opaque(w, count)
        busiest = max(range(len(nests)), key=lambda k: cost(nests[k].value).high)
        ahead = [
            stretch
            for k, (nest, own) in enumerate(zip(nests, rows))
            for stretch in _stretches(
                nest, own, [*place[:-1], place[-1] + block * (k <= busiest)], block
            )
            if stretch[0] not in private
        ]
        steps = {
            nest.target: [integers.coefficient(nest.position, loop)[0] for loop in own]
            for nest, own in zip(nests, rows)
            if nest.target in private
        }
        for member, (nest, (*above, blocked)) in enumerate(zip(nests, rows)):
            w.ahead = ahead if member == busiest and tile_loads(nest.value) else ()
            row = Var(count)
            at = dict(zip(above, place)) | {blocked: place[-1] + row}
            own = dict.fromkeys(above, 0) | {blocked: w.thread * block + row}

            def move(part: Expr) -> Expr:
                if not isinstance(part, Load) or part.tensor not in private:
                    return part
                position = _moved(part.args[1], own, steps[part.tensor])
                return part.tensor.load([position], part.args[0])

            position = _moved(nest.position, own, steps.get(nest.target, ()))
            parts = [
                position,
                transform(nest.value, move, lambda part: part.has_loads),
                nest.mask,
            ]
            loops = [row if x is blocked else x for x in nest.loops if x not in set(above)]
            if count == 1:
                loops, parts = (
                    [x for x in loops if x is not row],
                    substitute_all(parts, {row: 0}),
                )
                at[blocked] = place[-1]
            write_nest(w, Nest(loops, nest.target, *substitute_all(parts, at)))
    return integers.product(shape)


def _stretches(
    nest: Nest, rows: Sequence[Var], place: Sequence[Dim], block: Dim
) -> Iterator[tuple[Tensor, Dim, Dim]]:
    """Where a block of rows lies in each buffer: what the busiest nest has time to prefetch."""
    positions = {nest.target: [nest.position]}
    for load in find(nest.value, Load):
        positions.setdefault(load.tensor, []).append(load.args[1])
    for buffer, each in positions.items():
        step = integers.stride(each[0], rows[-1])
        if step is not None and step != 0 and not each[0].has_loads:
            loops = {x: 0 for position in each for x in position.leaves if isinstance(x, Var)}
            starts = substitute_all(each, loops | dict(zip(rows, place)))
            offsets = [as_dim(start - starts[0]) for start in starts]
            reach = [offset for offset in offsets if isinstance(offset, int)]
            yield buffer, starts[0] + min(reach), step * block + max(reach) - min(reach)


def _moved(position: Expr, rows: Mapping[Expr, Dim], steps: Sequence[Expr]) -> Expr:
    """The position in other rows. The place within a row stays, even if it depends on the row."""
    for (loop, index), step in zip(rows.items(), steps):
        position = position + step * (index - loop)
    return position


def _opaque(w: KernelWriter, x: Dim) -> Dim:
    """The same index as one value, so that the nests need not know how it came about."""
    if isinstance(x := as_dim(x), int):
        return x
    made = w.pinned(w.index(x), is_size=True)
    made.low, made.high = as_index(x).low, as_index(x).high
    return made
