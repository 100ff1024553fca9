"""Which of a target's dot products multiplies quantized numbers."""

import math

import numpy as np

from lowerline.dialects.schedule import Dot, Schedule, Strategy
from lowerline.lowering.cpu.kernels.integer_sums import WORD, IntegerSum
from lowerline.lowering.cpu.kernels.products import Product
from lowerline.lowering.cpu.steps.integer_sums import can_pair, can_use
from lowerline.lowering.cpu.steps.pairing import share_of_excess
from lowerline.lowering.expr.nodes import as_index
from lowerline.lowering.expr.quantized import range_of
from lowerline.support.dtypes import I32
from lowerline.support.target import Target

_SHORTEST_BLOCK = 16  # products; scaling the sums of fewer would take longer than it saves
_MOST_PAIRED = 8  # steps, which are unrolled

_MOST_EXCESS = 0.2  # of the steps, that may be taken twice
_BLOCK_REGISTERS = 4  # for decoding weights, and for scaling a block's sums


def choose_dot(product: Product, target: Target) -> Schedule | None:
    """Bytes where one instruction sums them exactly, or where they are small; or else halves."""
    total = product.integer_sum()
    if total is None or (total.blocks and as_index(total.terms).high < _SHORTEST_BLOCK):
        return None
    usable = [dot for dot in _by_preference(total) if can_use(dot, total)]
    for dot in usable:
        if dot is not Dot.HALVES and target.dot(dot):
            return _packed(dot, unroll=max(1, 8 // total.w.bits))
    for dot in usable:
        if target.dot(dot, sum_bits=16) and (steps := _paired_steps(total, dot)):
            return _packed(dot, paired=steps, unroll=8 // total.w.bits)
    is_quick = target.dot(Dot.HALVES) or product.total.dtype == I32
    return _packed(Dot.HALVES) if is_quick and Dot.HALVES in usable else None


def paired_dot(product: Product, target: Target) -> Schedule | None:
    """A better one than halves, if `pairs_pay`."""
    total, dot = product.integer_sum(), Dot.UNSIGNED_SIGNED
    if total is None or target.dot(dot) or not target.dot(dot, sum_bits=16):
        return None
    return _packed(dot, paired=1) if can_pair(product, total) and can_use(dot, total) else None


def pairs_pay(weights: np.ndarray, target: Target) -> bool:
    return share_of_excess(weights.reshape(len(weights), -1), target.lanes) <= _MOST_EXCESS


def speed_of(dot: Dot, target: Target) -> float:
    """Against float32. A separate addition takes a quarter of the gain."""
    found = target.dot(dot)
    each = 2 if dot is Dot.HALVES else WORD
    return each if found and found.accumulates else each * 3 / 4


def spare_registers(product: Product, packing: Schedule) -> int:
    """That a tile must leave. Pairs of products are summed with a constant."""
    total = product.integer_sum() if packing.dot else None
    return _BLOCK_REGISTERS if total and (total.blocks or total.w.bits < 8) else packing.paired


def _packed(dot: Dot, **settings: int) -> Schedule:
    return Schedule(Strategy.CONTRACTION, pack=True, dot=dot, **settings)  # pyright: ignore


def _by_preference(total: IntegerSum) -> list[Dot]:
    """Offset data needs a further op in each step. Offset weights need the sums of the rows, as
    any with a zero point do."""
    data, weights = ("su" if range_of(x.code)[0] < 0 else "us" for x in (total.x, total.w))
    low, high = range_of(total.w.steps)
    is_signed = low >= -128 and high <= 127
    if total.w.bits < 8 or not (is_signed or range_of(total.w.zero) == (0, 0)):
        return [*(Dot(x + w) for x in data for w in "su"), Dot.HALVES]
    weights = "su" if is_signed else weights
    return [*(Dot(x + w) for w in weights for x in data), Dot.HALVES]


def _paired_steps(total: IntegerSum, dot: Dot) -> int:
    """A power of two that divides a block, if it can."""
    most, last = min(total.most_paired(dot), _MOST_PAIRED), total.depth[-1].extent
    if most < 8 // total.w.bits or most < 2:
        return 0
    steps = 1 << most.bit_length() - 1
    return (
        max(8 // total.w.bits, math.gcd(steps, -(-last // WORD)))
        if isinstance(last, int)
        else steps
    )
