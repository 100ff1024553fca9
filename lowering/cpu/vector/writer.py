"""Writes vector code: loops, and expressions as vectors wherever they depend on `lane`."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache, partial
from itertools import chain, zip_longest
from typing import Any, cast

import numpy as np
from xdsl.dialects import arith, memref, scf, vector
from xdsl.dialects.builtin import DenseIntOrFPElementsAttr, UnitAttr, VectorType, i1
from xdsl.ir import Attribute, Block, SSAValue

from lowerline.dialects import ll
from lowerline.lowering.builder import Dim, Expr, Tensor
from lowerline.lowering.builder.control import Control
from lowerline.lowering.builder.emitter import segments
from lowerline.lowering.expr import integers, scalars
from lowerline.lowering.expr.nodes import FALSE, TRUE, Var, as_dim, as_index
from lowerline.lowering.expr.opcodes import Op
from lowerline.lowering.expr.scalars import Select
from lowerline.lowering.expr.tensor import Load, map_loads
from lowerline.lowering.expr.traversal import (
    bottom_up,
    conjunction,
    conjuncts,
    substitute,
    substitute_all,
)
from lowerline.support.attributes import dense_integers
from lowerline.support.types import INDEX, storage_type, vector_type

CACHE_LINE = 64
_ORDERINGS = frozenset((Op.LT, Op.LE))
_MOST_LINES = 32  # to prefetch at once; more would wait for one another
_WIDEST_STEP = 4  # between lanes; a longer one takes a gather


class Writer(Control):
    def __init__(self) -> None:
        """The block starts with the arguments that every launch passes: see `ll.launch`."""
        super().__init__(Block(arg_types=[INDEX, INDEX, INDEX]), buffers=True, fuses=True)
        self.thread = self.pinned(self.scopes[0].block.args[2], is_size=True)
        self.lanes, self.lane = 1, Var(1)
        """The length of a vector, and the position within one."""
        self._vectors: dict[tuple[int, int], tuple[Attribute, Attribute]] = {}
        """By the identity of the element type, since types are slow to hash."""
        self.chains = 1
        """How many vectors of partial results a reduction across lanes keeps."""
        self.ahead: Sequence[tuple[Tensor, Dim, Dim]] = ()
        """Stretches of memory, by start and length, that the tasks are to prefetch between them."""

    def use_lanes(self, lanes: int, chains: int = 1) -> None:
        self.chains = chains
        if lanes != self.lanes:
            self.lanes, self.lane = lanes, Var(lanes)
            with self.inside(self.scopes[0]):
                steps = self.result(arith.ConstantOp, (), self.vector(INDEX), _steps(lanes))
                self.bind(self.lane, steps)

    def vector(self, element: Attribute) -> Attribute:
        if (known := self._vectors.get(key := (id(element), self.lanes))) is None:
            known = self._vectors[key] = element, vector_type(element, self.lanes)
        return known[1]

    # Loops

    @contextmanager
    def tasks(self, count: Dim) -> Iterator[Expr]:
        """The loop over this call's share of the tasks; inside a group's task, over all."""
        task, bounds = Var(count), [*self.scopes[0].block.args[:2], self.index(1)]
        if len(self.scopes) > 1:
            bounds[:2] = self.index(0), self.index(count)
        with self.inside(self.new_scope([INDEX], guarded=True)) as body:
            self.bind(task, body.block.args[0])
            for source, start, length in self.ahead:
                self._prefetch_share(source, start, length, task)
            yield task
            self.create(scf.YieldOp)
        self.create(scf.ForOp, bounds, (), {}, [body.block])

    def count(
        self,
        times: Dim,
        body: Callable[..., Sequence[SSAValue] | None],
        carried: Sequence[SSAValue] = (),
        unroll: int = 1,
    ) -> Sequence[SSAValue]:
        """`for i in range(times): carried = body(i, *carried)`; unrolled if few."""
        times = as_dim(times)
        if isinstance(times, int) and times <= unroll:
            for step in range(times):
                carried = body(as_index(step), *carried) or ()
            return carried
        loop, types = Var(times), [value.type for value in carried]
        with self.inside(self.new_scope([INDEX, *types], guarded=as_index(times).low < 1)) as scope:
            self.bind(loop, scope.block.args[0])
            self.create(scf.YieldOp, body(loop, *scope.block.args[1:]) or ())
        bounds = [self.index(0), self.index(times), self.index(1)]
        return self.create(scf.ForOp, [*bounds, *carried], types, {}, [scope.block]).results

    def when(
        self,
        condition: Any,
        then: Callable[[], object],
        otherwise: Callable[[], object] | None = None,
    ) -> None:
        def arm(write: Callable[[], object] | None) -> Callable[[], Sequence[Any]]:
            return lambda: (write and write(), ())[1]

        self.cond(condition, arm(then), arm(otherwise))

    def scalar(self, x: Expr) -> Any:
        return self.resolve(x)

    # Memory

    def scratch(self, size: int, dtype: np.dtype) -> Tensor:
        """Memory on the stack, allocated once for all tasks. Pin what is loaded from it."""
        with self.inside(self.scopes[0]):
            op = self.create(memref.AllocaOp, (), [self.type_for(dtype, [size])], segments(0, 0))
            return Tensor(self, dtype, [size], op.results[0])

    def prefetch(self, source: Tensor, position: Dim, write: bool = False) -> None:
        operands = [source.value, self.index(position)]
        self.create(ll.PrefetchOp, operands, (), {"write": UnitAttr()} if write else {})

    def read_ahead(self, source: Tensor, start: Dim, length: Dim) -> None:
        """Prefetch a stretch that is needed soon."""
        line, near = CACHE_LINE // source.dtype.itemsize, {"near": UnitAttr()}

        def fetch(k: Expr) -> None:
            self.create(ll.PrefetchOp, [source.value, self.index(start + k * line)], (), near)

        self.count((length + line - 1) // line, fetch, (), _MOST_LINES)

    def _prefetch_share(self, source: Tensor, start: Dim, length: Dim, task: Var) -> None:
        line = CACHE_LINE // source.dtype.itemsize
        lines = scalars.minimum(length // line // scalars.maximum(task.extent, 1) + 1, _MOST_LINES)
        self.count(lines, lambda k: self.prefetch(source, start + (task * lines + k) * line))

    def put(
        self, target: Tensor, position: Expr, value: Expr | SSAValue, mask: Expr = TRUE
    ) -> None:
        """Store a scalar, or a vector at a position that grows by one with the lane."""
        element = storage_type(target.dtype)
        is_vector = self.lane in position.leaves
        if isinstance(value, Expr):
            value = self.typed(value, self.vector(element) if is_vector else element)
        place = [target.value, self.index(self._first(position))]
        if self.lane in mask.leaves:
            self.create(vector.MaskedStoreOp, [*place, self.emit(mask), value])
        else:
            op_class = vector.StoreOp if is_vector else memref.StoreOp
            store = partial(self.create, op_class, [value, *place])
            store() if mask is TRUE else self.when(mask, store)

    def put_all(self, target: Tensor, stores: Sequence[Expr]) -> None:
        """Several stores, each a position, a value and a mask. All loads come before them.

        The values take turns, op by op: a CPU does not look past the end of a long chain.
        """

        def is_due(x: Expr) -> bool:
            is_arithmetic = x.is_data and not x.reads_memory and self.lane in x.leaves
            return is_arithmetic and x not in self.scopes[self.depth(x)].emitted

        chains = [chain(bottom_up(x, is_due), [x]) for x in stores[1::3]]
        for part in chain.from_iterable(zip_longest(*chains)):
            if part is not None:
                self.emit(part)
        for position, value, mask in zip(stores[::3], stores[1::3], stores[2::3]):
            self.put(target, position, value, mask)

    def load(self, x: Load, fill: Expr | None = None) -> SSAValue:
        """With a `fill` in place of zeros, if `_is_fillable`."""
        mask, position = x.args
        source, type = x.tensor.value, self.type_like(x, storage_type(x.dtype))
        by_lane, uniform = TRUE, mask
        if self.lane in mask.leaves:
            by_lane = conjunction(c for c in conjuncts(mask) if self.lane in c.leaves)
            uniform = conjunction(c for c in conjuncts(mask) if self.lane not in c.leaves)
        step = integers.stride(position, self.lane)
        if self.lane in x.leaves and step != 1:
            if step == 0:
                element = x.tensor.load([position], uniform)
                if by_lane is not TRUE and not _is_inside(position, x.tensor):
                    return self._gather(source, position, mask, type)
                return self.typed(scalars.select(by_lane, element, scalars.zero(x.dtype)), type)
            if isinstance(step, int) and abs(step) <= _WIDEST_STEP:
                return self._every_nth(x, step)
            return self._gather(source, position, mask, type)
        if uniform is not TRUE:
            source, position = self._redirected(x.tensor, position, uniform, fill)
        place = [source, self.index(self._first(position))]
        if by_lane is not TRUE:
            zeros = self.typed(scalars.zero(x.dtype), type)
            return self.create(
                vector.MaskedLoadOp, [*place, self.emit(by_lane), zeros], [type]
            ).results[0]
        return self.create(vector.LoadOp if step else memref.LoadOp, place, [type]).results[0]

    def _first(self, position: Expr) -> Expr:
        """That of the first lane, if it grows by one with the lane or not at all."""
        return position - self.lane if self.lane in position.leaves else position

    def shuffle(self, a: SSAValue, b: SSAValue, lanes: Sequence[int]) -> SSAValue:
        assert isinstance(a.type, VectorType)
        mask = {"mask": dense_integers(*lanes)}
        type = vector_type(a.type.element_type, len(lanes))
        return self.create(vector.ShuffleOp, [a, b], [type], mask).results[0]

    def _every_nth(self, x: Load, step: int) -> SSAValue:
        """A short step is quicker read as one long vector, with the lanes between masked off."""
        mask, position = x.args
        first = min(0, step * (self.lanes - 1))
        picks = [lane * step - first for lane in range(self.lanes)]
        start = substitute(position, {self.lane: 0}) + first
        if mask is TRUE and x.dtype.itemsize < 4 and abs(step) > 1:  # few CPUs can mask these
            half = 1 << max(picks).bit_length() - 1
            later, type = max(picks) + 1 - half, vector_type(storage_type(x.dtype), half)
            places = ([x.tensor.value, self.index(start + k)] for k in (0, later))
            low, high = (self.result(vector.LoadOp, place, type) for place in places)
            return self.shuffle(low, high, [k if k < half else k - later + half for k in picks])
        spread = [
            picks.index(k) if k in picks else self.lanes for k in range(self.lanes * abs(step))
        ]
        on, off = (self.typed(each, self.vector(i1)) for each in (mask, FALSE))
        type = vector_type(storage_type(x.dtype), len(spread))
        operands = [x.tensor.value, self.index(start), self.shuffle(on, off, spread)]
        zeros = self.typed(scalars.zero(x.dtype), type)
        wide = self.create(vector.MaskedLoadOp, [*operands, zeros], [type]).results[0]
        return self.shuffle(wide, wide, picks)

    def _gather(self, source: SSAValue, position: Expr, mask: Expr, type: Attribute) -> SSAValue:
        operands = [self.typed(position, self.vector(INDEX)), self.typed(mask, self.vector(i1))]
        return self.create(ll.GatherOp, [source, *operands], [type]).results[0]

    def _redirected(
        self, source: Tensor, position: Expr, mask: Expr, fill: Expr | None
    ) -> tuple[SSAValue, Expr]:
        """Read padding from a row of its own: one choice of pointer serves all inner loops."""
        depth = self.depth(mask)
        parts = integers.terms(position).items()
        inner = integers.polynomial(
            {m: c for m, c in parts if any(f is self.lane or self.depth(f) > depth for f in m)}
        )
        if inner.low < 0 or inner.high >= ll.ZEROS:
            inner = self.lane if self.lane in position.leaves else as_index(0)
        start = position - inner
        scope, key = (
            self.scopes[max(depth, self.depth(start))],
            (source, start, mask, fill, fill is None or inner.high),
        )
        if key not in scope.emitted:
            with self.inside(scope):
                type = self.type_for(source.dtype, [None])
                operands = [source.value, self.index(start), self.index(ll.ZEROS)]
                row = self.create(ll.ViewOp, operands, [type]).results[0]
                padding = self._zeros(source.dtype) if fill is None else self._row_of(fill, inner)
                choice = [self.emit(mask), row, padding]
                scope.emitted[key] = self.scalar_op("arith.select", choice, type)
        return scope.emitted[key], inner

    def _zeros(self, dtype: np.dtype) -> SSAValue:
        known = self.scopes[0].emitted
        if ("zeros", dtype) not in known:
            with self.inside(self.scopes[0]):
                op = self.create(ll.ZerosOp, (), [self.type_for(dtype, [None])])
                known["zeros", dtype] = op.results[0]
        return known["zeros", dtype]

    def _row_of(self, fill: Expr, index: Expr) -> SSAValue:
        known, count = self.scopes[0].emitted, index.high // self.lanes + 1
        if (key := ("row", fill, count * self.lanes)) not in known:
            with self.inside(self.scopes[0]):
                row = self.scratch(count * self.lanes, fill.dtype)
                self.count(count, lambda k: self.put(row, k * self.lanes + self.lane, fill))
                operands = [row.value, self.index(0), self.index(row.size)]
                known[key] = self.result(ll.ViewOp, operands, self.type_for(fill.dtype, [None]))
        return known[key]

    def _is_fillable(self, mask: Expr, x: Expr, fill: Expr) -> bool:
        """Whether it chooses between whole vectors of a load, and a number that never changes."""
        if not isinstance(x, Load) or x.mask is not mask or self.lane in mask.leaves:
            return False
        is_fixed = not fill.leaves or not (fill.has_loads or self.depth(fill))
        return is_fixed and integers.stride(x.position, self.lane) in (0, 1)

    # Vectors

    def type_like(self, x: Expr, element: Attribute) -> Attribute:
        return self.vector(element) if self.lane in x.leaves else element

    def typed(self, x: Expr, type: Attribute) -> SSAValue:
        if self.lane in x.leaves or type.name != VectorType.name:
            return super().typed(x, type)
        return self.hoisted(
            x, type, vector.BroadcastOp, [self.typed(x, cast(Any, type).element_type)]
        )

    def pinned(self, ssa: SSAValue, dtype: np.dtype | None = None, is_size: bool = False) -> Expr:
        made = super().pinned(ssa, dtype, is_size)
        if isinstance(ssa.type, VectorType):
            made.leaves |= {self.lane}
        return made

    def rank(self, factor: Expr) -> tuple[int, int]:
        depth, serial = super().rank(factor)
        return depth + (self.lane in factor.leaves) * 1000, serial

    def _emit(self, x: Expr) -> SSAValue:
        if isinstance(x, Select) and self._is_fillable(*x.args):
            return self.load(cast(Load, x.args[1]), x.args[2])
        if x.op in _ORDERINGS and self.lane in x.leaves and not x.is_data:
            if x.args[0].dtype == self.lane.dtype:
                room = x.args[1] - x.args[0] + (x.op is Op.LE) * 1
                step = integers.stride(room, self.lane)
                if step == -1:
                    count = self.index(room + self.lane)
                    return self.create(vector.CreateMaskOp, [count], [self.vector(i1)]).results[0]
                if step == 1:
                    return self.emit((room <= 0) ^ TRUE)
        return super()._emit(x)

    def at(self, x: Expr, loop: Var, start: Dim, mask: Expr = TRUE) -> Expr:
        """`x` for one vector's worth of a loop. `mask` turns off the lanes beyond its end."""
        return self.all_at([x], loop, start, mask)[0]

    def all_at(
        self, parts: Sequence[Expr], loop: Var, start: Dim, mask: Expr, at: Mapping[Var, Expr] = {}
    ) -> list[Expr]:
        """`at` has the indices of other loops."""

        def guard(load: Load) -> Expr:
            return load.guarded(mask) if self.lane in load.leaves else load

        parts, done = substitute_all(parts, {**at, loop: start + self.lane}), {}
        return parts if mask is TRUE else [map_loads(x, guard, done) for x in parts]

    def vectors(
        self,
        count: Dim,
        body: Callable[..., Sequence[SSAValue] | None],
        carried: Sequence[SSAValue] = (),
        together: int = 1,
    ) -> Sequence[SSAValue]:
        """Cover `range(count)` with calls of `body(starts, mask, *carried)`.

        It gets `together` vectors at a time while they last, then single ones, then a partial one.
        """
        lanes, done = self.lanes, as_index(0)
        for group in dict.fromkeys((together, 1)):
            times = (count - done) // (group * lanes)
            if isinstance(rest := as_dim(count - done), int) and 0 < rest // lanes < together:
                group, times = rest // lanes, as_index(1)

            def step(i: Expr, *values: SSAValue) -> Sequence[SSAValue] | None:
                return body([done + (i * group + k) * lanes for k in range(group)], TRUE, *values)

            carried = self.count(times, step, carried)
            done = done + times * group * lanes
        partials = (as_index(count) % lanes + (lanes - 1)) // lanes
        tail = self.lane < as_index(count) % lanes
        return self.count(partials, lambda _, *values: body([done], tail, *values), carried)


@cache
def _steps(lanes: int) -> dict[str, Attribute]:
    type: Any = vector_type(INDEX, lanes)
    return {"value": DenseIntOrFPElementsAttr.from_list(type, range(lanes))}


def _is_inside(position: Expr, source: Tensor) -> bool:
    return position.low >= 0 and integers.at_most(position, as_index(source.shape[0]), 1)
