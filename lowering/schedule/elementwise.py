"""The schedule of every kernel but a contraction: vectors along the innermost loop."""

from collections.abc import Callable, Sequence

from lowerline.lowering.builder import Dim, Expr, integers, scalars
from lowerline.lowering.builder.expr import TRUE, as_dim, as_index, find, walk
from lowerline.lowering.schedule.nests import Nest, coalesced, cost
from lowerline.lowering.schedule.reductions import Reductions, contiguity

_TASK = 2048  # operations that make a task worth the arithmetic that finds its place
_SIDE_BY_SIDE = 4  # windows or columns that share loads and hide the latency of their sums


def schedule_elementwise(w: Reductions, nest: Nest) -> Dim:
    """Write the kernel, and give the number of its tasks."""
    loops, (position, value) = coalesced(nest.loops, [nest.position, nest.value])
    reductions = find(value, "reduce")
    is_vector = bool(loops) and _vectorizes(loops[-1], position, value, reductions)
    work, split = as_dim(cost(value)), len(loops) - 1
    while split > 0 and isinstance(more := as_dim(work * loops[split].extent), int):
        if more > _TASK * (w.lanes if is_vector else 1):
            break
        work, split = more, split - 1
    unit = w.lanes * _SIDE_BY_SIDE if is_vector and split == len(loops) - 1 else 1
    unit = max(unit, _SIDE_BY_SIDE if reductions and is_vector else 1)
    wanted = _TASK * (w.lanes if is_vector else 1) // work if isinstance(work, int) else 1
    size = max(1, wanted // unit) * unit

    def store(copies: Sequence[tuple[Expr, Expr]], mask: Expr = TRUE) -> None:
        w.share_loops([x for _, x in copies])
        for place, x in copies:
            w.put(nest.target, place, x, mask)

    def columns(loop: Expr, first: Dim, count: Dim, copies: Sequence[tuple[Expr, Expr]]) -> None:
        def step(starts: Sequence[Expr], mask: Expr) -> None:
            pairs = [
                (w.at(place, loop, first + start), w.at(x, loop, first + start, mask))
                for start in starts
                for place, x in copies
            ]
            store(pairs, mask)

        is_short = sum(1 for _ in walk([value])) < 24
        w.vectors(count, step, (), _SIDE_BY_SIDE if len(copies) == 1 and jams else 1 + is_short)

    def write(k: int, first: Dim, count: Dim, copies: Sequence[tuple[Expr, Expr]]) -> None:
        if is_vector and k == len(loops) - 1:
            return columns(loops[k], first, count, copies)

        def rows(indices: Sequence[Expr]) -> None:
            pairs = [
                tuple(scalars.substitute_all(copy, {loops[k]: first + i}))
                for i in indices
                for copy in copies
            ]
            if k == len(loops) - 1:
                store(pairs)  # type: ignore
            else:
                write(k + 1, 0, loops[k + 1].extent, pairs)  # type: ignore

        _in_groups(w, count, _SIDE_BY_SIDE if is_window and k == len(loops) - 2 else 1, rows)

    is_window = is_vector and len(loops) > 1 and any(_is_small(x) for x in reductions)
    jams = bool(reductions) and not is_window
    if not loops:
        with w.tasks(1):
            store([(position, value)])
        return 1
    blocks = (loops[split].extent + size - 1) // size
    shape = [*(loop.extent for loop in loops[:split]), blocks]
    with w.tasks(integers.product(shape)) as task:
        *outer, block = integers.delinearize(task, shape)
        block = as_index(0) if blocks == 1 else block
        place, x = scalars.substitute_all([position, value], dict(zip(loops, outer)))
        extent = loops[split].extent
        even = isinstance(extent, int) and extent % size == 0
        count = size if even else scalars.clamp(extent - block * size, 0, size)
        write(split, block * size, count, [(place, x)])
    return integers.product(shape)


def _in_groups(w: Reductions, count: Dim, size: int, body: Callable[[list[Expr]], None]) -> None:
    count = as_index(count)
    w.count(count // size, lambda i: body([i * size + k for k in range(size)]))
    if isinstance(rest := as_dim(count % size), int):
        if rest:
            body([count - rest + k for k in range(rest)])
    else:
        w.count(rest, lambda i: body([count - rest + i]))


def _is_small(reduction: Expr) -> bool:
    count = integers.product(loop.extent for loop in reduction.payload[1])
    return isinstance(count, int) and count <= 64


def _vectorizes(loop: Expr, position: Expr, value: Expr, reductions: Sequence[Expr]) -> bool:
    """Whether vectors should run along the result, and not along what a reduction reads."""
    if integers.stride(position, loop) != 1 or loop.high < 2:
        return False
    for x in reductions:
        inner = max(x.payload[1], key=lambda k: contiguity(k, x))
        if loop in x.leaves and contiguity(inner, x) > contiguity(loop, x) and inner.high >= 7:
            return False
    return True
