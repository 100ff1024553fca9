"""What both writers of attention share: blocks of keys, buffers, and the steps of a softmax."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np
from xdsl.ir import SSAValue

from lowerline.dialects.schedule import Schedule, Strategy
from lowerline.lowering.builder import Dim, Expr, Tensor
from lowerline.lowering.cpu.kernels.attention import Heads
from lowerline.lowering.cpu.vector.approximations import approximated, decay
from lowerline.lowering.cpu.vector.elementwise import LoopWriter
from lowerline.lowering.cpu.vector.reductions import KernelWriter
from lowerline.lowering.expr import scalars
from lowerline.lowering.expr.attention import Placeholder, applied
from lowerline.lowering.expr.nodes import Const, Var, as_dim, as_index
from lowerline.lowering.expr.opcodes import Op
from lowerline.lowering.expr.traversal import replace, substitute, substitute_all, transform
from lowerline.lowering.rewriting.nest import Nest
from lowerline.support.dtypes import widened

Allocate = Callable[[np.dtype, Dim], Tensor]
"""Gives a flat temporary of so many elements."""

_LINE = 16  # elements, so that threads share no line of the cache


@dataclass(frozen=True, eq=False)
class Private:
    """A matrix of which each thread has its own. Pin what is loaded from it outside a reduction."""

    writer: "SoftmaxWriter"
    tensor: Tensor
    pitch: Dim
    size: Dim

    def position(self, row: Dim, column: Dim) -> Expr:
        return self.writer.w.thread * self.size + row * self.pitch + column

    def __getitem__(self, at: tuple[Dim, Dim]) -> Expr:
        return self.tensor.load([self.position(*at)])

    def __setitem__(self, at: tuple[Dim, Dim], x: Expr | SSAValue) -> None:
        self.writer.w.put(self.tensor, self.position(*at), x)


class SoftmaxWriter:
    """Its loops are `w.tasks` wherever they reuse a buffer, since no load leaves one of those."""

    w: KernelWriter

    def __init__(self, heads: Heads, schedule: Schedule, allocate: Allocate, threads: Expr) -> None:
        self.heads, self.schedule, self.allocate, self._threads = heads, schedule, allocate, threads
        self.query, self.key, self.score, self.weight, self.value = heads.total.parts
        self.dtype = widened(self.score.dtype)
        """Of the softmax."""
        self.lowest = scalars.literal(np.finfo(self.dtype).min, self.dtype)
        """A maximum is at least this, so that a score of minus infinity leaves no NaN."""
        self.is_online = bool(schedule.keys)
        """Whether the results are normalized, and not the weights."""
        keys = as_index(heads.keys.extent)
        self.span = as_dim(scalars.clamp(keys, 1, schedule.keys or max(keys.high, 1)))
        """The most keys of a block."""
        self.step = schedule.keys or self.span
        self.blocks = as_dim(in_steps(keys, self.step))

    def private(self, dtype: np.dtype, rows: Dim, pitch: Dim) -> Private:
        size = in_steps(rows * pitch, _LINE) * _LINE
        return Private(self, self.allocate(widened(dtype), self._threads * size), pitch, size)

    def enter(self, at: Mapping[Var, Expr]) -> None:
        """From here on, the regions are those of one head."""
        self._at, parts = at, self.heads.total.parts
        self.query, self.key, score, self.weight, self.value = map(self.of_head, parts)
        self.score = transform(score, _without_division)

    def of_head(self, x: Expr) -> Expr:
        return substitute(approximated(x), self._at)

    def write_nest(self, nest: Nest) -> None:
        """Within a task."""
        lanes = self.w.lanes
        schedule = Schedule(Strategy.PARALLEL, lanes, (1, 2 * lanes), task=1 << 30)
        LoopWriter(nest, schedule).write(self.w)

    def write_results(self, result: Expr, at: Mapping[Var, Expr], *rows: Var) -> None:
        """The epilogue, for all columns of these rows."""
        nest, total = self.heads.nest, self.heads.total
        value = replace(nest.value, {total: result.cast(total.dtype)})
        position, value = substitute_all([nest.position, value], {**self._at, **at})
        self.write_nest(Nest([*rows, self.heads.column], nest.target, [position], value))

    def block_of_keys(self, number: Expr) -> tuple[Expr, Expr]:
        """Its first key, and how many it has."""
        start = as_index(0) if self.blocks == 1 else number * self.step
        return start, scalars.clamp(self.heads.keys.extent - start, 1, self.step)

    def scored(self, score: Expr, dot: Expr) -> Expr:
        return applied(score, dot.cast(self.key.dtype)).cast(self.dtype)

    def weighted(self, weight: Expr, total: Expr, power: Expr | float = 1.0) -> Expr:
        """Given a row's sum of powers. That is zero only if all its scores are minus infinity."""
        share = power * scalars.select(total > 0, 1 / total, math.nan)
        return applied(weight, share.cast(self.score.dtype), total == 0).cast(widened(weight.dtype))

    def power(self, score: Expr, top: Expr) -> Expr:
        """Unnormalized weights are scaled to a sum below 1, so that no finite values overflow."""
        return decay(score - top, self.schedule.keys.bit_length())

    def kept(self, power: Expr) -> Expr:
        """What multiplies the values. If `weight` may yet clear the row, it must hold no NaN."""
        may_clear = self.is_online and not isinstance(self.weight, Placeholder)
        return greater(power, scalars.zero(self.dtype)) if may_clear else power


def _without_division(x: Expr) -> Expr:
    """A dot product is scaled by a reciprocal, which errs less than the order of its sum does."""
    if x.op is Op.DIV and isinstance(x.args[0], Placeholder) and x.dtype.kind == "f":
        if isinstance(divisor := x.args[1], Const) and 1e-30 < abs(divisor.number) < 1e30:
            return x.args[0] * (1 / divisor)
    return x


def greater(x: Expr, other: Expr) -> Expr:
    """The maximum, or `other` in place of a NaN. That is one instruction."""
    return scalars.select(x > other, x, other)


def in_steps(count: Dim, step: Dim) -> Dim:
    return (count + step - 1) // step
