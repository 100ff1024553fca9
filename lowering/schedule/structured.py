"""The loops of the ops that are no formula: sort, scan and scatter. All buffers are flat."""

from collections.abc import Sequence

from xdsl.ir import SSAValue

from lowerline.lowering.builder import Dim, Expr, Tensor, scalars
from lowerline.lowering.builder.expr import TRUE, as_index, var
from lowerline.lowering.schedule.writer import Writer
from lowerline.support.dtypes import F64, I64, integer_range

_MOST_INSERTED = 32
_COLUMNS = 256  # of a scan, that one task takes


def _combine(kind: str, a: Expr, b: Expr) -> Expr:
    if kind == "replace":
        return b
    if kind != "logaddexp":
        return scalars.apply(kind, a, b)
    gap = scalars.select(a == b, 0, -abs(a - b))  # equal infinities have no difference
    return scalars.maximum(a, b) + gap.exp().log1p()


def sort(w: Writer, buffers: Sequence[Tensor], rows: Dim, length: Dim, wanted: Dim) -> Dim:
    """The first `wanted` positions of each sorted row: by insertion if few, else by radix."""
    keys, order, spare_keys, spare_order = buffers
    with w.tasks(rows) as row:
        base = 2 * w.thread * length

        def key(i: Expr) -> Expr:
            return keys[row * length + i]

        def move(origin: Dim, place: Dim) -> None:
            for spare in (spare_keys, spare_order):
                w.put(spare, as_index(base + place), w.pin(spare[base + origin]))

        def insert(i: Expr, free: Dim) -> None:
            def shift(place: Expr) -> list[Expr]:
                move(place - 1, place)
                return [place - 1]

            def is_before(place: Expr) -> Expr:
                other = w.pin(spare_keys[base + scalars.maximum(place - 1, 0)])
                return (place > 0) & (key(i) < other)

            (place,) = w.loop(is_before, shift, [free])
            w.put(spare_keys, base + place, key(i))
            w.put(spare_order, base + place, i)

        def challenge(i: Expr) -> None:
            w.when(key(i) < w.pin(spare_keys[base + wanted - 1]), lambda: insert(i, wanted - 1))

        def by_insertion() -> None:
            w.count(wanted, lambda i: insert(i, i))
            w.when(wanted > 0, lambda: w.count(length - wanted, lambda i: challenge(wanted + i)))

        def by_radix() -> None:
            """A pass for each byte, from one half of the spare buffers to the other."""
            starts, passes = w.scratch(256, I64), keys.dtype.itemsize
            first = passes % 2 * length

            def begin(i: Expr) -> None:
                w.put(spare_keys, base + first + i, key(i) ^ integer_range(keys.dtype)[0])
                w.put(spare_order, base + first + i, i)

            def one_pass(number: Expr) -> None:
                source = (passes - number) % 2 * length

                def advance(i: Expr) -> Expr:
                    digit = (w.pin(spare_keys[base + source + i]).cast(I64) >> 8 * number) & 255
                    w.put(starts, digit, (place := w.pin(starts[digit])) + 1)
                    return place

                def accumulate(digit: Expr, total: SSAValue) -> list[SSAValue]:
                    count, before = w.pin(starts[digit]), w.pinned(total)
                    w.put(starts, digit, before)
                    return [w.element(before + count)]

                w.vectors(256, lambda at, _: w.put(starts, at[0] + w.lane, as_index(0)))
                w.count(length, lambda i: (advance(i), None)[1])
                w.count(256, accumulate, [w.element(as_index(0))])
                w.count(length, lambda i: move(source + i, length - source + advance(i)))

            w.count(length, begin)
            w.count(passes, one_pass)

        w.when(wanted <= _MOST_INSERTED, by_insertion, by_radix)
        w.count(wanted, lambda i: w.put(order, row * wanted + i, w.pin(spare_order[base + i])))
    return rows


def scan(
    w: Writer, buffers: Sequence[Tensor], outer: Dim, length: Dim, inner: Dim, kind: str
) -> Dim:
    """Floats run in float64, so that a long sum does not drift."""
    source, target = buffers
    wide = F64 if source.dtype.kind == "f" else source.dtype
    start = scalars.identity("max" if kind == "logaddexp" else kind, wide)
    blocks = (inner + _COLUMNS - 1) // _COLUMNS
    with w.tasks(outer * blocks) as task:
        first = task % blocks * _COLUMNS
        base, column = task // blocks * length * inner + first, var(_COLUMNS)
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
    return outer * blocks


def scatter(
    w: Writer, buffers: Sequence[Tensor], count: Dim, rows: Dim, width: Dim, kind: str
) -> Dim:
    """One task, since rows may repeat and their order matters."""
    indices, updates, target = buffers
    column = var(width)

    def one(i: Expr) -> None:
        row = w.pin(indices[i])
        place = row * width + column
        value = _combine(kind, target[place], updates[i * width + column])

        def vector(starts: Sequence[Expr], mask: Expr) -> None:
            at = starts[0]
            w.put(target, w.at(place, column, at), w.pin(w.at(value, column, at, mask)), mask)

        def scalar() -> None:
            at, x = scalars.substitute_all([place, value], {column: 0})
            w.put(target, at, w.pin(x), TRUE)

        inside = (row >= 0) & (row < rows)
        w.when(
            inside, lambda: w.when(as_index(width) == 1, scalar, lambda: w.vectors(width, vector))
        )

    with w.tasks(1):
        w.count(count, one)
    return 1
