"""Rewrites a sum of quantized numbers as exact sums of their codes, for dot products.

    sum (x - a) * (w - b)  =  sum x * w  -  a * sum (w - b)  -  b * sum x

So the codes are multiplied as they are stored, and the scales apply once to each block's sum.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import cast

import numpy as np

from lowerline.dialects.schedule import Dot, Schedule
from lowerline.lowering.builder import Expr
from lowerline.lowering.builder.core import is_constant_formula
from lowerline.lowering.cpu.kernels.integer_sums import TYPES, WORD, IntegerSum
from lowerline.lowering.cpu.kernels.products import BlockSum, Product
from lowerline.lowering.cpu.steps.constants import Derived, derived_formula
from lowerline.lowering.cpu.steps.copies import Define, can_copy, copied, copied_in_words
from lowerline.lowering.cpu.steps.pairing import paired
from lowerline.lowering.cpu.steps.panels import Panels, joined
from lowerline.lowering.expr import integers, reductions, scalars
from lowerline.lowering.expr.access import is_one_to_one
from lowerline.lowering.expr.nodes import TRUE, Var, index_for
from lowerline.lowering.expr.opcodes import Op
from lowerline.lowering.expr.operands import is_weights, stored_element
from lowerline.lowering.expr.quantized import QuantizedNumber, fits, range_of
from lowerline.lowering.expr.scalars import Cast
from lowerline.lowering.expr.tensor import Load, masked
from lowerline.lowering.expr.traversal import find, replace, substitute
from lowerline.support.dtypes import F32, I8, I16, I32, U8, integer_range, storage

_SAMPLE = 64  # columns


def can_pair(product: Product, total: IntegerSum) -> bool:
    """Whether `paired = 1` can split the weights: constant bytes, each term with its own."""
    w, nest = total.w, product.nest
    loops = [*product.batch, product.column, *total.depth]
    is_whole = is_weights(product.panel) and is_constant_formula(loops, w.steps)
    is_plain = w.bits == 8 and is_one_to_one(w.load, loops) and w.load.leaves >= set(loops)
    return is_whole and is_plain and not total.blocks and nest.indices[-1] is product.column


def signed_weights(product: Product, total: IntegerSum) -> Derived:
    """As `paired = 1` multiplies them: a sample of the columns, each with its terms."""
    assert (offsets := total.offsets(Dot.UNSIGNED_SIGNED))
    column = Var(min(int(product.column.extent), _SAMPLE))
    at = dict.fromkeys(product.batch, 0) | {product.column: index_for(column)}
    code = substitute(_offset_code(total.w, offsets[1], I8), at)
    return derived_formula([column, *total.depth], code)


def can_use(dot: Dot, total: IntegerSum) -> bool:
    x, last = total.x, total.depth[-1]
    if (offsets := total.offsets(dot)) is None or last not in total.w.load.leaves:
        return False
    return can_copy(x.code.cast(I32) + offsets[0], x.load, last)


def by_dot_products(panels: Panels, total: IntegerSum, schedule: Schedule) -> Expr:
    """The innermost loop runs within a word, and the one around it over the fields of a byte."""
    assert schedule.dot and (offsets := total.offsets(schedule.dot))
    data, weights = (TYPES[sign] for sign in schedule.dot)
    if weights == I16 and total.w.bits <= 8 and not schedule.widen:
        weights = I8
    fields = 8 // total.w.bits if total.w.bits < 8 and data != I16 else 1
    run = max(schedule.paired, fields)  # steps that are always taken together
    *outer, last = total.depth
    inner = [Var(run // fields), Var(fields), Var(WORD // data.itemsize)]
    size = run * WORD // data.itemsize
    longer, step = Var((last.extent + size - 1) // size * size), Var(-(-last.extent // size))
    place = integers.linearize(map(index_for, (step, *inner)), [k.extent for k in (step, *inner)])
    x = substitute(_data(panels.define, total.x, offsets[0], data, last, longer), {longer: place})

    def weight(field: int) -> Expr:
        at = substitute(place, {inner[1]: field})
        code = substitute(_offset_code(total.w, offsets[1], weights), {last: at})
        code = scalars.select(is_real := at < last.extent, masked(code, is_real), 0)
        return code.bitcast(storage(weights))

    loops = [*total.blocks, *outer, step, inner[0]]
    w = panels.packed(joined([*map(weight, range(fields))]), loops, inner[-1])
    if fields > 1:
        shift = (index_for(inner[1]) * total.w.bits).cast(U8)
        w = (w.bitcast(U8) >> shift) & (1 << total.w.bits) - 1
    elif schedule.paired:
        w = paired(cast(Load, w), panels.product, schedule.lanes)
    factors = x.cast(I32), w.bitcast(weights).cast(I32)
    if schedule.paired > 1:
        sums = BlockSum.of([*outer, step], reductions.contraction(inner, *factors))
    else:
        sums = reductions.contraction([*outer, step, *inner], *factors)
    column = panels.product.column

    def stored(element: Expr, suffix: str) -> Expr:
        if column in element.leaves and not element.leaves.isdisjoint(total.blocks):
            load = stored_element(element)  # so that a narrow scale stays narrow
            part = element if load is None else load
            return replace(element, {part: panels.packed(part, total.blocks)})
        return stored_once(
            panels.define, [*panels.product.nest.loops, *total.blocks], element, suffix
        )

    return BlockSum.of(total.blocks, _scaled(total, sums, offsets, stored))


def in_floats(define: Define, loops: Sequence[Var], total: IntegerSum) -> Expr | None:
    """For a small window, whose sums a float32 holds exactly. No dot product suits channels that
    are not summed."""
    code, steps = total.x.padded_code, total.w.steps
    if code is None or total.blocks or total.largest(code, steps) >= 1 << 24:
        return None
    weights = stored_once(define, loops, steps.cast(F32), "widen")
    sums = reductions.contraction(total.depth, code.cast(I32).cast(F32), weights)
    if total.x.scale.dtype == I32 or total.largest(total.x.zero, steps) >= 1 << 24:
        sums = sums.cast(I32)
    offsets = scalars.zero(I32), -total.w.zero
    return _scaled(total, sums, offsets, partial(stored_once, define, loops))


def scaled(define: Define, loops: Sequence[Var], total: IntegerSum, sums: Expr) -> Expr:
    """From the sums of products of steps."""
    return _scaled(total, sums, (-total.x.zero, -total.w.zero), partial(stored_once, define, loops))


def _scaled(
    total: IntegerSum, sums: Expr, offsets: Sequence[Expr], stored: Callable[[Expr, str], Expr]
) -> Expr:
    """From the sums of the offset codes."""
    x, w, nothing = total.x, total.w, scalars.zero(I32)
    x_zero, w_zero = (
        nothing if offset is -y.zero else y.zero + offset for y, offset in zip((x, w), offsets)
    )

    def times(factor: Expr, other: Expr, suffix: str) -> Expr:
        """One stored number, if the factor does not make it depend on more loops."""
        if factor.leaves <= other.leaves and all(y.tensor.is_constant for y in find(factor, Load)):
            return stored((factor * other).cast(sums.dtype), suffix)
        narrow = next((t for t in (U8, I8) if fits(range_of(factor), integer_range(t))), I32)
        zero = stored(factor.cast(narrow), suffix)
        return (zero.cast(I32) * stored(other, suffix)).cast(sums.dtype)

    if x_zero is not nothing:
        sums -= times(x_zero, reductions.reduce(Op.ADD, total.depth, w.steps), "column_sums")
    if w_zero is not nothing:
        codes = x.steps if x_zero is nothing else x.steps + x_zero
        sums -= times(w_zero, reductions.reduce(Op.ADD, total.depth, codes), "row_sums")
    scale = x.scale * w.scale
    if not all(y.tensor.is_constant for y in find(scale, Load)):
        return sums.cast(scale.dtype) * (x.scale * stored(w.scale, "scales"))
    return sums.cast(scale.dtype) * stored(scale, "scales")


def stored_once(define: Define, loops: Sequence[Var], element: Expr, suffix: str) -> Expr:
    """A sum, or a formula of constants, is computed once."""
    axes = [k for k in loops if k in element.leaves]
    is_constant = element.has_loads and is_constant_formula(axes, element)
    if isinstance(element, Load) or not (is_constant or find(element, reductions.Reduce)):
        return element
    return define(axes, element, suffix).load(axes)


def _data(
    define: Define, x: QuantizedNumber, offset: Expr, dtype: np.dtype, last: Var, longer: Var
) -> Expr:
    """The offset codes at `longer`, in whole words: as they are stored, or else from a copy."""
    count, is_plain = WORD // dtype.itemsize, stored_element(x.code) is not None
    is_stored = is_plain and x.load.dtype == storage(dtype) and not find(x.code, Cast)
    is_whole = substitute(x.load.position, {last: 0}) % count == 0 and longer.extent == last.extent
    is_flipped = dtype != I16 or offset is scalars.zero(I32)
    if is_stored and is_flipped and is_whole and integers.stride(x.load.position, last) == 1:
        return substitute(_offset_code(x, offset, dtype), {last: index_for(longer)})
    element = (x.code.cast(I32) + offset).cast(storage(dtype))
    if isinstance(last.extent, int) and longer.extent <= WORD and x.load.mask is TRUE:
        copy = copied_in_words(define, element, x.load, last, longer)
    else:
        copy = copied(define, element, x.load, last, longer)
    fill = scalars.zero(I32) if offset is -x.zero else x.zero + offset
    if x.mask is not x.load.mask:  # where only the load is masked, its code is 0
        copy = scalars.select(x.load.mask, copy, offset.cast(copy.dtype))
    return scalars.select(x.mask, copy, fill.cast(copy.dtype)).bitcast(dtype)


def _offset_code(x: QuantizedNumber, offset: Expr, dtype: np.dtype) -> Expr:
    """With the offset zero point as its padding. Flipping a byte's top bit adds 128 to it."""
    code = x.padded_code
    if code is not None and storage(code.dtype) == storage(dtype):
        if offset is scalars.zero(I32):
            return code.bitcast(dtype)
        if dtype != I16 and range_of(offset) in ((128, 128), (-128, -128)):
            return (code.bitcast(I8) ^ -128).bitcast(dtype)
    if offset is -x.zero:
        return x.steps.cast(dtype)
    return scalars.select(x.mask, x.code.cast(I32) + offset, x.zero + offset).cast(dtype)
