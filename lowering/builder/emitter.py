"""Turns expressions into ops, each once and as far out of loops as it can go."""

from __future__ import annotations

from collections.abc import Generator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache
from typing import TYPE_CHECKING, Any

import numpy as np
from xdsl.dialects import arith, memref, scf, tensor
from xdsl.dialects.builtin import (
    UNKNOWN_LOC,
    DenseArrayBase,
    FloatAttr,
    IntegerAttr,
    LocationAttr,
    MemRefType,
    i1,
    i32,
)
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue

from lowerline.dialects.scalar import definition
from lowerline.lowering.expr import integers, scalars
from lowerline.lowering.expr.nodes import TRUE, Dim, Expr, as_index, bottom_up, const, value
from lowerline.lowering.expr.opcodes import OPCODES, cast_opcode, kind
from lowerline.support.dtypes import I64, storage
from lowerline.support.stack import recursive
from lowerline.support.types import INDEX, dtype_of, storage_type

if TYPE_CHECKING:
    from lowerline.lowering.builder.tensor import Tensor

_INDEX_OPS = ("const", "var", "value", "poly", "floordiv", "mod", "min", "max", "select")
_TALLEST, _WIDEST = 64, 8  # of a formula for a size
_SMALL = 24  # the height and width of a formula that plain recursion emits


@cache
def segments(*counts: int) -> dict[str, Attribute]:
    """The property of ops with several groups of operands."""
    return {"operandSegmentSizes": DenseArrayBase.from_list(i32, counts)}


def is_index(x: Expr) -> bool:
    """Arithmetic on sizes and loop indices is done in the `index` type; on data, in `i64`."""
    return x.dtype == I64 and not x.is_data and x.op in _INDEX_OPS


@dataclass(eq=False)
class Scope:
    """A block under construction. The op that owns it joins its own block only afterwards."""

    block: Block
    depth: int
    floor: int
    """The outermost scope that a load may move to from here."""
    emitted: dict[Any, Any] = field(default_factory=dict)
    counters: Sequence[Expr] = ()
    """In the body of a loop, the integers that it carries: they tell its iterations apart."""


class Emitter:
    def __init__(self, block: Block) -> None:
        self.scopes = [Scope(block, 0, 0)]
        self.location: LocationAttr = UNKNOWN_LOC
        self._depths: dict[Expr, int] = {}

    def create(
        self,
        op_class: type[Operation],
        operands: Sequence[SSAValue] = (),
        result_types: Sequence[Attribute] = (),
        properties: Mapping[str, Attribute] | None = None,
        blocks: Sequence[Block | None] = (),
    ) -> Operation:
        op = op_class.create(
            operands=operands,
            result_types=result_types,
            properties=properties or {},
            regions=[Region([block] if block else []) for block in blocks],
            location=self.location,
        )
        self.scopes[-1].block.add_op(op)
        return op

    def add(self, op: Operation) -> Operation:
        op.location = self.location
        self.scopes[-1].block.add_op(op)
        return op

    def new_scope(self, types: Sequence[Attribute] = (), *, guarded: bool = False) -> Scope:
        """Loads do not leave a `guarded` scope: they may be valid, or up to date, only inside."""
        depth = len(self.scopes)
        return Scope(Block(arg_types=types), depth, depth if guarded else self.scopes[-1].floor)

    @contextmanager
    def inside(self, scope: Scope) -> Generator[Scope]:
        """Append to a new scope, or to one that encloses the current one."""
        outer = self.scopes
        self.scopes = [*outer[: scope.depth], scope]
        try:
            yield scope
        except BaseException:
            if scope.depth == len(outer):
                scope.block.drop_all_references()
            raise
        finally:
            self.scopes = outer

    def bind(self, leaf: Expr, ssa: SSAValue) -> Expr:
        """Let an SSA value of the current scope stand for a var or run-time value."""
        self._depths[leaf] = len(self.scopes) - 1
        self.scopes[-1].emitted[leaf] = ssa
        return leaf

    def pinned(self, ssa: SSAValue, dtype: np.dtype | None = None, is_size: bool = False) -> Expr:
        """A new run-time value for an SSA value of the current scope."""
        return self.bind(value(dtype or dtype_of(ssa.type), is_size=is_size), ssa)

    def pin(self, x: Expr) -> Expr:
        """Evaluate the loads of `x` here and now."""

        def read(part: Expr) -> Expr:
            return self.pinned(self.load(part), part.dtype) if part.op == "load" else part

        return scalars.transform(x, read, lambda part: part.loads)

    def shallow(self, x: Expr) -> Expr:
        """The scalar, or a run-time value in its place once its formula has grown too large.

        This cuts the chains that run through many nodes, which keeps compile time linear.
        """
        if x.loads or (x.height <= _TALLEST and len(x.args) <= _WIDEST):
            return x
        scope = self.scopes[self.depth(x)]
        if ("shallow", x) not in scope.emitted:
            with self.inside(scope):
                made = scope.emitted["shallow", x] = self.pinned(self.emit(x), x.dtype)
            made.low, made.high, made.is_data = x.low, x.high, x.is_data
        return scope.emitted["shallow", x]

    def depth(self, x: Expr) -> int:
        depth = max([self._depths[leaf] for leaf in x.leaves], default=0)
        return max(depth, self.scopes[-1].floor) if x.loads else depth

    def emit(self, x: Expr) -> SSAValue:
        scope = self.scopes[self.depth(x)]
        if (ssa := scope.emitted.get(x)) is None:
            outer, self.scopes = self.scopes, self.scopes[: scope.depth + 1]
            try:
                is_small = x.height <= _SMALL and len(x.args) <= _SMALL
                ssa = scope.emitted[x] = self._emit(x) if is_small else self._emit_large(x)
            finally:
                self.scopes = outer
        return ssa

    @recursive
    def _emit_large(self, x: Expr) -> SSAValue:
        """A chain of arithmetic is written from its start, so that no step recurses far."""

        def is_due(part: Expr) -> bool:
            is_link = part.height > _SMALL and part.op not in ("load", "reduce")
            return is_link and part not in self.scopes[self.depth(part)].emitted

        for part in bottom_up(x, is_due):
            if part is not x:
                self.emit(part)
        return self._emit(x)

    def index(self, x: Dim) -> SSAValue:
        return self.typed(as_index(x), INDEX)

    def element(self, x: Expr) -> SSAValue:
        """As an element of a tensor: never in the `index` type."""
        return self.typed(x, storage_type(x.dtype))

    def typed(self, x: Expr, type: Attribute) -> SSAValue:
        """`x` in a type that may differ from its own, as `index` does from `i64`."""
        scope = self.scopes[self.depth(x)]
        if (ssa := scope.emitted.get((x, type))) is None:
            if x.op != "const" and (ssa := self.emit(x)).type == type:
                return ssa
            with self.inside(scope):
                ssa = scope.emitted[x, type] = self._converted(x, type)
        return ssa

    def _converted(self, x: Expr, type: Any) -> SSAValue:
        if x.op != "const":
            return self.create(arith.IndexCastOp, [self.emit(x)], [type]).results[0]
        number = np.asarray(x.payload, x.dtype).view(storage(x.dtype)).item()
        if isinstance(number, float):
            attribute = FloatAttr(number, type)
        else:
            attribute = IntegerAttr(int(number), type)
        return self.create(arith.ConstantOp, (), [type], {"value": attribute}).results[0]

    def type_like(self, x: Expr, element: Attribute) -> Attribute:
        """The type of an operand or the result of `x`, given that of its elements."""
        return element

    def scalar_op(self, mnemonic: str, operands: Sequence[SSAValue], type: Attribute) -> SSAValue:
        op_class, properties = definition(mnemonic)
        return self.create(op_class, operands, [type], properties).results[0]

    def _emit(self, x: Expr) -> SSAValue:
        type = self.type_like(x, INDEX if is_index(x) else storage_type(x.dtype))
        match x.op:
            case "const":
                return self.typed(x, type)
            case "load":
                return self.load(x)
            case "reduce":
                return self.emit_reduction(x)
            case "poly":
                return self._polynomial(x, type)
            case "narrow":
                return self.emit(scalars.rounded(x))
            case "cast" | "bitcast":
                source, target = x.args[0].dtype, x.dtype
                operand = self.typed(x.args[0], self.type_like(x, storage_type(source)))
                if storage(source) == storage(target):
                    return operand
                mnemonic = cast_opcode(source, target) if x.op == "cast" else "arith.bitcast"
                return self.scalar_op(mnemonic, [operand], type)
            case "select":
                condition = self.typed(x.args[0], self.type_like(x.args[0], i1))
                arms = [self.typed(arm, type) for arm in x.args[1:]]
                return self.scalar_op("arith.select", [condition, *arms], type)
            case "floordiv" | "mod" if x.dtype == I64:
                return self._division(x, type)
        operand_type = type
        if x.op in ("eq", "ne", "lt", "le"):
            indices = all(map(is_index, x.args))
            operand_type = self.type_like(x, INDEX if indices else storage_type(x.args[0].dtype))
        operands = [self.typed(arg, operand_type) for arg in x.args]
        return self.scalar_op(OPCODES[x.op, kind(x.args[0].dtype)], operands, type)

    def _division(self, x: Expr, type: Any) -> SSAValue:
        a, b = (self.typed(arg, type) for arg in x.args)
        if is_index(x) and min(arg.low for arg in x.args) >= 0:
            return self.scalar_op("arith.remui" if x.op == "mod" else "arith.divui", [a, b], type)
        if x.op == "floordiv":
            return self.scalar_op("arith.floordivsi", [a, b], type)
        dividend, divisor = x.args
        return self.typed(
            scalars.select(divisor == 0, 0, dividend) - dividend // divisor * divisor, type
        )

    def _polynomial(self, x: Expr, type: Attribute) -> SSAValue:
        """Split off one term or factor at a time, so that the rest is shared and hoisted."""
        parts = integers.terms(x)
        if len(parts) > 1:
            last = max(parts, key=lambda m: max(map(self.rank, m), default=(1 << 30, 0)))
            if last:  # take all terms of the innermost factor at once
                inner = max(last, key=self.rank)
                factor, rest = integers.coefficient(x, inner)
                if rest == 0:
                    return self._binary("arith.muli", inner, factor, type)
                return self._binary("arith.addi", rest, factor * inner, type)
            return self._binary("arith.addi", x - parts[()], const(parts[()], I64), type)
        inner = max(x.args, key=self.rank)
        return self._binary("arith.muli", inner, integers.coefficient(x, inner)[0], type)

    def rank(self, factor: Expr) -> tuple[int, int]:
        """Factors of a higher rank are computed later."""
        return self.depth(factor), factor.serial

    def _binary(self, mnemonic: str, a: Expr, b: Expr, type: Attribute) -> SSAValue:
        return self.scalar_op(mnemonic, [self.typed(a, type), self.typed(b, type)], type)

    def load(self, x: Expr) -> SSAValue:
        source: Tensor = x.payload
        mask, type = x.args[0], storage_type(x.dtype)
        operands = [source.value, *map(self.index, x.args[1:])]
        op_class = memref.LoadOp if isinstance(operands[0].type, MemRefType) else tensor.ExtractOp
        if mask is TRUE:
            return self.create(op_class, operands, [type]).results[0]
        condition, zero = self.emit(mask), self.element(scalars.zero(x.dtype))
        with self.inside(self.new_scope()) as on:
            self.create(scf.YieldOp, self.create(op_class, operands, [type]).results)
        with self.inside(self.new_scope()) as off:
            self.create(scf.YieldOp, [zero])
        return self.create(scf.IfOp, [condition], [type], {}, [on.block, off.block]).results[0]

    def store(self, target: Tensor, indices: Sequence[Dim], x: Expr) -> None:
        self.create(memref.StoreOp, [self.element(x), target.value, *map(self.index, indices)])

    def emit_reduction(self, x: Expr) -> SSAValue:
        combiner, loops = x.payload
        type = storage_type(x.dtype)
        with self.parallel(loops, [self.element(scalars.identity(combiner, x.dtype))]) as results:
            term = self.element(x.args[0])
            with self.inside(self.new_scope([type, type])) as step:
                total = self.scalar_op(OPCODES[combiner, kind(x.dtype)], step.block.args, type)
                self.create(scf.ReduceReturnOp, [total])
            self.create(scf.ReduceOp, [term], (), {}, [step.block])
        return results[0]

    @contextmanager
    def parallel(
        self, loops: Sequence[Expr], initial: Sequence[SSAValue] = ()
    ) -> Generator[list[SSAValue]]:
        """An `scf.parallel` over vars. The list that it gives has the results afterwards."""
        count, results = len(loops), []
        ends = [self.index(loop.extent) for loop in loops]
        operands = [*[self.index(0)] * count, *ends, *[self.index(1)] * count, *initial]
        with self.inside(self.new_scope([INDEX] * count, guarded=not initial)) as body:
            for loop, argument in zip(loops, body.block.args):
                self.bind(loop, argument)
            yield results
        types, properties = [v.type for v in initial], segments(count, count, count, len(initial))
        results += self.create(scf.ParallelOp, operands, types, properties, [body.block]).results
