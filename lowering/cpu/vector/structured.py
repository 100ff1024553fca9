"""The loops of `ll.scan`, `ll.scatter` and `ll.nonzero`, on flat buffers."""

from collections.abc import Sequence

from xdsl.ir import SSAValue

from lowerline.lowering.builder import Dim, Expr, Tensor
from lowerline.lowering.cpu.vector.writer import Writer
from lowerline.lowering.expr import scalars
from lowerline.lowering.expr.nodes import TRUE, Var, as_index
from lowerline.lowering.expr.opcodes import Op
from lowerline.lowering.expr.reductions import identity
from lowerline.lowering.expr.traversal import substitute_all
from lowerline.support.dtypes import F64, I64

_COLUMNS = 256  # of a scan, that one task takes


def _combine(kind: str, a: Expr, b: Expr) -> Expr:
    if kind == "replace":
        return b
    if kind != "logaddexp":
        return scalars.apply(Op(kind), a, b)
    gap = scalars.select(a == b, 0, -abs(a - b))  # equal infinities have no difference
    return scalars.maximum(a, b) + gap.exp().log1p()


def column_blocks(columns: Dim) -> Dim:
    return (columns + _COLUMNS - 1) // _COLUMNS


def scan(
    w: Writer, buffers: Sequence[Tensor], outer: Dim, length: Dim, inner: Dim, kind: str
) -> None:
    """Floats run in float64, so that a long sum does not drift."""
    source, target = buffers
    wide = F64 if source.dtype.kind == "f" else source.dtype
    start = identity("max" if kind == "logaddexp" else kind, wide)
    blocks = column_blocks(inner)
    with w.tasks(outer * blocks) as task:
        first = task % blocks * _COLUMNS
        base, column = task // blocks * length * inner + first, Var(_COLUMNS)
        width = scalars.clamp(inner - first, 0, _COLUMNS)

        def single(i: Expr, running: SSAValue) -> list[SSAValue]:
            total = _combine(kind, w.pinned(running), source[base + i].cast(wide))
            w.put(target, base + i, total.cast(source.dtype))
            return [w.element(total)]

        def columns() -> None:
            totals = w.scratch(_COLUMNS + w.lanes, wide)

            def step(i: Expr, offset: Expr, mask: Expr) -> None:
                element = w.at(source[base + i * inner + column], column, offset, mask)
                total = _combine(kind, w.pin(totals[offset + w.lane]), element.cast(wide))
                w.put(totals, offset + w.lane, total)
                w.put(target, base + i * inner + offset + w.lane, total.cast(source.dtype), mask)

            w.vectors(width, lambda at, _: w.put(totals, at[0] + w.lane, start))
            w.count(length, lambda i: w.vectors(width, lambda at, mask: step(i, at[0], mask)))

        w.when(as_index(inner) == 1, lambda: w.count(length, single, [w.element(start)]), columns)


def scatter(
    w: Writer, buffers: Sequence[Tensor], count: Dim, rows: Dim, width: Dim, kind: str
) -> None:
    """One task, since rows may repeat and their order matters."""
    indices, updates, target = buffers
    column = Var(width)

    def one(i: Expr) -> None:
        row = w.pin(indices[i])
        place = row * width + column
        value = _combine(kind, target[place], updates[i * width + column])

        def vector(starts: Sequence[Expr], mask: Expr) -> None:
            at = starts[0]
            w.put(target, w.at(place, column, at), w.pin(w.at(value, column, at, mask)), mask)

        def scalar() -> None:
            at, x = substitute_all([place, value], {column: 0})
            w.put(target, at, w.pin(x), TRUE)

        inside = (row >= 0) & (row < rows)
        w.when(
            inside, lambda: w.when(as_index(width) == 1, scalar, lambda: w.vectors(width, vector))
        )

    with w.tasks(1):
        w.count(count, one)


def nonzero(w: Writer, buffers: Sequence[Tensor], length: Dim, room: Dim) -> None:
    """Each position goes to the next free place, and stays if it is true: no branch is on data."""
    mask, positions = buffers

    def one(i: Expr, found: SSAValue) -> list[SSAValue]:
        place = w.pinned(found, is_size=True)
        w.put(positions, place, i, place < room)
        return [w.index(place + mask[i].cast(I64))]

    with w.tasks(1):
        found = w.pinned(w.count(length, one, [w.index(0)])[0], is_size=True)
        w.count(
            scalars.maximum(room - found, 0), lambda k: w.put(positions, found + k, as_index(0))
        )
