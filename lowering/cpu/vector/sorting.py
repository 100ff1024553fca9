"""The loops of `ll.sort`, on flat buffers."""

from collections.abc import Sequence

import numpy as np
from xdsl.ir import SSAValue

from lowerline.lowering.builder import Dim, Expr, Tensor
from lowerline.lowering.cpu.vector.reductions import KernelWriter
from lowerline.lowering.expr import reductions, scalars
from lowerline.lowering.expr.nodes import Var, as_index
from lowerline.lowering.expr.opcodes import Op
from lowerline.support.dtypes import I64, integer_range

_MOST_INSERTED, _CHAINS = 32, 4
_SETTLED_BITS = 16  # of a bound that rules out most keys when few are wanted


def sort(w: KernelWriter, buffers: Sequence[Tensor], rows: Dim, length: Dim, wanted: Dim) -> None:
    """The first `wanted` positions of each sorted row: by insertion if few, else by radix."""
    keys, order, spare_keys, spare_order = buffers
    w.use_lanes(w.lanes, _CHAINS)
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
            """A pass for each byte of the keys that may be wanted, between the spares' halves."""
            starts, passes = w.scratch(256, I64), keys.dtype.itemsize
            first = passes % 2 * length

            unsigned = np.dtype(f"u{passes}")
            ones = scalars.literal(integer_range(unsigned)[1], unsigned)

            def ordered(i: Expr) -> Expr:
                return (key(i) ^ integer_range(keys.dtype)[0]).bitcast(unsigned)

            def halve(step: Expr, known: SSAValue) -> list[SSAValue]:
                """Settle one more leading bit of the last key that is wanted."""
                i, high = Var(length), w.pinned(known, unsigned)
                lower = high ^ ((ones ^ (ones >> 1)) >> step.cast(unsigned))
                enough = reductions.reduce(Op.ADD, [i], (ordered(i) <= lower).cast(I64)) >= wanted
                return [w.element(scalars.select(enough, lower, high))]

            def keep(i: Expr, kept: SSAValue) -> list[SSAValue]:
                place = w.pinned(kept)
                w.put(spare_keys, base + first + place, ordered(i).bitcast(keys.dtype))
                w.put(spare_order, base + first + place, i)
                return [w.element(place + (ordered(i) <= bound).cast(I64))]

            steps = scalars.select(2 * wanted < length, min(_SETTLED_BITS, 8 * passes), 0)
            bound = w.pinned(w.count(steps, halve, [w.element(ones)])[0], unsigned)
            candidates = w.pinned(w.count(length, keep, [w.element(as_index(0))])[0])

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
                w.count(candidates, lambda i: (advance(i), None)[1])
                w.count(256, accumulate, [w.element(as_index(0))])
                w.count(candidates, lambda i: move(source + i, length - source + advance(i)))

            w.count(passes, one_pass)

        w.when(wanted <= _MOST_INSERTED, by_insertion, by_radix)
        w.count(wanted, lambda i: w.put(order, row * wanted + i, w.pin(spare_order[base + i])))
